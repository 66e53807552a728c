#' Pooling
#'
#' The largest or the mean value of each window, channel by channel. `input` is as for
#' [tch_convolution]. The adaptive forms choose windows that give `output_size`. A `NaN` is the
#' largest value, and the gradient goes to the first of equal ones.
#'
#' @param input A tensor or R values.
#' @param kernel_size,stride,dilation The size of a window, the step between windows, and that
#'   between the elements of one. One number, or one for each size. A `NULL` stride is
#'   `kernel_size`.
#' @param padding How far windows reach past each side, at most half the kernel's size.
#' @param ceil_mode Whether a last window that is not whole counts.
#' @param return_indices Whether to give the position of each largest value too. It counts through
#'   its channel from 1, in row-major order.
#' @param count_include_pad Whether the padding counts in a mean, as zeros.
#' @param divisor_override What to divide the sums by, in place of their counts.
#' @param output_size The sizes of the result.
#' @return A tensor, or a list of `values` and `indices`.
#' @examples
#' heights <- tensor(volcano)$unsqueeze(1)
#' tch_max_pool2d(heights, 20)
#' tch_adaptive_avg_pool2d(heights, c(2, 3))
#' @name tch_pooling
NULL

with_indices <- function(found) {
  if (length(found) == 1) found[[1]] else list(values = found[[1]], indices = found[[2]])
}

max_pool_of <- function(rank) {
  function(input, kernel_size, stride = NULL, padding = 0, dilation = 1, ceil_mode = FALSE,
           return_indices = FALSE) {
    with_indices(.External(
      C_operate, "max_pool", input, rank, kernel_size, stride %||% kernel_size, padding, ceil_mode,
      dilation, return_indices
    ))
  }
}

avg_pool_of <- function(rank) {
  function(input, kernel_size, stride = NULL, padding = 0, ceil_mode = FALSE,
           count_include_pad = TRUE, divisor_override = NULL) {
    .External(
      C_operate, "avg_pool", input, rank, kernel_size, stride %||% kernel_size, padding, ceil_mode,
      count_include_pad, divisor_override
    )
  }
}

adaptive_max_pool_of <- function(rank) {
  function(input, output_size, return_indices = FALSE) {
    found <- .External(C_operate, "adaptive_max_pool", input, rank, output_size, return_indices)
    with_indices(found)
  }
}

adaptive_avg_pool_of <- function(rank) {
  function(input, output_size) .External(C_operate, "adaptive_avg_pool", input, rank, output_size)
}

#' @rdname tch_pooling
#' @export
tch_max_pool1d <- max_pool_of(1)

#' @rdname tch_pooling
#' @export
tch_max_pool2d <- max_pool_of(2)

#' @rdname tch_pooling
#' @export
tch_max_pool3d <- max_pool_of(3)

#' @rdname tch_pooling
#' @export
tch_avg_pool1d <- avg_pool_of(1)

#' @rdname tch_pooling
#' @export
tch_avg_pool2d <- avg_pool_of(2)

#' @rdname tch_pooling
#' @export
tch_avg_pool3d <- avg_pool_of(3)

#' @rdname tch_pooling
#' @export
tch_adaptive_max_pool1d <- adaptive_max_pool_of(1)

#' @rdname tch_pooling
#' @export
tch_adaptive_max_pool2d <- adaptive_max_pool_of(2)

#' @rdname tch_pooling
#' @export
tch_adaptive_max_pool3d <- adaptive_max_pool_of(3)

#' @rdname tch_pooling
#' @export
tch_adaptive_avg_pool1d <- adaptive_avg_pool_of(1)

#' @rdname tch_pooling
#' @export
tch_adaptive_avg_pool2d <- adaptive_avg_pool_of(2)

#' @rdname tch_pooling
#' @export
tch_adaptive_avg_pool3d <- adaptive_avg_pool_of(3)
