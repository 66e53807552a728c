test_that("hooks see and replace arguments and outputs, in order, until they are removed", {
  layer <- nn_identity()
  seen <- NULL
  watching <- layer$register_forward_hook(function(module, args, output) seen <<- output + 100)
  adding <- layer$register_forward_hook(function(module, args, output) output + args$input)
  layer$register_forward_hook(function(module, args, output) output <- output * 2, prepend = TRUE)
  before <- layer$register_forward_pre_hook(function(module, args) list(input = args[[1]] + 1))
  expect_identical(c(layer(1), seen, layer$forward(1)), c(6, 104, 1))
  adding$remove()
  layer$register_forward_hook(function(module, args, output) -output)
  adding$remove()
  before$remove()
  expect_identical(nn_sequential(layer)(1), -2)
  layer$clone()(5)
  expect_identical(seen, 110)
  expect_fails(layer$register_forward_hook(1), "argument", "`hook`")
})

test_that("a module is saved with its hooks, and has a later version only while it has any", {
  hook <- local(function(module, args, output) output * 3, baseenv())
  layer <- nn_identity()
  handle <- layer$register_forward_hook(hook)
  copy <- unserialize(serialize(layer, NULL))
  handle$remove()
  expect_identical(c(copy(1), layer(1), copy$.version, layer$.version), c(3, 1, 3, 1))
})

test_that("compiled functions replay pure hooks, notice changes, and lose no side effect", {
  x <- tch_ones(2)
  expect_as_plain(replays = 3, {
    layer <- nn_sequential(nn_tanh())
    f <- compile(function(x) layer(x))
    factor <- 2
    results <- times(3, f(x))
    handle <- layer[[1]]$register_forward_hook(function(module, args, output) output * factor)
    results <- c(results, times(3, f(x)))
    factor <- 3
    results <- c(results, times(3, f(x)))
    handle$remove()
    c(results, times(3, f(x)))
  })
  layer <- nn_tanh()
  kept <- new.env()
  layer$register_forward_hook(function(module, args, output) kept$last <- output)
  f <- tch_compile(function(x) layer(x))
  for (i in 1:6) {
    suppressMessages(f(x * i))
    expect_values(kept$last, as.array(tanh(x * i)))
  }
})

test_that("nn_fit() runs the hooks at each step", {
  set.seed(1)
  model <- placed(nn_sequential(nn_linear(4, 3), nn_linear(3, 3)))
  first <- values_of(model[[1]])
  rows <- 0
  model[[1]]$register_forward_hook(function(module, args, output) {
    if (module$training) rows <<- rows + nrow(output)
    output * 0
  })
  suppressMessages(fit_iris(model, loss = tch_cross_entropy, epochs = 2, batch_size = 25))
  expect_identical(rows, 300)
  expect_identical(values_of(model[[1]]), first)
})
