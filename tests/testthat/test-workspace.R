# Runs the plan of `f` for each of `calls` on four threads at once. The first call is recorded.
on_threads <- function(f, calls, repeats = 20) {
  before <- .Call(C_threads, list(4))
  on.exit(.Call(C_threads, list(before)))
  compiled <- tch_compile(f, strict = TRUE)
  for (i in 1:3) do.call(compiled, calls[[1]])
  plan <- plans_of(compiled)[[1]]
  .Call(C_run_on_threads, plan[[1]], plan[[2]], calls, repeats)
}

values_of <- function(results) lapply(results, function(x) lapply(x, as.array))

with_slope <- function(f) {
  force(f)
  function(p) {
    p <- p$detach()$requires_grad_()
    value <- f(p)
    list(value$detach(), tch_grad(value, p)[[1]])
  }
}

test_that("threads that run one plan at once give the bits of the plain call", {
  skip_if(test_device != "cpu")
  set.seed(1)
  x <- tch_randn(300, 40, dtype = "float64")
  labels <- tch_randint(1, 5, 40)
  models <- list(
    function(p) {
      for (i in 1:30) p <- p[c(2, 3, 1)] * 0.5 + sin(p[1]) * exp(-p[2]^2)
      sum(p)
    },
    function(p) mean(tch_softmax(tanh(x$mm(t(x) * p[1])) * p[2], 2)^2) + sum(cumsum(x * p[3])),
    function(p) {
      covariance <- exp(-tch_cdist(x[1:70, ], x[1:70, ])^2 * p[1]^2) + tch_eye(70) * exp(p[2])
      sum(log(tch_diagonal(tch_cholesky(covariance)))) + sum(tch_solve(covariance, x[1:70, 1])^2)
    },
    function(p) sum(Mod(tch_rfft(x[1:67, 1] * p[1] + p[2]))) + tch_sort(x[, 2] * p[3])[[1]][9],
    function(p) {
      tails <- tch_pgamma(abs(x[, 1]), p[1], log.p = TRUE) + tch_pt(x[, 2], 1 / p[2])
      sum(tails, tch_besselK(p[3], 1.5), tch_dpois(1e4, p[3], log = TRUE))
    },
    function(p) sum(tch_pgamma(x[1:20, 1]^2, p[1] + 1) + tch_dt(x[1:20, 2] * p[2], p[3] + 2)),
    tch_lift(function(p) {
      integrate(function(u) exp(-p[1] * u^2), 0, uniroot(function(u) u^3 - p[2], 0:1)$root)$value
    }),
    function(p) {
      logits <- tch_layer_norm(x[1:40, 1:5] * p[1], 5) + p[2]
      sum(logits[labels, ]) + tch_cross_entropy(logits$detach(), labels)
    }
  )
  calls <- lapply(1:8, function(i) list(tch_rand(3, dtype = "float64")))
  for (f in lapply(models, with_slope)) {
    expected <- lapply(calls, do.call, what = f)
    expect_identical(values_of(on_threads(f, calls, 3)), values_of(expected))
  }
})

test_that("a run that fails on one thread is undone, and leaves the others alone", {
  skip_if(test_device != "cpu")
  f <- function(cache, a, flag) {
    cache$select(1, 2)$add_(1)
    if (flag[1] > 0) list(t(tch_cholesky(a))$select(1, 1), cache[2, ] * a[1, 1])
  }
  # The third matrix is not positive definite, and the fifth flag takes the other branch.
  calls <- lapply(1:8, function(i) {
    list(tch_zeros(2048, 4), tch_eye(20) * if (i == 3) -1 else i^2, tensor(if (i == 5) 0 else 1))
  })
  results <- on_threads(f, calls)
  counts <- c(23, 20, 0, 20, 0, 20, 20, 20)
  expect_identical(vapply(calls, function(call) call[[1]][2, 1]$item(), 0), counts)
  expect_identical(which(vapply(results, is.null, NA)), c(3L, 5L))
  for (i in which(counts > 0)) {
    expected <- list(c(i, numeric(19)), rep(counts[i] * i^2, 4))
    expect_identical(lapply(results[[i]], as.vector), expected)
  }
})

test_that("a plan that draws or takes an optimizer's step stays on R's thread", {
  w <- tch_ones(3, requires_grad = TRUE)
  optimizer <- tch_sgd(list(w), 0.1)
  step <- function(x) {
    optimizer$zero_grad()
    sum(w * x)$backward()
    optimizer$step()
  }
  for (f in list(function(x) x + tch_rand(3), step)) {
    expect_null(on_threads(f, list(list(tch_rand(3)))))
  }
})
