expect_fit <- function(fit, estimates, errors, likelihood, tolerance = 1e-5, at = TRUE) {
  expect_true(fit$converged)
  expect_equal(unname(coef(fit))[at], unname(estimates), tolerance = tolerance)
  expect_equal(unname(sqrt(diag(vcov(fit))))[at], unname(errors), tolerance = tolerance)
  expect_equal(c(logLik(fit)), c(likelihood), tolerance = 1e-7)
}

errors_of <- function(model) sqrt(diag(vcov(model)))

# The fit, with the text of its own `warnings` and `messages`.
fit_quietly <- function(...) {
  texts <- list(warnings = "", messages = "")
  keep <- function(kind, restart) {
    function(condition) {
      texts[[kind]] <<- paste0(texts[[kind]], conditionMessage(condition))
      invokeRestart(restart)
    }
  }
  fit <- suppressMessages(withCallingHandlers(
    tch_mle(...),
    ctensor_warning_fit = keep("warnings", "muffleWarning"),
    ctensor_message_fit = keep("messages", "muffleMessage")
  ))
  fit[names(texts)] <- texts
  fit
}

# The same function, but for numerical derivatives.
unliftable <- function(nll) {
  force(nll)
  function(p) if (tch_is_tensor(p[[1]])) stop("no tensors") else nll(p)
}
