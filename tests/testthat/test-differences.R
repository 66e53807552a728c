# What vignette("differences") offers in place of base functions.
test_that("the replacements for base functions give their values", {
  set.seed(48)
  x <- random_array(c(3, 3))
  r <- chol(base::crossprod(x))
  v <- c(0.3, -1, 2)
  tensors <- lapply(list(x = x, r = r, v = v), f64)
  for (pair in expression(
    which(x > 0) ~ tch_nonzero(c(x > 0)), which.max(x) ~ tch_argmax(c(x)),
    x / rowSums(x) ~ x / tch_sum(x, 2, keepdim = TRUE), colSums(x) ~ tch_sum(x, 1),
    x - rowMeans(x) ~ x - tch_mean(x, 2, keepdim = TRUE), colMeans(x) ~ tch_mean(x, 1),
    x - apply(x, 1, max) ~ x - tch_amax(x, 2, keepdim = TRUE),
    max.col(x, "first") ~ tch_argmax(x, 2),
    sd(v) ~ tch_std(v), cov(x) ~ tch_cov(t(x)), cor(x) ~ tch_corrcoef(t(x)), diag(x) ~ tch_diag(x),
    x * lower.tri(x) ~ tch_tril(x, -1), kronecker(x, r) ~ tch_kron(x, r),
    outer(v, v) ~ tch_outer(v, v),
    as.matrix(dist(x)) ~ tch_cdist(x, x), norm(x, "F") ~ tch_norm(x), order(v) ~ tch_argsort(v),
    backsolve(r, v) ~ tch_solve_triangular(r, v, TRUE), rank(v) ~ tch_argsort(tch_argsort(v)),
    lm.fit(x, v)$coefficients ~ tch_lstsq(x, v)$solution, plogis(x) ~ tch_sigmoid(x),
    findInterval(x, sort(v)) ~ tch_searchsorted(sort(v), x, right = TRUE) - 1L
  )) {
    found <- as.double(eval(pair[[3]], tensors))
    expect_equal(found, as.double(eval(pair[[2]])), label = deparse1(pair))
  }
})
