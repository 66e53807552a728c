skip_if_not_installed("Matrix")
skip_if(test_device != "cpu")

# The user's data, where Matrix's functions are found as after library(Matrix).
matrix_scope <- function() {
  home <- asNamespace("Matrix")
  names <- grep("^\\.__", getNamespaceExports(home), value = TRUE, invert = TRUE)
  attached <- list2env(mget(names, home, inherits = TRUE), parent = globalenv())
  # nolint start: object_name_linter.
  local(envir = new.env(parent = attached), {
    G <- sparseMatrix(c(1, 2, 4, 1, 3, 4, 2), c(1, 2, 2, 3, 3, 4, 4), x = c(3:1, 4:7) / 2)
    S <- bandSparse(4, k = 0:1, diagonals = list(4:7, c(1, 0.5, 2)), symmetric = TRUE)
    U <- diagN2U(sparseMatrix(c(1:4, 1:2), c(1:4, 2, 4), x = c(1, 1, 1, 1, 2:3), triangular = TRUE))
    D <- Diagonal(x = 1:4 / 2)
    I <- Diagonal(4)
    TT <- spMatrix(4, 4, c(3, 1, 3), c(2, 4, 2), c(1, 2, 4))
    R <- as(G, "RsparseMatrix")
    N <- sparseMatrix(c(1, 4), c(2, 4))
    P <- as(c(2L, 4L, 1L, 3L), "pMatrix")
    Z <- sparseMatrix(1:4, c(1, 2, 2, 1), x = c(1, -1, 2, 1))
    E <- Matrix(matrix(sin(1:16), 4))
    Y <- forceSymmetric(E)
    named <- `dimnames<-`(G, list(letters[1:4], letters[1:4]))
    environment()
  })
  # nolint end
}

as_matrix_function <- function(code, scope) {
  function_of("p", bquote({
    a <- p[1]
    v <- p[2:5]
    s <- matrix(p[c(6, 7, 7, 8)], 2)
    .(scope$prelude)
    .(code)
  }), scope)
}

matrix_point <- c(1.37, 0.83, 1.21, 0.34, 1.76, 2.1, 0.6, 1.3)

as_base <- function(x) if (isS4(x)) as.matrix(x) else x

# A weighted sum of all that the list `cases` gives.
total_of_cases <- function(cases, scope) {
  as_matrix_function(bquote(splice = TRUE, {
    weigh <- function(y) sum(as.vector(y) * cos(seq_len(length(y))))
    sum(..(lapply(cases, function(code) bquote(weigh(.(code))))))
  }), scope)
}

expect_as_matrix_does <- function(cases, scope) {
  f <- as_matrix_function(as.call(c(quote(list), as.list(cases))), scope)
  results <- lift_function(f)(f64(matrix_point))
  Map(cases, results, f(matrix_point), f = function(code, found, wanted) {
    expect_identical(is_sparse(found), inherits(wanted, "sparseMatrix"), label = deparse1(code))
    expect_equal(as_r_values(as_dense(found)), as_base(wanted), label = deparse1(code))
  })
}

matrix_cases <- function() parse(test_path("fixtures", "matrix-cases.txt"), keep.source = FALSE)

test_that("code on Matrix objects gives Matrix's values and names, and is as sparse", {
  expect_gte(length(matrix_cases()), 100)
  expect_as_matrix_does(matrix_cases(), matrix_scope())
})

test_that("code on Matrix objects has exact derivatives, and is replayed", {
  f <- total_of_cases(matrix_cases(), matrix_scope())
  expect_exact_objective(f, lapply(c(1, 1, 1, 1.01), `*`, matrix_point))
})

test_that("systems, determinants and factors give Matrix's results, and are replayed", {
  scope <- matrix_scope()
  # The neighbours on a grid of 9 x 8, which is too large to be made dense.
  path <- function(n) Matrix::bandSparse(n, k = c(-1, 1))
  scope$W <- 1 * (kronecker(path(9), diag(8)) + kronecker(diag(9), path(8)))
  scope$K <- Matrix::forceSymmetric(Matrix::Diagonal(72, 5) - scope$W)
  scope$prelude <- quote({
    b <- 2 + sin(1:72 * v[1])
    Q <- K / 5 + Diagonal(x = b * a / 20) # nolint: object_name_linter.
    A <- Diagonal(72) - v[3] * W * (1:72 / 150) # nolint: object_name_linter.
  })
  cases <- parse(test_path("fixtures", "factor-cases.txt"), keep.source = FALSE)
  expect_as_matrix_does(cases, scope)
  points <- lapply(c(1, 1, 1, 1.01), `*`, matrix_point)
  expect_exact_objective(total_of_cases(cases, scope), points, FALSE)
  for (code in alist(Cholesky(-a * K, LDL = FALSE), chol(-a * K), solve(0 * a * K, 1:72))) {
    f <- as_matrix_function(bquote(tryCatch(.(code), error = function(error) -a)), scope)
    expect_identical(suppressWarnings(tch_lift(f)(f64(matrix_point)))$item(), -matrix_point[1])
  }
})

test_that("an entry that is zero where a function is recorded stays in the pattern", {
  cases <- alist(
    a * G + S, sparseMatrix(1:4, 4:1, x = v) %*% G, bdiag(s, Z), Matrix(s, sparse = TRUE),
    drop0(a * G), kronecker(s, S), Diagonal(x = v) %*% S, replace(G, cbind(1, 4), a),
    bandSparse(4, k = 1, diagonals = list(v)), as(diag(v), "CsparseMatrix")
  )
  f <- total_of_cases(cases, matrix_scope())
  expect_exact_objective(f, list(0 * matrix_point, 0 * matrix_point, matrix_point), FALSE)
  slope <- tch_objective(tch_lift(f))$gr(0 * matrix_point)
  expect_equal(slope, c(differences(f, 0 * matrix_point)), tolerance = 1e-7)
})

test_that("Matrix need not be attached, and nothing large becomes dense", {
  n <- 4e4
  data <- list2env(parent = globalenv(), list(n = n, first = Matrix::bandSparse(n, k = 1)))
  f <- function_of("p", env = data, quote({
    steps <- Matrix::Diagonal(n) - p[1] * first
    q <- kronecker(Matrix::Diagonal(2, p[2]), Matrix::crossprod(steps)) / 2
    x <- sin(seq_len(2 * n) * p[1])
    sum(x * as.vector(q %*% x)) + sum(Matrix::diag(q)) + sum(cbind(q[1:3, 1:3], 1)^2)
  }))
  expect_equal(tch_lift(f)(f64(c(0.3, 2)))$item(), f(c(0.3, 2)))
})

test_that("a sparse tensor counts as a Matrix, and a sparse result is a plain sparse tensor", {
  values <- rbind(c(1, 0, 2), c(0, 0, 3))
  x <- sparse(values, "float32")
  found <- tch_lift(function(k, x) k * x + x^2)(f64(2), x)
  expect_true(is_replayable_value(found))
  expect_identical(list(found$layout, as.matrix(found)), list("sparse", 2 * values + values^2))
  f <- function(k, x) c(rowSums(k * x), apply(k * x, 2, max), x %*% rep(k, 3), exp(x[1, ] * k))
  expect_equal(as.vector(tch_lift(f)(f64(2), x)), f(2, values))
})

test_that("what depends on values is as in R, and a plan follows a new pattern", {
  scope <- matrix_scope()
  cases <- alist(
    G * (a / 0), G / (a - a), G^(a - a), a * G > 1, nnzero((a - a) * G) * a, is.na(a * G),
    as(a * G, "nMatrix") * a, new("dgCMatrix", i = 0:1, p = 0:2, x = v[1:2], Dim = c(3L, 2L)),
    colScale(a * G, v), diff(a * G), cov2cor(a * S), (a * G) %% 2
  )
  for (code in cases) {
    f <- as_matrix_function(bquote(as.matrix(.(code))), scope)
    found <- tch_lift(f)(f64(matrix_point)$requires_grad_())
    expect_equal(as_r_values(found), f(matrix_point), label = deparse1(code))
  }
  f <- total_of_cases(alist(a * G + S), scope)
  compiled <- tch_compile(tch_lift(f), strict = TRUE)
  for (round in 1:5) {
    if (round == 4) scope$G <- Matrix::t(scope$G)
    expect_equal(compiled(f64(matrix_point))$item(), f(matrix_point))
  }
  expect_gt(replays_of(compiled), 0)
})

test_that("R's errors stay R's, and what could differ from R is refused", {
  scope <- matrix_scope()
  run <- function(code) {
    guarded <- bquote(tryCatch(.(code), error = function(error) -a))
    tch_lift(as_matrix_function(guarded, scope))(f64(matrix_point)$requires_grad_())
  }
  failing <- alist(
    a * G + Z, (a * Z) %*% v, (a * G)[5, 1], sparseMatrix(1:3, 1:2, x = v), as(-s, "dpoMatrix")
  )
  for (code in failing) {
    expect_identical(run(code)$item(), -matrix_point[1], label = deparse1(code))
  }
  expect_fails(run(quote(as(s * c(1, 0, 1, 1), "triangularMatrix"))), "unsupported", "check values")
  expect_fails(run(quote(bdiag(s, s)@x)), "unsupported", "reads `@x` of a Matrix that was made")
  expect_fails(run(quote((G %*% outer(v, v))@x)), "unsupported", "as.vector")
  expect_fails(run(quote(`slot<-`(G, "x", value = v))), "unsupported", "do not fit")
  for (code in alist(lu(a * G), summary(a * G), Schur(Cholesky(a * S)))) {
    expect_fails(run(code), "unsupported", "no tensor form")
  }
})
