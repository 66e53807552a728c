// Quick looks at adjacent elements in host memory. They read whole words and compare nothing, so
// they keep up with a copy.
#ifndef CT_GLANCE_H
#define CT_GLANCE_H

#include "core/tensor.h"

// Whether a float is NaN or infinite.
bool ct_has_nonfinite(const void *elements, ct_dtype dtype, int64_t count);
// Bounds on integers, to a power of two.
ct_range ct_bounds_of(const void *elements, ct_dtype dtype, int64_t count);

#endif
