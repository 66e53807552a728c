#include "plan/optimize.h"

#include <string.h>

#include "plan/undo.h"

bool ct_is_sole_writer(const ct_tape *tape, const ct_launch *launch) {
  const ct_operand *operands = ct_operands_of(tape, launch);
  if (launch->kind > CT_LAUNCH_TRANSFER || (launch->writes > 1 && operands[1].slot >= 0))
    return false;
  const ct_slot *slot = &tape->slots.at[operands[0].slot];
  return slot->kind == CT_SLOT_TEMPORARY && slot->writes == 1 &&
         ct_operand_fills_slot(tape, operands);
}

static void drop(ct_launch *launch) {
  *launch = (ct_launch){CT_LAUNCH_DROPPED, .options = -1};
}

static void resolve_aliases(const ct_tape *tape, const ct_launch *launch) {
  for (ct_operand *operand = ct_operands_of(tape, launch), *end = operand + launch->count;
       operand < end; operand++)
    operand->slot = ct_true_slot(tape, operand->slot);
}

static void merge(const ct_tape *tape, int32_t slot, int32_t into) {
  ct_slot *own = &tape->slots.at[slot], *other = &tape->slots.at[into];
  own->alias = into;
  other->is_kept |= own->is_kept;
  other->last_use = (int32_t)ct_max(other->last_use, own->last_use);
  own->is_kept = false;
}

// Drops the launches whose results nothing needs. Checks stay, and so does a whole operation, since
// it may draw random numbers or fail.
static bool drop_dead(ct_tape *tape) {
  bool *is_needed = ct_workspace(tape->slots.count + 1, sizeof *is_needed);
  if (!is_needed)
    return false;
  for (int64_t i = 0; i < tape->slots.count; i++)
    is_needed[i] = tape->slots.at[i].is_kept;
  for (int64_t at = tape->launches.count - 1; at >= 0; at--) {
    ct_launch *launch = &tape->launches.at[at];
    const ct_operand *operands = ct_operands_of(tape, launch);
    bool is_live = launch->kind == CT_LAUNCH_WHOLE || launch->kind == CT_LAUNCH_CHECK;
    for (int i = 0; i < launch->writes; i++)
      is_live |= operands[i].slot >= 0 && is_needed[operands[i].slot];
    for (int i = 0; is_live && i < launch->count; i++) {
      if (operands[i].slot >= 0)
        is_needed[operands[i].slot] = true;
    }
    if (!is_live)
      drop(launch);
  }
  int64_t count = 0;
  for (int64_t at = 0; at < tape->launches.count; at++) {
    if (tape->launches.at[at].kind != CT_LAUNCH_DROPPED)
      tape->launches.at[count++] = tape->launches.at[at];
  }
  tape->launches.count = count;
  ct_count_uses(tape);
  return true;
}

// Repeats

static uint64_t hash_of(const ct_tape *tape, const ct_launch *launch) {
  uint64_t hash = launch->kind;
  for (int i = launch->writes; i < launch->count; i++) {
    const ct_operand *operand = ct_operands_of(tape, launch) + i;
    hash = ct_mix(ct_mix(hash, (uint64_t)operand->slot), (uint64_t)operand->offset);
  }
  for (int i = 0; i < launch->step_count; i++) {
    const ct_tape_step *step = &tape->steps.at[launch->steps + i];
    hash = ct_mix(ct_mix(hash, step->op), (uint64_t)step->constant.i64);
  }
  return hash;
}

// Whether `later` would give what `earlier`, at place `at`, has given.
static bool repeats(const ct_tape *tape, const ct_launch *later, int32_t at) {
  const ct_launch *earlier = &tape->launches.at[at];
  const ct_operand *a = ct_operands_of(tape, earlier), *b = ct_operands_of(tape, later);
  if (earlier->kind != later->kind || earlier->count != later->count ||
      earlier->step_count != later->step_count ||
      tape->slots.at[a->slot].device != tape->slots.at[b->slot].device ||
      (later->step_count > 0 &&
       memcmp(tape->steps.at + earlier->steps, tape->steps.at + later->steps,
              later->step_count * sizeof(ct_tape_step)) != 0) ||
      (later->options >= 0 && memcmp(tape->numbers.at + earlier->options,
                                     tape->numbers.at + later->options, sizeof(ct_options)) != 0))
    return false;
  for (int i = 0; i < later->count; i++) {
    bool is_read = i >= later->writes;
    if (!ct_operands_equal(tape, a + i, b + i) || (is_read && a[i].slot != b[i].slot) ||
        (is_read && a[i].slot >= 0 && tape->slots.at[a[i].slot].writer >= at))
      return false;
  }
  return true;
}

// The table remembers one launch for each hash, which misses a few repeats and takes linear time.
static bool share_repeats(ct_tape *tape) {
  int64_t size = 2 * tape->launches.count + 1;
  int32_t *table = ct_workspace(size, sizeof *table);
  if (!table)
    return false;
  memset(table, 0xFF, (size_t)size * sizeof *table);
  for (int32_t at = 0; at < tape->launches.count; at++) {
    ct_launch *launch = &tape->launches.at[at];
    resolve_aliases(tape, launch);
    int32_t own = ct_operands_of(tape, launch)->slot;
    if (!ct_is_sole_writer(tape, launch) || tape->slots.at[own].is_kept)
      continue;
    int32_t *found = &table[hash_of(tape, launch) % (uint64_t)size];
    if (*found >= 0 && repeats(tape, launch, *found)) {
      merge(tape, own, ct_operands_of(tape, &tape->launches.at[*found])->slot);
      drop(launch);
    } else {
      *found = at;
    }
  }
  return true;
}

// Copies

bool ct_is_slot_copy(const ct_tape *tape, const ct_launch *launch) {
  const ct_operand *operands = ct_operands_of(tape, launch);
  return launch->kind == CT_LAUNCH_MAP && launch->step_count == 1 &&
         tape->steps.at[launch->steps].kind == CT_STEP_LOAD &&
         operands[0].slot != operands[1].slot && ct_operands_equal(tape, operands, operands + 1) &&
         ct_operand_fills_slot(tape, operands) && ct_operand_fills_slot(tape, operands + 1);
}

int32_t ct_start_of_tail(const ct_tape *tape) {
  int32_t at = (int32_t)tape->launches.count;
  while (at > 0 && tape->launches.at[at - 1].kind == CT_LAUNCH_UPDATE)
    at--;
  return at;
}

// If a slot is copied and never used again, the copy can be that slot's own memory. This makes a
// loop of `x[i] <- v` linear, and lets a plan write in place to an input that was shared when it
// was recorded.
static bool drop_copies(ct_tape *tape) {
  bool *is_used = ct_workspace(tape->slots.count + 1, sizeof *is_used);
  if (!is_used)
    return false;
  memset(is_used, 0, (size_t)tape->slots.count * sizeof *is_used);
  for (int32_t at = 0; at < tape->launches.count; at++) {
    ct_launch *launch = &tape->launches.at[at];
    resolve_aliases(tape, launch);
    const ct_operand *operands = ct_operands_of(tape, launch);
    if (ct_is_slot_copy(tape, launch) && !is_used[operands[0].slot]) {
      const ct_slot *to = &tape->slots.at[operands[0].slot],
                    *from = &tape->slots.at[operands[1].slot];
      bool is_own = from->kind == CT_SLOT_INPUT && to->input == from->input;
      if (to->kind == CT_SLOT_TEMPORARY && (from->kind == CT_SLOT_TEMPORARY || is_own) &&
          from->last_use == at && !from->is_kept) {
        if (!is_own)
          tape->slots.at[operands[1].slot].input = to->input;
        merge(tape, operands[0].slot, operands[1].slot);
        drop(launch);
      }
    }
    for (int i = 0; i < launch->count; i++) {
      if (operands[i].slot >= 0)
        is_used[operands[i].slot] = true;
    }
  }
  return true;
}

// Activations

// If `map` applies one function to the whole result of a product that nothing else reads, this
// returns the product. Otherwise it returns NULL.
static ct_launch *product_before(const ct_tape *tape, const ct_launch *map) {
  if (map->kind != CT_LAUNCH_MAP || map->step_count != 2 || !ct_is_sole_writer(tape, map))
    return NULL;
  const ct_operand *operands = ct_operands_of(tape, map);
  const ct_tape_step *steps = tape->steps.at + map->steps;
  if (steps[0].kind != CT_STEP_LOAD || steps[1].kind != CT_STEP_APPLY || steps[1].arity != 1 ||
      !ct_is_float((ct_dtype)operands->dtype) || !ct_operands_equal(tape, operands, operands + 1) ||
      !ct_operand_fills_slot(tape, operands + 1))
    return NULL;
  const ct_slot *slot = &tape->slots.at[operands[1].slot];
  ct_launch *product = slot->writer >= 0 ? &tape->launches.at[slot->writer] : NULL;
  return product && product->kind == CT_LAUNCH_MATMUL && slot->device->multiplies_freely &&
                 slot->readers == 1 && !slot->is_kept && ct_is_sole_writer(tape, product) &&
                 ct_options_of(tape, product)->activation == CT_OP_COUNT
             ? product
             : NULL;
}

// An activation that follows a product becomes the product's epilogue.
static bool fold_activations(ct_tape *tape) {
  for (ct_launch *map = tape->launches.at; map < tape->launches.at + tape->launches.count; map++) {
    ct_launch *product = product_before(tape, map);
    if (product) {
      ct_operands_of(tape, product)->slot = ct_operands_of(tape, map)->slot;
      ct_options_of(tape, product)->activation = tape->steps.at[map->steps + 1].op;
      drop(map);
    }
  }
  return true;
}

// A pass changes a tape by dropping launches or by adding operands and slots. On a long tape most
// do neither, and then there is no need to go through its uses again.
static bool run_pass(ct_tape *tape, bool (*pass)(ct_tape *tape)) {
  const int64_t operands = tape->operands.count, slots = tape->slots.count;
  if (!pass(tape))
    return false;
  bool has_changed = tape->operands.count != operands || tape->slots.count != slots;
  for (int64_t at = 0; !has_changed && at < tape->launches.count; at++)
    has_changed = tape->launches.at[at].kind == CT_LAUNCH_DROPPED;
  return !has_changed || drop_dead(tape);
}

static bool protect_and_shrink(ct_tape *tape) {
  return ct_protect_inputs(tape) && ct_shrink_copies(tape);
}

bool ct_optimize_tape(ct_tape *tape) {
  if (!drop_dead(tape) || !ct_shrink_uniform_maps(tape) || !run_pass(tape, share_repeats))
    return false;
  ct_read_copies_of_inputs(tape);
  return run_pass(tape, ct_fuse_tape) && run_pass(tape, fold_activations) &&
         run_pass(tape, drop_copies) && run_pass(tape, protect_and_shrink);
}
