test_that("the ranks of true values are uniform for each kind of bound and constraint", {
  withr::local_seed(1)
  for (name in names(calibration_models)) {
    ranks <- rank_truths(calibration_models[[name]], 50, draws = 39, thin = 3, warmup = 100)
    expect_gt(test_uniformity(ranks), 1e-4, label = name)
  }
})

test_that("calibration finds a Jacobian that is counted twice", {
  withr::local_seed(1)
  model <- calibration_models$lower
  model$log_prior <- function(x) log(x - 1) - x
  expect_lt(test_uniformity(rank_truths(model, 100, draws = 39, thin = 3, warmup = 100)), 1e-4)
})
