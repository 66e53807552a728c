skip_if_not_installed("jsonlite")

safetensors_with <- function(json, data = 0, frame = parent.frame()) {
  file_with(c(to_little_endian(nchar(json), 8), charToRaw(json), raw(data)), frame)
}

test_that("the library's files read, and are written again with the same bytes", {
  tensors <- tch_read_safetensors(python_file("all.safetensors"))
  expect_setequal(names(tensors), setdiff(numpy_dtypes, complex_dtypes))
  for (dtype in names(tensors)) expect_same_tensor(tensors[[dtype]], file_sample(dtype))
  expect_identical(attr(tensors, "metadata"), c(note = "\u00e9 \"quoted\"\n"))
  path <- tch_write_safetensors(tensors, withr::local_tempfile())
  expect_identical(bytes_of(path), bytes_of(python_file("all.safetensors")))
})

test_that("only the chosen names are read, and BF16 becomes float32", {
  path <- python_file("others.safetensors")
  chosen <- tch_read_safetensors(path, c("scalar", "brain", "empty"))
  expect_named(chosen, c("scalar", "brain", "empty"))
  expect_values(chosen$brain, rbind(c(1, -2.5), c(0x1.c4p127, 2^-130)), "float32")
  expect_identical(list(chosen$scalar$shape, chosen$empty$shape), list(integer(), c(0L, 3L)))
  expect_length(tch_read_safetensors(path, character()), 0)
  unsigned <- tch_read_safetensors(path, c("uint16", "uint32", "uint64"), mmap = TRUE)
  expect_values(unsigned$uint16, c(1L, 65535L), "int32")
  expect_values(unsigned$uint32, c(1, 2^32 - 1), "int64")
  expect_identical(as.character(unsigned$uint64), c("1", "9223372036854775807"))
  expect_fails(tch_read_safetensors(path, "large"), "file", "\"large\".*2\\^63")
  expect_fails(tch_read_safetensors(path), "file", "\"tiny\" as F8_E4M3.*`names`")
  expect_fails(tch_read_safetensors(path, "bias"), "file", "no tensor \"bias\".*brain")
})

test_that("names stay text, and the order of the list is kept", {
  path <- withr::local_tempfile()
  tensors <- list(tensor(TRUE), f64(diag(2))$t(), 1:3)
  names(tensors) <- c('a","b":{', "\u4e2d\\/\n", "[[[[[[[[[[[[")
  back <- tch_read_safetensors(tch_write_safetensors(tensors, path, list(`"` = "}")))
  expect_identical(lapply(back, as.array), lapply(tensors, as_r_value))
  expect_identical(attr(back, "metadata"), c(`"` = "}"))
  expect_length(tch_read_safetensors(tch_write_safetensors(list(), path)), 0)
  for (wrong in list(list(1), list(a = 1, a = 2), list(`__metadata__` = 1), tensor(1))) {
    expect_fails(tch_write_safetensors(wrong, path), "argument")
  }
  expect_fails(tch_write_safetensors(list(a = 1), path, list(epoch = 3)), "argument", "strings")
  expect_fails(tch_write_safetensors(list(a = "x"), path), "dtype", "tensors\\$a")
})

test_that("a damaged or inconsistent file is an error", {
  set.seed(3)
  bytes <- bytes_of(python_file("all.safetensors"))
  expect_refuses_truncation(tch_read_safetensors, bytes, seq(0, length(bytes) - 1, 7))
  expect_survives_mutation(tch_read_safetensors, bytes, 600)
  entry <- function(name, shape, range) {
    sprintf('"%s":{"dtype":"F32","shape":[%s],"data_offsets":[%s]}', name, shape, range)
  }
  wrong <- list(
    entry("a", "1e12", "0,4e12"), entry("a", "3", "0,8"), entry("a", "-2,-1", "0,8"),
    entry("a", "1", "4,8"), entry(c("a", "b"), "2", "0,8"), entry("a", "1", c("0,4", "4,8")),
    entry("a", "[2]", "0,8"), entry("a", "2", "-4,4"), '"a":1', '"__metadata__":{"a":1}',
    paste0('"a":', strrep("[", 1e6), strrep("]", 1e6))
  )
  for (entries in wrong) {
    path <- safetensors_with(paste0("{", paste(entries, collapse = ","), "}"), 8)
    expect_fails(tch_read_safetensors(path), "file", "damaged")
  }
})

test_that("the files beside a model's weights are named for what they are", {
  index <- '{\n "metadata": {"total_size": 8},\n "weight_map": {"a": "model-1.safetensors"}\n}'
  expect_fails(tch_read_safetensors(file_with(index)), "file", "index of a model")
  expect_fails(tch_read_safetensors(file_with('{"vocab_size": 3}')), "file", "is JSON")
  pointer <- "version https://git-lfs.github.com/spec/v1\nsize 90868376\n"
  expect_fails(tch_read_safetensors(file_with(pointer)), "file", "Git LFS")
})

test_that("bfloat16 can be kept, and a mapped tensor is a private copy", {
  set.seed(65)
  path <- withr::local_tempfile()
  x <- list(half = tensor(c(NA, NaN, 1e38, rnorm(1e5)), "bfloat16"), wide = f64(rnorm(1e4)))
  tch_write_safetensors(x, path)
  expect_identical(tch_read_safetensors(path)$half$dtype, "float32")
  expect_same_bits(tch_read_safetensors(path)$half, x$half)
  before <- live_bytes(collect = TRUE)
  mapped <- tch_read_safetensors(path, widen = FALSE, mmap = TRUE)
  if (.Platform$OS.type == "unix") expect_lt(live_bytes() - before, 1e4)
  expect_identical(mapped$half$dtype, "bfloat16")
  mapped$wide$mul_(2)
  expect_same_bits(tch_read_safetensors(path)$wide, x$wide)
  tch_write_safetensors(list(other = 1), path)
  expect_same_bits(mapped$half, x$half)
  expect_same_bits(mapped$wide, x$wide * 2)
})
