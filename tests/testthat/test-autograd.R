leaf <- function(values, dtype = "float64") tensor(values, dtype, requires_grad = TRUE)

test_that("gradients accumulate in leaves, in their own shape and dtype", {
  a <- leaf(c(1, 2), "float32")
  b <- leaf(rbind(3, 4))
  expect_null(a$grad)
  for (i in 1:2) sum(tch_mul(a, b))$backward()
  expect_values(a$grad, c(14, 14), "float32")
  expect_values(b$grad, rbind(6, 6), "float64")
  a$grad$zero_()
  b$grad <- NULL
  (a + 1)$backward(c(5, 6))
  expect_values(a$grad, c(5, 6))
  expect_null(b$grad)
})

test_that("gradients alias neither each other nor the seed", {
  a <- leaf(c(1, 2))
  b <- leaf(c(1, 2))
  seed <- f64(c(1, 1))
  (a + b)$backward(seed)
  a$grad$mul_(5)
  held <- b$grad
  held[1] <- 9
  expect_values(c(b$grad, seed), rep(1, 4))
})

test_that("fields describe the history", {
  x <- leaf(1)
  y <- x * 2
  expect_identical(list(x$is_leaf, x$grad_fn, y$is_leaf, y$grad_fn), list(TRUE, NULL, FALSE, "mul"))
  for (constant in list(y$detach(), tensor(y), y > 0, y$long(), with_no_grad(x * 2))) {
    expect_false(constant$requires_grad)
  }
  same <- x
  x$requires_grad <- FALSE
  expect_false(same$requires_grad)
  expect_fails(y$requires_grad <- FALSE, "gradient", "detach")
  expect_fails(tensor(1L, requires_grad = TRUE), "dtype")
  expect_fails(x$grad <- c(1, 2), "shape")
})

test_that("with_no_grad() is restored after an error", {
  expect_error(with_no_grad(with_no_grad(stop("inner"))), "inner")
  expect_true((leaf(1) * 2)$requires_grad)
})

test_that("a graph is freed by backward() unless it is retained", {
  x <- leaf(3)
  y <- x^2
  y$backward(retain_graph = TRUE)
  y$backward()
  expect_fails(y$backward(), "gradient", "retain_graph")
  expect_values(x$grad, 12)
  turned <- x$view(1, 1) + 1
  for (i in 1:2) sum(turned)$backward()
  expect_values(x$grad, 14)
})

test_that("retain_grad() and tch_grad() reach tensors that are no leaves", {
  x <- leaf(c(1, 2))
  view <- x$view(2, 1)
  view$retain_grad()
  y <- sum(view$t()^2)
  expect_values(tch_grad(y, list(a = view), retain_graph = TRUE)$a, rbind(2, 4))
  expect_null(x$grad)
  y$backward()
  expect_values(view$grad, rbind(2, 4))
  expect_fails(tch_grad(sum(x), leaf(1)), "gradient", "allow_unused")
  expect_null(tch_grad(sum(x), leaf(1), allow_unused = TRUE)[[1]])
})

test_that("wrong uses are errors that say why", {
  x <- leaf(c(1, 2))
  expect_fails(x$backward(), "shape", "sum")
  expect_fails(x$backward(1:3), "shape")
  expect_fails(tch_ones(1)$backward(), "gradient", "does not require grad")
  expect_fails(x$add_(1), "gradient", "with_no_grad")
  expect_fails(x$select(1, 1)$zero_(), "gradient", "with_no_grad")
  expect_fails(x[1] <- 0, "gradient", "index_put_")
  expect_fails(with_no_grad(x[1] <- 0), "gradient", "index_put_")
  expect_fails((x * 1)$detach()$add_(x), "gradient", "detached")
  expect_fails(with_no_grad(x$view(-1))$mul_(2), "gradient", "with_no_grad")
  expect_values(x, c(1, 2))
})

test_that("a gradient is never dropped in silence", {
  x <- leaf(0.5)
  expect_fails(sum(tch_normal(x))$backward(), "gradient", "tch_normal")
  expect_fails(sum(tch_svd(x * tch_randn(3, 2))$U)$backward(), "gradient", "reduced")
  for (code in alist(
    tch_add(1, 1, alpha = x), tch_full(2, x), tch_linspace(0, x), tch_quantile(1:3, x),
    tch_norm(1:3, x), tch_huber_loss(1, 1, delta = x)
  )) {
    expect_fails(eval(code), "gradient", "requires grad")
  }
})

test_that("changing a value that the gradient needs leaves the gradient right", {
  for (n in c(2, 1e4)) {
    x <- leaf(rep(2, n))
    weights <- f64(rep(3, n))
    y <- exp(x)
    total <- sum(x * x * weights + y)
    y$mul_(0)
    weights$zero_()
    with_no_grad(x$fill_(100))
    total$backward()
    expect_near(x$grad, rep(12 + exp(2), n))
  }
})

test_that("[<- in a loop is differentiable, in place too", {
  for (width in c(2, 1000)) {
    rate <- leaf(2)
    x <- tch_ones(5, width, dtype = "float64")
    for (i in 2:5) x[i, ] <- x[i - 1, ] * rate
    before <- x[5, 1]
    x[5, 1] <- 0
    expect_values(tch_grad(before + sum(x[5, ]), rate)[[1]], width * 4 * 2^3)
  }
})

test_that("a view can be a leaf, and a view of a constant follows a later write", {
  x <- tch_ones(4)$view(2, 2)$requires_grad_()
  sum(x$t()[1, ] * 2)$backward()
  expect_values(x$grad, cbind(c(2, 2), 0))
  base <- tch_zeros(2, 2)
  row <- base$select(1, 2)
  base$add_(x)
  expect_values(tch_grad(sum(row), x)[[1]], rbind(0, c(1, 1)))
})

test_that("Jacobians and Hessians have their textbook values", {
  at <- f64(c(1, 2))
  expect_values(tch_jacobian(function(x) c(x[1] * x[2], x^2), at), rbind(2:1, diag(c(2, 4))))
  rosenbrock <- function(x) 100 * (x[2] - x[1]^2)^2 + (1 - x[1])^2
  expect_values(with_no_grad(tch_hessian(rosenbrock, at)), rbind(c(402, -400), c(-400, 200)))
  expect_values(tch_hessian(sum, at), matrix(0, 2, 2))
  blocks <- tch_hessian(function(a, b) sum(a * b^2), list(a = at, b = at))
  expect_values(blocks$a$b, diag(c(2, 4)))
  expect_identical(tch_jacobian(t, tch_ones(2, 3))$shape, c(3L, 2L, 2L, 3L))
  curvature <- function(x) tch_hessian(function(z) sum(lgamma(z)), x, create_graph = TRUE)
  expect_true(tch_gradcheck(curvature, at, order = 2))
})

test_that("a logistic regression reproduces glm()", {
  reference <- glm(am ~ wt + hp, binomial, mtcars, control = list(epsilon = 1e-14))
  design <- f64(model.matrix(reference))
  objective <- tch_objective(function(b, y) {
    tch_binary_cross_entropy_with_logits(design$mv(b$to(design)), y, reduction = "sum")
  })
  fit <- nlminb(numeric(3), objective$fn, objective$gr, objective$he, y = mtcars$am)
  errors <- sqrt(diag(solve(objective$he(fit$par, mtcars$am))))
  expect_lt(max(abs(cbind(fit$par, errors) - coef(summary(reference))[, 1:2])), 1e-6)
  fit <- optim(numeric(3), objective$fn, objective$gr, y = mtcars$am, method = "BFGS")
  expect_equal(2 * fit$value, deviance(reference), tolerance = 1e-5)
})

test_that("graphs come back to no memory, with create_graph too", {
  before <- live_bytes(collect = TRUE)
  local({
    x <- leaf(numeric(1e4))
    sum(exp(x)^2)$backward(create_graph = TRUE)
    expect_true(x$grad$requires_grad)
    tanh(x)$mul_(x)
    NULL
  })
  expect_lte(live_bytes(collect = TRUE), before)
})

test_that("a graph a million operations deep runs backward and is freed", {
  skip_unless_large()
  before <- live_bytes(collect = TRUE)
  for (runs_backward in c(TRUE, FALSE)) {
    local({
      y <- x <- leaf(1)
      for (i in 1:5e5) y <- y * 1 + x
      if (runs_backward) expect_values(tch_grad(y, x)[[1]], 500001)
    })
  }
  expect_lte(live_bytes(collect = TRUE), before)
})

test_that("a leaf that is frozen and thawed gets its gradient from an earlier graph", {
  w <- tensor(c(1, 2), requires_grad = TRUE)
  loss <- sum(w * 2)
  w$requires_grad_(FALSE)
  loss$backward(retain_graph = TRUE)
  expect_null(w$grad)
  w$requires_grad_()
  (loss + sum(w))$backward()
  expect_values(w$grad, c(3, 3))
})

test_that("a gradient depends on each of several results through the tensor that the user has", {
  a <- tensor(matrix(c(2, 1, 1, 3), 2), "float64", requires_grad = TRUE)
  e <- tch_eigh(a)
  # That of an eigenvalue is v v', whose sum is sum(v)^2.
  slope <- tch_grad(e$eigenvalues[1], a, create_graph = TRUE)[[1]]
  v <- as.array(e$eigenvectors$detach())[, 1]
  expect_near(tch_grad(sum(slope), e$eigenvectors)[[1]], cbind(rep(2 * sum(v), 2), 0))
})

test_that("a float64 result that ends with an R number has all the digits of its gradient", {
  x <- tensor(c(0.4, 1.6), "float64", requires_grad = TRUE)
  slopes <- lapply(list(sum(x) / 3, sum(x) * 0.3, sum(x)^0.3), function(y) tch_grad(y, x)[[1]][1])
  expect_equal(vapply(slopes, as.double, 0), c(1 / 3, 0.3, 0.3 * 2^-0.7), tolerance = 1e-15)
})
