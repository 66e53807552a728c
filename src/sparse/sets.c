#include "sparse/sets.h"

#include <stdlib.h>
#include <string.h>

#include "core/memory.h"

// A negative set has one member; see ct_set_of(). A set of several members is the place of its
// record in `words`. There LEAST is a lower bound on its size, and COST an upper bound on the steps
// that reading it takes. If the two are equal, the set is *written*, and its members start at BODY.
// Otherwise its two parts start there, the cheaper one first.
enum { VISIT, LEAST, COST, BODY };

enum { SMALL_SET = 16, MOST_COST_PER_MEMBER = 4, STEPS_BETWEEN_LOOKS = 1 << 24 };

// About how much memory one entry of a derivative takes in all steps, from its pattern to its
// value.
enum { BYTES_PER_ENTRY = 48 };

struct ct_sets {
  int32_t *words;
  int64_t length, capacity, universe, steps;
  bool is_sound;
  // The union that is being made. `visit` marks the records and the members that it has met.
  int32_t visit, count, *visits, *members;
  ct_set largest; // the largest written set in that union
  ct_set latest;  // the set that was written last
};

static void free_sets(void *sets) {
  if (((ct_sets *)sets)->words)
    ct_memory_free(((ct_sets *)sets)->words);
  free(sets);
}

ct_sets *ct_new_sets(int64_t universe) {
  if (universe > INT32_MAX)
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "A sparse derivative takes under 2^31 variables.");
  int32_t *lists = ct_scratch(2 * universe + 1, sizeof *lists);
  ct_sets *sets = lists ? ct_object_alloc(sizeof *sets) : NULL;
  if (!sets)
    return NULL;
  memset(lists, 0, (size_t)universe * sizeof *lists);
  *sets = (ct_sets){.length = 1,
                    .universe = universe,
                    .is_sound = true,
                    .visits = lists,
                    .members = lists + universe};
  return ct_scope_own(sets, free_sets);
}

bool ct_sets_are_sound(const ct_sets *sets) {
  return sets->is_sound;
}

static bool refuse_density(ct_sets *sets, double entries) {
  ct_set_error(CT_ERROR_MEMORY,
               "This derivative is too dense for memory: its pattern takes at least %.3g "
               "entries.\nAs after `mean(x)` or `cumsum(x)`, many elements depend on many others. "
               "Make such a value a variable of its own, or use `tch_grad()` for products.",
               entries);
  return sets->is_sound = false;
}

// `which` is LEAST or COST.
static int64_t measure(const ct_sets *sets, ct_set set, int which) {
  return set > 0 ? sets->words[set + which] : set < 0;
}

int64_t ct_least_members(const ct_sets *sets, ct_set set) {
  return measure(sets, set, LEAST);
}

static bool is_written(const ct_sets *sets, ct_set set) {
  return measure(sets, set, LEAST) == measure(sets, set, COST);
}

static ct_set add_record(ct_sets *sets, int64_t least, int64_t cost, const int32_t *body,
                         int64_t count) {
  int64_t length = sets->length + BODY + count;
  if (length > sets->capacity) {
    // The memory comes from the pool, whose pages are mapped already. realloc() would map fresh
    // ones.
    const int64_t capacity = ct_max(2 * length, 4 * sets->universe);
    int32_t *grown =
        length <= INT32_MAX ? ct_memory_alloc(capacity * (int64_t)sizeof *grown) : NULL;
    if (!grown)
      return refuse_density(sets, (double)length);
    if (sets->words) {
      memcpy(grown, sets->words, (size_t)sets->length * sizeof *grown);
      ct_memory_free(sets->words);
    }
    sets->words = grown;
    sets->capacity = capacity;
  }
  ct_set set = (ct_set)sets->length;
  int32_t *record = sets->words + set;
  record[VISIT] = 0;
  record[LEAST] = (int32_t)least;
  record[COST] = (int32_t)cost;
  for (int64_t i = 0; i < count; i++)
    record[BODY + i] = body[i];
  sets->length = length;
  return set;
}

void ct_start_union(ct_sets *sets) {
  if (sets->is_sound && sets->visit == INT32_MAX)
    refuse_density(sets, INT32_MAX);
  if (sets->is_sound && sets->steps > STEPS_BETWEEN_LOOKS) {
    sets->steps = 0;
    sets->is_sound = ct_keep_going();
  }
  sets->visit += sets->is_sound;
  sets->count = 0;
  sets->largest = CT_EMPTY_SET;
}

static void add_member(ct_sets *sets, int32_t member) {
  sets->steps++;
  if (sets->visits[member] != sets->visit) {
    sets->visits[member] = sets->visit;
    sets->members[sets->count++] = member;
  }
}

// Only the cheaper part of a union is read by recursion, which is therefore at most 31 deep.
void ct_add_to_union(ct_sets *sets, ct_set set) {
  while (sets->is_sound && set > 0 && sets->words[set + VISIT] != sets->visit) {
    int32_t *record = sets->words + set;
    record[VISIT] = sets->visit;
    if (is_written(sets, set)) {
      for (int32_t i = 0; i < record[LEAST]; i++)
        add_member(sets, record[BODY + i]);
      if (record[LEAST] > measure(sets, sets->largest, LEAST))
        sets->largest = set;
      return;
    }
    ct_add_to_union(sets, record[BODY]);
    set = record[BODY + 1];
  }
  if (sets->is_sound && set < 0)
    add_member(sets, -1 - set);
}

// Neighbouring elements often get equal sets, as the rows of a product do.
static bool repeats_latest(const ct_sets *sets) {
  bool is_equal = measure(sets, sets->latest, LEAST) == sets->count;
  for (int32_t i = 0; is_equal && i < sets->count; i++)
    is_equal = sets->visits[sets->words[sets->latest + BODY + i]] == sets->visit;
  return is_equal;
}

ct_set ct_end_union(ct_sets *sets) {
  if (sets->count < 2)
    return sets->count == 0 ? CT_EMPTY_SET : ct_set_of(sets->members[0]);
  if (sets->count == measure(sets, sets->largest, LEAST))
    return sets->largest;
  if (!repeats_latest(sets))
    sets->latest = add_record(sets, sets->count, sets->count, sets->members, sets->count);
  return sets->latest;
}

// Whether `part` is known to lie in `whole`, without reading either.
static bool covers(const ct_sets *sets, ct_set whole, ct_set part) {
  return measure(sets, whole, LEAST) == sets->universe ||
         (!is_written(sets, whole) &&
          (sets->words[whole + BODY] == part || sets->words[whole + BODY + 1] == part));
}

ct_set ct_union(ct_sets *sets, ct_set a, ct_set b) {
  if (a == b || a == CT_EMPTY_SET || b == CT_EMPTY_SET)
    return a == CT_EMPTY_SET ? b : a;
  if (covers(sets, a, b))
    return a;
  if (covers(sets, b, a))
    return b;
  int64_t least = ct_max(measure(sets, a, LEAST), measure(sets, b, LEAST));
  int64_t first = measure(sets, a, COST), second = measure(sets, b, COST),
          cost = first + second + 1;
  if (sets->is_sound && cost > SMALL_SET && cost <= ct_min(MOST_COST_PER_MEMBER * least, INT32_MAX))
    return add_record(sets, least, cost, first < second ? (ct_set[]){a, b} : (ct_set[]){b, a}, 2);
  ct_start_union(sets);
  ct_add_to_union(sets, a);
  ct_add_to_union(sets, b);
  return ct_end_union(sets);
}

typedef struct {
  ct_sets *sets;
  const ct_set *rows;
} listing;

static void list_members(const void *data, ct_links *links) {
  ct_sets *sets = ((const listing *)data)->sets;
  const ct_set *rows = ((const listing *)data)->rows;
  for (int64_t row = 0; row < links->rows; row++) {
    const ct_set set = rows[row];
    const int32_t only = -1 - set, *members = set > 0 ? sets->words + set + BODY : &only;
    int64_t count = measure(sets, set, LEAST);
    if (!is_written(sets, set)) {
      ct_start_union(sets);
      ct_add_to_union(sets, set);
      members = sets->members;
      count = sets->count;
    }
    const int64_t start = links->starts[row + 1];
    for (int64_t i = 0; links->at && i < count; i++)
      links->at[start + i] = members[i];
    links->starts[row + 1] = start + count;
  }
}

bool ct_links_of_sets(ct_sets *sets, const ct_set *rows, int64_t count, ct_links *links) {
  double least = 0;
  for (int64_t row = 0; row < count; row++)
    least += (double)measure(sets, rows[row], LEAST);
  if (least > (double)CT_MAX_NUMEL || !ct_memory_check((int64_t)least * BYTES_PER_ENTRY))
    return refuse_density(sets, least);
  return ct_make_links(count, sets->universe, list_members, &(listing){sets, rows}, links) &&
         sets->is_sound && ct_sort_links(links);
}
