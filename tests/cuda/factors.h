#ifndef FACTORS_H
#define FACTORS_H

#include "core/device.h"

// Returns the number of failures.
int check_factors(const ct_device *device);

#endif
