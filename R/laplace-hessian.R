# The Hessian of the outer parameters, from differences of their exact gradient. An exact one would
# take fourth derivatives of the joint function, and the whole inverse of its Hessian.

# The relative error that a Hessian may have in any direction.
outer_hessian_error <- 5e-3

# A Hessian costs a gradient for each parameter. So the last one serves again after the tiny steps
# that end a search, if it has predicted the change in the gradient.
build_outer_hessian <- function(problem) {
  gr <- problem$exact$gr
  is_free <- problem$lower < problem$upper
  last <- NULL
  function(par) {
    point <- list(par = par, gradient = gr(par))
    if (is.null(last) || !still_holds(last, point, is_free)) {
      last <<- difference_gradient(problem, point, is_free, last$steps)
    }
    last$hessian
  }
}

still_holds <- function(measured, point, is_free) {
  move <- (point$par - measured$par)[is_free]
  if (all(move == 0)) return(TRUE)
  if (is.null(measured$root) || any(abs(move) > 1e-3 * pmax(abs(point$par[is_free]), 1))) {
    return(FALSE)
  }
  # The step, `way`, and the change in the gradient, `turn`, are both in standard errors. They are
  # equal if the Hessian holds.
  way <- measured$root %*% move
  turn <- backsolve(measured$root, (point$gradient - measured$gradient)[is_free], transpose = TRUE)
  isTRUE(sum(way^2) < 3e-3^2 && sqrt(sum((turn - way)^2)) < 1e-3 * sqrt(sum(way^2)) + 1e-8)
}

# Adds the `hessian` to a point, with its Cholesky `root` if it has one, and the `steps` taken.
difference_gradient <- function(problem, point, is_free, steps) {
  par <- point$par
  point$steps <- steps %||% (1e-5 * pmax(abs(par), 0.1))
  # A step of this share of a standard error changes the gradient by far more than its noise, and
  # the Hessian hardly changes over it.
  point$share <- max(1e-4, 3 * sqrt(problem$exact$noise(par)))
  hessian <- matrix(0, length(par), length(par))
  for (k in which(is_free)) {
    column <- difference_along_axis(problem, point, k)
    hessian[, k] <- column$slopes
    point$steps[k] <- column$step
  }
  # Each entry is measured twice. It is taken mostly from the parameter that has the longer step in
  # standard errors.
  lengths <- point$steps * sqrt(abs(diag(hessian)))
  weights <- outer(lengths, lengths, function(row, column) column^2 / (row^2 + column^2))
  weights[!is.finite(weights)] <- 0.5
  is_curved <- !diag(hessian) %in% 0
  hessian <- (hessian * weights + t(hessian * weights)) * outer(is_curved, is_curved)
  hessian[is_curved, is_curved] <- refine_hessian(problem, point, hessian, is_curved)
  point$hessian <- hessian
  point$root <- tryCatch(chol(hessian[is_free, is_free]), error = function(error) NULL)
  point
}

# Gives a list of the change in the gradient over `direction`, and the direction as rounding has
# left it. If a step that way meets a bound or fails, the change is minus that over the reverse
# step.
change_gradient <- function(problem, point, direction) {
  for (sign in c(1, -1)) {
    moved <- point$par + sign * direction
    if (any(moved < problem$lower | moved > problem$upper)) next
    change <- problem$exact$gr(moved) - point$gradient
    if (!anyNA(change)) return(list(sign * change, sign * (moved - point$par)))
  }
  list(NA * direction, direction)
}

difference_along_axis <- function(problem, point, k) {
  step <- point$steps[k]
  size <- max(abs(point$par[k]), 1)
  longest <- min(1e-3 * size, (problem$upper[k] - problem$lower[k]) / 4)
  for (trial in 1:4) {
    found <- change_gradient(problem, point, make_axis(point$par, k, min(step, longest)))
    step <- found[[2]][k]
    slopes <- found[[1]] / step
    best <- min(point$share / sqrt(abs(slopes[k])), longest)
    if (is.na(best)) best <- step / 100
    best <- max(best, 1e-13 * abs(point$par[k]))
    if (step < 10 * best && step > best * min(100 * point$share, 0.3) || trial == 4) break
    step <- best
  }
  list(slopes = slopes, step = step)
}

# Where parameters are nearly collinear, small errors in the Hessian are large ones in its inverse.
# So it is measured again along the eigenvectors with small eigenvalues. Returns the block of the
# Hessian in the free parameters.
refine_hessian <- function(problem, point, hessian, is_free) {
  hessian <- hessian[is_free, is_free, drop = FALSE]
  widths <- sqrt(abs(diag(hessian)))
  if (length(widths) < 2 || !all(is.finite(hessian))) return(hessian)
  parts <- eigen(hessian / outer(widths, widths), symmetric = TRUE)
  axes <- parts$vectors / widths
  turned <- diag(parts$values)
  longest <- 1e-3 * pmax(abs(point$par[is_free]), 1)
  for (k in which(parts$values < 0.02)) {
    step <- min(point$share / sqrt(abs(parts$values[k])), longest / abs(axes[, k]))
    change <- change_gradient(problem, point, replace(0 * point$par, is_free, step * axes[, k]))
    column <- crossprod(axes, change[[1]][is_free]) / step
    if (!anyNA(column)) turned[, k] <- turned[k, ] <- column
  }
  back <- parts$vectors * widths
  back %*% turned %*% t(back)
}
