// The modified Bessel functions of real order.
#ifndef CT_BESSEL_H
#define CT_BESSEL_H

#include "distributions/gammas.h"

// K(x) is half the integral of exp(nu t - x cosh(t)) over the real line (DLMF 10.32.9). The
// integrand is analytic, so the trapezoidal rule has all digits with a few dozen steps from its
// peak. The result is exp(rate x) K(x), for a finite x > 0 and nu >= 0.
static jet bessel_k_integral(jet at, jet order, double rate) {
  const double x = VALUE(at), nu = VALUE(order);
  const double curvature = hypot(x, nu), step = 0.68 / sqrt(curvature + ORDER + 8);
  const double peak = nu < 1e150 * x ? asinh(nu / x) : log(2 * nu) - log(x);
  const double stride = expm1(step / 2), lift = expm1(peak / 2), damping = 2 / (curvature + nu);
  jet sum = constant(0);
  for (int side = -1; side <= 1; side += 2) {
    double grown = side > 0 ? stride : 0; // exp(|s| / 2) - 1, at the distance s from the peak
    for (int k = side > 0;; k++, grown += stride * (1 + grown)) {
      const double s = side * k * step, shrunk = 1 / (1 + grown), sine = grown * (1 + shrunk) / 2;
      // `fall` is how far the exponent is below its peak, written as a sum of two positive terms.
      // The second is nu (exp(s) - 1 - s).
      const double fall = x * sine * (x * sine * damping) +
                          (2 * nu * sine * (side > 0 ? 1 + grown : -shrunk) - nu * s);
      // This is sinh(t / 2), written so that its terms cancel only where it is much smaller than 1.
      const double outer = side > 0 ? 1 + grown : shrunk, inner = side > 0 ? shrunk : 1 + grown;
      const double half = peak < 1 ? (lift * outer + lift / (1 + lift) * inner) / 2 + side * sine
                                   : ((1 + lift) * outer - inner / (1 + lift)) / 2;
      const jet exponent = ADD(MUL(at, rate - 1 - 2 * half * half), MUL(order, peak + s));
      const jet term = exp_of(revalued(exponent, -fall));
      sum = ADD(sum, term);
      if (is_negligible(term, sum))
        break;
    }
  }
  const double root = exp((nu * (peak - nu / (curvature + x)) + (rate - 1) * x) / 2);
  return MUL(MUL(sum, step / 2 * root), root);
}

// The logarithm of exp(-x) I(x) for a large x, by Hankel's expansion (DLMF 10.40.1).
static jet log_far_bessel_i(jet x, jet nu) {
  jet term = constant(1), sum = term;
  for (int k = 1; k < 60 && !is_negligible(term, sum); k++) {
    term = DIV(MUL(term, DIV(MUL(SUB(k - 0.5, nu), ADD(k - 0.5, nu)), 2 * k)), x);
    sum = ADD(sum, term);
  }
  return SUB(log_of(sum), ADD(MUL(log_of(x), 0.5), LOG_ROOT_TWO_PI));
}

// exp(rate x) I(x), for a finite x and nu >= 0. The terms of its power series are products of two
// Poisson densities, and are summed outwards from the largest.
static jet bessel_i_series(jet x, jet nu, double rate) {
  if (VALUE(x) > 30 + 3 * ORDER + VALUE(nu) * VALUE(nu) / 2)
    return exp_of(ADD(log_far_bessel_i(x, nu), MUL(x, rate + 1)));
  const positive half = positive_of(MUL(x, 0.5));
  const jet square = MUL(half.value, half.value);
  const double largest = floor((hypot(VALUE(x), VALUE(nu)) - VALUE(nu)) / 2);
  jet sum = constant(1), term = sum;
  for (int n = 1; !is_negligible(term, sum); n++) {
    term = DIV(MUL(term, square), MUL(largest + n, ADD(largest + n, nu)));
    sum = ADD(sum, term);
  }
  term = constant(1);
  for (int n = 0; n < largest && !is_negligible(term, sum); n++) {
    term = DIV(MUL(term, MUL(largest - n, ADD(largest - n, nu))), square);
    sum = ADD(sum, term);
  }
  product p = poisson_kernel(ADD(largest, nu), half);
  times_exp(&p, poisson_kernel(constant(largest), half).log);
  times_exp(&p, MUL(x, rate + 1));
  times_exp(&p, log_of(sum));
  return value_of(&p);
}

static jet bessel_k_times_exp(const query *q, double rate) {
  const double x = VALUE(q->x);
  if (x < 0 || isinf(VALUE(q->a)))
    return INVALID;
  if (x == 0)
    return revalued(MUL(q->x, -INFINITY), INFINITY);
  return isinf(x) ? constant(0) : bessel_k_integral(q->x, magnitude(q->a), rate);
}

static jet bessel_i_times_exp(const query *q, double rate) {
  const double x = VALUE(q->x), nu = VALUE(q->a);
  if (x < 0 || isinf(nu))
    return INVALID;
  if (isinf(x))
    return constant(rate == 0 ? INFINITY : 0);
  jet result = bessel_i_series(q->x, magnitude(q->a), rate);
  if (nu >= 0 || (nu == floor(nu) && is_constant(q->a)))
    return result;
  return ADD(result, MUL(bessel_k_times_exp(q, rate), MUL(sinpi_of(q->a), -2 / PI)));
}

static jet bessel_i(const query *q) {
  return bessel_i_times_exp(q, 0);
}

static jet bessel_i_scaled(const query *q) {
  return bessel_i_times_exp(q, -1);
}

static jet bessel_k(const query *q) {
  return bessel_k_times_exp(q, 0);
}

static jet bessel_k_scaled(const query *q) {
  return bessel_k_times_exp(q, 1);
}

#endif
