# Work that R has done once is repeated from a graph.

test_that("a batch of seeds gives the rows of the Jacobian and the Hessian of every operation", {
  arrays <- gradient_inputs()
  cases <- gradient_cases()
  in_turn <- character()
  for (name in names(cases)) {
    used <- intersect(all.names(cases[[name]]), names(arrays))
    leaves <- lapply(unname(arrays[used]), tensor, "float64", requires_grad = TRUE)
    y <- do.call(case_function(cases[[name]], used), leaves)
    slopes <- flatten_and_join(compute_gradients(y, leaves, cos(y), TRUE))
    for (z in list(y, slopes)) {
      # A few sums of the elements stand for all of them.
      z <- tch_mv(tch_randn(3, length(z), dtype = "float64"), z)
      rows <- batched_rows(z, leaves, FALSE)
      if (is.null(rows) && requires_grad(z)) in_turn <- c(in_turn, name)
      same <- is.null(rows) || isTRUE(all.equal(
        as_r_values(rows), as_r_values(rows_in_turn(z, leaves, FALSE)), 1e-8,
        scale = 1
      ))
      expect(same, name)
    }
  }
  # The rule of complex eigenvectors looks at its gradient.
  expect_identical(in_turn[!grepl("eig", in_turn)], character())
})

test_that("many rows go in several batches, and each takes its own side of a corner", {
  x <- c(0, rnorm(2099))
  f <- function(x) sum(tch_maximum(x, 0) + log1p(exp(-abs(x))))
  expect_near(tch_hessian(f, f64(x[1:4])), diag(dlogis(x[1:4])))
  found <- tch_jacobian(function(x) cumsum(x^2), f64(x))
  rows <- c(1, 1999, 2100)
  expect_near(found[rows, ], outer(rows, 1:2100, ">=") * rep(2 * x, each = 3))
})

test_that("R runs an objective once for all of its plans, and again when anything changes", {
  skip_if(test_device != "cpu")
  scale <- 2
  weights <- f64(c(1, 2, 3))
  f <- tch_lift(function(p) {
    message("in R")
    if (p[1] > 0) sum(weights * exp(scale * p)) else sum(p^4)
  })
  objective <- tch_objective(f, compile = TRUE)
  runs_at <- function(p, value, slope, curvature) {
    length(capture_messages(for (i in 1:4) {
      expect_equal(objective$fn(p), value)
      expect_equal(objective$gr(p), slope)
      expect_equal(objective$he(p), diag(curvature))
    }))
  }
  p <- c(0.1, 0.2, -0.3)
  terms <- function() as.vector(weights) * exp(scale * p)
  expect_identical(runs_at(p, sum(terms()), 2 * terms(), 4 * terms()), 1L)
  weights <- f64(c(4, 5, 6))
  expect_identical(runs_at(p, sum(terms()), 2 * terms(), 4 * terms()), 0L)
  scale <- 3
  expect_identical(runs_at(p, sum(terms()), 3 * terms(), 9 * terms()), 1L)
  expect_identical(runs_at(-p, sum(p^4), -4 * p^3, 12 * p^2), 1L)
})

leaf <- function(i, n = 3) f64(seq_len(n) * i / 7)$requires_grad_()

test_that("a call whose result is differentiated replays both passes", {
  expect_as_plain(replays = 3, {
    w <- leaf(2)
    unused <- leaf(1)
    f <- compile(function(x, other) {
      for (k in 1:5) x <- sin(x) * w + k
      list(total = sum(x^2), more = list(exp(other), w$detach() + length(unused)))
    })
    times(6, {
      inputs <- list(leaf(i), leaf(-i))
      result <- f(inputs[[1]], inputs[[2]])
      with_no_grad(w$mul_(0.9))
      result$total$backward()
      sum(result$more[[1]] * i)$backward()
      list(result, inputs, w, unused, tryCatch(result$total$backward(), ctensor_error = class))
    })
  })
  f <- tch_compile(function(x) sum(sin(x) * x))
  for (i in 1:4) f(leaf(i))$backward()
  expect_output(print(f), "Plan 1: 2 runs, \\d steps")
})

test_that("such a call follows its branches, and gives second derivatives", {
  expect_as_plain(replays = 6, {
    f <- compile(function(a, b) if (sum(a) > 0) sum(sqrt(a) * b^2) else sum(a * a * b))
    times(12, {
      x <- leaf(if (i %% 4 == 0) -i else i)
      tch_grad(f(x, leaf(1)), x)
    })
  })
  plain <- function(a, b) sum(exp(a * b) * a)
  f <- tch_compile(plain)
  for (i in 1:5) {
    found <- tch_hessian(function(x) f(x, x)^2, f64(1:3 / 5))
    expect_near(found, as.array(tch_hessian(function(x) plain(x, x)^2, f64(1:3 / 5))))
  }
  expect_gt(replays_of(f), 0)
})

test_that("its results stay bound to what they are views of, and unused ones spoil nothing", {
  expect_as_plain(replays = 8, {
    views <- compile(function(x) {
      y <- x * x
      list(y, y$narrow(1, 1, 2), x)
    })
    linear <- compile(function(x) sum(x + 1))
    root <- compile(function(x) sqrt(sum(x)))
    large <- compile(function(x) sum(tanh(x) * x))
    times(4, {
      x <- leaf(i)
      parts <- views(x)
      parts[[2]]$mul_(3)
      sum(parts[[1]] + parts[[3]])$backward()
      total <- linear(x)
      for (again in 1:2) total$backward()
      zero <- leaf(0)
      tch_where(tensor(FALSE), root(zero), sum(zero))$backward()
      long <- leaf(i / 1e4, 1e5)
      list(parts, x, zero, tch_grad(large(long), long))
    })
  })
})
