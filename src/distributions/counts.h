// The distributions of counts. No derivative passes through a count, so counts are plain doubles.
#ifndef CT_COUNTS_H
#define CT_COUNTS_H

#include "distributions/tails.h"

// As in R, a count may be off by what rounding could have done to it.
static bool is_count(double x) {
  return x >= 0 && fabs(x - rint(x)) <= 1e-7 * fmax(1, x);
}

static double count_below(double x) {
  return floor(x + 1e-7);
}

// Poisson: lambda.

static jet dpois(const query *q) {
  if (VALUE(q->a) < 0)
    return INVALID;
  if (!is_count(VALUE(q->x)) || isinf(VALUE(q->a)))
    return no_density(q);
  return density(q, poisson_kernel(constant(rint(VALUE(q->x))), positive_of(q->a)));
}

static jet ppois(const query *q) {
  const double x = VALUE(q->x);
  if (VALUE(q->a) < 0)
    return INVALID;
  if (x < 0 || isinf(x) || isinf(VALUE(q->a)))
    return certainty(q, x == INFINITY);
  const query other = with_other_tail(*q);
  return incomplete_gamma(&other, positive_of(q->a), constant(count_below(x) + 1));
}

// Binomial: size and prob.

static bool is_valid_binomial(const query *q) {
  return is_count(VALUE(q->a)) && VALUE(q->b) >= 0 && VALUE(q->b) <= 1;
}

static jet dbinom(const query *q) {
  const double x = rint(VALUE(q->x)), n = rint(VALUE(q->a));
  if (!is_valid_binomial(q))
    return INVALID;
  if (!is_count(VALUE(q->x)) || x > n)
    return no_density(q);
  const share prob = share_of(q->b);
  product p = product_from_log(constant(0));
  if (x == 0 || x == n) {
    times_power(&p, x == 0 ? prob.y : prob.x, constant(n));
  } else {
    beta_point point = beta_point_of(prob, constant(x + 1), constant(n - x + 1));
    p = beta_kernel(&point, 1);
    times_exp(&p, constant(-log1p(n)));
  }
  return density(q, p);
}

static jet pbinom(const query *q) {
  const double x = count_below(VALUE(q->x)), n = rint(VALUE(q->a));
  if (!is_valid_binomial(q))
    return INVALID;
  if (VALUE(q->x) < 0 || x >= n)
    return certainty(q, VALUE(q->x) >= 0);
  const query other = with_other_tail(*q);
  return incomplete_beta(&other, q->b, constant(x + 1), constant(n - x));
}

// The logarithm of the absolute value of choose(n, k), for any real n.
static jet lchoose(const query *q) {
  const double k = rint(VALUE(q->a)), n = VALUE(q->x);
  if (k <= 0 || (n >= 0 && n < k && n == rint(n)))
    return constant(k == 0 ? 0 : -INFINITY);
  if (k == 1)
    return log_of(magnitude(q->x));
  if (isinf(n) || isinf(k))
    return isfinite(n) && n > 0 ? constant(-INFINITY) : INVALID;
  if (n >= 0 && n < k - 1)
    return ADD(log_beta(ADD(q->x, 1), SUB(k, q->x)),
               SUB(log_of(magnitude(sinpi_of(q->x))), log(PI)));
  jet spare = n < 0 ? negated(q->x) : SUB(q->x, k - 1);
  jet result = negated(ADD(log_beta(spare, constant(k)), log(k)));
  return VALUE(spare) == 1 ? revalued(result, 0) : result;
}

// Negative binomial: size, and prob or mu. The geometric distribution has the size 1.

// The point has the size as `a`, and the count as `b`.
static jet negative_binomial_density(const query *q, const beta_point *point) {
  product p = product_from_log(constant(0));
  if (VALUE(point->b) == 0) {
    times_power(&p, point->at.x, point->a);
  } else {
    p = beta_kernel(point, 0);
    times_exp(&p, negated(log_of(point->b)));
  }
  return density(q, p);
}

static jet dnbinom(const query *q) {
  if (VALUE(q->a) < 0 || VALUE(q->b) <= 0 || VALUE(q->b) > 1)
    return INVALID;
  if (!is_count(VALUE(q->x)))
    return no_density(q);
  const jet x = constant(rint(VALUE(q->x)));
  const beta_point point = beta_point_of(share_of(q->b), short_of_infinite(q->a), x);
  return negative_binomial_density(q, &point);
}

static jet dgeom(const query *q) {
  return dnbinom(&(query){q->x, constant(1), q->a, q->lower, q->log, q->result});
}

static jet dnbinom_mu(const query *q) {
  const jet x = constant(rint(VALUE(q->x))), size = short_of_infinite(q->a), mu = q->b;
  if (VALUE(size) < 0 || VALUE(mu) < 0)
    return INVALID;
  if (!is_count(VALUE(q->x)))
    return no_density(q);
  if (VALUE(x) + VALUE(size) == 0 && (VALUE(mu) == 0 || isinf(VALUE(mu))))
    return constant(q->log ? 0 : 1);
  if (isinf(VALUE(mu)))
    return no_density(q);
  // At a large size, the density is the Poisson one times a factor that goes to 1.
  if (VALUE(size) >= fmax(LARGE_SHAPE, fmax(VALUE(x), VALUE(mu)))) {
    product p = poisson_kernel(x, positive_of(mu));
    jet rest = SUB(stirling_error_rise(size, x), MUL(log1p_of(DIV(x, size)), 0.5));
    times_exp(&p, ADD(deviance(ADD(size, x), SUB(mu, x)), rest));
    return density(q, p);
  }
  const share prob = share_between(positive_of(size), positive_of(mu));
  const beta_point point = {prob, size, x, MUL(prob.x.value, SUB(mu, x))};
  return negative_binomial_density(q, &point);
}

static jet negative_binomial_probability(const query *q, share prob) {
  const double x = VALUE(q->x);
  if (x < 0 || isinf(x))
    return certainty(q, x > 0);
  return probability(q, beta_tail(prob, short_of_infinite(q->a), constant(count_below(x) + 1)));
}

static jet pnbinom(const query *q) {
  if (VALUE(q->a) < 0 || isinf(VALUE(q->a)) || VALUE(q->b) <= 0 || VALUE(q->b) > 1)
    return INVALID;
  if (VALUE(q->a) == 0 && VALUE(q->b) == 1)
    return certainty(q, VALUE(q->x) >= 0);
  return negative_binomial_probability(q, share_of(q->b));
}

static jet pnbinom_mu(const query *q) {
  if (VALUE(q->a) < 0 || VALUE(q->b) < 0 || isinf(VALUE(q->b)))
    return INVALID;
  if (VALUE(q->a) == 0)
    return certainty(q, VALUE(q->x) >= 0);
  const positive size = positive_of(short_of_infinite(q->a));
  return negative_binomial_probability(q, share_between(size, positive_of(q->b)));
}

#endif
