# Values that R's own functions compute, on the host, as an operation that a plan can repeat. The
# results have no gradient. Densities and tails are logarithms, and `lower` is 0 or 1.

# R takes one `lower.tail` for all elements.
by_tail <- function(f) {
  function(x, a, b, lower) {
    if (length(lower) == 1) return(f(x, a, b, lower != 0))
    ifelse(lower != 0, f(x, a, b, TRUE), f(x, a, b, FALSE))
  }
}

r_functions <- list(
  dlnorm = function(x, a, b, ...) stats::dlnorm(x, a, b, TRUE),
  dexp = function(x, a, ...) stats::dexp(x, a, TRUE),
  dgamma = function(x, a, b, ...) stats::dgamma(x, a, scale = b, log = TRUE),
  dbeta = function(x, a, b, ...) stats::dbeta(x, a, b, log = TRUE),
  dt = function(x, a, ...) stats::dt(x, a, log = TRUE),
  dcauchy = function(x, a, b, ...) stats::dcauchy(x, a, b, TRUE),
  dlogis = function(x, a, b, ...) stats::dlogis(x, a, b, TRUE),
  dweibull = function(x, a, b, ...) stats::dweibull(x, a, b, TRUE),
  dunif = function(x, a, b, ...) stats::dunif(x, a, b, TRUE),
  dbinom = function(x, a, b, ...) stats::dbinom(x, a, b, TRUE),
  dpois = function(x, a, ...) stats::dpois(x, a, TRUE),
  dnbinom = function(x, a, b, ...) stats::dnbinom(x, a, b, log = TRUE),
  dnbinom_mu = function(x, a, b, ...) stats::dnbinom(x, a, mu = b, log = TRUE),
  dgeom = function(x, a, ...) stats::dgeom(x, a, TRUE),
  pnorm = by_tail(function(x, a, b, lower) stats::pnorm(x, a, b, lower, TRUE)),
  plnorm = by_tail(function(x, a, b, lower) stats::plnorm(x, a, b, lower, TRUE)),
  pexp = by_tail(function(x, a, b, lower) stats::pexp(x, a, lower, TRUE)),
  plogis = by_tail(function(x, a, b, lower) stats::plogis(x, a, b, lower, TRUE)),
  pweibull = by_tail(function(x, a, b, lower) stats::pweibull(x, a, b, lower, TRUE)),
  pcauchy = by_tail(function(x, a, b, lower) stats::pcauchy(x, a, b, lower, TRUE)),
  pgamma = by_tail(function(x, a, b, lower) {
    stats::pgamma(x, a, scale = b, lower.tail = lower, log.p = TRUE)
  }),
  pbeta = by_tail(function(x, a, b, lower) stats::pbeta(x, a, b, lower.tail = lower, log.p = TRUE)),
  pt = by_tail(function(x, a, b, lower) stats::pt(x, a, lower.tail = lower, log.p = TRUE)),
  ppois = by_tail(function(x, a, b, lower) stats::ppois(x, a, lower, TRUE)),
  pbinom = by_tail(function(x, a, b, lower) stats::pbinom(x, a, b, lower, TRUE)),
  # For quantiles, `flags` is `lower.tail + 2 * log.p`.
  qnorm = function(x, a, b, flags) stats::qnorm(x, a, b, flags %% 2 == 1, flags > 1),
  qlogis = function(x, a, b, flags) stats::qlogis(x, a, b, flags %% 2 == 1, flags > 1),
  qcauchy = function(x, a, b, flags) stats::qcauchy(x, a, b, flags %% 2 == 1, flags > 1),
  lbeta = function(x, a, ...) lbeta(x, a),
  lchoose = function(x, a, ...) lchoose(x, a),
  besselI = function(x, a, b, ...) besselI(x, a, b != 0),
  besselK = function(x, a, b, ...) besselK(x, a, b != 0),
  eigenvectors = function(x, ...) as.vector(eigen(matrix(x, sqrt(length(x))), TRUE)$vectors),
  # Of a matrix with `a` rows: the left ones, and then zeros.
  singular_vectors = function(x, a, ...) c(svd(matrix(x, a))$u, 0 * x)[seq_along(x)]
)

# `x` is a tensor. The others are tensors or numbers, and all are broadcast.
in_r <- function(name, x, a = 0, b = 0, c = 0) {
  .External(C_operate, "in_r", x, a, b, c, match(name, names(r_functions)))
}

# The C code calls this. Operations on tensors do not warn of a NaN, so R's warnings are those of a
# second call, on the elements that gave a number.
evaluate_in_r <- function(number, operands) {
  has_warned <- FALSE
  values <- withCallingHandlers(do.call(r_functions[[number]], operands), warning = function(...) {
    has_warned <<- TRUE
    invokeRestart("muffleWarning")
  })
  if (has_warned && !all(is.na(values))) {
    others <- lapply(operands, function(x) if (length(x) == 1) x else x[!is.na(values)])
    do.call(r_functions[[number]], others)
  }
  values
}
