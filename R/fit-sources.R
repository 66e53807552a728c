# Where the batches of nn_fit() and predict() come from.
#
# What was *given* is a list of the arguments `x`, `y`, `weights` and `validation`, or with a
# `formula` and its `data` in place of the first two. A *source* is made of that. It has `cases` in
# memory and the `rows` to use of them, or `open()`, which starts a pass over a loader or function.

is_dataset <- function(x) inherits(x, c("ctensor_dataset", "ctensor_iterable_dataset"))

gives_batches <- function(x) is_loader(x) || is_dataset(x) || is.function(x)

gather_data <- function(x, y, data, validation, has_design) {
  is_formula <- inherits(x, "formula")
  if (is_formula || has_design) {
    frames <- Filter(Negate(is.null), list(if (!is_formula) x, y, data))
    if (length(frames) > 1) abort("argument", "Give a formula and `data`, without `y`.")
    data <- if (length(frames) == 1) check_frame(frames[[1]], "data")
    return(list(formula = if (is_formula) x, data = data, validation = validation))
  }
  if (!is.null(data)) abort("argument", "`data` needs a formula as `x`, such as `y ~ .`.")
  if (inherits(x, "ctensor_generator")) check_dataset(x)
  if (is.null(x) || gives_batches(x) != is.null(y)) {
    abort("argument", "Give `x` and `y`, or as `x` alone a loader or a function of batches.")
  }
  list(x = x, y = y, validation = validation)
}

# Adds the case weights to `given`. As in lm(), their `code` may name columns of `data`. The weights
# of a data frame for validation are then computed from its own columns.
add_weights <- function(given, code, weights, frame) {
  columns <- intersect(all.vars(code), names(given$data))
  if (length(columns) == 0 || "$" %in% all.names(code)) {
    given$weights <- weights
  } else {
    given$weights <- as_argument_errors(eval(code, given$data, frame))
    if (is.data.frame(given$validation)) {
      values <- pick_columns(given$validation, columns, "validation")
      given$validation_weights <- as_argument_errors(eval(code, values, frame))
    }
  }
  if (!is.null(given$weights) && gives_batches(given$x)) {
    abort("argument", "Batches bring their own weights, as `list(x, y, weights = w)`.")
  }
  given
}

# `passed` names the arguments of the call.
refuse_batching <- function(given, passed) {
  if (!gives_batches(given$x) || is_dataset(given$x)) return()
  # Validation data in memory is cut into batches all the same.
  is_in_memory <- is.list(given$validation) || is_dataset(given$validation)
  for (name in intersect(c("shuffle", if (!is_in_memory) "batch_size"), passed)) {
    abort("argument", "A loader or function as `x` makes its own batches. Leave `", name, "` out.")
  }
}

as_loader <- function(x, batch_size, shuffle) {
  if (is_dataset(x)) dataloader(x, batch_size, shuffle && !is_stream(x)) else x
}

# Gives two functions for a loader or a function of batches. `open()` starts a pass, and gives a
# function of i that gives batch i, or NULL after the last. `close()` frees the workers of a pass
# that is not finished.
new_passes <- function(given) {
  iterator <- NULL
  list(close = function() if (!is.null(iterator)) iterator(close = TRUE), open = function() {
    if (!is_loader(given)) return(given)
    iterator <<- dataloader_make_iter(given)
    function(i) dataloader_next(iterator)
  })
}

# `is_fixed` says that none of the user's code can change the data between epochs.
new_source <- function(fit, given, args, is_fixed, shuffle = FALSE) {
  place <- model_place(fit$model)
  if (!gives_batches(given)) {
    cases <- coded_cases(fit, given, place, args)
    return(list(cases = cases, rows = seq_len(count_cases(cases$y))))
  }
  given <- as_loader(given, fit$batch_size, shuffle)
  args <- paste0(if (is_loader(given)) "batch" else paste0(args[1], "(i)"), "[[", 1:2, "]]")
  plain <- if (is_loader(given) && is_fixed) plain_cases(given)
  if (!is.null(plain) && all(vapply(plain$tensors, device_of, "") == place$device)) {
    cases <- coded_cases(fit, plain$tensors, place, args)
    open <- function() plan_row_batches(given, plain$rows, place$device)
    return(list(loader = given, cases = cases, open = open))
  }
  passes <- new_passes(given)
  list(loader = if (is_loader(given)) given, close = passes$close, open = function() {
    read <- passes$open()
    function(i) if (!is.null(batch <- read(i))) coded_cases(fit, batch, place, args)
  })
}

# Plans an epoch of a loader that only takes rows of tensors. Each batch is given as its row
# numbers, so that the compiled step gathers the rows itself.
plan_row_batches <- function(loader, rows, device) {
  rows <- rows[draw_order(loader)]
  if (length(rows) == 0) return(function(i) NULL)
  read_list(tch_split(tensor(rows, "int64", device = device), loader$batch_size))
}

read_list <- function(batches) {
  force(batches)
  function(i) if (i <= length(batches)) batches[[i]]
}

count_held_out <- function(share, count) {
  size <- round(check_share(share, "validation") * count)
  if (size == 0 || size == count) {
    abort("argument", "A share as `validation` must leave cases of `x` and `y` on both sides.")
  }
  size
}

# A case of weight 0 is not used at all. Gives the source with the `mean_weight` of the others.
drop_weightless <- function(source) {
  if (is.null(source$rows) || is.null(source$cases$weights)) return(source)
  weights <- as.double(source$cases$weights)[source$rows]
  if (!any(weights > 0)) abort("value", "All cases for training or for validation have weight 0.")
  source$rows <- source$rows[weights > 0]
  source$mean_weight <- mean(weights[weights > 0])
  source
}

fit_sources <- function(fit, given, run) {
  is_fixed <- length(run$callbacks) == 0
  data <- if (gives_batches(given$x)) given$x else list(given$x, given$y, weights = given$weights)
  training <- new_source(fit, data, c("x", "y"), is_fixed, fit$shuffle)
  validation <- given$validation
  count <- length(training$rows)
  is_new <- is.null(fit$validates)
  if (is.numeric(validation)) {
    if (count == 0) abort("argument", "With batches, `validation` must be data, not a share.")
    size <- count_held_out(validation, count)
    if (is_new) fit$held_out <- fit$held_out %||% sort(sample.int(count, size))
    if (size != length(fit$held_out)) abort("argument", "`validation` must be as it was before.")
    validation <- NULL
  }
  if (!is_new) check_resumes(fit, count, !is.null(validation), !is.null(given$weights))
  if (!is.null(validation)) {
    args <- paste0("validation", if (!gives_batches(validation)) c("[[1]]", "[[2]]"))
    validation <- new_source(fit, validation, args, is_fixed)
  }
  if (!is.null(fit$held_out)) {
    validation <- validation %||% list(cases = training$cases, rows = fit$held_out)
    training$rows <- training$rows[-fit$held_out]
  }
  sources <- lapply(list(training = training, validation = validation), drop_weightless)
  fit$validates <- !is.null(validation)
  fit$is_weighted <- if (!is.null(given$weights)) TRUE
  fit$count <- count
  sources
}

check_resumes <- function(fit, count, has_validation, has_weights) {
  if (count != fit$count && (!is.null(fit$held_out) || !is.null(fit$done))) {
    abort("shape", "This fit must resume with its ", count_text(fit$count), " cases.")
  }
  if (fit$validates != (has_validation || !is.null(fit$held_out))) {
    abort("argument", "This fit must resume with", if (!fit$validates) "out", " `validation`.")
  }
  if (isTRUE(fit$is_weighted) != has_weights) {
    abort("argument", "This fit must resume with", if (has_weights) "out", " `weights`.")
  }
}

batch_sizes <- function(count, size) {
  sizes <- c(rep(size, count %/% size), if (count %% size > 0) count %% size)
  last <- length(sizes)
  if (size > 1 && last > 1 && sizes[last] == 1) c(sizes[-c(last - 1, last)], size + 1) else sizes
}

# Gives the number of batches in an epoch, or NA for a function or a loader that does not tell.
count_batches <- function(fit, source) {
  if (!is.null(source$loader)) return(length(source$loader))
  if (is.null(source$rows)) NA else length(batch_sizes(length(source$rows), fit$batch_size))
}

split_rows <- function(rows, size, device) {
  tch_split(tensor(rows, "int64", device = device), batch_sizes(length(rows), size))
}

# A function of i that gives what a step takes, or NULL: a batch, or a tensor of its rows.
batches_of <- function(fit, source, rows) {
  if (!is.null(source$open)) return(source$open())
  read_list(split_rows(rows, fit$batch_size, device_of(source$cases$x[[1]])))
}

# As batches_of(), for an epoch of training. If the epoch has begun, a loader draws its order again
# from the same seed, and is read up to where it was.
resume_batches <- function(fit, source) {
  if (fit$done == 0 || is.null(source$loader)) return(batches_of(fit, source, fit$order))
  set_random_seed(fit$first_seed)
  batch <- source$open()
  for (i in seq_len(fit$done)) batch(i)
  set_random_seed(fit$seed)
  batch
}

take_rows <- function(tensors, rows) map_tensors(tensors, function(x) tch_index_select(x, 1, rows))

batch_from <- function(cases, given) if (is.null(cases)) given else take_rows(cases, given)
