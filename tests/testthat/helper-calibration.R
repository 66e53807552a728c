# Simulation-based calibration (Talts and others, 2018). If a parameter is drawn from its prior and
# data from the model, its rank among the draws of the posterior is uniform. tools/calibrate.R runs
# this at length.
#
# A model has a way to `draw` from its prior that owes nothing to ctensor, the `log_prior` of that,
# and a `start` with its bounds. The data are weak, so that a wrong Jacobian would show.

observe_normally <- list(
  simulate = function(x) rnorm(length(x), x, 1.5),
  log_lik = function(x, y) sum(dnorm(y, x, 1.5, log = TRUE))
)

observe_covariance <- list(
  simulate = function(x) crossprod(matrix(rnorm(2 * nrow(x)), 2) %*% chol(x)),
  log_lik = function(x, y) -log(det(x)) - sum(solve(x) * y) / 2
)

calibration_models <- list(
  free = c(observe_normally, list(
    start = 0, draw = function() rt(1, 4), log_prior = function(x) dt(x, 4, log = TRUE)
  )),
  lower = c(observe_normally, list(
    start = 2, lower = 1, draw = function() 1 + rexp(1), log_prior = function(x) -x
  )),
  upper = c(observe_normally, list(
    start = 0, upper = 2, draw = function() 2 - abs(rnorm(1)),
    log_prior = function(x) -(x - 2)^2 / 2
  )),
  interval = c(observe_normally, list(
    start = 0, lower = -1, upper = 3, draw = function() 4 * rbeta(1, 0.8, 2) - 1,
    log_prior = function(x) dbeta((x + 1) / 4, 0.8, 2, log = TRUE)
  )),
  simplex = list(
    start = tch_constrained(c(0.2, 0.5, 0.3), "simplex"),
    draw = function() proportions(rgamma(3, c(0.8, 1, 2))),
    log_prior = function(x) sum((c(0.8, 1, 2) - 1) * log(x)),
    simulate = function(x) c(rmultinom(1, 3, x)), log_lik = function(x, y) sum(y * log(x))
  ),
  ordered = c(observe_normally, list(
    start = tch_constrained(-1:1, "ordered"), draw = function() sort(rnorm(3)),
    log_prior = function(x) -sum(x^2) / 2
  )),
  ordered_above = c(observe_normally, list(
    start = tch_constrained(1:3, "ordered"), lower = 0, draw = function() sort(rexp(3)),
    log_prior = function(x) -sum(x)
  )),
  ordered_below = c(observe_normally, list(
    start = tch_constrained(-3:-1, "ordered"), upper = 0, draw = function() sort(-rexp(3)),
    log_prior = function(x) sum(x)
  )),
  ordered_between = c(observe_normally, list(
    start = tch_constrained(1:3, "ordered"), lower = 0, upper = 4,
    draw = function() sort(runif(3, 0, 4)), log_prior = function(x) 0
  )),
  # The correlations of a Wishart matrix with 6 degrees of freedom have the LKJ density of shape 2.
  correlation = c(observe_covariance, list(
    start = tch_constrained(diag(3), "correlation"),
    draw = function() cov2cor(rWishart(1, 6, diag(3))[, , 1]), log_prior = function(x) log(det(x))
  )),
  covariance = c(observe_covariance, list(
    start = tch_constrained(diag(3), "covariance"),
    draw = function() rWishart(1, 6, diag(3))[, , 1],
    log_prior = function(x) log(det(x)) - sum(diag(x)) / 2
  ))
)

# The ranks of `copies` true values, as shares from 0 to 1. The copies are independent parts of one
# posterior, which spares the cost of a call for each. The log likelihood is ranked too, since it
# shows faults that no single element does.
rank_truths <- function(model, copies, draws = 99, thin = 4, warmup = 200) {
  truths <- replicate(copies, model$draw(), simplify = FALSE)
  data <- lapply(truths, model$simulate)
  log_prior <- model$log_prior
  log_lik <- model$log_lik
  nll <- function(p) {
    total <- 0
    for (k in seq_along(data)) total <- total - log_prior(p[[k]]) - log_lik(p[[k]], data[[k]])
    total
  }
  start <- setNames(rep(list(model$start), copies), paste0("x", seq_len(copies)))
  sample <- suppressWarnings(classes = "ctensor_warning_sample", tch_sample(
    nll, start, lower = c(model$lower, -Inf)[1], upper = c(model$upper, Inf)[1], chains = 1,
    draws = draws * thin, warmup = warmup, verbose = FALSE
  ))
  kept <- as.matrix(sample)[thin * seq_len(draws), , drop = FALSE]
  size <- length(model$start)
  is_ranked <- if (is.matrix(model$start)) lower.tri(model$start, TRUE) else rep(TRUE, size)
  t(vapply(seq_len(copies), FUN.VALUE = numeric(sum(is_ranked) + 1), function(k) {
    measure <- function(x) c(x[is_ranked], log_lik(`dim<-`(x, dim(model$start)), data[[k]]))
    values <- apply(kept[, (k - 1) * size + seq_len(size), drop = FALSE], 1, measure)
    truth <- measure(truths[[k]])
    # A tie, as on the diagonal of a correlation matrix, is broken at random.
    places <- rowSums(values < truth) + runif(length(truth)) * (rowSums(values == truth) + 1)
    places / (draws + 1)
  }))
}

# The p-value for uniform ranks, from the place, the spread and the whole distribution of each
# column, with Bonferroni's correction.
test_uniformity <- function(ranks) {
  p_values <- apply(ranks, 2, function(shares) {
    scores <- qnorm(shares)
    tails <- c(pnorm(sum(scores) / sqrt(length(scores))), pchisq(sum(scores^2), length(scores)))
    c(2 * pmin(tails, 1 - tails), ks.test(shares, "punif")$p.value)
  })
  min(1, min(p_values) * length(p_values))
}
