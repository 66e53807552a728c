# The ids of a conversation in a model's chat format.

encode_chat <- function(tokenizer, messages) {
  if (is.null(tokenizer$chat_template)) refuse("This model has no chat format.")
  if (!is.data.frame(messages) || nrow(messages) == 0 ||
    !all(c("role", "content") %in% names(messages))) {
    refuse("`messages` must be a data frame of `role` and `content`, with at least one row.")
  }
  role <- as_utf8(messages$role, "role")
  content <- as_utf8(messages$content, "content")
  if (!all(role %in% c("system", "user", "assistant"))) {
    refuse("Each `role` must be \"system\", \"user\" or \"assistant\".")
  }
  if (anyNA(content)) return(NA_integer_)

  # The template's special tokens become ids, and those in the content must not. So the latter get
  # a mark in front, which is a private character that occurs nowhere else.
  special <- tokenizer$added[tokenizer$added$special, ]
  used <- utf8ToInt(paste(c(content, tokenizer$chat_template), collapse = ""))
  mark <- intToUtf8(setdiff(0xF0000 + 0:sum(used >= 0xF0000), used)[1])
  if (nrow(special) > 0) {
    spellings <- paste(escape_regex(special$content), collapse = "|")
    content <- replace_matches(content, paste0("(?=", spellings, ")"), mark)
  }
  text <- fill_template(tokenizer$chat_template, c(tokenizer$roles, list(
    messages = unname(Map(list, role = role, content = content)), add_generation_prompt = TRUE,
    tools = NULL, documents = NULL
  )))
  pieces <- find_added_tokens(make_pieces(text), special, unless_after = mark)
  pieces$text <- gsub(mark, "", pieces$text, fixed = TRUE)
  encode_pieces(tokenizer, pieces)$id
}
