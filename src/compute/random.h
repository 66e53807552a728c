// Random tensors. Each depends on its arguments and `key` alone.
#ifndef CT_RANDOM_H
#define CT_RANDOM_H

#include "core/device.h"

ct_tensor *ct_rand(const ct_device *device, uint64_t key, const ct_shape *shape, ct_dtype dtype);
ct_tensor *ct_randn(const ct_device *device, uint64_t key, const ct_shape *shape, ct_dtype dtype);
// In [low, high).
ct_tensor *ct_randint(const ct_device *device, uint64_t key, int64_t low, int64_t high,
                      const ct_shape *shape, ct_dtype dtype);
// Of 1 to n, on the CPU.
ct_tensor *ct_randperm(uint64_t key, int64_t n, ct_dtype dtype);

ct_tensor *ct_bernoulli(uint64_t key, ct_tensor *probability, ct_dtype dtype);
// `mean` and `std` broadcast to `shape`.
ct_tensor *ct_normal(const ct_device *device, uint64_t key, ct_tensor *mean, ct_tensor *std,
                     const ct_shape *shape, ct_dtype dtype);
// In float64, on the CPU. The parameters broadcast to `shape`. Only the beta and the binomial
// distribution read the second.
ct_tensor *ct_variates(ct_distribution distribution, uint64_t key, ct_tensor *const parameters[2],
                       const ct_shape *shape);
// 1-based categories, drawn by the weights in a vector or in each row of a matrix.
ct_tensor *ct_multinomial(uint64_t key, ct_tensor *weights, int64_t samples, bool replace,
                          ct_dtype dtype);

#endif
