// Numbers among the arguments, checked. Each may also be given as a tensor.
#ifndef CTR_ARGUMENTS_H
#define CTR_ARGUMENTS_H

#include "bridge/from_r.h"

// Not NA or NaN.
double ctr_number(SEXP x, const char *arg);
double ctr_finite(SEXP x, const char *arg);
double ctr_tolerance(SEXP x, const char *arg);
double ctr_share(SEXP x, const char *arg);
int64_t ctr_whole(SEXP x, const char *arg);
int64_t ctr_count(SEXP x, const char *arg);
// A vector of whole numbers, in memory of the current scope.
ct_wholes ctr_wholes(SEXP x, const char *arg);
// Whole numbers of any sign, one per dimension; and sizes. They may be the list of a function's
// `...`, with `size` last if that was given.
ct_shape ctr_per_dim(SEXP x, const char *arg);
ct_shape ctr_shape(SEXP x, const char *arg);
// From 1-based or negative to 0-based: one, several that are distinct, and a set. NULL is the set
// of all.
int ctr_dim(SEXP x, int ndim, const char *arg);
ct_shape ctr_dim_list(SEXP x, int ndim, const char *arg);
ct_dims ctr_dims(SEXP x, int ndim, const char *arg);

#endif
