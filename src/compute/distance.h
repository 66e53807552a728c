// Distances between points.
#ifndef CT_DISTANCE_H
#define CT_DISTANCE_H

#include "core/tensor.h"

// Euclidean, from each row of `a` to each row of `b`. They are stacks of matrices with one float
// dtype, one batch shape and one number of columns.
ct_tensor *ct_distances(ct_tensor *a, ct_tensor *b);

#endif
