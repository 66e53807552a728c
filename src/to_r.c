// Tensors to R values.
#include "bridge.h"

#include <limits.h>
#include <string.h>

#include "core/memory.h"
#include "core/system.h"
#include "ops/cast.h"
#include "ops/copy.h"
#include "ops/elementwise.h"

// Refuses the integers that would come back as another number, or as NA.
static void check_fits(ct_tensor *x, ct_dtype stored) {
  ct_tensor *bad;
  const char *problem;
  if (x->dtype == CT_INT64 && stored == CT_FLOAT64) {
    bad = ct_binary(CT_OP_logical_or, ct_binary(CT_OP_gt, x, ct_scalar(0x1p53)),
                    ct_binary(CT_OP_lt, x, ct_scalar(-0x1p53)));
    problem = "past 2^53, where doubles skip integers. Use `bit64::as.integer64()`, which is "
              "exact, or `$double()` to round.";
  } else if (x->dtype == stored && (stored == CT_INT32 || stored == CT_INT64)) {
    bad = ct_binary(CT_OP_eq, x, ct_scalar_int(ct_dtypes[stored].min));
    problem = stored == CT_INT32 ? "which R's integers take for NA. Use `as.double()`."
                                 : "which integer64 takes for NA. Use `$double()`.";
  } else {
    return;
  }
  ctr_check(ct_refuse(x, bad, CT_ERROR_VALUE, "The tensor", problem));
}

static SEXP vector_of(ct_tensor *x, SEXPTYPE type, ct_dtype stored) {
  int64_t bytes = ct_numel(x) * ct_dtype_size(stored);
  ctr_check(ct_memory_check(bytes));
  check_fits(x, stored);
  SEXP vector = PROTECT(Rf_allocVector(type, (R_xlen_t)ct_numel(x)));
  void *data = type == REALSXP  ? (void *)REAL(vector)
               : type == INTSXP ? (void *)INTEGER(vector)
                                : (void *)LOGICAL(vector);
  ct_pages_prefer_huge(data, (size_t)bytes);
  ctr_check(ct_store(ct_borrow(data, stored, &x->shape, ct_column_major(x->shape.ndim)), x));
  UNPROTECT(1);
  return vector;
}

static SEXP natural_vector(ct_tensor *x) {
  if (x->dtype >= CT_INT64)
    return vector_of(x, REALSXP, CT_FLOAT64);
  return vector_of(x, x->dtype == CT_BOOL ? LGLSXP : INTSXP, CT_INT32);
}

SEXP ctr_sizes(const int64_t *sizes, int count) {
  bool fit = true;
  for (int i = 0; i < count; i++)
    fit &= sizes[i] <= INT_MAX;
  SEXP vector = Rf_allocVector(fit ? INTSXP : REALSXP, count);
  for (int i = 0; i < count; i++) {
    if (fit)
      INTEGER(vector)[i] = (int)sizes[i];
    else
      REAL(vector)[i] = (double)sizes[i];
  }
  return vector;
}

SEXP ctr_array(ct_tensor *x) {
  if (ctr_checked(x)->shape.ndim < 2)
    return natural_vector(x);
  SEXP dim = PROTECT(ctr_sizes(x->shape.size, x->shape.ndim));
  if (TYPEOF(dim) != INTSXP)
    CTR_FAIL(CT_ERROR_SHAPE,
             "An R array cannot have shape %s, since its sizes are below 2^31. Use `as.vector()`.",
             ct_shape_text(&x->shape).text);
  SEXP array = PROTECT(natural_vector(x));
  Rf_setAttrib(array, R_DimSymbol, dim);
  UNPROTECT(2);
  return array;
}

SEXP call_to_array(SEXP x) {
  return ctr_array(ctr_unwrap(x, "x"));
}

// `type` is "any", "double", or "integer64" for the bits of int64 values in a double vector.
SEXP call_to_vector(SEXP x, SEXP type) {
  ct_tensor *tensor = ctr_unwrap(x, "x");
  const char *name = ctr_string(type, "type");
  if (strcmp(name, "any") == 0)
    return natural_vector(tensor);
  return vector_of(tensor, REALSXP, strcmp(name, "double") == 0 ? CT_FLOAT64 : CT_INT64);
}

// `positions` are 0-based and row-major.
SEXP call_peek(SEXP x, SEXP positions) {
  ct_tensor *tensor = ctr_unwrap(x, "x");
  int64_t count;
  const int64_t *at = ctr_wholes(positions, "positions", &count);
  for (int64_t i = 0; i < count; i++) {
    if (at[i] < 0 || at[i] >= ct_numel(tensor))
      CTR_FAIL(CT_ERROR_INDEX, "A position is outside the tensor.");
  }
  return ctr_wrap(ct_peek(tensor, at, count));
}
