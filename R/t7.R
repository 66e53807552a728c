#' Read what Lua Torch saved
#'
#' Reads a file of `torch.save()`. Tensors of any type, from the CPU or from CUDA, keep their sizes,
#' strides and offset. A file saved as `"ascii"` must hold one tensor.
#'
#' | In a binary file | In R |
#' |---|---|
#' | tensor, storage | a tensor on the CPU; a view, if it was saved expanded |
#' | table, `tds.Hash`, `tds.Vec` | a list, with names unless its keys are 1 to n |
#' | instance of a class, such as a model | that list, with the attribute `"torch_class"` |
#' | number, boolean, string | double, logical, character; raw, if it is not UTF-8 |
#' | nil, a function, a table inside itself | `NULL` |
#'
#' Binary files are those of 64-bit, little-endian systems. Objects may be nested 10,000 deep. Any
#' other class that writes itself in a format of its own is an error that names it.
#'
#' @param file A path, whose file may be compressed by gzip, bzip2 or xz.
#' @return A tensor, or what else the file holds.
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
  copy <- tempfile()
  on.exit(unlink(copy))
  path <- unpack_file(existing_path(file), copy)
  refuse <- refusal_of(file)
  start <- read_bytes(path, 4096)
  if (length(start) >= 4 && all(start[2:4] == 0)) return(read_t7_binary(path, refuse))
  words <- t7_words(start, refuse)
  dtype <- t7_object(words, "Tensor", refuse)
  layout <- t7_layout(words$numbers(1), words$numbers, refuse)
  storage <- if (length(layout$shape) > 0) {
    stored <- t7_object(words, "Storage", refuse)
    count <- words$numbers(1)
    t7_values(path, words$position(), count, stored, refuse)
  }
  t7_tensor(layout, storage, dtype, refuse)
}

# Gives the dtype of a Torch class, or NA unless the class is of that `kind`, "Tensor" or "Storage".
t7_dtype <- function(class, kind) {
  types <- dtype_info$type[dtype_info$kind %in% c("integer", "float")]
  classes <- paste0("torch.", c(types, paste0("Cuda", types), "Cuda"), kind)
  c(names(types), names(types), "float32")[match(class, classes)]
}

t7_layout <- function(ndim, numbers, refuse) {
  if (ndim > 16) refuse("has ", count_text(ndim), " dimensions, and a tensor has at most 16.")
  list(shape = numbers(ndim), strides = numbers(ndim), offset = numbers(1) - 1)
}

t7_tensor <- function(layout, storage, dtype, refuse) {
  shape <- layout$shape
  force(storage)
  # To Torch, a tensor with no dimensions is empty.
  if (length(shape) == 0) return(tch_empty(0, dtype = dtype))
  if (!is_tensor(storage) || dtype_of(storage) != dtype || ndim_of(storage) != 1) {
    refuse("is damaged: a tensor has no storage of its own type.")
  }
  reach <- if (all(shape > 0)) layout$offset + sum((shape - 1) * layout$strides) + 1 else 0
  if (!is_valid_shape(shape) || layout$offset < 0 || reach > length(storage) ||
    max(layout$strides, layout$offset) > 2^52) {
    refuse(
      "is damaged: shape ", shape_text(shape), " with strides ", shape_text(layout$strides),
      " and offset ", count_text(layout$offset + 1), " does not fit in ",
      count_text(length(storage)), " values."
    )
  }
  x <- tch_as_strided(storage, shape, layout$strides, layout$offset)
  if (prod(shape) > length(storage)) x else tch_clone(x)
}

# The words of the header, to be taken in turn.
t7_words <- function(bytes, refuse) {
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

# Reads the start of an object of that kind, and gives its dtype.
t7_object <- function(words, kind, refuse) {
  if (words$numbers(1) != 4) {
    refuse("holds a table or another Lua value as text. Save it in Torch's binary format.")
  }
  declared <- words$numbers(2)[2]
  class <- words$take(1)
  # Early files have no version before the class.
  if (class == "V") {
    declared <- words$numbers(2)[2]
    class <- words$take(1)
  }
  dtype <- t7_dtype(class, kind)
  if (is.na(dtype) || nchar(class) != declared) {
    refuse("holds a \"", strtrim(class, 40), "\" where a ", tolower(kind), " should be.")
  }
  dtype
}

# Reads the `count` values of a storage in a text file. `skipped` is the number of bytes up to the
# end of the word that gives their count.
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
