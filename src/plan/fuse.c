// A map whose result one program reads, element for element, becomes part of that program.
#include <string.h>

#include "plan/optimize.h"

// A launch while its program is put together.
typedef struct {
  ct_launch launch;
  ct_spot spots[CT_MOST_SPOTS];
  ct_term terms[CT_MAX_STEPS];
} draft;

static int loads_of(const ct_launch *launch) {
  return launch->count - (launch->kind == CT_LAUNCH_REDUCE ? 3 : 1);
}

// Whether to compute it again for each reader costs less than to store it.
static bool is_cheap(const ct_tape *tape, const ct_launch *map) {
  int steps = 0;
  for (const ct_term *term = tape->terms.at + map->terms, *end = term + map->term_count; term < end;
       term++)
    steps += term->kind == CT_STEP_APPLY ? (term->op <= CT_OP_mul || term->op == CT_OP_neg ? 1 : 2)
                                         : term->kind == CT_STEP_CAST;
  return loads_of(map) <= 1 && steps <= 1;
}

// For each dimension of `read`, which dimension of `written` it runs along, or -1 for a size of 1.
// False unless `read` has each element of `written` once.
static bool match_dims(const ct_tape *tape, const ct_spot *written, const ct_spot *read,
                       int *along) {
  if (read->offset != written->offset || ct_spot_numel(tape, read) != ct_spot_numel(tape, written))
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
static const ct_launch *producer_of(const ct_tape *tape, int32_t at, const ct_spot *read,
                                    const int32_t *written_at, int *along) {
  const ct_slot *slot = read->slot >= 0 ? &tape->slots.at[read->slot] : NULL;
  const ct_launch *map =
      slot && slot->writer >= 0 && slot->writer < at ? &tape->launches.at[slot->writer] : NULL;
  if (!map || map->kind != CT_LAUNCH_MAP || !ct_is_sole_writer(tape, map))
    return NULL;
  const ct_spot *spots = ct_spots_of(tape, map);
  bool is_alone = slot->readers == 1 && !slot->is_kept;
  if (spots->dtype != read->dtype || (!is_alone && !is_cheap(tape, map)) ||
      (loads_of(map) > 0 && !match_dims(tape, spots, read, along)) ||
      (loads_of(map) == 0 && !is_cheap(tape, map)))
    return NULL;
  int32_t target = ct_spots_of(tape, &tape->launches.at[at])->slot;
  for (int i = 1; i < map->count; i++) {
    if (spots[i].slot >= 0 && (written_at[spots[i].slot] > slot->writer || spots[i].slot == target))
      return NULL;
  }
  return map;
}

// Appends a term, whose arguments `places` translates, unless the program has it already. Returns
// its place.
static uint8_t add_term(const ct_tape *tape, draft *d, ct_term term, const uint8_t *places,
                        const ct_spot *spot) {
  for (int a = 0; a < term.arity; a++)
    term.args[a] = places[term.args[a]];
  for (uint8_t i = 0; spot && i < d->launch.term_count; i++) {
    const ct_spot *other = &d->spots[d->terms[i].spot];
    if (d->terms[i].kind == term.kind && other->slot == spot->slot &&
        ct_spots_equal(tape, other, spot))
      return i;
  }
  if (spot)
    d->spots[term.spot = d->launch.count++] = *spot;
  d->terms[d->launch.term_count] = term;
  return d->launch.term_count++;
}

// Returns the place of the map's result, or -1 for lack of memory.
static int add_map(ct_tape *tape, draft *d, const ct_launch *map, ct_spot read, const int *along) {
  uint8_t places[CT_MAX_STEPS] = {0};
  for (int i = 0; i < map->term_count; i++) {
    ct_term term = tape->terms.at[map->terms + i];
    ct_spot spot = ct_spots_of(tape, map)[term.spot];
    if (ct_has_strides(term.kind)) {
      const ct_shape shape = ct_spot_shape(tape, &read);
      int64_t strides[CT_MAX_DIMS];
      for (int k = 0; k < read.ndim; k++)
        strides[k] = along[k] >= 0 ? ct_strides_of(tape, &spot)[along[k]] : 0;
      if (!ct_make_spot(tape, spot.slot, spot.dtype, &shape, strides, spot.offset, &spot))
        return -1;
    }
    places[i] = add_term(tape, d, term, places, ct_has_strides(term.kind) ? &spot : NULL);
  }
  return places[map->term_count - 1];
}

// The first term of a launch that reads what term `i` does.
static int first_like(const ct_tape *tape, const ct_launch *launch, int i) {
  const ct_term *terms = tape->terms.at + launch->terms;
  const ct_spot *spots = ct_spots_of(tape, launch), *own = &spots[terms[i].spot];
  for (int k = 0; k < i && ct_has_strides(terms[i].kind); k++) {
    const ct_spot *other = &spots[terms[k].spot];
    if (terms[k].kind == terms[i].kind && other->slot == own->slot &&
        ct_spots_equal(tape, other, own))
      return k;
  }
  return i;
}

// A product that is only added or subtracted joins that step. Both still round.
static void join_products(draft *d) {
  uint8_t readers[CT_MAX_STEPS] = {0}, places[CT_MAX_STEPS] = {0}, count = 0;
  ct_term *terms = d->terms, *end = terms + d->launch.term_count;
  for (const ct_term *term = terms; term < end; term++) {
    for (int a = 0; a < term->arity; a++)
      readers[term->args[a]]++;
  }
  for (ct_term *term = terms; term < end; term++) {
    const ct_term *product = &terms[term->args[1]];
    if (term->kind != CT_STEP_APPLY || (term->op != CT_OP_add && term->op != CT_OP_sub) ||
        product->kind != CT_STEP_APPLY || product->op != CT_OP_mul || readers[term->args[1]] > 1)
      continue;
    readers[term->args[1]] = 0;
    term->op = term->op == CT_OP_add ? CT_OP_add_scaled : CT_OP_sub_scaled;
    term->arity = 3;
    memcpy(term->args + 1, product->args, 2);
  }
  for (int i = 0; i < d->launch.term_count; i++) {
    for (int a = 0; a < terms[i].arity; a++)
      terms[i].args[a] = places[terms[i].args[a]];
    if (readers[i] > 0 || terms[i].arity == 0 || terms + i == end - 1)
      terms[places[i] = count++] = terms[i];
  }
  d->launch.term_count = count;
}

static bool fuse_into(ct_tape *tape, int32_t at, const int32_t *written_at) {
  ct_launch old = tape->launches.at[at];
  draft d = {.launch = old};
  d.launch.count = (uint8_t)(old.count - loads_of(&old));
  d.launch.term_count = 0;
  memcpy(d.spots, ct_spots_of(tape, &old), d.launch.count * sizeof *d.spots);
  uint8_t places[CT_MAX_STEPS] = {0};
  int loads_left = loads_of(&old), along[CT_MAX_DIMS] = {0};
  bool has_changed = false;
  for (int i = 0; i < old.term_count; i++) {
    ct_term term = tape->terms.at[old.terms + i];
    ct_spot spot = ct_spots_of(tape, &old)[term.spot];
    loads_left -= ct_has_strides(term.kind);
    int same = first_like(tape, &old, i);
    const ct_launch *map = term.kind == CT_STEP_LOAD && same == i
                               ? producer_of(tape, at, &spot, written_at, along)
                               : NULL;
    if (same < i) {
      places[i] = places[same];
    } else if (map &&
               d.launch.term_count + map->term_count + old.term_count - i - 1 <= CT_MAX_STEPS &&
               loads_of(&d.launch) + loads_of(map) + loads_left <= CT_MAX_LOADS) {
      int place = add_map(tape, &d, map, spot, along);
      if (place < 0)
        return false;
      places[i] = (uint8_t)place;
      has_changed = true;
    } else {
      places[i] = add_term(tape, &d, term, places, ct_has_strides(term.kind) ? &spot : NULL);
    }
  }
  if (!has_changed)
    return true;
  join_products(&d);
  if (!ct_add_launch(tape, d.launch, d.spots, d.terms))
    return false;
  tape->launches.at[at] = tape->launches.at[--tape->launches.count];
  return true;
}

bool ct_fuse_tape(ct_tape *tape) {
  int32_t *written_at = ct_workspace(tape->slots.count + 1, sizeof *written_at);
  if (!written_at)
    return false;
  memset(written_at, 0xFF, (size_t)tape->slots.count * sizeof *written_at);
  for (int32_t at = 0; at < tape->launches.count; at++) {
    ct_launch launch = tape->launches.at[at];
    if (launch.term_count > 0 && !ct_is_tiny(tape, &launch) && !fuse_into(tape, at, written_at))
      return false;
    for (int i = 0; i < launch.writes; i++) {
      if (ct_spots_of(tape, &launch)[i].slot >= 0)
        written_at[ct_spots_of(tape, &launch)[i].slot] = at;
    }
  }
  return true;
}
