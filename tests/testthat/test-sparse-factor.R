# The upper triangle by columns is the lower one by rows.
lower_places <- function(a) which(a != 0 & upper.tri(a, diag = TRUE))

keys_at <- function(places) tensor(places - 1, "int64")

test_that("a factor gives base R's determinant, solutions and inverse, in any order", {
  skip_if_not_installed("Matrix")
  set.seed(1)
  for (a in lapply(example_patterns(), definite_on)) {
    n <- nrow(a)
    at <- lower_places(a)
    inverse <- solve(a)
    for (order in list(choose_order(keys_at(at), n), tensor(sample(n) - 1L))) {
      analysis <- analyse_pattern(keys_at(at), n, order)
      factor <- factor_values(analysis, f64(a[at]))
      expect_near(log_determinant_of(analysis, factor), c(determinant(a)$modulus))
      expect_near(inverse_entries(analysis, factor), inverse[at])
      b <- random_array(c(n, sample(c(2, 7, 40), 1)))
      expect_near(solve_factor(analysis, factor, random_layout(b)), inverse %*% b)
      expect_near(solve_factor(analysis, factor, b[, 1]), c(inverse %*% b[, 1]))
    }
  }
})

test_that("the entries of a factor are counted exactly", {
  set.seed(2)
  for (a in lapply(example_patterns()[c("blocks", "mesh", "scattered", "arrow")], definite_on)) {
    order <- sample(nrow(a))
    counts <- rowSums(chol(a[order, order]) != 0)
    keys <- keys_at(lower_places(a))
    cost <- .External(C_operate, "factor_cost", keys, tensor(order - 1L), nrow(a))
    expect_values(cost, c(sum(counts), sum(counts^2)))
  }
})

test_that("a factor has the derivatives of the log determinant up to the third", {
  set.seed(3)
  for (linked in example_patterns()[c("tridiagonal", "band", "mesh", "dense")]) {
    a <- definite_on(linked)
    at <- lower_places(a)
    steps <- replicate(3, (definite_on(linked) - a) / 2, simplify = FALSE)
    analysis <- analyse_pattern(keys_at(at), nrow(a), tensor(sample(nrow(a)) - 1L))
    values <- tensor(a[at], "float64", requires_grad = TRUE)
    y <- log_determinant_of(analysis, factor_values(analysis, values))
    product <- diag(nrow(a))
    for (k in 1:3) {
      y <- sum(tch_grad(y, list(values), create_graph = TRUE)[[1]] * f64(steps[[k]][at]))
      product <- product %*% solve(a, steps[[k]])
      expect_near(y, c(1, -1, 2)[k] * sum(diag(product)), 1e-9)
    }
  }
})

test_that("a matrix that is not positive definite gives NaN, also in a plan", {
  set.seed(4)
  for (a in lapply(example_patterns()[c("single", "tridiagonal", "band")], definite_on)) {
    at <- lower_places(a)
    analysis <- analyse_pattern(keys_at(at), nrow(a))
    f <- tch_compile(function(x) log_determinant_of(analysis, factor_values(analysis, x)))
    for (scale in 1:3) expect_near(f(f64(scale * a[at])), c(determinant(scale * a)$modulus))
    for (bad in c(0, -1, NaN)) expect_true(is.nan(f(f64(replace(a, 1, bad)[at]))$item()))
    expect_gte(replays_of(f), 4)
  }
})

test_that("the threads do not change a factor or its inverse", {
  set.seed(5)
  a <- definite_on(matrix(runif(420^2) < 0.05, 420))
  at <- lower_places(a)
  analysis <- analyse_pattern(keys_at(at), 420, tensor(0:419))
  results <- lapply(c(1, 3), function(threads) {
    local_threads(threads)
    factor <- factor_values(analysis, f64(a[at]))
    solution <- solve_factor(analysis, factor, a[, 1:70])
    lapply(list(factor, inverse_entries(analysis, factor), solution), as.vector)
  })
  expect_identical(results[[1]], results[[2]])
})

keys_of_links <- function(i, j, n) {
  keys_at(sort(unique(c((pmax(i, j) - 1) * n + pmin(i, j), (seq_len(n) - 1) * n + seq_len(n)))))
}

test_that("bands, trees and arrows get a small factor without Matrix", {
  choose <- choose_order
  environment(choose) <- list2env(list(order_by_degree = stop), parent = environment(choose_order))
  set.seed(6)
  n <- 3000
  shuffled <- sample(n)
  patterns <- list(
    shuffled_chain = list(shuffled[-1], shuffled[-n]), tree = list(2:n, 2:n %/% 2),
    arrow_on_chain = list(c(2:n, 2:n), c(2:n - 1, rep(1, n - 1))),
    three_series = list(c(2:n, 1001:n, 2001:n), c(2:n - 1, 1:2000, 1:1000))
  )
  for (links in patterns) {
    keys <- keys_of_links(links[[1]], links[[2]], n)
    analysis <- analyse_pattern(keys, n, choose(keys, n))
    expect_lt(length(factor_values(analysis, tch_ones(length(keys)))), 4 * length(keys))
  }
})

test_that("a mesh gets an order as good as that of Matrix's own factor", {
  skip_if_not_installed("Matrix")
  node <- matrix(1:3600, 60)
  i <- c(node[-1, ], node[, -1], node[-1, -1])
  j <- c(node[-60, ], node[, -60], node[-60, -60])
  keys <- keys_of_links(i, j, 3600)
  cost <- .External(C_operate, "factor_cost", keys, choose_order(keys, 3600), 3600)
  a <- Matrix::sparseMatrix(j, i, x = 1, symmetric = TRUE) + Matrix::Diagonal(3600, 9)
  expect_lt(as.vector(cost)[1], 1.15 * sum(Matrix::Cholesky(a)@colcount))
})

test_that("a factor that cannot fit is refused with its size, and so are wrong keys", {
  n <- 6e5
  keys <- tensor(c(0, rbind(1:(n - 1) * n, 1:(n - 1) * (n + 1))), "int64")
  expect_fails(analyse_pattern(keys, n, tensor(1:n - 1L)), "memory", "1.8e\\+11 entries.*1440")
  for (keys in list(c(0, 1, 3), c(0, 2), c(0, 3, 2), c(0, 2, 2, 3))) {
    expect_fails(analyse_pattern(tensor(keys, "int64"), 2), "index", "lower triangle")
  }
})
