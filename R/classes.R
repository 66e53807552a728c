# The classes that users define: modules, datasets and samplers. A *definition* is a list of the
# `classes`, the `public`, `private` and `active` members, the `parent` definition, and the
# `arguments` of `initialize`. That of a module also has the `kind` of the layer that it inherits.

check_class_name <- function(name, arg) {
  if (!is.null(name) && (!is.character(name) || anyNA(name))) {
    abort("argument", "`", arg, "` must be a string, not ", describe_value(name), ".")
  }
}

check_members <- function(members, arg) {
  members <- check_list(members %||% list(), arg)
  if (!has_distinct_names(members) || !all(nzchar(names(members)))) {
    abort("argument", "Each method or field in `", arg, "` must have a name of its own.")
  }
  members
}

# Methods look for their variables in `parent_env`, unless that is NULL.
define_class <- function(name, parent, public, private, active, parent_env) {
  if (!is.null(parent_env) && !is.environment(parent_env)) {
    abort("argument", "`parent_env` must be an environment, not ", describe_value(parent_env), ".")
  }
  rehome <- function(members) {
    if (is.null(parent_env)) return(members)
    lapply(members, function(f) {
      if (typeof(f) == "closure" && !is.object(f)) environment(f) <- parent_env
      f
    })
  }
  initialize <- check_members(public, "...")[["initialize"]]
  if (!is.null(initialize)) check_function(initialize, "initialize")
  list(
    classes = c(name, parent$classes), kind = parent$kind, parent = parent,
    public = rehome(public), private = rehome(check_members(private, "private")),
    active = lapply(rehome(check_members(active, "active")), check_function, "active"),
    arguments = if (is.null(initialize)) parent$arguments else formals(args(initialize))
  )
}

# The constructor takes the arguments of `initialize`, and hands its call to the function that is
# named by `builder`.
new_constructor <- function(definition, builder, class) {
  body <- call(builder, quote(.definition), quote(sys.call()), quote(parent.frame()))
  home <- list2env(list(.definition = definition), parent = topenv())
  structure(as.function(c(as.list(definition$arguments), body), home), class = c(class, "function"))
}

print_constructor <- function(x, default_name = NULL) {
  name <- c(environment(x)$.definition$classes, default_name)[1]
  writeLines(paste0("<constructor of ", name, "(", toString(names(formals(x))), ")>"))
  invisible(x)
}

# Evaluates a constructor's `call` as one of `initialize`. `scopes` is from bind_methods().
run_initialize <- function(scopes, call, frame) {
  call[[1]] <- scopes[[1]]$initialize %||% function() NULL
  eval(call, frame)
  # `initialize` is removed, so that the variables that it uses are not saved with the object or
  # watched by compiled functions.
  for (scope in scopes) rm(list = intersect("initialize", names(scope)), envir = scope)
}

# Gives `self` the methods and fields of a definition and its ancestors. `state` is the environment
# that holds its fields, and `base` has the methods that the first ancestor inherits. Returns a list
# with an environment of methods for each class, from that of `definition` up to `base`.
bind_methods <- function(definition, self, state, base, private = new.env(parent = emptyenv())) {
  if (is.null(definition$public)) return(list(base))
  scopes <- bind_methods(definition$parent, self, state, base, private)
  is_method <- function(x) typeof(x) == "closure" && !is.object(x)
  bound <- function(f) {
    if (!is_method(f)) return(f)
    names <- list(self = self, private = private, super = scopes[[1]])
    environment(f) <- list2env(names, parent = environment(f))
    f
  }
  public <- lapply(definition$public, bound)
  hidden <- lapply(definition$private, bound)
  list2env(hidden, private)
  set <- if (is_module(self)) set_field else `[[<-`
  for (name in setdiff(names(public), "initialize")) set(self, name, public[[name]])
  for (name in names(definition$active)) {
    state$.active <- replace(as.list(state$.active), name, list(bound(definition$active[[name]])))
  }
  scope <- list2env(as.list(scopes[[1]], all.names = TRUE), parent = emptyenv())
  c(list2env(Filter(is.function, c(public, hidden)), scope), scopes)
}

# Makes a dataset or a sampler, each of which is an environment. Saved constructors call this
# function by name, so it must keep its name.
construct_object <- function(definition, call, frame) {
  self <- structure(new.env(parent = emptyenv()), class = definition$classes)
  base <- list2env(list(initialize = function() NULL), parent = emptyenv())
  scopes <- bind_methods(definition, self, self, base)
  for (name in names(self$.active)) makeActiveBinding(name, self$.active[[name]], self)
  run_initialize(scopes, call, frame)
  self
}
