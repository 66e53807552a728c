# How the items of a dataset are read, and joined into a batch.

# As in the coro package, an *iterator* is a function that gives a value at each call, and gives
# this symbol once it has no more.
exhausted <- quote(.__exhausted__.)

is_exhausted <- function(x) identical(x, exhausted)

# `x` is a sampler, an iterable dataset, an iterator, or the vector of all values.
as_value_iterator <- function(x) {
  if (is.environment(x) && !is_tensor(x)) x <- check_function(x$.iter, ".iter")()
  if (is.function(x)) return(x)
  if (is_tensor(x)) x <- tch_unbind(x)
  k <- 0
  function() if (k < length(x)) x[[k <<- k + 1]] else exhausted
}

# A list of the next `size` values, or of all that are left.
next_values <- function(iterator, size) {
  values <- list()
  while (length(values) < size && !is_exhausted(value <- iterator())) {
    values[length(values) + 1] <- list(value)
  }
  values
}

items_text <- function(rows) {
  rows <- if (is.numeric(rows)) format(rows, scientific = FALSE, trim = TRUE) else rows
  paste(if (length(rows) == 1) "item" else "items", toString(rows, width = 60))
}

# Evaluates the user's `code`. An error keeps its class, and its message says for which `rows` it
# arose. `rows` is evaluated only after an error, so it may be a variable that `code` changes.
with_items_named <- function(code, rows, verb = "read") {
  withCallingHandlers(code, error = function(error) {
    error$message <- paste0("Could not ", verb, " ", items_text(rows), ": ", error$message)
    stop(error)
  })
}

reads_batches <- function(dataset) !is.null(dataset$.getbatch) && !isTRUE(dataset$.prefers_items)

read_item <- function(dataset, row) {
  if (!is.null(dataset$.getitem)) return(dataset$.getitem(row))
  if (!is.null(dataset$.getbatch)) return(drop_batch(convert_values(dataset$.getbatch(row))))
  abort("argument", "The dataset needs a method `.getitem` or `.getbatch`.")
}

read_items <- function(dataset, rows) {
  read <- dataset$.getitem %||% function(row) read_item(dataset, row)
  last <- NULL
  with_items_named(lapply(rows, function(row) {
    last <<- row
    read(row)
  }), last)
}

# Follows a subset, and any subset within it, to the underlying `dataset`. Gives that dataset, and
# the numbers that `rows` have in it.
resolve_subsets <- function(dataset, rows) {
  while (inherits(dataset, "dataset_subset") && has_methods_of(dataset, dataset_subset)) {
    rows <- dataset$indices[rows]
    dataset <- dataset$dataset
  }
  list(dataset = dataset, rows = rows)
}

read_batch <- function(dataset, rows, collate_fn = NULL) {
  source <- resolve_subsets(dataset, rows)
  dataset <- source$dataset
  rows <- source$rows
  wants_items <- !is.null(collate_fn) && has_methods_of(dataset, tensor_dataset)
  if (wants_items || !reads_batches(dataset)) {
    return(join_items(read_items(dataset, rows), rows, collate_fn))
  }
  with_items_named((collate_fn %||% convert_values)(dataset$.getbatch(rows)), rows)
}

join_items <- function(items, rows, collate_fn) {
  force(items)
  join <- collate_fn %||% function(items) collate_items(items, rows)
  with_items_named(join(items), rows, "join")
}

is_stackable <- function(x) {
  is_tensor(x) || is.factor(x) || is.numeric(x) || is.logical(x) || is.complex(x)
}

# Turns the numbers in `x` into tensors, at any depth.
convert_values <- function(x) {
  if (is_tensor(x)) return(x)
  if (is.factor(x)) return(tensor(as.integer(x)))
  if (is_stackable(x)) return(tensor(x))
  if (is_plain_list(x) || is.data.frame(x)) lapply(x, convert_values) else x
}

# Fails unless all items agree in some property, such as their shape. `forms` has that property of
# each item, and `describe_form()` puts it into words for the message.
check_alike <- function(forms, rows, describe_form) {
  k <- which(!duplicated.default(forms))[2]
  if (is.na(k)) return()
  abort(
    "shape", items_text(rows[1]), " has ", describe_form(forms[[1]]), ", but ", items_text(rows[k]),
    " has ", describe_form(forms[[k]]), ".\nMake them alike, or give a `collate_fn`."
  )
}

sort_of_item <- function(x) {
  if (is.factor(x)) return("a factor")
  if (is_stackable(x)) return("numbers")
  if (is_plain_list(x) || is.data.frame(x)) "a list" else "other values"
}

# The default `collate_fn`. It stacks numbers, and goes into lists.
collate_items <- function(items, rows) {
  if (length(items) == 0) abort("index", "a batch needs at least one item.")
  # Items of the same class and type are of the same sort, so only the first of each is looked at.
  is_first <- !duplicated.default(lapply(items, .class2))
  sorts <- lapply(items[is_first], sort_of_item)
  check_alike(sorts, rows[is_first], identity)
  switch(sorts[[1]],
    numbers = stack_numbers(items, rows, items[is_first]),
    `a factor` = {
      check_alike(lapply(items, levels), rows, function(x) paste("the levels", toString(x, 60)))
      collate_items(lapply(items, as.integer), rows)
    },
    `a list` = {
      keys <- lapply(items, function(x) names(x) %||% seq_along(x))
      check_alike(keys, rows, function(x) paste0("the elements (", toString(x, 60), ")"))
      lapply(stats::setNames(seq_along(items[[1]]), names(items[[1]])), function(k) {
        collate_items(lapply(items, `[[`, k), rows)
      })
    },
    if (all(vapply(items, is_string, NA))) unlist(items, use.names = FALSE) else items
  )
}

# Stacks items along a new first dimension. An item that is one R number counts as 0-d, so such
# items give a vector. `examples` has one item of each class that occurs.
stack_numbers <- function(items, rows, examples) {
  are_vectors <- all(vapply(examples, function(x) !is.object(x) && is.null(dim(x)), NA))
  if (are_vectors && all(lengths(items) == 1)) return(tensor(unlist(items, use.names = FALSE)))
  tensors <- if (all(vapply(examples, is_tensor, NA))) items else lapply(items, as_tensor, "item")
  check_alike(lapply(tensors, shape_of), rows, function(x) paste("shape", shape_text(x)))
  tch_stack(tensors)
}
