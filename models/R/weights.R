# The tensors of a checkpoint. Each must be taken once, in the shape that the settings imply.

weight_files <- function(source, folder) {
  find <- function(name, required = FALSE) model_file(source, paste0(folder, name), required)
  single <- find("model.safetensors")
  if (!is.null(single)) return(single)
  index <- read_model_json(source, paste0(folder, "model.safetensors.index.json"), FALSE)
  shards <- unique(unlist(index[["weight_map"]]))
  if (length(shards) > 0) return(vapply(shards, find, "", required = TRUE, USE.NAMES = FALSE))
  refuse(
    quote_text(source), " has no ", folder, "model.safetensors, nor an index of shards.\n",
    "A pytorch_model.bin is a Python program, and is not read. In Python, load the model and call ",
    "`save_pretrained()`."
  )
}

# `prefix` is dropped from the names that have it. `place` has the `dtype`, `bits` and `device`.
open_weights <- function(source, place, prefix = "", folder = "") {
  files <- weight_files(source, folder)
  tensors <- do.call(c, lapply(files, tch_read_safetensors, widen = FALSE, mmap = TRUE))
  keys <- names(tensors)
  keys <- substring(keys, 1 + nchar(prefix) * startsWith(keys, prefix))
  keys <- sub("[.]gamma$", ".weight", sub("[.]beta$", ".bias", keys))
  for (key in keys[duplicated(keys)]) refuse(quote_text(source), " has `", key, "` twice.")
  # A parent would keep this frame, and so all the mapped tensors, alive.
  list2env(parent = emptyenv(), c(place, list(
    source = source, left = stats::setNames(tensors, keys), copied = 0,
    collection_size = max(sum(file.size(files)) / 8, 3e7)
  )))
}

has_weight <- function(weights, name) name %in% names(weights$left)

find_weight <- function(weights, name) {
  weights$left[[name]] %||% refuse(
    quote_text(weights$source), " lacks the weights `", name, "`, which its config.json needs."
  )
}

take_mapped <- function(weights, name, shape) {
  x <- find_weight(weights, name)
  if (!identical(as.double(x$shape), as.double(shape)) || !grepl("float", x$dtype)) {
    refuse(
      quote_text(weights$source), " has `", name, "` as ", x$dtype, " {", toString(x$shape),
      "}, but its config.json needs floats {", toString(shape), "}."
    )
  }
  weights$left[[name]] <- NULL
  weights$copied <- weights$copied + length(x) * if (grepl("16", x$dtype)) 2 else 4
  x
}

# The tensors `names`, joined along their first dimension. The result is always a copy, so that a
# model does not depend on its file. Only matrices are kept in half precision.
take_weight <- function(weights, names, shapes, is_transposed = FALSE) {
  # The mapped pages of what has been copied count as memory until R collects their tensors.
  if (weights$copied > weights$collection_size) {
    gc()
    weights$copied <- 0
  }
  if (!is.list(shapes)) shapes <- list(shapes)
  if (is_transposed) shapes <- lapply(shapes, rev)
  parts <- Map(take_mapped, list(weights), names, shapes)
  if (is_transposed) parts <- lapply(parts, tch_t)
  rows <- vapply(parts, function(part) part$shape[1], 0)
  is_full <- parts[[1]]$ndim == 2 || weights$dtype == "float64"
  x <- tch_empty(
    c(sum(rows), parts[[1]]$shape[-1]),
    dtype = if (is_full) weights$dtype else "float32", device = weights$device
  )
  for (i in seq_along(parts)) {
    tch_copy_(tch_narrow(x, 1, cumsum(rows)[i] - rows[i] + 1, rows[i]), parts[[i]])
  }
  x
}

take_parameter <- function(...) nn_parameter(take_weight(...))

# Weights that are left over belong to something that is not implemented, unless they are `spare`.
check_all_taken <- function(weights, spare) {
  left <- grep(paste(spare, collapse = "|"), names(weights$left), value = TRUE, invert = TRUE)
  weights$left <- NULL
  if (length(left) > 0) {
    refuse(
      quote_text(weights$source), " has weights that its config.json does not account ",
      "for: ", toString(left, width = 200), "."
    )
  }
}
