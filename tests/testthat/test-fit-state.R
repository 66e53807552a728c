fit_cars <- function(model, ...) {
  nn_fit(model, cars$speed / 10, cars$dist / 50, ..., verbose = FALSE)
}

test_that("with patience the model is that of the best epoch, and resumes from the last", {
  train <- function(epochs, ...) {
    set.seed(1)
    model <- placed(nn_linear(1, 1))
    for (x in model$parameters) nn_init_zeros_(x)
    fit_cars(model, tch_mse_loss, tch_adam, epochs, lr = 0.02, validation = nearer, ...)
  }
  nearer <- list(cars$speed / 10, cars$dist / 100)
  fit <- train(14, patience = 20)
  best <- which.min(fit$history$val_loss)
  expect_true(best > 1 && best < 14)
  expect_identical(values_of(fit$model), values_of(train(best)$model))
  expect_output(print(fit), paste("best epoch,", best))
  saved <- serialize(fit, NULL)
  expect_identical(fit_cars(fit, epochs = 2, validation = nearer)$history, train(16)$history)
  expect_identical(values_of(fit$model), values_of(train(best)$model))

  # Other data and other weights each make the old best void.
  fit <- fit_cars(unserialize(saved), epochs = 2, validation = list(1, 50))
  expect_gt(fit$best$epoch, 14)
  fit <- unserialize(saved)
  nn_init_constant_(fit$model$bias, 40)
  expect_gt(fit_cars(fit, epochs = 1, validation = nearer)$model$bias$item(), 39)
})

test_that("a fit that diverges has its last finite weights, and can go on at a lower rate", {
  for (batch_size in c(2, 50)) {
    train <- function(epochs) {
      set.seed(2)
      fit_cars(placed(nn_linear(1, 1)), tch_mse_loss, tch_sgd, epochs, batch_size,
        lr = 9, momentum = 0.5
      )
    }
    expect_warning(fit <- train(50), "not finite")
    expect_identical(values_of(fit$model), values_of(train(nrow(fit$history) - 1)$model))
    fit$model$reset_parameters()
    fit$optimizer$lr <- 0.01
    expect_lt(utils::tail(fit_cars(fit, epochs = 20)$history$loss, 1), 1)
  }
  # The loss of the only batch is finite, and its gradient is not.
  model <- placed(nn_linear(1, 1))
  before <- values_of(model)
  spoilt <- function(output, target) sum(output) * 1e30
  expect_warning(fit_cars(model, spoilt, tch_sgd, 1, 50, lr = 1e30), "not finite")
  expect_identical(values_of(model), before)
})

test_that("what gets a gradient is trained, or is an error", {
  model <- placed(nn_sequential(nn_linear(1, 2), nn_linear(2, 1)))
  model[[1]]$requires_grad_(FALSE)
  fit <- fit_cars(model, tch_mse_loss, epochs = 2)
  before <- values_of(model[[1]])
  model$requires_grad_()
  fit_cars(fit, epochs = 1)
  expect_true(all(unlist(values_of(model[[1]])) != unlist(before)))
  model$append(placed(nn_linear(1, 1)))
  expect_fails(fit_cars(fit), "gradient", "2.weight, 2.bias")
  model[[2]] <- placed(nn_linear(2, 1))
  expect_fails(fit_cars(fit), "argument", "lost some")

  before <- values_of(model)
  refused <- function(loss, says, ...) expect_fails(fit_cars(model, loss, ...), "gradient", says)
  refused(tch_mse_loss, "0.weight", tch_sgd(model[-1]$parameters))
  scale <- tch_ones(1, requires_grad = TRUE)
  scaled <- function(output, target) tch_mse_loss(output * scale, target)
  refused(scaled, "no parameter of the model")
  refused(function(output, target) mean(output)$item(), "does not depend")
  refused(function(output, target) sum(placed(nn_linear(1, 1))(output)), "made during")
  for (compile in c(TRUE, FALSE)) {
    refused(compile = compile, says = "R values", function(output, target) {
      penalty <- numeric(2)
      for (i in 1:2) penalty[i] <- model[[1]]$weight[i]^2
      tch_mse_loss(output, target) + sum(penalty)
    })
  }
  expect_identical(values_of(model), before)
  fit_cars(model, scaled, tch_sgd(list(model$parameters, scale)), 1)
  expect_true(scale$item() != 1)
})

test_that("a loss may differentiate by inputs of its own", {
  model <- placed(nn_linear(1, 1))
  fit_cars(model, optimizer = tch_sgd, epochs = 20, lr = 0.2, function(output, target) {
    at <- tch_ones(1, 1, requires_grad = TRUE)
    sum((tch_grad(model(at), at, create_graph = TRUE)[[1]] - 3)^2)
  })
  expect_near(model$weight, cbind(3), 1e-4)
})

test_that("a trained model is a constant to a later objective", {
  model <- fit_cars(nn_linear(1, 1), tch_mse_loss, epochs = 1)$model
  objective <- tch_objective(function(p) sum(p * model$bias$double()))
  expect_equal(objective$gr(1), model$bias$item())
})

test_that("a layer stays in the eval mode that the user has chosen, also on resuming", {
  moves <- function(model, code) {
    before <- as.array(model[[2]]$running_mean)
    force(code)
    !identical(as.array(model[[2]]$running_mean), before)
  }
  cases <- list(
    list(quote(model[[2]]$requires_grad_(FALSE)$eval()), FALSE),
    list(quote(model[[2]]$eval()), FALSE),
    list(quote(model$eval()[[2]]$requires_grad_(FALSE)), FALSE), list(quote(model$eval()), TRUE),
    list(quote(model[[2]]$requires_grad_(FALSE)), TRUE)
  )
  for (case in cases) {
    model <- small_network()
    eval(case[[1]])
    expect_identical(moves(model, fit <- fit_iris(model, tch_cross_entropy, epochs = 1)), case[[2]])
    fit <- unserialize(serialize(fit, NULL))
    expect_identical(moves(fit$model, fit_iris(fit, epochs = 1)), case[[2]])
  }
  fit <- fit_iris(small_network(), tch_cross_entropy, epochs = 1)
  for (is_trained in c(FALSE, TRUE)) {
    fit$model[[2]]$requires_grad_(is_trained)
    expect_identical(moves(fit$model, fit_iris(fit, epochs = 1)), is_trained)
  }
})

test_that("the fits and modules of release 0.1 get their tasks and their listed parts", {
  skip_if(test_device != "cpu")
  sample <- readRDS(test_path("fixtures", "fit-1-tasks.rds"))
  expect_named(sample$listed$parameters, c(
    "more.gain", "first.weight", "first.bias", "more.0.weight", "more.0.bias"
  ))
  expect_near(sample$listed(tensor(cbind(c(1, 2, 3)))), cbind(sample$output), 1e-6)
  expect_s3_class(predict(sample$binary, 1), "factor")
  expect_fails(predict(sample$squares, 1), "argument", "regression")
  has_accuracy <- vapply(sample[c("binary", "squares")], function(fit) {
    nn_fit(fit, cars$speed / 10, factor(cars$dist > 40), epochs = 1, verbose = FALSE)
    !is.na(fit$history$accuracy[2])
  }, NA)
  expect_identical(has_accuracy, c(binary = TRUE, squares = FALSE))
})

test_that("a fit from a script predicts and resumes where ctensor is not attached", {
  skip_if(test_device != "cpu")
  fit <- evalq(envir = new.env(parent = globalenv()), {
    net <- ctensor::nn_module(
      initialize = function() self$layer <- ctensor::nn_linear(1, 2),
      forward = function(x) tch_relu(self$layer(x)) %*% tch_ones(2, 1)
    )
    loss <- function(output, target) tch_mse_loss(output, target)
    ctensor::nn_fit(net(), c(1, 2), c(1, 2), loss, epochs = 1, verbose = FALSE)
  })
  file <- withr::local_tempfile()
  saveRDS(fit, file)
  printed <- in_new_process(bquote({
    fit <- readRDS(.(file))
    cat(predict(fit, 3), "")
    cat(nrow(ctensor::nn_fit(fit, c(1, 2), c(1, 2), epochs = 1, verbose = FALSE)$history))
  }))
  expect_equal(scan(text = printed, quiet = TRUE), c(predict(fit, 3), 2), tolerance = 1e-6)
})

test_that("a stored fit, module, optimizer or schedule that is damaged is a file error", {
  set.seed(3)
  model <- placed(nn_sequential(nn_linear(1, 1)))
  bytes <- serialize(connection = NULL, fit_cars(model, tch_mse_loss,
    epochs = 1, patience = 2, validation = 0.2, schedule = lr_reduce_on_plateau
  ))
  places <- alist(
    fit, environment(fit$model), environment(environment(fit$model)$`0`), fit$optimizer,
    fit$schedule
  )
  junk <- list(NULL, "a", -1, NA, list(1), mean)
  others <- character()
  for (place in places) {
    fit <- unserialize(bytes)
    for (name in setdiff(names(eval(place)), c("opened", ".opened", "held_out"))) {
      for (value in sample(junk, 2 + 4 * (test_effort > 1))) {
        fit <- unserialize(bytes)
        assign(name, value, eval(place))
        outcome <- tryCatch(error = identity, {
          utils::capture.output(print(fit), print(fit$model), predict(fit, 1))
          fit_cars(fit, epochs = 1, compile = FALSE)
        })
        if (inherits(outcome, "error") && !inherits(outcome, "ctensor_error_file")) {
          others <- c(others, paste(name, class(value), conditionMessage(outcome)))
        }
      }
    }
  }
  expect_identical(others, character())
  layer <- unserialize(serialize(model[[1]], NULL))
  rm("bias", envir = environment(layer))
  expect_fails(layer(1), "file", "module is damaged")
})
