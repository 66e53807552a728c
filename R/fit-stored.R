# A fit that may have just been loaded. docs/stored-format.md lists its variables.

open_fit <- function(fit) {
  if (!is.environment(fit)) refuse_damaged("fit")
  if (identical(fit$opened, this_session) && identical(fit$version, 2L)) return(fit)
  check_stored("fit", {
    if (identical(fit$version, 1L)) upgrade_fit(fit)
    is_whole_fit(fit)
  })
  attach_for_scripts(list(fit$loss, fit$metrics))
  fit$opened <- this_session
  fit
}

# Version 1 has a total for each metric, and counted accuracy whatever the task.
upgrade_fit <- function(fit) {
  if (!is.null(fit$totals)) {
    old <- as.double(fit$totals)
    hits <- old[-(1:2)][is_accuracy(fit$metrics)]
    fit$totals <- new_totals(fit)$copy_(tensor(c(old[1:2], old[1], c(hits, 0)[1], 0), "float64"))
  }
  if (task_of(fit) %in% c("regression", "unknown")) {
    fit$metrics <- fit$metrics[!is_accuracy(fit$metrics)]
  }
  fit$version <- 2L
}

is_whole_fit <- function(fit) {
  s <- as.list.environment(fit)
  for (module in c(s$model, Filter(is_module, c(s$loss, s$metrics)))) module_state(module)
  open_optimizer(s$optimizer)
  if (!is.null(s$schedule)) open_schedule(s$schedule)
  functions <- lapply(c(list(s$loss), s$metrics[!is_accuracy(s$metrics)]), stored_function)
  is_state <- function(x) is.list(x) && all(vapply(x, is_tensor, NA))
  is_rows <- function(x) is.null(x) || is.integer(x) && all(x >= 1 & x <= s$count)
  if_any <- function(x, test) is.null(x) || test(x)
  all(
    identical(s$version, 2L), is_module(s$model), vapply(functions, is.function, NA),
    is.list(s$metrics), has_distinct_names(s$metrics), if_any(s$task, function(x) x %in% tasks),
    vapply(s[c("batch_size", "patience", "waited", "count")], is_number, NA),
    s$batch_size >= 1, s$patience >= 1, s$waited >= 0, s$count >= 0, is_flag(s$shuffle),
    is_flag(s$validates), is_whole_history(s$history), is_rows(s$held_out), is_rows(s$order),
    s$count == 0 && is.null(s$coding) || is_whole_coding(s$coding$x) && is_whole_coding(s$coding$y),
    if_any(s$done, function(x) is_number(x) && x >= 0 && is.null(s$order) == (s$count == 0)),
    if_any(s$totals, function(x) length(x) == length(total_names) && dtype_of(x) == "float64"),
    if_any(s$seed, function(x) is.integer(x) && length(x) > 1), if_any(s$last, is_state),
    if_any(s$best, function(x) is_number(x$epoch) && is_number(x$loss) && is_state(x$state)),
    if_any(s$stopped, function(x) is_string(x) && x %in% c("early", "diverged", "interrupted")),
    vapply(s$kept, function(batch) is_tensor(batch$target), NA),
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
