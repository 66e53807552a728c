#' Running totals, differences and integrals
#'
#' * `tch_cumsum()` and `tch_cumprod()` accumulate floats in float64, and give int64 for integers.
#' * `tch_cummax()` and `tch_cummin()` also give where each value was last reached.
#' * `tch_logcumsumexp()` is `log(cumsum(exp(input)))`, without overflow.
#' * `tch_diff()` subtracts from each element the one before it. For logicals, it says whether they
#'   differ.
#' * `tch_trapezoid()` integrates `y` by the trapezoidal rule.
#'
#' @inheritParams tch_softmax
#' @param dtype If not `NULL`, `input` is converted to this, and so is the result.
#' @param n How many times to take differences.
#' @param prepend,append What to join to `input` along `dim` first.
#' @param y,x The values, and where they lie: a vector along `dim`, or a tensor that broadcasts.
#' @param dx The distance between values, if there is no `x`.
#' @return A tensor, or a list of `values` and `indices`.
#' @examples
#' tch_cumsum(tensor(rbind(1:3, 4:6)), dim = 2)
#' tch_cummax(tensor(c(1, 3, 2)), 1)
#' tch_trapezoid(tensor(pressure$pressure), pressure$temperature)
#' @export
tch_cumsum <- function(input, dim, dtype = NULL) scan_along("cumsum", input, dim, dtype)

#' @rdname tch_cumsum
#' @export
tch_cumprod <- function(input, dim, dtype = NULL) scan_along("cumprod", input, dim, dtype)

scan_along <- function(kind, input, dim, dtype) {
  if (is.null(dtype)) return(.External(C_operate, kind, input, dim))
  wrap_to(.External(C_operate, kind, cast_tensor(input, dtype), dim), dtype)
}

# Gives the numbers 1 to n along `dim`, in a shape that broadcasts to that of `x`.
counts_along <- function(x, dim) {
  shape <- shape_or_one(x)
  dim <- check_dim(dim, length(shape))
  counts <- tch_arange(1, shape[dim] + 1, device = device_of(x))
  reshape_tensor(counts, replace(shape^0, dim, shape[dim])[seq_len(ndim_of(x))])
}

# For each element, the last place up to it along `dim` where `mask` is true, or 0.
last_true <- function(mask, dim) {
  scan_along("cummax", tch_where(mask, counts_along(mask, dim), 0L), dim, NULL)
}

running_extreme <- function(kind, input, dim) {
  values <- scan_along(kind, input <- as_tensor(input), dim, NULL)
  is_reached <- tch_logical_or(tch_eq(input, values), tch_isnan(input))
  list(values = values, indices = last_true(is_reached, dim))
}

#' @rdname tch_cumsum
#' @export
tch_cummax <- function(input, dim) running_extreme("cummax", input, dim)

#' @rdname tch_cumsum
#' @export
tch_cummin <- function(input, dim) running_extreme("cummin", input, dim)

# Gives the running totals of an associative `f` along the first dimension, in linear time. The
# totals at the even positions are the running totals of the pairs of neighbours, which are found by
# recursion. Each total at an odd position is then one more step.
running_totals <- function(x, f) {
  n <- shape_or_one(x)[1]
  if (n < 2) return(x)
  rest <- shape_of(x)[-1]
  pairs <- tch_unbind(reshape_tensor(tch_narrow(x, 1, 1, n - n %% 2), c(n %/% 2, 2, rest)), 2)
  even <- running_totals(f(pairs[[1]], pairs[[2]]), f)
  odd <- tch_cat(list(pairs[[1]], tch_narrow(x, 1, n, n %% 2)))
  later <- (n - 1) %/% 2
  odd <- tch_cat(list(
    tch_narrow(odd, 1, 1, 1), f(tch_narrow(even, 1, 1, later), tch_narrow(odd, 1, 2, later))
  ))
  both <- tch_stack(list(tch_narrow(odd, 1, 1, n %/% 2), even), 2)
  tch_cat(list(reshape_tensor(both, c(n - n %% 2, rest)), tch_narrow(odd, 1, -1, n %% 2)))
}

#' @rdname tch_cumsum
#' @export
tch_logcumsumexp <- function(input, dim) {
  x <- wide_float(input <- as_tensor(input))
  totals <- running_totals(tch_movedim(x, check_whole(dim, "dim"), 1), tch_logaddexp)
  cast_tensor(tch_movedim(totals, 1, dim), float_dtype_of(input))
}

# `f` of each element along `dim` and the one before it.
of_neighbours <- function(f, x, dim) {
  size <- method_size(x, dim)
  if (size == 0) return(tch_clone(x))
  f(tch_narrow(x, dim, 2, size - 1), tch_narrow(x, dim, 1, size - 1))
}

#' @rdname tch_cumsum
#' @export
tch_diff <- function(input, n = 1, dim = -1, prepend = NULL, append = NULL) {
  x <- as_tensor(input)
  method_size(x, check_whole(dim, "dim"))
  x <- tch_cat(Filter(Negate(is.null), list(prepend, x, append)), dim)
  for (i in seq_len(min(check_whole(n, "n", 0), method_size(x, dim)))) {
    x <- of_neighbours(if (is_logical(x)) tch_logical_xor else tch_sub, x, dim)
  }
  x
}

#' @rdname tch_cumsum
#' @export
tch_trapezoid <- function(y, x = NULL, dx = 1, dim = -1) {
  y <- as_tensor(y, "y")
  dim <- check_dim(dim, length(sized_shape(y))) - ndim_of(y) - 1
  widths <- check_number(dx, "dx")
  if (!is.null(x)) {
    at <- move_beside(y, cast_to_widest(as_index(x, "x")), x)
    if (ndim_of(at) == 1) at <- reshape_tensor(at, c(length(at), rep(1, -dim - 1)))
    if (method_size(at, dim) != method_size(y, dim)) {
      abort("shape", "`x` must have one value for each of `y` along `dim`.")
    }
    widths <- of_neighbours(tch_sub, at, dim)
  }
  areas <- tch_mul(of_neighbours(tch_add, cast_to_widest(y), dim), widths)
  rounded_like(tch_sum(areas, dim) / 2, Filter(is_tensor, list(y, x)))
}
