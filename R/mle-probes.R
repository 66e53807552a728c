# Looks for a lower value near a point, where its derivatives predict one or cannot rule one out.
# The search reads the outcome from the lowest value that the problem's `fn` has given.

# Returns the point with what the probes have learnt: the `decrement` that a Newton step should
# gain, and the parameters whose curvature `is_flat`.
probe_point <- function(problem, point) {
  unit <- choose_unit(problem, point$value)
  point$is_rough <- point$is_rough & !point$is_held
  point$is_flat <- point$is_flat & !point$is_held
  free <- find_axes(point, !point$is_held & !point$is_rough, unit)
  for (k in which(!free$is_definite)) {
    point <- mark_direction(point, "is_flat", free$directions[, k])
  }
  point$decrement <- probe_newton_step(problem, point, free, unit)
  # A parameter that nothing presses to its bound may leave it together with the free ones.
  open <- free
  if (any(point$is_held & !point$is_pressed)) {
    open <- find_axes(point, !point$is_pressed & !point$is_rough, unit)
    probe_newton_step(problem, point, open, unit)
  }
  if (any(point$is_held)) {
    inward <- turn_inward(problem, point$par, point$scales * point$is_held)
    lapply(4^(-4:1), follow_line(problem, point, inward))
  }
  for (way in list_doubtful_directions(problem, point, open)) probe_line(problem, point, way)
  if (any(point$is_rough)) probe_rough_point(problem, point)
  point
}

probe_newton_step <- function(problem, point, axes, unit) {
  is_used <- axes$is_definite
  directions <- axes$directions[, is_used, drop = FALSE]
  slopes <- c(crossprod(directions, replace(point$gradient, is.na(point$gradient), 0)))
  steps <- -slopes / axes$values[is_used] / unit
  decrement <- -sum(slopes * steps) / 2
  if (!isTRUE(decrement > 1e-10 * unit)) return(decrement)
  change <- follow_line(problem, point, c(directions %*% steps))
  step <- 1
  gain <- change(step)
  factor <- if (gain < 0) 2 else 1 / 4
  for (trial in 1:12) {
    step <- step * factor
    last <- gain
    gain <- change(step)
    if (last < 0 && gain >= last) break
  }
  decrement
}

# The directions to probe: the axes without positive curvature, and each parameter that is in doubt.
# Exact derivatives have been checked, so with them a parameter on a bound needs no probe of its
# own, and a few directions of each kind will do.
list_doubtful_directions <- function(problem, point, axes) {
  is_exact <- !is.null(problem$exact)
  most <- if (is_exact) 8 else Inf
  is_doubtful <- point$is_flat | point$is_rough
  places <- utils::head(which(is_doubtful | point$is_held & !is_exact), most)
  weakest <- seq_along(axes$values) == length(axes$values) & any(is_doubtful)
  columns <- utils::tail(which(!axes$is_definite | weakest), most)
  c(
    lapply(places, function(k) make_axis(point$par, k, point$scales[k])),
    lapply(columns, function(k) axes$directions[, k])
  )
}

# Evaluates `fn` at many distances along `direction`, on both sides of the point.
probe_line <- function(problem, point, direction) {
  for (way in list(direction, -direction)) {
    # A parameter on a bound stays there, so that the others can move.
    way <- way * (point$par != ifelse(way > 0, problem$upper, problem$lower))
    if (all(way == 0)) next
    span <- find_reach(problem, point, way)
    far <- 16 * min(pmax(abs(point$par), 1) / abs(way))
    if (span == Inf) span <- min(measure_room(problem, point$par, way), far)
    # A dip at the end of a plateau lies just before the rise.
    lapply(span * c(4^(-10:-1), 1 - 2^-(1:5), 4^(0:2)), follow_line(problem, point, way))
  }
}

# Whether each parameter has its lowest value only at infinity, as where data are separated. With
# the other parameters following, `fn` then does not rise if this one grows, but does if it shrinks.
# On a ridge of equal minima it rises on neither side. Only the largest few of the doubtful
# parameters are tried.
find_runaways <- function(problem, point) {
  par <- point$par
  is_doubtful <- point$is_flat | point$is_rough
  is_open <- is_doubtful & par != 0 & ifelse(par > 0, problem$upper, -problem$lower) == Inf
  unit <- choose_unit(problem, point$value)
  rise_after <- function(k, factor) {
    starts <- list(replace(par, k, factor * par[k]), ifelse(is_doubtful, factor * par, par))
    starts <- lapply(starts, clip_to_bounds, problem = problem)
    values <- vapply(starts, problem$fn, 0)
    if (min(values) < Inf && min(values) > point$value + 1e-3 * unit && length(par) > 1) {
      scales <- replace(pmin(point$scales, guess_sizes(par)), k, 0)
      objective <- problem$exact %||% list(fn = problem$fn, gr = problem$guide)
      values <- descend_to_minimum(problem, starts[[which.min(values)]], scales, objective)$value
    }
    (min(values) - point$value) / unit
  }
  for (k in utils::head(order(-abs(par) * is_open), min(sum(is_open), 3))) {
    if (rise_after(k, 3) > 1e-3) next
    rise <- rise_after(k, min(0.01, 1 / abs(par[k])))
    if (rise > 0.01 && rise < Inf) return(is_open & abs(par) >= abs(par[k]) / 100)
  }
  logical(length(par))
}

# Whether each parameter is *idle*. The doubtful parameters are idle if they have no effect on `fn`
# here, and none on its shape in the other parameters. In a mixture, the mean of a component whose
# weight is 0 is idle. The weights of two equal components are not.
find_idle <- function(problem, point) {
  is_doubtful <- point$is_flat | point$is_runaway
  if (!any(is_doubtful)) return(is_doubtful)
  shares <- draw_shares(length(is_doubtful), 0)
  aside <- point$par + turn_inward(problem, point$par, shares * point$scales * !is_doubtful)
  away <- abs(shares) * guess_sizes(point$par) * ifelse(point$par < 0, -1, 1) * is_doubtful / 2
  away <- turn_inward(problem, point$par, away)
  changes <- vapply(list(point$par, aside), function(par) {
    problem$fn(clip_to_bounds(problem, par + away)) - problem$fn(clip_to_bounds(problem, par))
  }, 0)
  is_doubtful & isTRUE(all(abs(changes) < 1e-3 * choose_unit(problem, point$value)))
}

# At a kink or a wall, the way down may be a narrow wedge that no single parameter follows. So the
# smooth parameters descend alone, and then two methods that need no curvature look for the wedge.
probe_rough_point <- function(problem, point) {
  if (!all(point$is_rough)) run_nlminb(problem, problem, point$par, point$scales * !point$is_rough)
  count <- length(point$par)
  if (count == 1) return()
  unit <- choose_unit(problem, point$value)
  origin <- point$par
  place <- function(x) clip_to_bounds(problem, origin + x * point$scales)
  rise <- function(x) (problem$fn(place(x)) - point$value) / unit
  guide <- function(x) {
    is_inside <- place(x) == origin + x * point$scales
    if (is.null(problem$guide)) NA else problem$guide(place(x)) * is_inside * point$scales / unit
  }
  follow_kinks(rise, draw_shares(count, point$value) / 100, guide)
  for (size in c(10, 1, 0.1)) {
    turn <- size * qr.Q(qr(matrix(draw_shares(count^2, size + point$value), count)))
    # The tolerance of `optim()` is relative to the value. With 1 added, it is in units of `fn`.
    run <- stats::optim(
      numeric(count), function(x) 1 + rise(c(turn %*% x)),
      control = list(maxit = min(250 * count, 1500), reltol = 1e-9)
    )
    origin <- clip_to_bounds(problem, origin + c(turn %*% run$par) * point$scales)
  }
}

# BFGS learns the directions of kinks as those of very large curvature, provided that its steps
# never stop on one. So a step need only lower `f` and end on a gentler slope, which are the weak
# Wolfe conditions. The slopes are from steps so short that they seldom cross a kink. If
# `guide` gives the same ones at first, it saves those steps.
follow_kinks <- function(f, x, guide) {
  evaluate <- function(x, value = f(x)) {
    ahead <- vapply(seq_along(x), function(k) f(x + make_axis(x, k, 2^-28)), 0)
    list(x = x, value = value, slope = (ahead - value) * 2^28)
  }
  now <- evaluate(x)
  if (isTRUE(max(abs(guide(x) - now$slope)) < 0.01 * max(abs(now$slope)))) {
    evaluate <- function(x, value = f(x)) list(x = x, value = value, slope = guide(x))
  }
  inverse <- diag(length(x))
  for (iteration in seq_len(50 * length(x))) {
    found <- find_wolfe_step(f, evaluate, now, -c(inverse %*% now$slope))
    if (is.null(found)) break
    inverse <- update_inverse(inverse, found$x - now$x, found$slope - now$slope)
    now <- found
  }
}

# Finds a step along `direction` that meets the weak Wolfe conditions, or gives NULL.
find_wolfe_step <- function(f, evaluate, now, direction) {
  slope <- sum(now$slope * direction)
  if (!is.finite(slope) || slope >= 0) return()
  short <- 0
  long <- Inf
  for (trial in 1:30) {
    step <- if (long < Inf) (short + long) / 2 else max(1, 2 * short)
    value <- f(now$x + step * direction)
    if (value > now$value + 1e-4 * step * slope) {
      long <- step
      next
    }
    found <- evaluate(now$x + step * direction, value)
    if (!isTRUE(sum(found$slope * direction) < slope / 2)) return(found)
    short <- step
  }
}

# Says why the point is no minimum, or gives NULL if it is one.
explain_failure <- function(problem, point, is_settled) {
  unit <- choose_unit(problem, point$value)
  name <- function(is_named) list_labels(problem$labels[is_named])
  # For a parameter that is spent, the search has ended only because numbers have no more digits, or
  # no more range.
  is_spent <- point$scales < pmax(1e-14 * abs(point$par), 1e-100) | abs(point$par) > 1e100
  if (is.null(problem$exact) && abs(problem$fn(point$par) - point$value) > 1e-3 * unit) {
    "`nll` gives different values at the same point"
  } else if (any(point$is_runaway)) {
    explain_runaways(problem, point)
  } else if (!is_settled && point$is_limited) {
    "the iteration limit or the evaluation limit in `control` was reached"
  } else if (any(is_spent)) {
    paste0("`nll` seems to fall without limit in ", name(is_spent))
  } else if (any(point$is_rough) && measure_scatter(problem, point, 0) > 0.01 * unit) {
    paste0("`nll` has lost its digits to rounding at this value of ", name(point$is_rough))
  } else if (!is_settled) {
    "`nll` was still falling when the search ended"
  } else if (!any(point$is_rough | point$is_flat) && !isTRUE(point$decrement < 1e-3 * unit)) {
    "the slope is not 0, though no lower value was found"
  }
}

explain_runaways <- function(problem, point) {
  labels <- list_labels(problem$labels[point$is_runaway])
  paste0("`nll` falls or stays level all the way to infinity in ", labels)
}
