# Sparse Cholesky factors against those of Matrix, which are CHOLMOD's.

chain_matrix <- function(n) {
  Matrix::bandSparse(n, n, 0:1, list(rep(2.1, n), rep(-1, n - 1)), symmetric = TRUE)
}

mesh_matrix <- function(side) {
  chain <- chain_matrix(side)
  identity <- Matrix::Diagonal(side)
  Matrix::forceSymmetric(Matrix::kronecker(chain, identity) + Matrix::kronecker(identity, chain))
}

# The Hessian of students, lecturers and departments.
crossed_matrix <- function() {
  effects <- do.call(rbind, lapply(lme4::InstEval[c("s", "d", "dept")], Matrix::fac2sparse))
  Matrix::forceSymmetric(Matrix::tcrossprod(effects) + Matrix::Diagonal(nrow(effects)))
}

# New values in a pattern that both sides have analysed, as in each step of a fit. Matrix has the
# better of its two methods, and ctensor does all that a user's call does, as a plan.
refactor_row <- function(name, target, make, super = TRUE) {
  duel(paste("sparse log determinant and solution,", name), "Matrix", target, function() {
    m <- make()
    b <- sin(seq_len(nrow(m)))
    scope <- list2env(list(
      m = m, b = b, factor = Matrix::Cholesky(m, super = super), q = tensor(m, "float64"),
      y = tensor(b, "float64"),
      ours = tch_compile(function(q, y) list(tch_slogdet(q)$logabsdet, solve(q, y))),
      theirs = function(factor, m, b) {
        factor <- Matrix::update(factor, m)
        list(2 * Matrix::determinant(factor, sqrt = TRUE)$modulus, Matrix::solve(factor, b))
      }
    ))
    for (k in 1:3) found <- lapply(scope$ours(scope$q, scope$y), as.vector)
    stopifnot(all.equal(found, lapply(scope$theirs(scope$factor, m, b), as.vector)))
    pair(ours(q, y), theirs(factor, m, b), scope)
  })
}

cholesky_rows <- list(
  refactor_row("chain of 1e6", 1, function() chain_matrix(1e6), super = FALSE),
  refactor_row("mesh of 32 x 32", 1, function() mesh_matrix(32), super = FALSE),
  refactor_row("mesh of 316 x 316", 2, function() mesh_matrix(316)),
  refactor_row("InstEval's 4,114 effects", 2, crossed_matrix)
)
