# The search in the outer parameters, where each value takes an inner search.
#
# A variance that the data do not need shrinks without end. Far out, the derivatives are made of
# rounding errors, and so is the value if the effects are tied to each other, as the states of a
# time series are. Such a parameter is held at a *horizon*, beyond which there is next to nothing to
# gain.
#
# On its natural scale, a variance or a correlation runs to an *edge* instead, at which `nll` is not
# finite. Its horizon lies just short of that, and counts as a bound.

# How far above the lowest value a horizon may lie: as a rule, and where that is needed to get clear
# of noise.
horizon_costs <- c(1e-7, 1e-4)
harmless_noise <- 1e-9

# This takes the place of `search_exactly()` for a problem with random effects.
search_outer <- function(problem, start, value, lowest) {
  # The Hessian is built anew for this problem, which may hold some parameters. The slope of a held
  # parameter may be noise, and must stay out of the Hessian.
  problem$exact$he <- build_outer_hessian(problem)
  first <- list(par = start)
  if (is.null(problem$has_far)) first <- check_start_of_search(problem, start, value)
  run <- descend_with_scales(problem, first$par)
  for (round in 1:6) {
    far <- if (!run$is_limited) find_horizons(problem, run$par)
    if (!isTRUE(far$has_escaped)) {
      if (!any(far$is_far)) break
      point <- search_within(problem, far)
      far <- if (is.null(point$is_released)) revive_variances(problem, point, far) else point
      if (is.null(far)) return(point)
    }
    run <- descend_with_scales(problem, far$par)
  }
  finish_search(problem, run, start, lowest, first$reason)
}

# The first steps go without scales, since the curvature at a poor start would mislead.
descend_with_scales <- function(problem, par) {
  # `nlminb()` crawls along a bound at which `nll` is not finite, so it gets one just inside. A
  # bound of 0, as for a variance, stays where it is, since it repels the search from a saddle.
  problem$lower <- pmin(problem$lower + 1e-5 * pmin(abs(problem$lower), 1), par)
  problem$upper <- pmax(problem$upper - 1e-5 * pmin(abs(problem$upper), 1), par)
  if (!is.null(problem$control$iter.max)) return(descend_to_minimum(problem, par))
  brief <- replace(problem, "control", list(c(problem$control, iter.max = 8)))
  run <- run_nlminb(brief, problem$exact[c("fn", "gr")], par)
  if (!run$is_limited) return(descend_to_minimum(problem, run$par))
  scales <- 1 / sqrt(abs(diag(problem$exact$he(run$par))))
  descend_to_minimum(problem, run$par, pmin(scales, 10 * pmax(abs(run$par), 1), na.rm = TRUE))
}

# Returns `par` with each parameter that `is_far` moved to its horizon, and the `edges` if those
# horizons lie at edges. If the value falls on the way to a horizon, the search had only overshot,
# and `has_escaped` from the plateau.
find_horizons <- function(problem, par) {
  is_noisy <- problem$exact$noise(par) > harmless_noise
  curvatures <- abs(diag(problem$exact$he(par)))
  is_vague <- function(distances) is_noisy | !(curvatures * distances^2 > 0.05) %in% TRUE
  edges <- guess_edges(problem, par)
  far <- move_to_horizons(par, is_vague(par - edges) & par != edges, function(par, k) {
    leave_edge(problem, par, k, edges[k])
  })
  # A descent stalls at an edge, so the other parameters are not yet where they belong.
  if (any(far$is_far) || far$has_escaped) {
    return(list(par = far$par, is_far = far$is_far, edges = edges, has_escaped = !any(far$is_far)))
  }
  move_to_horizons(par, is_noisy | is_vague(par) & abs(par) > 1, function(par, k) {
    leave_plateau(problem, par, k)
  })
}

move_to_horizons <- function(par, is_tried, leave) {
  far <- list(par = par, is_far = logical(length(par)), has_escaped = FALSE)
  for (k in which(is_tried)) {
    moved <- leave(far$par, k)
    if (is.null(moved)) next
    far$par <- moved$par
    far$is_far[k] <- !moved$has_escaped
    far$has_escaped <- far$has_escaped || moved$has_escaped
  }
  far
}

# For each parameter, the nearest of its bounds and of -1, 0 and 1. Those three end the range of a
# variance or a correlation, for which users often give no bounds.
guess_edges <- function(problem, par) {
  natural <- clip_to_bounds(problem, sign(par) * (abs(par) > 0.5))
  edges <- cbind(problem$lower, problem$upper, natural)
  edges[cbind(seq_along(par), max.col(-abs(edges - par), "first"))]
}

# Does what `leave_plateau()` does, in the logarithm of the distance from the `edge`.
leave_edge <- function(problem, par, k, edge) {
  place <- function(step, from = par) {
    clip_to_bounds(problem, replace(from, k, edge + (from[k] - edge) * exp(step)))
  }
  if (problem$fn(replace(par, k, edge)) < Inf) return()
  for (step in 1:5) {
    if (problem$fn(place(-2)) > problem$fn(par) - horizon_costs[2] / 2) break
    par <- place(-2)
  }
  moved <- walk_to_horizon(problem, place, 1, 10 * horizon_costs[1])
  if (is.null(moved) || moved$has_escaped) return(moved)
  # The value has to level off towards the edge, with no other wall before it.
  rise <- problem$fn(place(-2, moved$par)) - problem$fn(moved$par)
  if (rise > -2 * horizon_costs[2] && rise < 10 * horizon_costs[1]) moved
}

# The result of walk_to_horizon() for parameter `k`, or NULL if that has no horizon.
leave_plateau <- function(problem, par, k) {
  side <- find_way_back(problem, par, k)
  place <- function(step) clip_to_bounds(problem, par + make_axis(par, k, side * step))
  if (side != 0) walk_to_horizon(problem, place, abs(par[k]) / 64, 10 * horizon_costs[2])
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
  if (!is_open) return(0)
  aside <- problem$fn(times(1.5))
  # A search that overshoots may go on until the variance underflows.
  if (aside == Inf) aside <- problem$fn(times(0.75))
  if (abs(aside - problem$fn(par)) < horizon_costs[2]) -sign(par[k]) else 0
}

# Walks along `place(step)`, and returns the last `par` whose value has hardly risen above the
# lowest, or NULL if the value never rises. The result `has_escaped` if the value has fallen by over
# `gain`. A parameter stays where it is if it changes nothing but the noise, as the correlation of
# effects without variance does.
walk_to_horizon <- function(problem, place, first_step, gain) {
  noise <- problem$exact$noise(place(0))
  lowest <- problem$fn(place(0)) + noise
  goal <- lowest - 2 * noise - gain
  most_noise <- max(100 * noise, harmless_noise)
  is_free <- function(step) {
    value <- problem$fn(place(step))
    own <- problem$exact$noise(place(step))
    if (value > lowest + horizon_costs[1 + (own > harmless_noise / 10)]) return(FALSE)
    noise <<- own
    lowest <<- min(lowest, value + noise)
    TRUE
  }
  short <- 0
  long <- first_step
  while (is_free(long)) {
    if (long > 1e14 * first_step) return()
    if (noise > most_noise) return(list(par = place(0), has_escaped = FALSE))
    short <- long
    long <- 2 * long
  }
  for (halving in 1:6) {
    middle <- (short + long) / 2
    if (is_free(middle)) short <- middle else long <- middle
  }
  list(par = place(short), has_escaped = lowest < goal)
}

# Minimises over the parameters that are not `far`, and returns a point in all of them. If they have
# moved to where a far parameter matters again, the result has only a `par`, and `is_released`.
search_within <- function(problem, far) {
  is_far <- far$is_far
  # The derivatives have passed their check at the start. If rounding spoils them here, differences
  # take over.
  within <- replace(problem, c("has_far", "review_failure"), list(TRUE, NULL))
  inner <- minimise_over(within, far$par, !is_far)
  par <- replace(far$par, !is_far, inner$par)
  for (k in which(is_far & !is.null(far$edges))) {
    moved <- leave_edge(problem, par, k, far$edges[k])
    if (!isFALSE(moved$has_escaped)) return(list(par = moved$par %||% par, is_released = TRUE))
  }
  gradient <- problem$exact$gr(par)
  is_endless <- is_far & is.null(far$edges)
  if (!isTRUE(all(abs(gradient * pmin(abs(par), 1))[is_endless] < 100 * horizon_costs[2]))) {
    return(list(par = par, is_released = TRUE))
  }
  point <- utils::modifyList(inner, list(par = par, gradient = gradient, has_far = TRUE))
  point$hessian <- matrix(0, length(par), length(par))
  point$hessian[!is_far, !is_far] <- inner$hessian
  point$scales <- replace(abs(par), !is_far, inner$scales)
  for (mark in c("is_held", "is_runaway", "is_flat", "is_rough", "is_idle")) {
    point[[mark]] <- replace(logical(length(par)), !is_far, inner[[mark]] %||% FALSE)
  }
  point$is_held[is_far] <- TRUE
  if (!is.null(inner$failure) && !any(inner$is_runaway)) return(point)
  is_open <- ifelse(par > 0, problem$upper, -problem$lower) == Inf
  point$is_runaway <- point$is_runaway | is_endless & is_open & abs(par) > 1
  if (any(point$is_runaway)) point$failure <- explain_runaways(problem, point)
  point
}

# Once a variance is 0, its correlations have no effect, so the search cannot see that other
# correlations would make the variance worth having. So each parameter that is `far` is moved back
# until it matters, and the others follow. Returns a run that ends below the `point`, or NULL.
revive_variances <- function(problem, point, far) {
  is_vague <- !(abs(diag(point$hessian)) * pmax(point$par^2, 1) > 0.05) %in% TRUE
  for (k in if (sum(is_vague) > 1) which(far$is_far | point$is_runaway & point$is_held)) {
    edge <- if (far$is_far[k]) far$edges[k]
    gap <- point$par[k] - (edge %||% 0)
    way <- point$par[k] + gap * (if (is.null(edge)) -(1:40) / 8 else 3^(1:30))
    place <- function(at) clip_to_bounds(problem, replace(point$par, k, at))
    at <- Find(function(at) problem$fn(place(at)) > point$value + 0.01, way)
    if (is.null(at) || problem$fn(place(at)) == Inf) next
    par <- place(at)
    others <- hold_parameters(problem, par, seq_along(par) != k)
    par[-k] <- descend_with_scales(others, par[-k])$par
    run <- descend_with_scales(problem, par)
    if (run$value < point$value - 10 * horizon_costs[2]) return(run)
  }
}
