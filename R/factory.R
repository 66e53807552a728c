#' Tensors of one value, and the identity matrix
#'
#' The values of `tch_empty()` are arbitrary. The `*_like` forms take their shape and, by default,
#' their dtype from `input`. The dtype of the others is the default float, but for `tch_full()`,
#' where it is what [tensor()] gives `fill_value`.
#'
#' @param ... The size, as `c(2, 3)` or `2, 3`. `integer()` gives a 0-d tensor.
#' @param size The size, as a vector.
#' @param fill_value One number.
#' @param n,m The numbers of rows and columns.
#' @param input A tensor.
#' @inheritParams tensor
#' @return A tensor.
#' @examples
#' tch_zeros(2, 3)
#' tch_full(c(2, 2), 7, dtype = "int16")
#' tch_ones_like(tch_eye(2))
#' @name tch_factories
NULL

make_filled <- function(size, value, dtype, layout, device, requires_grad, like = NULL) {
  if (!is.null(layout) && wants_sparse(layout) && (is.null(value) || identical(value, 0))) {
    return(
      check_and_construct(
        NULL, requires_grad, sparse_zeros(size, dtype, device %||% device_of(like))
      )
    )
  }
  check_and_construct(layout, requires_grad, if (is.null(value)) {
    .External(C_operate, "empty", device, size, dtype, like)
  } else {
    if (is.character(value)) check_number(value, "fill_value")
    .External(C_operate, "full", device, size, dtype, value, like)
  })
}

filled_like <- function(input, value, dtype, layout, ...) {
  input <- as_tensor(input)
  make_filled(
    shape_of(input), value, dtype %||% dtype_of(input), layout %||% layout_of(input), ...,
    like = if (!is_sparse(input)) input
  )
}

check_fill <- function(value) value %||% abort("argument", "`fill_value` cannot be NULL.")

#' @rdname tch_factories
#' @export
tch_zeros <- function(..., size, dtype = NULL, layout = NULL, device = NULL,
                      requires_grad = FALSE) {
  make_filled(size_from(..., size = size), 0, dtype, layout, device, requires_grad)
}

#' @rdname tch_factories
#' @export
tch_ones <- function(..., size, dtype = NULL, layout = NULL, device = NULL, requires_grad = FALSE) {
  make_filled(size_from(..., size = size), 1, dtype, layout, device, requires_grad)
}

#' @rdname tch_factories
#' @export
tch_empty <- function(..., size, dtype = NULL, layout = NULL, device = NULL,
                      requires_grad = FALSE) {
  make_filled(size_from(..., size = size), NULL, dtype, layout, device, requires_grad)
}

#' @rdname tch_factories
#' @export
tch_full <- function(size, fill_value, dtype = NULL, layout = NULL, device = NULL,
                     requires_grad = FALSE) {
  make_filled(size, check_fill(fill_value), dtype, layout, device, requires_grad)
}

#' @rdname tch_factories
#' @export
tch_eye <- function(n, m = n, dtype = NULL, layout = NULL, device = NULL, requires_grad = FALSE) {
  if (wants_sparse(layout)) {
    return(check_and_construct(NULL, requires_grad, sparse_eye(n, m, dtype, device)))
  }
  check_and_construct(layout, requires_grad, .External(C_operate, "eye", device, n, m, dtype))
}

#' @rdname tch_factories
#' @export
tch_zeros_like <- function(input, dtype = NULL, layout = NULL, device = NULL,
                           requires_grad = FALSE) {
  filled_like(input, 0, dtype, layout, device, requires_grad)
}

#' @rdname tch_factories
#' @export
tch_ones_like <- function(input, dtype = NULL, layout = NULL, device = NULL,
                          requires_grad = FALSE) {
  filled_like(input, 1, dtype, layout, device, requires_grad)
}

#' @rdname tch_factories
#' @export
tch_empty_like <- function(input, dtype = NULL, layout = NULL, device = NULL,
                           requires_grad = FALSE) {
  filled_like(input, NULL, dtype, layout, device, requires_grad)
}

#' @rdname tch_factories
#' @export
tch_full_like <- function(input, fill_value, dtype = NULL, layout = NULL, device = NULL,
                          requires_grad = FALSE) {
  filled_like(input, check_fill(fill_value), dtype, layout, device, requires_grad)
}

#' Evenly spaced values
#'
#' `tch_arange()` leaves out `end`, and with one argument counts from 0: `tch_arange(5)` is 0 to 4.
#' Its dtype is int64 when all three numbers are whole. `tch_linspace()` has both ends exactly, and
#' `tch_logspace()` is `base` to those powers. Values are computed in float64 and then rounded.
#'
#' @param start,end,step Finite numbers.
#' @param steps The number of values.
#' @param base The base of the powers.
#' @inheritParams tensor
#' @return A tensor with one dimension.
#' @examples
#' tch_arange(0, 1, 0.25)
#' tch_linspace(0, 1, 3)
#' tch_logspace(0, 3, 4)
#' @name tch_sequences
NULL

#' @rdname tch_sequences
#' @export
tch_arange <- function(start, end, step = 1, dtype = NULL, layout = NULL, device = NULL,
                       requires_grad = FALSE) {
  first <- if (missing(start) || missing(end)) 0 else start
  last <- if (missing(end)) start else end
  check_and_construct(
    layout, requires_grad, .External(C_operate, "arange", device, first, last, step, dtype)
  )
}

#' @rdname tch_sequences
#' @export
tch_linspace <- function(start, end, steps = 100, dtype = NULL, layout = NULL, device = NULL,
                         requires_grad = FALSE) {
  check_and_construct(
    layout, requires_grad, .External(C_operate, "linspace", device, start, end, steps, dtype)
  )
}

#' @rdname tch_sequences
#' @export
tch_logspace <- function(start, end, steps = 100, base = 10, dtype = NULL, layout = NULL,
                         device = NULL, requires_grad = FALSE) {
  check_and_construct(layout, requires_grad, {
    .External(C_operate, "logspace", device, start, end, steps, base, dtype)
  })
}
