# The values and the slopes, at a fit, of a function of the parameters that gives many numbers. Like
# `nll`, it is lifted and checked against differences of plain R, which take over if that fails.

# Returns the `result` of `f` as R's values, its numbers as `values`, `evaluate(par)` for those at
# other working values, and `find_rows(places)`. The last gives the rows of the Jacobian for the
# numbers at those places in the result. It has a column for each working value. `what` is the name
# of `f` for messages.
open_slopes <- function(f, arguments, fit, what) {
  model <- replace(fit$model, "arguments", list(arguments))
  par <- fit$working$par
  on_tensors <- bind_arguments(tch_lift(f), model)
  plain <- choose_reference(bind_arguments(unwrap_function(f), model), on_tensors, par)
  result <- read_as_r(plain$first)
  values <- flatten_result(result, what)
  evaluate <- function(par, f = plain$evaluate) {
    found <- catch_failure(flatten_result(read_as_r(f(par)), what), function(error) NULL)
    if (length(found) == length(values)) found else NA * values
  }
  steps <- choose_steps(fit)
  guard <- if (plain$is_lifted) identity else build_guard(c(unwrap_function(f), arguments))
  exact <- NULL
  is_refused <- FALSE
  lift <- function() {
    runs <- count_solver_runs()
    lifted <- lift_slopes(on_tensors, par, what)
    # R's solvers are too rough for these checks; see R/mle-solvers.R.
    has_solver <- count_solver_runs() > runs
    precise <- function(par, imitate = FALSE) call_on_numbers(on_tensors, par, imitate)
    if (has_solver) lifted$values <- evaluate(par, function(par) precise(par, TRUE))
    is_same <- length(lifted$values) == length(values) &&
      isTRUE(all((abs(lifted$values - values) <= 1e-7 * abs(values) + 1e-9)[is.finite(values)]))
    if (!is_same) refuse_derivatives(what, " gives other values on tensors than in plain R.")
    if (has_solver) plain$evaluate <<- precise
    lifted$find_rows
  }
  find_rows <- function(places) {
    rows <- if (!is_refused) tryCatch(ctensor_error_gradient = identity, {
      exact <<- exact %||% guard(lift())
      confirm_rows(exact(places), function(par) evaluate(par)[places], par, steps, what)
    })
    if (is.matrix(rows)) return(rows)
    if (!is_refused) {
      inform_user("fit", "The derivatives of ", what, " are numerical.\n", conditionMessage(rows))
    }
    is_refused <<- TRUE
    difference_rows(function(par) evaluate(par)[places], par, steps)
  }
  list(result = result, values = values, evaluate = evaluate, find_rows = find_rows)
}

# One vector, or one tensor, of all the numbers in a result.
flatten_result <- function(result, what) {
  if (isS4(result) && !is_tensor(result)) result <- as.matrix(result)
  if (is_tensor(result)) return(as_vector(as_dtype(result)))
  if (is.list(result)) return(do.call(join_values, unname(lapply(result, flatten_result, what))))
  if (!is.numeric(result) && !is.logical(result)) {
    abort(
      "argument", what, " must return numbers or a list of them, not ", describe_value(result), "."
    )
  }
  as.double(result)
}

# A first step for each working value, which stays within its bounds. One that `is_known` has a
# variance, and room on both sides. A fixed one has a step of 0.
choose_steps <- function(fit) {
  model <- fit$model
  par <- fit$working$par
  errors <- flatten_values(fit$se)[model$owners]
  errors[!model$is_random] <- sqrt(diag(fit$working$vcov))
  is_known <- !is.na(errors) & errors > 0
  room <- pmin(par - model$lower, model$upper - par)
  inward <- turn_inward(model, par, 1e-3 * guess_sizes(par))
  list(sizes = ifelse(is_known, pmin(errors / 8, room / 2), inward), is_known = is_known)
}

# Returns the lifted function's `values`, and `find_rows(places)`, which gives those rows of its
# Jacobian. They come from backward passes, or from forward ones if that takes fewer.
lift_slopes <- function(on_tensors, par, what) {
  attempt <- function(code) {
    catch_failure(with_recording(TRUE, code), function(e) refuse_derivatives(conditionMessage(e)))
  }
  x <- tensor(par, "float64", requires_grad = TRUE)
  y <- attempt(with_watch(list(x), depending_on(x, as_dtype(flatten_result(on_tensors(x), what)))))
  find_rows <- function(places) {
    chosen <- y[places]
    if (length(places) <= length(par)) {
      return(
        matrix(attempt(as.double(compute_jacobians(chosen, list(x), FALSE)[[1]])), length(places))
      )
    }
    attempt(vapply(seq_along(par), function(k) {
      axis <- tensor(make_axis(par, k, 1), "float64")
      as.double(push_forward(list(chosen), list(x), list(axis), FALSE)[[1]])
    }, numeric(length(places))))
  }
  list(values = as.double(y), find_rows = find_rows)
}

# Returns the `rows` if they agree with differences along two random directions.
confirm_rows <- function(rows, evaluate, par, steps, what) {
  is_finite <- is.finite(evaluate(par))
  rows[, steps$sizes == 0] <- 0
  for (round in 1:2) {
    direction <- steps$sizes * steps$is_known * draw_shares(length(par), round) / 1.5
    known <- rows[, steps$is_known, drop = FALSE]
    claimed <- c(known %*% direction[steps$is_known])
    sizes <- sqrt(c(known^2 %*% direction[steps$is_known]^2))
    found <- extrapolate_slopes(evaluate, par, direction, is_finite, function(slopes) {
      abs(slopes - claimed) <= 1e-5 * sizes
    })
    slack <- 1e-5 * sizes + 4 * found$rounding
    agrees <- abs(claimed - found$slopes) <= slack + 4 * pmin(found$errors, 3e-3 * sizes)
    if (!isTRUE(all(agrees[is_finite]))) {
      refuse_derivatives("The exact ones disagree with differences of ", what, " in plain R.")
    }
  }
  rows
}

# Finds rows of the Jacobian from differences. A row is NA where those do not converge. For a
# working value without a variance, all that matters is whether it has an effect, so one step is
# enough.
difference_rows <- function(evaluate, par, steps) {
  values <- evaluate(par)
  rows <- errors <- matrix(0, length(values), length(par))
  for (k in which(steps$sizes != 0)) {
    axis <- make_axis(par, k, steps$sizes[k])
    if (steps$is_known[k]) {
      found <- extrapolate_slopes(evaluate, par, axis, is.finite(values))
      rows[, k] <- found$slopes
      errors[, k] <- pmax(found$errors - 4 * found$rounding, 0)
    } else {
      rows[, k] <- evaluate(par + axis) - values
    }
  }
  sizes <- rowSums(rows[, steps$is_known, drop = FALSE]^2)
  rows[!(rowSums(errors^2) <= 0.03^2 * sizes) %in% TRUE, ] <- NA
  rows / rep(replace(steps$sizes, steps$sizes == 0, 1), each = nrow(rows))
}

# Estimates the `slopes` along `direction` of the results that are `wanted`, with their `errors` and
# what `rounding` adds to those. As in `take_differences()`, steps are halved until a slope passes
# `is_enough()`, is certain, or begins to scatter.
extrapolate_slopes <- function(evaluate, par, direction, wanted, is_enough = isTRUE) {
  count <- length(wanted)
  best <- list(slopes = rep(NA_real_, count), errors = rep(Inf, count), rounding = numeric(count))
  central <- slopes <- NA
  for (step in 2^-(0:24)) {
    ahead <- evaluate(par + step * direction)
    last <- list(central = central, slopes = slopes)
    central <- (ahead - evaluate(par - step * direction)) / (2 * step)
    slopes <- (4 * central - last$central) / 3
    errors <- replace(abs(slopes - last$slopes), which(is_enough(slopes)), 0)
    better <- which(wanted & errors < best$errors)
    best$slopes[better] <- slopes[better]
    best$errors[better] <- errors[better]
    best$rounding[better] <- estimate_rounding(ahead[better]) / step
    shares <- replace(rep(1e-2, count), better, 1e-7)
    wanted[which(best$errors <= shares * abs(best$slopes) + best$rounding)] <- FALSE
    if (!any(wanted)) break
  }
  best
}
