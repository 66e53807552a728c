test_that("twenty steps of each optimizer match PyTorch", {
  expect_pytorch("optim")
})

# The training of fixtures/optimizer-1.rds, which no release may stop reading.
start_training <- function(make = tch_adam) {
  params <- list(
    w = tensor(matrix(sin(1:1200), 40), requires_grad = TRUE),
    b = tch_zeros(40, requires_grad = TRUE)
  )
  list(params = params, optimizer = make(params, lr = 0.01))
}

continue_training <- function(run, steps) {
  x <- tensor(matrix(cos(1:1500), 50))
  for (i in seq_len(steps)) {
    run$optimizer$zero_grad()
    mean(tanh(tch_linear(x, run$params$w, run$params$b))^2)$backward()
    run$optimizer$step()
  }
  run
}

test_that("training resumes from saveRDS() to identical results", {
  path <- withr::local_tempfile()
  for (make in c(tch_adam, tch_adamw, function(...) tch_sgd(..., momentum = 0.9))) {
    saveRDS(run <- continue_training(start_training(make), 3), path)
    resumed <- continue_training(readRDS(path), 4)
    expect_same_bits(resumed$params$w, continue_training(run, 4)$params$w)
  }
  code <- bquote({
    run <- readRDS(.(path))
    sum(run$params$b)$backward()
    run$optimizer$step()
    cat(run$optimizer$lr)
  })
  expect_identical(in_new_process(code), "0.01")
})

test_that("the committed optimizer resumes", {
  skip_if_not(test_device == "cpu")
  resumed <- continue_training(readRDS(test_path("fixtures", "optimizer-1.rds")), 2)
  expect_near(resumed$params$w, as.array(continue_training(start_training(), 5)$params$w), 1e-5)
})

test_that("a step reaches views and float16 parameters, and skips what has no gradient", {
  base <- tch_ones(2, 2)
  params <- list(base$select(2, 1), tch_ones(2, dtype = "half"), tch_ones(2))
  for (x in params) x$requires_grad_()
  optimizer <- tch_adam(params, lr = 0.5)
  copy <- params[[1]]$clone()
  (sum(params[[1]]) + sum(params[[2]]))$backward()
  optimizer$step()
  expect_near(c(base, params[[2]]), c(0.5, 0.5, 1, 1, 0.5, 0.5), 1e-6)
  expect_values(c(params[[3]], copy), rep(1, 4))
})

test_that("settings can be changed, and wrong ones are errors", {
  x <- tch_ones(1, requires_grad = TRUE)
  optimizer <- tch_sgd(x)
  optimizer$lr <- 0.25
  x$backward()
  optimizer$step()
  expect_values(x, 0.75)
  expect_output(print(optimizer), "sgd optimizer of 1 values.*lr: 0.25")
  expect_fails(optimizer$lr <- -1, "argument")
  expect_fails(optimizer$rate <- 1, "argument", "lr")
  expect_fails(tch_adam(x, betas = c(1, 1)), "argument")
  expect_fails(tch_sgd(x * 2), "gradient", "leaves")
  expect_fails(tch_sgd(list(x, x)), "argument", "twice")
})

test_that("clipping scales gradients to a joint norm", {
  params <- list(tch_ones(1, requires_grad = TRUE), tch_ones(1, requires_grad = TRUE))
  (params[[1]] * 3 + params[[2]] * 4)$backward()
  expect_values(tch_clip_grad_norm_(params, 10), 5)
  expect_values(tch_clip_grad_norm_(params, 1), 5)
  expect_near(c(params[[1]]$grad, params[[2]]$grad), c(0.6, 0.8), 1e-6)
})

test_that("an optimizer names the parameter that it refuses", {
  w <- tch_ones(2, requires_grad = TRUE)
  expect_fails(tch_sgd(list(w = w, layer = list(b = w * 2))), "gradient", "`layer.b` is computed")
  expect_fails(tch_adam(list(w, tch_ones(1))), "gradient", "Parameter 2 does not require")
  expect_fails(tch_adam(list(a = w, b = w)), "argument", "`b` is in `params` twice")
})
