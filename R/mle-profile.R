# The profile of a likelihood: `nll`, minimised over all parameters but one. Its *root* is the
# square root of twice its rise above the fit.

# The profile limits, as a matrix with a row for each of the coefficients at `places`.
find_profile_limits <- function(fit, places, shares) {
  z <- stats::qnorm(shares[2])
  limits <- follow_profiles(fit, places, function(own, place) {
    if (is.null(own)) return(rep(if (fit$fixed[place]) NA else fit$coefficients[[place]], 2))
    c(find_limit(own, -1, z), find_limit(own, 1, z))
  })
  matrix(as.double(unlist(limits)), ncol = 2, byrow = TRUE)
}

# A list of `action(own, place)` for each of `places`, where `own` is from single_out().
follow_profiles <- function(fit, places, action) {
  check_model(fit, "A profile")
  if (!has_lowest_value(fit)) abort("value", "A profile needs a fit that has converged.")
  report <- start_progress()
  fit$model <- restore_model(fit)
  shared <- reopen_problem(fit)
  Map(place = places, rank = seq_along(places), function(place, rank) {
    own <- single_out(fit, place, shared)
    if (!is.null(own)) own$problem <- report_values(own$problem, report, function(...) {
      paste0("Profiling `", own$problem$labels[own$k], "`, ", rank, " of ", length(places))
    })
    action(own, place)
  })
}

# A variance that vanishes leaves a fit unconverged, but at its lowest value.
has_lowest_value <- function(fit) fit$converged || isTRUE(fit$working$has_runaway)

check_model <- function(fit, what) {
  if (is.null(fit$model)) {
    abort("value", what, " needs `nll`, and this fit was saved without it.\nFit it again.")
  }
}

check_unchanged <- function(fit, value, unit = 1) {
  if (!isTRUE(abs(value - fit$value) <= 1e-4 * max(unit, 1e-7 * abs(fit$value)))) {
    abort("value", "`nll` or its data have changed since the fit.\nFit it again.")
  }
}

# The problem of a fit, at the working values `par` of its restored `model`.
reopen_problem <- function(fit, model = fit$model, par = fit$working$par) {
  problem <- build_problem(model, par)
  check_unchanged(fit, problem$value, problem$unit)
  # The user's limits on iterations are for the fit, and would leave a profile too high.
  problem$control[c("iter.max", "eval.max")] <- NULL
  problem
}

# Prepares the profile of the coefficient at `place`. Returns a list of a `problem` in which that
# coefficient is the parameter `k`, the `best` point of the problem, and a first `step` for the
# parameter. Returns NULL if the coefficient is a constant.
single_out <- function(fit, place, problem) {
  model <- fit$model
  par <- fit$working$par
  element <- list_coefficients(model)[place]
  if (element %in% unlist(lapply(model$blocks, `[[`, "places"))) {
    model <- arrange_layout(model, flatten_values(fit$par), element)
    par <- model$par
    if (element %in% model$owners) problem <- reopen_problem(fit, model, par)
  }
  k <- match(element, model$owners[!model$is_random])
  if (is.na(k) || fit$fixed[place]) return()
  best <- list(par = par[!model$is_random], value = fit$value)
  problem$curvature <- if (identical(par, fit$working$par)) unname(fit$hessian)
  step <- sqrt(fit$vcov[place, place])
  if (is.na(step)) {
    size <- guess_sizes(best$par[k])
    step <- size * find_scale(problem, best, make_axis(best$par, k, size))
  }
  own <- list(problem = problem, best = best, k = k, step = step, level_side = 0)
  if (identical(par, fit$working$par)) mark_horizon(own, fit$working) else own
}

# Where a fit has left the parameter at a horizon (R/laplace-search.R), its profile is level on the
# outer side, and would be lost in rounding there. That side becomes the `level_side`. The first
# step is shortened too, since a step inwards as long as the plateau would lead to a huge variance.
mark_horizon <- function(own, working) {
  at <- own$best$par[own$k]
  gaps <- abs(at - c(own$problem$lower[own$k], own$problem$upper[own$k]))
  is_far <- isTRUE(own$problem$has_horizons) && isTRUE(working$has_runaway) &&
    working$is_held[own$k] && min(gaps, abs(at)) > 1
  if (!is_far) return(own)
  replace(own, c("step", "level_side"), list(min(own$step, abs(at) / 16), sign(at)))
}

# The value on one `side`, which is -1 or 1, at which the root is `z`.
find_limit <- function(own, side, z, tolerance = 1e-7) {
  estimate <- own$best$par[own$k]
  bound <- if (side < 0) own$problem$lower[own$k] else own$problem$upper[own$k]
  if (z == 0 || z == Inf || side == own$level_side) return(if (z == 0) estimate else bound)
  follow <- build_profile(own, z)
  excess <- function(at) min(follow(at)[["root"]], 2 * z) - z
  inner <- c(at = estimate, excess = -z)
  for (distance in z * own$step * 2^c(0:10, 3 * 4:12)) {
    if (inner[["at"]] == bound) break
    at <- if (distance < abs(bound - estimate)) estimate + side * distance else bound
    outer <- c(at = at, excess = excess(at))
    if (outer[["excess"]] >= 0) {
      ends <- if (side < 0) rbind(outer, inner) else rbind(inner, outer)
      return(stats::uniroot(
        excess, ends[, "at"],
        f.lower = ends[1, "excess"], f.upper = ends[2, "excess"],
        tol = tolerance * abs(at - inner[["at"]])
      )$root)
    }
    inner <- outer
  }
  bound
}

# Returns a function that follows the profile to a value of the parameter, and gives the value `at`
# which it has ended and the `root` there. It ends early once the root is above `z`. Beyond a wall,
# where `nll` is not finite, the root is Inf. Each search starts from the last one whose root was
# below `z`.
build_profile <- function(own, z) {
  problem <- own$problem
  k <- own$k
  is_free <- replace(problem$lower < problem$upper, k, FALSE)
  inside <- own$best$par
  solve_at <- function(at) {
    par <- replace(inside, k, at)
    point <- minimise_over(problem, par, is_free)
    refuse <- function(...) {
      abort("value", "The profile of `", problem$labels[k], "` fails at ", format(at), ": ", ...)
    }
    # Other parameters may run off to infinity, for their limit is still the lowest value.
    if (!is.null(point$failure) && !any(point$is_runaway)) refuse(point$failure, ".")
    if (is_gain(problem, own$best, point$value, 1e-3)) {
      refuse("`nll` is lower there than at the fit.\nFit again with that value in `start`.")
    }
    root <- sqrt(2 * max(point$value - own$best$value, 0))
    if (root < z) {
      inside <<- replace(par, is_free, point$par)
      problem$curvature <<- `[<-`(diag(length(par)), is_free, is_free, point$hessian)
    }
    root
  }
  last <- c(at = inside[k], root = 0)
  # Far out on a plateau, a Laplace approximation fails for lack of digits. That must not count as a
  # wall, so the last level point is kept, and stands for all beyond it.
  plateau <- NULL
  function(at) {
    if (!is.null(plateau) && at / plateau[["at"]] > 1) return(c(at = at, plateau["root"]))
    plateau <<- NULL
    # Where the support depends on the parameters, the others must follow in shorter steps.
    for (trial in 1:60) {
      shares <- 2^-(0:40)
      steps <- c(at, inside[k] + shares[-1] * (at - inside[k]))
      reached <- Find(function(step) problem$fn(replace(inside, k, step)) < Inf, steps)
      if (is.null(reached)) break
      before <- last
      last <<- c(at = reached, root = solve_at(reached))
      if (reached == at || last[["root"]] >= z) return(last)
      if (is_plateau(problem, before, last)) plateau <<- last
      is_level <- any(!is.null(plateau), is_level_to_bound(own, at, before, last, z))
      if (is_level) return(c(at = at, last["root"]))
    }
    c(at = at, root = Inf)
  }
}

# Whether the root levels off below `z` on the way to `at`, a bound at which `nll` is not finite, as
# for a variance of 0. That is judged only from a step, between the points `from` and `to`, that has
# halved the distance to the bound.
is_level_to_bound <- function(own, at, from, to, z) {
  is_halved <- abs(at - to[["at"]]) < 0.51 * abs(at - from[["at"]])
  z < Inf && is_halved && at %in% c(own$problem$lower[own$k], own$problem$upper[own$k]) &&
    abs(to[["root"]] - from[["root"]]) < 1e-2 * (z - to[["root"]])
}

is_plateau <- function(problem, from, to) {
  size <- abs(to[["at"]])
  isTRUE(problem$has_horizons) && size > 1 && abs(to[["at"]] - from[["at"]]) > 0.02 * size &&
    abs(to[["root"]]^2 - from[["root"]]^2) < 2e-3
}
