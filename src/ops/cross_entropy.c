// Losses over classes, which run along the second dimension, or the only one.
#include "compute/checks.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "compute/transfer.h"
#include "ops/loss.h"

enum { INPUT, TARGET, WEIGHT };

typedef struct {
  int64_t ignore_index;
  int reduction;
  double label_smoothing;
} classifying;

static int class_dim(const ct_tensor *x) {
  return x->shape.ndim > 1;
}

// The weight of each class, in a shape that broadcasts to that of `logs`.
static ct_tensor *class_weights(ct_tensor *weight, const ct_tensor *logs) {
  ct_shape shape = {1, {logs->shape.size[class_dim(logs)]}};
  if (!ct_check_shape(&weight->shape, &shape, "weight", "input"))
    return NULL;
  while (shape.ndim < logs->shape.ndim - class_dim(logs))
    shape.size[shape.ndim++] = 1;
  return ag_reshape(ag_cast(weight, logs->dtype), &shape);
}

// The element of `x` for each label, or 0 for one that does not count.
static ct_tensor *at_labels(ct_tensor *x, const ct_selection *labels, ct_tensor *counts) {
  return ag_only(counts, ag_reshape(ag_take(x, labels), &counts->shape));
}

// The loss of each row of a matrix of logits, for a column of classes, in one pass

static ct_tensor *composed_losses(ct_invocation *call) {
  ct_tensor *logs = ag_softmax(call->inputs[INPUT], 1, true);
  ct_selection selection = ct_selection_along(call->inputs[TARGET], 1);
  return ag_unary(CT_OP_neg,
                  ag_reshape(ag_take(logs, &selection), &(ct_shape){1, {selection.shape.size[0]}}));
}

static ct_tensor *by_class_kernel(ct_tensor *const *given, ct_tensor *grad) {
  const ct_tensor *logits = given[INPUT];
  const ct_shape shape = {grad ? 2 : 1, {ct_rows_of(logits), ct_columns_of(logits)}};
  ct_tensor *x[CT_MOST_LAYER_TENSORS] = {
      ct_empty(ct_device_of(logits), logits->dtype, &shape, ct_row_major()),
      ct_dense(given[INPUT], logits->dtype, ct_row_major()),
      ct_dense(given[TARGET], CT_INT64, ct_row_major()),
      grad ? ct_dense(grad, logits->dtype, ct_row_major()) : NULL};
  return x[0] && x[1] && x[2] && (x[3] || !grad) &&
                 ct_run_layer(&(ct_layer){.kind = grad ? CT_CLASS_LOSS_BACK : CT_CLASS_LOSS}, x)
             ? x[0]
             : NULL;
}

static ct_tensor *row_losses(ct_invocation *call) {
  return by_class_kernel(call->inputs, NULL);
}

static void row_losses_backward(ag_pass *pass) {
  if (ag_is_recording())
    ag_differentiate_composed(pass, composed_losses);
  else
    pass->gradients[INPUT] = by_class_kernel(pass->node->kept, pass->grad);
}

static ct_tensor *row_losses_sparsity(ag_flow *flow) {
  return ct_reshape(ag_unite_over(flow, flow->inputs[INPUT], ct_dim_bit(1)), flow->shape);
}

static const ct_operation row_losses_operation = {
    "cross_entropy", .forward = row_losses, .backward = row_losses_backward,
    .sparsity = row_losses_sparsity, .keeps = ag_keep_inputs};

// `logs` are logits if `in_one_pass`.
static ct_tensor *label_loss(const ct_invocation *call, ct_tensor *logs, bool in_one_pass) {
  const classifying *a = call->arguments;
  int dim = class_dim(logs);
  ct_shape shape = ct_shape_without(logs->shape, dim), full = logs->shape;
  ct_tensor *labels = call->inputs[TARGET], *weight = call->inputs[WEIGHT];
  if (shape.ndim == 0 && ct_numel(labels) == 1)
    labels = ct_reshape(labels, &shape);
  if (!labels || !ct_check_shape(&labels->shape, &shape, "target", "input") ||
      (weight && !(weight = class_weights(weight, logs))))
    return NULL;
  ct_tensor *counts = ct_binary(CT_OP_ne, labels, ct_scalar_int(a->ignore_index));
  ct_tensor *positions = ct_unsqueeze(
      ag_positions(ct_where(counts, labels, ct_scalar_bool(true)), full.size[dim], "`target`"),
      dim);
  if (!positions)
    return NULL;
  ct_selection selection = ct_selection_along(positions, dim);
  logs = weight ? ag_mul(logs, weight) : logs;
  ct_tensor *losses = in_one_pass ? ag_only(counts, ct_run(&row_losses_operation, NULL, 2,
                                                           (ct_tensor *[]){logs, positions}))
                                  : ag_unary(CT_OP_neg, at_labels(logs, &selection, counts));
  if (a->label_smoothing > 0) {
    ct_tensor *means = ag_only(counts, ag_mean(logs, ct_dim_bit(dim), false, CT_AUTO));
    losses = ag_sub(ag_times(losses, 1 - a->label_smoothing), ag_times(means, a->label_smoothing));
  }
  if (a->reduction != AG_MEAN)
    return ag_reduced(losses, a->reduction);
  ct_tensor *shares = weight ? at_labels(ag_expand(weight, &full), &selection, counts) : counts;
  return ag_binary(CT_OP_div, ag_reduced(losses, AG_SUM), ag_reduced(shares, AG_SUM));
}

static ct_tensor *probability_loss(const ct_invocation *call, ct_tensor *logs) {
  const classifying *a = call->arguments;
  ct_tensor *target = call->inputs[TARGET], *weight = call->inputs[WEIGHT];
  if (!ct_is_float(target->dtype) && !(target->dtype == CT_BOOL && ct_is_weak(call, TARGET)))
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "`target` has the shape of `input`, so it must hold "
                                        "probabilities, as floats.");
  if (!ag_check_none(ct_binary(CT_OP_lt, target, ct_scalar(0)),
                     "`target` has the shape of `input`, so it must hold probabilities, but some "
                     "are negative.\nTo leave a case out, give it zeros."))
    return NULL;
  int dim = class_dim(logs);
  ct_tensor *shares = ag_add(ag_times(ag_cast(target, logs->dtype), 1 - a->label_smoothing),
                             ct_scalar(a->label_smoothing / (double)logs->shape.size[dim]));
  ct_tensor *weights = weight ? class_weights(weight, logs) : NULL;
  // A class that cannot occur costs nothing, even at a logit of -Inf.
  ct_tensor *is_absent = ct_binary(CT_OP_logical_and, ct_binary(CT_OP_eq, shares, ct_scalar(0)),
                                   ct_unary(CT_OP_isinf, logs));
  logs = ag_where(is_absent, ct_scalar(0), logs);
  ct_tensor *terms = ag_mul(weight ? ag_mul(logs, weights) : logs, shares);
  return ag_reduced(ag_unary(CT_OP_neg, ag_sum(terms, ct_dim_bit(dim), false, CT_AUTO)),
                    a->reduction);
}

static ct_tensor *nll_loss(ct_invocation *call) {
  ct_tensor *logs = call->inputs[INPUT];
  return ct_check_has_dims(&logs->shape, "input") ? label_loss(call, logs, false) : NULL;
}

static ct_tensor *cross_entropy(ct_invocation *call) {
  ct_tensor *x = call->inputs[INPUT];
  if (ct_has_layer(ct_device_of(x), &(ct_layer){.kind = CT_CLASS_LOSS}) && x->shape.ndim == 2 &&
      ct_numel(x) > 0 && ct_columns_of(x) <= CT_MOST_CLASSES &&
      call->inputs[TARGET]->shape.ndim == 1 && !call->inputs[WEIGHT] &&
      ((const classifying *)call->arguments)->label_smoothing == 0)
    return label_loss(call, x, true);
  ct_tensor *logs =
      ct_check_has_dims(&x->shape, "input") ? ag_softmax(x, class_dim(x), true) : NULL;
  if (!logs)
    return NULL;
  return ct_shape_equal(&call->inputs[TARGET]->shape, &x->shape) ? probability_loss(call, logs)
                                                                 : label_loss(call, logs, false);
}

#define CLASSES                                                                      \
  CT_INPUT(TENSOR, input), CT_INPUT(UNROUNDED, target), CT_INPUT(UNROUNDED, weight), \
      CT_FIELD(WHOLE, classifying, ignore_index), CT_ONE_OF(ag_reductions, classifying, reduction)

CT_OPERATION(nll_loss, .parameters = CT_PARAMETERS(CLASSES), .argument_bytes = sizeof(classifying),
             .optional_from = WEIGHT, .wide = 1, .forward = nll_loss);

CT_OPERATION(cross_entropy,
             .parameters = CT_PARAMETERS(CLASSES, CT_FIELD(SHARE, classifying, label_smoothing)),
             .argument_bytes = sizeof(classifying), .optional_from = WEIGHT, .wide = 1,
             .forward = cross_entropy);
