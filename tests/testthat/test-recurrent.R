# test-nn-layers.R compares the layers with PyTorch's.

test_that("sequences are packed and padded again", {
  sequences <- list(tensor(1:2), tensor(3:5), tensor(6L))
  padded <- rbind(c(1L, 2L, -1L), 3:5, c(6L, -1L, -1L))
  expect_values(nn_utils_rnn_pad_sequence(sequences, TRUE, -1), padded)
  packed <- nn_utils_rnn_pack_sequence(sequences, enforce_sorted = FALSE)
  expect_values(packed$data, c(3L, 1L, 6L, 4L, 2L, 5L))
  expect_equal(as.double(packed$batch_sizes), 3:1)
  expect_equal(as.double(packed$sorted_indices), c(2, 1, 3))
  expect_output(print(packed), "<3 packed sequences of up to 3 steps>")
  packed$data <- packed$data * 1L
  result <- nn_utils_rnn_pad_packed_sequence(unserialize(serialize(packed, NULL)), FALSE, -1, 4)
  expect_values(result$output, rbind(t(padded), -1L))
  expect_equal(as.double(result$lengths), c(2, 3, 1))
  expect_null(nn_utils_rnn_pack_padded_sequence(padded, tensor(3:1), TRUE)$unsorted_indices)

  expect_fails(nn_utils_rnn_pack_sequence(sequences), "value", "enforce_sorted = FALSE")
  expect_fails(nn_utils_rnn_pack_padded_sequence(padded, c(3, 1, 0)), "value", "Sequence 3")
  expect_fails(nn_utils_rnn_pack_padded_sequence(padded, c(4, 1, 1)), "value", "from 1 to 3")
  expect_fails(nn_utils_rnn_pack_padded_sequence(padded, 2:1), "shape", "3 sequences")
  expect_fails(nn_utils_rnn_pad_packed_sequence(packed, total_length = 2), "argument", "from 3")
  expect_fails(packed$data <- tensor(1:2), "shape", "first size of 6")
  packed[["batch_sizes"]] <- 1:3
  expect_fails(nn_gru(1, 1)(packed), "file", "damaged")
})

test_that("the kernel agrees with the steps that it replaces, on any number of threads", {
  set.seed(1)
  for (make in list(nn_rnn, nn_gru, nn_lstm)) {
    layer <- placed(make(3, 37, bidirectional = TRUE), "float64")
    x <- f64(random_array(c(9, 23, 3)))$requires_grad_()
    lengths <- sample(9, 23, TRUE)
    inputs <- c(list(x), layer$parameters)
    # A gradient that is recorded comes from the steps.
    slopes <- function(threads, create_graph) {
      local_threads(threads)
      result <- layer(nn_utils_rnn_pack_padded_sequence(x, lengths, enforce_sorted = FALSE))
      last <- rev(as_list(result$hx))[[1]]
      found <- c(
        list(result$output$data),
        tch_grad(sum(sin(result$output$data)), inputs, NULL, TRUE, create_graph),
        tch_grad(sum(sin(last)), x, NULL, TRUE, create_graph)
      )
      lapply(found, as.array)
    }
    expect_equal(slopes(1, FALSE), slopes(1, TRUE), tolerance = 1e-11)
    expect_identical(slopes(3, FALSE), slopes(1, FALSE))
    # Each sequence alone, one step at a time, reaches the same state without a gradient.
    forwards <- placed(make(3, 37), "float64")
    hx <- NULL
    for (t in seq_len(lengths[2])) hx <- forwards(x[t, 2, , drop = FALSE], hx)$hx
    packed <- nn_utils_rnn_pack_padded_sequence(x, lengths, enforce_sorted = FALSE)
    whole <- with_no_grad(forwards(packed)$hx)
    expect_near(as_list(whole)[[1]][1, 2, ], c(as.array(as_list(hx)[[1]])))
  }
})

test_that("recurrent layers take an empty batch, and check a projection", {
  expect_equal(placed(nn_lstm(2, 3))(tch_ones(4, 0, 2))$output$shape, c(4, 0, 3))
  expect_fails(nn_lstm(2, 3, proj_size = 3), "argument", "`proj_size`.*from 0 to 2")
  expect_fails(nn_rnn(2, 3, nonlinearity = "gelu"), "argument", "`nonlinearity`")
  expect_identical(nn_lstm(2, 3, proj_size = 1)$flatten_parameters()$.version, 3L)
})
