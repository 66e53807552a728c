#' Methods for samples
#'
#' These summarise, check, plot and convert a sample by [tch_sample()], or the draws that
#' [tch_derive()] makes of one.
#'
#' `summary()` has these columns beside the means, standard deviations and quantiles. They are those
#' of the package posterior, and are `NA` for a constant.
#'
#' | Column | Meaning |
#' |---|---|
#' | `rhat` | split R-hat of the ranks, which is near 1 if the chains agree in place and spread |
#' | `ess_bulk` | the number of independent draws that would locate the centre as well |
#' | `ess_tail` | the same for the 5% and 95% quantiles |
#' | `mcse_mean`, `mcse_sd` | the Monte Carlo standard errors of `mean` and `sd` |
#'
#' `plot()` draws the trace and the density of each chain, and marks divergences in red below the
#' trace. A page has up to four variables.
#'
#' @section Warnings:
#' [tch_sample()] gives these warnings, and `print()` repeats them. Each names the parameters and
#' the cure. All have the classes `ctensor_warning_convergence` and `ctensor_warning_sample` too.
#'
#' | Class | Given if |
#' |---|---|
#' | `ctensor_warning_divergence` | an iteration after the warm-up diverged |
#' | `ctensor_warning_rhat` | an R-hat is above 1.01 |
#' | `ctensor_warning_ess` | a bulk or tail effective size is below 100 for each chain |
#'
#' @param x,object A sample.
#' @param variables Names such as `"b[2]"`, names of whole parts such as `"b"`, or positions. By
#'   default, `print()` shows the first 20, `plot()` the first 4 that are not fixed, and the others
#'   all.
#' @param probs The probabilities of the quantiles.
#' @param digits The number of significant digits.
#' @param col The colours of the chains.
#' @param row.names,optional As for [as.data.frame()].
#' @param ... Graphical parameters for `plot()`, as in [par()]. Any other argument is an error.
#' @return `summary()` gives a data frame with a row for each `variable`. `as.array()` gives draws x
#'   chains x variables. `as.matrix()` and `as.data.frame()` have a row for each draw, chain after
#'   chain, and the data frame ends with the columns `.chain`, `.iteration` and `.draw`.
#' @seealso [as_draws.ctensor_sample()] for the packages posterior and loo
#' @examples
#' nll <- function(p) -dgamma(precip, p["shape"], p["rate"], log = TRUE)
#' set.seed(1)
#' posterior <- tch_sample(nll, c(shape = 1, rate = 1), lower = 0, verbose = FALSE)
#' summary(posterior, probs = c(0.025, 0.975))
#' plot(posterior)
#' pairs(as.matrix(posterior), pch = ".")
#' @export
summary.ctensor_sample <- function(object, variables = NULL, ..., probs = c(0.05, 0.5, 0.95)) {
  refuse_sample_dots("summary", ...)
  places <- choose_variables(object, variables)
  if (!is.numeric(probs)) {
    abort("argument", "`probs` must be numbers, not ", describe_value(probs), ".")
  }
  figures <- describe_draws(object$draws, places, as.double(check_probabilities(probs, "probs")))
  quantiles <- which(startsWith(colnames(figures), "q"))
  data.frame(
    variable = names(places), figures[, c("mean", "sd"), drop = FALSE],
    figures[, quantiles, drop = FALSE],
    figures[, c("rhat", "ess_bulk", "ess_tail", "mcse_mean", "mcse_sd"), drop = FALSE]
  )
}

refuse_sample_dots <- function(...) refuse_dots(..., .of = "a sample")

# docs/stored-format.md has the format.
check_sample <- function(x) {
  check_stored("sample", {
    shape <- dim(x$draws)
    identical(x$version, 1L) && is.double(x$draws) && length(shape) == 3 && all(shape > 0) &&
      identical(dim(x$diagnostics)[1:2], shape[1:2]) && count_numbers(x$start) == shape[3]
  })
  x
}

count_numbers <- function(values) length(unlist(values, use.names = FALSE))

# The places of `variables` in a sample, with their names.
choose_variables <- function(x, variables) {
  labels <- dimnames(check_sample(x)$draws)[[3]]
  places <- stats::setNames(seq_along(labels), labels)
  if (is.null(variables)) return(places)
  if (is.factor(variables)) variables <- as.character(variables)
  if (is.character(variables)) {
    chosen <- as.list(match(variables, labels))
    for (k in which(is.na(chosen))) {
      stems <- paste0(variables[k], c("[", "$"))
      chosen[[k]] <- which(startsWith(labels, stems[1]) | startsWith(labels, stems[2]))
    }
    if (any(lengths(chosen) == 0)) {
      abort(
        "argument", "The sample has no variable `", variables[lengths(chosen) == 0][1],
        "`. It has ", list_labels(unique(sub("\\[.*", "", labels))), "."
      )
    }
    variables <- unlist(chosen)
  }
  places <- choose_places(places, variables, "variables")
  if (length(places) == 0) abort("argument", "`variables` must choose at least one variable.")
  places
}

#' @rdname summary.ctensor_sample
#' @export
print.ctensor_sample <- function(x, variables = NULL, ..., digits = 3) {
  refuse_sample_dots("print", ...)
  digits <- check_whole(digits, "digits", 1, 22)
  places <- choose_variables(x, variables)
  shown <- if (is.null(variables)) utils::head(places, 20) else places
  is_derived <- isTRUE(x$is_derived)
  shape <- dim(x$draws)
  writeLines(paste0(
    "Sample of ", count_with_noun(shape[3], if (is_derived) "derived value" else "parameter"), ": ",
    count_with_noun(shape[2], "chain"), " of ", count_with_noun(shape[1], "draw")
  ))
  print(format_summary(summary(x, shown), digits), quote = FALSE, right = TRUE)
  left <- length(places) - length(shown)
  rejected <- sum(x$diagnostics[, , "rejected"])
  notes <- c(
    if (left > 0) paste0("... and ", count_text(left), " more, which `summary()` gives."),
    if (rejected > 0) paste0("`nll` failed in ", count_with_noun(rejected, "iteration"), "."),
    find_problems(x)
  )
  for (note in strsplit(as.character(notes), "\n", fixed = TRUE)) writeLines(c("", strwrap(note)))
  invisible(x)
}

# The figures of a row share their units, so they get the same decimals: enough for `digits` digits
# of the largest figure, and for two digits of the standard deviation.
format_summary <- function(summary, digits) {
  values <- as.matrix(summary[c("mean", "sd", "q5", "q50", "q95")])
  texts <- apply(values, 1, function(row) {
    size <- max(abs(row[is.finite(row)]), 0)
    places <- c(digits, 2) - 1 - floor(log10(c(size, row[["sd"]])))
    decimals <- max(places[is.finite(places)], if (size == 0) 0, -Inf)
    if (abs(decimals) > 8) return(sprintf("%.*g", digits, row))
    sprintf("%.*f", max(decimals, 0), round(row, max(decimals, 0)) + 0)
  })
  sizes <- sprintf("%.0f", c(summary$ess_bulk, summary$ess_tail))
  columns <- c(colnames(values), "rhat", "ess_bulk", "ess_tail")
  matrix(
    c(t(texts), sprintf("%.3f", summary$rhat), sizes), nrow(values),
    dimnames = list(summary$variable, columns)
  )
}

#' @rdname summary.ctensor_sample
#' @export
as.array.ctensor_sample <- function(x, variables = NULL, ...) {
  refuse_sample_dots("as.array", ...)
  places <- choose_variables(x, variables)
  if (is.null(variables)) x$draws else x$draws[, , places, drop = FALSE]
}

#' @rdname summary.ctensor_sample
#' @export
as.matrix.ctensor_sample <- function(x, variables = NULL, ...) {
  refuse_sample_dots("as.matrix", ...)
  draws <- as.array(x, variables)
  matrix(draws, ncol = dim(draws)[3], dimnames = list(draw = NULL, variable = dimnames(draws)[[3]]))
}

#' @rdname summary.ctensor_sample
#' @export
# nolint start: object_name_linter.
as.data.frame.ctensor_sample <- function(x, row.names = NULL, optional = FALSE, ...,
                                         variables = NULL) {
  # data.frame() passes this to every method.
  refuse_sample_dots("as.data.frame", ..., .known = "stringsAsFactors")
  columns <- lapply(choose_variables(x, variables), function(k) c(x$draws[, , k]))
  shape <- dim(x$draws)[1:2]
  indices <- list(.chain = c(.col(shape)), .iteration = c(.row(shape)))
  indices$.draw <- seq_len(prod(shape))
  as_argument_errors(`row.names<-`(list2DF(c(columns, indices)), row.names))
}
# nolint end
