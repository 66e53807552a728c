// The entries for PyTorch's gathers and scatters.
#include "bridge.h"

#include "ops/index.h"
#include "ops/layout.h"

// `indices` has NULL or 1-based positions for each dimension of `x`. A dimension with NULL runs
// along the dimension of `size` that is as far from the end.
static void select_by(ct_selection *selection, const ct_tensor *x, SEXP indices, SEXP size,
                      const char *name) {
  *selection = (ct_selection){.shape = ctr_shape(size, "size")};
  for (int d = 0; d < x->shape.ndim; d++) {
    SEXP index = d < Rf_length(indices) ? VECTOR_ELT(indices, d) : R_NilValue;
    int along = d + selection->shape.ndim - x->shape.ndim;
    if (index != R_NilValue) {
      ct_tensor *positions = ct_positions(ctr_index(index, "index"), x->shape.size[d], name);
      ctr_checked(ct_expand(positions, &selection->shape));
      selection->subscripts[d].positions = positions;
    } else if (along >= 0 && selection->shape.size[along] <= x->shape.size[d]) {
      selection->subscripts[d] = (ct_subscript){.step = 1, .along = along};
    } else {
      CTR_FAIL(CT_ERROR_SHAPE,
               "`index`, of shape %s, reaches past dimension %d of `input`, of shape %s.",
               ct_shape_text(&selection->shape).text, d + 1, ct_shape_text(&x->shape).text);
    }
  }
}

SEXP call_take(SEXP input, SEXP indices, SEXP size, SEXP name) {
  ct_tensor *x = ctr_tensor(input, "input");
  ct_selection selection;
  select_by(&selection, x, indices, size, ctr_string(name, "name"));
  return ctr_wrap(ag_take(x, &selection));
}

SEXP call_put(SEXP input, SEXP indices, SEXP size, SEXP values, SEXP accumulate) {
  ct_tensor *x = ctr_unwrap(input, "input");
  ct_selection selection;
  select_by(&selection, x, indices, size, "`index`");
  ctr_check(
      ag_put(x, &selection, ctr_unwrap(values, "values"), ctr_flag(accumulate, "accumulate")));
  return input;
}

// 0-based, in row-major order.
SEXP call_nonzero(SEXP input) {
  ct_tensor *x = ctr_tensor(input, "input");
  return ctr_wrap(ct_nonzero(ct_reshape(x, &(ct_shape){1, {ct_numel(x)}})));
}

// From 1-based to 0-based.
SEXP call_positions(SEXP index, SEXP size) {
  return ctr_wrap(ct_positions(ctr_index(index, "index"), ctr_count(size, "size"), "`index`"));
}
