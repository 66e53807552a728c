// The entries for order and running totals.
#include "bridge.h"

#include <string.h>

#include "ops/elementwise.h"
#include "ops/index.h"
#include "ops/layout.h"
#include "ops/sort.h"

static ct_tensor *from_one(ct_tensor *positions) {
  return ct_binary(CT_OP_add, positions, ct_scalar_int(1));
}

// `keep` is the 0-based start and the length of the part of the order that is wanted, or NULL.
SEXP call_sort(SEXP input, SEXP dim, SEXP descending, SEXP keep) {
  ct_tensor *given = ctr_tensor(input, "input");
  int along = ctr_dim(dim, given->shape.ndim, "dim");
  ct_tensor *x = given->shape.ndim > 0 ? given : ag_reshape(given, &(ct_shape){1, {1}});
  int64_t size = x->shape.size[along];
  ct_shape part = keep == R_NilValue ? (ct_shape){2, {0, size}} : ctr_shape(keep, "k");
  if (part.ndim != 2 || part.size[0] + part.size[1] > size)
    CTR_FAIL(CT_ERROR_INDEX, "`k` is more than the %.0f elements along `dim`.", (double)size);
  ct_tensor *positions = ctr_checked(
      ct_argselect(x, along, ctr_flag(descending, "descending"), part.size[0], part.size[1]));
  ct_selection selection = ct_selection_along(positions, along);
  ct_tensor *results[] = {ag_take(x, &selection), from_one(positions)};
  for (int i = 0; i < 2 && x != given && ct_numel(positions) == 1; i++)
    results[i] = ag_reshape(results[i], &given->shape);
  return ctr_wrap_list((const char *[]){"values", "indices", ""}, results);
}

SEXP call_search(SEXP sorted, SEXP input, SEXP right) {
  ct_tensor *x[2];
  ctr_operands(2, (SEXP[]){sorted, input}, (const char *[]){"sorted_sequence", "input"},
               CTR_COMPARE, false, x);
  return ctr_wrap(from_one(ct_search(x[0], x[1], ctr_flag(right, "right"))));
}

SEXP call_scan(SEXP kind, SEXP input, SEXP dim) {
  static const char *const names[] = {"cumsum", "cumprod", "cummax", "cummin"};
  ct_reduce_kind wanted = CT_REDUCE_SUM;
  while (wanted < CT_REDUCE_MIN && strcmp(names[wanted], ctr_string(kind, "kind")) != 0)
    wanted++;
  ct_tensor *x = ctr_tensor(input, "input");
  return ctr_wrap(ag_scan(wanted, x, ctr_dim(dim, x->shape.ndim, "dim")));
}
