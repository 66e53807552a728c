skip_if(test_device != "cpu")

# Expressions in sparse 4 x 5 matrices `a` and `b`, a dense matrix `m` of that shape, and `k`.
sparse_work <- alist(
  a + b, a - 2 * b, a * b, k * a + b / k, a * m, abs(a)^1.5, t(a), t(a) + t(b), a %*% t(m),
  m %*% t(a), t(a) %*% b, a %*% t(b) %*% m, crossprod(a, m[, 1]), sum(a), mean(a * a),
  a$sum(1), b$mean(2, keepdim = TRUE), a[c(3, 1, 3), ], b[, -2], a[2, 3], a$to_dense(),
  a$reshape(c(2, 10)), a$values() * k, a$float(), t(a)[2:4, ], tch_mse_loss(a, b),
  tch_sparse_coo_tensor(rbind(c(2, 1, 2, 4), c(3, 3, 3, 1)), m[, 2], c(4, 5)) + a
)

# As `x`, with other values and keys of its own.
refilled <- function(x, ...) {
  values <- f64(runif(tch_nnz(x), 0.5, 2))
  tch_sparse_coo_tensor(tch_indices(x), values, dim(x), ...)
}

as_entries <- function(x) if (is_sparse(x)) list(x$shape, x$indices(), x$values()) else x

test_that("sparse work is replayed, and never for another pattern", {
  set.seed(1)
  first <- sparse(mostly_zero(4, 5, share = 0.6))
  # It has as many entries, in other places.
  second <- first[4:1, ]
  fixed <- sparse(mostly_zero(4, 5, share = 0.6))
  for (code in sparse_work) {
    scope <- new.env()
    f <- function_of(c("a", "m", "k"), code, scope)
    compiled <- tch_compile(f, strict = TRUE)
    for (round in 1:7) {
      scope$b <- refilled(if (round == 7) second else fixed)
      given <- list(refilled(if (round == 5) second else first), f64(random_array(4:5)), f64(round))
      found <- as_entries(do.call(compiled, given))
      expect_identical(seen(found), seen(as_entries(do.call(f, given))), label = deparse1(code))
    }
    expect_gte(replays_of(compiled), 3, label = deparse1(code))
  }
})

test_that("gradients pass through a replay, to the values and from a sparse result", {
  set.seed(2)
  pattern <- sparse(mostly_zero(4, 5, share = 0.6))
  b <- sparse(mostly_zero(4, 5, share = 0.6))
  for (code in sparse_work[c(4, 8, 9, 11, 16, 18, 27)]) {
    f <- function_of(c("a", "m", "k"), code, environment())
    compiled <- tch_compile(f, strict = TRUE)
    for (round in 1:4) {
      given <- list(
        refilled(pattern, requires_grad = TRUE), f64(random_array(4:5))$requires_grad_(),
        f64(round)$requires_grad_()
      )
      slopes <- function(f) {
        rest <- Reduce(`+`, lapply(given, sum))
        lapply(tch_grad(sum(sin(do.call(f, given))) + rest, given), as.array)
      }
      expect_equal(slopes(compiled), slopes(f), tolerance = 1e-12, label = deparse1(code))
    }
    expect_gt(replays_of(compiled), 0, label = deparse1(code))
  }
})

test_that("a sparse leaf is trained by a compiled step, and a transpose can be an argument", {
  expect_as_plain(replays = 6, {
    w <- sparse(rbind(c(1, 0, 2), c(0, 0, 3)), requires_grad = TRUE)
    optimizer <- tch_sgd(list(w), lr = 0.01)
    step <- compile(function(x) {
      optimizer$zero_grad()
      loss <- sum((w %*% x)^2)
      loss$backward()
      optimizer$step()
      loss
    })
    twice <- compile(function(x) (x + x[3:1, ])$to_dense())
    list(times(6, step(f64(c(1, i, 2)))), times(6, twice(t(w$detach() * i))), w$values())
  })
})

test_that("a pattern that comes from values is checked, or not replayed", {
  expect_as_plain(replays = 2, {
    f <- compile(function(at, values) tch_sparse_coo_tensor(at, values, 5)$to_dense())
    times(7, f(tensor(rbind(c(4L, 1L, if (i == 5) 1L else 2L))), f64(1:3 * i)))
  })
  expect_as_plain(replays = 0, says = "depends on values", {
    f <- compile(function(x) x$to_sparse()$indices())
    times(6, f(f64(1:4 %% i)))
  })
})

test_that("large patterns are constants of a plan", {
  set.seed(3)
  at <- matrix(sample(300, 6000, TRUE), 2)
  expect_as_plain(replays = 2, {
    f <- compile(function(values, x) {
      a <- tch_sparse_coo_tensor(at, values, c(300, 300))
      (a + t(a) + tch_eye(300, dtype = "float64", layout = "sparse")) %*% (a %*% a) %*% x
    })
    times(4, f(f64(runif(3000)), f64(runif(300))))
  })
})

test_that("an objective has derivatives to the third order, and the Hessian the matrix's pattern", {
  set.seed(4)
  parts <- list(diag(6), stats::toeplitz(c(0, 1, 0, 0, 0, 0)))
  made_of <- function(a, b) {
    function(p) {
      q <- exp(p[1]) * a + p[2] * b
      x <- p[3:8]
      sum(x * (q %*% x)$view(-1)) + sum((q %*% q) %*% sin(x))
    }
  }
  f <- made_of(sparse(parts[[1]]), sparse(parts[[2]]))
  third <- function(f) {
    function(p) {
      x <- p$detach()$requires_grad_()
      y <- f(x)
      for (order in 1:3) y <- sum(cos(1:8 * order) * tch_grad(y, x, create_graph = TRUE)[[1]])
      y$detach()
    }
  }
  dense <- made_of(f64(parts[[1]]), f64(parts[[2]]))
  objectives <- list(tch_objective(f, compile = TRUE), tch_objective(dense))
  compiled <- tch_compile(third(f), strict = TRUE)
  for (round in 1:4) {
    p <- runif(8)
    expect_no_message(found <- lapply(objectives, lapply, function(method) method(p)))
    expect_equal(found[[1]], found[[2]], tolerance = 1e-12)
    expect_equal(compiled(f64(p))$item(), third(dense)(f64(p))$item(), tolerance = 1e-12)
  }
  expect_gt(replays_of(compiled), 0)
  q <- sparse(parts[[1]] + parts[[2]])
  hessian <- tch_hessian(function(x) sum(x * q$mv(x)), f64(numeric(6)), sparse = TRUE)
  expect_identical(seen(as_entries(hessian)), seen(as_entries(2 * q)))
})

test_that("a sparse product is mapped over cases in one pass", {
  set.seed(5)
  a <- mostly_zero(4, 5)
  x <- random_array(c(3, 5, 2))
  calls <- 0
  f <- function(x) {
    calls <<- calls + 1
    t(x) %*% t(sparse_a) %*% (x[1, 1] * sparse_a) %*% x
  }
  sparse_a <- sparse(a)
  expected <- apply(x, 1, function(x) t(x) %*% t(a) %*% (x[1, 1] * a) %*% x)
  expect_equal(c(aperm(as.array(tch_vmap(f)(f64(x))), c(2, 3, 1))), c(expected))
  expect_identical(calls, 1)
})

test_that("the product of two sparse matrices is sparse", {
  set.seed(6)
  for (dtype in c("float64", "float16", "int32", "bool")) {
    for (share in c(0, 0.4)) {
      x <- tensor(mostly_zero(4, 5, share = share))$to(dtype = if (dtype != "bool") dtype)
      if (dtype == "bool") x <- x != 0
      y <- t(tensor(mostly_zero(3, 5)))$to(x)
      for (code in alist(x %*% y, tch_matmul(x[2, ], y), crossprod(x), tcrossprod(y, y))) {
        expect_as_dense(code, "sparse", x, y)
      }
    }
  }
  large <- sparse(matrix(2e9), "int32")
  expect_fails(large %*% large, "value", "overflow")
})
