expect_fit <- function(fit, estimates, errors, likelihood, tolerance = 1e-5, at = TRUE) {
  expect_true(fit$converged)
  expect_equal(unname(coef(fit))[at], unname(estimates), tolerance = tolerance)
  expect_equal(unname(sqrt(diag(vcov(fit))))[at], unname(errors), tolerance = tolerance)
  expect_equal(c(logLik(fit)), c(likelihood), tolerance = 1e-7)
}

errors_of <- function(model) sqrt(diag(vcov(model)))

test_that("it reproduces glm()", {
  tight <- glm.control(1e-14)
  model <- glm(am ~ wt + hp, binomial, mtcars, control = tight)
  design <- model.matrix(model)
  nll <- function(b, y) -sum(dbinom(y, 1, binomial()$linkinv(design %*% b), log = TRUE))
  fit <- suppressMessages(tch_mle(nll, 0 * coef(model), y = mtcars$am))
  expect_fit(fit, coef(model), errors_of(model), logLik(model))
  expect_equal(AIC(fit), AIC(model))
  expect_equal(confint(fit), confint.default(model), tolerance = 1e-6)
  expect_equal(confint(fit, "wt", 0.8), confint.default(model, "wt", 0.8), tolerance = 1e-6)
  expect_equal(coef(summary(fit)), coef(summary(model)), tolerance = 1e-6)
  expect_output(print(fit), "Log likelihood -5.03 with 3 parameters, AIC 16.06")
  expect_output(print(summary(fit)), "Std. Error")
})

test_that("it reproduces glm.nb() and polr()", {
  skip_if_not_installed("MASS")
  model <- MASS::glm.nb(Days ~ Eth + Sex + Age, MASS::quine, control = glm.control(1e-12, 100))
  design <- model.matrix(model)
  nll <- function(p) -sum(dnbinom(model$y, p$theta, mu = exp(design %*% p$b), log = TRUE))
  fit <- tch_mle(nll, list(b = 0 * coef(model), theta = 1), lower = c(theta = 0))
  expect_equal(fit$par, list(b = coef(model), theta = model$theta), tolerance = 1e-6)
  # glm.nb() takes the expected information for `b`, and holds `b` fixed for `theta`.
  errors <- c(errors_of(model), model$SE.theta)
  expect_equal(unname(errors_of(fit)), unname(errors), tolerance = 0.05)
  expect_equal(1 / sqrt(fit$hessian["theta", "theta"]), model$SE.theta, tolerance = 1e-4)
  expect_equal(AIC(fit), AIC(model))

  housing <- MASS::housing
  exact <- list(reltol = 1e-14)
  model <- MASS::polr(Sat ~ Infl + Type + Cont, housing, Freq, Hess = TRUE, control = exact)
  design <- model.matrix(model)[, -1]
  nll <- function(p) {
    below <- function(k) plogis(c(-Inf, p$cuts, Inf)[k] - design %*% p$b)
    -sum(housing$Freq * log(below(as.integer(housing$Sat) + 1) - below(housing$Sat)))
  }
  fit <- tch_mle(nll, list(b = numeric(6), cuts = c(-1, 1)))
  expect_fit(fit, c(coef(model), model$zeta), errors_of(model), logLik(model))
})

test_that("it reproduces survreg()", {
  skip_if_not_installed("survival")
  lung <- survival::lung
  model <- survival::survreg(survival::Surv(time, status) ~ age + sex, lung)
  nll <- function(p) {
    scale <- exp(p[1] + p[2] * lung$age + p[3] * lung$sex)
    -sum(ifelse(
      lung$status == 2, dweibull(lung$time, exp(-p[4]), scale, log = TRUE),
      pweibull(lung$time, exp(-p[4]), scale, lower.tail = FALSE, log.p = TRUE)
    ))
  }
  fit <- tch_mle(nll, c(5, 0, 0, 0))
  expect_fit(fit, c(coef(model), log(model$scale)), errors_of(model), logLik(model))
})

test_that("it reproduces arima()", {
  model <- arima(lh, c(1, 0, 0), optim.control = list(reltol = 1e-14))
  nll <- function(p) {
    z <- lh - p["mean"]
    -dnorm(z[1], 0, p["sd"] / sqrt(1 - p["ar"]^2), log = TRUE) -
      sum(dnorm(z[-1], p["ar"] * z[-length(z)], p["sd"], log = TRUE))
  }
  fit <- tch_mle(nll, c(ar = 0, mean = 0, sd = 1), lower = c(-1, -Inf, 0), upper = c(ar = 1))
  expect_fit(fit, coef(model), errors_of(model), logLik(model), 1e-3, 1:2)
})

test_that("arrays keep their form, and a parameter on a bound has no standard error", {
  target <- matrix(1:4, 2, dimnames = list(c("a", "b"), NULL))
  nll <- function(p) sum((p$m - target)^2) / 2 + (p$m["a", 1] * 0 + p$k + 1)^2
  fit <- tch_mle(nll, list(m = 0 * target, k = 1), lower = list(k = 0))
  expect_equal(fit$par, list(m = target, k = 0))
  expect_equal(errors_of(fit), c(m1 = 1, m2 = 1, m3 = 1, m4 = 1, k = NA))
})

test_that("it warns of a fit that cannot be trusted", {
  warnings_of <- function(code) toString(testthat::capture_warnings(suppressMessages(code)))
  expect_match(warnings_of(tch_mle(function(p) sum(MASS::ginv(diag(p))), c(1, 1))), "not finite")
  singular <- "not positive definite"
  expect_match(warnings_of(tch_mle(function(p) sum((1:3 - p[1] - p[2])^2), 1:2)), singular)
  expect_match(warnings_of(tch_mle(function(p) sum((1:3 - p[1] * p[2])^2), 2:3)), singular)
  expect_match(warnings_of(tch_mle(function(p) -sum(p), 1:2)), "not converged")
  expect_match(warnings_of(tch_mle(function(p) p[1]^2 - p[2]^2, c(1, 0))), "positive definite")
  expect_no_warning(tch_mle(function(p) p - log(p), 20))
})

test_that("wrong arguments are errors", {
  expect_fails(tch_mle(sum, list(1, 2)), "argument", "names")
  expect_fails(tch_mle(sum, c(1, NA)), "value", "finite")
  expect_fails(tch_mle(log, -1), "value", "finite at")
  expect_fails(tch_mle(exp, 1:2), "shape")
  expect_fails(tch_mle(sum, 1:3, lower = 1:2), "argument", "lower")
  expect_fails(tch_mle(sum, c(a = 1, b = 2), upper = c(c = 1)), "argument", "name")
  expect_fails(tch_mle(sum, 1, lower = 2), "value", "start")
})

test_that("data may have names that abbreviate those of the arguments", {
  nll <- function(p, n = 0, s = 0) sum((p - n - s)^2)
  passing <- function(...) tch_mle(nll, ...)
  expect_equal(coef(tch_mle(nll, 1, s = 2)), 2)
  expect_equal(coef(tch_mle(nll, n = 3, s = 2, start = 1)), 5)
  expect_equal(coef(passing(1, n = 3)), 3)
  expect_equal(coef(tch_mle(nll, st = 1)), 0)
  squares <- function(p, x, f) sum((p - x * f)^2)
  expect_equal(coef(tch_mle(squares, 1, x = 2, f = 3)), 6)
  expect_equal(tch_objective(tch_lift(squares))$gr(1, x = 2, f = 3), -10)
})

test_that("bounds go by their names, in any order", {
  nll <- function(p) sum(p$b^2) + p$s^2
  start <- list(b = c(5, 5), s = 5)
  fit <- suppressWarnings(tch_mle(nll, start, lower = c(s = 3, b1 = 1, b2 = 2)))
  expect_equal(unname(unlist(coef(fit))), 1:3)
  expect_fails(tch_mle(nll, start, lower = c(s = 3, b1 = 1, b3 = 2)), "argument", "name")
})

test_that("a fit that fails is no worse than its start", {
  nll <- function(p) -sum(dunif(cars$dist, 0, p, log = TRUE))
  expect_lte(suppressWarnings(tch_mle(nll, 200))$value, nll(200) + 1e-9)
})
