// The entries for matrix products.
#include "bridge.h"

SEXP call_matmul(SEXP input, SEXP other) {
  ct_tensor *x[2];
  ctr_operands(2, (SEXP[]){input, other}, (const char *[]){"input", "other"}, CTR_EXACT, false, x);
  return ctr_wrap(ag_matmul(x[0], x[1]));
}

SEXP call_matrix_product(SEXP left, SEXP right) {
  ct_tensor *x[2];
  ctr_operands(2, (SEXP[]){left, right}, (const char *[]){"x", "y"}, CTR_EXACT, false, x);
  return ctr_wrap(ag_matrix_product(x[0], x[1]));
}

SEXP call_linear(SEXP input, SEXP weight, SEXP bias) {
  ct_tensor *x[3];
  int count = bias == R_NilValue ? 2 : 3;
  ctr_operands(count, (SEXP[]){input, weight, bias}, (const char *[]){"input", "weight", "bias"},
               CTR_EXACT, false, x);
  const ct_shape *in = &x[0]->shape, *weights = &x[1]->shape;
  if (in->ndim == 0 || weights->ndim == 0 || weights->ndim > 2 ||
      in->size[in->ndim - 1] != weights->size[weights->ndim - 1])
    CTR_FAIL(CT_ERROR_SHAPE,
             "`weight` must have a row for each output and a column for each feature of `input`. "
             "Their shapes are %s and %s.",
             ct_shape_text(weights).text, ct_shape_text(in).text);
  // The product may overflow a half float though the sum does not.
  ct_dtype dtype = ct_promote(x[0]->dtype, x[1]->dtype);
  bool widens = count == 3 && dtype == CT_FLOAT16 && ct_dtype_size(x[2]->dtype) <= 2;
  ct_tensor *out = ctr_checked(ag_matmul(widens ? ag_cast(x[0], CT_FLOAT32) : x[0],
                                         weights->ndim == 2 ? ag_swap_last(x[1]) : x[1]));
  if (count == 3 && ct_numel(x[2]) > 1)
    ctr_checked(ag_expand(x[2], &out->shape));
  out = count == 3 ? ag_add(out, x[2]) : out;
  return ctr_wrap(widens ? ag_cast(out, dtype) : out);
}

SEXP call_base_transpose(SEXP input) {
  ct_tensor *x = ctr_tensor(input, "x");
  if (x->shape.ndim > 2)
    CTR_FAIL(CT_ERROR_SHAPE, "`x` must be a matrix or a vector, not shape %s. Use `aperm()`.",
             ct_shape_text(&x->shape).text);
  return ctr_wrap(x->shape.ndim == 2 ? ag_swap_last(x)
                                     : ag_reshape(x, &(ct_shape){2, {1, ct_numel(x)}}));
}
