# The methods that a surveyed function could be sent to. Those that exist are surveyed like any
# other function. Those that do not are listed too, so that one which is added later is noticed.

group_generics <- c("Ops", "Math", "Summary", "Complex", "matrixOps")
s4_group_generics <- c(group_generics, "Arith", "Compare", "Logic", "Math2")

# What the functions of base R call on an object, where the user's code does not show it.
inner_generics <- split_words(
  "[ [[ $ [<- [[<- $<- c length dim dimnames names levels rep unlist cbind rbind is.na anyNA",
  "is.numeric as.double as.integer as.logical as.character as.vector as.list as.matrix as.array",
  "as.data.frame xtfrm sort unique rev t aperm mean mtfrm seq format toString + - * / ^ == != < >",
  "<= >= sum max min abs exp log sqrt"
)

# The classes on which UseMethod() dispatches for a value that has none.
implicit_classes <- split_words(
  "matrix array double integer numeric logical character complex list function NULL default"
)

# The classes of what the pure functions return.
made_classes <- list(
  factor = c("factor", "ordered"), as.factor = "factor", ordered = c("factor", "ordered"),
  cut = c("factor", "ordered"), gl = c("factor", "ordered"), interaction = "factor", I = "AsIs",
  data.frame = "data.frame", as.data.frame = "data.frame", expand.grid = "data.frame",
  table = "table", dist = "dist", filter = "ts", qr = "qr", eigen = "eigen", rle = "rle",
  poly = "poly", merge = "data.frame", stack = c("data.frame", "factor"), density = "density",
  hclust = "hclust"
)

note_object <- function(walk, value, place) {
  classes <- .class2(value)
  is_own <- startsWith(classes, "ctensor")
  if (any(is_own)) return(add_to(walk, "own_classes", classes[cumsum(is_own) == 0]))
  if (!is.function(value) || !isS4(value)) add_to(walk, "classes", classes)
  if (!isS4(value) || is.function(value)) return()
  add_to(walk, "marks", "holds S4")
  # A class can join a union later.
  like <- asS4(structure(list(), class = class(value)))
  watch_variable(walk, call(".class2", like), baseenv(), "call", place)
}

is_s3_generic <- function(f) !is.primitive(f) && "UseMethod" %in% all.names(body(f))

# Notes the classes that the pure function `f` makes, and that it may be generic.
note_generic_use <- function(walk, name, f) {
  if (!is_new(walk, name, "generic")) return()
  add_to(walk, "classes", made_classes[[name]])
  add_to(walk, "pure_generics", name)
  if (is_s3_generic(f)) walk$homes[[name]] <- topenv(environment(f), NULL)
}

note_dispatch <- function(walk, scan, env, place) {
  add_to(walk, "classes", scan$classes)
  for (name in names(scan$generics)) {
    if (scan$generics[[name]] == "S4") {
      follow_s4_methods(walk, env, place)
    } else {
      walk$homes[[name]] <- topenv(env, NULL)
      walk$generic_places[[name]] <- place
    }
  }
}

# The names of the S3 methods that could be dispatched, each named by its generic.
possible_methods <- function(walk) {
  reached <- c(walk$pure_generics, names(walk$homes), group_generics)
  pairs <- function(generics, classes) {
    rbind(rep(generics, length(classes)), rep(classes, each = length(generics)))
  }
  all <- cbind(
    pairs(reached, c("ctensor", walk$own_classes)),
    if (length(walk$classes) > 0) pairs(c(reached, inner_generics), walk$classes),
    if (length(walk$homes) > 0) pairs(names(walk$homes), implicit_classes)
  )
  methods <- paste(all[1, ], all[2, ], sep = ".")
  is_first <- !duplicated.default(methods)
  `names<-`(methods[is_first], all[1, is_first])
}

# Follows the methods that could be dispatched. R looks for a method from the caller's frame up to
# the global environment, and then in the table of the generic's package. Of those frames, only the
# ones that are still running can gain a method later.
follow_methods <- function(walk, place) {
  methods <- possible_methods(walk)
  envs <- unique.default(lapply(walk$scans, `[[`, "env"))
  frames <- unique.default(c(unlist(lapply(envs, enclosing_frames)), globalenv()))
  tops <- unique.default(c(lapply(envs, topenv, NULL), walk$homes, .BaseNamespaceEnv))
  running <- c(sys.frames(), globalenv())
  walk$unbound <- list()
  for (env in frames) {
    is_running <- duplicated.default(c(running, env))[length(running) + 1]
    follow_methods_in(walk, env, methods[is_running | methods %in% names(env)], place)
  }
  for (env in tops) {
    is_package <- isNamespace(env) && !identical(env, .BaseNamespaceEnv)
    if (is_package) follow_methods_in(walk, env, methods, place, notes_absent = FALSE)
  }
  homes <- c(walk$homes, .BaseNamespaceEnv)
  places <- match(names(methods), names(walk$homes), length(homes))
  for (home in unique.default(homes)) {
    own <- methods[vapply(homes, identical, NA, home)[places]]
    table <- watch_variable(walk, ".__S3MethodsTable__.", home, "member", place, isNamespace(home))
    for (env in table) follow_methods_in(walk, env, own, place)
  }
  if ("holds S4" %in% walk$marks) follow_s4_primitives(walk, place)
  waiting <- walk$waiting_methods
  walk$waiting_methods <- list()
  for (item in waiting) do.call(follow_s4_method, c(walk, item))
}

# A primitive dispatches S4 methods only for an S4 object.
follow_s4_primitives <- function(walk, place) {
  for (name in c(walk$pure_generics, inner_generics, s4_group_generics)) {
    generic <- if (is_new(walk, name, "S4")) methods::getGeneric(name, mustFind = FALSE)
    if (!is.null(generic)) follow_s4_methods(walk, environment(generic), place)
  }
}

follow_methods_in <- function(walk, env, methods, place, notes_absent = TRUE) {
  found <- .Call(C_sort_methods, methods, env)
  for (k in seq_along(methods)[found$is_foreign]) {
    if (!is_new(walk, methods[[k]], env, "method")) next
    generic <- names(methods)[k]
    own <- walk$generic_places[[generic]] %||% place
    for (f in watch_variable(walk, methods[[k]], env, "member", own)) {
      follow_method(walk, f, methods[[k]], is.null(walk$generic_places[[generic]]), own)
    }
  }
  if (notes_absent && !walk$is_alone && length(found$absent) > 0) {
    walk$unbound <- c(walk$unbound, list(list(found$absent, env, lookups[["unbound"]])))
  }
}

follow_method <- function(walk, f, name, has_pure_generic, place) {
  if (!is.function(f)) return()
  if (has_pure_generic && package_of(f) %in% c(core_packages, container_packages)) return()
  visit_value(walk, f, place_of(name, FALSE, place))
}

# Follows the methods of the S4 generic whose environment is `env`. Where the generic stands for a
# function of base R, as those of Matrix do, its default method is that function.
follow_s4_methods <- function(walk, env, place) {
  table <- env$.MTable
  if (!is.environment(table)) return(stop_walk(place, "function", "standardGeneric"))
  generic <- c(env$.Generic)
  watch_variable(walk, generic, table, "names", place, walk$is_alone)
  is_pure <- generic %in% c(
    names(pure_kinds()), inner_generics, s4_group_generics, pure_package_functions$Matrix, "coerce"
  )
  for (signature in names(table)) {
    for (f in watch_variable(walk, signature, table, "member", place, walk$is_alone)) {
      is_core <- inherits(f, "internalDispatchMethod") ||
        inherits(f, "derivedDefaultMethod") && package_of(f) %in% core_packages
      if (is_pure && is_core) {
        note_pure_function(walk, generic, core_function(generic), place)
      } else {
        follow_s4_method(walk, f, generic, is_pure, place)
      }
    }
  }
}

# A method for a class of another package, as Rcpp has for `$`, waits until the walk meets an object
# of that class. Pure functions make no such objects.
follow_s4_method <- function(walk, f, generic, is_pure, place) {
  classes <- attr(f, "defined")
  known <- c(core_packages, container_packages, "ctensor", ".GlobalEnv", "")
  for (k in which(!attr(classes, "package") %in% known & !classes %in% walk$classes)) {
    class <- methods::getClassDef(classes[[k]], package = classes@package[k])
    if (is.null(class) || methods::isClassUnion(class) || methods::extends(class, "oldClass")) next
    walk$waiting_methods <- c(walk$waiting_methods, list(list(f, generic, is_pure, place)))
    return()
  }
  follow_method(walk, f, generic, is_pure, place)
}
