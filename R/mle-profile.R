# Confidence limits from the profile of a likelihood: `nll`, minimised over all parameters but one.

# A matrix with a row for each of `places`. At a limit, the square root of twice the rise is `z`.
find_profile_limits <- function(fit, places, z) {
  if (is.null(fit$model)) {
    abort("value", "This fit was saved without its `nll`, which a profile needs.\nFit it again.")
  }
  if (!fit$converged) abort("value", "A profile needs a fit that has converged.")
  shared <- open_profile(fit, fit$model)
  limits <- vapply(places, function(place) {
    if (fit$fixed[place]) return(c(NA_real_, NA_real_))
    own <- single_out(fit, place, shared)
    if (is.na(own$k)) return(rep(fit$coefficients[[place]], 2))
    vapply(c(-1, 1), function(side) find_limit(own$problem, own$best, own$k, side * own$step, z), 0)
  }, c(0, 0))
  t(limits)
}

# The `problem` of a fit's model, and its `best` point.
open_profile <- function(fit, model, par = fit$working$par) {
  problem <- build_problem(model, par)
  if (abs(problem$value - fit$value) > 1e-4 * choose_unit(problem, fit$value)) {
    abort("value", "`nll` or its data have changed since the fit.\nFit it again.")
  }
  # The user's limits on iterations are for the fit, and would leave a profile too high.
  problem$control[c("iter.max", "eval.max")] <- NULL
  best <- list(par = par[!model$is_random], value = fit$value)
  list(model = model, problem = problem, best = best)
}

# As `shared`, with the coefficient at `place` as the parameter `k`, and a first `step` for it. `k`
# is NA for a constant.
single_out <- function(fit, place, shared) {
  model <- shared$model
  element <- list_coefficients(model)[place]
  if (element %in% unlist(lapply(model$blocks, `[[`, "places"))) {
    model <- arrange_layout(model, flatten_values(fit$par), element)
    shared <- open_profile(fit, model, model$par)
  }
  k <- match(element, model$owners[!model$is_random])
  step <- sqrt(fit$vcov[place, place])
  if (is.na(step) && !is.na(k)) {
    size <- guess_sizes(shared$best$par[k])
    step <- size * find_scale(shared$problem, shared$best, make_axis(shared$best$par, k, size))
  }
  c(shared, k = k, step = step)
}

# The limit of parameter `k` on the side to which `step` points.
find_limit <- function(problem, best, k, step, z) {
  bound <- if (step < 0) problem$lower[k] else problem$upper[k]
  if (z == 0 || z == Inf) return(if (z == 0) best$par[k] else bound)
  excess <- build_profile(problem, best, k, z)
  inner <- c(at = best$par[k], excess = -z)
  for (distance in z * step * 2^c(0:10, 3 * 4:12)) {
    if (inner[["at"]] == bound) break
    at <- min(max(best$par[k] + distance, problem$lower[k]), problem$upper[k])
    outer <- c(at = at, excess = excess(at))
    if (outer[["excess"]] >= 0) {
      ends <- if (step < 0) rbind(outer, inner) else rbind(inner, outer)
      return(stats::uniroot(
        excess, ends[, "at"],
        f.lower = ends[1, "excess"], f.upper = ends[2, "excess"],
        tol = 1e-7 * abs(at - inner[["at"]])
      )$root)
    }
    inner <- outer
  }
  bound
}

# A function of the value of parameter `k`: by how much the root of twice the rise exceeds `z`.
# Each search starts from the last one that ended within the limit.
build_profile <- function(problem, best, k, z) {
  is_free <- replace(problem$lower < problem$upper, k, FALSE)
  inside <- best$par
  solve_at <- function(at) {
    par <- replace(inside, k, at)
    point <- minimise_over(problem, par, is_free)
    refuse <- function(...) {
      abort("value", "The profile of `", problem$labels[k], "` fails at ", format(at), ": ", ...)
    }
    # Other parameters may run off to infinity, for their limit is still the lowest value.
    if (!is.null(point$failure) && !any(point$is_runaway)) refuse(point$failure, ".")
    if (is_gain(problem, best, point$value, 1e-3)) {
      refuse("`nll` is lower there than at the fit.\nFit again with that value in `start`.")
    }
    excess <- sqrt(2 * max(point$value - best$value, 0)) - z
    if (excess < 0) inside <<- replace(par, is_free, point$par)
    excess
  }
  function(at) {
    # Where the support depends on the parameters, the others must follow in shorter steps.
    for (trial in 1:60) {
      shares <- 2^-(0:40)
      steps <- c(at, inside[k] + shares[-1] * (at - inside[k]))
      reached <- Find(function(step) problem$fn(replace(inside, k, step)) < Inf, steps)
      if (is.null(reached)) break
      excess <- solve_at(reached)
      if (reached == at || excess >= 0) return(excess)
    }
    z
  }
}
