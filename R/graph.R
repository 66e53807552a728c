# Graphs of operations (src/graph) let work that R has done once be done again without R: for a
# batch of cases (R/transform.R), for each row of a Jacobian, and for each plan of an objective.

# The most elements that one value of a batched backward pass may have.
most_batched_elements <- 2^22

# `run()` gives a list that starts with a list of tensors. With `lists_rules`, a backward pass
# appears in the graph as the operations of its rules.
record_graph <- function(inputs, run, lists_rules = FALSE) {
  .Call(C_record_graph, inputs, run, lists_rules)
}

is_graphing <- function() !.Call(C_suspend_graphs, NULL)

# The gradients of each element of `y` in row-major order, stacked; or NULL if they must be found
# one by one. One backward pass is recorded, and then runs on batches of seeds. Elements that have
# the same of the `colours` share a row, and only the rows of the `wanted` colours are found.
batched_rows <- function(y, inputs, create_graph, colours = number_elements(y), wanted = colours) {
  # Nothing is batched while an outer graph is recorded, which could not tell what the values that
  # the rules have kept depend on.
  if (length(wanted) < 3 || !requires_grad(y) || is_graphing()) return()
  seeds_for <- function(first, count) {
    is_own <- tch_eq(tch_unsqueeze(tch_narrow(wanted, 1, first, count), 2), colours)
    reshape_tensor(cast_tensor(is_own, dtype_of(y)), c(count, shape_of(y)))
  }
  seed <- reshape_tensor(seeds_for(1, 1), shape_of(y))
  recorded <- record_graph(
    list(seed), function() list(compute_gradients(y, inputs, seed, TRUE)), TRUE
  )
  if (is.null(recorded$graph)) return()
  on.exit(.Call(C_free_graph, recorded$graph))
  size <- max(most_batched_elements %/% recorded$largest, 1)
  parts <- list()
  for (first in seq(1, length(wanted), size)) {
    seeds <- seeds_for(first, min(size, length(wanted) - first + 1))
    rows <- .Call(C_run_graph, recorded$graph, list(seeds), create_graph)
    if (is.null(rows)) return()
    parts[[length(parts) + 1]] <- lapply(rows, tch_eval)
  }
  lapply(stats::setNames(seq_along(inputs), names(inputs)), function(k) {
    if (length(parts) == 1) parts[[1]][[k]] else tch_cat(lapply(parts, `[[`, k))
  })
}

number_elements <- function(y) tch_arange(length(y), dtype = "int64", device = device_of(y))

# Gives `f(x)`, where `x` stands for the first argument of the compiled function `state`. While that
# is recorded, the states of one objective share a graph of `f`, so that R runs it once for all of
# their plans.
run_shared <- function(state, f, x) {
  now <- cache_of(state)$recording
  if (is.null(now)) return(f(x))
  inputs <- c(list(x), now$tensors[-1])
  key <- .Call(C_recording_key)
  # The shared graph is dropped along with the survey that it was recorded under.
  shared <- cache_of(state$notices)$graph
  found <- if (identical(key, shared$key)) .Call(C_run_graph, shared$graph, inputs, NULL)
  now$is_from_graph <- !is.null(found)
  if (now$is_from_graph) return(found[[1]])
  # A solver that fails in the graph also ends this recording, so the graph is dropped before the
  # next recording can try it again.
  assign("graph", NULL, cache_of(state$notices))
  recorded <- record_graph(inputs, function() {
    y <- f(x)
    list(if (is_tensor(y) && !is_sparse(y)) list(y), y)
  })
  if (!is.null(recorded$graph)) now$graph <- list(graph = recorded$graph, key = key)
  recorded$result[[2]]
}

# The tensors in `x`, in the order in which a pattern has them.
tensors_within <- function(x) {
  if (is_tensor(x)) return(list(stored_values(x)))
  do.call(c, c(list(list()), if (typeof(x) == "list") lapply(unname(unclass(x)), tensors_within)))
}

# Gives the `result` of `run()`. If that is to be differentiated, it also gives the `graph` from
# `tensors` to the result.
run_with_graph <- function(tensors, run) {
  if (!is_recording() || !any(vapply(tensors, requires_grad, NA))) return(list(result = run()))
  recorded <- record_graph(tensors, function() {
    result <- run()
    outputs <- tensors_within(result)
    list(if (any(vapply(outputs, requires_grad, NA))) outputs, result)
  })
  list(result = recorded$result[[2]], graph = recorded$graph)
}
