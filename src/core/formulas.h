// Everything that the formulas of core/op_table.h call. The includer defines CT_HAS_FMA.
#ifndef CT_FORMULAS_H
#define CT_FORMULAS_H

#include <float.h>
#include <math.h>

#include "core/bits.h"
#include "core/math_coefficients.h"
#include "core/special.h"

#define CT_TAME_LIMIT 1000000

#define T float
#define UT uint32_t
#define FN(name) ct_##name##_f32
#define LIBM(name) name##f
#define PER_TYPE(for_float, for_double) (for_float)
#include "core/math_template.h"

#include "core/formula_template.h"
#undef T
#undef UT
#undef FN
#undef LIBM
#undef PER_TYPE

#define T double
#define UT uint64_t
#define FN(name) ct_##name##_f64
#define LIBM(name) name
#define PER_TYPE(for_float, for_double) (for_double)
#include "core/math_template.h"

#include "core/formula_template.h"
#undef T
#undef UT
#undef FN
#undef LIBM
#undef PER_TYPE

// The gamma functions have no branches for these arguments, so that they vectorise.
#define CT_IS_ORDINARY(x) (((x) > 1e-30) & ((x) < 1e30))
#define CT_FUSED(a, b, c) ct_mul_add_f64(a, b, c, true)

// Stirling's series from 8.5 on. Below that, x is the whole number n plus t, a polynomial gives
// lgamma(2 + t), and a product of at most six factors leads from 2 to n.
CT_INLINE double ct_positive_lgamma(double x) {
  double n = (x + 0x1.8p52) - 0x1.8p52, t = x - n, product = n < 1 ? x * (x + 1) : n < 2 ? x : 1;
  product *= (n > 2 ? t + 2 : 1) * (n > 3 ? t + 3 : 1) * (n > 4 ? t + 4 : 1);
  product *= (n > 5 ? t + 5 : 1) * (n > 6 ? t + 6 : 1) * (n > 7 ? t + 7 : 1);
  double logarithm = ct_log_normal_f64(x < 8.5 ? product : x, 0, true), r = 1 / x;
  double small = t * CT_LGAMMA_f64(CT_FUSED, t) + (n < 2 ? -logarithm : logarithm);
  double large =
      (x - 0.5) * (logarithm - 1) + (0.41893853320467274 + r * CT_STIRLING_f64(CT_FUSED, r * r));
  return x < 8.5 ? small : large;
}

// Uses the asymptotic series. An argument below 10 is first raised by 10, and the ten terms of that
// recurrence are summed as one fraction.
CT_INLINE double ct_positive_digamma(double x) {
  double s = x < 10 ? x : 1, p = s * (s + 9), above = 0, below = 1;
  for (int k = 0; k < 5; k++) {
    double pair = p + k * (9 - k);
    above = above * pair + below;
    below *= pair;
  }
  double y = x < 10 ? x + 10 : x, r = 1 / y, steps = x < 10 ? (2 * s + 9) * above / below : 0;
  return ct_log_normal_f64(y, 0, true) - r * (0.5 + r * CT_DIGAMMA_f64(CT_FUSED, r * r)) - steps;
}

// Zero divisors are refused before a loop runs. These guard against them all the same, and
// against INT64_MIN / -1, because either would end the process.

CT_INLINE int64_t ct_int_fmod(int64_t a, int64_t b) {
  return b == 0 || b == -1 ? 0 : a % b;
}

CT_INLINE int64_t ct_int_trunc_divide(int64_t a, int64_t b) {
  return b == 0 ? 0 : b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}

CT_INLINE int64_t ct_int_remainder(int64_t a, int64_t b) {
  int64_t rest = ct_int_fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

CT_INLINE int64_t ct_int_floor_divide(int64_t a, int64_t b) {
  return ct_int_trunc_divide(a, b) - (ct_int_fmod(a, b) != 0 && (a < 0) != (b < 0));
}

CT_INLINE int64_t ct_int_shift_right(int64_t a, int64_t bits) {
  return a >> ((uint64_t)bits < 64 ? bits : 63);
}

#endif
