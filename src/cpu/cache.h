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

// Results of this many bytes would leave the cache before anything reads them.
#define CT_STREAM_FROM ((int64_t)16 << 20)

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
  size_t head = -(uintptr_t)to % CT_CACHE_LINE;
  if (bytes >= head + CT_CACHE_LINE) {
    memcpy(to, from, head);
    for (to += head, from += head, bytes -= head; bytes >= CT_CACHE_LINE; bytes -= CT_CACHE_LINE) {
#pragma GCC unroll 4
      for (int i = 0; i < 4; i++, to += 16, from += 16)
        _mm_stream_si128((__m128i *)to, _mm_loadu_si128((const __m128i *)from));
    }
  }
#endif
  memcpy(to, from, bytes);
}

CT_INLINE void ct_stream_end(void) {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

#endif
