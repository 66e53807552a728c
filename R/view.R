#' Views and reshaping
#'
#' A view has no values of its own. It shows elements of the original, and a method that ends in
#' `_` changes both. `tch_reshape()` and `tch_flatten()` give independent tensors; the other
#' functions here give views.
#'
#' Elements are counted in row-major order, as in PyTorch, and `dim<-` is the column-major
#' counterpart. Strides and offsets are those that a row-major original would have. A view in which
#' two positions may be one element, as after `tch_expand()`, cannot be changed in place.
#'
#' * `tch_view()` and `tch_reshape()` change the shape. One size may be -1. Not every view can be
#'   viewed in another shape, but all can be reshaped.
#' * `tch_unflatten()` cuts one dimension into several.
#' * `tch_squeeze()` drops dimensions of size 1, and `tch_unsqueeze()` adds one.
#' * `tch_permute()`, `tch_transpose()`, `tch_t()` and `tch_movedim()` reorder dimensions.
#' * `tch_expand()` and `tch_broadcast_to()` repeat dimensions of size 1. A size of -1 is kept.
#' * `tch_narrow()` and `tch_select()` take a range, or one position and drop its dimension.
#' * `tch_diagonal()` puts the diagonal of two dimensions last.
#' * `tch_unfold()` gives sliding windows, along a new last dimension.
#' * `tch_as_strided()` gives any strided elements of the original, and checks their bounds.
#' * `tch_split()`, `tch_chunk()` and `tch_unbind()` give a list of views.
#'
#' @param input A tensor.
#' @param ... The size or the dimensions, as `c(2, 3)` or `2, 3`.
#' @param size,shape,sizes The size. For `tch_unfold()`, the length of a window.
#' @param dim,dims,dim0,dim1,dim2,dimension,start_dim,end_dim,source,destination Dimensions, counted
#'   from 1, or from the end if negative.
#' @param start,index A position, counted from 1, or from the end if negative.
#' @param length,step,chunks Counts.
#' @param offset How far above the main diagonal; below, if negative.
#' @param stride,storage_offset How many elements to skip: for a step along each dimension, and
#'   before the first. `NULL` keeps the offset of `input`.
#' @param split_size_or_sections The size of each part, or the sizes of all.
#' @return A tensor, or a list of them.
#' @examples
#' x <- tch_arange(6)$view(2, 3)
#' x$select(1, 2)$zero_()
#' x
#' tch_arange(5)$unfold(1, 3, 1)
#' @name tch_views
NULL

reshape_tensor <- function(input, size) .External(C_operate, "reshape", input, size)

#' @rdname tch_views
#' @export
tch_view <- function(input, ..., size) {
  .External(C_operate, "view", input, if (missing(size)) list(...) else list(..., size = size))
}

#' @rdname tch_views
#' @export
tch_reshape <- function(input, ..., shape) {
  .External(C_operate, "reshape", input, if (missing(shape)) list(...) else list(..., size = shape))
}

#' @rdname tch_views
#' @export
tch_flatten <- function(input, start_dim = 1, end_dim = -1) {
  .External(C_operate, "flatten", input, start_dim, end_dim)
}

#' @rdname tch_views
#' @export
tch_unflatten <- function(input, dim, sizes) {
  shape <- sized_shape(input)
  dim <- check_dim(dim, length(shape))
  if (length(sizes) == 0) abort("shape", "`sizes` cannot be empty.")
  # tch_view() of a vector as long as the dimension works out a size of -1, and checks the other
  # sizes.
  sizes <- shape_of(tch_view(tch_expand(0, shape[dim]), sizes))
  tch_view(input, append(shape[-dim], sizes, dim - 1))
}

#' @rdname tch_views
#' @export
tch_squeeze <- function(input, dim = NULL) .External(C_operate, "squeeze", input, dim)

#' @rdname tch_views
#' @export
tch_unsqueeze <- function(input, dim) .External(C_operate, "unsqueeze", input, dim)

#' @rdname tch_views
#' @export
tch_permute <- function(input, ..., dims) {
  .External(C_operate, "permute", input, if (missing(dims)) list(...) else list(..., size = dims))
}

#' @rdname tch_views
#' @export
tch_transpose <- function(input, dim0, dim1) .External(C_operate, "transpose", input, dim0, dim1)

#' @rdname tch_views
#' @export
tch_t <- function(input) .External(C_operate, "t", input)

#' @rdname tch_views
#' @export
tch_movedim <- function(input, source, destination) {
  .External(C_operate, "movedim", input, source, destination)
}

#' @rdname tch_views
#' @export
tch_expand <- function(input, ..., size) {
  .External(C_operate, "expand", input, if (missing(size)) list(...) else list(..., size = size))
}

#' @rdname tch_views
#' @export
tch_broadcast_to <- function(input, size) tch_expand(input, size)

#' @rdname tch_views
#' @export
tch_narrow <- function(input, dim, start, length) {
  .External(C_operate, "narrow", input, dim, start, length)
}

#' @rdname tch_views
#' @export
tch_select <- function(input, dim, index) .External(C_operate, "select", input, dim, index)

#' @rdname tch_views
#' @export
tch_diagonal <- function(input, offset = 0, dim1 = 1, dim2 = 2) {
  .External(C_operate, "diagonal", input, offset, dim1, dim2)
}

#' @rdname tch_views
#' @export
tch_unfold <- function(input, dimension, size, step) {
  .External(C_operate, "unfold", input, dimension, size, step)
}

#' @rdname tch_views
#' @export
tch_as_strided <- function(input, size, stride, storage_offset = NULL) {
  .External(C_operate, "as_strided", input, size, stride, storage_offset)
}

#' @rdname tch_views
#' @export
tch_split <- function(input, split_size_or_sections, dim = 1) {
  .External(C_operate, "split", input, split_size_or_sections, dim)
}

#' @rdname tch_views
#' @export
tch_chunk <- function(input, chunks, dim = 1) .External(C_operate, "chunk", input, chunks, dim)

#' @rdname tch_views
#' @export
tch_unbind <- function(input, dim = 1) .External(C_operate, "unbind", input, dim)

swap_last <- function(x) tch_transpose(x, -2, -1)
