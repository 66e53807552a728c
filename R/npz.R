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
        tch_write_npy(tensors[[k]], work[1])
        entry <- c(deflated(work[1], work[2], 6 * compress), whole = file.size(work[1]))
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
  path <- existing_path(file)
  refuse <- refusal_of(file)
  if (identical(read_bytes(path, 6), npy_magic)) refuse("holds one array. Use `tch_read_npy()`.")
  damaged <- function(...) refuse("is cut short or damaged, or is no .npz file.")
  members <- zip_members(path, damaged)
  keys <- vapply(members, function(member) rawToChar(member$name), "")
  Encoding(keys) <- "UTF-8"
  if (!all(validUTF8(keys)) || anyDuplicated(keys)) damaged()
  is_array <- grepl("\\.npy$", keys, ignore.case = TRUE) & !startsWith(keys, "__MACOSX/")
  if (!any(is_array) && length(keys) > 0) refuse("is a zip archive without .npy files.")
  keys <- ifelse(is_array, sub("\\.npy$", "", keys, ignore.case = TRUE), NA)
  names <- check_tensor_names(names, as.character(keys[is_array]), refuse)
  work <- tempfile(c("npy", "gz"))
  on.exit(unlink(work))
  lapply(stats::setNames(match(names, keys), names), function(k) {
    if (!members[[k]]$method %in% c(0, 8)) refuse("is damaged, or is compressed unlike NumPy's.")
    is_whole <- tryCatch(
      extract_member(path, members[[k]], work[1], work[2]),
      warning = damaged, error = damaged
    )
    if (!is_whole) damaged()
    read_npy(work[1], function(...) refuse("has \"", keys[k], "\", which ", ...))
  })
}
