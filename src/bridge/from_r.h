// R values to tensors. `arg` names the argument in messages.
#ifndef CTR_FROM_R_H
#define CTR_FROM_R_H

#include "bridge/checks.h"

// A tensor as it is, or an R value as tensor() converts it.
ct_tensor *ctr_tensor(SEXP x, const char *arg);
// The same, as `dtype`; a value that an integer dtype cannot hold is an error.
ct_tensor *ctr_tensor_as(SEXP x, ct_dtype dtype, const char *arg);
// The same for a dtype that the user has not asked for: R values must pass ct_check_narrowing().
ct_tensor *ctr_tensor_like(SEXP x, ct_dtype dtype, const char *arg);

typedef enum {
  CTR_EXACT,  // NA among integers is an error unless a tensor operand is a float
  CTR_FLOAT,  // the result is a float anyway
  CTR_COMPARE // R values keep their full precision beside integers
} ctr_use;

// The operands of one operation. R values of length 1 become scalars if `scalars` is set, and
// others go to the device that all the tensors must be on.
void ctr_operands(int count, const SEXP *values, const char *const *args, ctr_use use, bool scalars,
                  ct_tensor **operands);
// The same for a list of any length, in memory of the current scope.
ct_tensor **ctr_tensor_list(SEXP list, const char *arg);

// A tensor as it is, or an R value in a dtype that holds all of it. With `scalars`, one number
// becomes a scalar.
ct_tensor *ctr_unrounded(SEXP x, const char *arg, bool scalars);
// `x` as `dtype`, which must hold it exactly unless it is a float.
ct_tensor *ctr_exact_tensor(SEXP x, ct_dtype dtype, const char *arg);
// The same for the dtype of `target`. An R value goes to its device, and a tensor must be there.
ct_tensor *ctr_values_for(SEXP x, const ct_tensor *target, const char *arg);
// Numbers as they are, without a copy: for use before the entry returns. Integer NA is not checked.
ct_tensor *ctr_borrowed(SEXP x, const char *arg);
// Positions or a mask, with doubles unrounded.
ct_tensor *ctr_index(SEXP x, const char *arg);

#endif
