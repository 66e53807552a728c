// New tensors of regular values. Those of positions and the triangle may be pending.
#ifndef CT_FACTORY_H
#define CT_FACTORY_H

#include "core/tensor.h"

// Each element's offset in memory, as int64.
ct_tensor *ct_iota(const ct_device *device, const ct_shape *shape, ct_order order);
// 0 to n - 1.
ct_tensor *ct_count_to(const ct_device *device, int64_t n);

ct_tensor *ct_full(const ct_device *device, const ct_shape *shape, ct_order order, ct_tensor *value,
                   ct_dtype dtype);
ct_tensor *ct_eye(const ct_device *device, int64_t rows, int64_t columns, ct_dtype dtype);
// A logical matrix that is true on and above, or on and below, the diagonal `offset` columns right.
ct_tensor *ct_triangle(const ct_device *device, int64_t rows, int64_t columns, bool upper,
                       int64_t offset);
// From `start` up to but without `end`. All three are finite.
ct_tensor *ct_arange(const ct_device *device, double start, double end, double step,
                     ct_dtype dtype);
// Gives `steps` evenly spaced values with both ends exact, or `base` to those powers if `base` is
// not NULL.
ct_tensor *ct_linspace(const ct_device *device, double start, double end, int64_t steps,
                       const double *base, ct_dtype dtype);

#endif
