# From the columns of a CSV file to a tensor whose dtype holds them.

natural_dtype <- function(columns) {
  is_real <- function(x) if (is.object(x)) any(is_missing(x)) else is.double(x) || anyNA(x)
  if (!is.null(Find(is_real, columns))) return(tch_get_default_dtype())
  if (any(vapply(columns, is.object, NA))) return("int64")
  if (all(vapply(columns, is.logical, NA))) "bool" else "int32"
}

column_rows <- function(column, rows) {
  if (is_tensor(column)) return(column[rows])
  structure(unclass(column)[rows], class = oldClass(column))
}

# Gives a column of whole doubles as an int64 tensor, and NULL for any other. Whole numbers come as
# doubles if they end in ".0", as pandas writes them beside gaps, or if they were read as text.
hidden_integers <- function(csv, column, position) {
  cells <- csv$cells[, position]
  is_whole <- is.double(column) && !is.object(column) &&
    all(cells %in% c("", csv$na) | matches_pattern("^[-+]?\\d+([.,]0)?$", cells)) &&
    all(column == trunc(column), na.rm = TRUE)
  if (!is_whole) return(NULL)
  # From 2^53 on, the double may be rounded already. Such a number is clamped to 2^53 - 1, which is
  # odd, so that no narrower float can hold it.
  tch_nan_to_num(tensor(column, "float64"), 0, 0, 0)$clamp(1 - 2^53, 2^53 - 1)$long()
}

# The first row at which `convert()` fails for a column, or NA. The engine's own rule decides.
first_refused_row <- function(column, convert) {
  passes <- function(count) {
    part <- column_rows(column, seq_len(count))
    is_tensor(tryCatch(convert(part), ctensor_error_value = identity))
  }
  passed <- 0
  if (is.null(column) || passes(refused <- length(column))) return(NA_real_)
  while (refused - passed > 1) {
    if (passes(middle <- (passed + refused) %/% 2)) passed <- middle else refused <- middle
  }
  refused
}

as_matrix_tensor <- function(csv, columns, dtype, skips) {
  empty <- empty_rows(csv, columns, skips)
  rows <- seq_along(columns[[1]])
  if (length(empty) > 0) rows <- rows[-empty]
  columns <- lapply(columns, function(x) {
    if (!is.null(attr(x, "cells"))) return(exact_integers(x[rows], attr(x, "cells")[rows]))
    if (length(empty) > 0) column_rows(x, rows) else x
  })
  positions <- as.integer(names(columns))
  is_implied <- is.null(dtype)
  dtype <- dtype %||% natural_dtype(columns)
  convert <- function(column) .Call(C_from_columns, list(column), dtype, is_implied)
  cure <- "Mend it, or give another `dtype`."
  if (is_implied) cure <- paste0('Give `dtype = "float64"`, or "', dtype, '" to accept the loss.')
  check_cells <- function(checked) {
    for (i in seq_along(checked)) {
      if (is.na(row <- rows[first_refused_row(checked[[i]], convert)])) next
      cell <- strip_quotes(split_cells(data_records(csv)[row], csv$sep)[[1]][positions[i]])
      problem <- paste0("which ", dtype, " cannot hold.\n", cure)
      refuse_cell(csv, row, positions[i], if (cell == "") "NA" else format_cell(cell), problem)
    }
  }
  if (is_implied) check_cells(Map(hidden_integers, list(csv), columns, positions))
  tryCatch(.Call(C_from_columns, columns, dtype, is_implied), ctensor_error_value = function(e) {
    check_cells(columns)
    stop(e)
  })
}
