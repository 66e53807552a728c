#' Maximum likelihood
#'
#' Minimises a negative log likelihood that is written in ordinary R. It may be any function that
#' `nlminb()` could minimise. Where [tch_lift()] can lift it, it is compiled, and the search has its
#' exact gradient and Hessian. `NA`, `NaN` or an error away from `start` counts as infinite.
#'
#' @section Checks:
#' At the start and at the optimum, the lifted function's value is compared with that of plain R,
#' and its derivatives with differences, which are one-sided at a bound. That takes 10 to 30 calls
#' of `nll`, however many parameters there are, and leaves R's random stream alone. A function that
#' is written for tensors is compared with differences of its own values.
#'
#' If a check fails, or `nll` cannot be lifted, the fit goes on with numerical derivatives. A
#' message of class `ctensor_message_fit` says why. Their Hessian takes two to six calls for each of
#' its elements. Where the exact slope is wrong only at `start`, it is back after two steps.
#'
#' A fit has `converged` if it is at a local minimum: a Newton step gains nothing, and no lower
#' value is found inside a bound, or along a direction without positive curvature. It has not if a
#' parameter runs off to infinity. Another `start` may lead to a lower minimum.
#'
#' A warning of class `ctensor_warning_fit` says if the fit has not converged, if the Hessian is not
#' positive definite, or if `nll` has a kink at the minimum, or jumps within two standard errors of
#' it that make its curvature misleading. It names the parameters. Their standard errors are `NA`,
#' and so are the others unless they are unaffected. A parameter that is fixed or ends on a bound
#' has none either.
#'
#' @param nll A function of the parameters. It returns one number, or one for each observation.
#' @param start A vector, or a named list of arrays. `nll` gets the same form.
#' @param ... Passed on to `nll`.
#' @param lower,upper Bounds: one number, one for each parameter, or a named vector or list for some
#'   of the names of `start`.
#' @param fixed Names of parameters, or of parts of `start`, that keep their start. They do not
#'   count in the degrees of freedom, and nor does a parameter between equal bounds.
#' @param nobs The number of observations, for `BIC()`. By default it is the number of terms that
#'   `nll` returns, if there are several.
#' @param control Settings for each run of [nlminb()]. The search ends if a run reaches an
#'   `iter.max` or `eval.max` that is given here.
#' @return A list of class `ctensor_mle`: `par` in the form of `start`, `value`, `gradient`,
#'   `hessian`, `converged`, a `message` on how the search ended, and whether the `derivatives` were
#'   `"exact"` or `"numerical"`. It keeps `nll` and its arguments, for profiles.
#' @seealso [confint.ctensor_mle()] for the methods, and `vignette("likelihoods", "ctensor")`
#' @examples
#' nll <- function(p) -dnorm(cars$dist, p["a"] + p["b"] * cars$speed, p["sd"], log = TRUE)
#' fit <- tch_mle(nll, c(a = 0, b = 1, sd = 10), lower = c(sd = 0))
#' summary(fit)
#' BIC(fit, tch_mle(nll, c(a = 0, b = 1, sd = 10), lower = c(sd = 0), fixed = "a"))
#' @export
tch_mle <- function(nll, start, ..., lower = -Inf, upper = Inf, fixed = NULL, nobs = NULL,
                    control = list()) {
  spelled <- with_full_names(match.call(function(...) NULL, envir = parent.frame()))
  if (!is.null(spelled)) return(eval(spelled, parent.frame()))
  call <- match.call()
  refuse_shared_names(check_function(nll, "nll"), names(call))
  start <- check_start(start)
  if (!is.null(nobs)) nobs <- check_whole(nobs, "nobs", 1)
  par <- as.double(unlist(start))
  lower <- bounds_of(lower, start, -Inf, "lower")
  upper <- bounds_of(upper, start, Inf, "upper")
  if (any(par < lower | par > upper)) {
    labels <- list_labels(label_parameters(start)[par < lower | par > upper])
    abort("value", "`start` must be from `lower` to `upper`, and is not for ", labels, ".")
  }
  is_fixed <- find_fixed(fixed, start) | lower == upper
  model <- list(
    nll = nll, arguments = list(...), start = start, lower = ifelse(is_fixed, par, lower),
    upper = ifelse(is_fixed, par, upper), control = check_control(control)
  )
  fit <- fit_model(model, par)
  fit["nobs"] <- list(nobs %||% fit$nobs)
  structure(c(fit, list(model = model, call = call)), class = "ctensor_mle")
}

# R would take data that are called `n` or `s` for `nll` or `start`. NULL if there are none such.
with_full_names <- function(call) {
  tags <- names(call)
  open <- setdiff(c("nll", "start"), tags)
  places <- which(tags == "")[-1][seq_along(open)]
  if (anyNA(places) || all(is.na(pmatch(tags, open)))) return()
  names(call)[places] <- open
  call
}

refuse_shared_names <- function(nll, given) {
  shared <- intersect(intersect(given, c("fixed", "nobs", "control")), names(formals(nll))[-1])
  if (length(shared) > 0) {
    abort(
      "argument", "`", shared[1], "` is an argument of both `tch_mle()` and `nll`.\n",
      "Rename that of `nll`, or pass its value without a name."
    )
  }
}

# Every call of `nll` in a fit happens inside this one.
fit_model <- function(model, par) {
  problem <- build_problem(model, par)
  is_free <- model$lower < model$upper
  point <- minimise_over(problem, par, is_free, problem$value)
  if (!is.null(point$reason)) {
    text <- paste0(
      "The fit uses numerical derivatives ",
      if (point$is_exact) "for its first steps" else "in place of exact ones", ".\n",
      point$reason, "\n"
    )
    message(structure(
      class = c("ctensor_message_fit", "message", "condition"), list(message = text, call = NULL)
    ))
  }
  warn_of_doubts(point, problem$labels[is_free])
  names <- names(unlist(model$start))
  spread <- function(block) {
    whole <- matrix(NA_real_, length(par), length(par))
    whole[is_free, is_free] <- block
    `dimnames<-`(whole, if (!is.null(names)) list(names, names))
  }
  par[is_free] <- point$par
  list(
    par = in_form_of(model$start, par, shape_numbers), value = point$value,
    gradient = stats::setNames(replace(NA * par, is_free, point$gradient), names),
    hessian = spread(point$hessian), message = point$failure %||% "a local minimum",
    vcov = spread(estimate_covariance(point)),
    converged = is.null(point$failure), coefficients = stats::setNames(par, names),
    derivatives = if (point$is_exact) "exact" else "numerical",
    fixed = stats::setNames(!is_free, names), nobs = if (problem$count > 1) problem$count
  )
}

minimise_over <- function(problem, par, is_free, value = problem$fn(par)) {
  if (any(is_free)) {
    return(find_minimum(hold_parameters(problem, par, is_free), par[is_free], value))
  }
  none <- numeric()
  list(par = none, value = value, gradient = none, hessian = none, is_exact = TRUE)
}

# The inverse of the Hessian in the parameters that are not on a bound. One that is idle is left
# out too. Any other doubt leaves nothing but NA.
estimate_covariance <- function(point) {
  count <- length(point$par)
  covariance <- matrix(NA_real_, count, count)
  if (count == 0 || !is.null(point$failure) && !any(point$is_runaway)) return(covariance)
  is_used <- !point$is_held & !point$is_idle
  axes <- find_axes(point, is_used, 1)
  if (any(is_used & (point$is_flat | point$is_rough)) || any(axes$values <= 0)) return(covariance)
  roots <- axes$directions[is_used, , drop = FALSE]
  covariance[is_used, is_used] <- roots %*% (t(roots) / axes$values)
  covariance
}

warn_of_doubts <- function(point, labels) {
  warn <- function(...) warning(warningCondition(paste0(...), class = "ctensor_warning_fit"))
  if (!is.null(point$failure)) {
    warn("The fit has not converged: ", point$failure, ".\nTry another `start`, or bounds.")
  } else if (any(point$is_rough)) {
    warn(
      "`nll` has a kink, a jump or much noise in ", list_labels(labels[point$is_rough]),
      " at its minimum, so there is no Hessian, and there are no standard errors.\n",
      "Use `confint(method = \"profile\")`, or tighten the tolerance of any solver in `nll`."
    )
  }
  if (any(point$is_flat)) {
    warn(
      "The Hessian is not positive definite, so standard errors are missing.\n",
      "The data may not determine ", list_labels(labels[point$is_flat]), "; see `fixed`."
    )
  }
}
