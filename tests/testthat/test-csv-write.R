written <- function(x, ...) {
  readLines(tch_write_csv(x, withr::local_tempfile(), ...), encoding = "UTF-8")
}

test_that("a matrix is its rows and nothing else, and a vector is a column", {
  x <- tensor(rbind(1:3, 4:6))
  expect_identical(rawToChar(bytes_of(tch_write_csv(x, withr::local_tempfile()))), "1,2,3\n4,5,6\n")
  for (dtype in c(integer_dtypes, float_dtypes)) {
    expect_identical(written(x$to(dtype)$t(), sep = ", "), c("1, 4", "2, 5", "3, 6"))
  }
  expect_identical(written(x[1, ] > 1), c("FALSE", "TRUE", "TRUE"))
  expect_identical(written(sum(x) / 2, sep = ";", dec = ","), "10,5")
  expect_identical(written(tch_zeros(0, 2), col_names = TRUE), "V1,V2")
  expect_fails(written(tch_zeros(2, 2, 2)), "shape", "flatten.*as.data.frame")
  expect_fails(written(x, dec = ","), "argument", "`sep`")
  expect_fails(written(x, col_names = "a"), "argument", "3 strings")
})

test_that("numbers get the fewest digits that identify them", {
  values <- c(0.1, -0, 1e5, 1e-4, 1.5e-5, 2^24 + 2, 1e10, 123456.7, NA, NaN, Inf, -Inf)
  expect_identical(written(tensor(values)), c(
    "0.1", "-0", "100000", "0.0001", "1.5e-05", "16777218", "1e+10", "123456.7", "NA", "NaN", "Inf",
    "-Inf"
  ))
  expect_identical(
    written(c(0.1 + 0.2, 2^-1074, .Machine$double.xmax, 2^53, 0x1.52d02c7e14af6p+76, NA)),
    c("0.30000000000000004", "5e-324", "1.7976931348623157e+308", "9007199254740992", "1e+23", "NA")
  )
  ends <- tch_sub(tch_bitwise_left_shift(tensor(1L, "int64"), 63L), 0:1)
  expect_identical(written(ends), c("-9223372036854775808", "9223372036854775807"))
  from_numpy <- as.double(readLines(python_file("float16-digits.txt")))
  expect_equal(as.double(written(tensor(from_numpy, "float16"))), from_numpy, tolerance = 1e-14)
})

test_that("random floats are identified by their digits, and by no fewer", {
  set.seed(5)
  for (dtype in c("float32", "float64")) {
    range <- if (dtype == "float32") -148:126 else -1073:1022
    x <- tensor(c(2^range, runif(3000, 1, 2) * 2^sample(range, 3000, TRUE)), dtype)
    # The C library's parser rounds correctly, and R's does not.
    parse <- function(text) {
      .Call(C_parse_numbers, charToRaw(paste(text, collapse = " ")), length(text), dtype, NULL)
    }
    text <- written(x)
    expect_same_bits(parse(text), x)
    count <- nchar(gsub("^0+|0+$", "", gsub("e.*|\\.", "", text)))
    shorter <- parse(sprintf("%.*e", pmax(count - 2L, 0L), as.double(x)))
    expect_false(any(as.vector(shorter == x) & count > 1))
  }
})

test_that("rows stay whole across pieces, at any thread count", {
  for (shape in list(c(90001, 7), c(2, 300001))) {
    values <- matrix(seq_len(prod(shape)), shape[1])
    expected <- apply(values, 1, paste, collapse = " ")
    for (threads in 1:2) {
      local_threads(threads)
      expect_true(identical(written(tensor(values), sep = " "), expected))
    }
  }
})

test_that("column names stay text", {
  names <- c("a b", "a,b", 'say "x"', "=1+1", " @x", "-1", "+a", "2020", "two\nlines", "\u00e9", "")
  expect_identical(written(tch_zeros(0, 11), col_names = names), c(
    "a b,\"a,b\",\"say \"\"x\"\"\",'=1+1,' @x,'-1,'+a,\"2020\",\"two", "lines\",\u00e9,\"\""
  ))
})

test_that("compressed files, connections and appending give the same lines", {
  x <- tensor(rbind(c(0.5, 2)))
  for (extension in c(".csv", ".csv.gz")) {
    path <- withr::local_tempfile(fileext = extension)
    for (i in 1:2) tch_write_csv(x, path, col_names = TRUE, append = TRUE)
    expect_identical(readLines(path), c("V1,V2", "0.5,2", "0.5,2"))
  }
  expect_identical(bytes_of(path)[1:2], as.raw(c(0x1f, 0x8b)))
  tch_write_csv(x, xzfile(path))
  expect_identical(readLines(path), "0.5,2")
  open <- withr::local_connection(textConnection(NULL, "w"))
  tch_write_csv(x, tch_write_csv(x, open))
  expect_identical(textConnectionValue(open), c("0.5,2", "0.5,2"))
  expect_identical(readLines(tch_write_csv(x, file_with("1,2"), append = TRUE)), c("1,2", "0.5,2"))
})

test_that("a decimal comma asks for another separator", {
  expect_fails(written(1.5, dec = ","), "argument", "Give another `sep`")
})
