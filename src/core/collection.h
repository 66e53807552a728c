// When to start the host's garbage collector, which cannot see the bytes of tensors.
//
// A minor collection takes a millisecond or a few, and a full one 20 to 100 times that. A minor one
// frees only *young* garbage. It *promotes* the results that are in use at that moment, and those
// then stay until a full collection or, in R, for up to twenty more minor ones.
#ifndef CT_COLLECTION_H
#define CT_COLLECTION_H

#include "core/memory.h"

// The lowest live size since the last collection of any kind, and since the last full one.
typedef struct {
  int64_t floor_minor, floor_full;
} ct_collection_state;

void ct_collect(ct_collection_state *state, const ct_memory_stats *pool, bool full);
// Before an allocation on a GPU. Up to about twenty times `scale` bytes of garbage may pile up.
void ct_collect_if_due(ct_collection_state *state, const ct_memory_stats *pool, int64_t request,
                       int64_t scale);

static inline void ct_note_free(ct_collection_state *state, const ct_memory_stats *pool) {
  state->floor_minor = ct_min(state->floor_minor, pool->live_bytes);
  state->floor_full = ct_min(state->floor_full, pool->live_bytes);
}

// The host's own pool collects by the time that this takes, which a GPU's work would not show.

// What a request would do to the pool: fit in a cached block, make the pool grow, or raise its peak
// during a recording. A recorded call runs only twice but stores every result, so it would set a
// higher peak than the plan that replaces it needs.
typedef enum { CT_FITS, CT_GROWS, CT_SETS_PLANS_PEAK } ct_growth;

void ct_collect_before(ct_collection_state *state, const ct_memory_stats *pool, int64_t request,
                       ct_growth growth);
// For when a plan has been made. Its recordings' garbage is collected if it `is_in_the_way`.
void ct_collect_after_plan(ct_collection_state *state, const ct_memory_stats *pool,
                           bool is_in_the_way);

// The host says how many objects a full collection would visit.
void ct_note_host_objects(int64_t count);

#endif
