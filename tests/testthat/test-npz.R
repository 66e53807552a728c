arrays <- function() {
  list(x = file_sample("int16"), "\u00e9/z" = file_sample("complex64"), arr_0 = file_sample("bool"))
}

expect_same_list <- function(found, expected) {
  expect_identical(names(found), names(expected))
  Map(expect_same_tensor, found, expected)
}

test_that("NumPy's archives read, whole or in part", {
  for (name in c("archive.npz", "compressed.npz")) {
    expect_same_list(tch_read_npz(python_file(name)), arrays())
    expect_same_list(tch_read_npz(python_file(name), "x"), arrays()["x"])
  }
  expect_fails(tch_read_npz(python_file("archive.npz"), "y"), "file", "It has: x")
})

test_that("what is written reads back, and names stay text", {
  path <- withr::local_tempfile()
  tensors <- c(arrays(), "../up *" = tch_zeros(1e5), gz = tch_ones(0, 2))
  sizes <- vapply(c(FALSE, TRUE), function(compress) {
    expect_same_list(tch_read_npz(tch_write_npz(tensors, path, compress)), tensors)
    file.size(path)
  }, 0)
  expect_lt(sizes[2], sizes[1] / 100)
  expect_length(tch_read_npz(tch_write_npz(list(), path)), 0)
  expect_fails(tch_write_npz(list(1), path), "argument", "name")
  expect_fails(tch_write_npz(list(x = tch_zeros(1)$expand(2^30)), path), "file", "4 GB")
  expect_fails(tch_write_npz(list(x = 1, y = tch_ones(1)$bfloat16()), path), "dtype")
  expect_length(tch_read_npz(path), 0)
})

test_that("a damaged archive never gives other values", {
  set.seed(9)
  expect_fails(tch_read_npz(python_file("int8.npy")), "file", "tch_read_npy")
  for (name in c("archive.npz", "compressed.npz")) {
    bytes <- bytes_of(python_file(name))
    expect_refuses_truncation(tch_read_npz, bytes, seq(0, length(bytes) - 23, 37))
    expect_survives_mutation(bytes = bytes, rounds = 100, read = function(path) {
      stopifnot(tch_equal(tch_read_npz(path, "x")$x, file_sample("int16")))
    })
  }
})

test_that("a damaged directory loses no member and renames none", {
  path <- withr::local_tempfile()
  tensors <- stats::setNames(list(f64(1:2), f64(3:4)), c("b", strrep("a", 300)))
  bytes <- bytes_of(tch_write_npz(tensors, path))
  expect_same_list(tch_read_npz(path), tensors)
  for (at in c(grepRaw("PK\1\2", bytes) + 0:55, length(bytes) - 0:21)) {
    writeBin(replace(bytes, at, xor(bytes[at], as.raw(3))), path)
    found <- tryCatch(tch_read_npz(path), ctensor_error_file = function(error) tensors)
    expect_identical(lapply(found, as.array), lapply(tensors, as.array))
  }
})

test_that("an archive with 64-bit records reads", {
  expect_same_list(tch_read_npz(python_file("wide.npz")), arrays())
})

test_that("SciPy's sparse matrices read, and `names` passes over what cannot be read", {
  parts <- lapply(tch_read_npz(python_file("sparse.npz")), as.vector)
  expect_equal(
    parts[c("format", "shape", "indptr", "indices", "data")],
    list(format = "csr", shape = c(2, 2), indptr = 0:2, indices = 1:0, data = c(1.5, 2))
  )
  expect_fails(tch_read_npz(python_file("mixed.npz")), "file", "\"notes\".*objects.*`names`")
  expect_same_list(tch_read_npz(python_file("mixed.npz"), "x"), arrays()["x"])
})

test_that("a name may look like a record of the directory", {
  tensors <- stats::setNames(list(f64(1), f64(2)), c("PK\1\2", strrep("PK\1\2", 20)))
  expect_same_list(tch_read_npz(tch_write_npz(tensors, withr::local_tempfile())), tensors)
})
