# The plan of a Hessian has five times the steps of the gradient's. For a long loop over single
# numbers, making it takes as long as thousands of replays of the gradient, and a fit needs only a
# few Hessians. So those are extrapolated from differences of the exact gradient, wherever that is
# seen to give their inverse to eight digits. Elsewhere the plan is made after all.

# The Hessian is extrapolated only if the gradient's plan has this many steps, and at most this many
# bytes for each. A shorter plan is made quickly, and one with more bytes works on long vectors.
least_steps_of_loop <- 2000
most_bytes_of_step <- 256
# After this many replays for differences, the plan of the Hessian would have been cheaper.
most_difference_replays <- 2000

# Extrapolates the Hessian at the first of `arguments` from the plans of `state`, which give a value
# and its gradient, or gives NULL. Only fits use this: the Hessian of `tch_objective()` is always
# exact.
extrapolate_hessian <- function(state, arguments) {
  if (!state$is_alone) return()
  cache <- cache_of(state)
  par <- as.double(arguments[[1]])
  cache$difference_replays <- (cache$difference_replays %||% 0) + 8 * length(par)
  if (cache$difference_replays > most_difference_replays || !is_long_loop(state)) return()
  # A point at which no plan holds is on another branch, and gives NA.
  slope_near <- function(k, step) {
    moved <- replace(arguments, 1, list(replace(par, k, par[k] + step)))
    result <- .Call(C_replay, state$reference, moved, "float64")
    if (is.list(result)) result[[2]] else NA * par
  }
  list_differences <- function(steps) {
    steps <- (par + steps) - par
    column <- function(k) (slope_near(k, steps[k]) - slope_near(k, -steps[k])) / (2 * steps[k])
    matrix(vapply(seq_along(par), column, par), length(par))
  }
  scales <- 1 / sqrt(abs(diag(list_differences(1e-6 * pmax(abs(par), 1e-3)))))
  if (!all(is.finite(scales) & scales > 0)) return()
  steps <- pmin(scales, pmax(abs(par), 1) / 8) / 32
  extrapolate_to_zero(lapply(list(steps, steps / 2, steps / 4), list_differences), scales)
}

is_long_loop <- function(state) {
  plans <- cache_of(state)$plans
  figures <- if (length(plans) > 0 && is_pure(state)) .Call(C_plan_figures, plans[[1]])
  !is.null(figures) && figures[2] >= least_steps_of_loop &&
    figures[3] <= most_bytes_of_step * figures[2]
}

# Richardson's extrapolation of three central differences with halved steps, or NULL if it is too
# uncertain. Its last correction bounds its error, and so does its lack of symmetry. A kink within
# the steps makes those large.
extrapolate_to_zero <- function(differences, scales) {
  coarse <- (4 * differences[[2]] - differences[[1]]) / 3
  fine <- (4 * differences[[3]] - differences[[2]]) / 3
  best <- fine + (fine - coarse) / 15
  units <- outer(scales, scales)
  error <- max(sqrt(sum(((fine - coarse) * units)^2)), sqrt(sum(((best - t(best)) * units)^2)))
  if (!is.finite(error)) return()
  hessian <- (best + t(best)) / 2
  values <- eigen(hessian * units, symmetric = TRUE, only.values = TRUE)$values
  if (error <= 1e-8 * min(abs(values))) hessian
}
