#include "plan/tape.h"

#include <stdlib.h>
#include <string.h>

#include "compute/layout.h"

bool ct_grow(void *items, int64_t *capacity, int64_t count, size_t size) {
  int64_t wanted = ct_max(ct_max(count, *capacity + *capacity / 2), 32);
  void *grown;
  memcpy(&grown, items, sizeof grown);
  if (!(grown = ct_object_resize(grown, (size_t)wanted * size)))
    return false;
  memcpy(items, &grown, sizeof grown);
  *capacity = wanted;
  return true;
}

ct_order ct_operand_order(const ct_tape *tape, const ct_operand *operand) {
  ct_shape shape = ct_operand_shape(tape, operand);
  return ct_order_of(&shape, ct_strides_of(tape, operand));
}

int64_t ct_operand_numel(const ct_tape *tape, const ct_operand *operand) {
  int64_t numel = 1;
  for (int d = 0; d < operand->ndim; d++)
    numel *= ct_sizes_of(tape, operand)[d];
  return numel;
}

bool ct_operands_equal(const ct_tape *tape, const ct_operand *a, const ct_operand *b) {
  bool are_equal = a->dtype == b->dtype && a->ndim == b->ndim && a->offset == b->offset;
  for (int d = 0; are_equal && d < a->ndim; d++) {
    int64_t size = ct_sizes_of(tape, a)[d];
    are_equal = size == ct_sizes_of(tape, b)[d] &&
                (size == 1 || ct_strides_of(tape, a)[d] == ct_strides_of(tape, b)[d]);
  }
  return are_equal;
}

bool ct_operand_fills_slot(const ct_tape *tape, const ct_operand *operand) {
  ct_shape shape = ct_operand_shape(tape, operand);
  return ct_shape_numel(&shape) * ct_dtype_size(operand->dtype) ==
             tape->slots.at[operand->slot].bytes &&
         !ct_may_overlap(&shape, ct_strides_of(tape, operand));
}

int32_t ct_add_slot(ct_tape *tape, ct_slot_kind kind, const ct_device *device, int64_t bytes) {
  if (!CT_RESERVE(tape->slots, 1))
    return -1;
  int32_t slot = (int32_t)tape->slots.count++;
  tape->slots.at[slot] = (ct_slot){kind,
                                   .is_fixed = kind != CT_SLOT_INPUT,
                                   .input = -1,
                                   .alias = slot,
                                   .device = device,
                                   .bytes = bytes};
  return slot;
}

bool ct_make_operand(ct_tape *tape, int32_t slot, ct_dtype dtype, const ct_shape *shape,
                     const int64_t *strides, int64_t offset, ct_operand *operand) {
  if (!CT_RESERVE(tape->numbers, 2 * (int64_t)shape->ndim + 1))
    return false;
  *operand =
      (ct_operand){slot, (uint8_t)dtype, (uint8_t)shape->ndim, false, tape->numbers.count, offset};
  for (int d = 0; d < shape->ndim; d++) {
    ct_sizes_of(tape, operand)[d] = shape->size[d];
    ct_strides_of(tape, operand)[d] = strides ? strides[d] : 0;
  }
  tape->numbers.count += 2 * (int64_t)shape->ndim;
  return true;
}

bool ct_add_launch(ct_tape *tape, ct_launch launch, const ct_operand *operands,
                   const ct_tape_step *steps) {
  if (!CT_RESERVE(tape->launches, 1) || !CT_RESERVE(tape->operands, launch.count) ||
      !CT_RESERVE(tape->steps, launch.step_count))
    return false;
  launch.operands = (int32_t)tape->operands.count;
  launch.steps = (int32_t)tape->steps.count;
  for (int i = 0; i < launch.count; i++)
    tape->operands.at[tape->operands.count++] = operands[i];
  for (int i = 0; i < launch.step_count; i++)
    tape->steps.at[tape->steps.count++] = steps[i];
  tape->launches.at[tape->launches.count++] = launch;
  return true;
}

bool ct_add_copy(ct_tape *tape, ct_operand to, ct_operand from) {
  return ct_add_launch(tape, (ct_launch){CT_LAUNCH_MAP, 1, 2, 1, .options = -1},
                       (ct_operand[]){to, from},
                       &(ct_tape_step){CT_STEP_LOAD, from.dtype, .operand = 1});
}

bool ct_add_slot_copy(ct_tape *tape, int32_t to, int32_t from, ct_dtype dtype) {
  dtype = ct_real_of(dtype);
  ct_shape shape = {1, {tape->slots.at[to].bytes / ct_dtype_size(dtype)}};
  ct_operand target, source;
  if (!ct_make_operand(tape, to, dtype, &shape, &(int64_t){1}, 0, &target))
    return false;
  source = target;
  source.slot = from;
  return shape.size[0] == 0 || ct_add_copy(tape, target, source);
}

void ct_count_uses(ct_tape *tape) {
  for (ct_slot *slot = tape->slots.at; slot < tape->slots.at + tape->slots.count; slot++) {
    slot->writes = slot->readers = 0;
    slot->writer = slot->last_use = -1;
  }
  for (int32_t at = 0; at < tape->launches.count; at++) {
    const ct_launch *launch = &tape->launches.at[at];
    for (int i = launch->count - 1; i >= 0; i--) {
      int32_t number = ct_operands_of(tape, launch)[i].slot;
      if (number < 0)
        continue;
      ct_slot *slot = &tape->slots.at[number];
      slot->writes += i < launch->writes;
      slot->writer = i < launch->writes ? at : slot->writer;
      slot->readers += i >= launch->writes && slot->last_use != at;
      slot->last_use = at;
    }
  }
}

void ct_tape_free(ct_tape *tape) {
  for (int64_t i = 0; i < tape->slots.count; i++) {
    if (tape->slots.at[i].kind == CT_SLOT_CONSTANT && tape->slots.at[i].buffer)
      ct_buffer_release(tape->slots.at[i].buffer);
  }
  free(tape->slots.at);
  free(tape->launches.at);
  free(tape->operands.at);
  free(tape->steps.at);
  free(tape->numbers.at);
  *tape = (ct_tape){0};
}
