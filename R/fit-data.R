# The data of nn_fit(). A *coding* says how values become tensors, so that later data are treated as
# the first were: it has the `levels` of a factor, and the codings of `columns` or of `inputs`.

is_categorical <- function(x) is.factor(x) || is.character(x)

coding_of <- function(x) {
  if (is.data.frame(x)) return(list(columns = lapply(x, coding_of)))
  if (is_plain_list(x)) return(list(inputs = lapply(x, coding_of)))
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

# Gives `dtype`, or float32 if `x` holds whole numbers that a half-precision `dtype` would round.
# They may be labels or positions, which must stay exact.
holding_dtype <- function(x, dtype) {
  if (!is_half(dtype)) return(dtype)
  x <- tensor(x, "float32")
  is_rounded <- tch_equal(x, round(x)) && !tch_equal(x, upcast_half(tensor(x, dtype)))
  if (is_rounded) "float32" else dtype
}

finite_tensor <- function(x, dtype, arg) {
  if (!is.double(x) || is.object(x)) x <- as_tensor(x, arg)
  if (is_tensor(x) && !is_float(x)) return(x)
  dtype <- holding_dtype(x, dtype)
  x <- narrow_to(x, dtype, arg)
  if (!is.finite(tch_sum(upcast_half(x)))) {
    found <- if (anyNA(x)) "`NA`" else paste("values that are infinite, or too large for", dtype)
    abort("value", "`", arg, "` has ", found, ". Remove or replace them.")
  }
  x
}

# Fails if `dtype` would round an integer column. This is checked first, since integers cannot be
# told from doubles once the columns are joined in one matrix.
check_integer_columns <- function(x, coding, dtype, arg) {
  for (name in names(coding$columns) %||% coding$labels %||% names(x)) {
    is_whole <- is.integer(x[[name]]) && !is.factor(x[[name]]) || inherits(x[[name]], "integer64")
    if (is_whole) narrow_to(x[[name]], dtype, paste0(arg, "$", name))
  }
}

# Converts `x` by its coding, to a tensor with the dtype and device in `place`. The tensor is in
# row-major memory, from which rows are quick to take.
encode_data <- function(x, coding, place, arg, is_input = TRUE) {
  if (is.data.frame(x)) check_integer_columns(x, coding, place$dtype, arg)
  if (!is_tensor(x)) x <- finite_tensor(coded_values(x, coding, arg), place$dtype, arg)
  if (is_sparse(x)) abort("unsupported", "`", arg, "` is sparse. Give dense batches by a function.")
  if (ndim_of(x) == 0) abort("shape", "`", arg, "` must have a dimension of cases.")
  dtype <- if (is_float(x) || is_logical(x)) holding_dtype(x, place$dtype)
  x <- tensor(narrow_to(x, dtype, arg), device = place$device)$contiguous()
  if (is_input && is_float(x) && ndim_of(x) == 1) reshape_tensor(x, c(length(x), 1)) else x
}

# As encode_data(), but gives a list of tensors: the model's arguments, or several targets.
coded_inputs <- function(x, coding, place, arg, is_input = TRUE) {
  if (is.null(coding$inputs)) return(list(encode_data(x, coding, place, arg)))
  labels <- names(coding$inputs)
  is_same <- is.list(x) && length(x) == length(coding$inputs) && setequal(names(x), labels)
  if (!is_same || length(x) == 0) {
    what <- if (is_input) "inputs" else "targets"
    abort("argument", "`", arg, "` must be a list of the model's ", what, ", as in training.")
  }
  if (!identical(names(x), labels)) x <- x[labels]
  Map(encode_data, x, coding$inputs, list(place), paste0(arg, "[[", seq_along(x), "]]"), is_input)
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

count_cases <- function(x) shape_of(tensors_in(x)[[1]])[1]

check_case_weights <- function(weights, count, arg = "weights") {
  if (!is.numeric(weights) || length(weights) != count) {
    abort(
      "shape", "`", arg, "` must have a number for each of the ", count_text(count), " cases, not ",
      describe_value(weights), "."
    )
  }
  weights <- as.double(weights)
  if (!all(is.finite(weights) & weights >= 0)) {
    abort("value", "`", arg, "` must be finite and not negative, without `NA`.")
  }
  weights
}

# Gives `x`, `y` and any `weights` of a batch or of validation data.
name_parts <- function(data) {
  has_weights <- "weights" %in% names(data)
  if (!is.list(data) || is.data.frame(data) || length(data) != 2 + has_weights) {
    abort(
      "argument", "Validation data and batches must be `list(x, y)`, not ", describe_value(data),
      ".\n",
      "Put several inputs or targets in a list of their own, and name a third part `weights`."
    )
  }
  pair <- if (has_weights) data[names(data) != "weights"] else data
  if (setequal(names(pair), c("x", "y"))) pair <- pair[c("x", "y")]
  list(x = pair[[1]], y = pair[[2]], weights = data[["weights"]])
}

# Converts `data` to the tensors `x`, `y` and any `weights`. The first data that a fit sees decide
# its coding.
coded_cases <- function(fit, data, place, args) {
  data <- name_parts(data)
  y <- data$y
  if (is.data.frame(y)) y <- if (is.list(fit$loss)) as.list(y) else if (ncol(y) == 1) y[[1]] else y
  coding <- fit$coding %||% list(x = coding_of(data$x), y = coding_of(y))
  cases <- list(
    x = coded_inputs(data$x, coding$x, place, args[1]),
    y = if (is.null(coding$y$inputs)) {
      encode_data(y, coding$y, place, args[2], is_input = FALSE)
    } else {
      coded_inputs(y, coding$y, place, args[2], is_input = FALSE)
    }
  )
  count <- case_count(tensors_in(cases), paste0("`", args[1], "` and `", args[2], "`"))
  if (!is.null(data$weights)) {
    weights <- check_case_weights(data$weights, count)
    dtype <- if (place$dtype == "float64") "float64" else "float32"
    cases$weights <- tensor(narrow_to(weights, dtype, "weights"), device = place$device)
  }
  fit$coding <- coding
  cases
}
