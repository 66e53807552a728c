# The lines of a CSV file, whatever it came as.

# The path of a plain text file with the lines of `file`. That is the file itself or, where
# `fread()` cannot take that, one of the temporary files `copies`.
plain_text_file <- function(file, copies) {
  if (inherits(file, "connection")) {
    # A compressed file is unpacked first as a check, since R would read one that is cut short
    # without a word.
    about <- as_file_errors(summary(file))
    is_checked <- about$class %in% c("file", names(compression_marks))
    if (is_checked && utils::file_test("-f", about$description)) {
      unpack_file(existing_path(about$description), copies[1])
    }
    return(copy_lines(file, copies[1]))
  }
  path <- unpack_file(existing_path(file), copies[1])
  is_ready <- !.Call(C_is_special_file, path) && is_plain_text(read_bytes(path, 65536))
  if (is_ready) path else copy_lines(file(path, raw = TRUE), copies[2])
}

copy_lines <- function(connection, copy) {
  use_connection(connection, "r", function(from) {
    with_connection(file(copy, "wb"), function(to) {
      while (length(lines <- readLines(from, 1e4, warn = FALSE, skipNul = TRUE)) > 0) {
        writeLines(lines, to, useBytes = TRUE)
      }
    })
  })
  copy
}

# Whether `fread()` can take a file that starts with these bytes. It cannot where a line ends in a
# lone carriage return, since it then counts lines differently from R. A binary file is an error.
is_plain_text <- function(bytes) {
  if (length(grepRaw(as.raw(0), bytes, fixed = TRUE)) > 0) {
    abort(
      "file", "The file is not plain text. Save a spreadsheet as CSV; for a .zip, give `unz()`; ",
      "and for UTF-16, `file(path, encoding = \"UTF-16\")`."
    )
  }
  !matches_pattern("\r[^\n]", rawToChar(bytes))
}

read_records <- function(path, skip, count = -1) {
  lines <- with_connection(file(path, "r"), function(connection) {
    # readLines() sets aside room for as many lines as it is asked for.
    count <- if (count < 0) -1 else min(skip + count, file.size(path))
    readLines(connection, count, warn = FALSE, skipNul = TRUE)
  })
  if (length(lines) > 0) lines[1] <- replace_pattern("^\\xEF\\xBB\\xBF", "", lines[1])
  as_records(lines[seq_along(lines) > skip], skip + 1)
}

is_blank <- function(lines, sep = ",") !matches_pattern(if (sep == "\t") "[^ ]" else "\\S", lines)

quoted_pattern <- '"[^"]*"'

# Joins lines where a quoted cell holds a line break. Each record is named by its first line.
as_records <- function(lines, first = 1) {
  names(lines) <- seq_along(lines) + first - 1
  quoted <- which(matches_pattern('"', lines))
  is_odd <- nchar(replace_pattern('[^"]+', "", lines[quoted])) %% 2 == 1
  odd <- quoted[is_odd]
  is_kept <- rep(TRUE, length(lines))
  while (length(odd) > 1) {
    opens_cell <- matches_pattern('(^|[,;|\t ])"([^"]|"")*+$', lines[odd[1]])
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
  if (sep == " ") records <- replace_pattern("^\\s+|\\s+$", "", records)
  records <- replace_pattern("\037", "?", records)
  divider <- if (sep == " ") " +" else paste0(" *\\Q", sep, "\\E *")
  marked <- replace_pattern(paste0(quoted_pattern, "(*SKIP)(*F)|", divider), "\037", records)
  strsplit(
    paste0(replace_pattern("^ +| +$", "", marked), "\037"), "\037", fixed = TRUE, useBytes = TRUE
  )
}

count_cells <- function(records, sep) {
  bare <- replace_pattern(quoted_pattern, "q", records)
  if (sep == " ") bare <- replace_pattern(" +", " ", replace_pattern("^\\s+|\\s+$", "", bare))
  without <- gsub(sep, "", bare, fixed = TRUE, useBytes = TRUE)
  nchar(bare, "bytes") - nchar(without, "bytes") + 1
}

strip_quotes <- function(cells) {
  replace_pattern('""', '"', replace_pattern('(?s)^"\\s*(.*?)\\s*"$', "\\1", cells))
}

# Fails for the first record whose number of cells is not that of the first.
check_widths <- function(records, sep) {
  widths <- count_cells(records, sep)
  for (row in utils::head(which(widths != widths[1]), 1)) {
    abort(
      "file", "Row ", count_text(row), " (line ", names(records)[row], ") ends at column ",
      widths[row], ", but row 1 (line ", names(records)[1], ") has ", widths[1], " columns.\n",
      "Mend or remove that line.", if (row == 2) " If row 1 is a title, give `skip`."
    )
  }
}
