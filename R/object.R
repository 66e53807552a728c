#' The fields and methods of a tensor
#'
#' A tensor has the S3 class `"ctensor"`. Every `tch_f(x, ...)` is also the method `x$f(...)`.
#' Only names that end in `_` change values in place, and the change shows through every variable
#' that holds the tensor.
#'
#' @section Fields:
#' `$dtype`, `$shape`, `$ndim`, `$device`, `$layout`, `$requires_grad`, `$grad`, `$grad_fn` and
#' `$is_leaf`. A logical tensor reports the dtype `"uint8"`. `$grad_fn` is the name of the operation
#' that made the tensor, or `NULL` for a leaf. Assigning `$requires_grad` or `$grad` acts in place.
#'
#' @section Other methods:
#' * `$item()`: the one element, as an R value.
#' * `$size(dim = NULL)`, `$stride(dim = NULL)`: for all dimensions or one. These,
#'   `$storage_offset()` and `$is_contiguous()` answer as if every tensor that is not a view were
#'   row-major, whatever order the memory is in.
#' * `$type()`: `"FloatTensor"` and so on. `$is_logical()`, `$is_floating_point()`.
#' * `$to(dtype, device)`, `$float()`, `$double()`, `$half()`, `$bfloat16()`, `$int()`, `$long()`,
#'   `$cpu()`, `$cuda()`: a copy. A float that an integer dtype cannot hold is an error, and an
#'   integer wraps.
#' * `$contiguous()`: a copy in row-major memory.
#'
#' @param x,input A tensor.
#' @param name The name of a field or method.
#' @param value A new value.
#' @return `dim()` is `NULL` below two dimensions, as for an R vector. `length()` and `tch_numel()`
#'   count the elements. `tch_clone()` gives a copy. `tch_eval()` finishes any work on `x` that was
#'   put off, and returns `x` invisibly; nothing but timing needs it.
#' @examples
#' x <- tensor(matrix(1:6, 2))
#' x$shape
#' x$double()$mean()$item()
#' @name ctensor-object
NULL

layout_of <- function(x) if (is_sparse(x)) "sparse" else "strided"

along <- function(values, x, dim) {
  if (is.null(dim)) values else values[check_dim(dim, length(sized_shape(x)))]
}

fields <- list(
  dtype = function(x) if (is_logical(x)) "uint8" else dtype_of(x),
  shape = function(x) .Call(C_shape, x),
  ndim = function(x) length(.Call(C_shape, x)),
  device = function(x) .Call(C_device, x),
  layout = layout_of,
  requires_grad = function(x) .Call(C_requires_grad, x),
  grad = function(x) .Call(C_get_grad, x),
  grad_fn = function(x) .Call(C_grad_fn, x),
  is_leaf = function(x) is.null(.Call(C_grad_fn, x))
)

method_item <- function(x) {
  if (length(x) != 1) {
    abort("shape", "`$item()` needs one element, not ", describe(x), ". Use `as.array()`.")
  }
  as.vector(x)
}

method_to <- function(x, dtype = NULL, device = NULL) {
  if (is_tensor(dtype)) return(cast(x, dtype_of(dtype), device %||% device_of(dtype)))
  names_device <- is.character(dtype) && isTRUE(grepl("^(cpu|cuda)", dtype))
  if (is.null(device) && names_device) cast(x, NULL, dtype) else cast(x, dtype, device)
}

method_size <- function(x, dim = NULL) along(shape_of(x), x, dim)
method_stride <- function(x, dim = NULL) along(.Call(C_stride, x), x, dim)
method_dim <- function(x) ndim_of(x)
method_type <- function(x) {
  type <- dtype_info$type[[dtype_of(x)]]
  paste0(if (is_sparse(x)) "Sparse", if (is_cuda(x)) "CUDA", type, "Tensor")
}
method_is_logical <- is_logical
method_is_floating_point <- is_float
method_float <- function(x) cast(x, "float32")
method_double <- function(x) cast(x, "float64")
method_half <- function(x) cast(x, "float16")
method_bfloat16 <- function(x) cast(x, "bfloat16")
method_int <- function(x) cast(x, "int32")
method_long <- function(x) cast(x, "int64")
method_cpu <- function(x) method_to(x, device = "cpu")
method_cuda <- function(x) method_to(x, device = if (!is_cuda(x)) "cuda")
method_contiguous <- function(x) .External(C_operate, "contiguous", x)
method_storage_offset <- function(x) .Call(C_storage_offset, x)

method_is_contiguous <- function(x) .Call(C_is_contiguous, x)

#' @rdname ctensor-object
#' @export
`$.ctensor` <- function(x, name) {
  method <- if (nzchar(name)) known_methods[[name]]
  if (is.null(method)) {
    field <- fields[[name]]
    if (!is.null(field)) return(field(x))
    method <- find_method(name)
  }
  function(...) method(x, ...)
}

#' @rdname ctensor-object
#' @export
`$<-.ctensor` <- function(x, name, value) { # nolint: object_name_linter.
  switch(name,
    requires_grad = .Call(C_set_requires_grad, x, value),
    grad = .Call(C_set_grad, x, value),
    abort("argument", "`$", name, "` cannot be assigned. Only `$requires_grad` and `$grad` can.")
  )
}

#' @importFrom utils .DollarNames
#' @export
.DollarNames.ctensor <- function(x, pattern = "") { # nolint: object_name_linter.
  grep(pattern, sort(c(names(fields), method_names())), value = TRUE)
}

#' @rdname ctensor-object
#' @export
dim.ctensor <- function(x) .Call(C_dim, x)

#' @rdname ctensor-object
#' @export
length.ctensor <- function(x) .Call(C_numel, x)

#' @export
is.numeric.ctensor <- function(x) !is_logical(x)

#' @export
is.matrix.ctensor <- function(x) ndim_of(x) == 2

#' @export
is.array.ctensor <- function(x) ndim_of(x) >= 2

#' @rdname ctensor-object
#' @export
tch_numel <- function(input) .Call(C_numel, input)

#' @rdname ctensor-object
#' @export
tch_clone <- function(input) .External(C_operate, "clone", input)

#' @rdname ctensor-object
#' @export
tch_eval <- function(x) invisible(.External(C_operate, "eval", x))
