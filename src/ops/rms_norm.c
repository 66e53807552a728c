// Each row of the last dimensions, scaled to a root mean square of 1.
#include <math.h>

#include "compute/checks.h"
#include "ops/ops.h"

typedef struct {
  ct_shape normalized_shape;
  double eps;
} normalizing;

static ct_tensor *rms_norm(ct_invocation *call) {
  const normalizing *a = call->arguments;
  ct_tensor *x = call->inputs[0], *weight = call->inputs[1];
  ct_dims dims;
  if (!ct_check_normalized(&x->shape, &a->normalized_shape, &dims) ||
      (weight &&
       !ct_check_shape(&weight->shape, &a->normalized_shape, "weight", "normalized_shape")))
    return NULL;
  double eps = isnan(a->eps) ? ldexp(2, -ct_dtypes[x->dtype].digits) : a->eps;
  // The squares of large float32 values would overflow.
  ct_tensor *squares = ag_unary(CT_OP_square, ag_cast(x, CT_FLOAT64));
  ct_tensor *mean = ag_add(ag_mean(squares, dims, true, CT_AUTO), ct_scalar(eps));
  ct_tensor *y = ag_mul(x, ag_cast(ag_unary(CT_OP_rsqrt, mean), x->dtype));
  return weight ? ag_mul(y, weight) : y;
}

CT_OPERATION(rms_norm,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input),
                                         CT_FIELD(SIZES, normalizing, normalized_shape),
                                         CT_INPUT(UNROUNDED, weight),
                                         CT_OPTIONAL(TOLERANCE, normalizing, eps)),
             .argument_bytes = sizeof(normalizing), .optional_from = 1, .wide = 3,
             .forward = rms_norm);
