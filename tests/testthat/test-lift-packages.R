# The derivative of order 3 along three directions, against differences of the exact Hessian.
expect_third_order <- function(f, p) {
  x <- f64(p)$requires_grad_()
  y <- tch_lift(f)(x)
  directions <- lapply(1:3, function(k) cos(k * seq_along(p)))
  for (direction in directions) y <- sum(direction * tch_grad(y, x, create_graph = TRUE)[[1]])
  hessian <- tch_objective(tch_lift(f))$he
  curvature <- function(p) directions[[1]] %*% hessian(p) %*% directions[[2]]
  expect_equal(y$item(), slope_along(curvature, p, directions[[3]]), tolerance = 1e-6)
}

test_that("splines have R's values and derivatives, by every method", {
  set.seed(1)
  for (n in c(1:4, 9, 70)) {
    knots <- cumsum(runif(n, 0.2, 1))
    rising <- cumsum(rexp(n)^3 * (runif(n) < 0.8))
    at <- c(knots, runif(8, -2, max(knots) + 2))
    for (method in c("fmm", "natural", "periodic", if (n %in% 2:9) c("monoH.FC", "hyman"))) {
      values <- if (method %in% c("monoH.FC", "hyman")) rising else rnorm(n)
      if (method == "periodic") values[n] <- values[1]
      f <- function(x, y, at) sapply(0:3, splinefun(x, y, method), x = at)
      label <- paste(method, n)
      # At a knot, rounding decides which piece a periodic spline takes.
      points <- if (method == "periodic") utils::tail(at, 8) else at
      found <- tch_lift(f)(knots, f64(values), points)
      expect_equal(as.array(found), f(knots, values, points), tolerance = 1e-9, label = label)
      points <- utils::tail(at, 8)
      found <- tch_lift(f)(f64(rev(knots)), f64(rev(values)), f64(points))
      expect_equal(as.array(found), f(knots, values, points), tolerance = 1e-9, label = label)
    }
  }
})

test_that("splines are differentiated by their values, knots and points, and replayed", {
  made_before <- splinefun(1:5, c(2, 1, 4, 3, 5))
  f <- function(p) {
    knots <- cumsum(p[1:5])
    at <- c(0.1, 1.3, 2.2, 3.1, 4.4) * p[11]
    sum(sin(c(
      splinefun(knots, p[6:10])(at), splinefun(knots, p[6:10], "natural")(at, deriv = 1),
      splinefun(knots, p[c(6:9, 6)], "periodic")(at), made_before(at / 2),
      splinefun(knots, cumsum(p[6:10]^4), "monoH.FC")(at / 2) / 9,
      spline(1:5, cumsum(p[6:10]), method = "hyman", n = 7)$y,
      unlist(spline(knots, p[6:10], n = 4)), approxfun(knots, p[6:10], rule = 2)(at)
    )))
  }
  p <- c(0.7, 0.9, 0.6, 1.2, 0.8, 1.5, 0.3, 0.4, 1.9, 1.1, 1.05)
  expect_exact_objective(f, list(p, p, p * 1.001))
  expect_third_order(f, p)
})

test_that("one plan serves the matrix exponential at any norm", {
  skip_if_not_installed("Matrix")
  f <- function(p) {
    rates <- rbind(c(-p[1] - p[2], p[1], p[2]), c(p[3], -p[3] - p[4], p[4]), 0)
    sum(sapply(c(0.01, 1, 7), function(time) log(Matrix::expm(rates * time)[1, ])))
  }
  p <- c(0.3, 0.1, 0.5, 0.2)
  expect_exact_objective(f, list(p, p, p * 9))
  expect_third_order(f, p)
  # A rotation, and an exponential too small for a double.
  turned <- tch_matrix_exp(f64(rbind(c(0, -100), c(100, 0))))
  expect_equal(as.array(turned), rbind(c(cos(100), -sin(100)), c(sin(100), cos(100))))
  expect_values(tch_matrix_exp(f64(diag(-1e308, 2) - 1e307)), matrix(0, 2, 2))
})

test_that("the expm package's exponential is lifted", {
  skip_if_not_installed("expm")
  f <- function(p) sum(expm::expm(matrix(p, 2), method = "Ward77") %*% expm::expm(diag(p[1:2]))^2)
  p <- c(0.3, -1.1, 0.5, 0.2)
  expect_exact_objective(f, list(p, p, p * 3))
})

test_that("the logSumExp() of matrixStats is lifted, by rows and columns too", {
  skip_if_not_installed("matrixStats")
  cases <- alist(
    matrixStats::logSumExp(p * 1000), matrixStats::logSumExp(c(p, NA, -Inf), na.rm = TRUE),
    matrixStats::logSumExp(outer(p, 1:3), idxs = -2), matrixStats::logSumExp(list(p[1], 2)),
    matrixStats::logSumExp(c(p, Inf)), matrixStats::logSumExp(p[0]),
    matrixStats::rowLogSumExps(rbind(a = p, b = -Inf, c = c(p[1], -Inf))),
    matrixStats::colLogSumExps(cbind(a = p, b = c(NA, p[1])), na.rm = TRUE),
    matrixStats::rowLogSumExps(outer(p, 1:3), rows = 2, cols = c(3, 1)),
    matrixStats::colLogSumExps(c(p, p^2, 1, 2), dim. = 2:3)
  )
  expect_as_r(cases)
  f <- function(p) {
    terms <- cbind(dnorm(1:5, p[1], log = TRUE), dnorm(1:5, p[2], p[3], log = TRUE))
    sum(matrixStats::rowLogSumExps(terms)) * matrixStats::logSumExp(p)
  }
  expect_exact_objective(f, list(1:3 / 2, 1:3 / 2, 3:1 / 2))
  expect_third_order(f, 1:3 / 2)
})
