# Made by tools/record_files.py.
python_file <- function(name) test_path("fixtures", "python", name)

# The twin of sample() in tools/record_files.py.
file_sample <- function(dtype) {
  counts <- tch_arange(24)$reshape(2, 3, 4)
  if (dtype == "bool") return(counts %% 3L == 0L)
  if (dtype %in% complex_dtypes) return((counts$double() - 5 + 1i * counts * counts)$to(dtype))
  if (dtype %in% float_dtypes) return(((counts$double() - 5) / 7)$to(dtype))
  bits <- 8 * dtype_info$size[[dtype]] - (dtype != "uint8")
  largest <- tch_sub(tch_bitwise_left_shift(tensor(1L, "int64"), as.integer(bits)), 1L)
  ((counts - 12L * (dtype != "uint8")) * (largest %/% 24L))$to(dtype)
}

expect_same_tensor <- function(x, expected) {
  expect_identical(list(dtype_of(x), x$shape), list(dtype_of(expected), expected$shape))
  if (is_inexact(x)) expect_same_bits(x, expected) else expect_true(tch_equal(x, expected))
}

bytes_of <- function(path) readBin(path, "raw", file.size(path))

file_with <- function(content, frame = parent.frame()) {
  path <- withr::local_tempfile(.local_envir = frame)
  writeBin(if (is.raw(content)) content else charToRaw(content), path)
  path
}

# Changes, drops or adds a few bytes, mostly among the first `focus`.
mutated <- function(bytes, focus = length(bytes)) {
  for (i in seq_len(sample(3, 1))) {
    at <- sample(min(if (runif(1) < 0.8) focus else Inf, length(bytes)), 1)
    likely <- charToRaw("0123456789-,;.e \n\"'[]{}()")
    new <- sample(if (runif(1) < 0.7) likely else as.raw(0:255), 1)
    bytes <- switch(sample(3, 1),
      replace(bytes, at, new),
      bytes[-at],
      append(bytes, rep(new, sample(c(1, 1, 12), 1)), at)
    )
  }
  bytes
}

# A damaged file gives a result or a file error, and nothing else.
expect_survives_mutation <- function(read, bytes, focus = length(bytes), rounds = 300) {
  path <- withr::local_tempfile()
  others <- character()
  for (round in seq_len(rounds * test_effort)) {
    writeBin(changed <- mutated(bytes, focus), path)
    outcome <- tryCatch(suppressMessages(read(path)), error = identity, warning = identity)
    if (inherits(outcome, "condition") && !inherits(outcome, "ctensor_error_file")) {
      others <- c(
        others, paste(conditionMessage(outcome), deparse1(rawToChar(changed[changed > 0])))
      )
    }
  }
  expect_identical(utils::head(others), character())
}

expect_refuses_truncation <- function(read, bytes, lengths = seq_along(bytes) - 1) {
  path <- withr::local_tempfile()
  is_refused <- vapply(lengths, function(length) {
    writeBin(bytes[seq_len(length)], path)
    inherits(tryCatch(read(path), error = identity), "ctensor_error_file")
  }, NA)
  expect_identical(lengths[!is_refused], numeric())
}
