// The inner step of a float32 sum. Compilers load whole vectors and shuffle them apart to widen
// them, which takes longer than the additions; half vectors widen as they are loaded. Sums are
// written as products with 1, since on some processors the adders also do the widening.

#if CT_X86_VECTOR_BITS == 512
#define DOUBLES __m512d
#define PD(name) _mm512_##name##_pd
#define WIDENED(x) _mm512_cvtps_pd(_mm256_loadu_ps(x))
#elif CT_X86_VECTOR_BITS == 256
#define DOUBLES __m256d
#define PD(name) _mm256_##name##_pd
#define WIDENED(x) _mm256_cvtps_pd(_mm_loadu_ps(x))
#endif

// Adds `rows` rows of `n` values to as many totals. `n` is a constant, and at most 32. False if
// that is left to plain C, as it is unless they fill whole vectors.
CT_INLINE bool add_widened(double *totals, const float *x, int64_t rows, int64_t stride, int n) {
#if CT_X86_VECTOR_BITS
  enum { PER_VECTOR = CT_X86_VECTOR_BITS / 64 };
#define EACH_VECTOR _Pragma("GCC unroll 8") for (int64_t j = 0; j < n / PER_VECTOR; j++)
  DOUBLES sums[32 / PER_VECTOR];
  EACH_VECTOR sums[j] = PD(loadu)(totals + j * PER_VECTOR);
  for (; rows > 0; rows--, x += stride) {
    EACH_VECTOR sums[j] = PD(fmadd)(sums[j], PD(set1)(1), WIDENED(x + j * PER_VECTOR));
  }
  EACH_VECTOR PD(storeu)(totals + j * PER_VECTOR, sums[j]);
  return n >= PER_VECTOR;
#else
  (void)totals, (void)x, (void)rows, (void)stride, (void)n;
  return false;
#endif
}

#undef DOUBLES
#undef PD
#undef WIDENED
#undef EACH_VECTOR
