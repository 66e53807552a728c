# NumPy's .npz: a zip archive of .npy files. Its help is in R/npy.R.

largest_zip <- 2^32 - 2

# Copies `count` bytes, after the first `skipped`, to an open connection.
copy_bytes <- function(path, to, count = file.size(path), skipped = 0) {
  with_connection(file(path, "rb", raw = TRUE), function(from) {
    readBin(from, "raw", skipped)
    pieces <- diff(unique(c(seq(0, count, 2^22), count)))
    for (piece in pieces) writeBin(readBin(from, "raw", piece), to)
  })
}

last_bytes <- function(path, count) {
  with_connection(file(path, "rb", raw = TRUE), function(connection) {
    seek(connection, max(file.size(path) - count, 0))
    readBin(connection, "raw", count)
  })
}

# A gzip file has what a zip archive needs: after 10 bytes a deflated stream, and then its checksum.
deflated <- function(path, to, level) {
  with_connection(gzfile(to, "wb", compression = level), function(gz) copy_bytes(path, gz))
  list(path = to, skipped = 10, size = file.size(to) - 18, checksum = last_bytes(to, 8)[1:4])
}

#' @rdname tch_npy
#' @export
tch_write_npz <- function(tensors, file, compress = FALSE) {
  tensors <- named_tensors(tensors, character())
  check_flag(compress, "compress")
  names <- lapply(sprintf("%s.npy", enc2utf8(as.character(names(tensors)))), charToRaw)
  bytes <- vapply(tensors, function(x) length(x) * dtype_info$size[[dtype_of(x)]], 0)
  if (sum(bytes * 1.001 + 2 * lengths(names) + 600) > largest_zip ||
    max(length(names), lengths(names)) > 65534) {
    abort("file", "An .npz file takes 4 GB and 65,534 tensors. Use `tch_write_safetensors()`.")
  }
  work <- tempfile(c("npy", "gz"))
  on.exit(unlink(work))
  replace_file(file, function(path) {
    with_connection(file(path, "wb", raw = TRUE), function(zip) {
      write_zip(zip, names, function(k) {
        tch_write_npy(tensors[[k]], work[1])
        entry <- c(deflated(work[1], work[2], 6 * compress), whole = file.size(work[1]))
        plain <- list(path = work[1], skipped = 0, size = entry$whole)
        c(if (compress) entry else utils::modifyList(entry, plain), method = 8 * compress)
      })
    })
  })
  invisible(file)
}

write_zip <- function(zip, names, entry_of) {
  fields <- function(sizes, ...) unlist(Map(to_little_endian, c(...), sizes))
  directory <- list()
  offset <- 0
  for (k in seq_along(names)) {
    entry <- entry_of(k)
    # Version 2.0, names in UTF-8, and the date 1980-01-01, so that equal tensors give equal files.
    common <- c(
      fields(2, 20, 0x800, entry$method, 0, 0x21), entry$checksum,
      fields(c(4, 4, 2, 2), entry$size, entry$whole, length(names[[k]]), 0)
    )
    writeBin(c(fields(4, 0x04034b50), common, names[[k]]), zip)
    copy_bytes(entry$path, zip, entry$size, entry$skipped)
    directory[[k]] <-
      c(fields(c(4, 2), 0x02014b50, 20), common, raw(10), fields(4, offset), names[[k]])
    offset <- offset + 30 + length(names[[k]]) + entry$size
  }
  count <- length(names)
  size <- sum(lengths(directory))
  end <- fields(c(4, 4, 2, 2, 4, 4, 2), 0x06054b50, 0, count, count, size, offset, 0)
  writeBin(c(unlist(directory), end), zip)
}

#' @rdname tch_npy
#' @export
tch_read_npz <- function(file, names = NULL) {
  path <- existing_path(file)
  refuse <- function(...) abort("file", "\"", file, "\" ", ...)
  start <- read_bytes(path, 6)
  if (identical(start, npy_magic)) refuse("holds one array. Use `tch_read_npy()`.")
  is_empty <- identical(start[1:4], charToRaw("PK\5\6")) && file.size(path) == 22
  damaged <- function(...) refuse("is cut short or damaged, or is no .npz file.")
  members <- if (!is_empty) tryCatch(utils::unzip(path, list = TRUE), condition = damaged)
  keys <- as.character(members$Name)
  Encoding(keys) <- "UTF-8"
  if (!all(validUTF8(keys)) || anyDuplicated(keys)) damaged()
  is_array <- grepl("\\.npy$", keys, ignore.case = TRUE) & !startsWith(keys, "__MACOSX/")
  if (!any(is_array) && !is_empty) refuse("is a zip archive without .npy files.")
  keys <- ifelse(is_array, sub("\\.npy$", "", keys, ignore.case = TRUE), NA)
  names <- check_tensor_names(names, as.character(keys[is_array]), refuse)
  # unzip() does not look at the checksums, which the directory at the end of the file has.
  end <- last_bytes(path, 2^17 + sum(nchar(members$Name, "bytes") + 400))
  entries <- grepRaw("PK\1\2", end, fixed = TRUE, all = TRUE)
  checksums <- lapply(entries, function(at) end[at + 16:19])
  folder <- tempfile()
  on.exit(unlink(folder, recursive = TRUE))
  lapply(stats::setNames(match(names, keys), names), function(k) {
    member <- tryCatch(
      utils::unzip(path, members$Name[k], junkpaths = TRUE, exdir = folder),
      condition = damaged
    )
    on.exit(unlink(member, expand = FALSE))
    if (length(member) != 1) damaged()
    if (!deflated(member, file.path(folder, "gz"), 0)["checksum"] %in% checksums) damaged()
    read_npy(member, function(...) refuse("has \"", keys[k], "\", which ", ...))
  })
}
