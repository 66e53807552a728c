#' Read a tensor that Lua Torch saved as text
#'
#' Reads what `torch.save(file, tensor, "ascii")` wrote: one tensor of any type, from the CPU or
#' from CUDA, with its sizes, strides and offset. Binary files, tables and models are errors.
#'
#' @param file A path.
#' @return A tensor on the CPU. One that was saved expanded is a view, as it was in Torch.
#' @seealso `vignette("files", "ctensor")`
#' @examples
#' file <- tempfile(fileext = ".t7")
#' writeLines(c(
#'   4, 1, 3, "V 1", 18, "torch.DoubleTensor", 2, "2 3", "3 1", 1,
#'   4, 2, 3, "V 1", 19, "torch.DoubleStorage", 6, "1 2 3 4 5 6"
#' ), file)
#' tch_write_csv(tch_read_t7(file), stdout())
#' @export
tch_read_t7 <- function(file) {
  path <- existing_path(file)
  refuse <- function(...) abort("file", "\"", file, "\" ", ...)
  words <- t7_words(read_bytes(path, 4096), refuse)
  type <- t7_object(words, "Tensor", refuse)
  ndim <- words$numbers(1)
  if (ndim > 16) refuse("has ", count_text(ndim), " dimensions, and a tensor has at most 16.")
  shape <- words$numbers(ndim)
  strides <- words$numbers(ndim)
  offset <- words$numbers(1) - 1
  # To Torch, a tensor with no dimensions is empty.
  if (ndim == 0) return(tch_empty(0, dtype = t7_dtypes()[[type]]))
  if (t7_object(words, "Storage", refuse) != type) refuse("is damaged: its two types differ.")
  count <- words$numbers(1)
  reach <- if (all(shape > 0)) offset + sum((shape - 1) * strides) + 1 else 0
  if (!is_valid_shape(shape) || offset < 0 || reach > count) {
    refuse(
      "is damaged: shape ", shape_text(shape), " with strides ", shape_text(strides),
      " and offset ", count_text(offset + 1), " does not fit in ", count_text(count), " values."
    )
  }
  storage <- t7_values(path, words$position(), count, t7_dtypes()[[type]], refuse)
  x <- tch_as_strided(storage, shape, strides, offset)
  if (prod(shape) > count) x else tch_clone(x)
}

t7_dtypes <- function() {
  stats::setNames(dtype_info$name, dtype_info$type)[dtype_info$kind != "bool"]
}

# The words of the header, to be taken in turn.
t7_words <- function(bytes, refuse) {
  if (length(bytes) >= 4 && all(bytes[2:4] == 0)) {
    refuse("is in Torch's binary format. Save it with `torch.save(file, tensor, \"ascii\")`.")
  }
  bytes[bytes == 0 | bytes > 126] <- charToRaw("?")
  places <- gregexpr("[^ \t\r\n]+", text <- rawToChar(bytes))
  words <- regmatches(text, places)[[1]]
  used <- 0
  take <- function(count) {
    if (used + count > length(words)) refuse("is cut short, or is no text file of Torch's.")
    used <<- used + count
    words[used - count + seq_len(count)]
  }
  numbers <- function(count) {
    taken <- take(count)
    for (word in utils::head(grep("^[0-9]{1,15}$", taken, value = TRUE, invert = TRUE), 1)) {
      refuse("is damaged, or is no text file of Torch's: \"", strtrim(word, 40), "\" is no count.")
    }
    as.double(taken)
  }
  list(
    take = take, numbers = numbers,
    position = function() places[[1]][used] + nchar(words[used]) - 1
  )
}

# Reads the start of an object of that kind, and gives its element type.
t7_object <- function(words, kind, refuse) {
  if (words$numbers(1) != 4) {
    refuse("holds a table or another Lua value where a ", tolower(kind), " should be.")
  }
  declared <- words$numbers(2)[2]
  class <- words$take(1)
  # Early files have no version before the class.
  if (class == "V") {
    declared <- words$numbers(2)[2]
    class <- words$take(1)
  }
  type <- sub(paste0("^torch\\.(Cuda)?(.*)", kind, "$"), "\\2", class)
  if (class == paste0("torch.Cuda", kind)) type <- "Float"
  if (type == class || !type %in% names(t7_dtypes()) || nchar(class) != declared) {
    refuse("holds a \"", strtrim(class, 40), "\" where a ", tolower(kind), " should be.")
  }
  type
}

# `skipped` bytes lead to the end of the count.
t7_values <- function(path, skipped, count, dtype, refuse) {
  with_progress(count, function(progress) {
    if (dtype_info$size[[dtype]] > 1) {
      bytes <- read_bytes(path, Inf, skipped)
      return(.Call(C_parse_numbers, bytes, count, dtype, progress))
    }
    # Torch writes bytes as they are, even as text, and may end them with a line break.
    if (!(file.size(path) - skipped - 1 - count) %in% 0:1) {
      refuse("is cut short or damaged: its length does not fit its ", count_text(count), " values.")
    }
    .Call(C_read_payload, path, skipped + 1, dtype, count, logical(3), progress)
  })
}
