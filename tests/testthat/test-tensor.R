test_that("each R type has its dtype and comes back as it was", {
  expect_values(tensor(c(TRUE, FALSE)), c(TRUE, FALSE), "uint8")
  expect_values(tensor(-2:2), -2:2, "int32")
  expect_values(tensor(c(0.5, -2)), c(0.5, -2), "float32")
  expect_values(tensor(as.raw(c(0, 255))), c(0L, 255L), "uint8")
  expect_values(tensor(factor(c("b", "a", "b"))), c(2L, 1L, 2L), "int32")
  expect_values(tensor(data.frame(a = 1:2, b = c(TRUE, FALSE))), cbind(1:2, 1:0), "int32")
  expect_near(tensor(mtcars), unname(as.matrix(mtcars)), 1e-7)
  expect_values(tensor(table(c(1, 1, 2))), 2:1)
  expect_identical(tch_tensor, tensor)
})

test_that("every dtype and alias keeps elements in their places", {
  values <- array(1:24, 2:4, list(letters[1:2], NULL, NULL))
  aliases <- c(
    float = "float32", double = "float64", half = "float16", short = "int16", int = "int32",
    long = "int64"
  )
  for (dtype in c(float_dtypes, integer_dtypes, names(aliases))) {
    x <- tensor(values, dtype)
    expect_identical(x$dtype, if (dtype %in% names(aliases)) aliases[[dtype]] else dtype)
    expect_near(x, unname(values), 0)
    expect_near(x$contiguous(), unname(values), 0)
  }
})

test_that("float16 takes two bytes and rounds to the nearest, ties to even", {
  before <- live_bytes(collect = TRUE)
  x <- tch_ones(1e6, dtype = "half")
  expect_lt(live_bytes(collect = TRUE) - before, 2.3e6)
  values <- c(2049, 2051, 65519, 65520, 2^-24, 2^-25, 1.5 * 2^-24, 0.1)
  expect_values(tensor(values, "half"), c(2048, 2052, 65504, Inf, 2^-24, 0, 2^-23, 1638 / 16384))
  every <- c(0:1023 * 2^-24, outer(1 + 0:1023 / 1024, 2^(-14:15)))
  expect_values(tensor(c(every, -every), "half"), c(every, -every))
})

test_that("NA and NaN stay apart through every float dtype", {
  values <- rep(c(NA, NaN, Inf, -Inf, 1), 20)
  for (from in float_dtypes) {
    for (to in float_dtypes) {
      back <- as.array(tensor(values, from)$to(to))
      expect_identical(is.nan(back), is.nan(values))
      expect_identical(back, values)
    }
  }
  expect_values(tensor(c(1L, NA), "float32"), c(1, NA))
  expect_values(tensor(c(TRUE, NA), "float16"), c(1, NA))
})

test_that("a value that an integer dtype cannot hold is an error with its position", {
  expect_fails(tensor(c(1L, NA)), "value", "NA at position 2")
  expect_fails(tensor(c(TRUE, NA)), "value", "NA at position 2")
  expect_fails(tensor(factor(c("a", NA))), "value", "position 2")
  expect_fails(tensor(matrix(c(1, 2, NaN, 4), 2), "int64"), "value", "NaN at position 3 .\\[1, 2")
  expect_fails(tensor(c(1, Inf), "bool"), "value", "Inf")
  limits <- list(uint8 = c(0, 255), int8 = c(-128, 127), int16 = c(-32768, 32767))
  for (dtype in names(limits)) {
    expect_values(tensor(limits[[dtype]], dtype), as.integer(limits[[dtype]]))
    expect_fails(tensor(limits[[dtype]] + 0:1, dtype), "value", "position 2")
    expect_fails(tensor(limits[[dtype]] - 1:0, dtype), "value", "position 1")
  }
  expect_fails(tensor(2^63, "int64"), "value")
  expect_fails(tensor(c(1, NA))$int(), "value", "position 2")
})

test_that("text is UTF-8 bytes, padded with zeros", {
  expect_values(tensor(c("ab", "\u00e9", "c")), rbind(97:98, c(-61L, -87L), c(99L, 0L)), "int8")
  words <- matrix(c("one", "", "\u65e5\u672c", "four"), 2)
  expect_identical(as.character(tensor(words)), words)
  expect_identical(as.character(tensor(iconv("\u00e9", "UTF-8", "latin1"))), "\u00e9")
  expect_identical(as.character(tensor(character())), character())
  expect_fails(tensor("1", "float32"), "dtype")
  expect_fails(tensor(c("a", NA)), "value", "position 2")
  expect_fails(as.character(tensor(c(97, 0, 98), "int8")), "value")
  expect_fails(as.character(tensor(-1, "int8")), "value")
})

test_that("integers that R cannot hold are errors that name the way out", {
  lowest <- tensor(-2^31, "int32")
  expect_fails(as.array(lowest), "value", "as.double")
  expect_identical(as.double(lowest), -2^31)
  expect_identical(as.array(tensor(2^53, "int64")), 2^53)
  expect_fails(as.array(tensor(2^53, "int64") + 1L), "value", "as.integer64")
  skip_if_not_installed("bit64")
  big <- bit64::as.integer64(c("9007199254740993", "-9223372036854775807"))
  expect_identical(tensor(big)$dtype, "int64")
  expect_identical(bit64::as.integer64(tensor(big)), big)
  expect_identical(as.character(tensor(big)), as.character(big))
  expect_fails(tensor(c(big, NA)), "value", "position 3")
})

test_that("conversions give what they give on the array", {
  values <- matrix(c(0, 1.5, 2, 200), 2)
  converters <- c(as.matrix, as.vector, as.numeric, as.integer, as.logical, as.character, as.raw)
  for (convert in converters) {
    expect_identical(convert(tensor(values)), convert(values))
    expect_identical(convert(tensor(1:3)), convert(1:3))
  }
  expect_identical(tensor(2L)$item(), 2L)
  expect_fails(tensor(1:2)$item(), "shape")
  expect_true(all.equal(tensor(c(0.1, 0.2)), c(0.1, 0.2)))
  expect_true(all.equal(tensor(values), tensor(values)))
  expect_type(all.equal(tensor(values), tensor(values + 1)), "character")
  expect_type(all.equal(tensor(values), as.vector(values)), "character")
})

test_that("0-d, one-element and empty tensors have their shapes", {
  expect_identical(tensor(5)$shape, 1L)
  expect_identical(sum(tensor(1:3))$shape, integer())
  expect_null(dim(tensor(1:3)))
  expect_identical(length(tch_zeros(2, 3)), 6L)
  expect_values(tensor(matrix(0, 0, 3)) + 1, matrix(0, 0, 3))
  expect_values(tensor(integer()), integer())
})

test_that("what is no array of numbers is an error", {
  expect_fails(tensor(iris), "dtype", "Species")
  for (value in list(list(1), sum, Sys.Date(), quote(a))) expect_fails(tensor(value), "dtype")
  expect_fails(tensor(NULL), "argument")
  expect_fails(tensor(1, "float128"), "dtype")
  expect_fails(tensor(array(1, rep(1, 17))), "shape", "at most 16")
})

test_that("a tensor and the R vector it came from do not change each other", {
  values <- c(1, 2, 3) + 0
  x <- f64(values)
  x$mul_(2)
  expect_identical(values, c(1, 2, 3))
  back <- as.array(x)
  x$zero_()
  expect_identical(back, c(2, 4, 6))
})

test_that("a tensor can have over 2^31 elements", {
  skip_unless_large()
  x <- tch_ones(2^31 + 5, dtype = "uint8")
  expect_identical(length(x), 2^31 + 5)
  expect_identical(sum(x$add_(1L))$item(), 2^32 + 10)
  expect_output(print(x), "2147483653")
  rm(x)
  tch_empty_cache()
})

test_that("a dense Matrix becomes a dense tensor", {
  skip_if_not_installed("Matrix")
  for (values in list(matrix(1:4 + 0, 2), rbind(2:1, 1:2) + 0, matrix(c(TRUE, TRUE, FALSE), 1))) {
    expect_values(tensor(Matrix::Matrix(values, sparse = FALSE)), values)
  }
})

test_that("a small allocation that fails gives its size in bytes", {
  messages <- vapply(1:8, function(countdown) {
    .Call(C_inject_fault, FALSE, countdown)
    on.exit(.Call(C_inject_fault, FALSE, 0))
    tryCatch(class(tch_empty(100)), ctensor_error_memory = conditionMessage)
  }, "")
  expect_match(messages, "Cannot allocate 400 bytes", all = FALSE)
})
