# The distribution functions of R that only lifted code has. They have R's arguments, and
# R/lift-math.R gives them R's recycling.

# nolint start: object_name_linter.

lifted_pchisq <- function(q, df, ncp = 0, lower.tail = TRUE, log.p = FALSE) {
  refuse_ncp(ncp)
  in_float64(list(q = q, df = df), function(q, df) {
    tch_pgamma(q, df / 2, scale = 2, lower.tail = lower.tail, log.p = log.p)
  })
}

lifted_pcauchy <- function(q, location = 0, scale = 1, lower.tail = TRUE, log.p = FALSE) {
  probability_of("pcauchy", list(q = q, location = location, scale = scale), lower.tail, log.p)
}

lifted_qcauchy <- function(p, location = 0, scale = 1, lower.tail = TRUE, log.p = FALSE) {
  probability_of("qcauchy", list(p = p, location = location, scale = scale), lower.tail, log.p)
}

lifted_df <- function(x, df1, df2, ncp, log = FALSE) {
  if (!missing(ncp)) refuse_ncp(ncp)
  density_of("df", list(x = x, df1 = df1, df2 = df2), log)
}

lifted_pf <- function(q, df1, df2, ncp, lower.tail = TRUE, log.p = FALSE) {
  if (!missing(ncp)) refuse_ncp(ncp)
  probability_of("pf", list(q = q, df1 = df1, df2 = df2), lower.tail, log.p)
}

lifted_pnbinom <- function(q, size, prob, mu, lower.tail = TRUE, log.p = FALSE) {
  if (missing(prob) == missing(mu)) abort("argument", "Give either `prob` or `mu`.")
  last <- if (missing(mu)) list(prob = prob) else list(mu = mu)
  name <- if (missing(mu)) "pnbinom" else "pnbinom_mu"
  probability_of(name, c(list(q = q, size = size), last), lower.tail, log.p)
}

lifted_pgeom <- function(q, prob, lower.tail = TRUE, log.p = FALSE) {
  lifted_pnbinom(q, 1, prob, lower.tail = lower.tail, log.p = log.p)
}

# `value`, but NaN where it `is_invalid`, or where one of the arguments in `...` is missing.
mark_invalid <- function(value, is_invalid, ...) {
  for (x in list(...)) is_invalid <- is_invalid | is.na(x)
  if (isFALSE(is_invalid)) value else tch_where(is_invalid, NaN, value)
}

lifted_punif <- function(q, min = 0, max = 1, lower.tail = TRUE, log.p = FALSE) {
  in_float64(list(q = q, min = min, max = max), function(q, min, max) {
    share <- (if (lower.tail) q - min else max - q) / (max - min)
    share <- tch_where(tch_le(q, min), 1 - lower.tail, share)
    share <- tch_where(tch_ge(q, max), 0 + lower.tail, share)
    is_invalid <- is_above(min, max) | !is.finite(min) | !is.finite(max)
    mark_invalid(if (log.p) log(share) else share, is_invalid)
  })
}

lifted_qunif <- function(p, min = 0, max = 1, lower.tail = TRUE, log.p = FALSE) {
  in_float64(list(p = p, min = min, max = max), function(p, min, max) {
    share <- if (!log.p) if (lower.tail) p else 1 - p else if (lower.tail) exp(p) else -expm1(p)
    mark_invalid(min + share * (max - min), !is_share(share) | is_above(min, max))
  })
}

# Minus the logarithm of the upper tail, from the argument of a quantile function.
find_hazard <- function(p, lower, log) {
  hazard <- if (!lower) {
    if (log) 0 - p else 0 - log(p)
  } else {
    0 - if (log) hazard_tail(-p, TRUE, TRUE) else log1p(-p)
  }
  mark_invalid(hazard, tch_lt(hazard, 0))
}

# The quantile of a distribution on the positive numbers, from the `standard` one at the scale 1. As
# in R, the quantiles 0 and Inf stay where they are at any scale.
scale_quantile <- function(standard, scale) {
  is_end <- tch_eq(standard, Inf) | tch_eq(standard, 0) & is_at_least(scale, Inf)
  mark_invalid(tch_where(is_end, standard, standard * scale), is_above(0, scale), scale)
}

lifted_qexp <- function(p, rate = 1, lower.tail = TRUE, log.p = FALSE) {
  in_float64(list(p = p, rate = rate), function(p, rate) {
    scale_quantile(find_hazard(p, lower.tail, log.p), 1 / rate)
  })
}

lifted_qweibull <- function(p, shape, scale = 1, lower.tail = TRUE, log.p = FALSE) {
  in_float64(list(p = p, shape = shape, scale = scale), function(p, shape, scale) {
    hazard <- find_hazard(p, lower.tail, log.p)
    is_end <- is_at_least(shape, Inf) & !is.finite(log(hazard))
    standard <- tch_where(is_end, hazard, hazard^(1 / shape))
    mark_invalid(scale_quantile(standard, scale), !is_above(shape, 0) | !is_above(scale, 0))
  })
}

lifted_qlnorm <- function(p, meanlog = 0, sdlog = 1, lower.tail = TRUE, log.p = FALSE) {
  exp(tch_qnorm(p, meanlog, sdlog, lower.tail, log.p))
}

lifted_qgamma <- function(p, shape, rate = 1, scale = 1 / rate, lower.tail = TRUE, log.p = FALSE) {
  gamma_scale(!missing(rate), !missing(scale), rate, scale)
  in_float64(list(p = p, shape = shape, scale = scale), function(p, shape, scale) {
    standard <- probability_of("qgamma", list(p, shape, 1), lower.tail, log.p)
    mark_invalid(scale_quantile(standard, scale), !is_above(scale, 0))
  })
}

lifted_qchisq <- function(p, df, ncp = 0, lower.tail = TRUE, log.p = FALSE) {
  refuse_ncp(ncp)
  lifted_qgamma(p, df / 2, scale = 2, lower.tail = lower.tail, log.p = log.p)
}

lifted_qbeta <- function(p, shape1, shape2, ncp = 0, lower.tail = TRUE, log.p = FALSE) {
  refuse_ncp(ncp)
  probability_of("qbeta", list(p = p, shape1 = shape1, shape2 = shape2), lower.tail, log.p)
}

lifted_qt <- function(p, df, ncp, lower.tail = TRUE, log.p = FALSE) {
  if (!missing(ncp)) refuse_ncp(ncp)
  probability_of("qt", list(p = p, df = df), lower.tail, log.p)
}

# nolint end
