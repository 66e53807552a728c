# The arguments have PyTorch's names.
# nolint start: object_name_linter.

#' Solve linear systems
#'
#' Every function takes stacks of matrices, whose first dimensions broadcast. The work is done in
#' float64, and results have the promoted float dtype. A value that is not finite is an error.
#'
#' * `tch_solve()` and `tch_inverse()` refuse a matrix that is singular, or so nearly that
#'   [solve()] would.
#' * `tch_solve_triangular()` reads one triangle of `A`.
#' * `tch_cholesky_solve()` solves with the matrix whose Cholesky factor is `input2`, and
#'   `tch_cholesky_inverse()` inverts the one whose factor is `input`.
#' * `tch_lstsq()` gives the least-squares solution of smallest norm, and `tch_pinv()` the
#'   pseudoinverse. Both accept any rank.
#'
#' @param A,input,input2 Tensors or R values. In `tch_cholesky_solve()`, `input` is the right side.
#' @param B The right side. A vector will do, and in `tch_solve()` and `tch_lstsq()` one for each
#'   matrix.
#' @param left `FALSE` solves `X %*% A = B`.
#' @param upper Whether the triangular matrix or factor is an upper one.
#' @param hermitian Whether the matrix is symmetric, and only its lower triangle is read.
#' @param unitriangular Whether to take the diagonal for ones.
#' @param atol,rtol,rcond A singular value counts as 0 up to `atol`, or up to `rtol` or `rcond`
#'   times the largest. The default is the dtype's precision times the larger size.
#' @return A tensor. `tch_lstsq()` gives a list of `solution`, `residuals` (sums of squares; empty
#'   unless `A` is tall and of full rank), `rank` and `singular_values`.
#' @examples
#' a <- tensor(rbind(c(2, 1), c(1, 3)), "float64")
#' tch_solve(a, c(1, 2))
#' tch_lstsq(tensor(cbind(1, cars$speed), "float64"), cars$dist)$solution
#' @export
tch_solve <- function(A, B, left = TRUE) {
  solver <- function(A, B) .External(C_operate, "solve", A, B, .Machine$double.eps)
  if (check_flag(left, "left")) with_columns(A, B, solver) else from_right(A, B, solver)
}

# Calls `solver`, which needs matrices as its right side. If `B` holds vectors, they become columns
# for the call, and the solutions become vectors again.
with_columns <- function(A, B, solver) {
  x <- as_operands(list(A, B), "A` and `B")
  shape <- shape_of(x[[2]])
  if (length(shape) != 1 && !identical(shape, utils::head(shape_of(x[[1]]), -1))) {
    return(solver(x[[1]], x[[2]]))
  }
  tch_clone(tch_squeeze(solver(x[[1]], reshape_tensor(x[[2]], c(shape, 1))), -1))
}

from_right <- function(A, B, solver) {
  x <- lapply(as_operands(list(A, B), "A` and `B"), function(x) swap_last(tch_clone(x)))
  tch_clone(swap_last(solver(x[[1]], x[[2]])))
}

identity_to_invert <- function(input) {
  if (!is_sparse(input)) return(identity_like(input))
  if (matrix_size(input)[1] > most_dense_rows) {
    refuse_sparse(why = "The inverse of this sparse matrix is large and dense. Give a right side.")
  }
  tch_eye(matrix_size(input)[1], dtype = "bool")
}

identity_like <- function(input) {
  if (is_sparse(input)) refuse_sparse()
  tch_eye(matrix_size(input)[1], dtype = "bool", device = device_of(input))
}

#' @rdname tch_solve
#' @export
tch_inverse <- function(input) {
  input <- as_tensor(input)
  .External(C_operate, "solve", input, identity_to_invert(input), .Machine$double.eps)
}

#' @rdname tch_solve
#' @export
tch_solve_triangular <- function(A, B, upper, left = TRUE, unitriangular = FALSE) {
  upper <- check_flag(upper, "upper") == check_flag(left, "left")
  solver <- function(A, B) .External(C_operate, "solve_triangular", A, B, upper, unitriangular)
  x <- as_operands(list(A, B), "A` and `B")
  if (ndim_of(x[[2]]) == 1) return(with_columns(if (left) x[[1]] else swap_last(x[[1]]), B, solver))
  if (left) do.call(solver, x) else from_right(A, B, solver)
}

#' @rdname tch_solve
#' @export
tch_cholesky_solve <- function(input, input2, upper = FALSE) {
  x <- as_operands(list(input, input2), "input` and `input2")
  lower <- cast_tensor(if (check_flag(upper, "upper")) swap_last(x[[2]]) else x[[2]], "float64")
  is_vector <- ndim_of(x[[1]]) == 1
  halfway <- tch_solve_triangular(lower, if (is_vector) tch_unsqueeze(x[[1]], 2) else x[[1]], FALSE)
  solution <- tch_solve_triangular(swap_last(lower), halfway, TRUE)
  dtype <- float_dtype_of(tch_empty(0, dtype = promoted_dtype(x)))
  cast_tensor(if (is_vector) tch_squeeze(solution, -1) else solution, dtype)
}

#' @rdname tch_solve
#' @export
tch_cholesky_inverse <- function(input, upper = FALSE) {
  tch_cholesky_solve(identity_to_invert(input), input, upper)
}

default_rtol <- function(A) {
  dtype <- if (is_complex(A)) dtype_of(A) else float_dtype_of(A)
  dtype_info$precision[[dtype]] * max(matrix_size(A, "A"))
}

# Gives the absolute and the relative tolerance below which a singular value counts as 0.
rank_tolerances <- function(A, atol, rtol) {
  atol <- check_tolerance(atol %||% 0, "atol")
  c(atol, check_tolerance(rtol %||% if (atol > 0) 0 else default_rtol(A), "rtol"))
}

#' @rdname tch_solve
#' @export
tch_pinv <- function(A, atol = NULL, rtol = NULL, hermitian = FALSE) {
  limits <- rank_tolerances(A <- as_tensor(A, "A"), atol, rtol)
  if (check_flag(hermitian, "hermitian")) {
    A <- tch_where(tch_tril(tch_ones_like(check_square(A), "bool")), A, swap_last(A))
  }
  .External(C_operate, "pinv", A, limits[1], limits[2])$inverse
}

#' @rdname tch_solve
#' @export
tch_lstsq <- function(A, B, rcond = NULL) {
  results <- NULL
  solution <- with_columns(A, B, function(A, B) {
    dtype <- dtype_of(as_float(tch_empty(0, dtype = promoted_dtype(list(A, B)))))
    rcond <- check_tolerance(rcond %||% default_rtol(cast_tensor(A, dtype)), "rcond")
    if (!all(tch_isfinite(B))) abort("value", "`B` must be finite.")
    A <- cast_tensor(A, "float64")
    parts <- .External(C_operate, "pinv", A, 0, rcond)
    residuals_of <- function(x) tch_sub(B, tch_matmul(A, x))
    x <- tch_matmul(parts$inverse, B)
    # One step of refinement wins back what the product with an explicit inverse loses.
    x <- x + tch_matmul(parts$inverse, residuals_of(x))
    size <- matrix_size(A)
    is_full <- size[1] > size[2] && all(parts$rank == size[2])
    results <<- list(
      residuals = cast_tensor(
        if (is_full) tch_sum(residuals_of(x)^2, -2) else numeric(), dtype, device_of(x)
      ),
      rank = parts$rank, singular_values = cast_tensor(parts$singular_values, dtype)
    )
    cast_tensor(x, dtype)
  })
  c(list(solution = solution), results)
}

#' Decompositions and determinants
#'
#' These take stacks of matrices, and work as described in [tch_solve()].
#'
#' * `tch_det()` gives the determinant, and `tch_slogdet()` its `sign` and `logabsdet`.
#'   `tch_logdet()` is its logarithm, and `NaN` if it is negative.
#' * `tch_cholesky()` gives the lower factor, where [chol()] gives the upper. It reads only the
#'   triangle that it gives.
#' * `tch_qr()` gives `Q` and `R`, without pivoting.
#' * `tch_svd()` gives `U`, `S` and `Vh`, the transpose of V.
#' * `tch_eigh()` gives the ascending `eigenvalues` and the `eigenvectors` of a symmetric or
#'   Hermitian matrix. `tch_eig()` gives those of any square matrix: complex, and in no order.
#' * `tch_svdvals()`, `tch_eigvalsh()` and `tch_eigvals()` give the values alone, which is faster.
#'
#' @param A,input A tensor or R value.
#' @param upper Whether to give the upper factor.
#' @param mode `"reduced"`, `"complete"` for a square `Q`, or `"r"` for an empty one.
#' @param full_matrices Whether `U` and `Vh` are square.
#' @param UPLO `"L"` or `"U"`: which triangle to read.
#' @return A tensor, or a list of them.
#' @examples
#' a <- tensor(cov(iris[1:2]), "float64")
#' tch_cholesky(a)
#' tch_eigh(a)$eigenvalues
#' @name tch_decompositions
NULL

#' @rdname tch_decompositions
#' @export
tch_det <- function(input) .External(C_operate, "det", input)

#' @rdname tch_decompositions
#' @export
tch_slogdet <- function(input) .External(C_operate, "slogdet", input)

#' @rdname tch_decompositions
#' @export
tch_cholesky <- function(input, upper = FALSE) .External(C_operate, "cholesky", input, upper)

#' @rdname tch_decompositions
#' @export
tch_qr <- function(A, mode = "reduced") {
  check_choice(mode, c("reduced", "complete", "r"), "mode")
  factors <- .External(C_operate, "qr", A, mode == "complete")
  if (mode == "r") factors$Q <- full_beside(factors$R, 0, 0)
  factors
}

#' @rdname tch_decompositions
#' @export
tch_svd <- function(A, full_matrices = TRUE) .External(C_operate, "svd", A, full_matrices)

#' @rdname tch_decompositions
#' @export
tch_eigh <- function(A, UPLO = "L") {
  .External(C_operate, "eigh", A, check_choice(UPLO, c("L", "U"), "UPLO") == "U")
}

#' @rdname tch_decompositions
#' @export
tch_logdet <- function(input) {
  parts <- tch_slogdet(input)
  parts$logabsdet + tch_where(tch_lt(parts$sign, 0), NaN, tch_zeros_like(parts$sign))
}

#' @rdname tch_decompositions
#' @export
tch_eig <- function(A) .External(C_operate, "eig", A)

# Gives eigenvalues or singular values without computing their vectors. A gradient needs the
# vectors, so only when one is recorded is `with_vectors`, the full decomposition, evaluated.
values_alone <- function(A, kind, with_vectors) {
  if (requires_grad(A) && is_recording()) return(with_vectors)
  .External(C_operate, "spectrum", A, kind)
}

#' @rdname tch_decompositions
#' @export
tch_eigvals <- function(A) values_alone(A, "any", tch_eig(A)$eigenvalues)

#' @rdname tch_decompositions
#' @export
tch_eigvalsh <- function(A, UPLO = "L") {
  values_alone(A, check_choice(UPLO, c("L", "U"), "UPLO"), tch_eigh(A, UPLO)$eigenvalues)
}

#' @rdname tch_decompositions
#' @export
tch_svdvals <- function(A) values_alone(A, "singular", tch_svd(A, FALSE)$S)

# nolint end
