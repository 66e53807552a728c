// Writes to a plan's inputs. A run can fail until its last optimizer steps, and must then have
// changed nothing. So a launch that writes a small part of an input first puts what is there in an
// undo log. Any other input that is written is copied, and takes the copy when the run succeeds.
#ifndef CT_UNDO_H
#define CT_UNDO_H

#include "plan/tape.h"

// Chooses the cheaper way for each input: marks its writers `is_logged`, or adds the copy.
bool ct_protect_inputs(ct_tape *tape);

// Returns the cost of logging a launch that writes to `slot`, as the number of bytes that could be
// copied in the same time.
int64_t ct_cost_of_logging(const ct_tape *tape, const ct_launch *launch, const ct_slot *slot);

// In the log, each of these follows the bytes that it describes, so that the log reads backwards.
typedef struct {
  char *address;
  int64_t bytes;
} ct_undo_entry;

// `start` has room for ct_undo_bytes(), and the log is empty while `end` is equal to it.
typedef struct {
  char *start, *end;
} ct_undo_log;

int64_t ct_undo_bytes(const ct_tape *tape);
// For a launch that `is_logged`, just before it runs. `slot_data` has the address of each slot.
void ct_log_overwritten(ct_undo_log *log, const ct_tape *tape, const ct_launch *launch,
                        char *const *slot_data);
// Takes the last entry off the log, whose `end` is then where its bytes start.
ct_undo_entry ct_pop_undo_entry(ct_undo_log *log);
// Puts everything back, and empties the log. It cannot fail.
void ct_undo(ct_undo_log *log);

#endif
