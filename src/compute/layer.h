// Running a kernel of core/layer.h.
#ifndef CT_COMPUTE_LAYER_H
#define CT_COMPUTE_LAYER_H

#include "core/layer.h"

// The results in `x` are allocated, and nothing is empty. The work of a device that has no such
// kernel goes through the host.
bool ct_run_layer(const ct_layer *layer, ct_tensor *const x[CT_MOST_LAYER_TENSORS]);

#endif
