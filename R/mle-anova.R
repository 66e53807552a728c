#' Likelihood-ratio tests
#'
#' Orders fits by their number of parameters, and tests each against the one before it. They must be
#' fits to the same observations, each a special case of the next, and `nll` must keep the same
#' constant terms in all. Where a parameter of the smaller model lies on a bound of the larger, as a
#' variance of 0 does, the p-value is too large.
#'
#' It is an error if the fits show that they cannot be compared: one has not converged, other than
#' by a parameter that runs off to infinity; they differ in `nobs`, in the data that one `nll` was
#' given, or in which of their parts are random; two have as many parameters; or the larger has the
#' lower likelihood. Fits by REML can be compared only if they have the same fixed effects.
#'
#' @param object,... Two or more fits by [tch_mle()].
#' @param test `"Chisq"` or `"LRT"`, which mean the same.
#' @return A table of class `anova`.
#' @examples
#' nll <- function(p) -dnorm(cars$dist, p["a"] + p["b"] * cars$speed, p["sd"], log = TRUE)
#' line <- tch_mle(nll, c(a = 0, b = 1, sd = 10), lower = c(sd = 0))
#' through_zero <- tch_mle(nll, c(a = 0, b = 1, sd = 10), lower = c(sd = 0), fixed = "a")
#' anova(line, through_zero)
#' @importFrom stats anova
#' @export
anova.ctensor_mle <- function(object, ..., test = "Chisq") {
  check_choice(test, c("Chisq", "LRT"), "test")
  fits <- list(object, ...)
  if (length(fits) < 2 || !all(vapply(fits, inherits, NA, "ctensor_mle"))) {
    abort("argument", "`anova()` of a likelihood fit takes one or more other fits by `tch_mle()`.")
  }
  codes <- as.list(substitute(list(object, ...)))[-1]
  names(fits) <- make.unique(vapply(seq_along(codes), function(k) {
    if (is.language(codes[[k]])) strtrim(deparse1(codes[[k]]), 40) else paste("Fit", k)
  }, ""))
  counts <- vapply(fits, count_estimated, 0)
  fits <- fits[order(counts)]
  counts <- sort(counts)
  for (k in seq_along(fits)[-1]) {
    why <- explain_mismatch(fits[[k - 1]], fits[[k]])
    if (is.null(why)) next
    abort("value", list_labels(names(fits)[k - 1:0]), " cannot be compared: ", why, ".")
  }
  values <- vapply(fits, `[[`, 0, "value")
  statistics <- c(NA, pmax(-2 * diff(values), 0))
  gains <- c(NA, diff(counts))
  table <- data.frame(
    npar = counts, AIC = 2 * (values + counts), logLik = -values, Chisq = statistics, Df = gains,
    `Pr(>Chisq)` = stats::pchisq(statistics, gains, lower.tail = FALSE),
    row.names = names(fits), check.names = FALSE
  )
  structure(table, heading = "Likelihood-ratio tests\n", class = c("anova", "data.frame"))
}

# Says why the fit `small` cannot be a special case of the fit `large`, or gives NULL if nothing
# shows that.
explain_mismatch <- function(small, large) {
  if (!has_lowest_value(small) || !has_lowest_value(large)) {
    "one has not converged.\nFit it again from another `start`"
  } else if (isTRUE(small$nobs != large$nobs)) {
    paste0("they have ", small$nobs, " and ", large$nobs, " observations.\nFit both to the same")
  } else if (has_other_data(small$model, large$model)) {
    "they are fits of one `nll` to different data.\nFit both to the same"
  } else if (has_other_roles(small$model, large$model)) {
    "a part that is random in one is estimated in the other.\nGive both the same `random`"
  } else if (count_estimated(small) == count_estimated(large)) {
    "they have the same number of parameters, so neither is a special case.\nUse `AIC()`"
  } else if (large$value > small$value + 1e-4 + 1e-7 * abs(small$value)) {
    paste0(
      "the larger has the lower likelihood, so the other is no special case of it.\n",
      "Use `AIC()`, or start the larger from the estimates of the smaller"
    )
  }
}

# Whether two models give one `nll` different data. Single numbers are not compared, since such an
# argument may well choose between variants of the model.
has_other_data <- function(one, other) {
  if (is.null(one$scopes) || is.null(other$scopes)) return(FALSE)
  list_data <- function(x) {
    if (inherits(x, "ctensor_detached")) return()
    if (typeof(x) == "list") return(unlist(lapply(unname(unclass(x)), list_data), FALSE))
    if (is.numeric(x) && length(x) > 1) list(as.double(x))
  }
  data <- lapply(list(one, other), function(model) list_data(model[c("arguments", "scopes")]))
  identical(one$nll, other$nll) && identical(lengths(one$start), lengths(other$start)) &&
    length(data[[1]]) == length(data[[2]]) && !all(vapply(data[[1]], is_among, NA, data[[2]]))
}

is_among <- function(x, others) any(vapply(others, identical, NA, x))

has_other_roles <- function(one, other) {
  name_parts <- function(model, is_chosen) {
    rep(names(model$start), lengths(model$start))[model$owners[is_chosen]]
  }
  is_mixed <- function(one, other) {
    is_estimated <- !other$is_random & other$lower < other$upper
    any(unique(name_parts(one, one$is_random)) %in% name_parts(other, is_estimated))
  }
  !is.null(one) && !is.null(other) && (is_mixed(one, other) || is_mixed(other, one))
}
