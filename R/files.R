# What the readers and writers of all formats share.

need_package <- function(name, purpose) {
  if (!requireNamespace(name, quietly = TRUE)) {
    abort("unsupported", purpose, " needs a package. Run `install.packages(\"", name, "\")`.")
  }
}

check_path <- function(file) {
  if (!is_string(file) || !nzchar(file)) {
    abort("argument", "`file` must be one path, not ", describe(file), ".")
  }
  path.expand(file)
}

# A full path, which file() cannot take for a URL, the clipboard or standard input.
existing_path <- function(file) {
  path <- check_path(file)
  if (dir.exists(path)) {
    inside <- list.files(path, "\\.(csv|tsv|np[yz]|safetensors|t7)$", ignore.case = TRUE)
    abort(
      "file", "\"", file, "\" is a folder. Give the path of a file",
      if (length(inside) > 0) paste(" in it:", toString(inside, width = 200)), "."
    )
  }
  if (!file.exists(path)) abort("file", "There is no file \"", file, "\".")
  normalizePath(path, mustWork = FALSE)
}

# R reports a failed write, and why a file does not open, by a warning.
as_file_errors <- function(code) {
  warned <- NULL
  fail <- function(error) {
    if (!inherits(error, "ctensor_error")) {
      abort("file", sub("\\.?$", ".", conditionMessage(warned %||% error)), call = call)
    }
  }
  call <- user_call()
  result <- withCallingHandlers(code, error = fail, warning = function(warning) {
    warned <<- warned %||% warning
    invokeRestart("muffleWarning")
  })
  if (!is.null(warned)) fail(warned)
  result
}

with_connection <- function(connection, use) {
  as_file_errors(local({
    force(connection)
    on.exit(close(connection))
    use(connection)
  }))
}

# A user's connection stays open if it was, as in base R.
use_connection <- function(connection, mode, use) {
  if (as_file_errors(isOpen(connection))) return(as_file_errors(use(connection)))
  with_connection(connection, function(connection) {
    open(connection, mode)
    use(connection)
  })
}

# Up to `count` bytes, after the first `skipped`.
read_bytes <- function(path, count, skipped = 0) {
  with_connection(file(path, "rb", raw = TRUE), function(connection) {
    seek(connection, skipped)
    readBin(connection, "raw", max(min(count, file.size(path) - skipped), 0))
  })
}

from_little_endian <- function(bytes) sum(as.double(bytes) * 256^(seq_along(bytes) - 1))

to_little_endian <- function(number, count) as.raw(number %/% 256^(seq_len(count) - 1) %% 256)

# Calls `write` with the path of an empty file, which then takes the place of `file`.
replace_file <- function(file, write) {
  path <- check_path(file)
  if (.Call(C_is_special_file, path)) return(write(path))
  if (file.exists(path)) {
    path <- normalizePath(path)
    if (dir.exists(path) || file.access(path, 2) != 0) {
      abort("file", "\"", file, "\" is a folder, or cannot be written.")
    }
  } else if (!dir.exists(dirname(path))) {
    abort("file", "There is no folder \"", dirname(path), "\" to write in.")
  }
  draft <- tempfile(".ctensor-", dirname(path))
  on.exit(file.remove(draft[file.exists(draft)]))
  as_file_errors(file.create(draft))
  if (file.exists(path)) Sys.chmod(draft, file.mode(path), use_umask = FALSE)
  write(draft)
  as_file_errors(file.rename(draft, path))
}

# Calls `write` with the path, and cuts off what it has added if it does not finish.
extend_file <- function(file, write) {
  path <- check_path(file)
  if (!file.exists(path) || dir.exists(path) || .Call(C_is_special_file, path)) {
    return(replace_file(file, write))
  }
  size <- file.size(path <- normalizePath(path))
  on.exit(if (file.size(path) > size) {
    with_connection(file(path, "r+b", raw = TRUE), function(connection) {
      seek(connection, size, rw = "write")
      truncate(connection)
    })
  })
  write(path)
  on.exit()
}

shows_progress <- function() isTRUE(getOption("ctensor.progress", interactive()))

# Calls `work` with NULL, or with a function to tell how much of `total` is done. A bar appears once
# the work has taken `delay` seconds.
with_progress <- function(total, work, delay = getOption("ctensor.progress_delay", 2)) {
  if (!shows_progress() || total == 0) return(work(NULL))
  start <- proc.time()[["elapsed"]]
  bar <- NULL
  on.exit(if (!is.null(bar)) close(bar))
  work(function(done) {
    if (proc.time()[["elapsed"]] - start < delay) return()
    bar <<- bar %||% utils::txtProgressBar(0, total, style = 3, file = stderr())
    utils::setTxtProgressBar(bar, done)
  })
}

write_payloads <- function(file, header, tensors) {
  replace_file(file, function(path) {
    with_progress(sum(vapply(tensors, length, 0)), function(progress) {
      .Call(C_write_payloads, path, header, tensors, progress)
    })
  })
  invisible(file)
}

# R's own doubles are written whole.
tensor_to_write <- function(x, arg) {
  if (is_tensor(x)) return(x)
  if (is.character(x)) abort("dtype", "`", arg, "` must be a tensor or numbers, not text.")
  if (is.data.frame(x)) x <- data_frame_values(x, arg)
  is_real <- is.numeric(x) && (anyNA(x) || is.double(x) && !inherits(x, "integer64"))
  if (is_real || is.complex(x)) widest(x) else as_tensor(x, arg)
}

# Whether a header's numbers are sizes that a tensor can have.
is_valid_shape <- function(shape) {
  is.numeric(shape) && length(shape) <= 16 && !anyNA(shape) &&
    all(shape >= 0 & shape == trunc(shape)) && prod(pmax(shape, 1)) <= 2^52
}

# A function that gives the error for what is wrong with `file`.
refusal_of <- function(file) function(...) abort("file", "\"", file, "\" ", ...)

last_bytes <- function(path, count) read_bytes(path, count, max(file.size(path) - count, 0))
