#' Methods for likelihood fits
#'
#' `coef()` and `vcov()` give the parameters of a fit by [tch_mle()] as one vector. `AIC()` works
#' through `logLik()`. `nobs()` and `BIC()` need a fit that knows its number of observations.
#'
#' Wald's limits come from the standard errors. A profile limit is the value of a parameter at which
#' `nll`, minimised over the others, has risen by `qchisq(level, 1) / 2`. It is the parameter's
#' bound, which may be infinite, if `nll` rises less than that. Profiles call `nll` again, on
#' the data that the fit has kept.
#'
#' @param object,x A fit.
#' @param parm,level As for [confint()].
#' @param method `"wald"` or `"profile"`.
#' @param complete Whether to include the parameters that are fixed.
#' @param digits The number of significant digits.
#' @param ... More fits for `BIC()`, and arguments of [printCoefmat()] to print a summary. Any other
#'   argument is an error.
#' @return What the same methods give for a fit by [glm()].
#' @seealso [profile.ctensor_mle()], [anova.ctensor_mle()], [update.ctensor_mle()], [tch_derive()],
#'   and [tidy.ctensor_mle()] for broom and sandwich
#' @examples
#' nll <- function(p) -dgamma(precip, p["shape"], p["rate"], log = TRUE)
#' fit <- tch_mle(nll, c(shape = 1, rate = 1), lower = 0)
#' confint(fit)
#' confint(fit, "shape", method = "profile")
#' BIC(fit)
#' @importFrom stats confint
#' @export
confint.ctensor_mle <- function(object, parm, level = 0.95, ..., method = "wald") {
  refuse_dots("confint", ...)
  shares <- check_level(level)
  is_profile <- identical(method, "profile")
  if (!is_profile && !identical(method, "wald")) {
    abort("argument", "`method` must be \"wald\" or \"profile\".")
  }
  places <- stats::setNames(seq_along(object$coefficients), names(object$coefficients))
  if (!missing(parm)) places <- choose_places(places, parm, "parm")
  ends <- if (is_profile) {
    find_profile_limits(object, places, shares)
  } else {
    object$coefficients[places] + outer(sqrt(diag(object$vcov))[places], stats::qnorm(shares))
  }
  `dimnames<-`(ends, list(names(places), label_shares(shares)))
}

# Checks a confidence level, and gives the probabilities below its lower and its upper limit.
check_level <- function(level) {
  (1 + c(-1, 1) * check_probabilities(check_number(level, "level"), "level")) / 2
}

label_shares <- function(shares) paste(format(100 * shares, trim = TRUE, digits = 3), "%")

choose_places <- function(values, given, arg) {
  places <- as_argument_errors(stats::setNames(seq_along(values), names(values))[given])
  if (anyNA(places)) abort("argument", "`", arg, "` must be names or positions of parameters.")
  places
}

refuse_dots <- function(.generic, ..., .known = character(), .of = "a likelihood fit") {
  names <- ...names() %||% character(...length())
  unknown <- names[is.na(pmatch(names, .known))]
  if (length(unknown) == 0) return()
  what <- if (nzchar(unknown[1])) paste0("argument `", unknown[1], "`") else "further argument"
  abort("argument", "`", .generic, "()` of ", .of, " takes no ", what, ".")
}

choose_parameters <- function(object, complete) {
  left_out <- if (!check_flag(complete, "complete")) which(object$fixed %in% TRUE)
  setdiff(seq_along(object$coefficients), left_out)
}

count_estimated <- function(x) x[["df"]] %||% NROW(x$coefficients)

#' @rdname confint.ctensor_mle
#' @importFrom stats coef
#' @export
coef.ctensor_mle <- function(object, ..., complete = TRUE) {
  refuse_dots("coef", ...)
  object$coefficients[choose_parameters(object, complete)]
}

#' @rdname confint.ctensor_mle
#' @importFrom stats vcov
#' @export
vcov.ctensor_mle <- function(object, ..., complete = TRUE) {
  refuse_dots("vcov", ...)
  places <- choose_parameters(object, complete)
  object$vcov[places, places, drop = FALSE]
}

#' @rdname confint.ctensor_mle
#' @importFrom stats logLik
#' @export
logLik.ctensor_mle <- function(object, ...) {
  refuse_dots("logLik", ...)
  structure(-object$value, df = count_estimated(object), nobs = object$nobs, class = "logLik")
}

#' @rdname confint.ctensor_mle
#' @importFrom stats nobs
#' @export
nobs.ctensor_mle <- function(object, ...) {
  # Functions of stats pass this to every method.
  refuse_dots("nobs", ..., .known = "use.fallback")
  object$nobs %||% abort(
    "value", "The fit does not know its number of observations.\n",
    "Give `nobs` to `tch_mle()`, or let `nll` return one term for each observation."
  )
}

#' @rdname confint.ctensor_mle
#' @importFrom stats BIC
#' @export
BIC.ctensor_mle <- function(object, ...) {
  # The default method would give NA for a fit without a number of observations.
  for (fit in list(object, ...)) {
    if (is.atomic(fit) && !is.object(fit)) abort("argument", "`BIC()` takes only fits.")
    if (inherits(fit, "ctensor_mle")) nobs(fit)
  }
  NextMethod()
}

#' @rdname confint.ctensor_mle
#' @export
summary.ctensor_mle <- function(object, ...) {
  refuse_dots("summary", ...)
  errors <- sqrt(diag(object$vcov))
  # The diagonal of a correlation matrix is a constant.
  z <- replace(object$coefficients / errors, errors %in% 0, NA)
  table <- cbind(object$coefficients, errors, z, 2 * stats::pnorm(-abs(z)))
  colnames(table) <- c("Estimate", "Std. Error", "z value", "Pr(>|z|)")
  parts <- list(coefficients = table, fixed = object$fixed, df = count_estimated(object))
  structure(c(object[c("value", "converged", "message")], parts), class = "summary.ctensor_mle")
}

#' @rdname confint.ctensor_mle
#' @export
print.ctensor_mle <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  refuse_dots("print", ...)
  show_fit(x, print(x$coefficients, digits = digits))
}

#' @rdname confint.ctensor_mle
#' @export
print.summary.ctensor_mle <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  refuse_dots("print", ..., .known = names(formals(stats::printCoefmat)))
  show_fit(x, stats::printCoefmat(x$coefficients, digits = digits, ...))
}

show_fit <- function(x, show_estimates) {
  writeLines(c("Maximum likelihood fit", ""))
  force(show_estimates)
  count <- count_estimated(x)
  writeLines(c(
    "", sprintf(
      "Log likelihood %.2f with %s, AIC %.2f", -x$value, count_with_noun(count, "parameter"),
      2 * (x$value + count)
    ),
    if (any(x$fixed)) paste("Fixed:", list_labels(label_parameters(x$fixed)[x$fixed], "")),
    if (!x$converged) paste("Not converged:", x$message)
  ))
  invisible(x)
}
