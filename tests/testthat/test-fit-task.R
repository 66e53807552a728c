# A model whose output is `finish` of its input, so that a test chooses the outputs.
passing <- function(finish = identity) {
  placed(dtype = "float64", nn_module(
    initialize = function() self$shift <- nn_parameter(0),
    forward = function(x) finish(x + self$shift)
  )())
}

evaluated <- function(x, y, loss, ..., finish = identity, batch_size = 4) {
  nn_fit(passing(finish), x, y, loss, tch_sgd, 1, batch_size,
    lr = 0, validation = list(x, y), ..., verbose = FALSE
  )
}

accuracy_of <- function(...) {
  history <- evaluated(..., metrics = "accuracy")$history
  expect_identical(history$accuracy, history$val_accuracy)
  history$accuracy
}

own <- function(loss) function(output, target) loss(output, target)
logistic <- tch_binary_cross_entropy_with_logits
softmax <- function(x) exp(x) / rowSums(exp(x))

test_that("binary accuracy counts each target, whatever the shape and the model's last step", {
  set.seed(1)
  for (shape in list(c(9, 1), c(9, 3), c(9, 1, 2, 2), c(9, 2, 3))) {
    x <- array(rnorm(prod(shape)), shape)
    y <- array(runif(x) < 0.5, shape)
    right <- mean((x > 0) == y)
    expect_identical(accuracy_of(x, x < 0, logistic), 0)
    expect_equal(accuracy_of(x, drop(y), nn_bce_with_logits_loss()), right)
    expect_equal(accuracy_of(x, y, tch_binary_cross_entropy, finish = tch_sigmoid), right)
    for (finish in c(identity, tch_sigmoid, function(x) 1 / (1 + exp(-x)))) {
      fit <- evaluated(x, y, own(tch_mse_loss), task = "multilabel", finish = finish,
        metrics = "accuracy"
      )
      expect_equal(fit$history$accuracy, right)
      expect_equal(predict(fit, x, "prob"), plogis(x))
      expect_identical(predict(fit, x, "class"), (x > 0) + 0L)
    }
  }
})

test_that("logits that look like probabilities are logits, and doubt is an error", {
  x <- cbind(c(0.1, 0.2, 0.9), c(0.9, 0.8, 0.1))
  fit <- evaluated(x, x > 0, own(logistic), task = "multilabel", metrics = "accuracy")
  expect_identical(fit$history$accuracy, 1)
  fit$model$requires_grad_(FALSE)
  expect_equal(predict(fit, x, "prob"), plogis(x))
  expect_false(fit$model$shift$requires_grad)
  for (loss in c(tch_cross_entropy, own(tch_cross_entropy))) {
    fit <- evaluated(x, c(1, 1, 2), loss, task = "multiclass")
    expect_equal(predict(fit, x, "prob"), softmax(x))
  }
  for (finish in c(tanh, tch_logsigmoid)) {
    fit <- evaluated(x, x > 0, own(tch_mse_loss), task = "binary", finish = finish)
    expect_fails(predict(fit, x, "prob"), "unsupported", "logits or probabilities")
  }
})

test_that("a softmax is taken once, by the model or by predict()", {
  set.seed(2)
  x <- matrix(rnorm(18), 6)
  by_log <- function(output, target) tch_nll_loss(log(output), target)
  cases <- list(
    list(identity, tch_cross_entropy), list(nn_softmax(2), tch_cross_entropy),
    list(nn_log_softmax(2), nn_nll_loss()), list(nn_softmax(2), by_log),
    list(function(x) exp(x) / exp(x)$sum(2, TRUE), by_log)
  )
  for (case in cases) {
    fit <- evaluated(x, rep(1:3, 2), case[[2]], finish = case[[1]], task = "multiclass")
    expect_equal(predict(fit, x, "prob"), softmax(x))
    expect_equal(predict(fit, x[1, , drop = FALSE], "prob"), softmax(x)[1, , drop = FALSE])
    expect_identical(predict(fit, x, "class"), max.col(x))
  }
})

test_that("padding and class weights give the figures of the whole set, at any batch size", {
  set.seed(3)
  for (round in 1:4) {
    x <- array(rnorm(11 * 3 * 2), c(11, 3, 2))
    y <- matrix(sample(3, 22, TRUE), 11)
    ignored <- c(-100, 0)[round %% 2 + 1]
    y[c(1:4, 12:15, sample(22, 3))] <- ignored
    at <- which(y > 0, arr.ind = TRUE)
    logs <- t(apply(at, 1, function(k) log(softmax(rbind(x[k[1], , k[2]])))))
    losses <- -logs[cbind(seq_len(nrow(at)), y[at])]
    weight <- c(1, 8, 0.5)
    figures <- function(loss, ...) {
      unlist(evaluated(x, y, loss, ..., batch_size = round + 1, shuffle = FALSE)$history[-1])
    }
    expected <- c(weighted.mean(losses, weight[y[at]]), mean(max.col(logs) == y[at]))
    loss <- placed(nn_cross_entropy_loss(weight, ignored))
    expect_equal(unname(figures(loss, metrics = "accuracy")), rep(expected, 2))
    total <- figures(nn_cross_entropy_loss(NULL, ignored, "sum"))
    expect_equal(unname(total), rep(sum(losses), 2))
  }
})

test_that("a user's metric and validation loss see all cases at once", {
  set.seed(4)
  x <- rnorm(23) * 1:23
  y <- rnorm(23)
  rmse <- function(output, target) sqrt(mean((output - target)^2))
  in_r <- function(output, target) cor(as.numeric(output), as.numeric(target))
  history <- evaluated(x, y, rmse, metrics = list(rmse = rmse, r = in_r))$history
  expect_equal(c(history$rmse, history$val_rmse, history$val_loss), rep(rmse(x, y), 3))
  expect_equal(c(history$r, history$val_r), rep(cor(x, y), 2))
  # This loss reads what the last batch has left behind.
  left <- NULL
  leaving <- function(reduce) {
    evaluated(x, y, function(output, target) reduce((output - target)^2 + left),
      finish = function(x) {
        left <<- x^2
        x
      }, compile = FALSE
    )$history$val_loss
  }
  expect_equal(leaving(mean), mean((x - y)^2 + x^2))
  expect_equal(leaving(sum), sum((x - y)^2 + x^2))
  expect_equal(leaving(function(x) sqrt(mean(x))), sqrt(mean((x - y)^2 + x^2)))
})

test_that("batches of several shapes are joined by position, where the function allows it", {
  read <- function(i) if (i <= 2) list(matrix(i + 0, 2, i + 1), matrix(0, 2, i + 1))
  figure <- function(loss, ...) {
    fit <- nn_fit(passing(), read, NULL, loss, lr = 0, epochs = 1, validation = read, ...,
      verbose = FALSE
    )
    fit$history$val_loss
  }
  expect_equal(figure(tch_l1_loss), (4 * 1 + 6 * 2) / 10)
  expect_equal(figure(own(tch_l1_loss)), (4 * 1 + 6 * 2) / 10)
  rmse <- function(output, target) sqrt(mean((output - target)^2))
  expect_equal(figure(rmse, metrics = list(rmse = rmse)), sqrt((4 * 1 + 6 * 4) / 10))
  squared <- function(output, target) sum(output - target)^2 / ncol(output)
  expect_fails(figure(squared), "unsupported", "no mean or sum over cases")
  by_case <- function(output, target) mean(tch_sum(output - target, 2))
  expect_equal(figure(by_case), (2 * 1 + 3 * 2) / 2)
  expect_fails(figure(tch_l1_loss, metrics = list(total = by_case)), "shape", "Pad them")
  expect_fails(figure(tch_l1_loss, shuffle = TRUE), "argument", "Leave `shuffle` out")
  expect_fails(figure(tch_l1_loss, batch_size = 2), "argument", "Leave `batch_size` out")
})

test_that("without a task of classes, accuracy and classes are errors", {
  x <- cbind(c(1, -1, 2), c(0, 3, 1))
  expect_fails(accuracy_of(x, x, tch_mse_loss), "argument", "regression")
  expect_fails(predict(evaluated(x, x, nn_l1_loss()), x, "class"), "argument", "regression")
  expect_fails(accuracy_of(x, c(1, 2, 1), own(tch_cross_entropy)), "argument", "Give `task`")
  fit <- evaluated(x, c("a", "b", "a"), own(tch_cross_entropy))
  expect_fails(predict(fit, x), "argument", "fit\\$task")
  fit$task <- "multiclass"
  expect_identical(predict(fit, x), factor(c("a", "b", "a")))
  expect_fails(evaluated(x, x, tch_mse_loss, task = "binary"), "argument", "\"regression\"")
  expect_fails(evaluated(x, x, own(tch_mse_loss), task = "other"), "argument", "task")
})

test_that("outputs and targets must fit the task", {
  x <- matrix(1:15 / 2, 3)
  expect_fails(evaluated(x, gl(3, 1), tch_cross_entropy), "shape", "3 levels.*5 outputs")
  expect_fails(evaluated(x[, 1], c(1, 2, 2), logistic), "value", "from 0 to 1")
  mean_output <- function(output, target) mean(output)
  expect_fails(accuracy_of(x[, 1], c(1, 2, 2), mean_output, task = "binary"), "value", "2 are")
  expect_fails(accuracy_of(x, 0:2, mean_output, task = "multiclass"), "value", "1 are")
  expect_fails(accuracy_of(x, c(0, 1, 1), mean_output, task = "binary"), "shape", "each target")
  expect_fails(accuracy_of(x, x[, 1:2], mean_output, task = "multiclass"), "shape", "second")
})
