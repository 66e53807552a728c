#include "plan/undo.h"

#include <string.h>

#include "core/walk.h"
#include "plan/optimize.h"

// The arrays of a walk over what a launch writes. Only a PUT has OFFSETS.
enum { TARGET, OFFSETS };

// Returns how many elements at a time lie next to each other in the target.
static int64_t walk_written(const ct_tape *tape, const ct_launch *launch, ct_walk *walk) {
  static const int64_t no_strides[CT_MAX_DIMS];
  const ct_operand *operands = ct_operands_of(tape, launch);
  const ct_shape shape = ct_operand_shape(tape, operands);
  const bool is_put = launch->kind == CT_LAUNCH_PUT;
  const int64_t *strides[] = {ct_strides_of(tape, operands),
                              is_put ? ct_strides_of(tape, operands + 2) : no_strides};
  ct_order order =
      is_put ? ct_options_of(tape, launch)->access.order : ct_operand_order(tape, operands);
  ct_walk_init(walk, &shape, order, 2, strides);
  return walk->strides[TARGET][0] == 1 && walk->strides[OFFSETS][0] == 0 ? walk->size[0] : 1;
}

static int64_t bytes_to_log(const ct_tape *tape, const ct_launch *launch) {
  const ct_operand *target = ct_operands_of(tape, launch);
  int64_t numel = ct_operand_numel(tape, target);
  ct_walk walk;
  return numel * ct_dtype_size(target->dtype) +
         numel / walk_written(tape, launch, &walk) * (int64_t)sizeof(ct_undo_entry);
}

int64_t ct_undo_bytes(const ct_tape *tape) {
  int64_t bytes = 0;
  for (int64_t at = 0; at < tape->launches.count; at++)
    bytes += tape->launches.at[at].is_logged ? bytes_to_log(tape, &tape->launches.at[at]) : 0;
  return bytes;
}

static char *first_element(const ct_operand *operand, char *const *slot_data) {
  return slot_data[operand->slot] + operand->offset * ct_dtype_size(operand->dtype);
}

void ct_log_overwritten(ct_undo_log *log, const ct_tape *tape, const ct_launch *launch,
                        char *const *slot_data) {
  const ct_operand *operands = ct_operands_of(tape, launch);
  const bool is_put = launch->kind == CT_LAUNCH_PUT;
  const int64_t *offsets = is_put ? (const int64_t *)first_element(operands + 2, slot_data) : NULL;
  const int64_t step = is_put ? ct_options_of(tape, launch)->access.step : 0;
  const int64_t size = ct_dtype_size(operands->dtype), numel = ct_operand_numel(tape, operands);
  char *target = first_element(operands, slot_data);
  ct_walk walk;
  const int64_t adjacent = walk_written(tape, launch, &walk);
  for (int64_t position = 0; position < numel; position += walk.size[0]) {
    ct_cursor cursor;
    ct_walk_seek(&walk, position, &cursor);
    for (; cursor.index[0] < walk.size[0]; cursor.index[0] += adjacent) {
      int64_t shift = offsets ? step * offsets[ct_walk_offset(&walk, OFFSETS, &cursor)] : 0;
      ct_undo_entry saved = {target + (ct_walk_offset(&walk, TARGET, &cursor) + shift) * size,
                             adjacent * size};
      memcpy(log->end, saved.address, (size_t)saved.bytes);
      memcpy(log->end + saved.bytes, &saved, sizeof saved);
      log->end += saved.bytes + (int64_t)sizeof saved;
    }
  }
}

ct_undo_entry ct_pop_undo_entry(ct_undo_log *log) {
  ct_undo_entry saved;
  memcpy(&saved, log->end - sizeof saved, sizeof saved);
  log->end -= saved.bytes + (int64_t)sizeof saved;
  return saved;
}

void ct_undo(ct_undo_log *log) {
  while (log->end != log->start) {
    const ct_undo_entry saved = ct_pop_undo_entry(log);
    memcpy(saved.address, log->end, (size_t)saved.bytes);
  }
}

// Choosing

// The cost for each launch allows for the fact that a logged launch cannot be scalar code. A GPU
// has no log, because there the launches that put values back could fail too.
int64_t ct_cost_of_logging(const ct_tape *tape, const ct_launch *launch, const ct_slot *slot) {
  enum { PER_LAUNCH = 4096, PER_BYTE = 4 };
  bool can_log =
      slot->device == &ct_cpu && (launch->kind == CT_LAUNCH_MAP || launch->kind == CT_LAUNCH_PUT);
  return can_log ? PER_LAUNCH + PER_BYTE * bytes_to_log(tape, launch) : slot->bytes;
}

// The input's slot becomes a temporary, which a launch at the end of the tape fills from a new one.
static bool add_copy_of_input(ct_tape *tape, ct_operand written) {
  ct_slot was = tape->slots.at[written.slot];
  int32_t source = ct_add_slot(tape, CT_SLOT_INPUT, was.device, was.bytes);
  if (source < 0)
    return false;
  tape->slots.at[source].input = was.input;
  tape->slots.at[written.slot].kind = CT_SLOT_TEMPORARY;
  return ct_add_slot_copy(tape, written.slot, source, written.dtype);
}

static bool move_to_front(ct_tape *tape, int64_t first) {
  int64_t count = tape->launches.count - first;
  if (count == 0)
    return true;
  ct_launch *all = tape->launches.at, *moved = ct_workspace(count, sizeof *moved);
  if (!moved)
    return false;
  memcpy(moved, all + first, (size_t)count * sizeof *all);
  memmove(all + count, all, (size_t)first * sizeof *all);
  memcpy(all, moved, (size_t)count * sizeof *all);
  return true;
}

static bool is_input(const ct_tape *tape, int32_t slot) {
  return slot >= 0 && tape->slots.at[slot].kind == CT_SLOT_INPUT;
}

bool ct_protect_inputs(ct_tape *tape) {
  const int64_t tail = ct_start_of_tail(tape), recorded = tape->launches.count;
  int64_t *costs = ct_workspace(tape->slots.count + 1, sizeof *costs);
  if (!costs)
    return false;
  memset(costs, 0, (size_t)tape->slots.count * sizeof *costs);
  for (int64_t at = 0; at < tail; at++) {
    for (int i = 0; i < tape->launches.at[at].writes; i++) {
      const ct_launch *launch = &tape->launches.at[at];
      ct_operand written = ct_operands_of(tape, launch)[i];
      if (!is_input(tape, written.slot))
        continue;
      const ct_slot *slot = &tape->slots.at[written.slot];
      costs[written.slot] += ct_cost_of_logging(tape, launch, slot);
      if (costs[written.slot] >= slot->bytes && !add_copy_of_input(tape, written))
        return false;
    }
  }
  for (ct_launch *launch = tape->launches.at; launch < tape->launches.at + tail; launch++)
    launch->is_logged = launch->writes > 0 && is_input(tape, ct_operands_of(tape, launch)->slot);
  return move_to_front(tape, recorded);
}
