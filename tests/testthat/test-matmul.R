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

# The sizes m, k and n, for each way of multiplying and for the edges of its blocks.
product_shapes <- list(
  c(400, 300, 400), c(1, 700, 1100), c(8, 400, 1030), c(17, 9000, 5), c(1, 20000, 20),
  c(5000, 3, 3), c(4099, 4, 2), c(3000, 20, 1), c(600, 130, 3), c(2100, 5, 70), c(13, 4200, 67),
  c(530, 420, 130)
)

whole_numbers <- function(...) array(sample(-3:3, prod(...), TRUE), c(...))

# In either order, or as every other element of a larger matrix.
any_layout <- function(values, dtype) {
  if (runif(1) < 0.8) return(random_layout(values, dtype))
  spaced <- random_layout(kronecker(values, diag(2)), dtype)
  spaced$as_strided(dim(values), c(4 * ncol(values), 2))
}

test_that("every way of multiplying is exact, with a bias and with narrower operands", {
  set.seed(16)
  pairs <- list(c(32, 32), c(64, 64), c(32, 16), c(16, 32), c(16, 16), c(64, 32), c(32, 64))
  for (size in product_shapes) {
    a <- whole_numbers(size[1], size[2])
    b <- whole_numbers(size[3], size[2])
    bias <- as.double(sample(9, size[3], TRUE))
    for (bits in pairs) {
      dtypes <- paste0("float", c(bits, max(bits)))
      x <- any_layout(a, dtypes[1])
      y <- any_layout(b, dtypes[2])
      expect_same_bits(x %*% t(y), tensor(tcrossprod(a, b), dtypes[3]))
      expected <- tensor(sweep(tcrossprod(a, b), 2, bias, "+"), dtypes[3])
      expect_same_bits(tch_linear(x, y, tensor(bias, dtypes[2])), expected)
    }
  }
})

test_that("half-precision weights are not copied, and keep their NA", {
  skip_if(test_device != "cpu")
  for (case in 1:4) {
    weight <- tch_ones(500, 1000, dtype = if (case < 3) "float16" else "bfloat16")
    weight[7, 9] <- NA
    rows <- c(1, 40)[case %% 2 + 1]
    x <- tch_ones(rows, 1000)
    before <- .Call(C_allocated)
    y <- tch_eval(tch_linear(x, weight))
    expect_lt(.Call(C_allocated) - before, 1e5)
    expect_identical(as.array(y)[1, 6:8], c(1000, NA, 1000))
  }
})

test_that("products of two bfloat16 operands are summed in float32, in any layout", {
  set.seed(19)
  shapes <- list(c(32, 32, 32), c(37, 71, 45), c(200, 802, 70), c(33, 4301, 40))
  for (size in rep(shapes, each = 4)) {
    a <- whole_numbers(size[1], size[2] + 2)
    b <- whole_numbers(size[2], size[3])
    kept <- sample(0:2, 1) + seq_len(size[2])
    x <- random_layout(a, "bfloat16")$narrow(2, kept[1], size[2])
    y <- any_layout(b, "bfloat16")
    expect_same_bits(x %*% y, tensor(a[, kept] %*% b, "bfloat16"))
    found <- tch_linear(x, t(y), tensor(b[1, ], "bfloat16"))
    expect_same_bits(found, tensor(sweep(a[, kept] %*% b, 2, b[1, ], "+"), "bfloat16"))
  }
  a <- whole_numbers(3, 33, 35)
  for (b in list(whole_numbers(3, 35, 34), whole_numbers(1, 35, 34))) {
    found <- tch_matmul(random_layout(a, "bfloat16"), random_layout(b, "bfloat16"))
    for (i in 1:3) expect_near(found[i, , ], a[i, , ] %*% b[min(i, nrow(b)), , ], 0)
  }
})

test_that("products of bfloat16 keep tiny values and NA, and round no float32 operand", {
  skip_if(test_device != "cpu")
  scaled <- function(x) random_layout(diag(40) * x, "bfloat16")
  for (powers in list(c(-130, 20), c(20, -130), c(-65, -65), c(-56, -56), c(60, 60))) {
    expect_near(scaled(2^powers[1]) %*% scaled(2^powers[2]), diag(40) * 2^sum(powers), 0)
  }
  for (value in c(NA, NaN, Inf)) {
    x <- random_layout(replace(matrix(1, 41, 41), cbind(41, 41), value), "bfloat16")
    ones <- tch_ones(41, 41, dtype = "bfloat16")
    expect_identical(as.array(x %*% ones)[40:41, 1], c(41, value))
    expect_identical(as.array(ones %*% x)[1, 40:41], c(41, value))
  }
  fine <- matrix(1 + 2^-20, 40, 40)
  expect_near(tensor(fine) %*% scaled(1), fine, 0)
})

test_that("stacks of tiny matrices are multiplied exactly, in any order and broadcast", {
  set.seed(17)
  for (i in 1:40) {
    size <- sample(c(1, 2, 3, 4, 4, 8), 3, TRUE)
    count <- sample(c(16, 70, 300), 1)
    a <- whole_numbers(2, count, size[1], size[2])
    b <- whole_numbers(sample(2, 1), sample(c(1, count, count), 1), size[3], size[2])
    expected <- array(0, c(2, count, size[1], size[3]))
    for (p in seq_len(size[2])) {
      left <- a[, , , rep(p, size[3]), drop = FALSE]
      right <- b[rep_len(seq_len(nrow(b)), 2), rep_len(seq_len(ncol(b)), count), , , drop = FALSE]
      expected <- expected + left * aperm(right[, , , rep(p, size[1]), drop = FALSE], c(1, 2, 4, 3))
    }
    dtype <- sample(c("float32", "float64"), 1)
    other <- random_layout(b, dtype)$transpose(3, 4)
    if (i %% 2 == 0) other <- other$contiguous()
    expect_near(tch_matmul(random_layout(a, dtype), other), expected, 0)
  }
})

test_that("a NaN in one narrow row stays there", {
  x <- tensor(replace(matrix(1, 200, 3), cbind(50, 2), NaN))$contiguous()
  expect_identical(is.na(as.array(x %*% tch_eye(3))), row(matrix(0, 200, 3)) == 50)
})

test_that("the number of threads changes no bit of a product", {
  set.seed(14)
  for (size in product_shapes) {
    a <- random_layout(random_array(size[1:2]), "float32")
    b <- random_layout(random_array(size[2:3]), "float32")
    local_threads(1)
    product <- a %*% b
    for (threads in c(2, 5)) {
      local_threads(threads)
      expect_same_bits(a %*% b, product)
    }
  }
})

test_that("an activation joins its product in a plan", {
  skip_if(test_device != "cpu")
  set.seed(18)
  layer <- function(x, w, b) tch_gelu(tch_linear(x, w, b))
  compiled <- tch_compile(layer)
  for (i in 1:4) {
    inputs <- list(tch_randn(3, 50, 40), tch_randn(70, 40), tch_randn(70))
    expect_same_bits(do.call(compiled, inputs), do.call(layer, inputs))
  }
  expect_output(print(compiled), " 1 step")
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
