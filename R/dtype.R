# Dtypes. What there is to know about each comes from src/core/dtype_table.h.

# A vector named by dtype for each column of that table, and the matrix `promotion`.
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

promoted <- function(dtypes) Reduce(function(a, b) dtype_info$promotion[a, b], dtypes, "bool")

promoted_dtype <- function(tensors) promoted(lapply(tensors, dtype_of))

# "bool" for a logical tensor.
dtype_of <- function(x) .Call(C_dtype, x)

is_float <- function(x) is_float_dtype(.Call(C_dtype, x))

is_inexact_dtype <- function(dtype) dtype_info$kind[[dtype]] %in% c("float", "complex")

# Whether it is a float or complex, and so can have a gradient and NaN.
is_inexact <- function(x) is_inexact_dtype(.Call(C_dtype, x))

is_logical <- function(x) .Call(C_dtype, x) == "bool"

compute_dtype <- function(x) dtype_info$compute[[dtype_of(x)]]

as_float <- function(x) if (is_float(x)) x else cast(x, tch_get_default_dtype())

float_dtype_of <- function(x) if (is_float(x)) dtype_of(x) else tch_get_default_dtype()

widest_dtype <- function(x) if (is_complex(x)) "complex128" else "float64"

widest <- function(x) cast(x, widest_dtype(x))

# For a function of several steps, whose result is then rounded once.
widened <- function(x) if (is_tensor(x) && is_half(dtype_of(x))) cast(x, compute_dtype(x)) else x

# The same where integers give floats. The default float would round large ones.
wide_float <- function(x) if (is_float(x)) widened(x) else cast(x, "float64")

# The result of such a function, in the inexact dtype that its `inputs` promote to.
rounded_like <- function(result, inputs) {
  dtype <- promoted_dtype(inputs)
  if (!is_inexact_dtype(dtype)) dtype <- tch_get_default_dtype()
  if (dtype == dtype_of(result)) result else cast(result, dtype)
}
