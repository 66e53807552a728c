// Arguments other than tensors, checked. A number may also be given as a tensor.
#include "bridge.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "core/scope.h"
#include "ops/cast.h"
#include "ops/copy.h"

static const char *class_of(SEXP x) {
  SEXP class = Rf_getAttrib(x, R_ClassSymbol);
  return Rf_length(class) > 0 ? CHAR(STRING_ELT(class, 0)) : Rf_type2char(TYPEOF(x));
}

ct_text ctr_describe(SEXP x) {
  ct_text result;
  char *text = result.text;
  size_t size = sizeof result.text;
  if (x == R_NilValue) {
    snprintf(text, size, "NULL");
  } else if (ctr_is_tensor(x)) {
    snprintf(text, size, "a tensor of shape %.200s",
             ct_shape_text(&ctr_unwrap(x, "x")->shape).text);
  } else if (Rf_isObject(x) || !Rf_isVectorAtomic(x)) {
    snprintf(text, size, "an object of class \"%.60s\"", class_of(x));
  } else if (XLENGTH(x) != 1 || TYPEOF(x) == RAWSXP) {
    snprintf(text, size, "a%s %s vector of length %.0f", TYPEOF(x) == INTSXP ? "n" : "",
             class_of(x), (double)XLENGTH(x));
  } else {
    SEXP shown = Rf_asChar(x);
    snprintf(text, size, Rf_isString(x) && shown != NA_STRING ? "\"%.60s\"" : "%.60s", CHAR(shown));
  }
  return result;
}

CTR_NORETURN static void refuse(SEXP x, const char *arg, const char *expected) {
  CTR_FAIL(CT_ERROR_ARGUMENT, "`%s` must be %s, not %s.", arg, expected, ctr_describe(x).text);
}

bool ctr_flag(SEXP x, const char *arg) {
  if (TYPEOF(x) != LGLSXP || XLENGTH(x) != 1 || LOGICAL_ELT(x, 0) == NA_LOGICAL)
    refuse(x, arg, "TRUE or FALSE");
  return LOGICAL_ELT(x, 0);
}

const char *ctr_string(SEXP x, const char *arg) {
  if (!Rf_isString(x) || XLENGTH(x) != 1 || STRING_ELT(x, 0) == NA_STRING)
    refuse(x, arg, "one string");
  return CHAR(STRING_ELT(x, 0));
}

static bool is_plain_number(SEXP x) {
  return (TYPEOF(x) == REALSXP || TYPEOF(x) == INTSXP) && !Rf_isObject(x);
}

static bool is_tensor_like(SEXP x) {
  return ctr_is_tensor(x) || Rf_inherits(x, "integer64");
}

void ctr_refuse_tracked(SEXP x, const char *arg) {
  ct_tensor *tensor = ctr_try_unwrap(x);
  if (ag_tracks(&tensor, 1))
    CTR_FAIL(CT_ERROR_GRADIENT,
             "`%s` requires grad, but no gradient can flow through this argument. Use `$detach()`.",
             arg);
}

// NaN for anything but one number.
static double one_number(SEXP x, const char *arg) {
  ctr_refuse_tracked(x, arg);
  double value = NAN;
  if (is_plain_number(x) && XLENGTH(x) == 1)
    return Rf_asReal(x);
  ct_tensor *tensor = is_tensor_like(x) ? ctr_tensor(x, "x") : NULL;
  if (tensor && ct_numel(tensor) == 1)
    ctr_check(ct_item(tensor, CT_FLOAT64, &value));
  return value;
}

double ctr_number(SEXP x, const char *arg) {
  double value = one_number(x, arg);
  if (isnan(value))
    refuse(x, arg, "one number");
  return value;
}

double ctr_finite(SEXP x, const char *arg) {
  double value = one_number(x, arg);
  if (!isfinite(value))
    refuse(x, arg, "one finite number");
  return value;
}

int64_t ctr_whole(SEXP x, const char *arg) {
  double value = one_number(x, arg);
  if (!ct_is_whole(value))
    refuse(x, arg, fabs(value) > 0x1p62 ? "one whole number below 2^63" : "one whole number");
  int64_t exact = (int64_t)value;
  if (is_tensor_like(x))
    ctr_check(ct_item(ctr_tensor(x, arg), CT_INT64, &exact));
  return exact;
}

int64_t ctr_count(SEXP x, const char *arg) {
  int64_t count = ctr_whole(x, arg);
  if (count < 0 || count > CT_MAX_NUMEL)
    refuse(x, arg, "a whole number from 0 to 2^52");
  return count;
}

int64_t *ctr_wholes(SEXP x, const char *arg, int64_t *count) {
  if (is_tensor_like(x))
    x = ctr_array(ctr_tensor(x, arg));
  if (!is_plain_number(PROTECT(x)))
    refuse(x, arg, "whole numbers");
  *count = XLENGTH(x);
  int64_t *values = ct_scratch(*count, sizeof *values);
  ctr_check(values != NULL);
  for (R_xlen_t i = 0; i < *count; i++) {
    double value = TYPEOF(x) == REALSXP              ? REAL_ELT(x, i)
                   : INTEGER_ELT(x, i) == NA_INTEGER ? NA_REAL
                                                     : INTEGER_ELT(x, i);
    if (!ct_is_whole(value) || fabs(value) > (double)CT_MAX_NUMEL)
      refuse(PROTECT(Rf_ScalarReal(value)), arg, "whole numbers up to 2^52");
    values[i] = (int64_t)value;
  }
  UNPROTECT(1);
  return values;
}

ct_dtype ctr_dtype(SEXP x, ct_dtype fallback) {
  ctr_check(x == R_NilValue || ct_dtype_parse(ctr_string(x, "dtype"), &fallback));
  return fallback;
}

ct_shape ctr_per_dim(SEXP x, const char *arg) {
  int64_t count;
  ctr_check(!is_plain_number(x) || ct_rank_check(XLENGTH(x)));
  const int64_t *values = ctr_wholes(x, arg, &count);
  ctr_check(ct_rank_check(count));
  ct_shape shape = {.ndim = (int)count};
  for (int d = 0; d < shape.ndim; d++)
    shape.size[d] = values[d];
  return shape;
}

ct_shape ctr_shape(SEXP x, const char *arg) {
  ct_shape shape = ctr_per_dim(x, arg);
  ctr_check(ct_shape_check(&shape));
  return shape;
}

int ctr_dim_of(int64_t dim, int ndim, const char *arg) {
  int limit = ndim > 0 ? ndim : 1;
  if (dim == 0)
    CTR_FAIL(CT_ERROR_INDEX,
             "`%s` is 0, but dimensions count from 1, as in R. Use 1 for the first and -1 for "
             "the last.",
             arg);
  if (dim > limit || dim < -limit)
    CTR_FAIL(CT_ERROR_INDEX, "`%s` is %" PRId64 ", but must be from 1 to %d or from -%d to -1.",
             arg, dim, limit, limit);
  return (int)(dim > 0 ? dim - 1 : dim + limit);
}

int ctr_dim(SEXP x, int ndim, const char *arg) {
  return ctr_dim_of(ctr_whole(x, arg), ndim, arg);
}

ct_dims ctr_dims(SEXP x, int ndim, const char *arg) {
  ct_dims all = ct_dim_bit(ndim) - 1, dims = 0;
  if (x == R_NilValue)
    return all;
  ct_shape listed = ctr_per_dim(x, arg);
  if (listed.ndim == 0)
    CTR_FAIL(CT_ERROR_ARGUMENT, "`%s` is empty. Name a dimension, or use NULL for all.", arg);
  for (int i = 0; i < listed.ndim; i++) {
    int dim = ctr_dim_of(listed.size[i], ndim, arg);
    if (ct_has_dim(dims, dim))
      CTR_FAIL(CT_ERROR_INDEX, "`%s` names dimension %d twice.", arg, dim + 1);
    dims |= ct_dim_bit(dim);
  }
  return dims & all;
}

SEXP call_describe(SEXP x) {
  return Rf_mkString(ctr_describe(x).text);
}

SEXP call_number(SEXP x, SEXP arg) {
  return Rf_ScalarReal(ctr_number(x, ctr_string(arg, "arg")));
}

SEXP call_wholes(SEXP x, SEXP arg) {
  int64_t count;
  const int64_t *values = ctr_wholes(x, ctr_string(arg, "arg"), &count);
  SEXP result = Rf_allocVector(REALSXP, (R_xlen_t)count);
  for (int64_t i = 0; i < count; i++)
    REAL(result)[i] = (double)values[i];
  return result;
}

// The 1-based dimension that `dim` names among `ndim`.
SEXP call_dim_among(SEXP dim, SEXP ndim, SEXP arg) {
  return Rf_ScalarInteger(ctr_dim(dim, Rf_asInteger(ndim), ctr_string(arg, "arg")) + 1);
}
