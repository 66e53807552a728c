autoregress <- function(count, weight) c(stats::filter(rnorm(count), weight, "recursive"))

# Each is a function of the length and the number of the chains.
kinds_of_draws <- list(
  independent = function(n, m) rnorm(n * m),
  slow = function(n, m) autoregress(n * m, 0.95),
  antithetic = function(n, m) autoregress(n * m, -0.9),
  walk = function(n, m) cumsum(rnorm(n * m)),
  apart = function(n, m) rnorm(n * m, rep(seq_len(m), each = n)),
  unequal = function(n, m) rnorm(n * m, 0, rep(seq_len(m), each = n)),
  heavy = function(n, m) rcauchy(n * m)^3,
  repeated = function(n, m) rep(rnorm(n * m), each = 3)[seq_len(n * m)],
  counts = function(n, m) rpois(n * m, 2),
  binary = function(n, m) rbinom(n * m, 1, 0.3),
  close = function(n, m) c(0, 1 + rnorm(n * m - 1) * 1e-9),
  constant = function(n, m) rep(0.1, n * m),
  missing = function(n, m) replace(rnorm(n * m), 1, NA),
  infinite = function(n, m) replace(rnorm(n * m), 1:2, c(Inf, -Inf))
)

collect_warnings <- function(code) {
  found <- character()
  withCallingHandlers(code, ctensor_warning_convergence = function(warning) {
    found[sub("ctensor_warning_", "", class(warning)[1])] <<- conditionMessage(warning)
    invokeRestart("muffleWarning")
  })
  found
}

test_that("the figures are those of the package posterior", {
  skip_if_not_installed("posterior")
  withr::local_seed(1)
  references <- list(
    mean = mean, sd = sd, rhat = posterior::rhat, ess_bulk = posterior::ess_bulk,
    ess_tail = posterior::ess_tail, mcse_mean = posterior::mcse_mean, mcse_sd = posterior::mcse_sd,
    q50 = median, q95 = function(x) if (anyNA(x)) NA else quantile(x, 0.95, names = FALSE)
  )
  for (shape in list(c(200, 4), c(101, 3), c(2501, 1), c(13, 2), c(6, 1), c(5, 4), c(1, 3))) {
    draws <- vapply(kinds_of_draws, function(kind) kind(shape[1], shape[2]) + 0, array(0, shape))
    found <- summary(new_test_sample(draws))
    for (name in names(references)) {
      for (k in seq_along(kinds_of_draws)) {
        expected <- suppressWarnings(references[[name]](matrix(draws[, , k], shape[1])))
        is_same <- isTRUE(all.equal(found[k, name], expected, tolerance = 1e-7)) ||
          is.na(found[k, name]) && is.na(expected)
        if (!is_same) fail(paste(name, "of", names(kinds_of_draws)[k], "at", toString(shape)))
      }
    }
    expect_identical(nrow(found), length(kinds_of_draws))
  }
})

test_that("an autoregression has its known effective size, in any units", {
  withr::local_seed(1)
  x <- autoregress(40000, 0.6)
  found <- summary(new_test_sample(array(c(x, 1e-60 * x, 1e60 * x), c(10000, 4, 3))))
  expect_equal(found$ess_bulk[1], 40000 * 0.4 / 1.6, tolerance = 0.06)
  expect_equal(found$mcse_mean / c(1, 1e-60, 1e60), rep(1 / 0.4 / 200, 3), tolerance = 0.04)
  for (name in c("rhat", "ess_bulk", "ess_tail")) {
    expect_equal(found[[name]], rep(found[[name]][1], 3), tolerance = 1e-6)
  }
})

test_that("each warning names its parameters and its cure", {
  withr::local_seed(1)
  draws <- array(rnorm(4000 * 400), c(1000, 4, 400))
  draws[, , 4] <- 1
  warnings_of <- function(sample) collect_warnings(warn_of_problems(sample))
  expect_length(warnings_of(new_test_sample(draws)), 0)
  draws[, 1, 7] <- draws[, 1, 7] + 0.3
  draws[, , 9] <- draws[, , 9] + 10 * sin(1:1000 * pi / 50)
  sample <- new_test_sample(draws)
  sample$diagnostics[, , "divergent"] <- rank(draws[, , 2]) <= 10
  sample$diagnostics[, 1, "treedepth"] <- 10
  found <- warnings_of(sample)
  expect_match(found[["divergence"]], "^10 of 4,000 .* where `x\\[2\\]` is low\\..*delta = 0.95")
  expect_match(found[["rhat"]], "for `x\\[7\\]` \\(1.01.\\)\\.\nAmong 400 .* chance")
  expect_match(found[["ess"]], "than 400 .*`x\\[9\\]` .*`draws` to about.*`max_treedepth`.* 25%")
  expect_output(print(sample), "380 more.*diverged.*R-hat.*effective")
  expect_named(warnings_of(new_test_sample(array(1, c(100, 1, 2)))), "ess")
  expect_named(warnings_of(new_test_sample(draws[1:3, , 1:2])), "ess")
})

test_that("known trouble warns, and its cure does not", {
  y <- c(28, 8, -3, 7, -1, 1, 18, 12)
  errors <- c(15, 10, 16, 11, 9, 11, 10, 18)
  priors <- function(p) dnorm(p$mu, 0, 5, log = TRUE) + dcauchy(p$tau, 0, 5, log = TRUE)
  centred <- function(p) {
    -sum(dnorm(y, p$x, errors, log = TRUE), dnorm(p$x, p$mu, p$tau, log = TRUE), priors(p))
  }
  cured <- function(p) {
    -sum(dnorm(y, p$mu + p$tau * p$x, errors, log = TRUE), dnorm(p$x, log = TRUE), priors(p))
  }
  run <- function(nll, ...) {
    start <- list(x = numeric(8), mu = 0, tau = 1)
    collect_warnings(seeded_sample(nll, start, lower = c(tau = 0), ...))
  }
  expect_match(run(centred), "`tau`")
  expect_length(run(cured, adapt_delta = 0.95), 0)
  funnel <- function(p) -dnorm(p$v, 0, 3, log = TRUE) - sum(dnorm(p$x, 0, exp(p$v / 2), log = TRUE))
  expect_match(collect_warnings(seeded_sample(funnel, list(v = 0, x = numeric(9)))), "`v`")
  modes <- function(p) (p^2 - 1)^2 * 40
  found <- collect_warnings(seeded_sample(modes, c(m = 0), chains = 8, warmup = 100, draws = 200))
  expect_match(found[["rhat"]], "`m`.*several modes")
})
