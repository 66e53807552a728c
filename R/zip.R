# Zip archives. R's unzip() is not used, because it checks neither checksums nor names, and searches
# the archive anew for each member.

pass_bytes <- function(from, to, count) {
  for (piece in diff(unique(c(seq(0, count, 2^22), count)))) {
    writeBin(readBin(from, "raw", piece), to)
  }
}

# Copies `count` bytes, after the first `skipped`, to an open connection.
copy_bytes <- function(path, to, count = file.size(path), skipped = 0) {
  with_connection(file(path, "rb", raw = TRUE), function(from) {
    seek(from, skipped)
    pass_bytes(from, to, count)
  })
}

# Compresses a file with gzip, since a gzip file has what a zip archive needs: after 10 bytes a
# deflated stream, and then its checksum.
deflate_file <- function(path, to, level) {
  with_connection(gzfile(to, "wb", compression = level), function(gz) copy_bytes(path, gz))
  list(path = to, skipped = 10, size = file.size(to) - 18, checksum = last_bytes(to, 8)[1:4])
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

# The little-endian number of `size` bytes that follows the first `after`.
number_in <- function(bytes, after, size) from_little_endian(bytes[after + seq_len(size)])

is_record <- function(bytes, kind, after = 0) {
  identical(bytes[after + 1:4], c(charToRaw("PK"), kind))
}

# The `count` of members, and the `size` and `start` of their directory; or NULL.
zip_extent <- function(path) {
  tail <- last_bytes(path, 2^16 + 42)
  at <- max(grepRaw("PK\5\6", tail, fixed = TRUE, all = TRUE), 0) - 1
  if (at < 0 || at + 22 > length(tail)) return(NULL)
  fields <- Map(number_in, list(tail), at + c(10, 12, 16), c(2, 4, 4))
  if (at >= 20 && is_record(tail, as.raw(6:7), at - 20)) {
    wide <- read_bytes(path, 56, min(number_in(tail, at - 12, 8), file.size(path)))
    fields <- lapply(c(32, 40, 48), number_in, bytes = wide, size = 8)
  }
  names(fields) <- c("count", "size", "start")
  if (fields$start + fields$size <= file.size(path) && 46 * fields$count <= fields$size) fields
}

# A size or offset that 32 bits do not hold is written as 2^32 - 1. Its true value is in the extra
# field that is marked 1, in the order of `numbers`. This gives `numbers` with the true values.
widened_fields <- function(numbers, extra) {
  while (length(extra) > 0 && number_in(extra, 0, 2) != 1) {
    extra <- extra[-seq_len(4 + number_in(extra, 2, 2))]
  }
  places <- which(numbers == 2^32 - 1)
  replace(numbers, places, vapply(8 * seq_along(places) - 4, number_in, 0, bytes = extra, size = 8))
}

# The `bytes` of the directory and its `start`, and for each member its name and the `places` of its
# record. NULL if it is damaged. The rest of a record is read only for a member that is wanted.
zip_directory <- function(path) {
  if (is.null(extent <- zip_extent(path))) return(NULL)
  bytes <- read_bytes(path, extent$size, extent$start)
  pair_at <- function(at) as.integer(bytes[at + 1]) + 256L * as.integer(bytes[at + 2])
  starts <- grepRaw("PK\1\2", bytes, fixed = TRUE, all = TRUE) - 1
  # A record has 46 bytes, and then its name, extra field and comment.
  ends <- starts + 46 + pair_at(starts + 28) + pair_at(starts + 30) + pair_at(starts + 32)
  # The four bytes that start a record can also occur inside one. So the true records are found by
  # going from the first to the one at its end, and so on.
  following <- match(ends, starts)
  chain <- rep(match(0, starts), extent$count)
  for (k in seq_along(chain)[-1]) chain[k] <- following[chain[k - 1]]
  if (anyNA(chain) || max(ends[chain], 0) != extent$size) return(NULL)
  places <- starts[chain]
  sizes <- pair_at(places + 28)
  text <- bytes[sequence(sizes, places + 47)]
  if (any(text == 0)) return(NULL)
  names <- readChar(c(text, as.raw(0)), sizes, useBytes = TRUE)
  list(bytes = bytes, start = extent$start, places = places, names = names)
}

# The `method` and `checksum` of a member, its `whole` and packed `size`, and the bytes to be
# `skipped` before it. NULL if it is damaged.
zip_member <- function(path, directory, k) {
  name <- charToRaw(directory$names[k])
  fixed <- directory$bytes[directory$places[k] + 1:46]
  extra <- directory$places[k] + 46 + length(name) + seq_len(number_in(fixed, 30, 2))
  numbers <- vapply(c(24, 20, 42), number_in, 0, bytes = fixed, size = 4)
  numbers <- widened_fields(numbers, directory$bytes[extra])
  if (sum(numbers[2:3]) > directory$start) return(NULL)
  header <- read_bytes(path, 30 + length(name), numbers[3])
  is_same <- number_in(header, 26, 2) == length(name) && identical(header[-(1:30)], name)
  if (!is_record(header, as.raw(3:4)) || !is_same) return(NULL)
  method <- number_in(fixed, 10, 2)
  is_encrypted <- number_in(fixed, 8, 2) %% 2 == 1
  list(
    method = method, is_readable = method %in% c(0, 8) && !is_encrypted, checksum = fixed[17:20],
    whole = numbers[1], size = numbers[2],
    skipped = numbers[3] + length(header) + number_in(header, 28, 2)
  )
}

# Writes a member to the file `to`, by way of the file `spare`. FALSE if it is damaged.
extract_member <- function(path, member, to, spare) {
  is_packed <- member$method == 8
  if (member$whole > member$size * if (is_packed) 1040 else 1) return(FALSE)
  with_connection(file(if (is_packed) spare else to, "wb", raw = TRUE), function(out) {
    if (is_packed) writeBin(as.raw(c(31, 139, 8, numeric(7))), out)
    copy_bytes(path, out, member$size, member$skipped)
    if (is_packed) writeBin(c(member$checksum, to_little_endian(member$whole %% 2^32, 4)), out)
  })
  if (is_packed) {
    with_connection(file(to, "wb", raw = TRUE), function(out) {
      with_connection(gzfile(spare, "rb"), function(from) pass_bytes(from, out, member$whole))
    })
  }
  identical(deflate_file(to, spare, 0)$checksum, member$checksum)
}
