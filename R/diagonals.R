#' Triangles and diagonals
#'
#' * `tch_tril()` and `tch_triu()` set what is above or below a diagonal to 0, in each matrix of a
#'   stack. `tch_tril_indices()` and `tch_triu_indices()` give the places that they keep, by rows:
#'   the row numbers in the first row of the result, and the column numbers in the second.
#' * `tch_diag()` makes a matrix from a vector, or takes a diagonal from a matrix. `tch_trace()`
#'   sums the main one.
#' * `tch_diag_embed()` makes a matrix from each vector along the last dimension, and
#'   `tch_diagflat()` one from all elements.
#' * `tch_block_diag()` lays matrices along the diagonal. A vector counts as a row.
#'
#' @param input A tensor or R value.
#' @param diagonal,offset How far above the main diagonal; below, if negative.
#' @param dim1,dim2 The dimensions of the result that the matrices lie in.
#' @param row,col The numbers of rows and columns.
#' @param ... Tensors or R values, or one list of them.
#' @inheritParams tensor
#' @return A tensor.
#' @examples
#' tch_tril(tch_ones(3, 3))
#' tch_diag(tensor(1:2), diagonal = 1)
#' tch_block_diag(tch_ones(2, 2), 5)
#' @export
tch_tril <- function(input, diagonal = 0) .External(C_operate, "triangle", input, FALSE, diagonal)

#' @rdname tch_tril
#' @export
tch_triu <- function(input, diagonal = 0) .External(C_operate, "triangle", input, TRUE, diagonal)

# Gives the places of a triangle. In row i, it has the columns after `skipped(i)`, up to `last(i)`.
triangle_places <- function(row, col, skipped, last, dtype, layout, device) {
  rows <- tch_arange(1, check_whole(row, "row", 0) + 1)
  within <- function(f) tch_clamp(f(rows), 0L, tensor(check_whole(col, "col", 0), "int64"))
  counts <- within(last) - within(skipped)
  of_row <- tch_repeat_interleave(rows, counts)
  shifts <- tch_index_select(tch_cumsum(counts, 1) - within(last), 1, of_row)
  places <- tch_stack(list(of_row, counts_along(of_row, 1) - shifts))
  check_and_construct(layout, FALSE, cast_tensor(as_double(places), dtype, device))
}

#' @rdname tch_tril
#' @export
tch_tril_indices <- function(row, col, offset = 0, dtype = "int64", layout = NULL, device = NULL) {
  offset <- check_whole(offset, "offset", -2^52, 2^52)
  triangle_places(row, col, function(i) 0L * i, function(i) i + offset, dtype, layout, device)
}

#' @rdname tch_tril
#' @export
tch_triu_indices <- function(row, col, offset = 0, dtype = "int64", layout = NULL, device = NULL) {
  skip <- check_whole(offset, "offset", -2^52, 2^52) - 1
  triangle_places(row, col, function(i) i + skip, function(i) i + 2^52, dtype, layout, device)
}

#' @rdname tch_tril
#' @export
tch_diag <- function(input, diagonal = 0) {
  input <- tch_clone(input)
  if (ndim_of(input) == 1) return(tch_diag_embed(input, check_whole(diagonal, "diagonal")))
  tch_clone(tch_diagonal(check_ndim(input, 2, "input"), diagonal))
}

#' @rdname tch_tril
#' @export
tch_trace <- function(input) tch_sum(tch_diag(check_ndim(input, 2, "input")))

#' @rdname tch_tril
#' @export
tch_diag_embed <- function(input, offset = 0, dim1 = -2, dim2 = -1) {
  shape <- sized_shape(input <- as_tensor(input))
  side <- shape[length(shape)] + abs(check_whole(offset, "offset"))
  dims <- c(check_dim(dim1, length(shape) + 1, "dim1"), check_dim(dim2, length(shape) + 1, "dim2"))
  if (dims[1] == dims[2]) abort("index", "`dim1` and `dim2` must be different dimensions.")
  sizes <- replace(rep(side, length(shape) + 1), -dims, utils::head(shape, -1))
  squares <- full_beside(input, sizes, 0)
  tch_copy_(tch_diagonal(squares, offset, dim1, dim2), input)
  tch_clone(squares)
}

#' @rdname tch_tril
#' @export
tch_diagflat <- function(input, offset = 0) tch_diag_embed(tch_flatten(input), offset)

#' @rdname tch_tril
#' @export
tch_block_diag <- function(...) {
  blocks <- lapply(operands_in(...), function(x) check_ndim(with_rank(x, 2), 2, "..."))
  sizes <- vapply(blocks, input_shape, c(0, 0))
  whole <- full_beside(blocks[[1]], rowSums(sizes), 0, promoted_dtype(blocks))
  starts <- cbind(0, rbind(cumsum(sizes[1, ]), cumsum(sizes[2, ]))) + 1
  for (k in seq_along(blocks)) {
    band <- tch_narrow(whole, 1, starts[1, k], sizes[1, k])
    tch_copy_(tch_narrow(band, 2, starts[2, k], sizes[2, k]), blocks[[k]])
  }
  tch_clone(whole)
}
