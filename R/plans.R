# Plans of the package's own work. Unlike a user's function, such work needs no proof of purity, and
# is recorded at its first call.

# `work` takes tensors, and reads nothing else but graphs and the tensors within `constants`. It
# gives a list of tensors, or NULL if a graph does not hold. `run()` gives the same without their
# histories, and `is_replayed()` says whether it has a plan.
plan_work <- function(work, constants = list(), can_record = TRUE) {
  plans <- list()
  compute <- function(...) {
    results <- with_recording(TRUE, work(...))
    if (!is.null(results)) lapply(results, function(x) tch_eval(tensor(x)))
  }
  run <- function(...) {
    if (!can_record) return(compute(...))
    results <- .Call(C_replay_plans, plans, list(...))
    if (!is.logical(results)) return(results)
    recorded <- .Call(C_record_plan, list(...), tensors_within(constants), function() compute(...))
    plans <<- c(plans, recorded$plan)
    can_record <<- !is.null(recorded$plan) || is.null(recorded$result)
    recorded$result
  }
  list(run = run, is_replayed = function() can_record)
}
