# The tails of the gamma, beta and t distributions. R computes their values. Their derivatives come
# from the density and from differences, and from series where those two would lose their digits.

# The logarithm of a tail. `lower` is 0 or 1, or a tensor of those.
log_tail <- function(family, x, a, b, lower) {
  slope <- function(k, y, x, a, b, lower) {
    slope <- if (k == 1) {
      (2 * lower - 1) * exp(tail_density(family, x, a, b) - y)
    } else {
      shape_slope(family, list(x, a, b), k, y, lower)
    }
    # Past the end of the support, the tail is constant.
    tch_where(tch_isnan(slope) & !tch_isnan(y), 0, slope)
  }
  with_slopes(in_r(paste0("p", family), x, a, b, lower), slope, x, a, b, lower)
}

tail_density <- function(family, x, a, b) {
  if (family == "t") log_density("dt", x, a) else log_density(paste0("d", family), x, a, b)
}

# The logarithm of the smaller tail is smooth at the scale of the steps. They are powers of two, so
# that a large shape does not round them.
shape_slope <- function(family, arguments, k, y, lower) {
  side <- as_double(tch_where(tch_gt(y, log(0.5)), 1 - lower, lower))
  smaller <- do.call(log_tail, c(family, arguments, list(side)))
  shape <- untracked(arguments[[k]])
  spread <- switch(family,
    t = shape,
    gamma = sqrt(shape),
    beta = sqrt(shape * (1 + shape / untracked(as_double(arguments[[5 - k]]))))
  )
  step <- 2^round(log2(tch_minimum(shape, spread)) - 6)
  across <- function(values) array(values, c(8, rep(1, max(ndim_of(y), 1))))
  arguments[[k]] <- tch_add(arguments[[k]], tch_mul(step, across(c(1:4, -(1:4)))))
  weights <- c(4 / 5, -1 / 5, 4 / 105, -1 / 280)
  tails <- do.call(log_tail, c(family, arguments, list(side)))
  slope <- reshaped(tch_sum(tch_mul(tails, across(c(weights, -weights))), 1), shape_of(y)) / step
  tch_where(tch_eq(side, lower), slope, -times_or_zero(exp(smaller - y), slope))
}

# Below this logarithm of a tail, the continued fractions need no more than `fraction_terms`.
far_log_tail <- -200
fraction_terms <- 8

# The continued fraction by which the lower tail of a beta distribution falls short of
# `density * x * (1 - x) / a`. `bx` is `b * x`, so that an `x` of 0 gives the gamma's at `bx`.
lower_fraction <- function(x, a, bx) {
  fraction <- 1
  for (m in fraction_terms:0) {
    fraction <- 1 - (a + m) / (a + 2 * m) * ((a + m) * x + bx) / (a + 2 * m + 1) / fraction
    if (m > 0) fraction <- 1 + m / (a + 2 * m - 1) * (bx - m * x) / (a + 2 * m) / fraction
  }
  fraction
}

# The same for the upper tail of a gamma distribution and `density * x`.
upper_gamma_fraction <- function(x, a) {
  fraction <- x - a + 2 * fraction_terms + 1
  for (m in fraction_terms:1) fraction <- x - a + (2 * m - 1) + m * (a - m) / fraction
  fraction
}

# The logarithm of a far tail over the density. It is NaN on the near side of the mean.
log_mills_ratio <- function(family, x, a, b, lower) {
  if (family == "t") {
    share <- 1 / (1 + x^2 / a)
    return(log(signed(-x, lower) / a / lower_fraction(share, a / 2, share / 2)))
  }
  if (family == "gamma" && !lower) {
    return(tch_where(tch_gt(x, a + 50), log(x / upper_gamma_fraction(x, a)), NaN))
  }
  if (family == "gamma") {
    return(tch_where(tch_lt(x, a), log(x) - log(a * lower_fraction(0, a, x)), NaN))
  }
  end <- beta_end(x, a, b, lower)
  ratio <- log(x) + log1p(-x) - log(end$a * lower_fraction(end$x, end$a, end$b * end$x))
  tch_where(tch_lt(end$x * (a + b + 2), end$a + 1), ratio, NaN)
}

# The arguments of the beta distribution whose lower tail is that tail of this one.
beta_end <- function(x, a, b, lower) {
  if (lower) list(x = x, a = a, b = b) else list(x = 1 - x, a = b, b = a)
}

# Far out, the logarithms of the density and of the tail are too large to be subtracted.
mend_far_tail <- function(y, family, x, a, b, lower) {
  is_far <- tch_lt(y, far_log_tail) & tch_isfinite(y)
  if (!any(is_far)) return(y)
  formula <- tail_density(family, x, a, b) + log_mills_ratio(family, x, a, b, lower)
  replace_slopes(y, is_far & tch_isfinite(formula), formula)
}

# At an `end` of the support, as from beta_end(), the lower tail vanishes as a power of `x`.
# `is_wanted` says whether `value` is that tail or the other one.
mend_end <- function(value, family, end, is_wanted, log) {
  x <- end$x
  a <- end$a
  if (!has_moving_edge(list(x))) return(value)
  rest <- if (family == "gamma") {
    -x - lgamma(a + 1) - log(lower_fraction(0, a, x))
  } else {
    end$b * log1p(-x) - log(a) - tch_lbeta(a, end$b) - log(lower_fraction(x, a, end$b * x))
  }
  power <- split_power(x, a, tch_where(tch_gt(a, 1e-3), edge_width / (1 + end$b), 0))
  formula <- if (is_wanted && log) {
    times_or_zero(a, log(x)) + rest
  } else {
    small_or_rest(times_or_zero(power$factor, exp(rest)), is_wanted, log)
  }
  replace_slopes(value, power$is_near & tch_gt(a, 0) & tch_isfinite(rest), formula)
}

small_or_rest <- function(small, is_wanted, log) {
  if (is_wanted) return(if (log) log(small) else small)
  if (log) log1p(-small) else 1 - small
}

# As `a` goes to 0 the upper tail vanishes with it, and as `b` does the lower. `side` is TRUE for
# `a`. That tail is smooth there, and is extrapolated from larger shapes.
mend_small_shape <- function(value, family, x, a, b, side, is_wanted, log) {
  end <- beta_end(x, a, b, side)
  if (!requires_grad(end$a) || !any(tch_lt(end$a, 1e-4))) return(value)
  step <- untracked(0.02 / (2 + abs(log(end$x)) + abs(log(end$b)) + 1 / end$b))
  moved <- function(k) {
    exp(log_tail(family, x, a + side * k * step, b + (1 - side) * k * step, 1 - side))
  }
  small <- Reduce(`+`, lapply(1:6, function(k) (-1)^(k + 1) * choose(6, k) * moved(k)))
  is_small <- tch_ge(end$a, 0) & tch_lt(end$a, step / 100) & tch_gt(step, 0)
  if (is_wanted && log) is_small <- is_small & tch_eq(end$a, 0)
  small <- revalued(small, exp(in_r(paste0("p", family), x, a, b, 1 - side)))
  replace_slopes(value, is_small, small_or_rest(small, is_wanted, log))
}

# With many degrees of freedom, differences by them are too small to see. Fisher's expansion gives
# the normal deviate that has the same tail.
mend_normal_limit <- function(value, x, df, lower, log) {
  deviate <- function() {
    s <- x^2
    w <- 1 / short_of_infinite(df)
    third <- (((35 * s + 19) * s + 1) * s - 15) / 384
    x * (1 - w * ((s + 1) / 4 - w * (((13 * s + 8) * s + 3) / 96 - w * third)))
  }
  is_normal <- tch_gt(df, 1e4 * (1 + x^2))
  replace_slopes(value, is_normal, normal_tail(signed(deviate(), lower), log))
}

# A tail or its logarithm. For the gamma distribution, `b` is 1.
tail_of <- function(family, x, a, b, lower, log) {
  y <- log_tail(family, x, a, b, lower + 0)
  if (!requires_grad(y)) return(unless_log(y, log))
  a <- as_double(a)
  b <- as_double(b)
  value <- if (log) mend_far_tail(y, family, x, a, b, lower) else exp(y)
  if (family == "t") return(mend_normal_limit(value, x, a, lower, log))
  for (side in c(TRUE, if (family == "beta") FALSE)) {
    value <- mend_end(value, family, beta_end(x, a, b, side), lower == side, log)
    value <- mend_small_shape(value, family, x, a, b, side, lower != side, log)
  }
  value
}
