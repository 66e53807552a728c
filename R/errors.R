# Signals a ctensor error. The C code calls this too.
abort <- function(cause, ..., call = user_call()) {
  classes <- c(paste0("ctensor_error_", cause), "ctensor_error")
  stop(errorCondition(paste0(...), class = classes, call = call))
}

# The namespace of the code that runs in a frame. What eval() runs counts as the user's.
home_of <- function(frame) topenv(environment(sys.function(frame)) %||% globalenv())

# The call by which the user's code entered the package.
user_call <- function() {
  parents <- sys.parents()
  homes <- lapply(seq_along(parents), home_of)
  is_ours <- vapply(homes, identical, NA, topenv())
  is_passing <- is_ours | vapply(homes, identical, NA, .BaseNamespaceEnv)
  # A function that the C code calls is its own parent. The frame before it made the .Call().
  parents <- pmin(parents, seq_along(parents) - 1)
  frame <- sys.parent()
  entry <- 0
  while (frame > 0 && is_passing[frame]) {
    if (is_ours[frame]) entry <- frame
    frame <- parents[frame]
  }
  if (entry > 0) as_typed(sys.call(entry), sys.frame(entry))
}

# A method's call as the user typed it: x + y for Ops.ctensor(x, y).
as_typed <- function(call, frame) {
  generic <- get0(".Generic", frame, inherits = FALSE)
  if (!is.null(generic)) call[[1]] <- as.name(generic)
  # Some primitives pass values, not expressions, and those do not print well.
  for (i in seq_along(call)[-1]) {
    if (is.object(call[[i]]) || (is.atomic(call[[i]]) && length(call[[i]]) > 5)) {
      call[[i]] <- as.name(if (is_tensor(call[[i]])) "<tensor>" else "<values>")
    }
  }
  call
}

describe <- function(x) .Call(C_describe, x)

shape_text <- function(shape) {
  paste0("{", paste(format(shape, scientific = FALSE, trim = TRUE), collapse = ","), "}")
}

count_text <- function(n) format(n, big.mark = ",", scientific = FALSE, decimal.mark = ".")

check_flag <- function(x, arg) {
  if (!isTRUE(x) && !isFALSE(x)) {
    abort("argument", "`", arg, "` must be TRUE or FALSE, not ", describe(x), ".")
  }
  x
}

check_choice <- function(x, choices, arg) {
  if (!is.character(x) || length(x) != 1 || !x %in% choices) {
    listed <- paste0('"', choices, '"', collapse = ", ")
    abort("argument", "`", arg, "` must be one of ", listed, ", not ", describe(x), ".")
  }
  x
}

check_number <- function(x, arg) .Call(C_number, x, arg)

check_whole <- function(x, arg, min = -Inf, max = Inf) {
  x <- check_number(x, arg)
  if (!is.finite(x) || x != trunc(x) || x < min || x > max) {
    range <- if (max < Inf) paste(" from", min, "to", max) else if (min > -Inf) paste(" from", min)
    abort("argument", "`", arg, "` must be a whole number", range, ", not ", x, ".")
  }
  x
}

check_wholes <- function(x, arg) .Call(C_wholes, x, arg)

# From 1-based or negative to 1-based.
check_dim <- function(dim, ndim, arg = "dim") .Call(C_dim_among, dim, ndim, arg)

check_dims <- function(dims, ndim, arg = "dim") {
  dims <- vapply(check_wholes(dims, arg), check_dim, 0L, ndim, arg)
  if (anyDuplicated(dims)) {
    abort("index", "`", arg, "` names dimension ", dims[anyDuplicated(dims)], " twice.")
  }
  dims
}

check_list <- function(x, arg) {
  if (!is.list(x)) abort("argument", "`", arg, "` must be a list, not ", describe(x), ".")
  x
}

# Base verbs would ignore PyTorch's arguments.
refuse_dim <- function(names, generic, instead = paste0("tch_", generic)) {
  if (any(c("dim", "keepdim") %in% names)) {
    abort("argument", "`", generic, "()` takes every element. For a `dim`, use `", instead, "()`.")
  }
}

check_no_dots <- function(...) {
  if (...length() > 0) {
    name <- c(setdiff(...names(), c("", NA)), "...")[1]
    abort("argument", "The argument `", name, "` does not work on tensors here.")
  }
}
