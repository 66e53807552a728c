# Rearranging and selecting the entries of sparse tensors.

permute_entries <- function(entries, dims) {
  keys <- keys_from(coordinates_of(entries)[dims], entries$size[dims], length(entries$keys))
  coalesce_entries(keys, entries$values, entries$size[dims])
}

# Products take a transposed matrix as it is, so its entries are sorted only if they are needed.
sparse_permuted <- function(x, dims) {
  if (!identical(as.integer(dims), 2:1)) return(permute_entries(entries_of(x), dims))
  state <- state_of(x)
  new_sparse(state$keys, tch_clone(state$values), state$size, !state$transposed)
}

# Keys are row-major positions, which another shape does not change.
sparse_reshaped <- function(x, size) {
  entries <- entries_of(x)
  new_sparse(entries$keys, tch_clone(entries$values), size)
}

# All positions from each of `from` up to but without `to`, and the number of the range of each.
expand_ranges <- function(from, to) {
  ends <- tch_cumsum(to - from, 1)
  counts <- tch_arange(if (length(ends) > 0) ends[length(ends)]$item() else 0)
  ranges <- tch_searchsorted(ends, counts, right = TRUE)
  list(positions = counts + tch_index_select(to - ends, 1, ranges), ranges = ranges)
}

# `positions` are int64, 0-based and in range.
sparse_selected <- function(x, dim, positions) {
  entries <- entries_of(x)
  size <- check_sparse_size(replace(entries$size, dim, length(positions)))
  if (dim == 1) {
    # The entries of a slice are adjacent, so the others are not looked at.
    first_key <- function(slices) Reduce(`*`, size[-1], slices)
    start <- function(slices) tch_searchsorted(entries$keys, first_key(slices))
    found <- expand_ranges(start(positions), start(positions + 1L))
    moves <- first_key(found$ranges - 1L - take_at(positions, found$ranges))
    keys <- take_at(entries$keys, found$positions) + moves
    return(new_sparse(keys, take_at(entries$values, found$positions), size))
  }
  sorted <- tch_sort(positions)
  own <- coordinates_of(entries)[[dim]]
  found <- expand_ranges(
    tch_searchsorted(sorted$values, own), tch_searchsorted(sorted$values, own, TRUE)
  )
  coordinates <- coordinates_of(
    list(keys = take_at(entries$keys, found$ranges), size = entries$size)
  )
  coordinates[[dim]] <- take_at(sorted$indices, found$positions) - 1L
  coalesce_entries(keys_from(coordinates, size), take_at(entries$values, found$ranges), size)
}

without_dims <- function(x, is_dropped) {
  x <- sparse_reshaped(x, shape_of(x)[!is_dropped])
  if (all(is_dropped)) tch_to_dense(x) else x
}

sparse_subset <- function(x, subscripts, drop) {
  shape <- input_shape(x)
  is_given <- !vapply(subscripts, is.symbol, NA)
  if (length(subscripts) <= 1 && !any(is_given)) return(tch_clone(x))
  if (length(subscripts) != length(shape)) {
    refuse_sparse(why = "This reads a sparse tensor as a vector, with a single subscript.")
  }
  for (dim in which(is_given)) {
    positions <- .External(C_operate, "chosen", subscripts[dim], shape[dim], dim)
    x <- sparse_selected(x, dim, positions)
  }
  without_dims(x, check_flag(drop, "drop") & shape_of(x) == 1)
}

sparse_index_select <- function(input, dim, index) {
  shape <- sized_shape(input)
  dim <- check_dim(dim, length(shape))
  tch_index_select(slices_like(input, dim), dim, index) # for its checks
  positions <- .External(C_operate, "positions", tch_flatten(as_index(index)), shape[dim])
  sparse_selected(input, dim, positions)
}

# The functions below try a view on a dense tensor that takes no memory, so that the rules for its
# arguments are the engine's.

# A dense tensor with the size of `x` along `dim`, and 1 along the other dimensions.
slices_like <- function(x, dim) {
  shape <- sized_shape(x)
  dim <- check_dim(dim, length(shape))
  tch_expand(tch_zeros(1), replace(shape * 0 + 1, dim, shape[dim]))
}

# The sizes of the dense tensor are the numbers of its dimensions, and so show their new order.
sparse_reordered <- function(operation) {
  function(x, ...) {
    numbered <- tch_expand(tch_zeros(integer()), seq_len(ndim_of(x)))
    sparse_permuted(x, shape_of(.External(C_operate, operation, numbered, ...)))
  }
}

sparse_narrow <- function(x, dim, start, length) {
  length <- length(tch_narrow(slices_like(x, dim), dim, start, length))
  dim <- check_dim(dim, ndim_of(x))
  start <- check_number(start, "start")
  skipped <- if (start > 0) start - 1 else start + shape_of(x)[dim]
  sparse_selected(x, dim, tch_arange(skipped, skipped + length))
}

sparse_select <- function(x, dim, index) {
  tch_select(slices_like(x, dim), dim, index) # for its checks
  without_dims(tch_narrow(x, dim, index, 1), seq_len(ndim_of(x)) == check_dim(dim, ndim_of(x)))
}

sparse_parts <- function(operation) {
  function(x, how, dim) {
    sizes <- vapply(.External(C_operate, operation, slices_like(x, dim), how, dim), length, 0)
    Map(function(end, size) tch_narrow(x, dim, end - size + 1, size), cumsum(sizes), sizes)
  }
}

sparse_flatten <- function(x, start_dim, end_dim) {
  shape <- shape_or_one(x)
  count <- ndim_of(tch_flatten(tch_zeros(shape * 0 + 1), start_dim, end_dim))
  joined <- check_dim(start_dim, length(shape)) + 0:(length(shape) - count)
  sparse_reshaped(x, append(shape[-joined], prod(shape[joined]), joined[1] - 1))
}

sparse_repeat <- function(x, repeats, dim) {
  if (is.null(dim)) return(tch_repeat_interleave(tch_flatten(x), repeats, 1))
  tch_index_select(x, dim, tch_repeat_interleave(seq_along(slices_like(x, dim)), repeats))
}
