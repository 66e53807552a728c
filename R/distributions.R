# The way from the arguments of a density, distribution function, quantile function or special
# function to the C function that defines it, in src/distributions.

as_double <- function(x) {
  if (is_tensor(x) && dtype_of(x) == "float64") x else cast_tensor(x, "float64")
}

is_number <- function(x) !is.object(x) && is.numeric(x) && length(x) == 1 && is.null(dim(x))

# Converts the arguments to float64 tensors, and applies `finish()` to each. A single R number in
# any place but the first stays a number. The list that is returned also has the `dtype` of the
# result.
widened_arguments <- function(arguments, finish = identity) {
  tensors <- arguments[vapply(arguments, is_tensor, NA)]
  dtype <- promoted_dtype(tensors)
  device <- if (length(tensors) > 0) device_of(tensors[[1]])
  for (k in seq_along(arguments)) {
    x <- arguments[[k]]
    if (is_sparse(x)) refuse_sparse()
    if (!is_tensor(x) && !is.numeric(x)) as_tensor(x, names(arguments)[k])
    is_kept <- k > 1 && is_number(x)
    x <- if (is_kept) as.double(x) else cast_tensor(x, "float64", if (!is_tensor(x)) device)
    arguments[[k]] <- finish(x)
  }
  c(arguments, dtype = if (is_float_dtype(dtype)) dtype else tch_get_default_dtype())
}

# Whether the arguments are float64 tensors and single numbers, and no vector meets a matrix, as in
# most of lifted code.
are_widened <- function(arguments) {
  has_tensor <- FALSE
  for (x in arguments) {
    is_ready <- if (is_tensor(x)) {
      has_tensor <- TRUE
      length(attributes(x)) == 2 && !is_sparse(x) && dtype_of(x) == "float64" && ndim_of(x) < 2
    } else {
      is.double(x) && length(x) == 1 && is.null(attributes(x))
    }
    if (!is_ready) return(FALSE)
  }
  has_tensor
}

# Calls `f` on a named list of arguments, in a form that R's operators will broadcast.
in_float64 <- function(arguments, f) {
  if (are_widened(arguments)) {
    first <- arguments[[1]]
    if (!is_tensor(first)) arguments[[1]] <- cast_tensor(first, "float64", device_among(arguments))
    return(as_double(do.call(f, unname(arguments))))
  }
  given <- widened_arguments(arguments)
  arguments <- unname(given[seq_along(arguments)])
  ranks <- vapply(arguments, function(x) if (is_tensor(x)) ndim_of(x) else 0, 0)
  for (k in which(ranks == 1 & max(ranks) == 2)) {
    refuse_crossed(length(arguments[[k]]), arguments[ranks == 2])
    arguments[[k]] <- t(arguments[[k]])
  }
  cast_tensor(do.call(f, arguments), given$dtype)
}

# `tch_dnorm(y, X %*% b)` is seldom meant to pair each value with each mean.
refuse_crossed <- function(n, matrices) {
  if (n > 1 && all(vapply(matrices, function(x) all(shape_of(x) == c(n, 1)), NA))) {
    abort(
      "shape", "A vector of length ", count_text(n), " and a ", count_text(n), " x 1 matrix would ",
      "broadcast to a square matrix.\nUse `$squeeze()` on the matrix to pair their elements, or ",
      "`t()` on the vector to broadcast."
    )
  }
}

# Evaluates the function `name` of src/distributions/table.h. Where it has a formula in
# R/formulas.R, only the elements that the formula gets wrong go to C. `counts` is the argument, if
# any, that should be whole.
evaluate_distribution <- function(name, x, a = 0, b = 0, lower = TRUE, log = FALSE, counts = NULL) {
  complete <- function(known) .External(C_operate, "distribution", name, x, a, b, known, lower, log)
  formula <- fused_formulas[[name]]
  parts <- if (!is.null(formula)) suppressWarnings(formula(x, a, b, lower = lower, log = log))
  if (is.null(parts)) return(complete(NaN))
  value <- if (startsWith(name, "d") && !log) exp(parts[[1]]) else parts[[1]]
  # Inside a solver's callback, the formula is never assumed to hold. That would be a branch, and
  # the derivative of a solver, which visits other points than its value, must find no new branch.
  holds <- !solving$is_recording
  if (holds) holds <- c(vapply(parts[-1], holds_everywhere, NA), has_finite_total(parts[[1]]))
  if (all(holds)) return(value)
  if (!is.null(counts) && has_fraction(counts)) {
    warning("A count is not a whole number.", call. = FALSE)
  }
  known <- tch_where(Reduce(tch_logical_and, parts[-1], tch_isfinite(parts[[1]])), value, NaN)
  if (!log && startsWith(name, "d") || !identical(names(which(!holds)), "precise")) {
    return(complete(known))
  }
  .External(C_apply, "revalued", value, with_no_grad(complete(known)))
}

holds_everywhere <- function(x) if (is_tensor(x)) read_summary("all", x) else all(x)

has_finite_total <- function(x) is.finite(if (ndim_of(x) == 0) x else tch_sum(tch_eval(x)))

# As in R, a count may be off by what rounding could have done to it.
has_fraction <- function(x) {
  gap <- abs(x - round(x))
  any(is_above(gap, 1e-7) & is_above(gap, 1e-7 * abs(x)))
}

density_of <- function(name, arguments, log, is_discrete = FALSE) {
  log <- check_flag(log, "log")
  in_float64(arguments, function(x, ...) {
    evaluate_distribution(name, x, ..., log = log, counts = if (is_discrete) x)
  })
}

# For distribution and quantile functions.
probability_of <- function(name, arguments, lower, log) {
  lower <- check_flag(lower, "lower.tail")
  log <- check_flag(log, "log.p")
  in_float64(arguments, function(...) evaluate_distribution(name, ..., lower = lower, log = log))
}

# The last argument of a gamma distribution, and the `suffix` of the function that takes it.
gamma_scale <- function(has_rate, has_scale, rate, scale) {
  if (has_rate && has_scale) abort("argument", "Give `rate` or `scale`, not both.")
  if (has_scale) return(list(given = list(scale = scale), suffix = ""))
  list(given = list(rate = rate), suffix = "_rate")
}

refuse_ncp <- function(ncp) {
  if (!is_number(ncp) || !ncp %in% 0) {
    abort("unsupported", "`ncp` has no tensor form. Leave it out.")
  }
}
