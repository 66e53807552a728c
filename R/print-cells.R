# The text of the values that print() shows together.

# A list of `text`, all of one width, and the `factor` that the values were divided by, if any.
format_cells <- function(x, style) {
  if (is_complex(x)) return(complex_cells(x, style))
  if (!is_float(x)) {
    text <- .Call(C_integer_text, x)
    return(list(text = formatC(text, width = max(nchar(sub("-", "", text))) + 1)))
  }
  values <- as.double(x) + 0 # the sum turns -0 into 0
  notation <- choose_notation(abs(values[is.finite(values)]), style)
  text <- sprintf(notation$format, values / (notation$factor %||% 1))
  list(text = formatC(text, width = max(notation$width, nchar(text))), factor = notation$factor)
}

# Both parts of all values have one notation.
complex_cells <- function(z, style) {
  cells <- format_cells(c(Re(z), Im(z)), style)
  text <- joined_parts(matrix(trimws(cells$text), ncol = 2))
  cells$text <- formatC(text, width = max(nchar(sub("^-", "", text))) + 1)
  cells
}

joined_parts <- function(parts) {
  text <- paste0(parts[, 1], ifelse(startsWith(parts[, 2], "-"), "", "+"), parts[, 2], "i")
  replace(text, rowSums(parts == "NA") > 0, "NA")
}

fixed_notation <- function(decimals, high, factor = NULL) {
  width <- max(high, 1) + 1 + if (decimals > 0) decimals + 1 else 0
  list(format = paste0("%.", decimals, "f"), width = width, factor = factor)
}

choose_notation <- function(sizes, style) {
  decimals <- style$digits %||% 4
  # The numbers of digits before the point, of the smallest and the largest value.
  ends <- if (length(sizes) > 0) range(sizes) else c(0, 0)
  digits <- ifelse(ends == 0, 1, floor(log10(ends)) + 1)
  high <- digits[2]
  scientific <- list(
    format = paste0("%.", decimals, "e"), width = decimals + 7 + any(abs(digits) > 99)
  )
  either <- function(is_scientific, plain) if (style$sci %||% is_scientific) scientific else plain
  if (all(sizes == trunc(sizes))) return(either(high > 9, fixed_notation(0, high)))
  if (high - digits[1] > 4) return(either(TRUE, fixed_notation(decimals, high)))
  if (high %in% 0:5) return(either(FALSE, fixed_notation(decimals, high)))
  if (style$scale) return(either(FALSE, fixed_notation(decimals, 1, factor = 10^(high - 1))))
  needed <- max(decimals + 1 - high, 0)
  either(needed > decimals + 6 || high > 9, fixed_notation(needed, high))
}

single_value_text <- function(x, style) {
  if (is_complex(x)) {
    return(joined_parts(cbind(single_value_text(Re(x), style), single_value_text(Im(x), style))))
  }
  if (!is_float(x)) return(.Call(C_integer_text, x))
  value <- as.double(x) + 0
  digits <- max(style$digits %||% 6, 1)
  if (is.null(style$sci)) return(sprintf(paste0("%.", digits, "g"), value))
  format(value, digits = digits, scientific = style$sci, decimal.mark = ".")
}
