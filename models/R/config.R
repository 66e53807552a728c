# The settings in a model's JSON files.

# The settings that `defaults` names, with its values for those that `config` lacks. A default of NA
# stands for a number that has none.
read_settings <- function(config, defaults, file = "config.json") {
  Map(defaults, names(defaults), f = function(default, name) {
    value <- unlist(config[[name]], use.names = FALSE) %||% default
    kind <- if (identical(default, NA)) "numeric" else mode(default)
    if (identical(value, default)) return(value)
    if (mode(value) != kind || (length(default) == 1 && length(value) != 1)) {
      refuse_setting(name, config[[name]], file)
    }
    value
  })
}

refuse_setting <- function(name, value, file = "config.json") {
  text <- jsonlite::toJSON(value, auto_unbox = TRUE, null = "null", digits = NA)
  refuse(
    "The model's ", file, " has `", name, "` = ", strtrim(text, 200),
    ", which is not implemented.\nChoose another model."
  )
}

# Each setting in `implemented` must be absent, empty, or one of the values that are given for it.
require_settings <- function(config, implemented, file = "config.json") {
  for (name in names(implemented)) {
    value <- config[[name]]
    is_known <- length(value) == 0 || (is.atomic(value) && value %in% implemented[[name]])
    if (!is_known) refuse_setting(name, value, file)
  }
}

# The names of the classes. transformers leaves them out of the file if there are two with no names.
read_labels <- function(config) {
  labels <- unlist(config[["id2label"]])
  if (is.null(labels)) return(paste0("LABEL_", seq_len(config[["num_labels"]] %||% 2) - 1))
  labels <- as.character(labels[as.character(seq_along(labels) - 1)])
  if (anyNA(labels)) refuse_setting("id2label", config[["id2label"]])
  labels
}
