# Matrix products. With `linear`, the second operand is a layer's weight, a row for each output.

product_row <- function(m, k = m, n = m, dtype = "float32", linear = FALSE) {
  sizes <- if (m == k && k == n) m else sprintf("%d x %d by %d x %d", m, k, k, n)
  code <- if (linear) "x @ y.T" else "x @ y"
  eval(bquote(row(
    paste0("product, ", sizes, ", ", dtype, if (linear) ", row-major, as a layer"), 1,
    list(x = matrix(rnorm(.(m * k)), .(m)), y = matrix(rnorm(.(k * n)), .(if (linear) n else k))),
    .(if (linear) quote(tch_linear(x, y)) else quote(tch_matmul(x, y))), code, code,
    .(if (linear) quote(base::tcrossprod(x, y)) else quote(base::`%*%`(x, y))),
    dtype = dtype, jax = code, row_major = linear
  )))
}

stack_rows <- function(order) {
  stack <- quote(array(rnorm(16e5), c(1e5, 4, 4)))
  eval(bquote(list(
    row(paste("1e5 products of 4 x 4,", order), 1.5, list(x = .(stack), y = .(stack)),
      tch_matmul(x, y), "x @ y", "x @ y",
      jax = "x @ y", row_major = order == "row-major"
    ),
    row(paste("1e5 inverses of 4 x 4,", order), 1.5,
      list(x = .(stack) + rep(8 * diag(4), each = 1e5)),
      tch_inverse(x), "torch.linalg.inv(x)", "np.linalg.inv(x)",
      jax = "jnp.linalg.inv(x)", row_major = order == "row-major"
    ),
    row(paste("product, 1e6 x 3 by 3 x 3,", order), 1.5,
      list(x = matrix(rnorm(3e6), 1e6), y = matrix(rnorm(9), 3)),
      x$mm(y), "x @ y", "x @ y", base::`%*%`(x, y),
      jax = "x @ y", row_major = order == "row-major"
    )
  )))
}

product_rows <- c(
  Map(product_row, rep(2^(7:11), 2), dtype = rep(c("float32", "float64"), each = 5)),
  Map(
    product_row, c(128, 2048, 1, 8), c(784, 384, 1024, 1024), c(256, 1536, 4096, 4096),
    linear = rep(c(FALSE, TRUE), each = 4)
  ),
  stack_rows("column-major"),
  stack_rows("row-major")
)
