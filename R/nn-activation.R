#' Activations as modules
#'
#' Each applies the `tch_` function of its name; see [tch_activation], [tch_more_activations] and
#' [tch_softmax()]. `nn_prelu()` learns its slopes, `nn_rrelu()` draws them while `$training`, and
#' `nn_softmax2d()` works along the channels of images.
#'
#' @param inplace Has no effect: the input is never changed.
#' @param negative_slope,alpha,approximate,beta,threshold,dim As for the function.
#' @param min_val,max_val,value,lambd,lower,upper As for the function.
#' @param num_parameters,init The number of slopes, which is 1 or that of the channels, and their
#'   first value.
#' @return A module.
#' @examples
#' nn_leaky_relu(0.1)(tensor(c(-1, 2)))
#' @name nn_activation
NULL

#' @rdname nn_activation
#' @export
nn_relu <- function(inplace = FALSE) new_layer("nn_relu")

layer_forwards$nn_relu <- function(self, input) tch_relu(input)

#' @rdname nn_activation
#' @export
nn_leaky_relu <- function(negative_slope = 0.01, inplace = FALSE) new_layer("nn_leaky_relu")

layer_forwards$nn_leaky_relu <- function(self, input) tch_leaky_relu(input, self$negative_slope)

#' @rdname nn_activation
#' @export
nn_elu <- function(alpha = 1, inplace = FALSE) new_layer("nn_elu")

layer_forwards$nn_elu <- function(self, input) tch_elu(input, self$alpha)

#' @rdname nn_activation
#' @export
nn_gelu <- function(approximate = "none") new_layer("nn_gelu")

layer_forwards$nn_gelu <- function(self, input) tch_gelu(input, self$approximate)

#' @rdname nn_activation
#' @export
nn_silu <- function(inplace = FALSE) new_layer("nn_silu")

layer_forwards$nn_silu <- function(self, input) tch_silu(input)

#' @rdname nn_activation
#' @export
nn_sigmoid <- function() new_layer("nn_sigmoid")

layer_forwards$nn_sigmoid <- function(self, input) tch_sigmoid(input)

#' @rdname nn_activation
#' @export
nn_log_sigmoid <- function() new_layer("nn_log_sigmoid")

layer_forwards$nn_log_sigmoid <- function(self, input) tch_logsigmoid(input)

#' @rdname nn_activation
#' @export
nn_tanh <- function() new_layer("nn_tanh")

layer_forwards$nn_tanh <- function(self, input) tch_tanh(input)

#' @rdname nn_activation
#' @export
nn_softplus <- function(beta = 1, threshold = 20) new_layer("nn_softplus")

layer_forwards$nn_softplus <- function(self, input) tch_softplus(input, self$beta, self$threshold)

#' @rdname nn_activation
#' @export
nn_softmax <- function(dim) new_layer("nn_softmax")

layer_forwards$nn_softmax <- function(self, input) tch_softmax(input, self$dim)

#' @rdname nn_activation
#' @export
nn_log_softmax <- function(dim) new_layer("nn_log_softmax")

layer_forwards$nn_log_softmax <- function(self, input) tch_log_softmax(input, self$dim)

#' @rdname nn_activation
#' @export
nn_relu6 <- function(inplace = FALSE) new_layer("nn_relu6")

layer_forwards$nn_relu6 <- function(self, input) tch_relu6(input)

#' @rdname nn_activation
#' @export
nn_hardtanh <- function(min_val = -1, max_val = 1, inplace = FALSE) {
  check_ordered(min_val, max_val, c("min_val", "max_val"))
  new_layer("nn_hardtanh")
}

layer_forwards$nn_hardtanh <- function(self, input) tch_hardtanh(input, self$min_val, self$max_val)

#' @rdname nn_activation
#' @export
nn_hardsigmoid <- function(inplace = FALSE) new_layer("nn_hardsigmoid")

layer_forwards$nn_hardsigmoid <- function(self, input) tch_hardsigmoid(input)

#' @rdname nn_activation
#' @export
nn_hardswish <- function(inplace = FALSE) new_layer("nn_hardswish")

layer_forwards$nn_hardswish <- function(self, input) tch_hardswish(input)

#' @rdname nn_activation
#' @export
nn_threshold <- function(threshold, value, inplace = FALSE) new_layer("nn_threshold")

layer_forwards$nn_threshold <- function(self, input) {
  tch_threshold(input, self$threshold, self$value)
}

#' @rdname nn_activation
#' @export
nn_hardshrink <- function(lambd = 0.5) new_layer("nn_hardshrink")

layer_forwards$nn_hardshrink <- function(self, input) tch_hardshrink(input, self$lambd)

#' @rdname nn_activation
#' @export
nn_softshrink <- function(lambd = 0.5) new_layer("nn_softshrink")

layer_forwards$nn_softshrink <- function(self, input) tch_softshrink(input, self$lambd)

#' @rdname nn_activation
#' @export
nn_tanhshrink <- function() new_layer("nn_tanhshrink")

layer_forwards$nn_tanhshrink <- function(self, input) tch_tanhshrink(input)

#' @rdname nn_activation
#' @export
nn_softsign <- function() new_layer("nn_softsign")

layer_forwards$nn_softsign <- function(self, input) tch_softsign(input)

#' @rdname nn_activation
#' @export
nn_celu <- function(alpha = 1, inplace = FALSE) new_layer("nn_celu")

layer_forwards$nn_celu <- function(self, input) tch_celu(input, self$alpha)

#' @rdname nn_activation
#' @export
nn_selu <- function(inplace = FALSE) new_layer("nn_selu")

layer_forwards$nn_selu <- function(self, input) tch_selu(input)

#' @rdname nn_activation
#' @export
nn_mish <- function(inplace = FALSE) new_layer("nn_mish")

layer_forwards$nn_mish <- function(self, input) tch_mish(input)

#' @rdname nn_activation
#' @export
nn_glu <- function(dim = -1) new_layer("nn_glu")

layer_forwards$nn_glu <- function(self, input) tch_glu(input, self$dim)

#' @rdname nn_activation
#' @export
nn_softmin <- function(dim) new_layer("nn_softmin")

layer_forwards$nn_softmin <- function(self, input) tch_softmin(input, self$dim)

#' @rdname nn_activation
#' @export
nn_contrib_sparsemax <- function(dim = -1) new_layer("nn_contrib_sparsemax")

layer_forwards$nn_contrib_sparsemax <- function(self, input) tch_contrib_sparsemax(input, self$dim)

#' @rdname nn_activation
#' @export
nn_rrelu <- function(lower = 1 / 8, upper = 1 / 3, inplace = FALSE) {
  check_ordered(lower, upper, c("lower", "upper"))
  new_layer("nn_rrelu")
}

layer_forwards$nn_rrelu <- function(self, input) {
  tch_rrelu(input, self$lower, self$upper, self$training)
}

#' @rdname nn_activation
#' @export
nn_softmax2d <- function() new_layer("nn_softmax2d")

layer_forwards$nn_softmax2d <- function(self, input) {
  shape <- input_shape(input)
  if (!length(shape) %in% 3:4) {
    abort("shape", "`input` must have 3 or 4 dimensions, but has shape ", shape_text(shape), ".")
  }
  tch_softmax(input, -3)
}

#' @rdname nn_activation
#' @export
nn_prelu <- function(num_parameters = 1, init = 0.25) {
  self <- new_layer("nn_prelu")
  with_parameters(self, weight = num_parameters)
}

layer_forwards$nn_prelu <- function(self, input) tch_prelu(input, self$weight)
layer_resets$nn_prelu <- function(self) nn_init_constant_(self$weight, self$init)
