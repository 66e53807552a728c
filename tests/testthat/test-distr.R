test_that("values and gradients are PyTorch's", {
  cases <- pytorch_cases(test_path("pytorch", "distr.R"))
  recorded <- readRDS(test_path("pytorch", "distr.rds"))
  expect_identical(names(recorded), names(cases))
  inputs <- lapply(pytorch_inputs(), function(input) tensor(input$values, input$dtype))
  for (name in names(cases)) {
    result <- eval(own_code(cases[[name]]), inputs)
    expect_null(pytorch_difference(result, recorded[[name]], TRUE), label = name)
  }
})

# Each makes a distribution with a batch of two from a positive tensor of shape {2}.
distribution_makers <- list(
  normal = function(a) distr_normal(a, a / 2),
  gamma = function(a) distr_gamma(a, 1 / a),
  chi2 = distr_chi2,
  poisson = distr_poisson,
  bernoulli = function(a) distr_bernoulli(logits = a - 1),
  categorical = function(a) distr_categorical(tch_stack(list(a, a^2, a^0), -1)),
  multivariate = function(a) distr_multivariate_normal(tch_outer(a, a), tch_diag(a) + 1),
  mixture = function(a) {
    distr_mixture_same_family(distr_categorical(a), distr_normal(tch_outer(a, a), a))
  }
)

test_that("draws have their shapes, support and moments", {
  set.seed(1)
  for (name in names(distribution_makers)) {
    d <- distribution_makers[[name]](f64(c(0.5, 2))$requires_grad_())
    x <- d$expand(c(2, 2))$sample(2000)
    expect_identical(x$shape, c(2000L, 2L, 2L, d$event_shape))
    expect_true(all(d$support$check(x)) && !x$requires_grad)
    expect_identical(d$sample()$shape, c(2L, d$event_shape))
    expect_identical(d$log_prob(d$sample(0))$shape, c(0L, 2L))
    if (name == "categorical") {
      shares <- tch_mean(tch_eq(x$unsqueeze(-1), tensor(1:3))$double(), 1:2)
      expect_lt(max(abs(shares - d$probs))$item(), 0.03)
    } else {
      z <- tch_div(tch_sub(x, d$mean), d$stddev)
      expect_lt(max(abs(tch_mean(z, 1:2)))$item(), 0.06)
      expect_lt(max(abs(tch_var(z, 1:2) - 1))$item(), 0.25)
    }
  }
  sigma <- rbind(c(4, -3), c(-3, 9))
  x <- distr_multivariate_normal(c(0, 0), precision_matrix = solve(sigma))$sample(4000)
  expect_equal(cov(as.array(x)), sigma, tolerance = 0.06)
})

test_that("a reparameterised draw moves so that its probability stays the same", {
  for (name in c("normal", "gamma", "chi2")) {
    make <- distribution_makers[[name]]
    a <- f64(c(0.5, 2))$requires_grad_()
    set.seed(2)
    x <- make(a)$rsample(2)
    shares <- make(a)$cdf(x)$detach()
    quantiles <- function(h) tch_sum(make(a$detach() + h)$icdf(shares), 1)
    expect_near(tch_grad(sum(x), a)[[1]], as.array(quantiles(1e-6) - quantiles(-1e-6)) / 2e-6, 1e-6)
  }
  expect_true(tch_gradcheck(function(a) {
    set.seed(1)
    distribution_makers$multivariate(a)$rsample(2)
  }, f64(c(0.5, 2))))
  expect_fails(distr_poisson(1)$rsample(), "unsupported", "sample")
})

test_that("distribution functions and edges are R's", {
  x <- c(-1, 0, 0.5, 1, 2, 7)
  expect_near(distr_gamma(f64(2), 3)$cdf(x), pgamma(x, 2, 3))
  expect_near(distr_chi2(f64(3))$icdf(1:3 / 4), qchisq(1:3 / 4, 3), 1e-10)
  expect_near(distr_poisson(f64(2))$cdf(x), ppois(x, 2))
  expect_near(distr_bernoulli(f64(0.2))$cdf(x), pbinom(x, 1, 0.2))
  expect_near(distr_categorical(f64(c(1, 3)))$cdf(x), pbinom(x - 1, 1, 0.75))
  expect_near(distr_bernoulli(f64(0))$log_prob(x[-3]), dbinom(x[-3], 1, 0, log = TRUE))
  expect_near(distr_bernoulli(logits = f64(50))$log_prob(0:1), plogis(c(-50, 50), log.p = TRUE))
  expect_true(all(distr_gamma(1e-3, 1)$sample(50) > 0))
  masked <- f64(c(0, -Inf, log(3)))$requires_grad_()
  for (d in list(distr_categorical(logits = masked), distr_categorical(tch_softmax(masked, 1)))) {
    expect_near(d$entropy(), -sum(c(0.25, 0.75) * log(c(0.25, 0.75))))
    slopes <- tch_grad(d$entropy() + d$log_prob(1), masked)[[1]]
    expect_near(slopes, c(1, 0, -1) * (0.75 + 3 / 16 * log(3)))
  }
  sure <- f64(c(0, 1))$requires_grad_()
  expect_values(tch_grad(sum(distr_bernoulli(sure)$log_prob(0:1)), sure)[[1]], c(-1, 1))
  expect_values(distr_bernoulli(sure)$entropy() + 0, c(0, 0))
  expect_values(distr_bernoulli(c(0.1, 0.9))$enumerate_support(), rbind(c(0, 0), 1))
  expect_values(distr_categorical(matrix(1, 2, 3))$enumerate_support(FALSE)$int(), cbind(1:3))
})

test_that("all families work compiled and mapped", {
  for (make in distribution_makers) {
    expect_as_plain(replays = 1, {
      f <- compile(function(a) {
        d <- make(a)
        x <- if (d$has_rsample) d$rsample(2) else d$sample(2)
        list(x$detach(), d$variance$detach(), tch_grad(sum(d$log_prob(x)), a))
      })
      times(3, f(f64(c(1, 2) + i / 10)$requires_grad_()))
    })
    cases <- f64(rbind(c(0.5, 2), c(3, 1), c(1, 1.5)))
    score <- function(a) make(a)$log_prob(c(1, 1))
    expect_near(tch_vmap(score)(cases), as.array(tch_stack(lapply(tch_unbind(cases), score))))
  }
  draws <- tch_vmap(function(a) distr_normal(a, 1)$rsample())(tch_zeros(4))
  expect_length(unique(as.vector(draws)), 4)
})

test_that("a distribution follows its parameters, also from outside a compiled step", {
  expect_as_plain(replays = 2, {
    weights <- tch_ones(3, requires_grad = TRUE)
    d <- distr_categorical(logits = weights)
    optimizer <- tch_sgd(weights, 1)
    step <- compile(function() {
      optimizer$step(function() list(optimizer$zero_grad(), (-d$log_prob(2))$backward()))
      d$probs$detach()
    })
    result <- times(5, step())
    expect_gt(d$probs[2]$item(), 0.8)
    result
  })
})

test_that("a distribution refuses what is outside its range", {
  expect_output(print(distr_normal(0, 1)), "normal distribution of loc, scale; batch .1.")
  expect_fails(distr_normal(0, -1), "value", "`scale` must be above 0")
  expect_true(is.nan(distr_normal(0, -1, validate_args = FALSE)$entropy()$item()))
  expect_fails(distr_poisson(1, validate_args = TRUE)$log_prob(0.5), "value", "whole number")
  expect_fails(distr_categorical(c(1, 1))$log_prob(0), "value", "from 1 to 2")
  expect_fails(distr_categorical(c(0, 0)), "value", "not all 0")
  expect_fails(distr_bernoulli(0.5, 0), "argument", "exactly one")
  expect_fails(distr_normal(tch_zeros(3, 1), 1)$log_prob(1:3), "shape", "square")
  expect_fails(distr_normal(tch_zeros(3, 1), 1:3), "shape", "square")
  expect_fails(distr_normal(1:3, 1)$expand(2), "shape")
  expect_fails(distr_normal(0, 1)$sd, "argument", "stddev")
  for (sigma in list(rbind(1:2, 2:1), rbind(c(1, 0.5), 0:1))) {
    expect_fails(distr_multivariate_normal(1:2, sigma), "value", "symmetric and positive")
  }
  expect_fails(distr_multivariate_normal(1:3, diag(2)), "shape", "3 values")
  expect_fails(distr_multivariate_normal(1:2, diag(2))$log_prob(1:3), "shape", "event")
  expect_fails(distr_mixture_same_family(distr_categorical(1:2), distr_poisson(1:3)), "shape")
})
