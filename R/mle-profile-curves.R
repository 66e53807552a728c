#' Profiles of a likelihood
#'
#' The profile of a parameter is `nll` minimised over the others. `profile()` follows it on both
#' sides of the estimate, as far as the confidence limits of `level`. `plot()` draws the root of
#' twice its rise, which makes two straight lines where Wald's limits hold.
#'
#' `confint()` reads the limits off the curve. Where that is too coarse or too short for three
#' digits, it finds them as [confint.ctensor_mle()] does.
#'
#' @param fitted A fit by [tch_mle()].
#' @param which,parm Names or positions of parameters. By default, all that can vary.
#' @param level A confidence level. `plot()` draws a line at each of its levels.
#' @param object,x A profile.
#' @param ... Graphical parameters for `plot()`. Any other argument is an error.
#' @return A data frame of class `ctensor_profile`, with the `term`, its `value`, `nll` there, and
#'   `z`, the root of twice the rise with the sign of the side.
#' @examples
#' nll <- function(p) -dgamma(precip, p["shape"], p["rate"], log = TRUE)
#' curves <- profile(tch_mle(nll, c(shape = 1, rate = 1), lower = 0))
#' plot(curves)
#' confint(curves, level = 0.9)
#' @importFrom stats profile
#' @export
profile.ctensor_mle <- function(fitted, which, level = 0.995, ...) {
  refuse_dots("profile", ...)
  z <- stats::qnorm(check_level(level)[2])
  if (z == 0 || z == Inf) abort("value", "`level` must be between 0 and 1.")
  places <- if (missing(which)) TRUE else choose_places(fitted$coefficients, which, "which")
  places <- seq_along(fitted$coefficients)[places]
  labels <- make.unique(label_parameters(fitted$coefficients))
  curves <- follow_profiles(fitted, unique(places), function(own, place) {
    if (is.null(own)) return()
    points <- rbind(trace_side(own, -1, z), c(own$best$par[own$k], 0), trace_side(own, 1, z))
    points <- points[order(points[, 1]), , drop = FALSE]
    points <- points[!duplicated(points[, 1]), , drop = FALSE]
    nll <- fitted$value + points[, 2]^2 / 2
    data.frame(term = labels[place], value = points[, 1], nll = nll, z = points[, 2])
  })
  curves <- do.call(rbind, unname(curves))
  if (is.null(curves)) abort("value", "A profile needs a parameter that is not fixed.")
  structure(curves, fit = fitted, class = c("ctensor_profile", "data.frame"))
}

# Follows one side of a profile, from the estimate to about where its root is `z`. Each row of the
# result has a value of the parameter and the signed root there.
trace_side <- function(own, side, z) {
  if (side == own$level_side) return()
  estimate <- own$best$par[own$k]
  end <- find_limit(own, side, z, 1e-2)
  if (is.infinite(end)) end <- estimate + side * 8 * z * own$step
  if (end == estimate) return()
  follow <- build_profile(own, Inf)
  points <- vapply(estimate + (end - estimate) * 1:7 / 7, follow, c(at = 0, root = 0))
  unname(cbind(points["at", ], side * points["root", ])[points["root", ] < Inf, , drop = FALSE])
}

#' @rdname profile.ctensor_mle
#' @export
confint.ctensor_profile <- function(object, parm, level = 0.95, ...) {
  refuse_dots("confint", ...)
  shares <- check_level(level)
  fit <- attr(object, "fit") %||% abort("argument", "`object` has lost its fit.")
  terms <- stats::setNames(nm = unique(object$term))
  if (!missing(parm)) terms <- terms[choose_places(terms, parm, "parm")]
  labels <- make.unique(label_parameters(fit$coefficients))
  limits <- t(vapply(terms, function(term) {
    curve <- object[object$term == term, ]
    limits <- vapply(stats::qnorm(shares), interpolate_limit, 0, curve$z, curve$value)
    if (anyNA(limits)) find_profile_limits(fit, match(term, labels), shares)[1, ] else limits
  }, c(0, 0)))
  `colnames<-`(limits, label_shares(shares))
}

# Interpolates the value at which the curve reaches `z`. The result is NA unless the splines through
# every other point agree with it. Their error is about sixteen times as large.
interpolate_limit <- function(z, roots, values) {
  count <- length(roots)
  if (count < 8 || is.unsorted(roots, strictly = TRUE) || z < roots[1] || z > roots[count]) {
    return(NA_real_)
  }
  halves <- lapply(0:1, function(side) unique(c(1, which(seq_len(count) %% 2 == side), count)))
  found <- vapply(c(TRUE, halves), function(kept) {
    stats::spline(roots[kept], values[kept], xout = z)$y
  }, 0)
  distance <- abs(found[1] - values[which.min(abs(roots))])
  if (max(abs(found - found[1])) <= 2e-3 * distance) found[1] else NA_real_
}

#' @rdname profile.ctensor_mle
#' @export
plot.ctensor_profile <- function(x, level = c(0.8, 0.95, 0.99), ...) {
  labels <- c("type", "xlab", "ylab", "xlim", "ylim", "log", "main", "sub")
  refuse_dots("plot", ..., .known = c(labels, names(graphics::par())))
  heights <- stats::qnorm((1 + check_probabilities(level, "level")) / 2)
  terms <- unique(x$term)
  if (length(terms) > 1) {
    before <- graphics::par(mfrow = rev(grDevices::n2mfrow(min(length(terms), 9))))
    on.exit(graphics::par(before))
  }
  for (term in terms) {
    curve <- x[x$term == term, ]
    defaults <- list(type = "l", xlab = term, ylab = "|z|", ylim = c(0, max(abs(x$z), heights)))
    settings <- utils::modifyList(defaults, list(...))
    do.call(graphics::plot, c(list(curve$value, abs(curve$z)), settings))
    graphics::abline(h = heights, lty = 3)
    graphics::axis(4, heights, paste0(100 * level, "%"), tick = FALSE, las = 1, line = -0.8)
  }
  invisible(x)
}
