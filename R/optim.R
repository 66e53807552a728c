#' Optimizers
#'
#' `$step()` updates, in place and in one pass, each parameter that has a `$grad`. `$zero_grad()`
#' sets every `$grad` to `NULL`. Settings such as `$lr` can be read and assigned, and `$params` is
#' the list of parameters. The updates are PyTorch's.
#'
#' To resume training, save the parameters and the optimizer in one call, as in
#' `saveRDS(list(params, optimizer), path)`. They come back connected, and give the results that
#' they would have given.
#'
#' `tch_clip_grad_norm_()` scales gradients down, so that their joint norm is at most `max_norm`.
#'
#' @param params,parameters A leaf tensor that requires grad, or a list of them, nested or not.
#' @param lr The learning rate.
#' @param momentum,dampening,nesterov The velocity is `momentum` times the last one plus
#'   `1 - dampening` times the gradient. `nesterov` looks one step ahead.
#' @param weight_decay `tch_adamw()` shrinks parameters by `lr * weight_decay`. The others add
#'   `weight_decay` times the parameter to its gradient.
#' @param betas How much of the mean gradient and of the mean squared gradient each step keeps.
#' @param eps What is added to the root of the latter.
#' @param max_norm,norm_type The limit, and the order of the norm.
#' @return An optimizer. `tch_clip_grad_norm_()` gives the norm before clipping, invisibly.
#' @examples
#' w <- tch_zeros(2, requires_grad = TRUE)
#' optimizer <- tch_adam(w, lr = 0.1)
#' for (i in 1:200) {
#'   optimizer$zero_grad()
#'   tch_mse_loss(w, c(1, 2))$backward()
#'   optimizer$step()
#' }
#' w
#' @name tch_optimizers
NULL

# An optimizer is an environment of data alone, so that a saved one runs the code of whichever
# release loads it. docs/stored-format.md lists its variables.

parameter_list <- function(params, arg) {
  if (is_tensor(params)) return(list(trainable(params)))
  if (!is.list(params)) {
    abort("argument", "`", arg, "` must hold tensors, not ", describe(params), ".")
  }
  c(list(), unlist(lapply(params, parameter_list, arg), recursive = FALSE))
}

check_settings <- function(settings) {
  for (name in setdiff(names(settings), c("betas", "nesterov"))) {
    settings[[name]] <- check_tolerance(settings[[name]], name)
  }
  betas <- settings$betas
  is_valid <- is.numeric(betas) && length(betas) == 2 && isTRUE(all(betas >= 0 & betas < 1))
  if ("betas" %in% names(settings) && !is_valid) {
    abort("argument", "`betas` must be two numbers from 0 up to but without 1.")
  }
  if ("nesterov" %in% names(settings) && check_flag(settings$nesterov, "nesterov") &&
    (settings$momentum == 0 || settings$dampening != 0)) {
    abort("argument", "`nesterov` needs a `momentum` and no `dampening`.")
  }
  settings
}

parameter_name <- function(params, k) {
  name <- c(names(params), character(k))[k]
  paste("Parameter", if (isTRUE(nzchar(name, keepNA = TRUE))) paste0("`", name, "`") else k)
}

new_optimizer <- function(kind, params, settings) {
  params <- parameter_list(params, "params")
  is_valid <- vapply(params, function(x) x$requires_grad && x$is_leaf, NA)
  if (length(params) == 0) abort("gradient", "`params` must hold leaves that require grad.")
  for (k in utils::head(which(!is_valid), 1)) {
    abort(
      "gradient", parameter_name(params, k),
      if (params[[k]]$requires_grad) " is computed from others" else " does not require grad",
      ", but `params` must be leaves that require grad.\nUse `$detach()$requires_grad_()` last."
    )
  }
  k <- anyDuplicated(lapply(params, function(x) .Call(C_pointer, x)))
  if (k > 0) {
    abort("argument", parameter_name(params, k), " is in `params` twice, and would move twice.")
  }
  for (x in params) .External(C_operate, "make_row_major", x)
  state <- list(
    version = 1L, kind = kind, params = params, settings = check_settings(settings),
    steps = numeric(length(params)), first = NULL, second = NULL
  )
  structure(list2env(state, parent = emptyenv()), class = "ctensor_optimizer")
}

#' @rdname tch_optimizers
#' @export
tch_sgd <- function(params, lr = 1e-3, momentum = 0, dampening = 0, weight_decay = 0,
                    nesterov = FALSE) {
  new_optimizer("sgd", params, list(
    lr = lr, momentum = momentum, dampening = dampening, weight_decay = weight_decay,
    nesterov = nesterov
  ))
}

#' @rdname tch_optimizers
#' @export
tch_adam <- function(params, lr = 1e-3, betas = c(0.9, 0.999), eps = 1e-8, weight_decay = 0) {
  settings <- list(lr = lr, betas = betas, eps = eps, weight_decay = weight_decay)
  new_optimizer("adam", params, settings)
}

#' @rdname tch_optimizers
#' @export
tch_adamw <- function(params, lr = 1e-3, betas = c(0.9, 0.999), eps = 1e-8, weight_decay = 1e-2) {
  settings <- list(lr = lr, betas = betas, eps = eps, weight_decay = weight_decay)
  new_optimizer("adamw", params, settings)
}

# The optimizer, its settings as the C code takes them, and a copy of its step counts for that to
# change. The C code calls this too.
prepared_step <- function(state) {
  s <- .subset2(state, "settings")
  own <- switch(.subset2(state, "kind"),
    sgd = c(s$momentum, s$dampening, 0, s$nesterov),
    adamw = c(s$betas, s$eps, 1),
    c(s$betas, s$eps, 0)
  )
  list(state, c(s$lr, s$weight_decay, own), .subset2(state, "steps") + 0)
}

take_step <- function(state) {
  s <- state[["settings"]]
  is_whole <- identical(state[["version"]], 1L) && is_string(state[["kind"]]) && is.list(s) &&
    is.double(state[["steps"]])
  if (!is_whole) abort("file", "This optimizer is damaged, or needs a later version of ctensor.")
  is_sgd <- state[["kind"]] == "sgd"
  has_first <- !is_sgd || isTRUE(s$momentum > 0)
  if (has_first && is.null(state[["first"]])) {
    zeros <- function(x) tch_zeros_like(x, compute_dtype(x))
    state[["second"]] <- if (!is_sgd) lapply(state[["params"]], zeros)
    state[["first"]] <- lapply(state[["params"]], zeros)
    state[["steps"]][] <- 0
  }
  prepared <- prepared_step(state)
  state[["steps"]] <- prepared[[3]]
  .Call(
    C_optimize, state, state[["params"]], if (has_first) state[["first"]], state[["second"]],
    prepared[[3]], prepared[[2]]
  )
  invisible()
}

refuse_setting <- function(x, name) {
  known <- toString(utils::.DollarNames(x, ""))
  abort("argument", "An optimizer has no `$", name, "` to use that way. It has: ", known, ".")
}

#' @export
`$.ctensor_optimizer` <- function(x, name) {
  switch(name,
    step = function() take_step(x),
    zero_grad = function() invisible(.Call(C_clear_grads, x[["params"]])),
    params = x[["params"]],
    .Call(C_use_settings, x)[["settings"]][[name]] %||% refuse_setting(x, name)
  )
}

#' @export
`$<-.ctensor_optimizer` <- function(x, name, value) { # nolint: object_name_linter.
  settings <- .Call(C_use_settings, x)[["settings"]]
  if (!name %in% names(settings)) refuse_setting(x, name)
  settings[name] <- list(value)
  x[["settings"]] <- check_settings(settings)
  x
}

#' @export
.DollarNames.ctensor_optimizer <- function(x, pattern = "") { # nolint: object_name_linter.
  grep(pattern, c("step", "zero_grad", "params", names(x[["settings"]])), value = TRUE)
}

#' @export
print.ctensor_optimizer <- function(x, ...) {
  count <- count_text(sum(vapply(x[["params"]], length, 0)))
  writeLines(c(
    paste0("<", x[["kind"]], " optimizer of ", count, " values>"),
    paste0("  ", names(x[["settings"]]), ": ", vapply(x[["settings"]], toString, ""))
  ))
  invisible(x)
}

#' @rdname tch_optimizers
#' @export
tch_clip_grad_norm_ <- function(parameters, max_norm, norm_type = 2) {
  max_norm <- check_tolerance(max_norm, "max_norm")
  norm_type <- check_number(norm_type, "norm_type")
  grads <- lapply(parameter_list(parameters, "parameters"), function(x) x$grad)
  grads <- Filter(Negate(is.null), grads)
  if (length(grads) == 0) return(invisible(tch_zeros(integer())))
  with_no_grad({
    total <- tch_norm(tch_stack(lapply(lapply(grads, widened), tch_norm, norm_type)), norm_type)
    factor <- tch_clamp(max_norm / (total + 1e-6), max = 1)
    for (grad in grads) tch_mul_(grad, factor)
  })
  invisible(cast(total, promoted_dtype(grads)))
}
