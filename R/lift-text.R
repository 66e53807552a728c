# Text has no gradient. So lifted code notes the text that it makes from tensors, and refuses to
# read one of the numbers in it back, which would be a constant.

# Notes the text in `result` if `values`, from which it was made, have a gradient or hold noted
# text. `result` may be text, a factor or a table, and is returned.
note_text <- function(result, values) {
  labels <- if (is.table(result)) unlist(dimnames(result)) else attr(result, "levels")
  text <- c(if (is.character(result)) unclass(result), labels)
  if (length(text) > 0 && is_lifting() && (has_gradient(values) || has_noted_text(values))) {
    lifting$shown[[length(lifting$shown) + 1]] <- text
  }
  result
}

# `name` is the function that is about to read `text`.
refuse_noted_text <- function(text, name) {
  if (!is.character(text) && !is.list(text) || length(lifting$shown) == 0) return()
  if (any(find_numbers(text) %in% find_numbers(lifting$shown))) {
    names <- unique(c(name, package_names(sys.parent(), NULL)))
    refuse_lifting(names, "reads a number from text that was made from a tensor")
  }
}

# Whether one of the strings among `values` is such text.
has_noted_text <- function(values) {
  length(lifting$shown) > 0 &&
    any(unlist(Filter(is.character, values), use.names = FALSE) %in% unlist(lifting$shown))
}

# Refuses a lookup by noted text, which is among the list `keys`. A cache finds an earlier result by
# a key that is made from the parameters, and that result has no derivative by the parameters of
# this call.
refuse_noted_keys <- function(keys) {
  if (!is.null(watch$current) && has_noted_text(keys)) refuse_cache()
}

# Refuses noted text as the `key` of a cache too where it is compared with the `kept` keys.
refuse_matching_keys <- function(key, kept) {
  if (length(lifting$shown) == 0 || !is.character(key) || !is.character(kept)) return()
  refuse_noted_keys(list(intersect(key, kept)))
}

find_numbers <- function(text) {
  if (is.list(text)) text <- unlist(Filter(is.character, unclass(text)))
  text <- as.character(text)
  unlist(regmatches(text, gregexpr("[0-9]+[.]?[0-9]*", text, useBytes = TRUE)))
}
