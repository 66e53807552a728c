// Reductions made of other operations. Integers give the default float.
#ifndef CT_STATS_H
#define CT_STATS_H

#include "core/tensor.h"

// The mean. Unlike ct_mean(), it is finite even if the sum is not.
ct_tensor *ct_average(ct_tensor *x, ct_dims dims, bool keepdim, ct_dtype dtype);
// The variance, with `count - correction` as its divisor, or its square root.
ct_tensor *ct_variance(ct_tensor *x, ct_dims dims, bool keepdim, double correction, bool root);
// The vector norm of order `p`.
ct_tensor *ct_norm(ct_tensor *x, double p, ct_dims dims, bool keepdim);

#endif
