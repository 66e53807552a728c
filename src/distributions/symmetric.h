// The normal, logistic and Cauchy distributions at location 0 and scale 1, and the distribution and
// quantile functions that follow for any location and scale.
#ifndef CT_SYMMETRIC_H
#define CT_SYMMETRIC_H

#include "core/special.h"
#include "distributions/product.h"

typedef struct {
  jet (*log_tail)(jet u);                     // of the upper tail, for u >= 0
  double (*quantile)(double p, double log_p); // the `u` of an upper tail of at most 1/2
} symmetric;

static jet normal_log_density(jet z) {
  return SUB(MUL(z, MUL(z, -0.5)), LOG_ROOT_TWO_PI);
}

// The tail is the density times Mills' ratio, whose derivatives are moments of the excess over u.
static jet normal_log_tail(jet u) {
  series mills = {1};
  for (int k = 1; k <= ORDER; k++)
    mills[k] = -mills[k - 1] * ct_normal_ratio(VALUE(u), k) / k;
  jet logarithm = ADD(normal_log_density(u), log_with_value(compose(mills, u), 0));
  return revalued(logarithm, ct_log_ndtr(-VALUE(u)));
}

// Where `p` underflows, Newton's method goes on from the first terms of the asymptotic series.
static double normal_quantile(double p, double log_p) {
  if (p > 1e-300)
    return -ct_ndtri(p);
  double u = sqrt(2.0) * sqrt(-log_p - log(-log_p) / 2 - LOG_ROOT_TWO_PI - LOG_TWO / 2);
  for (int step = 0; step < 3 && u < 1e8; step++)
    u += (ct_log_ndtr(-u) - log_p) / ct_normal_ratio(u, 0);
  return u;
}

static jet logistic_log_tail(jet u) {
  return negated(ADD(u, log1p_of(exp_of(negated(u)))));
}

static double logistic_quantile(double p, double log_p) {
  return p > 0.25 ? log1p((1 - 2 * p) / p) : log1p(-p) - log_p;
}

static jet cauchy_log_tail(jet u) {
  return log_of(DIV(VALUE(u) > 1 ? atan_of(DIV(1, u)) : SUB(PI / 2, atan_of(u)), PI));
}

static double cauchy_quantile(double p, double log_p) {
  (void)log_p;
  return ct_cospi(p) / ct_sinpi(p);
}

static const symmetric normal = {normal_log_tail, normal_quantile};
static const symmetric logistic = {logistic_log_tail, logistic_quantile};
static const symmetric cauchy = {cauchy_log_tail, cauchy_quantile};

static jet standardized(const query *q) {
  return DIV(SUB(q->x, q->a), q->b);
}

static jet symmetric_probability(const query *q, const symmetric *family, jet z) {
  if (!isfinite(VALUE(z)))
    return isnan(VALUE(z)) ? INVALID : certainty(q, VALUE(z) > 0);
  return probability(q, (tail){product_from_log(family->log_tail(magnitude(z))), VALUE(z) < 0});
}

// Each step along the tangent of the tail makes one more order of derivatives exact.
static jet inverse_of_tail(const symmetric *family, double p, jet log_p) {
  jet u = constant(family->quantile(p, VALUE(log_p))), moving = u;
  if (ORDER == 0)
    return u;
  moving.part[PARTS - 1] = 1;
  const double slope = family->log_tail(moving).part[PARTS - 1];
  for (int k = 0; k < ORDER; k++)
    u = SUB(u, revalued(DIV(SUB(family->log_tail(u), log_p), slope), 0));
  return u;
}

static jet symmetric_quantile(const query *q, const symmetric *family) {
  const smaller_tail p = smaller_tail_of(q);
  const jet log_p = p.size.log;
  if (isnan(VALUE(log_p)))
    return INVALID;
  const double sign = p.is_lower ? -1 : 1;
  // The slope of an infinite quantile is infinite too.
  if (isinf(VALUE(log_p)))
    return ADD(revalued(q->a, 0),
               revalued(MUL(q->x, q->lower ? INFINITY : -INFINITY), sign * INFINITY));
  if (VALUE(q->b) < 0)
    return INVALID;
  return ADD(q->a, MUL(q->b, MUL(inverse_of_tail(family, VALUE(p.size.value), log_p), sign)));
}

#endif
