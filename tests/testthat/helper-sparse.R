mostly_zero <- function(..., share = 0.4) {
  values <- round(random_array(c(...)) * 4)
  values * (runif(length(values)) < share)
}

sparse <- function(values, dtype = "float64", ...) tensor(values, dtype, "sparse", ...)

# `code` must give on sparse `x` and `y` what it gives on dense ones, in the layout named.
expect_as_dense <- function(code, layout, x, y = x, ...) {
  label <- deparse1(code)
  result <- eval(code, list(x = x$to_sparse(), y = y$to_sparse(), ...))
  expected <- eval(code, list(x = x, y = y, ...))
  expect_identical(
    list(result$layout, dtype_of(result), result$shape),
    list(layout, dtype_of(expected), expected$shape),
    label = label
  )
  tolerance <- if (is_float(expected)) 4 * dtype_info$precision[[dtype_of(expected)]] else 0
  expect_equal(
    as.array(result$to_dense()), as.array(expected), tolerance = tolerance, label = label
  )
  if (layout == "sparse") expect_true(all(diff(entries_of(result)$keys) > 0), label = label)
}

# A positive definite matrix that has entries where `linked` or its transpose is TRUE.
definite_on <- function(linked) {
  a <- (linked | t(linked)) * stats::runif(length(linked), -1, 1)
  a <- a + t(a)
  `diag<-`(a, rowSums(abs(a)) + stats::runif(nrow(a), 0.5, 1))
}

# Patterns that between them have single columns, narrow supernodes, and several of the widest.
example_patterns <- function() {
  gaps <- function(x) abs(outer(x, x, "-"))
  list(
    single = matrix(TRUE), diagonal = gaps(1:5) == 0, tridiagonal = gaps(1:40) <= 1,
    band = gaps(1:90) <= 13, blocks = gaps(sample(4, 70, TRUE)) == 0,
    arrow = outer(1:150, 1:150, pmin) <= 2,
    mesh = gaps(rep(1:15, 15)) + gaps(rep(1:15, each = 15)) <= 1,
    scattered = matrix(stats::runif(60^2) < 0.03, 60), dense = gaps(1:205) >= 0,
    crowded = matrix(stats::runif(330^2) < 0.015, 330)
  )
}
