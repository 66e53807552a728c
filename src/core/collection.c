#include "core/collection.h"

#include "core/expr.h"
#include "core/launch.h"
#include "core/system.h"

#define MIB ((int64_t)1 << 20)

void ct_collect(ct_collection_state *state, const ct_memory_stats *pool, bool full) {
  ct_host_collect(full);
  ct_settle_hoarding();
  state->floor_minor = pool->live_bytes;
  if (full)
    state->floor_full = pool->live_bytes;
}

static int64_t young_bytes(const ct_collection_state *state, const ct_memory_stats *pool) {
  return pool->live_bytes - state->floor_minor;
}

static int64_t promoted_bytes(const ct_collection_state *state) {
  return state->floor_minor - state->floor_full;
}

static bool has_too_many_promoted(const ct_collection_state *state, int64_t scale) {
  return promoted_bytes(state) > ct_max(10 * scale, state->floor_full / 2);
}

// A minor collection starts once enough bytes have been allocated since the last one to repay its
// cost.
void ct_collect_if_due(ct_collection_state *state, const ct_memory_stats *pool, int64_t request,
                       int64_t scale) {
  int64_t minor_budget = ct_max(2 * scale, ct_min(48 * request, 8 * scale));
  if (young_bytes(state, pool) < ct_max(minor_budget, state->floor_minor / 8))
    return;
  ct_collect(state, pool, false);
  if (has_too_many_promoted(state, scale))
    ct_collect(state, pool, true);
}

// Time. A collection may start only when enough work has been done since the last one to pay for
// it. Times are nanoseconds of the host's thread.

enum { MILLISECOND = 1000000 };

static struct {
  int64_t read_at;
  int64_t since_minor, since_full; // the time of the work since the last collection of each kind
  int64_t recorded;                // the work of the next plan's recordings that is not spent yet
  int64_t granted;                 // what recordings may spend beyond that, once in a process
  int64_t minor_cost, cost_of_object, objects;
} times = {.granted = 150 * (int64_t)MILLISECOND, .minor_cost = MILLISECOND, .cost_of_object = 100};

void ct_note_host_objects(int64_t count) {
  times.objects = count;
}

// Adds the time since the last request to the work. A long time without a request was probably
// spent on something other than tensors, so it counts only up to a limit.
static void count_work(void) {
  const int64_t now = ct_thread_nanoseconds();
  const int64_t work = ct_min(ct_max(now - times.read_at, 0), 50 * (int64_t)MILLISECOND);
  times.since_minor += work;
  times.since_full += work;
  times.recorded += ct_active_recorder ? work : 0;
  times.read_at = now;
}

static int64_t full_cost(void) {
  return ct_max(times.objects * times.cost_of_object, times.minor_cost);
}

// Collects, and updates the estimate of what that costs. R makes a minor collection a deeper one
// now and then, so one slow case counts for little. The lower limits are for clocks that tick more
// slowly than collections take.
static void collect_timed(ct_collection_state *state, const ct_memory_stats *pool, bool full) {
  const int64_t start = times.read_at;
  ct_collect(state, pool, full);
  times.read_at = ct_thread_nanoseconds();
  const int64_t took = ct_max(times.read_at - start, MILLISECOND / 2);
  times.since_minor = 0;
  if (full) {
    times.since_full = 0;
    times.cost_of_object = ct_max(took / ct_max(times.objects, 1), 20);
  } else {
    times.minor_cost = (times.minor_cost + ct_min(took, 3 * times.minor_cost)) / 2;
  }
}

// Takes the cost of a collection from the time that recordings may spend. False if that is not
// enough.
static bool charge_recordings(int64_t cost) {
  if (times.recorded + times.granted < cost)
    return false;
  times.granted -= ct_max(cost - times.recorded, 0);
  times.recorded = ct_max(times.recorded - cost, 0);
  return true;
}

// Whether `work` pays for a collection that takes the time `cost` and may free `bytes`. The
// collection may take the share `bytes / price` of the work's time, and at most an eighth.
static bool is_paid(int64_t work, int64_t cost, int64_t bytes, int64_t price) {
  return work >= 8 * cost && (double)bytes * (double)work >= (double)price * (double)cost;
}

// Moments. A network's layers ask for the same sizes in the same order, and hold much more memory
// at some points of that cycle than at others. Such a point is a *moment*, and is known by the last
// three sizes. It remembers its *survivors*: the bytes that a collection has promoted there.

typedef struct {
  uint64_t key;
  int64_t survivors; // until it is measured, the last two results are taken to be in use
  bool is_measured;
} moment;

// The fewest survivors measured at the moments that have passed since the last collection, or -1.
static int64_t fewest_survivors = -1;

static moment *enter_moment(int64_t request) {
  enum { BITS = 10 };
  static moment known[1 << BITS];
  static int64_t sizes[3];
  uint64_t key = 0;
  for (int i = 0; i < 3; i++) {
    sizes[i] = i < 2 ? sizes[i + 1] : request;
    key = (key + (uint64_t)sizes[i]) * 0x9E3779B97F4A7C15u;
  }
  moment *now = &known[key >> (64 - BITS)];
  if (now->key != key)
    *now = (moment){key, sizes[0] + sizes[1], false};
  if (now->is_measured && (fewest_survivors < 0 || now->survivors < fewest_survivors))
    fewest_survivors = now->survivors;
  return now;
}

// Whether to collect now, or wait for a moment with fewer survivors. Waiting may let as many bytes
// again pile up as are young now. Bytes that survive here and would not at the best moment count
// twenty times, since R may keep them for twenty minor collections. A moment that has not been
// measured is tried only if it promises to be much better.
static bool is_good_moment(const moment *now, int64_t young) {
  if (fewest_survivors < 0)
    return true;
  if (!now->is_measured && 2 * now->survivors > fewest_survivors)
    return false;
  return young >= 4 * now->survivors && young >= 20 * (now->survivors - fewest_survivors);
}

// Decisions

static bool pay_for_minor(const ct_memory_stats *pool, int64_t young, const moment *now,
                          ct_growth growth) {
  if (growth == CT_SETS_PLANS_PEAK)
    return young >= ct_max(16 * MIB, now->survivors) && charge_recordings(times.minor_cost);
  // A pool whose cache has as many bytes as are young can wait for a later moment. The best moment
  // may not come again for long, so there the bytes count for more.
  const bool is_best = now->is_measured && now->survivors == fewest_survivors;
  const int64_t bytes = is_best ? young + young / 2 : young;
  // Nobody is short of memory while the pool is small, so freeing it is then worth little time.
  const int64_t price = pool->live_bytes < 60 * MIB ? 4096 * MIB : 512 * MIB;
  return (growth == CT_GROWS || pool->cached_bytes < bytes) && is_good_moment(now, young) &&
         is_paid(times.since_minor, times.minor_cost, bytes, price);
}

// What the last minor collection has promoted is still in use, so `promoted` leaves that out.
static bool pay_for_full(const ct_collection_state *state, int64_t promoted, ct_growth growth) {
  if (promoted < ct_max(15 * MIB, state->floor_full / 8))
    return false;
  return is_paid(times.since_full, full_cost(), promoted, 1536 * MIB) ||
         (growth == CT_SETS_PLANS_PEAK && charge_recordings(full_cost()));
}

// A huge block is enough by itself to make a collection due. If the next small request started
// that, the block would still be in use and be promoted. So the huge blocks since the last
// collection count only when another is asked for.
void ct_collect_before(ct_collection_state *state, const ct_memory_stats *pool, int64_t request,
                       ct_growth growth) {
  static int64_t young_huge_bytes, unweighed_bytes;
  if ((unweighed_bytes += request) < MIB / 4)
    return;
  unweighed_bytes = 0;
  count_work();
  const int64_t scale = ct_min(32 * MIB, ct_system_memory() / 128), huge = 2 * scale;
  moment *now = enter_moment(request);
  young_huge_bytes = ct_min(young_huge_bytes, young_bytes(state, pool));
  const int64_t young = young_bytes(state, pool) - (request >= huge ? 0 : young_huge_bytes);
  if (young >= ct_max(4 * MIB, state->floor_minor / 8) &&
      (young >= 8 * scale || pay_for_minor(pool, young, now, growth))) {
    const int64_t floor = state->floor_minor;
    collect_timed(state, pool, false);
    if (pool->live_bytes >= floor) // otherwise older garbage has gone too, and hides the survivors
      *now = (moment){now->key, pool->live_bytes - floor, true};
    fewest_survivors = -1;
    const int64_t promoted = ct_min(floor, state->floor_minor) - state->floor_full;
    const bool has_room = growth == CT_FITS && pool->cached_bytes > young + young / 4;
    if (has_too_many_promoted(state, scale) || (!has_room && pay_for_full(state, promoted, growth)))
      collect_timed(state, pool, true);
    young_huge_bytes = 0;
  }
  young_huge_bytes += request >= huge ? request : 0;
}

void ct_collect_after_plan(ct_collection_state *state, const ct_memory_stats *pool,
                           bool is_in_the_way) {
  if (is_in_the_way) {
    count_work();
    collect_timed(state, pool, charge_recordings(full_cost()));
  }
  times.recorded = 0;
}
