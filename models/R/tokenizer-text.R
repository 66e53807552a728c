# The steps before a tokenizer's model: normalising text, and splitting it into words.
#
# They work on *pieces* of all strings at once: a list of `text`, the `owner` that it is part of,
# and its `id` if it is a token already. stringi drops a byte order mark from the start of a string
# in most of its functions, so only those that keep it are given a user's text as it is.

make_pieces <- function(text) {
  list(text = unname(text), owner = seq_along(text), id = rep(NA_integer_, length(text)))
}

take_pieces <- function(pieces, which) lapply(pieces, `[`, which)

# Hugging Face's normalisers class characters by the tables of Unicode 8, so later ones are letters.
# The characters that are listed singly have changed their class since.
known_in_unicode_8 <- function(classes) paste0("[[", classes, "]&&\\p{Age=8.0}]")

chinese_characters <- paste0(
  "[\\u3400-\\u4DBF\\u4E00-\\u9FFF\\uF900-\\uFAFF\\x{20000}-\\x{2A6DF}\\x{2A700}-\\x{2B81F}",
  "\\x{2B920}-\\x{2CEAF}\\x{2F800}-\\x{2FA1F}]"
)

punctuation <- paste0("[$+<=>\\^`|~\\u166D\\x{111C9}", known_in_unicode_8("\\p{P}"), "]")

accents <- known_in_unicode_8("[\\p{Mn}\\u1734]--[\\u1885\\u1886\\uA9BD\\x{111C9}]")

replace_matches <- function(text, pattern, by) stringi::stri_replace_all_regex(text, pattern, by)

# A regular expression that matches `text` and nothing else.
escape_regex <- function(text) replace_matches(text, "[\\p{ASCII}--[\\w]]", "\\\\$0")

read_pattern <- function(pattern) pattern$Regex %||% escape_regex(pattern$String)

normalize_text <- function(text, step) {
  if (is.null(step)) return(text)
  switch(step$type,
    Sequence = Reduce(normalize_text, step$normalizers, text),
    BertNormalizer = normalize_for_bert(text, step),
    NFC = stringi::stri_trans_nfc(text),
    NFD = stringi::stri_trans_nfd(text),
    NFKC = stringi::stri_trans_nfkc(text),
    NFKD = stringi::stri_trans_nfkd(text),
    Lowercase = lower_letters(text),
    StripAccents = replace_matches(text, "[\\p{M}&&\\p{Age=9.0}]", ""),
    Strip = {
      if (isTRUE(step$strip_left)) text <- replace_matches(text, "\\A\\s+", "")
      if (isTRUE(step$strip_right)) replace_matches(text, "(?<!\\s)\\s+\\z", "") else text
    },
    Replace = replace_matches(text, read_pattern(step$pattern), escape_regex(step$content)),
    refuse_step("normaliser", step$type)
  )
}

normalize_for_bert <- function(text, step) {
  if (!isFALSE(step$clean_text)) {
    controls <- paste0("[", known_in_unicode_8("\\p{Cc}\\p{Cf}\\p{Co}\\uFFFD"), "--[\\t\\n\\r]]")
    text <- replace_matches(replace_matches(text, controls, ""), "[\\s--[\\ ]]", " ")
  }
  if (!isFALSE(step$handle_chinese_chars)) text <- replace_matches(text, chinese_characters, " $0 ")
  if (step$strip_accents %||% isTRUE(step$lowercase)) {
    text <- replace_matches(stringi::stri_trans_nfd(text), accents, "")
  }
  if (isTRUE(step$lowercase)) lower_letters(text) else text
}

# Each letter is lowered alone, so a capital sigma never takes the form that ends a word.
lower_letters <- function(text) {
  guarded <- paste0(" ", replace_matches(text, "\u03a3", "\u03c3"), recycle0 = TRUE)
  stringi::stri_sub(stringi::stri_trans_tolower(guarded, "en"), 2)
}

split_words <- function(pieces, step) {
  if (is.null(step)) return(pieces)
  switch(step$type,
    Sequence = Reduce(split_words, step$pretokenizers, pieces),
    BertPreTokenizer = {
      split_pieces(pieces, paste0(punctuation, "|[^\\s", punctuation, "]+"), keep = "matches")
    },
    Whitespace = split_pieces(pieces, "\\w+|[^\\w\\s]+", keep = "matches"),
    WhitespaceSplit = split_pieces(pieces, "\\s+", keep = "gaps"),
    Digits = split_pieces(pieces, if (isTRUE(step$individual_digits)) "\\p{N}" else "\\p{N}+"),
    Punctuation = split_as_told(pieces, punctuation, step),
    Split = split_as_told(pieces, read_pattern(step$pattern), step),
    ByteLevel = {
      if (isTRUE(step$add_prefix_space)) pieces$text <- sub("^ ?", " ", pieces$text, perl = TRUE)
      pattern <- "'(?:s|t|re|ve|m|ll|d)| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
      if (isFALSE(step$use_regex)) pieces else split_pieces(pieces, pattern)
    },
    refuse_step("pre-tokenizer", step$type)
  )
}

split_as_told <- function(pieces, pattern, step) {
  switch(step$behavior %||% "Isolated",
    Isolated = split_pieces(pieces, pattern),
    Contiguous = split_pieces(pieces, paste0("(?:", pattern, ")+")),
    Removed = split_pieces(pieces, pattern, if (isTRUE(step$invert)) "matches" else "gaps"),
    refuse_step("way to split", step$behavior)
  )
}

# Cuts the pieces that are no tokens yet at both ends of each match. It keeps the matches, the gaps
# between them, or both. `identify` gives the ids of matches that are tokens.
split_pieces <- function(pieces, pattern, keep = "both", identify = NULL) {
  is_open <- is.na(pieces$id)
  if (!any(is_open)) return(pieces)
  # Positions count through all pieces in a row, after a space that guards a byte order mark.
  sizes <- nchar(pieces$text)
  starts <- cumsum(sizes) - sizes + 2L
  found <- stringi::stri_locate_all_regex(pieces$text[is_open], pattern, omit_no_match = TRUE)
  spans <- do.call(rbind, found) + rep(starts[is_open] - 1L, lengths(found) / 2)
  spans <- spans[spans[, 2] >= spans[, 1], , drop = FALSE]
  end <- sum(sizes) + 2L
  is_cut <- is_match <- logical(end)
  is_cut[c(starts, end, spans[, 1], spans[, 2] + 1L)] <- TRUE
  is_match[spans[, 1]] <- TRUE
  cuts <- which(is_cut)
  from <- cuts[-length(cuts)]
  source <- findInterval(from, starts)
  is_kept <- keep == "both" | !is_open[source] | is_match[from] == (keep == "matches")

  result <- take_pieces(pieces[c("owner", "id")], source[is_kept])
  joined <- paste(c(" ", pieces$text), collapse = "")
  result$text <- stringi::stri_sub(joined, from[is_kept], cuts[-1][is_kept] - 1L)
  if (!is.null(identify)) {
    is_token <- is_match[from[is_kept]]
    result$id[is_token] <- identify(result$text[is_token])
  }
  result
}

# Splits off the `added` tokens, which are rows from read_added_tokens(). One that directly follows
# the character `unless_after` stays text.
find_added_tokens <- function(pieces, added, unless_after = NULL) {
  if (nrow(added) == 0) return(pieces)
  only_if <- function(flags, pattern) ifelse(flags, pattern, "")
  patterns <- paste0(
    only_if(added$lstrip, "\\s*"), only_if(added$single_word, "(?<!\\w)"),
    if (!is.null(unless_after)) paste0("(?<!", unless_after, ")"), escape_regex(added$content),
    only_if(added$single_word, "(?!\\w)"), only_if(added$rstrip, "\\s*")
  )
  strip <- function(text) trimws(text, whitespace = "[\\h\\v]")
  split_pieces(pieces, paste(patterns, collapse = "|"), identify = function(text) {
    row <- match(text, added$content)
    added$id[ifelse(is.na(row), match(strip(text), strip(added$content)), row)]
  })
}
