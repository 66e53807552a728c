// The random generators of one kernel set, in the layout of core/philox.h.

enum { LANES = CT_PHILOX_LANES };

typedef struct {
  uint32_t word[4][LANES];
} philox_group;

#if CT_X86_VECTOR_BITS
// This is written in intrinsics, since compilers do not find the widening multiply. A counter lives
// in the low half of a 64-bit lane, which is all that the multiply reads, and the high halves may
// hold anything.
CT_INLINE void draw_group(philox_group *group, uint64_t key, uint64_t index) {
  enum { VECTORS = LANES / 4 };
  __m256i w[4][VECTORS];
#pragma GCC unroll 4
  for (int v = 0; v < VECTORS; v++) {
    // Even lanes in one vector and odd lanes in the next, to be interleaved at the end.
    w[0][v] = _mm256_add_epi64(_mm256_set1_epi64x((int64_t)index * LANES + v / 2 * 8 + v % 2),
                               _mm256_setr_epi64x(0, 2, 4, 6));
    w[1][v] = _mm256_srli_epi64(w[0][v], 32);
    w[2][v] = w[3][v] = _mm256_setzero_si256();
  }
#pragma GCC unroll 10
  for (uint32_t round = 0; round < CT_PHILOX_ROUNDS; round++) {
    __m256i key0 = _mm256_set1_epi32((int)((uint32_t)key + round * CT_PHILOX_KEY_STEP_0));
    __m256i key1 = _mm256_set1_epi32((int)((uint32_t)(key >> 32) + round * CT_PHILOX_KEY_STEP_1));
#pragma GCC unroll 4
    for (int v = 0; v < VECTORS; v++) {
      __m256i first = _mm256_mul_epu32(w[0][v], _mm256_set1_epi64x(CT_PHILOX_MULTIPLIER_0));
      __m256i second = _mm256_mul_epu32(w[2][v], _mm256_set1_epi64x(CT_PHILOX_MULTIPLIER_1));
      w[0][v] = _mm256_srli_epi64(second, 32) ^ (w[1][v] ^ key0);
      w[2][v] = _mm256_srli_epi64(first, 32) ^ (w[3][v] ^ key1);
      w[1][v] = second;
      w[3][v] = first;
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < 4 * VECTORS / 2; i++) {
    int word = i / 2, v = i % 2 * 2;
    __m256i lanes = _mm256_blend_epi32(w[word][v], _mm256_slli_epi64(w[word][v + 1], 32), 0xAA);
    memcpy(&group->word[word][4 * v], &lanes, sizeof lanes);
  }
}
#else
CT_INLINE void draw_group(philox_group *group, uint64_t key, uint64_t index) {
  for (int lane = 0; lane < LANES; lane++) {
    ct_philox_block block = ct_philox(key, index * LANES + (uint64_t)lane, 0);
    for (int word = 0; word < 4; word++)
      group->word[word][lane] = block.word[word];
  }
}
#endif

// Drawing several groups before converting any lets the conversions overlap.
enum { BATCH = 16 };

// Runs `body` for each lane `l` of each group, with its words in `w` and its elements at `to`.
#define GENERATOR(name, Element, body)                                                          \
  static void name(void *restrict out, const ct_draw *draw, uint64_t first, int64_t groups) {   \
    philox_group batch[BATCH];                                                                  \
    for (int64_t done = 0; done < groups; done += BATCH) {                                      \
      int64_t count = ct_min(BATCH, groups - done);                                             \
      for (int64_t g = 0; g < count; g++)                                                       \
        draw_group(&batch[g], draw->key, first + (uint64_t)(done + g));                         \
      for (int64_t g = 0; g < count; g++) {                                                     \
        Element *to = (Element *)((philox_group *)out + done + g);                              \
        for (int l = 0; l < LANES; l++) {                                                       \
          const uint32_t w[4] = {batch[g].word[0][l], batch[g].word[1][l], batch[g].word[2][l], \
                                 batch[g].word[3][l]};                                          \
          body(to + l, w, draw, ((first + (uint64_t)(done + g)) * 2 * LANES + (uint64_t)l));    \
        }                                                                                       \
      }                                                                                         \
    }                                                                                           \
  }

#define UNIFORM_F32(to, w, draw, index) ct_uniforms_f32(to, LANES, w)
#define UNIFORM_F64(to, w, draw, index) ct_uniforms_f64(to, LANES, w)
#define NORMAL_F32(to, w, draw, index) ct_normals_f32(to, LANES, w)
#define NORMAL_F64(to, w, draw, index) ct_normals_f64(to, LANES, w)
#define INTEGER(to, w, draw, index) \
  ct_integers(to, LANES, w, (draw)->key, (draw)->low, (draw)->range, index)

GENERATOR(uniform_f32, float, UNIFORM_F32)
GENERATOR(uniform_f64, double, UNIFORM_F64)
GENERATOR(normal_f32, float, NORMAL_F32)
GENERATOR(normal_f64, double, NORMAL_F64)
GENERATOR(integers, int64_t, INTEGER)
