// Rewrites a tape so that it does less. No value changes, not in its last bit.
#ifndef CT_OPTIMIZE_H
#define CT_OPTIMIZE_H

#include "plan/tape.h"

// The slots that outlast a run are marked as kept. One of them may become the alias of another.
// Afterwards no input is written, but by logged launches and the last optimizer steps.
bool ct_optimize_tape(ct_tape *tape);

// Puts maps into the programs that read them (plan/fuse.c). Uses must have been counted.
bool ct_fuse_tape(ct_tape *tape);
// Where a result may take over an input's memory (plan/handover.h), it is copied first and then
// read in the input's place. No read of the input can then be fused into a write of the result.
void ct_read_copies_of_inputs(ct_tape *tape);
// See plan/uniform.c.
bool ct_shrink_uniform_maps(ct_tape *tape);
// See plan/margins.c.
bool ct_shrink_copies(ct_tape *tape);

static inline int32_t ct_true_slot(const ct_tape *tape, int32_t slot) {
  while (slot >= 0 && tape->slots.at[slot].alias != slot)
    slot = tape->slots.at[slot].alias;
  return slot;
}

// Whether `launch` fills its first slot, and no other launch writes to that slot.
bool ct_is_sole_writer(const ct_tape *tape, const ct_launch *launch);
bool ct_is_slot_copy(const ct_tape *tape, const ct_launch *launch);

// Where the optimizer steps that end the tape start.
int32_t ct_start_of_tail(const ct_tape *tape);

#endif
