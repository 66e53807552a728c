# Scalar code against plain calls, to the bit. The baseline instruction set runs it as groups, and
# the others as machine code.

# Runs `f` on what `arguments(round)` makes. Zeros must have the same sign. Of two NaN operands
# either may give its payload, so NA and NaN count as the same. Returns the number of replays.
expect_same_bits <- function(f, arguments, rounds = 5) {
  compiled <- tch_compile(f)
  outcome <- function(f, round) {
    set.seed(round)
    given <- arguments(round)
    tryCatch(ctensor_error = conditionMessage, lapply(do.call(f, given), function(x) {
      values <- as.double(x)
      replace(sprintf("%a", values), is.na(values), "NaN")
    }))
  }
  each <- function(f) suppressMessages(lapply(seq_len(rounds), outcome, f = f))
  expect_identical(each(compiled), each(f))
  replays_of(compiled)
}

with_each_backend <- function(check) {
  sets <- tch_info()$instruction_sets
  old <- .Call(C_instruction_set, list())
  on.exit(.Call(C_instruction_set, list(old)))
  for (set in unique(c(sets[1], old))) {
    .Call(C_instruction_set, list(set))
    for (dtype in c("float64", "float32")) check(dtype)
  }
}

awkward <- c(0, -0, 1, -1, Inf, -Inf, NaN, 1e-200, -1e-200, 1e200, 0.3, -2.5)

# The body of a function of `x` that reads earlier values at random, so that registers run out.
random_body <- function(steps) {
  forms <- expression(
    a + b, a - b, a * b, a / b, -a, abs(a), sqrt(abs(a)), a^2, a + 0, 0 - a, a * 1, a / 1, a * 3,
    tch_reciprocal(a), tch_where(a > b, a, b), tanh(a), tch_maximum(a, b), sum(a * b), a * sum(b),
    tch_add(a, b, alpha = 2), tch_copysign(a, b), tch_atan2(a, b)
  )
  names <- lapply(paste0("v", seq_len(steps + 6)), as.name)
  lines <- lapply(seq_along(names), function(i) {
    if (i <= 6) return(bquote(.(names[[i]]) <- x[.(2 * i - 0:1)]))
    operands <- setNames(names[sample(i - 1, 2, TRUE)], c("a", "b"))
    call("<-", names[[i]], do.call(substitute, list(sample(forms, 1)[[1]], operands)))
  })
  as.call(c(quote(`{`), lines, as.call(c(quote(list), sample(names, steps / 4)))))
}

test_that("random arithmetic and its gradient have the bits of plain calls", {
  set.seed(1)
  bodies <- lapply(c(20, 20, 60, 120), random_body)
  with_each_backend(function(dtype) {
    for (body in bodies) {
      f <- function_of("x", bquote({
        x <- x$detach()$requires_grad_()
        values <- .(body)
        c(tch_grad(sum(tch_cat(lapply(values, tch_flatten))), x), lapply(values, tch_detach))
      }))
      arguments <- function(round) {
        list(tensor(ifelse(runif(12) < (round - 3) / 5, sample(awkward), rnorm(12)), dtype))
      }
      expect_gt(expect_same_bits(f, arguments, 8), 0)
    }
  })
})

test_that("small products, reductions, softmax and indexing have the bits of plain calls", {
  f <- function(x, y) {
    rows <- x[c(3, 1, 3), ]
    written <- y$clone()
    written[c(2, 2, 1), 2] <- x[1:3, 1]
    list(
      x[1:2, 1:2] %*% y[1:2, 1:2], t(x) %*% y, x[, 1] %*% y, tch_addmm(y[1, ], rows, y)$relu(),
      tch_matmul(x$view(c(4, 3, 3)), y[1:3, 1:2]), sum(x), tch_mean(x, 1), tch_sum(x, 2),
      tch_prod(rows, 1), tch_amax(x, 1), tch_amin(x, 2), sum(tch_cat(list(x, y))),
      tch_sum(tch_cat(list(x, y, x, y))$view(c(-1, 2)), 1), tch_all(x > 0, 1), tch_any(x > 1, 2),
      sum(x > 0), tch_softmax(rows, 1), tch_log_softmax(rows, 2), tch_logsumexp(rows, 2),
      tch_cumsum(rows, 1), tch_cumprod(rows, 2), written,
      tch_index_add(x, 1, c(2, 2, 5), rows)
    )
  }
  with_each_backend(function(dtype) {
    draw <- function(round) {
      odd <- awkward[seq_len(if (round < 6) 4 else 12)]
      values <- ifelse(runif(36) < (round - 3) / 3, sample(odd, 36, TRUE), rnorm(36))
      tensor(matrix(values, 6), dtype)
    }
    expect_gt(expect_same_bits(f, function(round) list(draw(round), draw(round)), 6), 2)
  })
})

test_that("small solves, factors and determinants have the bits of plain calls", {
  f <- function(a, b) {
    a <- a$detach()$requires_grad_()
    root <- chol(a)
    values <- list(
      solve(a, b), solve(a), root, tch_det(a), tch_slogdet(a)$logabsdet,
      tch_solve_triangular(root, b, upper = TRUE),
      tch_solve_triangular(a, b, upper = FALSE, unitriangular = TRUE)
    )
    c(tch_grad(Reduce(`+`, lapply(values, sum)), a), lapply(values, tch_detach))
  }
  with_each_backend(function(dtype) {
    for (n in c(1, 2, 5, 16)) {
      expect_gt(expect_same_bits(f, rounds = 4, function(round) {
        a <- base::crossprod(matrix(rnorm(2 * n * n), 2 * n))
        list(tensor(a, dtype), tensor(matrix(rnorm(2 * n), n), dtype))
      }), 1)
    }
  })
})

test_that("a replay refuses the matrices that a plain call refuses, and no others", {
  matrices <- list(
    c(2, 1, 1, 3), c(3, 1, 1, 2), c(4, 1, 1, 2), c(1, 2, 2, 4), c(1, NaN, 1, 3), c(1, 1, Inf, 3),
    c(0, 1, 1, 3), c(1, 1, 1, 1 + 1e-15), c(1, 0, 0, 1e-17), c(5, 1, 1, 2)
  )
  calls <- expression(
    solve(a), tch_cholesky(a), tch_det(a), tch_solve_triangular(a, a$exp()$tanh(), upper = TRUE)
  )
  for (call in calls) {
    arguments <- function(round) list(f64(matrix(matrices[[round]], 2)))
    for (body in c(bquote(list(.(call))), bquote(list(.(call), a)[2]))) {
      expect_gt(expect_same_bits(function_of("a", body), arguments, length(matrices)), 1)
    }
  }
})

test_that("a matrix that only a bound calls singular is still replayed", {
  a <- diag(16)
  a[upper.tri(a)] <- 30
  a <- a + 9 * diag(16)
  replays <- expect_same_bits(function(a) list(solve(a)), function(round) list(f64(a * round)))
  expect_gt(replays, 2)
  expect_equal(as.array(solve(f64(a))), solve(a))
})

test_that("a NaN anywhere in a recurrence fails the checks of its gradient", {
  f <- function(a, y) {
    a <- a$detach()$requires_grad_()
    state <- y[, 1]
    for (t in 2:4) state <- tch_where(y[, t] > 1, 0, tch_mv(a, state)) + y[, t]
    tch_grad(state[1], a)
  }
  arguments <- function(round) {
    y <- matrix(rnorm(8), 2)
    if (round > 3) y[round - 3] <- c(Inf, NaN)[round %% 2 + 1]
    list(f64(matrix(rnorm(4), 2)), f64(y))
  }
  expect_gt(expect_same_bits(f, arguments, 11), 0)
})

test_that("a map of broadcast values, which a plan computes once, has the bits of plain calls", {
  f <- function(x, s) {
    spread <- function() exp(s$expand(dim(x))) / 3
    list(
      x * spread()$t()$t(), tch_sum(spread() + 1, 1), (spread() * 2) %*% t(x), spread() - 1,
      (spread() * 5)[3:4, ] + x[1:2, ], tch_dnorm(x, 1, s^2, log = TRUE),
      tch_dnorm(x, 1, (x * 0 + s)^2, log = TRUE)
    )
  }
  with_each_backend(function(dtype) {
    arguments <- function(round) lapply(list(matrix(rnorm(600), 20), rnorm(1)), tensor, dtype)
    expect_gt(expect_same_bits(f, arguments), 2)
  })
})

test_that("distributions and their derivatives have the bits of plain calls", {
  f <- function(x, p) {
    p <- p$detach()$requires_grad_()
    shapes <- p[1:2]$view(c(2, 1))
    values <- list(
      tch_pgamma(x, shapes, p[3], log.p = TRUE), tch_pt(t(x), p[1], lower.tail = FALSE),
      tch_dweibull(x[1, ], shapes, p[3], log = TRUE), tch_pbeta(x / 4, p[1], p)
    )
    slope <- tch_grad(Reduce(`+`, lapply(values, sum)), p, create_graph = TRUE)[[1]]
    lapply(c(values, list(slope), tch_grad(sum(slope), p)), tch_detach)
  }
  with_each_backend(function(dtype) {
    arguments <- function(round) lapply(list(matrix(runif(6, 0.1, 3), 2), rexp(3)), tensor, dtype)
    expect_gt(expect_same_bits(f, arguments), 1)
  })
})
