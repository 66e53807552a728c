writers <- list(
  csv = tch_write_csv, append = function(x, file) tch_write_csv(x, file, append = TRUE),
  npy = tch_write_npy, safetensors = function(x, file) tch_write_safetensors(list(x = x), file)
)
if (!requireNamespace("jsonlite", quietly = TRUE)) writers$safetensors <- NULL

test_that("a write that is stopped leaves the file as it was, and nothing beside it", {
  withr::local_options(ctensor.progress = TRUE, ctensor.progress_delay = 0)
  # The first report of progress comes after some elements have been written.
  suppressMessages(
    trace("txtProgressBar", quote(stop("stopped")), print = FALSE, where = asNamespace("utils"))
  )
  withr::defer(suppressMessages(untrace("txtProgressBar", where = asNamespace("utils"))))
  for (name in c("data", "data.gz")) {
    path <- file.path(withr::local_tempdir(), name)
    writeLines("old", path)
    for (write in writers) {
      expect_error(write(tch_ones(1e6), path), "stopped")
      expect_identical(rawToChar(bytes_of(path)), "old\n")
      expect_identical(list.files(dirname(path), all.files = TRUE, no.. = TRUE), name)
    }
  }
})

test_that("a full disk is an error", {
  skip_if_not(file.exists("/dev/full"))
  for (write in writers) expect_fails(write(tch_ones(3), "/dev/full"), "file", "Cannot write")
  expect_fails(tch_write_csv(tch_ones(3), file("/dev/full", raw = TRUE)), "file")
  link <- withr::local_tempfile(fileext = ".gz")
  file.symlink("/dev/full", link)
  expect_fails(tch_write_csv(tch_ones(3), link), "file")
})

test_that("a link and permissions survive a write, and a wrong path is named", {
  skip_on_os("windows")
  path <- file_with("old")
  link <- withr::local_tempfile()
  Sys.chmod(path, "600")
  file.symlink(path, link)
  tch_write_csv(1L, link)
  expect_identical(list(readLines(path), format(file.mode(path))), list("1", "600"))
  for (write in writers) {
    expect_fails(write(tch_ones(1), file.path(tempfile(), "a")), "file", "no folder")
    expect_fails(write(tch_ones(1), tempdir()), "file", "is a folder")
  }
})

test_that("progress shows only when asked for", {
  path <- withr::local_tempfile()
  shown <- function() {
    capture.output(invisible(tch_read_npy(tch_write_npy(1:9, path))), type = "message")
  }
  withr::local_options(ctensor.progress = FALSE, ctensor.progress_delay = 0)
  expect_identical(shown(), character())
  withr::local_options(ctensor.progress = TRUE)
  expect_length(grep("100%", shown()), 2)
})

test_that("every reader takes a compressed file, and refuses one that is cut anywhere", {
  skip_if_not_installed("data.table")
  skip_if_not_installed("jsonlite")
  x <- tensor(rbind(c(1.5, 2), 3:4))
  path <- withr::local_tempfile()
  packed <- function(plain, archive) {
    bytes <- bytes_of(plain)
    withr::with_connection(list(to = archive(path, "wb")), writeBin(bytes, to))
    bytes_of(path)
  }
  for (archive in list(gzfile, bzfile, xzfile)) {
    packed(tch_write_npz(list(x = x), path), archive)
    expect_same_tensor(tch_read_npz(path)$x, x)
    packed(tch_write_safetensors(list(x = x), path), archive)
    expect_same_tensor(tch_read_safetensors(path)$x, x)
    bytes <- packed(tch_write_npy(x, path), archive)
    expect_same_tensor(tch_read_npy(path), x)
    expect_refuses_truncation(tch_read_npy, bytes, c(0, 1:6, length(bytes) - 1:9))
    bytes <- packed(tch_write_csv(x, path), archive)
    expect_same_tensor(tch_read_csv(path), x)
    expect_refuses_truncation(tch_read_csv, bytes)
    expect_refuses_truncation(bytes = bytes, lengths = length(bytes) - c(1, 9), function(cut) {
      connection <- archive(cut)
      on.exit(try(close(connection), silent = TRUE))
      tch_read_csv(connection)
    })
    # Their checksums find a changed byte.
    for (at in seq(11, length(bytes), 3)) {
      writeBin(replace(bytes, at, xor(bytes[at], as.raw(4))), path)
      expect_same_tensor(tryCatch(tch_read_csv(path), ctensor_error_file = function(error) x), x)
    }
  }
})
