# WordPiece, the model of BERT's tokenizer.

read_word_pieces <- function(model, tokens) {
  unknown <- model$unk_token %||% "[UNK]"
  list(
    type = "WordPiece", prefix = model$continuing_subword_prefix %||% "##",
    longest_word = model$max_input_chars_per_word %||% 100,
    longest_token = max(nchar(tokens), na.rm = TRUE),
    unknown = find_token(unknown, tokens) %||%
      refuse("The vocabulary lacks its token for unknown words, ", quote_text(unknown), ".")
  )
}

# Takes the longest known piece from the front of each word, until the word is used up. A word that
# cannot be used up is one unknown token. Returns the ids in order, and the word of each.
encode_by_word_pieces <- function(words, model, tokens) {
  tokens <- tokens[seq_len(model$size)]
  sizes <- nchar(words)
  is_unknown <- sizes > model$longest_word
  id <- match(words, tokens)
  word <- which(!is.na(id))
  active <- which(is.na(id) & !is_unknown)
  id <- id[word]
  done <- integer(length(words))
  prefix <- ""
  while (length(active) > 0) {
    counts <- pmin(sizes[active] - done[active], model$longest_token)
    tried <- rep(active, counts)
    ends <- done[tried] + sequence(counts)
    found <- match(paste0(prefix, substring(words[tried], done[tried] + 1L, ends)), tokens)
    hits <- which(!is.na(found))
    hits <- hits[!duplicated(tried[hits], fromLast = TRUE)]
    is_unknown[setdiff(active, tried[hits])] <- TRUE
    active <- tried[hits]
    word <- c(word, active)
    id <- c(id, found[hits])
    done[active] <- ends[hits]
    active <- active[done[active] < sizes[active]]
    prefix <- model$prefix
  }
  id <- c(id[!is_unknown[word]], rep(model$unknown, sum(is_unknown)))
  word <- c(word[!is_unknown[word]], which(is_unknown))
  list(id = id[order(word)], word = sort(word))
}

join_word_pieces <- function(tokens, decoder) {
  joint <- paste0(" ", decoder$prefix %||% "##")
  text <- gsub(joint, "", paste(tokens, collapse = " "), fixed = TRUE)
  if (isFALSE(decoder$cleanup)) text else replace_matches(text, " (?=[.?!,]|n't|'(m|s|ve|re))", "")
}
