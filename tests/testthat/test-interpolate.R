test_that("every mode matches PyTorch", {
  expect_pytorch("interpolate")
})

test_that("resizing replays with its gradient", {
  for (mode in c("nearest", "bicubic", "area")) {
    expect_as_plain(replays = 2, {
      f <- compile(function(x) tch_grad(sum(x$interpolate(c(5, 2), mode = mode)^2), x))
      times(4, f(tch_randn(1, 2, 3, 4, requires_grad = TRUE)))
    })
  }
})

test_that("a missing value reaches only the cells that touch it", {
  x <- tensor(array(c(1, 2, NA, 4, 5), c(1, 1, 5)))
  expect_identical(is.na(as.vector(tch_interpolate(x, 3, mode = "area"))), c(FALSE, TRUE, FALSE))
})

test_that("sizes and modes that do not fit are errors", {
  x <- tch_ones(1, 1, 2, 2)
  expect_fails(tch_interpolate(x), "argument", "either")
  expect_fails(tch_interpolate(x, 2, 2), "argument", "either")
  expect_fails(tch_interpolate(x, 1:3), "argument", "one for each")
  expect_fails(tch_interpolate(x, scale_factor = 0.1), "argument", "from 1")
  expect_fails(tch_interpolate(x, 2, mode = "linear"), "shape")
  expect_fails(tch_interpolate(tch_ones(2, 2), 2), "shape")
  expect_fails(tch_interpolate(x, 2, align_corners = TRUE), "argument", "linear")
})
