#' Likelihood fits in broom and sandwich
#'
#' Methods for the generics of other packages, which are registered once those are loaded.
#'
#' `tidy()` gives a row for each parameter, and `glance()` one for the fit.
#'
#' `estfun()` and `bread()` let `sandwich::sandwich()` and `sandwich::vcovCL()` give robust standard
#' errors, for `lmtest::coeftest()` too. They need an `nll` that returns one term for each
#' observation, and a fit without random effects. A parameter without a standard error is left out.
#' Each element of a constrained part has a column, so the adjustments for small samples that count
#' columns are slightly too large there.
#'
#' @param x A fit by [tch_mle()].
#' @param conf.int,conf.level,conf.method Whether to add confidence limits, and the `level` and the
#'   `method` of [confint.ctensor_mle()].
#' @param ... Not used. Any argument is an error.
#' @return A data frame; the scores, with a row for each observation; or the inverse of the mean
#'   Hessian.
#' @examplesIf requireNamespace("sandwich") && requireNamespace("generics")
#' nll <- function(p) -dpois(cars$dist, exp(p["a"] + p["b"] * cars$speed), log = TRUE)
#' fit <- tch_mle(nll, c(a = 0, b = 0))
#' generics::tidy(fit, conf.int = TRUE)
#' sqrt(diag(sandwich::sandwich(fit)))
#' @method tidy ctensor_mle
#' @exportS3Method generics::tidy ctensor_mle
# nolint start: object_name_linter.
tidy.ctensor_mle <- function(x, conf.int = FALSE, conf.level = 0.95, conf.method = "wald", ...) {
  refuse_dots("tidy", ...)
  table <- unname(summary(x)$coefficients)
  colnames(table) <- c("estimate", "std.error", "statistic", "p.value")
  if (check_flag(conf.int, "conf.int")) {
    limits <- unname(confint(x, level = conf.level, method = conf.method))
    table <- cbind(table, conf.low = limits[, 1], conf.high = limits[, 2])
  }
  data.frame(term = label_parameters(x$coefficients), table, row.names = NULL)
}

#' @rdname tidy.ctensor_mle
#' @method glance ctensor_mle
#' @exportS3Method generics::glance ctensor_mle
glance.ctensor_mle <- function(x, ...) {
  refuse_dots("glance", ...)
  count <- x$nobs %||% NA_integer_
  data.frame(
    logLik = -x$value, AIC = stats::AIC(x), BIC = stats::AIC(x, k = log(count)),
    df = count_estimated(x), nobs = count, converged = x$converged
  )
}

#' @rdname tidy.ctensor_mle
#' @method estfun ctensor_mle
#' @exportS3Method sandwich::estfun ctensor_mle
estfun.ctensor_mle <- function(x, ...) {
  refuse_dots("estfun", ...)
  is_kept <- choose_scored(x)
  model <- restore_model(x)
  slopes <- open_slopes(model$nll, model$arguments, x, "`nll`")
  check_unchanged(x, sum(slopes$values))
  is_known <- !is.na(diag(x$working$vcov))
  scores <- -slopes$find_rows(seq_along(slopes$values))[, is_known, drop = FALSE]
  if (length(model$blocks) > 0) {
    # A constrained part has more elements than working values, so many scores by the elements agree
    # with the scores by the working values. These are the smallest of them.
    rows <- differentiate_at_fit(model, x$working)
    scores <- scores %*% qr.coef(qr(rows[is_kept, is_known], LAPACK = TRUE), diag(sum(is_kept)))
  }
  `colnames<-`(scores, names(x$coefficients)[is_kept])
}

#' @rdname tidy.ctensor_mle
#' @method bread ctensor_mle
#' @exportS3Method sandwich::bread ctensor_mle
bread.ctensor_mle <- function(x, ...) {
  refuse_dots("bread", ...)
  is_kept <- choose_scored(x)
  x$working$terms * x$vcov[is_kept, is_kept, drop = FALSE]
}
# nolint end

# Whether each coefficient has a column of scores.
choose_scored <- function(fit) {
  check_model(fit, "A robust covariance")
  if (any(fit$model$is_random)) {
    abort(
      "unsupported", "With `random`, the likelihood has no term for each observation, and so no ",
      "scores.\nFor robust standard errors, resample whole groups with `update()`."
    )
  }
  if (fit$working$terms == 1) {
    abort(
      "value", "Scores need an `nll` that returns one term for each observation.\n",
      "Leave out its `sum()`."
    )
  }
  is_kept <- !is.na(diag(fit$vcov))
  if (!any(is_kept)) abort("value", "A robust covariance needs a fit that has standard errors.")
  is_kept
}
