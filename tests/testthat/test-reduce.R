test_that("reductions give what PyTorch gives", {
  expect_pytorch("reduce")
})

test_that("reductions over any dimensions agree with apply()", {
  set.seed(11)
  references <- list(
    tch_sum = sum, tch_mean = mean, tch_amax = max, tch_amin = min, tch_var = function(x) var(c(x)),
    tch_logsumexp = function(x) log(sum(exp(x))), tch_norm = function(x) sqrt(sum(x^2))
  )
  shapes <- list(c(3, 1500), c(5000, 2), c(70000, 3), c(33, 4, 65), c(2, 3, 4, 5), c(4, 1, 4200))
  for (shape in rep(shapes, 2)) {
    values <- random_array(shape)
    x <- random_layout(values)
    dims <- sample(length(shape), sample(length(shape) - 1, 1))
    if (prod(shape[dims]) == 1 || prod(shape[-dims]) > 1e4) dims <- which.max(shape)
    for (name in names(references)) {
      expected <- apply(values, seq_along(shape)[-dims], references[[name]])
      expect_near(get(name)(x, dim = dims), expected)
    }
    others <- seq_along(shape)[-dims[1]]
    expect_near(x$argmax(dims[1]), apply(values, others, which.max))
    expect_near(x$softmax(dims[1]), proportions(exp(values), others))
    expect_near(x$log_softmax(dims[1]), log(proportions(exp(values), others)))
  }
})

test_that("float32 means of ten million values stay accurate along either dimension", {
  exact <- tensor(0.1)$item()
  expect_values(tch_full(c(1e7, 2), 0.1)$mean(1), c(exact, exact))
  expect_values(tch_full(c(2, 1e7), 0.1)$mean(2), c(exact, exact))
  expect_values(mean(tch_full(1e7, 0.1)), exact)
  expect_near(tch_var(tensor(1e6 + rep(c(-1, 1), 5e5)), unbiased = FALSE), 1)
})

test_that("argmax takes the first of a tie, and the first NaN", {
  for (n in c(5, 100, 1e5)) {
    values <- replace(numeric(n), c(n * 0.4, n * 0.8, n), 1)
    expect_values(tch_argmax(tensor(values)), n * 0.4, "int64")
    expect_values(tch_argmin(tensor(-cbind(values, values))$contiguous(), 1), rep(n * 0.4, 2))
    expect_values(tch_argmax(tensor(replace(values, n - 0:1, NaN))), n - 1)
  }
  expect_fails(tch_argmax(tch_ones(2, 2)), "argument", "dim")
  expect_fails(tch_amax(tch_ones(0, 2), 1), "shape")
})

test_that("a wrong dim is an error that says why", {
  x <- tch_ones(2, 3)
  expect_fails(x$sum(0), "index", "count from 1")
  expect_fails(x$sum(3), "index", "from 1 to 2")
  expect_fails(x$sum(c(2, -1)), "index", "twice")
  expect_fails(sum(x, dim = 1), "argument", "tch_sum")
  for (name in c("mean", "max", "median", "quantile", "sort", "unique")) {
    expect_fails(get(name)(x, dim = 1), "argument", paste0("tch_", name))
  }
})

test_that("the Summary group and mean give base R's values", {
  expect_near(prod(tensor(1:25)), prod(1:25), 1e-7)
  cases <- list(c(3, -1.5, 2), c(1, NA, 3), c(NaN, 2, NA), c(1, NaN), c(NA, NaN), numeric(), 1:5)
  for (values in c(cases, list(c(TRUE, FALSE), c(0, NA), c(1, Inf)))) {
    x <- tensor(values, if (is.double(values)) "float64")
    for (na_rm in c(FALSE, TRUE)) {
      for (f in c(sum, prod, max, min, range, mean)) {
        suppressWarnings(expect_near(f(x, na.rm = na_rm), f(values, na.rm = na_rm) + 0))
      }
      for (f in c(all, any)) {
        expect_identical(f(x, na.rm = na_rm), f(as.logical(values), na.rm = na_rm))
      }
    }
  }
  x <- f64(c(1, 5, 100))
  expect_values(max(x, 200, tensor(1:3)), 200)
  expect_values(sum(x, 0.1), 106.1)
  expect_values(mean(x, trim = 0.4), 5)
  expect_values(range(f64(c(1, Inf, NA, 2)), finite = TRUE), c(1, 2))
  expect_warning(max(tensor(numeric())), "no non-missing")
})

test_that("short and narrow rows reduce as in base R, with NaN and infinities", {
  set.seed(32)
  first <- function(which) function(v) if (anyNA(v)) match(NaN, v) else which(v)
  for (shape in list(c(3001, 3), c(70, 7), c(1500, 15), c(9, 130), c(3, 1100, 5), c(70, 9, 3))) {
    values <- array(sample(-9:9, prod(shape), TRUE) + 0, shape)
    wild <- replace(values, sample(length(values), 9), c(NaN, Inf, -Inf))
    for (dtype in c("float32", "float64", "int32")) {
      a <- if (dtype == "int32") values else wild
      for (x in list(tensor(a, dtype), tensor(a, dtype)$contiguous())) {
        for (dim in seq_along(shape)) {
          along <- function(f) apply(a, seq_along(shape)[-dim], f)
          expect_near(x$sum(dim), along(sum), 0)
          expect_near((x + 1L)$sum(dim), along(sum) + shape[dim], 0)
          expect_near(x$amax(dim), along(max), 0)
          expect_near(x$amin(dim), along(min), 0)
          expect_near(x$argmax(dim), along(first(which.max)), 0)
          expect_near(x$argmin(dim), along(first(which.min)), 0)
        }
      }
    }
  }
})

test_that("reductions over a short middle dimension agree with base R, stored or fused", {
  set.seed(75)
  for (shape in list(c(4, 100, 130), c(3, 67, 45), c(2, 3, 1500), c(45, 21, 20), c(137, 70, 2))) {
    values <- array(sample(-99:99, prod(shape), TRUE) + 0, shape)
    by_middle <- function(f) apply(values, c(1, 3), f) + 0
    expected <- list(by_middle(sum), by_middle(max), by_middle(which.min))
    for (dtype in c("float32", "float64", "int32")) {
      stored <- tensor(values, dtype)
      for (x in list(function() stored, function() tch_neg(tch_neg(stored)))) {
        found <- list(x()$sum(2), x()$amax(2), x()$argmin(2))
        expect_identical(lapply(found, function(y) as.array(y$double())), expected)
      }
    }
  }
})
