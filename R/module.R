#' Define a module
#'
#' A *module* is a function that owns parameters, buffers and other modules. `nn_module()` makes a
#' constructor of them. It takes the arguments of `initialize`, and the module those of `forward`.
#' [ctensor-module] lists what every module can do.
#'
#' Methods see the module as `self`, and the inherited methods as `super`. What is assigned to a
#' field of `self` becomes part of the module's state if it is a module or comes from one of these:
#' * `nn_parameter()` copies `x` to a tensor that optimizers train.
#' * `nn_buffer()` copies it to one that is saved and moved with the module, but not trained.
#'
#' A module is changed in place, for every variable that holds it. It works in [tch_compile()], and
#' with `saveRDS()`. Your methods are saved with it, but not the global variables that they use.
#'
#' @param classname A name for `print()` and `inherits()`.
#' @param initialize A function that assigns the fields of `self`.
#' @param forward The function that a call of the module runs.
#' @param ... Other methods and fields, by name.
#' @param inherit A constructor whose methods are the defaults: one of yours, or a layer such as
#'   `nn_linear`.
#' @param private A named list of methods and fields that methods see as `private`. They are no part
#'   of the state.
#' @param active A named list of functions that run when their field is read or, given the value,
#'   when it is assigned.
#' @param x A tensor or R value.
#' @param requires_grad `FALSE` makes a frozen parameter.
#' @param persistent Whether the buffer is in `$state_dict()`.
#' @return `nn_module()` gives a constructor, and the others a tensor.
#' @seealso `vignette("networks", "ctensor")`, [nn_layers], [nn_fit()].
#' @examples
#' residual <- nn_module("residual",
#'   initialize = function(width) {
#'     self$inner <- nn_linear(width, width)
#'     self$gain <- nn_parameter(tch_ones(width))
#'   },
#'   forward = function(x) x + self$gain * tch_relu(self$inner(x))
#' )
#' model <- residual(4)
#' model
#' model(tch_randn(2, 4))
#' @export
nn_module <- function(classname = NULL, initialize = NULL, forward = NULL, ..., inherit = NULL,
                      private = NULL, active = NULL) {
  if (!is.null(classname) && (!is.character(classname) || anyNA(classname))) {
    abort("argument", "`classname` must be a string, not ", describe(classname), ".")
  }
  public <- check_members(list(...), "...")
  for (name in names(Filter(function(x) !is.null(role_of(x)), public))) {
    abort("argument", "Assign `", name, "` in `initialize`. Here, all modules would share it.")
  }
  if (!is.null(initialize)) public$initialize <- check_function(initialize, "initialize")
  if (!is.null(forward)) public$forward <- check_function(forward, "forward")
  parent <- if (!is.null(inherit)) definition_of(inherit)
  definition <- list(
    classes = c(classname, parent$classes), kind = parent$kind, parent = parent, public = public,
    private = check_members(private, "private"),
    active = lapply(check_members(active, "active"), check_function, "active"),
    arguments = if (is.null(initialize)) parent$arguments else formals(args(initialize))
  )
  body <- quote(construct_module(.definition, sys.call(), parent.frame()))
  home <- list2env(list(.definition = definition), parent = topenv())
  constructor <- as.function(c(as.list(definition$arguments), body), home)
  structure(constructor, class = c("ctensor_constructor", "function"))
}

# A module is a closure whose environment, its *state*, holds its fields. The code of the package's
# own layers is not in there, but in these two tables, by kind. docs/stored-format.md has the rest.
layer_forwards <- new.env(parent = emptyenv())
layer_resets <- new.env(parent = emptyenv())

is_module <- function(x) inherits(x, "ctensor_module")

passing_dots <- function(body, env) as.function(c(formals(function(...) NULL), body), env)

new_module <- function(classes, kind = NULL) {
  fields <- list(.version = 1L, .kind = kind, .roles = character(), training = TRUE)
  state <- list2env(fields, parent = topenv(), hash = TRUE, size = 16)
  # R torch has methods for the classes that start with nn_, so ours must come before those.
  classes <- c(classes, "nn_module")
  is_shared <- cumsum(startsWith(classes, "nn_")) > 0
  state$.self <- structure(
    passing_dots(quote(call_module(.self, ...)), state),
    class = c(classes[!is_shared], "ctensor_module", classes[is_shared], "function")
  )
}

# Saved modules and constructors call the next three by name.

call_module <- function(.self, ...) {
  state <- environment(.self)
  if (!identical(state$.version, 1L)) refuse_later_module()
  forward <- state$forward
  if (is.null(forward)) layer_forward(state$.kind)(state, ...) else forward(...)
}

# A method of the package's, even if the module overrides it.
call_inherited <- function(.self, .name, ...) {
  state <- environment(.self)
  if (!identical(state$.version, 1L)) refuse_later_module()
  method <- if (.name == "forward") layer_forward(state$.kind) else module_methods[[.name]]
  method(state, ...)
}

construct_module <- function(definition, call, frame) {
  self <- new_module(definition$classes, definition$kind)
  state <- environment(self)
  scopes <- bind_methods(definition, self, new.env(parent = emptyenv()))
  call[[1]] <- scopes[[1]]$initialize %||% function() NULL
  eval(call, frame)
  # What `initialize` uses need not be saved, nor watched by compiled functions.
  for (scope in scopes) rm(list = intersect("initialize", names(scope)), envir = scope)
  state$.self
}

refuse_later_module <- function() {
  abort("file", "This module is damaged, or needs a later version of ctensor.")
}

layer_forward <- function(kind) {
  if (is.null(kind)) abort("argument", "This module has no `forward` method to call.")
  (if (is_string(kind)) layer_forwards[[kind]]) %||% refuse_later_module()
}

check_members <- function(members, arg) {
  members <- check_list(members %||% list(), arg)
  if (!has_distinct_names(members) || !all(nzchar(names(members)))) {
    abort("argument", "Each method or field in `", arg, "` must have a name of its own.")
  }
  members
}

definition_of <- function(constructor) {
  if (inherits(constructor, "ctensor_constructor")) return(environment(constructor)$.definition)
  kind <- exported_name(constructor)
  if (is.null(kind) || is.null(layer_forwards[[kind]])) {
    abort("argument", "`inherit` must be a constructor of modules, such as `nn_linear`.")
  }
  list(classes = kind, kind = kind, arguments = formals(constructor))
}

exported_name <- function(f, package = topenv()) {
  if (!is.function(f) || !identical(environment(f), package)) return(NULL)
  Find(function(name) identical(package[[name]], f), getNamespaceExports(package))
}

# What `super` is for a module that inherits nothing of the user's.
inherited_methods <- function(self, kind) {
  state <- environment(self)
  methods <- lapply(stats::setNames(nm = c("forward", names(module_methods))), function(name) {
    passing_dots(as.call(list(quote(call_inherited), quote(.self), name, quote(...))), state)
  })
  methods$initialize <- if (is.null(kind)) function() NULL else function(...) {
    layer <- environment(get(kind, topenv())(...))
    for (name in union(names(layer$.roles), ls(layer))) set_field(self, name, layer[[name]])
  }
  list2env(methods, parent = emptyenv())
}

# Gives `self` the methods and fields of a definition and its ancestors. Returns an environment with
# the methods of each, the last descendant first.
bind_methods <- function(definition, self, private) {
  if (is.null(definition$public)) return(list(inherited_methods(self, definition$kind)))
  scopes <- bind_methods(definition$parent, self, private)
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
  state <- environment(self)
  for (name in setdiff(names(public), "initialize")) set_field(self, name, public[[name]])
  for (name in names(definition$active)) {
    state$.active <- replace(as.list(state$.active), name, list(bound(definition$active[[name]])))
  }
  scope <- list2env(as.list(scopes[[1]], all.names = TRUE), parent = emptyenv())
  c(list2env(Filter(is.function, c(public, hidden)), scope), scopes)
}

#' @export
print.ctensor_constructor <- function(x, ...) {
  name <- c(environment(x)$.definition$classes, "nn_module")[1]
  writeLines(paste0("<constructor of ", name, "(", toString(names(formals(x))), ")>"))
  invisible(x)
}

# The role is kept on the pointer, so that the tensor stays a plain one wherever it goes.
with_role <- function(x, role) {
  pointer <- .Call(C_pointer, x)
  attr(pointer, "role") <- role
  x
}

role_of <- function(x) {
  if (is_module(x)) "module" else if (is_tensor(x) && !is_sparse(x)) {
    attr(.Call(C_pointer, x), "role")
  }
}

#' @rdname nn_module
#' @export
nn_parameter <- function(x, requires_grad = TRUE) {
  x <- tensor(as_tensor(x, "x"), layout = "strided")$contiguous()
  with_role(.Call(C_set_requires_grad, x, requires_grad), "parameter")
}

#' @rdname nn_module
#' @export
nn_buffer <- function(x, persistent = TRUE) {
  role <- if (check_flag(persistent, "persistent")) "buffer" else "unsaved buffer"
  with_role(tensor(as_tensor(x, "x"), layout = "strided"), role)
}
