# The derivatives of a joint negative log likelihood that the Laplace approximation needs. `theta`
# holds the outer parameters and `u` the random effects, both as float64 vectors.
#
# R runs the function once for each way through its `if`s. Such a *branch* has a graph, the pattern
# of its Hessian in `u`, and plans that are made from those. A *point* is `theta` and `u` with the
# `branch` that holds there, the `value`, and the `slope` in `u`.

most_branches <- 8

# Returns a function of `theta` and `u` that gives their point, or NULL where `f(list(theta, u))`
# has no finite value. `is_outside(theta, u)` finds the latter out in plain R, which is quicker than
# to lift `f` again.
build_joint <- function(f, is_outside) {
  branches <- list()
  enter <- function(branch, theta, u) {
    found <- branch$slope$run(theta, u)
    if (is.null(found)) return()
    list(theta = theta, u = u, branch = branch, value = as.double(found[[1]]), slope = found[[2]])
  }
  record <- function(theta, u) {
    if (length(branches) > 0 && is_outside(theta, u)) return()
    branch <- record_branch(f, theta, u, if (length(branches) > 0) branches[[1]]$pattern)
    point <- enter(branch, theta, u)
    if (!is.null(point)) branches <<- utils::head(c(branch, branches), most_branches)
    point
  }
  locate <- function(theta, u) {
    for (k in seq_along(branches)) {
      point <- enter(branches[[k]], theta, u)
      if (is.null(point)) next
      if (k > 1) branches <<- c(branches[k], branches[-k])
      return(point)
    }
    record(theta, u)
  }
  function(theta, u) {
    point <- locate(theta, u)
    if (!is.null(point) && is.finite(point$value)) point
  }
}

# `pattern` is that of another branch, whose analysis may serve again.
record_branch <- function(f, theta, u, pattern) {
  variables <- lapply(list(theta, u), variable_from, FALSE)
  graph <- record_graph(variables, function() {
    y <- with_recording(TRUE, f(variables))
    list(if (!is.null(y)) list(y))
  })$graph
  branch <- list2env(list(pattern = pattern), parent = emptyenv())
  # Gives `action(y, theta, u)`, or NULL where the branch does not hold. A function that reads its
  # parameters into R has no graph, and runs each time.
  branch$apply <- function(action, theta, u) {
    variables <- lapply(list(theta, u), variable_from, FALSE)
    y <- if (is.null(graph)) f(variables) else .Call(C_run_graph, graph, variables, NULL)[[1]]
    if (!is.null(y)) action(y, variables[[1]], variables[[2]])
  }
  branch$plan <- function(action, constants = list()) {
    plan_work(can_record = !is.null(graph), constants = constants, function(theta, u, ...) {
      branch$apply(function(y, theta, u) action(y, theta, u, ...), theta, u)
    })
  }
  branch$slope <- branch$plan(
    function(y, theta, u) c(list(y), compute_gradients(y, list(u), NULL, FALSE))
  )
  branch
}

# The `keys` of the lower triangle of a Hessian, the places of its `diagonal` among them, and the
# `analysis` for its factor.
analyse_curvature <- function(keys, count, earlier) {
  if (!is.null(earlier) && tch_equal(keys, earlier$keys)) return(earlier)
  is_diagonal <- tch_eq(tch_remainder(keys, as.integer(count + 1)), 0L)
  list(
    keys = keys, diagonal = reshape_tensor(tch_nonzero(is_diagonal), count),
    analysis = analyse_pattern(keys, count)
  )
}

# Gives the branch of `point` the pattern of its Hessian, and the plans that depend on that. Only a
# plan checks all that a pattern assumes, so a branch that is not replayed finds its pattern again
# at each point.
prepare_curvature <- function(point) {
  branch <- point$branch
  if (!is.null(branch$entries) && branch$slope$is_replayed()) return()
  find <- function(y, theta, u) find_curvature(y, u)
  curvature <- with_recording(TRUE, with_tracing(branch$apply(find, point$theta, point$u)))
  pattern <- branch$pattern <- analyse_curvature(curvature$keys, length(point$u), branch$pattern)
  is_constant <- branch$is_constant <- isTRUE(curvature$is_constant) && branch$slope$is_replayed()
  branch$entries <- branch$plan(constants = curvature, function(y, theta, u) {
    list(fill_curvature(curvature, y, u, FALSE))
  })
  branch$gradient <- branch$plan(constants = c(curvature, pattern), function(y, theta, u, factor) {
    # The derivative of the log determinant is the sum of the inverse times the derivative of the
    # Hessian, entry by entry. Half of that is needed, and an entry below the diagonal stands for
    # two.
    inverse <- inverse_entries(pattern$analysis, factor)
    halves <- tch_index_fill(tch_ones_like(inverse), 1, pattern$diagonal, 0.5)
    total <- y + tch_sum(fill_curvature(curvature, y, u, TRUE) * (inverse * halves))
    if (is_constant) return(compute_gradients(total, list(theta), NULL, FALSE))
    slopes <- compute_gradients(total, list(theta, u), NULL, FALSE)
    # The mode moves with `theta`, as the implicit function theorem says.
    shift <- solve_factor(pattern$analysis, factor, slopes[[2]])
    slope <- compute_gradients(y, list(u), NULL, TRUE)[[1]]
    list(slopes[[1]] - compute_gradients(slope, list(theta), shift, FALSE)[[1]])
  })
}

# The Hessian in `u` at a point: its `entries`, their `pattern`, and the `point` itself.
find_hessian <- function(point) {
  prepare_curvature(point)
  branch <- point$branch
  list(
    entries = branch$entries$run(point$theta, point$u)[[1]], pattern = branch$pattern,
    point = point, find_gradient = branch$gradient$run
  )
}

# Adds the `factor` of the Hessian with `ridge` on its diagonal, and its `log_determinant`, which is
# NaN if that is not positive definite.
factor_hessian <- function(hessian, ridge = NULL) {
  pattern <- hessian$pattern
  entries <- hessian$entries
  if (!is.null(ridge)) entries <- tch_index_add(entries, 1, pattern$diagonal, ridge)
  hessian$factor <- factor_values(pattern$analysis, entries)
  hessian$log_determinant <- as.double(log_determinant_of(pattern$analysis, hessian$factor))
  hessian$has_ridge <- !is.null(ridge)
  hessian
}

solve_hessian <- function(hessian, b) solve_factor(hessian$pattern$analysis, hessian$factor, b)

read_diagonal <- function(hessian, entries = hessian$entries) {
  as.double(tch_index_select(entries, 1, hessian$pattern$diagonal))
}

# The diagonal of the inverse.
find_inner_variances <- function(hessian) {
  read_diagonal(hessian, inverse_entries(hessian$pattern$analysis, hessian$factor))
}
