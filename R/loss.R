#' Losses
#'
#' `input` and `target` must have the same shape, since broadcasting them is nearly always a
#' mistake. Class labels are the exception: they have the shape of `input` without its second
#' dimension, which holds the classes. They count from 1, and may be a factor.
#'
#' `tch_cross_entropy()` and `tch_binary_cross_entropy_with_logits()` take logits, and are accurate
#' for large ones. `tch_nll_loss()` takes log probabilities.
#'
#' @param input The predictions.
#' @param target What they should be. For `tch_cross_entropy()`, labels or class probabilities.
#' @param reduction `"mean"`, `"sum"` or `"none"`.
#' @param delta Where the Huber loss turns from square to linear.
#' @param weight A weight for each class; for the binary loss, for each element.
#' @param pos_weight A further weight for the positive part of each target.
#' @param ignore_index A label that counts for nothing.
#' @param label_smoothing The share of each target that is spread over all classes.
#' @return A tensor.
#' @examples
#' tch_cross_entropy(tch_zeros(150, 3), iris$Species)
#' tch_mse_loss(tensor(c(1, 2)), c(1, 4))
#' @name tch_losses
NULL

reduced <- function(losses, reduction) {
  if (identical(reduction, "mean")) return(tch_mean(losses))
  check_choice(reduction, c("mean", "sum", "none"), "reduction")
  if (reduction == "sum") tch_sum(losses) else losses
}

# `op` of two operands that have one shape.
paired <- function(op, input, target) {
  if (!is_tensor(input) || !is_tensor(target) || !identical(shape_of(input), shape_of(target))) {
    if (is.factor(target)) abort("argument", "`target` must be numbers, not a factor.")
    check_shape(target, input_shape(input), "target", "input")
  }
  .External(C_apply, op, input = input, target = target)
}

#' @rdname tch_losses
#' @export
tch_mse_loss <- function(input, target, reduction = "mean") {
  reduced(tch_square(as_float(paired("sub", input, target))), reduction)
}

#' @rdname tch_losses
#' @export
tch_l1_loss <- function(input, target, reduction = "mean") {
  reduced(tch_abs(paired("sub", input, target)), reduction)
}

#' @rdname tch_losses
#' @export
tch_huber_loss <- function(input, target, reduction = "mean", delta = 1) {
  delta <- check_tolerance(delta, "delta")
  reduced(.External(C_apply, "huber", paired("sub", input, target), delta), reduction)
}

#' @rdname tch_losses
#' @export
tch_binary_cross_entropy_with_logits <- function(input, target, weight = NULL, # nolint
                                                 reduction = "mean", pos_weight = NULL) {
  if (is.factor(target)) {
    if (nlevels(target) != 2) abort("value", "A factor `target` must have two levels.")
    target <- unclass(target) == 2
  }
  losses <- paired("logistic_loss", input, target)
  shape <- shape_of(losses)
  if (!is.null(pos_weight)) {
    if_positive <- .External(C_apply, "logistic_loss", input, 1)
    losses <- losses + tch_mul(tch_mul(if_positive, target), tch_sub(pos_weight, 1))
  }
  if (!is.null(weight)) losses <- tch_mul(losses, weight)
  if (!identical(shape_of(losses), shape)) abort("shape", "Weights must broadcast to `input`.")
  reduced(losses, reduction)
}

class_dim <- function(input) min(length(sized_shape(input)), 2)

# `input` times the weight of each class.
class_weighted <- function(input, weight) {
  if (is.null(weight)) return(input)
  shape <- shape_of(input)
  dim <- class_dim(input)
  weight <- as_values_for(input, check_shape(weight, shape[dim], "weight", "input"), "weight")
  tch_mul(input, reshaped(weight, c(shape[dim], rep(1, length(shape) - dim))))
}

label_loss <- function(logs, target, weight, ignore_index, reduction, smoothing = 0) {
  shape <- shape_of(logs)
  dim <- class_dim(logs)
  labels <- beside(logs, as_index(target, "target"), target)
  if (length(shape) == 1 && length(labels) == 1) labels <- reshaped(labels, numeric())
  check_shape(labels, shape[-dim], "target", "input")
  counts <- tch_ne(labels, check_whole(ignore_index, "ignore_index"))
  labels <- reshaped(tch_where(counts, labels, TRUE), replace(shape, dim, 1))
  at_labels <- function(x) {
    picked <- .Call(C_take, x, at_dim(labels, dim), shape_of(labels), "`target`")
    tch_where(counts, reshaped(picked, shape[-dim]), FALSE)
  }
  logs <- class_weighted(logs, weight)
  losses <- -at_labels(logs)
  if (smoothing > 0) {
    losses <- losses * (1 - smoothing) - tch_where(counts, tch_mean(logs, dim), 0) * smoothing
  }
  if (!identical(reduction, "mean")) return(reduced(losses, reduction))
  if (!is.null(weight)) counts <- at_labels(class_weighted(tch_ones_like(logs), weight))
  tch_sum(losses) / tch_sum(counts)
}

#' @rdname tch_losses
#' @export
tch_nll_loss <- function(input, target, weight = NULL, ignore_index = -100, reduction = "mean") {
  label_loss(as_float(as_tensor(input)), target, weight, ignore_index, reduction)
}

#' @rdname tch_losses
#' @export
tch_cross_entropy <- function(input, target, weight = NULL, ignore_index = -100,
                              reduction = "mean", label_smoothing = 0) {
  dim <- class_dim(input)
  logs <- tch_log_softmax(input, dim)
  smoothing <- check_share(label_smoothing, "label_smoothing")
  check_whole(ignore_index, "ignore_index")
  if (!identical(shape_of(as_index(target, "target")), shape_of(logs))) {
    return(label_loss(logs, target, weight, ignore_index, reduction, smoothing))
  }
  shares <- as_values_for(logs, target, "target")
  if (!is_tensor(target) && is.integer(target) || is_tensor(target) && !is_float(target)) {
    abort("shape", "`target` has the shape of `input`, so it must hold probabilities, as floats.")
  }
  shares <- shares * (1 - smoothing) + smoothing / shape_of(logs)[dim]
  # A class that cannot occur costs nothing, even at a logit of -Inf.
  logs <- tch_where(tch_eq(shares, 0) & tch_isinf(logs), 0, logs)
  reduced(-tch_sum(class_weighted(logs, weight) * shares, dim), reduction)
}
