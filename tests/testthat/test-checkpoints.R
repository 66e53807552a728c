skip_if_not_installed("jsonlite")

index_name <- "model.safetensors.index.json"
shard_names <- sprintf("model-0000%d-of-00002.safetensors", 1:2)

write_index <- function(folder, map) {
  index <- list(metadata = list(total_size = 24), weight_map = as.list(map))
  jsonlite::write_json(index, file.path(folder, index_name), auto_unbox = TRUE, pretty = TRUE)
}

sharded_model <- function(frame = parent.frame()) {
  folder <- withr::local_tempdir(.local_envir = frame)
  tch_write_safetensors(list(c = 3, a = 1), file.path(folder, shard_names[1]), c(format = "pt"))
  tch_write_safetensors(list(b = 2), file.path(folder, shard_names[2]), c(format = "pt"))
  write_index(folder, stats::setNames(shard_names[c(1, 2, 1)], c("a", "b", "c")))
  folder
}

values_in <- function(...) vapply(tch_read_safetensors(...), as.double, 0)

test_that("shards are read as one list, from their index or their folder", {
  folder <- sharded_model()
  expect_identical(values_in(folder), c(a = 1, b = 2, c = 3))
  index <- file.path(folder, index_name)
  writeBin(c(as.raw(c(0xEF, 0xBB, 0xBF)), bytes_of(index)), index)
  expect_identical(values_in(index, c("c", "b", "a", "c")), c(c = 3, b = 2, a = 1, c = 3))
  expect_identical(attr(tch_read_safetensors(folder), "metadata"), c(format = "pt"))
  expect_identical(attr(tch_read_safetensors(folder, character()), "metadata"), c(format = "pt"))
  expect_fails(values_in(folder, "d"), "file", "no tensor \"d\". It has: a, b, c")
  unlink(file.path(folder, shard_names[1]))
  expect_identical(values_in(folder, "b"), c(b = 2))
  expect_fails(values_in(folder), "file", "needs the file \"model-00001")
})

test_that("shards are read with the caller's options", {
  folder <- sharded_model()
  tch_write_safetensors(list(b = tensor(2, "bfloat16")), file.path(folder, shard_names[2]))
  expect_values(tch_read_safetensors(folder)$b, 2, "float32")
  expect_values(tch_read_safetensors(folder, widen = FALSE, mmap = TRUE)$b, 2, "bfloat16")
})

test_that("a folder of links, as in a download cache, is read", {
  skip_on_os("windows")
  files <- list.files(sharded_model(), full.names = TRUE)
  blobs <- file.path(dirname(files), seq_along(files))
  file.rename(files, blobs)
  folder <- withr::local_tempdir()
  file.symlink(blobs, file.path(folder, basename(files)))
  expect_identical(values_in(folder), c(a = 1, b = 2, c = 3))
})

test_that("a folder must hold one whole model", {
  folder <- sharded_model()
  add <- function(name) tch_write_safetensors(list(x = 7), file.path(folder, name))
  add("model.safetensors")
  expect_fails(values_in(folder), "file", "several models")
  unlink(file.path(folder, c(index_name, "model.safetensors")))
  expect_fails(values_in(folder), "file", "shards but no index")
  add("first.safetensors")
  expect_identical(values_in(folder), c(x = 7))
  add("second.safetensors")
  expect_fails(values_in(folder), "file", "several models.*first.safetensors, second")
  expect_fails(values_in(withr::local_tempdir()), "file", "no safetensors file")
})

test_that("an index must be whole, and stay inside its folder", {
  outer <- sharded_model()
  dir.create(folder <- file.path(outer, "inner"))
  ways_out <- paste0(c("../", "x/../../", "..\\", paste0(outer, "/"), "C:"), shard_names[1])
  for (shard in ways_out) {
    write_index(folder, c(a = shard))
    expect_fails(values_in(folder), "file", "inside its folder")
  }
  wrong <- list(c(a = index_name), c(a = ""), c(a = 1), NULL, c(b = shard_names[1]), shard_names)
  for (map in wrong) {
    write_index(outer, map)
    expect_fails(values_in(outer), "file")
  }
})

test_that("nested lists are written with dotted keys", {
  path <- withr::local_tempfile()
  model <- list(
    layers = list(list(weight = 1, bias = 2), list(), list(3, last = tensor(4), 5)), head = 6
  )
  expect_identical(values_in(tch_write_safetensors(model, path)), c(
    layers.0.weight = 1, layers.0.bias = 2, layers.2.0 = 3, layers.2.last = 4, layers.2.2 = 5,
    head = 6
  ))
  expect_identical(values_in(tch_write_safetensors(list(list(w = 1)), path)), c(`0.w` = 1))
  expect_fails(tch_write_safetensors(list(a.b = 1, a = list(b = 2)), path), "argument")
  frame <- tch_write_safetensors(list(a = list(b = data.frame(x = 1, y = 2))), path)
  expect_identical(tch_read_safetensors(frame)$a.b$shape, 1:2)
})
