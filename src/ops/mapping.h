// Batching rules that many operations share, for the `batch` field of their descriptors, and what
// the others are made of. See ct_batch in core/operation.h.
#ifndef AG_MAPPING_H
#define AG_MAPPING_H

#include "ops/ops.h"

// For an operation that counts dimensions from the end, or has no use for them. Only its first
// input may be batched.
ct_tensor *ag_batch_as_is(ct_batch *batch);
// For one whose inputs broadcast against each other.
ct_tensor *ag_batch_by_broadcasting(ct_batch *batch);
// For one whose parameters say along which dimensions of its first input it works.
ct_tensor *ag_batch_along_dims(ct_batch *batch);
// For one whose inputs are stacks of matrices.
ct_tensor *ag_batch_matrices(ct_batch *batch);

// The shape that input `i` has in one case.
ct_shape ag_case_shape(const ct_batch *batch, int i);
// Input `i`, ready to broadcast against a batch of cases that have `ndim` dimensions.
ct_tensor *ag_aligned(const ct_batch *batch, int i, int ndim);
// Input `i` with the dimension of the cases, whether it is batched or not.
ct_tensor *ag_for_all_cases(const ct_batch *batch, int i);
// A window over one case of the batched `x`, as a window over all.
bool ag_batch_window(const ct_tensor *x, ct_window *window);

// `x` for each of `size` cases, without a copy; and a view of one case of a batch.
ct_tensor *ag_repeat_for_cases(ct_tensor *x, int64_t size);
ct_tensor *ag_case_of(ct_tensor *x, int64_t number);

#endif
