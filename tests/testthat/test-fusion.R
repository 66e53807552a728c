random_expression <- function(depth) {
  if (depth == 0) return(sample(alist(a, b, row, whole, half, 2, 0.3), 1)[[1]])
  operand <- function() random_expression(sample(depth, 1) - 1)
  switch(sample(4, 1),
    call(sample(c("tch_exp", "tch_tanh", "tch_abs", "tch_sin", "tch_square"), 1), operand()),
    call(sample(c("tch_add", "tch_sub", "tch_mul", "tch_div"), 1), operand(), operand()),
    call(sample(c("tch_add", "tch_mul", "tch_maximum"), 1), operand(), operand()),
    call("tch_where", call("tch_gt", operand(), 0.5), operand(), operand())
  )
}

test_that("fusion and threads change no bit of a result", {
  set.seed(10)
  inputs <- list(
    a = tensor(random_array(c(300, 130))), b = f64(random_array(c(300, 130)))$contiguous(),
    row = tch_randn(130), whole = tch_randint(-5, 5, c(300, 130), dtype = "int16"),
    half = tch_randn(300, 130, dtype = "half")
  )
  for (i in 1:60) {
    code <- call("tch_add", quote(a), random_expression(7))
    if (i %% 2 == 0) code <- call("tch_sum", code, sample(list(1, 2, NULL), 1)[[1]])
    run <- function(fuse, threads) {
      withr::local_options(ctensor.fuse = fuse)
      local_threads(threads)
      as.array(eval(code, inputs))
    }
    expect_same_bits(run(TRUE, 2), run(FALSE, 1), label = deparse1(code))
  }
})

test_that("sums of products and squares have the same bits when done inside the fold", {
  set.seed(15)
  for (dtype in float_dtypes) {
    a <- tch_randn(3, 40001, dtype = dtype)
    b <- tch_randn(40001, dtype = dtype)
    for (code in alist(a * b, a * 2, a^2, (a - b)^2, (1 - a)^2, (a - b) * a, exp(a) * exp(b))) {
      expect_same_bits(eval(code)$sum(2), tch_eval(eval(code))$sum(2), label = deparse1(code))
    }
  }
})

test_that("a pending result does not see a later write", {
  x <- tch_ones(1e5)
  y <- x * 2
  z <- y + x
  x$add_(1)
  y$mul_(x)
  x$copy_(x * y)
  expect_identical(lapply(list(x, y, z), function(x) unique(as.array(x))), list(8, 4, 3))
})

test_that("a long chain of operations stays bounded", {
  x <- tch_zeros(1e4)
  for (i in 1:5000) x <- x + 1
  expect_values(x, rep(5000, 1e4))
  for (i in 1:100) x <- (x + x) / 2
  expect_values(x, rep(5000, 1e4))
})

test_that("a fused reduction stores no intermediate result", {
  withr::local_options(ctensor.fuse = TRUE)
  x <- tch_ones(1e6)
  tch_empty_cache()
  before <- sum(tch_memory()[-1])
  expect_identical(mean((x - 3)^2)$item(), 4)
  expect_lt(sum(tch_memory()[-1]) - before, 1e5)
})

test_that("operands in other memory orders are read right, in maps and in sums", {
  set.seed(47)
  shapes <- list(c(300, 131), c(9, 5000), c(4200, 37), c(40, 5, 70), c(20, 4100, 2), c(70, 66, 9))
  for (shape in shapes) {
    for (dtype in c("float32", "float64", "int64")) {
      values <- replicate(4, array(sample(-9:9, prod(shape), TRUE) + 0, shape), FALSE)
      x <- lapply(values, tensor, dtype)
      x[2:4] <- lapply(x[2:4], function(x) x$contiguous())
      formula <- function(a, b, c, d) a * b - c * d
      expected <- do.call(formula, values)
      expect_equal(as.array(do.call(formula, x)$double()), expected, tolerance = 0)
      expect_equal(as.array((x[[2]] + x[[1]])$double()), values[[1]] + values[[2]], tolerance = 0)
      expect_identical(as.double(sum(x[[1]] * x[[2]])), sum(values[[1]] * values[[2]]))
      expect_identical(as.double(do.call(formula, x)$sum(1)), c(colSums(expected)))
      x[[1]]$mul_(x[[2]])
      expect_identical(as.double(x[[1]]), c(values[[1]] * values[[2]]))
    }
  }
})
