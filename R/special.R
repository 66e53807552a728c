#' R's special functions
#'
#' These have the names and arguments of R's own, and give their values. Arguments are broadcast.
#' They can be differentiated to any order, but not by `k` or `nu`. The Bessel functions are
#' computed by R on the CPU.
#'
#' @param a,b,n,k,x,nu Tensors or R values.
#' @param expon.scaled Whether to scale by `exp(-x)` for I, and by `exp(x)` for K.
#' @return A tensor with the float dtype of the arguments.
#' @examples
#' tch_lchoose(10, 0:3)
#' x <- tensor(c(0.5, 2), "float64", requires_grad = TRUE)
#' tch_grad(sum(tch_besselK(x, 1.5)), x)[[1]]
#' @export
tch_lbeta <- function(a, b) {
  in_float64(list(a = a, b = b), function(a, b) {
    settled(
      list(log_beta(a, b), is_above(a, 0.01), is_above(b, 0.01), is_at_least(50, a + b)),
      in_r("lbeta", a, b), score_slopes, "lbeta", a, b
    )
  })
}

#' @rdname tch_lbeta
#' @export
tch_lchoose <- function(n, k) {
  in_float64(list(n = n, k = k), function(n, k) {
    settled(
      list(log_choose(n, round(k)), is_count(k), is_at_least(n, k), is_ordinary(n)),
      in_r("lchoose", n, k), score_slopes, "lchoose", n, k
    )
  })
}

#' @rdname tch_lbeta
#' @export
tch_trigamma <- function(x) .External(C_apply, "trigamma", x = x)

# nolint start: object_name_linter.

# `sign` is 1 for I and -1 for K.
bessel <- function(name, sign, x, nu, is_scaled) {
  slope <- function(k, y, x, nu, ...) {
    neighbours <- lapply(list(nu - 1, nu + 1), bessel, name = name, sign = sign, x = x, is_scaled)
    sign * ((neighbours[[1]] + neighbours[[2]]) / 2 - if (is_scaled) y else 0)
  }
  with_slopes(in_r(name, x, nu, is_scaled + 0), slope, x, nu)
}

# Far out, a scaled function is so close to its neighbours that their difference has no digits left.
# This is its asymptotic series.
far_bessel <- function(sign, x, nu) {
  series <- 1
  for (k in 4:1) series <- 1 - sign * series * (4 * nu^2 - (2 * k - 1)^2) / (8 * k * x)
  series / sqrt(2 * pi^sign * x)
}

bessel_of <- function(name, sign, x, nu, is_scaled) {
  is_scaled <- check_flag(is_scaled, "expon.scaled")
  in_float64(list(x = x, nu = refuse_tracked(nu, "nu")), function(x, nu) {
    # R's routines take time and memory in proportion to the order.
    if (any(is_above(abs(nu), 1e6))) abort("value", "`nu` must be from -1e6 to 1e6.")
    value <- bessel(name, sign, x, nu, is_scaled)
    if (!is_scaled || !requires_grad(value)) return(value)
    replace_slopes(value, tch_gt(x, 1e3 * (1 + nu^2)) & tch_gt(value, 0), far_bessel(sign, x, nu))
  })
}

#' @rdname tch_lbeta
#' @export
tch_besselI <- function(x, nu, expon.scaled = FALSE) bessel_of("besselI", 1, x, nu, expon.scaled)

#' @rdname tch_lbeta
#' @export
tch_besselK <- function(x, nu, expon.scaled = FALSE) bessel_of("besselK", -1, x, nu, expon.scaled)

# nolint end
