// The entries that rearrange elements. R/view.R works out the windows.
#include "bridge.h"

#include <string.h>

#include "ops/view.h"

// `kind` is "copy" or "view" for a window over `input`, or "base" for a view over its base.
SEXP call_window(SEXP input, SEXP size, SEXP stride, SEXP offset, SEXP kind) {
  const char *wanted = ctr_string(kind, "kind");
  ct_tensor *x = ctr_tensor(input, "input");
  ct_window window = {.shape = ctr_shape(size, "size"),
                      .offset = ctr_whole(offset, "storage_offset")};
  ct_shape strides = ctr_per_dim(stride, "stride");
  if (strides.ndim != window.shape.ndim)
    CTR_FAIL(CT_ERROR_SHAPE,
             "`size` has %d numbers and `stride` has %d. Give one for each dimension.",
             window.shape.ndim, strides.ndim);
  memcpy(window.strides, strides.size, sizeof window.strides);
  bool is_over_base = strcmp(wanted, "base") == 0;
  ctr_check(ct_check_window(&window, &(is_over_base ? ct_base_of(x) : x)->shape));
  if (strcmp(wanted, "copy") == 0)
    return ctr_wrap(ag_strided(x, &window));
  return ctr_wrap_alias((is_over_base ? ag_as_strided : ag_view_of)(x, &window));
}

SEXP call_reshape_columns(SEXP input, SEXP size) {
  ct_shape shape = ctr_shape(size, "dim");
  return ctr_wrap(ag_reshape_columns(ctr_tensor(input, "x"), &shape));
}

SEXP call_cat(SEXP tensors, SEXP dim) {
  ct_tensor **parts = ctr_tensor_list(tensors, "tensors");
  if (parts[0]->shape.ndim == 0)
    CTR_FAIL(CT_ERROR_SHAPE, "0-d tensors have no dimension to join along. Use `tch_stack()`.");
  return ctr_wrap(ag_cat(parts, XLENGTH(tensors), ctr_dim(dim, parts[0]->shape.ndim, "dim")));
}
