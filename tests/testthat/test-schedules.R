test_that("schedules give PyTorch's rates, alone and combined", {
  expect_pytorch("schedules")
})

scheduled_descent <- function(compile, inside) {
  w <- tch_ones(2, requires_grad = TRUE)
  optimizer <- tch_sgd(w, 0.1)
  schedule <- lr_step(optimizer, 2, 0.5)
  descend <- function() {
    optimizer$zero_grad()
    sum(w^2)$backward()
    optimizer$step()
  }
  both <- function() list(descend(), schedule$step())
  step <- compile(if (inside) both else descend)
  times(8, list(step(), if (!inside) schedule$step(), w))
}

test_that("a compiled step follows a schedule, and says so if that is inside", {
  expect_as_plain(scheduled_descent(compile, FALSE), replays = 5)
  expect_as_plain(scheduled_descent(compile, TRUE), replays = 0, says = "setting")
})

test_that("a schedule prints, and refuses what it cannot use", {
  optimizer <- tch_sgd(tch_ones(1, requires_grad = TRUE), 0.5)
  plateau <- lr_reduce_on_plateau(optimizer, patience = 0)
  for (i in 1:2) plateau$step(tensor(1))
  expect_output(print(plateau), "reduce_on_plateau schedule after 2 steps.*lr: 0.05")
  expect_fails(plateau$step(), "argument", "one number")
  expect_fails(plateau$factor <- 2, "argument")
  expect_fails(lr_step(optimizer, 1)$step(3), "argument", "plateau")
  expect_fails(lr_warmup(optimizer, 0), "argument")
  expect_identical(c(plateau$last_epoch, optimizer$lr), c(2, 0.05))
})

test_that("a plateau is found in negative values as it is in positive ones", {
  for (mode in c("min", "max")) {
    optimizer <- tch_sgd(tch_zeros(1, requires_grad = TRUE), lr = 1)
    schedule <- lr_reduce_on_plateau(optimizer, mode, patience = 2)
    for (k in 0:3) schedule$step(-100 + k * if (mode == "min") 1e-3 else -1e-3)
    expect_identical(optimizer$lr, 0.1)
  }
})
