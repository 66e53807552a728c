test_that("convolution, pooling and norms give what PyTorch gives", {
  expect_pytorch("images")
})

# A tap at a time, in base R.
plain_conv2d <- function(x, w, stride, padding, dilation, groups) {
  padded <- array(0, dim(x) + c(0, 0, 2 * padding))
  padded[, , padding[1] + seq_len(dim(x)[3]), padding[2] + seq_len(dim(x)[4])] <- x
  size <- (dim(padded)[3:4] - dilation * (dim(w)[3:4] - 1) - 1) %/% stride + 1
  out <- array(0, c(nrow(x), size, nrow(w)))
  for (tap in seq_len(prod(dim(w)[3:4]))) {
    at <- arrayInd(tap, dim(w)[3:4])
    rows <- Map(seq, (at - 1) * dilation + 1, by = stride, length.out = size)
    pixels <- aperm(padded[, , rows[[1]], rows[[2]], drop = FALSE], c(1, 3, 4, 2))
    spread <- t(matrix(w[, , at[1], at[2]], nrow(w)))[rep(seq_len(ncol(w)), groups), , drop = FALSE]
    spread <- spread * kronecker(diag(groups), matrix(1, ncol(w), nrow(w) / groups))
    out <- out + c(matrix(pixels, ncol = ncol(x)) %*% spread)
  }
  aperm(out, c(1, 4, 2, 3))
}

test_that("convolutions of any size are exact, and their gradients are their adjoints", {
  set.seed(60)
  whole <- function(...) array(sample(-2:2, prod(...), TRUE), c(...))
  channels <- list(c(1, 5, 1), c(3, 70, 1), c(50, 270, 1), c(1, 1, 19), c(1, 2, 3), c(17, 9, 2))
  for (i in seq_len(24 * test_effort)) {
    own <- channels[[i %% 6 + 1]]
    pick <- function(...) sample(c(...), 2, TRUE)
    settings <- list(stride = pick(1, 1, 2, 3), padding = pick(0, 1, 3), dilation = pick(1, 1, 2))
    settings$groups <- own[3]
    x <- whole(sample(3, 1), own[1] * own[3], if (own[2] < 99) pick(9, 14, 41) else pick(9, 11))
    w <- whole(own[2] * own[3], own[1], pick(1, 2, 3, 5))
    dtype <- sample(c("float32", "float64"), 1)
    inputs <- lapply(list(x, w), function(x) random_layout(x, dtype)$requires_grad_())
    y <- do.call(tch_conv2d, c(inputs, settings))
    expect_near(y, do.call(plain_conv2d, c(list(x, w), settings)), 0)
    seed <- whole(dim(y))
    slopes <- lapply(tch_grad(y, inputs, tensor(seed, dtype)), as.array)
    along <- function(x, w) sum(seed * do.call(plain_conv2d, c(list(x, w), settings)))
    x2 <- whole(dim(x))
    w2 <- whole(dim(w))
    expect_identical(c(sum(slopes[[1]] * x2), sum(slopes[[2]] * w2)), c(along(x2, w), along(x, w2)))
  }
})

test_that("3 x 3 convolutions of many channels are accurate, and so are their transposes", {
  set.seed(63)
  for (channels in list(c(16, 16), c(19, 70), c(83, 21), c(64, 33), c(17, 130), c(20, 18))) {
    padding <- sample(0:2, 2, TRUE)
    size <- if (channels[1] == 20) c(3, 30, 23) else c(2, sample(7:13, 2))
    x <- random_array(c(size[1], channels[1], size[2:3]))
    w <- random_array(c(channels[2:1], 3, 3))
    bias <- rnorm(channels[2])
    expected <- sweep(plain_conv2d(x, w, c(1, 1), padding, c(1, 1), 1), 2, bias, "+")
    flipped <- aperm(w, c(2, 1, 3, 4))[, , 3:1, 3:1]
    results <- function(threads) {
      local_threads(threads)
      image <- random_layout(x, "float32")
      list(
        tch_conv2d(image, tensor(w), tensor(bias), padding = padding),
        tch_conv_transpose2d(image, tensor(flipped), tensor(bias), padding = 2 - padding)
      )
    }
    found <- results(1)
    for (y in found) expect_lt(max(abs(as.array(y) - expected)), 2e-5 * sd(expected))
    Map(expect_same_bits, results(3), found)
  }
})

test_that("a huge or missing value reaches only the results whose windows hold it", {
  set.seed(64)
  x <- random_array(c(2, 16, 9, 10))
  w <- random_array(c(16, 16, 3, 3))
  plain <- function(x, w) plain_conv2d(x, w, c(1, 1), c(1, 1), c(1, 1), 1)
  found <- function(x, w) as.array(tch_conv2d(tensor(x), tensor(w), padding = 1))
  for (value in c(1e20, -9999, Inf, NA)) {
    spot <- cbind(2, 5, sample(9, 1), sample(10, 1))
    is_near <- plain(replace(0 * x, spot, 1), abs(w)) > 0
    y <- found(replace(x, spot, value), w)
    expect_lt(max(abs(y - plain(x, w))[!is_near]), 1e-4)
    expect_equal(y[is_near], plain(replace(x, spot, value), w)[is_near], tolerance = 1e-5)
  }
  x[, , 1:3, ] <- 0
  expect_true(all(found(x, w)[, , 1:2, ] == 0))
  y <- found(abs(x) + 1, replace(w, cbind(3, 1, 2, 2), Inf))
  expect_identical(y == Inf, slice.index(y, 2) == 3)
})

test_that("no layer depends on the number of threads", {
  set.seed(61)
  x <- tch_randn(4, 8, 30, 30, requires_grad = TRUE)
  w <- tch_randn(8, 8, 3, 3, requires_grad = TRUE)
  results <- function(threads) {
    local_threads(threads)
    y <- tch_conv2d(tch_conv2d(x, w, padding = 1), w[, 1, , , drop = FALSE], stride = 2, groups = 8)
    y <- tch_layer_norm(tch_max_pool2d(y, 2, 1), 13)
    y <- tch_scaled_dot_product_attention(y, y, y)
    do.call(c, c(list(y), tch_grad(sum(sin(y)), list(x, w))))
  }
  expect_same_bits(results(5), results(1))
})

test_that("training moves the running figures, in plans too", {
  set.seed(62)
  for (wrap in c(identity, tch_compile)) {
    running <- list(f64(c(0, 0)), f64(c(1, 1)))
    expected <- list(c(0, 0), c(1, 1))
    step <- wrap(function(x) tch_batch_norm(x, running[[1]], running[[2]], training = TRUE))
    for (i in 1:5) {
      x <- random_array(c(5, 2, 3))
      step(f64(x))
      moved <- function(old, f) 0.9 * old + 0.1 * apply(x, 2, function(x) f(c(x)))
      expected <- Map(moved, expected, c(mean, var))
    }
    expect_equal(as_r_values(running), expected)
  }
})

test_that("an empty batch is fine, and shapes that do not fit are errors", {
  w <- tch_ones(3, 2, 2, 2, requires_grad = TRUE)
  y <- tch_max_pool2d(tch_conv2d(tch_ones(0, 2, 5, 5), w), 2)
  expect_identical(y$shape, c(0L, 3L, 2L, 2L))
  expect_values(tch_grad(sum(y), w)[[1]], array(0, dim(w)))
  expect_fails(tch_conv2d(tch_ones(5, 5), w), "shape", "must have 4 dimensions")
  expect_fails(tch_conv2d(tch_ones(1, 5, 5, 2), w), "shape", "Channels come after the batch")
  expect_fails(tch_conv2d(tch_ones(2, 1, 5), w), "shape", "spans 2 elements")
  expect_fails(tch_conv2d(tch_ones(2, 5, 5), w, stride = 1:3), "argument", "`stride`")
  expect_fails(tch_conv2d(tch_ones(2, 5, 5), w, stride = 2, padding = "same"), "argument")
  expect_fails(tch_conv2d(tch_ones(2, 5, 5), w, padding = 1e9), "shape")
  expect_fails(tch_max_pool1d(tch_ones(2, 5), 2, padding = 2), "argument", "half")
  expect_fails(tch_batch_norm(tch_ones(1, 2), NULL, NULL, training = TRUE), "shape")
  expect_fails(tch_batch_norm(tch_ones(3, 2), 1:2, 1:2, training = TRUE), "argument", "tensors")
  expect_fails(tch_group_norm(tch_ones(3, 4), 3), "shape", "divide")
})
