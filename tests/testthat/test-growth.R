# Work must grow no faster than the job. These tests count the bytes that the engine allocates.

bytes_allocated <- function(code) {
  before <- .Call(C_allocated)
  code
  .Call(C_allocated) - before
}

test_that("a backward pass over the parts of a tensor is linear in their number", {
  rows_of <- list(
    function(x) sum(tch_stack(tch_unbind(x))), function(x) sum(tch_cat(tch_split(t(x), 1, 2))),
    function(x) Reduce(`+`, lapply(seq_len(nrow(x)), function(i) sum(x[i, ]^2))),
    function(x) Reduce(`+`, lapply(seq_len(nrow(x)), function(i) sum(x[c(i, 1, i), 1:9]))),
    function(x) {
      y <- x * 1
      for (i in 2:nrow(x)) y[i, ] <- y[i - 1, ] * x[i, ]
      sum(y)
    },
    function(x) {
      y <- x * 1
      for (i in 2:nrow(x)) y$select(1, i)$mul_(y$select(1, i - 1))
      sum(y)
    }
  )
  for (f in rows_of) {
    costs <- vapply(c(100, 400), function(n) {
      x <- tch_ones(n, 100, requires_grad = TRUE)
      bytes_allocated(tch_grad(sum(tch_grad(f(x^2), x, create_graph = TRUE)[[1]]), x))
    }, 0)
    expect_lt(costs[2] / costs[1], 5, label = deparse1(f))
  }
})

test_that("a matrix that a whole batch shares is not repeated", {
  set.seed(43)
  a <- tensor(crossprod(random_array(c(100, 100))) + diag(100), requires_grad = TRUE)
  b <- tch_rand(200, 100, 1, requires_grad = TRUE)
  for (code in alist(
    tch_matmul(a, b), tch_matmul(swap_last(b), a), tch_matmul(a$unsqueeze(1), b), tch_solve(a, b),
    tch_matmul(a$expand(2, 1, 100, 100), b), tch_solve_triangular(a, b, TRUE),
    tch_lstsq(a, b)$solution,
    tch_cholesky_solve(b, a), tch_solve(a, swap_last(b), left = FALSE), tch_cdist(swap_last(b), a),
    tch_cdist(a, swap_last(b)), tch_einsum("ij,bjk->bik", a, b)
  )) {
    one_for_each <- 200 * 100^2 * 4
    expect_lt(bytes_allocated(sum(eval(code))$backward()), one_for_each, label = deparse1(code))
  }
})

test_that("pending results do not keep much more memory alive than their values need", {
  skip_unless_large()
  before <- live_bytes(collect = TRUE)
  masks <- lapply(1:40, function(i) tch_full(2e6, i %% 2, "float64") * 2 > 0.5)
  expect_lt(live_bytes(collect = TRUE) - before, 40 * 2.2e6 + 2^26)
  expect_identical(vapply(masks, all, NA), 1:40 %% 2 == 1)
})

test_that("unique slices take a few passes, however long they are", {
  set.seed(44)
  x <- tch_rand(5, 3000)[c(1:5, 2, 4), ]
  x[7, 3000] <- 2
  expect_lt(bytes_allocated(result <- tch_unique(x, dim = 1)), 100 * 4 * length(x))
  rows <- unique(as.array(x))
  expect_values(result, rows[do.call(order, as.data.frame(rows)), ])
})
