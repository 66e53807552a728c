// The entries for factories of regular values.
#include "bridge.h"

#include "core/device.h"
#include "ops/factory.h"
#include "ops/layout.h"

// `like` is NULL, or a tensor whose memory order and device the result takes. A NULL `value` leaves
// the elements as they are.
SEXP call_full(SEXP size, SEXP value, SEXP dtype, SEXP like, SEXP device) {
  const ct_device *where =
      ctr_device(device, like == R_NilValue ? &ct_cpu : ct_device_of(ctr_unwrap(like, "input")));
  ct_shape shape = ctr_shape(size, "size");
  ctr_refuse_tracked(value, "fill_value");
  ct_order order = ct_row_major();
  if (like != R_NilValue && ctr_unwrap(like, "input")->shape.ndim == shape.ndim)
    order = ct_order_like(ctr_unwrap(like, "input"));
  ct_dtype wanted = ctr_dtype(dtype, value == R_NilValue ? ct_default_float() : CT_AUTO);
  if (value == R_NilValue && wanted != CT_BOOL)
    return ctr_wrap(ct_empty(where, wanted, &shape, order));
  ct_tensor *fill =
      value == R_NilValue ? ct_scalar_bool(false) : ctr_tensor_as(value, wanted, "fill_value");
  if (ct_numel(ctr_checked(fill)) != 1 || Rf_isString(value))
    CTR_FAIL(CT_ERROR_ARGUMENT, "`fill_value` must be one number, not %s.",
             ctr_describe(value).text);
  return ctr_wrap(
      ct_full(where, &shape, order, ct_squeeze(fill, ct_all_dims(&fill->shape)), fill->dtype));
}

SEXP call_eye(SEXP n, SEXP m, SEXP dtype, SEXP device) {
  int64_t rows = ctr_count(n, "n");
  return ctr_wrap(ct_eye(ctr_device(device, &ct_cpu), rows, ctr_count(m, "m"),
                         ctr_dtype(dtype, ct_default_float())));
}

SEXP call_triangle(SEXP rows, SEXP columns, SEXP upper, SEXP diagonal, SEXP device) {
  return ctr_wrap(ct_triangle(ctr_device(device, &ct_cpu), ctr_count(rows, "rows"),
                              ctr_count(columns, "columns"), ctr_flag(upper, "upper"),
                              ctr_whole(diagonal, "diagonal")));
}

SEXP call_arange(SEXP start, SEXP end, SEXP step, SEXP dtype, SEXP device) {
  return ctr_wrap(ct_arange(ctr_device(device, &ct_cpu), ctr_finite(start, "start"),
                            ctr_finite(end, "end"), ctr_finite(step, "step"),
                            ctr_dtype(dtype, CT_AUTO)));
}

// `base` is NULL, or a list of the base, so that a user's NULL is an error.
SEXP call_linspace(SEXP start, SEXP end, SEXP steps, SEXP base, SEXP dtype, SEXP device) {
  bool is_log = TYPEOF(base) == VECSXP;
  double radix = is_log ? ctr_finite(VECTOR_ELT(base, 0), "base") : 0;
  return ctr_wrap(ct_linspace(ctr_device(device, &ct_cpu), ctr_finite(start, "start"),
                              ctr_finite(end, "end"), ctr_count(steps, "steps"),
                              is_log ? &radix : NULL, ctr_dtype(dtype, ct_default_float())));
}
