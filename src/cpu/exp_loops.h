// exp() for AVX-512, which scales by a power of two in one instruction. The values are those of
// core/math_template.h, and a NaN passes through each step as it is. Other sets return false.
// A step that underflows is very slow, so lanes that give 0, as masked scores do, skip the last.

#if CT_X86_VECTOR_BITS == 512
#define EXP_STEP(a, b, c) X86(_mm512_fmadd)((a)-zero, b, (c)-zero)
#define EXP_LOOP(name, T, V, polynomial)                                                    \
  CT_INLINE V name##_vector(V x) {                                                          \
    const V zero = {0};                                                                     \
    x = X86(_mm512_min)(CT_EXP_HIGH - zero, X86(_mm512_max)(CT_EXP_LOW - zero, x));         \
    V k = EXP_STEP((T)CT_LOG2_E, x, CT_ROUNDER) - CT_ROUNDER;                               \
    V r = EXP_STEP(-CT_LN2_LOW, k, EXP_STEP(-CT_LN2_HIGH, k, x));                           \
    return X86(_mm512_maskz_scalef)(MASK_OF(_mm512_cmp)(x, CT_EXP_LOW - zero, _CMP_NLE_UQ), \
                                    EXP_STEP(polynomial(EXP_STEP, r), r * r, r) + 1, k);    \
  }                                                                                         \
  CT_INLINE bool name(T *out, const T *x, int n) {                                          \
    for (int lanes = 64 / sizeof(T); n >= lanes; n -= lanes, x += lanes, out += lanes)      \
      X86(_mm512_storeu)(out, name##_vector(X86(_mm512_loadu)(x)));                         \
    unsigned rest = (1u << n) - 1;                                                          \
    if (rest)                                                                               \
      X86(_mm512_mask_storeu)(out, rest, name##_vector(X86(_mm512_maskz_loadu)(rest, x)));  \
    return true;                                                                            \
  }
#else
#define EXP_LOOP(name, T, ...)                        \
  CT_INLINE bool name(void *out, const T *x, int n) { \
    (void)out, (void)x, (void)n;                      \
    return false;                                     \
  }
#endif

#define X86(name) name##_ps
#define MASK_OF(name) name##_ps_mask
#define PER_TYPE(for_float, for_double) (for_float)
EXP_LOOP(scaled_exp_f32, float, __m512, CT_EXP_f32)
#undef X86
#undef MASK_OF
#undef PER_TYPE

#define X86(name) name##_pd
#define MASK_OF(name) name##_pd_mask
#define PER_TYPE(for_float, for_double) (for_double)
EXP_LOOP(scaled_exp_f64, double, __m512d, CT_EXP_f64)
#undef X86
#undef MASK_OF
#undef PER_TYPE
#undef EXP_LOOP
#undef EXP_STEP
