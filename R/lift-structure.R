# Tensor forms of the functions that move elements, or that ask about them.

structure_forms <- function() {
  c(
    forms_of(arranging_names, make_arranging_form), forms_of(asking_names, make_query_form),
    forms_of(counting_names, function(f, name) make_reading_form(f, read_whole)),
    forms_of(comparing_names, function(f, name) make_reading_form(f, read_ranks)),
    forms_of(c("which.max", "which.min"), placing_extreme),
    forms_of("cbind", make_binding_form),
    rbind = make_rbind_form(forms_of("rbind", make_binding_form)$rbind),
    forms_of(c("[", "[["), make_subscript_form),
    forms_of(c("[<-", "[[<-"), make_assignment_form),
    forms_of(c("attr<-", "attributes<-", "levels<-"), make_labelling_form),
    lapply(stats::setNames(nm = showing_names), make_printing_form),
    forms_from(list(
      c = lifted_c, diag = lifted_diag, t.default = lifted_t, split.default = lifted_split,
      asplit = lifted_asplit, sort.int = lifted_sort, xtfrm = identity, `:` = lifted_colon,
      as.list.default = function(x, ...) singles_of(x), seq.int = lifted_seq,
      seq.default = lifted_seq, as.integer = lifted_as_integer,
      as.complex = function(x, ...) lifted_as_vector(x, "complex"),
      as.logical = function(x, ...) apply_comparison("!=", as_vector(x), 0)
    )),
    lapply(
      stats::setNames(nm = c("duplicated.default", "anyDuplicated.default")), make_matching_form
    ),
    unique.default = lifted_unique,
    unlist = lifted_unlist, as.vector = lifted_as_vector, as.double = lifted_as_double,
    `storage.mode<-` = lifted_storage_mode, seq_along = make_passing_form("seq_along")
  )
}

# These functions move the elements of their first argument.
arranging_names <- c(
  "matrix", "array", "rep", "rep.int", "rep_len", "drop", "aperm.default", "unclass", "dim<-",
  "names<-", "dimnames<-", "class<-", "oldClass<-", "length<-", ".subset", ".subset2"
)

# These look at the type and the attributes alone.
asking_names <- c(
  "is.numeric", "is.double", "is.integer", "is.logical", "is.complex", "is.atomic", "is.vector",
  "is.matrix", "is.array", "is.object", "is.recursive", "typeof", "mode", "storage.mode",
  "class", "oldClass", ".class2", "inherits", "attributes", "attr", "dim", "names", "dimnames",
  "lengths", "isS4"
)

counting_names <- c(
  "as.raw", "seq_len", "vector", "numeric", "double", "integer", "logical", "which", "tabulate"
)

# These depend on the order of the values alone.
comparing_names <- c("order", "sort.list", "rank", "is.unsorted")

# Their results have no gradient.
showing_names <- c(
  "print", "cat", "format", "formatC", "paste", "paste0", "sprintf", "toString", "as.character",
  "nchar", "match", ".bincode", "max.col", "identical", "all.equal", "factor",
  "as.factor", "table", "cut", "nzchar", "deparse", "deparse1"
)

make_arranging_form <- function(f, name) {
  first <- names(formals(args(f)))[1]
  function(...) {
    arguments <- arguments_of(...)
    tags <- names(arguments) %||% ""
    at <- c(which(tags == first), which(tags == ""), 1)[1]
    x <- arguments[[at]]
    if (is_tensor(x)) arguments[[at]] <- stand_in(x)
    model <- do.call(f, read_arguments(arguments))
    if (is_tensor(x)) gather_by_model(list(x), model) else model
  }
}

make_labelling_form <- function(f, name) {
  function(x, ...) if (is_tensor(x)) shaped_as(x, f(stand_in(x), ...)) else f(x, ...)
}

make_query_form <- function(f, name) function(x, ...) f(if (is_tensor(x)) model_of(x) else x, ...)

make_reading_form <- function(f, reader) {
  function(...) do.call(f, read_arguments(arguments_of(...), reader))
}

make_printing_form <- function(name) {
  f <- get_original(name)
  function(...) {
    if (!holds_tensor(list(...))) {
      if (!has_noted_text(list(...)) || name %in% c("print", "cat")) return(f(...))
      if (name %in% c("identical", "all.equal", "match")) refuse_matching_keys(..1, ..2)
      return(note_text(f(...), list(...)))
    }
    if (name %in% c("identical", "all.equal")) refuse_if_remembered(..1, ..2)
    shown <- do.call(f, read_as_r(list(...)), quote = TRUE, envir = parent.frame())
    if (name %in% c("print", "cat")) invisible(shown) else note_text(shown, list(...))
  }
}

# Reads the ranks of `x` into R in place of its values. Ranks change less often, so a plan lasts
# longer.
read_ranks <- function(x) {
  if (!is_float(x) || anyNA(x)) return(read_as_r(x))
  values <- as_vector(tch_clone(tch_detach(x)))
  read_as_r(shaped_as(tch_searchsorted(tch_sort(values)$values, values), stand_in(x)))
}

placing_extreme <- function(f, name) {
  extreme <- if (name == "which.max") max else min
  function(x) {
    if (length(x) < 2 || anyNA(x)) f(read_as_r(x)) else which.max(read_as_r(x == extreme(x)))
  }
}

lifted_c <- function(..., recursive = FALSE, use.names = TRUE) { # nolint: object_name_linter.
  values <- list(...)
  joined <- if (holds_tensor(values)) .Call(C_join_simply, values)
  if (!is.null(joined)) return(joined)
  join <- function(values) do.call(c, c(values, list(recursive = recursive, use.names = use.names)))
  is_list <- !recursive && any(vapply(values, is.list, NA))
  if (is_list) join(map_singles(values)) else move_elements(join, values)
}

lifted_unlist <- function(x, recursive = TRUE, use.names = TRUE) { # nolint: object_name_linter.
  if (is_tensor(x)) return(x)
  if (!holds_tensor(x)) return(unlist(x, recursive, use.names))
  join <- function(x) unlist(x, recursive, use.names)
  if (!recursive && any(vapply(x, is.list, NA))) join(map_singles(x)) else move_elements(join, x)
}

lifted_as_double <- function(x = numeric(), ...) {
  refuse_noted_text(x, "as.numeric")
  if (!holds_tensor(x)) return(as.double(x, ...))
  if (is.list(x)) x <- move_elements(as.double, x)
  if (is_tensor(x)) shaped_as(as_real(x), seq_len(length(x))) else as.double(x)
}

as_real <- function(x) {
  if (is_complex(x) && any(tch_ne(imaginary_part(x), 0))) {
    warning("imaginary parts discarded in coercion", call. = FALSE)
  }
  real_part(as_dtype(x))
}

lifted_as_vector <- function(x, mode = "any") {
  if (mode %in% c("numeric", "double", "complex")) refuse_noted_text(x, "as.vector")
  if (!holds_tensor(x)) return(as.vector(x, mode))
  if (mode %in% c("numeric", "double")) return(lifted_as_double(x))
  if (mode == "list" || is.list(x) && mode == "any") return(as.vector(singles_of(x), mode))
  if (mode == "any") return(shaped_as(x, seq_len(length(x))))
  if (mode == "complex" && is_tensor(x)) return(lifted_as_vector(cast_tensor(x, "complex128")))
  note_text(as.vector(read_as_r(x), mode), x)
}

lifted_storage_mode <- function(x, value) {
  if (value %in% c("double", "numeric", "complex")) refuse_noted_text(x, "storage.mode<-")
  if (!is_tensor(x)) return(`storage.mode<-`(x, value))
  if (value %in% c("double", "numeric")) return(shaped_as(as_real(x), stand_in(x)))
  if (value == "complex") return(shaped_as(cast_tensor(x, "complex128"), stand_in(x)))
  note_text(`storage.mode<-`(read_as_r(x), value), x)
}

make_binding_form <- function(f, name) {
  function(..., deparse.level = 1) { # nolint: object_name_linter.
    values <- tag_by_expression(list(...), deparse.level, substitute(list(...)))
    if (any(vapply(values, is.data.frame, NA))) {
      return(lift_function(get_original(paste0(name, ".data.frame")))(...))
    }
    if (any(vapply(values, is.list, NA))) return(do.call(f, map_singles(values)))
    move_elements(function(values) do.call(f, values), values)
  }
}

lifted_diag <- function(x = 1, ...) {
  # By itself, one number is a size.
  is_size <- length(x) == 1 && ...length() == 0 && is.null(dim(x))
  if (is_size) diag(read_whole(x)) else make_arranging_form(diag)(x, ...)
}

lifted_t <- function(x) {
  if (ndim_of(x) == 2) shaped_as(t(without_names(x)), t(stand_in(x))) else make_arranging_form(t)(x)
}

lifted_split <- function(x, f, ...) {
  if (!is_tensor(x)) return(split.default(x, read_as_r(f), ...))
  lapply(split.default(stand_in(x), read_as_r(f), ...), gather_by_model, pieces = list(x))
}

lifted_asplit <- function(x, ...) {
  if (!is_tensor(x)) return(do.call(asplit, read_as_r(list(x, ...))))
  parts <- asplit(stand_in(x), ...)
  parts[] <- lapply(parts, gather_by_model, pieces = list(x))
  parts
}

# nolint start: object_name_linter.
lifted_sort <- function(x, partial = NULL, na.last = NA, decreasing = FALSE, method = NULL,
                        index.return = FALSE) {
  if (is.null(names(x)) && !index.return && is_float(x)) {
    sorted <- sort.ctensor(without_names(x), decreasing, na.last)
    return(shaped_as(sorted, seq_len(length(sorted))))
  }
  order <- order(read_ranks(x), na.last = na.last, decreasing = decreasing)
  sorted <- gather_by_model(list(x), stand_in(x)[order])
  if (index.return) list(x = sorted, ix = order) else sorted
}
# nolint end

# R's methods for matrices and data frames come here with a list of their rows.
make_matching_form <- function(name) {
  f <- get_original(name)
  function(x, incomparables = FALSE, ...) {
    is_ranked <- is_tensor(x) && isFALSE(incomparables)
    f(if (is_ranked) read_ranks(x) else read_as_r(x), read_as_r(incomparables), ...)
  }
}

lifted_unique <- function(x, ...) {
  if (!holds_tensor(x)) {
    return(do.call(unique.default, c(list(x), read_as_r(list(...))), quote = TRUE))
  }
  places <- which(!make_matching_form("duplicated.default")(x, ...))
  if (is_tensor(x)) gather_by_model(list(x), places) else unname(x[places])
}

# The sequence of `count` steps of `by` after `from`. As in R, `count` is rounded down after adding
# a little.
make_steps <- function(from, by, count) {
  apply_arithmetic(
    "+", from, apply_arithmetic("*", 0:read_whole(apply_arithmetic("+", count, 1e-10)), by)
  )
}

lifted_colon <- function(from, to) {
  if (!is_tensor(from) || !requires_grad(from)) {
    return(read_as_r(from):read_whole_beyond(to, read_as_r(from)))
  }
  by <- if (apply_comparison("<=", from, to)) 1 else -1
  make_steps(as_vector(from)[[1]], by, apply_arithmetic("*", apply_arithmetic("-", to, from), by))
}

# The last of the values that are whole steps from `from`, and not beyond `to`.
read_whole_beyond <- function(to, from) {
  if (is_tensor(to)) from + read_whole((as_dtype(to) - from) * (1 + 1e-12)) else to
}

# nolint start: object_name_linter.
lifted_seq <- function(from = 1, to = 1, by = 1, length.out = NULL, along.with = NULL, ...) {
  count <- if (!is.null(length.out)) ceiling(read_as_r(length.out))
  if (!missing(along.with)) count <- length(along.with)
  if (nargs() == 1 && !missing(from)) {
    return(if (length(from) == 1) lifted_colon(1L, from) else seq_len(length(from)))
  }
  if (any(lengths(list(from, to, by)) != 1)) abort("shape", "`from`, `to` and `by` must be single.")
  from <- lifted_as_vector(from)
  by <- lifted_as_vector(by)
  to <- lifted_as_vector(to)
  if (is.null(count)) return(seq_to_end(from, to, if (!"by" %in% names(match.call())) NULL else by))
  seq_of_count(from, to, by, count, c("from", "to") %in% names(match.call()))
}
# nolint end

seq_to_end <- function(from, to, by) {
  if (is.null(by)) return(lifted_colon(from, to))
  count <- apply_arithmetic("/", apply_arithmetic("-", to, from), by)
  if (!isTRUE(apply_comparison(">=", count, 0))) {
    abort("value", "`by` must lead from `from` to `to`.")
  }
  make_steps(from, by, count)
}

seq_of_count <- function(from, to, by, count, has_ends) {
  steps <- seq_len(count) - 1L
  if (all(has_ends)) by <- apply_arithmetic("/", apply_arithmetic("-", to, from), max(count - 1, 1))
  if (identical(has_ends, c(FALSE, TRUE))) {
    return(apply_arithmetic("-", to, apply_arithmetic("*", rev(steps), by)))
  }
  apply_arithmetic("+", from, apply_arithmetic("*", steps, by))
}

make_subscript_form <- function(f, name) {
  function(x, ...) {
    arguments <- arguments_of(...)
    taken <- if (name == "[" && holds_tensor(arguments)) take_by_data(x, arguments)
    if (!is.null(taken)) return(taken)
    arguments <- read_arguments(arguments)
    if (!is_tensor(x)) return(do.call(f, c(list(x), arguments)))
    model <- do.call(f, c(list(stand_in(x)), arguments))
    options <- which(names(arguments) %in% c("drop", "exact"))
    subscripts <- arguments[!seq_along(arguments) %in% options]
    if (length(subscripts) < 2 || anyNA(model) || is.object(model)) {
      return(gather_by_model(list(x), model))
    }
    # The engine takes rows and columns without looking at each element.
    labels <- dimnames(x)
    for (k in seq_along(subscripts)) {
      all <- stats::setNames(seq_len(shape_of(x)[k]), labels[[k]])
      subscripts[[k]] <- unname(do.call(`[`, c(list(all), subscripts[k])))
    }
    shaped_as(.External(C_operate, "subset", x, unname(subscripts), FALSE), model)
  }
}

# The codes of a factor stay a tensor, so that they can serve as positions in `take_by_data()`.
lifted_as_integer <- function(x, ...) {
  is_codes <- is_tensor(x) && !is.null(attributes_of(x)[["levels"]]) && dtype_of(x) == "int32"
  if (is_codes && ndim_of(x) == 1) without_names(x) else as.integer(read_whole(x))
}

# Gives `x[i]` or `x[i, ...]` where `i` is a tensor of data with positions, and NULL for any other
# subscript. A plan then checks only that the positions are in range, and serves other ones too.
take_by_data <- function(x, subscripts) {
  i <- subscripts[[1]]
  if (missing(i) || !holds_positions(i) || !has_plain_rows(x, length(subscripts))) return()
  i <- without_names(i)
  if (!all(tch_logical_and(tch_ge(i, 1L), tch_le(i, NROW(x))))) return()
  values <- if (is_tensor(x)) {
    without_names(x)
  } else {
    as_dtype(x, if (is.logical(x)) "bool" else "float64")
  }
  if (length(subscripts) == 1) values <- as_vector(values)
  rows <- tch_index_select(values, 1, cast_tensor(i, "int64"))
  if (length(subscripts) == 1) return(rows)
  rows <- with_attributes(rows, if (!is.null(dimnames(x))) list(dimnames = dimnames(x)))
  do.call(lift_function(`[`), c(list(rows), alist(, )[1], subscripts[-1])) # nolint
}

holds_positions <- function(i) {
  is_vector <- is_tensor(i) && !is_sparse(i) && ndim_of(i) == 1 && length(i) > 1
  is_vector && !is_logical(i) && !is_complex(i) && !has_gradient(i)
}

# Whether `x` is plain numbers with `rank` dimensions and no row names. The row names of a result
# would depend on the positions.
has_plain_rows <- function(x, rank) {
  is_numbers <- if (is_tensor(x)) !is_sparse(x) else is.double(x) || is.logical(x) && !anyNA(x)
  own <- if (is_numbers) attributes_of(x)
  is_numbers && all(names(own) %in% c("dim", "dimnames")) && is.null(own$dimnames[[1]]) &&
    length(own[["dim"]]) == if (rank > 1) rank else 0
}

make_assignment_form <- function(f, name) {
  function(x, ..., value) {
    if (missing(value)) return(with_last_as_value(sys.function(), x, ...))
    changed <- if (name == "[<-") .Call(C_put_simply, x, environment(), value)
    if (!is.null(changed)) return(changed)
    is_numeric <- are_numbers_assigned(x, value, name)
    if (is_numeric && name == "[<-" && is_masking(x, value, ...)) {
      return(choose_elements(..1, value, x, stand_in(x)))
    }
    subscripts <- read_arguments(arguments_of(...))
    put <- function(values) do.call(f, c(values[1], subscripts, value = values[2]), quote = FALSE)
    if (is_numeric && has_tensor(x, value)) {
      return(write_in_place(x, subscripts, value, name) %||% move_elements(put, list(x, value)))
    }
    if (name == "[<-" && is.data.frame(x) && is_tensor(value)) {
      return(with_cells(x, subscripts, value))
    }
    note_text(put(as_plain_assignment(x, value, name)), list(x, value))
  }
}

are_numbers_assigned <- function(x, value, name) {
  (is_numbers(x) || is.null(x) && name == "[<-") && is_numbers(value)
}

# The target and the value for R's own assignment, where they are not both numbers.
as_plain_assignment <- function(x, value, name) {
  if (is.character(x) || is.character(value) && is_tensor(x)) return(read_as_r(list(x, value)))
  if (isS4(x) && is_tensor(value)) refuse_form(name)
  list(singles_of(x), if (name == "[<-") singles_of(value) else value)
}

# Whether an assignment is `x[mask] <- one value`, which a plan can repeat for any mask.
is_masking <- function(x, value, ...) {
  ...length() == 1 && !missing(..1) && is_tensor(..1) && is_logical(..1) &&
    length(..1) == length(x) && length(value) == 1
}

# Does `x[...] <- value` for elements that exist, or gives NULL. Unlike `move_elements()`, it has R
# work out only the positions that are assigned.
write_in_place <- function(x, subscripts, value, name) {
  if (name != "[<-" && length(value) != 1 || is_truths(x) && is_truths(value)) return()
  model <- stand_in(x)
  getter <- sub("<-", "", name)
  positions <- tryCatch(do.call(getter, c(list(model), subscripts)), error = function(error) NA)
  if (is.object(model) || anyNA(positions) || !length(value) %in% c(1, length(positions))) return()
  device <- device_among(list(x, value))
  x <- as_dtype(x %||% numeric(), if (is_complex(value)) "complex128" else "float64", device)
  if (requires_grad(x) && x$is_leaf) x <- tch_clone(x)
  value <- as_vector(as_dtype(value, "float64", device))
  shaped_as(.External(C_operate, "subassign", x, value, list(as.vector(positions))), model)
}
