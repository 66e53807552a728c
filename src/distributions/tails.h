// The tails of the gamma and beta distributions. Each is its kernel times a factor, which is
//
// - a power series, for a shape below 1 near its end of the support;
// - an integral, near the mean of large shapes, where the other two would take too many terms;
// - a continued fraction elsewhere.
//
// The series and the fractions are those of DiDonato and Morris (1986, 1992) and DLMF 8.7, 8.9 and
// 8.17. A gamma distribution at z is the limit of a beta one whose x goes to 0 while b x stays z.
#ifndef CT_TAILS_H
#define CT_TAILS_H

#include "distributions/gammas.h"

// No series or fraction here needs a quarter as many terms. The limit is for a derivative that is
// 0, beside which no term ever counts as negligible.
enum { MOST_TERMS = 1000, HUGE_SHAPE = 500 };

// Returns the logarithm of the lower tail divided by x^a gamma(a + b) / gamma(b). Its error is
// small even relative to `a`. So the upper tail, which goes to 0 with `a`, can be computed from it.
static jet small_shape_series(jet a, jet x, jet bx) {
  jet power = constant(1), sum = constant(0);
  for (int n = 1; n < MOST_TERMS; n++) {
    power = MUL(power, SUB(x, DIV(bx, n)));
    jet term = DIV(power, ADD(a, n));
    sum = ADD(sum, term);
    if (is_negligible(term, sum))
      break;
  }
  return SUB(log1p_of(MUL(a, sum)), log_gamma_rise(constant(1), a));
}

// 1 / (b1 + a2 / (b2 + ...)), as the sum of the differences of its convergents (Steed's method).
typedef struct {
  jet sum, term, ratio;
} fraction;

static fraction start_fraction(jet denominator) {
  jet first = DIV(1, denominator);
  return (fraction){first, first, first};
}

// Returns whether the fraction has converged.
static bool extend_fraction(fraction *f, jet numerator, jet denominator) {
  jet scaled = MUL(numerator, f->ratio);
  f->ratio = DIV(1, ADD(denominator, scaled));
  f->term = negated(MUL(f->term, MUL(scaled, f->ratio)));
  f->sum = ADD(f->sum, f->term);
  return is_negligible(f->term, f->sum);
}

// Returns the lower tail divided by the kernel, for a point below the mean. The caller supplies
// `gap`, so that nothing cancels here for x near 1.
static jet lower_fraction(jet a, jet x, jet bx, jet gap) {
  jet offset = ADD(gap, 1), pace = SUB(2, x), inverse = DIV(1, ADD(a, 1));
  fraction f = start_fraction(MUL(MUL(a, inverse), offset));
  for (int n = 1; n < MOST_TERMS; n++) {
    jet last = ADD(a, n - 1), common = MUL(MUL(SUB(bx, MUL(x, n)), inverse), n);
    jet numerator = MUL(MUL(MUL(last, inverse), ADD(MUL(last, x), bx)), common);
    inverse = DIV(1, ADD(a, 2 * n + 1));
    jet growth = MUL(MUL(ADD(a, n), inverse), ADD(offset, MUL(pace, n)));
    if (extend_fraction(&f, numerator, ADD(ADD(common, n), growth)))
      break;
  }
  return f.sum;
}

// Returns the upper tail of a gamma distribution divided by its kernel, for a point above the mean.
// `gap` is a - z.
static jet upper_gamma_fraction(jet a, jet gap) {
  fraction f = start_fraction(SUB(1, gap));
  for (int n = 1; n < MOST_TERMS; n++) {
    if (extend_fraction(&f, MUL(SUB(a, n), n), SUB(2 * n + 1, gap)))
      break;
  }
  return f.sum;
}

// Gauss and Legendre's rule of 28 points on [0, 1]: distances from the middle, and weights.
static const double nodes[][2] = {
    {0.027539644942017136, 0.0550235065082376},  {0.08228464106669038, 0.05435559612914707},
    {0.13603081381758905, 0.05302788296142321},  {0.18812575804453935, 0.05105648378903038},
    {0.23793711247755914, 0.04846532899896496},  {0.28486023590570086, 0.04528587219651642},
    {0.3283255470194325, 0.041556708614450606},  {0.3678054390068159, 0.03732310711728439},
    {0.40282068545858957, 0.0326364619834998},   {0.43294626128719754, 0.027553672837858374},
    {0.45781651319606603, 0.022136467379502114}, {0.4771296403144691, 0.01645071389115219},
    {0.49065158268543635, 0.01056605629638563},  {0.4982212487869772, 0.0045621412965472586}};

// The integral from 0 up of exp(-slope t + p L(-t) + q L(ratio t)), where L(t) = log(1 + t) - t.
// For large p or q the integrand is nearly a normal density, and is cut off where it has no weight.
static jet tail_integral(jet slope, jet p, jet q, jet ratio) {
  const double s = VALUE(slope), root = hypot(sqrt(VALUE(p)), sqrt(VALUE(q)) * VALUE(ratio));
  const double end = 100 / (s + hypot(s, 10 * root));
  jet sum = constant(0);
  for (unsigned k = 0; k < 2 * sizeof nodes / sizeof *nodes; k++) {
    double t = end * (0.5 + (k % 2 == 0 ? 1 : -1) * nodes[k / 2][0]);
    jet curve =
        ADD(MUL(p, log1p_less_linear(constant(-t))), MUL(q, log1p_less_linear(MUL(ratio, t))));
    sum = ADD(sum, MUL(exp_of(SUB(curve, MUL(slope, t))), nodes[k / 2][1]));
  }
  return MUL(sum, end);
}

// `variance` is that of the gap. Four standard deviations or more from the mean, the continued
// fractions are short for any shape.
static bool needs_integral(double shape, double gap, double variance) {
  return shape > HUGE_SHAPE && fabs(gap) < 4 * sqrt(variance);
}

// For finite arguments, of which one may be 0.
static tail gamma_tail(positive z, jet a) {
  const jet zero = constant(0), one = constant(1), gap = SUB(a, z.value);
  if (VALUE(a) < 1 && VALUE(gap) > -1) {
    tail t = {product_from_log(small_shape_series(a, zero, z.value)), true};
    times_power(&t.size, z, a);
    return t;
  }
  tail t = {poisson_kernel(a, z), VALUE(gap) > 0};
  jet factor;
  if (!needs_integral(VALUE(a), VALUE(gap), VALUE(a)))
    factor = t.is_lower ? lower_fraction(a, zero, z.value, gap) : upper_gamma_fraction(a, gap);
  else if (t.is_lower)
    factor = tail_integral(SUB(gap, 1), SUB(a, 1), zero, zero);
  else
    factor = tail_integral(SUB(1, gap), zero, SUB(a, 1), one);
  if (VALUE(a) < 1)
    times(&t.size, a);
  times_exp(&t.size, log_of(VALUE(a) < 1 ? factor : MUL(factor, a)));
  return t;
}

static jet incomplete_gamma(const query *q, positive z, jet a) {
  const double rate = z.log.part[PARTS - 1];
  if (!can_use_density(q, a, a, rate))
    return probability(q, gamma_tail(z, a));
  const positive at = {constant(VALUE(z.value)), constant(VALUE(z.log))};
  return probability_from_density(q, VALUE(poisson_kernel(a, at).log) + log(VALUE(a)), rate);
}

static bool suits_series(double a, double b, double x) {
  return a < 1 && x * (a + b + 2) <= a + 1;
}

static product lower_beta_tail(const beta_point *p, bool is_series) {
  const jet a = p->a, b = p->b, x = p->at.x.value, y = p->at.y.value;
  if (is_series) {
    product size = product_from_log(small_shape_series(a, x, MUL(b, x)));
    times_power(&size, p->at.x, a);
    times_exp(&size, log_gamma_rise(ADD(b, 1), a));
    // What is left of gamma(a + b) / gamma(b) is b / (a + b).
    if (VALUE(b) < VALUE(a))
      times(&size, b);
    times_exp(&size, negated(VALUE(b) < VALUE(a) ? log_of(ADD(a, b)) : log1p_of(DIV(a, b))));
    return size;
  }
  product size = beta_kernel(p, 0);
  jet factor;
  if (needs_integral(fmin(VALUE(a), VALUE(b)), VALUE(p->gap), VALUE(a) * VALUE(y))) {
    jet slope = DIV(ADD(p->gap, SUB(x, y)), y);
    factor = DIV(tail_integral(slope, SUB(a, 1), SUB(b, 1), DIV(x, y)), y);
  } else {
    factor = lower_fraction(a, x, MUL(b, x), p->gap);
  }
  times_exp(&size, log_of(factor));
  return size;
}

// For finite shapes. One of them may be 0 if x is inside the support.
static tail beta_tail(share at, jet a, jet b) {
  beta_point p = beta_point_of(at, a, b);
  bool is_low_series = suits_series(VALUE(a), VALUE(b), VALUE(at.x.value));
  bool is_high_series = suits_series(VALUE(b), VALUE(a), VALUE(at.y.value));
  if (is_low_series || (!is_high_series && VALUE(p.gap) >= 0))
    return (tail){lower_beta_tail(&p, is_low_series), true};
  p = (beta_point){mirrored(at), b, a, negated(p.gap)};
  return (tail){lower_beta_tail(&p, is_high_series), false};
}

static jet incomplete_beta(const query *q, jet x, jet a, jet b) {
  const double rate = x.part[PARTS - 1] / (VALUE(x) * (1 - VALUE(x)));
  if (!can_use_density(q, a, b, rate))
    return probability(q, beta_tail(share_of(x), a, b));
  const beta_point p = beta_point_of(share_of(constant(VALUE(x))), a, b);
  return probability_from_density(q, VALUE(beta_kernel(&p, 0).log), rate);
}

#endif
