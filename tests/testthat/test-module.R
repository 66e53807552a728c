scaler <- nn_module("scaler",
  initialize = function(size, start = 2) {
    self$inner <- nn_linear(size, size)
    self$gain <- nn_parameter(tch_full(size, start))
    self$calls <- nn_buffer(tch_zeros(1))
    self$register_buffer("table", tch_ones(2), persistent = FALSE)
    self$plain <- tch_ones(1)
  },
  forward = function(x, shift = 0) {
    if (self$training) self$calls$add_(1)
    self$inner(x) * self$gain + shift
  }
)

test_that("a module lists its parts in PyTorch's order, and is called as a function", {
  model <- placed(scaler(3))
  expect_named(formals(scaler), c("size", "start"))
  expect_s3_class(model, "scaler")
  expect_s3_class(model, "nn_module")
  expect_named(model$parameters, c("gain", "inner.weight", "inner.bias"))
  expect_named(model$buffers, c("calls", "table"))
  expect_named(model$state_dict(), c("gain", "calls", "inner.weight", "inner.bias"))
  expect_named(model$modules, c("", "inner"))
  expect_null(model$absent)
  expected <- 2 * (rowSums(as.array(model$inner$weight)) + as.array(model$inner$bias))
  expect_near(model(tch_ones(3), shift = 1), expected + 1, 1e-6)
  sum(model$forward(tch_ones(3)))$backward()
  expect_values(model$inner$bias$grad, rep(2, 3))
  model$zero_grad()
  expect_null(model$inner$bias$grad)
  expect_false(model$eval()$inner$training)
  expect_values(model$calls, 2)
  expect_length(lapply(2:3, scaler, start = 1)[[2]]$gain, 3)
})

test_that("a model for R torch runs with its prefixes changed", {
  net <- nn_module(
    "Net",
    initialize = function() {
      self$conv1 <- nn_conv2d(in_channels = 1, out_channels = 4, kernel_size = 3)
      self$dropout1 <- nn_dropout2d(0.25)
      self$rnn <- nn_lstm(input_size = 9, hidden_size = 5, batch_first = TRUE)
      self$heads <- nn_module_list(lapply(1:2, function(i) nn_linear(5, 5)))
      nn_init_constant_(self$heads[[1]]$bias, 0)
    },
    forward = function(x) {
      x <- x |> self$conv1() |> tch_relu() |> tch_max_pool2d(2) |> self$dropout1()
      x <- self$rnn(x$view(c(x$size(1), 4, -1)))[[1]]
      x <- x[, dim(x)[2], ]
      for (i in seq_along(self$heads)) x <- self$heads[[i]](x)
      tch_log_softmax(tch_dropout(x, training = self$training), dim = 2)
    }
  )
  output <- net()$to(device = test_device)(tch_randn(3, 1, 8, 8))
  expect_near(exp(output)$sum(2), rep(1, 3), 1e-6)
})

test_that("fields keep their roles when they are assigned", {
  model <- scaler(2)
  model$calls <- model$calls + 1
  model$inner$bias$requires_grad <- FALSE
  model$parameters[[1]]$requires_grad <- FALSE
  model$tied <- model$inner$weight
  is_trained <- vapply(model$parameters, requires_grad, NA)
  expect_identical(is_trained, c(gain = FALSE, tied = TRUE, inner.bias = FALSE))
  model$gain <- NULL
  expect_named(model$state_dict(), c("tied", "calls", "inner.weight", "inner.bias"))
  expect_fails(model$tied <- model$tied * 2, "argument", "nn_parameter")
  expect_fails(model$inner <- 1, "argument", "is a module")
  expect_fails(model$parameters <- 1, "argument", "cannot be assigned")
  expect_fails(model$inner$outer <- model, "argument", "part of itself")
  expect_fails(model$inner$outer <- list(list(model)), "argument", "part of itself")
  expect_fails(nn_module()()(1), "argument", "no `forward`")
})

test_that("modules inherit, and have private and active fields", {
  base <- nn_module("base",
    initialize = function(n) private$n <- n,
    forward = function(x) x + self$offset(),
    offset = function() private$twice(),
    private = list(n = 0, twice = function() 2 * private$n),
    active = list(n = function(value) if (missing(value)) private$n else private$n <- value)
  )
  child <- nn_module("child",
    inherit = base, initialize = function() super$initialize(3),
    offset = function() super$offset() + 1
  )
  model <- nn_module(inherit = child, forward = function(x) -super$forward(x))()
  other <- base(1)
  expect_identical(c(model(1), model$n), c(-8, 3))
  model$n <- 5
  expect_identical(c(model(1), other(1), model$clone()(1)), c(-12, 3, -12))
  expect_s3_class(model, "base")
  expect_null(model$twice)

  doubled <- nn_module("doubled",
    inherit = nn_linear, forward = function(x) 2 * super$forward(x),
    train = function(mode = TRUE) super$train(FALSE)
  )
  layer <- placed(doubled(2, 1, bias = FALSE))
  expect_near(layer(tch_ones(2)), 2 * sum(as.array(layer$weight)), 1e-6)
  expect_false(nn_sequential(layer)$train()[[1]]$training)
  expect_named(layer$parameters, "weight")
  expect_fails(nn_module(inherit = sum), "argument", "constructor")
})

test_that("containers count from 1, and their keys from 0", {
  model <- nn_sequential(nn_linear(1, 2), act = nn_relu(), nn_linear(2, 3))
  expect_named(model, c("0", "act", "2"))
  expect_identical(model[[3]]$out_features, 3)
  model[[3]] <- nn_linear(2, 4)
  model$insert(1, nn_identity())$append(nn_tanh())
  expect_named(model, c("0", "1", "act", "3", "4"))
  expect_identical(placed(model)(tch_ones(1))$shape, 4L)
  expect_named(model[-1]$parameters, c("0.weight", "0.bias", "2.weight", "2.bias"))
  expect_fails(model[[6]], "index", "5 modules")
  expect_fails(model[[0]], "index")
  expect_fails(model$append(sum), "argument", "must be a module")
  expect_fails(nn_sequential(a = nn_relu(), a = nn_relu()), "argument", "`a` is taken")
  layers <- nn_module_list(lapply(1:11, nn_linear, 1))
  layers$extend(nn_module_list(list(nn_linear(12, 1))))
  expect_identical(seq_along(layers), 1:12)
  expect_equal(unname(sapply(layers, function(layer) layer$in_features)), 1:12)
  expect_fails(layers(1), "argument", "cannot be called")
})

test_that("a state that does not fit is described in full, and changes nothing", {
  model <- placed(scaler(2))
  before <- values_of(model)
  state <- list(gain = c(7, 7), inner.weight = diag(3), extra = 1, more = 2)
  expect_fails(
    model$load_state_dict(state), "shape",
    "Missing: calls, inner.bias.*module: extra, more.*`inner.weight` has shape .3,3., not .2,2."
  )
  expect_fails(model$load_state_dict(state, strict = FALSE), "shape")
  expect_fails(model$load_state_dict(state[1]), "argument", "Missing")
  expect_fails(model$load_state_dict(list(gain = c(7, 7), calls = sum), FALSE), "dtype", "calls")
  expect_identical(values_of(model), before)
  gain <- model$gain
  expect_identical(model$load_state_dict(state[-2], strict = FALSE), list(
    missing_keys = c("calls", "inner.weight", "inner.bias"), unexpected_keys = c("extra", "more")
  ))
  expect_values(gain, c(7, 7), "float32")
  pair <- placed(nn_sequential(nn_linear(1, 1, FALSE), nn_linear(1, 1, FALSE)))
  before <- values_of(pair)
  pair$load_state_dict(stats::setNames(pair$state_dict(), rev(names(before))))
  expect_identical(unname(values_of(pair)), unname(rev(before)))
})

test_that("a state goes through a safetensors file", {
  skip_if_not_installed("jsonlite")
  model <- small_network()
  model(tch_randn(5, 4))
  file <- tch_write_safetensors(model$state_dict(), withr::local_tempfile())
  other <- small_network()
  other$load_state_dict(tch_read_safetensors(file))
  expect_identical(values_of(other), values_of(model))
})

test_that("`$to()` converts floats, and keeps ties, gradients and what is frozen", {
  model <- nn_sequential(nn_linear(2, 2), nn_batch_norm1d(2), nn_linear(2, 2))
  model[[3]]$weight <- model[[1]]$weight
  model[[3]]$bias$requires_grad_(FALSE)
  sum(model[[1]]$bias)$backward()
  model$to("float64")
  expect_setequal(vapply(model$state_dict(), dtype_of, ""), c("float64", "int64"))
  expect_length(model$parameters, 5)
  expect_values(model[[1]]$bias$grad, c(1, 1), "float64")
  expect_false(model[[3]]$bias$requires_grad)
  weight <- model[[1]]$weight
  expect_identical(model$double()$cpu()[[1]]$weight, weight)
  expect_fails(model$to("int32"), "dtype")
})

test_that("`$apply()`, `$clone()` and `$reset_parameters()` reach every module", {
  model <- nn_sequential(nn_linear(2, 2), nn_sequential(nn_linear(2, 2)))
  copy <- model$clone()
  model$apply(function(layer) if (inherits(layer, "nn_linear")) nn_init_zeros_(layer$bias))
  biases <- function(model) unlist(values_of(model)[c("0.bias", "1.0.bias")])
  expect_true(all(biases(model) == 0) && all(biases(copy) != 0))
  expect_true(all(biases(model$reset_parameters()) != 0))
})

test_that("a module prints its layers and sizes", {
  model <- nn_sequential(scaler(40), nn_conv2d(3, 4, c(3, 2), bias = FALSE), nn_softmax(2))$eval()
  model[[2]]$requires_grad_(FALSE)
  expect_identical(utils::capture.output(model), c(
    "<module of 1,752 parameters, 72 frozen, in eval mode>",
    "nn_sequential                                1,752",
    "  0: scaler                                  1,680",
    "    inner: nn_linear(40, 40)                 1,640",
    "    gain: parameter {40}                        40",
    "    calls: buffer {1}",
    "    table: unsaved buffer {2}",
    "  1: nn_conv2d(3, 4, c(3, 2), bias = FALSE)     72",
    "  2: nn_softmax(2)"
  ))
})

test_that("a compiled function follows every change to a module", {
  expect_as_plain(replays = 14, {
    model <- placed(nn_sequential(scaler(4), small_network()))
    x <- tch_randn(6, 4)
    run <- compile(function(x) with_no_grad(model(x)))
    changes <- expression(
      NULL, model$eval(), model$train(), model[[2]][[4]]$p <- 0.5, nn_init_ones_(model[[1]]$gain),
      model[[1]]$gain <- nn_parameter(tch_randn(4)), model[[2]][[3]] <- nn_tanh(),
      model$append(nn_relu()), model[[1]]$forward <- function(x) x
    )
    frame <- environment()
    c(lapply(changes, function(change) {
      eval(change, frame)
      times(4, run(x))
    }), values_of(model))
  })
})

test_that("a compiled module sees private fields and outer variables, and not `initialize`", {
  expect_as_plain(replays = 4, {
    outer <- 1
    model <- nn_module(
      initialize = function() private$n <- getOption("absent", 2),
      forward = function(x) x * self$n + outer,
      set = function(n) private$n <- n, active = list(n = function() private$n)
    )()
    run <- compile(model)
    x <- tch_ones(2)
    list(times(4, run(x)), model$set(3), times(4, run(x)), outer <- 5, times(4, run(x)))
  })
})

test_that("a compiled step trains recurrent and attention layers as the plain one does", {
  expect_as_plain(replays = 2, {
    lstm <- placed(nn_lstm(4, 4))
    encoder <- placed(nn_transformer_encoder_layer(4, 2, 8))
    optimizer <- tch_adam(list(lstm$parameters, encoder$parameters))
    step <- compile(function(x) {
      lstm$zero_grad()
      encoder$zero_grad()
      sum(encoder(lstm(x)[[1]], is_causal = TRUE)^3)$backward()
      optimizer$step()
    })
    times(6, step(tch_randn(3, 2, 4)))
    lapply(values_of(lstm), signif, 4)
  })
})

test_that("a saved module opens in a new process, and the package's layers bring no code", {
  skip_if(test_device != "cpu")
  model <- nn_sequential(nn_linear(2, 2), nn_gru(2, 1))
  expect_length(grepRaw("[^a]tch_|C_operate", serialize(model, NULL)), 0)
  file <- withr::local_tempfile()
  saveRDS(model, file)
  printed <- in_new_process(bquote(cat(as.double(readRDS(.(file))(diag(2))$output))))
  expect_near(model(diag(2))$output, cbind(scan(text = printed, quiet = TRUE)), 1e-6)
  environment(model)$.version <- 2L
  expect_fails(model(diag(2)), "file", "later version")
})

test_that("modules share no parameter by accident, and containers keep their methods", {
  expect_fails(nn_module("m", w = nn_parameter(1)), "argument", "share")
  expect_fails(nn_sequential(eval = nn_relu()), "argument", "taken")
  layers <- nn_sequential(nn_relu(), nn_relu())
  layers[[1]] <- NULL
  expect_identical(names(layers$append(nn_tanh())), c("0", "1"))
  assign(".version", 2L, environment(layers))
  expect_fails(layers$state_dict(), "file", "later version")
})

test_that("parts within plain lists are registered at any depth", {
  model <- nn_module(
    initialize = function() {
      self$w <- list(nn_parameter(1), "note", deep = list(nn_linear(1, 1), n = nn_buffer(5)))
      self$later <- list()
      self$later$drop <- nn_dropout()
    },
    forward = function(x) self$w$deep[[1]](x) * self$w[[1]]
  )()
  expect_named(model$state_dict(), c("w.0", "w.deep.n", "w.deep.0.weight", "w.deep.0.bias"))
  expect_false(model$eval()$later$drop$training)
  expect_output(print(model), "w.0: parameter.*w.deep.0: nn_linear")
  placed(model, "float64")
  expect_setequal(vapply(model$state_dict(), dtype_of, ""), "float64")
  expect_identical(model$w[[2]], "note")
  model$load_state_dict(list(w.0 = 2, w.deep.n = 0, w.deep.0.weight = cbind(3), w.deep.0.bias = 1))
  expect_values(model$clone()(f64(1)), 8)
  model$w$deep <- NULL
  expect_named(model$parameters, "w.0")
  model$w <- 1
  expect_length(model$parameters, 0)
  expect_fails(model$w <- list(a = nn_relu(), a = nn_relu()), "argument", "key `w.a`")
  expect_fails(nn_module(layers = list(nn_relu())), "argument", "share")
})

test_that("a field that requires grad and that nothing would train is refused", {
  values <- alist(
    nn_parameter(1) * 0.1, tch_ones(1, requires_grad = TRUE), nn_parameter(diag(2))$t(),
    list(a = list(c(nn_parameter(1), nn_parameter(2)))), nn_parameter(1)$double()
  )
  holder <- nn_module(initialize = function(value) self$w <- value)
  for (value in values) expect_fails(holder(eval(value)), "gradient", "is no parameter")
})

test_that("a state is a snapshot, which shares memory until training goes on", {
  model <- small_network()
  before <- values_of(model)
  state <- model$state_dict()
  fit_iris(model, tch_cross_entropy, epochs = 1)
  expect_identical(lapply(state, as.array), before)
  model$load_state_dict(state)
  state[[1]]$zero_()
  expect_identical(values_of(model), before)
  layer <- placed(nn_linear(500, 500))
  bytes <- live_bytes()
  state <- layer$state_dict()
  expect_lt(live_bytes() - bytes, 1e5)
})

test_that("attention gives zeros to a query that sees nothing, with its weights or without", {
  set.seed(1)
  attention <- placed(nn_multihead_attention(4, 2, batch_first = TRUE), "float64")
  x <- tch_randn(2, 3, 4, dtype = "float64", requires_grad = TRUE)
  heads <- array(FALSE, c(4, 3, 3))
  heads[2, , ] <- TRUE
  masks <- list(
    list(key_padding_mask = rbind(c(TRUE, TRUE, FALSE), FALSE), is_causal = TRUE),
    list(key_padding_mask = rbind(rep(-Inf, 3), 0)), list(attn_mask = heads)
  )
  for (mask in masks) {
    results <- lapply(c(TRUE, FALSE), function(need_weights) {
      result <- do.call(attention, c(list(x, x, x, need_weights = need_weights), mask))
      expect_false(anyNA(result$weights))
      lapply(list(result$output, tch_grad(sum(result$output^2), x)[[1]]), as.array)
    })
    expect_false(anyNA(results, recursive = TRUE))
    expect_equal(results[[1]], results[[2]])
  }
})
