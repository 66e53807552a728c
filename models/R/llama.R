# Llama, and the models that have its form, such as SmolLM2 and TinyLlama.

llama_defaults <- list(
  vocab_size = 32000, hidden_size = 4096, intermediate_size = 11008, num_hidden_layers = 32,
  num_attention_heads = 32, num_key_value_heads = NA, head_dim = NA, hidden_act = "silu",
  max_position_embeddings = 2048, rms_norm_eps = 1e-6, tie_word_embeddings = FALSE,
  attention_bias = FALSE, mlp_bias = FALSE, attention_dropout = 0, rope_theta = 10000
)

# How far each pair of a head's elements turns from one position to the next. These are float32, as
# in transformers, since their rounding grows with the position.
rotary_frequencies <- function(settings, size) {
  given <- settings$config[["rope_scaling"]] %||% settings$config[["rope_parameters"]]
  # Dynamic scaling starts only past the longest text that the model takes here.
  kinds <- c("default", "dynamic", "linear", "llama3")
  require_settings(given, list(rope_type = kinds, type = kinds, partial_rotary_factor = 1))
  rope <- read_settings(given, list(
    rope_type = given[["type"]] %||% "default", rope_theta = settings$rope_theta, factor = 1,
    low_freq_factor = 1, high_freq_factor = 4,
    original_max_position_embeddings = settings$max_position_embeddings
  ))
  plain <- as.double(1 / rope$rope_theta^(tch_arange(0, size, 2, dtype = "float32") / size))
  turns <- rope$original_max_position_embeddings * plain / (2 * pi)
  unscaled_share <- switch(rope$rope_type,
    linear = 0,
    llama3 = (turns - rope$low_freq_factor) / (rope$high_freq_factor - rope$low_freq_factor),
    1
  )
  unscaled_share <- pmin(pmax(unscaled_share, 0), 1)
  plain * (unscaled_share + (1 - unscaled_share) / rope$factor)
}

llama_body <- function(settings, weights) {
  width <- settings$hidden_size
  hidden <- settings$intermediate_size
  heads <- settings$num_attention_heads
  key_heads <- if (is.na(settings$num_key_value_heads)) heads else settings$num_key_value_heads
  size <- if (is.na(settings$head_dim)) width %/% heads else settings$head_dim
  frequencies <- rotary_frequencies(settings, size)
  norm <- function(name) take_norm(weights, name, width, settings$rms_norm_eps, is_rms = TRUE)
  # The largest matrix is copied first, while little else takes memory.
  tokens <- take_embedding(weights, "embed_tokens", settings$vocab_size, width)
  blocks <- lapply(seq_len(settings$num_hidden_layers) - 1, function(i) {
    at <- function(...) paste0("layers.", i, ".", ...)
    attention <- function(names, from, to) {
      take_linear(weights, at("self_attn.", names, "_proj"), from, to, settings$attention_bias)
    }
    mlp <- function(names, from, to) {
      take_linear(weights, at("mlp.", names, "_proj"), from, to, settings$mlp_bias)
    }
    transformer_block(
      attention_norm = norm(at("input_layernorm")),
      qkv = attention(c("q", "k", "v"), width, size * c(heads, key_heads, key_heads)),
      out = attention("o", size * heads, width),
      hidden_norm = norm(at("post_attention_layernorm")),
      up = mlp(c("gate", "up"), width, hidden), down = mlp("down", hidden, width),
      heads = heads, key_heads = key_heads, activation = settings$hidden_act, is_norm_first = TRUE,
      is_gated = TRUE, dropout = c(settings$attention_dropout, 0, 0)
    )
  })
  text_transformer(
    tokens = tokens, frequencies = c(-frequencies, frequencies), blocks = blocks,
    last_norm = norm("norm"), width = width, longest = settings$max_position_embeddings,
    dropout = 0, is_causal = TRUE
  )
}

llama_architecture <- function() {
  list(
    class = "Llama", input = "text", prefix = "model.", defaults = llama_defaults,
    implemented = list(
      hidden_act = activation_names, rope_interleaved = FALSE, partial_rotary_factor = 1,
      is_causal = TRUE
    ),
    heads = c(ForCausalLM = "tokens", Model = "none", ForSequenceClassification = "classes"),
    body = llama_body, pooling = "lasttoken", spare = "[.]inv_freq$",
    classifier = function(settings, weights, count) {
      take_linear(weights, "score", settings$hidden_size, count, bias = FALSE)
    }
  )
}
