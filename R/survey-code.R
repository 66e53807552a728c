# What the code of one function reads and calls. The scan follows the order of evaluation, so that a
# variable which is certain to have been assigned before it is read does not count as one from
# outside. `known` has the names of those locals, and is TRUE for each that is surely a function.

most_scans <- 2000
scans <- new.env(parent = emptyenv())

# A scan is an environment with these vectors.
new_scan <- function() {
  list2env(list(
    # The names from outside, in order, and how each is used: as a "value"; "called"; called while
    # "hidden" by a local that may be no function; or given to lapply() or its kin as their
    # function, which is "passed" as a variable or "named" by a string.
    names = character(), uses = character(),
    # The names that may be found in the data, in `with()` and in formulas, are `loose`. All names
    # that the code assigns to are `assigned`.
    loose = character(), assigned = character(),
    # Names after `$`, strings, classes that are set, and the names of generics and their kind.
    fields = character(), strings = character(), classes = character(), generics = character(),
    # Guarded functions that are used in a form that is not pure, and a variable assigned by `<<-`.
    unguarded = character(), outer = character(),
    # Locals that are passed as the function of lapply() or its kin, or "" for other code.
    passed = character(),
    # The names after `$` where a field of a variable from outside is passed as that function.
    passed_fields = character(),
    # Any of "unpacks", "calls values" and "reads dots".
    marks = character(),
    # Calls that read from elsewhere, such as `package::name`, with their use; objects in the code;
    # and the scans of the arguments of stop() and warning().
    lookups = list(), objects = list(), complaints = list(),
    enclosing = character(), is_loose = FALSE
  ))
}

scan_of <- function(formals, body) {
  scans$table <- scans$table %||% utils::hashtab("address")
  scan <- utils::gethash(scans$table, body)
  if (!is.null(scan) && identical(scan$formals, formals)) return(scan)
  scan <- new_scan()
  scan$formals <- formals
  scan_function(scan, formals, body, logical())
  if (utils::numhash(scans$table) >= most_scans) utils::clrhash(scans$table)
  # Objects in the code may be large, and the table would keep them alive.
  if (length(scan$objects) == 0) utils::sethash(scans$table, body, scan)
  scan
}

add_to <- function(env, field, values) {
  if (length(values) > 0) env[[field]] <- unique.default(c(env[[field]], values))
}

note_use <- function(scan, name, use, known) {
  if (scan$is_loose) add_to(scan, "loose", name)
  if (startsWith(name, "..") && grepl("^\\.\\.(\\.|[0-9]+|\\.length|\\.elt|\\.names)$", name)) {
    if (!"..." %in% names(known)) add_to(scan, "marks", "reads dots")
    if (use == "passed") add_to(scan, "passed", "")
    if (use != "value") add_to(scan, "marks", "calls values")
    return()
  }
  # In a subscript of a data table, `..name` stands for the variable `name`.
  if (startsWith(name, "..")) note_use(scan, substring(name, 3), "value", known)
  if (name %in% names(known)) {
    if (use == "value" || known[[name]]) return()
    add_to(scan, "marks", "calls values")
    if (use == "passed") return(add_to(scan, "passed", name))
    use <- "hidden"
  }
  if (nzchar(name) && !any(scan$names == name & scan$uses == use)) {
    scan$names <- c(scan$names, name)
    scan$uses <- c(scan$uses, use)
  }
}

with_locals <- function(known, names, is_function = FALSE) replace(known, names, is_function)

scan_function <- function(scan, formals, body, known) {
  enclosing <- scan$enclosing
  scan$enclosing <- names(known)
  inner <- with_locals(known, names(formals))
  scan_each(scan, formals, inner)
  scan_code(scan, body, inner)
  scan$enclosing <- enclosing
  known
}

# Scans `parts` that may not run, so what they assign does not become known.
scan_each <- function(scan, parts, known) {
  for (k in seq_along(parts)) if (!is_empty_argument(parts[[k]])) scan_code(scan, parts[[k]], known)
  known
}

is_empty_argument <- function(code) missing(code) || is.symbol(code) && !nzchar(code)

scan_loosely <- function(scan, parts, known) {
  was_loose <- scan$is_loose
  scan$is_loose <- TRUE
  scan_each(scan, parts, known)
  scan$is_loose <- was_loose
}

is_export <- function(code) head_name(code) %in% c("::", ":::")

# The name of the function that a call is for, with or without its package; else "".
called_name <- function(code) {
  if (is.call(code) && is_export(code[[1]])) as.character(code[[1]][[3]]) else head_name(code)
}

# Returns the locals that are known after `code`.
scan_code <- function(scan, code, known) {
  name <- called_name(code)
  if (is.call(code) && !is_export(code)) scan_head(scan, code[[1]], "called", known)
  scanner <- if (nzchar(name)) scanners[[name]]
  if (!is.null(scanner)) return(scanner(scan, code, known))
  if (name %in% pure_functions$calling) return(scan_calling(scan, code, known))
  if (is.call(code)) {
    # A long sum nests in its first operand. A loop over that keeps the stack short.
    while (head_name(code) %in% c("+", "-") && head_name(code[[2]]) == head_name(code)) {
      scan_each(scan, as.list(code)[-(1:2)], known)
      code <- code[[2]]
    }
    scan_step(scan, code)
    scan_arguments(scan, code, known)
  } else if (is.symbol(code)) {
    note_use(scan, as.character(code), "value", known)
  } else if (is_string(code) && !is.object(code)) {
    add_to(scan, "strings", code)
  } else if (!is.atomic(code) || is.object(code) || length(code) > 1) {
    scan$objects <- c(scan$objects, if (!is.null(code)) list(code))
  }
  known
}

scan_arguments <- function(scan, code, known) scan_each(scan, as.list(code)[-1], known)

# Scans `code` that gives a function. Its `use` says whether that is "called" or "passed".
scan_head <- function(scan, code, use, known) {
  if (is.symbol(code)) {
    note_use(scan, as.character(code), use, known)
  } else if (is_export(code)) {
    scan$lookups <- union(scan$lookups, list(list(code, use)))
  } else if (is_string(code)) {
    note_use(scan, code, "named", known)
  } else {
    is_plain <- is.function(code) || is.null(code) || head_name(code) == "function"
    if (!is_plain && head_name(code) != "$") add_to(scan, "marks", "calls values")
    if (!is_plain && use == "passed") note_passed(scan, code, known)
    scan_code(scan, code, known)
  }
}

note_passed <- function(scan, code, known) {
  root <- code
  while (head_name(root) == "$") root <- root[[2]]
  is_field <- is.call(code) && is.symbol(root) && !as.character(root) %in% names(known)
  if (!is_field) return(add_to(scan, "passed", ""))
  add_to(scan, "passed_fields", as.character(code[[3]]))
}
