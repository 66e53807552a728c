# Derivatives of log densities at very large shapes. Those of the plain formulas are differences of
# nearly equal digammas and logarithms, and the ones here have the common parts taken out.

# The rise of digamma from `a` to `a + b`, less that of the logarithm.
digamma_gap <- function(a, b) .External(C_apply, "digamma_gap", a, b, 0L)

# The whole rise.
digamma_rise <- function(a, b) digamma_gap(a, b) + log1p(b / a)

# log1p(t) - t. Away from 0 it takes the `logarithm`, which the caller has with all its digits.
log1p_less_linear <- function(t, logarithm) {
  s <- t / (2 + t)
  series <- 2 * s^3 * (1 / 3 + s^2 * (1 / 5 + s^2 * (1 / 7 + s^2 / 9))) - t * s
  tch_where(tch_lt(abs(t), 0.02), series, logarithm - t)
}

is_large <- function(x) tch_gt(x, largest_ordinary)

# Counts lose digits more slowly than sizes do.
has_large_size <- function(x, size, ...) is_large(size) | tch_gt(x, 1e7)

# For each function, where it `needs` these derivatives, and one function for each argument.
scores <- list(
  dgamma = list(
    needs = function(x, shape, ...) is_large(shape),
    function(x, shape, scale, ...) (shape - 1) / x - 1 / scale,
    function(x, shape, scale, ...) {
      z <- x / scale
      log_ratio <- tch_where(tch_gt(z, shape / 2), log1p((z - shape) / shape), log(z / shape))
      log_ratio + digamma_gap(shape, Inf)
    },
    function(x, shape, scale, ...) (x / scale - shape) / scale
  ),
  dbeta = list(
    needs = function(x, a, b) is_large(a + b),
    function(x, a, b) (a - 1) / x - (b - 1) / (1 - x),
    function(x, a, b) log(x) + digamma_rise(a, b),
    function(x, a, b) log1p(-x) + digamma_rise(b, a)
  ),
  dt = list(
    needs = function(x, df) is_large(df),
    function(x, df) {
      is_central <- tch_lt(x^2, df) & tch_gt(df, 1)
      outer <- (df + 1) * (x / tch_hypot(x, sqrt(df))) / tch_hypot(x, sqrt(df))
      -tch_where(is_central, x / (1 + (x^2 - 1) / (df + 1)), outer)
    },
    function(x, df) {
      root <- tch_hypot(x, sqrt(df))
      rest <- log1p_less_linear(root^-2 - (x / root)^2, log1p(df) - 2 * log(root))
      (digamma_gap(df / 2, 0.5) + rest) / 2
    }
  ),
  dnbinom = list(
    needs = has_large_size,
    function(x, size, prob) 0 * x,
    function(x, size, prob) digamma_rise(size, x) + log(prob),
    function(x, size, prob) size / prob - times_or_zero(x, 1 / (1 - prob))
  ),
  dnbinom_mu = list(
    needs = has_large_size,
    function(x, size, mu) 0 * x,
    function(x, size, mu) {
      total <- size + mu
      digamma_gap(size, x) + log1p_less_linear((x - mu) / total, log((size + x) / total))
    },
    function(x, size, mu) (times_or_zero(x, 1 / mu) - 1) / (1 + mu / size)
  ),
  lbeta = list(
    needs = function(a, b) is_large(a / b) | is_large(b / a) | is_large(a + b),
    function(a, b) -digamma_rise(a, b),
    function(a, b) -digamma_rise(b, a)
  ),
  lchoose = list(
    needs = function(n, k) is_large(abs(n)),
    function(n, k) {
      k <- round(k)
      beyond <- tch_where(tch_lt(n, 0), -digamma_rise(-n, k), digamma(n + 1) - digamma(n - k + 1))
      tch_where(tch_gt(n, k - 1), digamma_rise(n - k + 1, k), beyond)
    },
    function(n, k) 0 * k
  )
)

# For settled(): the derivatives of the function `name`, whose formula has given `value`.
score_slopes <- function(value, exact, name, ...) {
  score <- scores[[name]]
  if (is.null(score)) return(finite_slopes(value, exact))
  arguments <- lapply(list(...), function(x) short_of_infinite(as_double(x)))
  is_finite <- tch_isfinite(exact)
  is_needed <- is_finite & (do.call(score$needs, arguments) | !tch_isfinite(value))
  slope <- function(k, y, ...) if (k < length(score)) score[[k + 1]](...) else 0 * y
  scored <- function() do.call(with_slopes, c(list(exact, slope), arguments))
  replace_slopes(finite_slopes(value, exact), is_needed, scored())
}
