# DistilBERT. Sinusoidal positions need no code, since checkpoints hold their table too.

distilbert_defaults <- list(
  vocab_size = 30522, dim = 768, n_layers = 6, n_heads = 12, hidden_dim = 3072, activation = "gelu",
  dropout = 0.1, attention_dropout = 0.1, seq_classif_dropout = 0.2, max_position_embeddings = 512
)

distilbert_body <- function(settings, weights) {
  width <- settings$dim
  longest <- settings$max_position_embeddings
  norm <- function(name) take_norm(weights, name, width, 1e-12)
  blocks <- lapply(seq_len(settings$n_layers) - 1, function(i) {
    at <- function(...) paste0("transformer.layer.", i, ".", ...)
    transformer_block(
      qkv = take_linear(weights, at("attention.", c("q", "k", "v"), "_lin"), width, width),
      out = take_linear(weights, at("attention.out_lin"), width, width),
      attention_norm = norm(at("sa_layer_norm")),
      up = take_linear(weights, at("ffn.lin1"), width, settings$hidden_dim),
      down = take_linear(weights, at("ffn.lin2"), settings$hidden_dim, width),
      hidden_norm = norm(at("output_layer_norm")),
      heads = settings$n_heads, activation = settings$activation, is_norm_first = FALSE,
      dropout = c(settings$attention_dropout, 0, settings$dropout)
    )
  })
  text_transformer(
    tokens = take_embedding(weights, "embeddings.word_embeddings", settings$vocab_size, width),
    positions = take_parameter(weights, "embeddings.position_embeddings.weight", c(longest, width)),
    first_norm = norm("embeddings.LayerNorm"), blocks = blocks, width = width, longest = longest,
    dropout = settings$dropout, is_causal = FALSE
  )
}

distilbert_classifier <- function(settings, weights, count) {
  nn_sequential(
    take_linear(weights, "pre_classifier", settings$dim, settings$dim), nn_relu(),
    nn_dropout(settings$seq_classif_dropout),
    take_linear(weights, "classifier", settings$dim, count)
  )
}

distilbert_architecture <- function() {
  list(
    class = "DistilBert", input = "text", prefix = "distilbert.", defaults = distilbert_defaults,
    implemented = list(activation = activation_names, is_causal = FALSE),
    heads = c(Model = "none", ForMaskedLM = "none", ForSequenceClassification = "classes"),
    body = distilbert_body, classifier = distilbert_classifier, pooling = "cls",
    spare = c("^vocab_", "^embeddings[.]position_ids$")
  )
}
