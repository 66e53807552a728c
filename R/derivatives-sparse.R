# Sparse Jacobians and Hessians. A Hessian is the Jacobian of a gradient, whose symmetry saves
# passes. The work has two steps, so that a pattern can be found once and filled at many points.
#
# First, find_sparsity() gives the pattern and its colours, of a result that was computed inside the
# same with_tracing(). They hold for any values of the tensors that required grad then, among the
# inputs or not, as long as the function takes the same branches in R and its logical subscripts
# stay the same. Then fill_sparsity() gives the values. It needs no tracing and is made of dense
# operations, so it can be compiled and differentiated.

sparse_jacobian <- function(f, x, create_graph) {
  with_tracing(differentiate(f, x, create_graph, function(y, inputs, unwrap) {
    # Forward passes do not follow corners, which a derivative of the result would need.
    kind <- if (create_graph) "rows" else "both"
    unwrap(sparse_blocks(list(y), inputs, kind, create_graph)[[1]])
  }))
}

sparse_hessian <- function(f, x, create_graph) {
  with_tracing(differentiate(f, x, create_graph, function(y, inputs, unwrap) {
    slopes <- gradients(check_single(y), inputs, NULL, TRUE)
    unwrap(lapply(sparse_blocks(slopes, inputs, "symmetric", create_graph), unwrap))
  }))
}

# See "Tracing" in src/autograd/sparsity.h.
with_tracing <- function(code) {
  before <- .Call(C_trace_moves, TRUE)
  on.exit(.Call(C_trace_moves, before))
  code
}

# src/sparse/colouring.h describes the kinds and the fields of the result. Its `passes` are the
# counts of backward and of forward ones.
find_sparsity <- function(y, inputs, kind) group_reads(colour_pattern(y, inputs, kind))

colour_pattern <- function(y, inputs, kind) {
  kinds <- c("rows", "both", "symmetric", "lower")
  .Call(C_find_sparsity, y, unname(inputs), match(kind, kinds) - 1L)
}

# The results of all passes together may be far larger than the entries, so they are read in
# `groups`. Each has its `passes`, and its `places` in their results. If there are several, the
# `sources` are the places of the entries among all that was read.
group_reads <- function(sparsity) {
  places <- sparsity$places
  widths <- lengths(sparsity[c("column_passes", "row_passes")], FALSE)
  ends <- cumsum(rep(as.double(widths), sparsity$passes))
  room <- max(most_batched_elements, 4 * length(places))
  groups <- unname(split(seq_along(ends), ceiling(ends / room)))
  if (length(groups) > 1) {
    sorted <- tch_sort(places)
    sparsity$sources <- tch_argsort(sorted$indices)
    bounds <- tensor(c(0, ends), "int64")
    before <- as.double(tch_searchsorted(sorted$values, bounds, right = TRUE)) - 1
  }
  sparsity$groups <- lapply(groups, function(passes) {
    if (length(groups) == 1) return(list(passes = passes, places = places))
    first <- passes[1]
    own <- tch_narrow(sorted$values, 1, before[first] + 1, before[max(passes) + 1] - before[first])
    list(passes = passes, places = tch_eval(tch_sub(own, tch_select(bounds, 1, first))))
  })
  sparsity$places <- NULL
  sparsity
}

# The values of the entries, in the order of their keys.
fill_sparsity <- function(sparsity, y, inputs, create_graph) {
  device <- device_of(y)
  if (length(sparsity$groups) == 0) return(tch_zeros(0, device = device))
  rows <- reshaped(cast(sparsity$row_passes, NULL, device), shape_of(y))
  backward <- sparsity$passes[1]
  if (sparsity$passes[2] > 0) push <- forward_passes(y, inputs)
  run_pass <- function(pass) {
    if (pass > backward) return(push(tch_eq(sparsity$column_passes, pass - backward)))
    join_elements(gradients(y, inputs, tch_eq(rows, pass), create_graph), device)
  }
  parts <- lapply(sparsity$groups, function(group) {
    tch_index_select(join_elements(lapply(group$passes, run_pass)), 1, group$places)
  })
  if (length(parts) == 1) parts[[1]] else tch_index_select(tch_cat(parts), 1, sparsity$sources)
}

# The pattern of the Hessian of the single value `y` by the vector `u`. Its `keys` are those of the
# lower triangle, with the whole diagonal. It `is_constant` only if it cannot depend on `u`.
find_curvature <- function(y, u) {
  slope <- gradients(y, list(u), NULL, TRUE)[[1]]
  c(find_sparsity(tch_add(slope, u), list(u), "lower"), is_constant = FALSE)
}

# The values of those entries, for a `y` that was computed in the same way.
fill_curvature <- function(curvature, y, u, create_graph) {
  fill_sparsity(curvature, gradients(y, list(u), NULL, TRUE)[[1]], list(u), create_graph)
}

# One vector with the elements of all, in row-major order.
join_elements <- function(tensors, device = device_of(tensors[[1]])) {
  vectors <- lapply(unname(tensors), function(x) cast(reshaped(x, length(x)), NULL, device))
  if (length(vectors) == 1) vectors[[1]] else tch_cat(vectors)
}

# A function that multiplies the Jacobian by a direction. A backward pass is linear in its seed, so
# its gradient by that seed is such a product. At a corner it takes the mean slope, as rows do.
forward_passes <- function(y, inputs) {
  before <- .Call(C_follow_corners, FALSE)
  on.exit(.Call(C_follow_corners, before))
  seed <- tch_ones_like(y, requires_grad = TRUE)
  pulled <- join_elements(gradients(y, inputs, seed, TRUE), device_of(y))
  function(direction) {
    join_elements(gradients(pulled, list(seed), cast(direction, NULL, device_of(y)), FALSE))
  }
}

# For each of `outputs`, a list of its sparse derivatives by each of `inputs`.
sparse_blocks <- function(outputs, inputs, kind, create_graph) {
  if (length(inputs) == 0) return(lapply(outputs, function(y) inputs))
  y <- join_elements(outputs)
  sparsity <- find_sparsity(y, inputs, kind)
  values <- cast(fill_sparsity(sparsity, y, inputs, create_graph), NULL, "cpu")
  heights <- vapply(outputs, length, 0)
  widths <- vapply(inputs, length, 0)
  is_whole <- length(inputs) == 1
  if (!is_whole) at <- coordinates_of(list(keys = sparsity$keys, size = c(length(y), sum(widths))))
  cut_block <- function(output, top, input, left) {
    size <- check_sparse_size(c(shape_of(output), shape_of(input)))
    if (is_whole) return(new_sparse(sparsity$keys, cast(values, dtype_of(input)), size))
    row <- tch_sub(at[[1]], top)
    column <- tch_sub(at[[2]], left)
    is_inside <- row >= 0L & row < length(output) & column >= 0L & column < length(input)
    keys <- keys_from(list(row[is_inside], column[is_inside]), c(length(output), length(input)))
    new_sparse(keys, cast(values[is_inside], dtype_of(input)), size)
  }
  Map(function(output, top) {
    Map(function(input, left) cut_block(output, top, input, left), inputs, cumsum(widths) - widths)
  }, outputs, cumsum(heights) - heights)
}
