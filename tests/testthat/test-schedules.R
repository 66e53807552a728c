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

test_that("a cycle of the rate and the momentum needs no new recording", {
  for (make in c(tch_sgd, function(w) tch_adam(w, amsgrad = TRUE))) {
    expect_as_plain(replays = 9, {
      w <- tch_randn(3, requires_grad = TRUE)
      optimizer <- make(w)
      schedule <- lr_one_cycle(optimizer, 0.5, 12)
      step <- compile(function() {
        optimizer$zero_grad()
        sum(sin(w))$backward()
        optimizer$step()
      })
      times(12, list(step(), schedule$step(), w))
    })
  }
})

test_that("`last_epoch` resumes a cosine where it was, in a new optimizer", {
  make <- function() tch_sgd(tch_ones(1, requires_grad = TRUE), 2)
  schedule <- lr_cosine_annealing(make(), 10)
  for (n in 1:4) schedule$step()
  optimizer <- make()$load_state_dict(schedule$optimizer$state_dict())
  lr_cosine_annealing(optimizer, 10, last_epoch = 4)$step()
  expect_equal(optimizer$lr, 1 + cospi(0.6))
})

test_that("the newer schedules refuse what they cannot use", {
  w <- tch_ones(1, requires_grad = TRUE)
  optimizer <- tch_sgd(w, 1)
  expect_fails(lr_step(optimizer, 1, last_epoch = 3), "argument", "has had none")
  expect_fails(lr_one_cycle(optimizer, 1, epochs = 2), "argument", "total_steps")
  expect_fails(lr_one_cycle(tch_adagrad(w), 1, 5), "argument", "no momentum")
  expect_fails(lr_lambda(optimizer, function(n) NA), "argument", "lr_lambda")
  expect_fails(lr_lambda(optimizer, list(identity, identity)), "argument", "lr_lambda")
  expect_identical(optimizer$lr, 1)
  expect_message(lr_step(optimizer, 1, verbose = TRUE)$step(), "Step 1: .* 0.1")
  cycle <- lr_one_cycle(optimizer, 1, 4, pct_start = 0.25, anneal_strategy = "linear")
  expect_identical(optimizer$lr, 1)
  for (n in 1:4) cycle$step()
  expect_fails(cycle$step(), "value", "step 5 of a cycle of 4")
  expect_fails(cycle$load_state_dict(lr_step(optimizer, 1)$state_dict()), "argument", "one_cycle")
  expect_fails(cycle$load_state_dict(replace(cycle$state_dict(), "max_lr", -1)), "argument")
  optimizer$add_param_group(list(params = tch_ones(1)))
  expect_fails(cycle$step(), "argument", "gained")
})
