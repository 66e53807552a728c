# The search in the outer parameters, where each value takes an inner search.
#
# A variance that the data do not need shrinks without end. Far out, the derivatives are made of
# rounding errors. If its effects are tied to each other, as the states of a time series are, so is
# the value. Such a parameter is held at a *horizon*, beyond which there is next to nothing to gain.

# The rise in the value that a horizon costs, and the most that it may cost to get clear of noise.
horizon_costs <- c(1e-7, 1e-4)
harmless_noise <- 1e-9

# As search_exactly().
search_outer <- function(problem, start, value, lowest) {
  first <- check_start_of_search(problem, start, value)
  run <- descend_with_scales(problem, first$par)
  for (round in 1:5) {
    far <- if (!run$is_limited) find_horizons(problem, run$par)
    if (!isTRUE(far$has_escaped)) break
    run <- descend_with_scales(problem, far$par)
  }
  point <- if (any(far$is_far)) search_within(problem, far)
  point %||% finish_search(problem, run, start, lowest, first$reason)
}

# The first steps go without scales, since the curvature at a poor start would mislead.
descend_with_scales <- function(problem, par) {
  if (!is.null(problem$control$iter.max)) return(descend(problem, par))
  brief <- replace(problem, "control", list(c(problem$control, iter.max = 8)))
  run <- run_nlminb(brief, problem$exact[c("fn", "gr")], par)
  if (!run$is_limited) return(descend(problem, run$par))
  scales <- 1 / sqrt(abs(diag(problem$exact$he(run$par))))
  descend(problem, run$par, pmin(scales, 10 * pmax(abs(run$par), 1), na.rm = TRUE))
}

# `par` with each parameter that `is_far` at its horizon. If the way there leads down, the search
# has only overshot, and `has_escaped` from the plateau.
find_horizons <- function(problem, par) {
  is_noisy <- problem$exact$noise(par) > harmless_noise
  is_far <- logical(length(par))
  is_level <- is_noisy | !(abs(diag(problem$exact$he(par))) * par^2 > 0.05) %in% TRUE & abs(par) > 1
  for (k in which(is_level)) {
    before <- problem$fn(par) - problem$exact$noise(par)
    side <- find_way_back(problem, par, k)
    moved <- if (side != 0) walk_to_horizon(problem, par, k, side)
    if (is.null(moved)) next
    if (moved$value < before - 10 * horizon_costs[2]) return(c(moved, has_escaped = TRUE))
    par <- moved$par
    is_far[k] <- TRUE
  }
  list(par = par, is_far = is_far)
}

# The side on which parameter `k` has less noise, or on which a plateau ends. Otherwise 0.
find_way_back <- function(problem, par, k) {
  noise <- problem$exact$noise(par)
  times <- function(factor) clip_to_bounds(problem, replace(par, k, factor * par[k]))
  if (noise > harmless_noise) {
    for (side in c(1, -1)) {
      trial <- times(1 + side * sign(par[k]) / 64)
      is_level <- problem$fn(trial) < problem$fn(par) + 2 * noise + horizon_costs[2]
      if (is_level && problem$exact$noise(trial) < 0.99 * noise) return(side)
    }
  }
  is_open <- abs(par[k]) > 1 && times(2)[k] == 2 * par[k]
  is_level <- is_open && abs(problem$fn(times(1.5)) - problem$fn(par)) < horizon_costs[2]
  if (is_level) -sign(par[k]) else 0
}

# The last point to that `side` whose value has hardly risen, or NULL if it never rises.
walk_to_horizon <- function(problem, par, k, side) {
  place <- function(step) clip_to_bounds(problem, par + make_axis(par, k, side * step))
  noise <- problem$exact$noise(par)
  lowest <- list(par = par, value = problem$fn(par) + noise)
  is_free <- function(step) {
    value <- problem$fn(place(step))
    if (value > lowest$value + horizon_costs[1 + (noise > harmless_noise)]) return(FALSE)
    noise <<- problem$exact$noise(place(step))
    if (value + noise < lowest$value) lowest <<- list(par = place(step), value = value + noise)
    TRUE
  }
  short <- 0
  long <- abs(par[k]) / 64
  while (is_free(long)) {
    if (long > 1e12 * abs(par[k])) return()
    short <- long
    long <- 2 * long
  }
  for (halving in 1:6) {
    middle <- (short + long) / 2
    if (is_free(middle)) short <- middle else long <- middle
  }
  list(par = place(short), value = lowest$value)
}

# The minimum over the parameters that are not `far`, as a point in all of them. NULL if the others
# have moved to where a far one matters again.
search_within <- function(problem, far) {
  is_far <- far$is_far
  inner <- minimise_over(problem, far$par, !is_far)
  par <- replace(far$par, !is_far, inner$par)
  gradient <- problem$exact$gr(par)
  if (!all(abs(gradient * pmin(abs(par), 1))[is_far] < 100 * horizon_costs[2])) return()
  point <- utils::modifyList(inner, list(par = par, gradient = gradient))
  point$hessian <- matrix(0, length(par), length(par))
  point$hessian[!is_far, !is_far] <- inner$hessian
  point$scales <- replace(abs(par), !is_far, inner$scales)
  for (mark in c("is_held", "is_runaway", "is_flat", "is_rough", "is_idle")) {
    point[[mark]] <- replace(logical(length(par)), !is_far, inner[[mark]] %||% FALSE)
  }
  point$is_held[is_far] <- TRUE
  if (!is.null(inner$failure) && !any(inner$is_runaway)) return(point)
  is_open <- ifelse(par > 0, problem$upper, -problem$lower) == Inf
  point$is_runaway <- point$is_runaway | is_far & is_open & abs(par) > 1
  if (any(point$is_runaway)) point$failure <- explain_runaways(problem, point)
  point
}
