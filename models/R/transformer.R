# The parts that all transformers share.

activation_names <- c(
  "gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh", "quick_gelu", "relu", "silu", "swish"
)

apply_activation <- function(x, name) {
  switch(name,
    gelu = tch_gelu(x),
    gelu_new = , gelu_fast = , gelu_pytorch_tanh = tch_gelu(x, "tanh"),
    quick_gelu = x * tch_sigmoid(1.702 * x),
    relu = tch_relu(x),
    silu = , swish = tch_silu(x)
  )
}

# Attention and a hidden layer, each added to its input. The layers are `attention_norm`, `qkv`,
# `out`, `hidden_norm`, `up` and `down`. `dropout` has the shares of the attention weights, of the
# attention's result and of the hidden layer's. If `is_gated`, the first half of `up` gates the
# other.
transformer_block <- function(..., heads, activation, dropout, is_norm_first, key_heads = heads,
                              is_gated = FALSE, scale = NULL) {
  settings <- list(
    heads = heads, key_heads = key_heads, activation = activation, dropout = dropout,
    is_norm_first = is_norm_first, is_gated = is_gated, scale = scale
  )
  new_module("transformer_block", forward_block, ..., settings = settings)
}

forward_block <- function(x, context = NULL, cache = NULL) run_block(self, x, context, cache)

# One variable takes each result in turn, so that the one before it can be freed.
run_block <- function(self, x, context, cache) {
  settings <- self$settings
  shares <- settings$dropout * self$training
  is_norm_first <- settings$is_norm_first
  activation <- settings$activation
  y <- self$qkv(if (is_norm_first) self$attention_norm(x) else x)
  y <- apply_attention(y, settings, shares[1], context, cache)
  y <- x + drop_out(self$out(y), shares[2])
  x <- if (is_norm_first) y else self$attention_norm(y)
  y <- if (is_norm_first) self$hidden_norm(x) else x
  y <- self$up(y)
  y <- if (settings$is_gated) apply_gate(y, activation) else apply_activation(y, activation)
  y <- x + drop_out(self$down(y), shares[3])
  if (is_norm_first) y else self$hidden_norm(y)
}

drop_out <- function(x, share) if (share > 0) tch_dropout(x, share) else x

apply_gate <- function(x, activation) {
  half <- dim(x)[3] / 2
  apply_activation(tch_narrow(x, 3, 1, half), activation) * tch_narrow(x, 3, half + 1, half)
}

# `x` has the queries, keys and values side by side.
#
# `context` is the same for all blocks. It may have the `visible` keys, whether attention
# `is_causal`, the `cosines` and `sines` of rotary positions, the `positions` at which the keys and
# values enter the `cache`, and whether attention `reads_cache`.
apply_attention <- function(x, settings, dropout, context, cache) {
  heads <- settings$heads
  key_heads <- settings$key_heads
  x <- tch_transpose(tch_view(x, c(dim(x)[1:2], heads + 2 * key_heads, -1)), 2, 3)
  values <- tch_narrow(x, 2, heads + key_heads + 1, key_heads)
  if (!is.null(context$sines)) x <- rotate_heads(tch_narrow(x, 2, 1, heads + key_heads), context)
  keys <- tch_narrow(x, 2, heads + 1, key_heads)
  if (!is.null(cache)) {
    tch_index_copy_(cache$keys, 3, context$positions, keys)
    tch_index_copy_(cache$values, 3, context$positions, values)
    if (context$reads_cache) {
      keys <- cache$keys
      values <- cache$values
    }
  }
  y <- tch_scaled_dot_product_attention(
    tch_narrow(x, 2, 1, heads), keys, values, context$visible, dropout, isTRUE(context$is_causal),
    settings$scale, enable_gqa = key_heads != heads
  )
  tch_flatten(tch_transpose(y, 2, 3), 3)
}

# Element i of a head turns together with the one half a head further on. The first half of the
# sines is negated.
rotate_heads <- function(x, context) {
  x * context$cosines + tch_roll(x, dim(x)[4] / 2, 4) * context$sines
}

# From ids to a vector for each token. The fields are the layer `tokens`, a list of `blocks`, the
# `longest` text, `dropout` and whether it `is_causal`. It may have a `first_norm` and a
# `last_norm`, tables of `positions` and `types`, rotary `frequencies`, and the `pad_id` that
# positions skip.
text_transformer <- function(...) new_module("text_transformer", forward_text, ...)

forward_text <- function(ids, mask = NULL, types = NULL, cache = NULL, position = NULL) {
  run_text_transformer(self, ids, mask, types, cache, position)
}

# A `cache` takes the keys and values. With a `position`, `ids` is the one token that comes there,
# after those in the cache.
run_text_transformer <- function(self, ids, mask, types, cache, position) {
  ids <- check_ids(ids, self$longest)
  blocks <- self$blocks
  like <- blocks[[1]]$attention_norm$weight
  count_to <- function(n) tch_arange(1, n + 1, dtype = "int64", device = like$device)
  context <- list(
    positions = if (is.null(position)) count_to(ncol(ids)) else position,
    reads_cache = !is.null(position), is_causal = self$is_causal && is.null(position)
  )
  if (!is.null(position)) {
    context$visible <- tch_le(count_to(dim(cache[[1]]$keys)[3]), position)
  } else if (!is.null(mask)) {
    context$visible <- tch_view(check_mask(mask, ids), c(nrow(ids), 1, 1, -1))
  }
  if (!is.null(self$frequencies)) {
    angles <- tch_outer(context$positions - 1L, tensor(self$frequencies, "float32")$to(like$device))
    context[c("cosines", "sines")] <- list(cos(angles)$to(like), sin(angles)$to(like))
  }
  x <- embed_tokens(self, ids, context$positions, types, like)
  if (!is.null(self$first_norm)) x <- self$first_norm(x)
  x <- drop_out(x, self$dropout * self$training)
  for (i in seq_along(blocks)) x <- blocks[[i]](x, context, cache[[i]])
  if (is.null(self$last_norm)) x else self$last_norm(x)
}

embed_tokens <- function(self, ids, positions, types, like) {
  x <- self$tokens(ids)$to(like)
  if (!is.null(self$types)) {
    x <- x + if (is.null(types)) tch_select(self$types, 1, 1) else tch_embedding(types, self$types)
  } else if (!is.null(types)) {
    stop("This model has no token types. Leave `types` out.", call. = FALSE)
  }
  if (!is.null(self$pad_id)) {
    is_token <- tch_ne(ids, self$pad_id)
    positions <- tch_cumsum(is_token, 2) * is_token + self$pad_id
  }
  if (is.null(self$positions)) x else x + tch_embedding(positions, self$positions)
}

# Compiled functions replay these checks, so they use only stop(), which is known to be pure.
check_ids <- function(ids, longest) {
  if (length(dim(ids)) != 2) {
    stop(
      "`ids` must be a matrix with a row of token ids for each text.\n",
      "`model$prepare()` makes that from strings.",
      call. = FALSE
    )
  }
  if (ncol(ids) > longest) {
    stop("`ids` has ", ncol(ids), " tokens, but the model takes ", longest, ".", call. = FALSE)
  }
  # Doubles stay doubles, so that the table of tokens refuses those that are not whole.
  if (tch_is_tensor(ids)) ids else tensor(ids, if (is.double(ids)) "float64" else "int64")
}

check_mask <- function(mask, ids) {
  if (length(dim(mask)) != 2 || any(dim(mask) != dim(ids))) {
    stop("`mask` must have the shape of `ids`.", call. = FALSE)
  }
  if (!tch_is_tensor(mask) && anyNA(mask)) stop("`mask` must have no `NA`.", call. = FALSE)
  tch_ne(mask, 0)
}

# Room for the keys and values of `capacity` tokens in each block, starting with those of `old`.
new_cache <- function(body, capacity, old = NULL) {
  blocks <- body$blocks
  settings <- blocks[[1]]$settings
  shape <- c(1, settings$key_heads, capacity, blocks[[1]]$out$in_features / settings$heads)
  like <- blocks[[1]]$attention_norm$weight
  dtype <- like$dtype
  device <- like$device
  make_room <- function(x) {
    if (is.null(x)) return(tch_zeros(shape, dtype = dtype, device = device))
    tch_pad(x, c(0, 0, 0, capacity - dim(x)[3]))
  }
  lapply(seq_along(blocks), function(i) {
    list(keys = make_room(old[[i]]$keys), values = make_room(old[[i]]$values))
  })
}
