# One pass of a loader. It is cut into *tasks*, each a list of the `rows` of a batch and the `seed`
# for its random draws. Tasks are made in this process, and a *reader* turns one into its batch,
# here or in a worker (R/loader-workers.R). So no batch depends on the number of workers.

# A function that evaluates code with a random stream of its own, which goes on from call to call.
new_random_stream <- function(seed) {
  force(seed)
  state <- NULL
  function(code) {
    before <- random_seed()
    on.exit({
      state <<- random_seed()
      set_random_seed(before)
    })
    if (is.null(state)) set.seed(seed) else set_random_seed(state)
    code
  }
}

draw_seed <- function() sample.int(.Machine$integer.max, 1)

# Makes a function that gives the rows of the next batch, or NULL after the last. An iterable
# dataset has no rows, so it gets empty ones until its reader reports the end.
plan_rows <- function(loader) {
  if (is_stream(loader$dataset)) return(function() integer())
  count <- length(loader$dataset)
  if (!is.null(loader$batch_sampler)) {
    batches <- as_value_iterator(loader$batch_sampler)
    return(function() {
      rows <- batches()
      if (!is_exhausted(rows)) check_items(rows, count, "batch_sampler")
    })
  }
  size <- loader$batch_size %||% 1
  if (!is.null(loader$sampler)) {
    fewest <- if (loader$drop_last) size else 1
    items <- as_value_iterator(loader$sampler)
    return(function() {
      rows <- next_values(items, size)
      if (any(lengths(rows) != 1)) {
        abort("index", "`sampler` must give one item at a time. For more, use `batch_sampler`.")
      }
      if (length(rows) >= fewest) check_items(rows, count, "sampler")
    })
  }
  order <- draw_order(loader)
  done <- 0
  function() {
    first <- done + 1
    done <<- min(done + size, length(order))
    if (done >= first) order[first:done]
  }
}

# The items of an epoch in their order, for a loader without samplers.
draw_order <- function(loader) {
  count <- known_length(loader$dataset)
  order <- if (loader$shuffle) sample.int(count) else seq_len(count)
  if (loader$drop_last) order[seq_len(count - count %% loader$batch_size)] else order
}

# Makes a function that gives the next task, or NULL after the last. Workers ask for tasks ahead of
# time. So a sampler draws from a random stream of its own, or else the number of workers would
# decide how its draws alternate with those of the training.
plan_tasks <- function(loader) {
  next_rows <- plan_rows(loader)
  draws <- is.null(plain_cases(loader))
  next_task <- function() {
    rows <- next_rows()
    if (!is.null(rows)) list(rows = rows, seed = if (draws) draw_seed())
  }
  if (!draws) return(next_task)
  in_stream <- new_random_stream(draw_seed())
  function() in_stream(next_task())
}

new_reader <- function(loader) {
  cases <- plain_cases(loader)
  if (!is.null(cases)) return(function(task) gather_rows(cases$tensors, cases$rows[task$rows]))
  dataset <- loader$dataset
  collate_fn <- loader$collate_fn
  read <- if (is_stream(dataset)) {
    new_stream_reader(dataset, loader$batch_size, loader$drop_last, collate_fn)
  } else if (is.null(loader$batch_size)) {
    function(rows) (collate_fn %||% convert_values)(read_items(dataset, rows)[[1]])
  } else {
    function(rows) read_batch(dataset, rows, collate_fn)
  }
  function(task) new_random_stream(task$seed)(read(task$rows))
}

new_stream_reader <- function(dataset, size, drop_last, collate_fn) {
  force(list(dataset, size, drop_last, collate_fn))
  iterator <- NULL
  count <- 0
  next_item <- function() {
    item <- iterator()
    if (is_exhausted(item)) iterator <<- function() exhausted else count <<- count + 1
    item
  }
  function(rows) {
    iterator <<- iterator %||% as_value_iterator(dataset)
    items <- with_items_named(next_values(next_item, size %||% 1), count + 1)
    if (length(items) < if (drop_last) size else 1) return(exhausted)
    if (is.null(size)) return((collate_fn %||% convert_values)(items[[1]]))
    join_items(items, count - length(items) + seq_along(items), collate_fn)
  }
}

# An *epoch* is a list of two functions: `read_as_r()` gives the next batch, and `end()` frees all.
start_epoch <- function(loader) {
  next_task <- plan_tasks(loader)
  if (loader$num_workers > 0) return(start_epoch_on_workers(loader, next_task))
  read <- new_reader(loader)
  list(end = function() NULL, read = function() {
    task <- next_task()
    if (is.null(task)) exhausted else read(task)
  })
}

#' @rdname dataloader
#' @export
dataloader_make_iter <- function(dataloader) {
  if (!is_loader(dataloader)) {
    abort("argument", "`dataloader` must be a loader, not ", describe_value(dataloader), ".")
  }
  epoch <- start_epoch(dataloader)
  has_failed <- FALSE
  end_epoch <- function() {
    if (!is.null(epoch)) epoch$end()
    epoch <<- NULL
    exhausted
  }
  structure(class = c("ctensor_iterator", "function"), function(close = FALSE) {
    if (close) return(end_epoch())
    if (has_failed) {
      abort("value", "This iterator has stopped at an error or an interrupt. Make a new one.")
    }
    if (is.null(epoch)) return(exhausted)
    # An iterator that went on after a failure would leave out a batch in silence.
    has_failed <<- TRUE
    on.exit(if (has_failed) end_epoch())
    batch <- epoch$read()
    has_failed <<- FALSE
    if (is.symbol(batch) && is_exhausted(batch)) end_epoch() else batch
  })
}

#' @rdname dataloader
#' @export
dataloader_next <- function(iter, completed = NULL) {
  if (!inherits(iter, "ctensor_iterator")) {
    abort(
      "argument", "`iter` must come from `dataloader_make_iter()`, not ", describe_value(iter), "."
    )
  }
  batch <- iter()
  if (is.null(batch) && is.null(completed)) {
    abort("value", "A batch is `NULL`, which would pass for the end. Give another `completed`.")
  }
  if (is.symbol(batch) && is_exhausted(batch)) completed else batch
}

#' @export
`$.ctensor_iterator` <- function(x, name) {
  switch(name, .next = x, .length = function() length(environment(x)$dataloader))
}

#' @export
print.ctensor_iterator <- function(x, ...) {
  writeLines(if (is.null(environment(x)$epoch)) "<finished iterator>" else "<iterator of a loader>")
  invisible(x)
}

#' @exportS3Method coro::as_iterator
as_iterator.ctensor_loader <- function(x) unclass(dataloader_make_iter(x)) # nolint

#' @exportS3Method coro::as_iterator
as_iterator.ctensor_items <- function(x) { # nolint: object_name_linter.
  if (!inherits(x, "ctensor_dataset")) return(as_value_iterator(x))
  rows <- as_value_iterator(seq_len(known_length(x)))
  function() if (is_exhausted(row <- rows())) row else read_item(x, row)
}

collect_batches <- function(loader, most) {
  iter <- dataloader_make_iter(loader)
  on.exit(iter(close = TRUE))
  next_values(iter, most)
}

#' @export
as.list.ctensor_loader <- function(x, ...) collect_batches(x, Inf)

#' @rdname dataloader
#' @export
enumerate <- function(x, ...) UseMethod("enumerate")

#' @export
enumerate.default <- function(x, ...) {
  abort("argument", "`x` must come from `dataloader()`, not ", describe_value(x), ".")
}

#' @rdname dataloader
#' @export
enumerate.ctensor_loader <- function(x, max_len = 1e6, ...) {
  check_no_dots(...)
  count <- length(x)
  if (is.na(count)) return(collect_batches(x, check_whole(max_len, "max_len", 0)))
  iter <- dataloader_make_iter(x)
  done <- 0
  batch <- NULL
  batch_at <- function(k) {
    if (k < done) {
      abort("index", "`enumerate()` has gone past batch ", k, ". To keep all, use `as.list()`.")
    }
    while (done < k) {
      batch <<- iter()
      done <<- done + 1
      if (is_exhausted(batch) || done == count && !is_exhausted(iter())) {
        abort("value", "The loader does not have the ", count, " batches that `.length` promises.")
      }
    }
    batch
  }
  lapply(seq_len(count), function(k) structure(function() batch_at(k), class = "ctensor_batch"))
}

# Each batch that enumerate() lists is a function that reads the real batch. These methods call it.

#' @export
`[[.ctensor_batch` <- function(x, i) x()[[i]]

#' @export
`[.ctensor_batch` <- function(x, ...) x()[...]

#' @export
`$.ctensor_batch` <- function(x, name) do.call(`$`, list(x(), name))

#' @export
length.ctensor_batch <- function(x) length(x())

#' @export
names.ctensor_batch <- function(x) names(x())

#' @export
as.list.ctensor_batch <- function(x, ...) as.list(x(), ...)

#' @export
print.ctensor_batch <- function(x, ...) print(x(), ...)
