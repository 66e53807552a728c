# The tensor form of deSolve's solvers of initial value problems. `deSolve::ode()` is lifted like
# any other code, and calls one of them. Those that choose their own steps all stand for the true
# solution, which src/solvers/ode.c finds. Euler's method and rk4 are followed step by step.

ode_solver_names <- c(
  "lsoda", "lsodar", "lsode", "lsodes", "vode", "radau", "daspk", "rk", "rk4", "euler"
)

uncovered_ode_options <- c("rootfunc", "lags", "forcings", "mass", "res")

# `f` is the solver of that `name`, and `given` has the arguments of a call.
lifted_ode <- function(f, name, given) {
  places <- stats::setNames(as.list(seq_along(given)), names(given))
  places <- as.list(match.call(f, as.call(c(f, places))))[-1]
  given <- stats::setNames(given[unlist(places)], names(places))
  is_own <- names(given) %in% names(formals(f))
  system <- describe_system(given[is_own], given[!is_own])
  is_imitated <- solving$imitate
  solve_in_r <- function(take) {
    plain <- read_as_r(given[is_own])
    plain$func <- function(time, y, ...) take(system$call(time, y))
    if (solving$record) plain$func <- record_for_r(system)
    if (is.function(plain$events$func)) {
      plain$events$func <- function(time, y, ...) take(system$call(time, y, given$events$func))
    }
    # After a failure on tensors, R's solver runs only to find errors in the arguments, so two times
    # are enough.
    if (solving$imitate && !is_imitated) {
      plain[c("times", "events")] <- list(utils::head(plain$times, 2), NULL)
    }
    do.call(f, plain, quote = TRUE)
  }
  solve <- function() solve_equations(system, name, given[is_own])
  choose_solver(name, given, solve, solve_in_r)
}

# Describes a system of equations. Its `call(time, y)` calls the user's `func` lifted, or another
# function that takes the same arguments.
describe_system <- function(settings, extra) {
  labels <- if (!isFALSE(settings$ynames)) names(settings$y)
  call <- function(time, y, func = settings$func) {
    y <- if (is_tensor(y)) shaped_as(y, stats::setNames(seq_len(length(y)), labels)) else y
    do.call(lift_function(func), c(list(time, y, settings$parms), extra), quote = TRUE)
  }
  list(call = call, y = settings$y, times = settings$times, count = length(settings$y))
}

# The rates and the further outputs in the result of `func`, as vectors. The latter have names.
split_rates <- function(result, count) {
  if (!is.list(result) || length(result[[1]]) != count) {
    abort("value", "`func` must return a list that starts with a rate for each state.")
  }
  list(
    rates = as_vector(as_dtype(as_operand(result[[1]]))),
    outputs = lift_function(unlist)(result[-1])
  )
}

# `func` as a function of one vector, of the time and the states. `pick()` takes what is wanted from
# its split result.
on_one_vector <- function(system, pick) {
  function(x) {
    time <- as_single(tch_narrow(x, 1, 1, 1))
    pick(split_rates(system$call(time, tch_narrow(x, 1, 2, system$count)), system$count))
  }
}

first_arguments <- function(system) {
  unname(without_recording(c(read_as_r(system$times)[1], read_as_r(system$y))))
}

# Records `func` for R's own solver, which would be slow if each call ran lifted code.
record_for_r <- function(system) {
  labels <- NULL
  call <- record_for_numbers(on_one_vector(system, function(found) {
    labels <<- names(found$outputs)
    tch_cat(list(found$rates, as_vector(as_dtype(found$outputs %||% numeric()))))
  }), first_arguments(system))
  function(time, y, ...) {
    values <- call(t(c(time, y)))
    rates <- seq_len(system$count)
    list(values[rates], stats::setNames(values[-rates], labels))
  }
}

solve_equations <- function(system, name, settings) {
  for (option in intersect(uncovered_ode_options, names(Filter(length, settings)))) {
    abort("value", "`", option, "` has no tensor form.")
  }
  count <- length(system$times)
  if (count < 2 || system$count == 0) abort("value", "It needs a state and two times.")
  method <- settings$method %||% name
  if (name == "rk" && is.character(method) && method != "rk") method <- deSolve::rkMethod(method)
  outputs <- NULL
  take_rates <- function(found) {
    outputs <<- found$outputs
    found$rates
  }
  is_fixed <- if (is.list(method)) !method$varstep else method %in% c("euler", "rk4")
  advance <- if (is_fixed) {
    step_fixed(system, if (is.list(method)) method$ID else method, settings$hini, take_rates)
  } else {
    step_freely(system, settings, take_rates)
  }
  events <- read_events(settings$events, system)
  times <- as_vector(as_dtype(events$times))
  parts <- list(t(y <- as_vector(as_dtype(system$y))))
  ends <- unique(c(1, events$rows, length(times)))
  for (k in seq_along(ends)[-1]) {
    if (ends[k - 1] %in% events$rows) y <- events$apply(ends[k - 1], y)
    parts[[k]] <- advance(y, lift_function(`[`)(events$times, ends[k - 1]:ends[k]))
    y <- tch_select(parts[[k]], 1, -1)
  }
  table <- tch_cat(list(tch_unsqueeze(times, 2), tch_cat(parts)), 2)
  add_outputs(table, system, outputs)
}

# Adds the further outputs of `func` and deSolve's attributes to `table`, which has the times and
# the states. `outputs` are those of one call, and give the number and the names of the new columns.
add_outputs <- function(table, system, outputs) {
  labels <- as.character(seq_len(system$count + length(outputs)))
  labels[seq_along(names(system$y))] <- names(system$y)
  labels[system$count + seq_along(names(outputs))] <- names(outputs)
  if (length(outputs) > 0) {
    first <- without_recording(read_as_r(tch_select(table, 1, 1)))
    callback <- new_callback(on_one_vector(system, function(found) found$outputs), first)
    table <- tch_cat(list(table, call_on_rows(callback, table)), 2)
  }
  attributes <- list(dimnames = list(NULL, c("time", labels)), class = c("deSolve", "matrix"))
  with_attributes(table, attributes)
}

# The next two return a function of the first states and the times, which gives the states at the
# later times.

step_fixed <- function(system, method, first_step, take_rates) {
  if (!method %in% c("euler", "rk4") || any(first_step != 0)) {
    abort("value", "Of the methods with fixed steps, only euler and rk4 without `hini` are known.")
  }
  rates <- function(time, y) take_rates(split_rates(system$call(time, y), system$count))
  function(y, times) {
    times <- singles_of(unname(times))
    rows <- list()
    for (k in seq_along(times)[-1]) {
      time <- times[[k - 1]]
      step <- times[[k]] - time
      slope <- rates(time, y)
      if (method == "rk4") {
        second <- rates(time + step / 2, y + step / 2 * slope)
        third <- rates(time + step / 2, y + step / 2 * second)
        slope <- (slope + 2 * (second + third) + rates(time + step, y + step * third)) / 6
      }
      y <- rows[[k - 1]] <- y + step * slope
    }
    tch_stack(rows)
  }
}

step_freely <- function(system, settings, take_rates) {
  rates <- on_one_vector(system, take_rates)
  tolerance <- max(min(1e-9, read_as_r(settings$rtol)), 1e-14)
  negligible <- 1e4 * min(1e-6, read_as_r(settings$atol)) + 1e-280
  solve <- function(callback, y, times, longest_step = Inf) {
    force(y)
    states <- run_solver(
      callback, "states", times, function(parameters) tch_cat(list(y, parameters)),
      tolerance = tolerance, negligible = negligible, longest_step = longest_step
    )
    tch_narrow(states, 1, 2, length(times) - 1)
  }
  if (!has_gradient(system$times)) {
    callback <- new_callback(rates, first_arguments(system), 1)
    longest_step <- Find(function(x) x > 0, c(read_as_r(settings$hmax), Inf))
    return(function(y, times) solve(callback, y, times, longest_step))
  }
  # Times that have a gradient become two more states: the time, and the length of its interval.
  # Each interval then runs from 0 to 1.
  count <- system$count
  callback <- new_callback(held = 1, first = c(0, first_arguments(system), 0), function(x) {
    length <- tch_narrow(x, 1, count + 3, 1)
    tch_cat(list(length, length * rates(tch_narrow(x, 1, 2, count + 1)), 0 * length))
  })
  function(y, times) {
    times <- tch_split(as_vector(as_dtype(times)), 1)
    rows <- list()
    for (k in seq_along(times)[-1]) {
      start <- tch_cat(list(times[[k - 1]], y, times[[k]] - times[[k - 1]]))
      y <- rows[[k - 1]] <- tch_narrow(as_vector(solve(callback, start, 0:1)), 1, 2, count)
    }
    tch_stack(rows)
  }
}

# The `times` of the output, which include those of the events; the `rows` after which there are
# events; and `apply(row, y)`, which gives the states after them.
read_events <- function(events, system) {
  if (is.null(events$data) && is.null(events$func)) return(list(times = system$times))
  data <- if (is.null(events$func)) as.list(as.data.frame(events$data))
  if (has_gradient(list(system$times, events$time, data$time)) || !is.null(events$ties)) {
    abort("value", "`events` with `ties`, or at times that have a gradient, have no tensor form.")
  }
  times <- read_as_r(system$times)
  at <- read_as_r(data$time %||% events$time)
  is_inside <- at >= min(times) & at <= max(times) | is.null(data)
  if (!all(at[is_inside] %in% times)) {
    times <- sort(c(deSolve::cleanEventTimes(times, at[is_inside]), at[is_inside]))
  }
  if (is.unsorted(times, strictly = TRUE) || is.null(at)) {
    abort("value", "`events` need their own times, and rising `times` that include them.")
  }
  apply <- function(row, y) {
    if (is.null(data)) return(as_vector(as_dtype(system$call(times[row], y, events$func))))
    for (k in which(at == times[row])) y <- apply_event(y, data, k, names(system$y))
    y
  }
  list(times = times, rows = sort(match(at[is_inside], times)), apply = apply)
}

apply_event <- function(y, data, k, labels) {
  find <- function(x, table, find) if (is.numeric(x)) x else find(as.character(x), table)
  state <- find(data$var[k], labels, match)
  method <- find(data$method[k], c("replace", "add", "multiply"), charmatch)
  if (!isTRUE(state %in% seq_len(length(y)) && method %in% 1:3)) {
    abort("value", "An event has an unknown `var` or `method`.")
  }
  value <- as_single(data$value[k])
  changed <- switch(method, value, y + value, y * value)
  tch_where(as_dtype(seq_len(length(y)) == state, "bool"), changed, y)
}
