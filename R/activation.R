#' More activation functions
#'
#' [tch_activation] has the commonest ones. A name that ends in `_` changes `input` in place.
#'
#' | Function | Result for `x` |
#' |---|---|
#' | `tch_hardtanh()`, `tch_relu6()` | `x` kept from `min_val` to `max_val`, or from 0 to 6 |
#' | `tch_hardsigmoid()`, `tch_hardswish()` | `relu6(x + 3) / 6`, and `x` times that |
#' | `tch_threshold()` | `x` above `threshold`, else `value` |
#' | `tch_hardshrink()` | 0 within `lambd` of 0, else `x` |
#' | `tch_softshrink()` | `x` moved towards 0 by up to `lambd` |
#' | `tch_tanhshrink()`, `tch_softsign()` | `x - tanh(x)`, and `x / (1 + abs(x))` |
#' | `tch_celu()` | `x` above 0, else `alpha * expm1(x / alpha)` |
#' | `tch_selu()` | [tch_elu()] with the constants that keep a mean of 0 and a variance of 1 |
#' | `tch_mish()` | `x * tanh(softplus(x))` |
#' | `tch_prelu()` | [tch_leaky_relu()] with a slope for each channel, the second dimension |
#' | `tch_rrelu()` | the same with random slopes in `training`, and otherwise their mean |
#' | `tch_glu()` | the first half along `dim` times the sigmoid of the second |
#' | `tch_softmin()` | the softmax of `-x` |
#' | `tch_gumbel_softmax()` | the softmax of `(logits + noise) / tau`, a smooth draw of a class |
#' | `tch_contrib_sparsemax()` | the nearest probabilities to `x`, of which many are 0 |
#'
#' @param input,logits A tensor or R value.
#' @param min_val,max_val,threshold,value,lambd,alpha,tau Numbers.
#' @param weight One slope, or one for each channel.
#' @param lower,upper The range of the slopes.
#' @param training Whether the slopes are drawn.
#' @param dim The dimension to work along.
#' @param dtype The dtype that `input` is first converted to, or `NULL`.
#' @param hard Whether the result is the class as zeros and a one, with the smooth draw's gradient.
#' @return A tensor.
#' @examples
#' x <- tensor(c(-4, -0.3, 1, 8))
#' tch_relu6(x)
#' tch_contrib_sparsemax(x / 8)
#' @name tch_more_activations
NULL

# Applies `f`, a function of several steps, in a wide float dtype, so that its result is rounded
# only once.
apply_widened <- function(input, f, arg = "input") {
  input <- as_tensor(input, arg)
  rounded_like(f(wide_float(input)), list(input))
}

# Checks a number that goes into the result. Beside an integer `input`, a whole number becomes an R
# integer, so that the result keeps the dtype of `input`.
as_setting_for <- function(input, value, arg) {
  value <- check_number(value, arg)
  is_whole <- value == trunc(value) && abs(value) < 2^31
  if (is_whole && !is_inexact(as_tensor(input))) as.integer(value) else value
}

#' @rdname tch_more_activations
#' @export
tch_threshold <- function(input, threshold, value) {
  is_low <- tch_le(as_tensor(input), check_number(threshold, "threshold"))
  tch_where(is_low, as_setting_for(input, value, "value"), input)
}

#' @rdname tch_more_activations
#' @export
tch_threshold_ <- function(input, threshold, value) {
  tch_copy_(input, tch_threshold(input, threshold, value))
}

#' @rdname tch_more_activations
#' @export
tch_hardtanh <- function(input, min_val = -1, max_val = 1) {
  check_ordered(min_val, max_val, c("min_val", "max_val"))
  # The slope at a bound must be 0, which it would not be with tch_clamp().
  raised <- tch_threshold(input, min_val, min_val)
  tch_where(tch_ge(input, max_val), as_setting_for(input, max_val, "max_val"), raised)
}

#' @rdname tch_more_activations
#' @export
tch_hardtanh_ <- function(input, min_val = -1, max_val = 1) {
  tch_copy_(input, tch_hardtanh(input, min_val, max_val))
}

#' @rdname tch_more_activations
#' @export
tch_relu6 <- function(input) tch_hardtanh(input, 0, 6)

#' @rdname tch_more_activations
#' @export
tch_hardsigmoid <- function(input) apply_widened(input, function(x) tch_relu6(x + 3) / 6)

#' @rdname tch_more_activations
#' @export
tch_hardswish <- function(input) apply_widened(input, function(x) tch_mul(x, tch_hardsigmoid(x)))

#' @rdname tch_more_activations
#' @export
tch_hardshrink <- function(input, lambd = 0.5) {
  lambd <- check_tolerance(lambd, "lambd")
  apply_widened(input, function(x) tch_where(tch_le(tch_abs(x), lambd), 0, x))
}

#' @rdname tch_more_activations
#' @export
tch_softshrink <- function(input, lambd = 0.5) {
  lambd <- check_tolerance(lambd, "lambd")
  apply_widened(input, function(x) {
    tch_where(tch_le(tch_abs(x), lambd), 0, x - lambd * tch_sign(x))
  })
}

#' @rdname tch_more_activations
#' @export
tch_tanhshrink <- function(input) apply_widened(input, function(x) tch_sub(x, tch_tanh(x)))

#' @rdname tch_more_activations
#' @export
tch_softsign <- function(input) apply_widened(input, function(x) tch_div(x, 1 + tch_abs(x)))

#' @rdname tch_more_activations
#' @export
tch_celu <- function(input, alpha = 1) {
  if (check_number(alpha, "alpha") == 0) abort("argument", "`alpha` must not be 0.")
  apply_widened(input, function(x) tch_where(tch_gt(x, 0), x, alpha * tch_expm1(x / alpha)))
}

#' @rdname tch_more_activations
#' @export
tch_celu_ <- function(input, alpha = 1) tch_copy_(input, tch_celu(input, alpha))

#' @rdname tch_more_activations
#' @export
tch_selu <- function(input) {
  apply_widened(input, function(x) 1.0507009873554805 * tch_elu(x, 1.6732632423543772))
}

#' @rdname tch_more_activations
#' @export
tch_selu_ <- function(input) tch_copy_(input, tch_selu(input))

#' @rdname tch_more_activations
#' @export
tch_mish <- function(input) {
  apply_widened(input, function(x) tch_mul(x, tch_tanh(tch_softplus(x, threshold = Inf))))
}

#' @rdname tch_more_activations
#' @export
tch_prelu <- function(input, weight) {
  shape <- input_shape(input)
  own <- input_shape(weight, "weight")
  channels <- if (length(shape) > 1) shape[2] else 1
  if (length(own) > 1 || !prod(own) %in% c(1, channels)) {
    abort(
      "shape", "`weight` must be one slope, or one for each of the ", channels, " channels in the ",
      "second dimension of `input`, but has shape ", shape_text(own), "."
    )
  }
  pair <- .Call(C_operands, list(input, weight), "input, weight")
  tch_leaky_relu(pair[[1]], reshape_tensor(pair[[2]], prod(own)^(seq_along(shape) == 2)))
}

#' @rdname tch_more_activations
#' @export
tch_rrelu <- function(input, lower = 1 / 8, upper = 1 / 3, training = FALSE) {
  check_ordered(lower, upper, c("lower", "upper"))
  if (!check_flag(training, "training")) return(tch_leaky_relu(input, (lower + upper) / 2))
  apply_widened(input, function(x) tch_leaky_relu(x, lower + (upper - lower) * tch_rand_like(x)))
}

#' @rdname tch_more_activations
#' @export
tch_rrelu_ <- function(input, lower = 1 / 8, upper = 1 / 3, training = FALSE) {
  tch_copy_(input, tch_rrelu(input, lower, upper, training))
}

#' @rdname tch_more_activations
#' @export
tch_glu <- function(input, dim = -1) {
  shape <- sized_shape(input)
  size <- shape[check_dim(dim, length(shape))]
  if (size %% 2 != 0) abort("shape", "`input` must have an even size along `dim`, not ", size, ".")
  apply_widened(input, function(x) {
    halves <- tch_chunk(x, 2, dim)
    tch_mul(halves[[1]], tch_sigmoid(halves[[2]]))
  })
}

#' @rdname tch_more_activations
#' @export
tch_softmin <- function(input, dim, dtype = NULL) {
  input <- as_tensor(input)
  apply_widened(
    if (is.null(dtype)) input else cast_tensor(input, dtype), function(x) tch_softmax(-x, dim)
  )
}

#' @rdname tch_more_activations
#' @export
tch_gumbel_softmax <- function(logits, tau = 1, hard = FALSE, dim = -1) {
  if (check_number(tau, "tau") <= 0) abort("argument", "`tau` must be above 0, not ", tau, ".")
  apply_widened(logits, arg = "logits", function(x) {
    # A uniform draw of 0 would give an infinite noise.
    noise <- -tch_log(-tch_log(tch_clamp_min(tch_rand_like(x), 1e-30)))
    soft <- tch_softmax((x + noise) / tau, dim)
    if (!check_flag(hard, "hard")) return(soft)
    is_drawn <- tch_eq(counts_along(x, dim), tch_argmax(soft, dim, keepdim = TRUE))
    tch_add(is_drawn, soft - tch_detach(soft))
  })
}

#' @rdname tch_more_activations
#' @export
tch_contrib_sparsemax <- function(input, dim = -1) {
  apply_widened(input, function(x) {
    dim <- check_dim(dim, length(sized_shape(x)))
    x <- x - tch_amax(tch_detach(x), dim, keepdim = TRUE)
    # Sparsemax subtracts a level from all values and drops those below it. For each k, one level
    # makes the k largest values sum to 1, and the right level is the highest of these.
    sums <- tch_cumsum(tch_sort(tch_detach(x), dim, descending = TRUE)$values, dim)
    level <- tch_amax(tch_div(sums - 1, counts_along(x, dim)), dim, keepdim = TRUE)
    is_cut <- tch_le(x, level)
    total <- function(values) tch_sum(tch_where(is_cut, 0, values), dim, keepdim = TRUE)
    tch_relu(tch_where(is_cut, 0, x - (total(x) - 1) / total(tch_ones_like(x))))
  })
}
