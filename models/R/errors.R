# Stops with the pasted message. The call is left out, since it may hold the user's data.
refuse <- function(...) {
  stop(errorCondition(paste0(...), class = "ctensor_models_error", call = NULL))
}

# Text from a user or a file, in quotes and with its control characters escaped, for a message.
quote_text <- function(x) encodeString(strtrim(toString(x), 200), quote = "\"")

is_string <- function(x) is.character(x) && length(x) == 1 && !is.na(x)

`%||%` <- function(x, otherwise) if (is.null(x)) otherwise else x
