// The entries for matrix products.
#include "bridge.h"

#include "ops/layout.h"
#include "ops/matmul.h"

SEXP call_matmul(SEXP input, SEXP other) {
  ct_tensor *x[2];
  ctr_operands(2, (SEXP[]){input, other}, (const char *[]){"input", "other"}, CTR_EXACT, false, x);
  return ctr_wrap(ct_matmul(x[0], x[1]));
}

SEXP call_matrix_product(SEXP left, SEXP right) {
  ct_tensor *x[2];
  ctr_operands(2, (SEXP[]){left, right}, (const char *[]){"x", "y"}, CTR_EXACT, false, x);
  return ctr_wrap(ct_matrix_product(x[0], x[1]));
}

SEXP call_base_transpose(SEXP input) {
  ct_tensor *x = ctr_tensor(input, "x");
  if (x->shape.ndim > 2)
    CTR_FAIL(CT_ERROR_SHAPE, "`x` must be a matrix or a vector, not shape %s. Use `aperm()`.",
             ct_shape_text(&x->shape).text);
  return ctr_wrap(x->shape.ndim == 2 ? ct_transpose(x, 0, 1)
                                     : ct_reshape(x, &(ct_shape){2, {1, ct_numel(x)}}));
}
