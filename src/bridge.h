// The bridge between R and the engine. Its functions start with ctr_ and fail by raising an R
// error. They run inside ctr_guard(), which releases the engine's temporaries however it is left.
#ifndef CTR_BRIDGE_H
#define CTR_BRIDGE_H

#define R_NO_REMAP
#include <R.h>
#include <R_ext/Rdynload.h>
#include <Rinternals.h>

#include "autograd/ops.h"

#ifdef __GNUC__
#define CTR_NORETURN __attribute__((noreturn))
#else
#define CTR_NORETURN
#endif

// guard.c

extern SEXP ctr_namespace;
void ctr_init_guard(SEXP namespace);
SEXP ctr_guard(SEXP (*body)(void *), void *arguments);
// For R code that the engine calls. False if it left by a jump, which ctr_raise() then resumes.
bool ctr_run_shielded(SEXP (*action)(void *), void *data);
// Raises the error that the engine recorded last.
CTR_NORETURN void ctr_raise(void);
#define CTR_FAIL(...) (ct_set_error(__VA_ARGS__), ctr_raise())

static inline void ctr_check(bool succeeded) {
  if (!succeeded)
    ctr_raise();
}

static inline ct_tensor *ctr_checked(ct_tensor *x) {
  ctr_check(x != NULL);
  return x;
}

// handle.c

void ctr_register_handles(DllInfo *dll);
void ctr_init_handles(void);
// A sparse tensor is none to the other functions here.
bool ctr_is_tensor(SEXP x);
bool ctr_is_sparse(SEXP x);
// NULL for anything but a tensor.
ct_tensor *ctr_try_unwrap(SEXP x);
// The tensor of an R object that must be one.
ct_tensor *ctr_unwrap(SEXP x, const char *arg);
// An R object for a result, which aliases no other tensor. Raises if `x` is NULL.
SEXP ctr_wrap(ct_tensor *x);
// The same for `x` itself, such as a view or a gradient.
SEXP ctr_wrap_alias(ct_tensor *x);
// An R object for a copy of `x`, the tensor of `object`, with `values` at the selection.
SEXP ctr_wrap_revised(SEXP object, ct_tensor *x, const ct_selection *selection, ct_tensor *values);
// A named list of results. `names` ends with "".
SEXP ctr_wrap_list(const char **names, ct_tensor *const *tensors);
// Lets small tensors that are no longer reachable be collected.
void ctr_close_slab(void);
// Makes the R objects of each tensor keep what `add` puts in front of a pairlist, in place of what
// they kept. With NULL, they keep nothing.
void ctr_hang_on_handles(SEXP (*add)(const ct_tensor *x, SEXP list, void *data), void *data);
void ctr_forget_stored(void);

// arguments.c

// What `x` is, for a message: "a character vector of length 2".
ct_text ctr_describe(SEXP x);
bool ctr_flag(SEXP x, const char *arg);
const char *ctr_string(SEXP x, const char *arg);
// Fails for a tensor whose gradient would be lost by reading it as a constant.
void ctr_refuse_tracked(SEXP x, const char *arg);
// Not NA or NaN.
double ctr_number(SEXP x, const char *arg);
double ctr_finite(SEXP x, const char *arg);
int64_t ctr_whole(SEXP x, const char *arg);
int64_t ctr_count(SEXP x, const char *arg);
// A vector of whole numbers, in memory of the current scope.
int64_t *ctr_wholes(SEXP x, const char *arg, int64_t *count);
// NULL gives `fallback`.
ct_dtype ctr_dtype(SEXP x, ct_dtype fallback);
// Whole numbers of any sign, one per dimension; and sizes.
ct_shape ctr_per_dim(SEXP x, const char *arg);
ct_shape ctr_shape(SEXP x, const char *arg);
// From 1-based or negative to 0-based. A 0-d tensor accepts 1 and -1.
int ctr_dim_of(int64_t dim, int ndim, const char *arg);
int ctr_dim(SEXP x, int ndim, const char *arg);
// NULL is all of them.
ct_dims ctr_dims(SEXP x, int ndim, const char *arg);

// devices.c

// NULL gives `fallback`.
const ct_device *ctr_device_named(const char *name, const ct_device *fallback);
const ct_device *ctr_device(SEXP x, const ct_device *fallback);

// from_r.c

// A tensor as it is, or an R value as tensor() converts it.
ct_tensor *ctr_tensor(SEXP x, const char *arg);
// The same, as `dtype`; a value that the dtype cannot hold is an error.
ct_tensor *ctr_tensor_as(SEXP x, ct_dtype dtype, const char *arg);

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
// `x` as `dtype`, which must hold it exactly unless it is a float.
ct_tensor *ctr_exact_tensor(SEXP x, ct_dtype dtype, const char *arg);
// The same for the dtype of `target`. An R value goes to its device, and a tensor must be there.
ct_tensor *ctr_values_for(SEXP x, const ct_tensor *target, const char *arg);
// Numbers as they are, without a copy: for use before the entry returns. Integer NA is not checked.
ct_tensor *ctr_borrowed(SEXP x, const char *arg);
// Positions or a mask, with doubles unrounded.
ct_tensor *ctr_index(SEXP x, const char *arg);

// to_r.c

// The values as the R type of their dtype, with `dim` above one dimension.
SEXP ctr_array(ct_tensor *x);
// Integers if they all fit, else doubles.
SEXP ctr_sizes(const int64_t *sizes, int count);

// text.c

ct_tensor *ctr_encode_text(SEXP x, ct_shape shape, const char *arg);

// autograd.c, function.c

// With NULL for each element that is no tensor, unless `arg` says that all must be.
ct_tensor **ctr_tensors_in(SEXP list, const char *arg);
// A full collection, which also frees cycles that run through gradient graphs.
void ctr_collect_fully(void);

// sparse.c

// Has R answer for an entry that was given a sparse tensor.
SEXP ctr_divert_to_sparse(const char *entry, int count, const SEXP *arguments);
void ctr_refuse_sparse(SEXP x);

// c_interface.c

void ctr_register_c_interface(void);

// elementwise.c

void ctr_init_elementwise(void);

// The .Call entries.

#define CTR_PARAMETERS_0 void
#define CTR_PARAMETERS_1 SEXP a
#define CTR_PARAMETERS_2 CTR_PARAMETERS_1, SEXP b
#define CTR_PARAMETERS_3 CTR_PARAMETERS_2, SEXP c
#define CTR_PARAMETERS_4 CTR_PARAMETERS_3, SEXP d
#define CTR_PARAMETERS_5 CTR_PARAMETERS_4, SEXP e
#define CTR_PARAMETERS_6 CTR_PARAMETERS_5, SEXP f

#define ENTRY(name, arity) SEXP call_##name(CTR_PARAMETERS_##arity);
#include "entries.h"

// The .External entry, whose arguments carry their names.
SEXP call_apply(SEXP arguments);

#endif
