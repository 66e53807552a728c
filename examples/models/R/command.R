# Reads a command line of `--name=value` options, `--name` flags and at least `least` inputs, which
# become `$inputs`. `defaults` names the options. Everything after `--` is an input.
read_command <- function(usage, defaults, least = 1) {
  words <- commandArgs(trailingOnly = TRUE)
  end <- match("--", words, length(words) + 1)
  is_option <- startsWith(words, "--") & seq_along(words) < end
  refuse <- function(...) stop(..., "\nUsage: Rscript ", usage, call. = FALSE)
  for (word in words[is_option]) {
    name <- sub("^--([^=]*).*", "\\1", word)
    is_flag <- !grepl("=", word, fixed = TRUE)
    if (!name %in% names(defaults) || is_flag != is.logical(defaults[[name]])) {
      refuse("\"", word, "\" is not an option.")
    }
    defaults[[name]] <- if (is_flag) TRUE else sub("^[^=]*=", "", word)
  }
  inputs <- words[!is_option & seq_along(words) != end]
  if (length(inputs) < least) refuse("Give at least ", least, " input", if (least > 1) "s", ".")
  c(defaults, list(inputs = inputs))
}
