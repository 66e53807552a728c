# Shapes, for the functions that are composed in R. The rules are the engine's.

shape_of <- function(x) .Call(C_shape, x)

ndim_of <- function(x) length(.Call(C_shape, x))

input_shape <- function(input, arg = "input") as.double(shape_of(as_tensor(input, arg)))

# Gives the shape, for functions that take a 0-d tensor for a vector of one element.
shape_or_one <- function(input) c(input_shape(input), if (ndim_of(as_tensor(input)) == 0) 1)

check_ndim <- function(x, ndim, arg) {
  is_plain <- !is_tensor(x) && is.numeric(x)
  shape <- if (is_plain) dim(x) %||% length(x) else input_shape(x, arg)
  .Call(C_check_shape, shape, "ndim", ndim, arg)
  x
}

# Gives the shape, for functions that need a dimension to work along. A 0-d tensor is an error.
sized_shape <- function(input) .Call(C_check_shape, input_shape(input), "dims", NULL, "input")

# The numbers of rows and columns of a stack of matrices.
matrix_size <- function(input, arg = "input") {
  shape <- .Call(C_check_shape, input_shape(input, arg), "matrices", NULL, arg)
  shape[length(shape) - 1:0]
}

# The shape that several broadcast to.
broadcast_shape <- function(shapes) .Call(C_broadcast_shape, shapes)

# The sizes that a user gave as `c(2, 3)`, as `2, 3` or by name.
size_from <- function(..., size) {
  .Call(C_sizes, if (missing(size)) list(...) else list(..., size = size))
}
