// Running a kernel of core/kernel.h or core/layer.h. The results in `x` are allocated. If their
// device has no such kernel, the work goes through the CPU.
#ifndef CT_COMPUTE_KERNEL_H
#define CT_COMPUTE_KERNEL_H

#include "core/device.h"

// Does nothing if the first result is empty, and returns false if that result is NULL.
bool ct_run_kernel(const ct_kernel *kernel, ct_tensor *const *x, const ct_value *options);
// No tensor is empty.
bool ct_run_layer(const ct_layer *layer, ct_tensor *const x[CT_MOST_LAYER_TENSORS]);

#endif
