scaled_exp <- tch_function(
  function(ctx, x, factor, label = "unused") {
    y <- exp(x)
    ctx$save_for_backward(factor, y)
    list(y, y * factor)
  },
  function(ctx, plain, scaled) {
    factor <- ctx$saved_tensors[[1]]
    y <- ctx$saved_tensors[[2]]
    list(y * (plain + scaled * factor), if (ctx$needs_input_grad[2]) scaled * y)
  }
)

test_that("a user's rule works to second order, with several inputs and outputs", {
  set.seed(27)
  expect_true(tch_gradcheck(scaled_exp, tch_randn(2, 3), tch_randn(3), order = 2))
  by_name <- function(a, b) scaled_exp(factor = b, x = a)
  expect_true(tch_gradcheck(by_name, tch_randn(2), tch_randn(2)))
  expect_true(tch_gradcheck(scaled_exp, tch_randn(2), 3, order = 2))
  expect_false(scaled_exp(tch_ones(1), 2)[[1]]$requires_grad)
})

test_that("each run through a retained graph calls backward again", {
  a <- tensor(0, requires_grad = TRUE)
  b <- tensor(2, requires_grad = TRUE)
  y <- scaled_exp(a, b)[[2]]
  expect_values(tch_grad(y, a, 1, retain_graph = TRUE)[[1]], 2)
  expect_values(tch_grad(y, b, 5)[[1]], 5)
})

test_that("a higher derivative through a saved intermediate is an error", {
  sine <- tch_function(
    function(ctx, x) {
      ctx$save_for_backward(cos(x))
      sin(x)
    },
    function(ctx, grad) grad * ctx$saved_tensors[[1]]
  )
  expect_true(tch_gradcheck(sine, tch_ones(2)))
  expect_fails(tch_hessian(function(x) sum(sine(x)), 1), "gradient", "no input or output")
})

test_that("an R error inside leaves nothing leaked or stuck", {
  failing <- tch_function(
    function(ctx, x, early) {
      ctx$save_for_backward(x * 2)
      if (early) stop("forward failed")
      x * 2
    },
    function(ctx, grad) stop(errorCondition("backward failed", class = "mine"))
  )
  before <- live_bytes(collect = TRUE)
  local({
    x <- tch_ones(1e4, requires_grad = TRUE)
    message_of <- function(code) tryCatch(code, error = conditionMessage)
    expect_identical(message_of(failing(x, TRUE)), "forward failed")
    expect_identical(tryCatch(sum(failing(x, FALSE) + x)$backward(), mine = function(e) 1), 1)
    expect_null(x$grad)
    sum(x * 3)$backward()
    expect_values(x$grad[1], 3)
  })
  expect_lte(live_bytes(collect = TRUE), before)
})

# The environment of its backward holds its result.
doubled <- function(x) {
  twice <- tch_function(function(ctx, x) x * 2, function(ctx, grad) grad * factor)
  factor <- tch_full_like(x, 2)
  y <- twice(x)
  y + 0
}

test_that("a backward that holds its own result is freed, and no sooner than it may be", {
  x <- tch_ones(1e4, requires_grad = TRUE)
  kept <- doubled(x)
  view <- tch_zeros(1e4)$narrow(1, 1, 10)
  view$copy_(doubled(x)[1:10])
  sum(doubled(x)^2)$backward(create_graph = TRUE)
  before <- live_bytes(collect = TRUE)
  for (i in 1:5) doubled(x)
  expect_lte(live_bytes(collect = TRUE), before)
  slope <- function(y) tch_grad(sum(y), x)[[1]][1]
  expect_values(c(slope(kept), slope(view), slope(x$grad)), c(2, 2, 8))
  x$grad <- NULL
  small <- tch_ones(200, requires_grad = TRUE)
  for (i in 1:3000) doubled(small)
  expect_lt(live_bytes() - before, 3000 * 2 * 800)
})

test_that("backward can run a backward pass of its own", {
  checkpoint <- tch_function(
    function(ctx, x) {
      ctx$save_for_backward(x)
      x^3
    },
    function(ctx, grad) grad * tch_jacobian(function(x) sum(x^3), ctx$saved_tensors[[1]])
  )
  expect_true(tch_gradcheck(function(x) checkpoint(x * x) * x, tensor(c(1, 2))))
})

test_that("a wrong result of backward is an error", {
  run <- function(result) {
    f <- tch_function(function(ctx, x) x * 1, function(ctx, grad) result)
    sum(f(tch_ones(3, requires_grad = TRUE)))$backward()
  }
  expect_fails(run(tch_ones(2)), "shape")
  expect_fails(run(tch_ones(1)), "shape")
  expect_fails(run(list(1, 2)), "gradient")
  expect_fails(run("a"), "dtype")
})

test_that("complex inputs and outputs have gradients", {
  turn <- tch_function(function(ctx, z) z * 2i, function(ctx, grad) grad * -2i)
  x <- f64(3)$requires_grad_()
  expect_values(tch_grad(sum(Mod(turn(x * (1 + 0i))) + x), x)[[1]], 3)
  lift <- tch_function(function(ctx, x) x * 2i, function(ctx, grad) 2 * Im(grad))
  expect_values(tch_grad(sum(Mod(lift(x)) + x), x)[[1]], 3)
})

test_that("R torch's name for the saved tensors works, and an empty gradient is an error", {
  slope <- function(backward) {
    square <- tch_function(backward = backward, function(ctx, x) {
      ctx$save_for_backward(x = x)
      x^2
    })
    x <- tensor(3, requires_grad = TRUE)
    tch_grad(square(x), x)[[1]]
  }
  expect_values(slope(function(ctx, grad) list(x = 2 * grad * ctx$saved_variables$x)), 6)
  expect_fails(slope(function(ctx, grad) 2 * ctx$absent), "shape", "empty")
  expect_fails(slope(function(ctx, grad) tch_zeros(0, 1)), "shape", "empty")
})
