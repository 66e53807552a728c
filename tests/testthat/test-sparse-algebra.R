# One matrix for each way of solving, too large to be taken for a dense one at once.
example_systems <- function(n = 70) {
  definite <- definite_on(matrix(stats::runif(n^2) < 0.02, n))
  weights <- (matrix(stats::runif(n^2), n) < 0.03) * (1 - diag(n))
  dominant <- (diag(n) - 0.9 * weights / pmax(rowSums(weights), 1)) * stats::runif(n, 1, 5)
  upper <- definite * upper.tri(definite, TRUE) * rep(c(-1, 1), c(1, n - 1))
  list(
    definite = definite, by_rows = dominant, by_columns = -t(dominant), upper = upper,
    lower = t(upper), diagonal = diag(1:n / 20), indefinite = definite - 1.5 * diag(n),
    shuffled = definite[c(2:n, 1), ], small = definite_on(diag(5) == 0)
  )
}

test_that("solutions and determinants are base R's, for every kind of matrix", {
  set.seed(1)
  for (a in example_systems()) {
    x <- sparse(a)
    b <- random_array(c(nrow(a), 3))
    expect_near(solve(x, b), solve(a, b), 1e-10)
    expect_near(solve(t(x), b[, 1]), solve(t(a), b[, 1]), 1e-10)
    expect_near(solve(x), solve(a), 1e-10)
    expect_near(tch_solve(x, t(b), left = FALSE), t(b) %*% solve(a), 1e-10)
    expect_near(tch_solve(x, tch_stack(list(f64(b), f64(2 * b))))[2, , ], solve(a, 2 * b), 1e-10)
    expect_near(det(x), det(a), 1e-10)
    expect_near(determinant(x)$modulus, c(determinant(a)$modulus), 1e-10)
    expect_identical(determinant(x)$sign, determinant(a)$sign)
    single <- solve(sparse(a, "float32"), b)
    expect_identical(c(single$dtype, tch_logdet(sparse(a, "float32"))$dtype), rep("float32", 2))
  }
})

test_that("each kind of matrix is solved without a dense one, or is refused", {
  set.seed(2)
  systems <- lapply(example_systems(), function(a) find_system(sparse(a), "a"))
  expect_named(Filter(is.null, systems), c("indefinite", "shuffled", "small"))
  n <- 6000
  chain <- function(middle) {
    at <- rbind(c(1:n, 2:n, 2:n - 1), c(1:n, 2:n - 1, 2:n))
    tch_sparse_coo_tensor(at, c(middle, rep(-1, 2 * n - 2)), dtype = "float64")
  }
  expect_near(det(chain(rep(2, n))), n + 1, 1e-9)
  expect_fails(det(chain(rep(1, n))), "unsupported", "positive definite.*to_dense")
  walk <- chain(c(1, rep(2, n - 2), 1)) * 0.3
  expect_fails(solve(walk, rep(1, n)), "unsupported", "not singular")
  expect_true(is.nan(tch_dgmrf(numeric(n), 0, walk)$item()))
  expect_fails(solve(walk[1:80, 1:80] * cbind(1:80 > 1), 1:80), "value", "singular")
  expect_fails(solve(walk, 1:3), "unsupported")
  expect_fails(solve(walk + tch_eye(n, layout = "sparse"), 1:3), "shape", "6,000 rows")
  expect_fails(det(walk[, -1]), "shape", "square")
})

test_that("chol() is base R's, reads one triangle, and has no needless entries", {
  set.seed(3)
  for (a in lapply(example_patterns()[c("single", "band", "blocks", "scattered")], definite_on)) {
    root <- chol(sparse(a * ifelse(lower.tri(a), 7, 1)))
    expect_near(root$to_dense(), chol(a))
    expect_equal(root$nnz(), sum(chol(a) != 0))
    lower <- tch_cholesky(sparse(a * lower.tri(a, TRUE)))
    b <- random_array(c(nrow(a), 2))
    expect_near(tch_cholesky_solve(b, lower), solve(a, b))
    unit <- `diag<-`(a, 1)
    expect_near(tch_solve_triangular(sparse(a), b, TRUE, unitriangular = TRUE), backsolve(unit, b))
  }
  expect_fails(chol(sparse(diag(c(1, 2, -1, 4)))), "value", "minor of order 3")
  expect_fails(tch_solve_triangular(a, b, TRUE, unitriangular = sparse(a)), "unsupported")
})

# The derivatives of `f` at `at` along three directions in turn.
directional_derivatives <- function(f, at) {
  p <- tensor(at, "float64", requires_grad = TRUE)
  y <- f(p)
  vapply(1:3, function(k) {
    y <<- sum(tch_grad(y, list(p), create_graph = TRUE)[[1]] * f64(cos(k * seq_along(at))))
    y$item()
  }, 0)
}

test_that("three derivatives are those of the dense matrix", {
  set.seed(4)
  systems <- example_systems()
  b <- f64(random_array(c(70, 2)))
  for (kind in c("definite", "by_rows", "by_columns", "upper", "lower")) {
    x <- sparse(systems[[kind]])
    other <- x * f64(if (kind == "definite") tcrossprod(cos(1:70)) else random_array(c(70, 70)))
    uses <- alist(determinant(a)$modulus, sum(solve(a, b * p[2])^2))
    if (kind == "definite") uses <- c(uses, quote(sum(chol(a)^3)))
    for (use in uses) {
      found <- lapply(c(identity, tch_to_dense), function(convert) {
        directional_derivatives(function(p) {
          eval(use, list(a = convert(x * p[1] + other * p[2]^2), p = p))
        }, c(1, 0.1))
      })
      expect_equal(found[[1]], found[[2]], tolerance = 1e-9, label = paste(kind, deparse(use)))
    }
  }
})

test_that("a matrix that is symmetric only by chance has the right derivatives, or none", {
  set.seed(5)
  a <- example_systems()$definite
  x <- sparse(a)
  skewed <- x * f64(upper.tri(a) + 0)
  both <- function(use, matrix_at) {
    lapply(c(identity, tch_to_dense), function(convert) {
      directional_derivatives(function(p) use(convert(matrix_at(p))), 0)
    })
  }
  solutions <- both(function(a) sum(solve(a, 1:70)^2), function(p) x + skewed * p)
  expect_equal(solutions[[1]], solutions[[2]], tolerance = 1e-10)
  weights <- sparse((a != 0) * random_array(c(70, 70)))
  lags <- both(tch_logdet, function(p) sparse(diag(70)) - weights * p)
  expect_equal(lags[[1]], lags[[2]], tolerance = 1e-10)
  expect_fails(both(tch_logdet, function(p) x + skewed * p), "gradient", "symmetric here")
})

test_that("tch_dgmrf() is the multivariate normal density, with its derivatives", {
  set.seed(6)
  q <- definite_on(example_patterns()$scattered)
  x <- random_array(c(3, 60))
  mean <- random_array(60)
  gaps <- t(x) - c(mean)
  expected <- (c(determinant(q)$modulus) - 60 * log(2 * pi) - colSums(gaps * q %*% gaps)) / 2
  expect_near(tch_dgmrf(x, mean, sparse(q), log = TRUE), expected)
  expect_near(tch_dgmrf(f64(x[1, ]), matrix(mean), f64(q)), exp(expected[1]))
  expect_equal(tch_dgmrf(x, mean, q, log = TRUE), expected)
  at <- function(p) sparse(q) * p[1] + sparse(diag(60)) * p[2]^2
  expect_equal(
    directional_derivatives(function(p) sum(tch_dgmrf(p[2] * f64(x), p[1], at(p), TRUE)), 1:2),
    directional_derivatives(function(p) {
      sum(tch_dmvnorm(p[2] * f64(x), p[1], solve(at(p)$to_dense()), TRUE))
    }, 1:2)
  )
  expect_identical(tch_dgmrf(x[1, ], 0, -q), NaN)
  expect_fails(tch_dgmrf(x, 0, q * upper.tri(q, TRUE)), "value", "symmetric")
  expect_fails(tch_dgmrf(1:3, 0, q), "shape", "60 rows")
  skip_if_not_installed("Matrix")
  expect_equal(tch_dgmrf(x, mean, Matrix::Matrix(q, sparse = TRUE), log = TRUE), expected)
  expect_equal(tch_dgmrf(1:2, 0, Matrix::Diagonal(2, 4)), prod(dnorm(1:2, 0, 0.5)))
})

test_that("sparse algebra is replayed, mapped, and analysed once", {
  set.seed(7)
  systems <- lapply(example_systems()[c("definite", "by_rows", "upper")], sparse)
  q <- systems$definite
  f <- function(p) {
    terms <- lapply(systems, function(a) tch_slogdet(a * p[1])$logabsdet + sum(solve(a * p[2], p)))
    Reduce(`+`, terms) + tch_dgmrf(p, 0, q * p[3], log = TRUE) + sum(chol(q * p[4]))
  }
  tch_empty_cache()
  compiled <- tch_compile(f)
  points <- matrix(runif(4 * 70, 1, 2), 4)
  expected <- apply(points, 1, function(p) f(f64(p))$item())
  analysed <- known_patterns$all
  tch_empty_cache()
  expect_silent(found <- apply(points, 1, function(p) compiled(f64(p))$item()))
  expect_equal(found, expected)
  expect_gte(replays_of(compiled), 2)
  expect_length(known_patterns$all, length(analysed))
  expect_lt(length(analysed), 12)
  expect_near(tch_vmap(f)(f64(points)), expected)
  solutions <- tch_vmap(function(b) solve(q, b))(f64(points))
  expect_near(solutions, t(solve(as.matrix(q), t(points))))
  objective <- tch_objective(f)
  for (k in 1:3) {
    p <- tensor(points[k, ], "float64", requires_grad = TRUE)
    expect_near(tch_grad(f(p), list(p))[[1]], objective$gr(points[k, ]), 1e-10)
  }
})

test_that("the blocks of a matrix stay apart in a sparse Hessian", {
  set.seed(8)
  block <- rep(1:24, 3)
  q <- sparse(definite_on(outer(block, block, "==")))
  scaled <- function(u) q + tch_sparse_coo_tensor(rbind(1:72, 1:72), exp(u))
  u <- f64(rnorm(72))
  for (f in c(
    function(u) tch_logdet(scaled(u)), function(u) sum(solve(scaled(u), u)^2),
    function(u) sum(solve(q, u)^3), function(u) sum(chol(scaled(u))),
    function(u) tch_dgmrf(u, 0, q, log = TRUE)
  )) {
    hessian <- tch_hessian(f, u, sparse = TRUE)
    expect_equal(hessian$nnz(), 24 * 9)
    expect_near(hessian$to_dense(), as.matrix(tch_hessian(f, u)))
  }
})
