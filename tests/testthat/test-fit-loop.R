outcome_of <- function(fit) list(fit$history, values_of(fit$model), fit$optimizer$lr)

test_that("clipping and a schedule for each batch are those of a loop by hand, and are replayed", {
  x <- as.matrix(iris[1:4])
  set.seed(1)
  model <- placed(nn_linear(4, 3), "float64")
  by_hand <- model$clone()
  loss <- function(output, target) {
    message("called")
    tch_cross_entropy(output, target)
  }
  calls <- capture_messages(fit_iris(model, loss, tch_sgd, 2, 10,
    lr = 0.1, shuffle = FALSE, clip_grad_norm = 2,
    schedule = function(optimizer, total_steps) lr_cosine_annealing(optimizer, total_steps)
  ))
  expect_lt(length(calls), 6)
  for (step in 0:29) {
    rows <- step %% 15 * 10 + 1:10
    by_hand$zero_grad()
    tch_cross_entropy(by_hand(f64(x[rows, ])), iris$Species[rows])$backward()
    norm <- sqrt(sum(sapply(by_hand$parameters, function(p) sum(p$grad^2)$item())))
    rate <- 0.1 * (1 + cos(pi * step / 30)) / 2 * min(1, 2 / norm)
    with_no_grad(for (p in by_hand$parameters) p$sub_(rate * p$grad))
  }
  expect_equal(values_of(model), values_of(by_hand), tolerance = 1e-5)
  one_cycle <- function(optimizer) lr_one_cycle(optimizer, 0.1, epochs = 2, steps_per_epoch = 5)
  fit <- fit_iris(model, tch_cross_entropy, epochs = 2, schedule = one_cycle)
  expect_identical(fit$schedule$last_epoch, 10)
  refused <- function(says, ...) expect_fails(fit_iris(model, loss, ...), "argument", says)
  refused("plateau", schedule = lr_reduce_on_plateau, schedule_every = "batch")
  refused("needs a `schedule`", schedule_every = "batch")
  refused("above 0", clip_grad_norm = 0)
  refused("L-BFGS", tch_lbfgs, clip_grad_norm = 1)
  refused("on_batch_end", callbacks = list(on_step = print))
})

test_that("callbacks see each batch and epoch, and can stop a fit that then resumes", {
  train <- function(...) {
    set.seed(2)
    fit_iris(loss = tch_cross_entropy, epochs = 2, batch_size = 50, ...)
  }
  expected <- outcome_of(train())
  seen <- losses <- NULL
  fit <- train(callbacks = list(
    on_epoch_begin = function(epoch) seen <<- c(seen, paste("begin", epoch)),
    on_batch_end = function(fit, loss, batch) {
      losses <<- c(losses, loss)
      seen <<- c(seen, batch)
    },
    function(fit) {
      fit$model$eval()
      seen <<- c(seen, paste("end", nrow(fit$history), length(predict(fit, iris))))
    }
  ))
  expect_identical(outcome_of(fit), expected)
  expect_identical(seen, c("begin 1", 1:3, "end 1 150", "begin 2", 1:3, "end 2 150"))
  expect_equal(colMeans(matrix(losses, 3)), fit$history$loss)
  stops <- list(function() "stop", on_batch_end = function(batch) if (batch == 2) "stop")
  for (k in 1:2) {
    expect_output(print(fit <- train(callbacks = stops[k])), "callback stopped")
    expect_identical(outcome_of(fit_iris(fit, epochs = k)), expected)
  }
})

test_that("a process that is killed leaves a checkpoint that resumes to the same results", {
  skip_on_os("windows")
  skip_if(test_device != "cpu")
  file <- withr::local_tempfile()
  train <- quote(function(...) {
    set.seed(3)
    network <- function(inputs, outputs) {
      nn_sequential(nn_linear(inputs, 4), nn_batch_norm1d(4), nn_dropout(), nn_linear(4, outputs))
    }
    nn_fit(network, Species ~ ., iris,
      epochs = 5, validation = 0.2, patience = 4, weights = Petal.Width, clip_grad_norm = 1,
      schedule = lr_warmup, schedule_every = "batch", verbose = FALSE, ...
    )
  })
  # The process dies halfway through writing its fourth checkpoint.
  suppressWarnings(in_new_process(bquote({
    library(ctensor)
    trace("saveRDS", print = FALSE, where = asNamespace("ctensor"), quote({
      if (nrow(object$history) == 3) {
        writeBin(serialize(object, NULL)[1:999], file)
        tools::pskill(Sys.getpid(), tools::SIGKILL)
      }
    }))
    .(train)(checkpoint = .(file))
  })))
  expect_identical(nrow(readRDS(file)$history), 2L)
  expected <- outcome_of(eval(train)())
  resume <- function() {
    nn_fit(readRDS(file), data = iris, weights = Petal.Width, checkpoint = file, verbose = FALSE)
  }
  expect_identical(outcome_of(resume()), expected)
  expect_identical(outcome_of(readRDS(file)), expected)
  expect_identical(outcome_of(resume()), expected)
  expect_fails(eval(train)(checkpoint = file), "file", "would overwrite")
  expect_fails(eval(train)(checkpoint = file.path(file, "a", "b")), "file", "no folder")
})

iris_items <- dataset(
  .getitem = function(i) list(x = unlist(iris[i, 1:4]) + rnorm(1), y = as.integer(iris$Species[i])),
  .length = function() 24
)

test_that("a loader trains, validates and predicts as its tensors do", {
  x <- tensor(as.matrix(iris[1:4]))
  y <- tensor(as.integer(iris$Species))
  train <- function(...) {
    set.seed(4)
    nn_fit(small_network(), ..., loss = tch_cross_entropy, epochs = 2, verbose = FALSE)
  }
  fit <- train(x, y, batch_size = 40, validation = list(x, y), metrics = "accuracy")
  items <- tensor_dataset(x, y)
  loader <- dataloader(items, 40, shuffle = TRUE)
  # A callback could change the data, so with one the loader makes each batch itself.
  for (callbacks in list(NULL, function() NULL)) {
    in_order <- dataloader(items, 40)
    found <- train(loader, validation = in_order, metrics = "accuracy", callbacks = callbacks)
    expect_identical(outcome_of(found), outcome_of(fit))
  }
  found <- train(items, batch_size = 40, validation = items, metrics = "accuracy")
  expect_identical(outcome_of(found), outcome_of(fit))
  rows <- c(150:141, 1:13)
  expect_identical(
    outcome_of(train(dataloader(dataset_subset(items, rows), 10, drop_last = TRUE))),
    outcome_of(train(x[rows[1:20], ], y[rows[1:20]], batch_size = 10, shuffle = FALSE))
  )
  loaders <- list(dataloader(items, 149, TRUE, drop_last = TRUE), tensor_dataset(x))
  for (newdata in loaders) {
    expect_equal(predict(fit, newdata, "prob"), predict(fit, x, "prob"), tolerance = 1e-5)
  }
  expect_fails(train(loader, batch_size = 3), "argument", "Leave `batch_size` out")
  expect_fails(train(loader, validation = 0.2), "argument", "not a share")
  expect_fails(train(dataloader(tensor_dataset(x, x, y))), "argument", "list of their own")
})

test_that("a fit resumes within the epoch of a loader that shuffles and draws", {
  loader <- dataloader(iris_items(), 6, shuffle = TRUE)
  train <- function(...) {
    set.seed(5)
    nn_fit(small_network(), loader, loss = tch_cross_entropy, epochs = 2, verbose = FALSE, ...)
  }
  saved <- NULL
  save_once <- function(fit, epoch, batch) {
    if (epoch == 2 && batch == 2) saved <<- serialize(fit, NULL)
  }
  expected <- outcome_of(train(callbacks = list(on_batch_end = save_once)))
  expect_identical(outcome_of(nn_fit(unserialize(saved), loader, verbose = FALSE)), expected)
})

test_that("the stored fits of versions 2 and 3 predict and resume to their recorded results", {
  skip_if(test_device != "cpu")
  sample <- readRDS(test_path("fixtures", "fit-2.rds"))
  expect_equal(predict(sample$fit, iris[c(1, 51, 101), ], "prob"), sample$before)
  expect_equal(outcome_of(fit_iris(sample$fit, epochs = 2)), sample$after)
  sample <- readRDS(test_path("fixtures", "fit-3.rds"))
  expect_equal(predict(sample$fit, airquality[4:6, ]), sample$before)
  nn_fit(sample$fit, data = airquality, weights = Day, verbose = FALSE)
  expect_equal(outcome_of(sample$fit), sample$after)
})

test_that("a callback's `batch` and `loss` are NA where the event has none", {
  seen <- list()
  callbacks <- list(
    on_epoch_begin = function(epoch, loss) seen$loss <<- loss,
    on_epoch_end = function(batch, fit) seen[c("batch", "class")] <<- list(batch, class(fit))
  )
  nn_fit(nn_linear(1, 1), c(1, 2), c(2, 4), tch_mse_loss,
    epochs = 1, compile = FALSE, verbose = FALSE, callbacks = callbacks
  )
  expect_identical(seen, list(loss = NA_real_, batch = NA_integer_, class = "ctensor_fit"))
})
