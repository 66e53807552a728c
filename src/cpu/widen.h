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

// Adds 32 values to 32 lanes. False if this instruction set leaves that to ROW in
// cpu/reduce_loops.h.
CT_INLINE bool add_widened(double *lanes, const float *x) {
#if CT_X86_VECTOR_BITS
#pragma GCC unroll 8
  for (int j = 0; j < 32; j += CT_X86_VECTOR_BITS / 64)
    ADD_TO(lanes + j, WIDENED(x + j));
#endif
  (void)lanes, (void)x;
  return CT_X86_VECTOR_BITS > 0;
}

#undef WIDENED
#undef SUM
#undef ADD_TO
