#' R's linear algebra on tensors
#'
#' These give the values that they give on matrices; see [tch_solve()] for how they are computed.
#' `det()` works too. R chooses the method of `solve()` by `a`. Before R 4.4, `crossprod()` and
#' `tcrossprod()` cannot dispatch on tensors, so there ctensor masks them with functions that pass
#' all other arguments on.
#'
#' @param a,x A tensor.
#' @param b A tensor or R value.
#' @param tol,logarithm As for the function on matrices.
#' @param ... Not used. `chol()` has no `pivot`.
#' @return A tensor. `determinant()` gives a list of the `modulus`, as a tensor, and the `sign`.
#' @examples
#' x <- tensor(cbind(1, cars$speed), "float64")
#' solve(crossprod(x), crossprod(x, cars$dist))
#' @aliases crossprod tcrossprod
#' @name ctensor-algebra
NULL

as_matrix <- function(x, arg) {
  if (ndim_of(x) < 2) reshape_tensor(x, c(length(x), 1)) else check_ndim(x, 2, arg)
}

#' @rdname ctensor-algebra
#' @export
solve.ctensor <- function(a, b, tol = .Machine$double.eps, ...) {
  if (has_names(a) || !missing(b) && has_names(b)) return(named_solution(a, b, tol))
  a <- as_matrix(a, "a")
  if (missing(b)) return(.External(C_operate, "solve", a, identity_to_invert(a), tol))
  b <- as_operands(list(a, b), "b")[[2]]
  solution <- .External(C_operate, "solve", a, as_matrix(b, "b"), tol)
  if (ndim_of(b) < 2) as_vector(solution) else solution
}

named_solution <- function(a, b, tol) {
  if (missing(b)) {
    return(named_by_sides(solve.ctensor(without_names(a), tol = tol), a, a, 2:1, FALSE))
  }
  solution <- solve.ctensor(without_names(a), without_names(b), tol)
  if (ndim_of(solution) == 2) return(named_by_sides(solution, a, b, c(2, 2), FALSE))
  `names<-`(solution, colnames(a))
}

#' @rdname ctensor-algebra
#' @export
chol.ctensor <- function(x, ...) {
  if (!identical(list(...), list(pivot = FALSE))) check_no_dots(...)
  if (has_names(x)) return(named_as(chol(without_names(x)), x))
  x <- as_matrix(x, "x")
  # chol() reads only the upper triangle. Mirroring that triangle puts the whole gradient on it,
  # where tch_cholesky() would share the gradient between both triangles.
  if (requires_grad(x) && nrow(x) == ncol(x) && !is_sparse(x)) {
    x <- tch_triu(x) + t(tch_triu(x, 1))
  }
  tch_cholesky(x, upper = TRUE)
}

#' @rdname ctensor-algebra
#' @export
determinant.ctensor <- function(x, logarithm = TRUE, ...) {
  check_ndim(x, 2, "x")
  # det() is not generic: it calls this method and computes sign * exp(modulus). Through the
  # logarithm, its derivatives would be lost at a singular matrix and near one. So det() gets the
  # whole determinant as the sign.
  if (identical(body(sys.function(sys.parent())), body(det))) {
    return(list(modulus = 0, sign = tch_det(x)))
  }
  parts <- tch_slogdet(x)
  modulus <- if (check_flag(logarithm, "logarithm")) parts$logabsdet else abs(tch_det(x))
  sign <- if (all(tch_lt(parts$sign, 0))) -1L else 1L
  structure(list(modulus = structure(modulus, logarithm = logarithm), sign = sign), class = "det")
}

# nolint start: object_name_linter.

#' @rawNamespace if (getRversion() >= "4.4.0") S3method(crossprod, ctensor)
crossprod.ctensor <- function(x, y = NULL, ...) {
  operands <- as_operands(list(x, y %||% x), "x` and `y")
  left <- t(as_matrix(without_names(operands[[1]]), "x"))
  named_product(.External(C_operate, "matrix_product", left, operands[[2]]), x, y %||% x, c(2, 2))
}

#' @rawNamespace if (getRversion() >= "4.4.0") S3method(tcrossprod, ctensor)
tcrossprod.ctensor <- function(x, y = NULL, ...) {
  operands <- as_operands(list(x, y %||% x), "x` and `y")
  right <- without_names(operands[[2]])
  if (ndim_of(right) < 2) right <- if (identical(nrow(x), 1L)) t(right) else as_matrix(right, "y")
  product <- .External(C_operate, "matrix_product", operands[[1]], t(right))
  named_product(product, x, y %||% x, c(1, 1))
}

# nolint end

# Makes a function that masks base R's `name` and sends tensors to `method`. Where base R cannot
# dispatch, packages such as Matrix make an S4 generic. The mask would hide that generic, so it
# passes S4 objects on to it.
make_product_generic <- function(name, method) {
  function(x, y = NULL, ...) {
    if (is_tensor(x) || is_tensor(y)) return(method(x, y))
    generic <- if (isS4(x) || isS4(y)) methods::getGeneric(name)
    generic <- generic %||% baseenv()[[name]]
    if (is.null(y)) generic(x, ...) else generic(x, y, ...)
  }
}

#' @rawNamespace if (getRversion() < "4.4.0") export(crossprod, tcrossprod)
if (getRversion() < "4.4.0") {
  crossprod <- make_product_generic("crossprod", crossprod.ctensor)
  tcrossprod <- make_product_generic("tcrossprod", tcrossprod.ctensor)
}
