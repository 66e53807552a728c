test_that("operators give base R's values", {
  values <- c(-7, -2.5, -1, 0, 0.5, 1, 2, 3, 10, Inf, -Inf, NaN)
  a <- rep(values, length(values))
  b <- rep(values, each = length(values))
  for (op in c("+", "-", "*", "/", "^", "%%", "%/%")) {
    f <- get(op)
    expected <- suppressWarnings(f(a, b))
    expect_near(f(f64(a), f64(b)), expected, label = op)
    expect_near(f(a, f64(b)), expected, label = op)
    for (one in values) expect_near(f(f64(values), one), suppressWarnings(f(values, one)))
  }
  for (op in c("==", "!=", "<", "<=", ">", ">=")) {
    expected <- get(op)(a, b)
    expect_values(get(op)(f64(a), b), replace(expected, is.na(expected), op == "!="))
  }
  known <- !is.na(a + b)
  expect_values(f64(a[known]) & b[known], a[known] & b[known])
  expect_values(f64(a[known]) | b[known], a[known] | b[known])
  expect_values(!f64(a[known]), !a[known])
  expect_fails(f64(a) & TRUE, "value")
})

test_that("the Math group gives base R's values", {
  values <- c(-7, -2.5, -1, -0.3, 0, 0.15, 0.5, 1, 1.5, 2, 10.25, 123.456, Inf, -Inf, NaN, NA)
  for (name in c(
    "abs", "sign", "sqrt", "floor", "ceiling", "trunc", "round", "signif", "exp", "log", "expm1",
    "log1p", "log2", "log10", "cos", "sin", "tan", "cospi", "sinpi", "tanpi", "acos", "asin",
    "atan", "cosh", "sinh", "tanh", "acosh", "asinh", "atanh", "lgamma", "gamma", "digamma",
    "trigamma"
  )) {
    expect_near(get(name)(f64(values)), suppressWarnings(get(name)(values)), label = name)
  }
  for (digits in -2:3) {
    expect_near(round(f64(values), digits), round(values, digits))
    expect_near(signif(f64(values), digits), signif(values, digits))
  }
  expect_near(log(f64(1:5), 3), log(1:5, 3))
  for (test in c(is.na, is.nan, is.finite, is.infinite)) {
    for (dtype in float_dtypes) expect_values(test(tensor(values, dtype)), test(values))
    expect_values(test(tensor(1:2)), test(1:2))
  }
})

test_that("integer division rounds down, and by zero is an error", {
  expect_values(tensor(-7) %% 3, 2)
  expect_values(tensor(-7) %/% 2, -4)
  a <- rep(-7:7, 4)
  b <- rep(c(-3L, -1L, 2L, 5L), each = 15)
  expect_values(tensor(a) %% b, a %% b)
  expect_values(tensor(a) %/% b, a %/% b)
  expect_fails(tensor(a) %/% 0L, "value", "division by zero")
  expect_fails(tensor(1:1e4) %% tensor(9999:0), "value", "position 10000")
  lowest <- tensor(-2^63, "int64")
  expect_true(tch_equal(tch_floor_divide(lowest, -1L), lowest))
})

test_that("logicals count as integers", {
  truth <- tensor(c(TRUE, FALSE))
  expect_values(truth + truth, c(2L, 0L), "int32")
  expect_values(-truth, c(-1L, 0L))
})

test_that("an R number takes the tensor's precision, on either side", {
  for (dtype in c(float_dtypes, integer_dtypes)) {
    x <- tensor(c(1L, 1L), dtype)
    is_real <- dtype %in% float_dtypes
    for (op in c(`+`, `-`, `*`, `%%`, `%/%`)) {
      expect_identical(c(op(x, 1L)$dtype, op(1L, x)$dtype), rep(dtype, 2))
      expect_identical(c(op(x, 1)$dtype, op(1, x)$dtype), rep(if (is_real) dtype else "int64", 2))
      expect_identical(op(0.5, x)$dtype, if (is_real) dtype else "float32")
    }
    expect_identical((x / 2L)$dtype, if (is_real) dtype else "float32")
  }
  expect_values(f64(0.1) == 0.1, TRUE)
  expect_values(tensor(0.1) == 0.1, TRUE)
  expect_values(f64(1) + 1e-12, 1 + 1e-12)
  expect_values(f64(c(0, 0)) + c(0.1, 0.2), c(0.1, 0.2), "float64")
  expect_identical((tensor(1:2, "half") * c(0.1, 0.2))$dtype, "float16")
})

test_that("integers are compared exactly", {
  expect_values(tensor(16777217L) == 16777216, FALSE)
  expect_values(tensor(16777217L) > 16777216.5, TRUE)
  expect_values(tensor(16777217L) == tensor(16777216), FALSE)
  expect_values(tensor(2^53, "int64") + 1L > f64(2^53), TRUE)
  expect_values(tensor(c(0, 255), "uint8") > -1L, c(TRUE, TRUE))
  expect_values(tensor(44, "uint8") == 300, FALSE)
})

test_that("shapes broadcast from the last dimension and are never recycled", {
  set.seed(9)
  stretch <- function(values, shape) {
    own <- c(rep(1, length(shape)), dim(values) %||% length(values))
    own <- utils::tail(own, length(shape))
    subscripts <- Map(rep_len, lapply(own, seq_len), shape)
    do.call(`[`, c(list(array(values, own)), subscripts, drop = FALSE))
  }
  for (i in 1:100) {
    shape <- sample(c(1:4, 37), sample(2:4, 1), TRUE)
    part <- utils::tail(ifelse(runif(length(shape)) < 0.3, 1, shape), sample(length(shape), 1))
    a <- random_array(shape)
    b <- random_array(part)
    expect_values(tch_sub(random_layout(b), random_layout(a)), stretch(b, shape) - a)
  }
  expect_fails(tch_ones(4) + tch_ones(2), "shape", "never recycled")
  expect_fails(tch_ones(3, 2) + 1:3, "shape")
})

test_that("a vector against a one-column matrix is an error in an operator", {
  column <- tch_ones(3, 1)
  expect_fails(tch_ones(3) - column, "shape", "squeeze")
  expect_fails(column == 1:3, "shape", "squeeze")
  expect_identical(tch_sub(tch_ones(3), column)$shape, c(3L, 3L))
})

test_that("comparisons and tests of 0-d tensors are plain values", {
  total <- sum(tensor(c(1, 2)))
  expect_identical(list(total < 4, total == total, is.na(total), is.finite(total)), list(
    TRUE, TRUE, FALSE, TRUE
  ))
  expect_s3_class(tch_lt(total, 4), "ctensor")
  expect_s3_class(tensor(3) < 4, "ctensor")
  expect_true(anyNA(tensor(c(1, NaN))))
})

test_that("from R 4.3, operands with methods of their own work", {
  skip_if(getRversion() < "4.3.0")
  expect_values(tensor(1:2) + factor(c("b", "a")), c(3L, 3L))
  expect_values(data.frame(a = 1:2, b = 3:4) * tensor(rbind(1:2)), cbind(1:2, c(6L, 8L)))
})

test_that("a 1 x 1 R matrix keeps its dimensions", {
  expect_values(matrix(2) + tensor(3)[1], matrix(5))
  expect_values(tensor(3) * array(2, c(1, 1, 1)), array(6, c(1, 1, 1)))
  expect_identical(matrix(2) < tensor(3)[1], matrix(TRUE))
  expect_values(tensor(1:2) + matrix(1L), 2:3)
  expect_values(tch_add(tensor(1:2), matrix(1L)), rbind(2:3))
})
