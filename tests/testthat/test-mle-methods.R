regression <- function(p) -dnorm(cars$dist, p["a"] + p["b"] * cars$speed, p["sd"], log = TRUE)
regression_start <- c(a = 0, b = 1, sd = 10)

test_that("BIC() is that of lm(), or an error", {
  model <- lm(dist ~ speed, cars)
  by_terms <- tch_mle(regression, regression_start)
  counted <- tch_mle(function(p) sum(regression(p)), regression_start, nobs = 50)
  expect_equal(c(nobs(by_terms), nobs(counted)), c(50, 50))
  table <- BIC(by_terms, counted, model)
  expect_equal(table$BIC, rep(BIC(model), 3))
  expect_identical(rownames(table), c("by_terms", "counted", "model"))
  unknown <- tch_mle(function(p) sum(regression(p)), regression_start)
  for (code in alist(BIC(unknown), BIC(counted, unknown), nobs(unknown))) {
    expect_fails(eval(code), "value", "Give `nobs`")
  }
})

test_that("profile limits are those of the closed form", {
  model <- lm(dist ~ speed, cars)
  rise <- qchisq(0.9, 1)
  slopes <- coef(model) + outer(errors_of(model) * sqrt(48 * expm1(rise / 50)), c(-1, 1))
  ratio <- function(ends) {
    uniroot(function(r) 50 * (2 * log(r) + r^-2 - 1) - rise, ends, tol = 1e-12)$root
  }
  sds <- sqrt(deviance(model) / 50) * c(ratio(c(0.1, 1)), ratio(c(1, 9)))
  expected <- `dimnames<-`(rbind(slopes, sds), list(c("a", "b", "sd"), c("5 %", "95 %")))
  for (nll in c(regression, unliftable(regression))) {
    fit <- unserialize(serialize(fit_quietly(nll, regression_start, lower = c(sd = 0)), NULL))
    expect_equal(confint(fit, level = 0.9, method = "profile"), expected, tolerance = 1e-6)
  }
})

test_that("a profile ends at a bound, at a wall or at infinity", {
  limits <- function(...) c(confint(fit_quietly(...), 1, method = "profile"))
  rise <- qchisq(0.95, 1) / 2
  expect_equal(limits(function(p) -dpois(0, p, log = TRUE), 1, lower = 0), c(0, rise))
  uniform <- function(p) -sum(dunif(cars$dist, 0, p, log = TRUE))
  expect_equal(limits(uniform, 200), 120 * c(1, exp(rise / 50)), tolerance = 1e-6)
  expect_equal(limits(function(p) p^2 / (1 + p^2), 0.5), c(-Inf, Inf))
  expect_equal(limits(function(p) sum(p^2), c(a = 1, b = 1), fixed = "a"), c(NA_real_, NA))
})

test_that("a profile that cannot be right is an error", {
  state <- list2env(list(shift = 0))
  fit <- tch_mle(function(p) (p - state$shift)^2, 1)
  state$shift <- 1
  expect_fails(confint(fit, method = "profile"), "value", "have changed")
  fit <- tch_mle(function(p) (p^2 - 1)^2 + 0.3 * p, 1)
  expect_fails(confint(fit, method = "profile"), "value", "lower there")
})

test_that("an argument that a method does not know is an error", {
  fit <- tch_mle(regression, regression_start)
  for (method in c(coef, vcov, logLik, nobs, confint, summary, print, BIC)) {
    expect_fails(method(fit, type = "robust"), "argument")
  }
  expect_fails(print(summary(fit), type = "robust"), "argument", "`type`")
  expect_output(print(summary(fit), signif.stars = FALSE), "2e-16\n")
  expect_fails(confint(fit, method = "boot"), "argument", "profile")
  expect_fails(confint(fit, "c"), "argument", "parm")
})

test_that("a fit that was saved without its model has all that needs none", {
  stored <- readRDS(test_path("fixtures", "mle-1.rds"))
  model <- lm(dist ~ speed, cars)
  errors <- errors_of(model) * sqrt(48 / 50)
  expect_fit(stored$fit, coef(model), errors, logLik(model), at = 1:2)
  expect_equal(AIC(stored$fit), AIC(model))
  expect_equal(c(confint(stored$fit, "b2")), qnorm(c(0.025, 0.975), coef(model)[2], errors[2]))
  for (x in c(stored, list(summary(stored$fit)))) expect_output(print(x), "AIC 419.16")
  expect_fails(BIC(stored$fit), "value", "nobs")
  expect_fails(confint(stored$fit, method = "profile"), "value", "Fit it again")
})
