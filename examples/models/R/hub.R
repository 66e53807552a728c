# Finds the files of a model, in a folder or on huggingface.co.

# The path of `file`. A `model` that is not a folder is a name such as "timm/resnet18.a1_in1k",
# whose file is downloaded once.
model_file <- function(model, file) {
  if (dir.exists(model)) {
    path <- file.path(model, file)
    if (!file.exists(path)) stop("The folder \"", model, "\" has no ", file, ".", call. = FALSE)
    return(path)
  }
  if (!grepl("^\\w[\\w.-]*/\\w[\\w.-]*\\z", model, perl = TRUE)) {
    stop("\"", model, "\" is neither a folder nor a model's name, as owner/model.", call. = FALSE)
  }
  path <- file.path(tools::R_user_dir("ctensor", "cache"), model, file)
  url <- paste0("https://huggingface.co/", model, "/resolve/main/", file)
  if (!file.exists(path)) download(url, path)
  path
}

download <- function(url, path) {
  old <- options(timeout = max(3600, getOption("timeout")))
  dir.create(dirname(path), showWarnings = FALSE, recursive = TRUE)
  partial <- tempfile("partial", dirname(path))
  on.exit(unlink(partial))
  on.exit(options(old), add = TRUE)
  message("Downloading ", url)
  # R reports a download that was cut short with only a warning.
  problem <- tryCatch(
    utils::download.file(url, partial, mode = "wb", quiet = !interactive()),
    warning = conditionMessage, error = conditionMessage
  )
  if (is.character(problem)) stop("The download failed: ", problem, call. = FALSE)
  stopifnot(file.rename(partial, path))
}

model_json <- function(model, file) jsonlite::read_json(model_file(model, file))

# The config.json, whose `expected` fields must have the values that the caller implements.
model_config <- function(model, expected) {
  config <- model_json(model, "config.json")
  for (field in names(expected)) {
    if (identical(config[[field]], expected[[field]])) next
    stop(
      "\"", model, "\" has ", field, " = ", deparse1(config[[field]]), ", and this example needs ",
      deparse1(expected[[field]]), ".",
      call. = FALSE
    )
  }
  config
}

model_weights <- function(model, ...) {
  tch_read_safetensors(model_file(model, "model.safetensors"), mmap = TRUE, ...)
}

# A matrix as it is, or with 8 or 4 `bits` as a weight for tch_linear() and tch_embedding().
in_bits <- function(x, bits) {
  if (!isTRUE(bits %in% c(32, 8, 4))) stop("`bits` must be 32, 8 or 4.", call. = FALSE)
  if (bits == 32) return(x)
  nn_quantize(nn_embedding(nrow(x), ncol(x), .weight = x), as.integer(bits))$float()$weight
}

# The weights whose names are `prefix`.0.*, `prefix`.1.* and so on, as a list for each number.
numbered_layers <- function(weights, prefix) {
  parts <- utils::strcapture(
    paste0("^", prefix, "\\.([0-9]+)\\.(.*)"), names(weights), data.frame(layer = 0L, name = "")
  )
  unname(split(stats::setNames(weights, parts$name), parts$layer))
}
