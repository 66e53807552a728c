printed <- function(x, ...) capture.output(print(x, ...))

test_that("the documented outputs match byte for byte", {
  withr::local_options(width = 80)
  lines <- readLines(test_path("fixtures", "print-cases.txt"))
  for (case in split(lines, cumsum(startsWith(lines, "> ")))) {
    expect_identical(capture.output(eval(str2lang(substring(case[1], 3)))), case[-1])
  }
})

test_that("a common factor is printed only when asked for", {
  x <- tensor(c(1.5, 2.5) / 1e4)
  expect_identical(printed(x)[2:3], c(" 0.00015000", " 0.00025000"))
  expect_identical(printed(x, scale = TRUE)[2:4], c("0.0001 *", " 1.5000", " 2.5000"))
  withr::local_options(ctensor.print_scale = TRUE)
  expect_identical(printed(x)[2], "0.0001 *")
})

test_that("digits and sci work as arguments and as options", {
  x <- tensor(c(1.5, 22.25))
  expect_identical(printed(x, digits = 2)[2:3], c("  1.50", " 22.25"))
  expect_identical(printed(x, sci = TRUE)[2], " 1.5000e+00")
  withr::local_options(ctensor.print_digits = 1, ctensor.print_sci = TRUE)
  expect_identical(printed(x)[2], " 1.5e+00")
  expect_fails(print(x, digits = -1), "argument")
})

test_that("printed cells read back as the values, and stay aligned", {
  set.seed(7)
  for (i in 1:100) {
    values <- matrix(runif(6, 1, 10) * sample(c(-1, 1), 6, TRUE) * 10^sample(-12:12, 1), 2)
    values[sample(6, 1)] <- sample(c(NA, NaN, Inf, -Inf), 1)
    lines <- printed(f64(values))[2:3]
    expect_identical(nchar(lines[1]), nchar(lines[2]))
    expect_equal(scan(text = lines, quiet = TRUE), c(t(values)), tolerance = 1e-4)
  }
})

test_that("integers show every digit", {
  expect_identical(printed(tensor(2^62, "int64") + 1L)[2], " 4611686018427387905")
})

test_that("wide matrices wrap, and large tensors show their edges", {
  withr::local_options(width = 40)
  lines <- printed(tensor(matrix(0.5, 2, 12)))
  expect_identical(grep("^Columns", lines, value = TRUE), paste(
    "Columns", c("1 to 5", "6 to 10", "11 to 12")
  ))
  expect_lte(max(nchar(lines)), 40)
  x <- tch_arange(1001)
  expect_identical(trimws(printed(x)[c(2, 7, 12)]), c("0", "...", "1000"))
  expect_match(printed(x)[13], "1,001 elements")
  expect_length(printed(x, n = Inf), 1003)
  expect_length(printed(tch_arange(1000)), 1002)
})

test_that("printing a pending result reads only the visible cells", {
  withr::local_options(ctensor.fuse = TRUE)
  x <- tensor(matrix(1:1e6, 1000))
  y <- x * 2L
  before <- live_bytes(collect = TRUE)
  lines <- printed(y)
  expect_lt(live_bytes(collect = TRUE) - before, 1e5)
  expect_identical(lines, printed(tch_eval(y)))
})

test_that("format, str and summary work", {
  values <- matrix(c(1.5, 2, 3, 40), 2)
  expect_identical(format(tensor(values)), format(values))
  expect_identical(summary(tensor(values)), summary(values))
  expect_output(str(list(tensor(values))), "ctensor float32 [1:2, 1:2] 1.5 2 3 40", fixed = TRUE)
})

test_that("a pending result that depends on positions prints its own values", {
  for (make in alist(tch_triu(tch_ones(1e4, 1)), tch_tril(tch_ones(1, 1e4)), tch_arange(1, 1e5))) {
    expect_identical(printed(eval(make)), printed(tensor(as.array(eval(make)), eval(make)$dtype)))
  }
})
