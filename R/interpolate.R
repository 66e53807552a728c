#' Resize signals, images and volumes
#'
#' The first two dimensions of `input` are the batch and the channels, and the one to three others
#' are resized.
#'
#' | `mode` | Dimensions resized | Each value is |
#' |---|---|---|
#' | `"nearest"` | 1 to 3 | the element in which its cell starts |
#' | `"nearest-exact"` | 1 to 3 | the element in which its centre lies |
#' | `"linear"`, `"bilinear"`, `"trilinear"` | 1, 2, 3 | on a line through two neighbours |
#' | `"bicubic"` | 2 | on a cubic through four, so it can overshoot |
#' | `"area"` | 1 to 3 | the mean of the elements that its cell touches |
#'
#' On small images, PyTorch's `"nearest"` ignores a `scale_factor` such as 1.1 or 2.1 that rounds to
#' the same or twice the size. Here it counts at every size.
#'
#' @param input A tensor or R array of 3 to 5 dimensions.
#' @param size,scale_factor The new sizes, or what to multiply the old ones by before rounding
#'   down. Give one of the two, with one number or one for each dimension that is resized.
#' @param mode See above.
#' @param align_corners For the linear and cubic modes: `TRUE` lines up the centres of the corner
#'   elements, and `NULL` or `FALSE` their outer edges.
#' @param recompute_scale_factor `TRUE` uses `scale_factor` only to find the size.
#' @param antialias For `"bilinear"` and `"bicubic"`: whether to smooth when shrinking, as image
#'   libraries do.
#' @return A tensor. The nearest modes keep any dtype, and the others give floats.
#' @examples
#' x <- tch_arange(4, dtype = "float32")$view(c(1, 1, 2, 2))
#' tch_interpolate(x, scale_factor = 2)
#' tch_interpolate(x, size = 3, mode = "bilinear", align_corners = TRUE)
#' @export
tch_interpolate <- function(input, size = NULL, scale_factor = NULL, mode = "nearest",
                            align_corners = NULL, recompute_scale_factor = NULL,
                            antialias = FALSE) {
  input <- as_tensor(input)
  from <- as.double(shape_of(input))[-(1:2)]
  align_corners <- check_flag(align_corners %||% FALSE, "align_corners")
  check_resizing(input, from, mode, align_corners, check_flag(antialias, "antialias"))
  to <- resized_sizes(from, size, scale_factor)
  recomputes <- check_flag(recompute_scale_factor %||% FALSE, "recompute_scale_factor")
  # `steps` is the distance between two new elements, in units of the old elements.
  steps <- if (is.null(scale_factor) || recomputes) from / to else 1 / scale_factor
  steps <- rep_len(steps, length(to))
  if (align_corners) steps <- ifelse(to > 1, (from - 1) / (to - 1), 0)
  is_nearest <- startsWith(mode, "nearest")
  x <- if (is_nearest) input else wide_float(input)
  for (d in order(to / from)) {
    x <- if (is_nearest) {
      tch_index_select(x, d + 2, nearest_positions(from[d], to[d], steps[d], mode) + 1)
    } else {
      apply_taps(x, d + 2, taps_of(from[d], to[d], steps[d], mode, align_corners, antialias))
    }
  }
  if (is_nearest) x else rounded_like(x, list(input))
}

resizing_ranks <- list(
  nearest = 1:3, "nearest-exact" = 1:3, linear = 1, bilinear = 2, bicubic = 2, trilinear = 3,
  area = 1:3
)

check_resizing <- function(input, from, mode, align_corners, antialias) {
  check_choice(mode, names(resizing_ranks), "mode")
  ranks <- resizing_ranks[[mode]]
  if (!length(from) %in% ranks || any(from == 0)) {
    abort(
      "shape", "Mode \"", mode, "\" needs a batch, channels and ",
      paste(unique(range(ranks)), collapse = " to "), " more dimensions that are not empty, but ",
      "`input` has shape ", shape_text(shape_of(input)), "."
    )
  }
  if (align_corners && length(ranks) > 1) {
    abort("argument", "`align_corners` is only for the linear and cubic modes.")
  }
  if (antialias && !identical(ranks, 2)) {
    abort("argument", "`antialias` is only for the modes \"bilinear\" and \"bicubic\".")
  }
}

resized_sizes <- function(from, size, scale_factor) {
  if (is.null(size) == is.null(scale_factor)) {
    abort("argument", "Give either `size` or `scale_factor`.")
  }
  arg <- if (is.null(size)) "scale_factor" else "size"
  given <- if (is.null(size)) scale_factor else check_wholes(size, "size")
  if (!is.numeric(given) || is.object(given) || !length(given) %in% c(1, length(from))) {
    abort("argument", "`", arg, "` must be one number, or one for each dimension after the second.")
  }
  to <- if (is.null(size)) floor(from * given) else rep_len(as.double(given), length(from))
  if (!isTRUE(all(to >= 1 & to < 2^31))) {
    abort("argument", "`", arg, "` must give sizes from 1 to 2^31 - 1, not ", toString(to), ".")
  }
  to
}

as_float32 <- function(x) readBin(writeBin(x, raw(), size = 4), "double", length(x), size = 4)

# Gives the old position, counted from 0, of each new element. PyTorch computes these in float32,
# and its rounding decides which element is taken at a boundary, so the same is done here.
nearest_positions <- function(from, to, step, mode) {
  at <- seq_len(to) - if (mode == "nearest") 1 else 0.5
  pmin(floor(as_float32(at * as_float32(step))), from - 1)
}

# Keys's cubic convolution kernel.
cubic_weights <- function(distance, a) {
  d <- abs(distance)
  ifelse(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * (d - 2)^2 * (d < 2))
}

# New element i is the sum of row i of `weights` times the old elements at `positions`. Those count
# from 0, and any beyond an edge stands for the edge.
taps_of <- function(from, to, step, mode, align_corners, antialias) {
  i <- seq_len(to) - 1
  if (mode == "area") {
    starts <- (i * from) %/% to
    counts <- ((i + 1) * from + to - 1) %/% to - starts
    positions <- outer(starts, seq_len(max(counts)) - 1, "+")
    return(list(positions = positions, weights = (positions < starts + counts) / counts))
  }
  is_cubic <- mode == "bicubic"
  if (from == to && !is_cubic && !antialias) step <- 1
  centres <- if (align_corners && !antialias) i * step else (i + 0.5) * step - 0.5
  stretch <- if (antialias) max(step, 1) else 1
  reach <- ceiling(stretch * (1 + is_cubic))
  positions <- outer(floor(centres), (1 - reach):reach, "+")
  distances <- (positions - centres) / stretch
  weights <- if (is_cubic) {
    cubic_weights(distances, if (antialias) -0.5 else -0.75)
  } else {
    pmax(1 - abs(distances), 0)
  }
  if (antialias) {
    weights[positions < 0 | positions >= from] <- 0
    weights <- weights / rowSums(weights)
  }
  list(positions = positions, weights = weights)
}

apply_taps <- function(x, dim, taps) {
  shape <- shape_of(x)
  positions <- pmin(pmax(as.vector(taps$positions), 0), shape[dim] - 1) + 1
  later <- shape[-seq_len(dim)]
  sizes <- rev(dim(taps$weights))
  taken <- reshape_tensor(
    tch_index_select(x, dim, positions), c(shape[seq_len(dim - 1)], sizes, later)
  )
  weights <- tensor(as.vector(taps$weights), dtype_of(x), device = device_of(x))
  weights <- reshape_tensor(weights, c(sizes, rep(1, length(later))))
  # An element whose weight is 0 must not spoil the sum if it is NaN.
  tch_sum(tch_mul(tch_where(tch_ne(weights, 0), taken, 0), weights), dim)
}
