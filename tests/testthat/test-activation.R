test_that("activations agree with PyTorch, at their corners too", {
  expect_pytorch("activation")
  x <- f64(c(-4, -1, 2, 5))$requires_grad_()
  expect_near(tch_grad(sum(nn_hardsigmoid()(x)), x)[[1]], c(0, 1, 1, 0) / 6)
  y <- tensor(c(-2, 0.5, 3))
  tch_hardtanh_(y)
  expect_values(y, c(-1, 0.5, 1))
})

test_that("sparsemax is the nearest point of the simplex", {
  set.seed(1)
  x <- random_array(c(6, 5))
  nearest <- apply(x, 2, function(v) {
    level <- uniroot(function(t) sum(pmax(v - t, 0)) - 1, range(v) - 1:0, tol = 1e-13)$root
    pmax(v - level, 0)
  })
  expect_near(nn_contrib_sparsemax(1)(f64(x)), nearest, 1e-9)
  expect_values(tch_contrib_sparsemax(tensor(c(1e9, -Inf, 1e9))), c(0.5, 0, 0.5))
  expect_true(all(is.na(tch_contrib_sparsemax(tensor(c(1, NaN))))))
})

test_that("the random activations have their distributions and gradients", {
  set.seed(2)
  slopes <- -as.array(nn_rrelu(0.2, 0.6)(-tch_ones(4000)))
  expect_equal(c(range(slopes), mean(slopes)), c(0.2, 0.6, 0.4), tolerance = 0.02)
  logits <- tensor(log(c(0.1, 0.3, 0.6)))$expand(4000, 3)
  drawn <- as.array(tch_gumbel_softmax(logits, 2, hard = TRUE))
  expect_true(all(drawn %in% 0:1, rowSums(drawn) == 1))
  expect_equal(colMeans(drawn), c(0.1, 0.3, 0.6), tolerance = 0.05)
  seeded <- function(x, hard = FALSE) withr::with_seed(1, tch_gumbel_softmax(x, 0.7, hard))
  expect_true(tch_gradcheck(seeded, f64(1:3)))
  slopes <- lapply(c(FALSE, TRUE), function(hard) {
    as.array(tch_jacobian(function(x) seeded(x, hard), f64(1:3)))
  })
  expect_equal(slopes[[1]], slopes[[2]])
})

test_that("activations say what is wrong", {
  expect_fails(nn_hardtanh(1, 0), "argument", "`min_val` must be at most `max_val`")
  expect_fails(tch_glu(tch_ones(2, 3)), "shape", "even size")
  expect_fails(tch_prelu(tch_ones(2, 3), 1:2), "shape", "3 channels")
  expect_fails(tch_celu(1, 0), "argument", "`alpha`")
})
