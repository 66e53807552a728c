// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): 128 random bits from a key and a counter.
//
// A draw is laid out in groups of CT_PHILOX_LANES counters, so that each word of the result fills
// a vector. With g the group and l the lane, the counter is (16 g + l, attempt) and
//   - word w (0 to 3) gives float32 element 64 g + 16 w + l;
//   - words 2 p and 2 p + 1 (p is 0 or 1) give 64-bit element 32 g + 16 p + l.
// Normals come in pairs, from elements 16 apart. `attempt` is 0 except where an integer is
// redrawn. Users' seeded results depend on this layout.
#ifndef CT_PHILOX_H
#define CT_PHILOX_H

#include "core/bits.h"

enum { CT_PHILOX_LANES = 16, CT_PHILOX_ROUNDS = 10 };

#define CT_PHILOX_MULTIPLIER_0 0xD2511F53u
#define CT_PHILOX_MULTIPLIER_1 0xCD9E8D57u
#define CT_PHILOX_KEY_STEP_0 0x9E3779B9u
#define CT_PHILOX_KEY_STEP_1 0xBB67AE85u

typedef struct {
  uint32_t word[4];
} ct_philox_block;

CT_INLINE ct_philox_block ct_philox(uint64_t key, uint64_t counter, uint32_t attempt) {
  uint32_t a = (uint32_t)counter, b = (uint32_t)(counter >> 32), c = attempt, d = 0;
  for (uint32_t round = 0; round < CT_PHILOX_ROUNDS; round++) {
    uint64_t first = (uint64_t)CT_PHILOX_MULTIPLIER_0 * a;
    uint64_t second = (uint64_t)CT_PHILOX_MULTIPLIER_1 * c;
    a = (uint32_t)(second >> 32) ^ b ^ ((uint32_t)key + round * CT_PHILOX_KEY_STEP_0);
    c = (uint32_t)(first >> 32) ^ d ^ ((uint32_t)(key >> 32) + round * CT_PHILOX_KEY_STEP_1);
    b = (uint32_t)second;
    d = (uint32_t)first;
  }
  ct_philox_block block = {{a, b, c, d}};
  return block;
}

// The bits of 64-bit element `index`.
CT_INLINE uint64_t ct_philox_bits(uint64_t key, uint64_t index, uint32_t attempt) {
  uint64_t group = index / CT_PHILOX_LANES / 2, pair = index / CT_PHILOX_LANES % 2;
  ct_philox_block block =
      ct_philox(key, group * CT_PHILOX_LANES + index % CT_PHILOX_LANES, attempt);
  return (uint64_t)block.word[2 * pair] << 32 | block.word[2 * pair + 1];
}

// Element `index` as an integer in [0, range), given its first bits. Bits from the incomplete last
// cycle of `range` values would favour small results, and are drawn again.
CT_INLINE uint64_t ct_philox_below(uint64_t bits, uint64_t range, uint64_t key, uint64_t index) {
  for (uint32_t attempt = 1; bits - bits % range > 0 - range; attempt++)
    bits = ct_philox_bits(key, index, attempt);
  return bits % range;
}

#endif
