// Patterns, and their comparison with values; see bridge/survey.h.
#include <Rversion.h>
#include <string.h>

#include "bridge/survey.h"

// C code can change a vector in place, as optim() and data.table do. So patterns hold copies of
// short ones, and of data tables.
enum { SHORT_VECTOR = 256 };

SEXP ctr_placeholder;

SEXP ctr_variable(SEXP symbol, SEXP env, bool inherits) {
#if R_VERSION >= R_Version(4, 5, 0)
  SEXP value = R_getVarEx(symbol, env, inherits, ctr_placeholder);
  return value == ctr_placeholder ? NULL : value;
#else
  SEXP value = inherits ? Rf_findVar(symbol, env) : Rf_findVarInFrame(env, symbol);
  if (value == R_UnboundValue || value == R_MissingArg)
    return NULL;
  return TYPEOF(value) == PROMSXP ? Rf_eval(value, env) : value;
#endif
}

static bool is_plain_tensor(SEXP x) {
  return ctr_is_tensor(x) && R_getAttribCount(x) == 2 &&
         Rf_length(Rf_getAttrib(x, R_ClassSymbol)) == 1;
}

// The pattern of a tensor with names is a tensor object that has those, and points to nothing.
static bool is_named_tensor(SEXP x) {
  return ctr_is_tensor(x) && R_getAttribCount(x) == 3 && ctr_has_names(x);
}

static bool is_placeholder(SEXP pattern) {
  return pattern == ctr_placeholder || ctr_pointer_of(pattern) == ctr_placeholder;
}

static SEXP named_like(SEXP x, SEXP model) {
  Rf_setAttrib(PROTECT(x), ctr_names_symbol, Rf_getAttrib(model, ctr_names_symbol));
  UNPROTECT(1);
  return x;
}

SEXP ctr_pattern_of(SEXP value) {
  R_CheckStack();
  if (is_plain_tensor(value))
    return ctr_placeholder;
  if (is_named_tensor(value))
    return named_like(ctr_object_for(ctr_placeholder), value);
  if (Rf_inherits(value, "data.table") ||
      (Rf_isVectorAtomic(value) && XLENGTH(value) <= SHORT_VECTOR))
    return Rf_duplicate(value);
  if (TYPEOF(value) != VECSXP)
    return value;
  SEXP pattern = PROTECT(Rf_shallow_duplicate(value));
  bool differs = false;
  for (R_xlen_t i = 0; i < XLENGTH(value); i++) {
    SEXP element = VECTOR_ELT(value, i);
    differs |= SET_VECTOR_ELT(pattern, i, ctr_pattern_of(element)) != element;
  }
  UNPROTECT(1);
  return differs ? pattern : value;
}

static void add_object(ctr_objects *found, SEXP object) {
  if (found->count == found->capacity) {
    found->capacity = 2 * found->capacity + 32;
    SEXP *grown = ct_workspace(found->capacity, sizeof(SEXP));
    if (!grown)
      ctr_raise();
    if (found->count > 0)
      memcpy(grown, found->at, (size_t)found->count * sizeof(SEXP));
    found->at = grown;
  }
  found->at[found->count++] = object;
}

// Numbers are compared by their bits, and functions by their environments too.
static bool is_identical(SEXP a, SEXP b) {
  return a == b || R_compute_identical(a, b, 1 | 2 | 16);
}

bool ctr_matches(SEXP pattern, SEXP value, ctr_objects *found) {
  if (is_placeholder(pattern)) {
    add_object(found, value);
    if (found->count <= found->skipped)
      return true;
    return pattern == ctr_placeholder
               ? is_plain_tensor(value)
               : is_named_tensor(value) && is_identical(Rf_getAttrib(pattern, ctr_names_symbol),
                                                        Rf_getAttrib(value, ctr_names_symbol));
  }
  if (pattern == value || TYPEOF(pattern) != VECSXP || TYPEOF(value) != VECSXP)
    return is_identical(pattern, value);
  R_CheckStack();
  R_xlen_t length = XLENGTH(pattern);
  if (length != XLENGTH(value))
    return false;
  for (R_xlen_t i = 0; i < length; i++) {
    if (!ctr_matches(VECTOR_ELT(pattern, i), VECTOR_ELT(value, i), found))
      return false;
  }
  // What is left to compare is the attributes.
  if (R_getAttribCount(pattern) + R_getAttribCount(value) == 0)
    return true;
  SEXP shell = PROTECT(Rf_shallow_duplicate(value));
  for (R_xlen_t i = 0; i < length; i++)
    SET_VECTOR_ELT(shell, i, VECTOR_ELT(pattern, i));
  bool is_same = is_identical(pattern, shell);
  UNPROTECT(1);
  return is_same;
}

SEXP ctr_fill_pattern(SEXP pattern, SEXP (*next)(void *), void *data) {
  if (is_placeholder(pattern))
    return pattern == ctr_placeholder ? next(data) : named_like(next(data), pattern);
  if (TYPEOF(pattern) != VECSXP)
    return pattern;
  SEXP value = PROTECT(Rf_shallow_duplicate(pattern));
  for (R_xlen_t i = 0; i < XLENGTH(pattern); i++)
    SET_VECTOR_ELT(value, i, ctr_fill_pattern(VECTOR_ELT(pattern, i), next, data));
  UNPROTECT(1);
  return value;
}
