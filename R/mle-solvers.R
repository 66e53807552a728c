# Fits of functions that call uniroot(), optimize(), integrate() or an ODE solver.
#
# Lifted code solves these to about ten digits, and plain R by default to four or six. So the two
# values differ by more than the checks allow, and R's is too rough for differences. The lifted code
# is therefore checked with R's own solvers in place of ours. Once it has passed, its precise value
# is the problem's `fn`.

count_solver_runs <- function() .Call(C_solver_runs)

# Calls the lifted function `on_tensors` on R's numbers, and gives R's values. R/callbacks.R
# describes the settings `imitate` and `record`.
call_on_numbers <- function(on_tensors, par, imitate = FALSE, record = FALSE) {
  x <- tensor(par, "float64", requires_grad = TRUE)
  with_solving(
    list(imitate = imitate, record = record), with_recording(TRUE, read_as_r(on_tensors(x)))
  )
}

# Adds `vouch(point, place)` to a problem, for a point that the exact functions have just evaluated.
# If they have run a solver, it checks the point's value and gives TRUE. Otherwise it gives FALSE,
# and the usual check applies. `on_tensors` is the lifted function.
allow_solvers <- function(problem, on_tensors) {
  rough <- problem
  runs <- count_solver_runs()
  is_vouched <- FALSE
  problem$fn <- function(par) {
    value <- Inf
    if (is_vouched) value <- tryCatch(rough$exact$fn(par), ctensor_error_gradient = function(e) Inf)
    if (value < Inf) value else rough$fn(par)
  }
  imitate <- function(par, record) {
    run <- function() sum(as.double(call_on_numbers(on_tensors, par, TRUE, record)))
    rough$guard(catch_failure(run(), function(error) Inf))
  }
  problem$vouch <- function(point, place) {
    if (count_solver_runs() == runs || !is.finite(point$value)) return(FALSE)
    value <- rough$fn(point$par)
    # After one full check, a gap as small as R's usual tolerances needs no other.
    is_near <- is_vouched && abs(point$value - value) < 1e-5 * max(abs(point$value), 10)
    is_vouched <<- FALSE
    for (record in if (!is_near) c(TRUE, FALSE)) {
      if (value == Inf || is_same_value(point$value, value)) break
      point$value <- imitate(point$par, record)
    }
    if (!is_near) check_value(rough, point, place, value)
    is_vouched <<- TRUE
  }
  problem
}
