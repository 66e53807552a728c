# Fills in a chat template, which is written in Jinja. Only the part of that language that such
# templates use is known, and anything else is an error. A template is never given to R's parser or
# evaluator: it can name its own variables and the entries of the tables in chat-expression.R alone.

fill_template <- function(template, variables) {
  reader <- make_reader(split_template(template))
  body <- parse_template_body(reader)
  if (nzchar(reader$peek())) refuse_template(reader$peek())
  paste(body(list2env(variables, parent = emptyenv())), collapse = "")
}

refuse_template <- function(what) {
  refuse("The model's chat template uses ", quote_text(what), ", which is not implemented.")
}

jinja_string <- "'(?:[^'\\\\]|\\\\.)*+'|\"(?:[^\"\\\\]|\\\\.)*+\""

# The template as one vector of tokens. Plain text is the token "{text" and the one after it.
split_template <- function(template) {
  inside <- paste0("(?:", jinja_string, "|[^'\"])*?")
  tag <- paste0("(?s)\\{#.*?#\\}|\\{\\{", inside, "\\}\\}|\\{%", inside, "%\\}")
  template <- replace_matches(replace_matches(template, "\\r\\n?", "\n"), "\\n\\z", "")
  tags <- stringi::stri_extract_all_regex(template, tag, omit_no_match = TRUE)[[1]]
  texts <- stringi::stri_split_regex(template, tag)[[1]]
  if (any(grepl("\\{[{%#]", texts))) refuse_template("a tag that is not closed")

  # A minus sign strips the space on its side. Otherwise a statement takes its own indentation and
  # line break with it, as transformers has it, unless it has a plus sign.
  trim_where <- function(where, pattern) {
    texts[where] <<- replace_matches(texts[where], pattern, "")
  }
  is_indented <- c(grepl("^\\{[%#][^+]", tags), FALSE)
  trim_where(is_indented, "(?<=\\n)[ \\t]+\\z")
  trim_where(is_indented & seq_along(texts) == 1, "\\A[ \\t]+\\z")
  trim_where(c(FALSE, grepl("[^+][%#]\\}$", tags)), "\\A\\n")
  trim_where(c(grepl("^..-", tags), FALSE), "\\s+\\z")
  trim_where(c(FALSE, grepl("-..$", tags)), "\\A\\s+")

  words <- stringi::stri_extract_all_regex(
    replace_matches(tags, "\\A..[-+]?|[-+]?..\\z", ""),
    paste0("(?s)", jinja_string, "|\\w+|[=!<>]=|//|\\*\\*|\\S"),
    omit_no_match = TRUE
  )
  unlist(Map(function(text, tag, words) {
    opening <- if (startsWith(tag, "{{")) "{{"
    c(if (nzchar(text)) c("{text", text), if (grepl("^\\{[{%]", tag)) c(opening, words, "}}"))
  }, texts, c(tags, ""), c(words, "")), use.names = FALSE)
}

make_reader <- function(tokens) {
  position <- 1
  count <- length(tokens)
  peek <- function(ahead = 0) if (position + ahead > count) "" else tokens[position + ahead]
  take <- function() {
    if (position > count) refuse_template("a block that is not closed")
    position <<- position + 1
    tokens[position - 1]
  }
  accept <- function(token) peek() == token && nzchar(take())
  expect <- function(...) for (token in c(...)) if (!accept(token)) refuse_template(take())
  list(peek = peek, take = take, accept = accept, expect = expect)
}

# Each parser returns a function of the environment that holds the template's variables. Those of
# statements give text.
parse_template_body <- function(reader) {
  parts <- list()
  while (!reader$peek() %in% c("", "elif", "else", "endif", "endfor")) {
    parts <- c(parts, parse_statement(reader))
  }
  function(scope) unlist(lapply(parts, function(part) part(scope)))
}

parse_statement <- function(reader) {
  keyword <- reader$take()
  switch(keyword,
    `{text` = make_constant(reader$take()),
    `{{` = {
      value <- parse_to_tag_end(reader)
      function(scope) format_value(value(scope))
    },
    `if` = parse_if(reader),
    `for` = parse_for(reader),
    set = {
      name <- reader$take()
      reader$expect("=")
      value <- parse_to_tag_end(reader)
      function(scope) {
        assign(name, value(scope), scope)
        NULL
      }
    },
    # These two mark the assistant's words for training.
    generation = ,
    endgeneration = reader$expect("}}"),
    refuse_template(keyword)
  )
}

parse_to_tag_end <- function(reader) {
  value <- parse_expression(reader)
  reader$expect("}}")
  value
}

parse_if <- function(reader) {
  condition <- parse_to_tag_end(reader)
  yes <- parse_template_body(reader)
  if (reader$accept("elif")) return(make_choice(condition, yes, parse_if(reader)))
  if (reader$accept("else")) reader$expect("}}")
  no <- parse_template_body(reader)
  reader$expect("endif", "}}")
  make_choice(condition, yes, no)
}

parse_for <- function(reader) {
  names <- reader$take()
  while (reader$accept(",")) names <- c(names, reader$take())
  reader$expect("in")
  sequence <- parse_expression(reader, conditional = FALSE)
  reader$expect("}}")
  body <- parse_template_body(reader)
  reader$expect("endfor", "}}")
  function(scope) {
    items <- sequence(scope)
    if (is_undefined(items)) return(NULL)
    if (!is_sequence(items) || length(names) > 1) refuse_template("a loop over other than a list")
    count <- length(items)
    unlist(lapply(seq_len(count), function(i) {
      loop <- list(
        index = i, index0 = i - 1, revindex = count - i + 1, revindex0 = count - i,
        first = i == 1, last = i == count, length = count
      )
      if (i > 1) loop$previtem <- items[[i - 1]]
      if (i < count) loop$nextitem <- items[[i + 1]]
      body(list2env(`names<-`(list(items[[i]], loop), c(names, "loop")), parent = scope))
    }))
  }
}
