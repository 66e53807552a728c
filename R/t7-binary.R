# Torch's binary format. Each object starts with the number of its type. Counts have 4 bytes and
# sizes 8, little-endian. A table or an instance of a class also has a serial number. It is written
# in full the first time, and as that number alone after that.

deepest_t7 <- 10000

read_t7_binary <- function(path, refuse) {
  with_connection(file(path, "rb", raw = TRUE), function(connection) {
    reader <- list2env(list(
      path = path, connection = connection, refuse = refuse, left = file.size(path),
      seen = new.env(parent = emptyenv())
    ))
    value <- t7_value(reader)
    if (reader$left > 0) t7_refuse_rest(reader, "is damaged, or goes on after its first object.")
    value
  })
}

# A class can write more than its table of fields, and nothing in the file says so. An error about
# the bytes that follow therefore names the last class that was read.
t7_refuse_rest <- function(reader, ...) {
  reader$refuse(..., sprintf(" Or its \"%s\" has a format of its own.", reader$last_class))
}

t7_reserve <- function(reader, count) {
  if (count > reader$left) t7_refuse_rest(reader, "is cut short or damaged.")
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

# Describes an object that is still being read. It has `count` other objects inside it, and
# `finish()` makes its value from the list of those.
t7_pending <- function(count, finish) list(count = count, finish = finish)

t7_finished <- function(value) {
  force(value)
  t7_pending(0, function(parts) value)
}

# The nodes of a graph nest deeper than R can recurse, so the open objects are kept on a stack, and
# their finished parts on another.
t7_value <- function(reader) {
  open <- parts <- list()
  depth <- top <- 0
  repeat {
    depth <- depth + 1
    if (depth > deepest_t7) reader$refuse("has objects over ", count_text(deepest_t7), " deep.")
    open[depth] <- list(object <- c(t7_start(reader), base = top))
    while (top - object$base == object$count) {
      value <- object$finish(parts[object$base + seq_len(object$count)])
      if (!is.null(object$key)) assign(object$key, list(value), reader$seen)
      if (depth == 1) return(value)
      parts[top <- object$base + 1] <- list(value)
      object <- open[[depth <- depth - 1]]
    }
  }
}

t7_start <- function(reader) {
  type <- t7_numbers(reader)
  fields_of <- reader$fields_of
  reader$fields_of <- NULL
  if (!is.null(fields_of) && type != 3) {
    reader$refuse(
      "holds a \"", fields_of, "\", which has a format of its own. In Torch, save its contents as ",
      "tables and tensors."
    )
  }
  switch(as.character(type),
    "0" = t7_finished(NULL),
    "1" = t7_finished(readBin(t7_bytes(reader, 8), "double", endian = "little")),
    "2" = t7_finished(t7_string(reader)),
    "3" = t7_once(reader, function(reader) t7_table(reader, t7_numbers(reader))),
    "4" = t7_once(reader, t7_instance),
    "5" = t7_finished(t7_numbers(reader) != 0),
    "6" = t7_function(reader),
    "7" = ,
    "8" = t7_once(reader, t7_function),
    t7_refuse_rest(reader, "is damaged: ", count_text(type), " is no type of Torch's.")
  )
}

t7_once <- function(reader, start) {
  key <- as.character(t7_numbers(reader))
  if (!is.null(reader$seen[[key]])) return(t7_finished(reader$seen[[key]][[1]]))
  # An object that holds itself finds NULL there.
  assign(key, list(NULL), reader$seen)
  c(start(reader), key = key)
}

# A function is its code and then its upvalues.
t7_function <- function(reader) {
  t7_string(reader)
  t7_pending(1, function(parts) NULL)
}

# Each object takes 4 bytes or more, so a damaged count is found before anything is read.
t7_collection <- function(reader, count, finish) {
  if (4 * count > reader$left) t7_reserve(reader, 4 * count)
  t7_pending(count, finish)
}

t7_table <- function(reader, count) {
  t7_collection(reader, 2 * count, function(parts) {
    keys <- parts[c(TRUE, FALSE)[count > 0]]
    values <- parts[c(FALSE, TRUE)[count > 0]]
    places <- vapply(keys, function(key) if (is.double(key)) key else NA, 0)
    if (setequal(places, seq_len(count))) return(values[order(places)])
    stats::setNames(values, vapply(keys, function(key) {
      if (is.atomic(key) && length(key) == 1) format(key, scientific = FALSE, digits = 15) else ""
    }, ""))
  })
}

t7_instance <- function(reader) {
  class <- t7_string(reader)
  # Early files have no version before the class.
  if (is_string(class) && startsWith(class, "V ")) class <- t7_string(reader)
  if (!is_string(class)) t7_refuse_rest(reader, "is damaged: a class has no name.")
  longs <- function(count) t7_numbers(reader, count, 8)
  if (!is.na(dtype <- t7_dtype(class, "Storage"))) return(t7_finished(t7_storage(reader, dtype)))
  if (!is.na(dtype <- t7_dtype(class, "Tensor"))) {
    layout <- t7_layout(t7_numbers(reader), longs, reader$refuse)
    return(t7_pending(1, function(parts) t7_tensor(layout, parts[[1]], dtype, reader$refuse)))
  }
  if (class == "tds.Hash") return(t7_table(reader, longs(1)))
  if (class == "tds.Vec") return(t7_collection(reader, longs(1), identity))
  reader$fields_of <- reader$last_class <- strtrim(class, 40)
  t7_pending(1, function(parts) {
    if (is.list(parts[[1]])) structure(parts[[1]], torch_class = class)
  })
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
