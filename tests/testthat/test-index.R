test_that("gathers and scatters give what PyTorch gives", {
  expect_pytorch("index")
})

test_that("large gathers agree with base R in either memory order", {
  set.seed(18)
  values <- random_array(c(3000, 40))
  rows <- sample(3000, 5000, TRUE)
  for (x in list(f64(values), f64(values)$contiguous())) {
    expect_values(x$index_select(1, rows), values[rows, ])
    sums <- tch_zeros(7, 40, dtype = "float64")$index_add(1, rows %% 7 + 1, x[rows, ])
    expect_near(sums, unname(rowsum(values[rows, ], rows %% 7)))
  }
})

test_that("a wrong position is an error that leaves the tensor as it was", {
  x <- tensor(1:3)
  for (position in list(0, 4, -1, 1.5, NA_real_, NA_integer_, 2^40)) {
    expect_fails(x$index_select(1, c(1L, position)), "index")
    expect_fails(x$scatter_(1, c(1L, position), 0L), "index")
  }
  expect_fails(x$index_put_(list(1), 0.5), "value")
  expect_fails(x$gather(1, tensor(1, "uint8")), "dtype", "long")
  expect_fails(x$masked_fill_(tensor(1, "uint8"), 0), "dtype", "bool")
  expect_fails(tch_ones(2, 2)$gather(1, matrix(1, 1, 3)), "shape")
  expect_fails(tch_one_hot(0:1), "index")
  expect_values(x, 1:3)
})

test_that("labels may be a factor", {
  labels <- factor(c("b", "a"), c("a", "b", "c"))
  expect_values(tch_one_hot(labels), rbind(c(0, 1, 0), c(1, 0, 0)))
  expect_values(tch_bincount(labels), c(1, 1, 0))
})

test_that("large writes to repeated positions lose nothing on two threads", {
  set.seed(34)
  local_threads(2)
  values <- matrix(sample(9, 64e4, TRUE), ncol = 32)
  labels <- sample(16, nrow(values), TRUE)
  last <- nrow(values) + 1 - match(1:16, rev(labels))
  for (dtype in c("float32", "float64", "int32")) {
    for (x in list(tensor(values, dtype), tensor(values, dtype)$contiguous())) {
      for (out in list(tch_zeros(16, 32, dtype = dtype), t(tch_zeros(32, 16, dtype = dtype)))) {
        expect_near(out$clone()$index_add_(1, labels, x), unname(rowsum(values, labels)), 0)
        out[labels, ] <- x
        expect_near(out, values[last, ], 0)
      }
    }
  }
})

test_that("sampling rows changes nothing that can be seen, in plans too", {
  set.seed(48)
  values <- matrix(rnorm(6e4), 3000)
  for (wrap in c(identity, tch_compile)) {
    x <- f64(values)
    copy <- x$clone()
    column <- x$select(2, 3)
    batch <- wrap(function(rows) tch_index_select(x, 1, rows))
    for (i in 1:30) {
      rows <- sample(3000, 500)
      expect_values(batch(tensor(rows)), values[rows, ])
    }
    column$zero_()
    expect_values(x, replace(values, col(values) == 3, 0))
    expect_values(copy, values)
  }
})

test_that("a long running sum of positive values never falls", {
  set.seed(49)
  x <- tensor(rexp(10001)^8)
  expect_false(is.unsorted(as.array(cumsum(x))))
  expect_near(cumsum(x), cumsum(as.array(x)), 1e-7)
})
