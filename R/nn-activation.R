#' Activations as modules
#'
#' Each applies the `tch_` function of its name; see [tch_activation] and [tch_softmax()].
#'
#' @param inplace Has no effect: the input is never changed.
#' @param negative_slope,alpha,approximate,beta,threshold,dim As for the function.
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
