# A sparse matrix of 1e5 x 1e5, with 1e7 entries in random places, times 64 dense columns from R.

sparse_scope <- function(dtype) {
  set.seed(1)
  indices <- matrix(sample.int(1e5, 2e7, TRUE), 2)
  a <- tch_sparse_coo_tensor(indices, rnorm(1e7), c(1e5, 1e5), dtype)
  list2env(list(a = a, x = tensor(matrix(rnorm(64e5), 1e5), dtype)))
}

python_duel <- function(peer, library) {
  duel("sparse times dense, float32", peer, 1, function() {
    scope <- sparse_scope("float32")
    paths <- mapply(
      tch_write_npy, list(scope$a$indices(), scope$a$values(), scope$x), tempfile(letters[1:3])
    )
    on.exit(unlink(paths))
    ask("load_sparse", paths)
    ask("save", library, "a @ x", exchange)
    theirs <- readBin(exchange, "double", 64e5)
    stopifnot(all.equal(as.double(scope$a %*% scope$x), theirs, tolerance = 1e-5))
    race(list(
      function() measure(quote(a %*% x), scope, 0.8),
      function() as.double(ask("measure", library, "a @ x", 0.8))
    ))
  })
}

sparse_rows <- list(
  duel("sparse times dense, float64", "Matrix", 2, function() {
    scope <- sparse_scope("float64")
    scope$m <- scope$a$to_dgcmatrix()
    scope$r <- as.matrix(scope$x)
    stopifnot(all.equal(as.double(scope$a %*% scope$x), as.vector(scope$m %*% scope$r)))
    pair(a %*% x, m %*% r, scope)
  }),
  python_duel("PyTorch's CSR", "torch"),
  python_duel("SciPy", "numpy")
)

budgets <- c(budgets, list(
  budget("peak memory to build and multiply a sparse 1e6 x 1e6, 1e7 entries", "MB", function() {
    c(do.call(in_new_process, list(bquote({
      i <- sample.int(1e6, 1e7, TRUE)
      j <- sample.int(1e6, 1e7, TRUE)
      a <- ctensor::tch_sparse_coo_tensor(rbind(i, j), rnorm(1e7), c(1e6, 1e6))
      product <- a$t()$matmul(a$matmul(ctensor::tch_randn(1e6, 8)))
      .(peak_megabytes)
    }))), 1000)
  }),
  budget("peak process memory for a tridiagonal Hessian of 1e5 variables", "MB", function() {
    c(do.call(in_new_process, list(bquote({
      x <- rnorm(1e5)
      f <- function(x) sum(exp(diff(x)))
      h <- ctensor::tch_hessian(f, ctensor::tensor(x, "float64"), sparse = TRUE)
      peak <- .(peak_megabytes)
      w <- exp(diff(x))
      by_rows <- rbind(c(NA, -w), c(0, w) + c(w, 0), c(-w, NA))
      stopifnot(all.equal(as.vector(h$values()), by_rows[!is.na(by_rows)]))
      peak
    }))), 200)
  })
))
