// The memory that a run writes, apart from its inputs and outputs.
#include <stdlib.h>

#include "plan/plan.h"

enum { ALIGNMENT = 64 };

static int64_t aligned(int64_t bytes) {
  return ct_ceil_div(bytes, ALIGNMENT) * ALIGNMENT;
}

ct_plan_workspace *ct_new_plan_workspace(const ct_replay_plan *plan) {
  const ct_tape *tape = &plan->tape;
  const int64_t table_bytes = aligned(tape->slots.count * (int64_t)sizeof(char *));
  const int64_t bytes =
      table_bytes + aligned(plan->resident_bytes) + aligned(plan->scalars.workspace_bytes);
  ct_plan_workspace *workspace = ct_object_alloc(sizeof *workspace + ALIGNMENT + (size_t)bytes);
  if (!workspace)
    return NULL;
  char *table = (char *)(workspace + 1) + ALIGNMENT - (uintptr_t)(workspace + 1) % ALIGNMENT;
  char *resident = table + table_bytes;
  *workspace = (ct_plan_workspace){.slot_data = (char **)table,
                                   .scalars = resident + aligned(plan->resident_bytes)};
  for (int64_t i = 0; i < tape->slots.count; i++) {
    const ct_slot *slot = &tape->slots.at[i];
    workspace->slot_data[i] = slot->buffer        ? slot->buffer->data
                              : slot->is_resident ? resident + slot->arena_offset
                                                  : NULL;
  }
  ct_prepare_scalars(&plan->scalars, workspace->scalars);
  return workspace;
}

bool ct_borrow_arenas(const ct_replay_plan *plan, ct_plan_workspace *workspace) {
  char *arenas[CT_MOST_DEVICES] = {NULL};
  for (int i = 0; i < CT_MOST_DEVICES && plan->arenas[i].device; i++) {
    const ct_tensor *arena = ct_empty(plan->arenas[i].device, CT_UINT8,
                                      &(ct_shape){1, {plan->arenas[i].bytes}}, ct_row_major());
    if (!arena)
      return false;
    arenas[i] = ct_data(arena);
  }
  for (int64_t i = 0; i < plan->in_arenas.count; i++) {
    const ct_slot *slot = &plan->tape.slots.at[plan->in_arenas.at[i]];
    workspace->slot_data[plan->in_arenas.at[i]] =
        arenas[plan->arenas[0].device != slot->device] + slot->arena_offset;
  }
  return plan->undo_bytes == 0 || (workspace->undo_log = ct_scratch(plan->undo_bytes, 1)) != NULL;
}
