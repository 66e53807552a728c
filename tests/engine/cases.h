// Tests of the engine that need no R. Each case is computed on two sides from the same inputs, and
// the program that links cases.c says what the sides are.
#ifndef CASES_H
#define CASES_H

#include "core/device.h"

// Defined by that program. `side` is 0 or 1, and a result is NULL if its operation failed.
const ct_device *enter_side(int side);
bool judge(ct_tensor *const results[2], double ulps);

// Whether they are equal within `ulps` units of their dtype's precision. Prints a difference.
bool agree(ct_tensor *expected, ct_tensor *found, double ulps);
// Returns the number of failures. `size_factor` multiplies the sizes of the large cases. Processes
// can share the work: each runs its `part`, from 0, of `parts`.
int run_cases(const char *title, int64_t size_factor, int part, int parts);

#endif
