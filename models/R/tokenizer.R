#' Turn text into token ids and back
#'
#' `load_tokenizer()` reads a model's WordPiece or byte-level BPE tokenizer. Its ids are those of
#' Hugging Face's tokenizers plus one, since R counts from 1. Any other kind of tokenizer, or a step
#' that is not implemented, is an error that names it.
#'
#' Text that spells a special token, such as `"[SEP]"` or `"<|im_end|>"`, stays text. So a user's
#' words cannot end their turn in a chat. Characters that joined Unicode after 2016, such as those
#' of newly encoded scripts, can be split or normalised differently than in Python.
#'
#' @param model A name on the hub (see [model_cache]), a folder, or a loaded model.
#' @return A tokenizer, which has these members:
#'
#' | Member | Gives |
#' |---|---|
#' | `$encode(x, special = TRUE)` | a list with the ids of each string, however long, or `NA` |
#' | `$truncate(ids, length)` | the start of one string's ids, with the closing special tokens |
#' | `$decode(ids)` | the text of ids, or of each row or list element, without special tokens |
#' | `$encode_chat(messages)` | the ids of a conversation, up to the start of the next answer |
#' | `$has_chat` | whether the model has a chat format |
#' | `$max_length` | the most tokens that the model takes, or `Inf` if its tokenizer does not say |
#' | `$pad_id`, `$end_id` | the ids that pad a batch and end a text, or `NULL` |
#'
#' With `special`, the ids come between those that the model expects around a text. `messages` is a
#' data frame of `role` (`"system"`, `"user"` or `"assistant"`) and `content`. `$truncate()` keeps
#' the end instead if the model's files say so.
#' @export
#' @examples
#' folder <- tempfile()
#' dir.create(folder)
#' writeLines(c("[UNK]", "[CLS]", "[SEP]", "the", "cat", "##s"), file.path(folder, "vocab.txt"))
#' tokenizer <- load_tokenizer(folder)
#' ids <- tokenizer$encode(c("The cats", NA))
#' ids
#' tokenizer$decode(ids)
#' unlink(folder, recursive = TRUE)
load_tokenizer <- function(model) {
  if (is_model(model)) return(find_note(model, "tokenizer"))
  if (inherits(model, "ctensor_tokenizer")) return(model)
  tokenizer <- read_tokenizer(model)
  # A trial names any step that is not implemented now, and not at the first use.
  encode_texts(tokenizer, "a", special = TRUE)
  decode_ids(tokenizer, integer())
  structure(tokenizer, class = "ctensor_tokenizer")
}

# A tokenizer holds only data, so one that was saved runs the code of the installed package.
#' @export
`$.ctensor_tokenizer` <- function(x, name) {
  tokenizer <- unclass(x)
  switch(name,
    encode = function(x, special = TRUE) encode_texts(tokenizer, x, special),
    truncate = function(ids, length) truncate_ids(tokenizer, ids, length),
    decode = function(ids) decode_ids(tokenizer, ids),
    encode_chat = function(messages) encode_chat(tokenizer, messages),
    has_chat = !is.null(tokenizer[["chat_template"]]),
    max_length = , pad_id = , end_id = tokenizer[[name]],
    refuse("A tokenizer has no `$", name, "`. See ?load_tokenizer for its members.")
  )
}

#' @rawNamespace S3method(utils::.DollarNames, ctensor_tokenizer)
.DollarNames.ctensor_tokenizer <- function(x, pattern = "") { # nolint: object_name_linter.
  functions <- c("encode", "truncate", "decode", "encode_chat")
  grep(pattern, c(functions, "has_chat", "max_length", "pad_id", "end_id"), value = TRUE)
}

#' @export
print.ctensor_tokenizer <- function(x, ...) {
  cat(
    "<", x[["model"]]$type, " tokenizer of ", format(length(x[["tokens"]]), big.mark = ","),
    " tokens", if (x$has_chat) ", with a chat format", ">\n",
    sep = ""
  )
  invisible(x)
}

# The user's text as a character vector in UTF-8, with its names and NAs.
as_utf8 <- function(x, argument = "x") {
  if (is.factor(x) || is.logical(x) && all(is.na(x))) x <- `names<-`(as.character(x), names(x))
  if (!is.character(x)) refuse("`", argument, "` must be text, not ", class(x)[1], ".")
  x <- c(unclass(x))
  # The C locale has no encoding to convert from, so its bytes are taken as UTF-8.
  is_native_utf8 <- l10n_info()$`UTF-8` || Sys.getlocale("LC_CTYPE") %in% c("C", "POSIX")
  is_converted <- Encoding(x) == "latin1" | !is_native_utf8
  x[is_converted] <- enc2utf8(x[is_converted])
  if (!all(validUTF8(x))) {
    refuse(
      "String ", which(!validUTF8(x))[1], " of `", argument, "` is not valid UTF-8. ",
      "Convert it from its encoding with iconv()."
    )
  }
  if (length(x) > 0) Encoding(x) <- "UTF-8"
  x
}

encode_texts <- function(tokenizer, x, special) {
  x <- as_utf8(x)
  if (!isTRUE(special) && !isFALSE(special)) refuse("`special` must be TRUE or FALSE.")
  ids <- rep(list(NA_integer_), length(x))
  present <- which(!is.na(x))
  # The work takes many times the memory of its text, so it is done a megabyte at a time.
  for (group in split(present, cumsum(as.double(nchar(x[present], "bytes"))) %/% 1e6)) {
    found <- encode_pieces(tokenizer, make_pieces(x[group]))
    owners <- structure(found$owner, levels = as.character(seq_along(group)), class = "factor")
    ids[group] <- split(found$id, owners)
  }
  if (special) {
    ids[present] <- lapply(ids[present], function(id) c(tokenizer$opening, id, tokenizer$closing))
  }
  `names<-`(ids, names(x))
}

# Takes pieces of text through all the steps. Returns the ids in order, and the owner of each.
encode_pieces <- function(tokenizer, pieces) {
  added <- tokenizer$added[!tokenizer$added$special, ]
  pieces <- find_added_tokens(pieces, added[!added$normalized, ])
  pieces$text <- normalize_text(pieces$text, tokenizer$normalizer)
  pieces <- find_added_tokens(pieces, added[added$normalized, ])
  pieces <- split_words(take_pieces(pieces, nzchar(pieces$text)), tokenizer$pre_tokenizer)

  is_word <- is.na(pieces$id)
  words <- unique(pieces$text[is_word])
  encode_words <- if (tokenizer$model$type == "BPE") encode_by_merges else encode_by_word_pieces
  found <- encode_words(words, tokenizer$model, tokenizer$tokens)
  # The ids of the words are followed by those of the added tokens, and each piece takes its run.
  counts <- c(tabulate(found$word, length(words)), rep(1L, sum(!is_word)))
  run <- match(pieces$text, words)
  run[!is_word] <- length(words) + seq_len(sum(!is_word))
  positions <- sequence(counts[run], from = (cumsum(counts) - counts + 1L)[run])
  list(id = c(found$id, pieces$id[!is_word])[positions], owner = rep(pieces$owner, counts[run]))
}

truncate_ids <- function(tokenizer, ids, length) {
  closing <- tokenizer$closing
  least <- base::length(c(tokenizer$opening, closing))
  if (!is.numeric(ids)) refuse("`ids` must be the ids of one string, not ", class(ids)[1], ".")
  if (!is.numeric(length) || !isTRUE(length >= max(least, 1))) {
    refuse("`length` must be one number of at least ", max(least, 1), ".")
  }
  if (base::length(ids) <= length) return(ids)
  if (isTRUE(tokenizer$keeps_end)) return(keep_last_ids(ids, length, tokenizer$opening))
  if (any(utils::tail(ids, base::length(closing)) != closing)) closing <- NULL
  c(ids[seq_len(length - base::length(closing))], closing)
}

# The last ids, after the special tokens that open the text. There are `count` in all.
keep_last_ids <- function(ids, count, opening) {
  if (length(ids) <= count) return(ids)
  if (count <= length(opening) || any(ids[seq_along(opening)] != opening)) opening <- NULL
  c(opening, utils::tail(ids, floor(count) - length(opening)))
}

decode_ids <- function(tokenizer, ids) {
  if (is.list(ids)) return(vapply(ids, decode_ids, "", tokenizer = tokenizer))
  if (inherits(ids, "ctensor")) ids <- as.array(ids)
  if (is.matrix(ids)) return(decode_ids(tokenizer, asplit(ids, 1)))
  if (length(ids) == 1 && is.na(ids)) return(NA_character_)
  if (!is.numeric(ids) || !isTRUE(all(ids >= 1 & ids == round(ids)))) {
    refuse("`ids` must be whole numbers that count from 1.")
  }
  # A model may have more outputs than its tokenizer has tokens, and those stand for no text.
  tokens <- tokenizer$tokens[ids[!ids %in% tokenizer$added$id[tokenizer$added$special]]]
  tokens <- tokens[!is.na(tokens)]
  switch(tokenizer$decoder$type %||% "none",
    none = paste(tokens, collapse = " "),
    WordPiece = join_word_pieces(tokens, tokenizer$decoder),
    ByteLevel = join_byte_letters(tokens),
    refuse_step("decoder", tokenizer$decoder$type)
  )
}

refuse_step <- function(kind, name) {
  refuse(
    "The tokenizer's ", kind, " ", quote_text(name), " is not implemented. ",
    "WordPiece and byte-level BPE tokenizers are."
  )
}
