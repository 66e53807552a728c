# The largest gap between the distribution of the draws and `cdf`, in units of its standard error.
misfit <- function(draws, cdf) {
  at <- unique(quantile(as.double(draws), 1:49 / 50, type = 1))
  max(abs(ecdf(as.double(draws))(at) - cdf(at))) * sqrt(length(draws))
}

many <- function(value = 0) tch_full(2e4, value, "float64")

test_that("draws follow R's distributions", {
  set.seed(6)
  misfits <- c(
    misfit(many()$exponential_(3), function(x) pexp(x, 3)),
    misfit(many()$cauchy_(1, 2), function(x) pcauchy(x, 1, 2)),
    misfit(many()$long()$geometric_(0.2), function(x) pgeom(x - 1, 0.2)),
    misfit(many()$bool()$bernoulli_(0.3), function(x) pbinom(x, 1, 0.3)),
    sapply(c(0.1, 4, 29, 31, 500, 1e12), function(mean) {
      misfit(tch_poisson(many(mean)), function(x) ppois(x, mean))
    }),
    mapply(c(1, 20, 100, 1e4, 1e12, 1e9), c(0.5, 0.9, 0.4, 0.99, 0.3, 1e-9), FUN = function(n, p) {
      misfit(tch_binomial(many(n), p), function(x) pbinom(x, n, p))
    }),
    sapply(c(0.01, 0.7, 1, 5, 1e14), function(shape) {
      misfit(tch_rgamma(2e4, f64(shape), 2), function(x) pgamma(x, shape, 2))
    }),
    mapply(c(0.05, 2, 300), c(0.5, 3, 0.8), FUN = function(a, b) {
      misfit(tch_rbeta(2e4, f64(a), b), function(x) pbeta(x, a, b))
    })
  )
  expect_lt(max(misfits), 2)
})

test_that("the seed alone fixes them", {
  draws <- lapply(c(1, 3), function(threads) {
    local_threads(threads)
    set.seed(7)
    c(tch_poisson(many(50)), tch_rgamma(2e4, 0.5), tch_rbeta(c(100, 2), 1:2, 3))
  })
  expect_same_bits(draws[[1]], draws[[2]])
})

test_that("edges are exact, and bad parameters are refused", {
  expect_values(tch_binomial(tensor(c(0, 70, 70)), c(0.5, 0, 1)), c(0, 0, 70), "float32")
  expect_values(tch_poisson(0), 0)
  expect_values(tch_empty(2)$geometric_(1), c(1, 1))
  calls <- alist(
    tch_poisson(c(1, -1)), tch_poisson(NaN), tch_poisson(Inf), tch_binomial(1.5, 0.5),
    tch_binomial(2, 1.1), tch_rgamma(1, 0), tch_rgamma(1, 1, -1), tch_rbeta(1, 1, NA_real_),
    many()$exponential_(0), many()$geometric_(2), many()$cauchy_(sigma = 0), many()$bernoulli_(2)
  )
  for (call in calls) expect_fails(eval(call), "value")
})

test_that("a gamma or beta draw moves as its quantile does", {
  set.seed(8)
  slope <- function(quantile, at) (quantile(at + 1e-6) - quantile(at - 1e-6)) / 2e-6
  shapes <- c(0.3, 2, 40)
  a <- tensor(shapes, "float64", requires_grad = TRUE)
  x <- tch_rgamma(3, a, scale = a)
  p <- pgamma(as.vector(x), shapes, scale = shapes)
  expect_near(tch_grad(sum(x), a)[[1]], slope(function(a) qgamma(p, a, scale = a), shapes), 1e-6)
  x <- tch_rbeta(3, 2, a)
  p <- pbeta(as.vector(x), 2, shapes)
  expect_near(tch_grad(sum(x), a)[[1]], slope(function(a) qbeta(p, 2, a), shapes), 1e-6)
})
