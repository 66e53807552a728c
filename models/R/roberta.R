# RoBERTa is BERT with another head, and with positions that start after the id of its padding.

roberta_body <- function(settings, weights) {
  body <- bert_body(settings, weights)
  body$pad_id <- as.integer(settings$pad_token_id) + 1L
  body$longest <- body$longest - body$pad_id
  body
}

roberta_classifier <- function(settings, weights, count) {
  width <- settings$hidden_size
  nn_sequential(
    classifier_dropout(settings), take_linear(weights, "classifier.dense", width, width), nn_tanh(),
    classifier_dropout(settings), take_linear(weights, "classifier.out_proj", width, count)
  )
}

roberta_architecture <- function() {
  utils::modifyList(bert_architecture(), list(
    class = "Roberta", prefix = "roberta.", defaults = list(vocab_size = 50265, pad_token_id = 1),
    body = roberta_body, classifier = roberta_classifier
  ))
}
