t7_text <- function(type = "Double", layout = "2|2 3|3 1|1", values = "6|1 2 3 4 5 6") {
  classes <- paste0("torch.", type, c("Tensor", "Storage"))
  parts <- paste0("4|", 1:2, "|3|V 1|", nchar(classes), "|", classes, "|", c(layout, values), "|")
  chartr("|", "\n", paste(parts, collapse = ""))
}

read_t7 <- function(...) tch_read_t7(file_with(t7_text(...)))

test_that("a saved matrix reads, and converts to CSV", {
  text <- paste0(
    "4|1|3|V 1|18|torch.DoubleTensor|2|2 3|3 1|1|",
    "4|2|3|V 1|19|torch.DoubleStorage|6|1 2 3 4 5 6"
  )
  for (ending in c("\n", "\r\n")) {
    x <- tch_read_t7(file_with(gsub("|", ending, text, fixed = TRUE)))
    expect_values(x, rbind(c(1, 2, 3), c(4, 5, 6)), "float64")
  }
  expect_identical(capture.output(tch_write_csv(x, stdout())), c("1,2,3", "4,5,6"))
})

test_that("sizes, strides and the offset are honoured", {
  expect_values(read_t7(layout = "2|3 2|1 3|1"), matrix(as.double(1:6), 3))
  expect_values(read_t7(layout = "1|2|3|2"), c(2, 5))
  expect_identical(read_t7(layout = "2|1000000 1000000|0 0|6")[1e6, 1e6]$item(), 6)
  empty <- tch_read_t7(file_with("4\n1\n3\nV 1\n17\ntorch.FloatTensor\n0\n1\n0\n"))
  expect_values(empty, numeric(), "float32")
})

test_that("every type reads exactly", {
  three <- function(type, values) read_t7(type, "1|3|1|1", paste0("3|", values))
  long <- c("9223372036854775807", "-9223372036854775808", "9007199254740993")
  expect_identical(as.character(three("Long", paste(long, collapse = " "))), long)
  expect_values(three("Double", "0.10000000000000001 -nan -inf"), c(0.1, NaN, -Inf))
  expect_same_tensor(three("Cuda", "0.100000001 1e+10 0"), tensor(c(0.1, 1e10, 0)))
  expect_values(three("Half", "1 2 0.5"), c(1, 2, 0.5), "float16")
  expect_values(three("Short", "1 2 -3"), c(1L, 2L, -3L), "int16")
  expect_values(three("CudaInt", "1 2 -3"), c(1L, 2L, -3L), "int32")
  expect_values(three("Byte", " |A"), c(32L, 10L, 65L), "uint8")
  expect_fails(three("Short", "1 2 40000"), "file", "Value 3.*\"40000\", is no int16")
})

test_that("anything else is an error that says what it is", {
  expect_fails(tch_read_t7(file_with("3\n1\n0\n")), "file", "table")
  expect_fails(tch_read_t7(file_with("4\n1\n3\nV 1\n9\nnn.Linear\n")), "file", "nn.Linear")
  expect_fails(read_t7(layout = "2|2 3|3 1|2"), "file", "does not fit in 6")
  expect_fails(read_t7(values = "100000000000|1 2 3 4 5 6"), "file", "too short")
  expect_fails(read_t7(values = "6|1 2 3 4 5 6 7"), "file", "goes on")
  set.seed(4)
  bytes <- charToRaw(t7_text())
  expect_refuses_truncation(tch_read_t7, bytes, seq_len(length(bytes) - 1) - 1)
  expect_survives_mutation(tch_read_t7, bytes)
})

# The binary format, as Torch's File.lua and Tensor.c write it.
t7_int <- function(...) writeBin(as.integer(c(...)), raw(), endian = "little")
t7_long <- function(...) t7_int(rbind(c(...), 0 * c(...)))
t7_real <- function(x, size = 8) writeBin(as.double(x), raw(), size, "little")
t7_chars <- function(text) c(t7_int(nchar(text, "bytes")), charToRaw(text))
t7_key <- function(key) {
  if (is.character(key)) c(t7_int(2), t7_chars(key)) else c(t7_int(1), t7_real(key))
}
t7_class <- function(index, class) c(t7_int(4, index), t7_chars("V 1"), t7_chars(class))

t7_matrix <- function(index, strides = c(3, 1)) {
  c(
    t7_class(index, "torch.FloatTensor"), t7_int(2), t7_long(2, 3, strides, 1),
    t7_class(index + 1, "torch.FloatStorage"), t7_long(6), t7_real(1:6, 4)
  )
}

t7_model <- function() {
  c(
    t7_class(1, "nn.Linear"), t7_int(3, 2, 7), t7_key("weight"), t7_matrix(3),
    t7_key("shared"), t7_class(5, "torch.FloatTensor"), t7_int(1), t7_long(2, 3, 2), t7_int(4, 4),
    t7_key("output"), t7_class(6, "torch.CudaTensor"), t7_int(0), t7_long(1), t7_int(0),
    t7_key("train"), t7_int(5, 1), t7_key("self"), t7_int(4, 1),
    t7_key("hook"), t7_int(8, 7), t7_chars("code"), t7_int(3, 8, 0),
    t7_key("sizes"), t7_int(3, 9, 2), t7_key(2), t7_key("b"), t7_key(1), t7_key(0.5)
  )
}

test_that("binary files read: tensors, tables and models", {
  expect_values(tch_read_t7(file_with(t7_matrix(1))), rbind(1:3, 4:6) + 0, "float32")
  expect_values(tch_read_t7(file_with(t7_matrix(1, 1:2))), matrix(1:6 + 0, 2))
  model <- tch_read_t7(file_with(t7_model()))
  expect_identical(attr(model, "torch_class"), "nn.Linear")
  expect_identical(lapply(model, as_r_value), list(
    weight = rbind(1:3, 4:6) + 0, shared = c(2, 5), output = numeric(), train = TRUE, self = NULL,
    hook = NULL, sizes = list(0.5, "b")
  ))
})

test_that("the containers of tds read, and another class with its own format is named", {
  hash <- c(
    t7_class(1, "tds.Hash"), t7_long(3), t7_key("a"), t7_key(1), t7_key("b"), t7_matrix(2),
    t7_key("words"), t7_class(4, "tds.Vec"), t7_long(2), t7_key("x"), t7_key("y")
  )
  expect_identical(
    lapply(tch_read_t7(file_with(hash)), as_r_value),
    list(a = 1, b = rbind(1:3, 4:6) + 0, words = list("x", "y"))
  )
  for (count in 0:9) {
    own <- c(t7_class(1, "my.Bag"), t7_long(count), rep(t7_key("item"), count))
    expect_fails(tch_read_t7(file_with(own)), "file", "my.Bag.*format of its own")
  }
})

test_that("a long chain of graph nodes reads", {
  # As in nngraph, each child is both a value and a key in the table of its parent's children.
  ids <- 3 * seq_len(300)
  opened <- lapply(ids, function(id) {
    c(
      t7_class(id, "nngraph.Node"), t7_int(3, id + 1, 2), t7_key("id"), t7_key(id),
      t7_key("children"), t7_int(3, id + 2, if (id < max(ids)) 2 else 0),
      if (id < max(ids)) t7_key(1)
    )
  })
  closed <- lapply(rev(ids[-1]), function(id) c(t7_int(4, id), t7_key(1)))
  node <- tch_read_t7(file_with(unlist(c(opened, closed))))
  found <- node$id
  while (length(node$children) > 0) found <- c(found, (node <- node$children[[1]])$id)
  expect_identical(found, ids)
  expect_identical(attr(node, "torch_class"), "nngraph.Node")
})

test_that("a damaged binary file is an error", {
  set.seed(5)
  expect_fails(tch_read_t7(file_with(t7_matrix(1, c(4, 1)))), "file", "does not fit")
  expect_fails(tch_read_t7(file_with(t7_int(3, 1, 1e9))), "file", "cut short")
  expect_fails(tch_read_t7(file_with(t7_int(rbind(3, 1:10005, 1)))), "file", "10,000 deep")
  expect_refuses_truncation(tch_read_t7, t7_model(), seq(0, length(t7_model()) - 1, 3))
  expect_survives_mutation(tch_read_t7, t7_model())
})
