spread_matrix <- matrix(c(4, 1, -1, 1, 2, 0.5, -1, 0.5, 3), 3)

mixed_layout <- function() {
  start <- list(
    a = c(1, 2, 3, 4), w = tch_constrained(c(0.2, 0.5, 0.1, 0.2), "simplex"),
    moves = tch_constrained(rbind(c(0.9, 0.1), c(0.3, 0.7)), "simplex"),
    cuts = tch_constrained(c(-1, 0.5, 2), "ordered"), rates = tch_constrained(1:3 / 4, "ordered"),
    R = tch_constrained(cov2cor(spread_matrix), "correlation"),
    S = tch_constrained(spread_matrix, "covariance"), v = tch_constrained(2, "covariance"),
    one = tch_constrained(1, "simplex"), held = tch_constrained(c(0.5, 0.5), "simplex")
  )
  lower <- list(a = c(-Inf, 0, 0, -Inf), rates = 0)
  build_layout(start, lower, list(a = c(5, Inf, 7, Inf), rates = 1), fixed = "held")
}

slopes_by_differences <- function(f, x) {
  sapply(seq_along(x), function(k) {
    (f(replace(x, k, x[k] + 1e-6)) - f(replace(x, k, x[k] - 1e-6))) / 2e-6
  })
}

test_that("working values give back the start, whichever element leads", {
  layout <- mixed_layout()
  elements <- flatten_values(layout$start)
  expect_equal(sum(layout$lower < layout$upper), 4 + 3 + 2 + 3 + 3 + 3 + 6 + 1)
  for (lead in seq_along(elements)) {
    led <- arrange_layout(layout, elements, lead)
    expect_equal(build_expander(led)(led$par), layout$start)
    expect_true(all(led$par >= led$lower & led$par <= led$upper))
    expect_equal(led$par[led$owners == lead], elements[intersect(lead, led$owners)])
    if (lead %% 3 > 0) next
    on_tensors <- build_expander(led)(tensor(led$par, "float64"))
    expect_equal(unlist(lapply(on_tensors, as.double), use.names = FALSE), elements)
  }
})

test_that("unbounded values meet the constraints, and have the Jacobian of differences", {
  withr::local_seed(1)
  layout <- mixed_layout()
  unbounded <- remove_bounds(layout)
  expect_equal(unbounded$expand(unbounded$par)$values, layout$start)
  own <- function(z) flatten_values(unbounded$expand(z)$values)[layout$owners[unbounded$places]]
  total <- function(z) {
    found <- unbounded$expand(z)
    found$log_jacobian + add_up(found$values, function(x) sum(x^2))
  }
  objective <- compiled_objective(total, "float64")
  for (round in 1:4) {
    z <- rnorm(length(unbounded$par))
    found <- unbounded$expand(z)
    for (block in layout$blocks) {
      expect_silent(tch_constrained(found$values[[block$part]], block$to))
    }
    expect_true(all(c(found$values$rates, found$values$a[3] / 7) %/% 1 == 0))
    expect_equal(found$log_jacobian, c(determinant(slopes_by_differences(own, z))$modulus))
    expect_equal(expect_silent(objective$fn(z)), total(z))
    expect_equal(objective$gr(z), slopes_by_differences(total, z), tolerance = 1e-6)
  }
})

test_that("elements have the names of unlist(), and those of posterior", {
  start <- list(a = 1, u = numeric(3), b = c(x = 1, y = 2), S = diag(2))
  expect_identical(name_elements(start, c(1, 6, 9)), names(unlist(start))[c(1, 6, 9)])
  expect_identical(label_by_subscripts(start)[c(1, 3, 6, 9)], c("a", "u[2]", "b[2]", "S[1,2]"))
  expect_identical(label_by_subscripts(c(a = 1, 2)), c("a", "par[2]"))
  layout <- build_layout(start, fixed = c("S[1,2]", "u1"), random = "u")
  expect_identical(which(layout$lower == layout$upper), c(2L, 9L))
  expect_identical(which(layout$is_random), 3:4)
  expect_fails(build_layout(start, lower = 0, random = "u"), "argument", "no bound.*`u1`")
})

test_that("weights have the estimates and the covariance of a multinomial", {
  counts <- c(12, 30, 5, 3)
  shares <- counts / 50
  nll <- function(w) -sum(counts * log(w))
  for (f in c(nll, unliftable(nll))) {
    fit <- fit_quietly(f, tch_constrained(rep(0.25, 4), "simplex"), lower = 0)
    expect_equal(fit$par, shares, tolerance = 1e-6)
    expect_equal(vcov(fit), (diag(shares) - outer(shares, shares)) / 50, tolerance = 1e-5)
    expect_equal(fit$se, sqrt(diag(vcov(fit))))
    expect_identical(attr(logLik(fit), "df"), 3L)
  }
  # The profile of one weight is the likelihood of a binomial.
  limits <- confint(fit, method = "profile")
  rises <- dbinom(counts, 50, shares, log = TRUE) - dbinom(counts, 50, limits, log = TRUE)
  expect_equal(c(rises), rep(qchisq(0.95, 1) / 2, 8), tolerance = 1e-5)
})

test_that("a fit may end on the edge of a simplex or with ties", {
  nll <- function(w) -sum(c(6, 4) * log(w[1:2]))
  fit <- expect_silent(tch_mle(nll, tch_constrained(rep(0.25, 4), "simplex")))
  expect_equal(fit$par, c(0.6, 0.4, 0, 0), tolerance = 1e-6)
  expect_equal(fit$se, c(sqrt(0.024), sqrt(0.024), NA, NA), tolerance = 1e-5)
  fit <- tch_mle(function(w) -sum(c(6, 0, 4) * log(w)), tch_constrained(rep(1, 3) / 3, "simplex"))
  expect_equal(fit$se, c(sqrt(0.024), NA, sqrt(0.024)), tolerance = 1e-5)
  y <- c(-1, 3, 2, 5, 4.5, 9)
  squares <- function(m) sum((y - m)^2) / 2
  start <- tch_constrained(1:6, "ordered")
  fit <- expect_silent(tch_mle(squares, start))
  expect_equal(fit$par, isoreg(y)$yf, tolerance = 1e-6)
  expect_equal(fit$se, sqrt(c(2, 1, 1, 1, 1, 2) / 2), tolerance = 1e-6)
  fit <- tch_mle(squares, start, lower = 0, upper = 8)
  expect_equal(fit$par, pmin(pmax(isoreg(y)$yf, 0), 8), tolerance = 1e-6)
})

test_that("covariances and correlations have the errors of normal theory", {
  x <- scale(as.matrix(trees), scale = FALSE)
  n <- nrow(x)
  best <- unname(crossprod(x) / n)
  normal <- function(s, y = x) (n * log(det(s)) + sum(y * (y %*% solve(s)))) / 2
  whole <- tch_mle(function(p) normal(p$S), list(S = tch_constrained(diag(3), "covariance")))
  expect_identical(whole$derivatives, "exact")
  expect_equal(whole$par$S, best, tolerance = 1e-6)
  expect_equal(whole$se$S, sqrt((best^2 + outer(diag(best), diag(best))) / n), tolerance = 1e-5)
  start <- list(R = tch_constrained(diag(3), "correlation"), sd = c(1, 1, 1))
  parted <- tch_mle(function(p) normal(p$R * outer(p$sd, p$sd)), start, lower = c(sd = 0))
  expect_equal(parted$se$R, (1 - cov2cor(best)^2) / sqrt(n), tolerance = 1e-5)
  expect_equal(AIC(parted), AIC(whole))
  expect_output(print(summary(parted)), "with 6 parameters")

  # Each of these profiles is that of one or two of the variables alone.
  rise <- qchisq(0.95, 1)
  ratios <- confint(whole, "S5", method = "profile") / best[5]
  expect_equal(c(n * (log(ratios) + 1 / ratios - 1)), c(rise, rise), tolerance = 1e-5)
  limits <- unname(confint(parted, c("R1", "R8"), method = "profile"))
  expect_equal(limits[1, ], c(1, 1))
  r <- cov2cor(best)[8]
  rho <- limits[2, ]
  expect_equal(n * log((1 - rho * r)^2 / (1 - rho^2) / (1 - r^2)), c(rise, rise), tolerance = 1e-5)
  plain <- tch_mle(function(p) normal(matrix(p[c(1, 2, 2, 3)], 2), x[, 2:3]), best[c(5, 6, 9)])
  expected <- c(confint(plain, 2, method = "profile"))
  expect_equal(c(confint(whole, "S8", method = "profile")), expected, tolerance = 1e-5)
})

test_that("a fit that heads for a singular matrix has not converged", {
  nll <- function(p) 5 * log(1 - p$R[2]^2) + 10 / (1 + p$R[2])
  fit <- fit_quietly(nll, list(R = tch_constrained(diag(2), "correlation")))
  expect_false(fit$converged)
  expect_match(fit$warnings, "matrix `R` is singular")
})

test_that("what a constraint cannot meet is an error", {
  expect_fails(tch_constrained(c(0.5, 0.6), "simplex"), "value", "sum to 1")
  expect_fails(tch_constrained(matrix(c(1, 1, 0, 1), 2), "simplex"), "value", "row 2")
  expect_fails(tch_constrained(c(2, 1), "ordered"), "value", "increasing")
  expect_fails(tch_constrained(2 * diag(2), "correlation"), "value", "diagonal")
  expect_fails(tch_constrained(matrix(1, 2, 2), "covariance"), "value", "positive definite")
  expect_fails(tch_constrained(1:2, "covariance"), "shape", "square")
  expect_fails(tch_constrained(1, "positive"), "argument", "simplex")
  start <- list(w = tch_constrained(c(0.5, 0.5), "simplex"), m = tch_constrained(1:2, "ordered"))
  expect_fails(tch_mle(sum, start, fixed = "w1"), "argument", "`w`.*whole")
  expect_fails(tch_mle(sum, start, lower = 0.1), "argument", "`w`.*no bounds")
  expect_fails(tch_mle(sum, start, lower = list(m = 0:1)), "argument", "`m`.*share")
  expect_fails(tch_mle(sum, replace(start, "w", list(2 * start$w))), "value", "`w`.*sum to 1")
  expect_fails(tch_mle(sum, c(a = 1, tch_constrained(1:2, "ordered"))), "argument", "`list\\(\\)`")
})
