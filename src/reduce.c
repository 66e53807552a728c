// The entries for reductions.
#include "bridge.h"

#include <string.h>

#include "ops/elementwise.h"
#include "ops/reduce.h"

SEXP call_reduce(SEXP kind, SEXP input, SEXP dim, SEXP keepdim, SEXP dtype) {
  const char *name = ctr_string(kind, "kind");
  ct_tensor *x = ctr_tensor(input, "input");
  ct_dims dims = ctr_dims(dim, x->shape.ndim, "dim");
  bool keep = ctr_flag(keepdim, "keepdim");
  if (strcmp(name, "sum") == 0)
    return ctr_wrap(ag_sum(x, dims, keep, ctr_dtype(dtype, CT_AUTO)));
  if (strcmp(name, "mean") == 0)
    return ctr_wrap(ag_mean(x, dims, keep, ctr_dtype(dtype, CT_AUTO)));
  if (strcmp(name, "prod") == 0)
    return ctr_wrap(ag_prod(x, dims, keep, ctr_dtype(dtype, CT_AUTO)));
  if (strcmp(name, "all") == 0)
    return ctr_wrap(ct_all(x, dims, keep));
  if (strcmp(name, "any") == 0)
    return ctr_wrap(ct_any(x, dims, keep));
  if (strcmp(name, "logsumexp") == 0)
    return ctr_wrap(ag_logsumexp(x, dims, keep));
  return ctr_wrap(
      ag_extreme(strcmp(name, "max") == 0 ? CT_REDUCE_MAX : CT_REDUCE_MIN, x, dims, keep));
}

SEXP call_find_extreme(SEXP input, SEXP dim, SEXP keepdim, SEXP largest) {
  ct_tensor *x = ctr_tensor(input, "input"), *positions = NULL;
  if (dim == R_NilValue && x->shape.ndim > 1)
    CTR_FAIL(CT_ERROR_ARGUMENT,
             "`dim` is needed for a tensor of shape %s, because a row-major position is no R "
             "subscript.\nName a dimension, or use `c(x)` for a column-major position.",
             ct_shape_text(&x->shape).text);
  int along = dim == R_NilValue ? 0 : ctr_dim(dim, x->shape.ndim, "dim");
  ct_reduce_kind kind = ctr_flag(largest, "largest") ? CT_REDUCE_ARGMAX : CT_REDUCE_ARGMIN;
  ct_tensor *values = ag_find_extreme(kind, x, along, ctr_flag(keepdim, "keepdim"), &positions);
  ctr_checked(values);
  return ctr_wrap_list((const char *[]){"values", "indices", ""},
                       (ct_tensor *[]){values, ct_binary(CT_OP_add, positions, ct_scalar_int(1))});
}

SEXP call_variance(SEXP input, SEXP dim, SEXP correction, SEXP keepdim, SEXP root) {
  ct_tensor *x = ctr_tensor(input, "input");
  return ctr_wrap(ag_variance(x, ctr_dims(dim, x->shape.ndim, "dim"), ctr_flag(keepdim, "keepdim"),
                              ctr_finite(correction, "correction"), ctr_flag(root, "root")));
}

SEXP call_norm(SEXP input, SEXP p, SEXP dim, SEXP keepdim) {
  ct_tensor *x = ctr_tensor(input, "input");
  return ctr_wrap(ag_norm(x, ctr_number(p, "p"), ctr_dims(dim, x->shape.ndim, "dim"),
                          ctr_flag(keepdim, "keepdim")));
}

SEXP call_softmax(SEXP input, SEXP dim, SEXP take_log) {
  ct_tensor *x = ctr_tensor(input, "input");
  return ctr_wrap(ag_softmax(x, ctr_dim(dim, x->shape.ndim, "dim"), ctr_flag(take_log, "log")));
}
