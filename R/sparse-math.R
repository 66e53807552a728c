# Arithmetic, sums and products of sparse tensors, from the dense operations on their values.

sparse_operator <- function(symbol, x, y) {
  check_recycling(x, y)
  kind <- switch(symbol, "*" = "mul", "/" = "div", "")
  apply_to_entries(function(x, y) .Call(C_operator, symbol, x, y), list(x, y), kind)
}

sparse_apply <- function(op, ...) {
  if (endsWith(op, "_")) refuse_sparse(why = "A sparse tensor cannot be changed in place.")
  apply_to_entries(function(...) .External(C_apply, op, ...), list(...), op)
}

# `f` is the operation on dense tensors.
apply_to_entries <- function(f, operands, kind) {
  are_sparse <- vapply(operands, is_sparse, NA)
  others <- operands[!are_sparse]
  is_scaling <- length(others) == 1 && (kind == "mul" || kind == "div" && are_sparse[1])
  if (is_scaling && (length(others[[1]]) != 1 || is_tensor(others[[1]]))) {
    return(scale_entries(f, operands, which(are_sparse), kind))
  }
  is_number <- function(x) length(x) == 1 && !requires_grad(x) && is.null(dim(x))
  if (!all(vapply(others, is_number, NA))) {
    refuse_sparse(why = "A dense tensor can only multiply or divide a sparse one.")
  }
  # A check of what becomes of the elements that are not stored.
  zeros <- lapply(operands[are_sparse], function(x) tch_zeros(1, dtype = dtype_of(x)))
  if (!all(tch_eq(do.call(f, replace(operands, are_sparse, zeros)), 0))) {
    refuse_sparse(why = "This would change the zeros of a sparse tensor, and so make it dense.")
  }
  aligned <- aligned_values(operands[are_sparse], kind == "mul")
  with_values(aligned$pattern, do.call(f, replace(operands, are_sparse, aligned$values)))
}

# The `pattern` of the entries that any of the `tensors` has, or with `all` that each has, and the
# `values` of each tensor at those entries.
aligned_values <- function(tensors, all) {
  if (length(tensors) == 1) {
    return(list(pattern = tensors[[1]], values = list(state_of(tensors[[1]])$values)))
  }
  entries <- lapply(tensors, entries_of)
  sizes <- unique(lapply(entries, `[[`, "size"))
  if (length(sizes) > 1) {
    abort(
      "shape", "Sparse tensors do not broadcast, and these have shapes ", shape_text(sizes[[1]]),
      " and ", shape_text(sizes[[2]]), ". Use `$to_dense()` first."
    )
  }
  keys <- unname(lapply(entries, `[[`, "keys"))
  if (all(vapply(keys[-1], tch_equal, NA, keys[[1]]))) {
    return(list(pattern = tensors[[1]], values = lapply(entries, `[[`, "values")))
  }
  keys <- tch_cat(keys)
  counted <- .External(C_operate, "coalesce", keys, tch_ones(length(keys), dtype = "uint8"))
  keys <- if (all) counted$keys[counted$values == length(tensors), drop = FALSE] else counted$keys
  values <- lapply(entries, function(own) {
    if (all) return(tch_index_select(own$values, 1, tch_searchsorted(own$keys, keys)))
    zeros <- full_beside(own$values, length(keys), 0)
    tch_scatter(zeros, 1, tch_searchsorted(keys, own$keys), own$values)
  })
  list(pattern = new_sparse(keys, values[[1]], sizes[[1]]), values = values)
}

# Turns two tensors of one shape into dense vectors, which are equal where the tensors are.
comparable_values <- function(x, y) {
  operands <- as_operands(list(x, y), "other")
  with_no_grad(aligned_values(lapply(operands, tch_to_sparse), FALSE)$values)
}

# Multiplies or divides the sparse operand, the one `at` that place, by a dense tensor. The dense
# one is read only where the sparse one has entries.
scale_entries <- function(f, operands, at, kind) {
  entries <- entries_of(operands[[at]])
  check_on_cpu(device_of(operands[[3 - at]]))
  dense <- as_operands(list(entries$values, operands[[3 - at]]), "other")[[2]]
  shape <- input_shape(dense)
  if (!identical(broadcast_shape(list(entries$size, shape)), entries$size)) {
    abort("shape", "Shape ", shape_text(shape), " does not broadcast to the sparse tensor's.")
  }
  if (kind == "div" && !all(tch_gt(tch_abs(cast_tensor(dense, "float64")), 0))) {
    refuse_sparse(why = "The divisor has a zero or NaN, which would make the sparse tensor dense.")
  }
  if (kind == "mul" && !all(tch_isfinite(dense))) {
    refuse_sparse(why = "The factor has Inf, NaN or NA, which would make the sparse tensor dense.")
  }
  if (length(shape) > 0) {
    varies <- shape != 1
    coordinates <- if (any(varies)) utils::tail(coordinates_of(entries), length(shape))[varies]
    positions <- keys_from(coordinates, shape[varies], length(entries$keys))
    dense <- tch_index_select(tch_flatten(dense), 1, positions + 1L)
  }
  operands[c(at, 3 - at)] <- list(entries$values, dense)
  new_sparse(entries$keys, do.call(f, operands), entries$size)
}

sparse_reduce <- function(kind, input, dim, keepdim, ...) {
  entries <- entries_of(input)
  size <- entries$size
  is_kept <- !is.null(dim) & !seq_along(size) %in% if (!is.null(dim)) check_dims(dim, length(size))
  if (!is.null(dim) && length(dim) == 0) abort("argument", "`dim` is empty. Use NULL for all.")
  # The dense reduction says what the dtype is. Floats are summed in float64.
  dtype <- dtype_of(.External(C_operate, kind, entries$values[0], NULL, keepdim, ...))
  wide <- if (is_float_dtype(dtype)) "float64" else if (dtype == "bool") "bool" else "int64"
  values <- if (kind == "any") tch_ne(entries$values, 0L) else cast_tensor(entries$values, wide)
  count <- if (kind == "mean") prod(size[!is_kept]) else 1
  finish <- function(totals) wrap_to(if (count != 1) totals / count else totals, dtype)
  shape <- if (keepdim) replace(size, !is_kept, 1) else size[is_kept]
  if (!any(is_kept)) return(reshape_tensor(finish(tch_sum(values)), shape))
  if (count == 0 && prod(shape) > 0) refuse_sparse(why = "The mean of no values is NaN, not 0.")
  keys <- keys_from(coordinates_of(entries)[is_kept], size[is_kept])
  totals <- .External(C_operate, "coalesce", keys, values)
  new_sparse(totals$keys, finish(totals$values), shape)
}

# With `as_in_r`, the rules for vectors are those of `%*%`, and the result is a matrix.
sparse_product <- function(x, y, as_in_r) {
  check_on_cpu(device_of(if (is_sparse(x)) y else x))
  operands <- as_operands(list(x, y), "x` and `y")
  shapes <- lapply(operands, input_shape)
  ranks <- lengths(shapes)
  if (any(ranks > 2) || any(ranks == 0) && !as_in_r) {
    refuse_sparse(why = "A sparse product takes matrices and vectors only.")
  }
  sizes <- .Call(C_product_shapes, shapes[[1]], shapes[[2]], as_in_r)
  matrices <- Map(
    function(x, size) if (ndim_of(x) == 2) x else reshape_tensor(x, size), operands, sizes
  )
  multiply <- if (is_sparse(x) && is_sparse(y)) multiply_entries else multiply_by_dense
  product <- multiply(matrices[[1]], matrices[[2]])
  if (as_in_r || all(ranks == 2)) product else reshape_tensor(product, dim(product)[ranks == 2])
}

multiply_by_dense <- function(x, y) {
  is_left <- is_sparse(x)
  state <- state_of(if (is_left) x else y)
  # x y is the transpose of y' x'.
  product <- .External(
    C_operate, "sparse_product", state$values, if (is_left) y else t(x), state$keys, state$size,
    state$transposed == is_left
  )
  if (is_left) product else t(product)
}

# Each entry of `x` meets the entries in one row of `y`, which are adjacent.
multiply_entries <- function(x, y) {
  left <- entries_of(x)
  right <- entries_of(y)
  size <- check_sparse_size(c(left$size[1], right$size[2]))
  at <- coordinates_of(left)
  find_start <- function(rows) tch_searchsorted(right$keys, tch_mul(rows, size[2]))
  pairs <- expand_ranges(find_start(at[[2]]), find_start(at[[2]] + 1L))
  of_left <- function(x) tch_index_select(x, 1, pairs$ranges)
  of_right <- function(x) tch_index_select(x, 1, pairs$positions)
  keys <- keys_from(list(of_left(at[[1]]), of_right(coordinates_of(right)[[2]])), size)
  terms <- tch_mul(of_left(upcast_half(left$values)), of_right(upcast_half(right$values)))
  dtype <- dtype_of(tch_matmul(left$values[0], right$values[0]))
  product <- coalesce_entries(
    keys, if (is_logical(terms)) cast_tensor(terms, dtype) else terms, size
  )
  with_values(product, wrap_to(state_of(product)$values, dtype))
}

# The losses of two sparse tensors, whose differences are sparse too.
sparse_loss <- function(loss, input, target, reduction) {
  if (!is_sparse(input) || !is_sparse(target)) refuse_sparse()
  gaps <- tch_sub(input, target)
  losses <- loss(upcast_half(gaps))
  reduction <- check_choice(reduction, c("mean", "sum", "none"), "reduction")
  result <- switch(reduction, mean = tch_mean(losses), sum = tch_sum(losses), losses)
  if (is_float(gaps)) cast_tensor(result, dtype_of(gaps)) else result
}
