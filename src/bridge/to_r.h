// Tensors to R values.
#ifndef CTR_TO_R_H
#define CTR_TO_R_H

#include "bridge/guard.h"

// The values in R's order, as an R vector of that type, whose elements have the dtype `stored`.
SEXP ctr_vector_of(ct_tensor *x, SEXPTYPE type, ct_dtype stored);
// ctr_vector() chooses the R type that suits the dtype. ctr_array() also sets `dim`, if `x` has two
// dimensions or more.
SEXP ctr_vector(ct_tensor *x);
SEXP ctr_array(ct_tensor *x);
// Integers if they all fit, else doubles.
SEXP ctr_sizes(const int64_t *sizes, int count);

#endif
