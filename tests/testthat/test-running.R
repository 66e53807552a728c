test_that("running totals, differences and integrals agree with PyTorch", {
  expect_pytorch("running")
})

test_that("logcumsumexp is right at every length", {
  set.seed(1)
  for (n in 1:20) {
    x <- rnorm(n)
    expect_near(tch_logcumsumexp(f64(x + 1000), 1), log(cumsum(exp(x))) + 1000)
  }
  x <- tensor(c(-Inf, -Inf, 0, 1), "float64", requires_grad = TRUE)
  expect_near(tch_grad(tch_logcumsumexp(x, 1)[4], x)[[1]], c(0, 0, plogis(c(-1, 1))))
})

test_that("places that do not fit the values are refused", {
  expect_fails(tch_trapezoid(tch_ones(2, 3), 1:2), "shape", "one value for each")
  expect_fails(tch_diff(tch_ones(2), dim = 2), "index")
})
