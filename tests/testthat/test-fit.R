test_that("a fit is the loop that one would write by hand", {
  x <- as.matrix(iris[1:4])
  for (compile in c(TRUE, FALSE)) {
    set.seed(1)
    model <- small_network()$double()
    by_hand <- model$clone()
    set.seed(2)
    expect_silent(fit <- fit_iris(model, tch_cross_entropy, tch_sgd, 4, 40,
      lr = 0.1, metrics = list("accuracy", top = function(output, target) mean(output)),
      compile = compile
    ))
    set.seed(2)
    optimizer <- tch_sgd(by_hand$parameters, lr = 0.1)
    history <- t(sapply(1:4, function(epoch) {
      rowSums(sapply(split(sample.int(150), (0:149) %/% 40), function(rows) {
        optimizer$zero_grad()
        output <- by_hand(f64(x[rows, ]))
        loss <- tch_cross_entropy(output, iris$Species[rows])
        loss$backward()
        optimizer$step()
        output <- as.array(output)
        hits <- max.col(output, "first") == as.integer(iris$Species[rows])
        c(loss = loss$item(), accuracy = mean(hits), top = mean(output)) * length(rows) / 150
      }))
    }))
    expect_equal(fit$history, data.frame(epoch = 1:4, history), tolerance = 1e-10)
    expect_equal(values_of(model), values_of(by_hand), tolerance = 1e-10)
  }
})

test_that("nearly all steps are replayed", {
  calls <- capture_messages(fit_iris(loss = function(output, target) {
    message("called")
    tch_cross_entropy(output, target)
  }, batch_size = 10, validation = 0.2, metrics = "accuracy", task = "multiclass"))
  # Each of the ten validations also calls it on its first batch, and on all.
  expect_lt(length(calls) - 2 * 10, 10)
})

test_that("data frames, factors and vectors give the coefficients of lm() and glm()", {
  set.seed(3)
  data <- data.frame(a = rnorm(60), g = sample(c("u", "v", "w"), 60, TRUE), b = runif(60) < 0.5)
  y <- data$a + (data$g == "v") + rnorm(60)
  train <- function(x, y, loss, size = 5) {
    model <- placed(nn_linear(size, 1), "float64")
    nn_fit(model, x, y, loss, tch_sgd, 300, 60, lr = 0.3, momentum = 0.9, verbose = FALSE)
  }
  fit <- train(data, y, nn_mse_loss())
  new <- data.frame(other = "z", b = TRUE, g = factor(c("w", "u"), c("w", "u")), a = 1:2)
  expect_equal(c(predict(fit, new)), unname(predict(lm(y ~ ., data), new)), tolerance = 1e-5)
  expect_fails(predict(fit, new[-2]), "argument", "column `b`")
  expect_fails(predict(fit, transform(new, g = "x")), "value", "\"x\" at 1")
  class <- factor(ifelse(y > 0, "high", "low"))
  fit <- train(data$a, class, tch_binary_cross_entropy_with_logits, 1)
  p <- unname(fitted(glm(class ~ data$a, family = "binomial")))
  expect_equal(predict(fit, data$a, "prob"), cbind(high = 1 - p, low = p), tolerance = 1e-5)
  expect_identical(predict(fit, data$a), factor(ifelse(p > 0.5, "low", "high")))
})

test_that("matrices, tensors, lists and functions of batches are the same data", {
  x <- as.matrix(iris[1:4])
  y <- iris$Species
  trained <- function(x, y, wrap = identity) {
    set.seed(4)
    train <- function(...) nn_fit(wrap(small_network()), x, y, tch_cross_entropy, tch_adam, 2, ...)
    fit <- if (is.null(y)) train(verbose = FALSE) else train(50, shuffle = FALSE, verbose = FALSE)
    list(fit$history, unname(values_of(fit$model)))
  }
  expected <- trained(iris[1:4], y)
  expect_identical(trained(f64(x), tensor(y)), expected)
  expect_identical(trained(x, as.character(y)), expected)
  read <- function(i) if (i <= 3) list(x[1:50 + 50 * (i - 1), ], y[1:50 + 50 * (i - 1)])
  expect_identical(trained(read, NULL), expected)
  joined <- nn_module(
    initialize = function(inner) self$inner <- inner,
    forward = function(a, b) self$inner(tch_cat(list(a, b$flatten(2)), 2))
  )
  inputs <- list(b = array(x[, 3:4], c(150, 1, 2)), a = x[, 1:2])
  expect_identical(trained(inputs, y, joined), expected)
})

test_that("validation is in eval mode, and early stopping goes back to the best epoch", {
  set.seed(5)
  wrong <- list(iris[1:4], rev(iris$Species))
  fit <- fit_iris(loss = tch_cross_entropy, lr = 0.01, validation = wrong, patience = 3)
  best <- which.min(fit$history$val_loss)
  expect_identical(nrow(fit$history), best + 3L)
  p <- predict(fit, iris, "prob", batch_size = 7)
  loss <- mean(-log(p[cbind(1:150, wrong[[2]])]))
  expect_equal(loss, fit$history$val_loss[best], tolerance = 1e-5)
  expect_identical(predict(fit, iris), factor(colnames(p)[max.col(p)], colnames(p)))
  expect_output(print(fit), paste("stopped early.*best epoch,", best))
  fit$model$train()[[2]]$eval()
  predict(fit, iris)
  expect_identical(c(fit$model$training, fit$model[[2]]$training), c(TRUE, FALSE))
  withr::local_pdf(NULL)
  plot(fit, main = "Iris")
  expect_equal(graphics::par("usr")[1:2], grDevices::extendrange(fit$history$epoch, f = 0.04))
})

test_that("held-out cases are not trained on", {
  counter <- nn_module(
    initialize = function() {
      self$seen <- nn_buffer(tch_zeros(2, 21))
      self$w <- nn_parameter(1)
    },
    forward = function(x) {
      self$seen$select(1, 2 - self$training)$add_(x$sum(1))
      x$sum(2) * self$w
    }
  )
  fit <- nn_fit(placed(counter()), diag(21), numeric(21), tch_mse_loss,
    epochs = 5, batch_size = 4, validation = 0.2, verbose = FALSE
  )
  seen <- as.array(fit$model$seen)
  expect_identical(sort(seen[1, ]), rep(c(0, 5), c(4, 17)))
  expect_identical(seen[2, ], 5 - seen[1, ])
})

resumable <- function(epochs, loss = tch_cross_entropy, ...) {
  set.seed(6)
  fit_iris(
    loss = loss, epochs = epochs, lr = 0.01, validation = 0.2, patience = 9,
    metrics = list("accuracy", top = function(output, target) max(output)),
    schedule = function(optimizer) lr_step(optimizer, 2, 0.5), ...
  )
}

outcome_of <- function(fit) list(fit$history, values_of(fit$model), fit$optimizer$lr)

test_that("a saved fit resumes to identical results, and leaves the random stream alone", {
  expected <- outcome_of(resumable(5))
  expect_equal(expected[[3]], 0.0025)
  fit <- unserialize(serialize(resumable(3), NULL))
  set.seed(7)
  before <- .Random.seed
  expect_identical(outcome_of(fit_iris(fit, epochs = 2)), expected)
  expect_identical(.Random.seed, before)
  expect_fails(fit_iris(fit, lr = 1), "argument", "Leave `lr` out")
  expect_fails(nn_fit(fit, iris[1:9, 1:4], iris$Species[1:9]), "shape", "150 cases")
})

test_that("an interrupt returns a fit that resumes as if there had been none", {
  skip_on_os("windows")
  expected <- outcome_of(resumable(3))
  # In training, in its last batch, and in validation.
  for (at in c(7, 9, 10)) {
    calls <- 0
    loss <- function(output, target) {
      if ((calls <<- calls + 1) == at) {
        tools::pskill(Sys.getpid(), tools::SIGINT)
        Sys.sleep(0.01)
      }
      tch_cross_entropy(output, target)
    }
    expect_message(fit <- resumable(3, loss, compile = FALSE, task = "multiclass"), "Interrupted")
    expect_identical(nrow(fit$history), 1L)
    fit$loss <- "tch_cross_entropy"
    fit <- unserialize(serialize(fit, NULL))
    expect_identical(outcome_of(fit_iris(fit, epochs = 2)), expected)
  }
})

test_that("the stored sample, which was interrupted, resumes to its recorded results", {
  skip_if(test_device != "cpu")
  sample <- readRDS(test_path("fixtures", "fit-1.rds"))
  expect_equal(predict(sample$fit, iris[c(1, 51, 101), ], "prob"), sample$before)
  expect_equal(outcome_of(fit_iris(sample$fit, epochs = 3)), sample$after)
})

test_that("a plateau schedule gets the loss, and L-BFGS its closure", {
  set.seed(8)
  model <- placed(nn_linear(1, 1), "float64")
  fit <- nn_fit(model, cars$speed, cars$dist, tch_mse_loss, tch_lbfgs, 8, 50,
    schedule = function(optimizer) lr_reduce_on_plateau(optimizer, patience = 1), verbose = FALSE
  )
  expected <- unname(cumsum(coef(lm(dist ~ speed, cars))))
  expect_equal(c(predict(fit, c(0, 1))), expected, tolerance = 1e-4)
  expect_lt(fit$optimizer$lr, 1)
})

test_that("workers share each batch, and give the steps of one process", {
  skip_if(test_device != "cpu")
  withr::local_envvar(R_LIBS = paste(.libPaths(), collapse = .Platform$path.sep))
  cluster <- parallel::makeCluster(2)
  withr::defer(parallel::stopCluster(cluster))
  # The weights make the loss of a batch differ from the mean of its halves.
  trained <- function(cluster) {
    set.seed(9)
    model <- nn_sequential(nn_linear(4, 8), nn_tanh(), nn_linear(8, 3))$double()
    model[[1]]$bias$requires_grad_(FALSE)
    outcome_of(fit_iris(model, nn_cross_entropy_loss(c(1, 5, 2)), tch_sgd, 2, 49,
      lr = 0.1, metrics = "accuracy", shuffle = FALSE, cluster = cluster
    ))
  }
  expect_equal(trained(cluster), trained(NULL), tolerance = 1e-10)
  counter <- nn_module(
    inherit = nn_batch_norm1d, forward = function(x) {
      assign("rows", c(get0("rows", globalenv()), nrow(x)), globalenv())
      super$forward(x)
    }
  )
  model <- nn_sequential(counter(4, momentum = 1), nn_linear(4, 3))
  fit_iris(model, tch_cross_entropy, tch_sgd, 1, 150, cluster = cluster)
  expect_identical(parallel::clusterEvalQ(cluster, rows), list(75L, 75L))
  expect_near(model[[1]]$running_mean, unname(colMeans(iris[1:4])), 1e-6)
  resting <- nn_sequential(nn_batch_norm1d(4)$eval(), nn_linear(4, 3))
  fit_iris(resting, tch_cross_entropy, tch_sgd, 1, 150, cluster = cluster)
  expect_values(resting[[1]]$running_mean, numeric(4))
  head <- tch_sgd(resting[[2]]$parameters)
  expect_fails(fit_iris(resting, tch_cross_entropy, head, cluster = cluster), "gradient", "0.bias")
  expected <- outcome_of(resumable(2, batch_size = 60, cluster = cluster))
  fit <- resumable(1, batch_size = 60, cluster = cluster)
  expect_identical(outcome_of(fit_iris(fit, epochs = 1, cluster = cluster)), expected)

  skip_on_os("windows")
  # As from a terminal, this reaches a worker, and the caller while it waits.
  caller <- Sys.getpid()
  signaller <- nn_module(inherit = nn_linear, forward = function(x) {
    if (nrow(x) == 38) tools::pskill(c(caller, Sys.getpid()), tools::SIGINT)
    Sys.sleep(0.02)
    super$forward(x)
  })
  expect_message(
    fit <- fit_iris(signaller(4, 3), tch_cross_entropy, batch_size = 75, cluster = cluster),
    "Interrupted"
  )
  expect_identical(fit$done, 1)
  expect_identical(parallel::clusterCall(cluster, identity, 3), list(3, 3))
})

test_that("bad input is refused before the model changes", {
  model <- small_network()
  before <- values_of(model)
  refused <- function(x, y, ..., cause, says) {
    expect_fails(nn_fit(model, x, y, tch_cross_entropy, ..., verbose = FALSE), cause, says)
  }
  x <- as.matrix(iris[1:4])
  y <- iris$Species
  refused(x, y[-1], cause = "shape", says = "150, 149")
  refused(replace(x, 9, NA), y, cause = "value", says = "`x` has `NA`")
  refused(replace(x, 9, 1e300), y, cause = "value", says = "Use float64")
  refused(x, replace(y, 9, NA), cause = "value", says = "`y` has NA at 9")
  refused(x, NULL, cause = "argument", says = "Give `x` and `y`")
  refused(x, y, validation = list(x, rep("rose", 150)), cause = "value", says = "rose")
  refused(x, y, validation = 1, cause = "argument", says = "both sides")
  refused(x, y, metrics = list(sum), cause = "argument", says = "names")
  refused(x, y, epoch_count = 3, cause = "argument", says = "epoch_count")
  refused(x, y, tch_sgd(small_network()$parameters), cause = "argument", says = "none of the")
  refused(function(i) NULL, NULL, cause = "value", says = "none")
  expect_identical(values_of(model), before)
})

test_that("progress is a line for each epoch, and a loss that overflows ends training", {
  set.seed(10)
  model <- placed(nn_linear(1, 1))
  expect_message(nn_fit(model, cars$speed, cars$dist, tch_mse_loss, epochs = 1), "^Epoch 1: loss")
  expect_warning(
    fit <- nn_fit(model, cars$speed, cars$dist, tch_mse_loss, tch_sgd, 50, lr = 9, verbose = FALSE),
    "not finite"
  )
  expect_lt(nrow(fit$history), 50)
})

test_that("a half-precision model gets labels and positions that it could not hold itself", {
  ids <- c(2049, 2051, 257, 3)
  for (dtype in c("float16", "bfloat16")) {
    for (given in list(ids, tensor(ids))) {
      set.seed(1)
      model <- nn_sequential(nn_embedding(2052, 2), nn_flatten(), nn_linear(2, 2052))$to(dtype)
      same <- model$clone()
      fit_once <- function(model, x, y) {
        nn_fit(model, x, y, tch_cross_entropy, tch_sgd, 1,
          lr = 0.5, shuffle = FALSE, verbose = FALSE
        )
      }
      fit_once(model, given, given)
      fit_once(same, as.integer(ids), as.integer(ids))
      expect_identical(lapply(model$parameters, as.array), lapply(same$parameters, as.array))
    }
  }
})

test_that("integers stand for the doubles of training, and a probability is in its range", {
  model <- nn_linear(1, 1)
  fit <- nn_fit(model, c(1, 2, 3), c(0, 1, 1), tch_mse_loss, epochs = 1, verbose = FALSE)
  expect_identical(predict(fit, 1:3), predict(fit, c(1, 2, 3)))
  nn_init_ones_(model$weight)
  nn_init_zeros_(model$bias)
  fit <- nn_fit(model, 1:3 / 4, c(0, 1, 1), tch_binary_cross_entropy, epochs = 1, verbose = FALSE)
  expect_fails(predict(fit, 9, "prob"), "value", "no probability")
})

test_that("one case gets one prediction, and labels that do not exclude get their own", {
  net <- nn_module(
    initialize = function() self$layer <- nn_linear(4, 3),
    forward = function(x) self$layer(x[, 1:4])
  )
  train <- function(...) nn_fit(..., epochs = 1, verbose = FALSE)
  fit <- train(net(), iris[1:4], iris$Species, tch_cross_entropy)
  all <- predict(fit, iris[1:3, ], "prob")
  expect_equal(predict(fit, iris[1:3, ], "prob", batch_size = 1), all, tolerance = 1e-6)
  expect_length(predict(fit, iris[1, ]), 1)
  fit <- train(net(), iris[1:4], iris[1:3] > 3, tch_binary_cross_entropy_with_logits)
  expect_equal(predict(fit, iris, "prob"), plogis(predict(fit, iris)), tolerance = 1e-6)
  expect_fails(train(nn_linear(1, 1), c(1, 2), gl(2, 1), tch_cross_entropy), "shape", "each class")
  expect_fails(train(net(), iris[1:4], iris[1:3], nn_mse_loss), "argument", "Call it")
})
