test_that("unit vectors and cosines match PyTorch, and replay", {
  expect_pytorch("similarity")
  expect_as_plain(replays = 2, {
    f <- compile(function(x) list(x$normalize(), x$cosine_similarity(c(1, 2, 3))))
    times(4, f(tch_randn(2, 3)))
  })
})

test_that("large values and integers keep their angle", {
  x <- tensor(c(3e4, 4e4) * 1.5, "float16")
  expect_near(tch_normalize(x, dim = 1), c(0.6, 0.8), 1e-3)
  expect_near(tch_cosine_similarity(tensor(c(3e30, 4e30)), c(1e30, 0), 1), 0.6, 1e-6)
  expect_values(tch_normalize(tensor(c(0L, 2L)), dim = 1), c(0, 1), "float32")
})
