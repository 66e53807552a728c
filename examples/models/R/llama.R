# A Llama decoder, such as SmolLM2, and greedy generation from it.

# With `bfloat16`, the matrices stay as the file has them, and with 8 or 4 `bits` they are
# quantised. Activations are float32 either way.
load_llama <- function(model = "HuggingFaceTB/SmolLM2-135M-Instruct", bfloat16 = FALSE, bits = 32) {
  config <- model_config(model, list(
    model_type = "llama", hidden_act = "silu", rope_scaling = NULL, attention_bias = FALSE,
    mlp_bias = FALSE, tie_word_embeddings = TRUE
  ))
  weights <- model_weights(model, widen = !bfloat16 && isTRUE(bits == 32))
  weights <- lapply(weights, function(x) if (x$ndim == 1) x$float() else in_bits(x, bits))
  size <- config$hidden_size / config$num_attention_heads
  frequencies <- 1 / config$rope_theta^(tch_arange(0, size, 2) / size)
  list(
    config = config, head_size = size, layers = numbered_layers(weights, "model.layers"),
    embedding = weights$model.embed_tokens.weight, norm = weights$model.norm.weight,
    frequencies = tch_cat(list(-frequencies, frequencies))
  )
}

# Room for the keys and values of `capacity` tokens in each layer. Its shape never changes, so one
# compiled plan serves every step.
llama_cache <- function(llama, capacity) {
  shape <- c(llama$config$num_key_value_heads, capacity, llama$head_size)
  lapply(llama$layers, function(layer) list(keys = tch_zeros(shape), values = tch_zeros(shape)))
}

# Adds the tokens `ids`, at `positions`, to the cache. Returns the logits of the token after them,
# or with `each` of the token after each.
llama_logits <- function(llama, ids, positions, cache, each = FALSE) {
  width <- llama$config$hidden_size
  eps <- llama$config$rms_norm_eps
  n <- length(ids)
  heads <- function(x, weight) {
    tch_transpose(tch_view(tch_linear(x, weight), c(n, -1, llama$head_size)), 1, 2)
  }
  # A prompt needs no mask, which halves the work of its attention.
  is_prompt <- n > 1 && as.logical(tch_all(positions == seq_len(n)))
  visible <- if (!is_prompt) tch_gt(positions$unsqueeze(2), tch_arange(ncol(cache[[1]]$keys)))

  # Rotary positions turn element i of a head together with the one half a head further on. The
  # first half of the frequencies is negative, which gives the sines their signs.
  angles <- (positions$float() - 1)$view(c(1, n, 1)) * llama$frequencies
  cosines <- cos(angles)
  sines <- sin(angles)
  rotate <- function(x) x * cosines + tch_roll(x, llama$head_size / 2, 3) * sines

  x <- tch_embedding(ids, llama$embedding)$float()
  for (i in seq_along(cache)) {
    w <- llama$layers[[i]]
    past <- cache[[i]]
    y <- tch_rms_norm(x, width, w$input_layernorm.weight, eps)
    tch_index_copy_(past$keys, 2, positions, rotate(heads(y, w$self_attn.k_proj.weight)))
    tch_index_copy_(past$values, 2, positions, heads(y, w$self_attn.v_proj.weight))
    y <- tch_scaled_dot_product_attention(
      rotate(heads(y, w$self_attn.q_proj.weight)), past$keys, past$values, visible,
      is_causal = is_prompt, enable_gqa = TRUE
    )
    x <- x + tch_linear(tch_flatten(tch_transpose(y, 1, 2), 2), w$self_attn.o_proj.weight)
    y <- tch_rms_norm(x, width, w$post_attention_layernorm.weight, eps)
    y <- tch_silu(tch_linear(y, w$mlp.gate_proj.weight)) * tch_linear(y, w$mlp.up_proj.weight)
    x <- x + tch_linear(y, w$mlp.down_proj.weight)
  }
  tch_linear(tch_rms_norm(if (each) x else x$select(1, n), width, llama$norm, eps), llama$embedding)
}

# A function from the ids of a prompt to the likeliest next ids, up to `count` of them or to the
# first of `stop_ids`, which is left out.
llama_generator <- function(llama, compile = TRUE) {
  step <- function(ids, positions, cache) {
    llama_logits(llama, ids, positions, cache)$argmax(1, keepdim = TRUE)
  }
  if (compile) step <- tch_compile(step, strict = TRUE)
  function(prompt, count, stop_ids = llama$config$eos_token_id + 1) {
    room <- llama$config$max_position_embeddings - length(prompt)
    if (room < 1) stop("The prompt is ", 1 - room, " tokens too long.", call. = FALSE)
    if (!is.numeric(count) || !isTRUE(count %in% seq_len(room))) {
      stop("The number of tokens must be a whole number from 1 to ", room, ".", call. = FALSE)
    }
    cache <- llama_cache(llama, length(prompt) + count)
    ids <- tensor(prompt, "int64")
    positions <- seq_along(prompt)
    answer <- integer()
    for (i in seq_len(count)) {
      ids <- step(ids, tensor(positions), cache)
      if (ids$item() %in% stop_ids) break
      answer[i] <- as.integer(ids)
      positions <- length(prompt) + i
    }
    answer
  }
}
