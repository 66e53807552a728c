#' Recurrent layers
#'
#' Modules for [tch_lstm()] and [tch_gru()], which describe the shapes. `nn_rnn()` is Elman's
#' network, which has no gates. They are called with `input`, which may be packed by [nn_utils_rnn],
#' and, if the first states are not zeros, `hx`. `$flatten_parameters()` has nothing to do.
#'
#' @param input_size,hidden_size The number of features of the input and of the hidden state.
#' @param bias Whether biases are added.
#' @inheritParams tch_lstm
#' @param dropout The dropout between layers, while `$training`.
#' @param proj_size If not 0, the hidden state and the output are projected to that many features.
#'   The cell state keeps `hidden_size`.
#' @param nonlinearity `"tanh"` or `"relu"`. `NULL` is the former.
#' @return A module. A call of it gives a list of the `output` and of `hx`, the final state in the
#'   form that the next call takes.
#' @examples
#' layer <- nn_lstm(2, 8, batch_first = TRUE)
#' layer(tch_randn(3, 10, 2))$output$shape
#' @name nn_recurrent
NULL

cell_of <- function(self) {
  if (self$.kind == "nn_rnn") self$nonlinearity %||% "tanh" else sub("nn_", "", self$.kind)
}

has_projection <- function(self) identical(self$.kind, "nn_lstm") && !is.null(self$weight_hr_l0)

layer_shapes <- function(self, projected) {
  recurrent_shapes(
    cell_of(self), self$input_size, self$hidden_size, projected, self$num_layers,
    1 + self$bidirectional, self$bias
  )
}

new_recurrent <- function(kind, frame = parent.frame()) {
  self <- new_layer(kind, frame)
  check_whole(self$num_layers, "num_layers", 1, 1000)
  projected <- check_whole(self$proj_size %||% 0, "proj_size", 0, self$hidden_size - 1)
  do.call(with_parameters, c(list(self), layer_shapes(self, projected)))
  note_version(environment(self))
  self
}

run_recurrent_layer <- function(self, input, states) {
  params <- mget(names(layer_shapes(self, has_projection(self))), self)
  run_recurrent(
    cell_of(self), input, states, params, self$bias, self$num_layers, self$dropout, self$training,
    self$bidirectional, self$batch_first
  )
}

layer_resets$nn_lstm <- layer_resets$nn_gru <- layer_resets$nn_rnn <- function(self) {
  for (x in own_parts(self, "parameter")) fill_within(x, 1 / sqrt(self$hidden_size))
}

layer_methods$nn_lstm <- layer_methods$nn_gru <- layer_methods$nn_rnn <- list(
  flatten_parameters = function(state) invisible(state$.self)
)

#' @rdname nn_recurrent
#' @export
nn_lstm <- function(input_size, hidden_size, num_layers = 1, bias = TRUE, batch_first = FALSE,
                    dropout = 0, bidirectional = FALSE, proj_size = 0) {
  new_recurrent("nn_lstm")
}

layer_forwards$nn_lstm <- function(self, input, hx = NULL) {
  result <- run_recurrent_layer(self, input, lstm_states(hx))
  list(output = result$output, hx = result[-1])
}

#' @rdname nn_recurrent
#' @export
nn_gru <- function(input_size, hidden_size, num_layers = 1, bias = TRUE, batch_first = FALSE,
                   dropout = 0, bidirectional = FALSE) {
  new_recurrent("nn_gru")
}

#' @rdname nn_recurrent
#' @export
nn_rnn <- function(input_size, hidden_size, num_layers = 1, nonlinearity = NULL, bias = TRUE,
                   batch_first = FALSE, dropout = 0, bidirectional = FALSE) {
  new_recurrent("nn_rnn")
}

layer_forwards$nn_gru <- layer_forwards$nn_rnn <- function(self, input, hx = NULL) {
  stats::setNames(run_recurrent_layer(self, input, list(h_n = hx)), c("output", "hx"))
}
