// `x[i] <- v` on an input gives a result that is a copy of it with a few changes. A replay need not
// make that copy: the result can take over the input's memory, and the input keep only what was
// overwritten, as after a plain write (compute/revision.h). The undo log has just that.
//
// The copy stays on the tape, and a run skips it where both of its slots have one address. So
// whoever binds a plan without handing anything over gets the same results.
#ifndef CT_HANDOVER_H
#define CT_HANDOVER_H

#include "compute/revision.h"
#include "plan/plan.h"

// After the tape is optimized: lists the plan's handovers, and marks their writers `is_logged`.
bool ct_find_handovers(ct_replay_plan *plan);

// After a run that has succeeded, for the input `x`, which was readied with `write`.
void ct_finish_handover(const ct_replay_plan *plan, ct_tensor *x, ct_tensor *result,
                        const ct_planned_write *write);

#endif
