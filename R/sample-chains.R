# Runs the chains of src/sampler, in this process or on a cluster.
#
# A *job* has the `starts` and `keys` of some chains as columns, the `settings` of the sample, and
# whether the `derivatives` are "exact" or "numerical". A *runner* is a list of functions:
#   advance(seconds)  runs for about that long, and gives each chain's `iterations` so far, with the
#                     `reason` if `nll` is not replayed
#   collect()         ends the chains, and gives the results of those that have draws, or NULL
#   close()           frees what the runner holds

diagnostic_names <- c(
  "log_density", "log_jacobian", "energy", "acceptance", "treedepth", "steps", "divergent",
  "rejected"
)

new_runner <- function(target, job) {
  settings <- job$settings
  numbers <- unlist(settings[c("warmup", "draws", "adapt_delta", "max_treedepth")])
  chains <- .Call(C_new_chains, job$starts, job$keys, as.double(c(length(target$labels), numbers)))
  cache <- cache_of(target$compiled)
  is_exact <- job$derivatives == "exact"
  arguments <- list(target$start)
  target$failure <- NULL
  advance <- function(seconds) {
    deadline <- read_clock() + seconds
    while (seconds > 0) {
      plans <- if (is_exact && is_pure(target$compiled)) cache$plans
      is_waiting <- .Call(
        C_run_chains, chains, lapply(plans, `[[`, 1), lapply(plans, survey_in), arguments, seconds
      )
      if (!any(is_waiting)) break
      for (k in which(is_waiting)) {
        question <- .Call(C_chain_question, chains, k)
        .Call(C_answer_chain, chains, k, answer_question(target, question, job$derivatives))
      }
      seconds <- deadline - read_clock()
    }
    list(iterations = .Call(C_chain_progress, chains)[1, ], reason = if (is_exact) cache$reason)
  }
  end <- function() {
    name_last <- function(names) list(iteration = NULL, chain = NULL, variable = names)
    .Call(C_end_chains, chains, list(name_last(target$labels), name_last(diagnostic_names)))
  }
  collect <- function() {
    progress <- .Call(C_chain_progress, chains)
    arrays <- end()
    result <- list(
      draws = arrays[[1]], diagnostics = arrays[[2]], step_size = progress[4, ],
      warmup_steps = progress[2, ], warmup_rejected = progress[3, ], failure = target$failure
    )
    counts <- progress[1, ] - settings$warmup
    if (all(counts == settings$draws)) return(result)
    if (any(counts > 0)) select_draws(result, min(counts[counts > 0]), counts > 0)
  }
  list(advance = advance, collect = collect, close = end)
}

arrays_of_draws <- c("draws", "diagnostics")
figures_of_chains <- c("step_size", "warmup_steps", "warmup_rejected")

select_draws <- function(result, count, chains = TRUE) {
  for (name in arrays_of_draws) {
    result[[name]] <- result[[name]][seq_len(count), chains, , drop = FALSE]
  }
  for (name in figures_of_chains) result[[name]] <- result[[name]][chains]
  result
}

# On a cluster

# Starts a runner on each worker, and returns one that passes its calls on to them.
new_remote <- function(cluster, target, job) {
  count <- ncol(job$starts)
  cluster <- cluster[seq_len(min(length(cluster), count))]
  jobs <- lapply(parallel::splitIndices(count, length(cluster)), function(own) {
    job$starts <- job$starts[, own, drop = FALSE]
    job$keys <- job$keys[, own, drop = FALSE]
    job
  })
  # An interrupt is held back until the workers have answered. Otherwise their answers would be
  # taken for those to a later question.
  ask <- function(f, ...) {
    answers <- holding_interrupt(on_workers(cluster, jobs, f, ...))
    for (answer in answers) if (inherits(answer, "error")) stop(answer)
    answers
  }
  close <- function() {
    holding_interrupt(try(on_workers(cluster, jobs, worker_end_chains), silent = TRUE))
  }
  model <- target$model
  holding_interrupt(prepare_workers(cluster, NULL))
  is_ready <- FALSE
  on.exit(if (!is_ready) close())
  globals <- read_globals(c(unwrap_function(model$nll), model$arguments))
  ask(worker_start_chains, model, globals, target$problem$value)
  is_ready <- TRUE
  list(
    advance = function(seconds) {
      answers <- ask(worker_call_runner, "advance", max(seconds, 0.1))
      gather <- function(name) unlist(lapply(answers, `[[`, name))
      list(iterations = gather("iterations"), reason = gather("reason")[1])
    },
    collect = function() join_chains(Filter(length, ask(worker_call_runner, "collect"))),
    close = close
  )
}

# The global variables that the functions among `roots` name.
read_globals <- function(roots) {
  places <- Filter(function(place) identical(place$env, globalenv()), list_homes(roots, TRUE))
  read_variables(globalenv(), unique(unlist(lapply(places, `[[`, "names"))))
}

# Starts the chains of a job on a worker, with the caller's `globals`. The worker's own variables of
# those names are put back at the end. `value` is the caller's `nll` at the start, by which the
# worker checks that it has the same posterior.
worker_start_chains <- function(job, model, globals, value) {
  worker$replaced <- read_variables(globalenv(), names(globals))
  worker$global_names <- names(globals)
  list2env(globals, globalenv())
  refuse <- function(text) {
    abort(
      "argument", "On a worker of `cluster`, `nll` ", text, "\nAttach its packages there with ",
      "`parallel::clusterEvalQ()`, and pass its data in `...`.", call = NULL
    )
  }
  tryCatch(error = identity, {
    target <- tryCatch(build_target(model), error = function(error) {
      refuse(paste("fails:", conditionMessage(error)))
    })
    if (!is_same_value(target$problem$value, value)) refuse("gives another value.")
    worker$runner <- new_runner(target, job)
    NULL
  })
}

# An error is returned, so that it keeps its class.
worker_call_runner <- function(job, name, ...) {
  tryCatch(worker$runner[[name]](...), error = identity)
}

worker_end_chains <- function(job) {
  if (!is.null(worker$runner)) worker$runner$close()
  rm(list = worker$global_names, envir = globalenv())
  list2env(as.list(worker$replaced), globalenv())
  worker$runner <- worker$replaced <- worker$global_names <- NULL
  NULL
}

join_chains <- function(parts) {
  if (length(parts) == 0) return()
  result <- parts[[1]]
  gather <- function(name) unlist(lapply(parts, `[[`, name))
  for (name in figures_of_chains) result[[name]] <- gather(name)
  result["failure"] <- list(gather("failure")[1])
  widths <- vapply(parts, function(part) ncol(part$draws), 0)
  rows <- seq_len(min(vapply(parts, function(part) nrow(part$draws), 0)))
  for (name in arrays_of_draws) {
    like <- result[[name]]
    whole <- array(0, c(length(rows), sum(widths), dim(like)[3]), dimnames(like))
    for (k in seq_along(parts)) {
      whole[, sum(widths[seq_len(k - 1)]) + seq_len(widths[k]), ] <- parts[[k]][[name]][rows, , ]
    }
    result[[name]] <- whole
  }
  result
}
