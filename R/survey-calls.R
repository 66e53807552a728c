# The part of a survey (R/survey.R) that decides whether a function is pure, and follows the names
# in its code.

meet_function <- function(walk, f, place) {
  if (!isS4(f)) visit_attributes(walk, f, place)
  if (inherits(f, "ctensor_module")) {
    place[c("is_called", "is_entry")] <- list(TRUE, FALSE)
    return(visit_value(walk, environment(f), place))
  }
  if (inherits(f, "defaultBindingFunction")) {
    # A typed field of a Reference Class object keeps its value under another name.
    kept <- watch_variable(walk, paste0(".->", f@field), environment(f), "member", place)
    for (value in kept) visit_value(walk, value, place)
  } else if (!place$is_called || is_users_method(f, place)) {
    walk$held[[length(walk$held) + 1]] <- list(f = f, place = place)
  } else {
    meet_called_function(walk, f, place)
  }
}

# Whether `f` has been found in its own module, as a method that only the user's code calls.
is_users_method <- function(f, place) {
  scope <- environment(f)
  name <- place$name
  !is.null(scope) && identical(name, place$field) && length(scope) == 3 &&
    !name %in% c("forward", "activation", "distance_function", names(module_methods)) &&
    setequal(names(scope), c("self", "private", "super")) && is_module(scope$self) &&
    identical(f, environment(scope$self)[[name]] %||% scope$private[[name]])
}

meet_called_function <- function(walk, f, place) {
  if (!inherits(f, "ctensor_compiled")) return(check_function_is_pure(walk, f, place))
  state <- environment(f)$.compiled
  place$trust <- place$trust || isTRUE(state$trust)
  for (f in watch_variable(walk, "f", state, "member", place)) visit_value(walk, f, place)
}

is_top_level <- function(f) {
  is.primitive(f) || identical(environment(f), topenv(environment(f), NULL))
}

check_function_is_pure <- function(walk, f, place) {
  package <- package_of(f)
  is_exported <- is_top_level(f)
  name <- if (package %in% core_packages && is_exported) pure_name(f, place$name)
  if (!is.null(name)) return(note_pure_function(walk, name, f, place))
  if (package == "ctensor" && is_exported) return(note_own_function(walk, f, place))
  if (!isS4(f) && is_pure_in_package(walk, f, package, place)) return()
  if (package == "magrittr" && isTRUE(place$scanned_as %in% pipes)) return()
  if (isTRUE(place$scanned_as %in% raising_functions[[package]])) {
    return(add_to(walk, "raisers", list(place)))
  }
  check_unknown_function(f, package, place)
  if (!is.primitive(f)) meet_closure(walk, f, package, is_exported, place)
}

is_pure_in_package <- function(walk, f, package, place) {
  own <- identify_function(f, names(pure_package_functions))
  if (!isTRUE(own$name %in% pure_package_functions[[package]])) return(FALSE)
  if (package == "deSolve") add_to(walk, "marks", "calls values")
  # What these packages give can be sent to S4 methods, and `as()` is itself a table of methods.
  if (!package %in% c("matrixStats", "deSolve")) add_to(walk, "marks", "holds S4")
  if (own$name == "as") follow_s4_methods(walk, environment(methods::coerce), place)
  TRUE
}

meet_closure <- function(walk, f, package, is_exported, place) {
  if (!package %in% c("", "ctensor", walk$home)) {
    if (is_exported && place$trust) return()
    place$outermost <- place$outermost %||% list(f, place$name)
  }
  if (!is_new(walk, environment(f), body(f), formals(f), place$is_entry, place$trust)) return()
  # The closures of R's own packages are visited at once, so that a message names the first obstacle
  # in the order of the code.
  if (package %in% core_packages) return(visit_closure(walk, f, place))
  add_task(walk, visit_closure, f, place)
}

# Whether the walk is inside a package's function for which the user has vouched.
is_within_trust <- function(place) place$trust && !is.null(place$outermost)

check_unknown_function <- function(f, package, place) {
  is_one_of <- function(names) {
    Find(function(name) identical(f, core_function(name)), names) %||%
      if (nzchar(package) && place$name %in% names) place$name
  }
  if (is_within_trust(place)) return()
  writer <- if (package %in% c(core_packages, "data.table")) is_one_of(writing_functions)
  reader <- if (package == "base") is_one_of(call_reading_functions)
  if (!is.null(writer)) stop_walk(place, "writes", writer)
  if (!is.null(reader)) stop_walk(place, "reads call", reader)
  if (is.primitive(f)) stop_walk(place, "function", name_in_package(f, place$name))
}

note_own_function <- function(walk, f, place) {
  name <- own_impure_name(f)
  if (!is.null(name)) stop_for_function(place, name)
  if ("f" %in% names(formals(f))) add_to(walk, "marks", "calls values")
  if (place$name %in% names(pure_kinds())) note_generic_use(walk, place$name, f)
}

# Notes a function of R/pure.R. If the scan has seen a call of it, `place$scanned_as` is the name in
# that call.
note_pure_function <- function(walk, name, f, place) {
  kinds <- pure_kinds()[[name]]
  is_scanned <- identical(place$scanned_as, name)
  if ("guarded" %in% kinds && !is_scanned) stop_for_function(place, name)
  if ("calling" %in% kinds && !is_scanned && is_new(walk, name, "passed")) {
    # The function is used as a value, so its calls cannot be seen. The walk assumes the worst: a
    # call that passes it an unknown function.
    follow_scan(walk, scan_of(formals(function(g) NULL), quote(lapply(1, g))), globalenv(), place)
  }
  # The function that deriv() makes looks for the variables of a formula in the global environment.
  if (name == "deriv") add_to(walk, "environments", list(globalenv()))
  if (name %in% c("mapply", "Map") && !is_scanned) add_to(walk, "marks", name)
  if (name == "<<-" && !is_scanned) stop_walk(place, "<<-", "a variable")
  add_to(walk, "marks", c(kinds, name[name %in% c("do.call", "model.matrix", "update")]))
  if (!"syntax" %in% kinds) note_generic_use(walk, name, f)
}

stop_for_function <- function(place, name) {
  stop_walk(place, if (name %in% writing_functions) "writes" else "function", name)
}

visit_closure <- function(walk, f, place) {
  follow <- if (package_of(f) == "ctensor") follow_own_scan else follow_scan
  follow(walk, scan_of(formals(f), body(f)), environment(f), place)
}

# The package's own closures are pure, and call the functions among the variables that they enclose.
follow_own_scan <- function(walk, scan, env, place) {
  place[c("is_called", "scanned_as")] <- list(TRUE, NULL)
  frames <- enclosing_frames(env)
  for (name in intersect(scan$names, unlist(lapply(frames, names)))) {
    place$name <- name
    for (value in watch_variable(walk, name, env, "any", place)) visit_value(walk, value, place)
  }
  if ("reads dots" %in% scan$marks) follow_dots(walk, env, place)
}

# The environments from `env` up to, and without, that of its package or the global one.
enclosing_frames <- function(env) {
  frames <- list()
  top <- topenv(env, NULL)
  while (!identical(env, top) && !identical(env, emptyenv())) {
    frames <- c(frames, env)
    env <- parent.env(env)
  }
  frames
}

# The dots of an enclosing function cannot change, but what they refer to can.
follow_dots <- function(walk, env, place) {
  for (dots in watch_variable(walk, quote(base::list(...)), env, "call", place)) {
    walk$given <- c(walk$given, names(Filter(is.function, dots)))
    visit_arguments(walk, dots, place)
  }
}

follow_scan <- function(walk, scan, env, place) {
  given <- if (place$is_entry) if (walk$takes_any) names(scan$formals) else walk$given
  given <- given[!given %in% scan$assigned]
  place$is_entry <- FALSE
  walk$scans <- c(walk$scans, list(list(scan = scan, env = env, place = place, given = given)))
  add_to(walk, "marks", scan$marks)
  add_to(walk, "fields", c(scan$fields, scan$loose, if ("unpacks" %in% scan$marks) scan$names))
  # The data or the function itself may supply these, and then the value outside is not used.
  may_be_local <- scan$names %in% c(scan$loose, scan$assigned) | "unpacks" %in% scan$marks
  uses <- replace(scan$uses, scan$uses == "value" & may_be_local, "held")
  is_read <- uses == "value" | uses == "held"
  unread <- watch_data(walk, scan$names[is_read], env, "any", place)
  is_open <- !follow_known_calls(walk, scan, env, place) & (!is_read | scan$names %in% unread) &
    (uses != "hidden" | !scan$names %in% given)
  for (k in seq_along(uses)[is_open]) follow_name(walk, scan$names[k], uses[k], env, place)
  for (lookup in scan$lookups) follow_lookup(walk, lookup[[1]], lookup[[2]], place)
  if (!is_within_trust(place)) check_scan_is_pure(scan, place)
  visit_arguments(walk, scan$objects, place)
  if ("reads dots" %in% scan$marks) follow_dots(walk, env, place)
  note_dispatch(walk, scan, env, place)
}

# Most names in code are calls of listed functions or of ctensor's. What such a call adds to a walk
# depends on nothing but the function, so the scan keeps the sum of that for as long as its names
# find the same functions. Gives whether each name of the scan has been dealt with.
follow_known_calls <- function(walk, scan, env, place) {
  known <- scan$known
  found <- if (!is.null(known)) .Call(C_find_functions, known$names, env, known$functions)
  if (is.null(found)) {
    known <- scan$known <- sum_up_known_calls(scan, env)
    found <- .Call(C_find_functions, known$names, env, known$functions)
  }
  for (field in c("marks", "classes", "pure_generics")) add_to(walk, field, known$walk[[field]])
  walk$homes[names(known$walk$homes)] <- known$walk$homes
  add_leaves(walk, found, known$names, env, "function", place)
  known$is_known
}

sum_up_known_calls <- function(scan, env) {
  walk <- new_walk()
  functions <- vector("list", length(scan$names))
  for (k in which(scan$uses == "called")) {
    name <- scan$names[k]
    variable <- .Call(C_find_variable, as.name(name), env, lookups[["function"]])
    if (length(variable) < 4 || variable[[3]] != lookups[["function"]]) next
    if (!is_known_function(variable[[4]], name)) next
    functions[[k]] <- variable[[4]]
    check_function_is_pure(walk, variable[[4]], list(name = name, scanned_as = name))
  }
  is_known <- lengths(functions) > 0
  list(
    is_known = is_known, names = scan$names[is_known], functions = functions[is_known], walk = walk
  )
}

# Whether a call of `f` by `name` adds no more to a walk than marks, classes and generics.
is_known_function <- function(f, name, package = topenv()) {
  if (!is.null(attributes(f)) && !identical(names(attributes(f)), "srcref")) return(FALSE)
  if (is_listed_as(f, name)) return(name != "deriv" && is_top_level(f))
  identical(environment(f), package) && is.null(own_impure_name(f))
}

is_core_namespace <- function(env) isNamespace(env) && getNamespaceName(env) %in% core_packages

check_scan_is_pure <- function(scan, place) {
  for (name in scan$outer) stop_walk(place, "<<-", name)
  methods <- if (length(scan$fields) > 0) paste0("tch_", scan$fields)
  writing_methods <- methods[methods %in% writing_functions]
  for (name in c(scan$unguarded, writing_methods)) stop_for_function(place, name)
}

keywords <- c("{", "(", "<-", "=", "if", "for", "while", "repeat", "function")

follow_name <- function(walk, name, use, env, place) {
  # The routines of stats only compute, or draw.
  is_routine <- name %in% c(".Call", ".Fortran") || startsWith(name, "C_")
  if (is_routine && identical(topenv(env, NULL), asNamespace("stats"))) return()
  is_fixed <- name %in% keywords || is_core_namespace(env)
  is_head <- use %in% c("called", "hidden")
  if (use == "hidden" && is.null(place$outermost)) place$hidden <- place$hidden %||% name
  way <- if (is_head || use == "named") "function" else "any"
  for (value in watch_variable(walk, name, env, way, place, is_fixed)) {
    if (is_head && name %in% c("stop", "warning") && !identical(value, baseenv()[[name]])) {
      add_to(walk, "marks", "catching")
    }
    follow_use(walk, value, use, env, place_of(name, is_head, place))
  }
}

# The place of a value that the code at `place` knows as `name`.
place_of <- function(name, is_head, place) {
  list(
    name = name, scanned_as = if (is_head) name, is_called = TRUE, is_entry = FALSE,
    trust = place$trust, outermost = place$outermost, hidden = place$hidden
  )
}

follow_use <- function(walk, value, use, env, place) {
  place$is_called <- use != "held" && is.function(value)
  visit_value(walk, value, place)
  if (use == "passed" && (is_string(value) || is.symbol(value))) {
    follow_name(walk, as.character(value), "named", env, place)
  }
}

# `code` is `package::name` or a call of `getOption()`. An export of R's own packages or of ctensor
# does not change, so it is not watched.
follow_lookup <- function(walk, code, use, place) {
  name <- as.character(code[[length(code)]])
  is_fixed <- is_export(code) && as.character(code[[2]]) %in% c(core_packages, "ctensor")
  values <- watch_variable(walk, code, baseenv(), "call", place, is_fixed)
  if (length(values) == 0) stop_walk(place, "function", name)
  place <- place_of(name, use == "called", place)
  for (value in values) follow_use(walk, value, use, globalenv(), place)
}
