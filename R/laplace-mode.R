# The inner search of the Laplace approximation: Newton's method for the mode of the random effects.
#
# A Hessian and its factor cost as much as many gradients, so one from an earlier point serves for
# as long as each step gains a digit. The *decrement* is the slope times the Newton step, which is
# the squared distance to the mode in standard deviations. The error in the log determinant is in
# proportion to the distance itself, not to its square, so the search goes on until rounding stops
# it.

most_inner_steps <- 200

# Returns the factored Hessian at the mode. If the search fails, it returns the cause as `failure`,
# the `point` at which it ended, and the `shares` that the random effects have in the failure. The
# search starts at `from`, which is an earlier result, or has only a `point` with `u`.
find_mode <- function(locate, theta, from) {
  point <- locate(theta, from$point$u)
  if (is.null(point)) return(list(failure = "value"))
  is_usable <- !is.null(from$factor) && !isTRUE(point$branch$is_constant)
  state <- list(point = point, hessian = if (is_usable) from, decrement = Inf, nudges = 0)
  for (step in seq_len(most_inner_steps)) {
    state <- take_inner_step(locate, state)
    if (!is.null(state$outcome)) return(state$outcome)
  }
  end_search(state, "endless", state$step)$outcome
}

end_search <- function(state, failure, shares) {
  list(outcome = list(failure = failure, point = state$point, shares = as.double(shares)))
}

# `state` has the `point`, the `hessian` to use or NULL, whether that `is_fresh` and so belongs to
# the point, and the `step` and `decrement` that led there. Returns the next state, or an `outcome`.
take_inner_step <- function(locate, state) {
  if (is.null(state$hessian)) state <- renew_hessian(state)
  if (!is.null(state$outcome)) return(state)
  point <- state$point
  step <- solve_hessian(state$hessian, point$slope)
  decrement <- as.double(tch_dot(step, point$slope))
  if (!is.finite(decrement)) return(end_search(state, "slope", !is.finite(as.double(point$slope))))
  is_slow <- decrement > 0.01 * state$decrement
  is_close <- decrement < 1e-22 * max(length(step), 100)
  if (!isTRUE(state$is_fresh)) {
    if (is_close || is_slow) return(replace(state, "hessian", list(NULL)))
  } else if (is_close || is_slow && decrement < 1e-9) {
    ended <- judge_mode(locate, state, is_slow)
    if (!is.null(ended)) return(ended)
  }
  state[c("step", "decrement")] <- list(step, decrement)
  follow_step(locate, state)
}

# Where the Hessian is not positive definite, a ridge makes it so, and the step still leads down.
renew_hessian <- function(state) {
  plain <- find_hessian(state$point)
  hessian <- factor_hessian(plain)
  if (!is.finite(hessian$log_determinant)) {
    sizes <- abs(read_diagonal(plain))
    if (!all(is.finite(sizes))) return(end_search(state, "curvature", !is.finite(sizes)))
    sizes <- sizes + 1e-3 * mean(sizes) + 1e-8
    for (share in 10^(-3:12)) {
      hessian <- factor_hessian(plain, tensor(share * sizes, "float64"))
      if (is.finite(hessian$log_determinant)) break
    }
    if (!is.finite(hessian$log_determinant)) return(end_search(state, "curvature", sizes))
  }
  state$change <- abs(hessian$log_determinant - (state$log_determinant %||% Inf))
  state[c("hessian", "log_determinant", "is_fresh")] <- list(hessian, hessian$log_determinant, TRUE)
  state
}

# Decides on a point where Newton's steps gain nothing more. Returns the next state or an `outcome`,
# or NULL if the search is to go on.
judge_mode <- function(locate, state, is_slow) {
  hessian <- state$hessian
  if (hessian$has_ridge) return(leave_saddle(locate, state))
  # If rounding has slowed the steps, the curvature stays the same. On the way to infinity, or to a
  # flat bottom, it keeps shrinking.
  if (is_slow && !state$point$branch$is_constant && state$change > 1e-6) {
    return(if (state$decrement < 1e-30) end_search(state, "endless", state$step))
  }
  hessian$point <- state$point
  list(outcome = hessian)
}

# A round start is often a saddle, as 0 is of a product of two effects. Inverse iteration gives the
# direction of least curvature.
leave_saddle <- function(locate, state) {
  point <- state$point
  way <- tensor(draw_shares(length(point$u), state$nudges), "float64")
  for (round in 1:8) {
    solved <- solve_hessian(state$hessian, way)
    way <- solved / sqrt(tch_dot(solved, way))
  }
  for (size in if (state$nudges < 10) c(0.3, -0.3, 0.01, -0.01, 1e-4)) {
    moved <- locate(point$theta, point$u + size * way)
    if (isTRUE(moved$value < point$value - 1e3 * estimate_rounding(point$value) - 1e-12)) {
      return(list(point = moved, decrement = Inf, nudges = state$nudges + 1))
    }
  }
  end_search(state, "flat", way)
}

# Shortens the step until the value falls. A gain that rounding could hide is taken on trust.
follow_step <- function(locate, state) {
  point <- state$point
  slack <- 1e-11 * max(abs(point$value), 1)
  size <- 1
  for (trial in 1:60) {
    moved <- locate(point$theta, tch_sub(point$u, state$step, alpha = size))
    gain <- if (is.null(moved)) -Inf else point$value - moved$value
    if (gain > 1e-4 * size * state$decrement - slack) break
    if (gain > -1e-6 && state$decrement < 1e-9) break
    if (!isTRUE(state$is_fresh)) return(replace(state, c("hessian", "decrement"), list(NULL, Inf)))
    # The next size is at the minimum of the parabola through the two values and the first slope.
    size <- size * min(max(1 / (2 - 2 * gain / (size * state$decrement)), 0.1), 0.5)
  }
  if (size < 1e-30 || size < 1 && gain < slack) return(end_search(state, "stuck", state$step))
  if (size == 1 && gain > max(0.6 * state$decrement, 1e6)) {
    return(list(point = lengthen_step(locate, moved, state$step), decrement = Inf, nudges = 0))
  }
  arrive_at(state, moved)
}

arrive_at <- function(state, moved) {
  point <- state$point
  is_kept <- !state$hessian$has_ridge && identical(moved$branch, point$branch)
  state$is_fresh <- is_kept && isTRUE(state$is_fresh) && point$branch$is_constant
  if (!is_kept) state["hessian"] <- list(NULL)
  state$point <- moved
  state
}

# Goes on with longer and longer steps while the value falls. Far up an exponential, each of
# Newton's steps would lower its argument by only 1.
lengthen_step <- function(locate, point, step) {
  for (size in 2^(0:9)) {
    moved <- locate(point$theta, tch_sub(point$u, step, alpha = size))
    if (!isTRUE(moved$value < point$value)) break
    point <- moved
  }
  point
}

# One sentence for the failure of a search, and one for its cure.
explain_inner_failure <- function(failed, label_effects) {
  shares <- abs(as.double(failed$shares))
  shares[!is.finite(shares)] <- .Machine$double.xmax
  named <- if (length(shares) > 0) list_labels(label_effects(which(shares >= 0.2 * max(shares))))
  switch(failed$failure,
    value = "`nll` is not finite.\nGive the parameters bounds, or a scale on which they have none.",
    slope = ,
    curvature = paste0(
      "the ", failed$failure, " of `nll` in ", named, " is not finite.\nTry another `start`."
    ),
    flat = paste0(
      "the Hessian of `nll` is not positive definite in ", named, ".\n",
      "Each random effect needs a density, or data that determine it."
    ),
    endless = paste0(
      "`nll` has no minimum with a positive curvature in ", named, ".\n",
      "Each random effect needs a smooth density, or data that determine it."
    ),
    stuck = paste0(
      "the search for the mode of ", named, " ends at a kink or an edge of `nll`.\n",
      "`nll` must be smooth in the random effects, on a scale on which they have no bounds."
    )
  )
}
