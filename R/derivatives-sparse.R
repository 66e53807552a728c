# Sparse Jacobians and Hessians. A Hessian is the Jacobian of a gradient, whose symmetry saves
# passes. The work has two steps, so that a pattern can be found once and filled at many points.
#
# First, `find_sparsity()` gives the pattern and its colours, for a result that was computed inside
# the same `with_tracing()`. They hold for any values of the tensors that required grad then,
# whether or not those are among the inputs, as long as the function takes the same branches in R
# and its logical subscripts stay the same. Then `fill_sparsity()` gives the values. It needs no
# tracing and is made of dense operations, so it can be compiled and differentiated.

# From this many passes on, it is faster to run them as a batch, above all in products and solves.
least_batched_passes <- 12

sparse_jacobian <- function(f, x, create_graph) {
  with_tracing(run_for_derivatives(f, x, create_graph, function(y, inputs, unwrap) {
    if (length(inputs) == 0) return(inputs)
    # Forward passes do not follow corners, which a derivative of the result would need.
    sparsity <- find_sparsity(y, inputs, if (create_graph) "rows" else "both")
    values <- fill_sparsity(sparsity, y, inputs, create_graph)
    unwrap(sparse_blocks(sparsity$keys, values, list(y), inputs)[[1]])
  }))
}

sparse_hessian <- function(f, x, create_graph) {
  with_tracing(run_for_derivatives(f, x, create_graph, function(y, inputs, unwrap) {
    check_single(y)
    if (length(inputs) == 0) return(inputs)
    slope <- join_slopes(y, inputs)
    sparsity <- colour_pattern(slope, inputs, "symmetric")
    way <- find_cuts(sparsity, y, inputs)
    values <- if (!is.null(way)) fill_by_cuts(way, length(sparsity$keys), y, inputs, create_graph)
    if (is.null(values) || !is_true_hessian(sparsity$keys, values, slope, inputs)) {
      values <- fill_sparsity(group_reads(sparsity), slope, inputs, create_graph)
    }
    unwrap(lapply(sparse_blocks(sparsity$keys, values, inputs, inputs), unwrap))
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
  colours <- cast_tensor(sparsity$row_passes, NULL, device)
  backward <- sparsity$passes[1]
  if (sparsity$passes[2] > 0) push <- forward_passes(y, inputs, create_graph)
  parts <- lapply(sparsity$groups, function(group) {
    passes <- group$passes
    pulled <- backward_passes(y, inputs, create_graph, colours, passes[passes <= backward])
    pushed <- lapply(passes[passes > backward] - backward, function(pass) {
      push(tch_eq(sparsity$column_passes, pass))
    })
    tch_index_select(join_elements(c(pulled, pushed), device), 1, group$places)
  })
  if (length(parts) == 1) parts[[1]] else tch_index_select(tch_cat(parts), 1, sparsity$sources)
}

# A list of tensors that has the elements of the results of these `passes`, one after the other.
backward_passes <- function(y, inputs, create_graph, colours, passes) {
  count <- length(passes)
  stacks <- if (count >= least_batched_passes) {
    batched_rows(y, inputs, create_graph, colours, tensor(passes, device = device_of(y)))
  }
  if (!is.null(stacks)) {
    rows <- Map(function(stack, x) reshape_tensor(stack, c(count, length(x))), stacks, inputs)
    return(list(tch_cat(lapply(unname(rows), cast_tensor, NULL, device_of(y)), 2)))
  }
  colours <- reshape_tensor(colours, shape_of(y))
  run_pass <- function(pass) compute_gradients(y, inputs, tch_eq(colours, pass), create_graph)
  do.call(c, lapply(passes, run_pass))
}

# The pattern of the Hessian of the single value `y` by the vector `u`. Its `keys` are those of the
# lower triangle, with the whole diagonal. It `is_constant` only if it cannot depend on `u`.
find_curvature <- function(y, u) {
  sparsity <- colour_pattern(tch_add(join_slopes(y, list(u)), u), list(u), "lower")
  sparsity$cuts <- find_cuts(sparsity, y, list(u))
  if (is.null(sparsity$cuts)) sparsity <- group_reads(sparsity)
  c(sparsity, is_constant = .Call(C_is_quadratic, y, list(u)))
}

# The values of the entries that `find_curvature()` has found, for a `y` that was computed in the
# same way. Exactly at a corner, they may mix its sides; see `is_true_hessian()`.
fill_curvature <- function(curvature, y, u, create_graph) {
  way <- curvature$cuts
  if (!is.null(way)) {
    values <- fill_by_cuts(way, length(curvature$keys), y, list(u), create_graph)
    if (!is.null(values)) return(values)
    curvature <- group_reads(curvature)
  }
  fill_sparsity(curvature, join_slopes(y, list(u)), list(u), create_graph)
}

join_slopes <- function(y, inputs) join_elements(compute_gradients(y, inputs, NULL, TRUE))

# One vector with the elements of all, in row-major order.
join_elements <- function(tensors, device = device_of(tensors[[1]])) {
  vectors <- lapply(
    unname(tensors), function(x) cast_tensor(reshape_tensor(x, length(x)), NULL, device)
  )
  if (length(vectors) == 1) vectors[[1]] else tch_cat(vectors)
}

# Returns a function that multiplies the Jacobian by a direction. A backward pass is linear in its
# seed, so its gradient by that seed is such a product. At a corner it takes the mean slope of the
# two sides, as a backward pass does.
forward_passes <- function(y, inputs, create_graph) {
  before <- .Call(C_follow_corners, FALSE)
  on.exit(.Call(C_follow_corners, before))
  seed <- tch_ones_like(y, requires_grad = TRUE)
  pulled <- join_elements(compute_gradients(y, inputs, seed, TRUE), device_of(y))
  function(direction) {
    join_elements(
      compute_gradients(
        pulled, list(seed), cast_tensor(direction, NULL, device_of(y)), create_graph
      )
    )
  }
}

# The entries of a derivative of all `outputs` by all `inputs`, as lists of sparse blocks.
sparse_blocks <- function(keys, values, outputs, inputs) {
  values <- cast_tensor(values, NULL, "cpu")
  heights <- vapply(outputs, length, 0)
  widths <- vapply(inputs, length, 0)
  is_whole <- length(inputs) == 1
  if (!is_whole) at <- coordinates_of(list(keys = keys, size = c(sum(heights), sum(widths))))
  cut_block <- function(output, top, input, left) {
    size <- check_sparse_size(c(shape_of(output), shape_of(input)))
    if (is_whole) return(new_sparse(keys, cast_tensor(values, dtype_of(input)), size))
    row <- tch_sub(at[[1]], top)
    column <- tch_sub(at[[2]], left)
    is_inside <- row >= 0L & row < length(output) & column >= 0L & column < length(input)
    own <- keys_from(list(row[is_inside], column[is_inside]), c(length(output), length(input)))
    new_sparse(own, cast_tensor(values[is_inside], dtype_of(input)), size)
  }
  Map(function(output, top) {
    Map(function(input, left) cut_block(output, top, input, left), inputs, cumsum(widths) - widths)
  }, outputs, cumsum(heights) - heights)
}
