draws <- function() {
  set.seed(3)
  lapply(list(
    tch_rand(1e5 + 1), tch_randn(1e5 + 1), tch_randn(1e5, dtype = "float64"),
    tch_randint(-5, 1e12, 1e5), tch_randperm(100), tch_bernoulli(tch_full(1e5, 0.3)),
    tch_normal(1, 2, 1e5), tch_multinomial(tensor(1:9), 5)
  ), as.array)
}

test_that("the seed fixes every result, on any threads and instruction set", {
  expected <- draws()
  local_threads(1)
  for (set in tch_info()$instruction_sets) {
    old <- .Call(C_instruction_set, list(set))
    expect_identical(draws(), expected)
    .Call(C_instruction_set, list(old))
  }
  expect_false(tch_equal(tch_rand(5), tch_rand(5)))
})

test_that("loading the package leaves R's random stream alone", {
  code <- quote(cat(isNamespace(loadNamespace("ctensor")), exists(".Random.seed")))
  expect_identical(in_new_process(code), "TRUE FALSE")
})

test_that("draws follow their distributions", {
  set.seed(4)
  fits <- function(x, cdf) {
    values <- sort(as.double(x))
    expect_lt(max(abs(cdf(values) - seq_along(values) / length(values))), 2 / sqrt(length(values)))
    expect_lt(abs(cor(as.double(x)[-1], as.double(x)[-length(x)])), 4 / sqrt(length(values)))
  }
  for (dtype in float_dtypes) {
    fits(tch_rand(1e5, dtype = dtype), punif)
    fits(tch_randn(1e5, dtype = dtype), pnorm)
  }
  fits(tch_normal(3, 2, 1e5), function(q) pnorm(q, 3, 2))
  expect_gt(chisq.test(table(as.array(tch_randint(-2, 5, 1e5))))$p.value, 1e-3)
  expect_equal(mean(tch_bernoulli(tch_full(1e5, 0.3)))$item(), 0.3, tolerance = 0.02)
  orders <- replicate(1200, paste(as.array(tch_randperm(3)), collapse = ""))
  expect_gt(chisq.test(table(orders))$p.value, 1e-3)
  expect_length(unique(orders), 6)
})

test_that("bounds hold", {
  set.seed(5)
  for (dtype in float_dtypes) {
    x <- tch_rand(1e6, dtype = dtype)
    expect_true(min(x) >= 0 && max(x) < 1)
  }
  expect_values(range(tch_randint(-2, 5, 1e4)), c(-2, 4), "int64")
  expect_identical(sort(as.array(tch_randperm(50))), as.double(1:50))
  expect_values(tch_bernoulli(tensor(c(0, 1))), c(0, 1))
  expect_fails(tch_randint(0, 300, 2, dtype = "uint8"), "dtype")
  expect_fails(tch_randint(2, 2, 2), "argument")
  expect_fails(tch_rand(2, dtype = "int32"), "dtype")
  expect_fails(tch_bernoulli(tensor(c(0.5, 1.5))), "value", "position 2")
  expect_fails(tch_normal(0, -1), "value")
})

test_that("multinomial counts from 1 and follows its weights", {
  set.seed(6)
  weights <- c(1, 0, 2, 7)
  firsts <- tch_multinomial(matrix(weights, 1e4, 4, byrow = TRUE), 2)
  for (drawn in list(as.array(tch_multinomial(weights, 1e4, TRUE)), as.array(firsts)[, 1])) {
    counts <- tabulate(drawn, 4)
    expect_identical(counts[2], 0L)
    expect_gt(chisq.test(counts[-2], p = weights[-2] / 10)$p.value, 1e-3)
  }
  expect_setequal(as.array(tch_multinomial(weights, 3)), c(1, 3, 4))
  expect_fails(tch_multinomial(weights, 4), "value", "replacement")
  expect_fails(tch_multinomial(c(1, -1), 1), "value")
})

test_that("tch_randint() takes PyTorch's short forms", {
  draw <- function(code) withr::with_seed(1, as.array(code))
  expected <- draw(tch_randint(0, 10, c(2, 2)))
  for (code in alist(
    tch_randint(10, c(2, 2)), tch_randint(10, size = c(2, 2)), tch_randint(high = 10, c(2, 2)),
    tch_randint_like(tch_zeros(2, 2), 10)
  )) {
    expect_identical(draw(eval(code)), expected)
  }
  expect_fails(tch_randint(0, 10), "argument", "size")
  expect_fails(tch_randint(low = 10, size = 2), "argument", "high")
})

test_that("fills in place follow their distribution and the seed, in every float dtype", {
  for (dtype in float_dtypes) {
    x <- tch_zeros(2, 4000, dtype = dtype)
    set.seed(1)
    x$select(1, 1)$uniform_(-1, 3)
    x$select(1, 2)$normal_(5, 2)
    expect_identical(x$dtype, dtype)
    p_value <- function(...) suppressWarnings(stats::ks.test(...)$p.value)
    expect_gt(p_value(as.vector(x[1, ]), "punif", -1, 3), 0.01)
    expect_gt(p_value(as.vector(x[2, ]), "pnorm", 5, 2), 0.01)
    set.seed(1)
    expect_same_bits(tch_zeros(4000, dtype = dtype)$uniform_(-1, 3), x[1, ])
  }
  expect_lt(max(as.vector(tch_zeros(100, dtype = "half")$uniform_(1024, 1026))), 1026)
  expect_values(tch_zeros(2)$uniform_(2, 2), c(2, 2))
  expect_as_plain(replays = 2, {
    f <- compile(function(x, y) list(x$uniform_(1, 2), y$normal_()))
    times(4, f(tch_zeros(3), tch_zeros(2, dtype = "half")))
  })
})

test_that("a fill that cannot be done changes nothing", {
  x <- tch_ones(2, dtype = "half")
  expect_fails(x$uniform_(1, 0), "value")
  expect_fails(x$uniform_(0, 1e6), "value", "float16")
  expect_fails(x$normal_(std = -1), "value")
  expect_fails(x$long()$uniform_(), "dtype")
  expect_fails(x$requires_grad_()$normal_(), "gradient", "with_no_grad")
  expect_values(x, c(1, 1))
})
