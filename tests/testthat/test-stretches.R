# Programs over 2,048 elements or more may run as machine code, and shorter ones never do. So the
# same work on short parts is the reference.

in_parts <- function(code, inputs) {
  scope <- parent.frame()
  parts <- lapply(inputs, tch_split, 2000)
  tch_cat(.mapply(function(...) tch_eval(eval(code, list(...), scope)), parts, NULL))
}

# Values of every size, with edges of exp() and log() scattered among them. Missing values come
# last, since machine code gives up the rest of a block after one.
awkward_values <- function(n, dtype) {
  values <- sample(c(rnorm(n / 2), rnorm(n / 2) * 10^runif(n / 2, -4, 3)))
  tiny <- if (dtype == "float32") c(1e-38, 1e-45) else c(2e-308, 5e-324)
  edges <- c(
    0, -0, 1, -1, 2, Inf, -Inf, 3e38, -3e38, tiny, -tiny, 88.7, 89, -87.4, -103.9, -104, 709.7, 710,
    -708.5, -745, -746, 20, -20
  )
  values[n - sample(n / 2, 200)] <- sample(edges, 200, TRUE)
  values[n - sample(300, 100)] <- c(NA, NaN)
  tensor(values, dtype)
}

test_that("each operation has the same bits in machine code, and keeps NA apart from NaN", {
  set.seed(71)
  calls <- alist(
    a + b, a - b, a * b, a / b, tch_add(a, b, alpha = 0.3), tch_sub(a, b, alpha = 0.3), -a, abs(a),
    tch_addcmul(a, b, c, value = 0.3), tch_addcdiv(a, b, c, value = 0.3), tch_reciprocal(a), a^2,
    a^3, tch_sqrt(abs(a)), tch_rsqrt(abs(a)), exp(a), tch_log(abs(a)), tch_log(a), tanh(a),
    tch_sigmoid(a), tch_silu(a), tch_relu(a), tch_leaky_relu(a, 0.1), tch_minimum(a, b),
    tch_maximum(a, b), tch_clamp(a, min = 0), tch_clamp(a, max = 0), tch_clamp(a, b, c),
    tch_grad(a$requires_grad_() * tch_relu(b), a, tch_relu(c))[[1]],
    tch_grad(a$requires_grad_() / b, a, tch_relu(c))[[1]]
  )
  for (dtype in c("float32", "float64")) {
    inputs <- replicate(3, awkward_values(8198, dtype)) |> setNames(c("a", "b", "c"))
    for (code in calls) {
      found <- eval(code, lapply(inputs, tch_detach))
      expect_same_bits(found, in_parts(code, inputs), label = paste(dtype, deparse1(code)))
    }
  }
})

random_chain <- function(depth) {
  if (depth == 0) return(sample(alist(a, b, c, a, b, 2, 0.3), 1)[[1]])
  operand <- function() random_chain(sample(depth, 1) - 1)
  unary <- c("tch_exp", "tch_tanh", "tch_abs", "tch_neg", "tch_sigmoid", "tch_sin", "tch_square")
  binary <- c("tch_add", "tch_sub", "tch_mul", "tch_div", "tch_maximum")
  switch(sample(4, 1, prob = c(3, 5, 1, 1)),
    call(sample(unary, 1), operand()),
    call(sample(binary, 1), operand(), operand()),
    bquote((function(d) d * tch_log(abs(d) + 1) - d)(a + .(operand()))),
    call("tch_where", call("tch_gt", operand(), 0.5), operand(), operand())
  )
}

test_that("random chains have the same bits in machine code, also in place and under a sum", {
  set.seed(72)
  withr::local_options(ctensor.fuse = TRUE)
  for (round in seq_len(8 * test_effort)) {
    n <- sample(c(8200, 34006), 1)
    dtypes <- sample(c("float32", "float64"), 3, TRUE)[if (round %% 4 == 0) 1:3 else c(1, 1, 1)]
    inputs <- setNames(lapply(dtypes, awkward_values, n = n), c("a", "b", "c"))
    for (k in 1:4) {
      code <- call("tch_mul", random_chain(6), call("tch_add", quote(b), random_chain(3)))
      expected <- in_parts(code, inputs)
      expect_same_bits(eval(code, inputs), expected, label = deparse1(code))
      target <- tch_eval(inputs$c$to(expected$dtype) * 1)
      sums <- in_parts(quote(a + b), list(a = target, b = expected))
      expect_same_bits(target$add_(eval(code, inputs)), sums, label = deparse1(code))
      rows <- lapply(inputs, function(x) x$view(2, -1))
      expect_same_bits(eval(code, rows)$sum(2), expected$view(2, -1)$sum(2), label = deparse1(code))
    }
  }
})

test_that("a chain with more live values than registers is still right", {
  withr::local_options(ctensor.fuse = TRUE)
  nest <- function(x, depth) if (depth == 0) x else (x * depth) + nest(x, depth - 1) / 2
  deep <- function(x) Reduce(function(rest, d) d - rest, lapply(1:11, `*`, x), exp(x))
  x <- tch_randn(9001)
  for (code in alist(nest(x, 10), deep(x))) {
    expect_same_bits(eval(code), in_parts(code, list(x = x)))
  }
})

test_that("broadcast operands, and rows that end inside a vector, are read right", {
  set.seed(74)
  withr::local_options(ctensor.fuse = TRUE)
  for (rows in c(5, 97, 1031)) {
    x <- matrix(rnorm(rows * (40000 %/% rows)), rows)
    down <- rnorm(rows)
    across <- rnorm(ncol(x))
    found <- (f64(x) - f64(down)$unsqueeze(2)) * f64(across) / f64(3)
    expect_same_bits(found, (x - down) * rep(across, each = rows) / 3)
    inner <- f64(x)
    inner$narrow(1, 2, rows - 1)$mul_(2)
    expect_same_bits(inner, x * c(1, rep(2, rows - 1)))
  }
})

test_that("results that are written past the cache are whole, whatever their rows and NA", {
  x <- tensor(replace(as.double(1:2051), c(7, 2051), NA), "float64")
  y <- tensor(replace(as.double(1:1025), 1000, NaN), "float64")
  found <- tch_eval(x * y$unsqueeze(2) + 1)
  expected <- outer(as.vector(y), as.vector(x)) + 1
  expect_true(identical(as.array(found)[-1000, ], expected[-1000, ]))
  expect_true(identical(as.array(found * 2 - 2)[-1000, ], expected[-1000, ] * 2 - 2))
  expect_true(all(is.na(as.array(found[1000, ]))))
})
