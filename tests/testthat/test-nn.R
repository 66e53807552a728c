test_that("layers and losses give what PyTorch gives", {
  expect_pytorch("nn")
})

test_that("dropout keeps the mean, and follows the seed", {
  set.seed(28)
  dropped <- as.array(tch_dropout(tch_ones(1e5), 0.25))
  expect_equal(c(mean(dropped == 0), mean(dropped)), c(0.25, 1), tolerance = 0.02)
  set.seed(28)
  expect_values(tch_dropout(tch_ones(1e5), 0.25), dropped)
  expect_values(tch_dropout(tch_ones(2), training = FALSE), c(1, 1))
  expect_values(tch_dropout(tch_ones(2), 1), c(0, 0))
})

test_that("labels count from 1 and may be a factor", {
  logits <- f64(rbind(c(0, 1), c(2, 0)))
  expected <- mean(-plogis(c(1, 2), log.p = TRUE))
  expect_near(tch_cross_entropy(logits, factor(c("b", "a"))), expected)
  for (loss in list(tch_mse_loss, tch_l1_loss, tch_huber_loss)) {
    expect_fails(loss(f64(c(10, 20)), factor(c(10, 20))), "argument", "not a factor")
  }
  expect_near(tch_binary_cross_entropy_with_logits(f64(c(1, -2)), factor(c("b", "a"))), expected)
  expect_fails(tch_cross_entropy(logits, 0:1), "index", "`target` has 0.*from 1 to 2")
  expect_fails(tch_nll_loss(logits, c(1, 1.5)), "index")
})

test_that("losses need equal shapes", {
  for (loss in c(tch_mse_loss, tch_l1_loss, tch_huber_loss, tch_binary_cross_entropy_with_logits)) {
    expect_fails(loss(tch_ones(3, 1), tch_ones(3)), "shape", "`target` has shape \\{3\\}")
  }
  expect_fails(tch_cross_entropy(tch_ones(3, 2), 1:2), "shape")
})

test_that("attention and embedding say what is wrong with the user's own arguments", {
  x <- tch_ones(3, 4)
  attend <- tch_scaled_dot_product_attention
  for (mask in list(c(1L, 1L, 0L), tensor(c(1, 1, 0), "int64"), tensor(c(1, 1, 0), "uint8"))) {
    expect_fails(attend(x, x, x, mask), "dtype", "\\$to\\(\"bool\"\\)")
  }
  few <- tch_ones(1, 3, 5, 4)
  expect_fails(attend(tch_ones(1, 9, 5, 4), few, few), "shape", "\\{1,9,5,4\\}, \\{1,3,5,4\\}")
  expect_fails(attend(x, t(x), x), "shape", "`key` must have the last size")
  expect_fails(tch_embedding(0:1, x), "index", "add 1")
})
