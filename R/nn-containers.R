#' Sequences and lists of modules
#'
#' `nn_sequential()` passes its input through each module in turn. `nn_module_list()` only holds
#' modules, for a `forward` method to use.
#'
#' Both work with `length()`, `[[`, `[[<-`, `[` and `lapply()`, which count from 1, and have the
#' methods `$append(module)`, `$extend(modules)` and `$insert(index, module)`. A module without a
#' name has its position from 0 as its key.
#'
#' @param ... Modules, with names or without.
#' @param modules A list of modules.
#' @return A module.
#' @examples
#' model <- nn_sequential(nn_linear(4, 8), nn_relu(), head = nn_linear(8, 1))
#' model[[1]]$weight$shape
#' model[1:2]
#' @export
nn_sequential <- function(...) new_container("nn_sequential", list(...))

#' @rdname nn_sequential
#' @export
nn_module_list <- function(modules = list()) new_container("nn_module_list", unname(modules))

layer_forwards$nn_sequential <- function(self, input) {
  for (name in names(self$.roles)[self$.roles == "module"]) input <- self[[name]](input)
  input
}

layer_forwards$nn_module_list <- function(self, ...) {
  abort("argument", "A module list cannot be called. Call its elements, or use `nn_sequential()`.")
}

is_container <- function(x) inherits(x, c("nn_sequential", "nn_module_list"))

# A container may have other children too, in a field that is a list.
contained_modules <- function(state) {
  mget(as.character(names(state$.roles)[state$.roles == "module"]), state)
}

new_container <- function(kind, modules) {
  insert_modules(environment(new_module(kind, kind)), modules)
}

unnumbered <- function(modules) {
  stats::setNames(modules, sub("^[0-9]+$", "", names(modules)))
}

insert_modules <- function(state, modules, index = NULL) {
  if (!is_container(state$.self)) {
    abort("argument", "Only `nn_sequential()` and `nn_module_list()` take modules by position.")
  }
  modules <- if (is_container(modules)) unname(as.list(modules)) else check_list(modules, "modules")
  for (k in which(!vapply(modules, is_module, NA))) {
    abort("argument", "Element ", k, " must be a module, not ", describe(modules[[k]]), ".")
  }
  before <- contained_modules(state)
  index <- check_whole(index %||% (length(before) + 1), "index", 1, length(before) + 1)
  all <- append(unnumbered(before), modules, index - 1)
  keys <- names(all) %||% character(length(all))
  keys[!nzchar(keys)] <- which(!nzchar(keys)) - 1
  reserved <- c("forward", "training", "train", "eval", "zero_grad")
  for (key in c(keys[duplicated(keys)], intersect(keys, reserved))) {
    abort("argument", "The name `", key, "` is taken. Give the module another.")
  }
  for (k in seq_along(all)) new_role(state, keys[k], all[[k]])
  for (key in names(contained_modules(state))) set_field(state$.self, key, NULL)
  for (k in seq_along(all)) set_field(state$.self, keys[k], all[[k]])
  state$.self
}

# The names of the fields that a subscript stands for.
keys_at <- function(x, i) {
  if (is.character(i)) return(i)
  if (!is_container(x)) abort("index", "Only the fields of this module can be chosen, by name.")
  keys <- as_argument_errors(names(x)[i])
  if (anyNA(keys)) abort("index", "A subscript is out of range: there are ", length(x), " modules.")
  keys
}

key_at <- function(x, i) {
  key <- keys_at(x, i)
  if (!is_string(key) || !nzchar(key) || (is.numeric(i) && i < 1)) {
    abort("index", "`[[` needs one name, or one position from 1.")
  }
  key
}

#' @export
`[[.ctensor_module` <- function(x, i) `$.ctensor_module`(x, key_at(x, i))

#' @export
`[[<-.ctensor_module` <- function(x, i, value) set_field(x, key_at(x, i), value) # nolint

#' @export
`[.ctensor_module` <- function(x, i) {
  if (!is_container(x)) abort("index", "`[` needs `nn_sequential()` or `nn_module_list()`.")
  new_container(environment(x)$.kind, unnumbered(as.list(x)[keys_at(x, i)]))
}

#' @export
length.ctensor_module <- function(x) {
  if (is_container(x)) sum(module_state(x)$.roles == "module") else 1L
}

#' @export
as.list.ctensor_module <- function(x, ...) {
  if (is_container(x)) contained_modules(module_state(x)) else children_of(module_state(x))
}
