# Faster ways to the functions of src/distributions, for ordinary arguments. A formula of tensor
# operations is fused and vectorised, stays on a GPU, and joins the scalar code of a plan. None is
# needed: a function that has no formula is computed in C.

# Gives `x * y`, but 0 where either is 0.
times_or_zero <- function(x, y) .External(C_apply, "chain_mul", x, y)

# Takes `lgamma()` of a tensor even for an R number, so that both give the same bits.
log_gamma <- function(x) lgamma(as_double(x))

log_beta <- function(a, b) log_gamma(a) + log_gamma(b) - log_gamma(a + b)

log_choose <- function(n, k) log_gamma(n + 1) - log_gamma(n - k + 1) - log_gamma(k + 1)

normal_log_density <- function(x, mean, sd) .External(C_apply, "normal_log_density", x, mean, sd)

# Comparisons of tensors or numbers, which are false for NA.
is_above <- function(x, y) if (is_tensor(x) || is_tensor(y)) tch_gt(x, y) else isTRUE(x > y)

is_at_least <- function(x, y) if (is_tensor(x) || is_tensor(y)) tch_ge(x, y) else isTRUE(x >= y)

is_count <- function(x) is_at_least(x, 0) & is_at_least(floor(x), x)

is_share <- function(x) is_at_least(x, 0) & is_at_least(1, x)

# Up to here, differences of lgamma() and of x * log(x) are right to about 1e-11.
is_ordinary <- function(x) is_at_least(5000, x)

# The condition that a density is not near an edge. It has powers of the numbers in `...` as
# factors. Unless its `log` is wanted, none of them that has a gradient may be small, since the
# second derivative of `exp(log(x))` is wrong by 1e-16 / x.
is_off_edge <- function(log, ...) {
  if (log) return(TRUE)
  Reduce(`&`, lapply(Filter(requires_grad, list(...)), tch_ge, 1e-6), TRUE)
}

# The absolute value, with a second derivative at 0 that suits a smooth, even function of it.
smooth_abs <- function(x) tch_where(tch_ge(x, 0), x, -x)

# The standard variate whose lower tail is the wanted one.
standardize_variate <- function(x, location, scale, lower) {
  if (!identical(location, 0)) x <- x - location
  if (!identical(scale, 1)) x <- x / scale
  if (lower) x else -x
}

normal_tail <- function(z, log) {
  if (!log) return(.External(C_apply, "ndtr", z))
  smaller <- .External(C_apply, "ndtr", -smooth_abs(z))
  near <- tch_where(tch_ge(z, 0), log1p(-smaller), log(smaller))
  is_near <- tch_gt(z, -20)
  if (!solving$is_recording && all(is_near)) near else tch_where(is_near, near, tch_log_ndtr(z))
}

# The probability of either tail, from the `hazard`, which is minus the logarithm of the upper tail.
hazard_tail <- function(hazard, lower, log) {
  if (!lower) return(if (log) -hazard else exp(-hazard))
  if (!log) return(-expm1(-hazard))
  tch_where(tch_gt(hazard, log(2)), log1p(-exp(-hazard)), log(-expm1(-hazard)))
}

negative_binomial_ways <- function(x, size) {
  list(
    log_gamma(x + size) - log_gamma(size) - log_gamma(x + 1),
    is_count(x) & is_at_least(1e7, x), is_above(size, 0) & is_ordinary(size),
    precise = is_ordinary(x)
  )
}

# Each formula gives a list of its value and of the conditions under which that is right, provided
# that it is finite. Where only the condition `precise` fails, the derivatives are still right. The
# value of a density is always its logarithm.
fused_formulas <- list(
  dlnorm = function(x, mean, sd, ...) list(normal_log_density(log(x), mean, sd) - log(x)),
  dexp = function(x, rate, ..., log) {
    list(log(rate) - rate * x, is_at_least(x, 0), is_off_edge(log, rate))
  },
  dgamma = function(x, shape, scale, ..., log) {
    z <- x / scale
    list(
      times_or_zero(shape - 1, log(z)) - z - (log_gamma(shape) + log(scale)),
      is_at_least(x, 0), is_above(shape, 0) & is_ordinary(shape),
      is_off_edge(log, x, 1 / scale, shape)
    )
  },
  dgamma_rate = function(x, shape, rate, ...) fused_formulas$dgamma(x, shape, 1 / rate, ...),
  dbeta = function(x, a, b, ..., log) {
    list(
      times_or_zero(a - 1, log(x)) + times_or_zero(b - 1, log1p(-x)) - log_beta(a, b),
      is_share(x), is_above(a, 0), is_above(b, 0), is_ordinary(a + b),
      is_off_edge(log, x, 1 - x, a, b)
    )
  },
  dt = function(x, df, ...) {
    constant <- log_gamma((df + 1) / 2) - log_gamma(df / 2) - 0.5 * log(df * pi)
    list(constant - (df + 1) / 2 * log1p(x^2 / df), is_ordinary(df))
  },
  dcauchy = function(x, location, scale, ...) {
    list(-log1p(((x - location) / scale)^2) - log(pi * scale))
  },
  dlogis = function(x, location, scale, ...) {
    z <- smooth_abs((x - location) / scale)
    list(-z - 2 * log1p(exp(-z)) - log(scale))
  },
  dweibull = function(x, shape, scale, ..., log) {
    z <- x / scale
    list(
      times_or_zero(shape - 1, log(z)) - z^shape + (log(shape) - log(scale)),
      is_at_least(x, 0), is_off_edge(log, x)
    )
  },
  dbinom = function(x, size, prob, ..., log) {
    list(
      log_choose(size, x) + times_or_zero(x, log(prob)) + times_or_zero(size - x, log1p(-prob)),
      is_count(x), is_count(size), is_share(prob), is_off_edge(log, prob, 1 - prob),
      precise = is_ordinary(size)
    )
  },
  dpois = function(x, lambda, ..., log) {
    list(
      times_or_zero(x, log(lambda)) - lambda - log_gamma(x + 1),
      is_count(x), is_at_least(lambda, 0), is_off_edge(log, lambda), precise = is_ordinary(x)
    )
  },
  dnbinom = function(x, size, prob, ..., log) {
    ways <- negative_binomial_ways(x, size)
    value <- ways[[1]] + size * log(prob) + times_or_zero(x, log1p(-prob))
    c(list(value, is_at_least(1, prob), is_off_edge(log, prob, 1 - prob, size)), ways[-1])
  },
  dnbinom_mu = function(x, size, mu, ..., log) {
    ways <- negative_binomial_ways(x, size)
    odds <- mu / size
    value <- ways[[1]] + times_or_zero(x, log(odds)) - (x + size) * log1p(odds)
    c(list(value, is_at_least(mu, 0), is_off_edge(log, mu, size)), ways[-1])
  },
  dgeom = function(x, prob, ..., log) {
    list(
      log(prob) + times_or_zero(x, log1p(-prob)),
      is_count(x), is_at_least(1, prob), is_off_edge(log, prob, 1 - prob)
    )
  },
  pnorm = function(x, mean, sd, lower, log) {
    list(normal_tail(standardize_variate(x, mean, sd, lower), log), is_above(sd, 0))
  },
  plnorm = function(x, ...) fused_formulas$pnorm(tch_where(tch_le(x, 0), -Inf, log(x)), ...),
  pexp = function(x, rate, unused, lower, log) {
    list(hazard_tail(tch_clamp(x, min = 0) * rate, lower, log), is_above(rate, 0))
  },
  plogis = function(x, location, scale, lower, log) {
    z <- standardize_variate(x, location, scale, lower)
    list(if (log) tch_logsigmoid(z) else tch_sigmoid(z), is_above(scale, 0))
  },
  pweibull = function(x, shape, scale, lower, log) {
    hazard <- (tch_clamp(x, min = 0) / scale)^shape
    list(hazard_tail(hazard, lower, log), is_above(shape, 0), is_above(scale, 0))
  },
  pcauchy = function(x, location, scale, lower, log) {
    z <- standardize_variate(x, location, scale, lower)
    value <- tch_atan2(1, -z) / pi
    if (log) value <- tch_where(tch_gt(z, 0), log1p(-tch_atan2(1, z) / pi), log(value))
    list(value, is_above(scale, 0))
  },
  qnorm = function(p, mean, sd, lower, log) {
    if (!log) list(mean + sd * if (lower) tch_ndtri(p) else -tch_ndtri(p), is_above(sd, 0))
  },
  qlogis = function(p, location, scale, lower, log) {
    z <- if (log) p - hazard_tail(-p, TRUE, TRUE) else tch_logit(p)
    list(location + scale * if (lower) z else -z, is_at_least(scale, 0))
  },
  lbeta = function(a, b, ...) {
    list(
      log_beta(a, b), is_above(a, 0.01), is_above(b, 0.01), is_ordinary(a + b),
      precise = is_at_least(50, a + b)
    )
  },
  lchoose = function(n, k, ...) {
    list(log_choose(n, round(k)), is_count(k), is_at_least(n, k), is_ordinary(n))
  }
)
