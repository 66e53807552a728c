leaf <- function(dtype = "float32") tensor(c(1, 2), dtype, requires_grad = TRUE)

test_that("hooks see the whole gradient once, in order, until they are removed", {
  for (dtype in float_dtypes) {
    x <- leaf(dtype)
    y <- x * 3
    dtypes <- character()
    first <- y$register_hook(function(grad) grad + 1)
    y$register_hook(function(grad) dtypes <<- c(dtypes, grad$dtype))
    y$register_hook(function(grad) grad$double() * 10)
    x$register_hook(function(grad) -grad)
    y$retain_grad()
    loss <- sum(y^2) + sum(y)
    loss$backward(retain_graph = TRUE)
    expect_values(y$grad, c(80, 140), dtype)
    expect_values(x$grad, c(-240, -420), dtype)
    expect_identical(dtypes, dtype)
    for (i in 1:2) first$remove()
    expect_values(tch_grad(loss, x)[[1]], c(-210, -390))
  }
})

test_that("a hook belongs to one tensor, whatever made that", {
  makers <- alist(
    x$clone(), x$float(), x$reshape(2), x$view(2), x[], tch_dropout(x, training = FALSE),
    x$split(2)[[1]], x$sort()$values, x$contiguous()
  )
  for (make in makers) {
    x <- leaf()
    y <- eval(make)
    y$register_hook(function(grad) grad$mul_(10))
    sum((y + x) * c(1, 2))$backward()
    expect_identical(as.array(x$grad), c(11, 22), label = deparse1(make))
  }
})

test_that("a hook outlasts steps, freezing and collections, and can be differentiated", {
  x <- leaf()
  x$register_hook(function(grad) grad^2)
  with_no_grad(x$add_(1))
  x$requires_grad_(FALSE)
  tch_empty_cache()
  x$requires_grad_()
  tch_empty_cache()
  slope <- tch_grad(sum(x^2), x, create_graph = TRUE)[[1]]
  expect_values(slope, c(16, 36))
  expect_values(tch_grad(sum(slope), x)[[1]], c(16, 24)^2)
})

test_that("a hook that holds its own tensor is collected", {
  tch_empty_cache()
  before <- live_bytes()
  local({
    x <- tch_rand(1e5, requires_grad = TRUE)
    x$register_hook(function(grad) grad * x)
  })
  for (i in 1:2) tch_empty_cache()
  expect_lt(live_bytes() - before, 4e5)
})

test_that("a hook that fails leaves the gradients as they were", {
  x <- leaf()
  other <- leaf()
  for (hook in c(sum, as.array, function(grad) abort("gradient", "No."))) {
    handle <- x$register_hook(hook)
    expect_fails(sum(x * other)$backward(), "gradient")
    expect_null(other$grad)
    handle$remove()
  }
  expect_fails(tch_ones(1)$register_hook(identity), "gradient", "never run")
})

test_that("a compiled function never skips a hook", {
  expect_as_plain(replays = 4, says = "hook", {
    x <- leaf()
    f <- compile(function() tch_grad(sum(x^2), x))
    before <- times(4, f())
    handle <- x$register_hook(function(grad) grad * 2)
    during <- times(4, f())
    handle$remove()
    list(before, during, times(2, f()))
  })
  calls <- 0
  count <- function(grad) calls <<- calls + 1
  x <- leaf()
  f <- tch_compile(function(x) tch_grad(sum(x$requires_grad_()^2), x))
  for (i in 1:4) f(x$requires_grad_(FALSE))
  x$register_hook(count)
  suppressMessages(for (i in 1:4) f(x$requires_grad_(FALSE)))
  expect_identical(calls, 4)
  adds_hook <- tch_compile(function(x) x$register_hook(abs), strict = TRUE)
  expect_fails(adds_hook(x), "unsupported", "hook")
})
