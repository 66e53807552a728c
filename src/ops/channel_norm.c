// Batch and group normalization, of a tensor whose second dimension holds the channels.
#include "compute/checks.h"
#include "compute/elementwise.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "core/expr.h"
#include "ops/ops.h"

enum { INPUT, WEIGHT, BIAS, MEAN, VARIANCE };

typedef struct {
  ct_dims dims;
  double eps, momentum;
  bool training;
  int64_t num_groups;
} normalizing;

// `weight` and `bias` may be NULL.
static ct_tensor *standardized(ct_tensor *x, ct_tensor *mean, ct_tensor *variance,
                               ct_tensor *weight, ct_tensor *bias, double eps) {
  ct_tensor *scale = ag_unary(CT_OP_rsqrt, ag_add(variance, ct_scalar(eps)));
  ct_tensor *gaps = ag_sub(x, mean), *factor = weight ? ag_mul(scale, weight) : scale;
  return bias ? ag_apply(CT_OP_add_scaled, (ct_tensor *[CT_MAX_ARITY]){bias, gaps, factor})
              : ag_mul(gaps, factor);
}

static ct_tensor *composed(ct_invocation *call) {
  const normalizing *a = call->arguments;
  ct_tensor *const *x = call->inputs;
  return standardized(x[INPUT], ag_mean(x[INPUT], a->dims, true, CT_AUTO),
                      ag_variance(x[INPUT], a->dims, true, 0), x[WEIGHT], x[BIAS], a->eps);
}

// The weight and the bias have one element for each mean. The mean and the variance are results
// too.
static ct_tensor *standardize(ct_invocation *call) {
  const normalizing *a = call->arguments;
  ct_tensor *x = ct_eval(call->inputs[INPUT]), *mean = ct_mean(x, a->dims, true, CT_AUTO);
  ct_tensor *variance =
      ct_mean(ct_unary(CT_OP_square, ct_binary(CT_OP_sub, x, mean)), a->dims, true, CT_AUTO);
  call->results[1] = mean;
  call->results[2] = variance;
  bool before = ag_set_recording(false);
  ct_tensor *y = standardized(x, mean, variance, call->inputs[WEIGHT], call->inputs[BIAS], a->eps);
  ag_set_recording(before);
  return y;
}

// With z the standardised input, its gradient is that of the result, less its mean and less its
// regression on z.
static void standardize_backward(ag_pass *pass) {
  if (ag_is_recording()) {
    ag_differentiate_composed(pass, composed);
    return;
  }
  const normalizing *a = pass->arguments;
  ct_node *node = pass->node;
  const double share = 1 / (double)ct_shape_count(&node->shape, a->dims);
  ct_tensor *x = ag_input(node, INPUT), *mean = ag_result(node, 1), *grad = ct_eval(pass->grad);
  ct_tensor *scale = ag_unary(CT_OP_rsqrt, ag_add(ag_result(node, 2), ct_scalar(a->eps)));
  ct_tensor *for_bias = pass->gradients[BIAS] = ct_sum(grad, a->dims, true, CT_AUTO);
  ct_tensor *for_weight = pass->gradients[WEIGHT] =
      ag_chain(ct_sum(ag_chain(grad, ag_sub(x, mean)), a->dims, true, CT_AUTO), scale);
  if (!ag_wants(pass, INPUT))
    return;
  ct_tensor *fitted = ag_chain(ag_sub(x, mean), ag_times(ag_chain(for_weight, scale), share));
  pass->gradients[INPUT] =
      ag_chain(ag_sub(ag_sub(grad, ag_times(for_bias, share)), fitted),
               node->kept[WEIGHT] ? ag_mul(scale, ag_input(node, WEIGHT)) : scale);
}

static ct_tensor *standardize_sparsity(ag_flow *flow) {
  ct_dims dims = ((const normalizing *)flow->arguments)->dims;
  flow->inputs[INPUT] = ag_unite_over(flow, flow->inputs[INPUT], dims);
  return ag_elementwise_sparsity(flow);
}

static const ct_operation standardize_operation = {"standardize",
                                                   .argument_bytes = sizeof(normalizing),
                                                   .optional_from = WEIGHT,
                                                   .result_names =
                                                       CT_NAMES("output", "mean", "variance"),
                                                   .constant_results = 6,
                                                   .forward = standardize,
                                                   .backward = standardize_backward,
                                                   .sparsity = standardize_sparsity,
                                                   .keeps = ag_keep_all};

// The inputs, with those that have an element for each channel shaped to broadcast.
static bool by_channel(const ct_invocation *call, ct_tensor **x) {
  static const char *const names[] = {"input", "weight", "bias", "running_mean", "running_var"};
  const ct_shape *shape = &(x[INPUT] = call->inputs[INPUT])->shape;
  if (shape->ndim < 2)
    return CT_FAIL(CT_ERROR_SHAPE, "`input` must have a batch and then channels, not shape %s.",
                   ct_shape_text(shape).text);
  ct_shape own = {1, {shape->size[1]}}, spread = own;
  while (spread.ndim < shape->ndim - 1)
    spread.size[spread.ndim++] = 1;
  for (int i = WEIGHT; i < call->count; i++) {
    if (call->inputs[i] &&
        !(ct_check_shape(&call->inputs[i]->shape, &own, names[i], "input") &&
          (x[i] = ag_reshape(ag_cast(call->inputs[i], x[INPUT]->dtype), &spread))))
      return false;
  }
  return true;
}

static bool move_towards(ct_tensor *running, ct_tensor *value, double momentum) {
  if (!running)
    return true;
  bool before = ag_set_recording(false);
  ct_tensor *terms[CT_MAX_ARITY] = {running, ct_reshape(value, &running->shape),
                                    ct_scalar(momentum)};
  bool succeeded =
      terms[1] && ag_assign(running, ag_cast(ag_apply(CT_OP_lerp, terms), running->dtype), false);
  ag_set_recording(before);
  return succeeded;
}

static ct_tensor *batch_norm(ct_invocation *call) {
  normalizing a = *(const normalizing *)call->arguments;
  ct_tensor *x[VARIANCE + 1] = {NULL};
  if (!by_channel(call, x))
    return NULL;
  if (!x[MEAN] != !x[VARIANCE] || (!a.training && !x[MEAN]))
    return CT_FAIL_NULL(
        CT_ERROR_ARGUMENT,
        "`running_mean` and `running_var` go together, and are needed unless `training` is TRUE.");
  if (!a.training)
    return standardized(x[INPUT], x[MEAN], x[VARIANCE], x[WEIGHT], x[BIAS], a.eps);
  a.dims = ct_all_dims(&x[INPUT]->shape) & ~ct_dim_bit(1);
  const double count = (double)ct_shape_count(&x[INPUT]->shape, a.dims);
  if (count < 2)
    return CT_FAIL_NULL(
        CT_ERROR_SHAPE,
        "Training needs more than one value for each channel, but `input` has shape %s.",
        ct_shape_text(&x[INPUT]->shape).text);
  for (int i = MEAN; i <= VARIANCE; i++) {
    if (x[i] && (ct_is_weak(call, i) || !ct_is_float(call->inputs[i]->dtype)))
      return CT_FAIL_NULL(CT_ERROR_ARGUMENT, "`running_mean` and `running_var` are changed in "
                                             "training, so they must be float tensors.");
  }
  ct_invocation inner = {&standardize_operation, &a, 3, .inputs = x};
  ct_tensor *y = ct_dispatch(&inner);
  return y && move_towards(call->inputs[MEAN], inner.results[1], a.momentum) &&
                 move_towards(call->inputs[VARIANCE],
                              ag_times(inner.results[2], count / (count - 1)), a.momentum)
             ? y
             : NULL;
}

#define CHANNELS                                                                   \
  CT_INPUT(TENSOR, input), CT_INPUT(UNROUNDED, weight), CT_INPUT(UNROUNDED, bias), \
      CT_FIELD(TOLERANCE, normalizing, eps)

CT_OPERATION(batch_norm,
             .parameters = CT_PARAMETERS(CHANNELS, CT_INPUT(UNROUNDED, running_mean),
                                         CT_INPUT(UNROUNDED, running_var),
                                         CT_FIELD(FLAG, normalizing, training),
                                         CT_FIELD(SHARE, normalizing, momentum)),
             .argument_bytes = sizeof(normalizing), .optional_from = WEIGHT, .wide = 7,
             .forward = batch_norm);

static ct_tensor *group_norm(ct_invocation *call) {
  normalizing a = *(const normalizing *)call->arguments;
  ct_tensor *x[BIAS + 1] = {NULL};
  if (!by_channel(call, x))
    return NULL;
  const ct_shape *shape = &x[INPUT]->shape;
  if (a.num_groups < 1 || shape->size[1] % a.num_groups != 0)
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "`num_groups` must divide the %.0f channels of `input`.",
                        (double)shape->size[1]);
  const ct_shape grouped = {4,
                            {shape->size[0], a.num_groups, shape->size[1] / a.num_groups,
                             ct_shape_count(shape, ct_all_dims(shape) & ~3u)}};
  a.dims = ct_dim_bit(2) | ct_dim_bit(3);
  ct_tensor *y = ag_reshape(
      ct_run(&standardize_operation, &a, 3, (ct_tensor *[3]){ag_reshape(x[INPUT], &grouped)}),
      shape);
  y = x[WEIGHT] ? ag_mul(y, x[WEIGHT]) : y;
  return x[BIAS] ? ag_add(y, x[BIAS]) : y;
}

CT_OPERATION(group_norm,
             .parameters = CT_PARAMETERS(CHANNELS, CT_FIELD(COUNT, normalizing, num_groups)),
             .argument_bytes = sizeof(normalizing), .optional_from = WEIGHT, .wide = 7,
             .forward = group_norm);
