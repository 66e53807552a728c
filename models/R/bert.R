# BERT, and what RoBERTa shares with it.

bert_defaults <- list(
  vocab_size = 30522, hidden_size = 768, num_hidden_layers = 12, num_attention_heads = 12,
  intermediate_size = 3072, hidden_act = "gelu", hidden_dropout_prob = 0.1,
  attention_probs_dropout_prob = 0.1, max_position_embeddings = 512, type_vocab_size = 2,
  layer_norm_eps = 1e-12, classifier_dropout = NA
)

bert_body <- function(settings, weights) {
  width <- settings$hidden_size
  norm <- function(name) take_norm(weights, name, width, settings$layer_norm_eps)
  table <- function(name, count) {
    take_parameter(weights, paste0("embeddings.", name, "_embeddings.weight"), c(count, width))
  }
  blocks <- lapply(seq_len(settings$num_hidden_layers) - 1, function(i) {
    at <- function(...) paste0("encoder.layer.", i, ".", ...)
    transformer_block(
      qkv = take_linear(weights, at("attention.self.", c("query", "key", "value")), width, width),
      out = take_linear(weights, at("attention.output.dense"), width, width),
      attention_norm = norm(at("attention.output.LayerNorm")),
      up = take_linear(weights, at("intermediate.dense"), width, settings$intermediate_size),
      down = take_linear(weights, at("output.dense"), settings$intermediate_size, width),
      hidden_norm = norm(at("output.LayerNorm")),
      heads = settings$num_attention_heads, activation = settings$hidden_act, is_norm_first = FALSE,
      dropout = c(settings$attention_probs_dropout_prob, rep(settings$hidden_dropout_prob, 2))
    )
  })
  text_transformer(
    tokens = take_embedding(weights, "embeddings.word_embeddings", settings$vocab_size, width),
    positions = table("position", settings$max_position_embeddings),
    types = table("token_type", settings$type_vocab_size),
    first_norm = norm("embeddings.LayerNorm"), blocks = blocks, width = width,
    longest = settings$max_position_embeddings, dropout = settings$hidden_dropout_prob,
    is_causal = FALSE
  )
}

classifier_dropout <- function(settings) {
  share <- settings$classifier_dropout
  nn_dropout(if (is.na(share)) settings$hidden_dropout_prob else share)
}

bert_classifier <- function(settings, weights, count) {
  width <- settings$hidden_size
  nn_sequential(
    take_linear(weights, "pooler.dense", width, width), nn_tanh(), classifier_dropout(settings),
    take_linear(weights, "classifier", width, count)
  )
}

bert_architecture <- function() {
  list(
    class = "Bert", input = "text", prefix = "bert.", defaults = bert_defaults,
    implemented = list(
      hidden_act = activation_names, position_embedding_type = "absolute", is_decoder = FALSE,
      is_causal = FALSE
    ),
    heads = c(
      Model = "none", ForMaskedLM = "none", ForPreTraining = "none",
      ForSequenceClassification = "classes"
    ),
    body = bert_body, classifier = bert_classifier, pooling = "cls",
    spare = c("^pooler[.]", "^cls[.]", "^embeddings[.](position|token_type)_ids$")
  )
}
