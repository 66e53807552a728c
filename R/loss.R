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

# The operands of a loss, which have one shape, in a dtype that leaves room for their differences;
# and the dtype of those.
loss_operands <- function(input, target) {
  if (!is_tensor(input) || !is_tensor(target) || !identical(shape_of(input), shape_of(target))) {
    if (is.factor(target)) abort("argument", "`target` must be numbers, not a factor.")
    check_shape(target, input_shape(input), "target", "input")
  }
  differences <- .External(C_apply, "sub", input = input, target = target)
  wide <- if (is_float(differences)) dtype_of(widened(differences)) else "int64"
  list(
    input = if (is_tensor(input)) cast(input, wide) else input,
    target = if (is_tensor(target)) cast(target, wide) else target, like = differences
  )
}

difference_loss <- function(input, target, reduction, loss) {
  x <- loss_operands(input, target)
  cast(reduced(loss(tch_sub(x$input, x$target)), reduction), float_dtype_of(x$like))
}

#' @rdname tch_losses
#' @export
tch_mse_loss <- function(input, target, reduction = "mean") {
  difference_loss(input, target, reduction, function(gaps) tch_square(wide_float(gaps)))
}

#' @rdname tch_losses
#' @export
tch_l1_loss <- function(input, target, reduction = "mean") {
  x <- loss_operands(input, target)
  loss <- reduced(tch_abs(tch_sub(x$input, x$target)), reduction)
  if (is_float(x$like) || reduction == "none") cast(loss, dtype_of(x$like)) else loss
}

#' @rdname tch_losses
#' @export
tch_huber_loss <- function(input, target, reduction = "mean", delta = 1) {
  delta <- check_tolerance(delta, "delta")
  difference_loss(input, target, reduction, function(x) .External(C_apply, "huber", x, delta))
}

#' @rdname tch_losses
#' @export
tch_binary_cross_entropy_with_logits <- function(input, target, weight = NULL, # nolint
                                                 reduction = "mean", pos_weight = NULL) {
  if (is.factor(target)) {
    if (nlevels(target) != 2) abort("value", "A factor `target` must have two levels.")
    target <- unclass(target) == 2
  }
  x <- loss_operands(input, target)
  dtypes <- lapply(Filter(is_tensor, list(weight, pos_weight)), dtype_of)
  input <- x$input
  losses <- .External(C_apply, "logistic_loss", input, x$target)
  shape <- shape_of(losses)
  if (!is.null(pos_weight)) {
    if_positive <- .External(C_apply, "logistic_loss", input, 1)
    losses <- losses + tch_mul(tch_mul(if_positive, target), tch_sub(pos_weight, 1))
  }
  if (!is.null(weight)) losses <- tch_mul(losses, weight)
  if (!identical(shape_of(losses), shape)) abort("shape", "Weights must broadcast to `input`.")
  cast(reduced(losses, reduction), promoted(c(float_dtype_of(x$like), dtypes)))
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
  input <- as_tensor(input)
  loss <- label_loss(wide_float(input), target, weight, ignore_index, reduction)
  cast(loss, float_dtype_of(input))
}

#' @rdname tch_losses
#' @export
tch_cross_entropy <- function(input, target, weight = NULL, ignore_index = -100,
                              reduction = "mean", label_smoothing = 0) {
  dim <- class_dim(input)
  dtype <- float_dtype_of(input <- as_tensor(input))
  logs <- tch_log_softmax(wide_float(input), dim)
  smoothing <- check_share(label_smoothing, "label_smoothing")
  check_whole(ignore_index, "ignore_index")
  if (!identical(shape_of(as_index(target, "target")), shape_of(logs))) {
    return(cast(label_loss(logs, target, weight, ignore_index, reduction, smoothing), dtype))
  }
  shares <- as_values_for(logs, target, "target")
  if (!is_tensor(target) && is.integer(target) || is_tensor(target) && !is_float(target)) {
    abort("shape", "`target` has the shape of `input`, so it must hold probabilities, as floats.")
  }
  shares <- shares * (1 - smoothing) + smoothing / shape_of(logs)[dim]
  # A class that cannot occur costs nothing, even at a logit of -Inf.
  logs <- tch_where(tch_eq(shares, 0) & tch_isinf(logs), 0, logs)
  cast(reduced(-tch_sum(class_weighted(logs, weight) * shares, dim), reduction), dtype)
}
