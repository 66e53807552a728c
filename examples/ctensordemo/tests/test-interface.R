library(ctensordemo)

test_that("the first call loads ctensor, and a C array becomes a tensor", {
  expect_false(isNamespaceLoaded("ctensor"))
  expect_identical(as.array(times_table()), rbind(c(1, 2, 3), c(2, 4, 6)))
  expect_identical(as.array(ramp(3)), c(0, 1, 2))
  expect_error(times_table("disk"), class = "ctensor_error_device")
  expect_error(ramp(-1), class = "ctensor_error_shape")
})

library(ctensor, warn.conflicts = FALSE)

test_that("queries hide the memory order", {
  x <- tensor(matrix(1:6, 2))
  expect_identical(
    describe(x), list(dtype = 4L, device = "cpu", numel = 6, shape = c(2, 3), strides = c(3, 1))
  )
  expect_identical(describe(x$t())$strides, c(1, 3))
  expect_null(describe(1:6))
})

test_that("elements are row-major, whatever made the tensor", {
  m <- matrix(1:30000, 100)
  x <- tensor(m)
  revived <- unserialize(serialize(x, NULL))
  for (y in list(x, x * 1L, t(t(x)), revived, converted(tensor(t(m))$t()))) {
    expect_identical(row_totals(y), rowSums(m))
  }
  expect_identical(row_totals(tensor(m)$narrow(1, 3, 2)), rowSums(m[3:4, ]))
  expect_identical(corner(tensor(m, "float32")$narrow(2, 1, 2)$t()), 200)
  expect_identical(first_int16s(tensor(matrix(1:6 + 0.5, 2))$t(), 9), 1:6)
})

test_that("what C cannot have is an error with the fix", {
  x <- tensor(matrix(1:6, 2))
  expect_error(
    row_totals(x$long()), 'int32.*int64.*\\$to\\("int32"\\)', class = "ctensor_error_dtype"
  )
  expect_error(row_totals(x$t()), "contiguous", class = "ctensor_error_shape")
  expect_error(row_totals(matrix(1:6, 2)), "tensor\\(\\)", class = "ctensor_error_argument")
  expect_error(first_int16s(x, 5), "capacity", class = "ctensor_error_shape")
  expect_error(first_int16s(x * 10000L, 6), "40000", class = "ctensor_error_value")
  expect_error(converted(x, 99), class = "ctensor_error_dtype")
  expect_error(negate_diagonal(tch_ones(1)$expand(2, 2)), "clone", class = "ctensor_error")
  expect_error(hold(tch_ones(1, requires_grad = TRUE)), class = "ctensor_error_gradient")
})

test_that("copies are converted and independent, and pass gradients on", {
  x <- tensor(c(1, 2), requires_grad = TRUE)
  sum(converted(x, 8, "cpu")^2)$backward()
  expect_identical(as.array(x$grad), c(2, 4))
  expect_identical(converted(x, 5)$dtype, "int64")
  y <- tch_ones(2)
  converted(y)$zero_()
  expect_identical(as.array(y), c(1, 1))
})

test_that("every dtype can be read and written, from C++", {
  for (dtype in c("bool", "uint8", "int8", "int16", "int32", "int64", "half", "float", "double")) {
    x <- tensor(rbind(0:1, 2:3), dtype)
    reverse_in_place(x)
    expect_true(tch_equal(x, tensor(rbind(3:2, 1:0), dtype)))
  }
  x <- tch_ones(2, 3)
  negate_diagonal(x$narrow(2, 2, 2)$t())
  expect_identical(as.array(x), rbind(c(1, -1, 1), c(1, 1, -1)))
})

test_that("a held pointer follows its tensor, and reaches nothing computed before", {
  x <- tensor(matrix(1, 200, 100))
  weight <- tch_ones(200, 100, requires_grad = TRUE)
  derive <- function() list(x$clone(), x * 1, t(x), x[], x$reshape(-1), x$double(), x$to("cpu"))
  before <- derive()
  view <- x$select(2, 1)
  held <- hold(x)
  after <- derive()
  loss <- sum(weight * x)
  expect_identical(poke(held, 5), 1)
  expect_identical(c(x[1]$item(), view[1]$item()), c(5, 5))
  for (copy in c(before, after)) expect_identical(copy[1]$item(), 1)
  loss$backward()
  expect_identical(weight$grad[1]$item(), 1)

  pending <- x + 1
  x$mul_(2)$view(-1)$add_(x$view(-1))
  x$index_put_(list(2, 2), 0)
  expect_identical(c(poke(held, 7), pending[1]$item()), c(20, 6))
  x[1] <- 0
  rm(view)
  invisible(gc())
  expect_identical(c(poke(held, 8), x[1]$item()), c(7, 0))
})

test_that("a borrowed array is released once, after its last view", {
  count <- function() {
    invisible(gc())
    released() - start
  }
  for (shape in list(c(2, 3), c(200, 100))) {
    start <- 0
    start <- count()
    x <- borrowed(shape)
    view <- x$select(1, 2)
    results <- list(x + 1, x$clone(), t(x), x[1, ], tch_ones(1, requires_grad = TRUE) * x)
    rm(x)
    expect_equal(count(), 0)
    expect_identical(view[1]$item(), shape[2])
    rm(view)
    expect_equal(c(count(), count()), c(1, 1))
    expect_identical(results[[1]][2]$item(), shape[2] + 1)
  }
  expect_error(borrowed(c(2, -1)), class = "ctensor_error_shape")
  expect_error(borrowed(c(2, 2), c(-1, 1)), class = "ctensor_error_index")
  expect_equal(count(), 3)
})

test_that("a borrowed array may have any strides", {
  x <- borrowed(c(2, 3), c(1, 4))
  expect_identical(as.array(x), rbind(c(0, 4, 8), c(1, 5, 9)))
  expect_identical(c(describe(x)$strides, corner(x$add_(1))), c(1, 4, 10))
  expect_identical(as.array(unserialize(serialize(x, NULL))), as.array(x))
  expect_identical(borrowed(c(0, 3), c(1, 4))$shape, c(0L, 3L))
})

test_that("complex values are pairs of parts", {
  z <- matrix(1:6 + 6:1 * 1i, 2)
  x <- tensor(z, "complex128")
  skip_if(is.null(conjugate(x)), "The header has no complex numbers.")
  expect_identical(as.array(x), Conj(z))
  expect_error(conjugate(tensor(z)), "complex64", class = "ctensor_error_dtype")
})
