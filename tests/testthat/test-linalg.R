test_that("linear algebra gives what PyTorch gives", {
  expect_pytorch("linalg")
})

test_that("factors multiply back to the matrix", {
  set.seed(21)
  for (shape in list(c(70, 40), c(40, 70), c(2, 1, 5, 5), c(1, 1), c(3, 0))) {
    values <- random_array(shape)
    a <- random_layout(values)
    for (full in c(TRUE, FALSE)) {
      qr <- tch_qr(a, if (full) "complete" else "reduced")
      expect_near(tch_matmul(qr$Q, qr$R), values)
      svd <- tch_svd(a, full)
      rank <- svd$S$size(-1)
      scaled <- tch_mul(svd$U$narrow(-1, 1, rank), svd$S$unsqueeze(-2))
      expect_near(tch_matmul(scaled, svd$Vh$narrow(-2, 1, rank)), values)
      expect_true(tch_allclose(tch_matmul(swap_last(svd$U), svd$U), tch_eye(svd$U$size(-1))))
    }
  }
})

test_that("least squares agrees with lm() on a badly conditioned design", {
  fit <- lm(Employed ~ ., longley)
  found <- tch_lstsq(f64(model.matrix(fit)), longley$Employed)
  expect_near(found$solution, unname(coef(fit)), 1e-9)
  expect_near(found$residuals, deviance(fit), 1e-9)
})

test_that("a singular or non-finite matrix is a clear error", {
  singular <- tensor(matrix(1:9, 3))
  expect_fails(tch_inverse(singular), "value", "singular")
  expect_fails(tch_solve(tch_stack(list(tch_eye(3), singular)), 1:3), "value", "Matrix 2 of")
  expect_fails(tch_cholesky(-tch_eye(2)), "value", "not positive definite")
  expect_fails(tch_solve_triangular(tch_zeros(2, 2), tch_eye(2), TRUE), "value", "singular")
  expect_identical(as.double(tch_slogdet(tch_zeros(2, 2))$logabsdet), -Inf)
  for (value in c(NA, NaN, Inf)) {
    bad <- tensor(rbind(c(1, 0), c(value, 1)))
    for (f in c(tch_inverse, tch_det, tch_cholesky, tch_qr, tch_svd, tch_eigh, tch_pinv)) {
      expect_fails(f(bad), "value", "\\[2, 1\\].*finite")
    }
    expect_fails(tch_solve(tch_eye(2), bad), "value", "finite")
    expect_fails(tch_lstsq(tch_eye(2), bad), "value", "finite")
    expect_values(tch_cholesky(bad, upper = TRUE), diag(2))
  }
  expect_fails(tch_det(tch_ones(2, 3)), "shape", "square")
  expect_fails(tch_solve(tch_eye(2), tch_ones(3, 1)), "shape", "rows")
})

test_that("matrices of several blocks agree with base R", {
  set.seed(46)
  for (n in c(128, 129, 300)) {
    a <- random_array(c(n, n))
    b <- random_array(c(n, 260))
    spd <- base::crossprod(a) + diag(n)
    expect_near(tch_solve(f64(a), b), solve(a, b), 1e-9)
    expect_near(determinant(f64(a))$modulus, c(determinant(a)$modulus))
    expect_identical(determinant(f64(a))$sign, determinant(a)$sign)
    expect_near(tch_cholesky(f64(spd), TRUE), chol(spd))
    expect_near(tch_cholesky(f64(spd)), t(chol(spd)))
    expect_near(tch_solve_triangular(f64(chol(spd)), b, TRUE), backsolve(chol(spd), b))
    expect_fails(tch_cholesky(f64(`[<-`(spd, n, n, 0))), "value", paste("order", n))
    expect_fails(tch_inverse(f64(`[<-`(a, , n, 0))), "value", "singular")
  }
})

test_that("a vector is a right side", {
  r <- chol(rbind(c(4, 1), c(1, 3)))
  expect_near(tch_solve_triangular(f64(r), 1:2, TRUE), backsolve(r, 1:2))
  expect_near(tch_solve_triangular(f64(r), 1:2, TRUE, left = FALSE), forwardsolve(t(r), 1:2))
  expect_near(tch_cholesky_solve(f64(1:2), r, upper = TRUE), c(chol2inv(r) %*% 1:2))
})

test_that("stacks of small matrices agree with base R, and fail at the first bad one", {
  set.seed(46)
  each <- function(stack, f) unname(t(apply(stack, 1, function(x) c(f(x)))))
  for (n in c(2:5, 16)) {
    a <- random_array(c(30, n, n))
    squares <- array(each(a, function(x) crossprod(x) + diag(n)), dim(a))
    x <- random_layout(a)
    expect_near(tch_inverse(x), array(each(a, solve), dim(a)), 1e-9)
    expect_near(tch_det(x), apply(a, 1, det), 1e-10)
    roots <- tch_cholesky(random_layout(squares), upper = TRUE)
    expect_near(roots, array(each(squares, chol), dim(a)), 1e-10)
    expect_near(tch_cholesky(f64(squares)), as.array(roots$transpose(2, 3)), 1e-10)
    expect_near(tch_matmul(roots, tch_solve_triangular(roots, x, TRUE)), a, 1e-9)
    a[c(7, 9), , n] <- a[c(7, 9), , 1]
    squares[c(8, 9), n, n] <- -1
    expect_fails(tch_inverse(f64(a)), "value", "Matrix 7 of the stack is singular")
    expect_fails(tch_cholesky(f64(squares)), "value", "Matrix 8 of the stack")
  }
})

test_that("overflow and underflow inside a decomposition give the right value, or an error", {
  expect_fails(chol(f64(rbind(c(1e-300, 0, 1e200), c(0, 1, 0), c(1e200, 0, 1)))), "value", "minor")
  expect_values(tch_slogdet(f64(diag(c(1, 5e-324))))$sign, 1)
  expect_equal(tch_det(f64(diag(c(1e300, 1.5e-323))))$item() / (1e300 * 1.5e-323), 1)
  expect_fails(tch_pinv(f64(matrix(1e308, 2, 2))), "value", "Scale")
})
