# Base R runs a vector down the columns of an array, and broadcasting runs it along the rows. Two
# tensors broadcast. With a plain R value on one side, both readings must give the same.

# The C code calls this for the operands of an operator, if one is a vector and the other an array.
check_recycling <- function(e1, e2) {
  shapes <- lapply(list(e1, e2), function(x) as.double(dim(x) %||% length(x)))
  if (min(lengths(shapes)) > 1 || max(lengths(shapes)) < 2) return()
  at <- which.min(lengths(shapes))
  vector <- list(e1, e2)[[at]]
  count <- shapes[[at]]
  shape <- shapes[[3 - at]]
  if (count > 1 && identical(shape, c(count, 1))) refuse_column(count)
  are_tensors <- is_tensor(e1) && is_tensor(e2)
  if (count > 1 && !are_tensors && is_ambiguous(vector, shape)) refuse_recycling(count, shape)
}

is_ambiguous <- function(vector, shape) {
  count <- length(vector)
  # Base R has no result for a one-dimensional array, or for a vector that is too long.
  if (!is.null(dim(vector)) || count > prod(shape)) return(FALSE)
  if (count != shape[length(shape)]) return(TRUE)
  # With several rows, each value meets another column in base R unless all are the same.
  count < prod(shape) && (is_tensor(vector) || length(unique(vector)) > 1)
}

refuse_column <- function(count) {
  abort(
    "shape", "A vector of length ", count_text(count), " and a ", count_text(count), " x 1 matrix ",
    "would broadcast to a square matrix.\nUse `$squeeze()` on the matrix to pair their elements, ",
    "or `tch_sub()` and its kin to broadcast."
  )
}

refuse_recycling <- function(count, shape) {
  last <- length(shape)
  column <- paste0("array(v, c(length(v)", strrep(", 1", last - 1), "))")
  down <- if (count != shape[1]) "array(v, dim(x))" else if (last == 2) "cbind(v)" else column
  abort(
    "shape", "A vector of length ", count_text(count), " meets shape ", shape_text(shape),
    ". Base R would run it down the columns, and broadcasting runs it along the rows. Values are ",
    "never recycled.\nIn place of the vector `v`, write `", down, "` to run it down the columns",
    if (shape[last] %in% c(1, count)) ", or `rbind(v)` to run it along the rows", "."
  )
}
