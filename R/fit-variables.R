# The variables of a formula, such as `log(x)`, and their values in a data frame.
#
# Each is computed as model.frame() does it, but alone, so that an error can name it. What it learns
# from the training rows is written into its code, so that its value for a row depends on that row
# alone. *Columns* are a named list of the data that the code reads.

check_frame <- function(data, arg) {
  if (is.matrix(data) && !is_tensor(data)) data <- as.data.frame(data)
  counts <- if (is_plain_list(data) && !is.null(names(data))) unique(vapply(data, NROW, 0))
  if (length(counts) == 1) {
    data <- structure(data, class = "data.frame", row.names = seq_len(counts))
  }
  if (!is.data.frame(data)) {
    abort("argument", "`", arg, "` must be a data frame, not ", describe_value(data), ".")
  }
  data
}

code_text <- function(code) toString(deparse1(code, backtick = FALSE), width = 60)

# Gives the code of the `response` and of the `inputs`. Each of the `terms` is a product of inputs,
# and is given as their places in `inputs`. A place is negative if the term without that input is
# not in the formula.
parse_formula <- function(formula, data) {
  if (length(formula) != 3) abort("argument", "The formula needs a response, as in `y ~ .`.")
  terms <- as_argument_errors(stats::terms(formula, data = data))
  codes <- as.list(attr(terms, "variables"))[-1]
  factors <- attr(terms, "factors")
  if (length(factors) == 0) abort("argument", "The formula has no inputs. `y ~ .` takes all.")
  is_used <- rowSums(factors) > 0
  if (is_used[1]) abort("argument", "The response `", code_text(codes[[1]]), "` is an input too.")
  is_grouping <- vapply(codes, function(code) is.call(code) && identical(code[[1]], quote(`|`)), NA)
  for (k in c(attr(terms, "offset"), which(is_grouping))) {
    abort(
      "unsupported", "A network has no offsets or random effects, as `", code_text(codes[[k]]),
      "` is.\nMake its columns plain inputs."
    )
  }
  list(
    response = codes[[1]], inputs = codes[is_used],
    terms = lapply(seq_len(ncol(factors)), function(k) {
      roles <- unname(factors[is_used, k])
      which(roles > 0) * c(1L, -1L)[roles[roles > 0]]
    })
  )
}

list_variables <- function(codes) unique(unlist(lapply(codes, all.vars)))

pick_columns <- function(data, names, arg) {
  repeated <- names(data)[duplicated(names(data))]
  for (name in c(setdiff(names, names(data)), intersect(names, repeated))) {
    abort("argument", "`", arg, "` must have one column `", name, "`.")
  }
  lapply(as.list(data)[names], function(x) if (inherits(x, "POSIXlt")) as.POSIXct(x) else x)
}

# As in lm(), a variable outside `data` is a column too, if it has a value for each row.
find_columns <- function(codes, data, env) {
  names <- list_variables(codes)
  count <- nrow(data) %||% NROW(compute_variable(codes[[1]], list(), env))
  outer <- mget(setdiff(names, names(data)), env, ifnotfound = list(NULL), inherits = TRUE)
  outer <- Filter(function(x) !is.function(x) && NROW(x) == count, outer)
  if (!any(names %in% c(names(data), names(outer)))) {
    abort("argument", "`data` must have one column `", c(names, code_text(codes[[1]]))[1], "`.")
  }
  pick_columns(c(as.list(data), outer), intersect(names, c(names(data), names(outer))), "data")
}

slice_rows <- function(x, rows) if (length(dim(x)) == 2) x[rows, , drop = FALSE] else x[rows]

slice_all <- function(columns, rows) lapply(columns, slice_rows, rows)

# Names the kind of the values `x`, in words that suit a message. Gives NA if they cannot be an
# input.
kind_of_values <- function(x) {
  if (!is.atomic(x) || is.null(x) || is_tensor(x) || length(dim(x)) > 2) return(NA_character_)
  if (is_categorical(x)) return(if (NCOL(x) == 1) "a factor or text" else NA_character_)
  kinds <- c(Date = "dates", POSIXct = "date-times", difftime = "time differences")
  is_number <- typeof(x) %in% c("logical", "integer", "double")
  unname(c(kinds[inherits(x, names(kinds), which = TRUE) > 0], if (is_number) "numbers", NA)[1])
}

check_kind <- function(x, kind, name, arg) {
  if (!identical(kind_of_values(x), kind)) {
    abort(
      "dtype", "`", name, "` in `", arg, "` must be ", kind, ", as in training, not of class \"",
      class(x)[1], "\"."
    )
  }
}

match_levels <- function(x, levels, name, arg) {
  x <- as.character(x)
  codes <- match(x, levels, incomparables = NA)
  unseen <- unique(x[is.na(codes) & !is.na(x)])
  if (length(unseen) > 0) {
    abort(
      "value", "`", name, "` in `", arg, "` has the level ", encodeString(unseen[1], quote = "\""),
      if (length(unseen) > 1) paste(" and", count_text(length(unseen) - 1), "more"),
      ", which training did not have.\nRecode it, or make it `NA` to have it imputed."
    )
  }
  codes
}

# Gives a column the levels, units or time zone that it had in training, since code such as
# `as.numeric(x)` depends on those. `empty` is that column without its rows.
conform_column <- function(x, empty, name, arg) {
  kind <- kind_of_values(empty)
  if (is.na(kind)) return(x)
  is_blank <- is.atomic(x) && !is.matrix(x) && all(is.na(x))
  if (is_blank) return(slice_rows(empty, rep(NA_integer_, length(x))))
  check_kind(x, kind, name, arg)
  if (is.factor(empty)) {
    codes <- match_levels(x, levels(empty), name, arg)
    return(structure(codes, levels = levels(empty), class = class(empty)))
  }
  if (is.character(empty)) return(as.character(x))
  if (inherits(x, "difftime")) x <- as.difftime(as.double(x, units(empty)), units = units(empty))
  if (inherits(x, "POSIXct")) attr(x, "tzone") <- attr(empty, "tzone")
  is_labelled <- is.matrix(x) && !is.null(colnames(x)) && !is.null(colnames(empty))
  if (is_labelled) columns_named(x, colnames(empty), paste0(arg, "$", name)) else x
}

# The columns of later data that `codes` read. `empties` are those of training, without their rows.
conform_columns <- function(data, empties, codes, arg) {
  names <- intersect(names(empties), list_variables(codes))
  Map(conform_column, pick_columns(data, names, arg), empties[names], names, arg)
}

# Calls `f` with the columns that `code` reads. Some functions, such as poly(), refuse `NA`, and get
# the complete rows alone. Gives the `value` of `f`, and those `rows` if they are not all.
on_usable_rows <- function(code, columns, f) {
  columns <- columns[names(columns) %in% all.vars(code)]
  tryCatch(list(value = f(columns)), error = function(error) {
    is_complete <- do.call(stats::complete.cases, unname(Filter(is.atomic, columns)))
    if (all(is_complete)) stop(error)
    rows <- which(is_complete)
    list(value = if (length(rows) > 0) f(slice_all(columns, rows)) else NA, rows = rows)
  })
}

compute_variable <- function(code, columns, env, name = code_text(code)) {
  if (is.name(code) && as.character(code) %in% names(columns)) return(columns[[as.character(code)]])
  is_known <- function(name) exists(name, env) && !is.function(get(name, env))
  compute <- function(columns) eval(code, columns, env)
  result <- tryCatch(on_usable_rows(code, columns, compute), error = function(error) NULL)
  if (is.null(result) || is.function(result$value)) {
    for (absent in Filter(Negate(is_known), setdiff(all.vars(code), names(columns)))) {
      abort("argument", "`data` must have one column `", absent, "`.")
    }
    reason <- tryCatch(describe_value(suppressWarnings(compute(columns))), error = conditionMessage)
    abort("argument", "`", name, "` cannot be computed: ", toString(reason, width = 200))
  }
  value <- if (inherits(result$value, "POSIXlt")) as.POSIXct(result$value) else result$value
  if (is.null(result$rows)) return(value)
  slice_rows(value, match(seq_len(NROW(columns[[1]])), result$rows))
}

# As compute_variable(), for a value that must have a row for each of `count` cases.
compute_rows <- function(code, columns, env, count, name = code_text(code)) {
  value <- compute_variable(code, columns, env, name)
  if (is.na(kind_of_values(value))) {
    abort(
      "dtype", "`", name, "` must hold numbers, logicals, dates, a factor or text, but is ",
      describe_value(value), ".\nConvert it, or take it out of the formula."
    )
  }
  if (NROW(value) != count) {
    abort(
      "shape", "`", name, "` must have ", count_with_noun(count, "row"), ", but has ", NROW(value),
      "."
    )
  }
  value
}

# Replaces the parts of `code` that are computed from all rows by their values, so that new rows are
# treated alike. Those are the bases of poly() and its kin, as in lm(), and summaries such as
# `mean(x)`.
fix_summaries <- function(code, columns, env, is_inner = FALSE) {
  if (!is.call(code) || !any(all.vars(code) %in% names(columns))) return(code)
  try_figure(on_usable_rows(code, columns, function(columns) {
    value <- eval(code, columns, env)
    if (is_inner && is.atomic(value) && NROW(value) != NROW(columns[[1]])) return(value)
    fixed <- code
    for (k in which(vapply(as.list(code), is.call, NA))) {
      if (k > 1) fixed[k] <- list(fix_summaries(code[[k]], columns, env, TRUE))
    }
    try_figure(stats::makepredictcall(value, fixed)) %||% fixed
  }))$value %||% code
}

# Refuses code whose value for a row depends on the other rows, by computing it again on a few
# subsets. Code such as `rank(x)` or `cut(x, 3)` would mean something else for each new set of rows.
check_is_rowwise <- function(code, value, columns, env, name) {
  if (is.name(code)) return()
  count <- NROW(value)
  bare <- function(x) if (is_categorical(x)) as.character(x) else as.double(x)
  for (rows in list(c(seq(count, 1, by = -2), 1), c(1, 1), c(count, count))) {
    part <- try_figure(compute_variable(code, slice_all(columns, rows), env))
    expected <- bare(slice_rows(value, rows))
    is_blank <- all(is.na(c(bare(part), expected)))
    if (!is.null(part) && !is_blank && !isTRUE(all.equal(bare(part), expected, 1e-6))) {
      abort(
        "unsupported", "The value of `", name, "` for one row depends on the other rows, so it ",
        "would mean something else in `predict()`.\nMake it a column of `data`."
      )
    }
  }
}

# Keeps the functions and constants that `codes` find in the formula's environment, without the rest
# of that environment. They are stored in the same way as those of a likelihood in tch_mle().
keep_scope <- function(codes, names, env) {
  arguments <- stats::setNames(vector("list", length(names)), names)
  reader <- as.function(c(arguments, as.call(c(quote(list), Filter(is.call, codes)))), env)
  code <- list(nll = NULL, arguments = list(reader))
  keep_code(code, list_homes(code))
}

open_scope <- function(design) environment(restore_code(design$scope)$arguments[[1]])
