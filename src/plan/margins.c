// A copy of a slot, most of which the next launch overwrites, shrinks to the margins around what
// that writes. A stencil's `u[i, i] <- ...` then makes one pass.
#include <stdlib.h>

#include "plan/optimize.h"

enum { SMALLEST_COPY = 1 << 15 }; // in bytes

static bool overwrites_most(const ct_tape *tape, const ct_launch *map, const ct_operand *copy) {
  const ct_operand *operands = ct_operands_of(tape, map);
  int64_t bytes = tape->slots.at[copy->slot].bytes, extent = 1;
  bool does = map->kind == CT_LAUNCH_MAP && operands->slot == copy->slot &&
              operands->dtype == copy->dtype && bytes >= SMALLEST_COPY &&
              4 * ct_operand_numel(tape, operands) * ct_dtype_size(operands->dtype) > 3 * bytes;
  for (int i = 1; does && i < map->count; i++)
    does = operands[i].slot != copy->slot;
  ct_order order = does ? ct_operand_order(tape, operands) : ct_row_major();
  for (int i = operands->ndim - 1; does && i >= 0; i--) {
    int64_t size = ct_sizes_of(tape, operands)[order.dim[i]];
    int64_t stride = ct_strides_of(tape, operands)[order.dim[i]];
    does = size == 1 || stride >= extent;
    extent += (size - 1) * stride;
  }
  return does;
}

// Copies `length` consecutive elements from `offset` on, at each position of the dimensions given.
static bool add_margin(ct_tape *tape, const ct_operand copy[2], ct_shape shape, int64_t *strides,
                       int64_t offset, int64_t length) {
  shape.size[shape.ndim] = length;
  strides[shape.ndim++] = 1;
  ct_operand to, from;
  if (length <= 0 || ct_shape_numel(&shape) == 0)
    return true;
  if (!ct_make_operand(tape, copy->slot, copy->dtype, &shape, strides, offset, &to))
    return false;
  from = to;
  from.slot = copy[1].slot;
  return ct_add_copy(tape, to, from);
}

// Adds copies of what lies before the written elements, between them along each dimension, and
// after them.
static bool add_margins(ct_tape *tape, const ct_operand copy[2], ct_operand written) {
  ct_order order = ct_operand_order(tape, &written);
  int64_t strides[CT_MAX_DIMS], extent = 1;
  for (int i = written.ndim - 1; i >= 0; i--) {
    ct_shape shape = {.ndim = i + 1};
    for (int d = 0; d <= i; d++) {
      shape.size[d] = ct_sizes_of(tape, &written)[order.dim[d]] - (d == i);
      strides[d] = ct_strides_of(tape, &written)[order.dim[d]];
    }
    if (!add_margin(tape, copy, shape, strides, written.offset + extent, strides[i] - extent))
      return false;
    extent += shape.size[i] * strides[i];
  }
  int64_t end = written.offset + extent;
  return add_margin(tape, copy, (ct_shape){0}, strides, 0, written.offset) &&
         add_margin(tape, copy, (ct_shape){0}, strides, end, ct_operand_numel(tape, copy) - end);
}

bool ct_shrink_copies(ct_tape *tape) {
  ct_launch *old = tape->launches.at;
  int64_t count = tape->launches.count;
  tape->launches.at = NULL;
  tape->launches.count = tape->launches.capacity = 0;
  bool is_done = true;
  for (int64_t at = 0; is_done && at < count; at++) {
    const ct_operand *operands = ct_operands_of(tape, &old[at]);
    if (at + 1 < count && ct_is_slot_copy(tape, &old[at]) &&
        ct_operands_of(tape, &old[at + 1])->ndim < CT_MAX_DIMS &&
        overwrites_most(tape, &old[at + 1], operands))
      is_done = add_margins(tape, (ct_operand[]){operands[0], operands[1]},
                            *ct_operands_of(tape, &old[at + 1]));
    else if ((is_done = CT_RESERVE(tape->launches, 1)))
      tape->launches.at[tape->launches.count++] = old[at];
  }
  free(old);
  return is_done;
}
