# The elementwise functions whose arguments choose among rows of src/core/op_table.h. `op` is the
# function's name without tch_, so it ends in `_` for the in-place form.

name_variant <- function(op, row) if (endsWith(op, "_")) paste0(row, "_") else row

# Checks a factor such as `alpha`. A whole one becomes an R integer, so that it does not turn an
# integer tensor into floats or widen it.
factor_of <- function(x, arg) {
  x <- check_number(x, arg)
  if (x == trunc(x) && abs(x) <= .Machine$integer.max) as.integer(x) else x
}

apply_add <- function(op, input, other, alpha) {
  if (identical(alpha, 1)) return(.External(C_apply, op, input = input, other = other))
  row <- name_variant(op, paste0(sub("_", "", op), "_scaled"))
  .External(C_apply, row, input = input, other = other, factor_of(alpha, "alpha"))
}

apply_sub <- apply_add

apply_div <- function(op, input, other, rounding_mode) {
  if (!is.null(rounding_mode)) {
    rounding_mode <- check_choice(rounding_mode, c("trunc", "floor"), "rounding_mode")
    op <- name_variant(op, paste0(rounding_mode, "_divide"))
  }
  .External(C_apply, op, input = input, other = other)
}

apply_addcmul <- function(op, input, tensor1, tensor2, value) {
  .External(C_apply, op,
    input = input, tensor1 = tensor1, tensor2 = tensor2, factor_of(value, "value")
  )
}

apply_addcdiv <- apply_addcmul

apply_logit <- function(op, input, eps) {
  if (is.null(eps)) return(.External(C_apply, op, input = input))
  .External(C_apply, name_variant(op, "clamped_logit"), input = input, check_number(eps, "eps"))
}

apply_gelu <- function(op, input, approximate) {
  if (check_choice(approximate, c("none", "tanh"), "approximate") == "tanh") {
    op <- name_variant(op, "gelu_tanh")
  }
  .External(C_apply, op, input = input)
}

apply_round <- function(op, input, decimals) {
  decimals <- as.integer(check_whole(decimals, "decimals", -400, 400))
  if (decimals == 0) return(.External(C_apply, op, input = input))
  .External(C_apply, name_variant(op, "round_decimals"), input = input, decimals)
}

apply_clamp <- function(op, input, min, max) {
  if (is.null(min) && is.null(max)) abort("argument", "Give `min`, `max` or both.")
  if (is.null(max)) {
    return(.External(C_apply, name_variant(op, "clamp_min"), input = input, min = min))
  }
  if (is.null(min)) {
    return(.External(C_apply, name_variant(op, "clamp_max"), input = input, max = max))
  }
  .External(C_apply, op, input = input, min = min, max = max)
}

apply_nan_to_num <- function(op, input, nan, posinf, neginf) {
  if (op == "nan_to_num") input <- as_tensor(input)
  if (!is_inexact(input)) return(if (op == "nan_to_num") tch_clone(input) else input)
  largest <- dtype_info$largest[[dtype_of(input)]]
  .External(C_apply, op,
    input = input, nan = nan, posinf = posinf %||% largest, neginf = neginf %||% -largest
  )
}

apply_isclose <- function(op, input, other, rtol, atol, equal_nan) {
  close <- .External(C_apply, op,
    input = input, other = other, check_tolerance(rtol, "rtol"), check_tolerance(atol, "atol")
  )
  if (!check_flag(equal_nan, "equal_nan")) return(close)
  tch_logical_or(close, tch_logical_and(tch_isnan(input), tch_isnan(other)))
}

#' Compare two whole tensors
#'
#' `tch_equal()` asks for the same shape and equal values, whatever the dtypes. `NaN` equals
#' nothing. `tch_allclose()` asks whether [tch_isclose()] holds everywhere.
#'
#' @inheritParams tch_comparison
#' @return `TRUE` or `FALSE`.
#' @examples
#' tch_equal(tensor(1:3), c(1, 2, 3))
#' tch_allclose(tch_sqrt(tensor(2))^2, 2)
#' @export
tch_equal <- function(input, other) {
  shape <- function(x, arg) shape_of(as_tensor(x, arg))
  if (!identical(shape(input, "input"), shape(other, "other"))) return(FALSE)
  if (is_sparse(input) || is_sparse(other)) {
    return(do.call(tch_equal, comparable_values(input, other)))
  }
  all(tch_eq(input, other))
}

#' @rdname tch_equal
#' @export
tch_allclose <- function(input, other, rtol = 1e-5, atol = 1e-8, equal_nan = FALSE) {
  all(tch_isclose(input, other, rtol, atol, equal_nan))
}

#' Overwrite a tensor's values
#'
#' The values are converted to the dtype of `input` as by [tensor()].
#'
#' @param input The tensor to change.
#' @param value One number.
#' @param src A tensor or R value that broadcasts to the shape of `input`.
#' @return `input`, invisibly.
#' @examples
#' x <- tch_empty(2, 3)
#' x$fill_(7)
#' x$copy_(1:3)
#' x
#' @export
tch_fill_ <- function(input, value) invisible(.External(C_operate, "fill_", input, value))

#' @rdname tch_fill_
#' @export
tch_zero_ <- function(input) tch_fill_(input, 0L)

#' @rdname tch_fill_
#' @export
tch_copy_ <- function(input, src) invisible(.External(C_operate, "copy_", input, src))

#' @describeIn tch_special
#'   The derivative of order `n` of `tch_digamma()`. As a method it is `input$polygamma(n)`.
#' @param n A whole number from 0 to 100.
#' @export
tch_polygamma <- function(n, input) {
  n <- as.integer(check_whole(n, "n", 0, 100))
  .External(C_apply, c("digamma", "trigamma", "polygamma")[min(n, 2) + 1], input = input, n)
}

#' @rdname tch_activation
#' @details `tch_logsigmoid()` is `log(sigmoid(input))`, and is accurate in both tails.
#' @export
tch_logsigmoid <- function(input) tch_softplus(input, beta = -1, threshold = Inf)
