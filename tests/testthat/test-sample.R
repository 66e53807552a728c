pool_draws <- function(sample) {
  draws <- as.array(sample)
  matrix(draws, ncol = dim(draws)[3], dimnames = list(NULL, dimnames(draws)[[3]]))
}

# The errors come from the means of 40 batches, which allows for the correlation of the draws.
expect_means <- function(x, expected) {
  x <- as.matrix(x) + 0
  means <- rowsum(x, rep(1:40, each = nrow(x) / 40)) / (nrow(x) / 40)
  expect_lt(max(abs(colMeans(means) - expected) / (apply(means, 2, sd) / sqrt(40))), 4.5)
}

expect_moments <- function(x, means, variances) {
  expect_means(x, means)
  expect_means(sweep(as.matrix(x), 2, means)^2, variances)
}

with_threads <- function(count, code) {
  before <- tch_get_num_threads()
  on.exit(tch_set_num_threads(before))
  tch_set_num_threads(count)
  code
}

# Normals of two widths, back to back.
split_normal <- function(p) if (p[1] > 0) sum(p^2) / 2 else p[1]^2 / 8 + p[2]^2 / 2

test_that("a normal with any scales and correlations gets its moments from short trajectories", {
  withr::local_seed(1)
  turn <- qr.Q(qr(matrix(rnorm(144), 12)))
  whiten <- (10^seq(-1.5, 1.5, length.out = 12) * turn) %*% diag(10^runif(12, -4, 4))
  centre <- c(solve(whiten, rnorm(12, 0, 30)))
  sample <- expect_silent(quiet_sample(function(p) (whiten %*% (p - centre))^2 / 2, numeric(12)))
  white <- sweep(pool_draws(sample), 2, centre) %*% t(whiten)
  expect_moments(white, numeric(12), 1)
  expect_means(white[, -1] * white[, -12], 0)
  expect_lt(mean(sample$diagnostics[, , "steps"]), 8)
  expect_lt(max(sample$warmup_steps), 8000)
  expect_equal(mean(sample$diagnostics[, , "acceptance"]), 0.8, tolerance = 0.06)
  expect_equal(c(sample$diagnostics[, , "log_density"]), -rowSums(white^2) / 2, tolerance = 1e-6)
  # The momentum is a standard normal too.
  expect_moments(c(sample$diagnostics[, , "energy"]), 12, 12)
})

test_that("with more parameters than draws in a window, the strong correlations are found", {
  # The mean of the parameters is 100 times as narrow as any other direction.
  nll <- function(p) sum(p^2) / 2 + (1e4 - 1) * sum(p)^2 / 1200
  sample <- quiet_sample(nll, numeric(600), chains = 1, draws = 400, warmup = 400)
  expect_lt(mean(sample$diagnostics[, , "steps"]), 32)
  expect_moments(rowSums(pool_draws(sample)), 0, 600 / 1e4)
  expect_means(rowSums(pool_draws(sample)^2), 599)
})

test_that("numerical derivatives are one-sided beside an error", {
  nll <- function(p) if (p[1] < 0) stop("too small") else sum(c(2, 3) * p)
  target <- build_target(c(build_layout(c(1, 1)), list(nll = nll, arguments = list())))
  expect_equal(estimate_gradient(target, c(0, 1), 3, c(1, 1)), c(2, 3))
})

test_that("long steps and shallow trees leave a skewed density as it is", {
  for (depth in c(1, 2, 10)) {
    sample <- quiet_sample(
      function(p) exp(p) - 2 * p, c(0, 0), draws = 20000, adapt_delta = 0.55, max_treedepth = depth
    )
    expect_moments(pool_draws(sample), rep(digamma(2), 2), trigamma(2))
    expect_means(pool_draws(sample) < log(qgamma(0.05, 2)), 0.05)
    expect_lte(max(sample$diagnostics[, , "steps"]), 2^depth - 1)
  }
})

test_that("each kind of bound has its Jacobian, and a fixed parameter stays", {
  nll <- function(p) {
    -dgamma(p["a"] - 1, 3, p["rate"], log = TRUE) - dexp(4 - p["b"], log = TRUE) -
      dbeta((p["c"] - 2) / 5, 2, 3, log = TRUE)
  }
  start <- c(a = 2, rate = 2, b = 4, c = 3, flat = -1)
  draws <- pool_draws(expect_silent(quiet_sample(
    nll, start, lower = c(a = 1, c = 2, flat = -1), upper = c(b = 4, c = 7, flat = 3),
    fixed = "rate", draws = 4000
  )))
  expect_identical(colnames(draws), names(start))
  expect_identical(unique(draws[, "rate"]), 2)
  expect_moments(draws[, -2], c(2.5, 3, 4, 1), c(0.75, 1, 1, 4 / 3))
})

test_that("each constraint has its Jacobian", {
  weights <- c(1, 4, 2)
  scale <- matrix(c(2, 0.6, 0.6, 1), 2)
  # A Dirichlet, sorted normals, sorted uniforms, a flat correlation matrix and a Wishart.
  nll <- function(p) {
    -sum((weights - 1) * log(p$w)) + sum(p$o^2) / 2 - log(det(p$S)) + sum(solve(scale) * p$S) / 2
  }
  start <- list(
    w = tch_constrained(c(0.5, 0.5, 0), "simplex"), o = tch_constrained(c(0, 0), "ordered"),
    u = tch_constrained(1:3 / 4, "ordered"), R = tch_constrained(diag(3), "correlation"),
    S = tch_constrained(diag(2), "covariance")
  )
  draws <- pool_draws(quiet_sample(nll, start, lower = c(u = 0), upper = c(u = 1), draws = 3000))
  expect_identical(colnames(draws)[c(1, 10, 21)], c("w[1]", "R[2,1]", "S[2,2]"))
  expect_moments(draws[, 1:3], weights / 7, weights * (7 - weights) / (49 * 8))
  expect_moments(draws[, 4:5], c(-1, 1) / sqrt(pi), 1 - 1 / pi)
  expect_moments(draws[, 6:8], 1:3 / 4, 1:3 * 3:1 / 80)
  expect_moments(draws[, c("R[2,1]", "R[3,1]", "R[2,3]")], numeric(3), 1 / 4)
  expect_moments(draws[, 18:21], 5 * c(scale), 5 * c(scale^2 + outer(diag(scale), diag(scale))))
})

test_that("the seed fixes the draws at any number of threads, whichever branches come first", {
  one <- with_threads(1, expect_silent(quiet_sample(split_normal, c(5, 0), draws = 2000)))
  expect_identical(with_threads(3, quiet_sample(split_normal, c(5, 0), draws = 2000)), one)
  expect_moments(pool_draws(one), c(-sqrt(2 / pi), 0), c(3 - 2 / pi, 1))
  expect_false(anyDuplicated(c(one$draws[1, , ], one$step_size)) > 0)
  fewer <- quiet_sample(split_normal, c(5, 0), chains = 1, draws = 10)
  expect_identical(fewer$draws, one$draws[1:10, 1, , drop = FALSE])
  other <- quiet_sample(split_normal, c(5, 0), chains = 1, draws = 10, seed = 2)
  expect_false(any(other$draws == fewer$draws))
})

test_that("chains start apart, within the support, even if `nll` sets the seed", {
  nll <- function(p) {
    set.seed(1)
    if (abs(p - 1) > 1e-6) Inf else (p - 1)^2
  }
  target <- build_target(c(build_layout(1), list(nll = nll, arguments = list())))
  starts <- disperse_starts(target, rbind(c(-0.9, 0.3, 0.7)))
  expect_true(all(abs(starts - 1) <= 1e-6 & abs(starts - 1) > 4e-7))
  sample <- suppressMessages(quiet_sample(nll, 1, draws = 1, warmup = 0, max_treedepth = 1))
  expect_length(unique(c(sample$draws)), 4)
})

test_that("a function that cannot be replayed gets the same draws through R, and one message", {
  calls <- 0
  counting <- function(p) {
    calls <<- calls + 1
    split_normal(p)
  }
  run <- function(nll) quiet_sample(nll, c(1, 0), chains = 2, draws = 20, warmup = 30)
  messages <- capture_messages(sample <- run(counting))
  expect_length(messages, 1)
  expect_match(messages, "through R.*`calls`")
  expect_gt(calls, 100)
  expect_identical(sample, run(split_normal))
})

test_that("after a failed check the draws are those of plain R, by differences", {
  run <- function(nll) quiet_sample(nll, 0.5, chains = 1, draws = 60, warmup = 0)
  expected <- run(function(p) p^2 / 2)$draws
  wrong <- list(
    "slope" = function(p) if (!tch_is_tensor(p)) p^2 / 2 else p * p$detach() / 2,
    "start of the first chain" = function(p) if (!tch_is_tensor(p)) p^2 / 2 else p^2,
    "one of the draws" = function(p) if (!tch_is_tensor(p) || p > -0.6) p^2 / 2 else p^2 / 3,
    "no tensors" = function(p) if (!tch_is_tensor(p) || p > -0.6) p^2 / 2 else stop("no tensors")
  )
  for (reason in names(wrong)) {
    messages <- capture_messages(sample <- run(wrong[[reason]]))
    expect_match(messages, paste0("numerical derivatives.*", reason), all = TRUE)
    expect_identical(sample$derivatives, "numerical")
    # Central differences of a parabola are exact.
    expect_equal(sample$draws, expected, tolerance = 1e-6)
  }
})

test_that("errors and NaN reject a step, and are counted", {
  failing <- function(p) if (p < 0) stop("too small") else p^2 / 2
  expect_warning(
    sample <- quiet_sample(failing, 1, chains = 2, draws = 400, warmup = 100),
    "of 800 iterations.*too small", class = "ctensor_warning_sample"
  )
  expect_moments(pool_draws(sample), sqrt(2 / pi), 1 - 2 / pi)
  expect_true(all(sample$warmup_rejected > 0))
  expect_warning(same <- quiet_sample(
    function(p) p^2 / 2 + 0 * sqrt(p), 1, chains = 2, draws = 400, warmup = 100
  ), "rejected")
  expect_identical(same$diagnostics, sample$diagnostics)
  expect_identical(sum(sample$diagnostics[, , "divergent"]), 0)
})

test_that("an improper posterior gives finite draws, and a funnel diverges", {
  flat <- quiet_sample(function(p) 0, c(0, 0), chains = 1, draws = 20, max_treedepth = 4)
  expect_true(all(is.finite(flat$draws)))
  funnel <- function(p) -dnorm(p[1], 0, 3, log = TRUE) - sum(dnorm(p[-1], 0, exp(p[1] / 2), TRUE))
  expect_gt(sum(quiet_sample(funnel, numeric(10))$diagnostics[, , "divergent"]), 0)
})

test_that("progress is reported for each chain", {
  withr::local_options(ctensor.progress_delay = 0, ctensor.progress = FALSE)
  expect_length(grep("Chain", capture_messages(tch_sample(split_normal, c(1, 0)))), 0)
  withr::local_options(ctensor.progress = NULL)
  lines <- capture_messages(tch_sample(split_normal, c(1, 0), chains = 2, warmup = 1e5))
  expect_match(lines[1], "^Chain 1: warm-up \\d+%, 2: warm-up \\d+%")
  expect_match(lines[length(lines)], "^Chain 1: done, 2: done")
  withr::local_options(ctensor.progress = TRUE)
  lines <- capture_messages(tch_sample(split_normal, c(1, 0), warmup = 2e4))
  expect_identical(grepl("^\rChain.*\n$", lines), seq_along(lines) == length(lines))
})

test_that("an interrupt returns the draws so far, if there are any", {
  skip_on_os("windows")
  interrupting <- function(p) {
    if ((calls <<- calls + 1) == 400) {
      tools::pskill(Sys.getpid(), tools::SIGINT)
      Sys.sleep(1)
    }
    sum(p^2)
  }
  run <- function(nll, ...) quiet_sample(nll, c(1, 0), chains = 2, ...)
  calls <- 0
  messages <- capture_messages(sample <- run(interrupting, warmup = 5))
  expect_match(messages[2], "Interrupted.*2 chains")
  expect_lt(nrow(sample$draws), 100)
  whole <- run(function(p) sum(p^2), warmup = 5, draws = nrow(sample$draws))
  expect_identical(sample[c("draws", "diagnostics")], whole[c("draws", "diagnostics")])
  calls <- 0
  stopped <- suppressMessages(tryCatch(run(interrupting), interrupt = class))
  expect_identical(stopped, c("interrupt", "condition"))
})

test_that("a cluster gives the same draws, and is left as it was", {
  skip_on_cran()
  withr::local_envvar(R_LIBS = paste(.libPaths(), collapse = .Platform$path.sep))
  cluster <- parallel::makeCluster(2)
  withr::defer(parallel::stopCluster(cluster))
  assign("sample_centre", 3, globalenv())
  withr::defer(rm("sample_centre", envir = globalenv()))
  parallel::clusterEvalQ(cluster, sample_centre <- 100)
  nll <- eval(quote(function(p, width) ((p - sample_centre) / width)^2 / 2), globalenv())
  run <- function(nll, ...) quiet_sample(nll, c(0, 0), width = 2, chains = 3, draws = 50, ...)
  expect_identical(run(nll, cluster = cluster), run(nll))
  by_name <- function(p, width) (p - get(paste0("sample_", "centre")))^2
  environment(by_name) <- globalenv()
  expect_error(run(by_name, cluster = cluster), "another value", class = "ctensor_error_argument")
  expect_identical(parallel::clusterEvalQ(cluster, sample_centre), list(100, 100))
})

test_that("a sample is plain data, and the stored one opens", {
  sample <- quiet_sample(split_normal, c(a = 1, b = 0), draws = 5, warmup = 20)
  expect_true(all(rapply(unclass(sample), is.atomic)))
  stored <- readRDS(test_path("fixtures", "sample-1.rds"))
  expect_identical(dimnames(as.array(stored))$variable, c("b[1]", "b[2]", "sd"))
  expect_output(print(stored), "2 chains")
  stored$version <- 2L
  expect_error(as.array(stored), "later version")
})

test_that("what cannot be sampled is refused at once", {
  nll <- function(p, draws) sum(p^2)
  expect_error(tch_sample(nll, 1, draws = 5), "both `tch_sample\\(\\)` and `nll`")
  expect_error(tch_sample(nll, c(a = 1), fixed = "a"), "nothing to sample")
  expect_error(tch_sample(nll, 1, adapt_delta = 1), "between 0 and 1")
  expect_error(tch_sample(function(p) p^2 + runif(1), 1), "different values")
  expect_error(tch_sample(function(p) -log(p), 0), "finite at `start`")
  expect_error(
    tch_sample(function(p) sum(p^2), numeric(1000), draws = 1e9), class = "ctensor_error_memory"
  )
})
