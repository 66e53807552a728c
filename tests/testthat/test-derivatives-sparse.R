as_doubles <- function(x) tensor(x, "float64")

blocks_as_vector <- function(x) {
  if (is.list(x)) return(unlist(lapply(x, blocks_as_vector)))
  as.double(if (is_sparse(x)) tch_to_dense(x) else x)
}

# Which elements are entries.
pattern_of <- function(x) {
  if (is.list(x)) return(unlist(lapply(x, pattern_of)))
  as.double(tch_to_dense(with_values(x, tch_ones(tch_nnz(x))))) != 0
}

expect_as_dense_derivative <- function(derive, f, x, label = "", tolerance = 1e-9) {
  found <- derive(f, x, sparse = TRUE)
  verdict <- all.equal(blocks_as_vector(found), blocks_as_vector(derive(f, x)), tolerance)
  expect(isTRUE(verdict), paste(label, toString(verdict)))
  invisible(found)
}

count_passes <- function(f, x, kind) {
  with_tracing(run_for_derivatives(f, x, FALSE, function(y, inputs, unwrap) {
    if (kind == "symmetric") y <- join_elements(compute_gradients(y, inputs, NULL, TRUE))
    sum(find_sparsity(y, inputs, kind)$passes)
  }))
}

test_that("sparse derivatives of every operation are the dense ones, in a fixed pattern", {
  arrays <- gradient_inputs()
  cases <- gradient_cases()
  by_masks <- c("x[x>0]", "tch_masked_select(x,v>0)")
  # Hessians take turns, unless more effort is asked for.
  has_hessian <- seq_along(cases) %% 7 == 0 | test_effort > 1
  for (k in seq_along(cases)) {
    at <- lapply(arrays[intersect(all.names(cases[[k]]), names(arrays))], random_layout)
    values <- function(...) {
      results <- as_list(eval(cases[[k]], stats::setNames(list(...), names(at))))
      flatten_and_join(Filter(is_float, lapply(results, as_pairs)))
    }
    found <- expect_as_dense_derivative(tch_jacobian, values, at, names(cases)[k])
    if (any(c("x", "y", "v", "cube") %in% names(at)) && !names(cases)[k] %in% by_masks) {
      mirrored <- Map(`*`, at, ifelse(names(at) %in% c("x", "y", "v", "cube"), -1, 1))
      elsewhere <- tch_jacobian(values, mirrored, sparse = TRUE)
      expect(identical(pattern_of(elsewhere), pattern_of(found)), paste(names(cases)[k], "moves"))
    }
    if (!has_hessian[k]) next
    total <- function(...) sum(sin(values(...)))
    expect_as_dense_derivative(tch_hessian, total, at, names(cases)[k])
  }
})

test_that("the pattern of a random program holds at other points", {
  n <- 9
  steps <- list(
    function(a, b) a * b, function(a, b) sin(a) + b, function(a, b) a - rev(b),
    function(a, b) tch_where(a > 0, b^2, a), function(a, b) tch_relu(a) * 2,
    function(a, b) c(a[-1], b[1]), function(a, b) a[i] * b, function(a, b) a * b[i[1]],
    function(a, b) `[<-`(a * 1, i[1:3], value = b[1:3]), function(a, b) tch_index_add(a, 1, i, b),
    function(a, b) c(m %*% a), function(a, b) c(as_doubles(m)$to_sparse() %*% tanh(a)),
    function(a, b) c(tch_softmax(a$view(3, 3), 2)), function(a, b) c(tch_cumsum(a$view(3, 3), 1)),
    function(a, b) c(a$view(3, 3) %*% b$view(3, 3)), function(a, b) c(sort(a[1:3]), b[4:9]),
    function(a, b) c(tch_max(a$view(3, 3), 2)$values, b[1:6]), function(a, b) tch_maximum(a, b),
    function(a, b) c(a[1:8], b[tch_argmax(a[1:4])]), function(a, b) c(tch_diag((b > 0) * 1) %*% a),
    function(a, b) `[<-`(a * 1, tch_argsort(b[1:3])[1:2], value = b[8:9]),
    function(a, b) c(tch_conv1d(a$view(1, 1, n), b[1:3]$view(1, 1, 3), padding = 1))
  )
  set.seed(24)
  for (round in seq_len(20 * test_effort)) {
    i <- sample(n, replace = TRUE)
    m <- matrix(rnorm(n^2) * (runif(n^2) < 0.15), n)
    program <- lapply(1:3, function(k) c(sample(length(steps), 1), k + 1, sample(k + 1, 1)))
    values <- function(...) {
      made <- list(...)
      for (p in program) made <- c(made, list(steps[[p[1]]](made[[p[2]]], made[[p[3]]])))
      made[[5]]
    }
    points <- replicate(2, list(as_doubles(rnorm(n)), as_doubles(rnorm(n))), simplify = FALSE)
    total <- function(...) sum(values(...)^2 * 1:n)
    for (way in list(c(tch_jacobian, values), c(tch_hessian, total))) {
      found <- expect_as_dense_derivative(way[[1]], way[[2]], points[[1]], deparse1(program))
      elsewhere <- way[[1]](way[[2]], points[[2]], sparse = TRUE)
      expect_identical(pattern_of(elsewhere), pattern_of(found), info = deparse1(program))
    }
  }
})

test_that("patterns are no larger than the structure asks", {
  x <- as_doubles(matrix(c(1, -2, 3, 4, 0, 6, -7, 8, 9, 1.5, 2.5, 3.5), 4))
  design <- rbind(c(1, 0, 0, 2), c(0, 0, 3, 0))
  entries <- function(f) tch_nnz(expect_as_dense_derivative(tch_jacobian, f, x))
  expect_equal(entries(function(x) t(x)$contiguous()$view(-1) * 0), 12)
  expect_equal(entries(function(x) floor(x) + x$detach()), 0)
  expect_equal(entries(function(x) tch_where(x > 0, x, x[4:1, ])), 24)
  expect_equal(entries(function(x) x[x > 0]), 9)
  expect_equal(entries(function(x) `[<-`(x * 1, 1:2, , value = 0)), 6)
  expect_equal(entries(function(x) design %*% x), 9)
  expect_equal(entries(function(x) t(x) %*% t(design)), 9)
  expect_equal(entries(function(x) tch_to_sparse(as_doubles(design)) %*% x), 9)
  expect_equal(entries(function(x) tch_logsumexp(x, 2)), 12)
  expect_equal(entries(function(x) tch_max(x, 2)$values), 12)
  expect_equal(entries(function(x) tch_cumsum(x, 2)), 24)
  expect_equal(entries(function(x) tch_layer_norm(x, 3)), 36)
  expect_equal(entries(function(x) tch_group_norm(x$unsqueeze(1), 2)), 72)
  expect_equal(entries(function(x) Re(tch_fft(x))), 36)
  expect_equal(entries(function(x) solve(as_doubles(diag(4) + 1), x)), 48)
  expect_equal(entries(function(x) tch_det(x$view(3, 2, 2))), 12)
  expect_equal(entries(function(x) tch_max_pool1d(x$unsqueeze(1), 2, 1)), 16)
  expect_equal(entries(function(x) tch_avg_pool1d(x$unsqueeze(1), 2, 1)), 16)
  weights <- tch_zeros(2, 4, dtype = "float64", requires_grad = TRUE)
  expect_equal(entries(function(x) weights %*% x), 24)
})

test_that("the zeros of a gradient are not taken for structure", {
  f <- function(a, b) sum(tch_relu(a %*% b))
  ones <- as_doubles(matrix(1, 2, 2))
  patterns <- lapply(list(ones, -ones), function(a) tch_hessian(f, list(a, ones), sparse = TRUE))
  expect_identical(pattern_of(patterns[[1]]), pattern_of(patterns[[2]]))
})

test_that("a mask is not taken for structure once it has changed its order in memory", {
  f <- function(x) {
    mask <- tch_eval(t(tch_outer(x, x) > 3)$double())
    for (k in 1:3) mask[200:1, ]
    mask %*% x
  }
  expect_equal(tch_nnz(tch_jacobian(f, as_doubles(sin(1:200)), sparse = TRUE)), 200^2)
})

test_that("products with the values of a sparse tensor have their patterns", {
  indices <- rbind(c(1, 1, 3), c(1, 2, 2))
  at <- list(as_doubles(c(1, 2, 3)), as_doubles(matrix(1:4, 2)), as_doubles(matrix(1:6, 3)))
  f <- function(values, a, b) {
    s <- tch_sparse_coo_tensor(indices, values, c(3, 2))
    c(s %*% a, t(s) %*% b)
  }
  found <- expect_as_dense_derivative(tch_jacobian, f, at)
  expect_equal(vapply(found, tch_nnz, 0), c(12, 6, 6))
  expect_as_dense_derivative(tch_hessian, function(...) sum(f(...)^3), at)
})

test_that("a large tridiagonal Hessian has its closed form", {
  n <- 20000
  x <- sin(seq_len(n))
  f <- function(x) sum(diff(x)^2) / 2 + sum(exp(x))
  h <- tch_hessian(f, as_doubles(x), sparse = TRUE)
  at <- as.matrix(h$indices())
  expect_equal(c(dim(h), tch_nnz(h)), c(n, n, 3 * n - 2))
  diagonal <- exp(x) + c(1, rep(2, n - 2), 1)
  expect_near(h$values(), ifelse(at[1, ] == at[2, ], diagonal[at[1, ]], -1))
  expect_equal(count_passes(f, as_doubles(x), "symmetric"), 3)
})

test_that("dense rows and columns take few passes", {
  at <- function(n) list(as_doubles(cos(seq_len(n))), as_doubles(c(0.5, 0)))
  arrowhead <- function(u, b) sum(exp(u * b[1] + b[2]))
  crossed <- function(u, b) sum(exp(rep(u, 2) + rep(b, each = length(u))))
  residuals <- function(u, b) c(abs(u * b[2]) + tch_relu(b[2]) + u * b[1], sum(u^2))
  expect_equal(count_passes(arrowhead, at(5000), "symmetric"), 3)
  expect_lte(count_passes(crossed, at(5000), "symmetric"), 3)
  expect_equal(count_passes(residuals, at(5000), "both"), 4)
  expect_as_dense_derivative(tch_hessian, arrowhead, at(20))
  expect_as_dense_derivative(tch_hessian, crossed, at(20))
  expect_as_dense_derivative(tch_jacobian, residuals, at(20))
})

test_that("many passes over many variables are read in groups", {
  weights <- as_doubles(sin(1:60))
  h <- tch_hessian(function(x) sum(x[1:60] * weights)^2 + sum(x^2), tch_ones(1e5), sparse = TRUE)
  expect_near(h$values()[1:3600], c(2 * tcrossprod(sin(1:60)) + 2 * diag(60)), 1e-6)
  expect_equal(as.double(h$values()[-(1:3600)]), rep(2, 1e5 - 60))
})

test_that("the work for a loop over elements grows in proportion", {
  bytes <- vapply(c(100, 400), function(n) {
    f <- function(x, rate) {
      total <- 0
      for (i in 2:n) total <- total + (x[i] - rate * x[i - 1])^2
      total
    }
    at <- list(tch_ones(n + 5000, dtype = "float64"), as_doubles(0.5))
    before <- .Call(C_allocated)
    tch_hessian(f, at, sparse = TRUE)
    .Call(C_allocated) - before
  }, 0)
  expect_lt(bytes[2], 2 * bytes[1])
})

test_that("a smooth function that is written with corners has its Hessian at them", {
  softplus <- function(x) tch_maximum(x, 0) + log1p(exp(-abs(x)))
  h <- tch_hessian(function(x) sum(softplus(diff(x))), as_doubles(numeric(7)), sparse = TRUE)
  expect_near(h$to_dense(), crossprod(diff(diag(7))) / 4)
})

test_that("lifted functions give named blocks of their inputs' shapes and dtypes", {
  group <- rep(1:6, 2)
  nll <- tch_lift(function(u, beta) {
    mu <- exp(beta + u[group, 1] + u[group, 2] * 1:12 / 9)
    -sum(dpois(0:11, mu, log = TRUE), dgamma(exp(u), 2, log = TRUE), pnorm(u, log.p = TRUE)) -
      sum(dt(u, 3, log = TRUE), dnbinom(0:11, 2, mu = mu, log = TRUE))
  })
  at <- list(u = as_doubles(matrix(sin(1:12), 6)), beta = as_doubles(0.3))
  h <- expect_as_dense_derivative(tch_hessian, nll, at)
  expect_equal(c(dim(h$u$u), tch_nnz(h$u$u), dim(h$beta$u)), c(6, 2, 6, 2, 24, 1, 6, 2))
  mixed <- tch_hessian(function(a, b) sum(a * b), list(tch_ones(2), at$beta), sparse = TRUE)
  expect_equal(vapply(mixed[[1]], function(x) x$dtype, ""), c("float32", "float64"))
  expect_equal(dim(tch_jacobian(function(x) x[0], c(1, 2), sparse = TRUE)), c(0, 2))
  expect_equal(tch_nnz(tch_hessian(sum, c(1, 2), sparse = TRUE)), 0)
  expect_equal(tch_nnz(tch_jacobian(function(x) tch_ones(3), c(1, 2), sparse = TRUE)), 0)
})

test_that("distribution functions keep their elements apart", {
  f <- tch_lift(function(u) {
    sum(pgamma(2, exp(u)), pbeta(0.3, exp(u), 2), pt(u, 3), qnorm(plogis(u)), besselK(exp(u), 1))
  })
  expect_equal(tch_nnz(expect_as_dense_derivative(tch_hessian, f, as_doubles(sin(1:5)))), 5)
})

test_that("rules and hooks in R may mix any elements", {
  reversed <- tch_function(function(ctx, x) rev(x), function(ctx, grad) rev(as.vector(grad)))
  hooked <- function(x) {
    y <- x * 2
    y$register_hook(rev)
    y
  }
  at <- list(as_doubles(1:12), as_doubles(2:3))
  expect_as_dense_derivative(tch_jacobian, function(x, b) x * reversed(b)[1], at)
  expect_as_dense_derivative(tch_jacobian, function(x, b) hooked(x) * b[1], at)
})

test_that("a sparse derivative can be differentiated", {
  x <- tensor(c(0.1, 0.5, -0.3, 0.8), "float64", requires_grad = TRUE)
  scale <- tensor(1.5, "float64", requires_grad = TRUE)
  values_of <- function(x, scale) {
    c(
      tch_hessian(function(x) sum(exp(scale * diff(x))), x, TRUE, TRUE)$values(),
      tch_jacobian(function(x) sin(x * x[1] * scale), x, TRUE, TRUE)$values()
    )
  }
  expect_true(tch_gradcheck(values_of, x, scale))
})

test_that("a pattern is filled at other points by a compiled function", {
  slope_at <- function(x) compute_gradients(sum(exp(diff(x))), list(x), NULL, TRUE)[[1]]
  first <- tensor(numeric(6), "float64", requires_grad = TRUE)
  sparsity <- with_tracing(find_sparsity(slope_at(first), list(first), "symmetric"))
  fill <- tch_compile(strict = TRUE, trust = TRUE, function(x) {
    x <- tensor(x, requires_grad = TRUE)
    fill_sparsity(sparsity, slope_at(x), list(x), FALSE)
  })
  inner <- tch_compile(function(x) exp(diff(x)))
  whole <- tch_compile(function(x) tch_hessian(function(x) sum(inner(x)), x, sparse = TRUE))
  for (k in 1:4) {
    x <- sin(k * 1:6)
    expected <- crossprod(diff(diag(6)), exp(diff(x)) * diff(diag(6)))
    expect_near(fill(as_doubles(x)), expected[expected != 0])
    expect_near(suppressMessages(whole(as_doubles(x)))$to_dense(), expected)
  }
})

test_that("what cannot be a sparse derivative is refused", {
  expect_fails(tch_hessian(sum, 1, sparse = NA), "argument", "sparse")
  expect_fails(tch_hessian(exp, c(1, 2), sparse = TRUE), "shape", "one number")
  centred <- function(x) x - mean(x)
  expect_fails(tch_jacobian(centred, tch_zeros(5e5), sparse = TRUE), "memory", "too dense")
  expect_false(.Call(C_trace_moves, FALSE))
})
