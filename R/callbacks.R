# The function that a solver calls, from lifted code to the solvers of src/solvers. It is recorded
# once for each way through its `if`s, as the solver meets them, and then runs without R.

most_callback_branches <- 500

# The state of the solvers in lifted code. `is_recording` says whether a callback is being recorded.
# With `imitate`, the forms of the solvers call R's own on the values of tensors. With `record` too,
# they record the user's function for that, which is much faster, but any solver inside it is then
# ours. `comparisons` counts the comparisons of tensors in lifted code.
solving <- list2env(
  list(is_recording = FALSE, imitate = FALSE, record = FALSE, comparisons = 0), NULL, emptyenv()
)

with_solving <- function(settings, code) {
  before <- mget(names(settings), solving)
  on.exit(list2env(before, solving))
  list2env(settings, solving)
  code
}

# Makes a callback of `f`, which takes one vector of arguments, such as `first`. Nothing is
# differentiated by the first `held` elements of that vector.
new_callback <- function(f, first, held = 0) {
  callback <- list2env(list(f = f, held = held, parts = list()), parent = emptyenv())
  add_branch(callback, first)
  callback
}

add_branch <- function(callback, arguments) {
  # A callback that has been used starts afresh, since the operations that have used it would lack
  # the parameters of a new branch.
  if (isTRUE(callback$is_used)) list2env(list(handle = NULL, parts = list()), callback)
  callback$is_used <- FALSE
  if (length(callback$parts) == most_callback_branches) {
    abort(
      "value", "Its function takes more than ", most_callback_branches, " different ways, by `if` ",
      "or by subscripts. Use `ifelse()` or `approx()` there."
    )
  }
  # The arguments require grad, so that a solver inside `f` takes them for parameters with a
  # gradient.
  x <- variable_from(as_vector(as_dtype(arguments)), FALSE)
  run <- function() list(list(as_vector(as_dtype(callback$f(x)))))
  settings <- list(is_recording = TRUE, imitate = FALSE, record = FALSE)
  record <- function() with_solving(settings, with_recording(TRUE, record_graph(list(x), run)))
  # A first run may fail for a passing reason, as when it fills a cache or memory is short.
  graph <- withCallingHandlers(
    record()$graph %||% record()$graph,
    ctensor_error_device = function(error) refuse_gpu_callback()
  )
  if (is.null(graph)) {
    abort("value", "Its function draws random tensors, reads values into R or has side effects.")
  }
  added <- .Call(C_add_branch, callback$handle, graph, x, callback$held)
  if (is_cuda(added[[2]])) refuse_gpu_callback()
  callback$handle <- added[[1]]
  callback$parts <- c(callback$parts, added[2])
}

refuse_gpu_callback <- function() {
  abort(
    "device", "Solvers run on the CPU, but its function uses a tensor on a GPU.\n",
    "Move that with `$cpu()` first. Gradients flow back through the copy."
  )
}

# The operation of src/solvers/operations.c. `prepare(parameters)` gives its free inputs.
run_solver <- function(callback, kind, given = 0, prepare = identity, unbounded = 0,
                       tolerance = 0, negligible = 0, longest_step = Inf) {
  force(callback)
  given <- as_vector(as_dtype(given))
  run <- function(inputs, explores) {
    .External(
      C_operate, "solver", kind, callback$handle, inputs, given, explores, unbounded, tolerance,
      negligible, longest_step
    )
  }
  repeat {
    missed <- without_recording(
      with_no_grad(as.double(run(prepare(tch_cat(callback$parts)), TRUE)))
    )
    if (length(missed) == 0) break
    add_branch(callback, missed)
  }
  callback$is_used <- TRUE
  run(prepare(tch_cat(callback$parts)), FALSE)
}

# The callback's results for each row of the matrix `arguments`.
call_on_rows <- function(callback, arguments) {
  force(arguments)
  run_solver(callback, "values", prepare = function(parameters) {
    tch_cat(list(arguments, tch_expand(parameters, c(nrow(arguments), length(parameters)))), 2)
  })
}

# A function of a matrix of R's numbers, which gives `f` of each row.
record_for_numbers <- function(f, first) {
  callback <- new_callback(f, first)
  function(rows) as.double(read_as_r(call_on_rows(callback, as_dtype(rows))))
}

# Gives the result of the solver `name` in lifted code. `solve_in_r(take)` calls R's own solver, and
# passes each result of the user's function through `take_elements()`. It is used if neither those
# results nor `arguments` hold a tensor. Otherwise `solve()` is used, and if that fails, R's own
# solver runs to see whether R would fail too. A result of R's that `is_error()` is returned, for
# the caller to raise.
choose_solver <- function(name, arguments, solve, solve_in_r, is_error = function(result) FALSE) {
  if (solving$imitate) return(solve_in_r(read_as_r))
  if (!holds_tensor(arguments)) {
    # A function that only compares a tensor gives R's numbers, and still depends on it.
    before <- solving$comparisons
    result <- callCC(function(leave) {
      solve_in_r(function(y) {
        has_compared <- isTRUE(lifting$is_tracked) && solving$comparisons > before
        if (has_compared || holds_tensor(list(y))) leave(NULL) else y
      })
    })
    if (!is.null(result)) return(result)
  }
  tryCatch(solve(), error = function(error) {
    if (inherits(error, "ctensor_error_memory")) raise_refusal(error)
    settings <- list(is_recording = FALSE, imitate = TRUE)
    result <- without_recording(with_solving(settings, suppressWarnings(solve_in_r(read_as_r))))
    if (is_error(result)) return(result)
    refusal <- tryCatch(ctensor_error = identity, abort(
      "unsupported", "`", name, "()` failed on tensors, so it cannot be differentiated.\n",
      conditionMessage(error),
      call = NULL
    ))
    raise_refusal(structure(refusal, class = c("ctensor_error_solver", class(refusal))))
  })
}
