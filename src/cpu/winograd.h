// Convolutions of float32 images with 3 x 3 taps and many channels, in fewer multiplications.
#ifndef CT_WINOGRAD_H
#define CT_WINOGRAD_H

#include "core/layer.h"

// Takes the tensors of CT_CONVOLVE or CT_CONVOLVE_BACK. Unless `is_done` is then true, the method
// does not suit the layer or its values, and the result is still to be computed. False only for
// lack of memory, or if interrupted.
bool ct_try_winograd(const ct_layer *layer, ct_tensor *const *x, bool *is_done);

#endif
