// What a tensor is, as R values.
#include "entries/entries.h"

#include "compute/view.h"

SEXP call_pointer(SEXP x) {
  ctr_unwrap(x, "x");
  return ctr_pointer_of(x);
}

SEXP call_rewrap(SEXP pointer) {
  return ctr_object_for(pointer);
}

// The dtype of a logical tensor is named "bool" here.
SEXP call_dtype(SEXP x) {
  return Rf_mkString(ct_dtype_name(ctr_unwrap(x, "input")->dtype));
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
  ct_refuse_graph();
  if (ct_recorder_now())
    ct_active_recorder->sees_offsets = true;
  ct_window window = ct_window_of(ctr_unwrap(x, "input"));
  return ctr_sizes(&window.offset, 1);
}

SEXP call_is_contiguous(SEXP input) {
  return Rf_ScalarLogical(ct_is_contiguous(ctr_unwrap(input, "input")));
}

// If not, it holds no NA; see compute/missing.h.
SEXP call_may_hold_na(SEXP x) {
  return Rf_ScalarLogical(ct_may_hold_na(ctr_unwrap(x, "x")));
}

// Whether its memory is column-major, and not row-major as well.
SEXP call_is_column_major(SEXP input) {
  const ct_tensor *x = ctr_unwrap(input, "x");
  return Rf_ScalarLogical(ct_numel(x) > 0 && ct_is_dense_in(x, ct_column_major(x->shape.ndim)) &&
                          !ct_is_dense_in(x, ct_row_major()));
}
