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
    # The names in with() and in formulas, which may be found in the data, and all that are assigned.
    loose = character(), assigned = character(),
    # Names after `$`, strings, classes that are set, and the names of generics and their kind.
    fields = character(), strings = character(), classes = character(), generics = character(),
    # Guarded functions that are used in a form that is not pure, and a variable assigned by `<<-`.
    unguarded = character(), outer = character(),
    # Locals that are passed as the function of lapply() or its kin, or "" for other code.
    passed = character(),
    # The fields of variables from outside that are passed so.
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

add_to <- function(env, field, values) env[[field]] <- union(env[[field]], values)

note_use <- function(scan, name, use, known) {
  if (scan$is_loose) add_to(scan, "loose", name)
  if (grepl("^\\.\\.(\\.|[0-9]+|\\.length|\\.elt|\\.names)$", name)) {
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

# Code that may not run, so that what it assigns is not certain.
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

# `code` gives a function that is "called" or "passed".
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
  if (is_field) add_to(scan, "passed_fields", as.character(code[[3]])) else add_to(scan, "passed", "")
}

# The arguments of a call of a function of base R, by their full names, or NULL if that is not clear.
match_arguments <- function(code, definition = core_function(called_name(code))) {
  tags <- names(code) %||% character(length(code))
  is_dots <- vapply(seq_along(code), function(k) identical(code[[k]], quote(...)), NA)
  if (any(cumsum(is_dots) > 0 & !is_dots & tags == "")) return()
  code[is_dots] <- list(quote(..1))
  tryCatch(as.list(match.call(definition, code))[-1], error = function(error) NULL)
}

scan_calling <- function(scan, code, known) {
  given <- match_arguments(code)
  parameter <- intersect(c("FUN", "f", "what"), names(formals(core_function(called_name(code)))))
  is_function <- (names(given) %||% "") == parameter
  if (is.null(given) || "envir" %in% names(given)) {
    add_to(scan, "unguarded", called_name(code))
    return(scan_arguments(scan, code, known))
  }
  for (k in which(is_function)) scan_head(scan, given[[k]], "passed", known)
  scan_each(scan, given[!is_function], known)
}

scan_assignment <- function(scan, code, known) {
  if (length(code) != 3) return(scan_arguments(scan, code, known))
  target <- code[[2]]
  is_outer <- head_name(code) == "<<-"
  is_function <- head_name(code[[3]]) == "function" && !is.call(target)
  if (is_function && !is_outer) known <- with_locals(known, as.character(target), TRUE)
  known <- scan_code(scan, code[[3]], known)
  value <- code[[3]]
  while (is.call(target) && length(target) > 1) {
    setter <- target
    setter[[1]] <- setter_of(target[[1]])
    scan_code(scan, as.call(c(as.list(setter), value = list(shape_of_value(value)))), known)
    target <- target[[2]]
    value <- quote(.)
    if (is.call(target)) scan_code(scan, target, known)
  }
  name <- as.character(target)[1]
  # A function that is replaced on some paths is no longer sure to be one on the others.
  if (isTRUE(known[name]) && !is_function) note_use(scan, name, "passed", with_locals(known, name))
  add_to(scan, "assigned", name)
  if (is_outer && !name %in% scan$enclosing) add_to(scan, "outer", name)
  if (is_outer) known else with_locals(known, name, is_function)
}

setter_of <- function(getter) {
  if (!is_export(getter)) return(as.name(paste0(getter, "<-")[1]))
  getter[[3]] <- setter_of(getter[[3]])
  getter
}

# The value of an assignment has been scanned. Its setter needs only to know what classes it holds.
shape_of_value <- function(code) literal_classes(code) %||% 0

# The classes that `code` gives: none if it only passes on those of an object; NULL if not known.
literal_classes <- function(code) {
  if (is.character(code)) return(code)
  if (is.null(code) || head_name(code) %in% c("class", "oldClass", "attributes")) return(character())
  parts <- if (head_name(code) == "c") lapply(as.list(code)[-1], literal_classes)
  if (length(parts) > 0 && !any(vapply(parts, is.null, NA))) as.character(unlist(parts))
}

scan_block <- function(scan, code, known) {
  for (k in seq_along(code)[-1]) known <- scan_code(scan, code[[k]], known)
  known
}

scan_if <- function(scan, code, known) {
  known <- scan_code(scan, code[[2]], known)
  first <- scan_code(scan, code[[3]], known)
  second <- if (length(code) > 3) scan_code(scan, code[[4]], known) else known
  both <- intersect(names(first), names(second))
  first[both] & second[both]
}

scan_field <- function(scan, code, known) {
  if (length(code) < 3 || is_empty_argument(code[[3]])) return(scan_arguments(scan, code, known))
  add_to(scan, "fields", as.character(code[[3]])[1])
  scan_each(scan, as.list(code)[-c(1, 3)], known)
}

# magrittr's pipe passes its left side as the first argument, unless `.` is among the arguments.
scan_pipe <- function(scan, code, known) {
  known <- scan_code(scan, code[[2]], known)
  step <- code[[3]]
  if (!is.call(step) || is_export(step) || head_name(step) == "(") step <- as.call(list(step))
  if (head_name(step) != "{" && !any(vapply(as.list(step), identical, NA, quote(.)))) {
    step <- as.call(append(as.list(step), quote(.), 1))
  }
  scan_code(scan, step, with_locals(known, "."))
  known
}

# The arguments after the first are evaluated in a frame that is made of the data.
scan_in_data <- function(scan, code, known) {
  given <- match_arguments(code)
  if (length(given) == 0) add_to(scan, "unguarded", called_name(code))
  scan_each(scan, utils::head(given, 1), known)
  scan_loosely(scan, lapply(given[-1], function(code) call("function", NULL, code)), known)
  known
}

scan_complaint <- function(scan, code, known) {
  inner <- new_scan()
  inner$enclosing <- scan$enclosing
  scan$complaints <- c(scan$complaints, inner)
  scan_arguments(inner, code, known)
}

# An optimizer's `$step()` calls the function that it is given.
scan_step <- function(scan, code) {
  is_step <- head_name(code[[1]]) == "$" && identical(code[[1]][[3]], quote(step))
  if (is_step && length(code) > 1) add_to(scan, "marks", "calls values")
}

# A scanner for a function that is pure if `is_pure(scan, given)` holds for its arguments.
guard_by <- function(is_pure) {
  function(scan, code, known) {
    if (!isTRUE(is_pure(scan, as.list(code)[-1]))) add_to(scan, "unguarded", called_name(code))
    scan_arguments(scan, code, known)
  }
}

has_dots <- function(given) any(vapply(given, identical, NA, quote(...)))

note_classes <- function(scan, code) {
  classes <- literal_classes(code)
  add_to(scan, "classes", classes)
  !is.null(classes)
}

scan_class <- guard_by(function(scan, given) length(given) == 2 && note_classes(scan, given[[2]]))

scan_export <- function(scan, code, known) {
  scan_head(scan, code, "value", known)
  known
}

note_generic <- function(scan, given, kind) {
  if (length(given) == 0 || !is_string(given[[1]])) return(FALSE)
  scan$generics[given[[1]]] <- kind
  TRUE
}

note_unpacking <- function(scan) {
  add_to(scan, "marks", "unpacks")
  TRUE
}

# The calls that are more than a function with arguments, by the name of the function.
scanners <- list2env(list(
  `<-` = scan_assignment, `=` = scan_assignment, `<<-` = scan_assignment, `{` = scan_block,
  `(` = scan_block, with_no_grad = scan_block, `if` = scan_if, `$` = scan_field, `$<-` = scan_field,
  `@` = scan_field, `%>%` = scan_pipe, stop = scan_complaint, warning = scan_complaint,
  `function` = function(scan, code, known) scan_function(scan, code[[2]], code[[3]], known),
  `for` = function(scan, code, known) {
    known <- scan_code(scan, code[[3]], known)
    add_to(scan, "assigned", as.character(code[[2]]))
    scan_code(scan, code[[4]], with_locals(known, as.character(code[[2]])))
    known
  },
  `~` = function(scan, code, known) {
    scan_loosely(scan, as.list(code)[-1], known)
    known
  },
  with = scan_in_data, within = scan_in_data, subset = scan_in_data, transform = scan_in_data,
  local = function(scan, code, known) {
    if (length(code) == 2) return(scan_function(scan, NULL, code[[2]], known))
    add_to(scan, "unguarded", "local")
    scan_arguments(scan, code, known)
  },
  getOption = function(scan, code, known) {
    is_literal <- length(code) > 1 && is_string(code[[2]]) && !nzchar(c(names(code), "", "")[2])
    if (is_literal) scan$lookups <- c(scan$lookups, list(list(call("getOption", code[[2]]), "value")))
    if (!is_literal) add_to(scan, "unguarded", "getOption")
    scan_arguments(scan, code, known)
  },
  environment = guard_by(function(scan, given) length(given) == 0 && note_unpacking(scan)),
  assign = guard_by(function(scan, given) {
    given <- match_arguments(as.call(c(quote(assign), given)))
    is_own_frame <- is.null(given$pos) || identical(given$pos, quote(environment()))
    !is.null(given) && is_own_frame && is.null(given$inherits) && note_unpacking(scan)
  }),
  cat = guard_by(function(scan, given) !has_dots(given) && identical(given[["file"]] %||% "", "")),
  writeLines = guard_by(function(scan, given) !has_dots(given) && length(given) == 1),
  model.matrix = guard_by(function(scan, given) {
    !has_dots(given) && length(given) <= 2 && all(names(given) %in% c("", "object", "data"))
  }),
  structure = guard_by(function(scan, given) !has_dots(given) && note_classes(scan, given[["class"]])),
  `attr<-` = guard_by(function(scan, given) {
    length(given) == 3 && is_string(given[[2]]) &&
      (given[[2]] != "class" || note_classes(scan, given[[3]]))
  }),
  `class<-` = scan_class, `oldClass<-` = scan_class, `attributes<-` = scan_class,
  `::` = scan_export, `:::` = scan_export,
  UseMethod = guard_by(function(scan, given) note_generic(scan, given, "S3")),
  standardGeneric = guard_by(function(scan, given) note_generic(scan, given, "S4"))
))
