test_that("the gathers and scatters agree with PyTorch", {
  expect_pytorch("scatter")
})

test_that("scatter_reduce is tapply()", {
  set.seed(3)
  reducers <- list(sum = sum, prod = prod, mean = mean, amax = max, amin = min)
  for (name in rep(names(reducers), 4)) {
    groups <- factor(sample(5, sample(40, 1), TRUE), 1:5)
    x <- rnorm(length(groups))
    expect_near(
      tch_scatter_reduce(f64(rep(7, 5)), 1, groups, x, name, include_self = FALSE),
      as.vector(tapply(x, groups, reducers[[name]], default = 7))
    )
  }
})

test_that("a scatter that fails changes nothing", {
  x <- tch_zeros(3)
  expect_fails(x$masked_scatter_(c(TRUE, TRUE, FALSE), 1), "shape", "2 true elements")
  expect_fails(x$scatter_reduce_(1, c(1, 4), 1:2, "amax"), "index")
  expect_fails(x$index_copy_(1, 1:2, 1:3), "shape")
  expect_values(x, c(0, 0, 0))
})
