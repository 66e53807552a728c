test_that("products give what PyTorch gives", {
  expect_pytorch("matmul")
})

test_that("products of any size and memory order agree with base R", {
  set.seed(12)
  for (i in 1:60) {
    size <- sample(c(1, 2, 7, 33, 150, 301), 3, TRUE)
    a <- matrix(sample(-3:3, size[1] * size[2], TRUE), size[1])
    b <- matrix(sample(-3:3, size[2] * size[3], TRUE), size[2])
    for (dtype in c("float32", "float64", "int16", "int64")) {
      product <- random_layout(a, dtype) %*% random_layout(b, dtype)
      expect_identical(product$dtype, dtype)
      expect_near(product, a %*% b, 0)
    }
  }
})

test_that("%*% and t() treat vectors as base R does", {
  shapes <- list(1, 2, 3, c(1, 1), c(1, 2), c(2, 1), c(2, 2), c(2, 3), c(3, 1), 0, c(0, 2), c(2, 0))
  set.seed(13)
  for (a in lapply(shapes, random_array)) {
    expect_values(t(f64(a)), t(a))
    for (b in lapply(shapes, random_array)) {
      expected <- tryCatch(a %*% b, error = function(error) NULL)
      # Base R also accepts any vector beside an empty matrix, though their sizes do not meet.
      if (xor(length(a) == 0, length(b) == 0) && xor(is.matrix(a), is.matrix(b))) next
      if (is.null(expected)) {
        expect_fails(f64(a) %*% b, "shape")
      } else {
        expect_near(f64(a) %*% b, expected)
        expect_near(a %*% f64(b), expected)
      }
    }
  }
})

test_that("dtypes are promoted, and NaN is not lost beside a zero", {
  expect_identical((tensor(1:2) %*% f64(1:2))$dtype, "float64")
  expect_values(tensor(c(TRUE, TRUE)) %*% c(TRUE, TRUE), matrix(2L))
  a <- replace(matrix(0, 40, 40), 1, NaN)
  expect_identical(is.na(as.array(tensor(a) %*% tch_zeros(40, 40))), row(a) == 1)
  expect_identical(is.na(as.array(tch_mv(tensor(a), tch_zeros(40)))), 1:40 == 1)
})

test_that("the number of threads changes no bit of a product", {
  set.seed(14)
  a <- tch_randn(400, 300)
  local_threads(2)
  product <- a %*% t(a)
  local_threads(1)
  expect_same_bits(a %*% t(a), product)
})

test_that("products dispatch for code outside the package", {
  code <- quote({
    library(ctensor, warn.conflicts = FALSE)
    x <- tensor(1:2)
    cat(as.double(c(x %*% x, 1:2 %*% x, crossprod(x), tcrossprod(1, x))))
  })
  expect_identical(in_new_process(code), "5 5 5 1 2")
})

test_that("other arguments of %*% pass through", {
  expect_identical(diag(2) %*% 1:2, cbind(c(1, 2)))
  skip_if_not_installed("Matrix")
  expect_s4_class(Matrix::Diagonal(2) %*% diag(2), "Matrix")
})

test_that("shapes that do not fit are errors", {
  x <- tch_ones(2, 3)
  expect_fails(tch_mm(x, x), "shape", "3 columns and the second has 2 rows")
  expect_fails(tch_mm(x, tch_ones(3)), "shape", "mat2")
  expect_fails(tch_bmm(tch_ones(1, 2, 2), tch_ones(2, 2, 2)), "shape")
  expect_fails(tch_matmul(sum(x), x), "shape")
  expect_fails(t(tch_ones(2, 2, 2)), "shape", "aperm")
})
