# SmolLM2's tokenizer: byte-level byte-pair encoding (BPE), and its chat template.

# The vocabulary spells byte b as element b + 1 of this: itself if visible, else a letter past 255.
byte_letters <- local({
  codes <- 0:255
  is_invisible <- !codes %in% c(33:126, 161:172, 174:255)
  codes[is_invisible] <- 255 + seq_len(sum(is_invisible))
  intToUtf8(codes, multiple = TRUE)
})

# Functions from a string to ids, from ids to a string, and from a question to the ids of a prompt.
# Text that spells a special token is encoded as ordinary text.
bpe_tokenizer <- function(model) {
  tokenizer <- model_json(model, "tokenizer.json")
  steps <- vapply(tokenizer$pre_tokenizer$pretokenizers, `[[`, "", "type")
  template <- toString(model_json(model, "tokenizer_config.json")$chat_template)
  system <- stringi::stri_match_first_regex(template, "<\\|im_start\\|>(system\n[^<{]*)<")[2]
  if (!identical(steps, c("Digits", "ByteLevel")) || is.na(system)) {
    stop("\"", model, "\" lacks the tokenizer or chat template of SmolLM2-Instruct.", call. = FALSE)
  }
  vocabulary <- vocabulary_of(tokenizer)
  id_of <- position_finder(vocabulary)
  rank_of <- position_finder(vapply(tokenizer$model$merges, paste, "", collapse = " "))
  rm(tokenizer)

  encode <- function(text) {
    as.integer(unlist(lapply(bpe_words(as_utf8(text)), function(word) {
      symbols <- byte_letters[as.integer(charToRaw(word)) + 1]
      # The vocabulary lacks a few rare bytes, which Python drops too.
      id_of(merge_pairs(symbols[!is.na(id_of(symbols))], rank_of))
    })))
  }
  decode <- function(ids) {
    bytes <- match(unlist(strsplit(vocabulary[ids], "")), byte_letters) - 1
    # An answer that is cut off can end inside a character.
    iconv(rawToChar(as.raw(bytes[bytes > 0])), "UTF-8", "UTF-8", sub = "\ufffd")
  }
  chat <- function(question) {
    start <- id_of("<|im_start|>")
    turn <- function(text) c(start, encode(text), id_of("<|im_end|>"), encode("\n"))
    c(turn(system), turn(paste0("user\n", as_utf8(question))), start, encode("assistant\n"))
  }
  list(encode = encode, decode = decode, chat = chat)
}

# Each digit stands alone, and what lies between digits is split as GPT-2 splits text.
bpe_words <- function(text) {
  # stringi would drop a byte order mark from the start of each piece.
  extract <- function(x, pattern) unlist(regmatches(x, gregexpr(pattern, x, perl = TRUE)))
  pattern <- "'(s|t|re|ve|m|ll|d)| ?\\p{L}+|\\p{N}| ?[^SPACE\\p{L}]+|[SPACE]+(?![^SPACE])|[SPACE]+"
  spaces <- "\\t-\\r\\x85\\p{Z}"
  extract(extract(text, "\\p{N}|\\P{N}+"), gsub("SPACE", spaces, pattern, fixed = TRUE))
}

# Joins the neighbours of lowest rank until no pair has a rank.
merge_pairs <- function(symbols, rank_of) {
  while (length(symbols) > 1) {
    best <- which.min(rank_of(paste(symbols[-length(symbols)], symbols[-1])))
    if (length(best) == 0) break
    symbols[best] <- paste0(symbols[best], symbols[best + 1])
    symbols <- symbols[-(best + 1)]
  }
  symbols
}
