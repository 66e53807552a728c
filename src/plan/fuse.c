// A map whose result one program reads, element for element, becomes part of that program.
#include <string.h>

#include "plan/optimize.h"
#include "plan/scalars.h"

// A launch while its program is put together.
typedef struct {
  ct_launch launch;
  ct_operand operands[CT_MOST_OPERANDS];
  ct_tape_step steps[CT_MAX_STEPS];
} draft;

static int loads_of(const ct_launch *launch) {
  return launch->count - (launch->kind == CT_LAUNCH_REDUCE ? 3 : 1);
}

// Whether computing the map again for each of its readers costs less than storing its result.
static bool is_cheap(const ct_tape *tape, const ct_launch *map) {
  int cost = 0;
  for (const ct_tape_step *step = tape->steps.at + map->steps, *end = step + map->step_count;
       step < end; step++)
    cost += step->kind == CT_STEP_APPLY ? (step->op <= CT_OP_mul || step->op == CT_OP_neg ? 1 : 2)
                                        : step->kind == CT_STEP_CAST;
  return loads_of(map) <= 1 && cost <= 1;
}

// For each dimension of `read`, which dimension of `written` it runs along, or -1 for a size of 1.
// False unless `read` has each element of `written` once.
static bool match_dims(const ct_tape *tape, const ct_operand *written, const ct_operand *read,
                       int *along) {
  if (read->offset != written->offset ||
      ct_operand_numel(tape, read) != ct_operand_numel(tape, written))
    return false;
  ct_dims taken = 0;
  for (int d = 0; d < read->ndim; d++) {
    int64_t size = ct_sizes_of(tape, read)[d];
    along[d] = -1;
    for (int k = 0; size > 1 && k < written->ndim; k++) {
      if (!ct_has_dim(taken, k) && ct_sizes_of(tape, written)[k] == size &&
          ct_strides_of(tape, written)[k] == ct_strides_of(tape, read)[d])
        along[d] = k;
    }
    if (size > 1 && along[d] < 0)
      return false;
    taken |= along[d] >= 0 ? ct_dim_bit(along[d]) : 0;
  }
  return true;
}

// The map that the launch at place `at` can compute in place of reading `read`, or NULL.
// `written_at` says where each slot was last written before that place.
static const ct_launch *producer_of(const ct_tape *tape, int32_t at, const ct_operand *read,
                                    const int32_t *written_at, int *along) {
  const ct_slot *slot = read->slot >= 0 ? &tape->slots.at[read->slot] : NULL;
  const ct_launch *map =
      slot && slot->writer >= 0 && slot->writer < at ? &tape->launches.at[slot->writer] : NULL;
  if (!map || map->kind != CT_LAUNCH_MAP || !ct_is_sole_writer(tape, map))
    return NULL;
  const ct_operand *operands = ct_operands_of(tape, map);
  bool is_alone = slot->readers == 1 && !slot->is_kept;
  if (operands->dtype != read->dtype || (!is_alone && !is_cheap(tape, map)) ||
      (loads_of(map) > 0 && !match_dims(tape, operands, read, along)) ||
      (loads_of(map) == 0 && !is_cheap(tape, map)))
    return NULL;
  int32_t target = ct_operands_of(tape, &tape->launches.at[at])->slot;
  for (int i = 1; i < map->count; i++) {
    if (operands[i].slot >= 0 &&
        (written_at[operands[i].slot] > slot->writer || operands[i].slot == target))
      return NULL;
  }
  return map;
}

// Appends a step, whose arguments `places` translates, unless the program has it already. Returns
// its place.
static uint8_t add_step(const ct_tape *tape, draft *d, ct_tape_step step, const uint8_t *places,
                        const ct_operand *operand) {
  for (int a = 0; a < step.arity; a++)
    step.args[a] = places[step.args[a]];
  for (uint8_t i = 0; operand && i < d->launch.step_count; i++) {
    const ct_operand *other = &d->operands[d->steps[i].operand];
    if (d->steps[i].kind == step.kind && other->slot == operand->slot &&
        ct_operands_equal(tape, other, operand))
      return i;
  }
  if (operand)
    d->operands[step.operand = d->launch.count++] = *operand;
  d->steps[d->launch.step_count] = step;
  return d->launch.step_count++;
}

// Returns the place of the map's result, or -1 for lack of memory.
static int add_map(ct_tape *tape, draft *d, const ct_launch *map, ct_operand read,
                   const int *along) {
  uint8_t places[CT_MAX_STEPS] = {0};
  for (int i = 0; i < map->step_count; i++) {
    ct_tape_step step = tape->steps.at[map->steps + i];
    ct_operand operand = ct_operands_of(tape, map)[step.operand];
    if (ct_has_strides(step.kind)) {
      const ct_shape shape = ct_operand_shape(tape, &read);
      int64_t strides[CT_MAX_DIMS];
      for (int k = 0; k < read.ndim; k++)
        strides[k] = along[k] >= 0 ? ct_strides_of(tape, &operand)[along[k]] : 0;
      if (!ct_make_operand(tape, operand.slot, operand.dtype, &shape, strides, operand.offset,
                           &operand))
        return -1;
    }
    places[i] = add_step(tape, d, step, places, ct_has_strides(step.kind) ? &operand : NULL);
  }
  return places[map->step_count - 1];
}

// The first step of a launch that reads what step `i` does.
static int first_same_read(const ct_tape *tape, const ct_launch *launch, int i) {
  const ct_tape_step *steps = tape->steps.at + launch->steps;
  const ct_operand *operands = ct_operands_of(tape, launch), *own = &operands[steps[i].operand];
  for (int k = 0; k < i && ct_has_strides(steps[i].kind); k++) {
    const ct_operand *other = &operands[steps[k].operand];
    if (steps[k].kind == steps[i].kind && other->slot == own->slot &&
        ct_operands_equal(tape, other, own))
      return k;
  }
  return i;
}

// Merges a product that is only added or subtracted into the step that does so. The product and the
// sum are still rounded separately.
static void join_products(draft *d) {
  uint8_t readers[CT_MAX_STEPS] = {0}, places[CT_MAX_STEPS] = {0}, count = 0;
  ct_tape_step *steps = d->steps, *end = steps + d->launch.step_count;
  for (const ct_tape_step *step = steps; step < end; step++) {
    for (int a = 0; a < step->arity; a++)
      readers[step->args[a]]++;
  }
  for (ct_tape_step *step = steps; step < end; step++) {
    const ct_tape_step *product = &steps[step->args[1]];
    if (step->kind != CT_STEP_APPLY || (step->op != CT_OP_add && step->op != CT_OP_sub) ||
        product->kind != CT_STEP_APPLY || product->op != CT_OP_mul || readers[step->args[1]] > 1)
      continue;
    readers[step->args[1]] = 0;
    step->op = step->op == CT_OP_add ? CT_OP_add_scaled : CT_OP_sub_scaled;
    step->arity = 3;
    memcpy(step->args + 1, product->args, 2);
  }
  for (int i = 0; i < d->launch.step_count; i++) {
    for (int a = 0; a < steps[i].arity; a++)
      steps[i].args[a] = places[steps[i].args[a]];
    if (readers[i] > 0 || steps[i].arity == 0 || steps + i == end - 1)
      steps[places[i] = count++] = steps[i];
  }
  d->launch.step_count = count;
}

static bool fuse_into(ct_tape *tape, int32_t at, const int32_t *written_at) {
  ct_launch old = tape->launches.at[at];
  draft d = {.launch = old};
  d.launch.count = (uint8_t)(old.count - loads_of(&old));
  d.launch.step_count = 0;
  memcpy(d.operands, ct_operands_of(tape, &old), d.launch.count * sizeof *d.operands);
  uint8_t places[CT_MAX_STEPS] = {0};
  int loads_left = loads_of(&old), along[CT_MAX_DIMS] = {0};
  bool has_changed = false;
  for (int i = 0; i < old.step_count; i++) {
    ct_tape_step step = tape->steps.at[old.steps + i];
    ct_operand operand = ct_operands_of(tape, &old)[step.operand];
    loads_left -= ct_has_strides(step.kind);
    int same = first_same_read(tape, &old, i);
    const ct_launch *map = step.kind == CT_STEP_LOAD && same == i
                               ? producer_of(tape, at, &operand, written_at, along)
                               : NULL;
    if (same < i) {
      places[i] = places[same];
    } else if (map &&
               d.launch.step_count + map->step_count + old.step_count - i - 1 <= CT_MAX_STEPS &&
               loads_of(&d.launch) + loads_of(map) + loads_left <= CT_MAX_LOADS) {
      int place = add_map(tape, &d, map, operand, along);
      if (place < 0)
        return false;
      places[i] = (uint8_t)place;
      has_changed = true;
    } else {
      places[i] = add_step(tape, &d, step, places, ct_has_strides(step.kind) ? &operand : NULL);
    }
  }
  if (!has_changed)
    return true;
  join_products(&d);
  if (!ct_add_launch(tape, d.launch, d.operands, d.steps))
    return false;
  tape->launches.at[at] = tape->launches.at[--tape->launches.count];
  return true;
}

// Scalar code gains nothing from fusion, which would only take time.
static bool is_tiny(const ct_tape *tape, const ct_launch *launch) {
  const int64_t cost = ct_scalar_cost(tape, launch);
  return cost >= 0 && cost <= CT_TINY;
}

bool ct_fuse_tape(ct_tape *tape) {
  int32_t *written_at = ct_workspace(tape->slots.count + 1, sizeof *written_at);
  if (!written_at)
    return false;
  memset(written_at, 0xFF, (size_t)tape->slots.count * sizeof *written_at);
  for (int32_t at = 0; at < tape->launches.count; at++) {
    ct_launch launch = tape->launches.at[at];
    if (launch.step_count > 0 && !is_tiny(tape, &launch) && !fuse_into(tape, at, written_at))
      return false;
    for (int i = 0; i < launch.writes; i++) {
      if (ct_operands_of(tape, &launch)[i].slot >= 0)
        written_at[ct_operands_of(tape, &launch)[i].slot] = at;
    }
  }
  return true;
}
