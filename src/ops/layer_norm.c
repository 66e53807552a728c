// Each row of the last dimensions, centred and scaled to unit variance.
#include "compute/checks.h"
#include "compute/copy.h"
#include "core/launch.h"
#include "ops/ops.h"

// Up to this many elements, a copy in row-major order costs less than the composed form.
enum { WORTH_COPYING = 4096 };

typedef struct {
  ct_shape normalized_shape;
  double eps;
} normalizing;

static bool check(const ct_invocation *call, ct_dims *dims) {
  const ct_shape *shape = &((const normalizing *)call->arguments)->normalized_shape;
  ct_tensor *weight = call->inputs[1], *bias = call->inputs[2];
  return ct_check_normalized(&call->inputs[0]->shape, shape, dims) &&
         (!weight || ct_check_shape(&weight->shape, shape, "weight", "normalized_shape")) &&
         (!bias || ct_check_shape(&bias->shape, shape, "bias", "normalized_shape"));
}

static ct_tensor *composed(ct_invocation *call) {
  ct_tensor *x = call->inputs[0], *weight = call->inputs[1], *bias = call->inputs[2];
  ct_dims dims;
  if (!check(call, &dims))
    return NULL;
  ct_tensor *eps = ct_scalar(((const normalizing *)call->arguments)->eps);
  ct_tensor *scale = ag_unary(CT_OP_rsqrt, ag_add(ag_variance(x, dims, true, 0), eps));
  ct_tensor *y = ag_mul(ag_sub(x, ag_mean(x, dims, true, CT_AUTO)), scale);
  y = weight ? ag_mul(y, weight) : y;
  return bias ? ag_add(y, bias) : y;
}

static bool fused(ct_invocation *call) {
  ct_tensor *x = call->inputs[0], *dense[3] = {NULL};
  const ct_device *device = ct_device_of(x);
  ct_dims dims;
  if (!device->normalize || ct_numel(x) == 0 || !check(call, &dims) ||
      (ct_numel(x) > WORTH_COPYING && !ct_is_dense_in(x, ct_row_major())))
    return false;
  ct_tensor *out = ct_empty(device, x->dtype, &x->shape, ct_row_major());
  for (int i = 0; out && i < 3; i++) {
    if (call->inputs[i] && !(dense[i] = ct_dense(call->inputs[i], x->dtype, ct_row_major())))
      out = NULL;
  }
  double eps = ((const normalizing *)call->arguments)->eps;
  call->results[0] =
      out && ct_launcher(device)->normalize(dense, ct_shape_count(&x->shape, dims), eps, out)
          ? out
          : NULL;
  return true;
}

CT_OPERATION(layer_norm,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input),
                                         CT_FIELD(SIZES, normalizing, normalized_shape),
                                         CT_INPUT(UNROUNDED, weight), CT_INPUT(UNROUNDED, bias),
                                         CT_FIELD(TOLERANCE, normalizing, eps)),
             .argument_bytes = sizeof(normalizing), .optional_from = 1, .wide = 7,
             .forward = composed, .kernel = fused);
