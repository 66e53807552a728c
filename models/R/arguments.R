# Checks of the arguments that users give.

describe_value <- function(x) {
  if (is.null(x) || (is.atomic(x) && length(x) == 1 && !is.object(x))) {
    return(strtrim(deparse1(x, control = NULL), 200))
  }
  paste0("an object of class ", class(x)[1], " and length ", length(x))
}

check_flag <- function(x, argument) {
  if (!isTRUE(x) && !isFALSE(x)) {
    refuse("`", argument, "` must be TRUE or FALSE, not ", describe_value(x), ".")
  }
  x
}

check_choice <- function(x, choices, argument) {
  if (!is_string(x) || !x %in% choices) {
    choices <- toString(dQuote(choices, FALSE))
    refuse("`", argument, "` must be one of ", choices, ", not ", describe_value(x), ".")
  }
  x
}

check_limit <- function(x, argument) {
  if (!is.numeric(x) || !isTRUE(x >= 1 & x == round(x))) {
    refuse("`", argument, "` must be a whole number from 1, or Inf, not ", describe_value(x), ".")
  }
  x
}
