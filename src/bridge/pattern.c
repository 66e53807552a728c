// Patterns, and their comparison with values; see bridge/survey.h.
#include <string.h>

#include "bridge/survey.h"
#include "sparse/sparse.h"

// Even a pattern that shares its data has copies of vectors up to this length.
enum { SHORT_VECTOR = 256 };

SEXP ctr_placeholder;

static bool is_plain_tensor(SEXP x) {
  return ctr_is_tensor(x) && R_getAttribCount(x) == 2 &&
         Rf_length(Rf_getAttrib(x, R_ClassSymbol)) == 1;
}

// The pattern of a tensor with names is a tensor object that has the names and no values.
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

// Sparse tensors. The pattern of one is a tensor object that points to a list of these variables of
// its state (R/sparse.R), with NULL for the values.

enum { KEYS, VALUES, VERSION, SIZE, TRANSPOSED, SPARSE_PARTS };
static const char *const part_names[] = {"keys", "values", "version", "size", "transposed"};

static bool is_sparse_pattern(SEXP pattern) {
  return TYPEOF(ctr_pointer_of(pattern)) == VECSXP;
}

// False unless `x` is a sparse tensor that has these parts, and nothing else.
static bool read_parts(SEXP x, SEXP *parts) {
  if (!ctr_is_sparse(x) || R_getAttribCount(x) != 2 ||
      Rf_length(ctr_pointer_of(x)) != SPARSE_PARTS ||
      Rf_length(Rf_getAttrib(x, R_ClassSymbol)) != 1)
    return false;
  for (int k = 0; k < SPARSE_PARTS; k++) {
    if (!(parts[k] = ctr_variable(Rf_install(part_names[k]), ctr_pointer_of(x), false)))
      return false;
  }
  return is_plain_tensor(parts[KEYS]) && is_plain_tensor(parts[VALUES]);
}

static SEXP sparse_pattern(const SEXP *parts) {
  SEXP list = PROTECT(Rf_allocVector(VECSXP, SPARSE_PARTS));
  for (int k = 0; k < SPARSE_PARTS; k++)
    SET_VECTOR_ELT(list, k, k == VALUES ? R_NilValue : parts[k]);
  SEXP pattern = ctr_object_for(list);
  UNPROTECT(1);
  return pattern;
}

static SEXP sparse_like(SEXP pattern, SEXP values) {
  PROTECT(values);
  SEXP state = PROTECT(R_NewEnv(R_EmptyEnv, FALSE, 0));
  for (int k = 0; k < SPARSE_PARTS; k++) {
    SEXP part = k == VALUES ? values : VECTOR_ELT(ctr_pointer_of(pattern), k);
    Rf_defineVar(Rf_install(part_names[k]), part, state);
  }
  SEXP x = ctr_object_for(state);
  UNPROTECT(2);
  return x;
}

SEXP ctr_pattern_of(SEXP value, bool shares_data) {
  R_CheckStack();
  SEXP parts[SPARSE_PARTS];
  if (read_parts(value, parts))
    return sparse_pattern(parts);
  if (is_plain_tensor(value))
    return ctr_placeholder;
  if (is_named_tensor(value))
    return named_like(ctr_object_for(ctr_placeholder), value);
  if (TYPEOF(value) == LISTSXP ||
      (TYPEOF(value) == S4SXP && !shares_data && !ctr_is_tensor(value)) ||
      (Rf_isVectorAtomic(value) && (!shares_data || XLENGTH(value) <= SHORT_VECTOR)))
    return Rf_duplicate(value);
  if (TYPEOF(value) != VECSXP)
    return value;
  SEXP pattern = PROTECT(Rf_shallow_duplicate(value));
  bool differs = !shares_data;
  if (!shares_data)
    DUPLICATE_ATTRIB(pattern, value);
  for (R_xlen_t i = 0; i < XLENGTH(value); i++) {
    SEXP element = VECTOR_ELT(value, i);
    differs |= SET_VECTOR_ELT(pattern, i, ctr_pattern_of(element, shares_data)) != element;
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

// Numbers are compared by their bits, attributes in order, and functions by their environments too.
static bool is_identical(SEXP a, SEXP b) {
  return a == b || R_compute_identical(a, b, 1 | 2 | 4 | 16);
}

static bool have_same_attributes(SEXP a, SEXP b) {
  if (R_getAttribCount(a) + R_getAttribCount(b) == 0)
    return true;
  SEXP first = PROTECT(Rf_allocVector(RAWSXP, 0)), second = PROTECT(Rf_allocVector(RAWSXP, 0));
  SHALLOW_DUPLICATE_ATTRIB(first, a);
  SHALLOW_DUPLICATE_ATTRIB(second, b);
  const bool is_same = is_identical(first, second);
  UNPROTECT(2);
  return is_same;
}

// R's own comparison takes doubles one at a time, and expands a compact sequence. `a` and `b` are
// integers or doubles of one type and length.
static bool have_same_numbers(SEXP a, SEXP b) {
  const size_t size = TYPEOF(a) == REALSXP ? sizeof(double) : sizeof(int);
  const void *whole[] = {DATAPTR_OR_NULL(a), DATAPTR_OR_NULL(b)};
  if (whole[0] && whole[1])
    return XLENGTH(a) == 0 || memcmp(whole[0], whole[1], (size_t)XLENGTH(a) * size) == 0;
  enum { PIECE = 512 };
  union {
    double doubles[PIECE];
    int integers[PIECE];
  } pieces[2];
  for (R_xlen_t at = 0, count = 0; at < XLENGTH(a); at += PIECE) {
    for (int k = 0; k < 2; k++) {
      count = TYPEOF(a) == REALSXP ? REAL_GET_REGION(k ? b : a, at, PIECE, pieces[k].doubles)
                                   : INTEGER_GET_REGION(k ? b : a, at, PIECE, pieces[k].integers);
    }
    if (memcmp(pieces, pieces + 1, (size_t)count * size) != 0)
      return false;
  }
  return true;
}

// Nothing changes the keys of a sparse tensor in place, so the same object has the same keys.
static bool matches_sparse(SEXP pattern, SEXP value, ctr_objects *found) {
  SEXP parts[SPARSE_PARTS], known = ctr_pointer_of(pattern), keys = VECTOR_ELT(known, KEYS);
  if (!read_parts(value, parts))
    return false;
  for (int k = VERSION; k < SPARSE_PARTS; k++) {
    if (!is_identical(VECTOR_ELT(known, k), parts[k]))
      return false;
  }
  add_object(found, parts[found->lists_keys ? KEYS : VALUES]);
  return ctr_pointer_of(keys) == ctr_pointer_of(parts[KEYS]) ||
         ct_are_same_keys(ctr_try_unwrap(keys), ctr_try_unwrap(parts[KEYS]));
}

bool ctr_matches(SEXP pattern, SEXP value, ctr_objects *found) {
  if (is_sparse_pattern(pattern))
    return matches_sparse(pattern, value, found);
  if (is_placeholder(pattern)) {
    if (found->lists_keys)
      return true;
    add_object(found, value);
    if (found->count <= found->skipped)
      return true;
    return pattern == ctr_placeholder
               ? is_plain_tensor(value)
               : is_named_tensor(value) && is_identical(Rf_getAttrib(pattern, ctr_names_symbol),
                                                        Rf_getAttrib(value, ctr_names_symbol));
  }
  const int type = TYPEOF(pattern);
  if (pattern == value || type != (int)TYPEOF(value) ||
      (type != VECSXP && type != REALSXP && type != INTSXP))
    return is_identical(pattern, value);
  R_xlen_t length = XLENGTH(pattern);
  if (length != XLENGTH(value) || (type != VECSXP && !have_same_numbers(pattern, value)))
    return false;
  R_CheckStack();
  for (R_xlen_t i = 0; type == VECSXP && i < length; i++) {
    if (!ctr_matches(VECTOR_ELT(pattern, i), VECTOR_ELT(value, i), found))
      return false;
  }
  return have_same_attributes(pattern, value);
}

SEXP ctr_fill_pattern(SEXP pattern, SEXP (*next)(void *), void *data) {
  if (is_sparse_pattern(pattern))
    return sparse_like(pattern, next(data));
  if (is_placeholder(pattern))
    return pattern == ctr_placeholder ? next(data) : named_like(next(data), pattern);
  if (TYPEOF(pattern) != VECSXP)
    return Rf_duplicate(pattern);
  SEXP value = PROTECT(Rf_shallow_duplicate(pattern));
  for (R_xlen_t i = 0; i < XLENGTH(pattern); i++)
    SET_VECTOR_ELT(value, i, ctr_fill_pattern(VECTOR_ELT(pattern, i), next, data));
  UNPROTECT(1);
  return value;
}
