// Stacks of matrices whose batches broadcast. Where one operand is the same matrix all along a
// batch dimension, that dimension can join the rows or columns of the other, and the work on the
// shared matrix is done once.
#ifndef AG_BATCH_H
#define AG_BATCH_H

#include "core/tensor.h"

typedef struct {
  ct_shape batch; // that both operands broadcast to
  ct_dims dims;   // of it, which are folded
} ag_folding;

// Folds the dimensions along which a stack of shape `shared` is broadcast.
ag_folding ag_folding_for(const ct_shape *shared, ct_shape batch);

// `x` has the full size in the folded dimensions, and the result has size 1 there.
ct_tensor *ag_fold(ct_tensor *x, const ag_folding *folding, bool into_rows);
// The reverse. `count` is the number of rows or columns before folding.
ct_tensor *ag_unfold(ct_tensor *x, const ag_folding *folding, bool from_rows, int64_t count);

#endif
