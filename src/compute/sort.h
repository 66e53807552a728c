// Order along one dimension.
#ifndef CT_SORT_H
#define CT_SORT_H

#include "core/device.h"

// The 0-based positions that sort `x`, which has dimensions. Stable; NaN is the largest value.
ct_tensor *ct_argsort(ct_tensor *x, int dim, bool descending);
// Gives only `count` of those positions, from number `first` on.
ct_tensor *ct_argselect(ct_tensor *x, int dim, bool descending, int64_t first, int64_t count);
// How many elements along the last dimension of `sorted` are below each value, or with `right` not
// above it. `sorted` is a vector, or has the other dimensions of `values`.
ct_tensor *ct_search(ct_tensor *sorted, ct_tensor *values, bool right);

#endif
