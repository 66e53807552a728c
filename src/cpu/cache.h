// Hints for memory that is not in cache. A loop that alternates between waiting for memory and
// computing takes the sum of both times; with these it takes about the longer one.
#ifndef CT_CACHE_H
#define CT_CACHE_H

#include <string.h>

#include "core/bits.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { CT_CACHE_LINE = 64 };

// The range need not be valid memory.
CT_INLINE void ct_prefetch(const void *start, int64_t skipped, int64_t bytes) {
#ifdef __GNUC__
#pragma GCC unroll 8
  for (int64_t at = skipped; at < skipped + bytes; at += CT_CACHE_LINE)
    __builtin_prefetch((const void *)((uintptr_t)start + (uintptr_t)at), 0, 3); // NOLINT
#endif
  (void)start, (void)skipped, (void)bytes;
}

// Copies without reading the destination into cache first. ct_stream_end() must follow before
// another thread reads it.
CT_INLINE void ct_stream(void *destination, const void *source, size_t bytes) {
  char *to = destination;
  const char *from = source;
#ifdef __SSE2__
  // A cache line must not get both streamed and ordinary writes. If the address and the size are
  // whole vectors, a part of a line may be streamed, since the neighbouring call streams the rest.
  size_t unit = ((uintptr_t)to | bytes) % 16 == 0 ? 16 : CT_CACHE_LINE,
         head = -(uintptr_t)to & (unit - 1);
  if (bytes >= head + unit) {
    if (head > 0)
      memcpy(to, from, head);
    const char *end = to + head + ((bytes - head) & -unit);
    bytes -= (size_t)(end - to);
#pragma GCC unroll 4
    for (to += head, from += head; to < end; to += 16, from += 16)
      _mm_stream_si128((__m128i *)to, _mm_loadu_si128((const __m128i *)from));
  }
#endif
  if (bytes > 0)
    memcpy(to, from, bytes);
}

CT_INLINE void ct_stream_end(void) {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

#endif
