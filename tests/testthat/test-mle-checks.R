test_that("a fit that has converged is never worse than nlminb(), and has the right curvature", {
  skip_if_not_installed("survival")
  likelihoods <- source(test_path("fixtures", "likelihoods.R"), local = TRUE)$value
  expect_gte(length(likelihoods), 30)
  outcomes <- NULL
  for (seed in seq_len(test_effort)) {
    for (name in names(likelihoods)) {
      case <- withr::with_seed(seed, likelihoods[[name]]())
      for (start in case$starts) {
        label <- paste(name, "from", toString(start), "with seed", seed)
        fit <- fit_quietly(case$nll, start, lower = case$lower, upper = case$upper)
        is_exact <- fit$derivatives == "exact"
        outcomes <- rbind(outcomes, c(fit$converged, is_exact, fit$warnings == ""))
        expect_identical(is_exact, !grepl("in place of", fit$messages), label = label)
        if (!fit$converged) next
        # An error counts as Inf for the fit, so it does for nlminb() too.
        plain <- function(p) tryCatch(suppressWarnings(case$nll(p)), error = function(error) Inf)
        peer <- suppressWarnings(nlminb(start, plain, lower = case$lower, upper = case$upper))
        expect_lte(fit$value, peer$objective + 1e-5, label = label)
        expect_equal(fit$value, plain(fit$par), label = label)
        # A short move along a column of the covariance has a known cost.
        for (k in which(errors_of(fit) > 0 & name != "huber")) {
          move <- replace(vcov(fit)[, k], is.na(vcov(fit)[, k]), 0) / errors_of(fit)[k] / 200
          if (any(fit$par - abs(move) < case$lower | fit$par + abs(move) > case$upper)) next
          bend <- plain(fit$par + move) + plain(fit$par - move) - 2 * fit$value
          expect_equal(bend * 200^2, 1, tolerance = 0.01, label = label)
        }
      }
    }
  }
  expect_true(all(colMeans(outcomes) > c(0.97, 0.45, 0.9)))
})

test_that("a bound is probed from inside", {
  withr::local_seed(6)
  y <- rnbinom(200, mu = 3, size = 3)
  nll <- function(p) -sum(dnbinom(y, mu = p[1], size = 1 / p[2], log = TRUE))
  fit <- fit_quietly(nll, c(5.3, 1.5), lower = 0)
  expect_equal(round(c(fit$par, fit$value), 2), c(3.02, 0.26, 426.46))
  nll <- function(p) {
    with(cars, -sum(dnorm(dist, p[1] + p[2] * speed, sqrt(p[3]^2 + p[4]^2 * speed^2), log = TRUE)))
  }
  fit <- fit_quietly(nll, c(0, 1, 10, 0), lower = c(-Inf, -Inf, 0, 0))
  expect_equal(round(fit$value, 3), 202.642)
})

test_that("saddles and plateaus are left, without a step outside the bounds", {
  cases <- list(
    list(function(p) p[1]^2 + p[2]^3 + p[2]^4, c(0, 0), -Inf, -27 / 256),
    list(function(p) p[1] * p[2] * p[3] + sum(p^4), c(0, 0, 0), -Inf, -1 / 256),
    list(function(p) sum(p^2) - 3 * p[1] * p[2] + sum(p^4), c(0, 0), 0, -1 / 8),
    list(function(p) sum(p^2) + 3 * p[1] * p[2] + sum(p^4), c(0, 0), c(0, -Inf), -1 / 8),
    list(function(p) p[1]^2 + (exp(p[2]) - 2)^2, c(1, -50), -Inf, 0),
    list(function(p) sqrt(p[1]) + (p[2] - 1)^2, c(1, 0), 0, 0)
  )
  for (case in cases) {
    strays <- 0
    watched <- unliftable(function(p) {
      strays <<- strays + any(p < case[[3]])
      case[[1]](p)
    })
    for (nll in c(case[[1]], watched)) {
      fit <- fit_quietly(nll, case[[2]], lower = case[[3]])
      expect_equal(c(fit$converged, fit$value, strays), c(TRUE, case[[4]], 0), tolerance = 1e-7)
    }
  }
})

test_that("a wrong value, slope or curvature in one parameter of many is caught", {
  # Each is (x - 1)^2 / 2 on R's numbers, and something else on a tensor.
  faults <- list(
    "start, `nll` gives" = function(x) (x - 1)^2 / 2 + 0.01,
    "start, the exact slope in" = function(x) (x - 1) * (x$detach() - 1) / 2,
    "slope is not finite for `start\\[7\\]`" = function(x) (x - 1)^2 / 2 + sqrt(x - x$detach()),
    "optimum, `nll` gives" = function(x) (x - 1)^2 / 2 - (x > 0.5),
    "optimum, the exact slope" = function(x) (x - 1)^2 / 2 + (x > 0.5) * (x - x$detach()) / 100,
    "optimum, the exact curvature" = function(x) (x - 1)^2 / 2 + (x - x$detach())^2 / 100,
    "out of order" = function(x) if (x > 0.5) stop("out of order") else (x - 1)^2 / 2
  )
  scales <- 10^(-6:5)
  for (name in names(faults)) {
    nll <- function(p) {
      term <- if (tch_is_tensor(p)) faults[[name]](p[7]) else (p[7] - 1)^2 / 2
      term + sum((p[-7] / scales[-7] - 1)^2) / 2
    }
    fit <- fit_quietly(nll, scales / 4)
    expect_match(fit$messages, name)
    expect_fit(fit, scales, scales, 0)
    expect_equal(errors_of(fit) / scales, rep(1, 12), tolerance = 1e-6)
  }
})

test_that("a curvature that is wrong only at the estimate is caught", {
  fit <- fit_quietly(function(e) pmax(e, 0) + log1p(exp(-abs(e))) - e / 2, 0)
  expect_fit(fit, 0, 2, -log(2))
})

test_that("standard errors hold with inner solvers, noise and bad scaling", {
  y <- c(1.1, 0.4, 2.2, 1.5, 0.3, 1.7)
  bisect <- function(p, steps) {
    ends <- c(-9, 9)
    for (i in seq_len(steps)) ends[1 + (mean(ends)^3 > p)] <- mean(ends)
    mean(ends)
  }
  exact <- tch_mle(function(p) sum((y - p - p^(1 / 3))^2) / 2, 2)
  for (nll in c(
    function(p) sum((y - p - bisect(p, 20))^2) / 2, function(p) sum((y - p - bisect(p, 50))^2) / 2,
    function(p) sum((y - p - uniroot(function(r) r^3 - p, c(-9, 9))$root)^2) / 2,
    function(p) sum((y - p - p^(1 / 3))^2) / 2 + 1e-6 * sin(1e9 * p)
  )) {
    fit <- fit_quietly(nll, 2)
    expect_equal(c(coef(fit), errors_of(fit)), c(coef(exact), errors_of(exact)), tolerance = 0.005)
  }
  model <- lm(Employed ~ ., longley)
  design <- model.matrix(model)
  nll <- function(b) sum((longley$Employed - design %*% b)^2) / 2 / sigma(model)^2
  for (f in c(nll, unliftable(nll))) {
    expect_fit(fit_quietly(f, numeric(7)), coef(model), errors_of(model), -4.5, 1e-4)
  }
  sd <- sqrt(mean((y - mean(y))^2))
  # A factor on the data, a shift of them, and a factor on the function.
  for (k in list(c(1e-9, 0, 1), c(1e9, 0, 1), c(1, 1e8, 1), c(1, 0, 1e-12), c(1, 0, 1e12))) {
    nll <- function(p) -k[3] * sum(dnorm(k[1] * y + k[2], p[1], p[2], log = TRUE))
    for (f in c(nll, unliftable(nll))) {
      fit <- fit_quietly(f, c(k[2], 1), lower = c(-Inf, 0))
      expect_equal(errors_of(fit) * sqrt(k[3]) / k[1], sd / sqrt(c(6, 12)), tolerance = 1e-4)
    }
  }
})

test_that("the curvature of one stair is never taken for that of a staircase", {
  y <- withr::with_seed(1, rnorm(50, 1.3))
  with_root <- function(root) function(p) sum((y - root(p))^2 + (y - p)^2) / 2
  expected <- errors_of(tch_mle(with_root(function(p) p^(1 / 1.2)), 1))
  for (top in c(4, 20, 100, 300)) {
    bisect <- function(p) {
      ends <- c(0, top)
      for (i in 1:10) ends[1 + (mean(ends)^1.2 > p)] <- mean(ends)
      mean(ends)
    }
    for (nll in c(with_root(bisect), unliftable(with_root(bisect)))) {
      fit <- fit_quietly(nll, 1)
      expect_true(grepl("jump", fit$warnings) || abs(errors_of(fit) / expected - 1) < 0.05)
    }
  }
})

test_that("a start that is a special case of the code costs only the first steps", {
  nll <- function(b) {
    e <- b[1] + b[2] * mtcars$wt
    sum(ifelse(e > 0, e, 0) + log1p(exp(-abs(e))) - mtcars$am * e)
  }
  model <- glm(am ~ wt, binomial, mtcars, epsilon = 1e-14)
  fit <- fit_quietly(nll, c(0, 0))
  expect_match(fit$messages, "for its first steps")
  expect_identical(fit$derivatives, "exact")
  expect_fit(fit, coef(model), errors_of(model), c(logLik(model)))
  # Here the start is the estimate too.
  fit <- fit_quietly(function(e) ifelse(e > 0, e, 0) + log1p(exp(-abs(e))) - e / 2, 0)
  expect_fit(fit, 0, 2, -log(2))
})

test_that("a tie in ifelse() has the slope of the chosen side, and no fit stops there for that", {
  ramp <- function(x) ifelse(x > 0, x, 0)
  expect_equal(as.double(tch_jacobian(tch_lift(ramp), 0)), 0)
  expect_equal(as.double(tch_jacobian(tch_lift(function(x) ifelse(x >= 0, x, 0)), 0)), 1)
  # At 0, the exact slope of each of these is 0 and its curvature positive, as at a minimum.
  nll <- function(x, a) x^2 - a * ramp(x)
  for (lower in c(-Inf, 0)) {
    expect_fit(fit_quietly(nll, 0, a = 1, lower = lower), 0.5, sqrt(0.5), 0.25)
    beside_steep <- function(x) 1e4 * sum((x[1:5] - 1:5)^2) + nll(x[6], 0.1)
    fit <- fit_quietly(beside_steep, numeric(6), lower = lower)
    expect_fit(fit, 0.05, sqrt(0.5), 0.0025, 1e-4, at = 6)
  }
  expect_equal(fit_quietly(function(x) x^2 - ramp(x) - ramp(-x), 0)$value, -0.25)
  expect_equal(suppressMessages(coef(update(tch_mle(nll, 0, a = 0), a = 1))), 0.5)
  kinked <- fit_quietly(nll, 0, a = -1)
  expect_match(kinked$warnings, "kink")
  expect_identical(kinked$se, NA_real_)
  joint <- function(p) sum((2 - ramp(p$u))^2 + p$u^2) + p$m^2
  expect_fails(tch_mle(joint, list(m = 1, u = c(0, 0)), random = "u"), "unsupported", "exact slope")
})

test_that("a level without counts leaves the others their exact derivatives", {
  counts <- InsectSprays$count * (InsectSprays$spray != "C")
  fit <- fit_quietly(function(b) -dpois(counts, exp(b[InsectSprays$spray]), log = TRUE), numeric(6))
  expect_identical(fit$derivatives, "exact")
  expect_match(fit$warnings, "infinity in `start\\[3\\]`")
  expect_equal(errors_of(fit), replace(c(rowsum(counts, InsectSprays$spray))^-0.5, 3, NA))
})

test_that("a minimum on a kink or at a wall is found, and has no standard errors", {
  design <- cbind(1, as.matrix(stackloss[1:3]))
  cases <- list(
    # The least absolute deviations are those of a plane through four of the points.
    list(function(b) sum(abs(stack.loss - design %*% b)), numeric(4), {
      plane <- solve(design[c(2, 8, 16, 18), ], stack.loss[c(2, 8, 16, 18)])
      sum(abs(stack.loss - design %*% plane))
    }),
    list(function(p) sum((p - c(2, 0.2))^2) / 2 + sum(abs(p)), c(0, 0), 1.52),
    list(function(p) if (sum(p) > 1) Inf else sum((p - 1:3)^2), numeric(3), 25 / 3)
  )
  for (case in cases) {
    fit <- fit_quietly(case[[1]], case[[2]])
    expect_equal(c(fit$converged, fit$value), c(TRUE, case[[3]]), tolerance = 1e-6)
    expect_match(fit$warnings, "kink")
    expect_true(all(is.na(vcov(fit))))
  }
})

test_that("the checks take a few plain calls, and no random numbers", {
  withr::local_seed(1)
  design <- matrix(rnorm(8000), 200)
  y <- rnorm(200)
  seed <- .Random.seed
  for (lower in c(-Inf, 0)) {
    calls <- 0
    fit <- fit_quietly(start = numeric(40), lower = lower, function(b) {
      calls <<- calls + !tch_is_tensor(b)
      sum(log(cosh(y - design %*% b)))
    })
    expect_identical(c(fit$derivatives, fit$warnings), c("exact", ""))
    expect_lt(calls, 35)
  }
  expect_identical(.Random.seed, seed)
})

test_that("a function that keeps values between calls is left with R's numbers", {
  y <- c(1, 2, 4)
  root <- 0
  state <- new.env()
  warm <- function(p) {
    for (i in 1:8) root <<- root - (root^3 + root - p) / (3 * root^2 + 1)
    sum((y - root)^2) / 2
  }
  noting <- function(p) {
    state$path <- rbind(state$path, p)
    sum((y - uniroot(function(r) r^3 + r - p, c(-9, 9), tol = 1e-12)$root)^2) / 2
  }
  for (nll in c(warm, noting)) {
    fit <- fit_quietly(nll, 1)
    expect_fit(fit, mean(y)^3 + mean(y), (3 * mean(y)^2 + 1) / sqrt(3), -var(y), 1e-4)
  }
  expect_identical(c(typeof(root), typeof(state$path)), c("double", "double"))
})

test_that("a function that is written for tensors is checked too", {
  y <- c(1, 2, 4, 7)
  data <- f64(y)
  sd <- sqrt(mean((y - mean(y))^2))
  square <- tch_function(function(ctx, x) x^2, function(ctx, grad) grad)
  cases <- list(
    exact = function(p) -sum(tch_dnorm(data, p[1], p[2]$exp(), log = TRUE)),
    exact = function(p) -tch_dnorm(y, p[1], exp(p[2]), log = TRUE),
    exact = tch_lift(function(p) -sum(dnorm(y, p[1], exp(p[2]), log = TRUE))),
    numerical = function(p) -sum(tch_dnorm(y, p[1], exp(p[2]), log = TRUE))$item(),
    numerical = function(p) sum(square((data - p[1]) / p[2]$exp()) / 2 + p[2] + log(2 * pi) / 2)
  )
  for (k in seq_along(cases)) {
    fit <- fit_quietly(cases[[k]], c(0, 0))
    expect_identical(fit$derivatives, names(cases)[k])
    expect_fit(fit, c(mean(y), log(sd)), c(sd / 2, sqrt(1 / 8)), sum(dnorm(y, mean(y), sd, TRUE)))
  }
})
