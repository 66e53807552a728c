#' Train a module
#'
#' `nn_fit()` trains `model` in place, on shuffled batches, with a compiled step. `set.seed()` fixes
#' the result. An interrupt ends it after the current batch, and returns the fit so far. A second
#' one ends it within the batch, which spoils exact resumption. The model is left in eval mode.
#'
#' @section Data:
#' Cases run along the first dimension of `x` and `y`, which are converted once.
#' * Doubles and logicals take the dtype of the model. Integers stay integers. `NA` and infinities
#'   are errors, except in tensors.
#' * A factor or character vector becomes its codes. In a data frame, it becomes a column of zeros
#'   and ones for each level. `predict()` finds columns and levels by name.
#' * A vector of doubles as `x` is one column. A list as `x` is several arguments of the model.
#' * For a model with one output, `y` may be a vector, and a factor with two levels counts as 0, 1.
#' * For data that exceed memory, `x` is a function of `i` that gives batch `i` of the epoch as
#'   `list(x, y)`, and `NULL` after the last. Its factors must have all their levels from the start.
#'
#' A last batch of one case joins the one before it, since batch normalisation needs two.
#'
#' @section Resuming:
#' Give a fit as `model`, with the same data, to train it in place for `epochs` more, of which an
#' interrupted one is the first. It keeps its settings and its own random stream, so the results are
#' those of a run without a break, also after `saveRDS()`. `fit$optimizer$lr` can be assigned.
#'
#' @section Clusters:
#' Each worker runs the model on its share of every batch, and the loss is that of the whole batch.
#' So each step is the same to rounding, except that random draws differ and each worker has its own
#' batch statistics. Parameters and gradients travel at every step, which pays only for slow models.
#' Workers need ctensor, and the global variables that the model uses. Sockets can add 0.1 s to a
#' step, unless both ends have `options(socketOptions = "no-delay")` when the cluster starts.
#'
#' @param model A module, or a fit to resume.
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
#'   The history has their means over the batches, weighted by size.
#' @param patience Training stops when so many epochs have not lowered the validation loss, or
#'   without one the loss. The model then goes back to its best epoch.
#' @param schedule A function of the optimizer that makes a schedule such as [lr_step()]. It steps
#'   after each epoch, and on a plateau follows the same loss as `patience`.
#' @param shuffle Whether each epoch takes the cases in a new order.
#' @param compile `FALSE` runs each step as it is.
#' @param cluster A cluster from `parallel::makeCluster()`.
#' @param verbose Whether to show progress.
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
                   shuffle = TRUE, compile = TRUE, cluster = NULL, verbose = TRUE) {
  check_whole(epochs, "epochs", 0, .Machine$integer.max)
  check_flag(compile, "compile")
  check_flag(verbose, "verbose")
  if (!is.null(cluster) && !inherits(cluster, "cluster")) {
    abort("argument", "`cluster` must come from `parallel::makeCluster()`.")
  }
  if (inherits(model, "ctensor_fit")) {
    fit <- check_fit(model)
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
    fit <- new_fit(model, loss, metrics, batch_size, patience, shuffle)
    fit$optimizer <- new_fit_optimizer(model, optimizer, list(...))
    if (!is.null(schedule)) fit$schedule <- new_fit_schedule(schedule, fit$optimizer)
  }
  sources <- fit_sources(fit, x, y, validation)
  on.exit(fit$model$eval(), add = TRUE)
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

check_fit <- function(fit) {
  if (!is.environment(fit) || !identical(fit$version, 1L)) {
    abort("file", "This fit is damaged, or needs a later version of ctensor.")
  }
  fit
}

# A fit is an environment, so that it is true to its model however a call ends. The package's own
# functions are in it by name. docs/stored-format.md lists its variables.
new_fit <- function(model, loss, metrics, batch_size, patience, shuffle) {
  if (!is_module(model)) {
    abort("argument", "`model` must be a module or a fit, not ", describe(model), ".")
  }
  if (inherits(loss, "ctensor_constructor") || any(grepl("^nn_", exported_name(loss)))) {
    abort("argument", "`loss` is a constructor. Call it, as in `nn_mse_loss()`.")
  }
  fit <- list(
    version = 1L, model = model, loss = exported_name(loss) %||% check_function(loss, "loss"),
    metrics = check_metrics(metrics), batch_size = check_count(batch_size, "batch_size"),
    patience = if (identical(patience, Inf)) Inf else check_count(patience, "patience"),
    shuffle = check_flag(shuffle, "shuffle"), history = data.frame(), waited = 0
  )
  structure(list2env(fit, parent = emptyenv()), class = "ctensor_fit")
}

check_metrics <- function(metrics) {
  metrics <- if (is.character(metrics)) as.list(metrics) else metrics %||% list()
  is_accuracy <- vapply(check_list(metrics, "metrics"), identical, NA, "accuracy")
  labels <- names(metrics) %||% character(length(metrics))
  labels[is_accuracy & !nzchar(labels)] <- "accuracy"
  columns <- c("epoch", "", outer(c("", "val_"), c("loss", labels), paste0))
  if (!all(is_accuracy | vapply(metrics, is.function, NA)) || anyDuplicated(columns)) {
    abort("argument", "`metrics` must be \"accuracy\", or functions with names of their own.")
  }
  stats::setNames(lapply(metrics, function(f) exported_name(f) %||% f), labels)
}

new_fit_optimizer <- function(model, optimizer, settings) {
  if (!inherits(optimizer, "ctensor_optimizer")) {
    params <- Filter(requires_grad, module_fields$parameters(environment(model)))
    if (length(params) == 0) abort("gradient", "`model` has no parameters that require grad.")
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
  own <- parameter_ids(module_fields$parameters(environment(model)))
  if (!anyDuplicated(c(own, parameter_ids(optimizer$params)))) {
    abort("argument", "The optimizer has none of the model's parameters. Make it after `$to()`.")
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
  if (!is.null(cluster)) holding_interrupt({
    prepare_workers(cluster, fit$model)
    on.exit(release_workers(cluster))
  })
  # The sums over the cases so far: of ones, of the loss, and of each metric.
  new_totals <- function() {
    tch_zeros(2 + length(fit$metrics), dtype = "float64", device = model_place(fit$model)$device)
  }
  fit$totals <- fit$totals %||% new_totals()
  step <- training_step(fit, sources$training, compile, cluster)
  validation_totals <- new_totals()
  validate <- validation_step(fit, sources$validation, validation_totals, compile)
  fit$stopped <- NULL
  for (epoch in seq_len(epochs)) {
    start <- proc.time()[["elapsed"]]
    fit$model$train()
    run_batches(fit, sources$training, step, verbose)
    row <- means_of(fit, fit$totals)
    if (!is.null(sources$validation)) {
      fit$model$eval()
      tch_zero_(validation_totals)
      batch <- batches_of(fit, sources$validation, sources$validation$rows)
      i <- 0
      while (!is.null(given <- batch(i <- i + 1))) validate(given)
      row <- c(row, stats::setNames(means_of(fit, validation_totals), paste0("val_", names(row))))
    }
    holding_interrupt(end_epoch(fit, row))
    if (verbose) {
      seconds <- sprintf(" (%.1f s)", proc.time()[["elapsed"]] - start)
      message(epoch_text(fit$history, nrow(fit$history)), seconds)
    }
    if (!is.null(fit$stopped)) break
  }
  if (identical(fit$stopped, "diverged")) {
    warning("Training has stopped: the loss is not finite. Scale `x` or lower `lr`.", call. = FALSE)
  }
}

# What is left of an epoch. Interrupts wait while the fit and its model disagree.
run_batches <- function(fit, source, step, verbose) {
  if (is.null(fit$done)) holding_interrupt({
    rows <- source$rows
    fit$order <- if (fit$shuffle && !is.null(rows)) rows[sample.int(length(rows))] else rows
    tch_zero_(fit$totals)
    fit$done <- 0
    fit$seed <- random_seed()
  })
  batch <- batches_of(fit, source, fit$order)
  with_progress(if (verbose) length(fit$order) else 0, function(progress) {
    while (!is.null(given <- batch(fit$done + 1))) {
      holding_interrupt({
        step(given)
        fit$done <- fit$done + 1
        fit$seed <- random_seed()
      })
      # This makes R look for an interrupt.
      Sys.sleep(0)
      if (!is.null(progress)) progress(min(fit$done * fit$batch_size, length(fit$order)))
    }
  })
}

means_of <- function(fit, totals) {
  totals <- as.double(totals)
  if (totals[1] == 0) abort("value", "A function that gives batches has given none.")
  stats::setNames(totals[-1] / totals[1], c("loss", names(fit$metrics)))
}

end_epoch <- function(fit, row) {
  epoch <- nrow(fit$history) + 1L
  fit$history <- rbind(fit$history, data.frame(c(epoch = list(epoch), row), check.names = FALSE))
  fit$done <- fit$order <- NULL
  fit$seed <- random_seed()
  loss <- row[[if (fit$validates) "val_loss" else "loss"]]
  if (!is.finite(row[["loss"]])) {
    fit$stopped <- "diverged"
  } else if (!is.null(fit$schedule)) {
    fit$schedule$step(if (fit$schedule[["kind"]] == "reduce_on_plateau") loss)
  }
  if (fit$patience == Inf) return()
  fit$waited <- fit$waited + 1
  if (is.finite(row[["loss"]]) && isTRUE(loss < (fit$best$loss %||% Inf))) {
    state <- lapply(saved_parts(environment(fit$model)), tensor)
    fit$best <- list(epoch = epoch, loss = loss, state = state)
    fit$waited <- 0
  }
  if (fit$waited >= fit$patience) fit$stopped <- fit$stopped %||% "early"
  if (!is.null(fit$stopped) && !is.null(fit$best)) {
    module_load_state_dict(environment(fit$model), fit$best$state)
    fit$waited <- 0
  }
}
