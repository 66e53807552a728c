// The CPU device. core/device.h says what each function does.
#ifndef CT_CPU_H
#define CT_CPU_H

#include "cpu/kernels.h"

extern const struct ct_loops ct_cpu_loops;

// Whether a new result is best written past the cache. Work that `is_light` is bound by memory.
bool ct_is_streamed(const ct_tensor *out, bool is_light);

// What a reduction of values of `dtype` starts from.
ct_accumulator ct_empty_accumulator(ct_reduce_kind kind, ct_dtype dtype);

bool ct_cpu_map(const ct_program *program, ct_tensor *out, bool in_place);
bool ct_cpu_reduce(const ct_program *program, const ct_reduction *reduction, ct_tensor *values,
                   ct_tensor *positions);
bool ct_cpu_matmul(const ct_tensor *a, const ct_tensor *b, const ct_epilogue *epilogue,
                   ct_tensor *out);
bool ct_suits_abreast(const ct_tensor *a, const ct_tensor *b, const ct_tensor *out);
bool ct_multiply_abreast(const ct_tensor *a, const ct_tensor *b, ct_tensor *out);
bool ct_cpu_take(const ct_access *access, ct_tensor *out);
bool ct_cpu_put(const ct_access *access, const ct_tensor *values, bool accumulate);
bool ct_cpu_nonzero(const ct_tensor *mask, ct_tensor *out);
bool ct_cpu_scan(const ct_tensor *x, int64_t length, int64_t stride, ct_reduce_kind kind,
                 ct_tensor *out);
bool ct_cpu_layer(const ct_layer *layer, ct_tensor *const *x);
bool ct_cpu_convolve(const ct_layer *layer, ct_tensor *const *x);
bool ct_cpu_convolve_weight(const ct_layer *layer, ct_tensor *const *x);
bool ct_cpu_gather_windows(const ct_layer *layer, ct_tensor *const *x);
bool ct_cpu_attend_in_tiles(const ct_layer *layer, ct_tensor *const *x);
bool ct_cpu_complex_function(const ct_layer *layer, ct_tensor *const *x);
bool ct_cpu_fourier(const ct_layer *layer, ct_tensor *const *x);
bool ct_has_nonfinite(const void *elements, ct_dtype dtype, int64_t count);
ct_range ct_bounds_of(const void *elements, ct_dtype dtype, int64_t count);

#endif
