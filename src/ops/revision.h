// Writes that leave the old tensor as it was, without copying it.
//
// R's `x[i] <- v` must not change what any other variable sees, and R cannot say reliably whether
// there is one. So the new tensor takes over the buffer and is written in place, and the old one
// keeps the values that were overwritten. It is nearly always garbage. If it is used after all, it
// is first rebuilt, from a copy of the buffer with the writes since then undone.
#ifndef CT_REVISION_H
#define CT_REVISION_H

#include "ops/index.h"

// A tensor's place in a series of such writes. It belongs to the tensor's only holder.
typedef struct ct_revision ct_revision;

// A copy of `x` with `values` at the selection. `*before` is the revision of `x`, or NULL, and may
// change. `*after` becomes that of the result, or NULL, and belongs to the current scope.
ct_tensor *ct_revise(ct_tensor *x, ct_revision **before, const ct_selection *selection,
                     ct_tensor *values, ct_revision **after);

// Must come before every use of the values of `x`, which `*revision` belongs to.
bool ct_restore(ct_tensor *x, ct_revision **revision);

ct_revision *ct_revision_retain(ct_revision *revision);
// For the holder of a tensor, as it lets go of that. Both accept NULL.
void ct_revision_drop(ct_revision *revision);

#endif
