#include "ops/batch.h"

#include "ops/ops.h"

ag_folding ag_folding_for(const ct_shape *shared, ct_shape batch) {
  ag_folding folding = {batch, 0};
  for (int d = 0, missing = batch.ndim + 2 - shared->ndim; d < batch.ndim; d++) {
    if (batch.size[d] != 1 && (d < missing || shared->size[d - missing] == 1))
      folding.dims |= ct_dim_bit(d);
  }
  return folding;
}

// The other dimensions in their order, with the folded ones just before `target`.
static ct_order folded_order(const ag_folding *folding, int target) {
  ct_order order = ct_row_major();
  int count = 0;
  for (int d = 0; d < folding->batch.ndim + 2; d++) {
    for (int moved = 0; d == target && moved < folding->batch.ndim; moved++) {
      if (ct_has_dim(folding->dims, moved))
        order.dim[count++] = (uint8_t)moved;
    }
    if (!ct_has_dim(folding->dims, d))
      order.dim[count++] = (uint8_t)d;
  }
  return order;
}

// The shape of `x` with ones in front, as far as the batch reaches.
static ct_shape padded_shape(const ct_tensor *x, const ag_folding *folding) {
  ct_shape shape = {.ndim = folding->batch.ndim + 2};
  for (int d = 0, missing = shape.ndim - x->shape.ndim; d < shape.ndim; d++)
    shape.size[d] = d < missing ? 1 : x->shape.size[d - missing];
  return shape;
}

ct_tensor *ag_fold(ct_tensor *x, const ag_folding *folding, bool into_rows) {
  if (!x || !folding->dims)
    return x;
  int target = folding->batch.ndim + !into_rows;
  ct_shape padded = padded_shape(x, folding), folded = padded;
  folded.size[target] *= ct_shape_count(&padded, folding->dims);
  for (int d = 0; d < folding->batch.ndim; d++)
    folded.size[d] = ct_has_dim(folding->dims, d) ? 1 : folded.size[d];
  return ag_reshape(ag_permute(ag_reshape(x, &padded), folded_order(folding, target)), &folded);
}

ct_tensor *ag_unfold(ct_tensor *x, const ag_folding *folding, bool from_rows, int64_t count) {
  if (!x || !folding->dims)
    return x;
  int target = folding->batch.ndim + !from_rows;
  ct_shape full = padded_shape(x, folding), permuted = full;
  full.size[target] = count;
  ct_order order = folded_order(folding, target), inverse = order;
  for (int d = 0; d < full.ndim; d++) {
    int from = order.dim[d];
    permuted.size[d] =
        ct_has_dim(folding->dims, from) ? folding->batch.size[from] : full.size[from];
    inverse.dim[from] = (uint8_t)d;
  }
  return ag_permute(ag_reshape(x, &permuted), inverse);
}
