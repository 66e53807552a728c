#' Train a module
#'
#' `nn_fit()` trains `model` in place, on shuffled batches, with a compiled step. `set.seed()` fixes
#' the result. An interrupt ends it after the current batch, and returns the fit so far. A second
#' one ends it within the batch, which spoils exact resumption. The model is left in eval mode.
#'
#' A layer that you have put in eval mode stays so during training if it is frozen, or if the module
#' that holds it is in training mode. It is an error if a tensor gets a gradient and the optimizer
#' lacks it, or if `model` or `loss` turns what depends on the parameters into R values, other than
#' by `$item()`. If the loss or the weights stop being finite, training ends with a warning, and the
#' model goes back to the last epoch at which they were.
#'
#' @section Data:
#' Cases run along the first dimension of `x` and `y`, which are converted once.
#' * Doubles and logicals take the dtype of the model. Integers stay integers. `NA` and infinities
#'   are errors, except in tensors.
#' * A factor or character vector becomes its codes. In a data frame, it becomes a column of zeros
#'   and ones for each level. `predict()` finds columns and levels by name.
#' * A vector of doubles as `x` is one column. A list as `x` is several arguments of the model.
#' * For a model with one output, `y` may be a vector. There, and in a binary task, a factor with
#'   two levels counts as 0, 1.
#' * For data that exceed memory, `x` is a function of `i` that gives batch `i` of the epoch as
#'   `list(x, y)`, and `NULL` after the last. Its factors must have all their levels from the start.
#'
#' A last batch of one case joins the one before it, since batch normalisation needs two.
#'
#' @section Tasks:
#' Accuracy, and the classes and probabilities of `predict()`, need the task. Each of [tch_losses]
#' and [nn_losses] tells it. With a loss of your own, give `task`.
#'
#' | Task | Losses | Output |
#' |---|---|---|
#' | `"regression"` | squared, L1, Huber | has no classes |
#' | `"binary"`, `"multilabel"` | binary cross entropy | a yes or no for each element of `y` |
#' | `"multiclass"` | cross entropy, NLL, KL divergence | the classes along its second dimension |
#'
#' The output is taken for probabilities if the loss takes those, or if the model ends in a sigmoid
#' or softmax of its own. Otherwise it is logits, and where that is in doubt there is an error.
#' Accuracy is the share of the targets that are right, without those that are the loss's
#' `ignore_index`, or -100.
#'
#' @section Figures:
#' Each figure of the history is that of all training or validation cases at once. In training,
#' those are the outputs that each batch had before its step. A function in `metrics` is called once
#' an epoch, so the outputs and targets are kept until then. Batches of different shapes, such as
#' sequences of several lengths, are joined by position, if the function allows that.
#'
#' The exception is a `loss` of your own in training, which is the mean over the batches, weighted
#' by their cases. In validation it is tried on parts of a batch if the batches cannot be joined,
#' hold more than 2^26 values in all, or leave something in the model that the loss reads. Unless it
#' proves a mean or a sum over cases, the model runs on all cases at once, or there is an error.
#'
#' @section Resuming:
#' Give a fit as `model`, with the same data, to train it in place for `epochs` more, of which an
#' interrupted one is the first. It keeps its settings and its own random stream, so the results are
#' those of a run without a break, also after `saveRDS()`. `fit$optimizer$lr` and `fit$task` can be
#' assigned, and layers frozen or thawed. After replacing a layer, start a new fit of `fit$model`.
#'
#' @section Clusters:
#' Each worker runs the model on its share of every batch, and the loss is that of the whole batch.
#' So each step is the same to rounding, except that random draws differ and each worker has its own
#' batch statistics. Parameters and gradients travel at every step, which pays only for slow models.
#' Workers need ctensor, and the global variables that the model uses. Sockets can add 0.1 s to a
#' step, unless both ends have `options(socketOptions = "no-delay")` when the cluster starts.
#'
#' @param model A module, which may be compiled for the sake of `trust`; or a fit to resume.
#' @param x,y The inputs and the targets: vectors, matrices, arrays, data frames or tensors.
#' @param loss A function of the output and the target that gives their mean loss, such as
#'   [tch_cross_entropy()] or `nn_mse_loss()`. Wrap one that is written for R's numbers, as with
#'   `dnorm()`, in [tch_lift()].
#' @param optimizer A function such as [tch_adam()], or an optimizer of the model's parameters.
#' @param epochs The number of passes over the data.
#' @param batch_size The number of cases in a batch.
#' @param ... For `nn_fit()`, arguments of `optimizer`, such as `lr`.
#' @param validation Data to evaluate after each epoch: `list(x, y)`, a function that gives batches,
#'   or the share of the cases to hold out at random.
#' @param metrics `"accuracy"`, or a list of that and named functions that are called like `loss`.
#' @param patience Training stops when so many epochs have not lowered the validation loss, or
#'   without one the loss. With `patience`, the model is that of its best epoch, however training
#'   ends.
#' @param schedule A function of the optimizer that makes a schedule such as [lr_step()]. It steps
#'   after each epoch, and on a plateau follows the same loss as `patience`.
#' @param shuffle Whether each epoch takes the cases in a new order. A function as `x` makes its own
#'   batches, so it takes neither this nor `batch_size`.
#' @param compile `FALSE` runs each step as it is.
#' @param cluster A cluster from `parallel::makeCluster()`.
#' @param verbose Whether to show progress.
#' @param task `"regression"`, `"binary"`, `"multiclass"` or `"multilabel"`. `NULL` asks the loss.
#' @return A fit, with the fields `$model`, `$optimizer` and `$history`, a data frame with a row for
#'   each epoch. See [predict.ctensor_fit()].
#' @seealso `vignette("networks", "ctensor")`
#' @examples
#' set.seed(1)
#' model <- nn_sequential(nn_linear(4, 16), nn_tanh(), nn_linear(16, 3))
#' fit <- nn_fit(model, iris[1:4], iris$Species, tch_cross_entropy,
#'   lr = 0.02, epochs = 20, validation = 0.2, metrics = "accuracy", verbose = FALSE
#' )
#' fit
#' nn_fit(fit, iris[1:4], iris$Species, epochs = 2)
#' @export
nn_fit <- function(model, x, y = NULL, loss, optimizer = tch_adam, epochs = 10, batch_size = 32,
                   ..., validation = NULL, metrics = NULL, patience = Inf, schedule = NULL,
                   shuffle = TRUE, compile = TRUE, cluster = NULL, verbose = TRUE, task = NULL) {
  check_whole(epochs, "epochs", 0, .Machine$integer.max)
  check_flag(compile, "compile")
  check_flag(verbose, "verbose")
  check_cluster(cluster)
  if (inherits(model, "ctensor_fit")) {
    fit <- open_fit(model)
    renewed <- c("model", "x", "y", "epochs", "validation", "compile", "cluster", "verbose")
    for (name in setdiff(names(match.call())[-1], renewed)) {
      abort("argument", "A fit resumes with its own settings. Leave `", name, "` out.")
    }
    check_optimizer(fit$optimizer, fit$model)
    users_seed <- random_seed()
    on.exit(set_random_seed(users_seed))
    set_random_seed(fit$seed %||% users_seed)
  } else {
    if (missing(loss)) abort("argument", "`loss` is needed, such as `tch_cross_entropy`.")
    # Validation data in memory is cut into batches all the same.
    is_unused <- !missing(batch_size) && !is.list(validation)
    unused <- c(shuffle = !missing(shuffle), batch_size = is_unused)
    for (name in names(which(unused & is.function(x)))) {
      abort("argument", "A function as `x` makes its own batches. Leave `", name, "` out.")
    }
    fit <- new_fit(model, loss, metrics, batch_size, patience, shuffle, task)
    fit$optimizer <- new_fit_optimizer(fit$model, optimizer, list(...))
    if (!is.null(schedule)) fit$schedule <- new_fit_schedule(schedule, fit$optimizer)
  }
  task <- task_of(fit)
  if (any(is_accuracy(fit$metrics))) check_has_classes(task, "Accuracy")
  sources <- fit_sources(fit, x, y, validation)
  choose_modes(fit)
  return_to_last(fit, sources)
  fit$stopped <- NULL
  on.exit(add = TRUE, {
    return_to_best(fit)
    fit$model$eval()
  })
  tryCatch(run_epochs(fit, sources, epochs, compile, cluster, verbose), interrupt = function(...) {
    fit$stopped <- "interrupted"
    message("Interrupted. Pass the fit to `nn_fit()` to resume.")
  })
  fit
}

# Puts the first interrupt off until `code` is done, and then signals it to any handler. R's
# suspendInterrupts() would not hold it during a wait, such as that for a worker.
holding_interrupt <- function(code, is_dropped = FALSE) {
  held <- NULL
  value <- withCallingHandlers(code, interrupt = function(condition) {
    if (!is.null(held)) return()
    held <<- condition
    tryInvokeRestart("resume")
  })
  if (!is.null(held) && !is_dropped) signalCondition(held)
  value
}

random_seed <- function() globalenv()$.Random.seed

set_random_seed <- function(seed, home = globalenv()) {
  if (!is.null(seed)) home$.Random.seed <- seed
  else if (!is.null(home$.Random.seed)) rm(".Random.seed", envir = home)
}

# A fit is an environment, so that it is true to its model however a call ends. The package's own
# functions are in it by name. docs/stored-format.md lists its variables.
new_fit <- function(model, loss, metrics, batch_size, patience, shuffle, task) {
  trust <- if (is_trusted(model)) TRUE
  model <- unwrapped(model, "ctensor_compiled")
  if (!is_module(model)) {
    abort("argument", "`model` must be a module or a fit, not ", describe(model), ".")
  }
  if (inherits(loss, "ctensor_constructor") || any(grepl("^nn_", exported_name(loss)))) {
    abort("argument", "`loss` is a constructor. Call it, as in `nn_mse_loss()`.")
  }
  fit <- list(
    version = 2L, opened = this_session, model = model, task = task, trust = trust,
    loss = exported_name(loss) %||% check_function(loss, "loss"),
    metrics = check_metrics(metrics), batch_size = check_count(batch_size, "batch_size"),
    patience = if (identical(patience, Inf)) Inf else check_count(patience, "patience"),
    shuffle = check_flag(shuffle, "shuffle"), history = data.frame(), waited = 0
  )
  structure(list2env(fit, parent = emptyenv()), class = "ctensor_fit")
}

check_metrics <- function(metrics) {
  metrics <- if (is.character(metrics)) as.list(metrics) else metrics %||% list()
  is_named <- is_accuracy(check_list(metrics, "metrics"))
  labels <- names(metrics) %||% character(length(metrics))
  labels[is_named & !nzchar(labels)] <- "accuracy"
  columns <- c("epoch", "", outer(c("", "val_"), c("loss", labels), paste0))
  if (!all(is_named | vapply(metrics, is.function, NA)) || anyDuplicated(columns)) {
    abort("argument", "`metrics` must be \"accuracy\", or functions with names of their own.")
  }
  stats::setNames(lapply(metrics, function(f) exported_name(f) %||% f), labels)
}

new_fit_optimizer <- function(model, optimizer, settings) {
  if (!inherits(optimizer, "ctensor_optimizer")) {
    # The frozen ones are there for when they are thawed.
    params <- model$parameters
    if (!holds_trained(params)) {
      refuse_quantized(module_state(unwrapped(model)))
      abort("gradient", "`model` has no parameters that require grad.")
    }
    check_function(optimizer, "optimizer")
    optimizer <- as_argument_errors(do.call(optimizer, c(list(params), settings)))
  } else if (length(settings) > 0) {
    abort("argument", "`optimizer` is made already, so `...` must be empty.")
  }
  check_optimizer(optimizer, model)
}

check_optimizer <- function(optimizer, model) {
  if (!inherits(optimizer, "ctensor_optimizer")) {
    abort("argument", "`optimizer` must make an optimizer, not ", describe(optimizer), ".")
  }
  others <- without_tensors(optimizer$params, model$parameters)
  is_replaced <- function(pointer) !is.null(attr(pointer, "replaced"))
  has_none <- length(others) == length(optimizer$params)
  if (has_none || any(vapply(parameter_ids(others), is_replaced, NA))) {
    abort(
      "argument", "The optimizer has ", if (has_none) "none" else "lost some", " of the model's ",
      "parameters, as after `$to()` or a new layer.\nMake it after that. In place of a fit, give ",
      "its `$model` to start a new one."
    )
  }
  optimizer
}

new_fit_schedule <- function(schedule, optimizer) {
  schedule <- as_argument_errors(check_function(schedule, "schedule")(optimizer))
  if (!inherits(schedule, "ctensor_schedule")) {
    abort("argument", "`schedule` must make a schedule, as `function(o) lr_step(o, 10)` does.")
  }
  schedule
}

run_epochs <- function(fit, sources, epochs, compile, cluster, verbose) {
  start_training(fit)
  if (!is.null(cluster)) holding_interrupt({
    prepare_workers(cluster, fit$model)
    on.exit(release_workers(cluster))
  })
  fit$totals <- fit$totals %||% new_totals(fit)
  step <- training_step(fit, sources$training, compile, cluster)
  validate <- if (fit$validates) new_validator(fit, sources$validation, compile)
  weights <- take_snapshot(fit)
  for (epoch in seq_len(epochs)) {
    start <- proc.time()[["elapsed"]]
    run_batches(fit, sources$training, step, verbose)
    if (fit$done == 0) refuse_no_batches()
    row <- epoch_figures(fit, fit$totals, if (length(fit$kept) == fit$done) fit$kept)
    if (fit$validates) {
      row <- c(row, validate())
      start_training(fit)
    }
    holding_interrupt(weights <- end_epoch(fit, row, weights))
    if (verbose) {
      seconds <- sprintf(" (%.1f s)", proc.time()[["elapsed"]] - start)
      message(epoch_text(fit$history, nrow(fit$history)), seconds)
    }
    if (!is.null(fit$stopped)) break
  }
  if (identical(fit$stopped, "diverged")) {
    warning(
      call. = FALSE, "Training has stopped: the loss or the weights are not finite. The model has ",
      "gone back to when they were.\nScale `x` or lower `lr`."
    )
  }
}

# What is left of an epoch. Interrupts wait while the fit and its model disagree.
run_batches <- function(fit, source, step, verbose) {
  if (is.null(fit$done)) holding_interrupt({
    rows <- source$rows
    fit$order <- if (fit$shuffle && !is.null(rows)) rows[sample.int(length(rows))] else rows
    tch_zero_(fit$totals)
    fit$done <- 0
    fit$kept <- list()
    fit$seed <- random_seed()
  })
  batch <- batches_of(fit, source, fit$order)
  with_progress(if (verbose) length(fit$order) else 0, function(progress) {
    while (!is.null(given <- batch(fit$done + 1))) {
      holding_interrupt({
        keep_batch(fit, step(given))
        fit$done <- fit$done + 1
        fit$seed <- random_seed()
      })
      # This makes R look for an interrupt.
      Sys.sleep(0)
      if (!is.null(progress)) progress(min(fit$done * fit$batch_size, length(fit$order)))
    }
  })
}

# The list is taken out of the fit meanwhile, so that R extends it in place.
keep_batch <- function(fit, batch) {
  if (is.null(batch)) return()
  kept <- fit$kept
  fit$kept <- NULL
  kept[[length(kept) + 1]] <- batch
  fit$kept <- kept
}

# `before` has the weights at the start of the epoch. Gives those at its end.
end_epoch <- function(fit, row, before) {
  epoch <- nrow(fit$history) + 1L
  # A figure that is in the history and not in the row is NA.
  row <- c(epoch = epoch, row)
  columns <- stats::setNames(nm = union(names(fit$history), names(row)))
  fit$history <- list2DF(lapply(columns, function(name) c(fit$history[[name]], unname(row[name]))))
  fit$history$epoch <- seq_len(epoch)
  fit$done <- fit$order <- fit$kept <- NULL
  fit$seed <- random_seed()
  weights <- take_snapshot(fit)
  if (!is.finite(row[["loss"]]) || has_overflowed(weights, before)) {
    fit$stopped <- "diverged"
    restore_snapshot(fit, before)
    forget_steps(fit$optimizer)
    return(before)
  }
  loss <- row[[if (fit$validates) "val_loss" else "loss"]]
  if (!is.null(fit$schedule)) {
    fit$schedule$step(if (fit$schedule[["kind"]] == "reduce_on_plateau") loss)
  }
  if (fit$patience == Inf) return(weights)
  fit$waited <- fit$waited + 1
  if (isTRUE(loss < (fit$best$loss %||% Inf))) {
    fit$best <- list(epoch = epoch, loss = loss, state = weights)
    fit$waited <- 0
  }
  if (fit$waited >= fit$patience) fit$stopped <- "early"
  weights
}
