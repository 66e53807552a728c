#' Sums, products, means and counts
#'
#' Floats accumulate in float64, in an order that does not depend on the number of threads. Sums
#' and products of integers are int64, and their mean is the default float.
#'
#' @param input A tensor or R value.
#' @param dim The dimensions to reduce, counted from 1, or from the end if negative. `NULL` is all.
#' @param keepdim Whether those dimensions stay, with size 1.
#' @param dtype The dtype of the result.
#' @return A tensor. `tch_all()` and `tch_any()` give a logical one.
#' @seealso [ctensor-summaries] for `sum()`, `mean()` and `na.rm`.
#' @examples
#' x <- tensor(matrix(1:6, 2))
#' tch_sum(x, dim = 1)
#' x$mean(dim = 2, keepdim = TRUE)
#' @export
tch_sum <- function(input, dim = NULL, keepdim = FALSE, dtype = NULL) {
  .External(C_operate, "sum", input, dim, keepdim, dtype)
}

#' @rdname tch_sum
#' @export
tch_mean <- function(input, dim = NULL, keepdim = FALSE, dtype = NULL) {
  .External(C_operate, "mean", input, dim, keepdim, dtype)
}

#' @rdname tch_sum
#' @export
tch_prod <- function(input, dim = NULL, keepdim = FALSE, dtype = NULL) {
  .External(C_operate, "prod", input, dim, keepdim, dtype)
}

#' @rdname tch_sum
#' @export
tch_all <- function(input, dim = NULL, keepdim = FALSE) {
  .External(C_operate, "all", input, dim, keepdim)
}

#' @rdname tch_sum
#' @export
tch_any <- function(input, dim = NULL, keepdim = FALSE) {
  .External(C_operate, "any", input, dim, keepdim)
}

#' @rdname tch_sum
#' @export
tch_count_nonzero <- function(input, dim = NULL, keepdim = FALSE) {
  tch_sum(tch_ne(input, 0L), dim, keepdim)
}

find_extreme <- function(kind, input, dim, keepdim) {
  if (is.null(dim)) return(.External(C_operate, kind, input, NULL, keepdim))
  if (is_tensor(dim)) return(.External(C_apply, paste0(kind, "imum"), input = input, other = dim))
  .External(C_operate, "find_extreme", input, dim, keepdim, kind == "max")
}

#' Largest and smallest values
#'
#' `NaN` counts as both the largest and the smallest value, and the first of a tie wins.
#'
#' @inheritParams tch_sum
#' @param dim One dimension; for `tch_amax()` and `tch_amin()`, any number of them. `NULL` is all,
#'   which `tch_argmax()` and `tch_argmin()` accept only for a vector. A tensor in its place makes
#'   `tch_max()` and `tch_min()` elementwise, like [tch_maximum()].
#' @return A tensor of values or, from `tch_argmax()` and `tch_argmin()`, of positions that count
#'   from 1. With `dim`, `tch_max()` and `tch_min()` give a list of both, `values` and `indices`.
#' @examples
#' x <- tensor(matrix(c(1, 5, 4, 2), 2))
#' tch_max(x, dim = 2)
#' x$argmin(1)
#' @export
tch_max <- function(input, dim = NULL, keepdim = FALSE) find_extreme("max", input, dim, keepdim)

#' @rdname tch_max
#' @export
tch_min <- function(input, dim = NULL, keepdim = FALSE) find_extreme("min", input, dim, keepdim)

#' @rdname tch_max
#' @export
tch_amax <- function(input, dim = NULL, keepdim = FALSE) {
  .External(C_operate, "max", input, dim, keepdim)
}

#' @rdname tch_max
#' @export
tch_amin <- function(input, dim = NULL, keepdim = FALSE) {
  .External(C_operate, "min", input, dim, keepdim)
}

#' @rdname tch_max
#' @export
tch_argmax <- function(input, dim = NULL, keepdim = FALSE) {
  .External(C_operate, "find_extreme", input, dim, keepdim, TRUE)$indices
}

#' @rdname tch_max
#' @export
tch_argmin <- function(input, dim = NULL, keepdim = FALSE) {
  .External(C_operate, "find_extreme", input, dim, keepdim, FALSE)$indices
}

#' Variances, norms and the logarithm of a sum of exponentials
#'
#' Variances and norms are computed in float64, so a large mean or a large float32 value does no
#' harm. Integers give the default float. `tch_dist()` is the norm of `input - other`.
#'
#' @inheritParams tch_sum
#' @param other A tensor or R value.
#' @param unbiased Whether the default `correction` is 1 or 0.
#' @param correction The sum of squares is divided by the count minus this.
#' @param p The order of the norm, which treats the reduced elements as one vector: any number,
#'   `Inf`, `-Inf`, or `"fro"`, which is 2.
#' @return A tensor.
#' @examples
#' x <- tensor(mtcars[1:3])
#' tch_std(x, dim = 1)
#' tch_norm(tensor(c(3, 4)))
#' @export
tch_var <- function(input, dim = NULL, unbiased = TRUE, keepdim = FALSE, correction = NULL) {
  correction <- correction %||% +check_flag(unbiased, "unbiased")
  .External(C_operate, "var", input, dim, correction, keepdim)
}

#' @rdname tch_var
#' @export
tch_std <- function(input, dim = NULL, unbiased = TRUE, keepdim = FALSE, correction = NULL) {
  correction <- correction %||% +check_flag(unbiased, "unbiased")
  .External(C_operate, "std", input, dim, correction, keepdim)
}

#' @rdname tch_var
#' @export
tch_norm <- function(input, p = 2, dim = NULL, keepdim = FALSE) {
  if (is_complex(input)) input <- tch_abs(input)
  .External(C_operate, "norm", input, if (identical(p, "fro")) 2 else p, dim, keepdim)
}

#' @rdname tch_var
#' @export
tch_dist <- function(input, other, p = 2) tch_norm(tch_sub(input, other), p)

#' @rdname tch_var
#' @export
tch_logsumexp <- function(input, dim = NULL, keepdim = FALSE) {
  .External(C_operate, "logsumexp", input, dim, keepdim)
}

#' Softmax
#'
#' `exp(input)`, scaled to sum to 1 along a dimension, or the logarithm of that. Large values do not
#' overflow. Integers give the default float.
#'
#' @inheritParams tch_sum
#' @param dim The dimension, counted from 1, or from the end if negative.
#' @param dtype If not `NULL`, `input` is converted to this first.
#' @return A tensor with the shape of `input`.
#' @examples
#' tch_softmax(tensor(rbind(1:3, 1001:1003)), dim = 2)
#' @export
tch_softmax <- function(input, dim, dtype = NULL) {
  .External(C_operate, "softmax", if (is.null(dtype)) input else cast_tensor(input, dtype), dim)
}

#' @rdname tch_softmax
#' @export
tch_log_softmax <- function(input, dim, dtype = NULL) {
  .External(C_operate, "log_softmax", if (is.null(dtype)) input else cast_tensor(input, dtype), dim)
}
