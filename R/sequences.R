#' Sequences of different lengths
#'
#' A *packed* sequence holds a batch without its padding. [nn_lstm()] and its kin take one and give
#' one, so padding costs no time, and each final state is that of a sequence's own end.
#'
#' * `nn_utils_rnn_pad_sequence()` joins a list of sequences into a padded tensor, and
#'   `nn_utils_rnn_pack_sequence()` into a packed sequence.
#' * `nn_utils_rnn_pack_padded_sequence()` packs a padded tensor, and
#'   `nn_utils_rnn_pad_packed_sequence()` pads it again, with the sequences in their original order.
#'
#' A packed sequence has these fields. Only `$data` can be assigned.
#' * `$data`: the first step of each sequence from the longest down, then the second, and so on.
#' * `$batch_sizes`: how many sequences have each step.
#' * `$sorted_indices`, `$unsorted_indices`: the positions that sort the batch and that put it back,
#'   or `NULL` with `enforce_sorted`.
#'
#' The lengths decide the shape of `$data`. So [tch_compile()] replays only calls that have the same
#' lengths in an R vector, and runs any other as it is.
#'
#' @param input A tensor of shape `{time, batch, ...}`.
#' @param lengths The length of each sequence, from 1, as a vector or a tensor.
#' @param sequences A list of tensors of shape `{time, ...}`, which differ only in their first size.
#' @param sequence A packed sequence.
#' @param batch_first Whether the padded tensor has the batch before the time.
#' @param enforce_sorted `TRUE` requires that no sequence is longer than the one before it.
#' @param padding_value What follows the end of a sequence.
#' @param total_length The size of the time dimension, if not that of the longest sequence.
#' @return A packed sequence or a padded tensor. `nn_utils_rnn_pad_packed_sequence()` gives a list
#'   of the padded `output` and the `lengths`.
#' @examples
#' packed <- nn_utils_rnn_pack_sequence(list(tch_randn(2, 3), tch_randn(4, 3)), FALSE)
#' packed$batch_sizes
#' result <- nn_gru(3, 2)(packed)
#' nn_utils_rnn_pad_packed_sequence(result$output, batch_first = TRUE)
#' @name nn_utils_rnn
NULL

# Every field but `data` holds R's integers, so a compiled function can compare them and never has
# to read them from a tensor. docs/stored-format.md has the fields.
new_packed <- function(data, batch_sizes, sorted_indices = NULL) {
  structure(
    list(data = data, batch_sizes = batch_sizes, sorted_indices = sorted_indices),
    class = c("ctensor_packed_sequence", "PackedSequence")
  )
}

is_packed_sequence <- function(x) inherits(x, "ctensor_packed_sequence")

# How many of `x` are at least 1, at least 2, and so on. That turns lengths into batch sizes, and
# batch sizes back into lengths.
count_at_least <- function(x) rev(cumsum(rev(tabulate(x))))

# The fields of a packed sequence as a plain list.
open_packed <- function(x, arg) {
  if (!is_packed_sequence(x)) {
    abort("argument", "`", arg, "` must be a packed sequence, not ", describe_value(x), ".")
  }
  x <- unclass(x)
  sizes <- x$batch_sizes
  check_stored("packed sequence", all(
    is.integer(sizes), length(sizes) > 0, sizes > 0, !is.unsorted(-sizes),
    isTRUE(shape_of(x$data)[1] == sum(sizes)),
    is.null(x$sorted_indices) || identical(sort(x$sorted_indices), seq_len(sizes[1]))
  ))
  x
}

#' @export
`$.ctensor_packed_sequence` <- function(x, name) {
  sorted <- .subset2(x, "sorted_indices")
  field <- if (name == "unsorted_indices" && !is.null(sorted)) order(sorted) else .subset2(x, name)
  if (is.integer(field)) tensor(field, "int64") else field
}

#' @export
`$<-.ctensor_packed_sequence` <- function(x, name, value) { # nolint
  x <- open_packed(x, "x")
  if (name != "data") abort("argument", "Only `$data` of a packed sequence can be assigned.")
  if (!isTRUE(input_shape(value, "value")[1] == sum(x$batch_sizes))) {
    abort("shape", "`$data` must keep its first size of ", sum(x$batch_sizes), ".")
  }
  new_packed(as_tensor(value, "value"), x$batch_sizes, x$sorted_indices)
}

#' @export
print.ctensor_packed_sequence <- function(x, ...) {
  parts <- open_packed(x, "x")
  sizes <- parts$batch_sizes
  steps <- count_with_noun(length(sizes), "step")
  writeLines(paste0("<", count_with_noun(sizes[1], "packed sequence"), " of up to ", steps, ">"))
  print(parts$data, ...)
  invisible(x)
}

# A padded tensor has the `size` of its time and batch in its first two dimensions. Once those two
# are merged, this gives the row of step `steps[i]` of sequence `members[i]`.
padded_rows <- function(steps, members, size, batch_first) {
  if (batch_first) (members - 1) * size[1] + steps else (steps - 1) * size[2] + members
}

packed_rows <- function(batch_sizes, sorted_indices, size, batch_first) {
  members <- (sorted_indices %||% seq_len(size[2]))[sequence(batch_sizes)]
  padded_rows(rep(seq_along(batch_sizes), batch_sizes), members, size, batch_first)
}

# A padded tensor that has `data` in those rows.
pad_rows <- function(data, rows, size, batch_first, padding_value) {
  rest <- shape_of(data)[-1]
  padded <- tch_empty(c(prod(size), rest), dtype = dtype_of(data), device = device_of(data))
  tch_fill_(padded, as_value_for(data, check_number(padding_value, "padding_value")))
  reshape_tensor(
    tch_index_copy_(padded, 1, rows, data), c(if (batch_first) rev(size) else size, rest)
  )
}

#' @rdname nn_utils_rnn
#' @export
nn_utils_rnn_pack_padded_sequence <- function(input, lengths, batch_first = FALSE, # nolint
                                              enforce_sorted = TRUE) {
  matrix_size(input)
  size <- input_shape(input)[if (check_flag(batch_first, "batch_first")) 2:1 else 1:2]
  lengths <- check_wholes(if (is_tensor(lengths)) as.double(lengths) else lengths, "lengths")
  if (length(lengths) != size[2] || size[2] == 0) {
    abort(
      "shape", "`lengths` has ", count_with_noun(length(lengths), "element"), ", and `input` has ",
      count_with_noun(size[2], "sequence"),
      ". They must be as many, and at least one.\nSee `batch_first`."
    )
  }
  for (k in which(lengths < 1 | lengths > size[1])) {
    abort(
      "value", "Sequence ", k, " has a length of ", lengths[k], ", but must have from 1 to ",
      size[1], " steps."
    )
  }
  if (check_flag(enforce_sorted, "enforce_sorted") && is.unsorted(-lengths)) {
    abort(
      "value", "The longest sequences must come first. Sort them, or use `enforce_sorted = FALSE`."
    )
  }
  sorted <- if (!enforce_sorted) order(-lengths)
  sizes <- count_at_least(lengths)
  rows <- packed_rows(sizes, sorted, size, batch_first)
  new_packed(tch_index_select(tch_flatten(input, 1, 2), 1, rows), sizes, sorted)
}

#' @rdname nn_utils_rnn
#' @export
nn_utils_rnn_pad_packed_sequence <- function(sequence, batch_first = FALSE, padding_value = 0, # nolint
                                             total_length = NULL) {
  x <- open_packed(sequence, "sequence")
  longest <- length(x$batch_sizes)
  size <- c(check_whole(total_length %||% longest, "total_length", longest, 2^31), x$batch_sizes[1])
  rows <- packed_rows(x$batch_sizes, x$sorted_indices, size, check_flag(batch_first, "batch_first"))
  lengths <- count_at_least(x$batch_sizes)
  if (!is.null(x$sorted_indices)) lengths[x$sorted_indices] <- lengths
  list(
    output = pad_rows(x$data, rows, size, batch_first, padding_value),
    lengths = tensor(lengths, "int64")
  )
}

sequence_lengths <- function(sequences) {
  vapply(as_operands(sequences, "sequences"), function(x) sized_shape(x)[1], 0)
}

#' @rdname nn_utils_rnn
#' @export
nn_utils_rnn_pad_sequence <- function(sequences, batch_first = FALSE, padding_value = 0) {
  lengths <- sequence_lengths(sequences)
  size <- c(max(lengths), length(lengths))
  members <- rep(seq_along(lengths), lengths)
  rows <- padded_rows(sequence(lengths), members, size, check_flag(batch_first, "batch_first"))
  pad_rows(tch_cat(sequences), rows, size, batch_first, padding_value)
}

#' @rdname nn_utils_rnn
#' @export
nn_utils_rnn_pack_sequence <- function(sequences, enforce_sorted = TRUE) {
  padded <- nn_utils_rnn_pad_sequence(sequences)
  nn_utils_rnn_pack_padded_sequence(padded, sequence_lengths(sequences), FALSE, enforce_sorted)
}
