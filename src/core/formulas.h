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
