#include "core/memory.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/collection.h"
#include "core/faults.h"
#include "core/launch.h"
#include "core/shape.h"
#include "core/system.h"

#define KIB ((int64_t)1 << 10)
#define MIB ((int64_t)1 << 20)

// Blocks up to UNPOOLED come from malloc() and go back to it. Larger ones are rounded up to one of
// eight sizes per power of two and pooled. From PAGED on they are whole pages from the system.
// Such a block can be cut up for smaller requests, and its parts join again as they are freed.
#define UNPOOLED KIB
#define PAGED (256 * KIB)
#define LARGEST_PAGE (64 * KIB)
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
  struct header *next, **link;   // in the list of its class, while it is cached
  struct header *before, *after; // its neighbours in the block that it was cut from
  int64_t bytes;
  int size_class;
  bool is_cold, is_cached;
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
static int64_t peak_bytes; // the most that the pool has held, live and cached

int64_t ct_round_to_class(int64_t bytes, int *size_class) {
  int shift = 0;
  while ((bytes - 1) >> shift >= 16)
    shift++;
  int64_t steps = ((bytes - 1) >> shift) + 1; // 9 to 16
  *size_class = 8 * shift + (int)steps - 9;
  return steps << shift;
}

static int64_t block_bytes(int64_t request, int *size_class) {
  int64_t bytes = request + (int64_t)sizeof(header) + ALIGNMENT;
  if (bytes > PAGED)
    bytes = ct_ceil_div(bytes, LARGEST_PAGE) * LARGEST_PAGE;
  return ct_round_to_class(bytes, size_class);
}

static int64_t capacity_of(const header *block) {
  return (const char *)block->base + block->bytes - (const char *)(block + 1);
}

static void link_neighbours(header *before, header *after) {
  if (before)
    before->after = after;
  if (after)
    after->before = before;
}

static void give_back(header *block) {
  link_neighbours(block->before, NULL);
  link_neighbours(NULL, block->after);
  ALLOW(block + 1, capacity_of(block));
  if (block->bytes >= PAGED)
    ct_pages_free(block->base, (size_t)block->bytes);
  else if (block->bytes <= (int64_t)tiny_blocks.bytes)
    ct_recycler_put(&tiny_blocks, block->base);
  else
    free(block->base);
}

// Caches a free block, in the largest size class that it can serve.
static void cache(header *block) {
  if (block->bytes >= PAGED && ct_round_to_class(block->bytes, &block->size_class) > block->bytes)
    block->size_class--;
  block->link = &classes[block->size_class].first;
  if ((block->next = *block->link))
    block->next->link = &block->next;
  *block->link = block;
  block->is_cached = true;
  stats.cached_bytes += block->bytes;
}

static header *uncache(header *block) {
  if ((*block->link = block->next))
    block->next->link = block->link;
  block->is_cached = false;
  stats.cached_bytes -= block->bytes;
  return block;
}

// Returns the smallest cached block that serves a request, or NULL. A block that is much larger is
// kept for larger requests.
static header *find_cached(int64_t bytes, int size_class) {
  enum { SIXTEEN_TIMES = 4 * 8 };
  const int last =
      (int)ct_min(size_class + (bytes >= PAGED ? SIXTEEN_TIMES : 0), CT_SIZE_CLASSES - 1);
  while (size_class < last && !classes[size_class].first)
    size_class++;
  return classes[size_class].first;
}

// Takes the start of a cached block. The rest stays in the cache as a block of its own, if it is
// large enough to be whole pages.
static header *take_part(header *block, int64_t bytes) {
  classes[block->size_class].last_used = clock_ticks;
  uncache(block);
  if (block->bytes - bytes < PAGED)
    return block;
  header *rest = (header *)((char *)block + bytes);
  ALLOW(rest, sizeof *rest);
  *rest = (header){.base = (char *)block->base + bytes,
                   .bytes = block->bytes - bytes,
                   .taken_at = block->taken_at};
  block->bytes = bytes;
  link_neighbours(rest, block->after);
  link_neighbours(block, rest);
  cache(rest);
  return block;
}

static header *join(header *block, header *after) {
  block->bytes += after->bytes;
  link_neighbours(block, after->after);
  FORBID(after, sizeof *after);
  return block;
}

static header *join_cached_neighbours(header *block) {
  if (block->after && block->after->is_cached)
    join(block, uncache(block->after));
  return block->before && block->before->is_cached ? join(uncache(block->before), block) : block;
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
      give_back(uncache(classes[oldest].first));
  }
}

static int64_t cache_limit(void) {
  return ct_min(1024 * MIB, ct_system_memory() / 8);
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

static bool would_raise_peak(int64_t request) {
  return stats.live_bytes + stats.cached_bytes + request > ct_max(peak_bytes, 4 * WORTHWHILE);
}

// Fresh pages are slow, so work that is compiled again and again must not give back its blocks each
// time. It does so only when it needs twice as much as it did the last time.
void ct_memory_make_room(int64_t bytes) {
  static int64_t last_needed;
  int size_class;
  bytes = block_bytes(bytes, &size_class);
  const int64_t needed = stats.live_bytes + stats.cached_bytes + bytes;
  const bool lacks_room = bytes >= WORTHWHILE && !find_cached(bytes, size_class) &&
                          would_raise_peak(bytes) && needed > 2 * last_needed;
  ct_collect_after_plan(&collection, &stats, lacks_room);
  if (lacks_room) {
    last_needed = needed;
    ct_memory_empty_cache();
  }
}

static ct_growth growth_for(int64_t bytes, int size_class) {
  if (find_cached(bytes, size_class))
    return CT_FITS;
  bool is_recorded = ct_active_recorder && bytes >= PAGED;
  return is_recorded && would_raise_peak(bytes) ? CT_SETS_PLANS_PEAK : CT_GROWS;
}

static header *pooled_block(int64_t request) {
  int size_class;
  int64_t bytes = block_bytes(request, &size_class);
  classes[size_class].last_used = ++clock_ticks;
  ct_collect_before(&collection, &stats, bytes, growth_for(bytes, size_class));
  if (growth_for(bytes, size_class) == CT_SETS_PLANS_PEAK)
    // Blocks of other sizes are given back in exchange.
    trim_cache(ct_max(stats.cached_bytes - bytes, 0));
  header *block = find_cached(bytes, size_class);
  if (block)
    return take_part(block, bytes);
  if (!ct_memory_check(bytes))
    return NULL;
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
  cache(join_cached_neighbours(block));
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
