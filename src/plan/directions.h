// Many directions in one pass. One backward pass is recorded, for one seed. Each of its launches
// that depends on the seed then gets one more dimension, which runs over all seeds.
#ifndef CT_DIRECTIONS_H
#define CT_DIRECTIONS_H

#include "core/tensor.h"

// `seed` is new, dense and row-major.
void ct_note_seed(const ct_tensor *seed);
// `seeds` has one of them in each row, the recorded one first. False if the launches since then
// cannot be widened, and the tape then stays as it is.
bool ct_widen_tape(const ct_tensor *seeds);
// Says that the new `all` has the result for each seed, along its first dimension.
void ct_note_widened(const ct_tensor *all, const ct_tensor *first);

#endif
