// The random values that the four words `w` of one Philox counter give, on every device. They are
// written `step` elements apart. The includer defines CT_HAS_FMA.
#ifndef CT_DRAWS_H
#define CT_DRAWS_H

#include "core/formulas.h"
#include "core/philox.h"

// In [0, 1), from the top 24 or 53 bits.
CT_INLINE float ct_unit_f32(uint32_t word) {
  return (float)(int32_t)(word >> 8) * 0x1p-24f;
}

CT_INLINE double ct_unit_f64(uint32_t high, uint32_t low) {
  return (double)(int32_t)(high >> 1) * 0x1p-31 + (double)(int32_t)(low >> 10) * 0x1p-53;
}

CT_INLINE void ct_uniforms_f32(float *to, int step, const uint32_t *w) {
  to[0] = ct_unit_f32(w[0]);
  to[step] = ct_unit_f32(w[1]);
  to[2 * step] = ct_unit_f32(w[2]);
  to[3 * step] = ct_unit_f32(w[3]);
}

CT_INLINE void ct_uniforms_f64(double *to, int step, const uint32_t *w) {
  to[0] = ct_unit_f64(w[0], w[1]);
  to[step] = ct_unit_f64(w[2], w[3]);
}

// The radius takes 31 bits, which reach 6.6 standard deviations.
CT_INLINE void ct_two_normals_f32(float *to, int step, uint32_t radius, uint32_t angle) {
  float uniform = ((float)(int32_t)(radius >> 1) + 0.5f) * 0x1p-31f;
  ct_normal_pair_f32(uniform, ct_unit_f32(angle) - 0.5f, angle, to, to + step);
}

CT_INLINE void ct_normals_f32(float *to, int step, const uint32_t *w) {
  ct_two_normals_f32(to, step, w[0], w[1]);
  ct_two_normals_f32(to + 2 * step, step, w[2], w[3]);
}

CT_INLINE void ct_normals_f64(double *to, int step, const uint32_t *w) {
  ct_normal_pair_f64(1 - ct_unit_f64(w[0], w[1]), ct_unit_f64(w[2], w[3]) - 0.5, w[3], to,
                     to + step);
}

// In low + [0, range). `index` is that of the first in the draw.
CT_INLINE void ct_integers(int64_t *to, int step, const uint32_t *w, uint64_t key, int64_t low,
                           uint64_t range, uint64_t index) {
  for (int k = 0; k < 2; k++, index += CT_PHILOX_LANES) {
    uint64_t bits = (uint64_t)w[2 * k] << 32 | w[2 * k + 1];
    to[k * step] = (int64_t)((uint64_t)low + ct_philox_below(bits, range, key, index));
  }
}

#endif
