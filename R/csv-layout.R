# Finds the table in a CSV file from its first lines. data.table::fread() can guess all this, but it
# passes over lines that do not fit its guess, and may take a row of data for a header. Here every
# line is data, the header or a title, and a line that could be two of those is an error.

# The spellings that fread() reads as values.
logical_cells <- c("TRUE", "FALSE", "True", "False", "true", "false")
number_pattern <- "^[-+]?((\\d+[.,]?\\d*|[.,]\\d+)(e[-+]?\\d+)?|inf|infinity|nan)$"

matches <- function(pattern, text) {
  grepl(pattern, text, ignore.case = TRUE, perl = TRUE, useBytes = TRUE)
}

replaced <- function(pattern, by, text) gsub(pattern, by, text, perl = TRUE, useBytes = TRUE)

is_value <- function(cells, na = "NA") {
  cells %in% c("", na, logical_cells) | matches(number_pattern, cells)
}

# Where titles and headers are least likely to be.
later_half <- function(x) x[seq_along(x) > length(x) %/% 2]

guess_separator <- function(records, dec) {
  bare <- replaced("^\\s+|\\s+$", "", replaced(quoted_pattern, "q", records))
  bare <- later_half(bare)
  has_tabs <- grepl("\t", later_half(records), fixed = TRUE, useBytes = TRUE)
  if (mean(has_tabs) >= 0.5 && !any(matches("[,;|]\t|[;|]", bare))) return("\t")
  for (sep in setdiff(c(";", "|", ","), dec)) {
    if (mean(grepl(sep, bare, fixed = TRUE, useBytes = TRUE)) >= 0.5) return(sep)
  }
  if (mean(matches("[0-9] +\\S|\\S +[-0-9]", bare)) >= 0.5) " " else setdiff(c(",", ";"), dec)[1]
}

# NULL if no cell has one.
guess_decimal_mark <- function(cells, sep) {
  marked <- cells[matches("[.,]", cells) & matches(number_pattern, cells)]
  if (length(marked) == 0) return(NULL)
  mark <- replaced("[^.,]", "", marked[1])
  is_usual <- (mark == ",") == (sep == ";")
  if (!is_usual && all(matches("^[-+]?[1-9]\\d{0,2}[.,]\\d{3}$", marked))) {
    abort(
      "file", "In \"", marked[1], "\", the \"", mark, "\" could be a decimal mark or set off ",
      "thousands.\nGive `dec = \"", mark, "\"` for the first; for the second, save plain numbers."
    )
  }
  mark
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

# `sample` holds the first records: as `raw` cells, as unquoted `rows`, and their `lines`.

# The first record that can only be data or a header of numbers, and the columns that hold values
# from there on. It has the usual width, a value, and no text above a value of a later record.
find_values <- function(rows, na) {
  widths <- lengths(rows)
  is_filled <- lapply(rows, function(cells) nzchar(cells) & is_value(cells, na))
  counted <- rev(widths[vapply(is_filled, any, NA)])
  if (length(counted) == 0) {
    return(list(start = length(rows) + 1, holds_values = logical(widths[1])))
  }
  width <- counted[which.max(tabulate(match(counted, counted)))]
  usual <- which(widths == width)
  has_value <- matrix(unlist(is_filled[usual]), width)
  has_text <- matrix(nzchar(unlist(rows[usual])), width) & !has_value
  # A column with more text than values holds labels, some of which look like numbers.
  from_here <- function(has) {
    matrix(apply(has, 1, function(row) rev(cumsum(rev(row)))), width, byrow = TRUE)
  }
  holds_values <- from_here(has_value) >= pmax(from_here(has_text), 1)
  first <- which(colSums(has_value) > 0 & colSums(has_text & holds_values) == 0)[1]
  list(start = usual[first], holds_values = holds_values[, first])
}

value_cells <- function(cells, sample) {
  if (length(cells) == length(sample$holds_values)) cells[sample$holds_values] else cells
}

# Whether the first column of these rows names them.
has_row_names <- function(raw, from) {
  first <- vapply(raw, `[`, "", 1)
  identical(first, as.character(seq_along(first) + from - 1)) ||
    all(startsWith(first, '"') | !is_value(first))
}

# Whether a row of values is a header all the same: it alone is quoted, or it has an empty corner
# above row names, as pandas writes.
is_numbered_header <- function(raw, below) {
  if (length(below) == 0 || length(raw) != length(below[[1]])) return(FALSE)
  is_bare <- function(cells) nzchar(cells) & !startsWith(cells, '"')
  if (all(startsWith(raw, '"')) && any(is_bare(below[[1]]) & is_value(below[[1]]))) return(TRUE)
  names <- vapply(below, `[`, "", 1)
  is_counted <- identical(raw[-1], as.character(seq_along(raw[-1]) - 1))
  numbers <- if (all(matches("^\\d+$", raw[-1]))) as.double(raw[-1])
  raw[1] == "" && (length(below) > 1 || is_counted) && (
    identical(names, as.character(seq_along(names) - 1)) ||
      all(!is_value(names)) && length(numbers) > 1 && all(diff(numbers) > 0)
  )
}

ask_for_header <- function(sample, place, could_be) {
  abort(
    "file", "Line ", sample$lines[place], " could be ", could_be, ", or a row of data.\n",
    "Give `header = TRUE` or `header = FALSE`, or `skip` to leave it out."
  )
}

# A header of years or of column numbers passes for data. Beside a column of labels, or under an
# empty corner, it is the likelier reading, unless other rows look the same.
check_not_numbered <- function(sample, start) {
  rows <- sample$rows[seq_along(sample$rows) >= start]
  rows <- Filter(function(cells) any(nzchar(cells)), rows)
  if (length(rows) == 1) return()
  has_corner <- rows[[1]][1] == "" && all(nzchar(c(rows[[1]][-1], vapply(rows[-1], `[`, "", 1))))
  cells <- lapply(rows, value_cells, sample)
  are_years <- vapply(cells, function(x) all(matches("^(1[89]|20)\\d\\d$", x)), NA)
  from <- match(cells[[1]][1], 0:1) - 1
  is_counted <- identical(cells[[1]], as.character(seq_along(cells[[1]]) - 1 + from)) &&
    length(cells[[1]]) > 1 && any(matches("[.,]", unlist(cells)))
  has_labels <- !all(is_value(unlist(rows)) | !rep_len(!sample$holds_values, length(unlist(rows))))
  if (has_corner || has_labels && (identical(which(are_years), 1L) || is_counted)) {
    ask_for_header(sample, start, "a header of years or numbers")
  }
}

# Whether a record has the table's width and no cell in the columns of values.
is_row_of_gaps <- function(cells, sample) {
  any(sample$holds_values) && length(cells) == length(sample$holds_values) &&
    !any(nzchar(value_cells(cells, sample)))
}

# The place of the header among the records before `start`, or 0. It is the first of those that name
# the most columns, so that no later line is passed over.
find_header <- function(sample, start, sep) {
  above <- sample$rows[seq_len(start - 1)]
  filled <- vapply(above, function(cells) sum(nzchar(cells)), 0)
  if (start > length(sample$rows)) return(if (any(filled > 0)) which.max(filled) else 0)
  width <- length(sample$rows[[start]])
  below <- sample$raw[seq_along(sample$raw) >= start]
  filled[vapply(above, is_row_of_gaps, NA, sample)] <- 0
  fits <- lengths(above) == width & filled >= max(min(width - 1, 2), width / 2) |
    lengths(above) == width - 1 & filled == width - 1 & startsWith(below[[1]][1], '"')
  named <- vapply(above, function(cells) sum(nzchar(utils::tail(cells, max(width - 1, 1)))), 0)
  if (any(fits)) return(which.max(ifelse(fits, named, -1)))
  # One of another width is refused later, unless a separator ends each row or row names begin it.
  last <- max(which(filled > 0), 0)
  is_header <- last > 0 && filled[last] > 1 && !any(has_values(above[last])) &&
    (sep != " " || length(above[[last]]) == width - 1 && has_row_names(below, 1))
  if (is_header) last else 0
}

has_values <- function(rows) {
  vapply(rows, function(cells) {
    any(nzchar(cells) & (is_value(cells) | matches(near_number_pattern, cells)))
  }, NA)
}

# The header, or 0, and the first row of data, as places among the records.
find_table <- function(sample, start, sep, header) {
  place <- find_header(sample, start, sep)
  above <- sample$rows[seq_len(if (place > 0) place - 1 else start - 1)]
  # Above a header of text stand only titles. Elsewhere, a line with a number is no title.
  is_titled <- place > 0 && !isFALSE(header) && !has_values(sample$rows[place])
  first <- c(if (!is_titled) which(has_values(above)), place[place > 0], start)[1]
  if (first > length(sample$rows)) return(c(0, first))
  if (is.na(header)) {
    header <- first == place ||
      first == start && is_numbered_header(sample$raw[[start]], sample$raw[-seq_len(start)])
    if (!header && first == start) check_not_numbered(sample, start)
  }
  if (header) return(c(first, first + 1))
  # Rows without values are data too, unless they set off a title.
  titles <- which(!vapply(sample$rows[seq_len(first - 1)], is_row_of_gaps, NA, sample))
  is_empty <- vapply(sample$rows, function(cells) !any(nzchar(cells)), NA)
  c(0, if (length(titles) == 0) 1 else which(!is_empty & seq_along(is_empty) > max(titles))[1])
}

# Such as "<0.1", "$5", a number with a Unicode minus, "n/a" or "#DIV/0!".
near_number_pattern <- paste0(
  "^([-+<>~$(]|\\xE2\\x88\\x92|\\xE2\\x82\\xAC|\\xC2\\xA3)? ?[.,]?\\d[\\d., ]*(d[-+]?\\d+)?[%)]?$",
  "|^n/a$|^#[A-Z/0]+[!?]$"
)

# A row of data with a slip in it would pass for a header.
check_header <- function(sample, place, na) {
  names <- sample$rows[[place]]
  is_bare <- nzchar(names) & !startsWith(sample$raw[[place]], '"')
  is_text <- !is_value(names, na)
  is_near <- is_bare & matches(near_number_pattern, names)
  if (any(is_text) && (any(is_bare & !is_text) || all(value_cells(is_near, sample)))) {
    column <- which(is_text)[which.max(c(sample$holds_values, logical(length(names)))[is_text])]
    abort(
      "file", "Row 1 (line ", sample$lines[place], ") looks like data, but has the text \"",
      shown(names[column]), "\" in column ", column, ".\nIf it is the header, give `header = TRUE`."
    )
  }
}

shown <- function(cell) strtrim(encodeString(iconv(cell, "UTF-8", "UTF-8", sub = "byte")), 40)

# One column with decimal commas, or with thousands set off, looks like several without.
check_not_one_column <- function(above, below, sep) {
  pattern <- "^[-+]?(\\d+|\\d{1,3}([ .,]\\d{3})+)([.,]\\d+(e[-+]?\\d+)?)?$"
  if (count_cells(above, sep) == 1 && any(count_cells(below, sep) > 1) &&
    all(matches(pattern, below))) {
    abort(
      "file", "The lines under \"", shown(unquoted(above)), "\" could be several columns, or one ",
      "with decimal commas or thousands.\nGive `sep = \"", sep, "\"` for the first, or ",
      "`dec = \",\"` for decimal commas."
    )
  }
}

# A name for each of the columns of `raw`, the rows below the header.
column_names <- function(names, raw, line) {
  width <- if (length(raw) > 0) length(raw[[1]]) else length(names)
  if (length(names) == width - 1) {
    # A separator may end each row; and write.table() gives row names no cell in the header.
    is_ended <- all(vapply(raw, function(cells) cells[length(cells)] == "", NA))
    if (is_ended || has_row_names(raw, 1)) names <- append(names, "", is_ended * width)
  }
  if (length(names) != width) {
    abort(
      "file", "Row 1 (line ", line, ") ends at column ", width, ", but the header has ",
      length(names), " columns.\nMend that line. If the header is a title, give `skip`."
    )
  }
  Encoding(names) <- ifelse(validUTF8(names), "UTF-8", "latin1")
  names
}

take_sample <- function(records, sep, na) {
  # Enough of them to get past the titles, however wide the table is.
  count <- min(sum(cumsum(nchar(records, "bytes")) < 16384) + 4, length(records))
  raw <- unname(split_cells(records[seq_len(count)], sep))
  rows <- unname(split(unquoted(unlist(raw)), rep(seq_len(count), lengths(raw))))
  lines <- as.double(names(records))
  c(list(raw = raw, rows = rows, lines = lines), find_values(rows, na))
}

# `records` are the first ones of the file that are not blank.
find_layout <- function(records, sep, dec, header, na) {
  # Excel can be told the separator this way.
  if (length(records) > 1 && matches("^sep=[,;|\t]$", records[1])) {
    return(find_layout(records[-1], sep %||% substring(records[[1]], 5), dec, header, na))
  }
  is_guess <- is.null(sep)
  sep <- sep %||% guess_separator(records, dec)
  records <- records[!is_blank(records, sep)]
  sample <- take_sample(records, sep, na)
  start <- sample$start
  if (is_guess && start > 1 && start <= length(sample$rows)) {
    check_not_one_column(records[start - 1], records[-seq_len(start - 1)], sep)
  }
  places <- find_table(sample, start, sep, header)
  if (is.na(header) && places[1] %in% seq_len(start - 1) && start <= length(records)) {
    check_header(sample, places[1], na)
  }
  describe_table(records, sample, places, sep, dec, na)
}

describe_table <- function(records, sample, places, sep, dec, na) {
  is_data <- seq_along(sample$rows) >= places[2]
  first_line <- sample$lines[places[2]]
  names <- if (places[1] > 0) {
    column_names(sample$rows[[places[1]]], sample$raw[is_data], first_line)
  }
  check_widths(records[seq_along(records) >= places[2]], sep)
  width <- length(names %||% unlist(sample$rows[is_data][1]))
  if (width == 0) abort("file", "The file has only empty cells.")
  # Under the header of a single column, a blank line may be a missing value.
  if (width == 1 && places[1] > 0) {
    first_line <- sample$lines[places[1]] + nchar(replaced("[^\n]+", "", records[places[1]])) + 1
  }
  cells <- matrix(as.character(unlist(sample$rows[is_data])), width)
  is_na <- matrix(cells %in% c("", na), width)
  list(
    sep = sep, dec = dec %||% guess_decimal_mark(cells, sep), names = names, width = width,
    first_line = first_line, checked_rows = length(records) - places[2] + 1,
    starts_blank = isTRUE(first_line < sample$lines[places[2]]),
    is_numeric = rowSums(!matches(number_pattern, cells) & !is_na) == 0,
    ends_in_separator = all(cells[width, ] == "")
  )
}
