#' Recurrent networks
#'
#' `tch_lstm()` and `tch_gru()` run PyTorch's long short-term memory and gated recurrent unit over a
#' sequence. [nn_lstm()] and [nn_gru()] hold their parameters. [tch_compile()] removes R's cost for
#' each time step.
#'
#' @param input A tensor of shape `{time, batch, features}`, or `{time, features}`.
#' @param hx The first hidden state, of shape `{layers * directions, batch, hidden}`; for the LSTM,
#'   a list of that and the first cell state. `NULL` is zeros.
#' @param params A list with, for each layer and then direction, `weight_ih`, `weight_hh` and, if
#'   `has_biases`, `bias_ih` and `bias_hh`.
#' @param has_biases Whether `params` has biases.
#' @param num_layers The number of layers, each of which reads the output of the last.
#' @param dropout,train The dropout between layers, and whether it is on.
#' @param bidirectional Whether each layer also runs backwards, which doubles its output.
#' @param batch_first Whether `input` and `output` have the batch before the time.
#' @return A list of `output`, the last layer's hidden state at each time, and the final states
#'   `h_n` and, for the LSTM, `c_n`.
#' @examples
#' params <- list(tch_randn(12, 2), tch_randn(12, 4))
#' tch_gru(tch_randn(5, 1, 2), NULL, params, has_biases = FALSE)$h_n
#' @export
tch_lstm <- function(input, hx = NULL, params, has_biases = TRUE, num_layers = 1, dropout = 0,
                     train = FALSE, bidirectional = FALSE, batch_first = FALSE) {
  if (!is.null(hx) && length(check_list(hx, "hx")) != 2) {
    abort("argument", "`hx` must be a list of the hidden state and the cell state.")
  }
  recur(
    lstm_cell, 4, input, list(h_n = hx[[1]], c_n = hx[[2]]), params, has_biases, num_layers,
    dropout, train, bidirectional, batch_first
  )
}

#' @rdname tch_lstm
#' @export
tch_gru <- function(input, hx = NULL, params, has_biases = TRUE, num_layers = 1, dropout = 0,
                    train = FALSE, bidirectional = FALSE, batch_first = FALSE) {
  recur(
    gru_cell, 3, input, list(h_n = hx), params, has_biases, num_layers, dropout, train,
    bidirectional, batch_first
  )
}

# A cell gives the next states from the projections of the input and of the hidden state.

lstm_cell <- function(from_input, from_hidden, states) {
  gates <- tch_chunk(tch_add(from_input, from_hidden), 4, 2)
  added <- tch_mul(tch_sigmoid(gates[[1]]), tch_tanh(gates[[3]]))
  cell <- tch_addcmul(added, tch_sigmoid(gates[[2]]), states[[2]])
  list(tch_mul(tch_sigmoid(gates[[4]]), tch_tanh(cell)), cell)
}

gru_cell <- function(from_input, from_hidden, states) {
  x <- tch_chunk(from_input, 3, 2)
  h <- tch_chunk(from_hidden, 3, 2)
  new <- tch_tanh(tch_addcmul(x[[3]], tch_sigmoid(tch_add(x[[1]], h[[1]])), h[[3]]))
  list(tch_addcmul(new, tch_sigmoid(tch_add(x[[2]], h[[2]])), tch_sub(states[[1]], new)))
}

check_shape_is <- function(x, shape, arg) {
  found <- input_shape(x, arg)
  if (!identical(found, as.double(shape))) {
    found <- shape_text(found)
    abort("shape", "`", arg, "` must have shape ", shape_text(shape), ", not ", found, ".")
  }
  as_tensor(x, arg)
}

# The shapes of the parameters, by PyTorch's names and in its order.
recurrent_shapes <- function(gates, features, hidden, layers, directions, has_biases) {
  rows <- gates * hidden
  do.call(c, Map(rep(seq_len(layers), each = directions), seq_len(directions), f = function(k, d) {
    shapes <- list(
      weight_ih = c(rows, if (k == 1) features else directions * hidden),
      weight_hh = c(rows, hidden), bias_ih = rows, bias_hh = rows
    )[seq_len(2 + 2 * has_biases)]
    stats::setNames(shapes, paste0(names(shapes), "_l", k - 1, if (d == 2) "_reverse"))
  }))
}

recur <- function(cell, gates, input, states, params, has_biases, num_layers, dropout, train,
                  bidirectional, batch_first) {
  directions <- 1 + check_flag(bidirectional, "bidirectional")
  each <- 2 + 2 * check_flag(has_biases, "has_biases")
  runs <- check_count(num_layers, "num_layers") * directions
  dropout <- check_share(dropout, "dropout") * check_flag(train, "train")
  if (length(check_list(params, "params")) != each * runs) {
    abort("argument", "`params` must hold ", each * runs, " tensors, not ", length(params), ".")
  }
  is_batched <- length(input_shape(input)) != 2
  batch_first <- check_flag(batch_first, "batch_first") && is_batched
  x <- if (is_batched) check_ndim(as_tensor(input), 3, "input") else tch_unsqueeze(input, 2)
  if (batch_first) x <- tch_transpose(x, 1, 2)
  shape <- shape_of(x)
  if (shape[1] == 0) abort("shape", "`input` must have at least one time step.")
  hidden <- matrix_size(params[[2]], "params[[2]]")[2]
  features <- matrix_size(params[[1]], "params[[1]]")[2]
  if (shape[3] != features) {
    abort("shape", "`input` must have ", features, " features, not ", shape[3], ".")
  }
  shapes <- recurrent_shapes(gates, features, hidden, num_layers, directions, has_biases)
  params <- Map(check_shape_is, params, shapes, names(shapes))
  dtype <- promoted_dtype(c(list(as_float(x)), params))
  params <- lapply(params, widened)
  x <- widened(x)
  size <- c(runs, if (is_batched) shape[2], hidden)
  first <- lapply(states, function(state) {
    state <- state %||% tch_zeros(size, dtype = dtype, device = device_of(x))
    tch_unbind(reshaped(widened(check_shape_is(state, size, "hx")), c(runs, shape[2], hidden)))
  })
  last <- list()
  for (layer in seq_len(num_layers)) {
    if (layer > 1 && dropout > 0) x <- tch_dropout(x, dropout)
    own <- lapply(seq_len(directions), function(direction) {
      run <- (layer - 1) * directions + direction
      weights <- params[(run - 1) * each + seq_len(each)]
      run_cell(cell, x, lapply(first, `[[`, run), weights, direction == 2)
    })
    last <- c(last, lapply(own, `[[`, "states"))
    x <- if (bidirectional) tch_cat(lapply(own, `[[`, "output"), 3) else own[[1]]$output
  }
  for (k in seq_along(states)) states[[k]] <- reshaped(tch_stack(lapply(last, `[[`, k)), size)
  output <- if (batch_first) tch_transpose(x, 1, 2) else if (is_batched) x else tch_squeeze(x, 2)
  lapply(c(list(output = output), states), cast, dtype)
}

# One layer in one direction. The inputs of all times are projected in one product.
run_cell <- function(cell, x, states, weights, is_reverse) {
  biases <- if (length(weights) == 4) weights[3:4]
  steps <- tch_unbind(tch_linear(x, weights[[1]], biases[[1]]))
  for (time in if (is_reverse) rev(seq_along(steps)) else seq_along(steps)) {
    states <- cell(steps[[time]], tch_linear(states[[1]], weights[[2]], biases[[2]]), states)
    steps[[time]] <- states[[1]]
  }
  list(output = tch_stack(steps), states = states)
}
