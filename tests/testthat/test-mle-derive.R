line_terms <- function(p) -dnorm(cars$dist, p$b[1] + p$b[2] * cars$speed, p$sd, log = TRUE)
line_start <- list(b = c(0, 1), sd = 25)

test_that("derived values have the standard errors of predict()", {
  model <- glm(am ~ wt, binomial, mtcars, control = glm.control(1e-14))
  fit <- tch_mle(function(b) -dbinom(mtcars$am, 1, plogis(b[1] + b[2] * mtcars$wt), TRUE), c(0, 0))
  grid <- seq(1, 6, length.out = 2000)
  expected <- predict(model, data.frame(wt = grid), "response", se.fit = TRUE)
  curve <- function(b) plogis(b[1] + b[2] * grid)
  found <- expect_silent(tch_derive(fit, curve))
  expect_named(found, c("term", "estimate", "std.error"))
  expect_equal(found$estimate, unname(expected$fit), tolerance = 1e-6)
  expect_equal(found$std.error, unname(expected$se.fit), tolerance = 1e-6)
  expect_message(numerical <- tch_derive(fit, unliftable(curve)), class = "ctensor_message_fit")
  expect_equal(numerical, found, tolerance = 1e-7)

  # The weight at which the chance is a half: by a formula, by a solver in C, and on tensors.
  half <- tch_derive(fit, function(b) c(half = -b[1] / b[2]))
  slopes <- c(-1, coef(fit)[1] / coef(fit)[2]) / coef(fit)[2]
  expect_equal(half$std.error, sqrt(c(slopes %*% vcov(fit) %*% slopes)))
  solved <- function(b) c(half = uniroot(function(x) plogis(b[1] + b[2] * x) - 0.5, c(0, 9))$root)
  expect_equal(suppressMessages(tch_derive(fit, unliftable(solved))), half, tolerance = 1e-3)
  expect_equal(tch_derive(fit, function(b) (b[1] / b[2])$neg())[-1], half[-1])
  wrong <- function(b) if (tch_is_tensor(b)) -b[1]$detach() / b[2] else c(half = -b[1] / b[2])
  expect_message(expect_equal(tch_derive(fit, wrong), half), "disagree")
})

test_that("derived values are named, and have no error that is not known", {
  fit <- tch_mle(line_terms, line_start, lower = c(sd = 20), fixed = "b1")
  f <- function(p) list(b = p$b, sd = p$sd, more = list(p$b[2] * p$sd, m = diag(2)), gap = NA)
  for (f in c(f, unliftable(f))) {
    found <- suppressMessages(tch_derive(fit, f))
    terms <- c("b[1]", "b[2]", "sd", "more[[1]]", "more$m[1,1]", "more$m[2,1]", "gap")
    expect_identical(found$term[c(1:6, 9)], terms)
    expect_equal(found$std.error, c(0, 1, NA, 20, 0, 0, 0, 0, NA) * fit$se$b[2])
  }
  jump <- function(p) as.numeric(p$b[2] > fit$par$b[2])
  expect_identical(suppressMessages(tch_derive(fit, jump))$std.error, NA_real_)
  expect_fails(tch_derive(fit, toString), "argument", "numbers")
  expect_fails(tch_derive(lm(dist ~ 1, cars), sum), "argument", "tch_mle")
  expect_error(tch_derive(fit, function(p) stop("no data")), "no data")
  stored <- readRDS(test_path("fixtures", "mle-1.rds"))$fit
  expect_equal(tch_derive(stored, unlist)$std.error, unname(errors_of(stored)))
})

test_that("a constrained part reaches `f` only with values that meet its constraint", {
  counts <- c(12, 30, 8)
  fit <- tch_mle(function(w) -sum(counts * log(w)), tch_constrained(rep(1, 3) / 3, "simplex"))
  odds <- function(w) c(log(tch_constrained(w, "simplex")[1] / w[2]), sum(w))
  found <- suppressMessages(tch_derive(fit, unliftable(odds)))
  expect_equal(found$std.error, c(sqrt(1 / 12 + 1 / 30), 0), tolerance = 1e-6)
})

test_that("a profile is the curve of the closed form, and gives its limits", {
  fit <- tch_mle(line_terms, line_start, lower = c(sd = 0))
  curves <- profile(fit, c("b2", "sd"))
  model <- lm(dist ~ speed, cars)
  own <- curves[curves$term == "b2", ]
  t_values <- (own$value - coef(model)[[2]]) / errors_of(model)[[2]]
  expect_equal(own$z, sign(t_values) * sqrt(50 * log1p(t_values^2 / 48)), tolerance = 1e-6)
  expect_equal(own$nll, fit$value + own$z^2 / 2)
  for (level in c(0.9, 0.9999)) {
    expected <- confint(fit, 2:3, level, method = "profile")
    expect_equal(confint(curves, level = level), expected, tolerance = 1e-4)
  }
  withr::local_pdf(NULL)
  expect_identical(plot(curves, col = 2), curves)
  expect_identical(par("mfrow"), c(1L, 1L))
  expect_fails(plot(curves, conf = 0.9), "argument", "`conf`")
  expect_fails(profile(fit, "c"), "argument", "which")
  expect_fails(profile(fit, maxsteps = 3), "argument", "maxsteps")

  edge <- profile(fit_quietly(function(p) -dpois(0, p, log = TRUE), 1, lower = 0))
  expect_equal(c(confint(edge)), c(0, qchisq(0.95, 1) / 2), tolerance = 1e-6)
  expect_equal(c(confint(profile(tch_mle(function(p) p^2 / (1 + p^2), 0.5)))), c(-Inf, Inf))
})

test_that("anova() is that of glm(), or an error", {
  nll <- function(b, y) -dpois(y, exp(b[1] + b[2] * mtcars$wt + b[3] * mtcars$am), log = TRUE)
  start <- c(a = 0, wt = 0, am = 0)
  fits <- lapply(list(NULL, "am", c("wt", "am"), "wt"), function(fixed) {
    tch_mle(nll, start, y = mtcars$carb, fixed = fixed)
  })
  full <- fits[[1]]
  table <- anova(full, fits[[3]], fits[[2]])
  expected <- anova(glm(carb ~ wt + am, poisson, mtcars), test = "Chisq")
  expect_equal(table[c("Chisq", "Df")], expected[c("Deviance", "Df")], ignore_attr = TRUE)
  expect_equal(table$`Pr(>Chisq)`, expected$`Pr(>Chi)`)
  expect_identical(rownames(table), c("fits[[3]]", "fits[[2]]", "full"))
  expect_output(print(table), "Likelihood-ratio")
  expect_fails(anova(full), "argument", "other fits")
  expect_fails(anova(full, fits[[2]], scale = 1), "argument", "other fits")
  expect_fails(anova(fits[[2]], fits[[4]]), "value", "same number")
  expect_fails(anova(fits[[2]], tch_mle(nll, start, y = mtcars$gear)), "value", "different data")
  expect_fails(anova(fits[[2]], tch_mle(line_terms, line_start)), "value", "32 and 50")
  higher <- tch_mle(function(b) sum(nll(b, mtcars$carb)) + 9, start)
  expect_fails(anova(fits[[2]], higher), "value", "lower likelihood")
})

test_that("broom gives what it gives for glm()", {
  skip_if_not_installed("generics")
  model <- glm(carb ~ wt, poisson, mtcars, control = glm.control(1e-14))
  design <- model.matrix(model)
  fit <- tch_mle(function(b) -dpois(mtcars$carb, exp(design %*% b), log = TRUE), 0 * coef(model))
  table <- generics::tidy(fit, conf.int = TRUE, conf.level = 0.9)
  expect_identical(table$term, names(coef(model)))
  columns <- c("term", "estimate", "std.error", "statistic", "p.value", "conf.low", "conf.high")
  expect_named(table, columns)
  expected <- cbind(coef(summary(model)), confint.default(model, level = 0.9))
  expect_equal(as.matrix(table[-1]), expected, tolerance = 1e-6, ignore_attr = TRUE)
  expected <- c(logLik = logLik(model), AIC = AIC(model), BIC = BIC(model), df = 2, nobs = 32)
  expect_equal(unlist(generics::glance(fit)[1:5]), expected)
  expect_fails(generics::tidy(fit, effects = "fixed"), "argument", "`effects`")
})

test_that("sandwich gives what it gives for glm()", {
  skip_if_not_installed("sandwich")
  model <- glm(carb ~ wt, poisson, mtcars, control = glm.control(1e-14))
  nll <- function(b) -dpois(mtcars$carb, exp(b[1] + b[2] * mtcars$wt + b[3]), log = TRUE)
  for (f in c(nll, unliftable(nll))) {
    fit <- fit_quietly(f, c(0 * coef(model), shift = 0), fixed = "shift", nobs = 7)
    found <- suppressMessages(list(sandwich::sandwich(fit), sandwich::vcovCL(fit, mtcars$cyl)))
    expected <- list(sandwich::sandwich(model), sandwich::vcovCL(model, mtcars$cyl))
    expect_equal(found, expected, tolerance = 1e-5)
  }
  # A multinomial that is saturated has the same covariance either way.
  fit <- tch_mle(function(w) -log(w[mtcars$gear - 2]), tch_constrained(rep(1, 3) / 3, "simplex"))
  expect_equal(sandwich::sandwich(fit), vcov(fit), tolerance = 1e-6)
  expect_fails(sandwich::estfun(tch_mle(function(p) sum(p^2), 1)), "value", "one term for each")
})

test_that("a result that is pinned to the end of its range has no standard error", {
  # The columns differ by less than the noise of 1 explains, so their true values correlate fully.
  y <- 3 * sin(1:20) + outer(cos(1:20), c(0.3, -0.3))
  marginal <- function(p) {
    v <- p$S + diag(2)
    10 * log(det(v)) + sum(diag(solve(v, crossprod(y)))) / 2
  }
  joint <- function(p) sum((y - p$u)^2 + p$u %*% solve(p$S) * p$u) / 2 + 10 * log(det(p$S))
  start <- list(S = tch_constrained(diag(2), "covariance"))
  fits <- list(
    fit_quietly(marginal, start), fit_quietly(joint, c(start, list(u = 0 * y)), random = "u")
  )
  f <- function(p) c(cov2cor(p$S)[2], det(p$S), cov2cor(p$S)[1], p$S[1])
  for (fit in fits) {
    found <- suppressMessages(tch_derive(fit, f))
    expect_equal(found$estimate[1], 1, tolerance = 1e-4)
    expect_equal(found$std.error, c(NA, NA, 0, fit$se$S[1]), tolerance = 1e-6)
    expect_gt(fit$se$S[1], 1)
  }
  fit <- fit_quietly(marginal, list(S = tch_constrained(diag(2), "correlation")))
  expect_identical(fit$se$S[2], NA_real_)

  # These have a slope of 0 on the bound.
  fit <- tch_mle(function(p) sum((p - c(-1, 1))^2) / 2, c(1, 2), lower = 0)
  found <- tch_derive(fit, function(p) c(p[1]^2, ifelse(p[1] > 0, p[1], 0), p[1] + p[2]))
  expect_equal(found$std.error, c(NA, NA, 1))
})
