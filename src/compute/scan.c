#include "compute/scan.h"

#include "compute/cast.h"
#include "compute/copy.h"
#include "core/launch.h"

ct_tensor *ct_scan(ct_reduce_kind kind, ct_tensor *x, int dim) {
  if (!x)
    return NULL;
  ct_dtype compute = ct_is_float(x->dtype) ? ct_dtypes[x->dtype].compute : CT_INT64;
  ct_order order = ct_order_like(x);
  ct_tensor *values = ct_dense(x, compute, order);
  ct_tensor *out = values ? ct_empty(ct_device_of(x), compute, &x->shape, order) : NULL;
  if (!out)
    return NULL;
  int64_t length = x->shape.ndim > 0 ? x->shape.size[dim] : 1;
  if (ct_numel(out) > 0 &&
      !ct_launcher(ct_device_of(x))
           ->scan(values, length, length > 1 ? out->strides[dim] : 1, kind, out))
    return NULL;
  return ct_is_float(x->dtype) || kind >= CT_REDUCE_MAX ? ct_cast(out, x->dtype) : out;
}
