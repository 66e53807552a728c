#include "core/memory.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/expr.h"
#include "core/faults.h"
#include "core/launch.h"
#include "core/shape.h"
#include "core/system.h"

#define KIB ((int64_t)1 << 10)
#define MIB ((int64_t)1 << 20)

// Blocks up to UNPOOLED come from malloc() and go back to it. Larger ones are rounded up to one of
// eight sizes per power of two and pooled. From PAGED on they are whole pages from the system.
#define UNPOOLED KIB
#define PAGED (256 * KIB)
// Requests below this size are not worth a question to the system.
#define UNCHECKED (64 * MIB)
// Fewer bytes than this are not worth a collection.
#define WORTHWHILE (16 * MIB)
// After this many bytes of other requests, a block has left the processor's cache.
#define CACHE ((uint64_t)(16 * MIB))
enum { ALIGNMENT = 64, TINY = 64 };
// The size class of a block that was taken while the engine was shared, and is not counted.
enum { UNCOUNTED = -2 };

// AddressSanitizer is told which bytes of the pool are in use, and small objects are not reused.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define FORBID(start, bytes) __asan_poison_memory_region(start, (size_t)(bytes))
#define ALLOW(start, bytes) __asan_unpoison_memory_region(start, (size_t)(bytes))
enum { RECYCLED = 0 };
#else
#define FORBID(start, bytes) ((void)(start), (void)(bytes))
#define ALLOW FORBID
enum { RECYCLED = 1 << 16 };
#endif

// Stands just before a block's data.
typedef struct header {
  _Alignas(16) void *base;
  struct header *next;
  int64_t bytes;
  int size_class;
  bool is_cold;
  uint64_t taken_at; // by the count of requested bytes
} header;

static struct {
  header *first;
  uint64_t last_used;
} classes[CT_SIZE_CLASSES];

static ct_recycler tiny_blocks = {.bytes = sizeof(header) + TINY};
static ct_memory_stats stats;
static uint64_t clock_ticks, requested;
static ct_collection_state collection;
static int64_t young_huge_bytes; // see collect_before()
static int64_t peak_bytes;       // the most that the pool has held, live and cached

int64_t ct_round_to_class(int64_t bytes, int *size_class) {
  int shift = 0;
  while ((bytes - 1) >> shift >= 16)
    shift++;
  int64_t steps = ((bytes - 1) >> shift) + 1; // 9 to 16
  *size_class = 8 * shift + (int)steps - 9;
  return steps << shift;
}

static int64_t block_bytes(int64_t request, int *size_class) {
  return ct_round_to_class(request + (int64_t)sizeof(header) + ALIGNMENT, size_class);
}

static int64_t capacity_of(const header *block) {
  return (const char *)block->base + block->bytes - (const char *)(block + 1);
}

static void give_back(header *block) {
  ALLOW(block + 1, capacity_of(block));
  if (block->bytes >= PAGED)
    ct_pages_free(block->base, (size_t)block->bytes);
  else if (block->bytes <= (int64_t)tiny_blocks.bytes)
    ct_recycler_put(&tiny_blocks, block->base);
  else
    free(block->base);
}

static header *take_cached(int size_class) {
  header *block = classes[size_class].first;
  if (block) {
    classes[size_class].first = block->next;
    stats.cached_bytes -= block->bytes;
  }
  return block;
}

// Gives back blocks, from the sizes asked for longest ago, until at most `limit` bytes are cached.
static void trim_cache(int64_t limit) {
  while (stats.cached_bytes > limit) {
    int oldest = -1;
    for (int c = 0; c < CT_SIZE_CLASSES; c++) {
      if (classes[c].first && (oldest < 0 || classes[c].last_used < classes[oldest].last_used))
        oldest = c;
    }
    while (classes[oldest].first && stats.cached_bytes > limit)
      give_back(take_cached(oldest));
  }
}

static int64_t cache_limit(void) {
  return ct_min(1024 * MIB, ct_system_memory() / 8);
}

void ct_collect(ct_collection_state *state, const ct_memory_stats *pool, bool full) {
  ct_host_collect(full);
  ct_settle_hoarding();
  state->floor_minor = pool->live_bytes;
  if (full)
    state->floor_full = pool->live_bytes;
}

void ct_note_free(ct_collection_state *state, const ct_memory_stats *pool) {
  state->floor_minor = ct_min(state->floor_minor, pool->live_bytes);
  state->floor_full = ct_min(state->floor_full, pool->live_bytes);
}

// A minor collection takes about a millisecond and a full one fifty times that. Minor ones start
// once the bytes allocated since the last would repay the cost. They promote the results that are
// in use at that moment, which only a full collection frees, so those have a budget of their own.
void ct_collect_if_due(ct_collection_state *state, const ct_memory_stats *pool, int64_t request,
                       int64_t scale) {
  int64_t minor_budget = ct_max(2 * scale, ct_min(48 * request, 8 * scale));
  if (pool->live_bytes - state->floor_minor < ct_max(minor_budget, state->floor_minor / 8))
    return;
  ct_collect(state, pool, false);
  if (pool->live_bytes - state->floor_full > ct_max(10 * scale, state->floor_full / 2))
    ct_collect(state, pool, true);
}

static bool has_room(int64_t bytes) {
  return stats.live_bytes + stats.cached_bytes + bytes <= ct_system_memory() &&
         bytes + UNCHECKED <= ct_system_memory_available();
}

static void reclaim(void) {
  ct_collect(&collection, &stats, true);
  ct_memory_empty_cache();
}

ct_text ct_bytes_text(int64_t bytes) {
  static const char *const units[] = {"bytes", "kB", "MB", "GB"};
  ct_text result;
  double size = (double)bytes;
  int unit = 0;
  for (; unit < 3 && size >= 1000; unit++)
    size /= 1000;
  snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, size, units[unit]);
  return result;
}

static bool fail_to_allocate(int64_t bytes) {
  return CT_FAIL(CT_ERROR_MEMORY,
                 "Cannot allocate %s: tensors hold %s and the system has %s to spare.\nRemove "
                 "tensors you no longer need, or use a smaller size or dtype.",
                 ct_bytes_text(bytes).text, ct_bytes_text(stats.live_bytes).text,
                 ct_bytes_text(ct_system_memory_available()).text);
}

bool ct_memory_check(int64_t bytes) {
  if (bytes < UNCHECKED || has_room(bytes))
    return true;
  if (bytes <= ct_system_memory() && !ct_engine_is_shared)
    reclaim();
  return has_room(bytes) || fail_to_allocate(bytes);
}

static header *new_block(int64_t bytes, int size_class) {
  char *base = bytes >= PAGED                        ? ct_pages_alloc((size_t)bytes)
               : bytes <= (int64_t)tiny_blocks.bytes ? ct_recycler_take(&tiny_blocks)
                                                     : malloc((size_t)bytes);
  if (!base)
    return NULL;
  char *data = base + sizeof(header);
  if (size_class >= 0)
    data += (ALIGNMENT - (uintptr_t)data % ALIGNMENT) % ALIGNMENT;
  header *block = (header *)data - 1;
  *block = (header){.base = base, .bytes = bytes, .size_class = size_class};
  return block;
}

// A huge block is enough by itself to make a collection due. If the next small request started
// that, the block would still be in use and be promoted, and only a full collection could free it.
// So the huge blocks since the last collection count only when another is asked for.
static void collect_before(int64_t request) {
  const int64_t scale = ct_min(32 * MIB, ct_system_memory() / 128), huge = 2 * scale;
  if (request >= huge || stats.live_bytes - collection.floor_minor - young_huge_bytes >= huge)
    ct_collect_if_due(&collection, &stats, request, scale);
  young_huge_bytes = ct_min(young_huge_bytes, stats.live_bytes - collection.floor_minor);
  young_huge_bytes += request >= huge ? request : 0;
}

// Collects before that is due, unless such collections have used up their allowance of time. That
// is renewed by a share of all other work, so code that compiles again and again stays fast.
static bool collect_early(bool full) {
  enum { MOST_NANOSECONDS = 750000000, SHARE = 64 };
  static int64_t allowance = MOST_NANOSECONDS, last_ended;
  const int64_t start = ct_thread_nanoseconds();
  allowance = ct_min(allowance + ct_max(start - last_ended, 0) / SHARE, MOST_NANOSECONDS);
  last_ended = start;
  if (allowance <= 0)
    return false;
  ct_collect(&collection, &stats, full);
  last_ended = ct_thread_nanoseconds();
  allowance -= last_ended - start;
  return true;
}

static bool would_raise_peak(int64_t request) {
  return stats.live_bytes + stats.cached_bytes + request > ct_max(peak_bytes, 4 * WORTHWHILE);
}

// A call that is recorded runs only twice, but stores every result, and would set the peak for
// the plan that follows. So the pool passes its peak only after a collection, and gives back blocks
// of other sizes in exchange.
static void spare_growth(int64_t request, int size_class) {
  const int64_t budget = ct_max(WORTHWHILE, collection.floor_full / 8);
  if (stats.live_bytes - collection.floor_minor - young_huge_bytes >= budget) {
    if (!collect_early(false))
      return;
    // A full collection can wait a little if the minor one has freed a block of this size.
    const int64_t promoted = stats.live_bytes - collection.floor_full;
    if (promoted >= ct_max((classes[size_class].first ? 3 : 2) * budget, 3 * request))
      collect_early(true);
  }
  if (!classes[size_class].first)
    trim_cache(ct_max(stats.cached_bytes - request, 0));
}

void ct_memory_make_room(int64_t bytes) {
  int size_class;
  if (bytes < WORTHWHILE)
    return;
  bytes = block_bytes(bytes, &size_class);
  if (!classes[size_class].first && would_raise_peak(bytes) && collect_early(true))
    ct_memory_empty_cache();
}

static header *pooled_block(int64_t request) {
  int size_class;
  int64_t bytes = block_bytes(request, &size_class);
  classes[size_class].last_used = ++clock_ticks;
  collect_before(bytes);
  if (ct_active_recorder && bytes >= PAGED && !classes[size_class].first && would_raise_peak(bytes))
    spare_growth(bytes, size_class);
  header *block = take_cached(size_class);
  if (block || !ct_memory_check(bytes))
    return block;
  trim_cache(ct_max(cache_limit() - bytes, 0));
  block = new_block(bytes, size_class);
  if (!block) {
    reclaim();
    block = new_block(bytes, size_class);
  }
  if (!block)
    fail_to_allocate(bytes);
  return block;
}

static void *allocate_uncounted(int64_t bytes) {
  char *base = ct_memory_check(bytes) ? malloc((size_t)bytes + sizeof(header) + ALIGNMENT) : NULL;
  if (!base) {
    fail_to_allocate(bytes);
    return NULL;
  }
  char *data = base + sizeof(header);
  data += (ALIGNMENT - (uintptr_t)data % ALIGNMENT) % ALIGNMENT;
  ((header *)data)[-1] = (header){.base = base, .size_class = UNCOUNTED};
  return data;
}

void *ct_memory_alloc(int64_t bytes) {
  if (ct_engine_is_shared)
    return allocate_uncounted(bytes);
  header *block = NULL;
  if (ct_fault_is_due(CT_FAULT_MEMORY))
    fail_to_allocate(bytes);
  else if (bytes > UNPOOLED)
    block = pooled_block(bytes);
  else if (!(block = new_block(bytes + (int64_t)sizeof(header), -1)))
    fail_to_allocate(bytes);
  if (!block)
    return NULL;
  block->is_cold = block->taken_at > 0 && requested - block->taken_at > CACHE;
  block->taken_at = requested += (uint64_t)bytes;
  stats.live_bytes += block->bytes;
  peak_bytes = ct_max(peak_bytes, stats.live_bytes + stats.cached_bytes);
  FORBID(block + 1, capacity_of(block));
  ALLOW(block + 1, bytes);
  return block + 1;
}

void ct_memory_free(void *data) {
  header *block = (header *)data - 1;
  if (block->size_class == UNCOUNTED) {
    free(block->base);
    return;
  }
  stats.live_bytes -= block->bytes;
  FORBID(data, capacity_of(block));
  ct_note_free(&collection, &stats);
  if (block->size_class < 0 || block->bytes > cache_limit()) {
    give_back(block);
    return;
  }
  block->next = classes[block->size_class].first;
  classes[block->size_class].first = block;
  stats.cached_bytes += block->bytes;
  trim_cache(cache_limit());
}

bool ct_memory_is_cold(const void *data) {
  return ((const header *)data - 1)->is_cold;
}

ct_memory_stats ct_memory_report(void) {
  return stats;
}

int64_t ct_memory_requested(void) {
  return (int64_t)(requested & INT64_MAX);
}

void ct_memory_empty_cache(void) {
  trim_cache(0);
}

void *ct_object_resize(void *object, size_t bytes) {
  object = ct_fault_is_due(CT_FAULT_MEMORY) ? NULL : realloc(object, bytes);
  return object ? object : CT_FAIL_NULL(CT_ERROR_MEMORY, "Out of memory.");
}

void *ct_recycler_take(ct_recycler *recycler) {
  void *object = recycler->first;
  if (!object || ct_engine_is_shared || ct_fault_countdowns[CT_FAULT_MEMORY] > 0)
    return ct_object_alloc(recycler->bytes);
  recycler->first = *(void **)object;
  recycler->count--;
  // The next one was freed long ago, and has left the cache.
  for (size_t at = 0; recycler->first && at < recycler->bytes; at += 64)
    __builtin_prefetch((char *)recycler->first + at, 1);
  return object;
}

void ct_recycler_put(ct_recycler *recycler, void *object) {
  if (recycler->count == RECYCLED || ct_engine_is_shared) {
    free(object);
    return;
  }
  *(void **)object = recycler->first;
  recycler->first = object;
  recycler->count++;
}
