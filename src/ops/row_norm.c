// Each row of the last dimensions, scaled to a root mean square of 1. Layer normalization centres
// it first.
#include <math.h>

#include "compute/checks.h"
#include "compute/copy.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "ops/mapping.h"

enum { INPUT, WEIGHT, BIAS };

typedef struct {
  ct_shape normalized_shape;
  double eps;
  bool centres;
  ct_dims dims;
} normalizing;

static ct_tensor *composed(ct_invocation *call) {
  const normalizing *a = call->arguments;
  ct_tensor *x = call->inputs[INPUT], *weight = call->inputs[WEIGHT], *bias = call->inputs[BIAS];
  // The squares of large float32 values would overflow.
  ct_tensor *spread =
      a->centres ? ag_variance(x, a->dims, true, 0)
                 : ag_mean(ag_unary(CT_OP_square, ag_cast(x, CT_FLOAT64)), a->dims, true, CT_AUTO);
  ct_tensor *scale = ag_cast(ag_unary(CT_OP_rsqrt, ag_add(spread, ct_scalar(a->eps))), x->dtype);
  ct_tensor *y = ag_mul(a->centres ? ag_sub(x, ag_mean(x, a->dims, true, CT_AUTO)) : x, scale);
  y = weight ? ag_mul(y, weight) : y;
  return bias ? ag_add(y, bias) : y;
}

// A row-major matrix with rows of that length.
static ct_tensor *rows_of(ct_tensor *x, ct_dtype dtype, int64_t length) {
  x = ct_dense(x, dtype, ct_row_major());
  return x ? ct_reshape(x, &(ct_shape){2, {ct_numel(x) / length, length}}) : NULL;
}

static ct_tensor *by_kernel(ct_invocation *call) {
  const normalizing *a = call->arguments;
  const ct_tensor *input = call->inputs[INPUT];
  ct_tensor *x[CT_MOST_LAYER_TENSORS] = {
      ct_empty(ct_device_of(input), input->dtype, &input->shape, ct_row_major())};
  for (int i = INPUT; i <= BIAS; i++) {
    if (call->inputs[i] &&
        !(x[1 + i] = i == INPUT ? rows_of(call->inputs[i], input->dtype,
                                          ct_shape_numel(&a->normalized_shape))
                                : ct_dense(call->inputs[i], input->dtype, ct_row_major())))
      return NULL;
  }
  return x[0] && ct_run_layer(&(ct_layer){CT_NORMALIZE, a->centres, .number = a->eps}, x) ? x[0]
                                                                                          : NULL;
}

static void kernel_backward(ag_pass *pass) {
  if (ag_is_recording()) {
    ag_differentiate_composed(pass, composed);
    return;
  }
  const normalizing *a = pass->arguments;
  ct_node *node = pass->node;
  const int64_t length = ct_shape_numel(&a->normalized_shape);
  const int64_t rows = ct_shape_numel(&node->shape) / length;
  const ct_shape parts = {
      2, {node->device == &ct_cpu ? ct_ceil_div(rows, CT_ROWS_PER_PART) : 1, length}};
  const ct_dtype dtype = ag_gradient_dtype(node);
  ct_tensor *x[CT_MOST_LAYER_TENSORS] = {NULL};
  for (int i = INPUT; i <= BIAS; i++) {
    if (!(x[i] = ct_empty(node->device, dtype, i == INPUT ? &node->shape : &parts, ct_row_major())))
      return;
  }
  if (!(x[3] = rows_of(ag_input(node, INPUT), dtype, length)) ||
      (node->kept[WEIGHT] && !(x[4] = rows_of(ag_input(node, WEIGHT), dtype, length))) ||
      !(x[5] = rows_of(pass->grad, dtype, length)) ||
      !ct_run_layer(&(ct_layer){CT_NORMALIZE_BACK, a->centres, .number = a->eps}, x))
    return;
  pass->gradients[INPUT] = x[INPUT];
  for (int i = WEIGHT; i <= BIAS; i++) {
    if (ag_wants(pass, i))
      pass->gradients[i] =
          ct_reshape(parts.size[0] > 1 ? ct_sum(x[i], ct_dim_bit(0), false, CT_AUTO) : x[i],
                     &a->normalized_shape);
  }
}

static ct_tensor *row_sparsity(ag_flow *flow) {
  ct_dims dims = ((const normalizing *)flow->arguments)->dims;
  flow->inputs[INPUT] = ag_unite_over(flow, flow->inputs[INPUT], dims);
  return ag_elementwise_sparsity(flow);
}

static ct_tensor *normalize(const ct_invocation *call, bool centres) {
  static const ct_operation in_one_pass[] = {
      {"rms_norm", .argument_bytes = sizeof(normalizing), .optional_from = WEIGHT,
       .forward = by_kernel, .backward = kernel_backward, .sparsity = row_sparsity,
       .keeps = ag_keep_inputs},
      {"layer_norm", .argument_bytes = sizeof(normalizing), .optional_from = WEIGHT,
       .forward = by_kernel, .backward = kernel_backward, .sparsity = row_sparsity,
       .keeps = ag_keep_inputs}};
  normalizing a = *(const normalizing *)call->arguments;
  ct_tensor *x[] = {call->inputs[INPUT], call->inputs[WEIGHT], centres ? call->inputs[BIAS] : NULL};
  if (!ct_check_normalized(&x[INPUT]->shape, &a.normalized_shape, &a.dims))
    return NULL;
  for (int i = WEIGHT; i <= BIAS; i++) {
    if (x[i] && !ct_check_shape(&x[i]->shape, &a.normalized_shape, i == WEIGHT ? "weight" : "bias",
                                "normalized_shape"))
      return NULL;
  }
  a.centres = centres;
  a.eps = isnan(a.eps) ? ldexp(2, -ct_dtypes[ct_dtypes[x[INPUT]->dtype].compute].digits) : a.eps;
  if (ct_numel(x[INPUT]) > 0)
    return ct_run(&in_one_pass[centres], &a, 3, x);
  return composed(&(ct_invocation){call->operation, &a, 3, .inputs = x});
}

static ct_tensor *layer_norm(ct_invocation *call) {
  return normalize(call, true);
}

static ct_tensor *rms_norm(ct_invocation *call) {
  return normalize(call, false);
}

#define ROWS                                                               \
  CT_INPUT(TENSOR, input), CT_FIELD(SIZES, normalizing, normalized_shape), \
      CT_INPUT(UNROUNDED, weight)

CT_OPERATION(layer_norm,
             .parameters = CT_PARAMETERS(ROWS, CT_INPUT(UNROUNDED, bias),
                                         CT_FIELD(TOLERANCE, normalizing, eps)),
             .argument_bytes = sizeof(normalizing), .optional_from = WEIGHT, .wide = 7,
             .flags = CT_TAKES_HALVES, .forward = layer_norm, .batch = ag_batch_as_is);

CT_OPERATION(rms_norm, .parameters = CT_PARAMETERS(ROWS, CT_OPTIONAL(TOLERANCE, normalizing, eps)),
             .argument_bytes = sizeof(normalizing), .optional_from = WEIGHT, .wide = 3,
             .flags = CT_TAKES_HALVES, .forward = rms_norm, .batch = ag_batch_as_is);
