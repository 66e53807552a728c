# The WordPiece tokenizer of an uncased BERT.

# A function from strings to a list of their ids, each between [CLS] and [SEP] and cut to `longest`.
wordpiece_tokenizer <- function(model, longest) {
  tokenizer <- model_json(model, "tokenizer.json")
  if (!identical(tokenizer$model$type, "WordPiece") || !isTRUE(tokenizer$normalizer$lowercase)) {
    stop("\"", model, "\" has no uncased WordPiece tokenizer.", call. = FALSE)
  }
  id_of <- position_finder(vocabulary_of(tokenizer))
  function(texts) {
    lapply(bert_words(as_utf8(texts)), function(words) {
      ids <- lapply(utils::head(words, longest), word_pieces, id_of, tokenizer$model)
      c(id_of("[CLS]"), utils::head(unlist(ids), longest - 2), id_of("[SEP]"))
    })
  }
}

# Words in lower case without accents. A punctuation mark or a Chinese character is a word.
bert_words <- function(texts) {
  replace <- stringi::stri_replace_all_regex
  chinese <- paste0(
    "[\\u3400-\\u4DBF\\u4E00-\\u9FFF\\uF900-\\uFAFF\\x{20000}-\\x{2A6DF}\\x{2A700}-\\x{2B81F}",
    "\\x{2B920}-\\x{2CEAF}\\x{2F800}-\\x{2FA1F}]"
  )
  texts <- replace(texts, "[[\\p{Cc}\\p{Cf}\\p{Co}\\uFFFD]--[\\t\\n\\r]]", "")
  texts <- replace(stringi::stri_trans_nfd(replace(texts, chinese, " $0 ")), "\\p{Mn}", "")
  # BERT lowers each letter alone, so a capital sigma never takes the form that ends a word.
  texts <- stringi::stri_trans_tolower(replace(texts, "\u03a3", "\u03c3"), "en")
  marks <- "\\p{P}$+<=>\\^`|~"
  pattern <- sprintf("[%s]|[^\\p{White_Space}%s]+", marks, marks)
  stringi::stri_extract_all_regex(texts, pattern, omit_no_match = TRUE)
}

# Takes the longest known piece from the front until the word is used up.
word_pieces <- function(word, id_of, settings) {
  if (nchar(word) > settings$max_input_chars_per_word) return(id_of(settings$unk_token))
  ids <- integer()
  while (nzchar(word)) {
    prefix <- if (length(ids) > 0) settings$continuing_subword_prefix
    found <- id_of(paste0(prefix, substring(word, 1, seq_len(nchar(word)))))
    if (all(is.na(found))) return(id_of(settings$unk_token))
    end <- max(which(!is.na(found)))
    ids <- c(ids, found[end])
    word <- substring(word, end + 1)
  }
  ids
}
