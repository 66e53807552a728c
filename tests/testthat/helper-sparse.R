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
