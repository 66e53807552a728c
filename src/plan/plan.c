// From a recording to a plan: the tape is optimized, and its temporaries get their places.
#include "plan/plan.h"

#include <stdlib.h>
#include <string.h>

#include "plan/handover.h"
#include "plan/optimize.h"
#include "plan/undo.h"

// Slots of one size class take over each other's memory, the last that was freed first, so that it
// is still in the cache.
typedef struct {
  int32_t freed[CT_SIZE_CLASSES]; // lists through the slots' `alias`
  int64_t bytes;
} arena;

static int64_t class_of(const ct_slot *slot, int *size_class) {
  *size_class = 0;
  return slot->bytes <= 16 ? 16 : ct_round_to_class(ct_ceil_div(slot->bytes, 64) * 64, size_class);
}

// Arena 0 is the resident one. -1 if the tape uses too many devices.
static int arena_of(ct_replay_plan *plan, const ct_slot *slot) {
  if (slot->device == &ct_cpu && slot->bytes <= CT_RESIDENT_BYTES)
    return 0;
  for (int i = 0; i < CT_MOST_DEVICES; i++) {
    if (!plan->arenas[i].device)
      plan->arenas[i].device = slot->device;
    if (plan->arenas[i].device == slot->device)
      return i + 1;
  }
  return -1;
}

static void place(ct_slot *slots, ct_slot *slot, arena *in) {
  int size_class;
  int64_t bytes = class_of(slot, &size_class);
  int32_t before = in->freed[size_class];
  if (before >= 0) {
    slot->arena_offset = slots[before].arena_offset;
    in->freed[size_class] = slots[before].alias;
    return;
  }
  // GPUs read in wider pieces than cache lines.
  int64_t alignment = slot->device != &ct_cpu ? 256 : ct_min(bytes, 64);
  slot->arena_offset = ct_ceil_div(in->bytes, alignment) * alignment;
  in->bytes = slot->arena_offset + bytes;
}

static bool is_in_arena(const ct_slot *slot) {
  return slot->kind == CT_SLOT_TEMPORARY && !slot->is_kept && slot->last_use >= 0;
}

// A slot, and the first and the last launch that use it.
typedef struct {
  ct_slot *slot;
  int32_t first, last;
  int64_t offset, bytes;
} lifetime;

static int by_falling_size(const void *first, const void *second) {
  const lifetime *a = first, *b = second;
  return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                              : (a->slot > b->slot) - (a->slot < b->slot);
}

// Lets slots of different sizes share memory too: from the largest down, each takes the lowest
// place that is free throughout its life. `bytes` is the arena's size, and falls if that is better.
static void pack_tightly(lifetime *lives, int count, int64_t *bytes) {
  qsort(lives, (size_t)count, sizeof *lives, by_falling_size);
  int64_t end = 0;
  // Those that have a place are kept in the order of their offsets.
  for (int placed = 0; placed < count; placed++) {
    lifetime own = lives[placed];
    for (const lifetime *other = lives;
         other < lives + placed && other->offset < own.offset + own.bytes; other++) {
      if (other->first <= own.last && own.first <= other->last)
        own.offset = ct_max(own.offset, other->offset + other->bytes);
    }
    int at = placed;
    for (; at > 0 && lives[at - 1].offset > own.offset; at--)
      lives[at] = lives[at - 1];
    lives[at] = own;
    end = ct_max(end, own.offset + own.bytes);
  }
  for (int i = 0; end < *bytes && i < count; i++)
    lives[i].slot->arena_offset = lives[i].offset;
  *bytes = ct_min(*bytes, end);
}

// The time to pack grows with the square of the slots, so a very long tape keeps its size classes.
static bool tighten_arena(ct_replay_plan *plan, int which, int64_t *bytes) {
  enum { MOST_SLOTS = 4096, LEAST_BYTES = 1 << 20, ALIGNMENT = 256 };
  if (*bytes < LEAST_BYTES)
    return true;
  ct_tape *tape = &plan->tape;
  lifetime *lives = ct_workspace(MOST_SLOTS, sizeof *lives);
  if (!lives)
    return false;
  int count = 0;
  for (int64_t i = 0; i < tape->slots.count; i++) {
    ct_slot *slot = &tape->slots.at[i];
    if (!is_in_arena(slot) || arena_of(plan, slot) != which)
      continue;
    if (count == MOST_SLOTS)
      return true;
    slot->alias = count;
    lives[count++] = (lifetime){slot, -1, -1, 0, ct_ceil_div(slot->bytes, ALIGNMENT) * ALIGNMENT};
  }
  for (int32_t at = 0; at < tape->launches.count; at++) {
    const ct_launch *launch = &tape->launches.at[at];
    for (int i = 0; i < launch->count; i++) {
      const int32_t number = ct_operands_of(tape, launch)[i].slot;
      const ct_slot *slot = number >= 0 ? &tape->slots.at[number] : NULL;
      if (!slot || !is_in_arena(slot) || arena_of(plan, slot) != which)
        continue;
      lifetime *own = &lives[slot->alias];
      own->first = own->first < 0 ? at : own->first;
      own->last = at;
    }
  }
  pack_tightly(lives, count, bytes);
  return true;
}

static bool lay_out(ct_replay_plan *plan) {
  ct_tape *tape = &plan->tape;
  arena arenas[1 + CT_MOST_DEVICES];
  memset(arenas, 0xFF, sizeof arenas);
  for (int i = 0; i <= CT_MOST_DEVICES; i++)
    arenas[i].bytes = 0;
  for (int64_t i = 0; i < tape->slots.count; i++)
    tape->slots.at[i].arena_offset = -1;
  for (int32_t at = 0; at < tape->launches.count; at++) {
    const ct_launch *launch = &tape->launches.at[at];
    // All of a launch's slots are placed before any is freed.
    for (int i = 0; i < 2 * launch->count; i++) {
      int32_t number = ct_operands_of(tape, launch)[i < launch->count ? i : i - launch->count].slot;
      ct_slot *slot = number >= 0 ? &tape->slots.at[number] : NULL;
      if (!slot || !is_in_arena(slot))
        continue;
      int which = arena_of(plan, slot), size_class;
      if (which < 0)
        return false;
      if (slot->arena_offset < 0)
        place(tape->slots.at, slot, &arenas[which]);
      if (i >= launch->count && slot->last_use == at) {
        class_of(slot, &size_class);
        slot->alias = arenas[which].freed[size_class];
        arenas[which].freed[size_class] = number;
        slot->last_use = INT32_MAX;
      }
    }
  }
  plan->bytes += plan->resident_bytes = arenas[0].bytes;
  for (int i = 0; i < CT_MOST_DEVICES; i++) {
    if (!tighten_arena(plan, i + 1, &arenas[i + 1].bytes))
      return false;
    plan->bytes += plan->arenas[i].bytes = arenas[i + 1].bytes;
  }
  return true;
}

// Lists the slots whose addresses differ from run to run, and lets unused constants go.
static bool list_slots(ct_replay_plan *plan) {
  for (int32_t i = 0; i < plan->tape.slots.count; i++) {
    ct_slot *slot = &plan->tape.slots.at[i];
    bool is_used = slot->is_kept || slot->last_use >= 0;
    if (slot->kind == CT_SLOT_CONSTANT && is_used) {
      plan->bytes += slot->bytes;
    } else if (slot->kind == CT_SLOT_CONSTANT) {
      ct_buffer_release(slot->buffer);
      slot->buffer = NULL;
    } else if (is_in_arena(slot) && arena_of(plan, slot) == 0) {
      slot->is_resident = true;
    } else if (is_used) {
      __typeof__(plan->outputs) *list = slot->kind == CT_SLOT_INPUT ? &plan->input_slots
                                        : slot->is_kept             ? &plan->outputs
                                                                    : &plan->in_arenas;
      if (!CT_RESERVE(*list, 1))
        return false;
      slot->output = (int32_t)list->count;
      list->at[list->count++] = i;
    }
  }
  return true;
}

static void find_needs(ct_replay_plan *plan) {
  const ct_tape *tape = &plan->tape;
  bool needs_host = false;
  for (int64_t at = 0; at < tape->launches.count; at++) {
    const ct_launch *launch = &tape->launches.at[at];
    unsigned flags =
        launch->kind == CT_LAUNCH_WHOLE ? ct_options_of(tape, launch)->whole.operation->flags : 0;
    plan->is_random |= (flags & CT_RANDOM) != 0;
    needs_host |= (flags & CT_RANDOM) || launch->kind == CT_LAUNCH_UPDATE;
  }
  for (int64_t i = 0; i < tape->slots.count; i++)
    needs_host |= tape->slots.at[i].device != &ct_cpu;
  plan->runs_on_any_thread = !needs_host;
}

static bool lower(ct_replay_plan *plan) {
  ct_tape *tape = &plan->tape;
  if (!ct_optimize_tape(tape))
    return false;
  for (int64_t i = 0; i < plan->outcomes.count; i++)
    plan->outcomes.at[i].values.slot = ct_true_slot(tape, plan->outcomes.at[i].values.slot);
  if (!ct_find_handovers(plan))
    return false;
  plan->bytes += plan->undo_bytes = ct_undo_bytes(tape);
  plan->steps = tape->launches.count;
  find_needs(plan);
  if (!lay_out(plan) || !list_slots(plan) || !ct_compile_scalars(tape, &plan->scalars))
    return false;
  plan->bytes += plan->scalars.bytes + plan->scalars.workspace_bytes;
  return (plan->workspace = ct_new_plan_workspace(plan)) != NULL;
}

ct_replay_plan *ct_make_plan(ct_tensor *const *results, int count) {
  ct_recording *r = ct_the_recording;
  ct_replay_plan *plan = ct_object_alloc(sizeof *plan);
  if (!plan) {
    r->recorder.refuse(CT_TOO_LONG);
    return NULL;
  }
  *plan = (ct_replay_plan){.input_count = (int)r->starts.count, .updates = r->updates};
  ct_active_recorder = NULL;
  bool is_made = !r->obstacle && ct_find_outcomes(plan, results, count);
  memcpy(&plan->key, &r->key, sizeof plan->key);
  r->key.at = NULL;
  if ((plan->leaves_graph = r->obstacle == CT_LEAVES_GRAPH))
    return plan;
  plan->tape = r->tape;
  r->tape = (ct_tape){0};
  ct_scope scope = ct_scope_open();
  is_made = is_made && lower(plan);
  ct_scope_close(scope);
  if (is_made)
    return plan;
  r->recorder.refuse(CT_TOO_LONG);
  ct_plan_free(plan);
  return NULL;
}

void ct_plan_free(ct_replay_plan *plan) {
  ct_tape_free(&plan->tape);
  ct_scalars_free(&plan->scalars);
  free(plan->key.at);
  free(plan->outcomes.at);
  free(plan->windows.at);
  free(plan->results.at);
  free(plan->handovers.at);
  free(plan->input_slots.at);
  free(plan->outputs.at);
  free(plan->in_arenas.at);
  free(plan->workspace);
  free(plan);
}
