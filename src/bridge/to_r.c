#include "bridge/to_r.h"

#include <limits.h>

#include "compute/cast.h"
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "core/memory.h"
#include "core/system.h"

// Refuses the integers that would come back as another number, or as NA.
static void check_fits(ct_tensor *x, ct_dtype stored) {
  ct_tensor *bad;
  const char *problem;
  if (x->dtype == CT_INT64 && stored == CT_FLOAT64) {
    bad = ct_is_past_doubles(x);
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

typedef struct {
  ct_tensor *x;
  SEXPTYPE type;
  ct_dtype stored;
} reading;

static SEXP read_vector(void *request) {
  ct_tensor *x = ((reading *)request)->x;
  SEXPTYPE type = ((reading *)request)->type;
  ct_dtype stored = ((reading *)request)->stored;
  int64_t bytes = ct_numel(x) * ct_dtype_size(stored);
  ctr_check(ct_memory_check(bytes));
  check_fits(x, stored);
  SEXP vector = PROTECT(Rf_allocVector(type, (R_xlen_t)ct_numel(x)));
  void *data = type == REALSXP   ? (void *)REAL(vector)
               : type == CPLXSXP ? (void *)COMPLEX(vector)
               : type == INTSXP  ? (void *)INTEGER(vector)
                                 : (void *)LOGICAL(vector);
  ct_pages_prefer_huge(data, (size_t)bytes);
  ctr_check(ct_store(ct_borrow(data, stored, &x->shape, ct_column_major(x->shape.ndim)), x));
  UNPROTECT(1);
  return vector;
}

SEXP ctr_vector_of(ct_tensor *x, SEXPTYPE type, ct_dtype stored) {
  return ctr_on_host(read_vector, &(reading){x, type, stored}, x);
}

SEXP ctr_vector(ct_tensor *x) {
  if (ct_is_complex(x->dtype))
    return ctr_vector_of(x, CPLXSXP, CT_COMPLEX128);
  if (ct_is_float(x->dtype) || x->dtype == CT_INT64)
    return ctr_vector_of(x, REALSXP, CT_FLOAT64);
  return ctr_vector_of(x, x->dtype == CT_BOOL ? LGLSXP : INTSXP, CT_INT32);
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
    return ctr_vector(x);
  SEXP dim = PROTECT(ctr_sizes(x->shape.size, x->shape.ndim));
  if (TYPEOF(dim) != INTSXP)
    CTR_FAIL(CT_ERROR_SHAPE,
             "An R array cannot have shape %s, since its sizes are below 2^31. Use `as.vector()`.",
             ct_shape_text(&x->shape).text);
  SEXP array = PROTECT(ctr_vector(x));
  Rf_setAttrib(array, R_DimSymbol, dim);
  UNPROTECT(2);
  return array;
}
