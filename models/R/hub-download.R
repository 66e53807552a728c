# Downloads one file: in pieces if the connection breaks, checked, and moved into place at once.

# `remote` comes from describe_hub_file(). Unfinished downloads wait in the folder `partials`.
download_file <- function(remote, path, partials) {
  lapply(c(dirname(path), partials), make_folder)
  # The name ties a partial file to one version of one file, and to the process that writes it.
  version <- digest::digest(paste(path, remote$etag, remote$size), serialize = FALSE)
  partial <- file.path(partials, paste0(version, "-", basename(tempfile(""))))
  list_partials <- function() list.files(partials, paste0("^", version), full.names = TRUE)
  if (nzchar(remote$etag)) adopt_partial(list_partials(), partial)

  message("Downloading ", remote$label)
  for (attempt in 1:4) {
    problem <- fetch_rest(remote, partial)
    if (is.null(problem)) break
  }
  # Another process may have finished the same file meanwhile, and deleted our part of it.
  if (!file.exists(path)) {
    if (!is.null(problem)) {
      refuse("The download of ", remote$label, " broke off: ", problem, ". Try again to resume.")
    }
    if (!is_intact(partial, remote)) {
      unlink(list_partials())
      refuse(remote$label, " arrived with the wrong size or checksum, and was deleted. Try again.")
    }
    if (!file.rename(partial, path)) refuse("Cannot write ", quote_text(path), ".")
  }
  unlink(list_partials())
}

# Starts `partial` from the longest earlier one. One that may still be growing is only copied.
adopt_partial <- function(earlier, partial) {
  longest <- earlier[which.max(file.size(earlier))]
  is_idle <- difftime(Sys.time(), file.mtime(longest), units = "mins") > 3
  (if (isTRUE(is_idle)) file.rename else file.copy)(longest, rep(partial, length(longest)))
}

# Appends what `partial` lacks. Returns NULL, or the problem if another attempt may do better.
fetch_rest <- function(remote, partial) {
  if (!file.exists(partial) || !nzchar(remote$etag)) file.create(partial)
  if (isTRUE(file.size(partial) >= remote$size)) return(NULL)
  report <- make_download_reporter(remote$size)
  on.exit(report(NULL))
  problem <- NULL
  response <- follow_redirects(remote$url, function(url) {
    result <- stream_to_file(url, partial, report)
    problem <<- result$problem
    result
  })
  if (response$status >= 500) return(paste("status", response$status))
  if (response$status == 416) {
    unlink(partial)
    return("the server cannot resume")
  }
  check_status(response$status, remote$label)
  if (is.null(problem) && isTRUE(file.size(partial) < remote$size)) "it ended early" else problem
}

# Makes one request for the bytes after those of `partial`, and returns the response.
stream_to_file <- function(url, partial, report) {
  handle <- make_handle(url)
  if (isTRUE(file.size(partial) > 0)) {
    curl::handle_setopt(handle, range = sprintf("%.0f-", file.size(partial)))
  }
  output <- problem <- NULL
  on.exit({
    curl::multi_cancel(handle)
    if (!is.null(output)) close(output)
  })
  write_bytes <- function(bytes, ...) {
    if (is.null(output)) {
      # A server that ignores the range sends the whole file, and other statuses send no file.
      mode <- c(`200` = "wb", `206` = "ab")[as.character(curl::handle_data(handle)$status_code)]
      if (is.na(mode) || length(bytes) == 0) return()
      output <<- file(partial, mode)
    }
    writeBin(bytes, output)
  }
  pool <- curl::new_pool()
  curl::multi_add(handle, fail = function(text) problem <<- text, data = write_bytes, pool = pool)
  while (curl::multi_run(timeout = 0.2, pool = pool)$pending > 0) report(file.size(partial))
  c(curl::handle_data(handle), list(problem = problem))
}

# A function that shows how many bytes have arrived, and ends the line when it is given NULL.
make_download_reporter <- function(size) {
  last <- NULL
  pause <- if (interactive()) 0.2 else 5
  function(done) {
    now <- proc.time()[["elapsed"]]
    if (is.null(done)) {
      if (!is.null(last)) message("\r", strrep(" ", 30), "\r", appendLF = FALSE)
    } else if (is.null(last) || now - last >= pause) {
      last <<- now
      total <- if (!is.na(size)) sprintf(" of %.1f", size / 1e6)
      message("\r  ", sprintf("%.1f", done / 1e6), total, " MB", appendLF = FALSE)
    }
  }
}

# The hub's ETag is the SHA-256 of a large file, and Git's SHA-1 of a small one, which covers a
# header too. Some mirrors give the plain SHA-1, or a tag that is no checksum.
is_intact <- function(path, remote) {
  size <- file.size(path)
  if (!is.na(remote$size) && size != remote$size) return(FALSE)
  if (grepl("^[0-9a-f]{64}$", remote$etag)) {
    return(remote$etag == digest::digest(file = path, algo = "sha256"))
  }
  if (!grepl("^[0-9a-f]{40}$", remote$etag)) return(TRUE)
  remote$etag == digest::digest(file = path, algo = "sha1") || remote$etag == digest::digest(
    c(charToRaw(sprintf("blob %.0f", size)), as.raw(0), readBin(path, "raw", size)), "sha1",
    serialize = FALSE
  )
}
