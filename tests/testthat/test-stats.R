test_that("distances and covariances give what PyTorch gives", {
  expect_pytorch("stats")
})

test_that("distances stay accurate for close points far from the origin", {
  set.seed(16)
  x <- tensor(rbind(random_array(c(150, 8)) + 1000, random_array(c(150, 8)) / 100))
  exact <- unname(as.matrix(dist(as.array(x))))
  found <- as.array(tch_cdist(x, x))
  expect_identical(diag(found), numeric(300))
  expect_lt(max(abs(found / exact - 1), na.rm = TRUE), 1e-4)
})

test_that("a missing coordinate spoils only its own distances", {
  x <- tensor(rbind(c(0, 0), c(3, 4), c(NaN, 1)))
  expect_values(tch_cdist(x[1:2, ], x), rbind(c(0, 5, NaN), c(5, 0, NaN)))
})

test_that("covariances and correlations agree with base R", {
  x <- t(f64(mtcars))
  expect_near(tch_cov(x), unname(cov(mtcars)))
  expect_near(tch_corrcoef(x), unname(cor(mtcars)))
})

test_that("distances from many points agree with direct sums, near zero too", {
  set.seed(36)
  b <- random_array(c(9, 30)) + 100
  a <- rbind(random_array(c(7000, 30)) + 100, b, b + 1e-3)
  direct <- apply(b, 1, function(point) sqrt(colSums((t(a) - point)^2)))
  for (x in list(f64(a), f64(a)$contiguous())) {
    found <- as.array(tch_cdist(x, f64(b)))
    expect_lt(max(abs(found - direct) / pmax(direct, 1e-300)), 1e-12)
  }
})
