test_that("indices count from 1, are checked and sorted, and repeats are summed", {
  x <- tch_sparse_coo_tensor(rbind(c(2, 1, 2), c(1, 3, 1)), c(3, 4, 5), c(2, 4))
  expect_identical(
    list(x$layout, x$shape, x$nnz(), length(x), x$is_coalesced()), list(
      "sparse", c(2L, 4L), 2L, 8L, TRUE
    )
  )
  expect_values(x$coalesce()$indices(), rbind(c(1, 2), c(3, 1)), "int64")
  expect_values(x$values(), c(4, 8), "float32")
  expect_values(x$to_dense(), rbind(c(0, 0, 4, 0), c(8, 0, 0, 0)))
  expect_identical(as.matrix(x), as.matrix(x$to_dense()))
  expect_identical(tch_sparse_coo_tensor(x$indices(), 1:2)$shape, 2:3)
  expect_values(tch_sparse_coo_tensor(c(3, 3), c(TRUE, TRUE))$to_dense(), c(FALSE, FALSE, TRUE))
  for (bad in c(0, 5, 1.5, NA, -1)) {
    expect_fails(tch_sparse_coo_tensor(rbind(1:2, c(1, bad)), 1:2, c(2, 4)), "index", "\\[2, 2\\]")
  }
  expect_fails(tch_sparse_coo_tensor(cbind(1:3, 1:3), 1:3, c(3, 3)), "shape", "`t\\(\\)`")
  expect_fails(tch_sparse_coo_tensor(rbind(1:2), 1:3), "shape", "2 columns")
  expect_fails(tch_sparse_coo_tensor(matrix(1, 2), 1, c(2^40, 2^40)), "shape", "2\\^62")
})

test_that("many entries in any rank agree with base R", {
  set.seed(30)
  for (size in list(7, c(300, 200), c(5, 60, 7, 3))) {
    indices <- do.call(rbind, lapply(size, sample, 5e4, TRUE))
    values <- sample(9, 5e4, TRUE)
    groups <- Map(function(d) factor(indices[d, ], seq_len(size[d])), seq_along(size))
    totals <- tapply(values, groups, sum, default = 0L)
    expect_identical(as.vector(tch_sparse_coo_tensor(indices, values, size)), as.vector(totals))
  }
  vast <- tch_sparse_coo_tensor(cbind(1e6, c(1e6, 1, 1e6))[, 2:1], 1:2, rep(1e6, 3))
  expect_values(vast$permute(2, 1, 3)$indices(), cbind(c(1, 1e6, 1e6), 1e6))
  expect_identical(c(vast[1e6, 1e6, 1e6]$item(), vast$sum(2)$nnz()), c(2L, 1L))
})

test_that("every dtype makes the round trip, with NA", {
  for (dtype in all_dtypes) {
    x <- file_sample(dtype)
    expect_same_tensor(x$to_sparse()$to_dense(), x)
    expect_identical(x$to_sparse()$nnz(), as.integer(tch_count_nonzero(x)))
  }
  expect_values(sparse(c(0, NA, NaN))$values(), c(NA, NaN))
  expect_values(tensor(sparse(diag(2)), "int32", "dense"), rbind(1:0, 0:1), "int32")
  expect_values(sparse(matrix(0, 0, 3))$to_dense(), matrix(0, 0, 3))
  expect_identical(sum(f64(2))$to_sparse()$to_dense()$item(), 2)
})

test_that("zeros, empty and eye have a sparse form, and other factories say why not", {
  expect_identical(tch_zeros(1e7, 1e7, layout = "sparse")$nnz(), 0L)
  expect_values(tch_empty(2, dtype = "int8", layout = "sparse")$to_dense(), c(0L, 0L), "int8")
  expect_values(tch_eye(2, 3, layout = "sparse")$to_dense(), diag(1, 2, 3))
  x <- tch_eye(2, layout = "sparse")
  expect_identical(
    c(tch_zeros_like(x)$layout, tch_ones_like(x, layout = "dense")$layout), c("sparse", "strided")
  )
  for (make in c(tch_ones_like, tch_rand_like)) expect_fails(make(x), "unsupported", "mostly zeros")
  expect_fails(tch_zeros(2, layout = "sparse", device = "cuda"), "device", "to_dense")
  expect_fails(x$cuda(), "device", "to_dense")
})

test_that("printing shows the indices and values", {
  expect_identical(capture.output(sparse(rbind(c(0, 1.5), c(2, 0)), "float32")), c(
    "tensor ", "indices:", " 1  2", " 2  1", "values:", " 1.5000", " 2.0000",
    "[ Variable[SparseCPUFloatType]{2,2} ]"
  ))
  expect_output(str(tch_eye(1e6, layout = "sparse")), "sparse float32 .* 1,000,000 entries")
  expect_lt(length(capture.output(tch_eye(1e5, layout = "sparse"))), 25)
})

test_that("a saved one comes back, in a new process and from the committed sample", {
  path <- withr::local_tempfile()
  saveRDS(t(sparse(rbind(c(0, 2, 0), c(3, 0, 4)))), path)
  expect_identical(in_new_process(bquote(cat(as.matrix(readRDS(.(path)))))), "0 2 0 3 0 4")
  saved <- readRDS(test_path("fixtures", "sparse-1.rds"))
  expect_values(saved$x$to_dense(), rbind(c(0, 2, 0), c(3, 0, NA)), "float32")
  expect_values(saved$transposed$to_dense(), cbind(c(0, 2, 0), c(3, 0, NA)), "float32")
  expect_true(saved$x$requires_grad)
  # Keys that do not fit the size are passed over.
  assign("size", c(1, 2), state_of(saved$x))
  expect_values(saved$x %*% c(1, 1), matrix(2))
})

test_that("sparse tensors are compared by their entries", {
  x <- tch_sparse_coo_tensor(rbind(c(1, 1e6), c(2, 1e6)), c(1, 2), c(1e6, 1e6))
  stored_zero <- 0 * tch_eye(1e6, layout = "sparse")
  expect_true(tch_equal(x, x + stored_zero))
  expect_true(all.equal(x, x + stored_zero))
  expect_false(tch_equal(x, t(x)))
  expect_match(all.equal(x, 2 * x), "difference: 1")
  expect_match(all.equal(x, 1), "lengths")
  expect_true(tch_equal(sparse(diag(2) / 3), diag(2) / 3))
  expect_fails(sparse(diag(2)) * t(c(1, Inf)), "unsupported", "dense")
})

test_that("arithmetic, sums and selections agree with dense ones", {
  set.seed(33)
  stay_sparse <- alist(
    x + y, x - y, x * y, x + x, tch_add(x, y, alpha = 2), tch_maximum(x, y), x != y, -x, x * 2.5,
    3L * x, x / 4, x^2, abs(x), tanh(x), x > 0, x$relu(), x$clamp(-1, 2), x$double(), x * dense,
    dense * x, x * dense[1, ], x / (abs(dense[, 1, drop = FALSE]) + 1), x * sum(dense), x * t(1:5),
    t(x), t(x) * t(y), t(t(x) * 2) + y, x$t(), x$sum(1), x$sum(-1, TRUE), x$mean(2), t(x)$sum(1),
    x[2:4, ], x[, c(5, 1, 1)], x[c(6, 1, 6), -2], x[3, ], x[, 2, drop = FALSE], x[c(TRUE, FALSE), ],
    x[0, ], x[, ], t(x)[2, ], x[dense[, 1] > 0, ], x$index_select(2, c(2, 2, 4)), x$select(2, -1),
    x$narrow(1, 2, 3), head(x, 2), x$reshape(5, 6), x$clone()
  )
  for (dtype in c("bool", "int16", "int64", "float16", "float64")) {
    make <- function() tensor(mostly_zero(6, 5), dtype)
    for (code in stay_sparse) expect_as_dense(code, "sparse", make(), make(), dense = make())
    for (code in alist(sum(x), mean(x), x$sum(1:2), x[2, 3], x[[6, 5]])) {
      expect_as_dense(code, "strided", make())
    }
  }
  cube <- f64(mostly_zero(4, 3, 5))
  for (code in alist(aperm(x), x$transpose(1, 2), x$sum(c(1, 3)), x$mean(2, TRUE), x[, 2, 5:4])) {
    expect_as_dense(code, "sparse", cube)
  }
  expect_identical((sparse(c(1, 2, 0)) * sparse(c(0, 2, 3)))$nnz(), 1L)
})

test_that("anything else is an error that names the way out", {
  x <- tch_eye(1e6, layout = "sparse")
  small <- sparse(diag(2))
  for (code in alist(
    x + 1, exp(x), x == 0, 1 / x, x / 0, x^0, x * NaN, !x, x / x, max(x), solve(x), x$softmax(1),
    x[1] <- 0, x[5], x$mul_(2), x$zero_(), cbind(x, x), sort(x), x$view(-1), cumsum(x), sd(x),
    apply(x, 1, sum), summary(x), unique(x), format(x), tch_write_csv(x, tempfile()), rowSums(x),
    small + diag(2), small / f64(diag(2)), tch_cat(list(small, small)), f64(1:2)[small > 0]
  )) {
    outcome <- tryCatch(eval(code), error = identity)
    is_base_error <- identical(code, quote(rowSums(x))) && inherits(outcome, "error")
    expect_true(
      is_base_error || inherits(outcome, "ctensor_error_unsupported") &&
        grepl("$to_dense()", conditionMessage(outcome), fixed = TRUE),
      label = deparse1(code)
    )
  }
  expect_fails(x$to_dense(), "memory")
  expect_fails(small + sparse(diag(3)), "shape")
})

test_that("every function gives on a sparse tensor what it gives on a dense one, or an error", {
  set.seed(34)
  withr::local_dir(withr::local_tempdir())
  values <- rbind(c(0, 0.5, 0), c(0.25, 0, 0), c(0, 0.75, 0.5))
  as_r <- function(result) {
    if (is_tensor(result)) as.array(result$to_dense()) else if (is.list(result)) lapply(
      result, as_r
    ) else result
  }
  names <- method_names()
  for (name in setdiff(names, c("type", "empty_like", "nnz"))) {
    for (others in list(list(), list(1), list(f64(values)), list(2, 1), list(sparse(values)))) {
      run <- function(x, others) withr::with_seed(1, as_r(do.call(find_method(name), c(x, others))))
      result <- tryCatch(run(list(sparse(values)), others), error = identity)
      expected <- tryCatch(error = identity, {
        run(list(f64(values)), lapply(others, function(x) if (is_tensor(x)) x$to_dense() else x))
      })
      if (inherits(expected, "error") || inherits(result, "ctensor_error")) next
      expect_equal(result, expected, label = name)
    }
  }
})

test_that("gradients reach dense operands and sparse values, to second order", {
  set.seed(35)
  indices <- rbind(c(3, 1, 1, 2, 3), c(2, 4, 1, 2, 2))
  other <- sparse(mostly_zero(3, 4))
  for (code in alist(
    x %*% t(w), t(x) %*% w, w %*% t(x), x$mv(w[1, ]), x * w, x / (w^2 + 1), x * x + other, sin(x),
    x * other, x$sum(1), mean(x), x[c(3, 3, 1), 2:4], t(x)$values(), w$to_sparse() + x, x * w[1]
  )) {
    f <- function(v, w) {
      eval(code, list(x = tch_sparse_coo_tensor(indices, v, 3:4), w = w))$to_dense()
    }
    expect_true(tch_gradcheck(f, f64(rnorm(5)), f64(random_array(3:4)), order = 2))
  }
})

test_that("a sparse leaf has a sparse gradient, and can be optimized", {
  x <- sparse(rbind(c(0, 1), c(2, 0)), requires_grad = TRUE)
  loss <- function() sum(t(x) %*% c(10, 100))
  expect_values(tch_grad(loss(), x)[[1]]$to_dense(), rbind(c(0, 10), c(100, 0)))
  optimizer <- tch_sgd(x, 0.01)
  loss()$backward()
  expect_identical(list(x$is_leaf, x$grad$layout, (x * 2)$is_leaf), list(TRUE, "sparse", FALSE))
  optimizer$step()
  expect_near(x$detach()$values(), c(0.9, 1))
  x$grad <- NULL
  expect_null(x$grad)
})

test_that("values change in place through their view, and in no copy", {
  x <- sparse(c(0, 1))
  copies <- list(x$clone(), x * 1, tensor(x), x[], x$coalesce())
  x$values()$mul_(5)
  expect_values(x$to_dense(), c(0, 5))
  for (copy in copies) expect_values(copy$to_dense(), c(0, 1))
})

skip_if_not_installed("Matrix", "1.5-0")

test_that("Matrix's sparse classes convert, and come back", {
  set.seed(36)
  general <- Matrix::rsparsematrix(6, 6, 0.4)
  unit <- Matrix::diagN2U(Matrix::triu(general, 1) + Matrix::Diagonal(6))
  for (m in list(
    general, general[, 1:4], methods::as(general, "TsparseMatrix"), methods::as(
      general, "RsparseMatrix"
    ),
    Matrix::forceSymmetric(general), Matrix::tril(general), unit, Matrix::Diagonal(3),
    Matrix::Diagonal(x = c(2, 0, 3)), general > 0, methods::as(general, "nMatrix"),
    Matrix::forceSymmetric(general != 0), methods::as(c(2L, 3L, 1L), "pMatrix"), general[0, ]
  )) {
    dense <- unname(as.matrix(m))
    x <- tensor(m, if (is.double(dense)) "float64")
    expect_identical(list(x$layout, as.matrix(x)), list("sparse", dense), label = class(m))
    back <- x$to_dgcmatrix()
    expect_true(methods::validObject(back) && inherits(back, "dgCMatrix"))
    expect_identical(unname(as.matrix(back)), dense + 0)
  }
  expect_identical(methods::as(tensor(general, "float64"), "dgCMatrix"), general)
  expect_values(tensor(Matrix::sparseVector(2.5, 2, 3))$to_dense(), c(0, 2.5, 0))
  vast <- tensor(Matrix::Diagonal(1e6), layout = "sparse")
  expect_identical(dim(methods::as(vast, "CsparseMatrix")), c(1000000L, 1000000L))
})

test_that("KNex gives Matrix's products and least squares fit", {
  knex <- local(get(utils::data("KNex", package = "Matrix", envir = environment())))
  x <- tensor(knex$mm, "float64")
  expect_near(crossprod(x, knex$y), unname(as.matrix(Matrix::crossprod(knex$mm, knex$y))))
  expect_near(x$sum(1)$to_dense(), Matrix::colSums(knex$mm))
  fit <- solve(crossprod(x, x$to_dense()), crossprod(x, knex$y))
  expect_near(fit, unname(as.matrix(Matrix::qr.coef(Matrix::qr(knex$mm), knex$y))), 1e-8)
})
