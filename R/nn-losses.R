#' Losses as modules
#'
#' Each applies its function of [tch_losses] or [tch_more_losses], and is called with that
#' function's tensors, which for most are `input` and `target`.
#' `nn_bce_loss()` is the binary cross entropy. Weights are buffers, so `$to()` moves them.
#'
#' @param reduction,weight,pos_weight,ignore_index,label_smoothing,delta,beta,log_target As for the
#'   function.
#' @param log_input,full,eps,margin,p,swap,distance_function,keepdim,blank,zero_infinity As for the
#'   function.
#' @return A module.
#' @examples
#' loss <- nn_cross_entropy_loss(weight = c(1, 1, 2))
#' loss(tch_zeros(150, 3), iris$Species)
#' @name nn_losses
NULL

#' @rdname nn_losses
#' @export
nn_mse_loss <- function(reduction = "mean") new_layer("nn_mse_loss")

layer_forwards$nn_mse_loss <- function(self, input, target) {
  tch_mse_loss(input, target, self$reduction)
}

#' @rdname nn_losses
#' @export
nn_l1_loss <- function(reduction = "mean") new_layer("nn_l1_loss")

layer_forwards$nn_l1_loss <- function(self, input, target) {
  tch_l1_loss(input, target, self$reduction)
}

#' @rdname nn_losses
#' @export
nn_huber_loss <- function(reduction = "mean", delta = 1) new_layer("nn_huber_loss")

layer_forwards$nn_huber_loss <- function(self, input, target) {
  tch_huber_loss(input, target, self$reduction, self$delta)
}

#' @rdname nn_losses
#' @export
nn_smooth_l1_loss <- function(reduction = "mean", beta = 1) new_layer("nn_smooth_l1_loss")

layer_forwards$nn_smooth_l1_loss <- function(self, input, target) {
  tch_smooth_l1_loss(input, target, reduction = self$reduction, beta = self$beta)
}

#' @rdname nn_losses
#' @export
nn_nll_loss <- function(weight = NULL, ignore_index = -100, reduction = "mean") {
  new_layer("nn_nll_loss")
}

layer_forwards$nn_nll_loss <- function(self, input, target) {
  tch_nll_loss(input, target, self$weight, self$ignore_index, self$reduction)
}

#' @rdname nn_losses
#' @export
nn_cross_entropy_loss <- function(weight = NULL, ignore_index = -100, reduction = "mean",
                                  label_smoothing = 0) {
  new_layer("nn_cross_entropy_loss")
}

layer_forwards$nn_cross_entropy_loss <- function(self, input, target) {
  tch_cross_entropy(
    input, target, self$weight, self$ignore_index, self$reduction, self$label_smoothing
  )
}

#' @rdname nn_losses
#' @export
nn_bce_loss <- function(weight = NULL, reduction = "mean") new_layer("nn_bce_loss")

layer_forwards$nn_bce_loss <- function(self, input, target) {
  tch_binary_cross_entropy(input, target, self$weight, reduction = self$reduction)
}

#' @rdname nn_losses
#' @export
nn_bce_with_logits_loss <- function(weight = NULL, reduction = "mean", pos_weight = NULL) {
  new_layer("nn_bce_with_logits_loss")
}

layer_forwards$nn_bce_with_logits_loss <- function(self, input, target) {
  tch_binary_cross_entropy_with_logits(input, target, self$weight, self$reduction, self$pos_weight)
}

#' @rdname nn_losses
#' @export
nn_kl_div_loss <- function(reduction = "mean", log_target = FALSE) {
  check_choice(reduction, c("mean", "batchmean", "sum", "none"), "reduction")
  new_layer("nn_kl_div_loss", checked = "reduction")
}

layer_forwards$nn_kl_div_loss <- function(self, input, target) {
  tch_kl_div(input, target, reduction = self$reduction, log_target = self$log_target)
}

#' @rdname nn_losses
#' @export
nn_poisson_nll_loss <- function(log_input = TRUE, full = FALSE, eps = 1e-8, reduction = "mean") {
  new_layer("nn_poisson_nll_loss")
}

layer_forwards$nn_poisson_nll_loss <- function(self, input, target) {
  tch_poisson_nll_loss(input, target, self$log_input, self$full, self$eps, self$reduction)
}

#' @rdname nn_losses
#' @export
nn_pairwise_distance <- function(p = 2, eps = 1e-6, keepdim = FALSE) {
  p <- check_number(p, "p")
  new_layer("nn_pairwise_distance", checked = "p")
}

layer_forwards$nn_pairwise_distance <- function(self, x1, x2) {
  tch_pairwise_distance(x1, x2, self$p, self$eps, self$keepdim)
}

#' @rdname nn_losses
#' @export
nn_triplet_margin_loss <- function(margin = 1, p = 2, eps = 1e-6, swap = FALSE,
                                   reduction = "mean") {
  p <- check_number(p, "p")
  new_layer("nn_triplet_margin_loss", checked = "p")
}

layer_forwards$nn_triplet_margin_loss <- function(self, anchor, positive, negative) {
  tch_triplet_margin_loss(
    anchor, positive, negative, self$margin, self$p, self$eps, self$swap, self$reduction
  )
}

#' @rdname nn_losses
#' @export
nn_triplet_margin_with_distance_loss <- function(distance_function = NULL, margin = 1, # nolint
                                                 swap = FALSE, reduction = "mean") {
  if (!is.null(distance_function)) check_function(distance_function, "distance_function")
  new_layer("nn_triplet_margin_with_distance_loss", checked = "distance_function")
}

layer_forwards$nn_triplet_margin_with_distance_loss <- function(self, anchor, positive, # nolint
                                                                negative) {
  tch_triplet_margin_with_distance_loss(
    anchor, positive, negative, self$distance_function, self$margin, self$swap, self$reduction
  )
}

#' @rdname nn_losses
#' @export
nn_ctc_loss <- function(blank = 0, reduction = "mean", zero_infinity = FALSE) {
  new_layer("nn_ctc_loss")
}

layer_forwards$nn_ctc_loss <- function(self, log_probs, targets, input_lengths, target_lengths) {
  tch_ctc_loss(
    log_probs, targets, input_lengths, target_lengths, self$blank, self$reduction,
    self$zero_infinity
  )
}
