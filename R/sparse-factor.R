# The Cholesky factor of a sparse symmetric matrix. A pattern is analysed once, and its analysis
# then serves any values. src/sparse/supernodes.h says how a factor is stored.

# `keys` are the ascending row-major positions, from 0, of the entries of the lower triangle, with
# the whole diagonal. In the result, `places` are their positions in a factor, from 0, and
# `diagonal` those of the diagonal, from 1.
analyse_pattern <- function(keys, n, order = choose_order(keys, n)) {
  c(.External(C_operate, "analyse_pattern", keys, order, n), list(n = n))
}

# An order in which the factor has few entries. Matrix takes a second to load, so it is asked only
# if a simple order leaves much to gain.
choose_order <- function(keys, n) {
  dense <- ceiling(max(10 * sqrt(n), 16))
  count <- length(keys)
  finders <- list(
    function() .External(C_operate, "simple_order", keys, n, dense, FALSE),
    function() .External(C_operate, "simple_order", keys, n, dense, TRUE),
    function() order_by_degree(keys, n, dense)
  )
  least <- Inf
  for (find_order in finders) {
    order <- find_order()
    cost <- as.vector(.External(C_operate, "factor_cost", keys, order, n))
    if (cost[2] < least) best <- order
    least <- min(least, cost[2])
    # The work of a factor is the sum of the squared counts of its columns, so no order takes less
    # than count^2 / n.
    if (cost[1] <= 1.1 * count || least <= 1e6 + 3 * count^2 / n) break
  }
  best
}

# Finds an order by Matrix's approximate minimum degree. Matrix gives an order only along with a
# factor, and a Cholesky factor might not fit in memory. So it gets a matrix whose LU factors have
# no new entries in any order. For that the rows are split into two sides, and each entry off the
# diagonal leads from a row of one side to a column of the other. An entry within a side takes a
# detour through an added row, whose elimination restores that link.
order_by_degree <- function(keys, n, dense) {
  need_package("Matrix", "The factor of a sparse matrix with this pattern")
  at <- lapply(coordinates_of(list(keys = keys, size = c(n, n))), function(x) as.vector(x) + 1)
  is_dense <- tabulate(c(at[[1]], at[[2]]), n) - 2 > dense
  is_link <- at[[1]] != at[[2]] & !is_dense[at[[1]]] & !is_dense[at[[2]]]
  i <- at[[1]][is_link]
  j <- at[[2]][is_link]
  sides <- as.vector(.External(C_operate, "choose_sides", keys, n))
  within <- sides[i] == sides[j]
  added <- n + seq_len(sum(within))
  from <- c(i, j[within])
  to <- c(replace(j, within, added), added)
  rows <- ifelse(sides[from], from, to)
  every <- seq_len(n + length(added))
  links <- Matrix::sparseMatrix(
    c(every, rows), c(every, from + to - rows), x = rep(c(1, 0), c(length(every), length(rows)))
  )
  # A tolerance below 1 asks for the order that suits the sum of the matrix and its transpose.
  order <- Matrix::lu(links, order = TRUE, tol = 0.5)@q + 1L
  order <- order[order <= n]
  tensor(c(order[!is_dense[order]], which(is_dense)) - 1L)
}

# Computes the factor from the `values` at the keys. If the matrix is not positive definite, the
# factor has NaN.
factor_values <- function(analysis, values) {
  .External(C_operate, "sparse_factor", values, analysis$places, analysis$structure)
}

diagonal_of_factor <- function(analysis, factor) tch_index_select(factor, 1, analysis$diagonal)

log_determinant_of <- function(analysis, factor) {
  2 * tch_sum(tch_log(diagonal_of_factor(analysis, factor)))
}

# Solves for `b`, a vector or a matrix. The factor gets no gradient. Instead, the values of the
# whole matrix do, if its `entries` are given.
solve_factor <- function(analysis, factor, b, entries = NULL) {
  b <- cast_tensor(b, "float64")
  solution <- .External(
    C_operate, "sparse_solve", as_matrix(b, "b"), factor, analysis$structure, entries$values,
    entries$keys, FALSE
  )
  if (ndim_of(b) < 2) as_vector(solution) else solution
}

# The entries of the inverse matrix at the keys. They have no gradient.
inverse_entries <- function(analysis, factor) {
  .External(C_operate, "sparse_inverse", factor, analysis$places, analysis$structure)
}
