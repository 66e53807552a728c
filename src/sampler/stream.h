// A chain's own random numbers: the blocks of Philox under its key, in order.
#ifndef CT_STREAM_H
#define CT_STREAM_H

#include <math.h>

#include "core/philox.h"

typedef struct {
  uint64_t key, counter;
} ct_random_stream;

// Turns 64 random bits into a uniform number strictly between 0 and 1.
static inline double ct_uniform_from(const uint32_t words[2]) {
  return ((double)(((uint64_t)words[0] << 32 | words[1]) >> 12) + 0.5) * 0x1p-52;
}

static inline double ct_next_uniform(ct_random_stream *stream) {
  return ct_uniform_from(ct_philox(stream->key, stream->counter++, 0).word);
}

// By Marsaglia's polar method.
static inline void ct_next_normals(ct_random_stream *stream, double *out, int64_t count) {
  for (int64_t i = 0; i < count;) {
    const ct_philox_block block = ct_philox(stream->key, stream->counter++, 0);
    const double a = 2 * ct_uniform_from(block.word) - 1,
                 b = 2 * ct_uniform_from(block.word + 2) - 1;
    const double square = a * a + b * b;
    if (square >= 1)
      continue;
    const double factor = sqrt(-2 * log(square) / square);
    out[i++] = a * factor;
    if (i < count)
      out[i++] = b * factor;
  }
}

#endif
