# Dtypes. What there is to know about each comes from src/core/dtype_table.h.

# This environment has each column of that table as a vector named by dtype, and the matrix
# `promotion`.
dtype_info <- new.env(parent = emptyenv())

load_dtype_info <- function() {
  table <- .Call(C_dtype_table)
  dimnames(table$promotion) <- list(table$name, table$name)
  table$precision <- 2^(1 - table$digits)
  for (column in setdiff(names(table), "promotion")) names(table[[column]]) <- table$name
  list2env(table, dtype_info)
}

is_float_dtype <- function(dtype) dtype_info$kind[[dtype]] == "float"

is_half <- function(dtype) is_float_dtype(dtype) && dtype_info$compute[[dtype]] != dtype

promote_dtypes <- function(dtypes) Reduce(function(a, b) dtype_info$promotion[a, b], dtypes, "bool")

promoted_dtype <- function(tensors) promote_dtypes(lapply(tensors, dtype_of))

# Gives "bool" for a logical tensor, where `$dtype` reports "uint8".
dtype_of <- function(x) .Call(C_dtype, x)

is_float <- function(x) is_float_dtype(.Call(C_dtype, x))

is_inexact_dtype <- function(dtype) dtype_info$kind[[dtype]] %in% c("float", "complex")

# Whether a tensor holds floats or complex numbers, and so can have a gradient and NaN.
is_inexact <- function(x) is_inexact_dtype(.Call(C_dtype, x))

is_logical <- function(x) .Call(C_dtype, x) == "bool"

compute_dtype <- function(x) dtype_info$compute[[dtype_of(x)]]

as_float <- function(x) if (is_float(x)) x else cast_tensor(x, tch_get_default_dtype())

float_dtype_of <- function(x) if (is_float(x)) dtype_of(x) else tch_get_default_dtype()

widest_dtype <- function(x) if (is_complex(x)) "complex128" else "float64"

cast_to_widest <- function(x) cast_tensor(x, widest_dtype(x))

# Casts half-precision floats to float32, and leaves all else alone. A function of several steps
# starts with this, so that its result is rounded only once.
upcast_half <- function(x) {
  if (is_tensor(x) && is_half(dtype_of(x))) cast_tensor(x, compute_dtype(x)) else x
}

# As upcast_half(), for a function that turns integers into floats. Those become float64, since the
# default float would round large ones.
wide_float <- function(x) if (is_float(x)) upcast_half(x) else cast_tensor(x, "float64")

# Rounds the `result` of such a function to the dtype that its `inputs` promote to, or to the
# default float if they are integers.
rounded_like <- function(result, inputs) {
  dtype <- promoted_dtype(inputs)
  if (!is_inexact_dtype(dtype)) dtype <- tch_get_default_dtype()
  if (dtype == dtype_of(result)) result else cast_tensor(result, dtype)
}
