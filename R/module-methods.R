# The methods that every module has. Each takes the module's state first; see R/module.R.

module_train <- function(state, mode = TRUE) {
  state$training <- check_flag(mode, "mode")
  for (child in children_of(state)) child$train(mode)
  invisible(state$.self)
}

moved_part <- function(x, dtype, device) {
  if (all(dtype == dtype_of(x), device == device_of(x))) return(x)
  moved <- tensor(x, dtype, device = device, requires_grad = requires_grad(x))
  if (!is.null(x$grad)) moved$grad <- tensor(x$grad, dtype, device = device)
  with_role(moved, role_of(x))
}

module_to <- function(state, dtype = NULL, device = NULL) {
  target <- method_to(tch_zeros(1), dtype, device)
  names_device <- is_string(dtype) && grepl("^(cpu|cuda)", dtype)
  device <- if (!is.null(device) || names_device || is_tensor(dtype)) device_of(target)
  dtype <- if (!is.null(dtype) && !names_device) dtype_of(target)
  if (!is_float(target)) abort("dtype", "`dtype` of a module must be a float, not ", dtype, ".")
  roles <- c("parameter", buffer_roles)
  # All are converted before any is replaced, since memory can run out.
  new <- utils::hashtab("address")
  for (x in distinct_tensors(parts_of(state, roles))) {
    new[[.Call(C_pointer, x)]] <- moved_part(x, if (is_float(x)) dtype, device)
  }
  exchanged <- function(x) {
    if (is_plain_list(x)) x[] <- lapply(x, exchanged)
    (if (is_tensor(x) && !is_sparse(x)) new[[.Call(C_pointer, x)]]) %||% x
  }
  for (inner in lapply(module_fields$modules(state), environment)) {
    for (name in names(inner$.roles)[inner$.roles != "module"]) {
      old <- inner[[name]]
      inner[[name]] <- exchanged(old)
      note_replaced(inner, old, inner[[name]])
    }
  }
  invisible(state$.self)
}

saved_parts <- function(state) parts_of(state, c("parameter", "buffer"))

# The copy shares the memory of `x` until one of the two is written.
snapshot_tensor <- function(x) tch_clone(tch_detach(x))

# Copies a module by serializing it. The copy was never stored, so it keeps the mark of this
# session. Its hooks share their variables with the original's, unless they were written in a
# method, whose `self` must be the copy.
module_clone <- function(state, deep = TRUE) {
  hooks <- unlist(lapply(module_fields$modules(state), function(x) environment(x)$.hooks))
  is_outside <- function(env) is.environment(env) && !is_module(get0("self", env))
  shared <- c(this_session, Filter(is_outside, lapply(unname(hooks), environment)))
  places <- utils::hashtab("address")
  for (k in seq_along(shared)) places[[shared[[k]]]] <- as.character(k)
  # The parts are not written out, since their copies can share their memory.
  for (x in distinct_tensors(parts_of(state, c("parameter", buffer_roles)))) {
    part <- with_role(tensor(x, requires_grad = requires_grad(x)), role_of(x))
    shared[[length(shared) + 1]] <- .Call(C_pointer, part)
    places[[.Call(C_pointer, x)]] <- as.character(length(shared))
  }
  bytes <- serialize(state$.self, NULL, xdr = FALSE, refhook = function(x) places[[x]])
  copy <- unserialize(bytes, refhook = function(name) shared[[as.integer(name)]])
  for (inner in rev(module_fields$modules(environment(copy)))) {
    private <- environment(inner)$.private
    if (!is.null(private)) private$finalize_deep_clone()
  }
  note_copies(c(parts_of(state, "parameter"), parts_of(environment(copy), "parameter")))
  copy
}

module_state_dict <- function(state, prefix = "", keepvars = FALSE) {
  if (!is_string(prefix)) abort("argument", "`prefix` must be a string.")
  parts <- saved_parts(state)
  if (!check_flag(keepvars, "keepvars")) parts <- lapply(parts, snapshot_tensor)
  if (nzchar(prefix)) stats::setNames(parts, sprintf("%s%s", prefix, names(parts))) else parts
}

module_zero_grad <- function(state, set_to_none = TRUE) {
  reset_grads(parts_of(state, "parameter"), set_to_none)
}

named_parts <- function(state, roles, recursive) {
  distinct_tensors((if (check_flag(recursive, "recursive")) parts_of else own_parts)(state, roles))
}

module_load_state_dict <- function(state, state_dict, strict = TRUE) {
  check_flag(strict, "strict")
  given <- check_members(check_list(state_dict, "state_dict"), "state_dict")
  own <- saved_parts(state)
  keys <- intersect(names(own), names(given))
  values <- Map(given[keys], own[keys], keys, f = function(value, part, key) {
    if (!is_tensor(value) && is.double(value)) value <- tensor(value, "float64")
    value <- as_tensor(value, paste0("state_dict$", key))
    tensor(value, dtype_of(part), "strided", device_of(part))
  })
  found <- vapply(values, function(x) shape_text(shape_of(x)), "")
  wanted <- vapply(own[keys], function(x) shape_text(shape_of(x)), "")
  # R has no 0-d arrays, so a vector of one element may fill a 0-d tensor.
  is_wrong <- found != wanted & !(found == "{1}" & wanted == "{}")
  # Older files have no `num_batches_tracked`, and PyTorch loads them all the same.
  missing <- grep("(^|\\.)num_batches_tracked$", setdiff(names(own), keys), invert = TRUE,
    value = TRUE
  )
  unexpected <- setdiff(as.character(names(given)), keys)
  problems <- c(
    if (strict && length(missing) > 0) paste("Missing:", toString(missing)),
    if (strict && length(unexpected) > 0) paste("Not in the module:", toString(unexpected)),
    sprintf("`%s` has shape %s, not %s", keys, found, wanted)[is_wrong]
  )
  if (length(problems) > 0) {
    abort(
      if (any(is_wrong)) "shape" else "argument",
      "`state_dict` does not fit the module, which is unchanged.",
      paste0("\n", problems, ".", collapse = "")
    )
  }
  suspendInterrupts(with_no_grad(for (key in keys) {
    tch_copy_(own[[key]], reshape_tensor(values[[key]], shape_of(own[[key]])))
  }))
  invisible(list(missing_keys = missing, unexpected_keys = unexpected))
}

# Assigns the field `name`, after checking that `value` is NULL or has the given `role`.
register_field <- function(state, name, value, role) {
  if (!is.null(value) && !identical(role_of(value), role)) {
    abort("argument", "`", name, "` must be a ", role, ", not ", describe_value(value), ".")
  }
  invisible(set_field(state$.self, name, value))
}

module_methods <- list(
  train = module_train,
  eval = function(state) invisible(state$.self$train(FALSE)),
  zero_grad = module_zero_grad,
  requires_grad_ = function(state, requires_grad = TRUE) {
    if (isTRUE(requires_grad)) refuse_quantized(state)
    for (x in parts_of(state, "parameter")) tch_requires_grad_(x, requires_grad)
    invisible(state$.self)
  },
  state_dict = module_state_dict,
  load_state_dict = module_load_state_dict,
  to = function(state, dtype = NULL, device = NULL, other = NULL, non_blocking = FALSE) {
    check_flag(non_blocking, "non_blocking")
    if (is.null(other)) return(module_to(state, dtype, device))
    if (!is.null(dtype)) abort("argument", "Give `dtype` or `other`, but not both.")
    module_to(state, check_tensor(other, "other"), device)
  },
  float = function(state) module_to(state, "float32"),
  double = function(state) module_to(state, "float64"),
  half = function(state) module_to(state, "float16"),
  bfloat16 = function(state) module_to(state, "bfloat16"),
  cpu = function(state) module_to(state, device = "cpu"),
  cuda = function(state, device = "cuda") module_to(state, device = device),
  apply = function(state, fn) {
    check_function(fn, "fn")
    for (child in children_of(state)) module_methods$apply(module_state(child), fn)
    fn(state$.self)
    invisible(state$.self)
  },
  clone = module_clone,
  reset_parameters = function(state) {
    refuse_quantized(state)
    reset <- if (!is.null(state$.kind)) layer_resets[[state$.kind]]
    if (!is.null(reset)) reset(state)
    else for (child in children_of(state)) child$reset_parameters()
    invisible(state$.self)
  },
  named_parameters = function(state, recursive = TRUE) named_parts(state, "parameter", recursive),
  named_buffers = function(state, recursive = TRUE) named_parts(state, buffer_roles, recursive),
  named_children = function(state) children_of(state),
  named_modules = function(state) module_fields$modules(state),
  register_forward_pre_hook = function(state, hook, prepend = FALSE) {
    add_forward_hook(state, "before", hook, prepend)
  },
  register_forward_hook = function(state, hook, prepend = FALSE) {
    add_forward_hook(state, "after", hook, prepend)
  },
  register_parameter = function(state, name, param) register_field(state, name, param, "parameter"),
  register_buffer = function(state, name, tensor, persistent = TRUE) {
    invisible(set_field(state$.self, name, if (!is.null(tensor)) nn_buffer(tensor, persistent)))
  },
  add_module = function(state, name, module) register_field(state, name, module, "module"),
  register_module = function(state, name, module) register_field(state, name, module, "module"),
  append = function(state, module) insert_modules(state, list(module)),
  extend = function(state, modules) insert_modules(state, modules),
  insert = function(state, index, module) insert_modules(state, list(module), index)
)
