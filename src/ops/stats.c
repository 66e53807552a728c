#include "ops/stats.h"

#include <math.h>

#include "core/expr.h"
#include "ops/cast.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/layout.h"
#include "ops/reduce.h"

// A longer row leaves the cache between the kernel's passes, and could not be shared by threads.
// Fewer columns do not fill a vector.
enum { LONGEST_SOFTMAX_ROW = 1 << 16, FEWEST_SOFTMAX_COLUMNS = 16 };

// Two passes in float64, so that a large mean does not cancel the variance.
ct_tensor *ct_variance(ct_tensor *x, ct_dims dims, bool keepdim, double correction, bool root) {
  if (!x)
    return NULL;
  ct_tensor *mean = ct_mean(x, dims, true, CT_FLOAT64);
  ct_tensor *squares = ct_unary(CT_OP_square, ct_binary(CT_OP_sub, ct_cast(x, CT_FLOAT64), mean));
  double freedom = fmax((double)ct_shape_count(&x->shape, dims) - correction, 0);
  ct_tensor *variance =
      ct_binary(CT_OP_div, ct_sum(squares, dims, keepdim, CT_FLOAT64), ct_scalar(freedom));
  return ct_cast(root ? ct_unary(CT_OP_sqrt, variance) : variance, ct_float_of(x->dtype));
}

ct_tensor *ct_norm(ct_tensor *x, double p, ct_dims dims, bool keepdim) {
  if (!x)
    return NULL;
  ct_dtype dtype = ct_float_of(x->dtype);
  if (p == 0)
    return ct_sum(ct_cast(x, CT_BOOL), dims, keepdim, dtype);
  ct_tensor *sizes = ct_cast(x, CT_FLOAT64);
  if (p != 2)
    sizes = ct_unary(CT_OP_abs, sizes);
  if (p == 1)
    return ct_sum(sizes, dims, keepdim, dtype);
  if (isinf(p))
    return ct_cast(ct_extreme(p > 0 ? CT_REDUCE_MAX : CT_REDUCE_MIN, sizes, dims, keepdim), dtype);
  ct_tensor *total = ct_sum(ct_binary(CT_OP_pow, sizes, ct_scalar(p)), dims, keepdim, CT_FLOAT64);
  return ct_cast(ct_binary(CT_OP_pow, total, ct_scalar(1 / p)), dtype);
}

static ct_dtype compute_float(const ct_tensor *x) {
  return ct_dtypes[ct_float_of(x->dtype)].compute;
}

static ct_tensor *shifted_exp(ct_tensor *x, ct_tensor *top) {
  return ct_unary(CT_OP_exp, ct_binary(CT_OP_sub, x, top));
}

ct_tensor *ct_logsumexp(ct_tensor *x, ct_dims dims, bool keepdim) {
  if (!x)
    return NULL;
  ct_dtype dtype = ct_float_of(x->dtype);
  if (ct_numel(x) == 0)
    return ct_unary(CT_OP_log, ct_sum(x, dims, keepdim, dtype));
  ct_tensor *values = ct_cast(x, compute_float(x));
  ct_tensor *top = ct_extreme(CT_REDUCE_MAX, values, dims, true);
  top = ct_where(ct_unary(CT_OP_isfinite, top), top, ct_scalar(0));
  ct_tensor *total = ct_sum(shifted_exp(values, top), dims, true, CT_AUTO);
  ct_tensor *kept = ct_cast(ct_binary(CT_OP_add, ct_unary(CT_OP_log, total), top), dtype);
  return keepdim ? kept : ct_squeeze(kept, dims);
}

// The exponentials are computed twice, which is cheaper than storing them.
static ct_tensor *composed_softmax(ct_tensor *x, int dim, bool take_log) {
  ct_tensor *top = ct_extreme(CT_REDUCE_MAX, x, ct_dim_bit(dim), true);
  ct_tensor *total = ct_sum(shifted_exp(x, top), ct_dim_bit(dim), true, CT_AUTO);
  if (take_log)
    return ct_binary(CT_OP_sub, ct_binary(CT_OP_sub, x, top), ct_unary(CT_OP_log, total));
  return ct_binary(CT_OP_mul, shifted_exp(x, top), ct_unary(CT_OP_reciprocal, total));
}

ct_tensor *ct_softmax(ct_tensor *x, int dim, bool take_log) {
  if (!x)
    return NULL;
  ct_dtype dtype = ct_float_of(x->dtype);
  ct_order order = ct_order_like(x);
  if (ct_numel(x) == 0)
    return ct_clone(x, dtype, order);
  ct_tensor *values = ct_dense(x, compute_float(x), order);
  if (!values)
    return NULL;
  int64_t length = x->shape.ndim > 0 ? x->shape.size[dim] : 1;
  int64_t stride = length > 1 ? values->strides[dim] : 1;
  if (!ct_device_of(x)->softmax || length > LONGEST_SOFTMAX_ROW ||
      (stride > 1 && stride < FEWEST_SOFTMAX_COLUMNS))
    return ct_cast(composed_softmax(values, dim, take_log), dtype);
  ct_tensor *out = ct_empty(ct_device_of(x), values->dtype, &x->shape, order);
  return out && ct_device_of(x)->softmax(values, length, stride, take_log, out)
             ? ct_cast(out, dtype)
             : NULL;
}
