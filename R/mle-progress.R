# Messages on the progress of a long fit. The gaps between them grow, so that a log stays short.

# Returns a function that reports a text as a message if one is due. Otherwise the text is not even
# evaluated.
start_progress <- function() {
  wait <- if (shows_progress(TRUE)) progress_delay() else Inf
  began <- read_clock()
  due <- wait
  function(text) {
    spent <- read_clock() - began
    if (spent < due) return()
    due <<- spent + min(max(spent, wait), if (interactive()) 10 else 300)
    inform_user("progress", sprintf("%s (%.0f s)", text, spent))
  }
}

# Makes the functions of a problem call `report()` after each value. The text of the report is
# `describe(lowest value, count of values)`.
report_values <- function(problem, report, describe) {
  lowest <- Inf
  count <- 0
  watch_values <- function(fn) {
    force(fn)
    function(par) {
      value <- fn(par)
      count <<- count + 1
      if (value < lowest) lowest <<- value
      report(describe(lowest, count))
      value
    }
  }
  problem$fn <- watch_values(problem$fn)
  problem$exact$fn <- watch_values(problem$exact$fn)
  if (!is.null(problem$exact$bare)) problem$exact$bare$fn <- watch_values(problem$exact$bare$fn)
  problem
}
