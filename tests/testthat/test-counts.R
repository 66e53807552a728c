test_that("histograms, modes and membership agree with PyTorch", {
  expect_pytorch("counts")
})

test_that("they agree with base R on random values", {
  set.seed(2)
  for (round in 1:20) {
    x <- sample(12, sample(40, 1), TRUE)
    among <- sample(12, 5)
    expect_values(tch_isin(tensor(x), among), x %in% among)
    expect_identical(tch_mode(tensor(x))$values$item(), which.max(tabulate(x)))
    expect_values(tch_unique_consecutive(tensor(x)), rle(x)$values)
    counts <- hist(x, c(1, 4, 9, 12), right = FALSE, plot = FALSE)$counts
    expect_values(tch_histogram(tensor(x), c(1, 4, 9, 12))$hist, as.double(counts))
  }
  expect_values(tch_isin(tensor(c(0.1, 0.2)), 0.1), c(TRUE, FALSE))
  expect_values(tch_isin(tensor(2^40 + 0:1, "int64"), 2^40 + c(0.5, 1)), c(FALSE, TRUE))
})

test_that("bins that are not defined are refused", {
  expect_fails(tch_histc(tensor(c(1, NA))), "value", "finite")
  expect_fails(tch_histogram(tch_ones(3), c(2, 1)), "value", "ascending")
  expect_fails(tch_searchsorted(1:3, 2, right = TRUE, side = "left"), "argument", "contradicts")
})
