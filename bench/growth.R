# Work at the size of the benchmark, k = 1, and as a job ten times as large, k = 10.

# `run` returns, for each size in a process of its own, the seconds of `code` and the megabytes that
# the set-up and one run of it add to the peak.
growth <- function(name, set_up, code) {
  program <- function(k, set_up, code) {
    bquote({
      library(ctensor, warn.conflicts = FALSE)
      for (file in c("timing", "rows", "jobs")) source(sprintf("bench/%s.R", file))
      k <- .(k)
      path <- tempfile()
      before <- .(peak_megabytes)
      .(set_up)
      work <- quote(if (inherits(result <- .(code), "ctensor")) tch_eval(result))
      eval(work)
      peak <- .(peak_megabytes) - before
      timed <- measure(work, globalenv(), 1)
      if (timed[1] < 2) timed <- measure(work, globalenv(), 1)
      paste0(timed[1] / timed[2], "\n", peak, "\n")
    })
  }
  programs <- lapply(c(1, 10), program, substitute(set_up), substitute(code))
  list(name = name, run = function() {
    vapply(programs, function(code) do.call(in_new_process, list(code)), c(0, 0))
  })
}

growth_rows <- list(
  growth("`1 / (1 + exp(-(x * x + 2)))`, 1e7", x <- tch_rand(1e7 * k), 1 / (1 + exp(-(x * x + 2)))),
  growth("column sums, 3000 x 3000", x <- t(tch_rand(3000, 3000 * k)), x$sum(1)),
  growth("softmax along rows, 3000 x 3000", x <- t(tch_rand(3000, 3000 * k)), x$softmax(2)),
  growth("transposed copy, 3000 x 3000", x <- t(tch_rand(3000, 3000 * k)), x$contiguous()),
  growth("standard normals, 1e7", NULL, tch_randn(1e7 * k)),
  growth("sort with indices, 1e6", x <- tch_randn(1e6 * k), tch_sort(x)),
  growth("1e5 random rows of 1e6 x 64", {
    x <- tch_rand(1e6 * k, 64)
    i <- sample.int(1e6 * k, 1e5 * k)
  }, x[i, ]),
  growth("matrix product, 2048", x <- tch_rand(2048 * k, 2048), x$mm(x$narrow(1, 1, 2048))),
  growth("cdist, 2000 x 2000 x 64", x <- tch_rand(2000 * k, 64), tch_cdist(x, x[1:2000, ])),
  growth("k-means, 1e6 x 32", x <- t(tch_randn(32, 1e6 * k)), k_means(x, x[1:16, ])),
  growth("heat equation, 2000 x 2000", x <- tch_rand(rep(round(2000 * sqrt(k)), 2)), heat(x)),
  growth("logistic likelihood and gradient, 1e6 x 20", {
    step <- likelihood(tch_randn(1e6 * k, 20), tch_rand(1e6 * k), tch_zeros(20))
  }, step()),
  growth("gradient through 1e5 steps", x <- tch_rand(4, requires_grad = TRUE), {
    tch_grad(sum(Reduce(function(y, i) sin(y), seq_len(1e5 * k), x)), x)
  }),
  growth("`serialize()` and back, 1e7", x <- tch_rand(1e7 * k), unserialize(serialize(x, NULL))),
  growth("write CSV, 1e5 x 50", x <- tch_randn(1e5 * k, 50), tch_write_csv(x, path)),
  growth("read CSV, 1e5 x 50", tch_write_csv(tch_randn(1e5 * k, 50), path), tch_read_csv(path)),
  growth("read .npy, 5000 x 5000", tch_write_npy(tch_rand(25e6 * k), path), tch_read_npy(path)),
  growth("sparse times dense, 1e5 rows, 1e7 entries", {
    places <- tch_randint(1, 1e5 * k + 1, c(2, 1e7 * k))
    a <- tch_sparse_coo_tensor(places, tch_rand(1e7 * k), c(1e5, 1e5) * k)
    x <- tch_rand(1e5 * k, 64)
  }, a$matmul(x)),
  growth("tridiagonal Hessian, 1e5 variables", x <- tch_randn(1e5 * k, dtype = "float64"), {
    tch_hessian(function(x) sum(exp(diff(x))), x, sparse = TRUE)$values()
  }),
  growth("Hessian of crossed effects, 1e5 rows", {
    x <- tch_randn(6000 * k, dtype = "float64")
    i <- sample.int(5000 * k, 1e5 * k, TRUE)
    j <- sample.int(1000 * k, 1e5 * k, TRUE) + 5000 * k
  }, tch_hessian(function(x) sum(exp(x[i] + x[j])), x, sparse = TRUE)$values()),
  growth("random effects: Poisson AR(1), 1e5", {
    for (file in c("budgets", "laplace")) source(sprintf("bench/%s.R", file))
    set.seed(1)
    model <- count_model(1e5 * k)
  }, fit_by_ctensor(model))
)
