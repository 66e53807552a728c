# Tensor forms of the routines behind uniroot(), optimize() and integrate(). The R code around them
# is lifted like any other, so the arguments, the errors and the results are R's.

# Each takes `enter()`, which calls R's routine, and then that routine's arguments.
solver_routines <- list(
  zeroin2 = function(enter, f, lower, upper, f_lower, f_upper, ...) {
    solve <- function() {
      # The count of iterations and the estimated error follow the root.
      tch_cat(list(as_vector(find_location("root", f, lower, upper)), as_dtype(c(0, 0))))
    }
    choose_solver("uniroot", list(lower, upper, f_lower, f_upper), solve, function(take) {
      enter(
        function(x) take(f(x)), read_as_r(lower), read_as_r(upper), read_as_r(f_lower),
        read_as_r(f_upper), ...
      )
    })
  },
  do_fmin = function(enter, f, lower, upper, ...) {
    solve <- function() find_location("lowest", f, lower, upper)
    choose_solver("optimize", list(lower, upper), solve, function(take) {
      enter(function(x) take(f(x)), read_as_r(lower), read_as_r(upper), ...)
    })
  },
  call_dqags = function(enter, f, rho, lower, upper, ...) {
    place <- function(s) {
      half <- (as_single(upper) - as_single(lower)) / 2
      list(tch_where(tch_gt(s, 0), as_single(lower), as_single(upper)) + s * half, half)
    }
    integrate_by(f, place, 0, list(lower, upper), rho, function(f) {
      enter(f, rho, read_as_r(lower), read_as_r(upper), ...)
    })
  },
  # `side` is 1 from `bound` up, -1 from there down, and 2 for the whole line.
  call_dqagi = function(enter, f, rho, bound, side, ...) {
    place <- function(s) {
      if (side == 2) return(list(1 / s - sign(s), 1 / s^2))
      is_near <- tch_gt(s, 0)
      list(as_single(bound) + side * tch_where(is_near, s, -1 / s), tch_where(is_near, 1, 1 / s^2))
    }
    integrate_by(f, place, if (side == 2) 3 else 2, list(bound), rho, function(f) {
      enter(f, rho, read_as_r(bound), side, ...)
    })
  }
)

is_solver_routine <- function(routine, package) {
  package == "stats" && isTRUE(lifting$has_tensors) && routine %in% names(solver_routines)
}

# Runs the form of a solver's routine, where `caller` has called `f`, which is `.External()` or one
# of its kin.
enter_solver <- function(f, arguments, caller) {
  force(caller)
  enter <- function(...) do.call(f, c(arguments[1], list(...)), envir = caller)
  do.call(solver_routines[[arguments[[1]]$name]], c(enter, unname(arguments[-1])))
}

as_single <- function(x) reshape_tensor(as_dtype(x), integer())

# The number that the search of this `kind` finds between the two ends.
find_location <- function(kind, f, lower, upper) {
  ends <- tch_stack(list(as_single(lower), as_single(upper)))
  on_vector <- function(x) {
    y <- as_operand(f(as_single(x)))
    if (length(y) != 1) abort("value", "Its function must give one number.")
    y
  }
  # This is where R's search starts.
  shares <- if (kind == "root") 1:0 else (c(-1, 3) + c(1, -1) * sqrt(5)) / 2
  callback <- new_callback(on_vector, sum(shares * without_recording(read_as_r(ends))))
  as_single(tch_narrow(run_solver(callback, kind, ends), 1, 1, 1))
}

# Integrates `f`. `place(s)` turns the variable of src/solvers/quadrature.c into the user's, and
# also gives its slope by `s`. `rho` is the frame of `integrate()`, and `enter(f)` calls R's
# routine.
integrate_by <- function(f, place, unbounded, limits, rho, enter) {
  # Code that is written for a vector may fail on one number, as `rowSums(sapply(...))` does. So `f`
  # gets the point twice.
  at_point <- function(x) {
    y <- as_operand(f(tch_cat(list(x, x))))
    if (length(y) != 2) abort("value", "Its function must give a number for each that it is given.")
    tch_narrow(as_vector(as_dtype(y)), 1, 1, 1)
  }
  on_point <- function(s) {
    at <- place(s)
    at_point(at[[1]]) * at[[2]]
  }
  delayedAssign("first", without_recording(read_as_r(place(as_dtype(0.5))[[1]])))
  solve <- function() {
    found <- run_solver(new_callback(on_point, 0.5, 1), "integral", unbounded = unbounded)
    value <- as_single(tch_narrow(found, 1, 1, 1))
    list(value = value, abs.error = 1e-9 * abs(tch_detach(value)), subdivisions = 1L, ierr = 0L)
  }
  solve_in_r <- function(take) {
    if (solving$record) {
      call <- record_for_numbers(at_point, first)
      return(enter(function(x) call(matrix(x))))
    }
    # A call on two points shows whether `f` gives a tensor sooner than R's call on 21 does, since
    # each point may start a solver.
    if (!solving$imitate) take(f(c(first, first)))
    enter(function(x) take(f(x)))
  }
  is_error <- function(result) result$ierr > 0 && isTRUE(rho$stop.on.error)
  choose_solver("integrate", limits, solve, solve_in_r, is_error)
}
