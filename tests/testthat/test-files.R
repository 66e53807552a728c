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
