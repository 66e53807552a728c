attend_seeded <- function(query, key, value, ...) {
  set.seed(7)
  tch_scaled_dot_product_attention(query, key, value, ..., dropout_p = 0.3)
}

test_that("attention drops weights independently, and scales the others", {
  set.seed(1)
  query <- f64(random_array(c(3, 70, 4)))
  key <- f64(random_array(c(3, 101, 4)))
  # With the identity for values, the result is the weights.
  found <- as.array(attend_seeded(query, key, f64(diag(101))))
  weights <- as.array(tch_softmax(tch_matmul(query, key$transpose(2, 3)) / 2, 3))
  is_kept <- found != 0
  expect_equal(found, weights * is_kept / 0.7)
  expect_equal(mean(is_kept), 0.7, tolerance = 0.02)
  for (along in 1:3) expect_identical(anyDuplicated(is_kept, MARGIN = along), 0L)
  narrow <- attend_seeded(query$float(), key$float(), tch_eye(101))
  expect_identical(as.array(narrow) != 0, is_kept)
  expect_values(sum(tch_scaled_dot_product_attention(query, key, key, dropout_p = 1)^2), 0)
})

test_that("the tiles and the whole matrix drop the same weights, forward and backward", {
  set.seed(2)
  for (sizes in list(c(1, 130), c(21, 5), c(83, 197))) {
    shapes <- list(c(2, 2, sizes[1], 3), c(2, 1, sizes[2], 3), c(sizes[2], 5))
    x <- lapply(shapes, function(shape) f64(random_array(shape))$requires_grad_())
    mask <- f64(random_array(sizes))
    for (is_causal in c(FALSE, TRUE)) {
      # A mask that requires grad takes the whole matrix.
      found <- lapply(list(mask, mask$clone()$requires_grad_()), function(mask) {
        y <- attend_seeded(x[[1]], x[[2]], x[[3]], mask, is_causal = is_causal)
        lapply(c(list(y), tch_grad(sum(sin(y)), x)), as.array)
      })
      expect_equal(found[[1]], found[[2]], tolerance = 1e-10)
    }
  }
  x <- lapply(list(c(2, 3, 2), c(5, 2), c(5, 2)), function(shape) f64(random_array(shape)))
  expect_true(do.call(tch_gradcheck, c(attend_seeded, x, order = 2)))
})

test_that("a compiled step of attention draws a new mask at each call", {
  x <- tch_randn(2, 20, 4, requires_grad = TRUE)
  step <- function(x) {
    tch_grad(sum(tch_scaled_dot_product_attention(x, x, x, dropout_p = 0.5)^2), x)[[1]]
  }
  run <- function(f) {
    set.seed(3)
    lapply(1:5, function(i) as.array(f(x)))
  }
  expect_no_message(found <- run(tch_compile(step)))
  expect_identical(found, run(step))
  expect_identical(anyDuplicated(found), 0L)
})

test_that("attention with dropout keeps no matrix of scores", {
  skip_if(test_device != "cpu")
  x <- tch_randn(1500, 4, requires_grad = TRUE)
  before <- live_bytes(collect = TRUE)
  y <- tch_scaled_dot_product_attention(x, x, x, dropout_p = 0.1)
  expect_lt(live_bytes() - before, 1500^2 / 4)
})
