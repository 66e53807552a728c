# What the two tokenizers share. Token ids count from 1, so each is Python's plus one.

as_utf8 <- function(text) {
  if (!is.character(text) || length(text) == 0 || anyNA(text)) {
    stop("The text must be one or more strings, without NA.", call. = FALSE)
  }
  # The C locale has no encoding to convert from, so its bytes are taken as UTF-8.
  is_native_utf8 <- l10n_info()$`UTF-8` || Sys.getlocale("LC_CTYPE") %in% c("C", "POSIX")
  is_converted <- Encoding(text) == "latin1" | !is_native_utf8
  text[is_converted] <- enc2utf8(text[is_converted])
  if (!all(validUTF8(text))) stop("The text is not valid UTF-8.", call. = FALSE)
  `Encoding<-`(text, "UTF-8")
}

# A function that gives the positions of strings in `keys`, or NA. Unlike match(), it hashes once.
position_finder <- function(keys) {
  table <- utils::hashtab(size = 2 * length(keys))
  for (i in seq_along(keys)) utils::sethash(table, keys[i], i)
  function(x) vapply(x, utils::gethash, 0L, h = table, nomatch = NA_integer_, USE.NAMES = FALSE)
}

# The tokens of a tokenizer.json, in the order of their ids.
vocabulary_of <- function(tokenizer) names(sort(unlist(tokenizer$model$vocab)))
