test_that("a plain vector against a tensor gives base R's result wherever both have one", {
  set.seed(61)
  operators <- c("+", "-", "*", "/", "^", "%%", "%/%", "==", "!=", "<", "<=", ">", ">=", "&", "|")
  counts <- c(given = 0, refused = 0)
  for (i in 1:400) {
    shape <- sample(c(1, 1, 2, 3, 4), sample(2:4, 1), TRUE)
    m <- array(sample(0:5, prod(shape), TRUE) + 1, shape)
    v <- sample(0:3, sample(c(shape, shape[length(shape)], 2, 6), 1), TRUE) + 0
    if (i %% 5 == 0) v[] <- 2
    if (length(v) > length(m)) next
    f <- get(sample(operators, 1))
    flip <- if (i %% 2 == 0) f else function(a, b) f(b, a)
    found <- tryCatch(
      if (i %% 3 == 0) flip(m, f64(v)) else flip(f64(m), v),
      ctensor_error_shape = function(error) NULL
    )
    counts[1 + is.null(found)] <- counts[1 + is.null(found)] + 1
    if (!is.null(found)) expect_equal(as.double(found), as.double(flip(m, v)))
  }
  expect_gt(min(counts), 100)
})

test_that("the error shows how to ask for each reading", {
  m <- matrix(c(1, 2, 3, 4, 5, 7, 9, 2, 8), 3)
  x <- f64(m)
  v <- rowSums(m)
  for (code in alist(x / v, v / x, m / f64(v), x > v, log(x, v), x$cpu()$to_sparse() * v)) {
    expect_fails(eval(code), "shape", "`cbind\\(v\\)` to run it down .* `rbind\\(v\\)`")
  }
  expect_near(x / cbind(v), m / v)
  expect_near(x / rbind(v), t(t(m) / v))
  a <- array(1:27 + 0, c(3, 3, 3))
  expect_fails(f64(a) - v, "shape", "array\\(v, c\\(length\\(v\\), 1, 1\\)\\)")
  expect_near(f64(a) - array(v, c(length(v), 1, 1)), a - v)
  expect_fails(x[1:2, ] * v, "shape", "array\\(v, dim\\(x\\)\\)")
  expect_fails(x[, 1:2] * v, "shape", "`cbind\\(v\\)` to run it down the columns\\.")
})

test_that("what has only one reading works", {
  m <- matrix(1:9 + 0, 3)
  v <- c(1, 10, 100)
  by_rows <- t(t(m) * v)
  expect_near(f64(m) * f64(v), by_rows)
  expect_near(tch_mul(f64(m), v), by_rows)
  expect_near(f64(m[1, , drop = FALSE]) * v, m[1, , drop = FALSE] * v)
  expect_near(f64(m) * c(2, 2, 2), m * 2)
  expect_near(f64(m[0, ]) * v, m[0, ] * v)
  expect_near(tch_lift(function(x) x * v)(f64(m)), m * v)
})
