#' Initialise parameters
#'
#' These fill a tensor in place, as `torch.nn.init` does, and record no gradient. Random values
#' follow [set.seed()]. The *fans* of a weight are its second (in) and first (out) sizes, times all
#' later ones.
#'
#' * Xavier's scheme has the variance `2 * gain^2 / (fan_in + fan_out)`, and Kaiming's
#'   `gain^2 / fan`, with the gain of `nn_init_calculate_gain()`.
#' * `nn_init_trunc_normal_()` draws normal values between `a` and `b`.
#' * `nn_init_orthogonal_()` makes the rows orthonormal, or the columns if those are fewer.
#' * `nn_init_dirac_()` makes a convolution pass on the first channels of each group unchanged.
#' * `nn_init_sparse_()` draws a normal matrix, and sets a share of each column to 0.
#'
#' @param tensor A tensor.
#' @param val The value for every element.
#' @param a,b The bounds. For Kaiming's scheme, `a` is the slope of the leaky ReLU.
#' @param mean,std Those of the normal distribution.
#' @param gain A factor for the values.
#' @param mode `"fan_in"` or `"fan_out"`.
#' @param nonlinearity `"relu"`, `"leaky_relu"`, `"tanh"`, `"selu"`, `"sigmoid"`, `"linear"`, or a
#'   convolution such as `"conv2d"`.
#' @param groups The number of groups of the convolution.
#' @param sparsity The share of zeros.
#' @param param The slope of the leaky ReLU.
#' @return `tensor`, invisibly. `nn_init_calculate_gain()` gives a number.
#' @examples
#' layer <- nn_linear(100, 10)
#' nn_init_kaiming_normal_(layer$weight, nonlinearity = "relu")
#' nn_init_zeros_(layer$bias)
#' @name nn_init
NULL

check_tensor <- function(x, arg) {
  if (!is_tensor(x)) abort("argument", "`", arg, "` must be a tensor, not ", describe_value(x), ".")
  x
}

fill_floats <- function(x, values) {
  if (!is_float(x)) abort("dtype", "`tensor` must hold floats, not ", dtype_of(x), ".")
  invisible(with_no_grad(tch_copy_(x, values)))
}

fans_of <- function(x) {
  shape <- as.double(shape_of(check_tensor(x, "tensor")))
  if (length(shape) < 2) {
    abort("shape", "`tensor` must have two dimensions or more, not shape ", shape_text(shape), ".")
  }
  pmax(c(fan_in = shape[2], fan_out = shape[1]) * prod(shape[-(1:2)]), 1)
}

#' @rdname nn_init
#' @export
nn_init_constant_ <- function(tensor, val) {
  invisible(with_no_grad(tch_fill_(check_tensor(tensor, "tensor"), val)))
}

#' @rdname nn_init
#' @export
nn_init_zeros_ <- function(tensor) nn_init_constant_(tensor, 0)

#' @rdname nn_init
#' @export
nn_init_ones_ <- function(tensor) nn_init_constant_(tensor, 1)

#' @rdname nn_init
#' @export
nn_init_eye_ <- function(tensor) {
  shape <- shape_of(check_ndim(check_tensor(tensor, "tensor"), 2, "tensor"))
  ones <- tch_eye(shape[1], shape[2], device = device_of(tensor))
  invisible(with_no_grad(tch_copy_(tensor, ones)))
}

#' @rdname nn_init
#' @export
nn_init_uniform_ <- function(tensor, a = 0, b = 1) {
  check_ordered(a, b, c("a", "b"))
  invisible(with_no_grad(tch_uniform_(check_tensor(tensor, "tensor"), a, b)))
}

#' @rdname nn_init
#' @export
nn_init_normal_ <- function(tensor, mean = 0, std = 1) {
  invisible(with_no_grad(tch_normal_(check_tensor(tensor, "tensor"), mean, std)))
}

#' @rdname nn_init
#' @export
nn_init_trunc_normal_ <- function(tensor, mean = 0, std = 1, a = -2, b = 2) {
  check_ordered(a, b, c("a", "b"))
  ends <- (c(a, b) - check_number(mean, "mean")) / check_tolerance(std, "std")
  # A probability near 1 loses its digits, so an interval in the upper tail is mirrored into the
  # lower.
  side <- if (isTRUE(ends[1] > 0)) -1 else 1
  p <- stats::pnorm(side * ends)
  if (!isTRUE(p[1] != p[2])) abort("value", "This normal has no values between `a` and `b`.")
  u <- nn_init_uniform_(tch_empty_like(check_tensor(tensor, "tensor"), "float64"), min(p), max(p))
  fill_floats(tensor, tch_clamp(tch_qnorm(u) * (side * std) + mean, a, b))
}

xavier_std <- function(x, gain) check_tolerance(gain, "gain") * sqrt(2 / sum(fans_of(x)))

kaiming_std <- function(x, a, mode, nonlinearity) {
  fan <- fans_of(x)[[check_choice(mode, c("fan_in", "fan_out"), "mode")]]
  nn_init_calculate_gain(nonlinearity, check_number(a, "a")) / sqrt(fan)
}

fill_within <- function(x, bound) nn_init_uniform_(x, -bound, bound)

#' @rdname nn_init
#' @export
nn_init_xavier_uniform_ <- function(tensor, gain = 1) {
  fill_within(tensor, sqrt(3) * xavier_std(tensor, gain))
}

#' @rdname nn_init
#' @export
nn_init_xavier_normal_ <- function(tensor, gain = 1) {
  nn_init_normal_(tensor, 0, xavier_std(tensor, gain))
}

#' @rdname nn_init
#' @export
nn_init_kaiming_uniform_ <- function(tensor, a = 0, mode = "fan_in", nonlinearity = "leaky_relu") {
  fill_within(tensor, sqrt(3) * kaiming_std(tensor, a, mode, nonlinearity))
}

#' @rdname nn_init
#' @export
nn_init_kaiming_normal_ <- function(tensor, a = 0, mode = "fan_in", nonlinearity = "leaky_relu") {
  nn_init_normal_(tensor, 0, kaiming_std(tensor, a, mode, nonlinearity))
}

#' @rdname nn_init
#' @export
nn_init_orthogonal_ <- function(tensor, gain = 1) {
  is_wide <- fans_of(tensor)[["fan_in"]] > shape_of(tensor)[1]
  gain <- check_number(gain, "gain")
  z <- tch_flatten(tch_randn_like(tensor, "float64"), 2)
  factors <- tch_qr(if (is_wide) t(z) else z)
  q <- factors$Q * tch_sign(tch_diagonal(factors$R)) * gain
  fill_floats(tensor, reshape_tensor(if (is_wide) t(q) else q, shape_of(tensor)))
}

#' @rdname nn_init
#' @export
nn_init_dirac_ <- function(tensor, groups = 1) {
  shape <- shape_of(check_tensor(tensor, "tensor"))
  if (!length(shape) %in% 3:5 || shape[1] %% check_count(groups, "groups") != 0) {
    abort(
      "shape", "`tensor` must have 3 to 5 dimensions, and a first size that `groups` divides, but ",
      "has shape ", shape_text(shape), "."
    )
  }
  centre <- nn_init_zeros_(tensor)
  with_no_grad({
    for (size in shape[-(1:2)]) centre <- tch_select(centre, 3, size %/% 2 + 1)
    ones <- tch_eye(shape[1] / groups, shape[2], device = device_of(tensor))
    tch_copy_(centre, tch_tile(ones, c(groups, 1)))
  })
  invisible(tensor)
}

#' @rdname nn_init
#' @export
nn_init_sparse_ <- function(tensor, sparsity, std = 0.01) {
  rows <- shape_of(check_ndim(check_tensor(tensor, "tensor"), 2, "tensor"))[1]
  zeros <- ceiling(check_share(sparsity, "sparsity") * rows)
  nn_init_normal_(tensor, 0, std)
  places <- tch_argsort(tch_rand_like(tensor, "float64"), 1)
  invisible(with_no_grad(tch_masked_fill_(tensor, tch_le(places, zeros), 0)))
}

#' @rdname nn_init
#' @export
nn_init_calculate_gain <- function(nonlinearity, param = NULL) {
  slope <- check_number(param %||% 0.01, "param")
  gains <- c(relu = sqrt(2), leaky_relu = sqrt(2 / (1 + slope^2)), tanh = 5 / 3, selu = 3 / 4)
  gains[c("sigmoid", "linear", paste0(rep(c("conv", "conv_transpose"), each = 3), 1:3, "d"))] <- 1
  gains[[check_choice(nonlinearity, names(gains), "nonlinearity")]]
}
