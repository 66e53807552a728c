// Conversions between float formats, without branches so that loops over them vectorise.
//
// R's NA is a NaN whose payload is 1954. A hardware conversion keeps the high payload bits and
// would drop it, so each format has its own NA, a quiet NaN that ends in 1954, and conversions
// map one to the other. Arithmetic hands a NaN operand's payload on to its result.
#ifndef CT_BITS_H
#define CT_BITS_H

#include <stdbool.h>
#include <stdint.h>

#if defined(CT_INLINE)
// CUDA kernels, which are C++, bring their own.
#elif defined(__GNUC__)
#define CT_INLINE static inline __attribute__((always_inline, unused))
#else
#define CT_INLINE static inline
#endif

#define CT_NA_PAYLOAD 1954u
#define CT_NA_F16 0x7FA2u // of bfloat16 too
#define CT_NA_F32 0x7FC007A2u
#define CT_NA_F64 0x7FF80000000007A2u

typedef union {
  float value;
  uint32_t bits;
} ct_pun_f32;

typedef union {
  double value;
  uint64_t bits;
} ct_pun_f64;

CT_INLINE uint32_t ct_bits_f32(float value) {
  ct_pun_f32 pun;
  pun.value = value;
  return pun.bits;
}

CT_INLINE uint64_t ct_bits_f64(double value) {
  ct_pun_f64 pun;
  pun.value = value;
  return pun.bits;
}

CT_INLINE float ct_from_bits_f32(uint32_t bits) {
  ct_pun_f32 pun;
  pun.bits = bits;
  return pun.value;
}

CT_INLINE double ct_from_bits_f64(uint64_t bits) {
  ct_pun_f64 pun;
  pun.bits = bits;
  return pun.value;
}

CT_INLINE bool ct_is_na_f32(float x) {
  return (ct_bits_f32(x) & 0x7FFFFFFFu) == CT_NA_F32;
}

CT_INLINE bool ct_is_na_f64(double x) {
  return (x != x) & ((ct_bits_f64(x) & 0xFFFFFFFFu) == CT_NA_PAYLOAD);
}

CT_INLINE double ct_widen(float x) {
  double wide = x;
  return ct_is_na_f32(x) ? ct_from_bits_f64(CT_NA_F64) : wide;
}

CT_INLINE float ct_narrow(double x) {
  float narrow = (float)x;
  bool has_payload = (uint32_t)ct_bits_f64(x) == CT_NA_PAYLOAD;
  return ((narrow != narrow) & has_payload) ? ct_from_bits_f32(CT_NA_F32) : narrow;
}

CT_INLINE float ct_half_to_float(uint16_t half) {
  uint32_t magnitude = half & 0x7FFFu;
  uint32_t normal = (magnitude << 13) + ((127u - 15u) << 23);
  uint32_t subnormal = ct_bits_f32((float)(int32_t)magnitude * 0x1p-24f);
  uint32_t bits = magnitude < 0x0400u ? subnormal : normal;
  bits = magnitude >= 0x7C00u ? (magnitude << 13) | 0x7F800000u : bits;
  bits = magnitude == CT_NA_F16 ? CT_NA_F32 : bits;
  return ct_from_bits_f32(bits | (uint32_t)(half & 0x8000u) << 16);
}

// Rounds to nearest, ties to even.
CT_INLINE uint16_t ct_float_to_half(float x) {
  uint32_t magnitude = ct_bits_f32(x) & 0x7FFFFFFFu;
  // The spacing of floats above 0.5 is that of subnormal halves, so the addition rounds.
  uint32_t subnormal = ct_bits_f32(ct_from_bits_f32(magnitude) + 0.5f) - ct_bits_f32(0.5f);
  uint32_t rounded = magnitude + 0xFFFu + ((magnitude >> 13) & 1u);
  uint32_t normal = (rounded - ((127u - 15u) << 23)) >> 13;
  uint32_t half = magnitude < ct_bits_f32(0x1p-14f) ? subnormal : normal;
  half = magnitude >= ct_bits_f32(65520.0f) ? 0x7C00u : half;
  half = magnitude > 0x7F800000u ? 0x7E00u : half;
  half = magnitude == CT_NA_F32 ? CT_NA_F16 : half;
  return (uint16_t)(half | ((ct_bits_f32(x) >> 16) & 0x8000u));
}

CT_INLINE float ct_bfloat_to_float(uint16_t half) {
  uint32_t bits = (uint32_t)half << 16;
  return ct_from_bits_f32((half & 0x7FFFu) == CT_NA_F16 ? CT_NA_F32 : bits);
}

// Rounds to nearest, ties to even.
CT_INLINE uint16_t ct_float_to_bfloat(float x) {
  uint32_t bits = ct_bits_f32(x), half = (bits + 0x7FFFu + ((bits >> 16) & 1u)) >> 16;
  half = (bits & 0x7FFFFFFFu) > 0x7F800000u ? 0x7FC0u : half;
  return (uint16_t)(ct_is_na_f32(x) ? CT_NA_F16 : half);
}

// Unsigned keys in the order of the values. -0 has the key of 0, and every NaN the highest.
CT_INLINE uint32_t ct_key_f32(float x) {
  uint32_t bits = ct_bits_f32(x + 0.0f);
  return x != x ? 0xFFFFFFFFu : bits ^ ((0 - (bits >> 31)) | 0x80000000u);
}

CT_INLINE uint64_t ct_key_f64(double x) {
  uint64_t bits = ct_bits_f64(x + 0.0);
  return x != x ? ~(uint64_t)0 : bits ^ ((0 - (bits >> 63)) | (uint64_t)1 << 63);
}

CT_INLINE uint64_t ct_key_i64(int64_t x) {
  return (uint64_t)x ^ (uint64_t)1 << 63;
}

// C leaves an out-of-range conversion undefined. Here it gives the lowest integer.
CT_INLINE int64_t ct_double_to_int64(double x) {
  return (int64_t)(((x >= -0x1p63) & (x < 0x1p63)) ? x : -0x1p63);
}

CT_INLINE int32_t ct_double_to_int32(double x) {
  return (int32_t)(((x >= -0x1p31) & (x < 0x1p31)) ? x : -0x1p31);
}

// The product and the quotient of the chain rule, in which a factor of zero decides.
#define CT_CHAIN_MUL(a, b) ((((a) == 0) | ((b) == 0)) ? 0 : (a) * (b))
#define CT_CHAIN_DIV(a, b) ((((a) == 0) | ((b) == INFINITY) | ((b) == -INFINITY)) ? 0 : (a) / (b))

#endif
