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

static ct_tensor *label_loss(const ct_invocation *call, ct_tensor *logs) {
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
  ct_tensor *losses = ag_unary(CT_OP_neg, at_labels(logs, &selection, counts));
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

// A matrix of logits with a vector of labels, in one pass

// The tensors are the losses of the rows, or their total if that tensor is 0-d; an int64 count of
// the rows that are not ignored; the row-major logits; and their labels. The options are the label
// that is ignored, and whether the total is divided by the count. A bad label fails on the CPU. A
// GPU gives NaN, and fails when it is next waited for.
CT_KERNEL(class_loss, .results = 2, .tensors = 4, .options = 2);
// The result is the gradient of the logits. The inputs are the count, the logits, the labels and
// the gradient of the losses.
CT_KERNEL(class_loss_back, .results = 1, .tensors = 5, .options = 2);

// Fails with the value and the position of the first bad label.
static bool check_labels(const ct_invocation *call) {
  const int64_t ignored = ((const classifying *)call->arguments)->ignore_index;
  ct_tensor *labels = call->inputs[TARGET];
  ct_tensor *counts = ct_binary(CT_OP_ne, labels, ct_scalar_int(ignored));
  return ct_positions(ct_where(counts, labels, ct_scalar_bool(true)),
                      ct_columns_of(call->inputs[INPUT]), "`target`") != NULL;
}

static bool run_class_kernel(const ct_kernel *kernel, const classifying *a, ct_tensor **x,
                             ct_tensor *const *given) {
  return x[1] && (x[2] = ct_dense(given[INPUT], given[INPUT]->dtype, ct_row_major())) &&
         (x[3] = ct_dense(given[TARGET], given[TARGET]->dtype, ct_row_major())) &&
         ct_run_kernel(kernel, x,
                       (ct_value[]){{.i64 = a->ignore_index}, {.i64 = a->reduction == AG_MEAN}});
}

static ct_tensor *class_loss(ct_invocation *call) {
  const classifying *a = call->arguments;
  const ct_tensor *logits = call->inputs[INPUT];
  const ct_shape shape = {a->reduction == AG_NONE, {ct_rows_of(logits)}};
  ct_tensor *x[4] = {ct_empty(ct_device_of(logits), logits->dtype, &shape, ct_row_major()),
                     ct_empty(ct_device_of(logits), CT_INT64, &(ct_shape){0}, ct_row_major())};
  call->results[1] = x[1];
  if (run_class_kernel(&ct_class_loss_kernel, a, x, call->inputs))
    return x[0];
  if (ct_last_status() == CT_ERROR_INDEX)
    check_labels(call);
  return NULL;
}

static ct_tensor *composed_class_loss(ct_invocation *call) {
  return label_loss(call, ag_softmax(call->inputs[INPUT], 1, true));
}

static void class_loss_backward(ag_pass *pass) {
  ct_node *node = pass->node;
  if (ag_is_recording()) {
    ag_differentiate_composed(pass, composed_class_loss);
    return;
  }
  ct_tensor *x[] = {ct_empty(node->device, node->dtype, &node->kept[INPUT]->shape, ct_row_major()),
                    ag_result(node, 1), NULL, NULL,
                    ct_dense(pass->grad, node->dtype, ct_row_major())};
  if (x[4] && run_class_kernel(&ct_class_loss_back_kernel, pass->arguments, x, node->kept))
    pass->gradients[INPUT] = x[0];
}

static ct_tensor *class_loss_sparsity(ag_flow *flow) {
  return flow->shape->ndim == 0
             ? ag_dense_sparsity(flow)
             : ct_reshape(ag_unite_over(flow, flow->inputs[INPUT], ct_dim_bit(1)), flow->shape);
}

static bool suits_class_kernel(const ct_invocation *call) {
  const ct_tensor *x = call->inputs[INPUT], *labels = call->inputs[TARGET];
  return x->shape.ndim == 2 && ct_numel(x) > 0 && ct_columns_of(x) <= CT_MOST_CLASSES &&
         labels->shape.ndim == 1 && labels->shape.size[0] == ct_rows_of(x) &&
         ct_dtype_size(labels->dtype) >= 4 && !call->inputs[WEIGHT] &&
         ((const classifying *)call->arguments)->label_smoothing == 0;
}

// Labels that were R's values are checked at once on a GPU too.
static ct_tensor *in_one_pass(const ct_invocation *call) {
  static const char *const names[] = {"loss", "count", NULL};
  static const ct_operation operation = {"cross_entropy",
                                         .argument_bytes = sizeof(classifying),
                                         .optional_from = WEIGHT,
                                         .result_names = names,
                                         .forward = class_loss,
                                         .backward = class_loss_backward,
                                         .sparsity = class_loss_sparsity,
                                         .keeps = ag_keep_all};
  ct_tensor *x[] = {call->inputs[INPUT], call->inputs[TARGET], NULL};
  if (ct_is_weak(call, TARGET) && ct_device_of(x[INPUT]) != &ct_cpu && !check_labels(call))
    return NULL;
  x[TARGET] = ag_requires_grad(x[TARGET]) ? ct_snapshot(x[TARGET]) : x[TARGET];
  return ct_run(&operation, call->arguments, WEIGHT + 1, x);
}

static ct_tensor *nll_loss(ct_invocation *call) {
  ct_tensor *logs = call->inputs[INPUT];
  return ct_check_has_dims(&logs->shape, "input") ? label_loss(call, logs) : NULL;
}

static ct_tensor *cross_entropy(ct_invocation *call) {
  ct_tensor *x = call->inputs[INPUT];
  if (suits_class_kernel(call))
    return in_one_pass(call);
  ct_tensor *logs =
      ct_check_has_dims(&x->shape, "input") ? ag_softmax(x, class_dim(x), true) : NULL;
  if (!logs)
    return NULL;
  return ct_shape_equal(&call->inputs[TARGET]->shape, &x->shape) ? probability_loss(call, logs)
                                                                 : label_loss(call, logs);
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
