# Derivatives of densities at the edges of their parameters, as of `dpois(1, lambda)` at 0. There a
# density is 0 and has a slope, which its logarithm cannot pass on. So near an edge, the factors
# that vanish are kept as powers.

# The second derivative of `exp(log(x))` is wrong by 1e-16 / x.
edge_width <- 1e-6

# The logarithm of `choose(x + size - 1, x) / size`, which is finite at a size of 0. It is 0 for an
# `x` of 0, whose density does not vanish there.
log_ways_per_size <- function(x, size) {
  total <- x + size
  tch_where(tch_gt(x, 0), -log(total) - log1p(total) - tch_lbeta(size + 1, x + 1), 0)
}

# For each density, a function of its arguments gives the `bases` that can vanish. Another gives
# their `powers`, the logarithm of the `rest` of the density, and what is `inside` the support.
density_edges <- list(
  dexp = list(
    bases = function(x, rate) list(rate),
    parts = function(x, rate) list(powers = list(1), rest = -rate * x, inside = tch_ge(x, 0))
  ),
  dgamma = list(
    bases = function(x, shape, scale, rate = 1 / scale) list(x, rate, shape),
    parts = function(x, shape, scale, rate = 1 / scale) {
      rest <- -rate * x - lgamma(shape + 1)
      list(powers = list(shape - 1, shape, 1), rest = rest, inside = tch_ge(x, 0))
    }
  ),
  dbeta = list(
    bases = function(x, a, b) list(x, 1 - x, a, b),
    parts = function(x, a, b) {
      rest <- -log(a + b) - log1p(a + b) - tch_lbeta(a + 1, b + 1)
      list(powers = list(a - 1, b - 1, 1, 1), rest = rest, inside = is_share(x))
    }
  ),
  dweibull = list(
    bases = function(x, shape, scale) list(x),
    parts = function(x, shape, scale) {
      rest <- log(shape) - shape * log(scale) - (x / scale)^shape
      list(powers = list(shape - 1), rest = rest, inside = tch_ge(x, 0))
    }
  ),
  dbinom = list(
    bases = function(x, size, prob) list(prob, 1 - prob),
    parts = function(x, size, prob) {
      inside <- is_count(x) & tch_le(x, size)
      list(powers = list(x, size - x), rest = tch_lchoose(size, round(x)), inside = inside)
    }
  ),
  dpois = list(
    bases = function(x, lambda) list(lambda),
    parts = function(x, lambda) {
      list(powers = list(x), rest = -lambda - lgamma(x + 1), inside = is_count(x))
    }
  ),
  dnbinom = list(
    bases = function(x, size, prob) list(prob, 1 - prob, size),
    parts = function(x, size, prob) {
      list(powers = list(size, x, sign(x)), rest = log_ways_per_size(x, size), inside = is_count(x))
    }
  ),
  dnbinom_mu = list(
    bases = function(x, size, mu) list(mu, short_of_infinite(size)),
    parts = function(x, size, mu) {
      size <- short_of_infinite(size)
      rest <- times_or_zero(size, log1p(mu / size)) + times_or_zero(x, log(size + mu))
      rest <- log_ways_per_size(x, size) - rest
      list(powers = list(x, sign(x)), rest = rest, inside = is_count(x))
    }
  ),
  dgeom = list(
    bases = function(x, prob) list(prob, 1 - prob),
    parts = function(x, prob) list(powers = list(1, x), rest = 0, inside = is_count(x))
  )
)

# `base^power` as `factor * exp(logarithm)`. The factor has it where it `is_near` 0.
split_power <- function(base, power, width) {
  is_near <- tch_eq(base, 0) | tch_gt(base, 0) & tch_lt(base, width) & tch_lt(power, 3)
  list(
    is_near = is_near, factor = tch_pow(tch_where(is_near, base, 1), power),
    logarithm = times_or_zero(power, log(tch_where(is_near, 1, base)))
  )
}

has_moving_edge <- function(bases) {
  any(vapply(bases, function(base) requires_grad(base) && any(tch_lt(base, edge_width)), NA))
}

# `value` is the density `name` of the arguments in `...`, or its logarithm.
mend_edges <- function(value, name, log, ...) {
  edges <- density_edges[[name]]
  if (is.null(edges) || !requires_grad(value) || !has_moving_edge(edges$bases(...))) return(value)
  arguments <- lapply(list(...), as_double)
  bases <- do.call(edges$bases, arguments)
  parts <- do.call(edges$parts, arguments)
  splits <- Map(split_power, bases, lapply(parts$powers, as_double), if (log) 0 else edge_width)
  gather <- function(f, field) Reduce(f, lapply(splits, `[[`, field))
  is_inside <- parts$inside & !tch_isnan(value) & tch_isfinite(arguments[[1]] + parts$rest)
  places <- gather(`|`, "is_near") & is_inside
  if (!log) {
    rest <- exp(parts$rest + gather(`+`, "logarithm"))
    return(replace_slopes(value, places, times_or_zero(gather(times_or_zero, "factor"), rest)))
  }
  terms <- Map(times_or_zero, parts$powers, lapply(bases, tch_log))
  # A mixture gives a density of 0 a weight of 0, and yet depends on it. These roots have the
  # logarithm's infinite slope, and make the product of the two NaN.
  roots <- Map(bases, parts$powers, f = function(base, power) {
    vanishes <- is_inside & tch_eq(base, 0) & tch_gt(power, 0) & tch_le(power, 2)
    sqrt(tch_where(vanishes, base, 0))
  })
  revalued(Reduce(`+`, roots, replace_slopes(value, places, Reduce(`+`, terms, parts$rest))), value)
}
