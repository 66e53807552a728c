# What the distributions and special functions share. Each has a formula made of tensor operations,
# which gives its derivatives and, for ordinary arguments, its value. Elements at the edges, or so
# large that the formula would lose digits, take their value from R.

# Up to here, differences of lgamma() and of x * log(x) are right to about 1e-11.
largest_ordinary <- 5000

as_double <- function(x) if (is_tensor(x) && dtype_of(x) == "float64") x else cast(x, "float64")

# `x * y`, but 0 where either is.
times_or_zero <- function(x, y) .External(C_apply, "chain_mul", x, y)

# Unlike lgamma() of an R number, it has the same bits as that of a tensor.
log_gamma <- function(x) lgamma(as_double(x))

# Comparisons of tensors or numbers, which are false for NA.
is_above <- function(x, y) if (is_tensor(x) || is_tensor(y)) tch_gt(x, y) else isTRUE(x > y)

is_at_least <- function(x, y) if (is_tensor(x) || is_tensor(y)) tch_ge(x, y) else isTRUE(x >= y)

is_count <- function(x) is_at_least(x, 0) & is_at_least(floor(x), x)

is_share <- function(x) is_at_least(x, 0) & is_at_least(1, x)

is_ordinary <- function(x) is_at_least(largest_ordinary, x)

# The values of `value`, with the derivatives of `formula`.
revalued <- function(formula, value) .External(C_apply, "revalued", formula, untracked(value))

# `value`, with the derivatives of `formula` at `places`. That is evaluated only if there are any.
replace_slopes <- function(value, places, formula) {
  if (any(places)) tch_where(places, revalued(formula, value), value) else value
}

# An infinite parameter stands for a limit, which a formula reaches long before. The slope that is
# left there keeps that of a reciprocal, as in `size = 1 / p`, from passing for 0.
short_of_infinite <- function(x) {
  if (!is_tensor(x)) return(if (is_above(x, .Machine$double.xmax)) 1e100 else x)
  revalued(x, tch_where(tch_eq(x, Inf), 1e100, x))
}

# The absolute value, with a second derivative at 0 that suits a smooth, even function of it.
folded <- function(x) tch_where(tch_ge(x, 0), x, -x)

is_number <- function(x) !is.object(x) && is.numeric(x) && length(x) == 1 && is.null(dim(x))

# The arguments after `finish()`, and the `dtype` of the result. Before it, they are float64
# tensors, or single numbers in any place but the first.
widened_arguments <- function(arguments, finish = identity) {
  tensors <- arguments[vapply(arguments, is_tensor, NA)]
  dtype <- promoted_dtype(tensors)
  device <- if (length(tensors) > 0) device_of(tensors[[1]])
  for (k in seq_along(arguments)) {
    x <- arguments[[k]]
    if (is_sparse(x)) refuse_sparse()
    if (!is_tensor(x) && !is.numeric(x)) as_tensor(x, names(arguments)[k])
    is_kept <- k > 1 && is_number(x)
    x <- if (is_kept) as.double(x) else cast(x, "float64", if (!is_tensor(x)) device)
    arguments[[k]] <- finish(x)
  }
  c(arguments, dtype = if (is_float_dtype(dtype)) dtype else tch_get_default_dtype())
}

# Calls `f` on a named list of arguments, in a form that R's operators will broadcast.
in_float64 <- function(arguments, f) {
  given <- widened_arguments(arguments)
  arguments <- unname(given[seq_along(arguments)])
  ranks <- vapply(arguments, function(x) if (is_tensor(x)) ndim_of(x) else 0, 0)
  for (k in which(ranks == 1 & max(ranks) == 2)) {
    refuse_crossed(length(arguments[[k]]), arguments[ranks == 2])
    arguments[[k]] <- t(arguments[[k]])
  }
  cast(do.call(f, arguments), given$dtype)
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

# `parts` is a list of a formula's value and of the conditions under which that is right, provided
# that it is finite. Other elements take the `exact` value, which is evaluated only if there are
# any, and the derivatives of `slopes(value, exact, ...)`.
settled <- function(parts, exact, slopes = finite_slopes, ...) {
  parts <- suppressWarnings(parts)
  value <- parts[[1]]
  total <- function() if (ndim_of(value) == 0) value else tch_sum(tch_eval(value))
  if (all(vapply(parts[-1], all, NA)) && is.finite(total())) return(value)
  if (requires_grad(value)) exact <- revalued(slopes(value, exact, ...), exact)
  tch_where(Reduce(tch_logical_and, parts[-1], tch_isfinite(value)), value, exact)
}

finite_slopes <- function(value, exact) {
  tch_where(tch_isfinite(value) & tch_isfinite(exact), value, 0)
}

# `value` as a function of the arguments in `...`. `slope(k, value, ...)` gives its derivative by
# argument `k`.
with_slopes <- function(value, slope, ...) {
  force(value)
  forward <- function(ctx, ...) {
    ctx$save_for_backward(value, ...)
    value
  }
  backward <- function(ctx, grad) {
    lapply(seq_along(ctx$needs_input_grad), function(k) {
      if (ctx$needs_input_grad[k]) times_or_zero(grad, do.call(slope, c(k, ctx$saved_tensors)))
    })
  }
  call_function(forward, backward, list(...))
}

refuse_ncp <- function(ncp) {
  if (!is_number(ncp) || !ncp %in% 0) {
    abort("unsupported", "`ncp` has no tensor form. Leave it out.")
  }
}
