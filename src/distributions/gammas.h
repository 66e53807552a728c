// Logarithms of gamma and beta functions, and the kernels of the densities that are made of them.
// At large shapes the parts that would cancel are taken out by hand, as in Loader (2000), "Fast and
// accurate computation of binomial probabilities".
#ifndef CT_GAMMAS_H
#define CT_GAMMAS_H

#define CT_HAS_FMA 0
#include "core/formulas.h"
#include "core/special.h"
#include "distributions/product.h"

// Stirling's series for lgamma(z), in odd powers of 1 / z. It has all digits from LARGE_SHAPE up.
static const double stirling[] = {1.0 / 12,   -1.0 / 360,       1.0 / 1260, -1.0 / 1680,
                                  1.0 / 1188, -691.0 / 360360., 1.0 / 156,  -3617.0 / 122400};
enum { STIRLING_TERMS = sizeof stirling / sizeof *stirling, LARGE_SHAPE = 10 };

static int count_stirling_terms(jet z) {
  return VALUE(z) > 3000 ? 2 + ORDER / 2 : VALUE(z) > 50 ? 5 + ORDER / 2 : STIRLING_TERMS;
}

// lgamma(z), less (z - 1/2) log(z) - z + log(2 pi) / 2.
static jet stirling_error(jet z) {
  jet inverse = DIV(1, z), square = MUL(inverse, inverse), sum = constant(0);
  for (int k = count_stirling_terms(z) - 1; k >= 0; k--)
    sum = ADD(MUL(sum, square), stirling[k]);
  return MUL(sum, inverse);
}

// stirling_error(z + h) - stirling_error(z), as a divided difference, which is right for a tiny h.
static jet stirling_error_rise(jet z, jet h) {
  jet u = DIV(1, z), v = DIV(1, ADD(z, h)), sum = constant(0), slope = sum;
  jet u_square = MUL(u, u), v_square = MUL(v, v);
  for (int k = count_stirling_terms(z) - 1; k >= 0; k--) {
    slope = ADD(MUL(slope, u_square), sum);
    sum = ADD(MUL(sum, v_square), stirling[k]);
  }
  slope = ADD(sum, MUL(MUL(slope, u), ADD(u, v)));
  return negated(MUL(MUL(MUL(h, u), v), slope));
}

// For x > 0. C's lgamma() is avoided because it writes a global variable.
static jet log_gamma(jet x) {
  const double at = VALUE(x);
  series c = {CT_IS_ORDINARY(at) ? ct_positive_lgamma(at) : at < 1 ? -log(at) : at * (log(at) - 1)};
  double factorial = 1;
  for (int k = 1; k <= ORDER && !is_constant(x); k++) {
    factorial *= k;
    c[k] = (k == 1   ? ct_digamma(at)
            : k == 2 ? ct_trigamma(at)
                     : ct_polygamma(at, k - 1)) /
           factorial;
  }
  return compose(c, x);
}

static jet sinpi_of(jet x) {
  series c = {ct_sinpi(VALUE(x))};
  for (int k = 1; k <= ORDER; k++)
    c[k] = k == 1 ? PI * ct_cospi(VALUE(x)) : -c[k - 2] * PI * PI / (k * (k - 1));
  return compose(c, x);
}

// lgamma(z + h) - lgamma(z) - h log(z), for a large z and h <= z.
static jet log_gamma_excess(jet z, jet h) {
  jet ratio = DIV(h, z), main = MUL(z, log1p_less_linear(ratio));
  return ADD(ADD(main, MUL(SUB(h, 0.5), log1p_of(ratio))), stirling_error_rise(z, h));
}

// lgamma(z + h) - lgamma(z), with all its digits even for a tiny h.
static jet log_gamma_rise(jet z, jet h) {
  if (VALUE(h) > VALUE(z) || (VALUE(z) < LARGE_SHAPE && VALUE(h) >= 1))
    return SUB(log_gamma(ADD(z, h)), log_gamma(z));
  jet growth = constant(0); // the product of 1 + h / z over the steps up, less 1
  for (; VALUE(z) < LARGE_SHAPE; z = ADD(z, 1))
    growth = ADD(growth, MUL(DIV(h, z), ADD(growth, 1)));
  return SUB(ADD(MUL(h, log_of(z)), log_gamma_excess(z, h)), log1p_of(growth));
}

// For finite a, b > 0.
static jet log_beta(jet a, jet b) {
  if (VALUE(a) < VALUE(b))
    return log_beta(b, a);
  return SUB(log_gamma(b), log_gamma_rise(a, b));
}

// a log(a / m) + m - a, where `gap` is m - a.
static jet deviance(jet a, jet gap) {
  return negated(MUL(a, log1p_less_linear(DIV(gap, a))));
}

// Returns the value of deviance(). It is right even where m is so far below `a` that `gap` has lost
// the digits of m.
static double far_deviance(double a, double gap, double m, double log_m) {
  if (gap > -a / 2)
    return VALUE(deviance(constant(a), constant(gap)));
  return gap - a * (m / a > 1e-300 ? log(m / a) : log_m - log(a));
}

// If the distance from the mean is less than this share of a large shape, the plain formulas lose
// the digits of their derivatives as well as those of their values. Further out they lose only
// those of their values.
#define NEAR_MEAN 0.3

// z^a exp(-z) / gamma(a + 1), for finite arguments.
static product poisson_kernel(jet a, positive z) {
  const bool is_large = VALUE(a) >= LARGE_SHAPE && isfinite(VALUE(z.log));
  jet gap = SUB(z.value, a), peak = constant(0);
  if (is_large) {
    peak = negated(ADD(ADD(MUL(log_of(a), 0.5), LOG_ROOT_TWO_PI), stirling_error(a)));
    if (fabs(VALUE(gap)) < NEAR_MEAN * VALUE(a))
      return product_from_log(SUB(peak, deviance(a, gap)));
  }
  product p = product_from_log(negated(z.value));
  times_power(&p, z, a);
  times_exp(&p, negated(log_gamma(ADD(a, 1))));
  if (!is_large)
    return p;
  double fall = far_deviance(VALUE(a), VALUE(gap), VALUE(z.value), VALUE(z.log));
  return product_from_log(revalued(p.log, VALUE(peak) - fall));
}

// A point of a beta distribution. `gap` is a y - b x, which is positive below the mean.
typedef struct {
  share at;
  jet a, b, gap;
} beta_point;

static beta_point beta_point_of(share at, jet a, jet b) {
  return (beta_point){at, a, b, SUB(MUL(a, at.y.value), MUL(b, at.x.value))};
}

// The logarithm of x^a y^b / beta(a, b), for large shapes.
static jet large_beta_kernel(const beta_point *p) {
  const jet a = p->a, b = p->b, total = ADD(a, b);
  const jet small = VALUE(a) < VALUE(b) ? a : b, large = VALUE(a) < VALUE(b) ? b : a;
  jet peak = SUB(MUL(SUB(log_of(small), log1p_of(DIV(small, large))), 0.5), LOG_ROOT_TWO_PI);
  peak = ADD(peak, SUB(stirling_error_rise(large, small), stirling_error(small)));
  if (fabs(VALUE(p->gap)) < NEAR_MEAN * VALUE(small))
    return SUB(peak, ADD(deviance(a, negated(p->gap)), deviance(b, p->gap)));
  const positive x = p->at.x, y = p->at.y;
  const double n = VALUE(total), gap = VALUE(p->gap);
  double fall = far_deviance(VALUE(a), -gap, n * VALUE(x.value), log(n) + VALUE(x.log)) +
                far_deviance(VALUE(b), gap, n * VALUE(y.value), log(n) + VALUE(y.log));
  jet plain = ORDER == 0 ? peak : SUB(ADD(MUL(a, x.log), MUL(b, y.log)), log_beta(a, b));
  return revalued(plain, VALUE(peak) - fall);
}

// x^(a - less) y^(b - less) / beta(a, b), for finite shapes. One of them may be 0.
static product beta_kernel(const beta_point *p, double less) {
  jet shapes[] = {p->a, p->b}, log_xy = ADD(p->at.x.log, p->at.y.log);
  if (fmin(VALUE(p->a), VALUE(p->b)) >= LARGE_SHAPE && isfinite(VALUE(log_xy)))
    return product_from_log(SUB(large_beta_kernel(p), MUL(log_xy, less)));
  product kernel = product_from_log(constant(0));
  times_power(&kernel, p->at.x, SUB(p->a, less));
  times_power(&kernel, p->at.y, SUB(p->b, less));
  for (int i = 0; i < 2; i++) {
    // The kernel goes to 0 with either shape. So a small shape is taken out of the beta function as
    // a factor, which keeps the slope at 0.
    if (VALUE(shapes[i]) < 0.1) {
      times(&kernel, shapes[i]);
      times_exp(&kernel, negated(log_of(ADD(shapes[0], shapes[1]))));
      shapes[i] = ADD(shapes[i], 1);
    }
  }
  times_exp(&kernel, negated(log_beta(shapes[0], shapes[1])));
  return kernel;
}

#endif
