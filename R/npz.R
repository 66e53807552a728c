# NumPy's .npz: a zip archive of .npy files. Its help is in R/npy.R.

largest_zip <- 2^32 - 2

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
        parts <- npy_parts(tensors[[k]])
        as_file_errors(file.create(work[1]))
        append_payloads(work[1], parts$header, parts$tensors)
        entry <- c(deflate_file(work[1], work[2], 6 * compress), whole = file.size(work[1]))
        plain <- list(path = work[1], skipped = 0, size = entry$whole)
        c(if (compress) entry else utils::modifyList(entry, plain), method = 8 * compress)
      })
    })
  })
  invisible(file)
}

#' @rdname tch_npy
#' @export
tch_read_npz <- function(file, names = NULL) {
  work <- tempfile(c("npy", "gz", "npz"))
  on.exit(unlink(work))
  path <- unpack_file(existing_path(file), work[3])
  refuse <- refusal_of(file)
  if (identical(read_bytes(path, 6), npy_magic)) refuse("holds one array. Use `tch_read_npy()`.")
  damaged <- function(...) refuse("is cut short or damaged, or is no .npz file.")
  directory <- zip_directory(path) %||% damaged()
  is_array <- matches_pattern("^(?!__MACOSX/)(?s).*\\.npy$", directory$names)
  keys <- replace(replace_pattern("(?s).{4}$", "", directory$names), !is_array, NA)
  Encoding(keys) <- "UTF-8"
  if (!all(validUTF8(keys)) || anyDuplicated(keys[is_array])) {
    refuse("is damaged, or its arrays do not each have a name of their own, in UTF-8.")
  }
  member_at <- function(k) zip_member(path, directory, k) %||% damaged()
  # Damage to a name could make an array pass for another kind of file.
  if (is.null(names)) lapply(which(!is_array), member_at)
  if (!any(is_array) && length(keys) > 0) refuse("is a zip archive without .npy files.")
  names <- check_tensor_names(names, as.character(keys[is_array]), refuse)
  lapply(stats::setNames(match(names, keys), names), function(k) {
    member <- member_at(k)
    if (!member$is_readable) refuse("is damaged, encrypted, or compressed unlike NumPy's.")
    is_whole <- tryCatch(
      extract_member(path, member, work[1], work[2]),
      warning = damaged, error = damaged
    )
    if (!is_whole) damaged()
    read_npy(work[1], function(...) {
      refuse("has \"", keys[k], "\", which ", ..., "\n`names` can choose the other arrays.")
    })
  })
}
