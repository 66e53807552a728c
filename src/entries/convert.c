// The entries that turn R values into tensors, and back.
#include <string.h>

#include "bridge/trace.h"
#include "compute/copy.h"
#include "entries/entries.h"

SEXP call_as_tensor(SEXP x, SEXP arg) {
  ctr_trace(&x, 1);
  return ctr_wrap(ctr_tensor(x, ctr_string(arg, "arg")));
}

// Converts `x` to a dtype that the user has not asked for, so the narrowing is checked.
SEXP call_narrowed(SEXP x, SEXP dtype, SEXP arg) {
  ctr_trace((SEXP[]){x, dtype}, 2);
  const ct_dtype wanted = ctr_dtype(dtype, CT_AUTO);
  const char *name = ctr_string(arg, "arg");
  ct_tensor *given = ctr_try_unwrap(x);
  ctr_check(!given || ag_check_narrowing(given, wanted, ct_quoted(name).text));
  return ctr_wrap(ctr_tensor_like(x, wanted, name));
}

SEXP call_exact(SEXP x, SEXP input, SEXP arg) {
  ctr_trace(&x, 1);
  return ctr_wrap(ctr_values_for(x, ctr_unwrap(input, "input"), ctr_string(arg, "arg")));
}

SEXP call_index(SEXP x, SEXP arg) {
  ctr_trace(&x, 1);
  return ctr_wrap(ctr_index(x, ctr_string(arg, "arg")));
}

SEXP call_operands(SEXP list, SEXP arg) {
  ctr_trace(&list, 1);
  ct_tensor **tensors = ctr_tensor_list(list, ctr_string(arg, "arg"));
  SEXP result = PROTECT(Rf_allocVector(VECSXP, XLENGTH(list)));
  for (R_xlen_t i = 0; i < XLENGTH(list); i++) {
    SEXP given = VECTOR_ELT(list, i);
    SET_VECTOR_ELT(result, i, ctr_is_tensor(given) ? given : ctr_wrap(tensors[i]));
  }
  UNPROTECT(1);
  return result;
}

SEXP call_to_array(SEXP x) {
  return ctr_array(ctr_unwrap(x, "x"));
}

// `type` is "any", "double", or "integer64" for the bits of int64 values in a double vector.
SEXP call_to_vector(SEXP x, SEXP type) {
  ct_tensor *tensor = ctr_unwrap(x, "x");
  const char *name = ctr_string(type, "type");
  if (strcmp(name, "any") == 0)
    return ctr_vector(tensor);
  return ctr_vector_of(tensor, REALSXP, strcmp(name, "double") == 0 ? CT_FLOAT64 : CT_INT64);
}

// `positions` are 0-based and row-major.
SEXP call_peek(SEXP x, SEXP positions) {
  ct_tensor *tensor = ctr_unwrap(x, "x");
  ct_wholes wanted = ctr_wholes(positions, "positions");
  const int64_t *at = wanted.at, count = wanted.count;
  for (int64_t i = 0; i < count; i++) {
    if (at[i] < 0 || at[i] >= ct_numel(tensor))
      CTR_FAIL(CT_ERROR_INDEX, "A position is outside the tensor.");
  }
  return ctr_wrap(ct_peek(tensor, at, count));
}
