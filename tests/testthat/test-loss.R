test_that("losses match PyTorch", {
  expect_pytorch("loss")
})

test_that("the binary cross entropy takes only probabilities, compiled or not", {
  for (wrong in c(-0.1, 1.1, NA)) {
    expect_fails(tch_binary_cross_entropy(tensor(c(0.5, wrong)), 0:1), "value", "with_logits")
    expect_fails(tch_binary_cross_entropy(tensor(c(0.5, 0.5)), c(1, wrong)), "value", "`target`")
  }
  expect_near(tch_binary_cross_entropy(f64(c(0.2, 0.6)), factor(c("a", "b"))), -log(0.48) / 2)
  f <- tch_compile(function(p) tch_binary_cross_entropy(p, c(0, 1)), strict = TRUE)
  for (i in 1:4) f(tensor(c(0.1, 0.2) * i))
  expect_gt(replays_of(f), 0)
  expect_fails(f(tensor(c(0.5, 2))), "value")
})

test_that("losses need equal shapes, and replay with their gradients", {
  for (f in c(tch_binary_cross_entropy, tch_kl_div, tch_smooth_l1_loss)) {
    expect_fails(f(tch_rand(3, 1), tch_rand(3)), "shape")
    expect_as_plain(replays = 2, {
      g <- compile(function(x, y) tch_grad(f(exp(tch_logsigmoid(x)), y), x))
      times(4, g(tch_randn(5, requires_grad = TRUE), tch_rand(5)))
    })
  }
})

test_that("targets that leave a loss without a minimum are refused, also by a plan", {
  x <- tch_ones(2)
  loss <- tch_compile(function(target) tch_binary_cross_entropy_with_logits(x, target))
  for (i in 1:4) expect_near(loss(tensor(c(0, 1))), mean(log1p(exp(c(1, -1)))), 1e-6)
  for (target in list(c(1, 2), c(-1, 1), c(0, -100), c(0, NA))) {
    expect_fails(loss(tensor(target)), "value", "from 0 to 1")
  }
  expect_fails(tch_cross_entropy(tch_ones(1, 2), cbind(-100, 1)), "value", "negative")
})

test_that("the CTC loss is a sum over all the paths that spell the target", {
  set.seed(1)
  log_probs <- random_array(c(4, 3))
  paths <- as.matrix(expand.grid(rep(list(0:2), 4)))
  spelt <- apply(paths, 1, function(path) toString(Filter(identity, rle(path)$values)))
  chances <- apply(paths, 1, function(path) exp(sum(log_probs[cbind(1:4, path + 1)])))
  for (target in list(1, 2:1, c(1, 1), c(1, 2, 2), c(2, 2, 2))) {
    loss <- function(x) tch_ctc_loss(x, target, 4, length(target), reduction = "sum")
    expect_near(loss(f64(log_probs)), -log(sum(chances[spelt == toString(target)])))
    if (length(target) < 3) expect_true(tch_gradcheck(loss, f64(log_probs)))
  }
  expect_fails(tch_hessian(function(x) tch_ctc_loss(x, 1, 4, 1), f64(log_probs)), "gradient", "ctc")
})

test_that("the CTC loss checks its labels and lengths", {
  x <- tch_zeros(4, 2, 3)
  expect_fails(tch_ctc_loss(x, c(1, 3), c(4, 4), c(1, 1)), "index", "label 3.*from 0 to 2")
  expect_fails(tch_ctc_loss(x, c(1, 0), c(4, 4), c(1, 1)), "index", "`blank`")
  expect_fails(tch_ctc_loss(x, c(1, 1), c(4, 4), c(1, 1), blank = 3), "index", "`blank` is 3")
  expect_fails(tch_ctc_loss(x, c(1, 1), c(4, 5), c(1, 1)), "value", "2 of `input_lengths` is 5")
  expect_fails(tch_ctc_loss(x, cbind(1:2), c(4, 4), c(2, 1)), "value", "`target_lengths` is 2")
  expect_fails(tch_ctc_loss(x, c(1, 1, 1), c(4, 4), c(1, 1)), "shape", "add up to 2")
  expect_fails(tch_ctc_loss(x, c(1, 1), 4, c(1, 1)), "shape", "one number for each")
  expect_error(tch_ctc_loss(x, c(1, 1.5), c(4, 4), c(1, 1)), "`targets`", class = "ctensor_error")
  expect_fails(tch_poisson_nll_loss(x, 1:3), "shape", "`target`")
})
