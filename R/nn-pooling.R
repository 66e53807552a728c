#' Pooling and upsampling as modules
#'
#' Each applies the `tch_` function of its name, such as [tch_max_pool2d()]. `nn_upsample()` applies
#' [tch_interpolate()].
#'
#' @param kernel_size,stride,padding,dilation,ceil_mode,return_indices As for the function.
#' @param count_include_pad,divisor_override,output_size As for the function.
#' @param size,scale_factor,mode,align_corners As for [tch_interpolate()].
#' @return A module.
#' @examples
#' nn_max_pool2d(2)(tch_randn(1, 3, 8, 8))$shape
#' @name nn_pooling
NULL

max_pool_layer <- function(f, self, input) {
  f(
    input, self$kernel_size, self$stride, self$padding, self$dilation, self$ceil_mode,
    self$return_indices
  )
}

avg_pool_layer <- function(f, self, input, ...) {
  f(input, self$kernel_size, self$stride, self$padding, self$ceil_mode, self$count_include_pad, ...)
}

#' @rdname nn_pooling
#' @export
nn_max_pool1d <- function(kernel_size, stride = NULL, padding = 0, dilation = 1,
                          return_indices = FALSE, ceil_mode = FALSE) {
  new_layer("nn_max_pool1d")
}

layer_forwards$nn_max_pool1d <- function(self, input) max_pool_layer(tch_max_pool1d, self, input)

#' @rdname nn_pooling
#' @export
nn_max_pool2d <- function(kernel_size, stride = NULL, padding = 0, dilation = 1,
                          return_indices = FALSE, ceil_mode = FALSE) {
  new_layer("nn_max_pool2d")
}

layer_forwards$nn_max_pool2d <- function(self, input) max_pool_layer(tch_max_pool2d, self, input)

#' @rdname nn_pooling
#' @export
nn_max_pool3d <- function(kernel_size, stride = NULL, padding = 0, dilation = 1,
                          return_indices = FALSE, ceil_mode = FALSE) {
  new_layer("nn_max_pool3d")
}

layer_forwards$nn_max_pool3d <- function(self, input) max_pool_layer(tch_max_pool3d, self, input)

#' @rdname nn_pooling
#' @export
nn_avg_pool1d <- function(kernel_size, stride = NULL, padding = 0, ceil_mode = FALSE,
                          count_include_pad = TRUE) {
  new_layer("nn_avg_pool1d")
}

layer_forwards$nn_avg_pool1d <- function(self, input) avg_pool_layer(tch_avg_pool1d, self, input)

#' @rdname nn_pooling
#' @export
nn_avg_pool2d <- function(kernel_size, stride = NULL, padding = 0, ceil_mode = FALSE,
                          count_include_pad = TRUE, divisor_override = NULL) {
  new_layer("nn_avg_pool2d")
}

layer_forwards$nn_avg_pool2d <- function(self, input) {
  avg_pool_layer(tch_avg_pool2d, self, input, self$divisor_override)
}

#' @rdname nn_pooling
#' @export
nn_avg_pool3d <- function(kernel_size, stride = NULL, padding = 0, ceil_mode = FALSE,
                          count_include_pad = TRUE, divisor_override = NULL) {
  new_layer("nn_avg_pool3d")
}

layer_forwards$nn_avg_pool3d <- function(self, input) {
  avg_pool_layer(tch_avg_pool3d, self, input, self$divisor_override)
}

#' @rdname nn_pooling
#' @export
nn_adaptive_avg_pool1d <- function(output_size) new_layer("nn_adaptive_avg_pool1d")

layer_forwards$nn_adaptive_avg_pool1d <- function(self, input) {
  tch_adaptive_avg_pool1d(input, self$output_size)
}

#' @rdname nn_pooling
#' @export
nn_adaptive_avg_pool2d <- function(output_size) new_layer("nn_adaptive_avg_pool2d")

layer_forwards$nn_adaptive_avg_pool2d <- function(self, input) {
  tch_adaptive_avg_pool2d(input, self$output_size)
}

#' @rdname nn_pooling
#' @export
nn_adaptive_avg_pool3d <- function(output_size) new_layer("nn_adaptive_avg_pool3d")

layer_forwards$nn_adaptive_avg_pool3d <- function(self, input) {
  tch_adaptive_avg_pool3d(input, self$output_size)
}

#' @rdname nn_pooling
#' @export
nn_adaptive_max_pool1d <- function(output_size, return_indices = FALSE) {
  new_layer("nn_adaptive_max_pool1d")
}

layer_forwards$nn_adaptive_max_pool1d <- function(self, input) {
  tch_adaptive_max_pool1d(input, self$output_size, self$return_indices)
}

#' @rdname nn_pooling
#' @export
nn_adaptive_max_pool2d <- function(output_size, return_indices = FALSE) {
  new_layer("nn_adaptive_max_pool2d")
}

layer_forwards$nn_adaptive_max_pool2d <- function(self, input) {
  tch_adaptive_max_pool2d(input, self$output_size, self$return_indices)
}

#' @rdname nn_pooling
#' @export
nn_adaptive_max_pool3d <- function(output_size, return_indices = FALSE) {
  new_layer("nn_adaptive_max_pool3d")
}

layer_forwards$nn_adaptive_max_pool3d <- function(self, input) {
  tch_adaptive_max_pool3d(input, self$output_size, self$return_indices)
}

#' @rdname nn_pooling
#' @export
nn_upsample <- function(size = NULL, scale_factor = NULL, mode = "nearest", align_corners = NULL) {
  if (is.null(size) == is.null(scale_factor)) {
    abort("argument", "Give either `size` or `scale_factor`.")
  }
  new_layer("nn_upsample")
}

layer_forwards$nn_upsample <- function(self, input) {
  tch_interpolate(input, self$size, self$scale_factor, self$mode, self$align_corners)
}
