// The inner step of a float32 sum. Compilers load whole vectors and shuffle them apart to widen
// them, which takes longer than the additions; half vectors widen as they are loaded. Sums are
// written as products with 1, since on some processors the adders also do the widening.

#if CT_X86_VECTOR_BITS == 512
#define WIDENED(x) _mm512_cvtps_pd(_mm256_loadu_ps(x))
#define SUM(a, b) _mm512_fmadd_pd(a, _mm512_set1_pd(1), b)
#define ADD_TO(lanes, v) _mm512_storeu_pd(lanes, SUM(_mm512_loadu_pd(lanes), v))
#elif CT_X86_VECTOR_BITS == 256
#define WIDENED(x) _mm256_cvtps_pd(_mm_loadu_ps(x))
#define SUM(a, b) _mm256_fmadd_pd(a, _mm256_set1_pd(1), b)
#define ADD_TO(lanes, v) _mm256_storeu_pd(lanes, SUM(_mm256_loadu_pd(lanes), v))
#endif

// Adds `n` values to as many lanes, where `n` is a constant. False if that is left to plain C, as
// it is unless they fill whole vectors.
CT_INLINE bool add_widened(double *lanes, const float *x, int n) {
#if CT_X86_VECTOR_BITS
  enum { LANES = CT_X86_VECTOR_BITS / 64 };
#pragma GCC unroll 8
  for (int j = 0; j + LANES <= n; j += LANES)
    ADD_TO(lanes + j, WIDENED(x + j));
  return n >= LANES;
#else
  (void)lanes, (void)x, (void)n;
  return false;
#endif
}

#undef WIDENED
#undef SUM
#undef ADD_TO
