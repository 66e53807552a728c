#' Multi-head attention
#'
#' PyTorch's multi-head attention; [nn_transformer()] has the layers that are built on it. Sequences
#' have the shape `{time, batch, features}`, or `{time, features}`. The module is called as:
#'
#' ```
#' attention(query, key, value, key_padding_mask = NULL, need_weights = TRUE,
#'           attn_mask = NULL, avg_weights = TRUE, is_causal = FALSE)
#' ```
#'
#' * A mask is floats that are added to the scores, or logical and true where attention is
#'   **forbidden**: the opposite of [tch_scaled_dot_product_attention()], as in PyTorch.
#' * A padding mask has the shape `{batch, keys}`. The other has `{queries, keys}` or
#'   `{batch * heads, queries, keys}`. `is_causal` needs no mask.
#' * A query that may attend to nothing gets weights of zero.
#' * `attention()` gives a list of `output` and `weights`, which are averaged over the heads if
#'   `avg_weights`. `need_weights = FALSE` leaves them out, which saves time and memory.
#'
#' @param embed_dim The number of features.
#' @param num_heads The number of heads, which share the features.
#' @param dropout The probability of dropping, while `$training`.
#' @param bias Whether biases are added.
#' @param add_bias_kv,add_zero_attn Whether a learnt key and value, or zeros, end each sequence.
#' @param kdim,vdim The number of features of keys and values, if not `embed_dim`.
#' @param batch_first Whether the batch comes before the time.
#' @return A module.
#' @examples
#' attention <- nn_multihead_attention(8, 2, batch_first = TRUE)
#' x <- tch_randn(3, 5, 8)
#' attention(x, x, x, is_causal = TRUE)$weights$shape
#' @name nn_attention
NULL

#' @rdname nn_attention
#' @export
nn_multihead_attention <- function(embed_dim, num_heads, dropout = 0, bias = TRUE,
                                   add_bias_kv = FALSE, add_zero_attn = FALSE, kdim = NULL,
                                   vdim = NULL, batch_first = FALSE) {
  self <- new_layer("nn_multihead_attention")
  check_divides(self, "num_heads", "embed_dim")
  width <- self$embed_dim
  self$out_proj <- nn_linear(width, width, bias)
  is_packed <- all(c(kdim, vdim) == width)
  with_parameters(self,
    in_proj_weight = if (is_packed) c(3 * width, width),
    q_proj_weight = if (!is_packed) c(width, width),
    k_proj_weight = if (!is_packed) c(width, kdim %||% width),
    v_proj_weight = if (!is_packed) c(width, vdim %||% width),
    in_proj_bias = if (bias) 3 * width,
    bias_k = if (add_bias_kv) c(1, 1, width), bias_v = if (add_bias_kv) c(1, 1, width)
  )
}

layer_resets$nn_multihead_attention <- function(self) {
  parts <- own_parts(self, "parameter")
  for (x in parts[endsWith(names(parts), "_weight")]) nn_init_xavier_uniform_(x)
  for (x in parts[startsWith(names(parts), "bias_")]) nn_init_xavier_normal_(x)
  if (self$bias) lapply(list(self$in_proj_bias, self$out_proj$bias), nn_init_zeros_)
}

# The queries, keys and values, each of shape {batch, heads, time, features}.
attention_heads <- function(self, inputs) {
  shapes <- lapply(inputs, input_shape)
  ndim <- length(shapes[[1]])
  batch <- if (ndim == 3) 2 - self$batch_first
  is_valid <- ndim %in% 2:3 && all(lengths(shapes) == ndim) &&
    all(shapes[[1]][batch] == shapes[[2]][batch], shapes[[2]][-ndim] == shapes[[3]][-ndim])
  if (!is_valid) {
    abort(
      "shape", "`query`, `key` and `value` must be sequences of one batch size, the last two of ",
      "one length, but have shapes ", toString(vapply(shapes, shape_text, "")), "."
    )
  }
  weight <- self$in_proj_weight
  is_self <- identical(inputs[[1]], inputs[[2]]) && identical(inputs[[1]], inputs[[3]])
  projected <- if (is_self && !is.null(weight)) {
    tch_chunk(tch_linear(inputs[[1]], weight, self$in_proj_bias), 3, -1)
  } else {
    separate <- list(self$q_proj_weight, self$k_proj_weight, self$v_proj_weight)
    biases <- if (self$bias) tch_chunk(self$in_proj_bias, 3) else list(NULL)
    Map(tch_linear, inputs, if (is.null(weight)) separate else tch_chunk(weight, 3), biases)
  }
  Map(projected, list(NULL, self$bias_k, self$bias_v), 1:3, f = function(x, last, k) {
    x <- if (ndim == 2) tch_unsqueeze(x, 1) else if (batch == 2) tch_transpose(x, 1, 2) else x
    if (!is.null(last)) x <- tch_cat(list(x, tch_expand(last, shape_of(x)[1], 1, -1)), 2)
    if (k > 1 && self$add_zero_attn) x <- tch_pad(x, c(0, 0, 0, 1))
    size <- c(shape_of(x)[1:2], self$num_heads, self$embed_dim / self$num_heads)
    tch_transpose(tch_view(x, size), 2, 3)
  })
}

# Turns a mask into the floats that it adds to the scores, with the dtype and device of `like`.
additive_mask <- function(mask, shape, like, arg) {
  mask <- check_shape_is(mask, shape, arg)
  if (!is_logical(mask) && !is_float(mask)) {
    abort("dtype", "`", arg, "` must be logical or floats. Use `$to(\"bool\")`.")
  }
  if (is_logical(mask)) mask <- tch_where(mask, -Inf, 0)
  cast_tensor(mask, dtype_of(like), device_of(like))
}

# The sum of the masks, or NULL. `size` is the batch, heads, queries and keys.
joint_mask <- function(q, size, attn_mask, padding_mask, is_causal, is_batched) {
  masks <- list()
  if (is_causal) {
    masks$causal <- tch_triu(tch_full(size[3:4], -Inf, dtype_of(q), device = device_of(q)), 1)
  }
  if (!is.null(attn_mask)) {
    is_shared <- length(input_shape(attn_mask, "attn_mask")) != 3
    shape <- c(if (!is_shared) prod(size[1:2]), size[3:4])
    mask <- additive_mask(attn_mask, shape, q, "attn_mask")
    masks$given <- if (is_shared) mask else reshape_tensor(mask, size)
  }
  if (!is.null(padding_mask)) {
    mask <- additive_mask(padding_mask, size[c(if (is_batched) 1, 4)], q, "key_padding_mask")
    masks$padding <- reshape_tensor(mask, c(size[1], 1, 1, size[4]))
  }
  Reduce(tch_add, masks)
}

# A query that may see no key gets zeros, as in tch_scaled_dot_product_attention().
attention_weights <- function(query, key, mask) {
  scores <- tch_matmul(upcast_half(query) / sqrt(shape_of(query)[4]), swap_last(upcast_half(key)))
  if (!is.null(mask)) {
    is_blind <- tch_all(tch_eq(mask, -Inf), -1, keepdim = TRUE)
    scores <- tch_add(scores, tch_where(is_blind, 0, mask))
  }
  weights <- tch_softmax(scores, -1)
  cast_tensor(if (is.null(mask)) weights else tch_where(is_blind, 0, weights), dtype_of(query))
}

layer_forwards$nn_multihead_attention <- function(self, query, key, value, key_padding_mask = NULL,
                                                  need_weights = TRUE, attn_mask = NULL,
                                                  avg_weights = TRUE, is_causal = FALSE) {
  heads <- attention_heads(self, list(query, key, value))
  q <- heads[[1]]
  is_batched <- length(input_shape(query)) == 3
  added <- self$add_bias_kv + self$add_zero_attn
  size <- c(shape_of(q)[1:3], shape_of(heads[[2]])[3] - added)
  needs_mask <- check_flag(need_weights, "need_weights") || added > 0 || !is.null(attn_mask) ||
    !is.null(key_padding_mask)
  is_causal <- check_flag(is_causal, "is_causal")
  mask <- if (needs_mask) joint_mask(q, size, attn_mask, key_padding_mask, is_causal, is_batched)
  if (added > 0 && !is.null(mask)) mask <- tch_pad(mask, c(0, added))
  dropout <- self$dropout * self$training
  weights <- NULL
  if (need_weights) {
    weights <- tch_dropout(attention_weights(q, heads[[2]], mask), dropout)
    output <- tch_matmul(weights, heads[[3]])
    if (check_flag(avg_weights, "avg_weights")) weights <- tch_mean(weights, 2)
    if (!is_batched) weights <- tch_squeeze(weights, 1)
  } else {
    output <- tch_scaled_dot_product_attention(
      q, heads[[2]], heads[[3]], mask, dropout, is_causal && !needs_mask
    )
  }
  output <- tch_permute(output, if (self$batch_first) c(1, 3, 2, 4) else c(3, 1, 2, 4))
  list(output = self$out_proj(reshape_tensor(output, input_shape(query))), weights = weights)
}
