// The R objects of tensors. The functions below treat a sparse tensor as not a tensor.
#ifndef CTR_HANDLE_H
#define CTR_HANDLE_H

#include <Rversion.h>

#include "bridge/guard.h"

#if R_VERSION < R_Version(4, 6, 0)
#define R_getAttribCount(x) Rf_length(ATTRIB(x))
#endif

void ctr_register_handles(DllInfo *dll);
void ctr_init_handles(void);

// What identifies a tensor: an external pointer, or for a sparse one an environment. Else NULL.
SEXP ctr_pointer_of(SEXP x);
SEXP ctr_object_for(SEXP pointer);

static inline bool ctr_is_tensor(SEXP x) {
  return TYPEOF(ctr_pointer_of(x)) == EXTPTRSXP;
}

static inline bool ctr_is_sparse(SEXP x) {
  return TYPEOF(ctr_pointer_of(x)) == ENVSXP;
}

// The attribute that holds names; see R/names.R.
extern SEXP ctr_names_symbol;

static inline bool ctr_has_names(SEXP x) {
  return TYPEOF(x) == S4SXP && Rf_getAttrib(x, ctr_names_symbol) != R_NilValue;
}

// NULL for anything but a tensor.
ct_tensor *ctr_try_unwrap(SEXP x);
// An R object for a result, which aliases no other tensor. Raises if `x` is NULL.
SEXP ctr_wrap(ct_tensor *x);
// The same for `x` itself, such as a view or a gradient.
SEXP ctr_wrap_alias(ct_tensor *x);

// Lets small tensors that are no longer reachable be collected.
void ctr_close_slab(void);
// For each tensor that has an R object, `add` puts R values in front of a pairlist, which that
// object then keeps alive in place of its last one. With NULL, the objects keep nothing.
void ctr_hang_on_handles(SEXP (*add)(const ct_tensor *x, SEXP list, void *data), void *data);

#endif
