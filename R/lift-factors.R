# Tensor forms of Matrix's solve(), determinant(), chol() and Cholesky(), for the sparse matrices of
# R/lift-sparse.R. The work is that of sparse tensors.

factor_forms <- function() {
  list(
    solve = solve_matrix, determinant = determinant_of_matrix, chol = chol_of_matrix,
    Cholesky = lifted_cholesky, update = update_factor, .updateCHMfactor = update_factor,
    isLDL = function(x) matrix_function("isLDL")(x$find_model()), expand = expand_factor
  )
}

# A Matrix of one element, which shows what the installed version does.
make_probe <- function() Matrix::sparseMatrix(1, 1, x = 4, symmetric = TRUE)

solve_matrix <- function(a, b, ...) {
  if (is_factor_object(a)) return(solve_by_factor(as_factor_object(a), b, ...))
  if (is_matrix_of(a, "diagonal") && (missing(b) || is_scattered(b))) {
    diagonal <- apply_form("diag", a)
    if (any(apply_form("==", diagonal, 0))) abort("value", "The matrix is singular.")
    inverse <- apply_form("Diagonal", nrow(a), apply_arithmetic("/", 1, diagonal))
    inverse <- apply_form("dimnames<-", inverse, rev(dimnames(model_of_matrix(a))))
    return(if (missing(b)) inverse else apply_form("%*%", inverse, b))
  }
  if (missing(b)) return(lifted_solve(a))
  shape_solution(lifted_solve(a, b), b)
}

# Gives a solution the class and shape that Matrix would for the right side `b`. Before its version
# 1.6, a vector becomes a column.
shape_solution <- function(solution, b) {
  if (is_scattered(b)) return(apply_form("drop0", solution))
  is_column <- is.null(dim(b)) && !is.null(dim(Matrix::solve(make_probe(), 1)))
  if (is_column) as_column_matrix(solution) else solution
}

determinant_of_matrix <- function(x, logarithm = TRUE, ...) {
  if (!is_factor_object(x)) return(lifted_determinant(x, logarithm))
  # Matrix gives the determinant of the factor itself, unless an argument of its later versions asks
  # for that of the matrix. A probe shows which it is.
  probe <- suppressWarnings(Matrix::determinant(Matrix::Cholesky(make_probe()), TRUE, ...))
  parts <- lifted_determinant(x$matrix)
  modulus <- without_names(parts$modulus) * round(c(probe$modulus) / log(4), 1)
  if (!logarithm) modulus <- exp(modulus)
  parts$modulus <- with_attributes(modulus, list(logarithm = logarithm))
  parts
}

chol_of_matrix <- function(x, pivot = FALSE, ...) {
  if (!isFALSE(pivot)) refuse_form("chol", " with `pivot`")
  # A matrix that is not symmetric is an error in some versions of Matrix, and the others read its
  # upper triangle. So Matrix decides.
  if (!has_symmetric_values(x, checkDN = FALSE)) Matrix::chol(read_as_r(with_model(x)))
  parts <- unpack_matrix(chol.ctensor(as_square_matrix(x)))
  model <- if (is_matrix_of(x, "diagonal")) {
    generic_stand_in(x, 1)
  } else {
    `dimnames<-`(Matrix::triu(parts$model), dimnames(model_of_matrix(x)) %||% list(NULL, NULL))
  }
  compute_entries(model, list(), function(places) values_at(parts, places, dim(x)))
}

# Factors
#
# In place of a CHMfactor, lifted code has a list of the `matrix` and of `find_model()`. That gives
# Matrix's factor for this pattern, which is needed only where its order or its kind shows.

is_factor_object <- function(x) inherits(x, "ctensor_factor") || isS4(x) && inherits(x, "CHMfactor")

new_factor_object <- function(matrix, shift, model) {
  if (!identical(shift, 0)) {
    matrix <- apply_form("+", matrix, apply_form("Diagonal", nrow(matrix), shift))
  }
  factor <- list(matrix = with_model(matrix), find_model = function() model)
  structure(factor, class = "ctensor_factor")
}

as_factor_object <- function(x) {
  if (!isS4(x)) return(x)
  back <- order(list_pivots(x))
  product <- Matrix::tcrossprod(methods::as(x, "sparseMatrix"))
  new_factor_object(product[back, back, drop = FALSE], 0, x)
}

list_pivots <- function(model) if (length(model@perm) > 0) model@perm + 1L else seq_len(nrow(model))

# If the matrix is not positive definite, `run()` gives Matrix's own error.
check_definite <- function(factor, run) {
  square <- square_of(as_square_matrix(factor$matrix))
  if (all(factor_square(square)$is_definite)) return(factor)
  run()
  refuse_lifting("Cholesky", "has no tensor form for a matrix that is not positive definite")
}

# nolint start: object_name_linter.
lifted_cholesky <- function(A, ..., Imult = 0) {
  if (!is_scattered(A)) refuse_form("Cholesky", " for a dense matrix")
  options <- read_as_r(list(...))
  run <- function(x, shift) do.call(Matrix::Cholesky, c(list(x), options, Imult = shift))
  run_plainly <- function() run(read_as_r(with_model(A)), read_as_r(Imult))
  if (!has_symmetric_values(A, checkDN = FALSE)) run_plainly()
  symmetric <- with_model(apply_form("forceSymmetric", A))
  like <- generic_stand_in(symmetric, 1)
  # The model is a promise, so Matrix factors it only if it is needed. The shift of its diagonal
  # makes it positive definite for any values below 2.
  factor <- new_factor_object(symmetric, Imult, run(like, 2 * nrow(like)))
  check_definite(factor, run_plainly)
}
# nolint end

# A parent that is not of a symmetric class stands for its product with its transpose.
update_factor <- function(object, parent, mult = 0, ...) {
  if (!is_factor_object(object)) refuse_form("update")
  model <- if (isS4(object)) object else object$find_model()
  matrix <- lift_function(methods::as)(parent, "CsparseMatrix")
  if (!is_matrix_of(matrix, "symmetric")) {
    if (!keeps_exact(matrix) && nrow(matrix) == ncol(matrix)) {
      refuse_form("update", " for a square parent that was made from a dense matrix")
    }
    matrix <- apply_form("tcrossprod", matrix)
  }
  run <- function() Matrix::update(model, read_as_r(parent), read_as_r(mult))
  if (nrow(matrix) != nrow(model)) run()
  check_definite(new_factor_object(matrix, mult, model), run)
}

# The lower triangle L of P A P' = L L'.
triangle_of_factor <- function(factor) {
  pivots <- list_pivots(factor$find_model())
  matrix <- apply_form("[", factor$matrix, pivots, pivots, drop = FALSE)
  apply_form("t", chol_of_matrix(apply_form("unname", matrix)))
}

expand_factor <- function(x, ...) {
  if (!is_factor_object(x)) refuse_form("expand")
  list(P = methods::as(x$find_model(), "pMatrix"), L = triangle_of_factor(x))
}

coerce_factor <- function(factor, class) {
  if (class == "pMatrix") return(methods::as(factor$find_model(), class))
  if (!class %in% c("Matrix", "sparseMatrix", "CsparseMatrix")) {
    refuse_form("as", paste(" from a factor to a", class))
  }
  triangle_of_factor(factor)
}

solve_by_factor <- function(factor, b, system = "A", ...) {
  systems <- c("A", "LDLt", "LD", "DLt", "L", "Lt", "D", "P", "Pt")
  system <- match.arg(system, systems)
  if (missing(b)) b <- Matrix::Diagonal(nrow(factor$matrix))
  if (system == "A") return(shape_solution(lifted_solve(factor$matrix, b), b))
  x <- without_names(as_column_matrix(b))
  if (nrow(x) != nrow(factor$matrix)) abort("shape", "`b` must have the rows of the factor.")
  pivots <- list_pivots(factor$find_model())
  if (system %in% c("P", "Pt")) {
    x <- tch_index_select(x, 1, if (system == "P") pivots else order(pivots))
  } else {
    triangle <- triangle_of_factor(factor)
    # In the other kind of factor, L has a unit diagonal, and D holds the squares of this one's.
    is_unit <- Matrix::isLDL(factor$find_model())
    scales <- if (is_unit) as_column_matrix(apply_form("diag", triangle)) else 1
    power <- c(LDLt = 0, LD = -1, DLt = -1, L = 1, Lt = 1, D = -2)[[system]]
    if (startsWith(system, "L") && system != "Lt") x <- lifted_solve(triangle, x)
    x <- tch_mul(x, scales^power)
    if (endsWith(system, "Lt")) x <- lifted_solve(apply_form("t", triangle), x)
  }
  if (is.null(dim(b))) return(shape_solution(lifted_as_vector(x), b))
  shape_solution(named_by_sides(x, NULL, model_of_matrix(b), 1:2), b)
}
