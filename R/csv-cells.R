# The cells of a CSV file whose layout is known, from fread() to columns of numbers.

# The spellings that fread() reads as values.
logical_cells <- c("TRUE", "FALSE", "True", "False", "true", "false")
number_pattern <- "^[-+]?((\\d+[.,]?\\d*|[.,]\\d+)(e[-+]?\\d+)?|inf|infinity|nan)$"

is_value <- function(cells, na = "NA") {
  cells %in% c("", na, logical_cells) | matches_pattern(number_pattern, cells)
}

# Cells that were probably meant as numbers or gaps, such as "<0.1", "$5", a number with a Unicode
# minus, "n/a", "-" or "#DIV/0!".
near_number_pattern <- paste0(
  "^([-+<>~$(]|\\xE2\\x88\\x92|\\xE2\\x82\\xAC|\\xC2\\xA3)? ?[.,]?\\d[\\d., ]*(d[-+]?\\d+)?[%)]?$",
  "|^(n/a|null|none|[-?.])$|^#[A-Z/0]+[!?]$"
)

format_cell <- function(cell) strtrim(encodeString(iconv(cell, "UTF-8", "UTF-8", sub = "byte")), 40)

# The decimal mark of the numbers among `cells`, or NULL if none has one.
guess_decimal_mark <- function(cells, sep) {
  marked <- cells[matches_pattern("[.,]", cells) & matches_pattern(number_pattern, cells)]
  if (length(marked) == 0) return(NULL)
  mark <- replace_pattern("[^.,]", "", marked[1])
  is_usual <- (mark == ",") == (sep == ";")
  if (!is_usual && all(matches_pattern("^[-+]?[1-9]\\d{0,2}[.,]\\d{3}$", marked))) {
    abort(
      "file", "In \"", marked[1], "\", the \"", mark, "\" could be a decimal mark or set off ",
      "thousands.\nGive `dec = \"", mark, "\"` for the first; for the second, save plain numbers."
    )
  }
  mark
}

# Calls `fread()`. The `table` of the result is a data frame or an error, and `warned` says whether
# there was a warning.
try_fread <- function(csv, path, skip, columns, classes) {
  warned <- FALSE
  dec <- setdiff(c(csv$dec %||% if (csv$sep == ";") ",", ".", ","), csv$sep)[1]
  table <- tryCatch(error = identity, withCallingHandlers(
    data.table::fread(
      file = path, sep = csv$sep, dec = dec, skip = skip, header = FALSE,
      select = if (length(columns) < csv$width) columns, colClasses = classes,
      na.strings = unique(c(csv$na, "")), blank.lines.skip = csv$width > 1, fill = FALSE,
      integer64 = "integer64", logical01 = FALSE, keepLeadingZeros = FALSE, data.table = FALSE,
      nThread = tch_get_num_threads(), showProgress = shows_progress(), verbose = FALSE
    ),
    warning = function(warning) {
      warned <<- TRUE
      invokeRestart("muffleWarning")
    }
  ))
  list(table = table, warned = warned)
}

# Reads the `columns` as a list. Wherever `fread()` may have left rows out, the rows of the file are
# counted to make sure.
fread_columns <- function(csv, columns, classes) {
  wanted <- sort(unique(columns))
  read <- try_fread(csv, csv$path, csv$first_line - 1, wanted, classes)
  is_table <- function(x) is.data.frame(x) && length(x) == length(wanted)
  # `fread()` looks through 100 rows for a better place to start, and may take a line of spaces for
  # one.
  if (read$warned || !csv$has_even_start || csv$starts_blank || !is_table(read$table)) {
    check_widths(records <- data_records(csv), csv$sep)
    is_whole <- function(x) is_table(x) && nrow(x) %in% last_filled(csv, records):length(records)
    # Lines of spaces and line breaks in quotes can stop `fread()` too, and it skips blank lines at
    # the start. So it then gets a copy without those.
    if (csv$starts_blank || !is_whole(read$table)) {
      lines <- replace(replace_pattern("\n", " ", records), is_blank(records, csv$sep), '""')
      copy <- tempfile()
      on.exit(unlink(copy))
      with_connection(file(copy, "wb"), function(to) writeLines(lines, to, useBytes = TRUE))
      read <- try_fread(csv, copy, 0, wanted, classes)
    }
    if (!is_whole(read$table)) {
      cause <- if (is.data.frame(read$table)) "Check its quotes." else conditionMessage(read$table)
      abort("file", "Not all ", count_text(length(records)), " rows could be read. ", cause)
    }
  }
  unname(unclass(read$table)[match(columns, wanted)])
}

last_filled <- function(csv, records) max(which(!is_blank(records, csv$sep)), 0)

refuse_cell <- function(csv, row, column, cell, problem) {
  name <- c(csv$names, character(csv$width))[column]
  abort(
    "file", "Row ", count_text(row), " (line ", names(data_records(csv))[row], "), column ", column,
    if (nzchar(name)) paste0(" (\"", format_cell(name), "\")"), " has ", cell, ", ", problem
  )
}

# Turns the cells of a column that was read as text into values. Where doubles cannot hold them
# exactly, the cells are kept as an attribute.
parse_cells <- function(csv, cells, column, dtype) {
  cells <- replace_pattern("^\\s+|\\s+$", "", cells)
  cells[cells %in% c("", csv$na)] <- NA
  if (all(cells %in% c(logical_cells, NA))) return(as.logical(cells))
  dec <- csv$dec %||% guess_decimal_mark(cells, csv$sep) %||% "."
  is_number <- matches_pattern(number_pattern, cells)
  has_other_mark <- is_number & matches_pattern(if (dec == ".") "," else "\\.", cells)
  for (row in utils::head(which(!is.na(cells) & !is_number | has_other_mark), 1)) {
    refuse_cell(csv, row, column, paste0('"', format_cell(cells[row]), '"'), paste0(
      "which is no number", if (has_other_mark[row]) paste0(" with the decimal mark \"", dec, "\""),
      ".\nMend it, name it in `na.strings`, or leave the column out with `drop` or `select`.",
      if (row <= 3) " If the table starts further down, give `skip`."
    ))
  }
  values <- as.double(chartr(",", ".", cells))
  structure(values, cells = if (has_lost_digits(values, dtype)) cells)
}

# Whether `values` are doubles that may have rounded integers which int64 holds. `fread()` reads a
# column as doubles if it has the lowest int64.
has_lost_digits <- function(values, dtype) {
  if (!is.double(values) || is.object(values)) return(FALSE)
  if (is.null(dtype)) {
    return(isTRUE(values[1] == trunc(values[1])) && min(values, Inf, na.rm = TRUE) == -2^63)
  }
  dtype == "int64" && any(abs(values) >= 2^53, na.rm = TRUE)
}

# An int64 tensor, or `values` if they are not all integers.
exact_integers <- function(values, cells) {
  digits <- replace_pattern("[.,]0*$", "", cells)
  digits <- ifelse(matches_pattern("^[-+]?\\d+$", digits), digits, sprintf("%.17g", values))
  tryCatch(
    .Call(C_parse_numbers, charToRaw(paste(digits, collapse = " ")), length(digits), "int64", NULL),
    ctensor_error_file = function(error) values
  )
}

# The chosen columns as numbers, named by their positions.
read_columns <- function(csv, dtype) {
  # For a float dtype, columns of numbers are read as doubles. As integers, -0 would lose its sign.
  is_other <- !csv$cells %in% c("", csv$na) & !matches_pattern(number_pattern, csv$cells)
  doubles <- setdiff(csv$columns, col(csv$cells)[is_other])
  wants_floats <- is_float_dtype(dtype %||% "bool") && length(doubles) > 0
  columns <- fread_columns(csv, csv$columns, if (wants_floats) list(double = doubles))
  # fread() takes Excel's errors, such as #DIV/0!, for missing values.
  delayedAssign("may_hide_errors", .Call(C_has_excel_error, csv$path, file.size(csv$path)))
  is_read <- vapply(columns, function(x) {
    (is.logical(x) || is.numeric(x)) && !has_lost_digits(x, dtype) &&
      !(is.double(x) && anyNA(unclass(x)) && may_hide_errors)
  }, NA)
  again <- csv$columns[!is_read]
  if (length(again) > 0) {
    cells <- fread_columns(csv, again, list(character = unique(again)))
    columns[!is_read] <- Map(parse_cells, list(csv), cells, again, list(dtype))
  }
  stats::setNames(columns, csv$columns)
}

# Whether each value is missing. That must work for an integer64 column without bit64, which need
# not be installed.
is_missing <- function(column) {
  if (is.object(column)) as.vector(tch_isnan(tensor(column, "float32"))) else is.na(column)
}

# Leaves out the columns with neither a name nor a value, which spreadsheets add.
without_void_columns <- function(csv, columns) {
  is_last <- csv$columns == csv$width & all(csv$cells[, csv$width] == "") &
    length(columns[[1]]) > 1
  is_void <- if (is.null(csv$names)) is_last else csv$names[csv$columns] == ""
  is_void[is_void] <- vapply(columns[is_void], function(x) all(is_missing(x)), NA)
  if (all(is_void)) return(columns)
  if (is.null(csv$names) && any(is_void)) {
    message("Column ", csv$width, " is empty, and is left out. `select` keeps it.")
  }
  columns[!is_void]
}

# The rows to leave out, among those that have only empty cells.
empty_rows <- function(csv, columns, skips) {
  rows <- seq_along(columns[[1]])
  for (column in columns) {
    if (!is.object(column) && !anyNA(column)) return(integer())
    rows <- rows[is_missing(column)[rows]]
  }
  if (length(rows) == 0) return(rows)
  records <- data_records(csv)
  is_empty <- !matches_pattern(paste0("[^\\s\"\\Q", csv$sep, "\\E]"), records)
  beyond <- rows[rows > last_filled(csv, records)]
  rows <- setdiff(rows[is_empty[rows]], beyond)
  # By default, empty rows at the end are dropped, since spreadsheets write those. Empty rows in
  # between more likely come from a data frame, and are kept.
  is_dropped <- if (is.na(skips)) rows > max(which(!is_empty), 0) else rep(skips, length(rows))
  for (i in which(!duplicated(is_dropped) & is.na(skips))) {
    message(
      "Row ", count_text(rows[i]), " (line ", names(records)[rows[i]], ") is empty, and is ",
      if (is_dropped[i]) "left out with those after it" else "read as NA", ". `blank.lines.skip = ",
      !is_dropped[i], "` ", if (is_dropped[i]) "keeps" else "leaves out", " such rows."
    )
  }
  c(rows[is_dropped], beyond)
}
