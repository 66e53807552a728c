#' Recurrent networks
#'
#' `tch_lstm()` and `tch_gru()` run PyTorch's long short-term memory and gated recurrent unit over a
#' sequence. [nn_lstm()] and [nn_gru()] hold their parameters.
#'
#' @param input A tensor of shape `{time, batch, features}`, or `{time, features}`; or a
#'   packed sequence from [nn_utils_rnn], which makes `output` one too.
#' @param hx The first hidden state, of shape `{layers * directions, batch, hidden}`; for the LSTM,
#'   a list of that and the first cell state. `NULL` is zeros.
#' @param params A list with, for each layer and then direction, `weight_ih`, `weight_hh` and, if
#'   `has_biases`, `bias_ih` and `bias_hh`. An LSTM may have `weight_hr` after those, which
#'   projects its hidden state to fewer features.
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
  run_recurrent(
    "lstm", input, lstm_states(hx), params, has_biases, num_layers,
    dropout, train, bidirectional, batch_first
  )
}

#' @rdname tch_lstm
#' @export
tch_gru <- function(input, hx = NULL, params, has_biases = TRUE, num_layers = 1, dropout = 0,
                    train = FALSE, bidirectional = FALSE, batch_first = FALSE) {
  run_recurrent(
    "gru", input, list(h_n = hx), params, has_biases, num_layers, dropout, train,
    bidirectional, batch_first
  )
}

lstm_states <- function(hx) {
  if (!is.null(hx) && length(check_list(hx, "hx")) != 2) {
    abort("argument", "`hx` must be a list of the hidden state and the cell state.")
  }
  list(h_n = hx[[1]], c_n = hx[[2]])
}

check_shape_is <- function(x, shape, arg) {
  found <- input_shape(x, arg)
  if (!identical(found, as.double(shape))) {
    found <- shape_text(found)
    abort("shape", "`", arg, "` must have shape ", shape_text(shape), ", not ", found, ".")
  }
  as_tensor(x, arg)
}

gate_counts <- c(tanh = 1, relu = 1, gru = 3, lstm = 4)

# The shapes of the parameters, by PyTorch's names and in its order.
recurrent_shapes <- function(cell, features, hidden, projected, layers, directions, has_biases) {
  rows <- gate_counts[[cell]] * hidden
  outputs <- if (projected > 0) projected else hidden
  do.call(c, Map(rep(seq_len(layers), each = directions), seq_len(directions), f = function(k, d) {
    shapes <- list(
      weight_ih = c(rows, if (k == 1) features else directions * outputs),
      weight_hh = c(rows, outputs), bias_ih = rows, bias_hh = rows, weight_hr = c(outputs, hidden)
    )[c(TRUE, TRUE, has_biases, has_biases, projected > 0)]
    stats::setNames(shapes, paste0(names(shapes), "_l", k - 1, if (d == 2) "_reverse"))
  }))
}

# The parameters as a list for each layer and direction, by their names without a suffix.
check_recurrent_parameters <- function(cell, params, has_biases, num_layers, directions) {
  runs <- check_count(num_layers, "num_layers") * directions
  each <- 2 + 2 * check_flag(has_biases, "has_biases")
  projects <- length(check_list(params, "params")) == (each + 1) * runs && cell == "lstm"
  if (length(params) != (each + projects) * runs) {
    abort("argument", "`params` must hold ", each * runs, " tensors, not ", length(params), ".")
  }
  size <- matrix_size(params[[2]], "params[[2]]")
  shapes <- recurrent_shapes(
    cell, matrix_size(params[[1]], "params[[1]]")[2], if (projects) size[1] %/% 4 else size[2],
    size[2] * projects, num_layers, directions, has_biases
  )
  params <- Map(check_shape_is, params, shapes, names(shapes))
  names(params) <- sub("_l.*", "", names(shapes))
  lapply(seq_len(runs) - 1, function(k) params[k * (each + projects) + seq_len(each + projects)])
}

# Gives any input as the fields of a packed sequence. With those comes the function `restore()`,
# which gives packed output the form that the input had.
recurrent_input <- function(input, batch_first) {
  if (is_packed_sequence(input)) {
    x <- open_packed(input, "input")
    check_ndim(x$data, 2, "input$data")
    restore <- function(data) new_packed(data, x$batch_sizes, x$sorted_indices)
    return(c(x, is_batched = TRUE, restore = restore))
  }
  is_batched <- length(input_shape(input)) != 2
  batch_first <- batch_first && is_batched
  x <- if (is_batched) check_ndim(as_tensor(input), 3, "input") else as_tensor(input)
  if (batch_first) x <- tch_transpose(x, 1, 2)
  size <- shape_of(x)[seq_len(1 + is_batched)]
  if (size[1] == 0) abort("shape", "`input` must have at least one time step.")
  restore <- function(data) {
    output <- reshape_tensor(data, c(size, shape_of(data)[2]))
    if (batch_first) tch_transpose(output, 1, 2) else output
  }
  list(
    data = tch_flatten(x, 1, -2), batch_sizes = rep(as.integer(c(size, 1)[2]), size[1]),
    is_batched = is_batched, restore = restore
  )
}

# The first states of each layer and direction, with the sequences sorted.
first_states <- function(state, width, runs, input) {
  batch <- input$batch_sizes[1]
  if (is.null(state)) return(rep(list(full_beside(input$data, c(batch, width), 0)), runs))
  state <- check_shape_is(state, c(runs, if (input$is_batched) batch, width), "hx")
  state <- reshape_tensor(cast_tensor(state, dtype_of(input$data)), c(runs, batch, width))
  sorted <- input$sorted_indices
  tch_unbind(if (is.null(sorted)) state else tch_index_select(state, 2, sorted))
}

# Gives the rows of the packed data at which each sequence ends, in the user's order of the
# sequences. The first vector is for the forward direction, and the second for the backward one.
final_rows <- function(input) {
  sizes <- input$batch_sizes
  members <- order(input$sorted_indices %||% seq_len(sizes[1]))
  list(cumsum(c(0L, sizes))[count_at_least(sizes)[members]] + members, members)
}

run_recurrent <- function(cell, input, states, params, has_biases, num_layers, dropout, train,
                  bidirectional, batch_first) {
  directions <- 1 + check_flag(bidirectional, "bidirectional")
  runs <- check_recurrent_parameters(cell, params, has_biases, num_layers, directions)
  dropout <- check_share(dropout, "dropout") * check_flag(train, "train")
  batch_first <- check_flag(batch_first, "batch_first")
  input <- recurrent_input(input, batch_first)
  features <- c(shape_of(runs[[1]]$weight_ih)[2], shape_of(input$data)[2])
  if (features[1] != features[2]) {
    abort("shape", "`input` must have ", features[1], " features, not ", features[2], ".")
  }
  dtype <- promoted_dtype(c(list(as_float(input$data)), unlist(runs, FALSE)))
  x <- input$data <- upcast_half(cast_tensor(input$data, dtype))
  widths <- (rev(shape_of(runs[[1]]$weight_hh)) / c(1, 4))[seq_along(states)]
  first <- Map(first_states, states, widths, length(runs), list(input))
  results <- list()
  for (layer in seq_len(num_layers)) {
    if (layer > 1 && dropout > 0) x <- tch_dropout(x, dropout)
    own <- lapply(seq_len(directions), function(direction) {
      run <- (layer - 1) * directions + direction
      run_cell(cell, x, input$batch_sizes, lapply(first, `[[`, run), runs[[run]], direction == 2)
    })
    results <- c(results, own)
    x <- if (bidirectional) tch_cat(lapply(own, `[[`, 1), 2) else own[[1]][[1]]
  }
  rows <- rep(final_rows(input)[seq_len(directions)], num_layers)
  for (k in seq_along(states)) {
    last <- tch_stack(Map(tch_index_select, lapply(results, `[[`, k), 1, rows))
    states[[k]] <- cast_tensor(if (input$is_batched) last else tch_squeeze(last, 2), dtype)
  }
  c(list(output = input$restore(cast_tensor(x, dtype))), states)
}

# Runs one layer in one direction, and gives its hidden and cell states at all times. Both biases
# are added with the projection of the input, except in a GRU, whose reset gate scales the second.
run_cell <- function(cell, x, batch_sizes, first, weights, is_reverse) {
  weights <- lapply(weights, cast_tensor, dtype_of(x))
  bias <- weights$bias_ih
  inner_bias <- if (!is.null(bias) && cell == "gru") tch_unsqueeze(weights$bias_hh, 1)
  if (!is.null(bias) && cell != "gru") bias <- tch_add(bias, weights$bias_hh)
  .External(
    C_operate, "recur", x, batch_sizes, weights$weight_hh, first$h_n, first$c_n, inner_bias,
    weights$weight_hr, weights$weight_ih, bias, cell, is_reverse
  )
}
