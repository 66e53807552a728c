#include "plan/handover.h"

#include <string.h>

#include "plan/optimize.h"
#include "plan/undo.h"

static bool writes_to(const ct_tape *tape, const ct_launch *launch, int32_t slot) {
  for (int i = 0; i < launch->writes; i++) {
    if (ct_operands_of(tape, launch)[i].slot == slot)
      return true;
  }
  return false;
}

// If the launch at place `at` copies an input to a result, and a small part of that result is
// overwritten after the input's last read, this returns how many elements are written. Otherwise it
// returns 0.
static int64_t count_changes(const ct_tape *tape, int32_t at) {
  const ct_launch *copy = &tape->launches.at[at];
  if (!ct_is_slot_copy(tape, copy))
    return 0;
  const ct_operand *operands = ct_operands_of(tape, copy);
  const ct_slot *to = &tape->slots.at[operands[0].slot], *from = &tape->slots.at[operands[1].slot];
  if (from->kind != CT_SLOT_INPUT || from->writes > 0 || from->is_kept ||
      to->kind != CT_SLOT_TEMPORARY || !to->is_kept || to->input >= 0)
    return 0;
  int64_t count = 0, cost = 0;
  for (int32_t place = 0; place <= to->writer && cost < to->bytes; place++) {
    const ct_launch *launch = &tape->launches.at[place];
    if (place == at || !writes_to(tape, launch, operands->slot))
      continue;
    if (place <= from->last_use || ct_operands_of(tape, launch)->dtype != operands->dtype)
      return 0;
    count += ct_operand_numel(tape, ct_operands_of(tape, launch));
    cost += ct_cost_of_logging(tape, launch, to);
  }
  return cost < to->bytes ? count : 0;
}

void ct_read_copies_of_inputs(ct_tape *tape) {
  for (int32_t at = 0; at < tape->launches.count; at++) {
    if (count_changes(tape, at) == 0)
      continue;
    const ct_launch copy = tape->launches.at[at];
    const int32_t to = ct_operands_of(tape, &copy)[0].slot,
                  from = ct_operands_of(tape, &copy)[1].slot;
    memmove(tape->launches.at + 1, tape->launches.at, (size_t)at * sizeof copy);
    tape->launches.at[0] = copy;
    for (int32_t place = 1; place < tape->launches.count; place++) {
      ct_operand *operands = ct_operands_of(tape, &tape->launches.at[place]);
      for (int i = 0; i < tape->launches.at[place].count; i++)
        operands[i].slot = operands[i].slot == from ? to : operands[i].slot;
    }
    ct_count_uses(tape);
  }
}

// A view, a gradient and a result use their tensor without asking whether it is outdated.
static bool is_held_by_outcome(const ct_replay_plan *plan, int32_t input) {
  for (int64_t i = 0; i < plan->outcomes.count; i++) {
    if (plan->outcomes.at[i].base == input || plan->outcomes.at[i].grad == input)
      return true;
  }
  for (int64_t k = 0; k < plan->results.count; k++) {
    if (plan->results.at[k] == input)
      return true;
  }
  return false;
}

bool ct_find_handovers(ct_replay_plan *plan) {
  ct_tape *tape = &plan->tape;
  for (int32_t at = 0; at < tape->launches.count; at++) {
    const int64_t count = count_changes(tape, at);
    if (count == 0)
      continue;
    const ct_operand *operands = ct_operands_of(tape, &tape->launches.at[at]);
    const ct_slot *from = &tape->slots.at[operands[1].slot];
    int32_t heir = 0;
    while (heir < plan->outcomes.count && plan->outcomes.at[heir].values.slot != operands->slot)
      heir++;
    if (from->readers > 1 || heir == plan->outcomes.count || heir < plan->input_count ||
        plan->outcomes.at[from->input].values.slot >= 0 || is_held_by_outcome(plan, from->input))
      continue;
    if (!CT_RESERVE(plan->handovers, 1))
      return false;
    plan->handovers.at[plan->handovers.count++] =
        (ct_handover){from->input, heir, (ct_dtype)operands->dtype, count};
    for (int32_t place = at + 1; place < tape->launches.count; place++)
      tape->launches.at[place].is_logged |=
          writes_to(tape, &tape->launches.at[place], operands->slot);
  }
  return true;
}

// The place in column-major order of the element that lies at `offset` in a dense tensor.
static int64_t position_of(const ct_tensor *x, int64_t offset) {
  int64_t position = 0;
  for (int d = x->shape.ndim - 1; d >= 0; d--) {
    const int64_t size = x->shape.size[d];
    position = position * size + (size > 1 ? offset / x->strides[d] % size : 0);
  }
  return position;
}

// The log is read from its end, so the oldest value of an element comes last, and wins.
void ct_finish_handover(const ct_replay_plan *plan, ct_tensor *x, ct_tensor *result,
                        const ct_planned_write *write) {
  const int64_t size = ct_dtype_size(x->dtype);
  const uintptr_t first = (uintptr_t)ct_data(x);
  int64_t *positions = ct_data(write->positions);
  char *values = ct_data(write->overwritten);
  ct_undo_log log = {plan->workspace->undo_log, plan->workspace->undo_log + plan->undo_bytes};
  while (log.end != log.start) {
    const ct_undo_entry saved = ct_pop_undo_entry(&log);
    const uintptr_t offset = (uintptr_t)saved.address - first;
    if (offset >= (uintptr_t)ct_buffer_of(x)->bytes)
      continue;
    memcpy(values, log.end, (size_t)saved.bytes);
    values += saved.bytes;
    for (int64_t i = 0; i < saved.bytes / size; i++)
      *positions++ = position_of(x, (int64_t)offset / size + i);
  }
  ct_finish_write(x, result, write);
}
