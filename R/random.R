#' Random tensors
#'
#' [set.seed()] alone fixes every result, at any number of threads. Each call takes four numbers
#' from R's stream as the key of a counter-based generator (Philox), so the values are not those of
#' [runif()] or [rnorm()].
#'
#' * `tch_rand()` is uniform from 0 up to but without 1, and `tch_randn()` is standard normal.
#' * `tch_randint()` gives integers from `low` up to but without `high`, as int64.
#'   `tch_randint(high, size)` starts at 0.
#' * `tch_randperm()` shuffles 1 to `n`, as int64.
#' * `tch_bernoulli()` gives 1 with the probabilities in `input`, else 0.
#' * `tch_normal()` has the shape that `mean` and `std` broadcast to, or `size`.
#' * `tch_multinomial()` draws categories, counted from 1, by the weights in a vector or in each
#'   row of a matrix.
#' * `tch_uniform_()` and `tch_normal_()` fill a float tensor in place, and return it invisibly.
#' * The `*_like` forms take their shape and, by default, their dtype from `input`.
#'
#' @inheritParams tch_factories
#' @param low,high Whole numbers.
#' @param n The number of values.
#' @param mean,std Numbers or, for `tch_normal()`, tensors.
#' @param from,to The ends of the range, of which `to` is left out.
#' @param num_samples The number of draws from each row.
#' @param replacement Whether a category can be drawn again.
#' @return A tensor.
#' @seealso [tch_poisson()] for other distributions.
#' @examples
#' set.seed(1)
#' tch_rand(2, 3)
#' tch_randint(1, 7, 5)
#' tch_multinomial(tensor(c(0.1, 0.1, 0.8)), 4, replacement = TRUE)
#' @name tch_random
NULL

#' @rdname tch_random
#' @export
tch_rand <- function(..., size, dtype = NULL, layout = NULL, device = NULL, requires_grad = FALSE) {
  check_and_construct(layout, requires_grad, {
    .External(C_operate, "rand", size_from(..., size = size), dtype, device)
  })
}

#' @rdname tch_random
#' @export
tch_randn <- function(..., size, dtype = NULL, layout = NULL, device = NULL,
                      requires_grad = FALSE) {
  check_and_construct(layout, requires_grad, {
    .External(C_operate, "randn", size_from(..., size = size), dtype, device)
  })
}

#' @rdname tch_random
#' @export
tch_randint <- function(low = 0, high, size, dtype = NULL, layout = NULL, device = NULL,
                        requires_grad = FALSE) {
  # PyTorch's short forms leave out `low`, as in `tch_randint(high, size)`. Two rising numbers are
  # not read that way, since they are more likely `low` and `high` with a forgotten size.
  given <- names(match.call(function(...) NULL))
  is_short <- !missing(low) && !"low" %in% given
  if (all(is_short, missing(size), !missing(high))) {
    is_named <- "high" %in% given
    if (is_named || length(high) != 1 || isTRUE(as_r_value(high) <= as_r_value(low))) {
      bound <- if (is_named) high else low
      size <- if (is_named) low else high
      return(tch_randint(0, bound, size, dtype, layout, device, requires_grad))
    }
  } else if (all(is_short, missing(high), !missing(size))) {
    return(tch_randint(0, low, size, dtype, layout, device, requires_grad))
  }
  if (missing(high) || missing(size)) {
    abort(
      "argument", "`high` and `size` are both needed, as in `tch_randint(0, 10, c(2, 3))` or ",
      "`tch_randint(10, size = 20)`."
    )
  }
  check_and_construct(
    layout, requires_grad, .External(C_operate, "randint", low, high, size, dtype, device)
  )
}

#' @rdname tch_random
#' @export
tch_randperm <- function(n, dtype = NULL, layout = NULL, device = NULL, requires_grad = FALSE) {
  check_and_construct(layout, requires_grad, .External(C_operate, "randperm", n, dtype, device))
}

#' @rdname tch_random
#' @export
tch_bernoulli <- function(input, dtype = NULL, layout = NULL, device = NULL,
                          requires_grad = FALSE) {
  check_and_construct(
    layout, requires_grad, .External(C_operate, "bernoulli", input, dtype, device)
  )
}

#' @rdname tch_random
#' @export
tch_normal <- function(mean = 0, std = 1, size = NULL, dtype = NULL, layout = NULL, device = NULL,
                       requires_grad = FALSE) {
  check_and_construct(
    layout, requires_grad, .External(C_operate, "normal", mean, std, size, dtype, device)
  )
}

#' @rdname tch_random
#' @export
tch_multinomial <- function(input, num_samples, replacement = FALSE, dtype = NULL, layout = NULL,
                            device = NULL, requires_grad = FALSE) {
  check_and_construct(layout, requires_grad, {
    .External(C_operate, "multinomial", input, num_samples, replacement, dtype, device)
  })
}

draw_like <- function(draw, input, dtype, layout, device, requires_grad, ...) {
  input <- as_tensor(input)
  draw(...,
    size = shape_of(input), dtype = dtype %||% dtype_of(input),
    layout = layout %||% layout_of(input), device = device %||% device_of(input),
    requires_grad = requires_grad
  )
}

#' @rdname tch_random
#' @export
tch_rand_like <- function(input, dtype = NULL, layout = NULL, device = NULL,
                          requires_grad = FALSE) {
  draw_like(tch_rand, input, dtype, layout, device, requires_grad)
}

#' @rdname tch_random
#' @export
tch_randn_like <- function(input, dtype = NULL, layout = NULL, device = NULL,
                           requires_grad = FALSE) {
  draw_like(tch_randn, input, dtype, layout, device, requires_grad)
}

#' @rdname tch_random
#' @export
tch_randint_like <- function(input, low = 0, high, dtype = NULL, layout = NULL, device = NULL,
                             requires_grad = FALSE) {
  if (missing(high) && !missing(low) && !"low" %in% names(match.call(function(...) NULL))) {
    return(tch_randint_like(input, 0, low, dtype, layout, device, requires_grad))
  }
  draw_like(tch_randint, input, dtype, layout, device, requires_grad, low = low, high)
}

check_fillable <- function(input) {
  .Call(C_requires_grad, input)
  if (!is_float(input)) {
    abort("dtype", "`input` must hold floats, not ", dtype_of(input), ". See `tch_randint_like()`.")
  }
  input
}

# Checks the target before anything is drawn. `draw(size, dtype, device)` gives the new values.
fill_with_draws <- function(input, draw) {
  check_fillable(input)
  tch_copy_(input, draw(shape_of(input), compute_dtype(input), device_of(input)))
}

#' @rdname tch_random
#' @export
tch_uniform_ <- function(input, from = 0, to = 1) {
  from <- check_number(from, "from")
  to <- check_number(to, "to")
  fill_with_draws(input, function(size, dtype, device) {
    bounds <- cast_tensor(tensor(c(from, to, to - from), "float64"), dtype_of(input))
    if (from > to || !all(tch_isfinite(bounds))) {
      abort(
        "value", "`from` must not exceed `to`, and they and their distance must be finite in ",
        dtype_of(input), "."
      )
    }
    units <- tch_rand(size = size, dtype = dtype, device = device)
    values <- cast_tensor(tch_add(tch_mul(units, to - from), from), dtype_of(input))
    # Rounding can make a value equal to `to`, which is outside the range.
    tch_where(tch_ge(values, to), from, values)
  })
}

#' @rdname tch_random
#' @export
tch_normal_ <- function(input, mean = 0, std = 1) {
  mean <- check_number(mean, "mean")
  std <- check_number(std, "std")
  fill_with_draws(input, function(size, dtype, device) {
    tch_normal(mean, std, size, dtype, device = device)
  })
}
