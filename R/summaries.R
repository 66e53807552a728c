#' R's summaries of tensors
#'
#' `sum()`, `prod()`, `max()`, `min()`, `range()`, `all()`, `any()` and `mean()` give the values
#' that they give on arrays. The first argument must be a tensor, since R looks at no other to
#' choose a method. Sums of integers are int64, and their products have the default float dtype.
#' It is an error if that cannot hold the result.
#'
#' @param ... Tensors or R values.
#' @param x A tensor.
#' @param na.rm Whether to leave out `NA` and `NaN`.
#' @param trim The fraction of values to drop from each end.
#' @return A 0-d tensor, or two elements from `range()`. `all()` and `any()` give a plain R value.
#' @examples
#' x <- tensor(c(1, NA, 3))
#' mean(x, na.rm = TRUE)
#' any(na.omit(x) > 2)
#' @name ctensor-summaries
NULL

replace_na <- function(x, value) if (is_inexact(x)) tch_where(tch_isnan(x), value, x) else x

# R values beside a float tensor take its dtype, as they do in an operator.
as_tensors <- function(values) {
  is_given <- vapply(values, is_tensor, NA)
  floats <- Filter(is_inexact, values[is_given])
  dtype <- if (length(floats) > 0) promoted_dtype(floats)
  if (!is.null(dtype) && any(vapply(values, is.complex, NA))) {
    dtype <- promote_dtypes(c(dtype, "complex64"))
  }
  device <- device_among(values)
  values[!is_given] <- lapply(values[!is_given], function(x) {
    if (is.null(x)) return(NULL)
    cast_tensor(narrow_to(x, if (is.character(x)) "float32" else dtype, "..."), NULL, device)
  })
  Filter(Negate(is.null), values)
}

# `generic` is "all" or "any".
read_summary <- function(generic, x) {
  .Call(C_to_vector, .External(C_operate, generic, x, NULL, FALSE), "any")
}

summarise_truth <- function(generic, values, na_rm) {
  is_one <- length(values) == 1 && is_tensor(values[[1]]) && is_logical(values[[1]])
  if (is_one) return(read_summary(generic, values[[1]]))
  truths <- lapply(values, function(x) {
    if (is.null(x) || is.numeric(x) && !is_tensor(x) || is.logical(x)) return(x)
    x <- as_tensor(x, "...")
    if (anyNA(x)) as.logical(x) else read_summary(generic, x)
  })
  do.call(generic, c(truths, na.rm = na_rm))
}

summarise_extreme <- function(generic, values, na_rm) {
  neutral <- if (generic == "max") -Inf else Inf
  lapply(values, refuse_complex)
  is_empty <- vapply(values, function(x) length(x) == 0 || (na_rm && all(tch_isnan(x))), NA)
  if (all(is_empty)) {
    warning("no non-missing arguments to ", generic, "; returning ", neutral, call. = FALSE)
    return(full_beside(as_float(values[[1]]), integer(), neutral))
  }
  parts <- lapply(values[!is_empty], function(x) {
    if (is_logical(x)) x <- cast_tensor(x, "int32")
    find_extreme(generic, if (na_rm) replace_na(x, neutral) else x, NULL, FALSE)
  })
  result <- Reduce(if (generic == "max") tch_maximum else tch_minimum, parts)
  if (na_rm || !is_float(result)) return(result)
  # On a GPU the result is not tested for NaN first, since R would have to wait for it.
  if (is_cuda(result) || is.na(result)) prefer_na(result, values) else result
}

# In base R, NA wins over NaN as the extreme of `values`.
prefer_na <- function(result, values) {
  result <- tch_where(tch_isnan(result), NaN, result)
  for (x in Filter(function(x) .Call(C_may_hold_na, x), values)) {
    result <- tch_where(tch_any(.External(C_apply, "r_isna", x)), NA_real_, result)
  }
  result
}

summarise_range <- function(values, na_rm, finite) {
  if (check_flag(finite, "finite")) {
    values <- lapply(values, function(x) if (is_float(x)) tch_where(tch_isfinite(x), x, NA) else x)
  }
  ends <- lapply(c("min", "max"), summarise_extreme, values, na_rm || finite)
  tch_stack(ends)
}

summarise_total <- function(generic, values, na_rm) {
  totals <- lapply(values, function(x) {
    if (na_rm) x <- replace_na(x, if (generic == "sum") 0 else 1)
    if (generic == "sum" && !is_inexact(x)) return(sum(x))
    .External(C_operate, generic, x, NULL, FALSE, widest_dtype(x))
  })
  total <- Reduce(if (generic == "sum") `+` else `*`, totals)
  dtype <- promote_dtypes(lapply(values, function(x) {
    if (generic == "sum" || is_inexact(x)) dtype_of(x) else tch_get_default_dtype()
  }))
  if (!is_inexact(total)) return(total)
  if (any(vapply(values, is_inexact, NA))) {
    cast_tensor(total, dtype)
  } else {
    narrow_to(total, dtype, "prod()")
  }
}

summarise_values <- function(generic, values, na_rm) {
  check_flag(na_rm, "na.rm")
  refuse_dim(names(values), generic, paste0("tch_", sub("range", "amax", generic)))
  switch(generic,
    all = ,
    any = summarise_truth(generic, values, na_rm),
    max = ,
    min = summarise_extreme(generic, as_tensors(values), na_rm),
    range = {
      finite <- values[["finite"]] %||% FALSE
      values[["finite"]] <- NULL
      summarise_range(as_tensors(values), na_rm, finite)
    },
    summarise_total(generic, as_tensors(values), na_rm)
  )
}

#' @rdname ctensor-summaries
#' @export
Summary.ctensor <- function(..., na.rm = FALSE) { # nolint: object_name_linter.
  summarise_values(.Generic, list(...), na.rm)
}

# R always passes `na.rm`, so a call with two arguments sums just one tensor. The test of `na.rm` is
# spelled out, because a call of isFALSE() would take as long as a small sum.
#' @export
sum.ctensor <- function(..., na.rm = FALSE) { # nolint: object_name_linter.
  is_plain <- nargs() == 2L && is.logical(na.rm) && length(na.rm) == 1L && !is.na(na.rm) && !na.rm
  if (is_plain) .External(C_operate, "r_sum", ...) else summarise_values("sum", list(...), na.rm)
}

#' @rdname ctensor-summaries
#' @export
mean.ctensor <- function(x, trim = 0, na.rm = FALSE, ...) { # nolint: object_name_linter.
  refuse_dim(...names(), "mean")
  if (!identical(trim, 0)) {
    if (!check_flag(na.rm, "na.rm") && anyNA(x)) return(median(x))
    x <- sort(x)
    dropped <- floor(length(x) * min(max(check_number(trim, "trim"), 0), 0.5))
    if (trim >= 0.5) return(median(x))
    return(tch_mean(tch_narrow(x, 1, dropped + 1, length(x) - 2 * dropped)))
  }
  if (check_flag(na.rm, "na.rm")) tch_nanmean(x) else tch_mean(x)
}
