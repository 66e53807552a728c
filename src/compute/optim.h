// Optimizer steps.
#ifndef CT_OPTIM_H
#define CT_OPTIM_H

#include "core/device.h"

// Updates `parameter` and its moments in place. They and `grad` have one shape. A moment that the
// update does not use is NULL; the others have the parameter's compute dtype.
bool ct_optimize(const ct_update *update, ct_tensor *parameter, ct_tensor *grad,
                 ct_tensor *const moments[CT_MOMENTS]);

#endif
