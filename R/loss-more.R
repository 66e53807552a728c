#' Losses for counts, triplets and alignments
#'
#' * `tch_poisson_nll_loss()` is the negative log likelihood of counts.
#' * The triplet losses are `distance(anchor, positive) - distance(anchor, negative) + margin`, or 0
#'   if that is negative. The usual distance is `tch_pairwise_distance()`, the norm of
#'   `x1 - x2 + eps` along the last dimension.
#' * `tch_ctc_loss()` is the negative log probability of a sequence of labels, over all the ways to
#'   spell it with repeats and blanks (connectionist temporal classification). As in R torch and
#'   PyTorch, **its labels count from 0**: the blank is the first class, and label `k` is class
#'   `k + 1`. The mean first divides each loss by its target's length. It is computed on the CPU,
#'   and has no second derivative.
#'
#' @param input The logarithms of the expected counts or, without `log_input`, those counts.
#' @param target The counts, in the shape of `input`.
#' @param log_input Whether `input` holds logarithms.
#' @param full Whether Stirling's approximation of `lfactorial(target)` is added.
#' @param eps What is added to an expected count before its logarithm, or to a difference.
#' @param reduction `"mean"`, `"sum"` or `"none"`.
#' @param anchor,positive,negative,x1,x2 Vectors along the last dimension.
#' @param margin By how much the negative should be further away.
#' @param p The order of the norm.
#' @param swap Whether `distance(positive, negative)` takes the place of
#'   `distance(anchor, negative)` where it is smaller.
#' @param distance_function A function of two tensors. `NULL` is `tch_pairwise_distance()`.
#' @param keepdim Whether the last dimension stays, with a size of 1.
#' @param log_probs Log probabilities of shape `{time, batch, classes}`, or `{time, classes}`.
#' @param targets A matrix with a padded row of labels for each sequence, or all labels in a vector.
#' @param input_lengths,target_lengths The number of steps and of labels of each sequence.
#' @param blank The label that stands for nothing.
#' @param zero_infinity Whether a target that its input is too short for gets a loss and gradient of
#'   0, in place of `Inf` and `NaN`.
#' @return A tensor.
#' @seealso [tch_losses], [nn_losses].
#' @examples
#' tch_poisson_nll_loss(tensor(log(c(1, 4))), c(0, 5))
#' tch_triplet_margin_loss(tch_zeros(1, 2), rbind(c(3, 4)), rbind(c(0, 2)))
#' tch_ctc_loss(tch_randn(6, 2, 4)$log_softmax(3), rbind(c(1, 3), c(2, 0)), c(6, 4), c(2, 1))
#' @name tch_more_losses
NULL

# The result has the dtype that `inputs` promote to.
reduce_losses <- function(losses, reduction, inputs) {
  reduce <- switch(check_setting(reduction, "reduction"), mean = tch_mean, sum = tch_sum, identity)
  rounded_like(reduce(losses), inputs)
}

#' @rdname tch_more_losses
#' @export
tch_poisson_nll_loss <- function(input, target, log_input = TRUE, full = FALSE, eps = 1e-8,
                                 reduction = "mean") {
  pair <- .Call(C_operands, list(input, not_factor(target)), "input, target")
  x <- wide_float(pair[[1]])
  counts <- check_shape_is(pair[[2]], shape_of(x), "target")
  counts <- cast_tensor(counts, promoted_dtype(list(x, counts)))
  eps <- check_tolerance(eps, "eps")
  losses <- if (check_flag(log_input, "log_input")) {
    tch_exp(x) - tch_mul(counts, x)
  } else {
    tch_sub(x, tch_xlogy(counts, x + eps))
  }
  if (check_flag(full, "full")) {
    stirling <- tch_xlogy(counts, counts) - counts + tch_log(2 * pi * counts) / 2
    losses <- losses + tch_where(tch_gt(counts, 1), stirling, 0)
  }
  reduce_losses(losses, reduction, pair)
}

#' @rdname tch_more_losses
#' @export
tch_pairwise_distance <- function(x1, x2, p = 2, eps = 1e-6, keepdim = FALSE) {
  pair <- .Call(C_operands, list(x1, x2), "x1, x2")
  gaps <- tch_sub(wide_float(pair[[1]]), wide_float(pair[[2]])) + check_tolerance(eps, "eps")
  rounded_like(tch_norm(gaps, check_number(p, "p"), -1, keepdim), pair)
}

#' @rdname tch_more_losses
#' @export
tch_triplet_margin_loss <- function(anchor, positive, negative, margin = 1, p = 2, eps = 1e-6,
                                    swap = FALSE, reduction = "mean") {
  distance <- function(x1, x2) tch_pairwise_distance(wide_float(x1), wide_float(x2), p, eps)
  tch_triplet_margin_with_distance_loss(
    anchor, positive, negative, distance, margin, swap, reduction
  )
}

#' @rdname tch_more_losses
#' @export
tch_triplet_margin_with_distance_loss <- function(anchor, positive, negative, # nolint
                                                  distance_function = NULL, margin = 1,
                                                  swap = FALSE, reduction = "mean") {
  x <- .Call(C_operands, list(anchor, positive, negative), "anchor, positive, negative")
  if (length(unique(lapply(x, ndim_of))) > 1) {
    shapes <- toString(vapply(lapply(x, shape_of), shape_text, ""))
    abort("shape", "A triplet must have one number of dimensions, but has shapes ", shapes, ".")
  }
  distance <- check_function(distance_function %||% tch_pairwise_distance, "distance_function")
  measure <- function(i, j) wide_float(as_tensor(distance(x[[i]], x[[j]]), "distance_function()"))
  near <- measure(1, 2)
  far <- measure(1, 3)
  if (check_flag(swap, "swap")) far <- tch_minimum(far, measure(2, 3))
  losses <- tch_clamp_min(tch_sub(near + check_number(margin, "margin"), far), 0)
  reduce_losses(losses, reduction, x)
}

#' @rdname tch_more_losses
#' @export
tch_ctc_loss <- function(log_probs, targets, input_lengths, target_lengths, blank = 0,
                         reduction = "mean", zero_infinity = FALSE) {
  log_probs <- as_tensor(log_probs, "log_probs")
  is_batched <- ndim_of(log_probs) != 2
  x <- wide_float(if (is_batched) log_probs else tch_unsqueeze(log_probs, 2))
  if (!is_batched) targets <- tch_unsqueeze(tch_flatten(as_index(targets, "targets")), 1)
  losses <- .External(C_operate, "ctc_loss", x, targets, input_lengths, target_lengths, blank)
  if (check_flag(zero_infinity, "zero_infinity")) {
    losses <- tch_where(tch_eq(losses, Inf), 0, losses)
  }
  if (identical(reduction, "mean")) {
    counts <- cast_tensor(tch_flatten(as_index(target_lengths)), dtype_of(x), device_of(x))
    losses <- losses / tch_clamp_min(counts, 1)
  }
  reduce_losses(if (is_batched) losses else tch_squeeze(losses), reduction, list(log_probs))
}
