# The data of nn_fit(). A *coding* says how values become tensors, so that later data are treated as
# the first were: it has the `levels` of a factor, and the codings of `columns` or of `inputs`.

is_categorical <- function(x) is.factor(x) || is.character(x)

coding_of <- function(x) {
  if (is.data.frame(x)) return(list(columns = lapply(x, coding_of)))
  if (is.list(x) && !is.object(x)) return(list(inputs = lapply(x, coding_of)))
  if (is.character(x)) return(list(levels = sort(unique(c(x)), method = "radix")))
  if (is.factor(x)) return(list(levels = levels(x)))
  list(labels = if (is.matrix(x)) colnames(x), is_double = is.double(x))
}

model_place <- function(model) {
  first <- Find(is_float, parts_of(module_state(model), c("parameter", buffer_roles)))
  if (is.null(first)) first <- tch_zeros(1)
  list(dtype = dtype_of(first), device = device_of(first))
}

level_codes <- function(x, levels, arg) {
  if (!is_categorical(x)) abort("dtype", "`", arg, "` must be a factor, as it was in training.")
  codes <- if (is.factor(x)) match(levels(x), levels)[x] else match(x, levels)
  for (k in utils::head(which(is.na(codes)), 1)) {
    abort("value", "`", arg, "` has ", encodeString(as.character(x[k]), quote = "\""), " at ", k,
      ", which is none of the levels ", toString(levels, width = 60), ".")
  }
  structure(codes, dim = dim(x))
}

# The columns of a data frame or matrix that training had, in their order then.
columns_named <- function(x, labels, arg) {
  if (identical(colnames(x), labels)) return(x)
  for (name in c(setdiff(labels, colnames(x)), labels[duplicated(labels)])) {
    abort("argument", "`", arg, "` must have one column `", name, "`, as in training.")
  }
  x[, labels, drop = FALSE]
}

coded_frame <- function(x, codings, arg) {
  x <- columns_named(as.data.frame(x), names(codings), arg)
  if (ncol(x) == 0) abort("shape", "`", arg, "` has no columns.")
  do.call(cbind, unname(Map(seq_along(x), codings, f = function(k, coding) {
    levels <- coding$levels
    if (is.null(levels)) return(data_frame_values(x[k], arg))
    outer(level_codes(x[[k]], levels, paste0(arg, "$", names(x)[k])), seq_along(levels), "==") + 0
  })))
}

coded_values <- function(x, coding, arg) {
  if (!is.null(coding$levels)) return(level_codes(x, coding$levels, arg))
  if (is_categorical(x)) abort("dtype", "`", arg, "` must hold numbers, as it did in training.")
  if (!is.null(colnames(x))) {
    if (!is.null(coding$columns)) return(coded_frame(x, coding$columns, arg))
    if (!is.null(coding$labels)) x <- columns_named(x, coding$labels, arg)
  }
  if (is.data.frame(x)) x <- data_frame_values(x, arg)
  if (isTRUE(coding$is_double) && is.integer(x)) x + 0 else x
}

# Whole numbers may be labels or positions, which a half-precision model must not round.
holding_dtype <- function(x, dtype) {
  if (!is_half(dtype)) return(dtype)
  x <- tensor(x, "float32")
  is_rounded <- tch_equal(x, round(x)) && !tch_equal(x, widened(tensor(x, dtype)))
  if (is_rounded) "float32" else dtype
}

finite_tensor <- function(x, dtype, arg) {
  if (!is.double(x) || is.object(x)) x <- as_tensor(x, arg)
  if (is_tensor(x) && !is_float(x)) return(x)
  dtype <- holding_dtype(x, dtype)
  x <- narrow_to(x, dtype, arg)
  if (!is.finite(tch_sum(widened(x)))) {
    found <- if (anyNA(x)) "`NA`" else paste("values that are infinite, or too large for", dtype)
    abort("value", "`", arg, "` has ", found, ". Remove or replace them.")
  }
  x
}

# Once the columns are joined in one matrix, their integers pass for doubles.
check_integer_columns <- function(x, coding, dtype, arg) {
  for (name in names(coding$columns) %||% coding$labels %||% names(x)) {
    is_whole <- is.integer(x[[name]]) && !is.factor(x[[name]]) || inherits(x[[name]], "integer64")
    if (is_whole) narrow_to(x[[name]], dtype, paste0(arg, "$", name))
  }
}

# A tensor in row-major memory, from which rows are quick to take.
coded <- function(x, coding, place, arg, is_input = TRUE) {
  if (is.data.frame(x)) check_integer_columns(x, coding, place$dtype, arg)
  if (!is_tensor(x)) x <- finite_tensor(coded_values(x, coding, arg), place$dtype, arg)
  if (is_sparse(x)) abort("unsupported", "`", arg, "` is sparse. Give dense batches by a function.")
  if (ndim_of(x) == 0) abort("shape", "`", arg, "` must have a dimension of cases.")
  dtype <- if (is_float(x) || is_logical(x)) holding_dtype(x, place$dtype)
  x <- tensor(narrow_to(x, dtype, arg), device = place$device)$contiguous()
  if (is_input && is_float(x) && ndim_of(x) == 1) reshaped(x, c(length(x), 1)) else x
}

# A list of the model's arguments.
coded_inputs <- function(x, coding, place, arg) {
  if (is.null(coding$inputs)) return(list(coded(x, coding, place, arg)))
  labels <- names(coding$inputs)
  is_same <- is.list(x) && length(x) == length(coding$inputs) && setequal(names(x), labels)
  if (!is_same || length(x) == 0) {
    abort("argument", "`", arg, "` must be a list of the model's inputs, as in training.")
  }
  if (!identical(names(x), labels)) x <- x[labels]
  Map(coded, x, coding$inputs, list(place), paste0(arg, "[[", seq_along(x), "]]"))
}

case_count <- function(tensors, what) {
  counts <- vapply(tensors, function(x) as.double(shape_of(x)[1]), 0)
  if (any(counts != counts[1]) || counts[1] == 0) {
    abort(
      "shape", what, " must have the same number of cases, at least one, but have ",
      toString(counts), "."
    )
  }
  counts[[1]]
}

# `data` is list(x, y). The first that a fit sees gives its coding.
coded_cases <- function(fit, data, place, args) {
  if (!is.list(data) || is.data.frame(data) || length(data) != 2) {
    abort("argument", "Validation data and batches must be `list(x, y)`, not ", describe(data), ".")
  }
  if (setequal(names(data), c("x", "y"))) data <- data[c("x", "y")]
  if (is.data.frame(data[[2]]) && ncol(data[[2]]) == 1) data[[2]] <- data[[2]][[1]]
  coding <- fit$coding %||% list(x = coding_of(data[[1]]), y = coding_of(data[[2]]))
  x <- coded_inputs(data[[1]], coding$x, place, args[1])
  y <- coded(data[[2]], coding$y, place, args[2], is_input = FALSE)
  case_count(c(x, list(y)), paste0("`", args[1], "` and `", args[2], "`"))
  fit$coding <- coding
  list(x = x, y = y)
}

# A *source* has `read`, a function that gives batches, or `cases` and the `rows` to use of them.
new_source <- function(fit, given, args) {
  place <- model_place(fit$model)
  if (is.function(given)) {
    args <- paste0(args[1], "(i)[[", 1:2, "]]")
    return(list(read = function(i) {
      batch <- given(i)
      if (!is.null(batch)) coded_cases(fit, batch, place, args)
    }))
  }
  cases <- coded_cases(fit, given, place, args)
  list(cases = cases, rows = seq_len(shape_of(cases$y)[1]))
}

fit_sources <- function(fit, x, y, validation) {
  if (is.function(x) != is.null(y)) {
    abort("argument", "Give `x` and `y`, or as `x` alone a function that gives batches.")
  }
  training <- new_source(fit, if (is.function(x)) x else list(x, y), c("x", "y"))
  count <- length(training$rows)
  is_new <- is.null(fit$validates)
  if (is.numeric(validation)) {
    size <- round(check_share(validation, "validation") * count)
    if (size == 0 || size == count) {
      abort("argument", "A share as `validation` must leave cases of `x` and `y` on both sides.")
    }
    if (is_new) fit$held_out <- sort(sample.int(count, size))
    if (size != length(fit$held_out)) abort("argument", "`validation` must be as it was before.")
    validation <- NULL
  }
  if (!is_new && count != fit$count && (!is.null(fit$held_out) || !is.null(fit$done))) {
    abort("shape", "This fit must resume with its ", count_text(fit$count), " cases.")
  }
  if (!is.null(validation)) {
    args <- paste0("validation", if (!is.function(validation)) c("[[1]]", "[[2]]"))
    validation <- new_source(fit, validation, args)
  }
  if (!is.null(fit$held_out)) {
    validation <- validation %||% list(cases = training$cases, rows = fit$held_out)
    training$rows <- training$rows[-fit$held_out]
  }
  if (!is_new && fit$validates == is.null(validation)) {
    abort("argument", "This fit must resume with", if (!fit$validates) "out", " `validation`.")
  }
  fit$validates <- !is.null(validation)
  fit$count <- count
  list(training = training, validation = validation)
}

split_rows <- function(rows, size, device) {
  count <- length(rows)
  sizes <- c(rep(size, count %/% size), if (count %% size > 0) count %% size)
  last <- length(sizes)
  if (size > 1 && last > 1 && sizes[last] == 1) sizes <- c(sizes[-c(last - 1, last)], size + 1)
  tch_split(tensor(rows, "int64", device = device), sizes)
}

# A function of i that gives what a step takes, or NULL: a batch, or a tensor of its rows.
batches_of <- function(fit, source, rows) {
  if (!is.null(source$read)) return(source$read)
  batches <- split_rows(rows, fit$batch_size, device_of(source$cases$y))
  function(i) if (i <= length(batches)) batches[[i]]
}

take_rows <- function(tensors, rows) lapply(tensors, tch_index_select, 1, rows)

batch_from <- function(cases, given) {
  if (is.null(cases)) return(given)
  list(x = take_rows(cases$x, given), y = tch_index_select(cases$y, 1, given))
}
