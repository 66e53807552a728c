# Derivatives from a function's values alone. The function is never called outside its bounds.
#
# A *problem* is a list of `fn`, which gives Inf where it has no finite value; the bounds `lower`
# and `upper`; the parameters' `labels`; and a `unit`, the change in `fn` that matters. That is 1
# for a log likelihood. Steps are chosen by how much they change `fn`, and not by the size of a
# parameter, so that the units of the parameters have no effect.
#
# A *point* is a list of `par` and its `value`, and then of what has been measured there.

# The error that rounding alone puts into a difference of two values.
estimate_rounding <- function(value) 8 * .Machine$double.eps * abs(value)

# The change in `fn` that matters. It grows with very large values, which have too few digits to
# show a small part of 1.
choose_unit <- function(problem, value) max(problem$unit, 1e-7 * abs(value))

clip_to_bounds <- function(problem, par) pmin.int(pmax.int(par, problem$lower), problem$upper)

# The change in `fn` as a function of the multiple of `direction` that is added to the point.
follow_line <- function(problem, point, direction) {
  function(step) problem$fn(clip_to_bounds(problem, point$par + step * direction)) - point$value
}

# The largest multiple of `direction` that stays within the bounds.
measure_room <- function(problem, par, direction) {
  ends <- ifelse(direction > 0, problem$upper, problem$lower)
  min(((ends - par) / direction)[direction != 0], Inf)
}

# The multiple of `direction` that changes `fn` by about half a unit, or that ends just before a
# jump. It is Inf if the change stays smaller as far as the bounds, or levels off.
find_reach <- function(problem, point, direction) {
  change <- follow_line(problem, point, direction)
  target <- choose_unit(problem, point$value) / 2
  room <- measure_room(problem, point$par, direction)
  if (room == 0) return(Inf)
  far <- 1e3 * min(pmax(abs(point$par), 1) / abs(direction))
  short <- last <- 0
  long <- Inf
  step <- min(1, room)
  for (trial in 1:40) {
    size <- abs(change(step)) / target
    if (size > 1 / 3 && size < 3) return(step)
    if (size < 1) short <- step else long <- step
    # Far out, rounding in the parameters alone makes a change that grows with the step.
    is_level <- step > far && size <= max(2 * last, 1e-9 * step / far)
    if (long == Inf && (step == room || is_level)) return(Inf)
    if (long < 1.01 * short || all(point$par + step * direction == point$par)) break
    last <- size
    guess <- step * min(max(size^-0.5, 1e-3), 1e3)
    step <- if (short > 0 && long < Inf) sqrt(short * long) else min(guess, room)
  }
  short
}

# A multiple of `direction` that is a fair first step for differences: the shorter reach of the two
# sides, unless that side is a wall at which `fn` jumps.
find_scale <- function(problem, point, direction) {
  ahead <- find_reach(problem, point, direction)
  is_usable <- ahead > 0 && ahead < Inf
  first <- if (is_usable) ahead else 1
  reaches <- c(ahead, first * find_reach(problem, point, -first * direction))
  reaches <- reaches[reaches > 0 & reaches < Inf]
  if (length(reaches) == 0) 1 else min(reaches[reaches > 1e-4 * max(reaches)])
}

guess_sizes <- function(par) abs(par) + (par == 0)

make_axis <- function(par, k, size) replace(0 * par, k, size)

# `direction`, shortened or reversed to fit the bounds, and whether it fits on both sides.
fit_line <- function(problem, par, direction) {
  rooms <- pmin(c(measure_room(problem, par, direction), measure_room(problem, par, -direction)), 1)
  is_central <- min(rooms) > max(rooms) / 16
  factor <- if (is_central) min(rooms) else c(1, -1)[which.max(rooms)] * max(rooms)
  # Halves of the rounded direction can be added to a large parameter without further rounding.
  rounded <- 256 * ((par + factor * direction / 256) - par)
  is_close <- abs(rounded - factor * direction) <= abs(factor * direction) / 1024
  list(direction = ifelse(is_close, rounded, factor * direction), is_central = is_central)
}

# The formulas for one-sided and for central differences. The weights give the slope and the
# curvature of the quartic through a point and four `nodes`. When the step is halved, two or three
# of the nodes stay, so their values serve again.
stencils <- lapply(list(c(1, 1 / 2, 1 / 4, 1 / 8), c(1, -1, 1 / 2, -1 / 2)), function(nodes) {
  list(nodes = nodes, weights = solve(outer(nodes, 1:4, `^`))[1:2, ] * 1:2)
})

# Estimates the slope and the curvature along a line, with their `errors`, from steps that are
# halved up to `levels` times. The result is that of the `step` at which the derivative of that
# `order` is most certain, or of the first step whose estimates pass `is_enough()`. Its `change` is
# the largest change in `fn` at the first step.
#
# The halving ends when the estimates start to scatter. An inner solver makes `fn` a staircase, and
# steps within one stair would agree with each other on a wrong answer.
take_differences <- function(problem, point, line, order = 2, levels = 30, is_enough = isTRUE,
                             noise = estimate_rounding(point$value) / 8) {
  change <- follow_line(problem, point, line$direction)
  stencil <- stencils[[1 + line$is_central]]
  scatter <- noise * rowSums(abs(stencil$weights))
  nodes <- changes <- numeric()
  last <- NULL
  best <- list(estimates = c(NA, NA), errors = c(Inf, Inf), step = 1)
  for (step in 2^(1 - seq_len(levels))) {
    fresh <- setdiff(step * stencil$nodes, nodes)
    nodes <- c(nodes, fresh)
    changes <- c(changes, vapply(fresh, change, 0))
    estimates <- c(stencil$weights %*% changes[match(step * stencil$nodes, nodes)]) / step^(1:2)
    if (!all(is.finite(estimates))) next
    now <- list(estimates = estimates, errors = scatter / step^(1:2), step = step)
    if (is_enough(estimates)) {
      best <- list(estimates = estimates, errors = c(0, 0), step = step)
      break
    }
    if (!is.null(last)) {
      gaps <- abs(estimates - last$estimates)
      now$errors <- pmax(now$errors, gaps)
      last$errors <- pmax(last$errors, gaps)
      if (last$errors[order] < best$errors[order]) best <- last
      if (has_bottomed_out(best$estimates[order], best$errors[order], now$errors[order])) break
    }
    last <- now
  }
  c(best, list(change = max(abs(changes[1:4]))))
}

has_bottomed_out <- function(estimate, error, latest_error) {
  size <- abs(estimate)
  error <= 1e-7 * size || error <= 1e-4 * size && latest_error > error ||
    latest_error > max(4 * error, size / 4)
}

# Whether `fn` jumps within `direction` of the point, on either side. A fourth difference shrinks
# with its interval unless that holds a jump. So the search halves the interval, and follows the
# half with the larger fourth difference.
has_jump <- function(problem, point, direction) {
  unit <- choose_unit(problem, point$value)
  measure_break <- function(changes) abs(sum(changes * c(1, -4, 6, -4, 1)))
  is_broken <- function(way) {
    change <- follow_line(problem, point, way)
    steps <- 0:4 / 4 * min(1, 0.9 * measure_room(problem, point$par, way))
    changes <- c(0, vapply(steps[-1], change, 0))
    rises <- numeric()
    for (level in 1:18) {
      rises[level] <- max(abs(diff(changes)))
      # A far higher value is a penalty that stands for the edge of the support.
      is_walled <- max(changes) > 100 * length(way) * unit
      if (!is_walled && measure_break(changes) < 0.003 * unit) return(FALSE)
      middles <- (steps[-1] + steps[-5]) / 2
      steps <- c(rbind(steps[-5], middles), steps[5])
      changes <- c(rbind(changes[-5], vapply(middles, change, 0)), changes[5])
      is_farther <- !is_walled && isTRUE(measure_break(changes[5:9]) > measure_break(changes[1:5]))
      steps <- steps[1:5 + 4 * is_farther]
      changes <- changes[1:5 + 4 * is_farther]
    }
    # A jump keeps its rise as the interval shrinks. At a cusp, such as that of a cube root, the
    # rise does shrink, but slowly.
    !is_walled && rises[18] > 0.8 * rises[12]
  }
  is_broken(direction) || is_broken(-direction)
}

# A solver that stops early makes `fn` a staircase. Differences may settle on the curvature of one
# stair, which is not that of the stretch that standard errors describe.
is_on_stair <- function(problem, point, line, curvature) {
  unit <- choose_unit(problem, point$value)
  if (!line$is_central || curvature < 1e-3 * unit) return(FALSE)
  reach <- 2 * line$direction * sqrt(unit / curvature)
  steps <- c(0.6, -0.6, 1, -1)
  changes <- vapply(steps, follow_line(problem, point, reach), 0) / unit
  ratios <- colMeans(matrix(changes / (2 * steps^2), 2))
  any(abs(ratios - 1) > 0.1) && has_jump(problem, point, reach)
}

# Takes differences along a line, and looks closer if their steps disagree. Over very short steps, a
# second difference shrinks in proportion to the step at a kink, with the square of the step where
# `fn` is smooth, and not at all where it is noise. Long steps would not do, since many small kinks
# would pass for a curvature.
measure_line <- function(problem, point, line) {
  found <- take_differences(problem, point, line)
  if (isTRUE(found$errors[2] <= 1e-5 * abs(found$estimates[2])) || !line$is_central) return(found)
  change <- follow_line(problem, point, line$direction)
  bends <- vapply(4^-(4:6), function(step) change(step) + change(-step), 0)
  noise <- max(abs(bends[-1] - bends[-3] / 16))
  if (!isTRUE(noise > 10 * estimate_rounding(point$value)) || noise == Inf) return(found)
  if (isTRUE(all(bends > 0 & abs(bends[1] / bends / 4^(0:2) - 1) < 0.4))) {
    found$errors[2] <- Inf
    return(found)
  }
  take_differences(problem, point, line, noise = noise / 2)
}

# Measures derivatives in the coordinates whose axes are the columns of `basis`, which are first
# resized. An axis `is_flat` if its curvature is negligible beside the change in `fn` along it, and
# `is_rough` if steps of different lengths disagree about that curvature. With `skips_rough`, the
# mixed derivatives of rough axes are not measured, and are NA.
measure_in_basis <- function(problem, point, basis, skips_rough = FALSE) {
  axes <- lapply(seq_len(ncol(basis)), function(k) {
    scale <- find_scale(problem, point, basis[, k])
    line <- fit_line(problem, point$par, scale * basis[, k])
    found <- measure_line(problem, point, line)
    is_sure <- isTRUE(found$errors[2] <= 0.03 * found$estimates[2])
    if (is_sure && is_on_stair(problem, point, line, found$estimates[2])) found$errors[2] <- Inf
    c(line, found, scale = scale)
  })
  collect <- function(name, k = 1) unlist(lapply(axes, function(axis) axis[[name]][k]))
  steps <- collect("step")
  curvatures <- collect("estimates", 2)
  errors <- collect("errors", 2)
  changes <- collect("change")
  changes <- pmin(changes, choose_unit(problem, point$value))
  is_flat <- abs(curvatures) + errors <= 1e-3 * changes + 1e3 * estimate_rounding(point$value)
  is_flat <- is_flat %in% TRUE
  basis <- matrix(collect("direction", TRUE), ncol = ncol(basis)) * rep(steps, each = nrow(basis))
  hessian <- diag(curvatures * steps^2, ncol(basis))
  is_central <- collect("is_central")
  is_rough <- !is_flat & !(errors <= 0.03 * abs(curvatures)) %in% TRUE
  hessian[row(hessian) != col(hessian)] <- NA
  measured <- which(!(is_rough & skips_rough))
  for (i in measured) {
    for (j in measured[measured < i]) {
      # The mean of two steps within the bounds is within them too.
      stencil <- stencils[[1 + all(is_central[c(i, j)])]]
      change <- follow_line(problem, point, (basis[, i] + basis[, j]) / 2)
      between <- sum(stencil$weights[2, ] * vapply(stencil$nodes, change, 0))
      hessian[i, j] <- hessian[j, i] <- 2 * between - (hessian[i, i] + hessian[j, j]) / 2
    }
  }
  list(
    basis = basis, gradient = collect("estimates") * steps, hessian = hessian,
    scales = collect("scale"), errors = errors / abs(curvatures), is_central = is_central,
    is_flat = is_flat, is_rough = is_rough
  )
}

# Adds the `gradient`, the `hessian` and the `scales` of the parameters to a point, and marks the
# parameters in which the curvature `is_flat` or `is_rough`. `sizes` are guesses of the scales.
#
# Where parameters are nearly collinear, small errors in the Hessian are large ones in its inverse.
# So it is measured again along its own eigenvectors.
measure_numerically <- function(problem, point, sizes) {
  found <- measure_in_basis(problem, point, diag(sizes, length(sizes)), skips_rough = TRUE)
  steps <- diag(found$basis)
  point$scales <- sizes * found$scales
  point$gradient <- found$gradient / steps
  point$hessian <- found$hessian / outer(steps, steps)
  point[c("is_flat", "is_rough")] <- found[c("is_flat", "is_rough")]
  inner <- which(found$is_central & !found$is_flat & !found$is_rough)
  if (length(inner) < 2) return(point)
  basis <- found$basis[, inner]
  hessian <- found$hessian[inner, inner]
  error <- max(found$errors[inner])
  # This matrix turns a change in the parameters into the coordinates of `basis`.
  back <- diag(1 / steps[inner])
  for (pass in 1:3) {
    if (!all(is.finite(hessian))) return(mark_point(point, "is_rough", inner))
    widths <- sqrt(abs(diag(hessian)))
    parts <- eigen(hessian / outer(widths, widths), symmetric = TRUE)
    least <- min(abs(parts$values))
    if (least > min(0.2, 1e-4 + 1e5 * error)) break
    turned <- basis %*% (parts$vectors / widths)
    if (pass == 3) {
      weakest <- turned[, which.min(abs(parts$values))]
      if (least < 30 * error) point <- mark_direction(point, "is_flat", weakest)
      break
    }
    found <- measure_in_basis(problem, point, turned * sqrt(choose_unit(problem, point$value)))
    basis <- found$basis
    hessian <- found$hessian
    error <- max(found$errors)
    stretches <- colSums(basis * turned) / colSums(turned^2)
    back <- (t(parts$vectors * widths) / stretches) %*% back
    point$gradient[inner] <- crossprod(back, found$gradient)
    point$hessian[inner, inner] <- crossprod(back, hessian %*% back)
    for (k in which(found$is_flat)) point <- mark_direction(point, "is_flat", basis[, k])
    for (k in which(found$is_rough)) point <- mark_direction(point, "is_rough", basis[, k])
    if (any(found$is_flat | found$is_rough)) break
  }
  point
}

mark_point <- function(point, mark, places) {
  point[[mark]][places] <- TRUE
  point
}

mark_direction <- function(point, mark, direction) {
  mark_point(point, mark, find_movers(direction, point$scales))
}

# Whether each parameter has a share in `direction` that is worth naming.
find_movers <- function(direction, scales) {
  shares <- abs(direction / scales)
  shares >= 0.05 * max(shares)
}
