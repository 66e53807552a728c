# The search for a minimum. `nlminb()` does the descent, but its verdict is not used: a point is a
# minimum when its derivatives say so, and probes of the doubtful directions find nothing lower.
#
# Besides what R/mle-differences.R describes, a problem has the `control` for `nlminb()`, and
# `exact`: functions `fn`, `gr` and `he`, which may be wrong, and may call refuse_derivatives().
# Once those are given up, `gr` remains as a `guide`, which only suggests where to look. A
# problem that starts near its minimum may have the `curvature` there (R/mle-near.R).

# Returns the last point of the search. If that is no minimum, its `failure` says why. If the exact
# derivatives were given up, its `reason` says why, and it still `is_exact` if they were given up
# only for the first steps. Otherwise `failure` and `reason` are NULL.
find_minimum <- function(problem, start, value = problem$fn(start)) {
  point <- if (!is.null(problem$curvature)) search_nearby(problem, start, value)
  if (!is.null(point)) return(point)
  problem$curvature <- NULL
  lowest <- new_lowest()
  point <- tryCatch(
    (problem$search %||% search_exactly)(problem, start, value, lowest),
    ctensor_error_gradient = identity
  )
  if (!inherits(point, "error")) return(point)
  if (!is.null(problem$review_failure)) problem$review_failure(point)
  # The exact gradient remains as a guide only if it has got as far as a minimum. A function that
  # fails or keeps tensors when it is lifted has not.
  gr <- problem$exact$gr
  if (!is.null(lowest$is_reached)) {
    problem$guide <- function(par) tryCatch(gr(par), ctensor_error_gradient = function(error) NA)
  }
  problem$exact <- NULL
  c(search_numerically(problem, start, lowest), reason = conditionMessage(point), is_exact = FALSE)
}

# Holds the `par` and the `value` of the lowest point so far, and the latest `scales`.
new_lowest <- function() list2env(list(value = Inf), parent = emptyenv())

# `earlier` is the lowest point that the search with exact derivatives got to. If that is lower than
# the end of the numerical search, a second search starts from it. But a doubtful result of that
# one, which may be made of rounding errors, does not displace a clear minimum.
search_numerically <- function(problem, start, earlier) {
  lowest <- new_lowest()
  point <- confirm_minimum(problem, run_plainly(problem, start, lowest), lowest)
  if (point$is_limited || !is_gain(problem, point, earlier$value, 1e-6)) return(point)
  other <- confirm_minimum(problem, list(par = earlier$par, is_limited = FALSE), earlier)
  is_clear <- function(x) is.null(x$failure) && !any(x$is_flat | x$is_rough)
  if (is_clear(point) && !is_clear(other)) point else other
}

# Returns the `par` from which the exact derivatives can be used. A round start is often a special
# case of the code, where the exact slope is that of one side only, as at 0 in
# `ifelse(e > 0, e, 0)`. A few steps with numerical derivatives leave such a point behind.
check_start_of_search <- function(problem, start, value) {
  measure <- function(par, ...) {
    exact <- problem$exact
    point <- problem$guard(list(par = par, gradient = exact$gr(par), value = exact$fn(par)))
    check_value(problem, point, "the start", ...)
  }
  find_fault <- function(point) {
    force(point)
    tryCatch(check_gradient(problem, point, "the start"), ctensor_error_gradient = identity)
  }
  fault <- find_fault(measure(start, value))
  if (is.null(fault)) return(list(par = start))
  problem$control$iter.max <- 2
  par <- run_nlminb(problem, problem["fn"], start)$par
  if (!is.null(find_fault(measure(par)))) stop(fault)
  list(par = par, reason = conditionMessage(fault))
}

search_exactly <- function(problem, start, value, lowest) {
  first <- check_start_of_search(problem, start, value)
  finish_search(problem, descend_to_minimum(problem, first$par), start, lowest, first$reason)
}

finish_search <- function(problem, run, start, lowest, reason) {
  force(run)
  lowest$is_reached <- TRUE
  point <- reconsider_minimum(problem, confirm_minimum(problem, run, lowest), start, lowest)
  c(point, reason = reason, is_exact = TRUE)
}

reconsider_minimum <- function(problem, point, start, lowest) {
  if (point$is_limited) return(point)
  # From a saddle or a plateau, the least difference decides which minimum a search reaches.
  if (point$has_escaped || any(point$is_flat)) {
    run <- run_plainly(problem, start, lowest)
    if (is_gain(problem, point, run$value, 1e-6)) {
      point <- confirm_minimum(problem, descend_to_minimum(problem, run$par), lowest)
    }
  }
  if (any(point$is_runaway)) return(point)
  if (!is.null(point$failure)) {
    doubt_derivatives("The search with the exact ones found no minimum.")
  }
  if (point$has_plateau) refuse_unconfirmed("the optimum")
  point
}

# Calls `nlminb()` as the user would, without derivatives, so that the fit cannot end above that
# result.
run_plainly <- function(problem, start, lowest) {
  run <- run_nlminb(problem, problem["fn"], start)
  if (run$value < lowest$value) list2env(run[c("par", "value")], lowest)
  run
}

# Makes the problem's `fn` note its lowest value in `lowest`, so that every value that is computed,
# for whatever purpose, serves as a probe. A value does not count if rounding could have made it the
# lowest. That may be rounding in the parameters, far along a ridge, or in a formula that cancels,
# as `lbeta()` does at 1e16.
keep_lowest <- function(problem, lowest) {
  whole <- problem
  problem$fn <- function(par) {
    value <- whole$fn(par)
    if (value < lowest$value) {
      point <- list(par = par, value = value)
      distance <- sum(abs(par - lowest$par) / lowest$scales, na.rm = TRUE)
      doubt <- estimate_rounding(distance) * whole$unit
      if (lowest$value < Inf) doubt <- doubt + measure_scatter(whole, point, lowest$scales)
      if (value + 10 * doubt < lowest$value) list2env(point, lowest)
    }
    value
  }
  problem
}

# How much `fn` changes over steps that are too short for it to have a real change.
measure_scatter <- function(problem, point, scales) {
  direction <- 2e-15 * abs(point$par) + 1e-12 * (scales %||% 0)
  changes <- abs(vapply(c(-1, 1.5), follow_line(problem, point, direction), 0))
  # Beside a wall, one of the changes is a jump.
  if (max(changes) > 1e4 * problem$unit) min(changes, 1e4 * problem$unit) else max(changes)
}

is_gain <- function(problem, point, value, share) {
  point$value - value > share * choose_unit(problem, point$value) + estimate_rounding(point$value)
}

# One run of nlminb() on the functions `fn`, `gr` and `he` of `objective`, of which the last two
# may be missing. With `scales`, it sees the distances from `par` in those units. A scale of 0 holds
# a parameter.
run_nlminb <- function(problem, objective, par, scales = NULL) {
  origin <- if (is.null(scales)) 0 * par else par
  scales <- scales %||% rep(1, length(par))
  moves <- scales > 0
  ends <- lapply(problem[c("lower", "upper")], function(end) ((end - origin) / scales)[moves])
  place <- function(x) {
    x <- ifelse(x <= ends$lower, -Inf, ifelse(x >= ends$upper, Inf, x))
    clip_to_bounds(problem, replace(origin, moves, origin[moves] + x * scales[moves]))
  }
  best <- list(par = par, value = Inf)
  fn <- function(x) {
    at <- place(x)
    value <- if (anyNA(at)) Inf else objective$fn(at)
    if (value <= best$value) best <<- list(par = at, value = value)
    value
  }
  gr <- function(x) zero_gaps(objective$gr(place(x)) * scales)[moves]
  he <- function(x) zero_gaps(objective$he(place(x)) * outer(scales, scales))[moves, moves]
  has <- function(name) !is.null(objective[[name]])
  # A problem with a guide has been searched to its minimum already, so a long run with differences
  # would gain nothing.
  is_short <- has("he") || !has("gr") && !is.null(problem$guide)
  defaults <- list(iter.max = if (is_short) 200 else 1000, eval.max = 2000)
  control <- utils::modifyList(defaults, problem$control)
  run <- stats::nlminb(
    (par - origin)[moves], fn, if (has("gr")) gr, if (has("he")) function(x) as.matrix(he(x)),
    lower = ends$lower, upper = ends$upper, control = control
  )
  counts <- c(iter.max = run$iterations, eval.max = run$evaluations[[1]])
  limits <- unlist(problem$control[intersect(names(counts), names(problem$control))])
  c(best, is_limited = run$convergence != 0 && any(counts[names(limits)] >= limits))
}

# Descends first by quasi-Newton steps, which are cheap, and then by Newton's, which do not mind how
# the parameters are scaled.
descend_to_minimum <- function(problem, par, scales = NULL,
                               objective = problem$exact %||% problem["fn"]) {
  if (is.null(objective$he)) return(run_nlminb(problem, objective, par, scales))
  problem$guard({
    run <- run_nlminb(problem, objective[c("fn", "gr")], par, scales)
    if (run$is_limited) run else run_nlminb(problem, objective, run$par, scales)
  })
}

# Measures and probes the end of a `run`, and descends again from any lower point.
confirm_minimum <- function(problem, run, lowest) {
  problem <- keep_lowest(problem, lowest)
  is_exact <- !is.null(problem$exact)
  point <- list(scales = 0.01 * guess_sizes(run$par))
  has_escaped <- was_slight <- FALSE
  for (round in 1:20) {
    point <- if (is_exact) {
      measure_exactly(problem, run$par)
    } else {
      lowest$scales <- point$scales
      at <- snap_to_bounds(problem, mget(c("par", "value"), lowest), point$scales)
      classify_point(problem, measure_numerically(problem, at, point$scales))
    }
    lowest$scales <- point$scales
    point <- probe_point(problem, point)
    is_slight <- !is_gain(problem, point, lowest$value, 1e-6)
    # With noise in `fn`, or on a kink, there is always a little more to gain.
    is_settled <- !is_gain(problem, point, lowest$value, 1e-10) || is_slight && was_slight
    point$is_runaway <- if (is_settled) find_runaways(problem, point) else FALSE
    if (is_settled) {
      is_settled <- any(point$is_runaway) || !is_gain(problem, point, lowest$value, 1e-6)
    }
    if (is_settled || run$is_limited) break
    was_slight <- is_slight
    has_escaped <- has_escaped || !is_slight
    run <- descend_to_minimum(problem, lowest$par, point$scales)
  }
  point$is_limited <- run$is_limited
  point$has_escaped <- has_escaped
  point$is_idle <- find_idle(problem, point)
  point$failure <- explain_failure(problem, point, is_settled)
  point
}

measure_exactly <- function(problem, par) {
  exact <- problem$exact
  measure <- function(par) {
    point <- problem$guard(list(
      par = par, value = exact$fn(par), gradient = exact$gr(par), hessian = exact$he(par)
    ))
    point <- check_value(problem, point, "the optimum")
    check_finite_derivatives(problem, is.finite(point$gradient), "slope", "the optimum")
    measure_scales(problem, point)
  }
  point <- measure(par)
  snapped <- snap_to_bounds(problem, point, point$scales)
  if (!identical(snapped$par, par)) point <- measure(snapped$par)
  point <- mark_plateau(problem, classify_point(problem, point))
  check_minimum(problem, point, "the optimum")
  point
}

# Adds the `scales` to a point that has its exact derivatives.
measure_scales <- function(problem, point) {
  unit <- choose_unit(problem, point$value)
  scales <- sqrt(unit / abs(diag(point$hessian)))
  scales <- pmin.int(scales, unit / abs(point$gradient), na.rm = TRUE)
  point$scales <- ifelse(scales > 0 & scales < Inf, scales, pmax.int(abs(point$par), 1))
  point$is_flat <- point$is_rough <- logical(length(scales))
  point
}

# Moves parameters that are very near a bound onto it, unless that raises `fn`. A search never quite
# reaches a bound at which the slope is 0, as for a parameter that is squared.
snap_to_bounds <- function(problem, point, scales) {
  par <- point$par
  nearest <- ifelse(par - problem$lower < problem$upper - par, problem$lower, problem$upper)
  for (k in which(par != nearest & abs(par - nearest) < 1e-3 * scales)) {
    moved <- replace(point$par, k, nearest[k])
    value <- problem$fn(moved)
    if (value <= point$value + estimate_rounding(point$value)) {
      point <- list(par = moved, value = value)
    }
  }
  point
}

# A parameter `is_held` if it is on a bound, and `is_pressed` if the slope pushes it there. A
# pressed parameter also counts as on the bound if the rest of the way would gain nothing, since
# `fn` may not be finite on the bound itself.
classify_point <- function(problem, point) {
  unit <- choose_unit(problem, point$value)
  slopes <- replace(point$gradient, is.na(point$gradient), 0)
  gaps <- ifelse(slopes > 0, point$par - problem$lower, problem$upper - point$par)
  point$is_pressed <- abs(slopes) * point$scales > 1e-3 * unit & abs(slopes) * gaps < 1e-7 * unit
  point$is_held <- point$is_pressed | point$par == problem$lower | point$par == problem$upper
  point
}

# The eigenvalues of the Hessian in the chosen parameters, in units of their scales, and the
# eigenvectors as `directions` of all parameters. An axis `is_definite` if its eigenvalue is
# positive by more than rounding.
find_axes <- function(point, is_chosen, unit) {
  scales <- point$scales[is_chosen]
  scaled <- point$hessian[is_chosen, is_chosen, drop = FALSE] * outer(scales, scales) / unit
  parts <- list(values = numeric(), vectors = scaled)
  if (any(is_chosen)) parts <- eigen(replace(scaled, !is.finite(scaled), 0), symmetric = TRUE)
  directions <- matrix(0, length(is_chosen), sum(is_chosen))
  directions[is_chosen, ] <- parts$vectors * scales
  list(values = parts$values, directions = directions, is_definite = parts$values > 1e-11)
}
