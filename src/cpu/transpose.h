// Copying a block of elements so that its columns become rows.
#ifndef CT_TRANSPOSE_H
#define CT_TRANSPOSE_H

#include "cpu/cache.h"

// A square of 16 bytes a side, for elements of 4 or 8 bytes. The pitches are in bytes.
CT_INLINE void ct_transpose_square(char *restrict to, int64_t to_pitch, const char *from,
                                   int64_t from_pitch, int size) {
#ifdef __SSE2__
  __m128i a = _mm_loadu_si128((const __m128i *)from);
  __m128i b = _mm_loadu_si128((const __m128i *)(from + from_pitch));
  if (size == 4) {
    __m128i c = _mm_loadu_si128((const __m128i *)(from + 2 * from_pitch));
    __m128i d = _mm_loadu_si128((const __m128i *)(from + 3 * from_pitch));
    __m128i high_ab = _mm_unpackhi_epi32(a, b), high_cd = _mm_unpackhi_epi32(c, d);
    _mm_storeu_si128((__m128i *)(to + 2 * to_pitch), _mm_unpacklo_epi64(high_ab, high_cd));
    _mm_storeu_si128((__m128i *)(to + 3 * to_pitch), _mm_unpackhi_epi64(high_ab, high_cd));
    a = _mm_unpacklo_epi32(a, b);
    b = _mm_unpacklo_epi32(c, d);
  }
  _mm_storeu_si128((__m128i *)to, _mm_unpacklo_epi64(a, b));
  _mm_storeu_si128((__m128i *)(to + to_pitch), _mm_unpackhi_epi64(a, b));
#else
  for (int i = 0; i < 16 / size; i++) {
    for (int j = 0; j < 16 / size; j++)
      memcpy(to + i * to_pitch + j * size, from + j * from_pitch + i * size, (size_t)size);
  }
#endif
}

// `from` has `columns` runs of one cache line's length, and `to` gets a row for each place in them.
// `columns` is a multiple of 4.
CT_INLINE void ct_transpose_lines(char *restrict to, int64_t to_pitch, const char *from,
                                  int64_t from_pitch, int64_t columns, int size) {
  const int side = 16 / size;
  for (int64_t j = 0; j < columns; j += side, to += 16, from += side * from_pitch) {
    for (int i = 0; i < side; i++)
      ct_prefetch(from, i * from_pitch + 2 * CT_CACHE_LINE, 1);
#pragma GCC unroll 4
    for (int i = 0; i < CT_CACHE_LINE / 16; i++)
      ct_transpose_square(to + i * side * to_pitch, to_pitch, from + 16 * i, from_pitch, size);
  }
}

#endif
