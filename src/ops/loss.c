// Losses that compare each element of the input with one of the target.
#include "compute/checks.h"
#include "ops/ops.h"

const char *const ag_reductions[] = {"mean", "sum", "none", NULL};

ct_tensor *ag_reduced(ct_tensor *losses, int reduction) {
  if (!losses || reduction == AG_NONE)
    return losses;
  return (reduction == AG_SUM ? ag_sum : ag_mean)(losses, ct_all_dims(&losses->shape), false,
                                                  CT_AUTO);
}

typedef struct {
  int reduction;
  double delta;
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

static ct_tensor *logistic_loss(ct_invocation *call) {
  ct_tensor *x = call->inputs[0], *target = call->inputs[1];
  ct_tensor *weight = call->inputs[2], *pos_weight = call->inputs[3];
  ct_tensor *losses = check_pair(call) ? ag_binary(CT_OP_logistic_loss, x, target) : NULL;
  if (losses && pos_weight) {
    ct_tensor *if_positive = ag_binary(CT_OP_logistic_loss, x, ct_scalar(1));
    losses = ag_add(losses, ag_mul(ag_mul(if_positive, target), ag_sub(pos_weight, ct_scalar(1))));
  }
  losses = weight ? ag_mul(losses, weight) : losses;
  if (losses && !ct_shape_equal(&losses->shape, &x->shape))
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "Weights must broadcast to `input`.");
  return reduced(call, losses);
}

CT_OPERATION(logistic_loss,
             .parameters = CT_PARAMETERS(PAIR, CT_INPUT(NUMBERS, weight), REDUCTION,
                                         CT_INPUT(NUMBERS, pos_weight)),
             .argument_bytes = sizeof(comparison), .optional_from = 2, .wide = 15,
             .forward = logistic_loss);
