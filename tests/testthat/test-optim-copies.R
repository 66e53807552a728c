two_layers <- function() placed(nn_sequential(nn_linear(2, 2), nn_linear(2, 2)))

take_steps <- function(get_model, optimizers, wrap = identity) {
  step <- wrap(function(model) {
    for (optimizer in optimizers) optimizer$zero_grad()
    sum(model(tch_ones(1, 2))^2)$backward()
    for (optimizer in optimizers) optimizer$step()
  })
  for (i in 1:6) step(get_model(i))
}

test_that("a step is an error if a copy of a part has taken its gradient", {
  copiers <- list(function(x) x$clone(), function(x) unserialize(serialize(x, NULL)))
  for (copy in copiers) {
    for (wrap in c(identity, tch_compile)) {
      model <- two_layers()
      get_model <- function(i) if (i < 5) model else nn_sequential(copy(model[[1]]), model[[2]])
      optimizer <- tch_adam(model$parameters)
      expect_fails(take_steps(get_model, list(optimizer), wrap), "gradient", "`0.weight`.*a copy")
    }
  }
  model <- two_layers()
  optimizer <- tch_sgd(list(model[[1]]$clone()$parameters, model[[2]]$parameters))
  expect_fails(take_steps(function(i) model, list(optimizer)), "gradient", "a copy")
})

test_that("parts that are frozen, unused, shared or trained elsewhere are no error", {
  setups <- alist(
    mixed[[1]]$requires_grad_(FALSE), model[[1]]$requires_grad_(FALSE),
    optimizers[[2]] <- tch_sgd(mixed[[1]]$parameters), mixed[[1]]$reset_parameters(),
    optimizers[[1]] <- tch_sgd(model[[2]]$parameters), mixed$append(model[[1]])
  )
  for (setup in setups) {
    model <- two_layers()
    mixed <- nn_sequential(model[[1]]$clone(), model[[2]])
    optimizers <- list(tch_sgd(model$parameters))
    eval(setup)
    before <- as.array(model[[2]]$bias)
    take_steps(function(i) mixed, optimizers)
    expect_true(all(as.array(model[[2]]$bias) != before))
  }
})
