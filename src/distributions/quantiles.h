// Quantile functions that have no closed form. The value is a root of the distribution function,
// and the derivatives follow from that function's, by the implicit function theorem.
#ifndef CT_QUANTILES_H
#define CT_QUANTILES_H

#include "distributions/continuous.h"

// The search is over all real numbers `u`, which `variate` takes to the support. `centre` and
// `spread` are roughly the mean and the standard deviation of `u`.
typedef struct {
  jet (*probability)(const query *q);
  double (*variate)(double u);
  double centre, spread;
} invertible;

// Beyond this size of `u`, every variate has reached the end of its support.
enum { FARTHEST = 800, MOST_STEPS = 200 };

// How far the logarithm of the tail at `u` is past `log_p`. It rises with `u`.
static double excess(const invertible *f, query at, double log_p, double u) {
  at.x = constant(f->variate(u));
  const double gap = VALUE(f->probability(&at)) - log_p;
  return at.lower ? gap : -gap;
}

// Doubles a step until it passes the root, and then closes in by false position. An end of the
// bracket that does not move is given less weight (Anderson and Bjorck 1973), and a slow or
// infinite case is bisected.
static double find_quantile(const invertible *f, query at, double log_p) {
  const double z = (at.lower ? -1 : 1) * normal_quantile(exp(log_p), log_p);
  double step = fmin(fmax(f->spread, 1e-15), 1), kept, kept_excess;
  double u = fmin(fmax(f->centre, -5), FARTHEST) + fmin(fmax(z, -8), 8) * step;
  double last = excess(f, at, log_p, u);
  step *= last > 0 ? -0.25 : 0.25;
  do {
    if (last == 0 || fabs(u) > 2 * FARTHEST)
      return f->variate(u);
    kept = u;
    kept_excess = last;
    step *= 2;
    u += step;
    last = excess(f, at, log_p, u);
  } while ((last > 0) == (kept_excess > 0));
  for (int k = 0; k < MOST_STEPS && last != 0; k++) {
    const bool is_bisected = isinf(last - kept_excess) || (k >= 8 && k % 2 == 0);
    const double least = 2.3e-16 * fmax(fabs(u), 0.25);
    if (fabs(kept - u) <= 2 * least)
      break;
    step = (kept - u) * (is_bisected ? 0.5 : last / (last - kept_excess));
    step = copysign(fmin(fmax(fabs(step), least), fabs(kept - u) - least), kept - u);
    const double next = excess(f, at, log_p, u + step);
    if ((next > 0) != (last > 0)) {
      kept = u;
      kept_excess = last;
    } else if (!is_bisected) {
      kept_excess *= next / last < 1 ? 1 - next / last : 0.5;
    }
    u += step;
    last = next;
  }
  // If the tail is 0 at one end of the bracket, the root is beyond the numbers that doubles can
  // tell apart.
  const bool is_beyond = isinf(kept_excess) && last != 0 && !isinf(f->variate(u));
  return f->variate(is_beyond ? kept : u);
}

// Each step along the tangent of the smaller tail makes one more order of derivatives exact. Where
// that tail is 0, its logarithm has no derivatives, and so the tail itself is followed.
static jet invert(const query *q, const invertible *f, bool is_valid) {
  const smaller_tail p = smaller_tail_of(q);
  const bool is_end = isinf(VALUE(p.size.log));
  if (isnan(VALUE(p.size.log)) || (!is_valid && !is_end))
    return INVALID;
  query at = {q->x, q->a, q->b, p.is_lower, !is_end, NAN};
  if (ORDER == 0 && is_end)
    return constant(f->variate(p.is_lower ? -INFINITY : INFINITY));
  if (ORDER == 0)
    return constant(find_quantile(f, at, VALUE(p.size.log)));
  const jet target = is_end ? p.size.value : p.size.log;
  const double unit = q->result == 0 || isinf(q->result) ? 1 : fabs(q->result);
  at.x = constant(q->result);
  at.result = VALUE(target);
  query moving = {at.x, constant(VALUE(at.a)), constant(VALUE(at.b)), at.lower, at.log, at.result};
  moving.x.part[PARTS - 1] = unit;
  const jet tangent = f->probability(&moving);
  if (isinf(VALUE(tangent)))
    return at.x;
  const double slope = copysign(tangent.part[PARTS - 1], at.lower ? 1 : -1);
  for (int k = 0; k < ORDER; k++) {
    const jet miss = revalued(SUB(f->probability(&at), target), 0);
    at.x = SUB(at.x, revalued(MUL(DIV(miss, slope), unit), 0));
  }
  return at.x;
}

static double sigmoid(double u) {
  return u > 0 ? 1 - 1 / (1 + exp(u)) : exp(u) / (1 + exp(u));
}

// This is the quantile for the scale 1, so `b` must be 1.
static jet qgamma(const query *q) {
  const double shape = VALUE(q->a);
  return invert(q, &(invertible){pgamma, exp, log(shape), 1 / sqrt(shape)}, shape >= 0);
}

static jet qbeta(const query *q) {
  const double a = VALUE(q->a), b = VALUE(q->b);
  const invertible f = {pbeta, sigmoid, a == b ? 0 : log(a / b), sqrt(1 / a + 1 / b)};
  return a < 0 || b < 0 ? INVALID : invert(q, &f, true);
}

static jet qt(const query *q) {
  return invert(q, &(invertible){pt, sinh, 0, 0.7}, VALUE(q->a) > 0);
}

#endif
