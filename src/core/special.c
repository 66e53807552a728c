#include "core/special.h"

#include <math.h>
#include <stdbool.h>

static const double pi = 3.14159265358979323846;

// The reductions below are exact, so whole and half arguments give exactly 0 and 1.
CT_SPECIAL double ct_sinpi(double x) {
  double r = remainder(x, 2);
  return sin(pi * (fabs(r) > 0.5 ? copysign(1, r) - r : r));
}

CT_SPECIAL double ct_cospi(double x) {
  double r = fabs(remainder(x, 2));
  return r < 0.25 ? cos(pi * r) : ct_sinpi(0.5 - r);
}

CT_SPECIAL double ct_tanpi(double x) {
  double r = remainder(x, 1);
  if (fabs(r) == 0.5)
    return NAN;
  return fabs(r) == 0.25 ? 4 * r : ct_sinpi(r) / ct_cospi(r);
}

// The Bernoulli numbers B2 to B16, for the asymptotic series, which hold from ASYMPTOTIC up.
static const double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
enum { BERNOULLI_COUNT = sizeof bernoulli / sizeof *bernoulli, ASYMPTOTIC = 12 };

static double positive_digamma(double x) {
  double shift = 0, series = 0;
  while (x < ASYMPTOTIC)
    shift += 1 / x++;
  for (int k = BERNOULLI_COUNT; k >= 1; k--)
    series = (series + bernoulli[k - 1] / (2 * k)) / (x * x);
  return log(x) - 0.5 / x - series - shift;
}

CT_SPECIAL double ct_digamma(double x) {
  if (x == 0)
    return copysign(INFINITY, -x);
  if (x < 0)
    return x == floor(x) ? NAN : positive_digamma(1 - x) - pi * ct_cospi(x) / ct_sinpi(x);
  return positive_digamma(x);
}

static double positive_trigamma(double x) {
  double shift = 0, series = 0;
  while (x < ASYMPTOTIC) {
    shift += 1 / (x * x);
    x += 1;
  }
  for (int k = BERNOULLI_COUNT; k >= 1; k--)
    series = (series + bernoulli[k - 1]) / (x * x);
  return shift + (1 + 0.5 / x + series) / x;
}

CT_SPECIAL double ct_trigamma(double x) {
  if (x <= 0)
    return x == floor(x) ? INFINITY : pow(pi / ct_sinpi(x), 2) - positive_trigamma(1 - x);
  return positive_trigamma(x);
}

// Winitzki's closed form, good to 0.2%, then Halley's method, which triples the digits each step.
// Near 1 the residual is taken from erfc(), where erf() has no digits left.
CT_SPECIAL double ct_erfinv(double y) {
  double size = fabs(y);
  if (!(size < 1))
    return size == 1 ? y * INFINITY : size > 1 ? NAN : y;
  if (size < 1e-9)
    return y * sqrt(pi) / 2;
  double w = log1p(-size) + log1p(size), centre = 2 / (pi * 0.147) + w / 2;
  double x = size < 1e-3 ? size * sqrt(pi) / 2 : sqrt(sqrt(centre * centre - w / 0.147) - centre);
  for (int step = 0; step < 3; step++) {
    double residual = size < 0.5 ? erf(x) - size : (1 - size) - erfc(x);
    double newton = residual * sqrt(pi) / 2 * exp(x * x);
    x -= newton / (1 + x * newton);
  }
  return copysign(x, y);
}

// Below 12, this puts back what x^2 loses to rounding. From 12 on it uses the asymptotic series.
CT_SPECIAL double ct_erfcx(double x) {
  if (!(x > -27))
    return x < 0 ? INFINITY : x;
  if (x < 12)
    return exp(x * x) * (1 + fma(x, x, -(x * x))) * erfc(x);
  double series = 1;
  for (int k = 12; k > 0; k--)
    series = 1 - series * (k - 0.5) / x / x;
  return series / sqrt(pi) / x;
}

CT_SPECIAL double ct_log_ndtr(double x) {
  double scaled = x * sqrt(0.5);
  return x < -1 ? log(ct_erfcx(-scaled) / 2) - x * (x / 2) : log1p(-erfc(scaled) / 2);
}

// The ratios obey r[n] = n / (x + r[n + 1]). That is stable downwards for a large x, as a continued
// fraction, and upwards otherwise.
CT_SPECIAL double ct_normal_ratio(double x, double n) {
  double ratio = 0;
  if (x > 4) {
    for (int k = (int)n + 10 + (int)(600 / (x * x)); k > 0 && k >= n; k--)
      ratio = k / (x + ratio);
    return n == 0 ? x + ratio : ratio;
  }
  ratio = sqrt(2 / pi) / ct_erfcx(x * sqrt(0.5));
  for (int k = 0; k < n; k++)
    ratio = (k == 0 ? ratio : k / ratio) - x;
  return ratio;
}

// The size of the normal quantile of a tail of at most 1/2. Hastings' approximation (Abramowitz and
// Stegun 26.2.23) is good to 5e-4, and the Taylor series of the inverse gives the other digits.
static double normal_deviate_of(double tail) {
  const double root_two_pi = sqrt(2 * pi), t = sqrt(-2 * log(tail));
  double x = tail > 0.48 ? (0.5 - tail) * root_two_pi
                         : t - (2.515517 + t * (0.802853 + t * 0.010328)) /
                                   (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
  for (int steps = x < 4 ? 1 : 2; steps > 0; steps--) {
    double z = x * sqrt(0.5), s = x * x;
    double residual = tail > 0.25 ? 0.5 - tail - erf(z) / 2 : erfc(z) / 2 - tail;
    double r = residual * root_two_pi * exp(s / 2);
    double high = x * (7 + 6 * s) / 24 + r * (7 + s * (46 + 24 * s)) / 120;
    x += r * (1 + r * (x / 2 + r * ((1 + 2 * s) / 6 + r * high)));
  }
  return x;
}

// Where the density would underflow, this uses Newton's method on the logarithm of the tail.
CT_SPECIAL double ct_ndtri(double p) {
  double tail = p > 0.5 ? 1 - p : p;
  if (!(tail > 0))
    return tail == 0 ? (p - 0.5) * INFINITY : tail < 0 ? NAN : p;
  if (tail > 1e-290)
    return p >= 0.5 ? normal_deviate_of(tail) : -normal_deviate_of(tail);
  double wanted = log(tail), x = -sqrt(-2 * wanted - log(-2 * pi * wanted));
  for (int step = 0; step < 5; step++)
    x -= (ct_log_ndtr(x) - wanted) * ct_erfcx(-x * sqrt(0.5)) * sqrt(pi / 2);
  return x;
}

// Uses the power series below 20, and the asymptotic series from there on.
CT_SPECIAL double ct_bessel_i(double x, int order) {
  double size = fabs(x), term = 1, sum = 1;
  if (!(size < INFINITY))
    return order == 0 ? size : x;
  for (int k = 1; k < 40 && fabs(term) > 1e-17 * sum; k++) {
    term *= size < 20 ? x * x / (4 * k * (k + order))
                      : ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * size);
    sum += term;
  }
  if (size < 20)
    return order == 0 ? sum : sum * x / 2;
  double root = exp(size / 2);
  return (order == 1 && x < 0 ? -sum : sum) / sqrt(2 * pi) / sqrt(size) * root * root;
}

// x * 10^exponent, through two factors where one would overflow.
static double times_ten_to(double x, double exponent) {
  while (fabs(exponent) > 300) {
    x = exponent < 0 ? x / 1e300 : x * 1e300;
    exponent -= copysign(300, exponent);
  }
  return exponent < 0 ? x / pow(10, -exponent) : x * pow(10, exponent);
}

// Of the two candidates, the one whose double is nearer to x; the even one in a tie. That is how
// round(0.15, 1) is 0.1. Digits beyond the fifteen that a double holds leave x as it is.
CT_SPECIAL double ct_round_digits(double x, double digits) {
  if (!isfinite(x) || x == 0 || digits + (logb(x) + 0.5) * log10(2) > 15)
    return x;
  if (digits < -308)
    return 0;
  double size = fabs(x), scaled = times_ten_to(size, digits), whole = floor(scaled);
  double down = times_ten_to(whole, -digits), up = times_ten_to(ceil(scaled), -digits);
  bool goes_down = size - down < up - size || (size - down == up - size && fmod(whole, 2) == 0);
  return copysign(goes_down ? down : up, x);
}

CT_SPECIAL double ct_signif(double x, double digits) {
  if (!isfinite(x) || x == 0 || digits > 22)
    return x;
  double exponent = fmax(digits, 1) - 1 - floor(log10(fabs(x)));
  double rounded = times_ten_to(nearbyint(times_ten_to(x, exponent)), -exponent);
  return isfinite(rounded) ? rounded : x;
}

static uint64_t magnitude(int64_t x) {
  return x < 0 ? 0 - (uint64_t)x : (uint64_t)x;
}

CT_SPECIAL int64_t ct_int_round(int64_t x, int64_t digits) {
  if (digits >= 0 || digits < -19)
    return digits >= 0 ? x : 0;
  uint64_t unit = 1;
  for (; digits < 0; digits++)
    unit *= 10;
  uint64_t units = magnitude(x) / unit, rest = magnitude(x) % unit;
  units += rest > unit / 2 || (rest == unit / 2 && units % 2 == 1);
  return (int64_t)(x < 0 ? 0 - units * unit : units * unit);
}

CT_SPECIAL int64_t ct_int_signif(int64_t x, int64_t digits) {
  int length = 0;
  for (uint64_t rest = magnitude(x); rest > 0; rest /= 10)
    length++;
  return ct_int_round(x, (digits > 1 ? digits : 1) - length);
}

CT_SPECIAL int64_t ct_int_pow(int64_t base, int64_t exponent) {
  if (exponent < 0 && magnitude(base) != 1)
    return 0;
  uint64_t result = 1, factor = (uint64_t)base;
  for (uint64_t rest = magnitude(exponent); rest > 0; rest >>= 1) {
    result *= rest & 1 ? factor : 1;
    factor *= factor;
  }
  return (int64_t)result;
}

// Up to sign and n!, the sum of (x + k)^-(n + 1) over k: term by term until x + k is large, then by
// Euler and Maclaurin's formula. A power of two is taken out of x, or the sum could underflow
// first.
CT_SPECIAL double ct_polygamma(double x, double n) {
  if (!(x > -1e6))
    return x + NAN;
  const double unit = x > 1 && x < INFINITY ? pow(2, floor(log2(x))) : 1, root = pow(unit, -n / 2);
  double sum = 0;
  while (x < 20 + n)
    sum += pow(x++ / unit, -n - 1) / unit;
  double term = pow(x / unit, -n) / n;
  sum += term + pow(x / unit, -n - 1) / unit / 2;
  for (int k = 1; k <= 5; k++) {
    term *= (n + 2 * k - 2) * (n + 2 * k - 1) / ((2 * k - 1) * 2 * k * x * x);
    sum += bernoulli[k - 1] * term;
  }
  return (fmod(n, 2) == 0 ? -1 : 1) * tgamma(n + 1) * root * sum * root;
}
