test_that("layers give the same when they are compiled and under tch_vmap()", {
  set.seed(1)
  last <- function(module) function(x) module(x)[[1]]
  bag <- placed(nn_embedding_bag(5, 4, mode = "max", padding_idx = 1))
  lstm <- placed(on_packed(nn_lstm(4, 3, bidirectional = TRUE), c(2, 3)))
  transformer <- placed(nn_transformer(4, 2, 1, 1, 3, 0))
  normalised <- nn_utils_weight_norm$new()$apply(placed(nn_linear(4, 2)))
  activations <- placed(nn_sequential(
    nn_prelu(2), nn_celu(), nn_selu(), nn_mish(), nn_hardswish(), nn_rrelu(), nn_softshrink(0.01),
    nn_hardshrink(0.01), nn_threshold(-1, 0), nn_softsign(), nn_tanhshrink(), nn_hardtanh(),
    nn_hardsigmoid(), nn_relu6(), nn_softmin(1), nn_softmax2d(), nn_unflatten(3, c(2, 2)),
    nn_glu(), nn_contrib_sparsemax(1)
  ))$eval()
  labels <- tensor(rbind(1:2, 3L))
  sizes <- tensor(2:1)
  offsets <- tensor(c(0L, 5L, 5L))
  cases <- list(
    activations, last(lstm), last(placed(nn_rnn(4, 3))), last(placed(nn_lstm(4, 3, proj_size = 2))),
    function(x) transformer(x, x, tgt_is_causal = TRUE), normalised,
    function(x) bag(tch_flatten(tch_argsort(x, 3)), offsets) * sum(x),
    function(x) {
      losses <- tch_poisson_nll_loss(x, x^2, full = TRUE) + tch_triplet_margin_loss(x, x^2, -x)
      losses + tch_ctc_loss(tch_log_softmax(x, 3), labels, sizes + 1L, sizes)
    }
  )
  x <- lapply(1:4, function(i) tch_randn(3, 2, 4, requires_grad = TRUE))
  for (f in cases) {
    step <- function(x) tch_grad(sum(sin(f(x))), x)[[1]]
    expect_as_plain(lapply(x, compile(step)))
    expected <- as.array(tch_stack(lapply(x, step)))
    mapped <- tch_vmap(function(x) step(x$requires_grad_()))
    expect_near(mapped(tch_stack(x)$detach()), expected, 1e-4)
  }
  # The result of a compiled call can be differentiated too.
  compiled <- tch_compile(last(lstm))
  slopes <- function(f) lapply(x, function(x) as.array(tch_grad(sum(f(x)^2), x)[[1]]))
  expect_equal(slopes(compiled), slopes(last(lstm)), tolerance = 1e-6)
})

test_that("a normalised weight is trained by its length and direction, saved, and put back", {
  set.seed(2)
  layer <- placed(nn_linear(3, 2), "float64")
  weight <- as.array(layer$weight)
  stale <- tch_sgd(layer$parameters, 0.1)
  norm <- nn_utils_weight_norm$new("weight", 1)
  norm$apply(layer)
  expect_named(layer$parameters, c("bias", "weight_g", "weight_v"))
  expect_near(layer$weight_g, cbind(sqrt(rowSums(weight^2))))
  sum(layer(f64(1:3)))$backward()
  expect_near(layer$weight_g$grad, weight %*% 1:3 / sqrt(rowSums(weight^2)))
  expect_error(stale$step(), class = "ctensor_error")
  copy <- unserialize(serialize(layer, NULL))
  with_no_grad(copy$weight_g$mul_(2))
  expect_near(norm$compute_weight(copy), 2 * weight)
  expect_fails(copy$weight <- 1, "argument", "normalised")
  expect_near(norm$remove(copy)$weight, 2 * weight)
  expect_named(copy$parameters, c("bias", "weight"))
  expect_fails(norm$remove(copy), "argument", "not normalised")
  norm$apply(copy, dim = 2)
  expect_near(norm$compute_weight(copy), 2 * weight)
})

test_that("gradients are clipped, and recorded again by with_enable_grad()", {
  x <- nn_parameter(tensor(c(3, -4)))
  with_no_grad(with_enable_grad(sum(x^2))$backward())
  expect_values(nn_utils_clip_grad_norm_(list(x), 100), 10)
  nn_utils_clip_grad_value_(x, 7)
  expect_values(x$grad, c(6, -7))
})

test_that("Dirac's weights pass channels on, and sparse ones have their zeros", {
  set.seed(3)
  x <- tch_randn(1, 4, 5)
  passed <- tch_conv1d(x, nn_init_dirac_(tch_empty(6, 2, 3), 2), padding = 1, groups = 2)
  expect_values(passed[, c(1, 2, 4, 5), ], as.array(x[1, , ]))
  expect_values(sum(passed[, c(3, 6), ]^2), 0)
  expect_identical(colSums(as.array(nn_init_sparse_(tch_empty(10, 4), 0.25)) == 0), rep(3, 4))
})

test_that("a dictionary holds modules by name", {
  dict <- nn_module_dict(list(b = nn_linear(1, 2), `7` = nn_relu()))
  dict$update(list(a = nn_tanh(), b = nn_linear(1, 3)))
  expect_identical(dict$keys(), c("b", "7", "a"))
  expect_s3_class(dict$pop("7"), "nn_relu")
  copy <- unserialize(serialize(dict, NULL))
  expect_named(copy$state_dict(prefix = "x."), c("x.b.weight", "x.b.bias"))
  expect_identical(list(length(copy), names(copy["a"]), copy[["b"]]$out_features), list(2L, "a", 3))
  expect_fails(dict$update(list(c = nn_relu(), d = 1)), "argument", "Element 2")
  expect_fails(nn_module_dict(list(nn_relu())), "argument", "name")
  expect_fails(dict$append(nn_relu()), "argument", "by position")
  expect_fails(dict(1), "argument", "cannot be called")
  expect_identical(c(length(dict), length(dict$clear())), c(2L, 0L))
})

test_that("modules take R torch's arguments", {
  make <- nn_module("scaled", nn_linear,
    initialize = function() {
      super$initialize(2, 1)
      self$inner <- nn_batch_norm1d(1)
    },
    get_offset = function() offset, parent_env = list2env(list(offset = 4)),
    private = list(finalize_deep_clone = function() self$is_copy <- TRUE)
  )
  model <- make()
  expect_identical(model$get_offset(), 4)
  expect_true(nn_sequential(model)$clone(deep = TRUE)[[1]]$is_copy)
  expect_null(model$is_copy)
  expect_named(model$named_parameters(recursive = FALSE), c("weight", "bias"))
  expect_true(is_nn_module(model) && is_nn_buffer(model$inner$running_mean))
  expect_identical(c(is_nn_parameter(model$bias), is_nn_parameter(model$bias + 0)), c(TRUE, FALSE))
  nn_init_constant_(model$inner$weight, 2)
  model$inner(cbind(1:3 + 0))
  model$inner$reset_running_stats()
  expect_values(c(model$inner$running_mean, model$inner$weight$detach()), c(0, 2))
  sum(model$bias)$backward()
  model$zero_grad(set_to_none = FALSE)
  expect_values(model$bias$grad, 0)
  expect_identical(model$to(other = f64(1))$bias$dtype, "float64")
})

test_that("transformers have separate layers, and bags check their offsets", {
  model <- placed(nn_transformer(4, 2, 2, 1, 3, activation = nn_prelu()))$eval()
  expect_length(grep("activation.weight", names(model$parameters)), 3)
  x <- tch_randn(3, 4)
  mask <- model$generate_square_subsequent_mask(3, test_device)
  expect_near(model(x, x, tgt_mask = mask), as.array(model(x, x, tgt_is_causal = TRUE)), 1e-5)
  expect_output(print(model$encoder), "nn_transformer_encoder(2)", fixed = TRUE)
  bag <- placed(nn_embedding_bag(3, 2))
  for (offsets in list(1:2, c(0, 2, 1), c(0, 4), c(0, 1.5), numeric())) {
    expect_error(bag(1:3, offsets), "`offsets`", class = "ctensor_error")
  }
  expect_fails(bag(1:3), "shape", "vector with `offsets`")
})
