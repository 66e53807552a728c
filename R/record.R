# When a compiled function is recorded, and which plans are kept. src/plan does the rest.

most_plans <- 16
most_traces <- 32
# How many calls in a row may find no plan.
most_misses <- 20
longest_pause <- 1024

# The bytes of R's data that plans may keep for values that have since been replaced.
most_stale_bytes <- 64e6

# Functions that share `notices` give one message, and keep one survey and graph, between them. A
# function `is_alone` if no other code of the user's runs between its calls, so that its data and
# methods need not be compared.
new_compiled <- function(f, strict = FALSE, notices = new.env(parent = emptyenv()), trust = FALSE,
                         is_alone = FALSE) {
  list2env(parent = emptyenv(), list(
    f = f, strict = strict, trust = trust, is_alone = is_alone, notices = notices, reference = NULL
  ))
}

# All that a function has learnt from its calls. It is not saved with the function.
cache_of <- function(state) {
  cache <- .Call(C_referred, state$reference)
  if (is.null(cache)) {
    cache <- list2env(list(plans = list(), misses = 0, pause = 0, skips = 0), parent = emptyenv())
    state$reference <- .Call(C_weak_reference, state, cache)
  }
  cache
}

is_taping <- function() !.Call(C_suspend_recording, NULL)

# Evaluates `code` outside any recording. It is for work that has no effect on what a function
# returns, such as printing.
without_recording <- function(code) {
  before <- c(.Call(C_suspend_recording, TRUE), .Call(C_suspend_graphs, TRUE))
  on.exit(c(.Call(C_suspend_recording, before[1]), .Call(C_suspend_graphs, before[2])))
  code
}

# Counts down the calls for which recording has paused.
is_paused <- function(state) {
  cache <- cache_of(state)
  cache$skips > 0 && (cache$skips <- cache$skips - 1) >= 0
}

# The walk over the function; or NULL if it is not pure, or recording has paused.
prove_pure <- function(state, arguments = NULL) {
  if (is_paused(state)) return()
  walk <- walk_function(state, arguments)
  if (is.null(walk$obstacle)) return(walk)
  give_up(state, walk$obstacle[1], walk$obstacle[2])
  NULL
}

# Gives the survey for a call, or NULL. The last survey serves for as long as nothing in it has
# changed. Otherwise the name of what has changed is noted, for a later message.
current_survey <- function(state, arguments) {
  if (is_paused(state)) return()
  shared <- cache_of(state$notices)
  last <- shared$survey
  shared$changed <- if (!is.null(last)) .Call(C_changed_variable, last, arguments)
  if (!is.null(last) && is.null(shared$changed)) return(last)
  shared$graph <- NULL
  shared$survey <- if (!is.null(last) && shared$changed != "...") refresh_survey(last, arguments)
  walk <- if (is.null(shared$survey)) prove_pure(state, arguments)
  if (!is.null(walk)) shared$survey <- survey_of(walk, arguments, last)
  shared$survey
}

# `run()` calls the function with `arguments`, for which no plan has fitted, and returns a list.
run_recorded <- function(state, arguments, run) {
  survey <- current_survey(state, arguments)
  tensors <- if (!is.null(survey)) .Call(C_start_recording, survey, arguments)
  if (is.null(tensors)) return(run())
  cache <- cache_of(state)
  # `run_shared()` reads this environment, and leaves a new graph in it.
  now <- cache$recording <- list2env(list(tensors = tensors))
  on.exit({
    .Call(C_end_recording)
    cache$recording <- NULL
  })
  heard <- listen_to(function() run_with_graph(tensors, run), survey$prints)
  result <- heard$result$result
  review <- .Call(C_review_recording, survey, arguments, tensors, result)
  obstacle <- review$obstacle %||% heard$obstacle %||% if (!is.null(review$changed)) "changed"
  obstacle <- obstacle %||% if (!is_replayable_value(result)) "result"
  if (is.null(obstacle) && !is.null(now$graph)) assign("graph", now$graph, cache_of(state$notices))
  # A plan usually needs two runs with the same trace. A graph can only do what it did before, so
  # there one run is enough, and its trace counts as seen. That is not done for a later graph, which
  # is one of other branches that may not come again.
  is_first <- !is.null(now$graph) && is.null(cache$traces) && !isTRUE(state$may_run_once)
  if (is_first || isTRUE(now$is_from_graph)) cache$traces <- c(review$trace, cache$traces)
  obstacle <- obstacle %||% try_plan(cache, survey, result, review$trace, heard$result$graph)
  .Call(C_end_recording)
  note_obstacle(state, obstacle, review$changed)
  result
}

# Gives the `result` of `run()`, and an `obstacle` if it signals a condition or if sink() sends what
# it prints to a connection.
listen_to <- function(run, prints) {
  obstacle <- copy <- NULL
  if (prints && sink.number() > 0) {
    copy <- rawConnection(raw(), "w")
    sink(copy, split = TRUE)
    on.exit({
      sink()
      close(copy)
    })
  }
  result <- withCallingHandlers(run(), condition = function(condition) {
    if (sink.number("message") != 2) obstacle <<- "sink"
    if (!inherits(condition, "message")) obstacle <<- "condition"
  })
  if (!is.null(copy) && length(rawConnectionValue(copy)) > 0) obstacle <- "sink"
  list(result = result, obstacle = obstacle)
}

survey_in <- function(plan) plan[[2]]

# The plans that are kept beside a new one with `survey`.
plans_to_keep <- function(plans, survey) {
  if (length(plans) == 0) return(plans)
  plans <- utils::head(plans, most_plans - 1)
  stale_bytes <- vapply(plans, function(plan) {
    is_replaced <- function(pattern) !any(vapply(survey$large, identical, NA, pattern))
    sum(vapply(Filter(is_replaced, survey_in(plan)$large), utils::object.size, 0))
  }, 0)
  plans[stale_bytes == 0 | cumsum(stale_bytes) <= most_stale_bytes]
}

is_replayable_value <- function(x) {
  if (is_tensor(x)) {
    # The state of a sparse tensor has five variables, which are all that a plan can make again.
    parts <- if (is_sparse(x) && !has_names(x)) 5L else 1L
    sizes <- lengths(attributes(without_names(x)), FALSE)
    is_plain <- length(sizes) == 2 && min(sizes) == 1 && max(sizes) == parts
    return(is_plain && !(has_names(x) && holds_tensor(attributes_of(x))))
  }
  (is.null(x) || is.atomic(x) || is.list(x)) &&
    all(vapply(c(if (is.list(x)) unclass(x), list()), is_replayable_value, NA)) &&
    all(vapply(attributes(x), function(x) is.atomic(x) || all(rapply(list(x), is.atomic)), NA))
}

count_replays <- function(cache) {
  sum(vapply(cache$plans, function(plan) c(.Call(C_plan_figures, plan), 0)[1], 0))
}

# Makes a plan if an earlier run has done the same. Returns NULL, or an obstacle.
try_plan <- function(cache, survey, result, trace, graph) {
  runs <- count_replays(cache)
  if (runs > (cache$runs %||% 0)) cache$misses <- cache$pause <- 0
  cache$runs <- runs
  is_repeat <- trace %in% cache$traces
  cache$misses <- cache$misses + if (is_repeat) 0.25 else 1
  if (!is_repeat) cache$traces <- c(trace, cache$traces)[seq_len(most_traces)]
  if (cache$misses > most_misses) return("varies")
  if (!is_repeat) return()
  plan <- .Call(C_make_plan, survey, result, graph)
  if (is.character(plan)) return(plan)
  cache$plans <- c(list(plan), plans_to_keep(cache$plans, survey))
  cache$runs <- count_replays(cache)
  cache$has_effects <- isTRUE(cache$has_effects) || isTRUE(.Call(C_plan_figures, plan)[4] > 0)
  cache$reason <- NULL
}

# These obstacles may happen only once, as when a function makes on its first call what it then
# keeps. So they are forgiven the first time.
passing_obstacles <- c("condition", "changed", "unknown", "error")

note_obstacle <- function(state, obstacle, name) {
  cache <- cache_of(state)
  if (identical(obstacle, "varies")) {
    name <- cache_of(state$notices)$changed
    obstacle <- if (is.null(name)) "branches" else "varies"
    # After the pause, the function gets a few calls in which to find that its values have settled.
    cache$misses <- most_misses - 3
  }
  is_first <- is.null(cache$obstacle)
  cache$obstacle <- obstacle
  if (!is.null(obstacle) && !(is_first && obstacle %in% passing_obstacles)) {
    give_up(state, obstacle, name)
  }
}

# The function is recorded again after a pause, which doubles each time.
give_up <- function(state, obstacle, name) {
  cache <- cache_of(state)
  unnamed <- if (obstacle == "changed") "a field or variable" else "an argument"
  what <- if (identical(name, "...")) unnamed else paste0("`", name, "`")
  cache$reason <- sub("NAME", what, obstacle_texts[[obstacle]], fixed = TRUE)
  if (state$strict) abort("unsupported", "This function cannot be compiled: ", cache$reason)
  cache$skips <- cache$pause <- min(2 * cache$pause + 4, longest_pause)
  if (isTRUE(state$notices$has_told)) return()
  state$notices$has_told <- TRUE
  inform_user("compile", "This compiled function runs as it is: ", cache$reason)
}

obstacle_texts <- c(
  "<<-" = "it assigns NAME with `<<-`.\nReturn the value, or change a tensor in place.",
  "function" = paste0(
    "it calls NAME, which is not known to be pure.\n",
    "Call that outside. If it is pure, use `tch_compile(f, trust = TRUE)` in place of your ",
    "function, model or loss `f`."
  ),
  hidden = paste0(
    "it calls NAME, which is a variable of its own and also a function that is not known to be ",
    "pure.\nRename the variable."
  ),
  unreadable = "its code could not be followed: NAME.\nSplit it into smaller functions.",
  "by name" = paste0(
    "it may give `do.call()` or `lapply()` the name of a function that it makes as it runs.\n",
    "Look the function up outside, and call it directly."
  ),
  writes = "it calls NAME, which writes to a file or a connection.\nWrite outside.",
  sink = "it prints while `sink()` sends the output to a connection.\nPrint outside.",
  "reads call" = "it looks at its caller with NAME.\nCompile the part that takes only values.",
  global = paste0(
    "it uses the global environment, or a package's, as a value.\n",
    "Pass what it needs as arguments."
  ),
  many = "it can see more than 10,000 variables.\nPass what it needs as arguments.",
  values = paste0(
    "it reads the values of a tensor into R, as `$item()` and `as.numeric()` do.\n",
    "Compute with tensors throughout, and read the result outside."
  ),
  shape = paste0(
    "a shape in it depends on values, as that of `x[x > 0]` does.\n",
    "Keep all elements and use `tch_where()`, or select outside."
  ),
  sparse = "it finds the pattern of a sparse derivative.\nCompile the function inside that call.",
  pinned = "it writes to memory that C code has borrowed.\nWrite to a `$clone()`.",
  unknown = paste0(
    "it uses a tensor that has attributes, or that its code does not name.\n",
    "Pass the plain tensor as an argument."
  ),
  "old graph" = paste0(
    "it differentiates through work that was done before the call.\n",
    "Move that work inside, or `$detach()` its result."
  ),
  graph = "it leaves a graph behind.\nCall `$backward()` inside, or use `with_no_grad()`.",
  error = "it catches an error.\nTest for the case with `if` instead.",
  condition = "it gives a warning or signals a condition.\nRemove the cause of that.",
  random = paste0(
    "it uses R's own random numbers or `set.seed()`.\n",
    "Draw with `tch_randn()` and its kin, or draw outside and pass a tensor."
  ),
  settings = paste0(
    "it uses a setting such as an optimizer's `$lr`, or sets the default dtype.\n",
    "Do that between calls."
  ),
  hook = "it adds or runs a hook.\n`$remove()` the hook, and change `$grad` after `$backward()`.",
  reshape = "it changes the shape of a tensor in place.\nUse the form without `_`.",
  long = paste0(
    "it takes more than 4 million steps, 1 GB of constants, or the memory that is left.\n",
    "Compile a part, such as one step."
  ),
  changed = "it changes NAME outside itself.\nReturn the value, or change a tensor in place.",
  result = "it returns more than tensors, lists and vectors.\nReturn only those.",
  varies = "NAME has another shape or R value at every call.\nPass a changing number as a tensor.",
  branches = paste0(
    "it does something else at every call, as when its branches keep changing.\n",
    "Use `tch_where()` in place of `if`."
  )
)
