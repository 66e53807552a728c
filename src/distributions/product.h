// A density or a tail while it is being built, and the forms in which callers ask for it.
#ifndef CT_DISTRIBUTIONS_PRODUCT_H
#define CT_DISTRIBUTIONS_PRODUCT_H

#include "distributions/jet.h"

// The arguments of a function, in R's order. None is NaN.
typedef struct {
  jet x, a, b;
  bool lower, log;
  double result; // the function's value if the caller has it, and otherwise NaN
} query;

#define INVALID constant(NAN)

// A number that is not negative, with its logarithm. The logarithm may have digits that the value
// has lost.
typedef struct {
  jet value, log;
} positive;

static positive positive_of(jet x) {
  return (positive){x, log_of(x)};
}

// A probability `x`, and `y` = 1 - x.
typedef struct {
  positive x, y;
} share;

static share share_of(jet x) {
  return (share){positive_of(x), {SUB(1, x), log1p_of(negated(x))}};
}

static share mirrored(share s) {
  return (share){s.y, s.x};
}

// `odds` is x / y, and at most 1.
static share share_from_odds(positive odds) {
  jet x = DIV(odds.value, ADD(odds.value, 1)), log_y = negated(log1p_of(odds.value));
  return (share){{x, ADD(odds.log, log_y)}, {SUB(1, x), log_y}};
}

// The share of `x` in x + y.
static share share_between(positive x, positive y) {
  const jet log_odds = SUB(x.log, y.log);
  if (VALUE(log_odds) < 0)
    return share_from_odds((positive){DIV(x.value, y.value), log_odds});
  return mirrored(share_from_odds((positive){DIV(y.value, x.value), negated(log_odds)}));
}

// A product is kept as its logarithm. But one that is 0 at an edge can have a slope there, which
// the logarithm cannot pass on. So it is also kept as `factor * exp(rest)`, where `factor` has the
// low powers of small numbers.
typedef struct {
  jet log, factor, rest;
} product;

static product product_from_log(jet logarithm) {
  return (product){logarithm, constant(1), logarithm};
}

static void times_exp(product *p, jet logarithm) {
  p->log = ADD(p->log, logarithm);
  p->rest = ADD(p->rest, logarithm);
}

static void times_power(product *p, positive base, jet power) {
  jet logarithm = revalued(MUL(power, base.log), chain(VALUE(power), VALUE(base.log)));
  bool has_underflowed = VALUE(base.value) < 1e-300 && isfinite(VALUE(base.log));
  p->log = ADD(p->log, logarithm);
  bool is_low = VALUE(base.value) < 0.1 && VALUE(power) < ORDER + 1 && !has_underflowed;
  if (is_low && !is_constant(base.value))
    p->factor = MUL(p->factor, power_of(base.value, power));
  else
    p->rest = ADD(p->rest, logarithm);
}

static void times(product *p, jet x) {
  times_power(p, positive_of(x), constant(1));
}

static jet value_of(const product *p) {
  if (ORDER == 0)
    return exp_of(p->log);
  return revalued(MUL(p->factor, exp_of(p->rest)), exp(VALUE(p->log)));
}

static jet density(const query *q, product p) {
  return q->log ? p.log : value_of(&p);
}

// The density of a distribution that has all its mass at single points, or none at this one.
static jet point_density(const query *q, bool is_at_point) {
  return constant(is_at_point ? INFINITY : q->log ? -INFINITY : 0);
}

static jet no_density(const query *q) {
  return point_density(q, false);
}

// One tail of a distribution: the one that can be computed with all its digits.
typedef struct {
  product size;
  bool is_lower;
} tail;

// For a distribution whose lower tail is the upper tail of another.
static query with_other_tail(query q) {
  q.lower = !q.lower;
  return q;
}

static jet probability(const query *q, tail t) {
  if (t.is_lower == q->lower)
    return density(q, t.size);
  if (VALUE(t.size.log) > -LOG_TWO) {
    jet other = SUB(0, expm1_of(t.size.log));
    return q->log ? log_of(other) : other;
  }
  jet size = value_of(&t.size);
  return q->log ? log1p_of(SUB(0, size)) : SUB(1, size);
}

// The argument of a quantile function, as the tail that is at most 1/2. It is NaN if that argument
// is no probability.
typedef struct {
  positive size;
  bool is_lower;
} smaller_tail;

static smaller_tail smaller_tail_of(const query *q) {
  const positive given = q->log ? (positive){exp_of(q->x), q->x} : positive_of(q->x);
  const jet rest = q->log ? SUB(0, expm1_of(q->x)) : SUB(1, q->x);
  if (VALUE(given.value) <= VALUE(rest))
    return (smaller_tail){given, q->lower};
  return (smaller_tail){positive_of(rest), !q->lower};
}

// The first derivative of a tail by its variate alone is the density, which is much faster than a
// series. `rate` is the derivative of the variate. This shortcut is not taken far out in a tail,
// where the logarithms of the density and of the tail are so large that their difference loses its
// digits.
static bool can_use_density(const query *q, jet a, jet b, double rate) {
  return ORDER == 1 && is_constant(a) && is_constant(b) && isnormal(rate) && q->result > -200;
}

static jet probability_from_density(const query *q, double log_density, double rate) {
  jet result = constant(q->result);
  const double size = exp(log_density + log(fabs(rate)) - (q->log ? q->result : 0));
  result.part[PARTS - 1] = q->lower == (rate > 0) ? size : -size;
  return result;
}

// The probability where all the mass is on one side of `x`.
static jet certainty(const query *q, bool is_all_below) {
  return probability(q, (tail){product_from_log(constant(-INFINITY)), !is_all_below});
}

// An infinite parameter stands for a limit, which the formulas reach long before infinity, so it is
// replaced by 1e100. A tiny slope is left there. Without it, the slope through a reciprocal, as in
// `size = 1 / p`, would wrongly come out as 0.
static jet short_of_infinite(jet x) {
  return isinf(VALUE(x)) ? revalued(x, 1e100) : x;
}

#endif
