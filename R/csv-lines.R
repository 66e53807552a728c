# The lines of a CSV file, whatever it came as.

# The path of the file itself or, where fread() cannot take that, of a copy of its lines.
plain_text_file <- function(file, copy) {
  if (inherits(file, "connection")) return(copy_lines(file, copy))
  path <- existing_path(file)
  if (.Call(C_is_special_file, path)) return(copy_lines(file(path, raw = TRUE), copy))
  kind <- with_connection(file(path, "r"), function(opened) summary(opened)$class)
  if (kind != "file") return(unpack_lines(path, baseenv()[[kind]], copy))
  if (is_plain_text(read_bytes(path, 65536))) path else copy_lines(file(path), copy)
}

copy_lines <- function(connection, copy, chosen = identity) {
  use_connection(connection, "r", function(from) {
    with_connection(file(copy, "wb"), function(to) {
      while (length(lines <- readLines(from, 1e4, warn = FALSE, skipNul = TRUE)) > 0) {
        writeLines(chosen(lines), to, useBytes = TRUE)
      }
    })
  })
  copy
}

# R reads an archive that is cut short without a word. So a second one with a mark in it is put
# behind it, which can be reached only if the first is whole.
unpack_lines <- function(path, archive, copy) {
  marked <- tempfile()
  on.exit(unlink(marked))
  as_file_errors(file.copy(path, marked, copy.mode = FALSE))
  with_connection(archive(marked, "ab"), function(to) writeLines(c("", marked), to))
  is_whole <- FALSE
  copy_lines(archive(marked), copy, function(lines) {
    is_whole <<- lines[length(lines)] == marked
    lines[seq_len(length(lines) - is_whole)]
  })
  if (!is_whole) abort("file", "The compressed file is cut short or damaged.")
  copy
}

# R and fread() count lines differently where one ends in a lone carriage return.
is_plain_text <- function(bytes) {
  if (length(grepRaw(as.raw(0), bytes, fixed = TRUE)) > 0) {
    abort(
      "file", "The file is not plain text. Save a spreadsheet as CSV; for a .zip, give `unz()`; ",
      "and for UTF-16, `file(path, encoding = \"UTF-16\")`."
    )
  }
  !matches("\r[^\n]", rawToChar(bytes))
}

read_records <- function(path, skip, count = -1) {
  lines <- with_connection(file(path, "r"), function(connection) {
    readLines(connection, if (count < 0) -1 else skip + count, warn = FALSE, skipNul = TRUE)
  })
  if (length(lines) > 0) lines[1] <- replaced("^\\xEF\\xBB\\xBF", "", lines[1])
  as_records(lines[seq_along(lines) > skip], skip + 1)
}

is_blank <- function(lines, sep = ",") !matches(if (sep == "\t") "[^ ]" else "\\S", lines)

quoted_pattern <- '"[^"]*"'

# Joins lines where a quoted cell holds a line break. Each record is named by its first line.
as_records <- function(lines, first = 1) {
  names(lines) <- seq_along(lines) + first - 1
  quoted <- which(matches('"', lines))
  is_odd <- nchar(replaced('[^"]+', "", lines[quoted])) %% 2 == 1
  odd <- quoted[is_odd]
  is_kept <- rep(TRUE, length(lines))
  while (length(odd) > 1) {
    opens_cell <- matches('(^|[,;|\t ])"([^"]|"")*+$', lines[odd[1]])
    if (opens_cell) {
      lines[odd[1]] <- paste(lines[odd[1]:odd[2]], collapse = "\n")
      is_kept[(odd[1] + 1):odd[2]] <- FALSE
    }
    odd <- odd[-seq_len(1 + opens_cell)]
  }
  lines[is_kept]
}

# The cells of each record, with their quotes.
split_cells <- function(records, sep) {
  if (sep == " ") records <- replaced("^\\s+|\\s+$", "", records)
  records <- replaced("\037", "?", records)
  divider <- if (sep == " ") " +" else paste0(" *\\Q", sep, "\\E *")
  marked <- replaced(paste0(quoted_pattern, "(*SKIP)(*F)|", divider), "\037", records)
  strsplit(paste0(replaced("^ +| +$", "", marked), "\037"), "\037", fixed = TRUE, useBytes = TRUE)
}

count_cells <- function(records, sep) {
  bare <- replaced(quoted_pattern, "q", records)
  if (sep == " ") bare <- replaced(" +", " ", replaced("^\\s+|\\s+$", "", bare))
  without <- gsub(sep, "", bare, fixed = TRUE, useBytes = TRUE)
  nchar(bare, "bytes") - nchar(without, "bytes") + 1
}

unquoted <- function(cells) replaced('""', '"', replaced('(?s)^"\\s*(.*?)\\s*"$', "\\1", cells))
