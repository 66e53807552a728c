# Reading and writing files, which stay in the system's cache. Each write replaces a file, and
# both sides sync it to the disk.

csv_scope <- function() {
  set.seed(1)
  data.table::setDTthreads(tch_get_num_threads())
  x <- tensor(matrix(rnorm(5e6), 1e5))
  scope <- list(x = x, table = data.table::as.data.table(as.array(x)), other = tempfile())
  scope$path <- tch_write_csv(x, tempfile())
  stopifnot(tch_equal(tch_read_csv(scope$path), x))
  list2env(scope)
}

fwrite_synced <- function(table, path) {
  data.table::fwrite(table, path)
  .Call(asNamespace("ctensor")$C_sync_path, path)
}

# NumPy gets the values from the file that ctensor wrote, and ctensor checks those that NumPy wrote.
binary_row <- function(name, ours, numpy, column_major = FALSE) {
  ours <- substitute(ours)
  name <- paste0(name, " 5000 x 5000", if (column_major) ", column-major")
  duel(name, "NumPy", 1, function() {
    x <- if (column_major) t(tch_rand(5000, 5000)) else tch_rand(5000, 5000)
    paths <- c(npy = tempfile(), safetensors = tempfile(), other = tempfile(fileext = ".npy"))
    on.exit(unlink(paths))
    tch_write_npy(x, paths[["npy"]])
    tch_write_safetensors(list(x = x), paths[["safetensors"]])
    ask("load_npy", paths[["npy"]], paths[["other"]])
    stopifnot(tch_equal(tch_read_npy(paths[["other"]]), x))
    scope <- list2env(c(as.list(paths), x = x))
    race(list(
      function() measure(ours, scope, seconds),
      function() as.double(ask("measure", "numpy", numpy, seconds))
    ))
  })
}

file_rows <- list(
  duel("write CSV, 1e5 x 50", "`fwrite`", 1, function() {
    pair(tch_write_csv(x, path), fwrite_synced(table, other), csv_scope())
  }),
  duel("read CSV, 1e5 x 50", "`fread`", 0.77, function() {
    pair(tch_read_csv(path), data.table::fread(path), csv_scope())
  }),
  binary_row("write .npy,", tch_write_npy(x, npy), "save(path, x)"),
  binary_row("write .npy,", tch_write_npy(x, npy), "save(path, x)", column_major = TRUE),
  binary_row("read .npy,", tch_read_npy(npy), "np.load(path)"),
  binary_row(
    "write safetensors,", tch_write_safetensors(list(x = x), safetensors), "save(path, x)"
  ),
  binary_row(
    "write safetensors,", tch_write_safetensors(list(x = x), safetensors), "save(path, x)",
    column_major = TRUE
  ),
  binary_row("read safetensors,", tch_read_safetensors(safetensors), "np.load(path)")
)

# How far the peak memory of a new process grows while it runs `code`, beyond what that returns.
file_memory_budget <- function(name, set_up, code) {
  code <- bquote({
    library(ctensor, warn.conflicts = FALSE)
    invisible(loadNamespace("jsonlite"))
    path <- .(file.path(tempdir(), "large"))
    .(substitute(set_up))
    before <- .(peak_megabytes)
    result <- .(substitute(code))
    .(peak_megabytes) - before - if (is.character(result)) 0 else 400
  })
  budget(paste("extra memory to", name, "of 400 MB, against a tenth of it"), "MB", function() {
    c(max(do.call(in_new_process, list(code)), 0), 40)
  })
}

budgets <- c(budgets, list(
  file_memory_budget(
    "write CSV from a column-major tensor", x <- t(tch_rand(1e4, 1e4)), tch_write_csv(x, path)
  ),
  file_memory_budget(
    "write .npy from a column-major tensor", x <- t(tch_rand(1e4, 1e4)),
    tch_write_npy(x, path, FALSE)
  ),
  file_memory_budget("read .npy", NULL, tch_read_npy(path)),
  file_memory_budget(
    "write safetensors", x <- list(x = tch_rand(1e8)), tch_write_safetensors(x, path)
  ),
  file_memory_budget("read safetensors", NULL, tch_read_safetensors(path))
))
