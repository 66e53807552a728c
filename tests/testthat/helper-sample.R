seeded_sample <- function(..., seed = 1) withr::with_seed(seed, tch_sample(..., verbose = FALSE))

# For runs that are too short or too hard to pass the checks of convergence.
quiet_sample <- function(...) {
  suppressWarnings(seeded_sample(...), classes = "ctensor_warning_convergence")
}

# A sample of the parts of `start` that has the given draws.
new_test_sample <- function(draws, start = list(x = numeric(dim(draws)[3]))) {
  labels <- label_by_subscripts(start)
  dimnames(draws) <- list(iteration = NULL, chain = NULL, variable = labels)
  shape <- c(dim(draws)[1:2], length(diagnostic_names))
  structure(class = "ctensor_sample", list(
    draws = draws + 0, diagnostics = array(0, shape, list(NULL, NULL, diagnostic_names)),
    start = start, fixed = logical(length(labels)), version = 1L,
    settings = list(adapt_delta = 0.8, max_treedepth = 10)
  ))
}
