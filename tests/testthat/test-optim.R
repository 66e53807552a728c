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
  expect_fails(tch_adam(list(tch_ones(1))), "gradient", "Parameter 1 does not require")
  expect_fails(tch_adam(list(a = w, b = w)), "argument", "`b` is in `params` twice")
})

test_that("groups have settings of their own", {
  p <- replicate(3, tch_ones(1, requires_grad = TRUE))
  optimizer <- tch_adam(list(list(params = p[1:2], lr = 0.5), list(params = p[[3]])), lr = 0.25)
  expect_identical(list(optimizer$lr, optimizer$betas), list(c(0.5, 0.25), c(0.9, 0.999)))
  optimizer$lr <- optimizer$lr / 2
  optimizer$param_groups[[2]]$betas <- c(0.5, 0.5)
  expect_identical(optimizer$betas, list(c(0.9, 0.999), c(0.5, 0.5)))
  optimizer$step(function() (p[[1]] + p[[2]] + p[[3]])$backward())
  expect_near(do.call(c, p), c(0.75, 0.75, 0.875), 1e-6)
  expect_output(print(optimizer), "in 2 groups.*lr: 0.25, 0.125")
  expect_fails(optimizer$lr <- c(1, -1), "argument")
  expect_fails(optimizer$lr <- 1:3, "argument", "2 groups")
  expect_fails(optimizer$param_groups[[1]]$params <- p, "argument", "not the parameters")
  expect_identical(optimizer$lr, c(0.25, 0.125))
  expect_fails(tch_sgd(list(list(params = p, rate = 1))), "argument", "rate")
  expect_fails(tch_sgd(list(list(params = p), list(params = p[1]))), "argument", "twice")
  expect_named(tch_sgd(list(a = list(params = p[[1]])))$params, "a.params")
  expect_length(tch_sgd(list(list(params = p[[1]], b = p[[2]])))$params, 2)
})

test_that("a frozen parameter takes no memory, and trains once it is thawed", {
  p <- list(tch_ones(1, requires_grad = TRUE), tch_ones(1))
  optimizer <- tch_adam(p, 0.25)
  closure <- function() list(optimizer$zero_grad(), (p[[1]] + p[[2]])$backward())
  optimizer$step(closure)
  expect_null(optimizer[["first"]][[2]])
  p[[2]]$requires_grad_()
  optimizer$step(closure)
  expect_near(do.call(c, p), c(0.5, 0.75), 1e-6)
})

test_that("groups replay while their settings change", {
  makers <- c(tch_adagrad, tch_sgd, tch_rmsprop, function(p) tch_rmsprop(p, centered = TRUE))
  for (make in makers) {
    expect_as_plain(replays = 5, {
      w <- tch_randn(3, requires_grad = TRUE)
      h <- tch_randn(3, dtype = "half", requires_grad = TRUE)
      frozen <- tch_randn(3)
      optimizer <- make(list(list(params = list(w, frozen), lr = 0.1), list(params = h)))
      step <- compile(function(x) {
        optimizer$zero_grad()
        sum(sin(w * x + h + frozen))$backward()
        optimizer$step()
      })
      times(12, {
        optimizer$param_groups[[2]]$lr <- 0.1 / i
        if (i == 7 && !identical(make, tch_adagrad)) optimizer$momentum <- c(0.5, 0)
        list(step(tch_randn(3)), w, h)
      })
    })
  }
})

# The training of fixtures/optimizer-2.rds, which is `scheduled_runs(3)[1:4]`. The others are in
# optimizer-3.rds.
continue_scheduled <- function(run, steps) {
  x <- tensor(matrix(cos(1:12), 4), "float64")
  for (i in seq_len(steps)) {
    loss <- run$optimizer$step(function() {
      run$optimizer$zero_grad()
      loss <- mean((tanh(tch_linear(x, run$w, run$b) + run$frozen) - 0.5)^2)
      loss$backward()
      loss
    })
    run$schedule$step(if (run$is_plateau) loss)
  }
  run
}

scheduled_runs <- function(steps) {
  makers <- alist(
    lr_step(tch_rmsprop(groups, momentum = 0.5, centered = TRUE), 2),
    lr_cosine_annealing(tch_adagrad(groups, lr_decay = 0.1), 4),
    lr_reduce_on_plateau(tch_adam(groups), "max", patience = 2),
    lr_warmup(tch_lbfgs(list(w, b, frozen), max_iter = 2, line_search_fn = "strong_wolfe")),
    lr_one_cycle(tch_adamw(groups, amsgrad = TRUE), c(0.5, 0.1), 8),
    lr_lambda(tch_sgd(groups, momentum = 0.9), exp),
    lr_multiplicative(tch_sgd(groups), list(sqrt, log1p))
  )
  Map(makers, seq_along(makers) == 3, f = function(make, is_plateau) {
    run <- list(
      w = tensor(matrix(sin(1:6), 2), "float64", requires_grad = TRUE),
      b = tensor(c(0, 0), "float64", requires_grad = TRUE), frozen = f64(1), is_plateau = is_plateau
    )
    groups <- list(list(params = run$w, lr = 0.02), list(params = list(run$b, run$frozen)))
    run$schedule <- eval(make, c(run, list(groups = groups)))
    continue_scheduled(c(run, optimizer = run$schedule$optimizer), steps)
  })
}

test_that("groups, L-BFGS and schedules resume, from this release and from the committed file", {
  ends <- function(runs) lapply(runs, function(run) list(as.array(run$w), run$optimizer$lr))
  resumed <- function(runs) ends(lapply(runs, continue_scheduled, 3))
  whole <- ends(scheduled_runs(6))
  expect_identical(resumed(unserialize(serialize(scheduled_runs(3), NULL))), whole)
  skip_if_not(test_device == "cpu")
  stored <- lapply(test_path("fixtures", c("optimizer-2.rds", "optimizer-3.rds")), readRDS)
  expect_equal(resumed(do.call(c, stored)), whole)
})

test_that("snapshots of optimizers and schedules resume in new ones, and stay as they were", {
  Map(scheduled_runs(3), scheduled_runs(0), f = function(run, fresh) {
    snapshots <- list(run$optimizer$state_dict(), run$schedule$state_dict())
    before <- seen(snapshots)
    with_no_grad(for (name in c("w", "b")) fresh[[name]]$copy_(run[[name]]))
    continue_scheduled(run, 3)
    fresh$optimizer$load_state_dict(snapshots[[1]])
    fresh$schedule$load_state_dict(snapshots[[2]])
    expect_same_bits(continue_scheduled(fresh, 3)$w, run$w)
    expect_identical(seen(snapshots), before)
    expect_identical(seen(fresh$optimizer$state_dict()), seen(run$optimizer$state_dict()))
  })
})

test_that("a snapshot has PyTorch's names, and one that does not fit changes nothing", {
  p <- list(tch_ones(2), tch_ones(2, requires_grad = TRUE))
  optimizer <- tch_adam(p)
  optimizer$step(function() sum(p[[2]] * 10)$backward())
  snapshot <- optimizer$state_dict()
  expect_identical(snapshot$param_groups[[1]][1:2], list(params = 1:2, lr = 1e-3))
  expect_equal(
    lapply(snapshot$state, lapply, as_r_value),
    list(`2` = list(step = 1, exp_avg = c(1, 1), exp_avg_sq = c(0.1, 0.1))), tolerance = 1e-6
  )
  for (damage in alist(
    s$state$`2`$exp_avg <- tch_ones(3), s$state$`2`$exp_avg_sq <- NULL, s$state$`2`$sum <- 1,
    names(s$state) <- "3", s$param_groups[[1]]$params <- 1, s$param_groups[[1]]$eps <- -1,
    s$state$`2`$step <- NULL, s <- tch_sgd(p)$state_dict(), s <- 1
  )) {
    s <- snapshot
    s$param_groups[[1]]$lr <- 5
    eval(damage)
    expect_error(optimizer$load_state_dict(s), class = "ctensor_error")
    expect_identical(seen(optimizer$state_dict()), seen(snapshot))
  }
})

test_that("a group can be added to a compiled step, and gradients can be zeroed", {
  expect_as_plain(replays = 2, {
    p <- replicate(2, tch_ones(1, requires_grad = TRUE))
    optimizer <- tch_adam(list(list(params = p[[1]], lr = 0.1)), lr = 0.25)
    step <- compile(function() {
      for (x in p) x$grad <- NULL
      (p[[1]] + p[[2]])$backward()
      optimizer$step()
    })
    for (k in 1:4) step()
    optimizer$add_param_group(list(params = p[[2]]))
    for (k in 1:4) step()
    expect_near(do.call(c, p), c(0.2, 0), 1e-5)
    expect_fails(optimizer$add_param_group(list(params = p[[2]])), "argument", "twice")
    optimizer$zero_grad(set_to_none = FALSE)
    expect_values(p[[1]]$grad, 0)
  })
})

test_that("a step is an error once the optimizer has lost parameters", {
  changes <- alist(
    model$to("float64"), model[[2]]$half(), model[[2]] <- placed(nn_linear(2, 1)),
    model[[1]]$bias <- nn_parameter(tch_zeros(2)), model <- model$clone(),
    optimizer <- unserialize(serialize(optimizer, NULL))
  )
  for (make in c(tch_adam, tch_lbfgs)) {
    for (change in changes) {
      model <- placed(nn_sequential(nn_linear(2, 2), nn_linear(2, 1)))
      optimizer <- make(model$parameters)
      closure <- function() {
        model$zero_grad()
        loss <- Reduce(`+`, lapply(model$parameters, function(x) sum((x - 1)^2)))
        loss$backward()
        loss
      }
      optimizer$step(closure)
      if ("clone" %in% all.names(change)) model$zero_grad()
      eval(change)
      expect_fails(optimizer$step(closure), "gradient", "lost parameters|saved apart")
    }
  }
})

test_that("an optimizer keeps parameters that only move within their module, or go unused", {
  model <- placed(nn_sequential(nn_linear(1, 1), nn_linear(1, 1), nn_linear(1, 1)))
  optimizer <- tch_sgd(model$parameters, lr = 1)
  layers <- as.list(model)
  model[[1]] <- layers[[2]]
  model[[2]] <- layers[[1]]
  model$insert(1, nn_relu())$float()
  before <- as.array(layers[[3]]$bias)
  optimizer$step(function() sum(layers[[3]]$bias)$backward())
  expect_near(layers[[3]]$bias, before - 1, 1e-6)
})

test_that("a closure cannot turn a parameter into R values", {
  for (make in c(tch_sgd, tch_lbfgs)) {
    w <- tch_ones(2, requires_grad = TRUE)
    expect_fails(make(w)$step(function() sum(w) + sum(as.numeric(w))), "gradient", "R values")
  }
})

test_that("a step on a used gradient is an error once new gradients have gone elsewhere", {
  for (compile in c(identity, tch_compile)) {
    model <- placed(nn_linear(2, 1))
    optimizer <- tch_sgd(model$parameters)
    step <- compile(function() {
      model$zero_grad()
      sum(model(tch_ones(1, 2)))$backward()
      optimizer$step()
    })
    for (i in 1:4) step()
    model <- model$clone()
    expect_fails(for (i in 1:2) step(), "gradient", "would use a gradient again")
  }
  # A gradient may serve two steps in a row, and may be filled in place from another tensor's.
  master <- tch_zeros(1, dtype = "float64", requires_grad = TRUE)
  copy <- tch_zeros(1, dtype = "float64", requires_grad = TRUE)
  master$grad <- f64(1)
  held <- master$grad
  optimizer <- tch_sgd(master, lr = 1)
  fill <- tch_compile(function() held$copy_(copy$grad))
  for (i in 1:2) optimizer$step()
  for (i in 1:4) {
    sum(copy)$backward()
    fill()
    optimizer$step()
  }
  expect_values(master, -2 - sum(1:4))
})
