# A fit that may have just been loaded. docs/stored-format.md lists its variables.

open_fit <- function(fit) {
  if (!is.environment(fit)) refuse_damaged("fit")
  if (identical(fit$opened, this_session) && identical(fit$version, 3L)) return(fit)
  check_stored("fit", {
    if (identical(fit$version, 1L)) upgrade_fit(fit)
    # Version 3 only adds variables that may be absent.
    if (identical(fit$version, 2L)) fit$version <- 3L
    is_whole_fit(fit)
  })
  attach_for_scripts(list(fit$loss, fit$metrics))
  fit$opened <- this_session
  fit
}

# Brings a fit from version 1 to version 2. Version 1 had a total for each metric, and counted
# accuracy whatever the task.
upgrade_fit <- function(fit) {
  if (!is.null(fit$totals)) {
    old <- as.double(fit$totals)
    hits <- old[-(1:2)][is_accuracy(fit$metrics)]
    fit$totals <- new_totals(fit)$copy_(tensor(c(old[1:2], old[1], c(hits, 0)[1], 0), "float64"))
  }
  if (!has_classes(find_task(fit$loss, NULL))) fit$metrics <- fit$metrics[!is_accuracy(fit$metrics)]
  fit$version <- 2L
}

if_any <- function(x, test) is.null(x) || test(x)

is_whole_fit <- function(fit) {
  s <- as.list.environment(fit)
  for (module in c(s$model, Filter(is_module, c(s$loss, s$metrics)))) module_state(module)
  open_optimizer(s$optimizer)
  if (!is.null(s$schedule)) open_schedule(s$schedule)
  losses <- if (is.list(s$loss)) s$loss else list(s$loss)
  functions <- lapply(c(losses, s$metrics[!is_accuracy(s$metrics)]), stored_function)
  is_state <- function(x) is.list(x) && all(vapply(x, is_tensor, NA))
  is_rows <- function(x) is.null(x) || is.integer(x) && all(x >= 1 & x <= s$count)
  is_seed <- function(x) is.integer(x) && length(x) > 1
  all(
    identical(s$version, 3L), is_module(s$model), vapply(functions, is.function, NA),
    is.list(s$metrics), has_distinct_names(s$metrics), s$task %in% tasks,
    vapply(s[c("batch_size", "patience", "waited", "count")], is_number, NA),
    s$batch_size >= 1, s$patience >= 1, s$waited >= 0, s$count >= 0, is_flag(s$shuffle),
    is_flag(s$validates), is_whole_history(s$history), is_rows(s$held_out), is_rows(s$order),
    s$count == 0 && is.null(s$coding) || is_whole_coding(s$coding$x) && is_whole_coding(s$coding$y),
    if_any(s$done, function(x) is_number(x) && x >= 0 && is.null(s$order) == (s$count == 0)),
    if_any(s$totals, function(x) length(x) %% length(hit_names) == 2 && dtype_of(x) == "float64"),
    if_any(s$seed, is_seed), if_any(s$first_seed, is_seed), if_any(s$last, is_state),
    if_any(s$is_weighted, isTRUE), if_any(s$steps_each_batch, isTRUE),
    if_any(s$clip_grad_norm, function(x) is_number(x) && x > 0), if_any(s$design, is_whole_design),
    if_any(s$goal, function(x) is_number(x) && x >= nrow(s$history)),
    if_any(s$best, function(x) is_number(x$epoch) && is_number(x$loss) && is_state(x$state)),
    if_any(s$stopped, function(x) is_string(x) && x %in% names(stop_reasons)),
    vapply(s$kept, function(batch) is_tensor(tensors_in(batch$target)[[1]]), NA),
    vapply(c(s$frozen, s$resting), is_module, NA)
  )
}

is_whole_history <- function(history) {
  is.data.frame(history) && all(vapply(history, is.numeric, NA)) &&
    (nrow(history) == 0 || all(c("epoch", "loss") %in% names(history)))
}

is_whole_coding <- function(coding) {
  parts <- coding$columns %||% coding$inputs
  if (!is.null(parts)) return(is.list(parts) && all(vapply(parts, is_whole_coding, NA)))
  is.character(coding$levels) || "labels" %in% names(coding)
}

is_whole_design <- function(design) {
  is_scaling <- function(x, width) {
    is.double(x$center) && is.double(x$spread) && all(lengths(x[c("center", "spread")]) == width)
  }
  is_variable <- function(x) is.language(x$code) && is_string(x$kind) && is_number(x$width)
  is_input <- function(x) {
    is_variable(x) && is_scaling(x$scaling, x$width) && all(x$marked %in% seq_len(x$width))
  }
  response <- design$response
  all(
    is_string(design$formula), is.list(design$columns), is.environment(open_scope(design)),
    length(design$terms) > 0, abs(unlist(design$terms)) %in% seq_along(design$inputs),
    vapply(design$inputs, is_input, NA), is_scaling(design$scaling, length(design$scaling$center)),
    is_variable(response), if_any(response$scaling, function(x) is_scaling(x, response$width))
  )
}
