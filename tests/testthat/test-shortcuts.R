# The shortcuts of src/entries/shortcuts.c decide shapes and names without asking R. So they are
# compared with R on all pairs of operands that are simple, or nearly so.

shortcut_operands <- list(
  0.7, c(a = 1.2), NA_real_, c(0.4, 1.5, 2.2), c(a = 0.3, b = 0.9, a = 1.1), matrix(0.8),
  matrix(c(0.2, 1.4, 0.6), 3), numeric()
)

# Whether lifted `f` does what `f` does, when the arguments at the places `chosen` are tensors.
is_as_in_r <- function(f, lifted, values, chosen) {
  try_on <- function(f, values) tryCatch(suppressWarnings(do.call(f, values)), error = \(e) "error")
  found <- try_on(lifted, replace(values, chosen, lapply(values[chosen], as_lift_input)))
  isTRUE(all.equal(as_r_values(try_on(f, values)), as_r_values(found)))
}

test_that("functions of two operands give R's values, shapes and names", {
  codes <- expression(
    x - y, x < y, dnorm(x, y), dnorm(sd = x, x = y, log = TRUE), dnorm(1L, y, sqrt(x), TRUE),
    c(x, 2L, y), max(x, y), min(y, x)
  )
  operands <- shortcut_operands
  pairs <- expand.grid(x = seq_along(operands), y = seq_along(operands), chosen = 1:3)
  for (code in codes) {
    f <- function_of(c("x", "y"), code, globalenv())
    lifted <- tch_lift(f)
    is_right <- mapply(pairs$x, pairs$y, pairs$chosen, FUN = function(x, y, chosen) {
      is_as_in_r(f, lifted, operands[c(x, y)], list(1, 2, 1:2)[[chosen]])
    })
    expect(all(is_right), c(deparse1(code), utils::capture.output(pairs[!is_right, ])))
  }
})

test_that("subscripts give R's values, shapes, names and errors", {
  subscripts <- list(1, 2.9, 3:2, c(1, 1), 0, -1, 4, NA_real_, "a", c("b", "a"), "", c(k = 2), TRUE)
  codes <- expression(x[i], x[[i]], x[i, ], x[i, 1], x[, i], x[i, drop = FALSE], {
    x[i] <- x[1] * 2
    x
  }, {
    x[i, 1] <- c(k = 5, 6)
    x
  })
  operands <- c(shortcut_operands[c(1, 2, 4:7)], list(matrix(sin(1:9), 3)))
  pairs <- expand.grid(x = seq_along(operands), i = seq_along(subscripts))
  for (code in codes) {
    f <- function_of(c("x", "i"), code, globalenv())
    lifted <- tch_lift(f)
    is_right <- mapply(pairs$x, pairs$i, FUN = function(x, i) {
      is_as_in_r(f, lifted, list(operands[[x]], subscripts[[i]]), 1)
    })
    expect(all(is_right), c(deparse1(code), utils::capture.output(pairs[!is_right, ])))
  }
})

test_that("a plan of a comparison of single numbers notices NA and the other outcome", {
  f <- tch_compile(tch_lift(function(x) if (isTRUE(x[1] > 0)) x * 2 else x + is.na(x[1] > 0)))
  for (first in c(1, 1, 1, -1, -1, -1, NA, NaN, 1)) {
    expected <- if (is.na(first)) 4 else if (first > 0) 6 else 3
    expect_equal(as.double(f(tensor(c(first, 3), "float64")))[2], expected)
  }
  expect_gt(replays_of(f), 0)
})

test_that("the normal density keeps float64 in its slope when only the spread is a tensor", {
  sd <- tensor(0.3, "float64", requires_grad = TRUE)
  slope <- tch_grad(tch_lift(function(sd) dnorm(1 / 3, 0.1, sd, log = TRUE))(sd), sd)[[1]]
  expect_equal(as.double(slope), (1 / 3 - 0.1)^2 / 0.3^3 - 1 / 0.3, tolerance = 1e-14)
})
