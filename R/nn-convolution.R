#' Convolutions as modules
#'
#' Modules for [tch_conv2d()] and its kin, with PyTorch's parameters and initial values. The input
#' has the batch in its first dimension, and the channels in its second. A transposed
#' convolution may be called with `output_size`, the sizes that its result should end with, which
#' then decides its `output_padding`.
#'
#' @param in_channels,out_channels The number of channels of the input and of the result.
#' @param kernel_size The size of the kernel: one number, or one for each dimension.
#' @param stride,padding,output_padding,dilation,groups As for the function.
#' @param bias Whether a bias is added.
#' @param padding_mode `"zeros"` or, unless transposed, `"reflect"`, `"replicate"` or `"circular"`.
#' @return A module.
#' @examples
#' nn_conv2d(3, 8, 3, padding = "same")(tch_randn(1, 3, 16, 16))$shape
#' @name nn_convolution
NULL

new_convolution <- function(kind, ndim, frame = parent.frame()) {
  is_transposed <- grepl("transpose", kind)
  is_named <- is.character(frame$padding) && !is_transposed
  if (is_named) check_choice(frame$padding, c("same", "valid"), "padding")
  self <- new_layer(kind, frame, if (is_named) "padding")
  if (is_transposed) refuse_unless(self$padding_mode == "zeros", "padding_mode")
  for (name in c("kernel_size", "stride", "padding", "output_padding", "dilation")) {
    if (!length(self[[name]]) %in% c(0, 1, ndim)) {
      abort("argument", "`", name, "` must be one number, or one for each dimension.")
    }
  }
  if (identical(self$padding, "same") && any(self$stride != 1)) {
    abort("argument", "`padding = \"same\"` needs a `stride` of 1.")
  }
  check_divides(self, "groups", "in_channels")
  check_divides(self, "groups", "out_channels")
  channels <- c(self$out_channels, self$in_channels)
  channels <- (if (is_transposed) rev(channels) else channels) / c(1, self$groups)
  with_parameters(self,
    weight = c(channels, rep_len(self$kernel_size, ndim)), bias = if (self$bias) self$out_channels
  )
}

convolve_layer <- function(f, self, input) {
  padding <- self$padding
  if (self$padding_mode != "zeros") {
    reach <- self$dilation * (shape_of(self$weight)[-(1:2)] - 1)
    total <- if (is.character(padding)) reach * (padding == "same") else 0 * reach + 2 * padding
    total <- rev(total)
    input <- tch_pad(input, c(rbind(total %/% 2, total - total %/% 2)), self$padding_mode)
    padding <- 0
  }
  f(input, self$weight, self$bias, self$stride, padding, self$dilation, self$groups)
}

find_output_padding <- function(self, input, output_size) {
  taps <- shape_of(self$weight)[-(1:2)]
  last <- function(sizes) utils::tail(sizes, length(taps))
  wanted <- last(check_sizes(output_size, "output_size"))
  least <- (last(input_shape(input)) - 1) * self$stride - 2 * self$padding +
    self$dilation * (taps - 1) + 1
  if (length(wanted) != length(taps) || any(wanted < least | wanted >= least + self$stride)) {
    abort(
      "shape", "`output_size` must end with sizes from ", shape_text(least), " to ",
      shape_text(least + self$stride - 1), " for this input, not ", shape_text(wanted), "."
    )
  }
  wanted - least
}

convolve_transposed_layer <- function(f, self, input, output_size) {
  added <- self$output_padding
  if (!is.null(output_size)) added <- find_output_padding(self, input, output_size)
  f(input, self$weight, self$bias, self$stride, self$padding, added, self$groups, self$dilation)
}

#' @rdname nn_convolution
#' @export
nn_conv1d <- function(in_channels, out_channels, kernel_size, stride = 1, padding = 0, dilation = 1,
                      groups = 1, bias = TRUE, padding_mode = "zeros") {
  new_convolution("nn_conv1d", 1)
}

layer_forwards$nn_conv1d <- function(self, input) convolve_layer(tch_conv1d, self, input)
layer_resets$nn_conv1d <- reset_affine

#' @rdname nn_convolution
#' @export
nn_conv2d <- function(in_channels, out_channels, kernel_size, stride = 1, padding = 0, dilation = 1,
                      groups = 1, bias = TRUE, padding_mode = "zeros") {
  new_convolution("nn_conv2d", 2)
}

layer_forwards$nn_conv2d <- function(self, input) convolve_layer(tch_conv2d, self, input)
layer_resets$nn_conv2d <- reset_affine

#' @rdname nn_convolution
#' @export
nn_conv3d <- function(in_channels, out_channels, kernel_size, stride = 1, padding = 0, dilation = 1,
                      groups = 1, bias = TRUE, padding_mode = "zeros") {
  new_convolution("nn_conv3d", 3)
}

layer_forwards$nn_conv3d <- function(self, input) convolve_layer(tch_conv3d, self, input)
layer_resets$nn_conv3d <- reset_affine

#' @rdname nn_convolution
#' @export
nn_conv_transpose1d <- function(in_channels, out_channels, kernel_size, stride = 1, padding = 0,
                                output_padding = 0, groups = 1, bias = TRUE, dilation = 1,
                                padding_mode = "zeros") {
  new_convolution("nn_conv_transpose1d", 1)
}

layer_forwards$nn_conv_transpose1d <- function(self, input, output_size = NULL) {
  convolve_transposed_layer(tch_conv_transpose1d, self, input, output_size)
}
layer_resets$nn_conv_transpose1d <- reset_affine

#' @rdname nn_convolution
#' @export
nn_conv_transpose2d <- function(in_channels, out_channels, kernel_size, stride = 1, padding = 0,
                                output_padding = 0, groups = 1, bias = TRUE, dilation = 1,
                                padding_mode = "zeros") {
  new_convolution("nn_conv_transpose2d", 2)
}

layer_forwards$nn_conv_transpose2d <- function(self, input, output_size = NULL) {
  convolve_transposed_layer(tch_conv_transpose2d, self, input, output_size)
}
layer_resets$nn_conv_transpose2d <- reset_affine
