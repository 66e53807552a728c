// Bounds on the integers of a tensor, by which most integer arithmetic is known not to overflow
// without a look at its result, and so stays fused.
//
// Bounds come from the dtype, from the operation that made a buffer, or from one pass over host
// memory. The buffer keeps them until it is written to. What a tape records must hold for every
// replay, so there only the inputs are measured, and a replay first checks their bounds.
#ifndef CT_RANGE_H
#define CT_RANGE_H

#include "core/op.h"
#include "core/tensor.h"

// Without `may_measure` it reads no values, and the bounds may be looser.
ct_range ct_range_of(ct_tensor *x, bool may_measure);
// For a new result, which has been checked to fit its dtype.
void ct_note_range(ct_tensor *x, ct_range range);
// Returns bounds on the true results, before any overflow, of an operation that R's operators or
// functions apply to integers.
ct_range ct_range_after(ct_op op, ct_range a, ct_range b);

// What the dtype holds.
ct_range ct_range_of_dtype(ct_dtype dtype);

static inline bool ct_range_is_within(ct_range range, ct_range limits) {
  return range.low >= limits.low && range.high <= limits.high;
}

// Whether the bounds of `x` show that it is within `limits`. False means that only a look at each
// element can tell.
bool ct_is_known_within(ct_tensor *x, ct_range limits);
// For a replay: whether the input `x` keeps the bound that the recording has assumed.
bool ct_is_within_bound(const ct_tensor *x, double bound);

#endif
