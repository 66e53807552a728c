test_that("joins and rearrangements give what PyTorch gives", {
  expect_pytorch("join")
})

test_that("R values join as they would beside the tensors in an operator", {
  expect_values(tch_cat(list(f64(1), c(0.1, NA))), c(1, 0.1, NA), "float64")
  expect_values(tch_stack(list(1:2, 3:4), 2), matrix(1:4, 2))
})

test_that("results do not alias their input", {
  x <- tensor(matrix(1:4, 2))
  results <- list(
    tch_cat(list(x)), x$tile(1), x$flip(integer()), x$roll(0), x$pad(c(0, 0)), x$diag(),
    x$repeat_interleave(1), tch_einsum("ij", x), x$index_select(1, 1:2), x$masked_select(TRUE)
  )
  for (result in results) result$zero_()
  expect_values(x, matrix(1:4, 2))
})

test_that("shapes that do not fit are errors", {
  x <- tch_ones(2, 3)
  expect_fails(tch_cat(list(x, t(x))), "shape", "Tensor 2")
  expect_fails(tch_cat(x), "argument", "list")
  expect_fails(tch_stack(list(x, t(x))), "shape")
  expect_fails(tch_pad(x, c(3, 0), "reflect"), "shape")
  expect_fails(tch_tile(x, -1), "shape")
})

test_that("an empty vector keeps its place in the graph", {
  empty <- tch_zeros(0, requires_grad = TRUE)
  expect_values(tch_grad(sum(tch_cat(list(empty, tch_ones(2, 2)))), empty)[[1]], numeric())
})
