test_that("L-BFGS tries the points that PyTorch tries", {
  expect_pytorch("lbfgs")
})

closure_for <- function(optimizer, loss_of) {
  function() {
    optimizer$zero_grad()
    loss <- loss_of()
    loss$backward()
    loss
  }
}

test_that("it finds the coefficients of glm(), and leaves frozen and unused parameters", {
  w <- tch_zeros(2, dtype = "float64", requires_grad = TRUE)
  b <- tch_zeros(integer(), dtype = "float64", requires_grad = TRUE)
  others <- list(tch_ones(2), tch_ones(2, dtype = "half", requires_grad = TRUE))
  optimizer <- tch_lbfgs(list(b, others, w), 1, 200, NULL, 1e-9, 1e-15, 10, "strong_wolfe")
  x <- f64(mtcars[c("wt", "drat")])
  loss_of <- function() tch_binary_cross_entropy_with_logits(x$mv(w) + b, mtcars$vs)
  expect_near(optimizer$step(tch_compile(closure_for(optimizer, loss_of))), log(2))
  expect_near(c(b, w), unname(coef(glm(vs ~ wt + drat, binomial, mtcars))), 1e-5)
  expect_values(c(others[[1]], others[[2]]), rep(1, 4))
})

test_that("the search backs away from NaN, and a failure leaves a finished point", {
  p <- tensor(3, "float64", requires_grad = TRUE)
  optimizer <- tch_lbfgs(p, lr = 50)
  closure <- closure_for(optimizer, function() sum(p - log(p)))
  expect_fails(optimizer$step(closure), "value", "not finite")
  expect_values(p, 3)
  expect_true(is_recording())
  optimizer$line_search_fn <- "strong_wolfe"
  optimizer$max_eval <- 200
  optimizer$step(closure)
  expect_near(p, 1, 1e-4)
  expect_fails(optimizer$step(), "argument", "closure")
  expect_fails(optimizer$step(function() NULL), "argument", "return the loss")
  optimizer$zero_grad()
  expect_fails(optimizer$step(function() sum(p)), "gradient", "backward")
})
