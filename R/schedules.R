#' Schedules for the learning rate
#'
#' Call a schedule's `$step()` after each epoch, or after each step of the optimizer. If the
#' training step is compiled, call it outside that function, which then uses the new rate without
#' being recorded again. `$get_last_lr()` gives the rate of each parameter group, and `$last_epoch`
#' counts the steps.
#'
#' These multiply the present `$lr`, so they can be combined:
#' * `lr_step()` multiplies by `gamma` at every `step_size`-th step.
#' * `lr_cosine_annealing()` goes down half a cosine to `eta_min` in `T_max` steps, and then up
#'   again.
#' * `lr_warmup()` at once lowers the rate to `start_factor` times itself, and brings it back along
#'   a line in `total_iters` steps. It is PyTorch's `LinearLR`.
#' * `lr_reduce_on_plateau()` has `$step(metrics)`, which takes a number such as the validation
#'   loss. It multiplies by `factor` when that has not improved for more than `patience` steps.
#' * `lr_multiplicative()` multiplies by `lr_lambda(n)` at step `n`.
#'
#' These set it, at once and at each step:
#' * `lr_lambda()` to `lr_lambda(n)` times the rate that the optimizer had before its first
#'   schedule. `n` starts at 0.
#' * `lr_one_cycle()` to a rate that rises from `max_lr / div_factor` to `max_lr`, and then falls to
#'   that start divided by `final_div_factor`. It is meant to step after each batch, and more than
#'   `total_steps` are an error. The momentum, or Adam's first beta, moves the other way.
#'
#' A schedule that is saved in one call with the parameters and the optimizer comes back connected.
#' `$state_dict()` is a snapshot of all but its functions. `$load_state_dict()` takes that of a
#' schedule of the same kind, and also gives the optimizer the rates of that time.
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
#' @param lr_lambda A function of the number of steps, or a list with one for each group.
#' @param max_lr,base_momentum,max_momentum The ends of the cycle, for all groups or for each.
#' @param total_steps,epochs,steps_per_epoch The length of the cycle is `total_steps`, or else
#'   `epochs * steps_per_epoch`.
#' @param pct_start The share of the cycle in which the rate rises.
#' @param anneal_strategy Whether it moves along half a cosine, `"cos"`, or a line, `"linear"`.
#' @param cycle_momentum Whether to change the momentum.
#' @param div_factor,final_div_factor See above.
#' @param last_epoch -1 starts a new schedule. A number from 0 resumes an earlier schedule of the
#'   optimizer that had taken this many steps, and takes the next step at once.
#' @param verbose Whether a message tells each new rate.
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
    abort("argument", "`optimizer` must be an optimizer, not ", describe_value(optimizer), ".")
  }
  vapply(groups_with(open_optimizer(optimizer), "lr"), `[[`, 0, "lr", USE.NAMES = FALSE)
}

# Sets the rate of each group. This is quicker than `optimizer$lr <- rates`, which matters when a
# schedule steps after each batch.
set_rates <- function(optimizer, rates) {
  groups <- group_settings(optimizer)
  for (k in seq_along(groups)) groups[[k]]$lr <- check_tolerance(rates[k], "lr")
  optimizer[["settings"]] <- groups
}

# A setting that may differ between groups, as a vector or list with a value for each.
per_group <- function(value, optimizer, name, check = check_tolerance) {
  count <- length(learning_rates(optimizer))
  if (is.list(value) && length(value) == 1) value <- value[[1]]
  unlist(lapply(unname(for_each_group(value, count, name)), check, name))
}

new_schedule <- function(kind, optimizer, settings, last_epoch = -1, verbose = FALSE, ...) {
  rates <- learning_rates(optimizer)
  is_resumed <- check_whole(last_epoch, "last_epoch", -1) >= 0
  earlier <- optimizer[["initial_lr"]]
  if (is_resumed && length(earlier) < length(rates) && kind != "one_cycle") {
    abort(
      "argument", "`last_epoch` resumes a schedule, but this optimizer has had none.\nLoad its ",
      "`$state_dict()` first, or leave `last_epoch` at -1."
    )
  }
  first <- replace(rates, seq_along(earlier), earlier)
  state <- structure(class = "ctensor_schedule", list2env(parent = emptyenv(), list(
    version = 2L, kind = kind, optimizer = optimizer, settings = settings,
    verbose = check_flag(verbose, "verbose"), last_epoch = last_epoch + 1,
    initial = if (is_resumed || kind == "lambda") first else rates, opened = this_session, ...
  )))
  if (is_resumed || kind %in% c("lambda", "one_cycle")) {
    # Cosine annealing resumes by its closed formula, which is right whatever rate the optimizer has
    # now.
    rule <- if (kind == "cosine_annealing") cosine_rates else schedule_rules[[kind]]
    optimizer$lr <- rule(rates, last_epoch + 1, settings, state)
  }
  optimizer[["initial_lr"]] <- first
  state
}

#' @rdname lr_schedules
#' @export
lr_step <- function(optimizer, step_size, gamma = 0.1, last_epoch = -1, verbose = FALSE) {
  new_schedule("step", optimizer, list(
    step_size = check_whole(step_size, "step_size", 1), gamma = check_tolerance(gamma, "gamma")
  ), last_epoch, verbose)
}

#' @rdname lr_schedules
#' @export
lr_cosine_annealing <- function(optimizer, T_max, eta_min = 0, # nolint: object_name_linter.
                                last_epoch = -1, verbose = FALSE) {
  new_schedule("cosine_annealing", optimizer, list(
    T_max = check_whole(T_max, "T_max", 1), eta_min = check_tolerance(eta_min, "eta_min")
  ), last_epoch, verbose)
}

#' @rdname lr_schedules
#' @export
lr_lambda <- function(optimizer, lr_lambda, last_epoch = -1, verbose = FALSE) {
  settings <- list(lr_lambda = per_group(lr_lambda, optimizer, "lr_lambda", check_function))
  new_schedule("lambda", optimizer, settings, last_epoch, verbose)
}

#' @rdname lr_schedules
#' @export
lr_multiplicative <- function(optimizer, lr_lambda, last_epoch = -1, verbose = FALSE) {
  settings <- list(lr_lambda = per_group(lr_lambda, optimizer, "lr_lambda", check_function))
  new_schedule("multiplicative", optimizer, settings, last_epoch, verbose)
}

#' @rdname lr_schedules
#' @export
lr_one_cycle <- function(optimizer, max_lr, total_steps = NULL, epochs = NULL,
                         steps_per_epoch = NULL, pct_start = 0.3, anneal_strategy = "cos",
                         cycle_momentum = TRUE, base_momentum = 0.85, max_momentum = 0.95,
                         div_factor = 25, final_div_factor = 1e4, last_epoch = -1,
                         verbose = FALSE) {
  if (is.null(total_steps) && (is.null(epochs) || is.null(steps_per_epoch))) {
    abort("argument", "Give `total_steps`, or both `epochs` and `steps_per_epoch`.")
  }
  epochs <- check_whole(epochs %||% 1, "epochs", 1)
  steps_per_epoch <- check_whole(steps_per_epoch %||% 1, "steps_per_epoch", 1)
  total_steps <- total_steps %||% (epochs * steps_per_epoch)
  check_choice(anneal_strategy, c("cos", "linear"), "anneal_strategy")
  settings <- list(
    max_lr = per_group(max_lr, optimizer, "max_lr"),
    total_steps = check_whole(total_steps, "total_steps", 1),
    pct_start = check_share(pct_start, "pct_start"), anneal_strategy = anneal_strategy,
    cycle_momentum = check_flag(cycle_momentum, "cycle_momentum"),
    base_momentum = per_group(base_momentum, optimizer, "base_momentum", check_share),
    max_momentum = per_group(max_momentum, optimizer, "max_momentum", check_share),
    div_factor = check_positive(div_factor, "div_factor"),
    final_div_factor = check_positive(final_div_factor, "final_div_factor")
  )
  if (cycle_momentum && !any(c("momentum", "betas") %in% names(group_settings(optimizer)[[1]]))) {
    abort("argument", "This optimizer has no momentum to cycle. Set `cycle_momentum = FALSE`.")
  }
  new_schedule("one_cycle", optimizer, settings, last_epoch, verbose)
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
                                 eps = 1e-8, verbose = FALSE) {
  check_choice(mode, c("min", "max"), "mode")
  check_choice(threshold_mode, c("rel", "abs"), "threshold_mode")
  factor <- check_tolerance(factor, "factor")
  if (factor >= 1) abort("argument", "`factor` must be below 1, not ", factor, ".")
  settings <- list(
    mode = mode, factor = factor, patience = check_whole(patience, "patience", 0),
    threshold = check_tolerance(threshold, "threshold"), threshold_mode = threshold_mode,
    cooldown = check_whole(cooldown, "cooldown", 0),
    min_lr = per_group(min_lr, optimizer, "min_lr"), eps = check_tolerance(eps, "eps")
  )
  best <- if (mode == "min") Inf else -Inf
  new_schedule(
    "reduce_on_plateau", optimizer, settings, -1, verbose, best = best, bad_steps = 0, cooling = 0
  )
}

cosine_rates <- function(rates, n, s, state) {
  s$eta_min + (state[["initial"]] - s$eta_min) * (1 + cos(pi * n / s$T_max)) / 2
}

lambda_factors <- function(s, n) {
  vapply(s$lr_lambda, function(f) check_tolerance(as_r_value(f(n)), "lr_lambda(n)"), 0)
}

# Gives the rates of lr_one_cycle() after step `n`, and also sets the optimizer's momentum. As in
# PyTorch, step `total_steps` goes a little past the end of the cycle.
cycle_rates <- function(rates, n, s, state, ...) {
  if (n > s$total_steps) {
    abort(
      "value", "This is step ", n, " of a cycle of ", s$total_steps, ".\nMake `total_steps` the ",
      "number of epochs times that of batches."
    )
  }
  peak <- s$pct_start * s$total_steps - 1
  ends <- if (n <= peak) c(0, peak) else c(peak, s$total_steps - 1)
  share <- if (ends[2] > ends[1]) (n - ends[1]) / (ends[2] - ends[1]) else 1
  if (s$anneal_strategy == "cos") share <- (1 - cos(pi * share)) / 2
  # The height is 1 at the peak, and 0 at both ends.
  height <- if (n <= peak) share else 1 - share
  if (s$cycle_momentum) {
    set_momentum(state[["optimizer"]], s$max_momentum + (s$base_momentum - s$max_momentum) * height)
  }
  lowest <- s$max_lr / s$div_factor / if (n <= peak) 1 else s$final_div_factor
  pmax.int(lowest + (s$max_lr - lowest) * height, 0)
}

set_momentum <- function(optimizer, values) {
  groups <- group_settings(optimizer)
  values <- pmin.int(pmax.int(values, 0), 1 - 1e-9)
  name <- if (is.null(groups[[1]]$betas)) "momentum" else "betas"
  for (k in seq_along(groups)) groups[[k]][[name]][1] <- values[k]
  optimizer[["settings"]] <- groups
}

# Each rule gives the rates after step `n`, from the `rates` before it and the settings `s`.
schedule_rules <- list(
  step = function(rates, n, s, ...) if (n %% s$step_size == 0) rates * s$gamma else rates,
  lambda = function(rates, n, s, state, ...) state[["initial"]] * lambda_factors(s, n),
  multiplicative = function(rates, n, s, ...) rates * lambda_factors(s, n),
  one_cycle = cycle_rates,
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
    # A relative threshold is a share of the size of the best value. PyTorch keeps the sign, so that
    # with a negative best it would count a slightly worse value as a gain.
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
