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
  expect_fails(tch_read_t7(file_with(as.raw(c(4, 0, 0, 0, 1)))), "file", "binary.*ascii")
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
