test_that("products agree with dense ones, on either side and transposed", {
  set.seed(31)
  codes <- alist(
    x %*% right, left %*% x, t(x) %*% t(left), t(right) %*% t(x), x %*% right[, 1], left[1, ] %*% x,
    x$mv(right[, 1]), tch_matmul(left[1, ], x), crossprod(x, t(left)), tcrossprod(x, t(right)),
    x[2, ] %*% right, tch_dot(x[2, ], right[, 1]), tch_linear(x, t(right), right[1, ]),
    x %*% as.array(right), tch_mm(t(t(x)), right)
  )
  for (dtype in all_dtypes) {
    make <- function(...) tensor(abs(mostly_zero(...)) %% 4, dtype)
    width <- if (dtype %in% float_dtypes) 127 else 23
    for (code in codes) {
      expect_as_dense(code, "strided", make(9, 6), right = make(6, width), left = make(width, 9))
    }
  }
  x <- sparse(diag(2))
  expect_fails(x %*% (1:3), "shape", "2 columns.*3 rows")
  expect_values(sparse(matrix(0, 2, 0)) %*% matrix(0, 0, 3), matrix(0, 2, 3))
})

test_that("large products are right, and the same at any thread count", {
  set.seed(32)
  for (size in list(c(3, 40000), c(40000, 5), c(700, 600))) {
    a <- random_array(size) * (runif(prod(size)) < 0.6)
    for (width in c(1, 21)) {
      right <- random_array(c(size[2], width))
      left <- random_array(c(width, size[1]))
      results <- lapply(1:2, function(threads) {
        local_threads(threads)
        list(as.array(sparse(a) %*% right), as.array(left %*% sparse(a)))
      })
      expect_identical(results[[1]], results[[2]])
      expect_equal(results[[1]], list(a %*% right, left %*% a), tolerance = 1e-12)
    }
  }
})

test_that("long float32 sums do not drift", {
  n <- 2e6
  row <- sparse(matrix(0.1, 1, n), "float32")
  column <- t(row)$coalesce()
  expect_near(row$mv(tch_ones(n)), n / 10, 2e-6)
  expect_near(t(column)$mv(tch_ones(n)), n / 10, 2e-6)
  expect_near(tch_sparse_coo_tensor(rep(1, n), rep(0.1, n))$values(), n / 10, 2e-6)
})
