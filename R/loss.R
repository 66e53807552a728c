#' Losses
#'
#' `input` and `target` must have the same shape, since broadcasting them is nearly always a
#' mistake. Class labels are the exception: they have the shape of `input` without its second
#' dimension, which holds the classes. They count from 1, and may be a factor.
#'
#' `tch_cross_entropy()` and `tch_binary_cross_entropy_with_logits()` take logits, and are accurate
#' for large ones. `tch_nll_loss()` takes log probabilities, and
#' `tch_binary_cross_entropy()` takes probabilities, whose logarithms it stops at -100. The
#' targets of both binary losses must be from 0 to 1.
#'
#' `tch_kl_div()` takes log probabilities as `input`, and a target of 0 costs nothing. Only its
#' `reduction = "batchmean"`, the sum over the size of the first dimension, is the divergence.
#'
#' @param input The predictions.
#' @param target What they should be. For `tch_cross_entropy()`, labels or class probabilities.
#' @param reduction `"mean"`, `"sum"` or `"none"`.
#' @param delta,beta Where the loss turns from square to linear. The smooth L1 loss is the Huber
#'   loss divided by that.
#' @param log_target Whether `target` holds log probabilities too.
#' @param weight A weight for each class; for the binary losses, for each element.
#' @param pos_weight A further weight for the positive part of each target.
#' @param ignore_index A label that counts for nothing.
#' @param label_smoothing The share of each target that is spread over all classes.
#' @return A tensor.
#' @seealso [tch_more_losses].
#' @examples
#' tch_cross_entropy(tch_zeros(150, 3), iris$Species)
#' tch_mse_loss(tensor(c(1, 2)), c(1, 4))
#' @name tch_losses
NULL

not_factor <- function(target) {
  if (is.factor(target)) abort("argument", "`target` must be numbers, not a factor.")
  target
}

binary_target <- function(target) {
  if (!is.factor(target)) return(target)
  if (nlevels(target) != 2) abort("value", "A factor `target` must have two levels.")
  unclass(target) == 2
}

#' @rdname tch_losses
#' @export
tch_mse_loss <- function(input, target, reduction = "mean") {
  .External(C_operate, "mse_loss", input, not_factor(target), reduction)
}

#' @rdname tch_losses
#' @export
tch_l1_loss <- function(input, target, reduction = "mean") {
  .External(C_operate, "l1_loss", input, not_factor(target), reduction)
}

#' @rdname tch_losses
#' @export
tch_huber_loss <- function(input, target, reduction = "mean", delta = 1) {
  .External(C_operate, "huber_loss", input, not_factor(target), reduction, delta)
}

#' @rdname tch_losses
#' @export
tch_binary_cross_entropy_with_logits <- function(input, target, weight = NULL, # nolint
                                                 reduction = "mean", pos_weight = NULL) {
  .External(C_operate, "logistic_loss", input, binary_target(target), weight, reduction, pos_weight)
}

#' @rdname tch_losses
#' @export
tch_binary_cross_entropy <- function(input, target, weight = NULL, reduction = "mean") {
  .External(C_operate, "binary_cross_entropy", input, binary_target(target), weight, reduction)
}

#' @rdname tch_losses
#' @export
tch_kl_div <- function(input, target, reduction = "mean", log_target = FALSE) {
  .External(C_operate, "kl_div", input, not_factor(target), reduction, log_target)
}

#' @rdname tch_losses
#' @export
tch_smooth_l1_loss <- function(input, target, reduction = "mean", beta = 1) {
  .External(C_operate, "smooth_l1_loss", input, not_factor(target), reduction, beta)
}

#' @rdname tch_losses
#' @export
tch_nll_loss <- function(input, target, weight = NULL, ignore_index = -100, reduction = "mean") {
  .External(C_operate, "nll_loss", input, target, weight, ignore_index, reduction)
}

#' @rdname tch_losses
#' @export
tch_cross_entropy <- function(input, target, weight = NULL, ignore_index = -100,
                              reduction = "mean", label_smoothing = 0) {
  .External(
    C_operate, "cross_entropy", input, target, weight, ignore_index, reduction, label_smoothing
  )
}
