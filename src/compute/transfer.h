// Tensors and devices. The operands of an operation must be on one device, but for those that are
// a single value in host memory, however broadcast: a kernel takes that as an argument.
#ifndef CT_TRANSFER_H
#define CT_TRANSFER_H

#include "core/device.h"

// `x` itself if it is there already.
ct_tensor *ct_to_device(ct_tensor *x, const ct_device *device);
// As ct_dense(), in host memory.
ct_tensor *ct_on_host(ct_tensor *x, ct_dtype dtype, ct_order order);
// Copies between two evaluated tensors on different devices, which are dense and alike.
bool ct_transfer(ct_tensor *out, const ct_tensor *x);

// Fails, naming both, unless they are one.
bool ct_check_same_device(const ct_device *a, const ct_device *b);
// The device that operands are on.
const ct_device *ct_common_device(ct_tensor *const *operands, int64_t count);
// The same, after moving single values to it.
const ct_device *ct_gather_on_device(ct_tensor **operands, int count);

#endif
