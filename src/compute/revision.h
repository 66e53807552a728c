// Writes that leave the old tensor as it was, without copying it.
//
// R's `x[i] <- v` must not change what any other variable sees, and R cannot say reliably whether
// there is one. So the new tensor takes over the buffer and is written in place, and the old one
// keeps the values that were overwritten. It is nearly always garbage. If it is used after all, it
// is first rebuilt, from a copy of the buffer with the writes since then undone.
#ifndef CT_REVISION_H
#define CT_REVISION_H

#include "compute/index.h"

// A copy of `x` with `values` at the selection. Either may have a revision afterwards: its place
// in a series of such writes.
ct_tensor *ct_revise(ct_tensor *x, const ct_selection *selection, ct_tensor *values);

// The same write in two steps, for one who writes to the memory of `x` directly in between, and
// fills in what was there. `positions` count elements in column-major order, and the last wins.
typedef struct {
  ct_revision *next;
  ct_tensor *positions, *overwritten;
} ct_planned_write;

// Whether `count` elements of `x` may be written so. The caller has `holds` references to `x`, and
// `snapshots` to its buffer.
bool ct_may_write_directly(const ct_tensor *x, int64_t count, int holds, int64_t snapshots);
// In the current scope. `x` is as it was until the write is finished.
bool ct_plan_write(ct_tensor *x, int64_t count, ct_planned_write *write);
// `result` shares the buffer, and has the new values. This cannot fail.
void ct_finish_write(ct_tensor *x, ct_tensor *result, const ct_planned_write *write);

// Whether a later write has changed its buffer, so that it must be restored before it is used.
bool ct_is_outdated(const ct_tensor *x);
bool ct_restore(ct_tensor *x);

#endif
