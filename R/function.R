#' A differentiable function with your own gradient
#'
#' Both functions receive a context, `ctx`, as their first argument. It is an environment in which
#' `forward` can leave what `backward` needs.
#'
#' * `ctx$save_for_backward(...)` keeps tensors as they are now, and `ctx$saved_tensors` is the list
#'   of them, as is R torch's `ctx$saved_variables`. Inputs and outputs that are saved this way work
#'   in higher derivatives.
#' * `ctx$needs_input_grad` says, for each argument, whether it requires grad.
#'
#' @param forward `function(ctx, ...)`, which returns a tensor or a list of them. It runs without
#'   recording, so it may compute with R values. It must not change its arguments in place.
#' @param backward `function(ctx, ...)`, which receives the gradient of each result. It returns the
#'   gradient of each argument of `forward`, as a list in their order or with their names,
#'   and with `NULL` for none; or one tensor, for the first.
#' @return A function with the arguments of `forward` after `ctx`.
#' @examples
#' log_pnorm <- tch_function(
#'   function(ctx, x) {
#'     y <- tensor(pnorm(as.array(x), log.p = TRUE), x$dtype)
#'     ctx$save_for_backward(x, y)
#'     y
#'   },
#'   function(ctx, grad) {
#'     saved <- ctx$saved_tensors
#'     grad * exp(-saved[[1]]^2 / 2 - saved[[2]]) / sqrt(2 * pi)
#'   }
#' )
#' tch_gradcheck(log_pnorm, tch_randn(3), order = 2)
#' @export
tch_function <- function(forward, backward) {
  check_function(forward, "forward")
  check_function(backward, "backward")
  function(...) call_function(forward, backward, list(...))
}

# The arguments in the order of those of `forward`, and with their names.
matched_arguments <- function(forward, arguments) {
  places <- stats::setNames(as.list(seq_along(arguments)), names(arguments))
  places <- unlist(as.list(match.call(forward, as.call(c(quote(f), 0, places))))[-(1:2)])
  stats::setNames(arguments[places], names(places))
}

call_function <- function(forward, backward, arguments) {
  arguments <- matched_arguments(forward, arguments)
  if (any(vapply(Filter(is.list, arguments), function(x) any(vapply(x, requires_grad, NA)), NA))) {
    abort("gradient", "A tensor that requires grad must be an argument itself, not in a list.")
  }
  is_tracked <- vapply(arguments, requires_grad, NA) & is_recording()
  ctx <- new_context(is_tracked)
  results <- with_no_grad(do.call(forward, c(ctx, arguments), quote = TRUE))
  outputs <- lapply(as_list(results), check_result, "forward")
  has_slope <- vapply(outputs, is_inexact, NA)
  if (!any(is_tracked) || !any(has_slope)) return(results)
  inputs <- lapply(arguments[is_tracked], tch_clone)
  forms <- lapply(outputs, function(y) list(shape = shape_of(y), dtype = dtype_of(y)))
  rule <- new_rule(backward, ctx, inputs, forms, find_sources(ctx, arguments, outputs))
  unpacked <- unpack_outputs(.Call(C_custom, pack_outputs(outputs), inputs, rule), forms)
  outputs[has_slope] <- unpacked[has_slope]
  if (is.list(results)) outputs else outputs[[1]]
}

new_context <- function(is_tracked) {
  ctx <- new.env(parent = emptyenv())
  ctx$needs_input_grad <- is_tracked
  makeActiveBinding("saved_variables", function() ctx$saved_tensors, ctx)
  ctx$save_for_backward <- function(...) {
    ctx$originals <- list(...)
    ctx$saved_tensors <- lapply(list(...), function(x) if (is_tensor(x)) tensor(x) else x)
  }
  ctx
}

# Where each saved tensor stands among the tracked arguments, the outputs and all arguments.
find_sources <- function(ctx, arguments, outputs) {
  place_in <- function(x, list) {
    Position(function(y) is_tensor(y) && identical(.Call(C_pointer, x), .Call(C_pointer, y)), list)
  }
  places <- lapply(ctx$originals, function(x) {
    if (!is_tensor(x)) return(c(NA, NA, 0))
    c(place_in(x, arguments[ctx$needs_input_grad]), place_in(x, outputs), place_in(x, arguments))
  })
  ctx$originals <- NULL
  places
}

# A node of the history has one output, so several outputs are joined into one vector.
pack_outputs <- function(outputs) {
  if (length(outputs) == 1) outputs[[1]] else flatten_and_join(outputs)
}

unpack_outputs <- function(packed, forms) {
  if (length(forms) == 1) return(list(packed))
  parts <- tch_split(packed, c(vapply(forms, function(form) prod(form$shape), 0), 0))
  restore <- function(form, part) cast_tensor(reshaped_columns(part, form$shape), form$dtype)
  Map(restore, forms, parts[seq_along(forms)])
}

# Makes the backward rule. Its closure must not hold the outputs, since they hold the rule in turn.
new_rule <- function(backward, ctx, inputs, forms, sources) {
  saved <- ctx$saved_tensors
  force(list(backward, inputs, forms, sources))
  function(grad, output) {
    outputs <- unpack_outputs(output, forms)
    ctx$saved_tensors <- Map(function(x, place) {
      if (!is.na(place[1])) return(inputs[[place[1]]])
      if (!is.na(place[2])) return(outputs[[place[2]]])
      if (!is.na(place[3])) return(x)
      .Call(C_no_rule, x, "A saved tensor that is no input or output", inputs)
    }, saved, sources)
    on.exit(ctx$saved_tensors <- NULL)
    grads <- do.call(backward, c(ctx, unname(unpack_outputs(grad, forms))))
    check_gradients(as_list(grads), ctx$needs_input_grad, inputs)
  }
}

check_gradients <- function(grads, is_tracked, inputs) {
  places <- seq_along(grads)
  if (!is.null(names(grads))) places <- match(names(grads), names(is_tracked))
  is_short <- is.null(names(grads)) && length(grads) < max(which(is_tracked))
  if (is_short || anyDuplicated(places) || !all(places %in% seq_along(is_tracked))) {
    abort("gradient", "`backward` must return a gradient, or NULL, for each argument of `forward`.")
  }
  Map(function(x, place) {
    grad <- if (place %in% places) grads[[match(place, places)]]
    if (is.null(grad)) return(tch_zeros_like(x))
    if (!is_tensor(grad)) {
      grad <- .Call(
        C_no_rule, tensor(grad, dtype_of(x), device = device_of(x)), "A gradient made of R values",
        inputs
      )
    }
    if (length(grad) == 1 && length(x) == 1) return(reshape_tensor(grad, shape_of(x)))
    shapes <- list(input_shape(grad), input_shape(x))
    if (length(grad) < length(x) || !identical(broadcast_shape(shapes), shapes[[1]])) {
      abort(
        "shape", "`backward` gave a gradient of shape ", shape_text(shapes[[1]]),
        " for an argument of shape ", shape_text(shapes[[2]]), ".",
        if (length(grad) == 0) "\nAn empty one often comes from a field of `ctx` that is `NULL`."
      )
    }
    grad
  }, inputs, which(is_tracked))
}
