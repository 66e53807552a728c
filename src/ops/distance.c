// |a - b|^2 is |a|^2 + |b|^2 - 2 a.b, which one matrix product gives for all pairs. That cancels
// for points that are close beside their lengths, so points are centred first, and what is still
// below a fraction of those lengths is computed again from differences.
#include "ops/distance.h"

#include "core/device.h"
#include "ops/cast.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/factory.h"
#include "ops/layout.h"
#include "ops/matmul.h"
#include "ops/reduce.h"
#include "ops/transfer.h"

// At most about 7 bits are lost.
#define DOUBTFUL 0x1p-7

ct_tensor *ct_distances(ct_tensor *a, ct_tensor *b) {
  if (!a || !b || !ct_check_same_device(ct_device_of(a), ct_device_of(b)))
    return NULL;
  int last = a->shape.ndim - 1;
  ct_dtype dtype = ct_dtypes[a->dtype].compute;
  ct_tensor *points[] = {ct_dense(a, dtype, ct_row_major()), ct_dense(b, dtype, ct_row_major())};
  ct_tensor *centre = ct_mean(points[1], ct_dim_bit(last - 1), true, CT_AUTO), *sides[2];
  const ct_tensor *doubts[2];
  for (int i = 0; i < 2; i++) {
    ct_tensor *centred = ct_binary(CT_OP_sub, points[i], centre);
    ct_tensor *lengths = ct_sum(ct_unary(CT_OP_square, centred), ct_dim_bit(last), true, CT_AUTO);
    if (!lengths)
      return NULL;
    ct_tensor *parts[] = {i ? centred : ct_binary(CT_OP_mul, centred, ct_scalar(-2)), lengths,
                          lengths};
    parts[1 + i] = ct_full(ct_device_of(a), &lengths->shape, ct_row_major(), ct_scalar(1), dtype);
    doubts[i] = ct_dense(ct_binary(CT_OP_mul, lengths, ct_scalar(DOUBTFUL)), dtype, ct_row_major());
    if (!parts[0] || !parts[1 + i] || !doubts[i])
      return NULL;
    sides[i] = ct_dense(ct_cat(parts, 3, last), dtype, ct_row_major());
  }
  ct_tensor *out = ct_dense(ct_matmul(sides[0], ct_swap_last(sides[1])), dtype, ct_row_major());
  if (!out || (ct_numel(out) > 0 && a->shape.size[last] > 0 &&
               !ct_device_of(a)->distances(points[0], points[1], doubts, out)))
    return NULL;
  return ct_cast(out, a->dtype);
}
