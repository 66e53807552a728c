#' Plot a tensor
#'
#' Draws what the function draws for the array.
#'
#' @param x A tensor.
#' @param y A tensor, an R value or `NULL`.
#' @param ... Passed on, with tensors turned into arrays.
#' @return What the function returns for the array.
#' @examples
#' x <- tch_linspace(0, 6)
#' plot(x, sin(x), type = "l")
#' hist(tch_randn(1000))
#' image(tch_outer(sin(x), cos(x)))
#' @export
plot.ctensor <- function(x, y = NULL, ...) {
  # The arrays go under the names that were typed, which become the labels.
  names <- make.unique(c(deparse1(substitute(x)), deparse1(substitute(y))))
  arrays <- stats::setNames(list(as.array(x), as_r_value(y)), names)
  given <- lapply(names[c(TRUE, !is.null(y))], as.name)
  arguments <- c(given, lapply(list(...), quote_for_plot))
  as_argument_errors(do.call(plot, arguments, envir = list2env(arrays)))
}

quote_for_plot <- function(x) if (is.language(x)) enquote(x) else as_r_value(x)

#' @rdname plot.ctensor
#' @importFrom graphics image
#' @export
image.ctensor <- function(x, ...) {
  arguments <- lapply(list(x, ...), quote_for_plot)
  if (ndim_of(x) < 2) {
    labels <- setdiff(c("xlab", "ylab"), names(arguments))
    arguments[labels] <- ""
  }
  as_argument_errors(do.call(image, arguments))
}

#' @rdname plot.ctensor
#' @importFrom graphics hist
#' @export
hist.ctensor <- function(x, ...) {
  name <- deparse1(substitute(x))
  arguments <- c(as.name(name), lapply(list(...), quote_for_plot))
  values <- list2env(stats::setNames(list(as.array(x)), name))
  result <- as_argument_errors(do.call(hist, arguments, envir = values))
  if (isFALSE(list(...)[["plot"]])) result else invisible(result)
}
