// Copies, and writes to existing tensors. Values are converted as by ct_cast(), without checks. A
// value that is written may come from any device.
#ifndef CT_COPY_H
#define CT_COPY_H

#include "core/tensor.h"

// Writes `value`, broadcast, to memory that the caller has just allocated, whoever shares it.
bool ct_store(ct_tensor *out, ct_tensor *value);
// The same for elements of a tensor that is being changed, so it cannot be interrupted. `value` may
// read `out` element for element.
bool ct_overwrite(ct_tensor *out, ct_tensor *value);

// The values in a buffer of their own.
ct_tensor *ct_clone(ct_tensor *x, ct_dtype dtype, ct_order order);
// `x` itself, evaluated, if it has that dtype and is dense in that order; else a clone.
ct_tensor *ct_dense(ct_tensor *x, ct_dtype dtype, ct_order order);
// The values as a tensor that nobody else holds, fit to be kept and written to. It shares the
// buffer unless that would keep much more memory alive than its elements need.
ct_tensor *ct_independent(ct_tensor *x);

// Changes the values of `target` for everyone who holds it, and for nobody who holds a copy.
// A `temporary` value is one that will not be read again, so it may depend on the old values.
bool ct_assign(ct_tensor *target, ct_tensor *value, bool temporary);

// The elements at `count` row-major positions, on the CPU, without computing the rest of a pending
// tensor.
ct_tensor *ct_peek(ct_tensor *x, const int64_t *positions, int64_t count);

#endif
