#' Samples in posterior and loo
#'
#' Methods for the generics of other packages, which are registered once those are loaded.
#'
#' `posterior::as_draws()` gives a `draws_array`. Through it, `as_draws_df()`, `as_draws_rvars()`,
#' `summarise_draws()` and their kin take a sample too.
#'
#' `loo::loo()` and `loo::waic()` take the draws that [tch_derive()] makes of a function that gives
#' the log likelihood of each observation, without the priors. If that function returns a list of
#' several parts, they use the one named `log_lik`.
#'
#' @param x A sample.
#' @param variables As for [summary.ctensor_sample()]. For loo, those that are log likelihoods.
#' @param r_eff As for `loo::loo()`. By default it is estimated from the chains.
#' @param ... `save_psis`, `cores` and `is_method` for `loo()`. Any other argument is an error.
#' @return What those functions give for an array.
#' @examplesIf requireNamespace("posterior") && requireNamespace("loo")
#' log_lik <- function(p) dgamma(precip, p["shape"], p["rate"], log = TRUE)
#' set.seed(1)
#' sample <- tch_sample(function(p) -log_lik(p), c(shape = 1, rate = 1), lower = 0)
#' posterior::as_draws_df(sample)
#' loo::loo(tch_derive(sample, log_lik))
#' @method as_draws ctensor_sample
#' @exportS3Method posterior::as_draws ctensor_sample
# nolint start: object_name_linter.
as_draws.ctensor_sample <- function(x, ..., variables = NULL) {
  refuse_sample_dots("as_draws", ...)
  posterior::as_draws_array(as.array(x, variables))
}

#' @rdname as_draws.ctensor_sample
#' @method loo ctensor_sample
#' @exportS3Method loo::loo ctensor_sample
loo.ctensor_sample <- function(x, ..., variables = NULL, r_eff = NULL) {
  refuse_sample_dots("loo", ..., .known = c("save_psis", "cores", "is_method"))
  log_lik <- read_log_likelihoods(x, variables)
  loo::loo(log_lik, ..., r_eff = r_eff %||% find_efficiencies(log_lik))
}

#' @rdname as_draws.ctensor_sample
#' @method waic ctensor_sample
#' @exportS3Method loo::waic ctensor_sample
waic.ctensor_sample <- function(x, ..., variables = NULL) {
  refuse_sample_dots("waic", ...)
  loo::waic(read_log_likelihoods(x, variables))
}
# nolint end

read_log_likelihoods <- function(x, variables) {
  if (!isTRUE(check_sample(x)$is_derived)) {
    abort(
      "argument", "`x` has draws of parameters, and not of log likelihoods.\n",
      "Pass `tch_derive(x, f)`, where `f` gives the log likelihood of each observation."
    )
  }
  if (is.null(variables) && is.list(x$start) && length(x$start) > 1) {
    if (!"log_lik" %in% names(x$start)) {
      abort(
        "argument", "`x` has several parts, and none is named `log_lik`.\n",
        "Name those that are log likelihoods in `variables`."
      )
    }
    variables <- "log_lik"
  }
  log_lik <- as.array(x, variables)
  if (dim(log_lik)[3] == 1) {
    abort("shape", "`x` has one log likelihood. Derive one for each observation, without `sum()`.")
  }
  log_lik
}

# The effective share of the draws of each observation's likelihood. The likelihoods are scaled
# first, so that they cannot underflow.
find_efficiencies <- function(log_lik) {
  for (k in seq_len(dim(log_lik)[3])) log_lik[, , k] <- exp(log_lik[, , k] - max(log_lik[, , k]))
  figures <- describe_draws(log_lik, probs = numeric())
  shares <- (figures[, "sd"] / figures[, "mcse_mean"])^2 / (nrow(log_lik) * ncol(log_lik))
  replace(shares, is.na(shares), 1)
}
