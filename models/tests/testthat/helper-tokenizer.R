# What Hugging Face's tokenizers give, from tools/record_tokenizers.py.
read_recorded_tokenizers <- function(path = test_path("fixtures/tokenizers.json.xz")) {
  text <- memDecompress(readBin(path, "raw", file.size(path)), "xz", asChar = TRUE)
  jsonlite::parse_json(text)
}

count_from_one <- function(ids) as.integer(unlist(ids)) + 1L

as_messages <- function(messages) do.call(rbind, lapply(messages, as.data.frame))

# A folder with the given files, which are lines of text or a list to write as JSON.
local_model_folder <- function(..., frame = parent.frame()) {
  folder <- withr::local_tempdir(.local_envir = frame)
  files <- list(...)
  for (name in names(files)) {
    text <- files[[name]]
    if (is.list(text)) text <- jsonlite::toJSON(text, auto_unbox = TRUE, null = "null")
    writeLines(text, file.path(folder, name), useBytes = TRUE)
  }
  folder
}
