# A BERT encoder whose tokens are averaged into one vector for each sentence.

load_bert <- function(model = "sentence-transformers/all-MiniLM-L6-v2", bits = 32) {
  config <- model_config(model, list(model_type = "bert", hidden_act = "gelu"))
  weights <- model_weights(model)
  is_large <- grepl("(word_embeddings|query|key|value|dense)[.]weight$", names(weights))
  weights[is_large] <- lapply(weights[is_large], in_bits, bits)
  list(
    config = config, layers = numbered_layers(weights, "encoder.layer"),
    embeddings = weights[startsWith(names(weights), "embeddings.")]
  )
}

# `ids` and the logical `mask`, which is false for padding, are sentences x tokens. The result has
# a row of length 1 for each sentence.
bert_embed <- function(bert, ids, mask) {
  width <- bert$config$hidden_size
  eps <- bert$config$layer_norm_eps
  by_head <- c(dim(ids), bert$config$num_attention_heads, -1)
  heads <- function(x, weight, bias) tch_linear(x, weight, bias)$view(by_head)$transpose(2, 3)
  visible <- mask$view(c(nrow(ids), 1, 1, -1))

  w <- bert$embeddings
  x <- tch_embedding(ids, w$embeddings.word_embeddings.weight) +
    w$embeddings.token_type_embeddings.weight$select(1, 1) +
    w$embeddings.position_embeddings.weight$narrow(1, 1, ncol(ids))
  x <- tch_layer_norm(x, width, w$embeddings.LayerNorm.weight, w$embeddings.LayerNorm.bias, eps)
  for (w in bert$layers) {
    y <- tch_scaled_dot_product_attention(
      heads(x, w$attention.self.query.weight, w$attention.self.query.bias),
      heads(x, w$attention.self.key.weight, w$attention.self.key.bias),
      heads(x, w$attention.self.value.weight, w$attention.self.value.bias), visible
    )$transpose(2, 3)$flatten(3)
    x <- tch_layer_norm(
      x + tch_linear(y, w$attention.output.dense.weight, w$attention.output.dense.bias), width,
      w$attention.output.LayerNorm.weight, w$attention.output.LayerNorm.bias, eps
    )
    y <- tch_gelu(tch_linear(x, w$intermediate.dense.weight, w$intermediate.dense.bias))
    x <- tch_layer_norm(
      x + tch_linear(y, w$output.dense.weight, w$output.dense.bias), width,
      w$output.LayerNorm.weight, w$output.LayerNorm.bias, eps
    )
  }
  total <- tch_sum(x * mask$unsqueeze(3), 2) # scaling to length 1 makes a mean unnecessary
  total / tch_norm(total, dim = 2, keepdim = TRUE)
}

# A function from strings to their embeddings.
sentence_embedder <- function(model = formals(load_bert)$model, batch_size = 32, bits = 32) {
  bert <- load_bert(model, bits)
  longest <- model_json(model, "sentence_bert_config.json")$max_seq_length
  tokenize <- wordpiece_tokenizer(model, longest)
  function(sentences) {
    ids <- tokenize(sentences)
    tch_cat(lapply(unname(split(ids, (seq_along(ids) - 1) %/% batch_size)), function(batch) {
      padded <- do.call(rbind, lapply(batch, `[`, seq_len(max(lengths(batch)))))
      mask <- !is.na(padded)
      bert_embed(bert, tensor(replace(padded, !mask, 1L)), tensor(mask))
    }))
  }
}
