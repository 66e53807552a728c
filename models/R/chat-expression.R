# The expressions of a chat template. A value is one string, number or logical, NULL for none, a
# list with or without names, or `undefined`.

undefined <- structure(NA, class = "undefined")
is_undefined <- function(x) inherits(x, "undefined")
is_sequence <- function(x) is.list(x) && is.null(names(x))
is_truthy <- function(x) {
  if (is.list(x)) length(x) > 0 else if (is.character(x)) nzchar(x) else isTRUE(x != 0)
}

format_value <- function(x) {
  if (is.list(x)) refuse_template("a list as text")
  if (is_undefined(x)) return("")
  if (is.null(x)) "None" else if (is.logical(x)) c("False", "True")[x + 1] else paste(x)
}

# Python never finds a string equal to a number.
are_equal <- function(a, b) {
  is_number <- function(x) is.numeric(x) || is.logical(x) && !is_undefined(x)
  if (is_number(a) && is_number(b)) a == b else identical(a, b)
}

is_among <- function(a, b) {
  if (is.character(b)) return(grepl(a, b, fixed = TRUE))
  is.list(b) && any(vapply(names(b) %||% b, are_equal, NA, a))
}

on_numbers <- function(operator) {
  function(a, b) {
    if (!is.numeric(a) || !is.numeric(b)) refuse_template("arithmetic on other than numbers")
    operator(a, b)
  }
}

add_values <- function(a, b) {
  if (is.character(a) && is.character(b)) return(paste0(a, b))
  if (is_sequence(a) && is_sequence(b)) c(a, b) else on_numbers(`+`)(a, b)
}

# The operators that take two values, from the loosest to the tightest.
template_operators <- list(
  list(or = function(a, b) if (is_truthy(a)) a else b),
  list(and = function(a, b) if (is_truthy(a)) b else a),
  list(
    `==` = are_equal, `!=` = Negate(are_equal), `in` = is_among, not = Negate(is_among),
    `<` = on_numbers(`<`), `>` = on_numbers(`>`), `<=` = on_numbers(`<=`), `>=` = on_numbers(`>=`)
  ),
  list(`+` = add_values, `-` = on_numbers(`-`)),
  list(`~` = function(a, b) paste0(format_value(a), format_value(b))),
  list(`%` = on_numbers(`%%`), `*` = on_numbers(`*`), `//` = on_numbers(`%/%`))
)

strip_space <- function(x, side = "both") trimws(format_value(x), side, "[\\h\\v\\x1c-\\x1f]")

template_tests <- list(
  defined = Negate(is_undefined), undefined = is_undefined, none = is.null, string = is.character,
  mapping = function(x) !is.null(names(x)), true = isTRUE, false = isFALSE,
  iterable = function(x) is.list(x) || is.character(x) || is_undefined(x)
)

# Filters and methods take their subject first, so they share a table with the functions.
template_functions <- list(
  trim = function(x) strip_space(x), strip = function(x) strip_space(x),
  lstrip = function(x) strip_space(x, "left"), rstrip = function(x) strip_space(x, "right"),
  length = function(x) if (is.list(x)) length(x) else nchar(format_value(x)),
  upper = function(x) toupper(format_value(x)), lower = function(x) tolower(format_value(x)),
  capitalize = function(x) paste0(toupper(substr(x, 1, 1)), tolower(substring(x, 2))),
  startswith = function(x, start) startsWith(x, start),
  endswith = function(x, end) endsWith(x, end),
  replace = function(x, old, new) stringi::stri_replace_all_fixed(x, old, new),
  default = function(x, otherwise) if (is_undefined(x)) otherwise else x,
  first = function(x) get_item(x, 0), last = function(x) get_item(x, -1),
  strftime_now = function(format) {
    # Python spells months in English, whatever the locale.
    month <- as.POSIXlt(Sys.time())$mon + 1
    format(Sys.time(), gsub("%B", month.name[month], gsub("%b", month.abb[month], format)))
  },
  raise_exception = function(text) refuse("The chat format refuses these messages: ", text)
)

get_item <- function(x, key) {
  if (is.character(key)) return(if (key %in% names(x)) x[[key]] else undefined)
  if (!is_sequence(x) || !is.numeric(key)) refuse_template("a position in other than a list")
  if (key >= length(x) || key < -length(x)) undefined else x[[key %% length(x) + 1]]
}

get_slice <- function(x, from, to) {
  if (!is_sequence(x)) refuse_template("a slice of other than a list")
  place <- function(i) if (i < 0) i + length(x) else i
  x[seq_along(x) > place(from %||% 0) & seq_along(x) <= place(to %||% length(x))]
}

make_constant <- function(value) {
  force(value)
  function(scope) value
}

make_choice <- function(condition, yes, no) {
  force(list(condition, yes, no))
  function(scope) if (is_truthy(condition(scope))) yes(scope) else no(scope)
}

make_call <- function(f, operands) {
  force(list(f, operands))
  function(scope) do.call(f, lapply(operands, function(operand) operand(scope)))
}

# A name that is not known is an error only if it is reached, since templates have branches for
# tools and images that a plain conversation never takes.
find_in_table <- function(table, name) {
  force(list(table, name))
  function(...) {
    f <- table[[name]]
    if (is.null(f) || ...length() != length(formals(f) %||% 1) && !"..." %in% names(formals(f))) {
      refuse_template(name)
    }
    f(...)
  }
}

parse_expression <- function(reader, conditional = TRUE) {
  value <- parse_operators(reader, 1)
  if (!conditional || !reader$accept("if")) return(value)
  condition <- parse_operators(reader, 1)
  no <- if (reader$accept("else")) parse_expression(reader) else make_constant(undefined)
  make_choice(condition, value, no)
}

parse_operators <- function(reader, level) {
  if (level > length(template_operators)) return(parse_suffixes(reader))
  if (level == 3 && reader$accept("not")) {
    return(make_call(Negate(is_truthy), list(parse_operators(reader, level))))
  }
  join <- function(operator, left, right) {
    force(list(operator, left, right))
    # R's lazy arguments give `and` and `or` their short cut.
    function(scope) operator(left(scope), right(scope))
  }
  value <- parse_operators(reader, level + 1)
  while (reader$peek() %in% names(template_operators[[level]])) {
    name <- reader$take()
    if (name == "not") reader$expect("in")
    value <- join(template_operators[[level]][[name]], value, parse_operators(reader, level + 1))
  }
  value
}

parse_atom <- function(reader) {
  token <- reader$take()
  if (grepl("^['\"].", token)) {
    return(make_constant(stringi::stri_unescape_unicode(substr(token, 2, nchar(token) - 1))))
  }
  if (grepl("^[0-9]+$", token)) return(make_constant(as.double(token)))
  switch(token,
    true = , True = make_constant(TRUE),
    false = , False = make_constant(FALSE),
    none = , None = make_constant(NULL),
    `-` = make_call(on_numbers(`-`), list(make_constant(0), parse_atom(reader))),
    `[` = make_call(list, parse_arguments(reader, "]")),
    `(` = {
      value <- parse_expression(reader)
      reader$expect(")")
      value
    },
    if (!grepl("^\\w+$", token)) {
      refuse_template(token)
    } else if (reader$accept("(")) {
      make_call(find_in_table(template_functions, token), parse_arguments(reader, ")"))
    } else {
      # Templates ask whether the function that gives the date is defined.
      otherwise <- if (token == "strftime_now") TRUE else undefined
      function(scope) get0(token, scope, ifnotfound = otherwise)
    }
  )
}

parse_arguments <- function(reader, closing) {
  arguments <- list()
  while (!reader$accept(closing)) {
    if (reader$peek(1) == "=") {
      # No known function takes a named argument.
      name <- reader$take()
      reader$expect("=")
      parse_expression(reader)
      arguments <- c(arguments, make_call(refuse_template, list(make_constant(name))))
    } else {
      arguments <- c(arguments, parse_expression(reader))
    }
    if (reader$peek() != closing) reader$expect(",")
  }
  arguments
}

# An atom, and the members, subscripts, methods, filters and tests that follow it.
parse_suffixes <- function(reader) {
  value <- parse_atom(reader)
  while (reader$peek() %in% c(".", "[", "|", "is")) {
    kind <- reader$take()
    is_negated <- kind == "is" && reader$accept("not")
    name <- if (kind != "[") reader$take()
    value <- if (kind == "[") {
      parse_subscript(reader, value)
    } else if (kind == "is") {
      test <- find_in_table(template_tests, name)
      make_call(if (is_negated) Negate(test) else test, list(value))
    } else if (kind == "|" || reader$peek() == "(") {
      arguments <- if (reader$accept("(")) parse_arguments(reader, ")")
      make_call(find_in_table(template_functions, name), c(value, arguments))
    } else {
      make_call(get_item, list(value, make_constant(name)))
    }
  }
  value
}

parse_subscript <- function(reader, value) {
  parse_bound <- function() {
    if (reader$peek() %in% c(":", "]")) make_constant(NULL) else parse_expression(reader)
  }
  operands <- list(value, parse_bound())
  if (reader$accept(":")) operands <- c(operands, parse_bound())
  reader$expect("]")
  make_call(if (length(operands) == 3) get_slice else get_item, operands)
}
