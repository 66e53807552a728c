# Where lifted code enters C. A routine gets no tensor that has a gradient, neither as an argument
# nor from R code that it calls back.

entry_names <- c(".Call", ".External", ".External2", ".C", ".Fortran")

make_foreign_form <- function(name) {
  f <- get_original(name)
  function(...) {
    arguments <- list(...)
    routine <- if (is.list(..1)) ..1$name else if (is.character(..1)) ..1 else name
    package <- environmentName(topenv(parent.frame()))
    if (routine == "typeconvert") refuse_noted_text(..2, "type.convert")
    if (is_solver_routine(routine, package)) return(enter_solver(f, arguments, parent.frame()))
    if (!is_inert(arguments[-1])) {
      form <- if (package == "stats" && holds_tensor(arguments)) find_routine_form(routine)
      if (!is.null(form)) return(do.call(form, arguments[-1]))
      delayedAssign("names", package_names(frame, routine))
      frame <- sys.nframe()
      arguments[-1] <- lapply(arguments[-1], guarded_within, names = names)
      # rlang's routines and `deriv()` take functions and code as data, and call nothing back. The
      # two of rlang's that do evaluate code follow.
      if (package != "rlang" && routine != "deriv") arguments <- with_callbacks(arguments, names)
      if (routine %in% c("ffi_eval", "ffi_eval_tidy") && is.call(..2) && !is.object(..2)) {
        arguments[[2]] <- rewrite_for_eval(..2, arguments[[length(arguments)]])
      }
      restore <- lift_variables(Filter(is.environment, arguments), parent.frame(), package)
      on.exit(restore())
    }
    # `check_routine_error()` reads `is_open`, which says whether the routine can evaluate any R
    # code. Those of stats evaluate only their callbacks.
    is_open <- package != "stats" && # nolint: object_usage_linter.
      (name == ".External2" || any(vapply(arguments, is.environment, NA)))
    do.call(f, arguments, quote = TRUE, envir = parent.frame())
  }
}

# Does what `read_or_refuse()` does, for the tensors in lists and in the slots of S4 objects too.
guarded_within <- function(x, ...) {
  if (isS4(x) && !is_inert(x)) lapply(attributes(x), guarded_within, ...)
  if (holds_tensor(x)) map_numbers(x, function(x) read_or_refuse(x, ...)) else x
}

# Lifts what a routine may call back, and guards its results. That is the functions among its
# `arguments`, and a call that comes with an environment.
with_callbacks <- function(arguments, names) {
  calling_back <- function(f) {
    f <- lift_function(f)
    force(names)
    function(...) guarded_within(f(...), names = names)
  }
  scope <- Find(is.environment, arguments)
  for (k in seq_along(arguments)[-1]) {
    x <- arguments[[k]]
    if (is.function(x)) arguments[[k]] <- calling_back(x)
    if (typeof(x) == "list" && any(is_callback <- vapply(unclass(x), is.function, NA))) {
      x <- replace(unclass(x), is_callback, lapply(unclass(x)[is_callback], calling_back))
      arguments[[k]] <- `attributes<-`(x, attributes(arguments[[k]]))
    }
    if (is.call(x) && !is.object(x) && !is.null(scope)) {
      arguments[[k]] <- as.call(list(calling_back(identity), rewrite_for_eval(x, scope)))
    }
  }
  arguments
}

# A routine that is given the frame of its `caller` may call the functions in it, as purrr's do.
# They are lifted until the function that this returns is called.
lift_variables <- function(environments, caller, package) {
  is_given <- package != "rlang" && any(vapply(environments, identical, NA, caller))
  names <- if (is_given) setdiff(names(caller), "...")
  # This gives the values of variables, and evaluates no argument.
  values <- eval(call("substitute", as.call(c(list, lapply(names, as.name)))), caller)
  functions <- Filter(is.function, stats::setNames(as.list(values)[-1], names))
  list2env(lapply(functions, lift_function), caller)
  function() list2env(functions, caller)
}

# A routine that can evaluate R code may have failed on a tensor that it got that way.
check_routine_error <- function(error, own, frame) {
  if (!isTRUE(own$is_open)) return()
  refuse_lifting(package_names(frame, own$routine), "failed in its compiled code", error)
}

# The tensor form of a routine of stats, or NULL. The routine of a distribution gets the form of the
# R function that calls it. That matters where the R function was altered, and so is not recognised,
# as in `MASS::fitdistr()`.
find_routine_form <- function(routine) {
  name <- sub("_mu$", "", routine)
  if (!name %in% recycling_names) return(routines[[routine]])
  find_entry <- function(code) {
    if (head_name(code) == ".Call" && code[[2]] == paste0("C_", routine)) return(as.list(code))
    if (is.call(code)) unlist(lapply(Filter(is.call, as.list(code)), find_entry))
  }
  passed <- find_entry(body(get_original(name)))[-(1:2)]
  function(...) {
    # The exponential's routines take `1 / rate`.
    undo <- function(x, code) if (is.call(code)) apply_arithmetic("/", 1, x) else x
    values <- Map(undo, list(...), passed)
    do.call(
      lift_function(get_original(name)), stats::setNames(values, vapply(passed, all.vars, ""))
    )
  }
}
