# Data frames with tensors for columns, where R's own methods would grow or convert one.

has_tensor_columns <- function(x) is.data.frame(x) && holds_tensor(x)

frame_like <- function(frame, columns) {
  `attributes<-`(replace(unclass(frame), seq_along(columns), columns), attributes(frame))
}

# Makes the form of `rbind()`. `others` is the form for arguments without such a data frame.
make_rbind_form <- function(others) {
  function(...) {
    if (any(vapply(list(...), has_tensor_columns, NA))) stacked_frames(list(...)) else others(...)
  }
}

stacked_frames <- function(frames) {
  frames <- Filter(length, frames)
  if (!all(vapply(frames, is.data.frame, NA))) refuse_form("rbind", " for mixed arguments")
  model <- do.call(rbind, map_numbers(frames, function(x) if (is_tensor(x)) model_of(x) else x))
  frame_like(model, lapply(names(model), function(name) {
    pieces <- lapply(unname(frames), `[[`, name)
    if (holds_tensor(pieces)) move_elements(unlist, pieces) else model[[name]]
  }))
}

# Does `x[rows, column] <- value`, for rows and one column that the data frame already has.
with_cells <- function(x, subscripts, value) {
  column <- if (length(subscripts) == 2) do.call(`[`, c(list(unclass(x)), subscripts[2]))
  if (length(column) != 1 || !names(column) %in% names(x)) refuse_form("[<-.data.frame")
  places <- stats::setNames(seq_len(nrow(x)), rownames(x))
  rows <- do.call(`[`, c(list(places), subscripts[1]))
  if (anyNA(rows)) refuse_form("[<-.data.frame", " for a new row")
  columns <- unclass(x)
  columns[[names(column)]] <- lift_function(`[<-`)(column[[1]], unname(rows), value = value)
  frame_like(x, columns)
}
