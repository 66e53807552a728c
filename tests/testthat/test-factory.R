test_that("factories give their values, in the default dtype or the one asked for", {
  expect_values(tch_zeros(2, 3), matrix(0, 2, 3), "float32")
  expect_values(tch_ones(c(2, 3), dtype = "int16"), matrix(1L, 2, 3), "int16")
  expect_values(tch_full(2, 7L), c(7L, 7L), "int32")
  expect_values(tch_full(2, NA_real_), c(NA_real_, NA), "float32")
  expect_values(tch_eye(2, 3), diag(1, 2, 3))
  expect_values(tch_eye(3, 2, dtype = "bool"), diag(1, 3, 2) == 1)
  expect_identical(tch_empty(2, 0, 3)$shape, c(2L, 0L, 3L))
  expect_identical(tch_zeros(integer())$ndim, 0L)
  expect_near(tch_logspace(0, 3, 4), 10^(0:3))
  expect_near(tch_logspace(0, 3, 4, base = 2), 2^(0:3))
})

test_that("the like forms follow their input", {
  x <- tensor(matrix(1:6, 2), "float64")
  expect_values(tch_zeros_like(x), matrix(0, 2, 3), "float64")
  expect_values(tch_ones_like(x > 1), matrix(TRUE, 2, 3))
  expect_values(tch_full_like(x, 3, dtype = "int8"), matrix(3L, 2, 3), "int8")
  drawn <- list(tch_empty_like(x), tch_rand_like(x), tch_randn_like(x), tch_randint_like(x, 0, 5))
  for (y in drawn) {
    expect_identical(list(y$shape, y$dtype), list(2:3, "float64"))
  }
})

test_that("arange leaves out its end", {
  expect_values(tch_arange(5), c(0, 1, 2, 3, 4), "int64")
  expect_near(tch_arange(0, 1, 0.2), c(0, 0.2, 0.4, 0.6, 0.8), 1e-7)
  expect_length(tch_arange(1, 1.3, 0.1), 3)
  expect_values(tch_arange(5, 0, -2), c(5, 3, 1))
  expect_length(tch_arange(0), 0)
  expect_fails(tch_arange(0, 5, -1), "argument")
  expect_fails(tch_arange(0, 5, 0), "argument")
  expect_fails(tch_arange(300, dtype = "uint8"), "value")
})

test_that("linspace hits both ends exactly", {
  set.seed(1)
  for (steps in c(2, 3, 7, 100, 10001)) {
    ends <- rnorm(2)
    x <- as.array(tch_linspace(ends[1], ends[2], steps, dtype = "float64"))
    expect_identical(x[c(1, steps)], ends)
    expect_equal(x, seq(ends[1], ends[2], length.out = steps), tolerance = 1e-14)
  }
  expect_values(tch_linspace(3, 5, 1), 3)
  expect_length(tch_linspace(0, 1), 100)
})

test_that("a NULL, NA, fractional, negative or overflowing size is an error", {
  for (size in list(NULL, NA, NA_integer_, 2.5, -1, Inf, c(2^40, 2^40), 2^63, "2")) {
    for (factory in c(tch_zeros, tch_empty, tch_rand, tch_eye, tch_randperm)) {
      expect_error(factory(size), class = "ctensor_error")
    }
  }
  expect_fails(tch_eye(5, -1), "argument", "`m`")
  expect_fails(tch_zeros(2, NULL), "argument")
  expect_fails(tch_zeros(2, 3, "float64"), "argument", "dtype")
})

test_that("every factory takes the construction arguments", {
  x <- tch_ones(2)
  calls <- alist(
    tensor(1), tch_arange(2), tch_empty(2), tch_eye(2), tch_full(2, 1), tch_linspace(0, 1),
    tch_logspace(0, 1), tch_ones(2), tch_rand(2), tch_randint(0, 2, 2), tch_randn(2),
    tch_randperm(2), tch_zeros(2), tch_zeros_like(x), tch_ones_like(x), tch_empty_like(x),
    tch_full_like(x, 1), tch_rand_like(x), tch_randn_like(x), tch_randint_like(x, 0, 2),
    tch_bernoulli(x), tch_normal(x), tch_multinomial(x, 1)
  )
  for (call in calls) {
    with_arguments <- function(...) eval(as.call(c(as.list(call), list(...))))
    y <- with_arguments(dtype = "double", layout = "dense", device = "cpu", requires_grad = FALSE)
    expect_identical(y$dtype, "float64")
    expect_fails(with_arguments(device = "cuda:99"), "device", "CUDA|GPU")
    expect_fails(with_arguments(device = "gpu"), "device")
    if (grepl("tensor|zeros|empty|eye", deparse(call))) {
      expect_identical(with_arguments(layout = "sparse")$layout, "sparse")
    } else {
      expect_fails(with_arguments(layout = "sparse"), "unsupported", "sparse")
    }
    leaf <- with_arguments(dtype = "float32", requires_grad = TRUE)
    expect_true(leaf$requires_grad && leaf$is_leaf)
  }
})
