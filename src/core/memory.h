// Host memory for elements: a pool of freed blocks.
#ifndef CT_MEMORY_H
#define CT_MEMORY_H

#include "core/shape.h"

typedef struct {
  int64_t live_bytes, cached_bytes;
} ct_memory_stats;

// Aligned to 64 bytes above 1 KiB. May run the host's collector.
void *ct_memory_alloc(int64_t bytes);
void ct_memory_free(void *data);
// Whether the block had probably left the cache when it was given out.
bool ct_memory_is_cold(const void *data);

// Fails unless the system has `bytes` to spare, after a collection if need be. Linux grants more
// memory than it has and kills the process that touches it, so an allocation alone proves nothing.
bool ct_memory_check(int64_t bytes);

ct_memory_stats ct_memory_report(void);
// The bytes of all requests so far, by which the tests see how work grows.
int64_t ct_memory_requested(void);
void ct_memory_empty_cache(void);
// Call this when a plan has been made, which will need one block of `bytes` in place of the many
// that its recordings used. If that block is large, garbage is collected and the cache emptied.
void ct_memory_make_room(int64_t bytes);

// What the pools of all devices share.

// For messages: "1.5 MB".
ct_text ct_bytes_text(int64_t bytes);

enum { CT_SIZE_CLASSES = 8 * 64 };

// Rounds over 16 bytes up to one of eight sizes per power of two.
int64_t ct_round_to_class(int64_t bytes, int *size_class);

// A small object of the engine's own, for free(). If resizing fails, the object is as it was.
void *ct_object_resize(void *object, size_t bytes);

static inline void *ct_object_alloc(size_t bytes) {
  return ct_object_resize(NULL, bytes);
}

// Freed objects of one size. The host's collector frees them by the thousand, which is more than
// malloc() keeps at hand.
typedef struct {
  size_t bytes;
  int count;
  void *first;
} ct_recycler;

void *ct_recycler_take(ct_recycler *recycler);
void ct_recycler_put(ct_recycler *recycler, void *object);

#endif
