# Whole features on a GPU, against the CPU. `make test-cuda` runs these through a stand-in.

skip_if_not(tch_cuda_is_available())

# `code` gives tensors or R values. In it, `device` is a device, and put() takes values to that.
expect_same_on_gpu <- function(code, tolerance = 1e-5) {
  code <- substitute(code)
  parent <- parent.frame()
  results <- lapply(c("cpu", "cuda:0"), function(device) {
    put <- function(x, ...) tensor(x, ..., device = device)
    found <- withr::with_seed(1, eval(code, list(device = device, put = put), parent))
    lapply(unlist(list(found)), function(x) {
      if (!tch_is_tensor(x)) return(x)
      expect_identical(x$device, device)
      as.array(x)
    })
  })
  expect_equal(results[[2]], results[[1]], tolerance = tolerance)
}

waves <- function(...) array(sin(seq_len(prod(...))), c(...))
with_gradients <- function(y, module) c(list(y), tch_grad(sum(y * y), module$parameters))

test_that("tch_vmap() and tch_jvp() work on a GPU", {
  expect_same_on_gpu({
    model <- nn_linear(3, 2)$to(device = device)
    loss <- function(x, y) tch_cross_entropy(model(x), y)
    gradients <- tch_vmap(function(x, y) tch_grad(loss(x, y), model$parameters))
    list(
      gradients(put(waves(4, 1, 3)), put(cbind(c(1L, 2L, 2L, 1L)))),
      tch_vmap(function(x) tch_avg_pool1d(x, 2))(put(waves(3, 2, 6))),
      tch_jvp(function(x) tch_softmax(x, 1), put(1:3 / 2), put(c(1, 0, 1)))
    )
  })
})

test_that("likelihoods and samples take data on a GPU", {
  expect_same_on_gpu({
    y <- put(c(1, 2, 4, 3), "float64")
    nll <- function(p) sum((y - p$to(device))^2) / 2
    fit <- tch_mle(nll, 0)
    posterior <- suppressWarnings(
      tch_sample(nll, 0, chains = 2, warmup = 10, draws = 5, verbose = FALSE)
    )
    c(coef(fit), vcov(fit), as.array(posterior))
  })
})

test_that("a solver refuses a function that uses a GPU, and says what to do", {
  solvers <- list(
    function(a) uniroot(function(x) x^2 - a, c(0, 3), tol = 1e-10)$root,
    function(a) integrate(function(x) exp(-a * x), 0, 1)$value
  )
  for (solver in solvers) {
    a <- tensor(2, "float64", device = "cuda", requires_grad = TRUE)
    expect_error(tch_lift(solver)(a), "Solvers run on the CPU", class = "ctensor_error")
    slope <- as_list(tch_grad(tch_lift(solver)(a$cpu()), a))[[1]]
    expect_near(slope, (solver(2.001) - solver(1.999)) / 0.002, 1e-5)
  }
})

test_that("a quantised module embeds, multiplies and passes gradients on a GPU", {
  for (bits in c(8, 4)) {
    expect_same_on_gpu({
      model <- nn_sequential(nn_embedding(20, 40), nn_linear(40, 19))$to(device = device)
      small <- nn_quantize(model, bits)
      x <- put(waves(35, 40), requires_grad = TRUE)
      list(small(put(c(20L, 1L, 17L))), tch_grad(sum(small[[2]](x)), x))
    })
  }
})

test_that("transformers, recurrent layers and their losses work on a GPU", {
  expect_same_on_gpu({
    model <- nn_transformer(8, 2, 1, 1, dim_feedforward = 16)$to(device = device)
    with_gradients(model(put(waves(5, 3, 8)), put(waves(4, 3, 8)), tgt_is_causal = TRUE), model)
  }, 1e-3)
  expect_same_on_gpu({
    model <- nn_lstm(3, 4)$to(device = device)
    packed <- nn_utils_rnn_pack_sequence(list(put(waves(4, 3)), put(waves(2, 3))))
    output <- nn_utils_rnn_pad_packed_sequence(model(packed)[[1]])[[1]]
    loss <- tch_ctc_loss(tch_log_softmax(output, 3), put(rbind(2:3, 3:4)), c(4, 2), c(2, 1))
    with_gradients(loss, model)
  })
})

test_that("attention with dropout is replayed on a GPU", {
  expect_same_on_gpu({
    x <- put(waves(2, 6, 4))
    attend <- tch_compile(function(x) tch_scaled_dot_product_attention(x, x, x, dropout_p = 0.5))
    results <- lapply(1:4, function(i) attend(x))
    expect_output(print(attend), "Plan 1: [1-9]")
    results
  })
})

test_that("distributions draw and give densities on a GPU", {
  expect_same_on_gpu({
    normal <- distr_normal(put(c(0, 1, 3)), 2)
    all <- list(
      normal, distr_bernoulli(put(c(0.2, 0.7))), distr_gamma(put(c(1, 2)), 2),
      distr_poisson(put(c(1, 5))), distr_multivariate_normal(put(c(0, 1)), put(diag(2) + 1)),
      distr_mixture_same_family(distr_categorical(put(c(1, 1, 2))), normal)
    )
    lapply(all, function(distribution) distribution$log_prob(distribution$sample(3)))
  })
})

test_that("a network on a GPU is fitted to a formula and to a loader", {
  rows <- seq(1, 150, 5)
  expect_same_on_gpu({
    network <- function(inputs, outputs) nn_linear(inputs, outputs)$to(device = device)
    by_formula <- nn_fit(network, Species ~ ., data = iris[rows, ], epochs = 3, verbose = FALSE)
    flowers <- tensor_dataset(x = as.matrix(iris[rows, 1:4]), y = iris$Species[rows])
    by_loader <- nn_fit(
      network(4, 3), dataloader(flowers, batch_size = 16, shuffle = TRUE),
      loss = tch_cross_entropy, epochs = 3, verbose = FALSE
    )
    list(
      by_formula$model$parameters, by_loader$model$parameters,
      as.character(predict(by_formula, iris[c(1, 150), ]))
    )
  }, 1e-4)
})
