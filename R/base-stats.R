#' R's verbs for order and statistics on tensors
#'
#' These give the values that they give on the array, as a tensor. So do `cumsum()`,
#' `cumprod()`, `cummax()` and `cummin()`. Running sums of integers are int64, and their running
#' products, medians and quantiles have the default float dtype. `scale()` leaves what it used in
#' the attributes `"scaled:center"` and `"scaled:scale"`, as tensors.
#'
#' @param x A tensor.
#' @param decreasing,na.last,na.rm,probs,type,center,scale,incomparables As for the function on
#'   arrays.
#' @param names Not used: quantiles have no names.
#' @param MARGIN The dimension whose slices are compared.
#' @param ... Passed on by `duplicated()` and `unique()`.
#' @return A tensor. `xtfrm()`, which serves `order()`, gives an R vector, and `anyDuplicated()` a
#'   number.
#' @examples
#' x <- tensor(c(3, 1, NA, 1))
#' sort(x)
#' unique(x)
#' quantile(x, c(0.1, 0.9), na.rm = TRUE)
#' @name ctensor-statistics
NULL

# nolint start: object_name_linter.

cumulate_as_r <- function(generic, x) {
  if (generic == "cumprod" && !is_inexact(x)) {
    return(narrow_to(cumprod(cast_to_widest(x)), tch_get_default_dtype(), "cumprod()"))
  }
  if (is_logical(x)) x <- cast_tensor(x, "int32")
  if (generic == "cumsum") return(.External(C_operate, "r_cumsum", as_vector(x)))
  .External(C_operate, generic, as_vector(x), 1)
}

#' @rdname ctensor-statistics
#' @export
sort.ctensor <- function(x, decreasing = FALSE, na.last = NA, ...) {
  if (any(c("partial", "index.return") %in% ...names())) {
    abort("argument", "`partial` and `index.return` do not work on tensors. Use `tch_sort()`.")
  }
  refuse_dim(...names(), "sort")
  decreasing <- check_flag(decreasing, "decreasing")
  if (!identical(na.last, NA)) check_flag(na.last, "na.last")
  if (!is.null(names(x))) {
    return(x[order(x, na.last = na.last, decreasing = decreasing), drop = FALSE])
  }
  x <- as_vector(x)
  if (!anyNA(x)) return(tch_sort(x, 1, decreasing)$values)
  sorted <- tch_sort(x[!is.na(x), drop = FALSE], 1, decreasing)$values
  if (is.na(na.last)) return(sorted)
  if (na.last) c(sorted, x[is.na(x)]) else c(x[is.na(x)], sorted)
}

#' @rdname ctensor-statistics
#' @export
xtfrm.ctensor <- function(x) if (is_complex(x)) xtfrm(as.vector(x)) else as.vector(x)

# An R array whose elements are equal where those of `x` are.
as_comparable_array <- function(x) {
  tryCatch(as.array(x), ctensor_error_value = function(error) {
    structure(.Call(C_integer_text, x), dim = dim(x))
  })
}

#' @rdname ctensor-statistics
#' @export
duplicated.ctensor <- function(x, incomparables = FALSE, ...) {
  is_repeat <- as_argument_errors(
    duplicated(as_comparable_array(x), as_r_value(incomparables), ...)
  )
  tensor(is_repeat, device = device_of(x), keep_names = TRUE)
}

#' @rdname ctensor-statistics
#' @export
anyDuplicated.ctensor <- function(x, incomparables = FALSE, ...) {
  as_argument_errors(anyDuplicated(as_comparable_array(x), as_r_value(incomparables), ...))
}

#' @rdname ctensor-statistics
#' @export
unique.ctensor <- function(x, incomparables = FALSE, MARGIN = 1, ...) {
  refuse_dim(...names(), "unique")
  if (ndim_of(x) < 2) return(without_names(x)[!duplicated(x, incomparables, ...), drop = FALSE])
  MARGIN <- check_whole(MARGIN, "MARGIN", 1, ndim_of(x))
  is_repeat <- duplicated(x, incomparables, MARGIN = MARGIN, ...)
  subscripts <- replace(rep(list(quote(all)), ndim_of(x)), MARGIN, list(!as.vector(is_repeat)))
  if (has_names(x)) return(named_subset(x, subscripts, FALSE))
  tch_index_select(x, MARGIN, which(subscripts[[MARGIN]]))
}

#' @rdname ctensor-statistics
#' @importFrom stats median
#' @export
median.ctensor <- function(x, na.rm = FALSE, ...) {
  refuse_dim(...names(), "median")
  if (!check_flag(na.rm, "na.rm") && anyNA(x)) return(full_beside(x, integer(), NA))
  quantile(x, 0.5, na.rm = TRUE)[[1]]
}

#' @rdname ctensor-statistics
#' @importFrom stats quantile
#' @export
quantile.ctensor <- function(x, probs = seq(0, 1, 0.25), na.rm = FALSE, names = TRUE, type = 7,
                             ...) {
  refuse_dim(...names(), "quantile")
  if (!check_flag(na.rm, "na.rm") && anyNA(x)) {
    abort("value", "`x` has NA or NaN. Use `na.rm = TRUE` to leave them out.")
  }
  probs <- check_probabilities(probs, "probs")
  dtype <- dtype_of(as_float(x[0]))
  if (length(x <- sort(without_names(x))) == 0) return(full_beside(x, length(probs), NA, dtype))
  # Every type of quantile is a weighted mean of two neighbours in the sorted values. The same
  # quantiles of the ranks 1 to n tell which neighbours, and with what weights.
  ranks <- if (check_whole(type, "type", 1, 9) == 7) {
    1 + (length(x) - 1) * probs
  } else {
    quantile(seq_along(x), probs, names = FALSE, type = type)
  }
  cast_tensor(at_ranks(if (is_float(x)) x else cast_tensor(x, "float64"), ranks), dtype)
}

# Reads `center` or `scale` of scale(), which is `given`. TRUE gives the `computed` values and FALSE
# gives NULL. Anything else must have one value for each column.
per_column <- function(given, x, arg, computed) {
  if (is.logical(given)) return(if (check_flag(given, arg)) computed)
  if (length(given) != ncol(x)) {
    abort("shape", "`", arg, "` must have one value for each of the ", ncol(x), " columns.")
  }
  as_vector(move_beside(x, cast_tensor(given, dtype_of(x)), given))
}

#' @rdname ctensor-statistics
#' @export
scale.ctensor <- function(x, center = TRUE, scale = TRUE) {
  rounded <- local({
    dtype <- float_dtype_of(x)
    function(x) cast_tensor(x, dtype)
  })
  model <- if (has_names(x)) as.matrix(stand_in(x))
  columns <- function(values, given) {
    labels <- if (is.logical(given)) colnames(model) else if (!is.null(model)) names(given)
    if (!is.null(values)) with_attributes(rounded(values), list(names = labels)[!is.null(labels)])
  }
  given <- list(center, scale)
  x <- cast_tensor(if (ndim_of(x) == 2) x else reshaped_columns(x, c(length(x), 1)), "float64")
  # Missing values stay out of the arithmetic, where they would spoil their column's gradient.
  is_missing <- tch_isnan(x)
  counts <- tch_sum(!is_missing, 1, dtype = "float64")
  y <- tch_where(is_missing, 0, x)
  center <- per_column(center, x, "center", tch_mean(y, 1) * (nrow(x) / counts))
  if (!is.null(center)) y <- tch_where(is_missing, 0, tch_sub(y, center))
  scale <- per_column(scale, x, "scale", tch_norm(y, 2, 1) / sqrt(tch_clamp(counts - 1, min = 1)))
  if (!is.null(scale)) y <- tch_div(y, scale)
  structure(
    named_as(rounded(tch_where(is_missing, x, y)), model),
    "scaled:center" = columns(center, given[[1]]), "scaled:scale" = columns(scale, given[[2]])
  )
}

# nolint end
