// Float formulas too long for their row of core/op_table.h. Included as core/math_template.h is.

CT_INLINE T FN(minimum)(T a, T b) {
  T smaller = a < b ? a : b;
  return a != a ? a : smaller;
}

CT_INLINE T FN(maximum)(T a, T b) {
  T larger = a > b ? a : b;
  return a != a ? a : larger;
}

CT_INLINE T FN(remainder)(T a, T b) {
  T rest = LIBM(fmod)(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// Consistent with the remainder, which floor(a / b) is not: 1 / 0.1 rounds up to 10.
CT_INLINE T FN(floor_divide)(T a, T b) {
  if (b == 0)
    return a / b;
  T rest = LIBM(fmod)(a, b), quotient = LIBM(rint)((a - rest) / b);
  if (rest != 0 && (rest < 0) != (b < 0))
    quotient -= 1;
  return quotient == 0 ? LIBM(copysign)(0, a / b) : quotient;
}

// R has no limit for a negative base and an exponent that is not a whole number.
CT_INLINE T FN(r_pow)(T a, T b) {
  if (a == 1 || b == 0)
    return 1;
  if (a < 0 && b == b && (isinf(b) || b != LIBM(floor)(b)))
    return NAN;
  return LIBM(pow)(a == 0 ? 0 : a, b);
}

CT_INLINE T FN(round_decimals)(T a, T decimals) {
  T scale = LIBM(pow)(10, LIBM(fabs)(decimals));
  if (decimals < 0)
    return isinf(scale) ? a * 0 : LIBM(rint)(a / scale) * scale;
  return isfinite(a * scale) ? LIBM(rint)(a * scale) / scale : a;
}

// Exact at both ends. The gap between two finite values can overflow, but not half of it.
CT_INLINE T FN(lerp)(T a, T b, T weight) {
  T gap = b - a, half = b * (T)0.5 - a * (T)0.5;
  bool is_near_a = LIBM(fabs)(weight) < (T)0.5;
  T end = is_near_a ? a : b, share = is_near_a ? weight : weight - 1;
  return end + (LIBM(fabs)(gap) == INFINITY ? 2 * share * half : share * gap);
}

CT_INLINE T FN(clamped_logit)(T a, T eps) {
  T p = a < eps ? eps : a > 1 - eps ? 1 - eps : a;
  return FN(log)(p / (1 - p));
}

CT_INLINE T FN(softplus)(T a, T beta, T threshold) {
  T scaled = a * beta;
  T smooth = ((scaled > 0 ? scaled : (T)0) + FN(log1p)(FN(exp)(-LIBM(fabs)(scaled)))) / beta;
  return scaled > threshold ? a : smooth;
}

// The slope is computed from the argument, because 1 - sigmoid(a) has no digits left for a large
// one.
CT_INLINE T FN(sigmoid_slope)(T a) {
  T small = FN(exp)(-LIBM(fabs)(a));
  return small / ((1 + small) * (1 + small));
}

CT_INLINE T FN(logaddexp)(T a, T b) {
  T gap = a == b ? (T)0 : LIBM(fabs)(a - b);
  return FN(maximum)(a, b) + FN(log1p)(FN(exp)(-gap));
}

// A double holds the square of any float.
CT_INLINE T FN(hypot)(T a, T b) {
  bool is_infinite = (LIBM(fabs)(a) == INFINITY) | (LIBM(fabs)(b) == INFINITY);
  T size = PER_TYPE((T)sqrt((double)a * a + (double)b * b), hypot(a, b));
  return is_infinite ? (T)INFINITY : size;
}

// The cross-entropy of a logit. A certain and right prediction costs 0, not 0 times infinity.
CT_INLINE T FN(logistic_loss)(T logit, T target) {
  T share = logit > 0 ? 1 - target : -target;
  return (share == 0 ? 0 : share * logit) + FN(log1p)(FN(exp)(-LIBM(fabs)(logit)));
}

CT_INLINE bool FN(isclose)(T a, T b, T rtol, T atol) {
  T gap = LIBM(fabs)(a - b);
  return (a == b) | ((gap < INFINITY) & (gap <= atol + LIBM(fabs)(rtol * b)));
}

// Two standard normals by Box and Muller, from a uniform in (0, 1] and one in [-1/2, 1/2) that
// gives the angle within a quadrant. Nothing is fused, so every machine gets the same bits.
CT_INLINE void FN(normal_pair)(T uniform, T turn, UT quarter, T *first, T *second) {
  T radius = LIBM(sqrt)(-2 * FN(log_normal)(uniform, 0, false));
  T angle = turn * (T)1.5707963267948966;
  *first = radius * FN(sin_quadrant)(angle, quarter, false);
  *second = radius * FN(sin_quadrant)(angle, quarter + 1, false);
}

// The distance between two points, where `square` is its square as a plain sum gave it. That may
// have overflowed or underflowed.
CT_INLINE T FN(distance)(const T *a, const T *b, int64_t k, double square) {
  if (square != square || (square > (sizeof(T) == 4 ? 1e-30 : 1e-290) && square < INFINITY))
    return (T)sqrt(square);
  double top = 0, total = 0;
  for (int64_t i = 0; i < k; i++)
    top = fmax(top, fabs((double)a[i] - b[i]));
  for (int64_t i = 0; i < k && top > 0 && top < INFINITY; i++) {
    double share = ((double)a[i] - b[i]) / top;
    total += share * share;
  }
  return (T)(total > 0 ? top * sqrt(total) : top);
}
