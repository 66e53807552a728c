# What every schedule can do: take a step, and be saved, restored and printed.

# `s` is a list of a schedule's variables.
is_whole_schedule <- function(s) {
  constructor <- get(paste0("lr_", s$kind), topenv())
  groups <- length(group_settings(open_optimizer(s$optimizer)))
  # The settings are checked by calling the constructor with them, on a copy of the optimizer, which
  # it may change. The user's functions are replaced for that call, since they may read variables
  # that are not there yet.
  stand_in <- structure(list2env(as.list.environment(s$optimizer)), class = class(s$optimizer))
  settings <- rapply(s$settings, function(f) identity, "function", how = "replace")
  fresh <- do.call(constructor, c(list(stand_in), settings))
  counts <- s[c("last_epoch", if (s$kind == "reduce_on_plateau") plateau_counts)]
  all(
    identical(s$version, 2L), is_flag(s$verbose), vapply(counts, is_number, NA), s$last_epoch >= 0,
    identical(lapply(settings, unname), fresh[["settings"]]), is.double(s$initial),
    length(s$initial) == groups
  )
}

plateau_counts <- c(best = "best", num_bad_epochs = "bad_steps", cooldown_counter = "cooling")

open_schedule <- function(state) {
  if (is.environment(state) && identical(state[["opened"]], this_session)) return(state)
  check_stored("schedule", {
    if (identical(state[["version"]], 1L)) list2env(list(version = 2L, verbose = FALSE), state)
    is_whole_schedule(as.list.environment(state))
  })
  state[["opened"]] <- this_session
  state
}

# The variables that change as a schedule runs, by their names in its snapshot.
schedule_counts <- function(state) {
  is_plateau <- state[["kind"]] == "reduce_on_plateau"
  c(last_epoch = "last_epoch", base_lrs = "initial", if (is_plateau) plateau_counts)
}

saved_settings <- function(state) state[["settings"]][names(state[["settings"]]) != "lr_lambda"]

snapshot_schedule <- function(state) {
  c(
    list(kind = state[["kind"]], last_lr = learning_rates(state[["optimizer"]])),
    lapply(schedule_counts(state), get, envir = state), saved_settings(state)
  )
}

restore_schedule <- function(state, snapshot) {
  own <- snapshot_schedule(state)
  if (!is.list(snapshot) || !identical(snapshot[["kind"]], own$kind)) {
    abort("argument", "`state_dict` must be that of a schedule from `lr_", own$kind, "()`.")
  }
  s <- as.list.environment(state)
  s[schedule_counts(state)] <- snapshot[names(schedule_counts(state))]
  s$settings[names(saved_settings(state))] <- snapshot[names(saved_settings(state))]
  fits <- setequal(names(snapshot), names(own)) && length(snapshot$last_lr) == length(own$last_lr)
  if (!fits || !isTRUE(tryCatch(is_whole_schedule(s), error = function(error) FALSE))) {
    abort(
      "argument", "`state_dict` does not fit the schedule, which is unchanged.\nIt must have ",
      "valid values of ", toString(names(own)), ", for ",
      count_with_noun(length(own$last_lr), "group"), "."
    )
  }
  rates <- per_group(snapshot$last_lr, s$optimizer, "last_lr")
  if (s$kind == "one_cycle") cycle_rates(rates, s$last_epoch, s$settings, s)
  s$optimizer$lr <- rates
  invisible(list2env(s, state))
}

advance_schedule <- function(state, metrics) {
  rule <- schedule_rules[[state[["kind"]]]]
  if (state[["kind"]] == "reduce_on_plateau") {
    if (!is.numeric(metrics) || length(metrics) != 1) {
      abort("argument", "`metrics` must be one number, not ", describe_value(metrics), ".")
    }
    metrics <- as.double(metrics)
  } else if (!is.null(metrics)) {
    abort("argument", "Only the `$step()` of `lr_reduce_on_plateau()` takes `metrics`.")
  }
  optimizer <- state[["optimizer"]]
  n <- state[["last_epoch"]] + 1
  before <- learning_rates(optimizer)
  if (length(before) != length(state[["initial"]])) {
    abort("argument", "The optimizer has gained a parameter group. Make a new schedule.")
  }
  rates <- rule(before, n, state[["settings"]], state, metrics)
  set_rates(optimizer, rates)
  state[["last_epoch"]] <- n
  if (state[["verbose"]] && any(rates != before)) {
    message("Step ", n, ": the learning rate is now ", toString(signif(rates, 4)), ".")
  }
  invisible()
}

#' @export
`$.ctensor_schedule` <- function(x, name) {
  open_schedule(x)
  switch(name,
    step = function(metrics = NULL) advance_schedule(x, metrics),
    get_last_lr = function() learning_rates(x[["optimizer"]]),
    state_dict = function() snapshot_schedule(x),
    load_state_dict = function(state_dict) restore_schedule(x, state_dict),
    base_lrs = x[["initial"]],
    last_epoch = ,
    optimizer = x[[name]],
    x[["settings"]][[name]] %||% refuse_setting(x, name, "A schedule")
  )
}

#' @export
`$<-.ctensor_schedule` <- function(x, name, value) { # nolint: object_name_linter.
  # `schedule$optimizer$lr <- 0.1` ends by assigning `$optimizer` to itself, which must be allowed.
  if (name == "optimizer" && identical(value, x[[name]])) return(x)
  abort("argument", "`$", name, "` of a schedule cannot be assigned. Make a new schedule.")
}

#' @export
.DollarNames.ctensor_schedule <- function(x, pattern = "") { # nolint: object_name_linter.
  settings <- names(open_schedule(x)[["settings"]])
  methods <- c("step", "get_last_lr", "state_dict", "load_state_dict")
  grep(pattern, c(methods, "base_lrs", "last_epoch", "optimizer", settings), value = TRUE)
}

#' @export
print.ctensor_schedule <- function(x, ...) {
  open_schedule(x)
  writeLines(c(
    paste0("<", x[["kind"]], " schedule after ", count_with_noun(x[["last_epoch"]], "step"), ">"),
    setting_lines(c(list(lr = x$get_last_lr()), saved_settings(x)))
  ))
  invisible(x)
}
