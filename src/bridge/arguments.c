#include "bridge/arguments.h"

#include <math.h>
#include <string.h>

#include "bridge/to_r.h"

static bool is_tensor_like(SEXP x) {
  return ctr_is_tensor(x) || Rf_inherits(x, "integer64");
}

// Returns NaN unless `x` is one number.
static double one_number(SEXP x, const char *arg) {
  double value = NAN;
  if (ctr_is_plain_number(x) && XLENGTH(x) == 1)
    return TYPEOF(x) == REALSXP ? REAL_ELT(x, 0) : Rf_asReal(x);
  ctr_refuse_sparse(x);
  ct_tensor *tensor = is_tensor_like(x) ? ctr_tensor(x, "x") : NULL;
  if (ag_tracks(&tensor, 1))
    CTR_FAIL(CT_ERROR_GRADIENT,
             "`%s` requires grad, but no gradient can flow through this argument. Use `$detach()`.",
             arg);
  if (tensor && ct_numel(tensor) == 1)
    ctr_check(ag_item(tensor, CT_FLOAT64, &value));
  return value;
}

double ctr_number(SEXP x, const char *arg) {
  double value = one_number(x, arg);
  if (isnan(value))
    ctr_refuse(x, arg, "one number");
  return value;
}

double ctr_finite(SEXP x, const char *arg) {
  double value = one_number(x, arg);
  if (!isfinite(value))
    ctr_refuse(x, arg, "one finite number");
  return value;
}

double ctr_tolerance(SEXP x, const char *arg) {
  double value = ctr_number(x, arg);
  if (value < 0)
    CTR_FAIL(CT_ERROR_ARGUMENT, "`%s` cannot be negative, as %g is.", arg, value);
  return value;
}

double ctr_share(SEXP x, const char *arg) {
  double value = ctr_number(x, arg);
  if (value < 0 || value > 1)
    CTR_FAIL(CT_ERROR_VALUE, "`%s` must be from 0 to 1.", arg);
  return value;
}

int64_t ctr_whole(SEXP x, const char *arg) {
  double value = one_number(x, arg);
  if (!ct_is_whole(value))
    ctr_refuse(x, arg, fabs(value) > 0x1p62 ? "one whole number below 2^63" : "one whole number");
  int64_t exact = (int64_t)value;
  if (!ctr_is_plain_number(x))
    ctr_check(ag_item(ctr_tensor(x, arg), CT_INT64, &exact));
  return exact;
}

int64_t ctr_count(SEXP x, const char *arg) {
  int64_t count = ctr_whole(x, arg);
  if (count < 0 || count > CT_MAX_NUMEL)
    ctr_refuse(x, arg, "a whole number from 0 to 2^52");
  return count;
}

static SEXP plain_numbers(SEXP x, const char *arg) {
  if (!ctr_is_plain_number(x) && is_tensor_like(x))
    x = ctr_array(ctr_tensor(x, arg));
  if (!ctr_is_plain_number(x))
    ctr_refuse(PROTECT(x), arg, "whole numbers");
  return x;
}

static int64_t checked_whole(double value, const char *arg) {
  if (!ct_is_whole(value) || fabs(value) > (double)CT_MAX_NUMEL)
    ctr_refuse(PROTECT(Rf_ScalarReal(value)), arg, "whole numbers up to 2^52");
  return (int64_t)value;
}

static void read_wholes(SEXP x, const char *arg, int64_t *values) {
  for (R_xlen_t i = 0, count = XLENGTH(x); i < count; i++)
    values[i] = checked_whole(TYPEOF(x) == REALSXP              ? REAL_ELT(x, i)
                              : INTEGER_ELT(x, i) == NA_INTEGER ? NA_REAL
                                                                : INTEGER_ELT(x, i),
                              arg);
}

ct_wholes ctr_wholes(SEXP x, const char *arg) {
  x = PROTECT(plain_numbers(x, arg));
  int64_t *values = ct_scratch(XLENGTH(x), sizeof *values);
  ctr_check(values != NULL);
  read_wholes(x, arg, values);
  UNPROTECT(1);
  return (ct_wholes){values, XLENGTH(x)};
}

static void check_dots(SEXP dots) {
  SEXP names = Rf_getAttrib(dots, R_NamesSymbol);
  for (int i = 0; i < Rf_length(names); i++) {
    const char *name = CHAR(STRING_ELT(names, i));
    if (name[0] && strcmp(name, "size") != 0)
      CTR_FAIL(CT_ERROR_ARGUMENT, "There is no argument `%.60s`.", name);
  }
  if (XLENGTH(dots) == 0 || (names != R_NilValue && XLENGTH(dots) > 1))
    CTR_FAIL(CT_ERROR_ARGUMENT, "Give the size once, as `c(2, 3)` or as `2, 3`.");
  for (R_xlen_t i = 0; XLENGTH(dots) > 1 && i < XLENGTH(dots); i++) {
    if (Rf_isString(VECTOR_ELT(dots, i)))
      CTR_FAIL(CT_ERROR_ARGUMENT,
               "A size cannot be text. To choose a dtype, name it: `dtype = \"float64\"`.");
  }
}

ct_shape ctr_per_dim(SEXP x, const char *arg) {
  bool is_dots = TYPEOF(x) == VECSXP && !Rf_isObject(x);
  if (is_dots)
    check_dots(x);
  bool is_spread = is_dots && XLENGTH(x) > 1;
  x = PROTECT(is_spread ? x : plain_numbers(is_dots ? VECTOR_ELT(x, 0) : x, arg));
  ctr_check(ct_rank_check(XLENGTH(x)));
  ct_shape shape = {.ndim = (int)XLENGTH(x)};
  for (int d = 0; is_spread && d < shape.ndim; d++)
    shape.size[d] = checked_whole(ctr_number(VECTOR_ELT(x, d), arg), arg);
  if (!is_spread)
    read_wholes(x, arg, shape.size);
  UNPROTECT(1);
  return shape;
}

ct_shape ctr_shape(SEXP x, const char *arg) {
  ct_shape shape = ctr_per_dim(x, arg);
  ctr_check(ct_shape_check(&shape));
  return shape;
}

int ctr_dim(SEXP x, int ndim, const char *arg) {
  int dim = 0;
  ctr_check(ct_find_dim(ctr_whole(x, arg), ndim, arg, &dim));
  return dim;
}

ct_shape ctr_dim_list(SEXP x, int ndim, const char *arg) {
  ct_shape listed = ctr_per_dim(x, arg);
  ct_dims seen = 0;
  for (int i = 0, dim = 0; i < listed.ndim; i++) {
    ctr_check(ct_find_dim(listed.size[i], ndim, arg, &dim));
    if (ct_has_dim(seen, dim))
      CTR_FAIL(CT_ERROR_INDEX, "`%s` names dimension %d twice.", arg, dim + 1);
    seen |= ct_dim_bit(dim);
    listed.size[i] = dim;
  }
  return listed;
}

ct_dims ctr_dims(SEXP x, int ndim, const char *arg) {
  ct_dims all = ct_dim_bit(ndim) - 1, dims = 0;
  if (x == R_NilValue)
    return all;
  ct_shape listed = ctr_dim_list(x, ndim, arg);
  if (listed.ndim == 0)
    CTR_FAIL(CT_ERROR_ARGUMENT, "`%s` is empty. Name a dimension, or use NULL for all.", arg);
  for (int i = 0; i < listed.ndim; i++)
    dims |= ct_dim_bit((int)listed.size[i]);
  return dims & all;
}
