// The one way to a device's kernels.
#ifndef CT_LAUNCH_H
#define CT_LAUNCH_H

#include "core/device.h"

// How many operations are running, one inside the other.
extern int ct_running;
// How often a kernel was asked for while none was. The tests require this to stay 0.
extern int64_t ct_stray_launches;

// The table through which to call a kernel of `device`.
static inline const ct_device *ct_launcher(const ct_device *device) {
  ct_stray_launches += ct_running == 0;
  return device;
}

#endif
