#include "compute/scan.h"

#include "compute/cast.h"
#include "compute/complex.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/layout.h"
#include "core/launch.h"

// Each round doubles the number of factors in a product.
static ct_tensor *complex_products(ct_tensor *z, int dim) {
  ct_dtype dtype = z->dtype;
  int64_t length = z->shape.ndim > 0 ? z->shape.size[dim] : 1;
  z = ct_cast(ct_snapshot(z), CT_COMPLEX128);
  for (int64_t span = 1; z && span < length; span *= 2) {
    ct_scope scope = ct_scope_open();
    ct_tensor *parts[] = {ct_slice(z, dim, 0, span, 1),
                          ct_binary(CT_OP_mul, ct_slice(z, dim, 0, length - span, 1),
                                    ct_slice(z, dim, span, length - span, 1))};
    bool is_done = parts[0] && parts[1] &&
                   (span == 1 ? (z = ct_cat(parts, 2, dim)) != NULL
                              : ct_store(ct_slice(z, dim, span, length - span, 1), parts[1]));
    if (!ct_close_keeping(scope, &z, 1) || !is_done)
      return NULL;
  }
  return ct_cast(z, dtype);
}

ct_tensor *ct_scan(ct_reduce_kind kind, ct_tensor *x, int dim) {
  if (!x)
    return NULL;
  if (ct_is_complex(x->dtype) && kind == CT_REDUCE_SUM)
    return ct_complex(ct_scan(kind, ct_re(x), dim), ct_scan(kind, ct_im(x), dim), x->dtype);
  if (ct_is_complex(x->dtype))
    return complex_products(x, dim);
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
