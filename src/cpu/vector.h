// Vectors of BITS bits with floats of SIZE bytes, and all that differs between instruction sets.
// The includer defines those two. OWN() makes a name of this pair's own.

#define JOINED_(name, bits, size) name##_##bits##_##size
#define JOINED(name, bits, size) JOINED_(name, bits, size)
#define OWN(name) JOINED(name, BITS, SIZE)

#undef T
#undef X86
#undef PICKS_LANES
#undef INTEGER
#undef LOW_LANES
#undef HIGH_LANES
#undef EVEN_LANES
#undef ODD_LANES
#undef EACH_LANE

#define LANES (BITS / 8 / SIZE)
#define vec OWN(vec)
#define UNROLLED _Pragma("GCC unroll 16")

// clang-format off
#if SIZE == 4
#define T float
#define INTEGER int32_t
#define X86(name) name##_ps
#else
#define T double
#define INTEGER int64_t
#define X86(name) name##_pd
#endif

#if LANES == 2
#define LOW_LANES 0, 2
#define HIGH_LANES 1, 3
#define EVEN_LANES 0, 2
#define ODD_LANES 1, 3
#elif LANES == 4
#define LOW_LANES 0, 4, 1, 5
#define HIGH_LANES 2, 6, 3, 7
#define EVEN_LANES 0, 2, 4, 6
#define ODD_LANES 1, 3, 5, 7
#elif LANES == 8
#define LOW_LANES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_LANES 4, 12, 5, 13, 6, 14, 7, 15
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15
#else
#define LOW_LANES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_LANES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#endif

#define FOUR_LANES(f, i, half) f(i, half), f((i) + 1, half), f((i) + 2, half), f((i) + 3, half)
#if LANES == 2
#define EACH_LANE(f, half) f(0, half), f(1, half)
#elif LANES == 4
#define EACH_LANE(f, half) FOUR_LANES(f, 0, half)
#elif LANES == 8
#define EACH_LANE(f, half) FOUR_LANES(f, 0, half), FOUR_LANES(f, 4, half)
#else
#define EACH_LANE(f, half) \
  FOUR_LANES(f, 0, half), FOUR_LANES(f, 4, half), FOUR_LANES(f, 8, half), FOUR_LANES(f, 12, half)
#endif
// clang-format on

typedef T vec __attribute__((vector_size(BITS / 8)));
typedef INTEGER OWN(integers) __attribute__((vector_size(BITS / 8)));

#ifdef __clang__
#define SHUFFLED(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLED(a, b, ...) __builtin_shuffle(a, b, (OWN(integers)){__VA_ARGS__})
#endif

// The first halves of two vectors, lane by lane in turn; and their second halves.
#define ZIPPED_LOW(a, b) SHUFFLED(a, b, LOW_LANES)
#define ZIPPED_HIGH(a, b) SHUFFLED(a, b, HIGH_LANES)

// A vector is made of blocks of 16 bytes, with BLOCK lanes each. One instruction zips the first or
// the second halves of each block, and one takes the even or the odd blocks of two vectors.
#define BLOCK (16 / SIZE)
#define ZIP_PLACE(i, half) \
  ((i) % 2 * LANES + (i) / BLOCK * BLOCK + ((i) % BLOCK + (half)*BLOCK) / 2)
#define BLOCK_PLACE(i, half) (((i) / BLOCK * 2 + (half)) * BLOCK + (i) % BLOCK)
#define ZIPPED_IN_BLOCKS(a, b, half) SHUFFLED(a, b, EACH_LANE(ZIP_PLACE, half))
#define EVERY_OTHER_BLOCK(a, b, half) SHUFFLED(a, b, EACH_LANE(BLOCK_PLACE, half))

CT_INLINE vec OWN(load)(const T *from) {
  vec x;
  memcpy(&x, from, sizeof x);
  return x;
}

CT_INLINE void OWN(store)(T *to, vec x) {
  memcpy(to, &x, sizeof x);
}

CT_INLINE vec OWN(repeated)(T x) {
  return x - (vec){0};
}

CT_INLINE vec OWN(mul_add)(vec a, vec b, vec c) {
#if BITS == 512
  return X86(_mm512_fmadd)(a, b, c);
#elif BITS == 256
  return X86(_mm256_fmadd)(a, b, c);
#elif defined(__aarch64__) && SIZE == 4
  return vfmaq_f32(c, a, b);
#elif defined(__aarch64__)
  return vfmaq_f64(c, a, b);
#else
  return a * b + c;
#endif
}

// `b` where either is NaN.
CT_INLINE vec OWN(larger)(vec a, vec b) {
#if BITS == 512
  return X86(_mm512_max)(a, b);
#else
  OWN(integers) is_larger = (OWN(integers))(a > b);
  return (vec)((is_larger & (OWN(integers))a) | (~is_larger & (OWN(integers))b));
#endif
}

// The first `count` lanes, from 1 to all. The others are zeros, and their memory is not touched.
CT_INLINE vec OWN(load_part)(const T *from, int count) {
#if BITS == 512
  return X86(_mm512_maskz_loadu)((1u << count) - 1, from);
#elif BITS == 256
  OWN(integers) places;
  UNROLLED for (int i = 0; i < LANES; i++) places[i] = i;
  return X86(_mm256_maskload)(from, (__m256i)(places < count));
#else
  vec x = {from[0]};
  UNROLLED for (int i = 1; i < LANES; i++) x[i] = i < count ? from[i] : 0;
  return x;
#endif
}

CT_INLINE void OWN(store_part)(T *to, vec x, int count) {
#if BITS == 512
  X86(_mm512_mask_storeu)(to, (1u << count) - 1, x);
#else
  // AVX2's masked store takes some processors forty cycles.
  const char *from = (const char *)&x;
  UNROLLED for (int part = LANES; part > 0; part /= 2) {
    if (count & part) {
      memcpy(to, from, (size_t)part * SIZE);
      to += part;
      from += part * SIZE;
    }
  }
#endif
}

#if BITS == 512 || (BITS == 256 && SIZE == 4)
#define PICKS_LANES 1
#else
#define PICKS_LANES 0
#endif

// Lane i of the result is lane `places[i]` of `x`. It is one instruction if PICKS_LANES.
CT_INLINE vec OWN(picked)(vec x, OWN(integers) places) {
#if BITS == 512
  return X86(_mm512_permutexvar)((__m512i)places, x);
#elif PICKS_LANES
  return _mm256_permutevar8x32_ps(x, (__m256i)places);
#else
  vec y;
  for (int i = 0; i < LANES; i++)
    y[i] = x[places[i]];
  return y;
#endif
}

// Half floats. Their NA becomes some NaN.
CT_INLINE vec OWN(load_halves)(const uint16_t *from, ct_dtype dtype) {
#if SIZE == 4 && BITS == 512
  __m256i bits = _mm256_loadu_si256((const __m256i *)from);
  return dtype == CT_FLOAT16 ? _mm512_cvtph_ps(bits)
                             : (__m512)_mm512_slli_epi32(_mm512_cvtepu16_epi32(bits), 16);
#elif SIZE == 4 && BITS == 256
  __m128i bits = _mm_loadu_si128((const __m128i *)from);
  return dtype == CT_FLOAT16 ? _mm256_cvtph_ps(bits)
                             : (__m256)_mm256_slli_epi32(_mm256_cvtepu16_epi32(bits), 16);
#else
  T values[LANES];
  for (int i = 0; i < LANES; i++)
    values[i] =
        dtype == CT_FLOAT16 ? ct_half_to_float(from[i]) : ct_from_bits_f32((uint32_t)from[i] << 16);
  return OWN(load)(values);
#endif
}
