// Transcendental functions that compilers can vectorise: no branches, tables or calls. Each is
// within 4 ULP and returns a NaN argument as it came, which keeps NA apart from NaN.
//
// Included by core/formulas.h once per float type, with T, its unsigned twin UT, FN() and LIBM()
// defined, and PER_TYPE(x, y), which is x for float and y for double.

#define MANTISSA_BITS PER_TYPE(23, 52)
#define EXPONENT_BIAS PER_TYPE(127, 1023)
// Adding this rounds a small number to an integer and leaves that integer in the low bits.
#define CT_ROUNDER PER_TYPE(0x1.8p23f, 0x1.8p52)
// log(2) in two parts; the first is short enough for its product with an exponent to be exact.
#define CT_LN2_HIGH PER_TYPE(0x1.62e4p-1f, 0x1.62e42fefa2p-1)
#define CT_LN2_LOW PER_TYPE(0x1.7f7d1cp-20f, 0x1.9ef35793c7673p-41)
#define CT_LOG2_E 1.4426950408889634
// Beyond these, exp() is 0 or infinite.
#define CT_EXP_LOW PER_TYPE(-104.0f, -746.0)
#define CT_EXP_HIGH PER_TYPE(89.0f, 710.0)
#define POLYNOMIAL(name, step, x) PER_TYPE(CT_##name##_f32(step, x), CT_##name##_f64(step, x))

// a * b + c, with one rounding if `fuse` allows and the instruction set has that.
CT_INLINE T FN(mul_add)(T a, T b, T c, bool fuse) {
  return CT_HAS_FMA && fuse ? LIBM(fma)(a, b, c) : a * b + c;
}
#define FUSED(a, b, c) FN(mul_add)(a, b, c, true)
#define MAYBE_FUSED(a, b, c) FN(mul_add)(a, b, c, fuse)

// 2^n, from n + CT_ROUNDER.
CT_INLINE T FN(power_of_two)(T rounded) {
  return FN(from_bits)((FN(bits)(rounded) + EXPONENT_BIAS) << MANTISSA_BITS);
}

// Splits x as n log(2) + r. Returns expm1(r) and stores n + CT_ROUNDER.
CT_INLINE T FN(exp_split)(T x, T *rounded) {
  *rounded = FUSED(x, (T)CT_LOG2_E, CT_ROUNDER);
  T n = *rounded - CT_ROUNDER;
  T r = FUSED(n, -CT_LN2_LOW, FUSED(n, -CT_LN2_HIGH, x));
  return FUSED(POLYNOMIAL(EXP, FUSED, r), r * r, r);
}

CT_INLINE T FN(exp)(T x) {
  T low = CT_EXP_LOW, high = CT_EXP_HIGH, rounded;
  T bounded = x > low ? x : low;
  bounded = bounded < high ? bounded : high;
  T fraction = FN(exp_split)(bounded, &rounded);
  // 2^n is applied in two halves, since alone it can be out of range when the result is not.
  UT biased = FN(bits)(rounded) - FN(bits)(CT_ROUNDER) + 2 * EXPONENT_BIAS, half = biased >> 1;
  T first = FN(from_bits)(half << MANTISSA_BITS);
  T result = FUSED(fraction, first, first) * FN(from_bits)((biased - half) << MANTISSA_BITS);
  return x != x ? x : result;
}

CT_INLINE T FN(expm1)(T x) {
  T high = CT_EXP_HIGH, rounded;
  T bounded = x > -40 ? x : (T)-40;
  bounded = bounded < high ? bounded : high;
  T fraction = FN(exp_split)(bounded, &rounded);
  T half_scale = FN(power_of_two)(rounded - 1);
  T result = 2 * FUSED(half_scale, fraction, half_scale - (T)0.5);
  return LIBM(fabs)(x) > (T)0x1p-60 ? result : x;
}

// The logarithm of x * 2^shift, for a positive normal x.
CT_INLINE T FN(log_normal)(T x, T shift, bool fuse) {
  // The offset carries mantissas above sqrt(2) into the exponent.
  UT root_half = FN(bits)((T)0.70710678118654752);
  UT moved = FN(bits)(x) + (FN(bits)(1) - root_half);
  T exponent = FN(from_bits)(FN(bits)(CT_ROUNDER) + (moved >> MANTISSA_BITS));
  exponent = (exponent - (CT_ROUNDER + EXPONENT_BIAS)) + shift;
  T f = FN(from_bits)((moved & (((UT)1 << MANTISSA_BITS) - 1)) + root_half) - 1;
  // log(1 + f) = 2 atanh(s) = f - s (f - tail), in which the exact f dominates.
  T s = f / (2 + f), square = s * s;
  T tail = square * POLYNOMIAL(LOG, MAYBE_FUSED, square);
  return MAYBE_FUSED(exponent, CT_LN2_HIGH, MAYBE_FUSED(s, tail - f, exponent * CT_LN2_LOW) + f);
}

CT_INLINE T FN(log)(T x) {
  bool subnormal = x < PER_TYPE(FLT_MIN, DBL_MIN);
  T scaled = x * (subnormal ? (T)0x1p54 : (T)1);
  T result = FN(log_normal)(scaled, subnormal ? (T)-54 : (T)0, true);
  result = x < INFINITY ? result : x;
  result = x == 0 ? (T)-INFINITY : result;
  return x < 0 ? (T)NAN : result;
}

CT_INLINE T FN(log1p)(T x) {
  T sum = 1 + x;
  T result = FN(log)(sum), corrected = result + (x - (sum - 1)) / sum;
  result = LIBM(fabs)(result) < INFINITY ? corrected : result;
  return sum == 1 ? x : result;
}

CT_INLINE T FN(tanh)(T x) {
  T size = LIBM(fabs)(x), rounded;
  T fraction = FN(exp_split)(2 * (size < 20 ? size : (T)20), &rounded);
  T scale = FN(power_of_two)(rounded), grown = FUSED(scale, fraction, scale - 1);
  T result = LIBM(copysign)(grown / (grown + 2), x);
  return x != x ? x : result;
}

CT_INLINE T FN(sigmoid)(T x) {
  T small = FN(exp)(-LIBM(fabs)(x));
  return (x > 0 ? (T)1 : small) / (1 + small);
}

// sin(r + quarter * pi / 2), for |r| <= pi / 4.
CT_INLINE T FN(sin_quadrant)(T r, UT quarter, bool fuse) {
  T square = r * r;
  T sine = MAYBE_FUSED(POLYNOMIAL(SIN, MAYBE_FUSED, square), square * r, r);
  T cosine = MAYBE_FUSED(POLYNOMIAL(COS, MAYBE_FUSED, square), square, 1);
  UT odd = 0 - (quarter & 1), sign = (quarter & 2) << (8 * sizeof(T) - 2);
  return FN(from_bits)(((FN(bits)(cosine) & odd) | (FN(bits)(sine) & ~odd)) ^ sign);
}

// Subtracts multiples of pi / 2, held in three doubles. The first two have 33 bits, so their
// products are exact up to CT_TAME_LIMIT.
CT_INLINE T FN(sin_shifted)(T x, UT quarters) {
  T rounded =
      PER_TYPE((float)(((double)x * 0.63661977236758134 + 0x1.8p52) - 0x1.8p52) + CT_ROUNDER,
               x * 0.63661977236758134 + CT_ROUNDER);
  double n = rounded - CT_ROUNDER;
  double r = ((x - n * 0x1.921fb544p+0) - n * 0x1.0b4611a6p-34) - n * 0x1.3198a2e037073p-69;
  return FN(sin_quadrant)((T)r, FN(bits)(rounded) + quarters, true);
}

// Beyond CT_TAME_LIMIT, and for NaN, the C library takes over. A call would stop vectorisation, so
// a loop first looks at its block, and passes `tame` as a constant true if no element needs one.
CT_INLINE T FN(sin)(T x, bool tame) {
  if (!tame && !(LIBM(fabs)(x) < CT_TAME_LIMIT))
    return LIBM(sin)(x);
  T result = FN(sin_shifted)(x, 0);
  return x == 0 ? x : result;
}

CT_INLINE T FN(cos)(T x, bool tame) {
  if (!tame && !(LIBM(fabs)(x) < CT_TAME_LIMIT))
    return LIBM(cos)(x);
  return FN(sin_shifted)(x, 1);
}

CT_INLINE T FN(erf)(T x) {
  T size = LIBM(fabs)(x), saturated = PER_TYPE(4.0f, 6.0), rounded;
  size = size < saturated ? size : saturated;
  T square = size * size, centred = size - 2;
  T near = FUSED(POLYNOMIAL(ERF, FUSED, square), size, size);
  T fraction = FN(exp_split)(POLYNOMIAL(ERFC, FUSED, centred) - square, &rounded);
  T scale = FN(power_of_two)(rounded), far = 1 - FUSED(scale, fraction, scale);
  T result = LIBM(copysign)(size < 1 ? near : far, x);
  return x != x ? x : result;
}

// The normal distribution function, plus `weight` times x times the density. It is computed from
// the smaller tail, which 1 + erf() would cancel. Its error grows with x^2, as does the effect of
// an error in x.
CT_INLINE T FN(normal_mixture)(T x, T weight) {
  T size = LIBM(fabs)(x), vanishing = PER_TYPE(15.0f, 40.0), rounded;
  size = size < vanishing ? size : vanishing;
  T t = 3 / (3 + size), centred = t - (T)0.5, ratio = t * POLYNOMIAL(TAIL, FUSED, centred);
  ratio = weight == 0 ? ratio : FUSED(size, weight * (T)-0.39894228040143268, ratio);
  // The exponential is made too large by a power of two, so that only the last product underflows.
  T fraction = FN(exp_split)(size * size * (T)-0.5, &rounded);
  T scale = FN(power_of_two)(rounded + PER_TYPE(64, 256));
  T tail = ratio * FUSED(fraction, scale, scale) * PER_TYPE(0x1p-64f, 0x1p-256);
  T result = x > 0 ? 1 - tail : tail;
  return x != x ? x : result;
}

CT_INLINE T FN(normal_cdf)(T x) {
  return FN(normal_mixture)(x, 0);
}

// With R's limits for a standard deviation of 0 or infinity.
CT_INLINE T FN(normal_log_density)(T x, T mean, T sd) {
  T gap = x - mean, z = gap / sd;
  T result = (T)-0.5 * z * z - (FN(log)(sd) + (T)0.91893853320467274178);
  T point = gap == 0 ? (T)INFINITY : -(T)INFINITY;
  result = ((sd == 0) & (gap == gap)) ? point : result;
  return ((sd == (T)INFINITY) & (x == x) & (mean == mean)) ? -(T)INFINITY : result;
}

#undef MANTISSA_BITS
#undef EXPONENT_BIAS
#undef POLYNOMIAL
#undef FUSED
#undef MAYBE_FUSED
