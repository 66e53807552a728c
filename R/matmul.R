#' Matrix products
#'
#' `tch_matmul()` multiplies the last two dimensions and broadcasts the others. A vector is a row
#' on the left and a column on the right, and its dimension is dropped from the result. `tch_mm()`,
#' `tch_bmm()`, `tch_mv()` and `tch_dot()` are the same product for exactly two matrices, two
#' stacks of matrices, a matrix and a vector, and two vectors. `tch_outer()` multiplies every pair
#' from two vectors, and `tch_cross()` is the cross product of vectors of size 3.
#'
#' `tch_addmm()` is `beta * input + alpha * tch_mm(mat1, mat2)`. `tch_addmv()`, `tch_addr()` and
#' `tch_baddbmm()` are the same with `tch_mv()`, `tch_outer()` and `tch_bmm()`, and `tch_addbmm()`
#' sums the products of `tch_bmm()`.
#'
#' `%*%` and `t()` follow base R: a vector is a row or a column as needed, and the result is a
#' matrix. Before R 4.3, `%*%` cannot dispatch on tensors, so there ctensor masks it with a function
#' that passes all other arguments on.
#'
#' Dtypes are promoted. Logicals count as int32, and half floats sum in float32. Integers wrap,
#' except in `%*%`, where overflow is an error.
#'
#' @param input,other,mat,mat1,mat2,vec,vec1,vec2,tensor,batch1,batch2,x Tensors or R values.
#' @param dim The dimension that the vectors lie along. `NULL` is the first of size 3.
#' @param beta,alpha One number. With `beta = 0`, a `NaN` in `input` does not reach the result.
#' @return A tensor.
#' @examples
#' x <- tensor(matrix(1:6, 2), dtype = "float32")
#' x %*% t(x)
#' tch_matmul(tch_ones(4, 2, 3), tch_ones(3))
#' @aliases %*%
#' @export
tch_matmul <- function(input, other) .External(C_operate, "matmul", input, other)

#' @rdname tch_matmul
#' @export
tch_mm <- function(input, mat2) {
  tch_matmul(check_ndim(input, 2, "input"), check_ndim(mat2, 2, "mat2"))
}

#' @rdname tch_matmul
#' @export
tch_bmm <- function(input, mat2) {
  if (nrow(check_ndim(input, 3, "input")) != nrow(check_ndim(mat2, 3, "mat2"))) {
    abort(
      "shape", "`input` has ", nrow(input), " matrices and `mat2` has ", nrow(mat2),
      ". Use `tch_matmul()` to broadcast."
    )
  }
  tch_matmul(input, mat2)
}

#' @rdname tch_matmul
#' @export
tch_mv <- function(input, vec) tch_matmul(check_ndim(input, 2, "input"), check_ndim(vec, 1, "vec"))

#' @rdname tch_matmul
#' @export
tch_dot <- function(input, tensor) {
  tch_matmul(check_ndim(input, 1, "input"), check_ndim(tensor, 1, "tensor"))
}

#' @rdname tch_matmul
#' @export
tch_outer <- function(input, vec2) {
  tch_mul(t(t(check_ndim(input, 1, "input"))), t(check_ndim(vec2, 1, "vec2")))
}

#' @rdname tch_matmul
#' @export
tch_addmm <- function(input, mat1, mat2, beta = 1, alpha = 1) {
  add_product(
    input, tch_matmul, check_ndim(mat1, 2, "mat1"), check_ndim(mat2, 2, "mat2"), beta, alpha
  )
}

add_product <- function(input, multiply, a, b, beta, alpha) {
  factors <- as_operands(list(a, b), "mat1` and `mat2")
  dtype <- promoted_dtype(c(factors, Filter(is_tensor, list(input))))
  if (is_half(dtype)) factors[[1]] <- cast_tensor(factors[[1]], dtype_info$compute[[dtype]])
  product <- multiply(factors[[1]], factors[[2]])
  beta <- factor_of(beta, "beta")
  if (beta == 0) input <- tch_where(FALSE, as_operands(list(product, input), "input")[[2]], FALSE)
  if (!identical(alpha, 1)) product <- product * factor_of(alpha, "alpha")
  result <- tch_add(product, input, alpha = if (beta == 1) 1 else beta)
  if (!identical(shape_of(result), shape_of(product))) {
    shape <- shape_text(shape_of(product))
    abort("shape", "`input` must broadcast to the product's shape, ", shape, ".")
  }
  if (is_half(dtype)) cast_tensor(result, dtype) else result
}

#' @rdname tch_matmul
#' @export
tch_addmv <- function(input, mat, vec, beta = 1, alpha = 1) {
  add_product(input, tch_mv, check_ndim(mat, 2, "mat"), vec, beta, alpha)
}

#' @rdname tch_matmul
#' @export
tch_addr <- function(input, vec1, vec2, beta = 1, alpha = 1) {
  add_product(input, tch_outer, check_ndim(vec1, 1, "vec1"), vec2, beta, alpha)
}

#' @rdname tch_matmul
#' @export
tch_baddbmm <- function(input, batch1, batch2, beta = 1, alpha = 1) {
  batch1 <- check_ndim(batch1, 3, "batch1")
  add_product(input, tch_bmm, batch1, check_ndim(batch2, 3, "batch2"), beta, alpha)
}

#' @rdname tch_matmul
#' @export
tch_addbmm <- function(input, batch1, batch2, beta = 1, alpha = 1) {
  summed <- function(a, b) tch_tensordot(a, b, list(c(1, 3), c(1, 2)))
  batch1 <- check_ndim(batch1, 3, "batch1")
  add_product(input, summed, batch1, check_ndim(batch2, 3, "batch2"), beta, alpha)
}

#' @rdname tch_matmul
#' @export
tch_cross <- function(input, other, dim = NULL) {
  x <- as_operands(list(input, other), "input` and `other")
  check_ndim(x[[2]], ndim_of(x[[1]]), "other")
  dim <- check_whole(dim %||% match(3, sized_shape(x[[1]]), -1), "dim")
  if (any(vapply(x, method_size, 0, dim) != 3)) {
    abort("shape", "`input` and `other` must have size 3 along `dim`.")
  }
  turned <- function(k, steps) tch_roll(upcast_half(x[[k]]), steps, dim)
  crossed <- tch_sub(tch_mul(turned(1, -1), turned(2, 1)), tch_mul(turned(1, 1), turned(2, -1)))
  if (is_float(crossed)) rounded_like(crossed, x) else crossed
}

#' @rdname tch_matmul
#' @export
t.ctensor <- function(x) named_by(.External(C_operate, "base_transpose", x), t, x)

#' @rawNamespace if (getRversion() >= "4.3.0") S3method("%*%", ctensor)
`%*%.ctensor` <- function(x, y) { # nolint: object_name_linter.
  product <- .External(C_operate, "matrix_product", x, y)
  is_bare <- is.null(attr(x, "ctensor_names", TRUE)) && is.null(attr(y, "ctensor_names", TRUE))
  if (is_bare) product else named_by_sides(product, x, y, 1:2)
}

# From R 4.3 on, this `%*%` must not exist even unexported, because R would register the method for
# it and not for base R's operator.
#' @rawNamespace if (getRversion() < "4.3.0") export("%*%")
#' @importFrom compiler cmpfun
if (getRversion() < "4.3.0") {
  # The function is compiled while `%*%` still means base R's, so that plain matrices go straight
  # there.
  `%*%` <- local({
    make_product_generic <- cmpfun(function(x, y) {
      if ((is.object(x) || is.object(y)) && (is_tensor(x) || is_tensor(y))) {
        return(`%*%.ctensor`(x, y))
      }
      x %*% y
    }, list(optimize = 3, suppressAll = TRUE))
    `%*%` <- base::`%*%`
    make_product_generic
  })
}
