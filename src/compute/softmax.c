#include "compute/softmax.h"

#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "core/launch.h"

// A row longer than LONGEST_SOFTMAX_ROW leaves the cache between the kernel's passes, and could not
// be shared by threads. Fewer columns than FEWEST_SOFTMAX_COLUMNS do not fill a vector.
enum { LONGEST_SOFTMAX_ROW = 1 << 16, FEWEST_SOFTMAX_COLUMNS = 16, FEWEST_LONG_ROWS = 32 };

// float32 would round large integers before their differences are taken.
static ct_dtype compute_float(const ct_tensor *x) {
  return ct_is_float(x->dtype) ? ct_dtypes[x->dtype].compute : CT_FLOAT64;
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

// A GPU gives each row a block of threads, so a few long rows would leave most of it idle.
static bool suits_kernel(const ct_tensor *x, int64_t length, int64_t stride) {
  if (ct_device_of(x) != &ct_cpu)
    return length <= LONGEST_SOFTMAX_ROW || ct_numel(x) / length >= FEWEST_LONG_ROWS;
  return length <= LONGEST_SOFTMAX_ROW && (stride == 1 || stride >= FEWEST_SOFTMAX_COLUMNS);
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
  if (!suits_kernel(x, length, stride))
    return ct_cast(composed_softmax(values, dim, take_log), dtype);
  ct_tensor *out = ct_empty(ct_device_of(x), values->dtype, &x->shape, order);
  return out && ct_launcher(ct_device_of(x))->softmax(values, length, stride, take_log, out)
             ? ct_cast(out, dtype)
             : NULL;
}
