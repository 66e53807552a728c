#' @rdname summary.ctensor_sample
#' @export
plot.ctensor_sample <- function(x, variables = NULL, ..., col = NULL) {
  refuse_sample_dots("plot", ..., .known = names(graphics::par(no.readonly = TRUE)))
  places <- choose_variables(x, variables)
  if (is.null(variables)) places <- utils::head(places[!x$fixed], 4)
  chains <- ncol(x$draws)
  if (length(col) == 0) col <- colour_chains(chains)
  col <- rep_len(as_argument_errors(grDevices::adjustcolor(col)), chains)
  layout <- list(mfrow = c(min(length(places), 4), 2), mar = c(3, 3, 1, 1), mgp = c(1.9, 0.6, 0))
  # `mfrow` resets `cex`, which therefore is put back after it.
  before <- graphics::par(unique(c("mfrow", "cex", names(layout), ...names())))
  on.exit(graphics::par(before))
  as_argument_errors(graphics::par(c(layout, list(...))))
  if (length(places) > 4 && grDevices::dev.interactive()) {
    was_asking <- grDevices::devAskNewPage(TRUE)
    on.exit(grDevices::devAskNewPage(was_asking), add = TRUE)
  }
  divergent <- .row(dim(x$draws)[1:2])[x$diagnostics[, , "divergent"] > 0]
  for (k in seq_along(places)) {
    draws <- matrix(x$draws[, , places[k]], ncol = chains)
    draws[!is.finite(draws)] <- NA
    plot_traces(draws, names(places)[k], col, divergent)
    plot_densities(draws, names(places)[k], col)
  }
  invisible(x)
}

# Red is kept for the divergences.
colour_chains <- function(count) {
  grDevices::hcl(seq(70, 290, length.out = count), c = 70, l = rep_len(c(65, 45), count), 0.75)
}

find_range <- function(values) if (all(is.na(values))) c(0, 1) else range(values, na.rm = TRUE)

plot_traces <- function(draws, label, col, divergent) {
  plot(c(1, nrow(draws)), find_range(draws), type = "n", xlab = "Iteration", ylab = label)
  # Some devices take quadratic time over one long line, so it is drawn as segments.
  last <- pmax(seq_len(nrow(draws)) - 1, 1)
  for (k in seq_len(ncol(draws))) {
    graphics::segments(last, draws[last, k], seq_len(nrow(draws)), draws[, k], col = col[k])
  }
  if (length(divergent) > 0) graphics::rug(divergent, ticksize = 0.06, lwd = 1.5, col = "red")
}

plot_densities <- function(draws, label, col) {
  values <- draws[!is.na(draws)]
  if (all(values == round(values)) || all(values == values[1])) {
    return(plot_shares(values, label))
  }
  # A few far draws would squeeze the rest into a line.
  ends <- stats::quantile(values, c(0.002, 0.998), names = FALSE)
  if (ends[1] == ends[2]) ends <- range(values)
  width <- stats::bw.nrd0(values) * ncol(draws)^0.2
  grid <- seq(ends[1], ends[2], length.out = 256)
  # Smoothing loses the mass that it spreads past the last draw, as at a bound. This restores it.
  kept <- stats::pnorm(max(values), grid, width) - stats::pnorm(min(values), grid, width)
  heights <- apply(draws, 2, function(chain) {
    if (all(is.na(chain))) return(NA * grid)
    stats::density(chain, width, from = ends[1], to = ends[2], n = 256, na.rm = TRUE)$y / kept
  })
  plot(ends, c(0, max(heights, na.rm = TRUE)), type = "n", xlab = label, ylab = "Density")
  for (k in seq_len(ncol(draws))) graphics::lines(grid, heights[, k], col = col[k])
}

# Counts and constants have no density.
plot_shares <- function(values, label) {
  levels <- unique(values)
  shares <- tabulate(match(values, levels), length(levels)) / length(values)
  plot(find_range(levels), c(0, max(shares, 0.01)), type = "n", xlab = label, ylab = "Probability")
  graphics::lines(levels, shares, type = "h", lwd = 3, lend = "butt")
}
