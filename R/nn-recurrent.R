#' Recurrent layers
#'
#' Modules for [tch_lstm()] and [tch_gru()], which describe the shapes. They are called with `input`
#' and, if the first states are not zeros, `hx`.
#'
#' @param input_size,hidden_size The number of features of the input and of the hidden state.
#' @param bias Whether biases are added.
#' @inheritParams tch_lstm
#' @param dropout The dropout between layers, while `$training`.
#' @return A module. A call of it gives a list of the `output` and of `hx`, the final state in the
#'   form that the next call takes.
#' @examples
#' layer <- nn_lstm(2, 8, batch_first = TRUE)
#' layer(tch_randn(3, 10, 2))$output$shape
#' @name nn_recurrent
NULL

layer_shapes <- function(self) {
  recurrent_shapes(
    if (self$.kind == "nn_lstm") 4 else 3, self$input_size, self$hidden_size, self$num_layers,
    1 + self$bidirectional, self$bias
  )
}

new_recurrent <- function(kind, frame = parent.frame()) {
  self <- new_layer(kind, frame)
  check_whole(self$num_layers, "num_layers", 1, 1000)
  do.call(with_parameters, c(list(self), layer_shapes(self)))
}

recurrent_layer <- function(f, self, input, hx) {
  f(
    input, hx, mget(names(layer_shapes(self)), self), self$bias, self$num_layers, self$dropout,
    self$training, self$bidirectional, self$batch_first
  )
}

layer_resets$nn_lstm <- layer_resets$nn_gru <- function(self) {
  for (x in own_parts(self, "parameter")) fill_within(x, 1 / sqrt(self$hidden_size))
}

#' @rdname nn_recurrent
#' @export
nn_lstm <- function(input_size, hidden_size, num_layers = 1, bias = TRUE, batch_first = FALSE,
                    dropout = 0, bidirectional = FALSE) {
  new_recurrent("nn_lstm")
}

layer_forwards$nn_lstm <- function(self, input, hx = NULL) {
  result <- recurrent_layer(tch_lstm, self, input, hx)
  list(output = result$output, hx = result[-1])
}

#' @rdname nn_recurrent
#' @export
nn_gru <- function(input_size, hidden_size, num_layers = 1, bias = TRUE, batch_first = FALSE,
                   dropout = 0, bidirectional = FALSE) {
  new_recurrent("nn_gru")
}

layer_forwards$nn_gru <- function(self, input, hx = NULL) {
  stats::setNames(recurrent_layer(tch_gru, self, input, hx), c("output", "hx"))
}
