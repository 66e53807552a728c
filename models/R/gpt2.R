# GPT-2, whose checkpoints hold the matrices of its blocks transposed.

gpt2_defaults <- list(
  vocab_size = 50257, n_positions = 1024, n_embd = 768, n_layer = 12, n_head = 12, n_inner = NA,
  activation_function = "gelu_new", resid_pdrop = 0.1, embd_pdrop = 0.1, attn_pdrop = 0.1,
  layer_norm_epsilon = 1e-5, scale_attn_weights = TRUE, scale_attn_by_inverse_layer_idx = FALSE,
  tie_word_embeddings = TRUE
)

gpt2_body <- function(settings, weights) {
  width <- settings$n_embd
  hidden <- if (is.na(settings$n_inner)) 4 * width else settings$n_inner
  scale <- if (settings$scale_attn_weights) sqrt(settings$n_head / width) else 1
  norm <- function(name) take_norm(weights, name, width, settings$layer_norm_epsilon)
  linear <- function(name, from, to) take_linear(weights, name, from, to, is_transposed = TRUE)
  blocks <- lapply(seq_len(settings$n_layer), function(i) {
    at <- function(name) paste0("h.", i - 1, ".", name)
    transformer_block(
      attention_norm = norm(at("ln_1")), qkv = linear(at("attn.c_attn"), width, 3 * width),
      out = linear(at("attn.c_proj"), width, width),
      hidden_norm = norm(at("ln_2")), up = linear(at("mlp.c_fc"), width, hidden),
      down = linear(at("mlp.c_proj"), hidden, width),
      heads = settings$n_head, activation = settings$activation_function, is_norm_first = TRUE,
      dropout = c(settings$attn_pdrop, rep(settings$resid_pdrop, 2)),
      scale = scale / if (settings$scale_attn_by_inverse_layer_idx) i else 1
    )
  })
  text_transformer(
    tokens = take_embedding(weights, "wte", settings$vocab_size, width),
    positions = take_parameter(weights, "wpe.weight", c(settings$n_positions, width)),
    blocks = blocks, last_norm = norm("ln_f"), width = width, longest = settings$n_positions,
    dropout = settings$embd_pdrop, is_causal = TRUE
  )
}

gpt2_architecture <- function() {
  list(
    class = "GPT2", input = "text", prefix = "transformer.", defaults = gpt2_defaults,
    implemented = list(activation_function = activation_names, is_causal = TRUE),
    heads = c(LMHeadModel = "tokens", Model = "none", ForSequenceClassification = "classes"),
    body = gpt2_body, pooling = "lasttoken", spare = "[.]attn[.](masked_)?bias$",
    classifier = function(settings, weights, count) {
      take_linear(weights, "score", settings$n_embd, count, bias = FALSE)
    }
  )
}
