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
#' @param size,shape The size. For `tch_unfold()`, the length of a window.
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

row_major_strides <- function(shape) {
  strides <- rep(1, length(shape))
  for (d in rev(seq_along(shape))[-1]) strides[d] <- strides[d + 1] * max(shape[d + 1], 1)
  strides
}

window <- function(input, size, stride, offset = 0, kind = "view") {
  .Call(C_window, input, size, stride, offset, kind)
}

input_shape <- function(input, arg = "input") as.double(shape_of(as_tensor(input, arg)))

check_ndim <- function(x, ndim, arg) {
  is_plain <- !is_tensor(x) && is.numeric(x)
  shape <- if (is_plain) dim(x) %||% length(x) else shape_of(as_tensor(x, arg))
  if (length(shape) != ndim) {
    abort(
      "shape", "`", arg, "` must have ", ndim, " dimension", if (ndim != 1) "s", ", not shape ",
      shape_text(shape), "."
    )
  }
  x
}

check_shape <- function(x, shape, arg, other) {
  if (!identical(input_shape(x, arg), as.double(shape))) {
    abort(
      "shape", "`", arg, "` has shape ", shape_text(input_shape(x)), " and must have ",
      shape_text(shape), ", to go with `", other, "`."
    )
  }
  x
}

# For functions that need a dimension to work along.
sized_shape <- function(input) {
  shape <- input_shape(input)
  if (length(shape) == 0) abort("shape", "`input` is 0-d, and must have a dimension.")
  shape
}

# For those that take a 0-d tensor for a vector of one element.
shape_or_one <- function(input) c(input_shape(input), if (ndim_of(as_tensor(input)) == 0) 1)

reshaped <- function(input, size, kind = "copy") {
  if (kind == "copy" && is_sparse(input)) return(sparse_reshaped(input, size))
  window(input, size, row_major_strides(size), 0, kind)
}

# Puts the size that makes the counts agree in the place of a -1.
complete_size <- function(size, shape) {
  full <- size <- check_wholes(size, "size")
  is_open <- size == -1
  if (sum(is_open) == 1) full[is_open] <- prod(shape) / prod(size[!is_open])
  if (!isTRUE(all(full >= 0 & full == trunc(full)) && prod(full) == prod(shape))) {
    abort(
      "shape", "The ", count_text(prod(shape)), " elements of shape ", shape_text(shape),
      " cannot take the shape ", shape_text(size), "."
    )
  }
  full
}

#' @rdname tch_views
#' @export
tch_view <- function(input, ..., size) {
  reshaped(input, complete_size(size_from(..., size = size), input_shape(input)), "view")
}

#' @rdname tch_views
#' @export
tch_reshape <- function(input, ..., shape) {
  reshaped(input, complete_size(size_from(..., size = shape), input_shape(input)))
}

#' @rdname tch_views
#' @export
tch_flatten <- function(input, start_dim = 1, end_dim = -1) {
  shape <- input_shape(input)
  first <- check_dim(start_dim, length(shape), "start_dim")
  last <- check_dim(end_dim, length(shape), "end_dim")
  if (first > last) abort("index", "`start_dim` cannot come after `end_dim`.")
  if (length(shape) == 0) shape <- 1
  reshaped(input, c(shape[seq_len(first - 1)], prod(shape[first:last]), shape[-seq_len(last)]))
}

#' @rdname tch_views
#' @export
tch_squeeze <- function(input, dim = NULL) {
  shape <- input_shape(input)
  dims <- if (is.null(dim)) seq_along(shape) else check_dims(dim, length(shape))
  reshaped(input, shape[shape != 1 | !seq_along(shape) %in% dims], "view")
}

#' @rdname tch_views
#' @export
tch_unsqueeze <- function(input, dim) {
  shape <- input_shape(input)
  reshaped(input, append(shape, 1, check_dim(dim, length(shape) + 1) - 1), "view")
}

permuted <- function(input, dims, kind = "view", arg = "dims") {
  shape <- input_shape(input)
  dims <- check_dims(dims, length(shape), arg)
  if (length(dims) != length(shape)) {
    abort("index", "`", arg, "` must name all ", length(shape), " dimensions.")
  }
  if (is_sparse(input)) return(sparse_permuted(input, dims))
  window(input, shape[dims], row_major_strides(shape)[dims], 0, kind)
}

#' @rdname tch_views
#' @export
tch_permute <- function(input, ..., dims) permuted(input, size_from(..., size = dims))

#' @rdname tch_views
#' @export
tch_transpose <- function(input, dim0, dim1) {
  dims <- seq_along(input_shape(input))
  pair <- c(check_dim(dim0, length(dims), "dim0"), check_dim(dim1, length(dims), "dim1"))
  permuted(input, if (length(dims) > 0) replace(dims, pair, rev(pair)) else dims)
}

#' @rdname tch_views
#' @export
tch_t <- function(input) {
  if (length(input_shape(input)) > 2) {
    abort("shape", "`input` has more than two dimensions. Use `tch_transpose()`.")
  }
  tch_transpose(input, 1, -1)
}

#' @rdname tch_views
#' @export
tch_movedim <- function(input, source, destination) {
  dims <- seq_along(input_shape(input))
  source <- check_dims(source, length(dims), "source")
  destination <- check_dims(destination, length(dims), "destination")
  if (length(source) != length(destination)) {
    abort("argument", "`source` and `destination` must have the same length.")
  }
  moved <- c(source, setdiff(dims, source))[order(c(destination, setdiff(dims, destination)))]
  permuted(input, moved[dims])
}

#' @rdname tch_views
#' @export
tch_expand <- function(input, ..., size) {
  shape <- input_shape(input)
  size <- check_wholes(size_from(..., size = size), "size")
  added <- rep(1, max(length(size) - length(shape), 0))
  own <- c(added, shape)
  fits <- length(own) == length(size)
  if (fits) size <- ifelse(size == -1 & seq_along(size) > length(added), own, size) + 0
  if (!fits || any(own != size & own != 1)) {
    abort(
      "shape", "Shape ", shape_text(shape), " does not broadcast to ", shape_text(size),
      ": last dimensions are aligned, and only a size of 1 can grow."
    )
  }
  window(input, size, row_major_strides(own) * (own == size))
}

#' @rdname tch_views
#' @export
tch_broadcast_to <- function(input, size) tch_expand(input, size)

# From 1-based or negative to a count of the elements before.
skipped_by <- function(position, size, arg, last = size) {
  position <- check_whole(position, arg)
  if (position == 0 || position > last || position < -size) {
    abort(
      "index", "`", arg, "` is ", count_text(position), ", but positions count from 1 to ",
      count_text(size), ", or back from -1."
    )
  }
  if (position > 0) position - 1 else position + size
}

#' @rdname tch_views
#' @export
tch_narrow <- function(input, dim, start, length) {
  length <- check_whole(length, "length", 0)
  shape <- sized_shape(input)
  dim <- check_dim(dim, base::length(shape))
  skipped <- skipped_by(start, shape[dim], "start", shape[dim] + 1)
  if (skipped + length > shape[dim]) {
    abort("index", "`start` and `length` reach past the size, ", count_text(shape[dim]), ".")
  }
  if (is_sparse(input)) return(sparse_selected(input, dim, tch_arange(skipped, skipped + length)))
  strides <- row_major_strides(shape)
  window(input, replace(shape, dim, length), strides, skipped * strides[dim])
}

#' @rdname tch_views
#' @export
tch_select <- function(input, dim, index) {
  shape <- sized_shape(input)
  dim <- check_dim(dim, length(shape))
  skipped <- skipped_by(index, shape[dim], "index")
  if (is_sparse(input)) {
    return(without_dims(tch_narrow(input, dim, skipped + 1, 1), seq_along(shape) == dim))
  }
  strides <- row_major_strides(shape)
  window(input, shape[-dim], strides[-dim], skipped * strides[dim])
}

#' @rdname tch_views
#' @export
tch_diagonal <- function(input, offset = 0, dim1 = 1, dim2 = 2) {
  shape <- sized_shape(input)
  dims <- c(check_dim(dim1, length(shape), "dim1"), check_dim(dim2, length(shape), "dim2"))
  if (dims[1] == dims[2]) abort("index", "`dim1` and `dim2` must be different dimensions.")
  skipped <- pmin(pmax(c(-1, 1) * check_whole(offset, "offset"), 0), shape[dims])
  strides <- row_major_strides(shape)
  window(
    input, c(shape[-dims], min(shape[dims] - skipped)), c(strides[-dims], sum(strides[dims])),
    sum(skipped * strides[dims])
  )
}

#' @rdname tch_views
#' @export
tch_unfold <- function(input, dimension, size, step) {
  shape <- shape_or_one(input)
  dim <- check_dim(dimension, length(shape), "dimension")
  size <- check_whole(size, "size", 0, shape[dim])
  step <- min(check_whole(step, "step", 1), shape[dim] + 1)
  if (ndim_of(as_tensor(input)) == 0) return(window(input, size, 1))
  strides <- row_major_strides(shape)
  window(
    input, c(replace(shape, dim, (shape[dim] - size) %/% step + 1), size),
    c(replace(strides, dim, step * strides[dim]), strides[dim])
  )
}

#' @rdname tch_views
#' @export
tch_as_strided <- function(input, size, stride, storage_offset = NULL) {
  input <- as_tensor(input)
  window(input, size, stride, storage_offset %||% .Call(C_storage_offset, input), "base")
}

#' @rdname tch_views
#' @export
tch_split <- function(input, split_size_or_sections, dim = 1) {
  shape <- sized_shape(input <- as_tensor(input))
  dim <- check_dim(dim, length(shape))
  total <- shape[dim]
  sizes <- check_wholes(split_size_or_sections, "split_size_or_sections")
  if (length(sizes) == 1 && sizes > 0) {
    sizes <- c(rep(sizes, total %/% sizes), if (total %% sizes > 0 || total == 0) total %% sizes)
  }
  if (any(sizes < 0) || sum(sizes) != total) {
    abort("shape", "The sizes of the parts must add up to ", count_text(total), ".")
  }
  Map(function(end, size) tch_narrow(input, dim, end - size + 1, size), cumsum(sizes), sizes)
}

#' @rdname tch_views
#' @export
tch_chunk <- function(input, chunks, dim = 1) {
  shape <- sized_shape(input)
  total <- shape[check_dim(dim, length(shape))]
  chunks <- check_whole(chunks, "chunks", 1, .Machine$integer.max)
  tch_split(input, if (total > 0) ceiling(total / chunks) else numeric(chunks), dim)
}

#' @rdname tch_views
#' @export
tch_unbind <- function(input, dim = 1) {
  shape <- sized_shape(input <- as_tensor(input))
  lapply(seq_len(shape[check_dim(dim, length(shape))]), tch_select, input = input, dim = dim)
}

# The shape that several broadcast to.
broadcast_shape <- function(shapes) {
  ndim <- max(lengths(shapes), 0)
  common <- rep(1, ndim)
  for (shape in shapes) {
    own <- c(rep(1, ndim - length(shape)), shape)
    if (any(own != common & own != 1 & common != 1)) {
      listed <- paste(vapply(shapes, shape_text, ""), collapse = " and ")
      abort("shape", "Shapes ", listed, " do not broadcast.")
    }
    common[own != 1] <- own[own != 1]
  }
  common
}

swap_last <- function(x) tch_transpose(x, -2, -1)
