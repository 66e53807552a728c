#include "compute/reduce.h"

#include <math.h>

#include "compute/cast.h"
#include "compute/complex.h"
#include "compute/copy.h"
#include "compute/layout.h"
#include "compute/scan.h"
#include "core/expr.h"
#include "core/launch.h"

typedef struct {
  ct_reduce_kind kind;
  ct_dims dims;
  bool keepdim;
  ct_dtype input, result; // what the values are read as, and rounded to
  double divisor;
  double if_empty;
} request;

static ct_tensor *finish(const request *r, ct_tensor *kept) {
  return r->keepdim ? kept : ct_squeeze(kept, r->dims);
}

static ct_tensor *reduce(const request *r, ct_tensor *x, ct_tensor **positions) {
  ct_shape shape = x->shape;
  for (int d = 0; d < shape.ndim; d++)
    shape.size[d] = ct_has_dim(r->dims, d) ? 1 : shape.size[d];
  const ct_device *device = ct_device_of(x);
  ct_reduction reduction = {r->kind, r->dims, ct_order_like(x), r->divisor};
  ct_dtype stored = ct_is_half(r->result) ? ct_dtypes[r->result].compute : r->result;
  ct_tensor *values = ct_empty(device, stored, &shape, reduction.order);
  ct_tensor *found = positions ? ct_empty(device, CT_INT64, &shape, reduction.order) : NULL;
  if (!values || (positions && !found) || !ct_consume(x))
    return NULL;
  if (ct_numel(x) > 0) {
    ct_program program;
    ct_compile(&program, x, ct_dtypes[r->input].compute);
    if (!ct_launcher(device)->reduce(&program, &reduction, values, found))
      return NULL;
  } else if (!ct_store(values, ct_scalar(r->if_empty))) {
    return NULL;
  }
  if (positions && !(*positions = finish(r, found)))
    return NULL;
  return ct_cast(finish(r, values), r->result);
}

static ct_tensor *accumulate(request r, ct_tensor *x);

static ct_tensor *accumulate_complex(request r, ct_tensor *z) {
  if (!z || (!ct_is_complex(z->dtype) && !ct_refuse_complex()))
    return NULL;
  ct_dtype dtype = z->dtype;
  r.result = ct_real_of(dtype);
  if (r.kind == CT_REDUCE_SUM || ct_numel(z) == 0) {
    ct_tensor *re = accumulate(r, ct_re(z));
    return ct_complex(re, r.kind == CT_REDUCE_SUM ? accumulate(r, ct_im(z)) : ct_scalar(0), dtype);
  }
  z = ct_cast(z, CT_COMPLEX128);
  for (int d = 0; z && d < z->shape.ndim; d++) {
    if (ct_has_dim(r.dims, d))
      z = ct_slice(ct_scan(CT_REDUCE_PROD, z, d), d, z->shape.size[d] - 1, 1, 1);
  }
  return ct_clone(finish(&r, z), dtype, ct_row_major());
}

static ct_tensor *accumulate(request r, ct_tensor *x) {
  if (!x)
    return NULL;
  if (ct_is_complex(x->dtype) || ct_is_complex(r.result))
    return accumulate_complex(r, r.result == CT_AUTO ? x : ct_cast(x, r.result));
  if (r.result == CT_AUTO)
    r.result = ct_is_float(x->dtype) ? x->dtype : CT_INT64;
  if (!ct_is_float(r.result) && ct_is_float(x->dtype) &&
      !(x = ct_cast_checked(x, r.result, "`input`")))
    return NULL;
  r.input = ct_is_float(r.result) && !ct_is_float(x->dtype) ? CT_FLOAT64 : x->dtype;
  return reduce(&r, x, NULL);
}

ct_tensor *ct_sum(ct_tensor *x, ct_dims dims, bool keepdim, ct_dtype dtype) {
  return accumulate((request){CT_REDUCE_SUM, dims, keepdim, CT_AUTO, dtype, 1, 0}, x);
}

ct_tensor *ct_prod(ct_tensor *x, ct_dims dims, bool keepdim, ct_dtype dtype) {
  return accumulate((request){CT_REDUCE_PROD, dims, keepdim, CT_AUTO, dtype, 1, 1}, x);
}

ct_tensor *ct_mean(ct_tensor *x, ct_dims dims, bool keepdim, ct_dtype dtype) {
  if (!x)
    return NULL;
  if (dtype == CT_AUTO)
    dtype = ct_is_inexact(x->dtype) ? x->dtype : ct_default_float();
  if (!ct_is_inexact(dtype))
    return CT_FAIL_NULL(CT_ERROR_DTYPE, "`dtype` must be a float dtype for a mean, not %s.",
                        ct_dtype_name(dtype));
  double count = (double)ct_shape_count(&x->shape, dims);
  return accumulate((request){CT_REDUCE_SUM, dims, keepdim, CT_AUTO, dtype, count, NAN}, x);
}

static ct_tensor *extreme(ct_reduce_kind kind, ct_tensor *x, ct_dims dims, bool keepdim,
                          ct_tensor **positions) {
  if (!x)
    return NULL;
  if (ct_shape_count(&x->shape, dims) == 0)
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "There is no largest or smallest of no values: the tensor has shape %s.",
                        ct_shape_text(&x->shape).text);
  return reduce(&(request){kind, dims, keepdim, x->dtype, x->dtype, 1, 0}, x, positions);
}

ct_tensor *ct_extreme(ct_reduce_kind kind, ct_tensor *x, ct_dims dims, bool keepdim) {
  return extreme(kind, x, dims, keepdim, NULL);
}

ct_tensor *ct_find_extreme(ct_reduce_kind kind, ct_tensor *x, int dim, bool keepdim,
                           ct_tensor **positions) {
  return extreme(kind, x, ct_dim_bit(dim), keepdim, positions);
}

static ct_tensor *truth(ct_reduce_kind kind, ct_tensor *x, ct_dims dims, bool keepdim) {
  request r = {kind, dims, keepdim, CT_BOOL, CT_BOOL, 1, kind == CT_REDUCE_MIN};
  x = ct_cast(x, CT_BOOL);
  return x ? reduce(&r, x, NULL) : NULL;
}

ct_tensor *ct_all(ct_tensor *x, ct_dims dims, bool keepdim) {
  return truth(CT_REDUCE_MIN, x, dims, keepdim);
}

ct_tensor *ct_any(ct_tensor *x, ct_dims dims, bool keepdim) {
  return truth(CT_REDUCE_MAX, x, dims, keepdim);
}

bool ct_any_true(ct_tensor *x, bool *found) {
  if (x && x->shape.ndim > 0)
    x = ct_any(x, ct_all_dims(&x->shape), false);
  return ct_item(x, CT_BOOL, found);
}
