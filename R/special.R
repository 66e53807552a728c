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
    settled(list(log_beta(a, b), a > 0, b > 0, a + b <= 50), in_r("lbeta", a, b))
  })
}

#' @rdname tch_lbeta
#' @export
tch_lchoose <- function(n, k) {
  in_float64(list(n = n, k = k), function(n, k) {
    settled(
      list(log_choose(n, round(k)), is_count(k), k <= n, n <= largest_ordinary),
      in_r("lchoose", n, k)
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
  with_slopes(name, slope, x, nu, is_scaled + 0)
}

bessel_of <- function(name, sign, x, nu, is_scaled) {
  is_scaled <- check_flag(is_scaled, "expon.scaled")
  in_float64(list(x = x, nu = refuse_tracked(nu, "nu")), function(x, nu) {
    # R's routines take time and memory in proportion to the order.
    if (any(abs(nu) > 1e6, na.rm = TRUE)) abort("value", "`nu` must be from -1e6 to 1e6.")
    bessel(name, sign, x, nu, is_scaled)
  })
}

#' @rdname tch_lbeta
#' @export
tch_besselI <- function(x, nu, expon.scaled = FALSE) bessel_of("besselI", 1, x, nu, expon.scaled)

#' @rdname tch_lbeta
#' @export
tch_besselK <- function(x, nu, expon.scaled = FALSE) bessel_of("besselK", -1, x, nu, expon.scaled)

# nolint end
