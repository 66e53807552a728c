# Text has no gradient. So lifted code notes the text that it makes from tensors, and refuses to
# read one of the numbers in it back, which would be a constant.

# `result` was made from `values`, and may be text, a factor or a table.
note_text <- function(result, values) {
  labels <- if (is.table(result)) unlist(dimnames(result)) else attr(result, "levels")
  text <- c(if (is.character(result)) unclass(result), labels)
  if (length(text) > 0 && is_lifting() && has_gradient(values)) {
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

find_numbers <- function(text) {
  if (is.list(text)) text <- unlist(Filter(is.character, unclass(text)))
  text <- as.character(text)
  unlist(regmatches(text, gregexpr("[0-9]+[.]?[0-9]*", text, useBytes = TRUE)))
}
