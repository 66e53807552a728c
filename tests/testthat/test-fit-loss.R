seeded <- function(model) {
  set.seed(1)
  placed(model, "float64")
}

# Steps on all cases at once, so that their order does not matter.
descend <- function(model, x, y, loss, ..., epochs = 3) {
  nn_fit(model, x, y, loss, tch_sgd, epochs, 100, lr = 0.1, ..., verbose = FALSE)
}

test_that("a case of weight k counts as k cases, under every kind of loss", {
  set.seed(2)
  x <- matrix(rnorm(24), 12)
  weights <- rep(c(0, 1, 3, 2), 3)
  rows <- rep(1:12, weights)
  numbers <- matrix(rnorm(36), 12)
  labels <- cbind(c(-100L, -100L, sample(3, 10, TRUE)))
  squares <- function(output, target) (output - target)^2
  weighed <- function(output, target, weights = tch_ones(nrow(output))) {
    sqrt(sum(squares(output, target)$sum(2) * weights) / sum(weights))
  }
  cases <- list(
    list(numbers, tch_mse_loss), list(numbers, nn_huber_loss("sum", 0.5)), list(numbers, weighed),
    list(numbers, squares, NULL, tch_mse_loss), list(exp(numbers), nn_kl_div_loss("batchmean")),
    list(numbers > 0, tch_binary_cross_entropy_with_logits, "accuracy"),
    list(labels, placed(nn_cross_entropy_loss(c(1, 4, 2), label_smoothing = 0.1)), "accuracy"),
    list(prop.table(exp(numbers), 1), tch_cross_entropy, "accuracy")
  )
  for (case in cases) {
    train <- function(rows, loss, weights = NULL) {
      y <- drop(case[[1]][rows, ])
      fit <- descend(seeded(nn_linear(2, 3)), x[rows, ], y, loss,
        weights = weights, validation = list(x[rows, ], y, weights = weights),
        metrics = case[3][[1]], compile = identical(loss, tch_mse_loss)
      )
      list(fit$history, values_of(fit$model))
    }
    expect_equal(train(1:12, case[[2]], weights), train(rows, case[4][[1]] %||% case[[2]]))
  }
  mean_only <- function(output, target) mean(squares(output, target))
  model <- seeded(nn_linear(2, 3))
  expect_fails(descend(model, x, numbers, mean_only, weights = weights), "shape", "each case")
  expect_fails(descend(model, x, numbers, squares, weights = 1:3), "shape", "12 cases")
  fit <- descend(model, x, numbers, squares, weights = weights)
  expect_fails(nn_fit(fit, x, numbers), "argument", "with `weights`")
})

test_that("small batches lead to the weighted mean, however uneven the weights", {
  y <- c(1, 0, 0, 0, 0, 0)
  weights <- c(45, 1, 1, 1, 1, 1)
  fit <- nn_fit(seeded(nn_linear(1, 1)), numeric(6), y, tch_mse_loss, tch_sgd, 40, 2,
    lr = 0.05, weights = weights, schedule = function(o) lr_cosine_annealing(o, 40),
    verbose = FALSE
  )
  expect_equal(c(predict(fit, 0)), weighted.mean(y, weights), tolerance = 0.03)
})

test_that("several targets train as they would apart, and each has its own predictions", {
  x <- scale(iris[1:3])
  y <- list(width = iris[[4]], species = iris$Species, is_wide = iris[[4]] > 1)
  losses <- list(
    species = tch_cross_entropy, is_wide = nn_bce_with_logits_loss(), width = tch_mse_loss
  )
  sizes <- c(is_wide = 1, width = 1, species = 3)
  layers <- function() lapply(sizes, function(size) seeded(nn_linear(3, size)))
  heads <- nn_module(
    initialize = function() self$layers <- layers(),
    forward = function(x) lapply(self$layers, function(layer) layer(x))
  )
  train <- function(model, y, loss, ...) {
    descend(model, x, y, loss, validation = list(x, y), shuffle = FALSE, ...)
  }
  apart <- Map(layers()[names(y)], y, losses[names(y)], list(NULL, "accuracy", "accuracy"),
    f = function(model, y, loss, metrics) train(model, y, loss, metrics = metrics)
  )
  own <- function(output, target) {
    Reduce(`+`, lapply(names(target), function(key) losses[[key]](output[[key]], target[[key]])))
  }
  fits <- list(
    train(heads(), as.data.frame(y), losses, metrics = "accuracy"),
    train(heads(), y, own, metrics = "accuracy", task = c("regression", "multiclass", "binary"))
  )
  for (fit in fits) {
    expect_equal(fit$history$val_loss, rowSums(sapply(apart, function(fit) fit$history$val_loss)))
    expect_equal(fit$history$accuracy.species, apart$species$history$accuracy)
    expect_equal(fit$history$val_accuracy.is_wide, apart$is_wide$history$val_accuracy)
    expect_equal(predict(unserialize(serialize(fit, NULL)), x), lapply(apart, predict, x))
    expect_equal(predict(fit, x, "prob")[-1], lapply(apart[-1], predict, x, "prob"))
  }
  expect_fails(train(heads(), y, losses[1:2]), "shape", "each target \\(width, species, is_wide")
  expect_fails(train(layers()[[1]], y, losses), "shape", "output must have one element")
  expect_fails(train(heads(), y[[1]], losses), "argument", "list as `y`")

  # One output may serve all targets.
  censored <- function(output, target) mean((output$squeeze(2) - target[[1]])^2 * target[[2]])
  fit <- nn_fit(layers()[[1]], x, unname(y[-2]), censored, tch_lbfgs, 2, 150, verbose = FALSE)
  expected <- cbind(1, x) %*% coef(lm(y$width ~ x, subset = y$is_wide))
  expect_equal(predict(fit, x), unname(expected), tolerance = 1e-3)
})
