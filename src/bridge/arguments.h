// Numbers among the arguments, checked. Each may also be given as a tensor.
#ifndef CTR_ARGUMENTS_H
#define CTR_ARGUMENTS_H

#include "bridge/from_r.h"

// Reads one number, which must not be NA or NaN.
double ctr_number(SEXP x, const char *arg);
double ctr_finite(SEXP x, const char *arg);
double ctr_tolerance(SEXP x, const char *arg);
double ctr_share(SEXP x, const char *arg);
int64_t ctr_whole(SEXP x, const char *arg);
int64_t ctr_count(SEXP x, const char *arg);
// A vector of whole numbers, in memory of the current scope.
ct_wholes ctr_wholes(SEXP x, const char *arg);
// ctr_per_dim() reads whole numbers of any sign, one for each dimension, and ctr_shape() reads
// sizes. `x` may be the list of a function's `...`, with `size` last if that was given.
ct_shape ctr_per_dim(SEXP x, const char *arg);
ct_shape ctr_shape(SEXP x, const char *arg);
// These turn R's dimensions, which count from 1 or are negative, into 0-based ones. They read one
// dimension, a list of distinct ones, and a set. For the set, NULL means all dimensions.
int ctr_dim(SEXP x, int ndim, const char *arg);
ct_shape ctr_dim_list(SEXP x, int ndim, const char *arg);
ct_dims ctr_dims(SEXP x, int ndim, const char *arg);

#endif
