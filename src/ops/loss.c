// Losses that compare each element of the input with one of the target.
#include "ops/loss.h"

#include <string.h>

#include "compute/checks.h"
#include "compute/elementwise.h"
#include "compute/reduce.h"

const char *const ag_reductions[] = {"mean", "sum", "none", NULL};

ct_tensor *ag_reduced(ct_tensor *losses, int reduction) {
  if (!losses || reduction == AG_NONE)
    return losses;
  return (reduction == AG_SUM ? ag_sum : ag_mean)(losses, ct_all_dims(&losses->shape), false,
                                                  CT_AUTO);
}

typedef struct {
  int reduction;
  double delta, beta;
  bool log_target;
} comparison;

#define PAIR CT_INPUT(UNROUNDED, input), CT_INPUT(UNROUNDED, target)
#define REDUCTION CT_ONE_OF(ag_reductions, comparison, reduction)

static bool check_pair(const ct_invocation *call) {
  return ct_check_shape(&call->inputs[1]->shape, &call->inputs[0]->shape, "target", "input");
}

static ct_tensor *gaps_of(const ct_invocation *call) {
  return check_pair(call) ? ag_sub(call->inputs[0], call->inputs[1]) : NULL;
}

static ct_tensor *reduced(const ct_invocation *call, ct_tensor *losses) {
  return ag_reduced(losses, ((const comparison *)call->arguments)->reduction);
}

static ct_tensor *mse_loss(ct_invocation *call) {
  return reduced(call, ag_unary(CT_OP_square, gaps_of(call)));
}

CT_OPERATION(mse_loss, .parameters = CT_PARAMETERS(PAIR, REDUCTION),
             .argument_bytes = sizeof(comparison), .wide = 3, .forward = mse_loss);

static ct_tensor *huber_loss(ct_invocation *call) {
  double delta = ((const comparison *)call->arguments)->delta;
  return reduced(call, ag_binary(CT_OP_huber, gaps_of(call), ct_scalar(delta)));
}

CT_OPERATION(huber_loss,
             .parameters = CT_PARAMETERS(PAIR, REDUCTION, CT_FIELD(TOLERANCE, comparison, delta)),
             .argument_bytes = sizeof(comparison), .wide = 3, .forward = huber_loss);

static ct_tensor *absolute_loss(ct_invocation *call) {
  return reduced(call, ag_unary(CT_OP_abs, gaps_of(call)));
}

static ct_tensor *smooth_l1_loss(ct_invocation *call) {
  double beta = ((const comparison *)call->arguments)->beta;
  if (beta == 0)
    return absolute_loss(call);
  ct_tensor *losses = ag_binary(CT_OP_huber, gaps_of(call), ct_scalar(beta));
  return reduced(call, ag_binary(CT_OP_div, losses, ct_scalar(beta)));
}

CT_OPERATION(smooth_l1_loss,
             .parameters = CT_PARAMETERS(PAIR, REDUCTION, CT_FIELD(TOLERANCE, comparison, beta)),
             .argument_bytes = sizeof(comparison), .wide = 3, .forward = smooth_l1_loss);

// Integers give integers, except for their mean.
static ct_tensor *l1_loss(ct_invocation *call) {
  static const ct_operation of_floats = {"l1_loss", .wide = 3, .forward = absolute_loss};
  ct_dtype dtype = ct_promote(call->inputs[0]->dtype, call->inputs[1]->dtype);
  ct_invocation inner = *call;
  if (ct_is_float(dtype)) {
    inner.operation = &of_floats;
    return ct_dispatch(&inner);
  }
  ct_tensor *wide[] = {ag_cast(call->inputs[0], CT_INT64), ag_cast(call->inputs[1], CT_INT64)};
  inner.inputs = wide;
  ct_tensor *loss = wide[0] && wide[1] ? absolute_loss(&inner) : NULL;
  bool is_reduced = ((const comparison *)call->arguments)->reduction != AG_NONE;
  return is_reduced ? loss : ag_cast(loss, dtype == CT_BOOL ? CT_INT32 : dtype);
}

CT_OPERATION(l1_loss, .parameters = CT_PARAMETERS(PAIR, REDUCTION),
             .argument_bytes = sizeof(comparison), .forward = l1_loss);

// The weight is the third input.
static ct_tensor *weighted(const ct_invocation *call, ct_tensor *losses) {
  losses = call->inputs[2] ? ag_mul(losses, call->inputs[2]) : losses;
  if (losses && !ct_shape_equal(&losses->shape, &call->inputs[0]->shape))
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "Weights must broadcast to `input`.");
  return reduced(call, losses);
}

bool ag_check_none(ct_tensor *is_wrong, const char *message) {
  ct_tensor *any = is_wrong ? ct_any(is_wrong, ct_all_dims(&is_wrong->shape), false) : NULL;
  uint8_t has_wrong = 0;
  return any && ag_item(any, CT_BOOL, &has_wrong) &&
         (!has_wrong || CT_FAIL(CT_ERROR_VALUE, "%s", message));
}

static ct_tensor *is_no_probability(ct_tensor *x) {
  return ct_binary(CT_OP_ne, ct_binary(CT_OP_clamp_max, ct_unary(CT_OP_abs, x), ct_scalar(1)), x);
}

// Outside the range from 0 to 1, a target would give a loss that has no minimum.
static bool check_binary_target(const ct_invocation *call) {
  return check_pair(call) &&
         ag_check_none(
             is_no_probability(call->inputs[1]),
             "`target` must be probabilities from 0 to 1, with no NA.\nCode two classes "
             "as 0 and 1, or as a factor. To leave cases out, give them a `weight` of 0.");
}

static ct_tensor *logistic_loss(ct_invocation *call) {
  ct_tensor *x = call->inputs[0], *target = call->inputs[1];
  ct_tensor *pos_weight = call->inputs[3];
  ct_tensor *losses = check_binary_target(call) ? ag_binary(CT_OP_logistic_loss, x, target) : NULL;
  if (losses && pos_weight) {
    ct_tensor *if_positive = ag_binary(CT_OP_logistic_loss, x, ct_scalar(1));
    losses = ag_add(losses, ag_mul(ag_mul(if_positive, target), ag_sub(pos_weight, ct_scalar(1))));
  }
  return weighted(call, losses);
}

CT_OPERATION(logistic_loss,
             .parameters = CT_PARAMETERS(PAIR, CT_INPUT(NUMBERS, weight), REDUCTION,
                                         CT_INPUT(NUMBERS, pos_weight)),
             .argument_bytes = sizeof(comparison), .optional_from = 2, .wide = 15,
             .forward = logistic_loss);

// As in PyTorch, logarithms stop at -100, so that a certain and wrong prediction has a finite loss
// and a finite gradient.
static ct_tensor *clamp_log(ct_tensor *logarithm) {
  return ag_binary(CT_OP_clamp_min, logarithm, ct_scalar(-100));
}

static ct_tensor *log_of_rest(ct_tensor *p) {
  return clamp_log(ag_unary(CT_OP_log1p, ag_unary(CT_OP_neg, p)));
}

static ct_tensor *binary_losses(ct_invocation *call) {
  bool before = ag_set_recording(false);
  ct_tensor *p = call->inputs[0], *target = call->inputs[1];
  ct_tensor *losses = ag_sub(ag_mul(ag_sub(target, ct_scalar(1)), log_of_rest(p)),
                             ag_mul(target, clamp_log(ag_unary(CT_OP_log, p))));
  ag_set_recording(before);
  return losses;
}

// Whether a sigmoid or a tanh is among the last few operations that made the probabilities.
static bool has_saturated_source(const ct_node *node) {
  for (int step = 0; node && node->operation && step < 8; step++) {
    if (strcmp(node->operation->name, "sigmoid") == 0 || strcmp(node->operation->name, "tanh") == 0)
      return true;
    const ct_node *source = NULL;
    for (int i = 0; !source && i < node->count; i++)
      source = node->edges[i];
    node = source;
  }
  return false;
}

// The variance is kept above 1e-12, so an infinite gradient becomes 1e12. A sigmoid that has
// rounded to 1 still has a slope, which that factor would blow up. The loss is flat there, so the
// rule passes on 0, as PyTorch's two steps do.
static ct_tensor *binary_rule(ag_pass *pass, int i) {
  ct_tensor *p = ag_input(pass->node, 0);
  if (i == 1)
    return ag_chain(pass->grad, ag_sub(log_of_rest(p), clamp_log(ag_unary(CT_OP_log, p))));
  ct_tensor *variance = ag_mul(p, ag_sub(ct_scalar(1), p));
  ct_tensor *grad = pass->grad;
  if (has_saturated_source(pass->node->edges[0]))
    grad = ag_only(ct_binary(CT_OP_lt, p, ct_scalar(1)), grad);
  return ag_over(ag_chain(grad, ag_sub(p, ag_input(pass->node, 1))),
                 ag_binary(CT_OP_clamp_min, variance, ct_scalar(1e-12)));
}

static void binary_backward(ag_pass *pass) {
  ag_each_input(pass, binary_rule);
}

static ct_tensor *binary_cross_entropy(ct_invocation *call) {
  static const ct_operation each = {"binary_cross_entropy", .forward = binary_losses,
                                    .backward = binary_backward,
                                    .sparsity = ag_elementwise_sparsity, .keeps = ag_keep_inputs};
  if (!check_binary_target(call) ||
      !ag_check_none(is_no_probability(call->inputs[0]),
                     "`input` must be probabilities from 0 to 1, with no NA.\nFor logits, use "
                     "`tch_binary_cross_entropy_with_logits()`."))
    return NULL;
  return weighted(call, ct_run(&each, NULL, 2, call->inputs));
}

CT_OPERATION(binary_cross_entropy,
             .parameters = CT_PARAMETERS(PAIR, CT_INPUT(NUMBERS, weight), REDUCTION),
             .argument_bytes = sizeof(comparison), .optional_from = 2, .wide = 7,
             .forward = binary_cross_entropy);

enum { BATCH_MEAN = AG_NONE + 1 };
static const char *const kl_reductions[] = {"mean", "sum", "none", "batchmean", NULL};

// A target of probability 0 costs nothing, whatever the input.
static ct_tensor *kl_div(ct_invocation *call) {
  const comparison *a = call->arguments;
  ct_tensor *x = call->inputs[0], *target = call->inputs[1];
  if (!check_pair(call))
    return NULL;
  ct_tensor *p = a->log_target ? ag_unary(CT_OP_exp, target) : target;
  ct_tensor *losses = ag_chain(p, ag_sub(a->log_target ? target : ag_unary(CT_OP_log, p), x));
  if (a->reduction != BATCH_MEAN)
    return reduced(call, losses);
  double batch = x->shape.ndim > 0 ? (double)x->shape.size[0] : 1;
  return ag_binary(CT_OP_div, ag_reduced(losses, AG_SUM), ct_scalar(batch));
}

CT_OPERATION(kl_div,
             .parameters = CT_PARAMETERS(PAIR, CT_ONE_OF(kl_reductions, comparison, reduction),
                                         CT_FIELD(FLAG, comparison, log_target)),
             .argument_bytes = sizeof(comparison), .wide = 3, .forward = kl_div);
