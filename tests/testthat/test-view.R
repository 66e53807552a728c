test_that("views give what PyTorch gives", {
  expect_pytorch("view")
})

random_view <- function(x) {
  shape <- x$shape
  dim <- sample(length(shape), 1)
  at <- sample(shape[dim], 1)
  switch(sample(if (length(shape) > 1) 7 else 4, 1),
    call("tch_narrow", quote(x), dim, at, sample(shape[dim] - at + 1, 1)),
    call("tch_unsqueeze", quote(x), dim),
    call("tch_view", quote(x), if (length(x) %% 2 == 0) c(2, -1) else -1),
    call("tch_unfold", quote(x), dim, at, at),
    call("tch_permute", quote(x), sample(length(shape))),
    call("tch_select", quote(x), dim, at),
    call("tch_diagonal", quote(x), 0, dim, dim %% length(shape) + 1)
  )
}

test_that("a write through any chain of views reaches just those elements of the original", {
  set.seed(17)
  for (i in 1:300) {
    values <- array(as.double(1:144), sample(c(4, 6, 6)))
    original <- random_layout(values)
    views <- list(original)
    for (step in 1:4) {
      x <- views[[step]]
      views[[step + 1]] <- tryCatch(eval(random_view(x)), ctensor_error_shape = function(error) x)
    }
    before <- lapply(views, as.array)
    copy <- if (i %% 2 == 0) original$clone()
    target <- sample(5, 1)
    views[[target]]$mul_(-1)
    expected <- lapply(before, function(x) x * ifelse(x %in% before[[target]], -1, 1))
    expect_identical(lapply(views, as.array), expected)
    if (!is.null(copy)) expect_values(copy, values)
  }
})

test_that("memory order cannot be seen", {
  x <- tensor(matrix(1:6, 2))
  row <- x$select(1, 2)
  expect_identical(c(row$stride(), row$storage_offset(), x$t()$stride()), c(1L, 3L, 1L, 3L))
  expect_identical(c(x$is_contiguous(), x$t()$is_contiguous()), c(TRUE, FALSE))
  flat <- x$view(-1)
  expect_values(flat, c(1L, 3L, 5L, 2L, 4L, 6L))
  flat$add_(10L)
  expect_values(row, c(12L, 14L, 16L))
  expect_fails(x$t()$view(-1), "shape", "reshape")
})

test_that("reshape, flatten, contiguous and to never alias", {
  x <- tch_ones(2, 3)
  for (y in list(x$reshape(2, 3), x$flatten(), x$contiguous(), x$to("float32"))) y$zero_()
  expect_values(x, matrix(1, 2, 3))
})

test_that("a view outlives its original's variable, and follows a pending original", {
  row <- (tch_ones(200, 200) * 2)$select(1, 1)
  gc()
  expect_values(row$add_(1), rep(3, 200))
})

test_that("overlapping operands give the right answer or an error", {
  for (n in c(4, 200)) {
    values <- matrix(as.double(seq_len(n * n)), n)
    x <- f64(values)
    expect_values(x$add_(x$t()), values + t(values))
    x <- f64(values)
    expect_values(x$copy_(x$t()), t(values))
    x <- f64(c(values))
    x$narrow(1, 2, n * n - 1)$sub_(x$narrow(1, 1, n * n - 1))
    expect_values(x, rep(1, n * n))
    x <- f64(values)
    expect_values(x$sub_(x$select(1, 1)), sweep(values, 2, values[1, ]))
    x <- f64(values)
    expect_values(x$index_put_(list(n:1), x), values[n:1, ])
  }
  expect_fails(tch_ones(3)$expand(2, 3)$add_(1), "argument", "same element")
  expect_fails(tch_ones(4)$unfold(1, 2, 1)$zero_(), "argument", "same element")
})

test_that("bounds are checked", {
  x <- tch_ones(2, 3)
  expect_fails(x$as_strided(c(2, 3), c(3, 1), 1), "index", "element 7")
  expect_fails(x$as_strided(2, -1, 3), "index")
  expect_fails(x$as_strided(c(2^26, 2), c(2^52, 2^52)), "index")
  expect_fails(x$select(1, 0), "index", "count from 1")
  expect_fails(x$narrow(2, 3, 2), "index")
  expect_fails(x$view(4, -1), "shape")
  expect_fails(x$expand(4, 3), "shape")
  expect_fails(x$permute(1, 1), "index")
})
