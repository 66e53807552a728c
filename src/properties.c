// What a tensor is, as R values.
#include "bridge.h"

#include "core/expr.h"
#include "ops/copy.h"
#include "ops/view.h"

// "bool" for a logical tensor.
SEXP call_dtype(SEXP x) {
  return Rf_mkString(ct_dtype_name(ctr_unwrap(x, "input")->dtype));
}

SEXP call_type_name(SEXP x) {
  return Rf_mkString(ct_dtypes[ctr_unwrap(x, "input")->dtype].type_name);
}

SEXP call_shape(SEXP x) {
  const ct_tensor *tensor = ctr_unwrap(x, "input");
  return ctr_sizes(tensor->shape.size, tensor->shape.ndim);
}

SEXP call_dim(SEXP x) {
  return ctr_unwrap(x, "x")->shape.ndim < 2 ? R_NilValue : call_shape(x);
}

SEXP call_numel(SEXP x) {
  return ctr_sizes(&(int64_t){ct_numel(ctr_unwrap(x, "input"))}, 1);
}

SEXP call_stride(SEXP x) {
  ct_window window = ct_window_of(ctr_unwrap(x, "input"));
  return ctr_sizes(window.strides, window.shape.ndim);
}

SEXP call_storage_offset(SEXP x) {
  ct_window window = ct_window_of(ctr_unwrap(x, "input"));
  return ctr_sizes(&window.offset, 1);
}

// In memory, and not row-major as well.
SEXP call_is_column_major(SEXP input) {
  const ct_tensor *x = ctr_unwrap(input, "x");
  return Rf_ScalarLogical(ct_numel(x) > 0 && ct_is_dense_in(x, ct_column_major(x->shape.ndim)) &&
                          !ct_is_dense_in(x, ct_row_major()));
}

SEXP call_eval(SEXP x) {
  const ct_device *device = ct_device_of(ctr_checked(ct_eval(ctr_unwrap(x, "x"))));
  ctr_check(!device->finish || device->finish(device));
  return x;
}

SEXP call_contiguous(SEXP x) {
  ct_tensor *tensor = ctr_tensor(x, "input");
  return ctr_wrap(ag_record_copy(ct_dense(tensor, tensor->dtype, ct_row_major()), tensor));
}
