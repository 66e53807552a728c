// Reductions over a set of dimensions. With `keepdim` those dimensions stay, with size 1.
#ifndef CT_REDUCE_H
#define CT_REDUCE_H

#include "core/device.h"

// `dtype` is the result's. CT_AUTO gives int64 for sums and products of integers and the default
// float for their mean. Floats accumulate in float64 whatever it is.
ct_tensor *ct_sum(ct_tensor *x, ct_dims dims, bool keepdim, ct_dtype dtype);
ct_tensor *ct_prod(ct_tensor *x, ct_dims dims, bool keepdim, ct_dtype dtype);
ct_tensor *ct_mean(ct_tensor *x, ct_dims dims, bool keepdim, ct_dtype dtype);

// CT_REDUCE_MAX or CT_REDUCE_MIN.
ct_tensor *ct_extreme(ct_reduce_kind kind, ct_tensor *x, ct_dims dims, bool keepdim);
// CT_REDUCE_ARGMAX or CT_REDUCE_ARGMIN. Returns the values; `positions` are 0-based.
ct_tensor *ct_find_extreme(ct_reduce_kind kind, ct_tensor *x, int dim, bool keepdim,
                           ct_tensor **positions);

ct_tensor *ct_all(ct_tensor *x, ct_dims dims, bool keepdim);
ct_tensor *ct_any(ct_tensor *x, ct_dims dims, bool keepdim);
bool ct_any_true(ct_tensor *x, bool *found);

#endif
