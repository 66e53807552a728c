#' Distribution and quantile functions
#'
#' These have the names and arguments of R's own, and give their values to a relative 1e-10 in
#' float64, far tails included. Arguments are broadcast as in [tch_densities]. Inside [tch_lift()],
#' `pnorm()` and its kin are these functions, and recycle.
#'
#' Each can be differentiated to any order, in the variate and in every continuous parameter, also
#' in far tails and, from inside, at the edges.
#' Derivatives by the shapes of the gamma and beta distributions and by `df` have no closed form.
#' They are differences of order 8 of the logarithm of the smaller tail: the first is right to about
#' 1e-10, and the second to about 1e-8, or to 1e-4 at a shape of 0.
#'
#' The gamma, beta, t, Poisson and binomial distribution functions, `tch_qnorm()`, and elements at
#' the edges are computed by R on the CPU.
#'
#' @param q,p Tensor or R value.
#' @param mean,sd,meanlog,sdlog,rate,location,scale,shape,shape1,shape2,df,lambda,size,prob Tensors
#'   or R values, as for R's function.
#' @param ncp Not supported.
#' @param lower.tail Whether the probability is that of at most `q`, and not of more.
#' @param log.p Whether the probability is given as its logarithm.
#' @return A tensor with the float dtype of the arguments.
#' @seealso [tch_densities]
#' @examples
#' tch_pnorm(tensor(-40, "float64"), log.p = TRUE)
#' shape <- tensor(2, "float64", requires_grad = TRUE)
#' tch_grad(tch_pgamma(3, shape), shape)[[1]]
#' @name tch_probabilities
NULL

# nolint start: object_name_linter.

unless_log <- function(logarithm, log) if (log) logarithm else exp(logarithm)

standardized <- function(x, location, scale) {
  if (!identical(location, 0)) x <- x - location
  if (identical(scale, 1)) x else x / scale
}

signed <- function(z, lower) if (lower) z else -z

normal_tail <- function(z, log) {
  if (!log) return(.External(C_apply, "ndtr", z))
  smaller <- .External(C_apply, "ndtr", -folded(z))
  near <- tch_where(tch_ge(z, 0), log1p(-smaller), log(smaller))
  is_near <- tch_gt(z, -20)
  if (all(is_near)) near else tch_where(is_near, near, tch_log_ndtr(z))
}

# From minus the logarithm of the upper tail.
hazard_tail <- function(hazard, lower, log) {
  if (!lower) return(unless_log(-hazard, log))
  if (!log) return(-expm1(-hazard))
  tch_where(tch_gt(hazard, log(2)), log1p(-exp(-hazard)), log(-expm1(-hazard)))
}

# R's own allowance for a count that has been rounded.
count_below <- function(x) floor(tch_clone(tch_detach(x)) + 1e-7)

# Each gives the parts for settled().
tails <- list(
  pnorm = function(x, mean, sd, lower, log) {
    list(normal_tail(signed(standardized(x, mean, sd), lower), log), is_above(sd, 0))
  },
  plnorm = function(x, mean, sd, lower, log) {
    tails$pnorm(tch_where(tch_le(x, 0), -Inf, log(x)), mean, sd, lower, log)
  },
  pexp = function(x, rate, unused, lower, log) {
    list(hazard_tail(tch_clamp(x, min = 0) * rate, lower, log), is_above(rate, 0))
  },
  plogis = function(x, location, scale, lower, log) {
    z <- signed(standardized(x, location, scale), lower)
    list(if (log) tch_logsigmoid(z) else tch_sigmoid(z), is_above(scale, 0))
  },
  pweibull = function(x, shape, scale, lower, log) {
    hazard <- (tch_clamp(x, min = 0) / scale)^shape
    list(hazard_tail(hazard, lower, log), is_above(shape, 0), is_above(scale, 0))
  },
  pcauchy = function(x, location, scale, lower, log) {
    z <- signed(standardized(x, location, scale), lower)
    value <- tch_atan2(1, -z) / pi
    if (log) value <- tch_where(tch_gt(z, 0), log1p(-tch_atan2(1, z) / pi), log(value))
    list(value, is_above(scale, 0))
  },
  pgamma = function(x, shape, scale, lower, log, rate = 1 / scale) {
    z <- tch_clamp(x, min = 0) * rate
    list(tail_of("gamma", z, shape, 1, lower, log), is_above(scale, 0))
  },
  pbeta = function(x, a, b, lower, log) list(tail_of("beta", x, a, b, lower, log)),
  pt = function(x, df, unused, lower, log) list(tail_of("t", x, df, 0, lower, log)),
  ppois = function(x, lambda, unused, lower, log) {
    k <- count_below(x)
    tail <- tail_of("gamma", 0 * k + lambda, k + 1, 1, !lower, log)
    list(tail, is_at_least(k, 0), is_at_least(lambda, 0))
  },
  pbinom = function(x, size, prob, lower, log) {
    k <- count_below(x)
    tail <- tail_of("beta", 0 * k + prob, k + 1, size - k, !lower, log)
    list(tail, is_at_least(k, 0), is_above(size, k), is_count(size), is_share(prob))
  }
)

probability_of <- function(name, arguments, lower, log, convert = list) {
  lower <- check_flag(lower, "lower.tail")
  log <- check_flag(log, "log.p")
  evaluate <- function(x, a, b = 0, ...) {
    # The logarithm of a tail that vanishes at an edge has an infinite slope.
    slopes <- function(value, exact) {
      tch_where(tch_eq(value, exact) & tch_isfinite(x), value, finite_slopes(value, exact))
    }
    parts <- suppressWarnings(tails[[name]](x, a, b, lower, log, ...))
    settled(parts, unless_log(in_r(name, x, a, b, lower + 0), log), slopes)
  }
  in_float64(arguments, function(...) do.call(evaluate, convert(...)))
}

# Of the distribution with location 0 and scale 1, from its lower tail.
standard_quantiles <- list(
  qnorm = function(p, log) {
    slope <- function(k, y, p) {
      if (log) 1 / .External(C_apply, "normal_ratio", -y, 0L) else exp(0.5 * y^2 + log_root_two_pi)
    }
    with_slopes(in_r("qnorm", p, 0, 1, 1 + 2 * log), slope, p)
  },
  qlogis = function(p, log) if (log) p - hazard_tail(-p, TRUE, TRUE) else tch_logit(p),
  qcauchy = function(p, log) {
    slope <- function(k, y, p) pi * if (log) exp(p) + y * (y * exp(p)) else 1 + y^2
    with_slopes(in_r("qcauchy", p, 0, 1, 1 + 2 * log), slope, p)
  }
)

quantile_of <- function(name, arguments, lower, log) {
  lower <- check_flag(lower, "lower.tail")
  log <- check_flag(log, "log.p")
  in_float64(arguments, function(p, location, scale) {
    value <- suppressWarnings(location + scale * signed(standard_quantiles[[name]](p, log), lower))
    # The slope of an infinite quantile is infinite too.
    slopes <- function(value, exact) tch_where(tch_eq(value, exact), value, 0)
    exact <- function() in_r(name, p, location, scale, lower + 2 * log)
    settled(list(value, is_at_least(scale, 0)), exact(), slopes)
  })
}

#' @rdname tch_probabilities
#' @export
tch_pnorm <- function(q, mean = 0, sd = 1, lower.tail = TRUE, log.p = FALSE) {
  probability_of("pnorm", list(q = q, mean = mean, sd = sd), lower.tail, log.p)
}

#' @rdname tch_probabilities
#' @export
tch_plnorm <- function(q, meanlog = 0, sdlog = 1, lower.tail = TRUE, log.p = FALSE) {
  probability_of("plnorm", list(q = q, meanlog = meanlog, sdlog = sdlog), lower.tail, log.p)
}

#' @rdname tch_probabilities
#' @export
tch_pexp <- function(q, rate = 1, lower.tail = TRUE, log.p = FALSE) {
  probability_of("pexp", list(q = q, rate = rate), lower.tail, log.p)
}

#' @rdname tch_probabilities
#' @export
tch_plogis <- function(q, location = 0, scale = 1, lower.tail = TRUE, log.p = FALSE) {
  probability_of("plogis", list(q = q, location = location, scale = scale), lower.tail, log.p)
}

#' @rdname tch_probabilities
#' @export
tch_pweibull <- function(q, shape, scale = 1, lower.tail = TRUE, log.p = FALSE) {
  probability_of("pweibull", list(q = q, shape = shape, scale = scale), lower.tail, log.p)
}

#' @rdname tch_probabilities
#' @export
tch_pgamma <- function(q, shape, rate = 1, scale = 1 / rate, lower.tail = TRUE, log.p = FALSE) {
  last <- gamma_scale(!missing(rate), !missing(scale), rate, scale)
  arguments <- c(list(q = q, shape = shape), last$given)
  probability_of("pgamma", arguments, lower.tail, log.p, last$convert)
}

#' @rdname tch_probabilities
#' @export
tch_pbeta <- function(q, shape1, shape2, ncp = 0, lower.tail = TRUE, log.p = FALSE) {
  refuse_ncp(ncp)
  probability_of("pbeta", list(q = q, shape1 = shape1, shape2 = shape2), lower.tail, log.p)
}

#' @rdname tch_probabilities
#' @export
tch_pt <- function(q, df, ncp, lower.tail = TRUE, log.p = FALSE) {
  if (!missing(ncp)) refuse_ncp(ncp)
  probability_of("pt", list(q = q, df = df), lower.tail, log.p)
}

#' @rdname tch_probabilities
#' @export
tch_ppois <- function(q, lambda, lower.tail = TRUE, log.p = FALSE) {
  probability_of("ppois", list(q = q, lambda = lambda), lower.tail, log.p)
}

#' @rdname tch_probabilities
#' @export
tch_pbinom <- function(q, size, prob, lower.tail = TRUE, log.p = FALSE) {
  probability_of("pbinom", list(q = q, size = size, prob = prob), lower.tail, log.p)
}

#' @rdname tch_probabilities
#' @export
tch_qnorm <- function(p, mean = 0, sd = 1, lower.tail = TRUE, log.p = FALSE) {
  quantile_of("qnorm", list(p = p, mean = mean, sd = sd), lower.tail, log.p)
}

#' @rdname tch_probabilities
#' @export
tch_qlogis <- function(p, location = 0, scale = 1, lower.tail = TRUE, log.p = FALSE) {
  quantile_of("qlogis", list(p = p, location = location, scale = scale), lower.tail, log.p)
}

# These three are for lifted code alone.

lifted_pchisq <- function(q, df, ncp = 0, lower.tail = TRUE, log.p = FALSE) {
  refuse_ncp(ncp)
  probability_of("pgamma", list(q = q, df = df), lower.tail, log.p, from_chi_squared)
}

lifted_pcauchy <- function(q, location = 0, scale = 1, lower.tail = TRUE, log.p = FALSE) {
  probability_of("pcauchy", list(q = q, location = location, scale = scale), lower.tail, log.p)
}

lifted_qcauchy <- function(p, location = 0, scale = 1, lower.tail = TRUE, log.p = FALSE) {
  quantile_of("qcauchy", list(p = p, location = location, scale = scale), lower.tail, log.p)
}

# nolint end
