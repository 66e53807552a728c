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

test_that("it warns of a fit that cannot be trusted, and names the parameters", {
  y <- c(1, 3, 2, 6, 4)
  x <- c(-2, -1, 0, 1, 2)
  start <- c(a = 1, b = 2, c = 0)
  ridges <- list(
    function(p) sum((y - p[1] - p[2] - p[3] * x)^2), function(p) sum((y - p[1] * p[2] - p[3] * x)^2)
  )
  for (nll in c(ridges, lapply(ridges, unliftable))) {
    fit <- fit_quietly(nll, start)
    expect_match(fit$warnings, "not positive definite.*`a` and `b`;")
    expect_true(fit$converged)
    expect_equal(fit$value, deviance(lm(y ~ x)))
    expect_true(all(is.na(vcov(fit))))
  }
  fit <- fit_quietly(function(p) sum((y - p[1] - p[3] * x)^2) / 2, start)
  expect_match(fit$warnings, "determine `b`;")
  expect_equal(errors_of(fit), c(a = sqrt(1 / 5), b = NA, c = sqrt(1 / 10)))
  # Here the standard error of `a` would depend on the value that `b` happens to have.
  expect_true(all(is.na(vcov(fit_quietly(function(p) (p[1] * exp(p[2]))^2, c(a = 0, b = 1))))))
  expect_no_warning(tch_mle(function(p) p - log(p), 20))
})

test_that("a fit without a minimum has not converged", {
  withr::local_seed(1)
  x <- rnorm(30)
  group <- rep(0:1, 15)
  y <- group * rbinom(30, 1, 0.5)
  logistic <- function(y, x) function(p) -sum(dbinom(y, 1, plogis(p[1] + p[2] * x), log = TRUE))
  cases <- list(
    "infinity in `a` and `b`" = logistic(x > 0.3, x),
    "infinity in `a` and `b`" = logistic(y, group),
    "infinity in `b`" = logistic(y, 1 - group), "not converged" = function(p) -sum(p),
    "positive definite" = function(p) p[1]^2 - p[2]^2,
    "without limit" = function(p) -sum(dnorm(c(1, 1), p[1], exp(p[2]), log = TRUE)),
    "different values" = function(p) sum((p - rnorm(20))^2)
  )
  for (k in seq_along(cases)) {
    fit <- fit_quietly(cases[[k]], c(a = 1, b = 0))
    expect_false(fit$converged, label = k)
    expect_match(fit$warnings, names(cases)[k])
    expect_identical(is.na(errors_of(fit)), c(a = k != 3, b = TRUE))
  }
  # Only the second group's rate is at infinity.
  expected <- errors_of(glm(y ~ 1, binomial, subset = group == 1))[[1]]
  expect_equal(errors_of(fit_quietly(cases[[3]], c(1, 0)))[1], expected, tolerance = 1e-4)
})

test_that("wrong arguments are errors", {
  expect_fails(tch_mle(sum, list(1, 2)), "argument", "names")
  expect_fails(tch_mle(sum, c(1, NA)), "value", "finite.*`start\\[2\\]`")
  expect_fails(tch_mle(sum, list(a = 1, b = c(1, Inf), c = NA)), "value", "`b2` and `c`")
  expect_fails(tch_mle(toString, 1:2), "argument", "one number")
  expect_fails(tch_mle(sum, 1:3, lower = 1:2), "argument", "lower")
  expect_fails(tch_mle(sum, c(a = 1, b = 2), upper = c(c = 1)), "argument", "name")
  expect_fails(tch_mle(sum, c(a = 3, b = 1), lower = 2), "value", "not for `b`")
  expect_fails(tch_mle(sum, c(a = 1), fixed = "b"), "argument", "`b`")
  expect_fails(tch_mle(sum, c(a = 1), fixed = c(a = 2)), "argument", "names")
  expect_fails(tch_mle(sum, 1, nobs = 0), "argument", "nobs")
  expect_fails(tch_mle(sum, 1, control = list(maxit = 5)), "argument", "iter.max")
  expect_fails(tch_mle(function(p, nobs = 1) p^2 / nobs, 1, nobs = 5), "argument", "Rename")
  expect_error(tch_mle(function(p) stop("no data"), 1), "no data")
  expect_error(tch_mle(function(p) besselJ(p, 1) + stop("no data"), 1), "no data")
  expect_error(tch_mle(function(p) p$exp() + stop("no data"), 1), "no data")
})

test_that("a start without a finite value names the term and the parameters", {
  y <- c(0, 2, 0, 1)
  terms <- function(p) -dpois(y, p["rate"], log = TRUE) + p["b"]^2
  start <- c(rate = 0, b = 1)
  expect_fails(tch_mle(terms, start), "value", "Inf at elements 2 and 4.*change in `rate`\\.")
  nll <- function(p) sum(p^2) - sum(dpois(y, p["rate"], log = TRUE))
  expect_fails(tch_mle(nll, start), "value", "term `dpois.*elements 2 and 4.*change in `rate`\\.")
  expect_fails(tch_mle(function(p) sum((y - p["c"])^2), start), "value", "is NA at.*names that")
  expect_fails(tch_mle(function(p) p[2] - log(p[1]), start), "value", "`log\\(p\\[1\\]\\)` is -Inf")
  expect_fails(tch_mle(log, -1), "value", "finite at")
})

test_that("fixed parameters keep their start, and are no degrees of freedom", {
  model <- lm(dist ~ 0 + speed, cars)
  nll <- function(p) -dnorm(cars$dist, p$b[1] + p$b[2] * cars$speed, p$sd, log = TRUE)
  start <- list(b = c(0, 1), sd = 10)
  for (fit in list(
    fit_quietly(nll, start, fixed = "b1"), fit_quietly(unliftable(nll), start, fixed = "b1"),
    fit_quietly(nll, start, lower = c(b1 = 0), upper = c(b1 = 0))
  )) {
    errors <- c(NA, errors_of(model) * sqrt(49 / 50))
    expect_fit(fit, c(0, coef(model)), errors, logLik(model), at = 1:2)
    expect_equal(c(AIC(fit), BIC(fit)), c(AIC(model), BIC(model)))
    expect_output(print(summary(fit)), sprintf("2 parameters, AIC %.2f\nFixed: b1", AIC(model)))
    expect_named(coef(fit, complete = FALSE), c("b2", "sd"))
    expect_false(anyNA(vcov(fit, complete = FALSE)))
  }
  fit <- tch_mle(nll, start, fixed = "b")
  expect_equal(fit$par, list(b = c(0, 1), sd = sqrt(mean((cars$dist - cars$speed)^2))))
  fit <- tch_mle(nll, start, fixed = c("b", "sd"))
  expect_equal(c(fit$converged, AIC(fit)), c(TRUE, 2 * sum(nll(start))))
})

test_that("a limit on iterations ends the search", {
  nll <- function(p) 100 * (p[2] - p[1]^2)^2 + (1 - p[1])^2
  for (f in c(nll, unliftable(nll))) {
    fit <- fit_quietly(f, c(-1.2, 1), control = list(iter.max = 2))
    expect_false(fit$converged)
    expect_match(fit$warnings, "iteration limit")
  }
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
  expect_lte(fit_quietly(nll, 200)$value, nll(200) + 1e-9)
})

test_that("a function that the user has vouched for is compiled", {
  nll <- function(p) sum((c(1, 2, 6) - p)^2) / 2 + nchar(Sys.getenv("CTENSOR_UNSET"))
  expect_message(tch_mle(nll, 0), "trust = TRUE", class = "ctensor_message_compile")
  expect_silent(fit <- tch_mle(tch_compile(nll, trust = TRUE), 0))
  expect_equal(coef(fit), 3)
})
