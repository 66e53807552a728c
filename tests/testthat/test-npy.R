test_that("NumPy's files read, in either order and byte order and in every version", {
  for (dtype in numpy_dtypes) {
    for (name in paste0(dtype, c(".npy", "-fb.npy"))) {
      expect_same_tensor(tch_read_npy(python_file(name)), file_sample(dtype))
    }
  }
  for (name in c("version-2.npy", "version-3.npy", "fortran.npy")) {
    expect_same_tensor(tch_read_npy(python_file(name)), file_sample("float32"))
  }
  expect_identical(tch_read_npy(python_file("scalar.npy"))$shape, integer())
  expect_values(tch_read_npy(python_file("vector.npy")), c(NaN, -Inf, 0))
  expect_values(tch_read_npy(python_file("empty.npy")), matrix(0L, 0, 3), "int16")
})

test_that("what is written has the bytes that NumPy writes", {
  path <- withr::local_tempfile()
  expect_written <- function(x, name, ...) {
    expect_identical(bytes_of(tch_write_npy(x, path, ...)), bytes_of(python_file(name)))
  }
  for (dtype in numpy_dtypes) {
    for (layout in memory_layouts) {
      expect_written(layout(file_sample(dtype)), paste0(dtype, ".npy"), FALSE)
    }
  }
  from_r <- tensor(as.array(file_sample("float32")))
  expect_written(from_r, "fortran.npy")
  expect_written(from_r, "float32.npy", fortran_order = FALSE)
  expect_written(file_sample("float32"), "fortran.npy", fortran_order = TRUE)
  expect_written(sum(f64(2.5)), "scalar.npy")
  expect_written(tch_zeros(0, 3, dtype = "int16"), "empty.npy")
})

test_that("large, pending and strided tensors come back, with NA", {
  set.seed(1)
  path <- withr::local_tempfile()
  x <- tensor(array(c(NA, NaN, rnorm(2.4e6 - 2)), c(2, 3, 4e5)))
  for (y in list(x, x * 2, x$permute(3, 1, 2), x$select(1, 1)$expand(2, 3, 4e5))) {
    expect_same_tensor(tch_read_npy(tch_write_npy(y, path)), y)
  }
  expect_values(tch_read_npy(tch_write_npy(c(0.1, NA), path)), c(0.1, NA), "float64")
})

test_that("unsigned integers get a dtype that holds them, and text is R's", {
  read <- function(name) tch_read_npy(python_file(paste0(name, ".npy")))
  expect_values(read("uint16"), rbind(0:1, c(32768L, 65535L)), "int32")
  expect_values(read("uint32-fb"), rbind(0:1, c(2^31, 2^32 - 1)), "int64")
  expect_identical(as.character(read("uint64")), c("0", "9223372036854775807"))
  text <- rbind(c("a", ""), c("\u00e9\u4e2d\U0001f600", "\u0100 b"))
  for (name in c("text", "text-fb")) expect_identical(read(name), text)
})

test_that("what no tensor can hold is named", {
  expect_fails(tch_read_npy(python_file("uint64-large.npy")), "file", "2\\^63.*float64")
  expect_fails(tch_read_npy(python_file("dates.npy")), "file", "dates.*astype")
  expect_fails(tch_read_npy(python_file("bytes.npy")), "file", "no text")
  expect_fails(tch_read_npy(python_file("object.npy")), "file", "'\\|O'")
  expect_fails(tch_read_npy(python_file("records.npy")), "file", "named fields")
  expect_fails(tch_read_npy(python_file("archive.npz")), "file", "tch_read_npz")
  expect_fails(tch_read_npy(tempfile()), "file", "no file")
})

test_that("a damaged file is an error, before anything is allocated", {
  set.seed(2)
  bytes <- bytes_of(python_file("int16.npy"))
  expect_refuses_truncation(tch_read_npy, bytes)
  expect_survives_mutation(tch_read_npy, bytes, 80)
  expect_survives_mutation(tch_read_npy, bytes_of(python_file("text.npy")), rounds = 100)
  expect_fails(tch_read_npy(file_with(c(bytes, as.raw(0)))), "file", "takes 48 bytes")
  huge <- replace(
    bytes, grepRaw("(", bytes, fixed = TRUE) + 0:19, charToRaw("(1000000000000,), } ")
  )
  expect_fails(tch_read_npy(file_with(huge)), "file", "takes 2,000,000,000,000 bytes")
})

test_that("bfloat16, which NumPy lacks, is refused", {
  expect_fails(tch_write_npy(tensor(1, "bfloat16"), withr::local_tempfile()), "dtype", "NumPy")
})
