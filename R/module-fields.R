#' The fields and methods of a module
#'
#' `module$name` is a field or a method, or `NULL` if there is none.
#'
#' @section Fields:
#' * `$parameters`, `$buffers`, `$modules`: lists of those of the module and of all within it, each
#'   once, named by their *keys*. Keys are PyTorch's, so they count from 0: `features.0.weight`.
#'   An element of a plain list has its name or its place as its key.
#' * `$children`: the modules directly within it.
#' * `$training`: whether dropout is on, and batch normalisation uses the batch.
#'
#' @section Methods:
#' * `$train(mode = TRUE)`, `$eval()` set `$training` throughout.
#' * `$zero_grad(set_to_none = TRUE)` sets each parameter's `$grad` to `NULL`, or else to zeros.
#'   `$requires_grad_(FALSE)` freezes the parameters.
#' * `$state_dict(prefix = "", keepvars = FALSE)` lists the parameters and buffers by key, as copies
#'   that later training leaves alone. A copy takes no memory until the original changes.
#'   `keepvars = TRUE` gives the module's own tensors instead.
#' * `$load_state_dict(state_dict, strict = TRUE)` copies values in, keeping the module's dtypes and
#'   devices. If keys are missing, extra or misshapen, the error names them all and nothing changes.
#'   `strict = FALSE` allows the first two, and gives `missing_keys` and `unexpected_keys`.
#' * `$to(dtype, device, other)`, `$float()`, `$double()`, `$half()`, `$bfloat16()`, `$cpu()`,
#'   `$cuda()` convert the parameters and buffers; a dtype applies to floats only. They are then new
#'   tensors, so make the optimizer afterwards: a step of an older one is an error.
#' * `$apply(fn)` calls `fn` on each module, children first. `$clone()` gives a separate copy,
#'   whatever its argument `deep`.
#' * `$reset_parameters()` initialises a layer anew.
#' * `$register_parameter(name, param)`, `$register_buffer(name, tensor, persistent = TRUE)` and
#'   `$add_module(name, module)` assign a field. `$named_parameters(recursive = TRUE)`,
#'   `$named_buffers(recursive = TRUE)`, `$named_children()` and `$named_modules()` are the fields
#'   above.
#'
#' @section Hooks:
#' `$register_forward_pre_hook(hook, prepend = FALSE)` has `hook(module, args)` called before each
#' call of the module, with a list of the arguments. `$register_forward_hook(hook, prepend = FALSE)`
#' has `hook(module, args, output)` called after it. Both give a handle, whose `$remove()` takes the
#' hook away. `$forward()` runs no hooks.
#'
#' * What a hook returns replaces the arguments or the output. `NULL` keeps them, and so does an
#'   invisible value, such as that of `seen <<- output`.
#' * Hooks are saved with the module, and a clone has the same ones.
#' * [tch_compile()] and [nn_fit()] replay a hook that only computes. With one that prints or
#'   changes a variable, each call runs as it is. On a cluster, hooks run in the workers.
#' * Under [tch_vmap()] a hook changes every case, but like all R code may run only for the first.
#'
#' @param x A module.
#' @param name The name of a field or method.
#' @param value A new value. A parameter can be replaced only by an [nn_parameter()] or `NULL`.
#' @param ... Not used.
#' @return The methods that change a module return it invisibly.
#' @examples
#' model <- nn_sequential(nn_linear(4, 8), nn_relu(), nn_linear(8, 1))
#' names(model$parameters)
#' other <- model$clone()$double()
#' other$load_state_dict(model$state_dict())
#' @name ctensor-module
NULL

#' @rdname ctensor-module
#' @export
`$.ctensor_module` <- function(x, name) {
  value <- environment(x)[[name]]
  if (is.null(value)) return(computed_field(module_state(x), name))
  # A module that has just been loaded must be checked and opened before one of its methods runs.
  if (!is.object(value) && is.function(value)) module_state(x)
  value
}

computed_field <- function(state, name) {
  field <- state$.active[[name]]
  if (!is.null(field)) return(field())
  field <- module_fields[[name]]
  if (!is.null(field)) return(field(state))
  if (name == "forward" || !is.null(methods_of_kind(state$.kind)[[name]])) {
    function(...) call_inherited(state$.self, name, ...)
  }
}

#' @rdname ctensor-module
#' @export
`$<-.ctensor_module` <- function(x, name, value) set_field(x, name, value) # nolint

reserved_fields <- c(
  ".self", ".kind", ".roles", ".version", ".active", ".opened", ".hooks", ".private"
)

set_field <- function(module, name, value) {
  state <- module_state(module)
  if (!is_string(name) || !nzchar(name)) abort("argument", "The name of a field must be a string.")
  if (!is.null(state$.active[[name]])) {
    if (length(formals(state$.active[[name]])) > 0) state$.active[[name]](value)
    else if (!identical(state$.active[[name]](), value)) refuse_field(name)
    return(module)
  }
  if (name %in% c(names(module_fields), reserved_fields)) {
    # `model$parameters[[1]]$requires_grad <- FALSE` assigns the list that it has read.
    if (!identical(computed_field(state, name), value)) refuse_field(name)
    return(module)
  }
  if (is_quantized(module) && !name %in% quantized_fields) refuse_field(name)
  role <- new_role(state, name, value)
  old <- state[[name]]
  if (is.null(role)) state$.roles <- state$.roles[names(state$.roles) != name]
  else state$.roles[[name]] <- role
  state[[name]] <- value
  is_replaced <- !is.null(role) && !is.null(role_of(old)) && !identical(old, value)
  if (is_replaced) note_replaced(state, old, value)
  module
}

parameters_in <- function(value) {
  do.call(c, lapply(unname(list_members(value, "")), function(x) {
    if (is_module(x)) parts_of(module_state(x), "parameter")
    else if (identical(role_of(x), "parameter")) list(x)
  }))
}

# Marks the parameters in `old` that the parameters in `new` replace. An optimizer that still has
# the old ones can then tell that its steps no longer train the module. Their gradients are cleared
# too, since a gradient would make them look as if they were still in use.
note_replaced <- function(state, old, new) {
  new <- parameters_in(new)
  for (pointer in parameter_ids(new)) attr(pointer, "replaced") <- NULL
  old <- parameters_in(old)
  if (!any(vapply(without_tensors(new, old), requires_grad, NA))) return()
  old <- without_tensors(old, parts_of(state, "parameter"))
  .Call(C_clear_grads, old)
  for (pointer in parameter_ids(old)) attr(pointer, "replaced") <- TRUE
}

without_tensors <- function(tensors, others) {
  is_known <- duplicated(parameter_ids(c(others, tensors)))
  tensors[!is_known[length(others) + seq_along(tensors)]]
}

refuse_field <- function(name) {
  abort("argument", "`$", name, "` of a module cannot be assigned. Choose another name.")
}

check_members_fit <- function(state, name, members) {
  for (module in members[vapply(members, is_module, NA)]) {
    within <- lapply(all_modules(module_state(module)), environment)
    if (any(vapply(within, identical, NA, state))) {
      abort("argument", "`$", name, "` would make this module a part of itself.")
    }
  }
  for (key in names(members)[duplicated(names(members))]) {
    abort("argument", "Two parts would have the key `", key, "`. Give them different names.")
  }
}

new_role <- function(state, name, value) {
  role <- role_of(value)
  before <- unname(state$.roles[name])
  if (any(role %in% c("module", "list"))) check_members_fit(state, name, list_members(value, name))
  if (is.null(value) || is.na(before) || before %in% c("list", role)) return(role)
  if (endsWith(before, "buffer") && is_tensor(value)) return(role %||% before)
  abort(
    "argument", "`$", name, "` is a ", before, ", and cannot become ", describe_value(value), ".\n",
    if (before == "parameter") "Use `nn_parameter()`, or `$copy_()` within `with_no_grad()`."
    else "Assign `NULL` first."
  )
}

#' @export
.DollarNames.ctensor_module <- function(x, pattern = "") { # nolint: object_name_linter.
  methods <- methods_of_kind(environment(x)$.kind)
  grep(pattern, union(names(x), c(names(module_fields), names(methods))), value = TRUE)
}

#' @export
names.ctensor_module <- function(x) {
  state <- module_state(x)
  if (is_container(x)) return(names(contained_modules(state)))
  unique(c(names(state$.roles), ls(state), names(state$.active)))
}

own_parts <- function(state, roles) {
  all <- state$.roles
  parts <- mget(as.character(names(all)[match(all, c(roles, "list"), 0) > 0]), state)
  if (!any(all == "list")) return(parts)
  c(parts[0], do.call(c, unname(Map(parts, names(parts), f = function(part, name) {
    if (all[[name]] != "list") return(parts[name])
    Filter(function(x) any(role_of(x) %in% roles), list_members(part, name))
  }))))
}

children_of <- function(state) own_parts(state, "module")

# The parts with these roles, of a module and all within it, by key. Shared ones are repeated.
parts_of <- function(state, roles) {
  if (length(state$.roles) == 0) return(own_parts(state, roles))
  parts <- do.call(c, unname(lapply(roles, own_parts, state = state)))
  children <- children_of(state)
  for (name in names(children)) {
    inner <- parts_of(module_state(children[[name]]), roles)
    parts <- c(parts, stats::setNames(inner, sprintf("%s.%s", name, names(inner))))
  }
  parts
}

distinct_tensors <- function(tensors) tensors[!duplicated(parameter_ids(tensors))]

all_modules <- function(state) {
  children <- children_of(state)
  c(stats::setNames(list(state$.self), ""), do.call(c, lapply(names(children), function(name) {
    inner <- all_modules(module_state(children[[name]]))
    stats::setNames(inner, c(name, sprintf("%s.%s", name, names(inner)[-1])))
  })))
}

buffer_roles <- c("buffer", "unsaved buffer")

module_fields <- list(
  parameters = function(state) distinct_tensors(parts_of(state, "parameter")),
  buffers = function(state) distinct_tensors(parts_of(state, buffer_roles)),
  children = children_of,
  modules = function(state) {
    modules <- all_modules(state)
    modules[!duplicated(lapply(modules, environment))]
  }
)

#' @rdname ctensor-module
#' @export
print.ctensor_module <- function(x, ...) {
  lines <- module_lines(x, "", "")
  counts <- ifelse(lines$count > 0, count_text(lines$count), "")
  parameters <- module_fields$parameters(environment(x))
  sizes <- vapply(parameters, length, 0)
  frozen <- sum(sizes[!vapply(parameters, requires_grad, NA)])
  writeLines(c(
    paste0(
      "<module of ", count_with_noun(sum(sizes), "parameter"),
      if (frozen > 0) paste0(", ", count_text(frozen), " frozen"), quantized_text(environment(x)),
      if (!isTRUE(environment(x)$training)) ", in eval mode", ">"
    ),
    trimws(paste(format(lines$text), counts, sep = "  "), "right")
  ))
  invisible(x)
}

# Gives the lines that print() shows, as a data frame: a row for the module, and rows for its parts.
# The parts of the package's own layers are left out, since their settings imply them.
module_lines <- function(module, label, indent) {
  state <- module_state(module)
  name <- setdiff(class(module), "ctensor_module")[1]
  is_layer <- identical(name, state$.kind) && !is_container(module)
  count <- sum(vapply(module_fields$parameters(state), length, 0))
  text <- paste0(indent, label, name, if (is_layer) settings_text(state))
  parts <- if (!is_layer) own_parts(state, c("parameter", buffer_roles, "module"))
  rows <- Map(parts, names(parts), f = function(part, key) {
    if (is_module(part)) return(module_lines(part, paste0(key, ": "), paste0(indent, "  ")))
    role <- if (key %in% names(state$.roles)) state$.roles[[key]] else role_of(part)
    data.frame(
      text = paste0(indent, "  ", key, ": ", role, " ", shape_text(shape_of(part))),
      count = if (role == "parameter") length(part) else 0
    )
  })
  do.call(rbind, c(list(data.frame(text, count)), unname(rows)))
}

# The arguments of a layer that are not its defaults.
settings_text <- function(state) {
  defaults <- formals(get(state$.kind, topenv()))
  texts <- Map(names(defaults), as.character(defaults), f = function(name, default) {
    value <- state[[name]]
    if (name == "bias" && !is.logical(value)) value <- !is.null(value %||% state$in_proj_bias)
    if (is.null(value) || !is.atomic(value)) return(NULL)
    text <- deparse1(value, control = NULL)
    if (!nzchar(default)) return(text)
    if (!isTRUE(all(value == eval(defaults[[name]])[1]) && default != "NULL")) {
      paste(name, "=", text)
    }
  })
  paste0("(", toString(unlist(texts)), ")")
}
