// Checks of R values that need no conversion. `arg` names the argument in messages.
#ifndef CTR_CHECKS_H
#define CTR_CHECKS_H

#include "bridge/handle.h"

// What `x` is, for a message: "a character vector of length 2".
ct_text ctr_describe(SEXP x);
CTR_NORETURN void ctr_refuse(SEXP x, const char *arg, const char *expected);

// The tensor of an R object that must be one.
ct_tensor *ctr_unwrap(SEXP x, const char *arg);
// Returns the tensors of a list, in memory of the current scope. If `arg` is NULL, an element that
// is no tensor gives NULL. Otherwise it is an error.
ct_tensor **ctr_tensors_in(SEXP list, const char *arg);

// For a tensor that is about to be changed in place. Raises if the user has written `x[i]` for it,
// since the change would be lost.
void ctr_check_target(ct_tensor *target);

bool ctr_flag(SEXP x, const char *arg);
const char *ctr_string(SEXP x, const char *arg);
// The place among `choices`, which end with NULL.
int ctr_choice(SEXP x, const char *const *choices, const char *arg);
// For these, NULL gives `fallback`.
ct_dtype ctr_dtype(SEXP x, ct_dtype fallback);
const ct_device *ctr_device(SEXP x, const ct_device *fallback);
const ct_device *ctr_device_named(const char *name, const ct_device *fallback);

// Has R answer for an entry or operation that was given a sparse tensor.
SEXP ctr_divert_to_sparse(const char *name, int count, const SEXP *arguments);
void ctr_refuse_sparse(SEXP x);

static inline bool ctr_is_plain_number(SEXP x) {
  return (TYPEOF(x) == REALSXP || TYPEOF(x) == INTSXP) && !Rf_isObject(x);
}

#endif
