# Finds the table in a CSV file from its first lines. data.table::fread() can guess all this, but it
# passes over lines that do not fit its guess, and may take a row of data for a header.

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
      "Mend or remove that line. If row 1 is a title, give `skip`."
    )
  }
}

# The place of the first record that has values wherever later records have them.
first_data_row <- function(rows, na) {
  later <- later_half(rows)
  widths <- lengths(later)
  width <- widths[which.max(tabulate(match(widths, widths)))]
  holds_values <- rowMeans(matrix(is_value(unlist(later[widths == width]), na), width)) >= 0.5
  if (!any(holds_values)) return(min(2, length(rows) + 1))
  Position(nomatch = length(rows) + 1, x = rows, function(cells) {
    if (length(cells) == width) cells <- cells[holds_values]
    any(nzchar(cells)) && all(is_value(cells, na))
  })
}

# Whether a row of values is a header all the same: it is quoted and the next is not, or it is the
# 0, 1, 2 that pandas gives to unnamed columns, above an index.
is_numbered_header <- function(raw, following) {
  is_quoted <- function(cells) startsWith(cells[nzchar(cells)], '"')
  is_pandas <- identical(raw, c("", seq_along(raw[-1]) - 1)) && identical(following[1], "0")
  length(raw) == length(following) &&
    (is_pandas || (all(is_quoted(raw)) && !all(is_quoted(following))))
}

# write.table() gives its column of row names no cell in the header.
has_short_header <- function(header, raw) {
  first <- vapply(raw, `[`, "", 1)
  is_counted <- identical(first, as.character(seq_along(first))) && length(header) > 1
  length(header) == length(raw[[1]]) - 1 &&
    (is_counted || all(startsWith(first, '"') | !is_value(first)))
}

# The place of the header among the records before `start`, or 0; or minus that of a record with
# numbers that is neither title nor header. `lines` are their line numbers.
find_header <- function(rows, raw, start, lines, sep) {
  above <- seq_len(start - 1)
  filled <- vapply(rows[above], function(cells) sum(nzchar(cells)), 0)
  if (start > length(rows)) return(max(which(filled > 0), 0))
  width <- length(rows[[start]])
  fits <- lengths(rows[above]) == width & filled >= max(min(width - 1, 2), width / 2)
  if (any(fits)) {
    # Of adjacent lines the first, so that text in the rows below it is reported.
    place <- max(which(fits))
    while (place > 1 && fits[place - 1] && lines[place] - lines[place - 1] == 1) place <- place - 1
    return(place)
  }
  last <- max(which(filled > 0), 0)
  if (last == 0 || has_short_header(rows[[last]], raw[start:length(raw)])) return(last)
  if (any(is_value(rows[[last]]) & nzchar(rows[[last]]))) return(-last)
  if (filled[last] > 1 && sep != " ") last else 0
}

# The header and the first row of data, as places among the records. Either may lie outside them.
find_table <- function(rows, raw, lines, sep, header, na) {
  start <- first_data_row(rows, na)
  place <- find_header(rows, raw, start, lines, sep)
  if (place < 0) return(if (isTRUE(header)) c(-place, 1 - place) else c(0, -place))
  if (isFALSE(header)) return(c(0, if (place > 0) place else start))
  if (place > 0) return(c(place, place + 1))
  is_header <- isTRUE(header) ||
    (start < length(raw) && is_numbered_header(raw[[start]], raw[[start + 1]]))
  if (is_header) c(start, start + 1) else c(0, start)
}

# A row of data with a slip in it would pass for a header.
check_header <- function(names, below, line, na) {
  is_number <- is_value(names, na) & nzchar(names) & !startsWith(attr(names, "raw"), '"')
  is_text <- !is_value(names, na) & is_value(below, na)
  if (any(is_number) && any(!is_value(names, na))) {
    column <- c(which(is_text), which(!is_value(names, na)))[1]
    abort(
      "file", "Row 1 (line ", line, ") has numbers, but the text \"", shown(names[column]),
      "\" in column ", column, ".\nIf it is the header, give `header = TRUE`."
    )
  }
}

shown <- function(cell) strtrim(encodeString(iconv(cell, "UTF-8", "UTF-8", sub = "byte")), 40)

# One column with decimal commas looks like two without.
check_not_one_column <- function(records, start, sep, given) {
  is_split <- all(matches("^[-+]?\\d+(,\\d+(e[-+]?\\d+)?)?$", records[-seq_len(start - 1)]))
  if (!given && sep == "," && start > 1 && is_split && count_cells(records[start - 1], ",") == 1 &&
    any(count_cells(records[-seq_len(start - 1)], ",") == 2)) {
    abort(
      "file", "The lines under \"", shown(records[start - 1]), "\" could be two columns, or one ",
      "with decimal commas.\nGive `sep = \",\"` for the first, or `dec = \",\"` for the second."
    )
  }
}

# `records` are the first ones of the file that are not blank.
find_layout <- function(records, sep, dec, header, na) {
  is_given <- !is.null(sep) || !is.null(dec)
  sep <- sep %||% guess_separator(records, dec)
  records <- records[!is_blank(records, sep)]
  # Enough of them to get past the titles, however wide the table is.
  sampled <- seq_len(min(sum(cumsum(nchar(records, "bytes")) < 16384) + 4, length(records)))
  raw <- split_cells(records[sampled], sep)
  rows <- unname(split(unquoted(unlist(raw)), rep(sampled, lengths(raw))))
  lines <- as.double(names(records))
  places <- find_table(rows, raw, lines, sep, header, na)
  start <- places[2]
  check_not_one_column(records, start, sep, is_given)
  data <- rows[sampled >= start]
  width <- length(c(data, rows[places[1]])[1][[1]])
  names <- if (places[1] > 0) {
    structure(rows[[places[1]]], raw = raw[[places[1]]])
  }
  if (is.na(header) && length(names) == width && length(data) > 0 && start > 1 &&
    !all(is_value(names, na))) {
    check_header(names, data[[1]], lines[places[1]], na)
  }
  if (!length(names) %in% c(0, width) && !has_short_header(names, raw[sampled >= start])) {
    abort(
      "file", "Row 1 (line ", lines[start], ") ends at column ", width, ", but the header has ",
      length(names), " columns.\nMend that line. If the header is a title, give `skip`."
    )
  }
  check_widths(records[seq_along(records) >= start], sep)
  names <- as.vector(if (length(names) > 0) c(character(width - length(names)), names))
  if (length(names) > 0) Encoding(names) <- ifelse(validUTF8(names), "UTF-8", "latin1")
  cells <- matrix(as.character(unlist(data)), width)
  is_na <- matrix(cells %in% c("", na), width)
  list(
    sep = sep, dec = dec %||% guess_decimal_mark(cells, sep), names = names, width = width,
    first_line = lines[start], checked_rows = length(records) - start + 1,
    is_numeric = rowSums(!matches(number_pattern, cells) & !is_na) == 0,
    ends_in_separator = all(cells[width, ] == "")
  )
}
