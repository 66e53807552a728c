linear_of <- function(weight, bias = NULL) {
  layer <- nn_linear(ncol(weight), nrow(weight), !is.null(bias))
  layer$load_state_dict(c(list(weight = weight), if (!is.null(bias)) list(bias = bias)))
  layer
}

# The matrix in a quantised weight's bytes, read as docs/stored-format.md describes them.
decoded <- function(weight) {
  bytes <- as.array(weight$packed)
  at <- expand.grid(i = seq_len(weight$shape[1]) - 1, j = seq_len(weight$shape[2]) - 1)
  byte <- function(place) as.integer(bytes[cbind(at$i %/% 16, place) + 1])
  block <- at$j %/% 32
  half <- byte(32 * block + 2 * (at$i %% 16)) + 256 * byte(32 * block + 2 * (at$i %% 16) + 1)
  scale <- (-1)^(half %/% 2^15) * (1 + half %% 128 / 128) * 2^(half %/% 128 %% 256 - 127)
  bits <- weight$bits
  group <- at$j %% 32 %/% 4
  first <- 64 * (ceiling(weight$shape[2] / 64) + bits * block + group %% bits)
  code <- byte(first + 4 * (at$i %% 16) + at$j %% 4) %/% 16^(group %/% bits) %% 2^bits
  matrix(scale * (code - 2^(bits - 1)), weight$shape[1])
}

# For each element, the largest magnitude in its block.
block_tops <- function(x) {
  matrix(stats::ave(abs(c(x)), c(row(x)), (c(col(x)) - 1) %/% 32, FUN = max), nrow(x))
}

language_model <- nn_module("language_model",
  initialize = function() {
    self$embed <- nn_embedding(50, 40)
    self$blocks <- list(nn_transformer_encoder_layer(40, 2, 70, batch_first = TRUE))
    self$head <- nn_linear(40, 50)
    self$head$weight <- self$embed$weight
  },
  forward = function(ids) self$head(self$blocks[[1]](self$embed(ids), is_causal = TRUE))
)

relative_error <- function(x, y) sqrt(sum((as.double(x) - as.double(y))^2) / sum(as.double(y)^2))

test_that("products of any size are those of the dequantised weights", {
  set.seed(1)
  for (round in seq_len(30 * test_effort)) {
    bits <- c(8, 4)[round %% 2 + 1]
    n <- sample(c(1, 15:17, 32, 33, 48, 70), 1)
    k <- sample(c(1, 3, 31:33, 64, 100), 1)
    m <- sample(c(1:8, 13, 101), 1)
    w <- random_array(c(n, k)) * 10^runif(n, -12, 12)
    bias <- if (round %% 3 == 0) rnorm(n)
    layer <- nn_quantize(linear_of(w, bias), bits)
    rounded <- decoded(layer$weight)
    expect_values(layer$weight(), rounded)
    expect_true(all(abs(rounded - w) <= block_tops(w) * c(0.009, 0.21)[(bits == 4) + 1]))
    # Whole numbers whose blocks reach 127 lose nothing in 8 bits.
    exact <- matrix(sample(-127:127, m * k, TRUE), m)
    exact[, seq(1, k, 32)] <- -127
    for (x in list(exact / 64, random_array(c(m, k)))) {
      offset <- rep(bias %||% numeric(n), each = m)
      slack <- if (identical(x, exact / 64)) 1e-6 else 1 / 253
      bound <- slack * tcrossprod(block_tops(x), abs(rounded)) + 1e-6 * abs(offset)
      gaps <- as.array(layer(random_layout(x, "float32"))) - tcrossprod(x, rounded) - offset
      expect_true(all(abs(gaps) <= bound))
    }
  }
})

test_that("the largest codes do not saturate, and extreme sizes keep their precision", {
  for (bits in c(8, 4)) {
    for (size in c(1, -1, 1e-30, 1e30)) {
      layer <- nn_quantize(linear_of(matrix(size * c(1, -1), 2, 64)), bits)
      for (x in c(1, -1) / size) {
        expect_near(layer(rep(x, 64)), 64 * x * size * c(1, -1), 0.005)
      }
    }
    expect_values(nn_quantize(linear_of(matrix(0, 2, 5)), bits)(1:5), c(0, 0))
  }
})

test_that("a row's result depends on neither the other rows nor the threads", {
  set.seed(2)
  for (bits in c(8, 4)) {
    layer <- nn_quantize(nn_linear(300, 200), bits)
    x <- tch_randn(205, 300)
    results <- lapply(1:3, function(threads) {
      local_threads(threads)
      layer(x)
    })
    for (result in results[-1]) expect_same_bits(result, results[[1]])
    expect_same_bits(layer(x[100, ]), results[[1]][100, ])
  }
})

test_that("shapes and dtypes are those of the original layer", {
  layer <- nn_linear(5, 3)
  small <- nn_quantize(layer)
  for (x in list(tch_ones(5), tch_ones(0, 5), tch_ones(2, 4, 5)$double(), matrix(1, 2, 5))) {
    expect_identical(small(x)$shape, layer(x)$shape)
    expect_identical(small(x)$dtype, layer(x)$dtype)
  }
  expect_same_bits(small(tch_to_sparse(tch_eye(5))), small(tch_eye(5)))
  expect_fails(small(tch_ones(2, 6)), "shape", "\\{3,5\\} and \\{2,6\\}")
  expect_fails(small(tch_ones(5, dtype = "complex64")), "dtype")
  table <- nn_quantize(nn_embedding(5, 3)$to("bfloat16"))
  expect_identical(table(1:2)$dtype, "bfloat16")
  expect_identical(table$double()(1:2)$dtype, "float64")
})

test_that("what is not finite gives no finite result", {
  for (bits in c(8, 4)) {
    layer <- nn_quantize(linear_of(matrix(0:1, 20, 40)), bits)
    for (value in c(NA, NaN, Inf, -Inf, 1e300)) {
      x <- replace(matrix(1, 7, 40), cbind(3, 37), value)
      expect_identical(is.na(as.array(layer(f64(x)))), row(matrix(0, 7, 20)) == 3)
      model <- nn_sequential(linear_of(x))
      expect_fails(nn_quantize(model, bits), "argument", "`0.weight` has values that are not fin")
    }
  }
})

test_that("an embedding gives rows of the dequantised table", {
  set.seed(3)
  for (bits in c(8, 4)) {
    table <- nn_quantize(nn_embedding(21, 45, padding_idx = 2), bits)
    rows <- as.array(table$weight())
    ids <- matrix(c(21L, 2L, 17L, 1L), 2)
    expect_values(table(ids), array(rows[ids, ], c(2, 2, 45)))
    expect_identical(rows[2, ] == 0, rep(TRUE, 45))
    for (id in c(0, 22)) expect_fails(table(id), "index")
    expect_fails(table(NULL), "argument")
    table$max_norm <- 1
    expect_near(table(3:4), rows[3:4, ] / sqrt(rowSums(rows[3:4, ]^2)), 1e-6)
  }
})

test_that("a model keeps its ties and its results, and the original is left alone", {
  set.seed(4)
  model <- language_model()
  before <- lapply(model$state_dict(), as.array)
  ids <- tensor(matrix(sample(50, 12), 2))
  small <- nn_quantize(model)
  expect_identical(lapply(model$state_dict(), as.array), before)
  expect_true(model$training && all(vapply(model$parameters, requires_grad, NA)))
  expect_identical(small$head$weight, small$embed$weight)
  expect_true(all(vapply(small$parameters, ndim_of, 0) == 1))
  expect_output(print(small), "in eval mode")
  expect_output(print(small), "14,000 weights in 8 bits")
  expected <- with_no_grad(model$eval()(ids))
  expect_lt(relative_error(small(ids), expected), 0.015)
  expect_lt(relative_error(nn_quantize(model, 4)(ids), expected), 0.15)
  expect_same_bits(nn_quantize(small)(ids), small(ids))
  expect_fails(nn_quantize(small, 4), "argument", "Quantise the original")
  expect_fails(nn_quantize(model, 2), "argument", "8 or 4")
  expect_fails(nn_quantize(nn_relu()), "argument", "no linear layer")
})

test_that("attention across sequences, and a user's own layers, keep their results", {
  set.seed(5)
  for (width in c(8, 5)) {
    attention <- nn_multihead_attention(8, 2, kdim = width, vdim = width)
    inputs <- list(tch_randn(3, 8), tch_randn(4, width), tch_randn(4, width))
    outputs <- lapply(list(nn_quantize(attention), attention), function(module) {
      with_no_grad(do.call(module, inputs)$output)
    })
    expect_lt(relative_error(outputs[[1]], outputs[[2]]), 0.02)
  }
  masked <- nn_module(inherit = nn_linear, forward = function(x) x %*% t(abs(self$weight)))
  doubled <- nn_module(inherit = nn_linear, forward = function(x) 2 * super$forward(x))
  model <- nn_sequential(masked(4, 4), doubled(4, 4))
  small <- nn_quantize(model)
  expect_identical(unname(vapply(small$children, \(x) is_tensor(x$weight), NA)), c(TRUE, FALSE))
  expect_lt(relative_error(small(tch_eye(4)), with_no_grad(model(tch_eye(4)))), 0.02)
  expect_fails(tch_mm(tch_eye(4), small[[2]]$weight), "dtype", "Call it")
})

test_that("compiled and mapped calls give what plain ones do", {
  set.seed(6)
  for (bits in c(8, 4)) {
    small <- nn_quantize(language_model(), bits)
    compiled <- tch_compile(small, strict = TRUE)
    for (round in 1:4) {
      ids <- tensor(matrix(sample(50, 12), 3))
      expect_near(compiled(ids), as.array(small(ids)), 1e-5)
    }
    expect_fails(compiled(ids + 49L), "index")
    small$load_state_dict(nn_quantize(language_model(), bits)$state_dict())
    expect_near(compiled(ids), as.array(small(ids)), 1e-5)
    small$head$weight <- nn_quantize(nn_linear(40, 50), 12 - bits)$weight
    expect_near(compiled(ids), as.array(small(ids)), 1e-5)
    expect_fails(small$head$weight$note <- 1, "argument", "cannot be assigned")
    both <- function(ids) small$head(small$embed(ids))
    expect_same_bits(tch_vmap(both)(ids), both(ids))
    tiny <- nn_quantize(nn_linear(2, 1), bits)
    compiled <- tch_compile(function(x) sum(tiny(x * 2)) + 1, strict = TRUE)
    for (x in 1:4) expect_near(compiled(tensor(c(x, 1))), as.array(tiny(c(x, 1) * 2)) + 1, 1e-6)
  }
})

test_that("it cannot be trained, but passes gradients to its input", {
  set.seed(7)
  small <- nn_quantize(nn_linear(40, 3))
  x <- tch_randn(6, 40)
  refusals <- alist(
    nn_fit(small, x, tch_randn(6, 3), tch_mse_loss), small$weight$grad, small$requires_grad_(),
    small$weight$requires_grad_(), small$weight$requires_grad <- TRUE, small$reset_parameters()
  )
  for (code in refusals) expect_fails(eval(code), "gradient", "Quantised weights have no gradient")
  expect_fails(sum(small(x))$backward(), "gradient")
  sum(small(x$requires_grad_()))$backward()
  expect_near(x$grad, matrix(colSums(decoded(small$weight)), 6, 40, TRUE), 1e-6)
  model <- nn_sequential(small, nn_linear(3, 1))
  fit <- nn_fit(model, x$detach(), tch_randn(6, 1), tch_mse_loss, epochs = 5, verbose = FALSE)
  expect_lt(fit$history$loss[5], fit$history$loss[1])
})

test_that("it is saved whole, and a state dict must be of the same sizes and bits", {
  set.seed(8)
  small <- nn_quantize(language_model(), 4)
  ids <- tensor(1:5)
  copy <- unserialize(serialize(small, NULL))
  expect_same_bits(copy(ids), small(ids))
  expect_identical(copy$head$weight, copy$embed$weight)
  file <- withr::local_tempfile()
  tch_write_safetensors(small$state_dict(), file)
  other <- nn_quantize(language_model(), 4)
  other$load_state_dict(tch_read_safetensors(file, mmap = TRUE))
  expect_same_bits(other(ids), small(ids))
  layer <- nn_quantize(nn_linear(30, 3))
  for (wrong in list(nn_quantize(nn_linear(31, 3)), nn_quantize(nn_linear(30, 3), 4))) {
    expect_fails(layer$load_state_dict(wrong$state_dict()), "shape", "does not fit")
  }
  expect_fails(layer$load_state_dict(nn_linear(30, 3)$state_dict()), "argument", "weight.packed")
})

test_that("stored modules of version 2 run", {
  for (stored in readRDS(test_path("fixtures", "modules-2.rds"))) {
    expect_near(stored$module(stored$input), stored$output, 1e-5)
    expect_values(stored$module[[1]]$weight(), decoded(stored$module[[1]]$weight))
  }
})

test_that("a damaged weight is refused, and any bytes are safe", {
  set.seed(9)
  layer <- nn_quantize(nn_linear(40, 20))
  damage <- list(
    .version = 1L, .version = 3L, bits = 4, bits = 0, bits = 2^40, header = tch_zeros(20, 0),
    header = tch_zeros(33, 40, 0), header = tch_zeros(2^40, 40, 0), header = tch_zeros(0, 40, 0),
    packed = layer$weight$packed[, -1], packed = layer$weight$packed$float(), packed = 1
  )
  for (k in seq_along(damage)) {
    copy <- layer$clone()
    assign(names(damage)[k], damage[[k]], environment(copy$weight))
    copy <- unserialize(serialize(copy, NULL))
    expect_fails(copy(tch_ones(40)), "file", "damaged")
    expect_fails(tch_embedding(1, copy$weight), "file", "damaged")
  }
  layer$weight$packed$copy_(tensor(array(sample(0:255, 2176, TRUE), c(2, 1088))))
  expect_identical(layer(tch_ones(7, 40))$shape, c(7L, 20L))
})
