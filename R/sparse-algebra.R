# Solutions, determinants and factors of sparse tensors. R/sparse-density.R has their help.

# The most rows of a sparse matrix that is made dense where no sparse way fits.
most_dense_rows <- 5000

# A *system* has the functions `slogdet()` and `solve(b)`, for a float64 matrix `b`. This gives the
# system of the sparse matrix `x`, or NULL if `x` is to be made dense.
find_system <- function(x, arg) {
  if (max(sparse_shape(x), 0) <= 64) return()
  system <- if (!is_complex(x)) {
    square <- square_of(x, arg)
    tolerance <- min(64 * dtype_info$precision[[float_dtype_of(x)]], 1e-6)
    if (square$is_lower || square$is_upper) {
      triangular_system(square, !square$is_lower)
    } else {
      # A diagonal matrix is tried as a dominant one first. `I - rho * W` is symmetric where rho is
      # 0, but its derivatives are not.
      is_diagonal <- !any(tch_logical_and(tch_ne(square$values, 0), square$is_outside))
      (if (is_diagonal) dominant_system(square)) %||%
        (if (is_symmetric_within(square, tolerance)) definite_system(square)) %||%
        dominant_system(square)
    }
  }
  if (is.null(system) && nrow(x) > most_dense_rows) {
    refuse_sparse(why = paste0(
      "A sparse matrix of over 5,000 rows must be real, finite and not singular, and be ",
      "triangular, diagonally dominant, or symmetric and positive definite. `", arg, "` is not."
    ))
  }
  system
}

slogdet_of_diagonal <- function(diagonal) {
  list(sign = tch_prod(sign(without_history(diagonal))), logabsdet = tch_sum(log(abs(diagonal))))
}

triangular_system <- function(square, upper, unit = FALSE) {
  values <- values_in(square, if (upper) "upper" else "lower")
  if (unit) values <- tch_where(tch_eq(square$rows, square$columns), 1, values)
  diagonal <- values_in(square, "diagonal")
  if (!all(tch_isfinite(values)) || !unit && any(tch_eq(diagonal, 0))) return()
  list(
    slogdet = function() slogdet_of_diagonal(diagonal),
    solve = function(b) {
      .External(C_operate, "sparse_solve", b, NULL, NULL, values, square$lower_keys, upper)
    }
  )
}

definite_system <- function(square) {
  guarded <- square
  guarded$values <- .External(C_operate, "stay_symmetric", square$values, square$mirrors, 0)
  root <- factor_square(guarded)
  if (!all(root$is_definite)) return()
  list(
    slogdet = function() {
      modulus <- log_determinant_of(root$analysis, root$factor)
      list(sign = tch_ones_like(modulus), logabsdet = modulus)
    },
    solve = function(b) solve_factor(root$analysis, tch_detach(root$factor), b, square)
  )
}

# The system of a diagonally dominant matrix, or NULL for another. Once its diagonal is scaled to 1,
# such a matrix has a positive determinant, and is so well conditioned that its cross product loses
# few digits. A step of refinement wins those back.
dominant_system <- function(square) {
  n <- square$n
  if (square$pairs > min(n^2, 1e8)) return()
  x <- new_sparse(square$keys, square$values, c(n, n))
  diagonal <- values_in(square, "diagonal")
  dominates <- function(x) {
    totals <- with_no_grad(tch_matmul(abs(x), tch_ones_like(diagonal)))
    all(tch_lt(totals, (2 - 1e-4) * abs(diagonal)))
  }
  by_rows <- dominates(x)
  if (!by_rows && !dominates(t(x))) return()
  lines <- coordinates_of(state_of(x))[[2 - by_rows]] + 1L
  x <- with_values(x, square$values / tch_index_select(diagonal, 1, lines))
  crossed <- definite_system(square_of(multiply_entries(t(x), x)))
  if (is.null(crossed)) return()
  list(
    slogdet = function() {
      parts <- slogdet_of_diagonal(diagonal)
      list(sign = parts$sign, logabsdet = parts$logabsdet + crossed$slogdet()$logabsdet / 2)
    },
    solve = function(b) {
      scales <- tch_unsqueeze(diagonal, 2)
      if (by_rows) b <- tch_div(b, scales)
      approximate <- function(b) crossed$solve(multiply_by_dense(t(x), b))
      solution <- approximate(b)
      solution <- solution + approximate(b - multiply_by_dense(x, solution))
      if (by_rows) solution else tch_div(solution, scales)
    }
  )
}

# `of_dense()` gives the result for a matrix that is made dense. Otherwise `finish()` gives it, from
# the sign and the logarithm of the determinant.
sparse_determinant <- function(x, of_dense, finish) {
  system <- find_system(x, "input")
  if (is.null(system)) return(of_dense(tch_to_dense(x)))
  result <- finish(system$slogdet())
  dtype <- float_dtype_of(x)
  if (is.list(result)) lapply(result, cast_tensor, dtype) else cast_tensor(result, dtype)
}

ensure_dense <- function(x) if (is_sparse(x)) tch_to_dense(x) else x

# A stack of right sides is solved as one matrix, in which they stand side by side.
solve_system <- function(system, a, b) {
  check_on_cpu(device_of(b))
  shape <- shape_of(b)
  if (matrix_size(b, "B")[1] != nrow(a)) {
    abort(
      "shape", "The right side needs ", count_text(nrow(a)), " rows, not ", describe_value(b), "."
    )
  }
  if (is_complex(b)) refuse_sparse(why = "The right side of a sparse system must be real.")
  sides <- cast_tensor(b, "float64")
  solution <- if (length(shape) == 2) {
    system$solve(sides)
  } else {
    sides <- tch_movedim(sides, -2, 1)
    columns <- reshape_tensor(sides, c(nrow(a), length(b) / nrow(a)))
    tch_clone(tch_movedim(reshape_tensor(system$solve(columns), shape_of(sides)), 1, -2))
  }
  rounded_like(solution, list(stored_values(a), b))
}

# Only the dense way estimates the condition, which a `tol` of the user's needs.
sparse_solve <- function(a, b, tol) {
  b <- ensure_dense(b)
  is_plain <- check_number(tol, "tol") <= .Machine$double.eps
  if (is_sparse(a) && !is_plain && nrow(a) > most_dense_rows) {
    refuse_sparse(why = "`tol` does not work on a sparse matrix of over 5,000 rows.")
  }
  system <- if (is_sparse(a) && is_plain) find_system(a, "a")
  if (is.null(system)) return(.External(C_operate, "solve", ensure_dense(a), b, tol))
  solve_system(system, a, b)
}

sparse_solve_triangular <- function(a, b, upper, unit) {
  b <- ensure_dense(b)
  check_flag(unit, "unitriangular")
  if (!is_sparse(a)) return(.External(C_operate, "solve_triangular", a, b, upper, unit))
  system <- triangular_system(square_of(a, "A"), upper, unit)
  if (is.null(system)) abort("value", "`A` must be finite, and have no 0 on its diagonal.")
  solve_system(system, a, b)
}

sparse_cholesky <- function(x, upper) {
  square <- square_of(x)
  analysis <- recall_pattern("in order", square$lower_keys, square$n, analyse_in_order)
  triangle <- if (check_flag(upper, "upper")) "upper" else "lower"
  factor <- factor_values(analysis, values_in(square, triangle))
  is_fine <- tch_isfinite(diagonal_of_factor(analysis, factor))
  if (!all(is_fine)) {
    abort(
      "value", "The matrix is not finite and positive definite: its leading minor of order ",
      which.min(as.vector(is_fine)), " is not positive."
    )
  }
  values <- cast_tensor(tch_index_select(factor, 1, analysis$positions), float_dtype_of(x))
  new_sparse(analysis$keys, values, rep(square$n, 2), upper)
}
