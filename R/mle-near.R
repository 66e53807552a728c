# The search from near a known minimum, as in a refit or along a profile. The problem then has the
# `curvature` of that minimum, at which the function has passed every check. If anything is in doubt
# here, the general search of R/mle-search.R takes over.

# Returns the minimum as a point, or NULL if it is in doubt.
search_nearby <- function(problem, par, value) {
  is_held <- par == problem$lower | par == problem$upper
  # One handler around the whole search costs much less than one around each value.
  problem$exact <- problem$exact$bare %||% problem$exact
  catch_failure(handle = function(error) NULL, problem$guard({
    inner <- hold_parameters(problem, par, !is_held)
    start <- par[!is_held]
    check_value(inner, list(par = start, value = inner$exact$fn(start)), "the start", value)
    inverse <- chol2inv(chol.default(inner$curvature))
    point <- approach_minimum(inner, start, value, inverse)
    if (!is.null(point)) point <- confirm_nearby(inner, point, inverse)
    if (is.null(point) || !any(is_held)) point else confirm_bounds(problem, point, par, is_held)
  }))
}

# `inner` is the minimum over the parameters that are not held on a bound. This extends it to a
# point in all parameters, or gives NULL unless the slope presses just the held ones to their
# bounds.
confirm_bounds <- function(problem, inner, par, is_held) {
  par[!is_held] <- inner$par
  exact <- problem$exact
  point <- list(par = par, value = inner$value, gradient = exact$gr(par), hessian = exact$he(par))
  point <- classify_point(problem, measure_scales(problem, point))
  if (!all(point$is_pressed == is_held)) return()
  check_slope(problem, point, point$scales * is_held / 64, "the optimum", TRUE)
  point$covariance <- `[<-`(NA * point$hessian, !is_held, !is_held, inner$covariance)
  c(point, is_exact = TRUE)
}

# BFGS, which takes few steps from a good `inverse` of the Hessian. It gives NULL unless the slope
# comes to 0.
approach_minimum <- function(problem, par, value, inverse) {
  fn <- problem$exact$fn
  gr <- problem$exact$gr
  slope <- gr(par)
  unit <- choose_unit(problem, value)
  slack <- 1e-10 * unit + 8 * estimate_rounding(value)
  size <- 1
  for (trial in seq_len(60 + 2 * length(par))) {
    move <- -size * c(base::`%*%`(inverse, slope))
    gain <- -sum(move * slope)
    if (!is.finite(gain)) return()
    # This is near enough, since the Newton step that follows squares the error that is left.
    if (gain < 1e-6 * unit) {
      return(if (size == 1) list(par = par, value = value, gradient = slope))
    }
    ahead <- par + move
    found <- if (all(ahead >= problem$lower & ahead <= problem$upper)) fn(ahead) else Inf
    if (!is.finite(found) || found > value - 1e-4 * gain + slack) {
      size <- size / 3
      next
    }
    turn <- gr(ahead) - slope
    if (!anyNA(turn) && sum(move * turn) > 0) inverse <- update_inverse(inverse, move, turn)
    par <- ahead
    value <- found
    slope <- slope + turn
    size <- 1
  }
}

# The BFGS update of an inverse Hessian, after a `move` over which the gradient has changed by
# `turn`.
update_inverse <- function(inverse, move, turn) {
  bend <- sum(move * turn)
  pulled <- c(base::`%*%`(inverse, turn)) / bend
  half <- base::tcrossprod(move, move * (1 + sum(turn * pulled)) / (2 * bend) - pulled)
  inverse + half + t.default(half)
}

# Returns the point with all that a search reports if it is a clear minimum, and otherwise NULL. At
# a clear minimum the Hessian is positive definite, and the problem's own values confirm the exact
# slope and curvature in a random direction. Nor are the variances far above those in `guess`, the
# expected inverse of the Hessian, as they are for a parameter on its way to infinity.
confirm_nearby <- function(problem, point, guess) {
  point <- finish_by_newton(problem, point)
  if (is.null(point)) return()
  point <- check_value(problem, point, "the optimum")
  par <- point$par
  diagonal <- seq.int(1, length(guess), length(par) + 1)
  variances <- point$covariance[diagonal]
  if (any(variances > 100 * guess[diagonal] | variances * point$hessian[diagonal] > 1e9)) return()
  way <- backsolve(point$root, draw_shares(length(par), 2))
  if (!has_parabola(problem, point, way)) return()
  none <- logical(length(par))
  c(point, list(is_held = none, is_flat = none, is_rough = none, is_exact = TRUE))
}

finish_by_newton <- function(problem, point) {
  exact <- problem$exact
  for (round in 1:4) {
    point$hessian <- exact$he(point$par)
    point$root <- chol.default(point$hessian)
    point$covariance <- chol2inv(point$root)
    move <- -c(base::`%*%`(point$covariance, point$gradient))
    if (-sum(move * point$gradient) < 1e-12 * choose_unit(problem, point$value)) return(point)
    par <- point$par + move
    if (any(par <= problem$lower | par >= problem$upper)) return()
    point <- list(par = par, value = exact$fn(par), gradient = exact$gr(par))
  }
}

# Whether the problem's own values confirm the exact slope and curvature along `way`. The `step`, in
# standard errors, is so short that a cubic term does not show.
has_parabola <- function(problem, point, way, step = 1 / 256) {
  unit <- choose_unit(problem, point$value)
  way <- way * sqrt(unit / sum(way * base::`%*%`(point$hessian, way)))
  if (any(step * abs(way) > pmin.int(point$par - problem$lower, problem$upper - point$par))) {
    return(FALSE)
  }
  changes <- c(problem$fn(point$par + step * way), problem$fn(point$par - step * way)) - point$value
  found <- c(changes[1] - changes[2], sum(changes)) / c(2 * step, step^2)
  tolerances <- c(1e-5, problem$hessian_error %||% 1e-5) * unit
  rounding <- estimate_rounding(point$value) / step^(1:2)
  isTRUE(all(abs(found - c(sum(point$gradient * way), unit)) <= tolerances + rounding))
}
