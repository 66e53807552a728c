#' Schedules for the learning rate
#'
#' Call a schedule's `$step()` after each epoch, or after each step of the optimizer, and outside a
#' compiled function. It multiplies the present `$lr` of every parameter group, so schedules can be
#' combined. `$get_last_lr()` gives those rates, and `$last_epoch` counts the steps.
#'
#' * `lr_step()` multiplies by `gamma` at every `step_size`-th step.
#' * `lr_cosine_annealing()` goes down half a cosine to `eta_min` in `T_max` steps, and then up
#'   again.
#' * `lr_warmup()` at once lowers the rate to `start_factor` times itself, and brings it back along
#'   a line in `total_iters` steps. It is PyTorch's `LinearLR`.
#' * `lr_reduce_on_plateau()` has `$step(metrics)`, which takes a number such as the validation
#'   loss. It multiplies by `factor` when that has not improved for more than `patience` steps.
#'
#' A schedule that is saved in one call with the parameters and the optimizer comes back connected.
#'
#' @param optimizer See [tch_optimizers].
#' @param step_size,T_max,total_iters,patience Numbers of steps.
#' @param gamma,factor,start_factor What the rate is multiplied by.
#' @param eta_min,min_lr The lowest rate. `min_lr` may have one for each group.
#' @param mode Whether the metric should fall, `"min"`, or rise, `"max"`.
#' @param threshold,threshold_mode The least gain that counts: a share of the size of the best
#'   value so far, `"rel"`, or an amount, `"abs"`.
#' @param cooldown How many steps after a reduction do not count.
#' @param eps A smaller reduction is not made.
#' @return A schedule.
#' @examples
#' optimizer <- tch_sgd(tch_zeros(1, requires_grad = TRUE), lr = 0.1)
#' schedule <- lr_cosine_annealing(optimizer, T_max = 4)
#' for (epoch in 1:4) {
#'   schedule$step()
#'   print(optimizer$lr)
#' }
#' @name lr_schedules
NULL

# Like an optimizer, a schedule is an environment of data alone; see docs/stored-format.md.

learning_rates <- function(optimizer) {
  if (!inherits(optimizer, "ctensor_optimizer") || !is.environment(optimizer)) {
    abort("argument", "`optimizer` must be an optimizer, not ", describe(optimizer), ".")
  }
  vapply(optimizer$param_groups, `[[`, 0, "lr", USE.NAMES = FALSE)
}

new_schedule <- function(kind, optimizer, settings, ...) {
  state <- list(
    version = 1L, kind = kind, optimizer = optimizer, settings = settings, last_epoch = 0,
    initial = learning_rates(optimizer), opened = this_session, ...
  )
  structure(list2env(state, parent = emptyenv()), class = "ctensor_schedule")
}

#' @rdname lr_schedules
#' @export
lr_step <- function(optimizer, step_size, gamma = 0.1) {
  new_schedule("step", optimizer, list(
    step_size = check_whole(step_size, "step_size", 1), gamma = check_tolerance(gamma, "gamma")
  ))
}

#' @rdname lr_schedules
#' @export
lr_cosine_annealing <- function(optimizer, T_max, eta_min = 0) { # nolint: object_name_linter.
  new_schedule("cosine_annealing", optimizer, list(
    T_max = check_whole(T_max, "T_max", 1), eta_min = check_tolerance(eta_min, "eta_min")
  ))
}

#' @rdname lr_schedules
#' @export
lr_warmup <- function(optimizer, total_iters = 5, start_factor = 1 / 3) {
  start_factor <- check_number(start_factor, "start_factor")
  if (start_factor <= 0 || start_factor > 1) {
    abort("argument", "`start_factor` must be above 0 and at most 1, not ", start_factor, ".")
  }
  schedule <- new_schedule("warmup", optimizer, list(
    total_iters = check_whole(total_iters, "total_iters", 1), start_factor = start_factor
  ))
  optimizer$lr <- schedule[["initial"]] * start_factor
  schedule
}

#' @rdname lr_schedules
#' @export
lr_reduce_on_plateau <- function(optimizer, mode = "min", factor = 0.1, patience = 10,
                                 threshold = 1e-4, threshold_mode = "rel", cooldown = 0, min_lr = 0,
                                 eps = 1e-8) {
  check_choice(mode, c("min", "max"), "mode")
  check_choice(threshold_mode, c("rel", "abs"), "threshold_mode")
  factor <- check_tolerance(factor, "factor")
  if (factor >= 1) abort("argument", "`factor` must be below 1, not ", factor, ".")
  min_lr <- for_each_group(min_lr, length(learning_rates(optimizer)), "min_lr")
  settings <- list(
    mode = mode, factor = factor, patience = check_whole(patience, "patience", 0),
    threshold = check_tolerance(threshold, "threshold"), threshold_mode = threshold_mode,
    cooldown = check_whole(cooldown, "cooldown", 0),
    min_lr = vapply(min_lr, check_tolerance, 0, "min_lr"), eps = check_tolerance(eps, "eps")
  )
  best <- if (mode == "min") Inf else -Inf
  new_schedule("reduce_on_plateau", optimizer, settings, best = best, bad_steps = 0, cooling = 0)
}

# Each gives the rates after step `n`, from those before it.
schedule_rules <- list(
  step = function(rates, n, s, ...) if (n %% s$step_size == 0) rates * s$gamma else rates,
  cosine_annealing = function(rates, n, s, state, ...) {
    height <- function(n) 1 + cos(pi * n / s$T_max)
    # The last rate was the minimum, where the height is 0, so the next cannot be a multiple of it.
    is_bottom <- (n - 1) %% (2 * s$T_max) == s$T_max
    if (is_bottom) return(rates + (state[["initial"]] - s$eta_min) * height(n) / 2)
    s$eta_min + (rates - s$eta_min) * height(n) / height(n - 1)
  },
  warmup = function(rates, n, s, ...) {
    share <- function(n) s$start_factor + (1 - s$start_factor) * min(n / s$total_iters, 1)
    rates * (share(n) / share(n - 1))
  },
  reduce_on_plateau = function(rates, n, s, state, metrics) {
    sign <- if (s$mode == "min") -1 else 1
    best <- state[["best"]]
    # A share of a negative best, as PyTorch takes it, would count a small loss as a gain.
    unit <- if (s$threshold_mode == "rel" && is.finite(best)) abs(best) else 1
    goal <- best + sign * s$threshold * unit
    is_better <- isTRUE(sign * metrics > sign * goal)
    if (is_better) state[["best"]] <- metrics
    state[["bad_steps"]] <- if (is_better || state[["cooling"]] > 0) 0 else state[["bad_steps"]] + 1
    state[["cooling"]] <- max(state[["cooling"]] - 1, 0)
    if (state[["bad_steps"]] <= s$patience) return(rates)
    state[["bad_steps"]] <- 0
    state[["cooling"]] <- s$cooldown
    lowered <- pmax(rates * s$factor, s$min_lr)
    ifelse(rates - lowered > s$eps, lowered, rates)
  }
)

check_schedule <- function(state) {
  check_stored("schedule", {
    s <- as.list.environment(state)
    is_plateau <- s$kind == "reduce_on_plateau"
    constructor <- get(paste0("lr_", s$kind), topenv())
    groups <- length(group_settings(open_optimizer(s$optimizer)))
    # The constructor checks the settings, on an optimizer that may be changed.
    stand_in <- structure(list2env(as.list.environment(s$optimizer)), class = class(s$optimizer))
    fresh <- do.call(constructor, c(list(stand_in), s$settings))
    counts <- s[c("last_epoch", if (is_plateau) c("best", "bad_steps", "cooling"))]
    all(
      identical(s$version, 1L), identical(s$settings, fresh[["settings"]]),
      vapply(counts, is_number, NA), is.double(s$initial), length(s$initial) == groups
    )
  })
}

open_schedule <- function(state) {
  if (is.environment(state) && identical(state[["opened"]], this_session)) return(state)
  check_schedule(state)
  state[["opened"]] <- this_session
  state
}

advance_schedule <- function(state, metrics) {
  rule <- schedule_rules[[state[["kind"]]]]
  if (state[["kind"]] == "reduce_on_plateau") {
    if (!is.numeric(metrics) || length(metrics) != 1) {
      abort("argument", "`metrics` must be one number, not ", describe(metrics), ".")
    }
    metrics <- as.double(metrics)
  } else if (!is.null(metrics)) {
    abort("argument", "Only the `$step()` of `lr_reduce_on_plateau()` takes `metrics`.")
  }
  optimizer <- state[["optimizer"]]
  n <- state[["last_epoch"]] + 1
  optimizer$lr <- rule(learning_rates(optimizer), n, state[["settings"]], state, metrics)
  state[["last_epoch"]] <- n
  invisible()
}

#' @export
`$.ctensor_schedule` <- function(x, name) {
  open_schedule(x)
  switch(name,
    step = function(metrics = NULL) advance_schedule(x, metrics),
    get_last_lr = function() learning_rates(x[["optimizer"]]),
    last_epoch = ,
    optimizer = x[[name]],
    x[["settings"]][[name]] %||% refuse_setting(x, name, "A schedule")
  )
}

#' @export
`$<-.ctensor_schedule` <- function(x, name, value) { # nolint: object_name_linter.
  # As in `schedule$optimizer$lr <- 0.1`.
  if (name == "optimizer" && identical(value, x[[name]])) return(x)
  abort("argument", "`$", name, "` of a schedule cannot be assigned. Make a new schedule.")
}

#' @export
.DollarNames.ctensor_schedule <- function(x, pattern = "") { # nolint: object_name_linter.
  settings <- names(open_schedule(x)[["settings"]])
  grep(pattern, c("step", "get_last_lr", "last_epoch", "optimizer", settings), value = TRUE)
}

#' @export
print.ctensor_schedule <- function(x, ...) {
  open_schedule(x)
  writeLines(c(
    paste0("<", x[["kind"]], " schedule after ", counted(x[["last_epoch"]], "step"), ">"),
    setting_lines(c(list(lr = x$get_last_lr()), x[["settings"]]))
  ))
  invisible(x)
}
