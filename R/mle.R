#' Maximum likelihood
#'
#' Minimises a negative log likelihood that is written in ordinary R. The function is lifted by
#' [tch_lift()] and compiled, and `nlminb()` gets its exact gradient and then its exact Hessian.
#'
#' There is a warning of class `ctensor_warning_fit` if the fit has not converged, or if the Hessian
#' is not positive definite. The standard errors are then `NA`, as they are for a parameter that
#' ends on a bound. `NA` or `NaN` from `nll` counts as infinite.
#'
#' @param nll A function of the parameters that returns one number.
#' @param start A vector, or a named list of arrays. `nll` gets the same form.
#' @param ... Passed on to `nll`.
#' @param lower,upper Bounds: one number, one for each parameter, or a named vector or list for some
#'   of the names of `start`.
#' @param object,x A fit.
#' @param parm,level As for [confint()]. The intervals are Wald's.
#' @param digits The number of significant digits.
#' @return A list of class `ctensor_mle`: `par` in the form of `start`, `value`, `gradient`,
#'   `hessian`, `converged` and the optimizer's `message`. `coef()` and `vcov()` give the parameters
#'   as one vector, and `AIC()` works.
#' @seealso `vignette("likelihoods", "ctensor")`
#' @examples
#' nll <- function(p) -sum(dnorm(cars$dist, p["a"] + p["b"] * cars$speed, p["sd"], log = TRUE))
#' fit <- tch_mle(nll, c(a = 0, b = 1, sd = 10), lower = c(sd = 0))
#' summary(fit)
#' confint(fit)
#' @export
tch_mle <- function(nll, start, ..., lower = -Inf, upper = Inf) {
  spelled <- with_full_names(match.call(function(...) NULL, envir = parent.frame()))
  if (!is.null(spelled)) return(eval(spelled, parent.frame()))
  nll <- tch_lift(check_function(nll, "nll"))
  start <- check_start(start)
  par <- stats::setNames(as.double(unlist(start)), names(unlist(start)))
  lower <- bounds_of(lower, start, -Inf, "lower")
  upper <- bounds_of(upper, start, Inf, "upper")
  if (any(par < lower | par > upper)) abort("value", "`start` must be from `lower` to `upper`.")
  objective <- compiled_objective(flat_likelihood(.nll = nll, .start = start, ...), "float64")
  fit <- minimised(objective, unname(par), lower, upper)
  fit <- c(fit, assessed(fit, fit$par > lower & fit$par < upper))
  names(fit$par) <- names(fit$gradient) <- names(par)
  if (!is.null(names(par))) dimnames(fit$hessian) <- dimnames(fit$vcov) <- rep(list(names(par)), 2)
  fit$coefficients <- fit$par
  fit$par <- in_form_of(start, fit$par, function(x, model) `attributes<-`(x, attributes(model)))
  structure(c(fit, call = match.call()), class = "ctensor_mle")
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

check_start <- function(start) {
  start <- read(start)
  parts <- if (is.list(start)) start else list(start)
  has_names <- !is.list(start) || length(setdiff(names(start), c("", NA))) == length(start)
  if (!has_names || !all(vapply(parts, is.numeric, NA)) || sum(lengths(parts)) == 0) {
    abort("argument", "`start` must be numbers or a list of them with distinct names.")
  }
  if (!all(is.finite(unlist(start)))) abort("value", "`start` must be finite.")
  start
}

# One bound for each parameter.
bounds_of <- function(given, start, default, arg) {
  given <- read(given)
  sizes <- lengths(start)
  if (!is.null(names(given)) && all(names(given) %in% setdiff(names(start), ""))) {
    bound_for <- function(name) if (name %in% names(given)) given[[name]] else default
    given <- lapply(names(start), bound_for)
    if (all(lengths(given) == 1 | lengths(given) == sizes)) given <- Map(rep_len, given, sizes)
  } else if (!is.null(names(given))) {
    given <- unlist(given)
    labels <- names(unlist(start))
    if (anyDuplicated(labels) || !all(names(given) %in% setdiff(labels, ""))) {
      abort("argument", "`", arg, "` has a name that `start` does not have.")
    }
    given <- replace(rep(default, length(labels)), match(names(given), labels), given)
  }
  values <- if (is.list(given)) unlist(given) else given
  if (!is.numeric(values) || anyNA(values) || !length(values) %in% c(1, sum(sizes))) {
    abort("argument", "`", arg, "` must be one number, or one for each parameter.")
  }
  rep_len(as.double(values), sum(sizes))
}

# `shape(values, model)` makes one array.
in_form_of <- function(start, values, shape) {
  if (!is.list(start)) return(shape(values, start))
  before <- cumsum(lengths(start)) - lengths(start)
  Map(function(model, before) shape(values[before + seq_along(model)], model), start, before)
}

flat_likelihood <- function(..., .nll, .start) {
  function(x) depending_on(x, .nll(in_form_of(.start, x, shaped_as), ...))
}

# Quasi-Newton steps are cheap, and Newton's do not mind how the parameters are scaled.
minimised <- function(objective, par, lower, upper) {
  if (!is.finite(objective$fn(par))) {
    abort(
      "value", "`nll` must be finite at `start`.\n",
      "Look for `NA` in the data, and for names that `start` does not have."
    )
  }
  value <- function(par) min(objective$fn(par), Inf, na.rm = TRUE)
  finite <- function(x) replace(x, !is.finite(x), 0)
  last <- NULL
  hessian <- function(par) {
    if (!identical(last$par, par)) last <<- list(par = par + 0, hessian = objective$he(par))
    last$hessian
  }
  limits <- list(iter.max = 1000, eval.max = 2000)
  for (curvature in list(NULL, function(par) finite(hessian(par)))) {
    slope <- function(par) finite(objective$gr(par))
    fit <- stats::nlminb(
      par, value, slope, curvature,
      lower = lower, upper = upper, control = limits
    )
    if (all(is.finite(fit$par)) && value(fit$par) <= value(par)) par <- fit$par
    limits$iter.max <- 200
  }
  list(
    par = par, value = objective$fn(par), gradient = objective$gr(par), hessian = hessian(par),
    message = fit$message, code = fit$convergence
  )
}

# NULL unless the matrix is positive definite beyond rounding.
inverse_if_definite <- function(x) {
  if (length(x) == 0) return(x)
  if (!all(is.finite(x)) || any(diag(x) <= 0)) return()
  scales <- outer(sqrt(diag(x)), sqrt(diag(x)))
  parts <- eigen(x / scales, symmetric = TRUE)
  if (min(parts$values) > 1e-11) parts$vectors %*% (t(parts$vectors) / parts$values) / scales
}

# The optimizer's own verdict is used only where a Newton step cannot say how much is left to gain.
assessed <- function(fit, is_free) {
  inverse <- inverse_if_definite(fit$hessian[is_free, is_free, drop = FALSE])
  slope <- fit$gradient[is_free]
  is_near <- if (is.null(inverse)) fit$code == 0 else sum(slope * inverse %*% slope) < 1e-4
  converged <- isTRUE(is_near) && all(is.finite(c(fit$value, slope)))
  warn <- function(...) warning(warningCondition(paste0(...), class = "ctensor_warning_fit"))
  cause <- if (all(is.finite(slope))) fit$message else "the gradient is not finite"
  if (!converged) warn("The fit has not converged: ", cause, ".\nTry another `start`.")
  if (is.null(inverse)) {
    warn(
      "The Hessian is not positive definite, so there are no standard errors.\n",
      "The data may not determine every parameter."
    )
  }
  vcov <- array(NA_real_, dim(fit$hessian))
  if (!is.null(inverse)) vcov[is_free, is_free] <- inverse
  list(vcov = vcov, converged = converged)
}

#' @rdname tch_mle
#' @importFrom stats coef
#' @export
coef.ctensor_mle <- function(object, ...) object$coefficients

#' @rdname tch_mle
#' @importFrom stats vcov
#' @export
vcov.ctensor_mle <- function(object, ...) object$vcov

#' @rdname tch_mle
#' @importFrom stats logLik
#' @export
logLik.ctensor_mle <- function(object, ...) {
  structure(-object$value, df = length(object$coefficients), class = "logLik")
}

#' @rdname tch_mle
#' @importFrom stats confint
#' @export
confint.ctensor_mle <- function(object, parm, level = 0.95, ...) {
  shares <- (1 + c(-1, 1) * check_probabilities(check_number(level, "level"), "level")) / 2
  ends <- object$coefficients + outer(sqrt(diag(object$vcov)), stats::qnorm(shares))
  colnames(ends) <- paste(format(100 * shares, trim = TRUE, digits = 3), "%")
  if (missing(parm)) ends else as_argument_errors(ends[parm, , drop = FALSE])
}

#' @rdname tch_mle
#' @export
summary.ctensor_mle <- function(object, ...) {
  errors <- sqrt(diag(object$vcov))
  z <- object$coefficients / errors
  table <- cbind(object$coefficients, errors, z, 2 * stats::pnorm(-abs(z)))
  colnames(table) <- c("Estimate", "Std. Error", "z value", "Pr(>|z|)")
  parts <- c(object[c("value", "converged", "message")], list(coefficients = table))
  structure(parts, class = "summary.ctensor_mle")
}

#' @rdname tch_mle
#' @export
print.ctensor_mle <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  show_fit(x, print(x$coefficients, digits = digits))
}

#' @rdname tch_mle
#' @export
print.summary.ctensor_mle <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  show_fit(x, stats::printCoefmat(x$coefficients, digits = digits, ...))
}

show_fit <- function(x, show_estimates) {
  writeLines(c("Maximum likelihood fit", ""))
  force(show_estimates)
  count <- NROW(x$coefficients)
  writeLines(c(
    "", sprintf(
      "Log likelihood %.2f with %s, AIC %.2f", -x$value, counted(count, "parameter"),
      2 * (x$value + count)
    ),
    if (!x$converged) paste("Not converged:", x$message)
  ))
  invisible(x)
}
