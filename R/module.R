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
#' So do those within a plain list, at any depth. It is an error if `initialize` leaves any other
#' tensor that requires grad in a field, such as `nn_parameter(x) * 0.1`, which nothing would train.
#'
#' A module is changed in place, for every variable that holds it. It works in [tch_compile()], and
#' with `saveRDS()`. Your methods are saved with it, but not the global variables that they use.
#' If they need ctensor on the search path, it is attached when the module is first used.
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
  public <- list(...)
  for (name in names(Filter(Negate(is.null), lapply(public, role_of)))) {
    abort("argument", "Assign `", name, "` in `initialize`. Here, all modules would share it.")
  }
  public$initialize <- initialize
  if (!is.null(forward)) public$forward <- check_function(forward, "forward")
  parent <- if (!is.null(inherit)) definition_of(inherit)
  check_class_name(classname, "classname")
  definition <- define_class(classname, parent, public, private, active)
  new_constructor(definition, "construct_module", "ctensor_constructor")
}

# A module is a closure whose environment, its *state*, holds its fields. The code of the package's
# own layers is not in there, but in these two tables, by kind. docs/stored-format.md has the rest.
layer_forwards <- new.env(parent = emptyenv())
layer_resets <- new.env(parent = emptyenv())

is_module <- function(x) inherits(x, "ctensor_module")

passing_dots <- function(body, env) as.function(c(formals(function(...) NULL), body), env)

new_module <- function(classes, kind = NULL) {
  fields <- list(
    .version = 1L, .kind = kind, .roles = character(), .opened = this_session, training = TRUE
  )
  state <- list2env(fields, parent = topenv(), hash = TRUE, size = 16)
  # R torch has methods for the classes that start with nn_, so ours must come before those.
  classes <- c(classes, "nn_module")
  is_shared <- cumsum(startsWith(classes, "nn_")) > 0
  state$.self <- structure(
    passing_dots(quote(call_module(.self, ...)), state),
    class = c(classes[!is_shared], "ctensor_module", classes[is_shared], "function")
  )
}

# The state of a module that may have just been loaded.
module_state <- function(module) {
  state <- environment(module)
  is_open <- identical(state$.opened, this_session) &&
    (state$.version == 1L || state$.version == module_version(state))
  if (!is_open) open_module(state)
  state
}

# Only what earlier releases cannot run has a later version.
module_version <- function(state) if (identical(state$.kind, "quantized_weight")) 2L else 1L

open_module <- function(state) {
  check_stored("module", is_whole_module(state))
  fields <- mget(ls(state), state)
  state$.opened <- this_session
  on.exit(state$.opened <- NULL)
  # Release 0.1 did not note the lists that hold parts. One that leads back here stays unnoted.
  for (name in setdiff(names(Filter(is_plain_list, fields)), names(state$.roles))) {
    tryCatch(set_field(state$.self, name, fields[[name]]), ctensor_error_argument = identity)
  }
  for (child in children_of(state)) module_state(child)
  on.exit()
  attach_for_scripts(list(fields, state$.active))
}

is_whole_module <- function(state) {
  kind <- state$.kind
  has_role <- function(part, role) {
    switch(role, module = is_module(part), list = is.list(part), parameter = , buffer = ,
      "unsaved buffer" = is_tensor(part)
    )
  }
  is_layer <- identical(class(state$.self)[1], kind) && !is_container(state$.self)
  all(
    identical(state$.version, module_version(state)), is_module(state$.self),
    is_flag(state$training),
    identical(environment(state$.self), state), is.null(kind) || !is.null(layer_forwards[[kind]]),
    !is.null(c(kind, state$forward)) || is.null(layer_forwards[[class(state$.self)[1]]]),
    is.character(state$.roles), length(names(state$.roles)) == length(state$.roles),
    vapply(names(state$.roles), function(name) has_role(state[[name]], state$.roles[[name]]), NA),
    if (is_layer) setdiff(names(formals(get(kind, topenv()))), "...") %in% names(state),
    vapply(c(state$forward, state$.active), is.function, NA)
  )
}

# Saved modules and constructors call the next three by name.

call_module <- function(.self, ...) {
  state <- module_state(.self)
  forward <- state$forward
  if (is.null(forward)) layer_forward(state$.kind)(state, ...) else forward(...)
}

# A method of the package's, even if the module overrides it.
call_inherited <- function(.self, .name, ...) {
  state <- module_state(.self)
  method <- if (.name == "forward") layer_forward(state$.kind) else module_methods[[.name]]
  method(state, ...)
}

construct_module <- function(definition, call, frame) {
  self <- new_module(definition$classes, definition$kind)
  state <- environment(self)
  scopes <- bind_methods(definition, self, state, inherited_methods(self, definition$kind))
  run_initialize(scopes, call, frame)
  check_fields_trained(state)
  state$.self
}

check_fields_trained <- function(state) {
  is_stray <- function(x) requires_grad(x) && is.null(role_of(x))
  for (name in ls(state)) {
    if (!holds_tensor(state[[name]])) next
    for (key in names(Filter(is_stray, list_members(state[[name]], name)))) {
      abort(
        "gradient", "`$", key, "` requires grad but is no parameter, so it would not be trained ",
        "or saved.\nCall `nn_parameter()` last, as in `nn_parameter(x * 0.1)`, and compute from ",
        "parameters in `forward`."
      )
    }
  }
}

layer_forward <- function(kind) {
  if (is.null(kind)) abort("argument", "This module has no `forward` method to call.")
  layer_forwards[[kind]]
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

#' @export
print.ctensor_constructor <- function(x, ...) print_constructor(x, "nn_module")

# The role is kept on the pointer, so that the tensor stays a plain one wherever it goes.
with_role <- function(x, role) {
  pointer <- .Call(C_pointer, x)
  attr(pointer, "role") <- role
  x
}

role_of <- function(x) {
  if (is.atomic(x)) return(NULL)
  if (is_module(x)) return("module")
  if (is_tensor(x)) return(if (!is_sparse(x)) attr(.Call(C_pointer, x), "role"))
  if (is_plain_list(x) && any(lengths(lapply(list_members(x, ""), role_of)) > 0)) "list"
}

# A list with a class has a meaning of its own, as a fitted model has.
is_plain_list <- function(x) is.list(x) && !is.object(x)

# The tensors and modules in `x` at any depth, by key. An element without a name has its place,
# counted from 0.
list_members <- function(x, key) {
  if (!is_plain_list(x)) return(if (is_tensor(x) || is_module(x)) stats::setNames(list(x), key))
  at <- which(!vapply(x, is.atomic, NA))
  do.call(c, unname(Map(list_members, x[at], sprintf("%s.%s", key, member_keys(x)[at]))))
}

member_keys <- function(x) {
  keys <- names(x) %||% character(length(x))
  ifelse(is.na(keys) | keys == "", seq_along(x) - 1L, keys)
}

#' @rdname nn_module
#' @export
nn_parameter <- function(x, requires_grad = TRUE) {
  x <- tensor(as_tensor(x, "x"), layout = "strided")$contiguous()
  .Call(C_set_requires_grad, x, requires_grad)
  newest_parameter$leaf <- leaves_of(list(x))
  with_role(x, "parameter")
}

# By this nn_fit() tells a parameter that `forward` has made from an input that requires grad.
newest_parameter <- new.env(parent = emptyenv())

# The serial numbers of the leaves that get a gradient from a list of tensors.
leaves_of <- function(tensors) .Call(C_graph_ends, tensors, NULL)

#' @rdname nn_module
#' @export
nn_buffer <- function(x, persistent = TRUE) {
  role <- if (check_flag(persistent, "persistent")) "buffer" else "unsaved buffer"
  with_role(tensor(as_tensor(x, "x"), layout = "strided"), role)
}
