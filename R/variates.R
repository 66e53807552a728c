#' Draws from more distributions
#'
#' [set.seed()] fixes them, as it does those of [tch_random].
#'
#' * `tch_exponential_()`, `tch_geometric_()`, `tch_cauchy_()` and `tch_bernoulli_()` fill a tensor
#'   in place. A geometric draw counts the trials from 1, where [rgeom()] counts the failures.
#' * `tch_poisson()` and `tch_binomial()` give one count for each of their parameters, as a float.
#' * `tch_rgamma()` and `tch_rbeta()` have the arguments of [rgamma()] and [rbeta()]. A draw has a
#'   gradient by its parameters: how it would move if its probability stayed the same.
#'
#' @param input For a name that ends in `_`, the tensor to fill. For `tch_poisson()`, the means.
#' @param lambd The rate.
#' @param p,prob The probability of a success.
#' @param median,sigma The location and the scale.
#' @param count The number of trials.
#' @param n The size of the result, to which the parameters broadcast.
#' @param shape,shape1,shape2,rate,scale Positive tensors or R values. Shapes, means and numbers of
#'   trials are at most 2^52.
#' @return A tensor. A name that ends in `_` returns `input` invisibly.
#' @examples
#' set.seed(1)
#' tch_poisson(tensor(c(1, 10, 100)))
#' tch_rgamma(3, shape = 2, rate = 0.5)
#' tch_empty(3)$exponential_(2)
#' @export
tch_poisson <- function(input) draw_variates("poisson", list(input = input))

#' @rdname tch_poisson
#' @export
tch_binomial <- function(count, prob) draw_variates("binomial", list(count = count, prob = prob))

# Draws from a distribution. `finish(draws, ...)` gets the draws in float64, and the parameters, and
# gives the result.
draw_variates <- function(distribution, parameters, size = NULL,
                          finish = function(draws, ...) draws) {
  device <- device_among(parameters)
  given <- widened_arguments(parameters, function(x) {
    if (is_tensor(x)) x else tch_full(integer(), x, "float64", device = device)
  })
  x <- unname(given[seq_along(parameters)])
  if (!is_tensor(parameters[[1]]) && length(x[[1]]) == 1 && !is.null(size)) x[[1]] <- x[[1]][[1]]
  size <- size %||% broadcast_shape(lapply(x, shape_of))
  shapes <- lapply(x[c(1, if (distribution %in% c("beta", "binomial")) 2 else 1)], without_history)
  draws <- .External(
    C_operate, "variates", distribution, shapes[[1]], shapes[[2]], size, "float64", NULL
  )
  cast_tensor(do.call(finish, c(list(draws), x)), given$dtype)
}

# Gives `draws` the gradient by the parameters in `...` that keeps their probability the same.
# `tail` and `density` are the distribution function and the density. The logarithm of the smaller
# tail is used.
attach_draw_gradient <- function(draws, tail, density, ...) {
  if (!is_recording() || !any(vapply(list(...), requires_grad, NA))) return(draws)
  lower <- tail(draws, ..., log.p = TRUE)
  upper <- tail(draws, ..., lower.tail = FALSE, log.p = TRUE)
  is_low <- tch_lt(lower, upper)
  smaller <- tch_where(is_low, lower, upper)
  slope <- without_history(exp(smaller - density(draws, ..., log = TRUE)))
  change <- (smaller - without_history(smaller)) * tch_where(is_low, -slope, slope)
  draws + tch_where(tch_isfinite(change), change, 0)
}

#' @rdname tch_poisson
#' @export
tch_rgamma <- function(n, shape, rate = 1, scale = 1 / rate) {
  last <- gamma_scale(!missing(rate), !missing(scale), rate, scale)
  parameters <- c(list(shape = shape), last$given)
  draw_variates("gamma", parameters, size_from(n), function(draws, shape, given) {
    if (!all(given > 0 & given < Inf)) abort("value", "`rate` and `scale` must be positive.")
    draws <- attach_draw_gradient(draws, tch_pgamma, tch_dgamma, shape)
    given <- tch_expand(given, shape_of(draws))
    if (names(last$given) == "rate") draws / given else draws * given
  })
}

#' @rdname tch_poisson
#' @export
tch_rbeta <- function(n, shape1, shape2) {
  draw_variates("beta", list(shape1 = shape1, shape2 = shape2), size_from(n), function(draws, ...) {
    attach_draw_gradient(draws, tch_pbeta, tch_dbeta, ...)
  })
}

# Fills `input` with `quantile()` of float64 draws between 0 and 1.
fill_by_inversion <- function(input, quantile) {
  units <- tch_rand(size = shape_of(input), dtype = "float64", device = device_of(input))
  tch_copy_(input, quantile(tch_clamp_min(units, 2^-54)))
}

check_positive <- function(x, arg) {
  x <- check_number(x, arg)
  if (!(x > 0 && x < Inf)) abort("value", "`", arg, "` must be positive and finite, not ", x, ".")
  x
}

#' @rdname tch_poisson
#' @export
tch_exponential_ <- function(input, lambd = 1) {
  lambd <- check_positive(lambd, "lambd")
  fill_by_inversion(check_fillable(input), function(u) -log(u) / lambd)
}

#' @rdname tch_poisson
#' @export
tch_geometric_ <- function(input, p) {
  p <- check_positive(p, "p")
  if (p > 1) abort("value", "`p` must be at most 1, not ", p, ".")
  fill_by_inversion(input, function(u) floor(log(u) / log1p(-p)) + 1)
}

#' @rdname tch_poisson
#' @export
tch_cauchy_ <- function(input, median = 0, sigma = 1) {
  median <- check_number(median, "median")
  sigma <- check_positive(sigma, "sigma")
  fill_by_inversion(check_fillable(input), function(u) median + sigma * tanpi(u - 0.5))
}

#' @rdname tch_poisson
#' @export
tch_bernoulli_ <- function(input, p = 0.5) {
  p <- if (length(p) == 1) reshape_tensor(as_index(p, "p"), integer()) else as_index(p, "p")
  tch_copy_(input, tch_bernoulli(tch_expand(p, shape_of(input)), device = device_of(input)))
}
