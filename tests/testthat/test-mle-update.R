simulate_counts <- function(n = 60) {
  d <- data.frame(x = rnorm(n), g = factor(sample(c("a", "b", "c"), n, TRUE)), w = runif(n) > 0.2)
  d$y <- rpois(n, exp(0.5 + d$x / 2 + (d$g == "b")))
  cbind(d, i = as.integer(d$g), label = as.character(d$g), z = replace(d$x, 1:12, NA))
}

expect_same_fit <- function(found, expected, label = NULL) {
  parts <- c("par", "se", "value", "converged", "nobs", "df", "derivatives")
  expect_equal(unclass(found)[parts], unclass(expected)[parts], tolerance = 1e-5, label = label)
}

# Whether the last refit of `fit` has run on plans that an earlier one made.
has_reused_plans <- function(fit) open_session(fit)$refits$wasted == 0

test_that("a refit is the fit to its data, and needs no new plan for data that are only values", {
  withr::local_seed(1)
  d <- simulate_counts()
  reused <- alist(
    -dpois(d$y, exp(p[d$g] + d$x / 2), log = TRUE),
    -sum(with(d, w * dpois(y, exp(matrix(p, 3, 2)[i, 2] + x / 2), log = TRUE))),
    sum(ifelse(d$y == 0, p[1] - d$x, cbind(1, d$x) %*% p[2:3] - log(d$y + 1))^2),
    sum((p[as.integer(d$g)] - d$z * (d$g != "b"))^2, na.rm = TRUE)
  )
  recorded <- alist(
    sum((p[1] - d$y[d$y > 0])^2) + sum((p[2:3] - table(d$w))^2),
    (model.matrix(~ x + w, d) %*% p - d$y)^2,
    (setNames(p, c("a", "b", "c"))[d$label] - d$y)^2,
    sum((p - if (mean(d$x) > 0) d$y[1:3] else d$x[1:3])^2)
  )
  codes <- c(reused, recorded)
  for (k in seq_along(codes)) {
    nll <- as.function(c(alist(p = , d = ), codes[k])) # nolint
    fit <- suppressMessages(tch_mle(nll, numeric(3), d))
    for (round in 1:2) {
      resampled <- d[sample(60, replace = TRUE), ]
      refit <- suppressMessages(update(fit, d = resampled))
      expected <- nlminb(numeric(3), function(p) sum(nll(p, resampled)))
      expect_equal(refit$par, expected$par, tolerance = 1e-4, label = k)
      expect_equal(refit$value, expected$objective, label = k)
    }
    expect_same_fit(refit, suppressMessages(tch_mle(nll, numeric(3), resampled)), k)
    if (k <= length(reused)) expect_true(has_reused_plans(fit), label = k)
  }
})

test_that("names of the parameters do not keep a factor from being an input", {
  withr::local_seed(1)
  d <- simulate_counts()
  fit <- tch_mle(function(p, d) (p[d$g] - d$y)^2, c(a = 0, b = 0, c = 0), d)
  for (round in 1:5) {
    resampled <- d[sample(60, replace = TRUE), ]
    expect_equal(coef(update(fit, d = resampled)), c(tapply(resampled$y, resampled$g, mean)))
  }
  expect_true(has_reused_plans(fit))
})

test_that("a refit with a solver does not keep stale text", {
  nll <- function(p, d) {
    root <- uniroot(function(x) x^3 + x - p, c(-9, 9))$root
    sum((root - d$y[d$label == "a"])^2)
  }
  fit <- tch_mle(nll, 1, d = list(y = c(1, 2, 3), label = c("a", "b", "b")))
  refit <- update(fit, d = list(y = c(1.5, 2, 3), label = c("b", "a", "b")))
  expect_equal(coef(refit), 2^3 + 2, tolerance = 1e-4)
})

test_that("a lifted subscript by a tensor of positions is R's, in a plan too", {
  m <- matrix(1:6 / 2, 3, dimnames = list(NULL, c("a", "b")))
  f <- function(x, i) list(x[i, "b"], x[i, , drop = FALSE], c(x)[i], c(5, 6, 7)[i], x[1, 1][i])
  compiled <- tch_compile(tch_lift(f))
  x <- tensor(m, "float64", keep_names = TRUE)
  for (i in list(c(1L, 1L), c(1L, 1L), c(1L, 1L), 3:2, c(1L, 3L), c(0L, 2L), c(-1L, -1L))) {
    expect_equal(read_as_r(suppressMessages(compiled(x, tensor(i)))), f(m, i))
  }
})

test_that("update() sees outer variables as they are, and a profile as they were", {
  withr::local_seed(2)
  y <- first <- rnorm(20)
  spread <- function(p) exp(p[2])
  nll <- function(p) -dnorm(y, p[1], spread(p), log = TRUE)
  fit <- tch_mle(nll, c(0, 0))
  limits <- confint(fit, 1, method = "profile")
  for (round in 1:3) {
    y <- rnorm(20, round)
    expect_same_fit(update(fit), tch_mle(nll, c(0, 0)))
  }
  expect_true(has_reused_plans(fit))
  expect_identical(confint(fit, 1, method = "profile"), limits)
  expect_same_fit(update(fit, y = first), fit)
  spread <- function(p) 2 + p[2]
  expect_same_fit(update(fit), tch_mle(nll, c(0, 0)))

  data <- first
  fit <- tch_mle(function(p, x) sum((p - x)^2), 0, data)
  data <- y
  expect_equal(c(coef(update(fit)), coef(update(fit, lower = -9))), c(mean(y), mean(first)))
})

test_that("update() takes other settings, and data of another shape", {
  nll <- function(p, n, x) -sum(n * log(p$w)) + sum((p$m - x)^2)
  start <- list(w = tch_constrained(rep(1, 3) / 3, "simplex"), m = 0)
  fit <- tch_mle(nll, start, c(2, 3, 5), x = 1:4, nobs = 4)
  held <- tch_mle(nll, start, c(2, 3, 5), 1:4, fixed = "m", nobs = 4)
  expect_same_fit(update(fit, fixed = "m"), held)
  expect_same_fit(update(fit, start = fit$par), fit)
  expect_same_fit(update(fit, x = 1:6), tch_mle(nll, start, c(2, 3, 5), 1:6))
  refit <- update(update(fit, n = c(9, 1, 1)), x = 4:7)
  expect_same_fit(refit, tch_mle(nll, start, c(9, 1, 1), 4:7, nobs = 4))
  expect_same_fit(eval(refit$call), refit)
  expect_fails(update(fit, data = 1), "argument", "`data`.*`n` and `x`")
  expect_fails(update(fit, 1:4), "argument", "name")
  expect_fails(update(readRDS(test_path("fixtures", "mle-1.rds"))$fit), "value", "Fit it again")
})

test_that("a refit that has no clear minimum is the fit from the start", {
  x <- c(-3, -2, -1, 1, 2, 3)
  nll <- function(p, y) -dbinom(y, 1, plogis(p * x), log = TRUE)
  fit <- tch_mle(nll, 0, y = c(0, 1, 0, 1, 0, 1), lower = -0.1)
  warnings <- capture_warnings(refit <- suppressMessages(update(fit, y = c(0, 0, 0, 1, 1, 1))))
  expect_match(warnings[1], "infinity")
  expect_false(refit$converged)
  refit <- update(fit, y = c(1, 0, 1, 0, 1, 0))
  expect_identical(c(refit$par, refit$se), c(-0.1, NA))
  expect_fails(update(fit, y = c(0, 1, 0, 1, 0, NA)), "value", "NA at element 6")
})

test_that("a parameter on a bound stays there in a refit only while it is pressed", {
  nll <- function(p, y) sum((p[1] + p[2] * 1:3 - y)^2)
  fit <- tch_mle(nll, c(0, 1), y = c(3, 2, 0), lower = c(-Inf, 0))
  for (y in list(c(5, 1, 1), c(1, 2, 4))) {
    expect_same_fit(update(fit, y = y), tch_mle(nll, c(0, 1), y = y, lower = c(-Inf, 0)))
  }
})

test_that("a saved fit has the global variables that it needs, and no others", {
  withr::defer(rm(list = intersect(names(globals), names(globalenv())), envir = globalenv()))
  globals <- list2env(list(kept_y = cars$dist, kept_x = cars$speed), parent = globalenv())
  evalq(envir = globals, {
    kept_mean <- function(p) p[1] + p[2] * kept_x
    kept_maker <- function(...) {
      unused <- sin(1:1e5)
      function(p) -dnorm(kept_y, kept_mean(p), sum(p[3], ...), log = TRUE)
    }
  })
  globals <- eapply(globals, function(x) if (is.function(x)) `environment<-`(x, globalenv()) else x)
  list2env(lapply(globals, function(x) if (is.function(x)) removeSource(x) else x), globalenv())
  fit <- tch_mle(globalenv()$kept_maker(1), c(0, 1, 10), lower = c(-Inf, -Inf, 0))
  limits <- confint(fit, 2, method = "profile")
  refit <- update(fit, kept_y = rev(cars$dist))
  bytes <- serialize(fit, NULL)
  expect_lt(length(bytes), 3e4)
  rm(list = names(globals), envir = globalenv())
  saved <- unserialize(bytes)
  expect_equal(confint(saved, 2, method = "profile"), limits)
  expect_same_fit(update(saved, kept_y = rev(cars$dist)), refit)
  assign("kept_y", rev(cars$dist), globalenv())
  expect_equal(confint(saved, 2, method = "profile"), limits)
  expect_fails(update(saved), "value", "another `kept_y`")
  expect_same_fit(update(saved, kept_y = rev(cars$dist)), refit)

  build <- function(unused = sin(1:1e5)) {
    frame <- model.frame(dist ~ speed, cars[seq_len(length(unused) / 1e4), ])
    do.call(tch_mle, list(function(p, d) (p - d$dist)^2, 0, frame))
  }
  environment(build) <- globalenv()
  expect_lt(length(serialize(removeSource(build)(), NULL)), 3e4)

  # Here no scan can tell which variable is meant.
  hidden1 <- 3
  fit <- suppressMessages(tch_mle(function(p) (p - get(paste0("hidden", 1)))^2 / 2, 0))
  expect_equal(c(confint(fit, method = "profile")), qnorm(c(0.025, 0.975), 3), tolerance = 1e-6)
  expect_equal(coef(suppressMessages(update(fit))), 3)
})

test_that("a fit in the stored format is profiled and updated", {
  stored <- readRDS(test_path("fixtures", "mle-2.rds"))
  expect_equal(confint(stored$fit, method = "profile"), stored$limits, tolerance = 1e-5)
  expect_equal(coef(update(stored$fit, counts = 3:1)), stored$refit, tolerance = 1e-5)
})

test_that("long work says how far it is, and lets an interrupt through", {
  nll <- function(p) sum((p - 1:2)^2)
  withr::local_options(ctensor.progress = NULL, ctensor.progress_delay = 0)
  expect_match(capture_messages(fit <- tch_mle(nll, c(a = 0, b = 0)))[1], "Fitting: `nll` is down")
  expect_match(capture_messages(profile(fit, "b"))[1], "Profiling `b`, 1 of 1")
  withr::local_options(ctensor.progress = TRUE, ctensor.progress_delay = 0)
  expect_match(capture_messages(tch_mle(nll, c(0, 0)))[1], "Fitting")
  withr::local_options(ctensor.progress = FALSE)
  expect_silent(tch_mle(nll, c(0, 0)))
  withr::with_options(list(ctensor.progress = 5), {
    expect_fails(tch_mle(nll, c(0, 0)), "argument", "`ctensor.progress`")
    expect_fails(tch_write_npy(1:9, withr::local_tempfile()), "argument", "`ctensor.progress`")
  })
  interrupt <- structure(class = c("interrupt", "condition"), list())
  limit <- simpleError(gettext("reached elapsed time limit", domain = "R"))
  for (signal in list(interrupt, limit)) {
    stopping <- function(p) if (p[1] > 0.5) stop(signal) else nll(p)
    found <- tryCatch(suppressMessages(tch_mle(stopping, c(0, 0))), condition = identity)
    expect_identical(found, signal)
  }
})

test_that("fits with random effects are profiled, derived from and updated", {
  withr::local_seed(3)
  g <- rep(1:8, 4)
  y <- rnorm(8)[g] + rnorm(32)
  nll <- function(p, y) {
    -sum(dnorm(p$u, 0, exp(p$log_sd), log = TRUE), dnorm(y, p$mean + p$u[g], 1, log = TRUE))
  }
  marginal <- function(p, y) {
    sigma <- diag(32) + exp(2 * p$log_sd) * outer(g, g, "==")
    -tch_dmvnorm(tensor(y, "float64"), rep(p$mean, 32), sigma, log = TRUE)
  }
  environment(nll) <- list2env(list(g = g), parent = globalenv())
  start <- list(mean = 0, log_sd = 0, u = numeric(8))
  fit <- unserialize(serialize(tch_mle(nll, start, y = y, random = "u"), NULL))
  exact <- tch_mle(marginal, start[1:2], y = y)
  limits <- lapply(list(fit, exact), confint, "mean", method = "profile")
  expect_equal(limits[[1]], limits[[2]], tolerance = 1e-5)
  expect_equal(tch_derive(fit, identity)$std.error, unname(unlist(fit$se)), tolerance = 1e-5)
  refits <- lapply(list(fit, exact), update, y = y + g / 4)
  expect_equal(coef(summary(refits[[1]])), coef(summary(refits[[2]])), tolerance = 1e-3)
  expect_equal(anova(update(fit, fixed = "mean"), fit)$Df, c(NA, 1))
  expect_fails(anova(fit, update(fit, random = c("u", "mean"))), "value", "random in one")
  expect_fails(estfun.ctensor_mle(fit), "unsupported", "random")
})
