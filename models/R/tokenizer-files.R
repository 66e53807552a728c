# Reads a tokenizer's files into the plain list that the other files work on.

read_tokenizer <- function(model) {
  config <- read_model_json(model, "tokenizer_config.json", required = FALSE)
  named <- read_model_json(model, "special_tokens_map.json", required = FALSE)
  config <- c(Filter(Negate(is.null), config), named)
  spec <- read_model_json(model, "tokenizer.json", required = FALSE) %||%
    read_vocabulary_files(model, config)
  if (!is.list(spec) || length(spec$model$vocab) == 0) {
    refuse("The tokenizer of ", quote_text(model), " has no vocabulary.")
  }
  # Early files do not say which kind they are.
  type <- spec$model$type %||% if (is.null(spec$model$merges)) "WordPiece" else "BPE"
  if (!type %in% c("WordPiece", "BPE")) refuse_step("model", type)
  ids <- unlist(spec$model$vocab) + 1L
  if (!is.integer(ids) || !isTRUE(all(ids >= 1 & ids <= 1e7)) || is.null(names(ids))) {
    refuse("The vocabulary of ", quote_text(model), " must give each token an id below 1e7.")
  }
  tokens <- character()
  tokens[ids] <- names(ids)
  settings <- if (type == "BPE") read_merges(spec, tokens) else read_word_pieces(spec$model, tokens)
  settings$size <- length(tokens)

  # These are the tokens with a role, such as `pad_token`, by the names that templates use.
  roles <- lapply(config[grep("^(?!add_).*_token$", names(config), perl = TRUE)], spell_token)
  roles <- c(Filter(is_string, roles), usual_roles[usual_roles %in% tokens])
  listed <- config[names(config) %in% c("additional_special_tokens", "extra_special_tokens")]
  special <- c(unlist(roles), unlist(lapply(unlist(listed, recursive = FALSE), spell_token)))
  added <- read_added_tokens(spec$added_tokens, special, tokens)
  overrides <- if (!isTRUE(grepl(plain_classes, config[["tokenizer_class"]]))) config
  normalizer <- override_step(spec$normalizer, "BertNormalizer", list(
    lowercase = overrides[["do_lower_case"]], strip_accents = overrides[["strip_accents"]],
    handle_chinese_chars = overrides[["tokenize_chinese_chars"]]
  ))
  is_normalized <- added$normalized & !added$special
  added$content[is_normalized] <- normalize_text(added$content[is_normalized], normalizer)
  tokens[added$id] <- added$content
  find_role <- function(role) if (!is.null(roles[[role]])) find_token(roles[[role]], tokens)
  longest <- config[["model_max_length"]] %||% config[["max_len"]]
  c(read_frame(spec$post_processor), list(
    tokens = tokens, model = settings, added = added, roles = roles[!duplicated(names(roles))],
    normalizer = normalizer,
    pre_tokenizer = override_step(spec$pre_tokenizer, "ByteLevel", overrides["add_prefix_space"]),
    decoder = spec$decoder, chat_template = read_chat_template(model, config),
    max_length = if (is.numeric(longest) && longest < 1e9) longest else Inf,
    keeps_end = identical(config[["truncation_side"]], "left"),
    pad_id = find_role("pad_token"), end_id = find_role("eos_token")
  ))
}

# The tokens that have these roles in a vocabulary that has them, unless the files name others.
usual_roles <- list(
  unk_token = "[UNK]", cls_token = "[CLS]", sep_token = "[SEP]", pad_token = "[PAD]",
  mask_token = "[MASK]", bos_token = "<s>", eos_token = "</s>", pad_token = "<pad>",
  unk_token = "<unk>", mask_token = "<mask>", eos_token = "<|endoftext|>"
)

spell_token <- function(token) if (is.list(token)) token$content else token

find_token <- function(token, tokens) if (token %in% tokens) match(token, tokens)

# Where tokenizer_config.json and tokenizer.json differ, transformers follows the first, except for
# these classes of tokenizer.
plain_classes <- "^(PreTrainedTokenizer|LlamaTokenizer|TokenizersBackend)"

override_step <- function(step, type, settings) {
  if (!identical(step$type, type)) return(step)
  utils::modifyList(step, Filter(Negate(is.null), as.list(settings)))
}

# Older models have only vocab.txt, or vocab.json and merges.txt. This gives the tokenizer.json that
# stands for them.
read_vocabulary_files <- function(model, config) {
  read_lines <- function(path) readLines(path, warn = FALSE, encoding = "UTF-8")
  listed <- model_file(model, "vocab.txt", required = FALSE)
  vocabulary <- if (is.null(listed)) read_model_json(model, "vocab.json", required = FALSE)
  # A model with none of the files gets the error that names the usual one.
  if (is.null(listed) && is.null(vocabulary)) model_file(model, "tokenizer.json")
  kind <- config[["tokenizer_class"]] %||% "Bert"
  if (!grepl("^(Bert|DistilBert|Electra|GPT2|Roberta)(Tokenizer(Fast)?)?$", kind)) {
    refuse_step("class", kind)
  }
  if (is.null(listed)) {
    merges <- read_lines(model_file(model, "merges.txt"))
    spec <- list(
      model = list(type = "BPE", merges = merges[nzchar(merges) & !startsWith(merges, "#version")]),
      pre_tokenizer = list(type = "ByteLevel"), decoder = list(type = "ByteLevel")
    )
    frame <- c("<s>", "</s>")
  } else {
    words <- read_lines(listed)
    vocabulary <- as.list(`names<-`(seq_along(words) - 1L, words))
    spec <- list(
      model = list(type = "WordPiece", unk_token = spell_token(config[["unk_token"]])),
      normalizer = list(type = "BertNormalizer", lowercase = TRUE),
      pre_tokenizer = list(type = "BertPreTokenizer"), decoder = list(type = "WordPiece")
    )
    frame <- c(
      spell_token(config[["cls_token"]]) %||% "[CLS]",
      spell_token(config[["sep_token"]]) %||% "[SEP]"
    )
  }
  spec$model$vocab <- vocabulary
  if (startsWith(kind, "GPT2")) {
    find_end <- function(role) {
      if (!isTRUE(config[[paste0("add_", role)]])) return(list("", integer()))
      token <- spell_token(config[[role]]) %||% "<|endoftext|>"
      list(token, vocabulary[[token]] %||% refuse_step("setting", paste0("add_", role)))
    }
    ends <- lapply(c("bos_token", "eos_token"), find_end)
  } else {
    ends <- if (all(frame %in% names(vocabulary))) Map(list, frame, vocabulary[frame])
  }
  if (!is.null(ends)) {
    spec$post_processor <- list(type = "BertProcessing", cls = ends[[1]], sep = ends[[2]])
  }
  described <- config[["added_tokens_decoder"]]
  extra <- if (is.null(described)) read_model_json(model, "added_tokens.json", required = FALSE)
  spec$added_tokens <- c(
    Map(c, described, id = as.integer(names(described))),
    Map(list, id = extra, content = names(extra), normalized = rep(TRUE, length(extra)))
  )
  spec
}

# A data frame of the tokens that are found in text as they are spelled, longest first. Those named
# in `special` are special, whatever else the files say.
read_added_tokens <- function(entries, special, tokens) {
  read_field <- function(name, otherwise) {
    vapply(entries, function(entry) entry[[name]] %||% otherwise, otherwise, USE.NAMES = FALSE)
  }
  unlisted <- setdiff(intersect(special, tokens), read_field("content", ""))
  entries <- c(entries, Map(list, id = match(unlisted, tokens) - 1L, content = unlisted))
  flags <- c("special", "normalized", "single_word", "lstrip", "rstrip")
  added <- data.frame(
    id = read_field("id", NA_integer_) + 1L, content = read_field("content", ""),
    sapply(flags, read_field, FALSE, simplify = FALSE)
  )
  if (!all(added$id %in% seq_len(length(tokens) + nrow(added)) & nzchar(added$content))) {
    refuse("The tokenizer has an added token that is empty, or has an id past the last one.")
  }
  added$special <- added$special | added$content %in% special
  added[order(-nchar(added$content)), ]
}

# The ids that a post-processor puts before and after a text.
read_frame <- function(step) {
  frame <- list(opening = integer(), closing = integer())
  switch(step$type %||% "ByteLevel",
    ByteLevel = frame,
    BertProcessing = ,
    RobertaProcessing = list(opening = step$cls[[2]] + 1L, closing = step$sep[[2]] + 1L),
    TemplateProcessing = {
      ids <- unlist(lapply(step$single, function(part) {
        if (is.null(part$SpecialToken)) NA else step$special_tokens[[part$SpecialToken$id]]$ids
      })) + 1L
      if (sum(is.na(ids)) != 1) refuse_step("post-processor", "that does not hold the text once")
      text <- which(is.na(ids))
      list(opening = ids[seq_len(text - 1)], closing = ids[-seq_len(text)])
    },
    Sequence = Reduce(function(inner, outer) {
      list(opening = c(outer$opening, inner$opening), closing = c(inner$closing, outer$closing))
    }, lapply(step$processors, read_frame), frame),
    refuse_step("post-processor", step$type)
  )
}

read_chat_template <- function(model, config) {
  template <- config[["chat_template"]]
  if (is.list(template)) {
    template <- Find(function(one) identical(one$name, "default"), template)$template
  }
  path <- model_file(model, "chat_template.jinja", required = FALSE)
  if (is.null(path)) return(template)
  paste(readLines(path, warn = FALSE, encoding = "UTF-8"), collapse = "\n")
}
