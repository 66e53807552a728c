# Finds the files of a model, in a folder or in the cache of downloads from the hub.

#' Downloads and their cache
#'
#' A model that is no folder is a name on the Hugging Face hub, such as
#' `"sentence-transformers/all-MiniLM-L6-v2"`. Each file that it needs is downloaded once, so the
#' model then works offline.
#'
#' A download that breaks off goes on where it stopped, also in a later session. A file enters the
#' cache only when it has the size and the checksum that the hub states. All files of a model come
#' from the revision that was current at its first download. Nothing in them is run as code.
#'
#' The cache is `tools::R_user_dir("ctensor.models", "cache")`, with a folder `owner--name` for each
#' model. Delete that folder to free the space, or to get the newest revision.
#'
#' | Variable | Effect |
#' |---|---|
#' | `HF_TOKEN` | your access token, for private and gated models; it is sent to the hub alone |
#' | `HF_ENDPOINT` | the address of a mirror to use as the hub |
#' | `HF_HUB_OFFLINE=1` | nothing is downloaded |
#' | `R_USER_CACHE_DIR` | moves the cache; see [tools::R_user_dir()] |
#'
#' @name model_cache
#' @examples
#' list.files(tools::R_user_dir("ctensor.models", "cache"))
NULL

# The path of the file `name` of a model, which is a folder or a name on the hub. A file that the
# model lacks gives NULL, unless it is `required`.
model_file <- function(model, name, required = TRUE) {
  if (!is_string(model)) {
    refuse("`model` must be one string that names a model or a folder, or a loaded model.")
  }
  # A model's own files name further ones, so those names cannot be trusted.
  if (!is_string(name) || !is_plain_path(name)) {
    refuse(quote_text(model), " names the file ", quote_text(name), ", which is not inside it.")
  }
  path <- if (dir.exists(model)) file.path(model, name) else fetch_to_cache(model, name)
  if (utils::file_test("-f", path)) return(path)
  if (!required) return(NULL)
  if (dir.exists(model)) refuse("The folder ", quote_text(model), " has no ", name, ".")
  # A name that has no files at all is mistyped, or not published yet, so nothing is remembered.
  if (length(list.files(cache_folder(model))) == 0) unlink(cache_folder(model), recursive = TRUE)
  refuse(quote_text(model), " is no folder, and the hub has no ", name, " under that name.")
}

read_model_json <- function(model, name, required = TRUE) {
  path <- model_file(model, name, required)
  if (is.null(path)) return(NULL)
  tryCatch(suppressWarnings(jsonlite::read_json(normalizePath(path))), error = function(error) {
    # A server that is no hub may have answered with a web page, which must not stay in the cache.
    if (!dir.exists(model)) unlink(path)
    refuse(name, " of ", quote_text(model), " is not valid JSON: ", conditionMessage(error))
  })
}

# Whether each part of a relative path is a plain word. None starts with a dot, so the path cannot
# lead upwards or into the cache's own notes, and it needs no escaping in a URL.
is_plain_path <- function(path) {
  grepl("^\\w[\\w.-]*(/\\w[\\w.-]*)*\\z", path, perl = TRUE, useBytes = TRUE)
}

cache_folder <- function(model) {
  if (!is_plain_path(model) || grepl("/.*/|--|\\.\\.", model) || nchar(model) > 193) {
    refuse(quote_text(model), " is neither a folder nor a model's name, such as \"owner/model\".")
  }
  file.path(tools::R_user_dir("ctensor.models", "cache"), sub("/", "--", model, fixed = TRUE))
}

# Downloads a file unless the cache has it, or has a note that the model lacks it. Returns the path
# that the file has if it exists.
fetch_to_cache <- function(model, name) {
  folder <- cache_folder(model)
  path <- file.path(folder, name)
  absence <- file.path(folder, ".absent", name)
  if (file.exists(path) || file.exists(absence)) return(path)
  if (toupper(Sys.getenv("HF_HUB_OFFLINE")) %in% c("1", "ON", "YES", "TRUE")) {
    refuse(name, " of ", quote_text(model), " is not in the cache, and HF_HUB_OFFLINE is set.")
  }
  remote <- describe_hub_file(model, name, "main")
  # Weights of a later revision need not fit the configuration or the tokenizer that we have.
  revision <- list.files(file.path(folder, ".revision"))[1]
  if (!is.na(revision) && !is.null(remote$revision) && remote$revision != revision) {
    remote <- describe_hub_file(model, name, revision)
  }
  if (!remote$exists) {
    write_note(absence)
  } else {
    download_file(remote, path, file.path(folder, ".partial"))
    if (is.na(revision)) lapply(file.path(folder, ".revision", remote$revision), write_note)
  }
  path
}

# A note is an empty file, whose name says it all. So it cannot be half written.
write_note <- function(path) {
  make_folder(dirname(path))
  file.create(path)
}

make_folder <- function(folder) {
  dir.create(folder, showWarnings = FALSE, recursive = TRUE)
  if (file.access(folder, 2) != 0) {
    refuse("Cannot write to ", quote_text(folder), ". Set R_USER_CACHE_DIR to another folder.")
  }
}
