# Torch's binary format: objects that start with the number of their type. Counts have 4 bytes and
# sizes 8, little-endian. A table or an instance of a class has a number, and comes whole only once.

deepest_t7 <- 50

read_t7_binary <- function(path, refuse) {
  with_connection(file(path, "rb", raw = TRUE), function(connection) {
    reader <- list2env(list(
      path = path, connection = connection, refuse = refuse, left = file.size(path),
      seen = new.env(parent = emptyenv())
    ))
    value <- t7_value(reader, 0)
    if (reader$left > 0) refuse("is damaged, or goes on after its first object.")
    value
  })
}

t7_reserve <- function(reader, count) {
  if (count > reader$left) reader$refuse("is cut short or damaged.")
  reader$left <- reader$left - count
}

t7_bytes <- function(reader, count) {
  t7_reserve(reader, count)
  readBin(reader$connection, "raw", count)
}

t7_numbers <- function(reader, count = 1, size = 4) {
  colSums(matrix(as.double(t7_bytes(reader, count * size)), size) * 256^(seq_len(size) - 1))
}

# A string that R cannot hold stays bytes.
t7_string <- function(reader) {
  bytes <- t7_bytes(reader, t7_numbers(reader))
  if (any(bytes == 0) || !validUTF8(text <- rawToChar(bytes))) return(bytes)
  `Encoding<-`(text, "UTF-8")
}

t7_value <- function(reader, depth) {
  if (depth > deepest_t7) reader$refuse("has tables over ", deepest_t7, " deep.")
  type <- t7_numbers(reader)
  switch(as.character(type),
    "0" = NULL,
    "1" = readBin(t7_bytes(reader, 8), "double", endian = "little"),
    "2" = t7_string(reader),
    "3" = t7_once(reader, t7_table, depth),
    "4" = t7_once(reader, t7_instance, depth),
    "5" = t7_numbers(reader) != 0,
    "6" = t7_function(reader, depth),
    "7" = ,
    "8" = t7_once(reader, t7_function, depth),
    reader$refuse("is damaged: ", count_text(type), " is no type of Torch's.")
  )
}

t7_once <- function(reader, read, depth) {
  key <- as.character(t7_numbers(reader))
  if (is.null(reader$seen[[key]])) {
    # An object that holds itself finds NULL there.
    reader$seen[[key]] <- list(NULL)
    reader$seen[[key]] <- list(read(reader, depth))
  }
  reader$seen[[key]][[1]]
}

t7_function <- function(reader, depth) {
  t7_string(reader)
  t7_value(reader, depth + 1)
  NULL
}

t7_table <- function(reader, depth) {
  count <- t7_numbers(reader)
  if (8 * count > reader$left) t7_reserve(reader, 8 * count)
  items <- lapply(seq_len(2 * count), function(k) t7_value(reader, depth + 1))
  keys <- items[c(TRUE, FALSE)[count > 0]]
  values <- items[c(FALSE, TRUE)[count > 0]]
  places <- vapply(keys, function(key) if (is.double(key)) key else NA, 0)
  if (setequal(places, seq_len(count))) return(values[order(places)])
  stats::setNames(values, vapply(keys, function(key) {
    if (is.atomic(key) && length(key) == 1) format(key, scientific = FALSE, digits = 15) else ""
  }, ""))
}

t7_instance <- function(reader, depth) {
  class <- t7_string(reader)
  # Early files have no version before the class.
  if (is_string(class) && startsWith(class, "V ")) class <- t7_string(reader)
  if (!is_string(class)) reader$refuse("is damaged: a class has no name.")
  if (!is.na(dtype <- t7_dtype(class, "Storage"))) return(t7_storage(reader, dtype))
  if (!is.na(dtype <- t7_dtype(class, "Tensor"))) {
    longs <- function(count) t7_numbers(reader, count, 8)
    layout <- t7_layout(t7_numbers(reader), longs, reader$refuse)
    return(t7_tensor(layout, t7_value(reader, depth + 1), dtype, reader$refuse))
  }
  fields <- t7_value(reader, depth + 1)
  if (!is.list(fields)) {
    reader$refuse("holds a \"", strtrim(class, 40), "\", which has a format of its own.")
  }
  structure(fields, torch_class = class)
}

t7_storage <- function(reader, dtype) {
  count <- t7_numbers(reader, 1, 8)
  start <- file.size(reader$path) - reader$left
  t7_reserve(reader, count * dtype_info$size[[dtype]])
  seek(reader$connection, file.size(reader$path) - reader$left)
  with_progress(count, function(progress) {
    .Call(C_read_payload, reader$path, start, dtype, count, logical(3), progress)
  })
}
