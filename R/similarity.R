#' Unit vectors and their angles
#'
#' `tch_normalize()` divides each vector along `dim` by its norm. `tch_cosine_similarity()` is the
#' dot product of such vectors, after `x1` and `x2` are broadcast.
#'
#' @param input,x1,x2 Tensors or R values.
#' @param p The order of the norm.
#' @param dim The dimension that the vectors run along. The default takes the rows of a matrix.
#' @param eps The least that a vector is divided by, so that zeros stay zeros.
#' @return A tensor.
#' @examples
#' x <- tensor(rbind(c(3, 4), c(1, 0)))
#' tch_normalize(x)
#' tch_cosine_similarity(x, c(0, 1))
#' @export
tch_normalize <- function(input, p = 2, dim = 2, eps = 1e-12) {
  input <- as_tensor(input)
  rounded_like(unit_vectors(wide_float(input), p, dim, eps), list(input))
}

#' @rdname tch_normalize
#' @export
tch_cosine_similarity <- function(x1, x2, dim = 2, eps = 1e-8) {
  pair <- .Call(C_operands, list(x1, x2), "x1, x2")
  shape <- broadcast_shape(lapply(pair, input_shape))
  dim <- check_dim(dim, max(length(shape), 1))
  dtype <- promoted_dtype(lapply(pair, wide_float))
  units <- lapply(pair, function(x) {
    # Only `dim` is expanded, so that no norm is computed twice.
    own <- c(rep(1, length(shape) - ndim_of(x)), shape_of(x))
    own[seq_along(own) == dim] <- shape[dim]
    unit_vectors(tch_broadcast_to(cast_tensor(x, dtype), own), 2, dim, eps)
  })
  rounded_like(tch_sum(tch_mul(units[[1]], units[[2]]), dim), pair)
}

unit_vectors <- function(x, p, dim, eps) {
  tch_div(x, tch_clamp(tch_norm(x, p, dim, keepdim = TRUE), min = check_tolerance(eps, "eps")))
}
