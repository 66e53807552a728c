#' Distances, covariances and correlations
#'
#' `tch_cdist()` gives the distance from each row of `x1` to each row of `x2`. Euclidean distances
#' come from a matrix product, and those that it would give inaccurately are computed again, so that
#' a point is at exactly 0 from itself.
#'
#' In `tch_cov()` and `tch_corrcoef()` each **row** is a variable, as in PyTorch. For R's layout,
#' pass `t(x)`.
#'
#' @param x1,x2 Matrices, or stacks of them, with the same number of columns.
#' @param p The order of the norm, from 0 to `Inf`.
#' @param input A matrix or a vector.
#' @param correction The sum of products is divided by the count minus this.
#' @param fweights,aweights How often each observation occurs, and its importance.
#' @return A tensor.
#' @examples
#' x <- tensor(iris[1:3, 1:4])
#' tch_cdist(x, x)
#' tch_corrcoef(t(tensor(iris[1:4])))
#' @export
tch_cdist <- function(x1, x2, p = 2) {
  points <- as_operands(list(x1, x2), "x1` and `x2")
  sizes <- Map(matrix_size, points, c("x1", "x2"))
  if (sizes[[1]][2] != sizes[[2]][2]) {
    abort("shape", "`x1` has ", sizes[[1]][2], " columns and `x2` has ", sizes[[2]][2], ".")
  }
  batch <- broadcast_shape(lapply(points, function(x) utils::head(shape_of(x), -2)))
  dtype <- promote_dtypes(lapply(points, float_dtype_of))
  points <- lapply(points, wide_float)
  points <- lapply(points, cast_tensor, promoted_dtype(points))
  if (check_tolerance(p, "p") == 2 || sizes[[1]][2] == 0) {
    return(cast_tensor(.External(C_operate, "distances", points[[1]], points[[2]]), dtype))
  }
  # The rows of `x1` are taken in parts, so that only a few million differences are in memory at a
  # time.
  rows <- max(2^22 %/% max(prod(batch, sizes[[2]]), 1), 1)
  tch_cat(dim = -2, lapply(tch_split(points[[1]], rows, -2), function(part) {
    cast_tensor(
      tch_norm(tch_sub(tch_unsqueeze(part, -2), tch_unsqueeze(points[[2]], -3)), p, -1), dtype
    )
  }))
}

check_weights <- function(weights, x, arg) {
  count <- ncol(x)
  if (is.null(weights)) return(full_beside(x, count, 1))
  weights <- check_ndim(move_beside(x, cast_tensor(weights, "float64"), weights), 1, arg)
  if (length(weights) != count || !all(weights >= 0)) {
    abort("value", "`", arg, "` must hold ", count_text(count), " weights, none negative.")
  }
  weights
}

# Gives the covariances in float64, and as a matrix even for one variable.
compute_covariance <- function(input, correction = 1, fweights = NULL, aweights = NULL) {
  x <- cast_tensor(input, "float64")
  x <- if (ndim_of(x) < 2) reshape_tensor(x, c(1, length(x))) else check_ndim(x, 2, "input")
  importance <- check_weights(aweights, x, "aweights")
  weights <- check_weights(fweights, x, "fweights") * importance
  total <- tch_sum(weights)
  centred <- x - tch_sum(tch_mul(x, weights), 2, keepdim = TRUE) / total
  freedom <- total - check_number(correction, "correction") * tch_sum(weights * importance) / total
  tch_matmul(tch_mul(centred, weights), t(centred)) / tch_clamp(freedom, min = 0)
}

like_input <- function(result, input) {
  cast_tensor(tch_squeeze(result), dtype_of(as_float(as_tensor(input))))
}

#' @rdname tch_cdist
#' @export
tch_cov <- function(input, correction = 1, fweights = NULL, aweights = NULL) {
  like_input(compute_covariance(input, correction, fweights, aweights), input)
}

#' @rdname tch_cdist
#' @export
tch_corrcoef <- function(input) {
  x <- cast_tensor(input, "float64")
  # Correlations do not depend on scale, but the products on the way to them could overflow.
  if (length(x) > 0) x <- tch_div(x, power_of_two_below(tch_norm(tch_detach(x), Inf, -1, TRUE)))
  products <- compute_covariance(x)
  spread <- sqrt(tch_diag(products))
  like_input(tch_clamp(products / tch_outer(spread, spread), -1, 1), input)
}

power_of_two_below <- function(x) 2^tch_clamp(floor(log2(x)), -1000, 1000)
