#' The parts of a neural network
#'
#' * `tch_linear()` is `input %*% t(weight) + bias`, over the last dimension of `input`.
#' * `tch_embedding()` looks up rows of `weight`, counted from 1.
#' * `tch_dropout()` sets elements to 0 with probability `p`, and scales the others up to keep the
#'   mean. It follows [set.seed()].
#' * `tch_layer_norm()` standardises over the last dimensions.
#' * `tch_scaled_dot_product_attention()` is the softmax of the scaled products of `query` and
#'   `key`, times `value`. A query that may attend to nothing gives zeros.
#'
#' @param input,query,key,value Tensors or R values.
#' @param weight,bias Parameters.
#' @param padding_idx A row that gets no gradient.
#' @param p,dropout_p The probability of dropping an element.
#' @param training `FALSE` turns dropout off.
#' @param normalized_shape The last sizes of `input`.
#' @param eps What is added to the variance.
#' @param attn_mask A logical mask that is true where attention is allowed, or floats that are added
#'   to the scores.
#' @param is_causal Whether a query attends only to the keys up to its own position.
#' @param scale `NULL` is one over the square root of the last size of `query`.
#' @return A tensor.
#' @seealso [tch_activation], [tch_losses], [tch_optimizers].
#' @examples
#' weight <- tch_randn(2, 4, requires_grad = TRUE)
#' tch_linear(tch_layer_norm(tensor(iris[1:3, 1:4]), 4), weight)
#' @name tch_layers
NULL

#' @rdname tch_layers
#' @export
tch_linear <- function(input, weight, bias = NULL) .Call(C_linear, input, weight, bias)

#' @rdname tch_layers
#' @export
tch_embedding <- function(input, weight, padding_idx = NULL) {
  index <- as_index(input, "input")
  weight <- check_ndim(as_tensor(weight, "weight"), 2, "weight")
  shape <- shape_of(index)
  index <- reshaped(index, c(shape, 1))
  if (!is_cuda(index)) index <- cast(index, NULL, device_of(weight))
  rows <- .Call(C_take, weight, list(index), c(shape, ncol(weight)), "`input`")
  if (is.null(padding_idx)) return(rows)
  is_padding <- tch_eq(index, skipped_by(padding_idx, nrow(weight), "padding_idx") + 1)
  tch_where(is_padding, untracked(rows), rows)
}

#' @rdname tch_layers
#' @export
tch_dropout <- function(input, p = 0.5, training = TRUE) {
  p <- check_share(p, "p")
  if (!check_flag(training, "training") || p == 0) return(tch_clone(input))
  is_kept <- tch_ge(tch_rand(input_shape(input), dtype = "float32", device = device_of(input)), p)
  tch_where(is_kept, tch_mul(input, if (p < 1) 1 / (1 - p) else 0), FALSE)
}

#' @rdname tch_layers
#' @export
tch_layer_norm <- function(input, normalized_shape, weight = NULL, bias = NULL, eps = 1e-5) {
  dtypes <- lapply(Filter(is_tensor, list(weight, bias)), dtype_of)
  dtype <- promoted(c(float_dtype_of(input <- as_tensor(input)), dtypes))
  input <- wide_float(input)
  shape <- check_wholes(normalized_shape, "normalized_shape")
  if (length(shape) == 0 || !identical(utils::tail(input_shape(input), length(shape)), shape)) {
    abort("shape", "`normalized_shape` must be the end of ", shape_text(shape_of(input)), ".")
  }
  dims <- -seq_along(shape)
  variance <- tch_var(input, dims, unbiased = FALSE, keepdim = TRUE)
  y <- (input - tch_mean(input, dims, TRUE)) * tch_rsqrt(variance + check_tolerance(eps, "eps"))
  if (!is.null(weight)) y <- tch_mul(y, check_shape(weight, shape, "weight", "normalized_shape"))
  if (!is.null(bias)) y <- tch_add(y, check_shape(bias, shape, "bias", "normalized_shape"))
  cast(y, dtype)
}

#' @rdname tch_layers
#' @export
tch_scaled_dot_product_attention <- function(query, key, value, attn_mask = NULL, # nolint
                                             dropout_p = 0, is_causal = FALSE, scale = NULL) {
  x <- as_operands(list(query, key, value), "query`, `key` and `value")
  sizes <- Map(matrix_size, x, c("query", "key", "value"))
  check_attention_shapes(lapply(x, input_shape))
  dtype <- promoted(lapply(x, float_dtype_of))
  x <- lapply(x, wide_float)
  scale <- check_number(scale %||% (1 / sqrt(sizes[[1]][2])), "scale")
  scores <- tch_matmul(x[[1]], swap_last(x[[2]])) * scale
  if (check_flag(is_causal, "is_causal")) {
    is_seen <- .Call(C_triangle, sizes[[1]][1], sizes[[2]][1], FALSE, 0, device_of(scores))
    scores <- tch_where(is_seen, scores, -Inf)
  }
  if (!is.null(attn_mask)) {
    is_mask <- is_logical(mask <- as_tensor(attn_mask, "attn_mask"))
    if (!is_mask && !is_float(mask)) {
      abort(
        "dtype", "`attn_mask` is ", dtype_of(mask), ", which could mark positions or be added to ",
        "the scores.\nFor a mask of ones and zeros, use `$to(\"bool\")`; to add it, use `$float()`."
      )
    }
    if (!is_mask && is_tensor(attn_mask)) dtype <- promoted(list(dtype, dtype_of(mask)))
    scores <- if (is_mask) tch_where(attn_mask, scores, -Inf) else tch_add(scores, attn_mask)
  }
  is_blind <- tch_all(tch_eq(scores, -Inf), -1, TRUE)
  weights <- tch_where(is_blind, 0, tch_softmax(tch_where(is_blind, 0, scores), -1))
  cast(tch_matmul(tch_dropout(weights, dropout_p), x[[3]]), dtype)
}

check_attention_shapes <- function(shapes) {
  from_end <- function(k, place) rev(shapes[[k]])[place]
  fits <- from_end(1, 1) == from_end(2, 1) && from_end(2, 2) == from_end(3, 2)
  batch <- tryCatch(broadcast_shape(lapply(shapes, utils::head, -2)), ctensor_error = identity)
  if (fits && is.numeric(batch)) return()
  abort(
    "shape", "`query`, `key` and `value` have shapes ", toString(vapply(shapes, shape_text, "")),
    ".\n", if (fits) {
      "All but their last two sizes must broadcast. To share heads, use `tch_repeat_interleave()`."
    } else {
      "`key` must have the last size of `query`, and as many rows as `value`."
    }
  )
}
