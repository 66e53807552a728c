# The methods of a sample. docs/stored-format.md has its format.

check_sample <- function(x) {
  check_stored("sample", {
    shape <- dim(x$draws)
    identical(x$version, 1L) && is.double(x$draws) && length(shape) == 3 &&
      identical(dim(x$diagnostics)[1:2], shape[1:2]) && sum(lengths(x$start)) == shape[3]
  })
  x
}

#' @rdname tch_sample
#' @export
as.array.ctensor_sample <- function(x, ...) {
  check_no_dots(...)
  check_sample(x)$draws
}

#' @export
print.ctensor_sample <- function(x, ...) {
  draws <- as.array(x)
  cat(
    "<sample of ", counted(dim(draws)[3], "parameter"), ": ", counted(ncol(draws), "chain"), " of ",
    counted(nrow(draws), "draw"), ">\n",
    sep = ""
  )
  shown <- draws[, , seq_len(min(dim(draws)[3], 20)), drop = FALSE]
  print(cbind(mean = apply(shown, 3, mean), sd = apply(shown, 3, stats::sd)), digits = 3)
  troubles <- colSums(x$diagnostics[, , c("divergent", "rejected"), drop = FALSE], dims = 2)
  writeLines(paste0(
    counted(troubles[[1]], "divergence"), "; ", counted(troubles[[2]], "rejected step"), ", and ",
    count_text(sum(x$warmup_rejected)), " in the warm-up"
  ))
  invisible(x)
}
