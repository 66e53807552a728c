# These functions check a value and its exact derivatives against the values of a problem's own `fn`
# (see R/mle-differences.R). Each check follows a few random directions, in which every parameter
# has a similar share, so its cost does not grow with the number of parameters. A failure is an
# error of class ctensor_error_gradient, which the caller may catch.

refuse_derivatives <- function(...) abort("gradient", ..., call = NULL)

# Gives up derivatives that could not be confirmed, though they may be right.
doubt_derivatives <- function(...) abort(c("doubt", "gradient"), ..., call = NULL)

# Gives `count` scattered numbers from 0.5 to 1.5 in size, of either sign. They are the same for the
# same `round`, and do not come from R's random stream, which is left to the user.
draw_shares <- function(count, round) {
  uniform <- (1e4 * sin(seq_len(count) * 12.9898 + round * 78.233)) %% 1
  2 * uniform - 1 + ((uniform >= 0.5) - 0.5)
}

# Points the elements of `direction` that would soon meet a bound to the side with more room.
turn_inward <- function(problem, par, direction) {
  above <- problem$upper - par
  below <- par - problem$lower
  is_tight <- pmin(above, below) < abs(direction)
  inward <- ifelse(above > below, 1, -1) * pmin(abs(direction), pmax(above, below))
  ifelse(is_tight, inward, direction)
}

is_same_value <- function(found, value) isTRUE(abs(found - value) <= 1e-7 * abs(value) + 1e-9)

# Checks the exact `value` of a point against that of the problem's own `fn`, and returns the point
# with the latter.
check_value <- function(problem, point, place, value = problem$fn(point$par)) {
  if (!is.null(problem$vouch) && problem$vouch(point, place)) return(point)
  if (!is.finite(value) || !is_same_value(point$value, value)) {
    refuse_derivatives(
      "At ", place, ", `nll` gives ", format(point$value, digits = 10), " on tensors, but ",
      format(value, digits = 10), " in plain R."
    )
  }
  point$value <- value
  point
}

check_finite_derivatives <- function(problem, is_finite, what, place) {
  if (all(is_finite)) return()
  refuse_derivatives(
    "At ", place, ", the exact ", what, " is not finite for ",
    list_labels(problem$labels[!is_finite]), "."
  )
}

# Compares the exact derivatives up to `order` along `direction` with differences. The tolerances
# are shares of `size`. Where the differences are too uncertain to tell, the check fails only if it
# `is_strict`.
check_line <- function(problem, point, direction, order, size, levels, place, is_strict = TRUE) {
  line <- fit_line(problem, point$par, direction)
  size <- size * (max(abs(line$direction)) / max(abs(direction)))^order
  moves <- line$direction != 0
  direction <- line$direction[moves]
  claimed <- sum(point$gradient[moves] * direction)
  if (order == 2) claimed[2] <- sum(direction * point$hessian[moves, moves] %*% direction)
  size <- max(size, abs(claimed))
  misses <- function(estimates) abs(estimates[seq_len(order)] - claimed)
  tolerances <- size * if (order == 1) 1e-5 else c(1e-4, problem$hessian_error %||% 1e-5)
  agrees <- function(estimates) isTRUE(all(misses(estimates) <= tolerances))
  # With many observations, calls are slow, and `fn` is so nearly a parabola that two calls will do.
  if (line$is_central) {
    changes <- vapply(c(0.5, -0.5), follow_line(problem, point, line$direction), 0)
    if (agrees(c(changes[1] - changes[2], 4 * sum(changes)))) return()
  }
  found <- take_differences(problem, point, line, order, levels, agrees)
  errors <- found$errors[seq_len(order)]
  wrong <- which(misses(found$estimates) > tolerances + (if (is_strict) 4 else 30) * errors)
  if (length(wrong) > 0) {
    refuse_derivatives(
      "At ", place, ", the exact ", c("slope", "curvature")[wrong[1]], " in one direction is ",
      format(claimed[wrong[1]], digits = 6), ", but differences of `nll` give ",
      format(found$estimates[wrong[1]], digits = 6), "."
    )
  }
  # A curvature says nothing about a minimum if higher terms outweigh it within a standard error.
  is_local <- order == 2 && is.finite(found$change) && found$change > 100 * size
  if (is_strict && (is_local || any(errors > 3e-3 * size))) refuse_unconfirmed(place)
}

refuse_unconfirmed <- function(place) {
  doubt_derivatives(
    "At ", place, ", `nll` is too rough or too flat for differences to confirm the exact ones."
  )
}

# Checks the slope in the parameters whose `sizes` are not 0. Those sizes limit the steps.
check_slope <- function(problem, point, sizes, place, is_strict) {
  moves <- sizes > 0
  check_finite_derivatives(problem, is.finite(point$gradient) | !moves, "slope", place)
  # A steep parameter gets a shorter step, or it would hide errors in the others.
  effects <- abs(point$gradient * sizes)[moves]
  usual <- max(stats::median(effects), choose_unit(problem, point$value) / 64)
  sizes[moves] <- sizes[moves] * pmin(1, usual / effects)
  direction <- turn_inward(problem, point$par, sizes * draw_shares(length(sizes), 1))
  size <- max(sum(pmin(effects, usual)), 1e-3 * choose_unit(problem, point$value))
  check_line(problem, point, direction, 1, size, 30, place, is_strict)
}

# Checks the `gradient` of any point that has passed `check_value()`. The check is not strict, since
# the point may lie on a kink, where differences cannot tell.
check_gradient <- function(problem, point, place) {
  check_slope(problem, point, 1e-3 * guess_sizes(point$par), place, FALSE)
}

# Where a parameter runs off to infinity, its curvature is so small that it says nothing, and
# differences cannot confirm it. Such a point `has_plateau`, and those parameters are marked as flat
# and left out of the checks, so that the others keep their exact derivatives.
mark_plateau <- function(problem, point) {
  unit <- choose_unit(problem, point$value)
  axes <- find_axes(point, !point$is_held, unit)
  roots <- t(axes$directions) / sqrt(ifelse(axes$is_definite, axes$values, Inf))
  errors <- sqrt(colSums(roots^2))
  is_vague <- errors > 32 * pmax(abs(point$par), 1)
  point$has_plateau <- any(is_vague) && {
    k <- which.max(errors * is_vague)
    direction <- c(crossprod(roots, roots[, k])) / errors[k] / 8
    max(vapply(c(-1, 1), follow_line(problem, point, direction), 0)) > 2 * unit
  }
  mark_point(point, "is_flat", is_vague & point$has_plateau)
}

# Checks the slope and the curvature at a point that has passed `check_value()`, and that
# `classify_point()` has marked.
check_minimum <- function(problem, point, place) {
  is_open <- !point$is_pressed
  is_finite <- !is_open | colSums(!is.finite(point$hessian[is_open, , drop = FALSE])) == 0
  check_finite_derivatives(problem, is_finite, "curvature", place)
  if (!all(is_open)) check_slope(problem, point, point$scales * !is_open / 64, place, TRUE)
  # The free parameters get two directions, as errors can cancel in one. A step of an eighth of a
  # standard error is far above the noise of most inner solvers.
  is_free <- !point$is_held & !point$is_flat
  groups <- list(is_free, is_free, is_open & point$is_held)
  for (round in which(vapply(groups, any, NA))) {
    axes <- find_axes(point, groups[[round]], choose_unit(problem, point$value))
    shares <- draw_shares(length(axes$values), round + 1)
    lengths <- sqrt(ifelse(axes$is_definite, axes$values, pmax(abs(axes$values), 1)))
    direction <- c(axes$directions %*% (shares / lengths)) / sqrt(sum(shares^2)) / 8
    # A parameter that is close to a bound must not shorten the steps of all the others.
    room <- pmin(point$par - problem$lower, problem$upper - point$par)
    if (any(room < abs(direction) / 4)) direction <- turn_inward(problem, point$par, direction)
    check_line(problem, point, direction, 2, choose_unit(problem, point$value) / 64, 7, place)
    if (round == 1 && all(axes$is_definite)) {
      reach <- c(axes$directions %*% (2 * sign(shares) / lengths))
      # The compiled function saves calls, and has the same values.
      compiled <- replace(problem, "fn", problem$exact["fn"])
      if (problem$guard(has_jump(compiled, point, reach))) {
        doubt_derivatives("Within two standard errors of ", place, ", `nll` has a jump.")
      }
    }
  }
}
