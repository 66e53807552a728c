# tools/record_modules.py has recorded PyTorch's side of each row of fixtures/module-cases.tsv.
recorded_modules <- readRDS(test_path("pytorch", "modules.rds"))

from_record <- function(x) {
  if (!is.list(x)) return(x)
  if (is.null(x[["dtype"]])) return(lapply(x, from_record))
  values <- if (length(x$shape) > 1) array(x$values, x$shape) else x$values
  tch_reshape(tensor(values, x$dtype), x$shape)
}

leaves_of <- function(x) {
  if (is.list(x)) do.call(c, lapply(unname(x), leaves_of)) else if (!is.null(x)) list(x)
}

test_that("every layer has PyTorch's keys, results, gradients and changes of state", {
  cases <- utils::read.delim(test_path("fixtures", "module-cases.tsv"), quote = "")$r
  expect_identical(names(recorded_modules), cases)
  for (code in cases) {
    expected <- recorded_modules[[code]]
    difference <- tryCatch(error = conditionMessage, {
      module <- unserialize(serialize(placed(eval(str2lang(code)), "float64"), NULL))
      module$load_state_dict(from_record(expected$before))
      inputs <- from_record(expected$inputs)
      tracked <- if (is_float(inputs[[1]])) list(inputs[[1]]$requires_grad_())
      outputs <- leaves_of(do.call(module, inputs))
      total <- Reduce(`+`, lapply(outputs, function(y) sum(sin(y))))
      found <- list(
        outputs = outputs, gradients = unname(tch_grad(total, c(tracked, module$parameters))),
        after = c(list(), if (length(expected$after) > 0) module$state_dict())
      )
      pytorch_difference(found, expected[names(found)], TRUE)
    })
    expect(is.null(difference), paste(code, names(difference)[1], difference[1]))
  }
  untested <- setdiff(names(layer_forwards), all.names(parse(text = cases)))
  # test-activation.R has the last two, since PyTorch rounds one's slope and lacks the other.
  expect_setequal(untested, c(
    "nn_module_list", "nn_module_dict", "quantized_weight", "nn_hardsigmoid", "nn_contrib_sparsemax"
  ))
})

test_that("the stored sample of each layer gives what PyTorch gave", {
  samples <- readRDS(test_path("fixtures", "modules-1.rds"))
  for (sample in samples) {
    outputs <- leaves_of(do.call(placed(sample$module), from_record(sample$inputs)))
    expect_null(pytorch_difference(outputs, sample$outputs, TRUE), label = class(sample$module)[2])
  }
})

test_that("every layer starts from values with PyTorch's means and deviations", {
  set.seed(1)
  for (code in grep("loss", names(recorded_modules), invert = TRUE, value = TRUE)) {
    expected <- recorded_modules[[code]]$start
    if (length(expected) == 0) next
    states <- lapply(1:30, function(i) eval(str2lang(code))$state_dict())
    errors <- vapply(names(expected), function(key) {
      values <- unlist(lapply(states, function(state) as.double(state[[key]])))
      theirs <- expected[[key]]$values
      # The standard errors of the differences, since PyTorch's figures come from 500 layers.
      error <- max(theirs[2], 1e-9) * sqrt((1 + 30 / 500) / length(values) / 1:2)
      max(abs(c(mean(values), sd(values)) - theirs) / error)
    }, 0)
    expect_lt(max(errors), 4.5, label = paste(code, names(which.max(errors))))
  }
})

test_that("the initialisers have their distributions", {
  set.seed(2)
  x <- nn_parameter(tch_empty(50, 200, 2))
  drawn <- function(f, ...) as.double(f(x, ...))
  spread <- function(f, ...) sd(drawn(f, ...))
  near <- function(found, expected) expect_equal(found, expected, tolerance = 0.02)
  near(range(drawn(nn_init_uniform_, 2, 5)), c(2, 5))
  near(mean(drawn(nn_init_normal_, 3, 0.1)), 3)
  near(spread(nn_init_xavier_normal_, 30), 30 * sqrt(2 / 500))
  near(max(drawn(nn_init_xavier_uniform_)), sqrt(6 / 500))
  near(spread(nn_init_kaiming_normal_, mode = "fan_out", nonlinearity = "tanh"), 5 / 3 / 10)
  near(max(drawn(nn_init_kaiming_uniform_, sqrt(5))), 1 / 20)
  near(spread(nn_init_trunc_normal_), sqrt(1 - 4 * dnorm(2) / (2 * pnorm(2) - 1)))
  near(mean(drawn(nn_init_trunc_normal_, 1, 2, 21, Inf)) - 21, 2 * (dnorm(10) / pnorm(-10) - 10))
  expect_identical(unique(drawn(nn_init_constant_, 3)), 3)
  expect_true(x$is_leaf && x$requires_grad)
  expect_values(nn_init_eye_(tch_empty(2, 3)), diag(1, 2, 3))
  wide <- as.array(nn_init_orthogonal_(tch_empty(3, 2, 4), 2)$flatten(2))
  expect_equal(base::tcrossprod(wide), diag(4, 3), tolerance = 1e-5)
  expect_near(crossprod(nn_init_orthogonal_(tch_empty(5, 2))), diag(2), 1e-5)
  expect_fails(nn_init_xavier_normal_(tch_ones(3)), "shape", "two dimensions")
  expect_fails(nn_init_normal_(tensor(1:3)), "dtype")
})

test_that("dropout is on only in training, and the 2d form drops whole channels", {
  set.seed(3)
  dropped <- as.array(nn_dropout2d(0.25)(tch_ones(40, 50, 2, 2)))
  expect_identical(dropped[, , 1, 1], dropped[, , 2, 2])
  expect_equal(c(mean(dropped == 0), mean(dropped)), c(0.25, 1), tolerance = 0.05)
  x <- tch_randn(3, 2, 4)
  layers <- c(nn_dropout(), nn_gru(4, 4, 2, dropout = 0.5), nn_transformer_encoder_layer(4, 2, 8))
  for (layer in layers) {
    run <- function() as.array(as_list(placed(layer)(x))[[1]])
    expect_false(identical(run(), run()))
    layer$eval()
    expect_identical(run(), run())
  }
})

test_that("causal attention needs no mask, and joins any other", {
  set.seed(4)
  attend <- placed(nn_multihead_attention(4, 2), "float64")
  x <- f64(random_array(c(3, 2, 4)))
  for (padding in list(NULL, rbind(c(FALSE, TRUE, FALSE), FALSE))) {
    expected <- as.array(attend(x, x + 0, x + 0, padding, attn_mask = upper.tri(diag(3)))[[1]])
    expect_near(attend(x, x, x, padding, is_causal = TRUE)$output, expected)
    expect_near(attend(x, x, x, padding, FALSE, is_causal = TRUE)$output, expected)
  }
})

test_that("recurrent networks have second derivatives, and keep half floats", {
  set.seed(5)
  given <- function(n) lapply(lapply(list(c(3, 2, 2), c(n, 2), c(n, 1)), random_array), f64)
  run <- function(f) function(x, ...) f(x, NULL, list(...), FALSE)$output
  expect_true(do.call(tch_gradcheck, c(run(tch_lstm), given(4), order = 2)))
  expect_true(do.call(tch_gradcheck, c(run(tch_gru), given(3), order = 2)))
  expect_identical(do.call(run(tch_gru), lapply(given(3), tensor, "float16"))$dtype, "float16")
})

test_that("layers say what is wrong with their arguments and inputs", {
  expect_fails(nn_linear(2.5, 3), "argument", "`in_features`")
  expect_fails(nn_conv2d(3, 4, 3, groups = 2), "argument", "`in_channels` must be a multiple")
  expect_fails(nn_conv2d(3, 4, 1:3), "argument", "`kernel_size`")
  expect_fails(nn_conv2d(3, 4, 3, 2, "same"), "argument", "`stride` of 1")
  expect_fails(nn_dropout(2), "argument", "from 0 to 1")
  expect_fails(nn_embedding(3, 2, padding_idx = 0), "argument", "from 1 to 3")
  expect_fails(nn_embedding(3, 2, sparse = TRUE), "unsupported", "`sparse`")
  expect_values(nn_embedding(2, 2, .weight = diag(2))$weight, diag(2))
  expect_fails(nn_batch_norm2d(3)(tch_ones(2, 3)), "shape", "4 dimensions")
  lstm <- placed(nn_lstm(3, 2))
  expect_fails(lstm(tch_ones(4, 2, 5)), "shape", "3 features, not 5")
  expect_fails(lstm(tch_ones(4, 2, 3), tch_ones(1, 2, 2)), "argument", "`hx` must be a list")
  expect_fails(lstm(tch_ones(4, 2, 3), rep(list(tch_ones(1, 1, 2)), 2)), "shape", "\\{1,2,2\\}")
  attend <- placed(nn_multihead_attention(4, 2))
  x <- tch_ones(3, 2, 4)
  expect_fails(attend(x, tch_ones(3, 1, 4), tch_ones(3, 1, 4)), "shape", "one batch size")
  expect_fails(attend(x, x, x, matrix(FALSE, 3, 2)), "shape", "`key_padding_mask`.*\\{2,3\\}")
  expect_fails(attend(x, x, x, matrix(0L, 2, 3)), "dtype", "logical or floats")
})
