# tools/test.R makes the first check after every other test file too.
test_that("no kernel is reached past the dispatcher", {
  withr::local_dir(withr::local_tempdir())
  for (n in c(3, 100)) {
    for (call in tour) as_r_values(eval(call, tour_scope(n, environment())))
  }
  expect_identical(.Call(C_dispatch_report)$strays, 0)
})

test_that("every registered operation has one descriptor, and R applies no other", {
  registered <- .Call(C_dispatch_report)$operations
  expect_identical(anyDuplicated(registered), 0L)
  code <- unlist(lapply(Filter(is.function, as.list(asNamespace("ctensor"))), deparse, 500))
  applied <- regmatches(code, regexpr('(?<=C_operate, ")\\w+', code, perl = TRUE))
  expect_gt(length(unique(applied)), 80)
  expect_identical(setdiff(applied, registered), character())
  expect_fails(.External(C_operate, "sum", 1), "unsupported")
})

test_that("the kernels of layer normalization give R's values and the composed form's gradients", {
  set.seed(52)
  standardized <- function(x, eps) (x - mean(x)) / sqrt(mean((x - mean(x))^2) + eps)
  for (round in 1:20) {
    dtype <- sample(float_dtypes, 1)
    size <- c(sample(c(1:9, 70), 1), sample(c(1, 3:9, 16, 37, 1100), 1))
    x <- random_layout(random_array(size), dtype)$requires_grad_()
    w <- tensor(rnorm(size[2]), dtype, requires_grad = TRUE)
    values <- as.array(x$detach())
    rows <- matrix(apply(values, 1, standardized, 1e-5), size[1], byrow = TRUE)
    cases <- list(
      list(tch_layer_norm(x, size[2]), rows),
      list(tch_layer_norm(x, size[2], bias = w), sweep(rows, 2, as.array(w$detach()), `+`)),
      list(tch_layer_norm(x, size, x, x, 0.1), standardized(values, 0.1) * values + values)
    )
    seed <- list(tensor(random_array(size), dtype))
    limit <- 8 * dtype_info$precision[[dtype]]
    for (case in cases) {
      expect_near(case[[1]]$detach(), case[[2]], limit)
      # A gradient that is to be differentiated comes from the composed form.
      slopes <- lapply(c(FALSE, TRUE), function(is_composed) {
        tch_grad(case[[1]], x, seed, TRUE, is_composed)[[1]]$detach()
      })
      expect_near(slopes[[1]], as.array(slopes[[2]]), 8 * limit)
    }
  }
})

test_that("the results of a decomposition share one backward call, to second order", {
  set.seed(51)
  a <- f64(random_array(c(4, 3)))
  uses <- list(
    function(a) with(tch_qr(a), sum(Q^3) + sum(R^2 * R)),
    function(a) with(tch_svd(a, FALSE), sum(U^4) * sum(S) + sum(Vh^4)),
    function(a) with(tch_eigh(t(a) %*% a), sum(eigenvalues * eigenvectors^2))
  )
  for (f in uses) expect_true(tch_gradcheck(f, a, order = 2))
  parts <- tch_qr(a$requires_grad_())
  parts$R$retain_grad()
  (sum(parts$R) + sum(parts$Q))$backward()
  expect_values(parts$R$grad, matrix(1, 3, 3))
})

test_that("the promotion matrix is symmetric, associative and holds both dtypes", {
  table <- dtype_info$promotion
  expect_identical(table, t(table))
  dtypes <- c(all_dtypes, complex_dtypes)
  for (a in dtypes) {
    for (b in dtypes) {
      expect_identical(table[table[a, b], ], stats::setNames(table[a, table[b, ]], dtypes))
      expect_identical(dtype_of(c(tensor(1, a), tensor(1, b))), table[a, b])
    }
  }
  expect_identical(table["uint8", "int8"], "int16")
})

test_that("every listed method exists, and no other function is one", {
  x <- tch_ones(2)
  for (name in method_names()) expect_type(do.call(`$`, list(x, name)), "closure")
  expect_identical(anyDuplicated(c(method_names(), names(fields))), 0L)
  expect_fails(x$stack, "argument")
  takes_input <- function(name) identical(names(formals(get(name)))[1], "input")
  wanted <- Filter(takes_input, grep("^tch_", getNamespaceExports("ctensor"), value = TRUE))
  expect_identical(setdiff(sub("^tch_", "", wanted), method_names()), character())
})
