# tools/record_models.py has made the tiny models, and recorded what transformers gives for them.
recorded <- jsonlite::read_json(test_path("fixtures/tasks/expected.json"), simplifyVector = TRUE)
texts <- recorded$texts
images <- normalizePath(test_path("fixtures/tasks", recorded$images))

tiny <- function(name) system.file("tiny", name, package = "ctensor.models", mustWork = TRUE)

# Each model is loaded once, so a test that changes one must load its own.
shared_models <- new.env()

loaded <- function(name) {
  shared_models[[name]] <- shared_models[[name]] %||% load_model(tiny(name))
  shared_models[[name]]
}

expect_within <- function(ours, theirs, limit = 2e-5, label = NULL) {
  expect_identical(length(ours), length(theirs), label = label)
  expect_lt(max(abs(as.double(ours) - as.double(theirs))), limit, label = label)
}

copy_model <- function(name, frame = parent.frame()) {
  folder <- withr::local_tempdir(.local_envir = frame)
  file.copy(list.files(tiny(name), full.names = TRUE), folder, recursive = TRUE, copy.mode = FALSE)
  folder
}

change_json <- function(folder, ..., file = "config.json") {
  path <- file.path(folder, file)
  config <- if (file.exists(path)) jsonlite::read_json(path) else list()
  config[names(list(...))] <- list(...)
  jsonlite::write_json(config, path, auto_unbox = TRUE, null = "null", digits = NA)
  folder
}

change_weights <- function(folder, change) {
  file <- file.path(folder, "model.safetensors")
  tch_write_safetensors(change(tch_read_safetensors(file)), file)
  folder
}

softmax_rows <- function(logits) proportions(exp(logits), 1)
