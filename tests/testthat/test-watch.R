objective_of <- function(code) {
  caller <- parent.frame()
  function(p) {
    eval(code, list(p = p), caller)
    sum(p^2)
  }
}

test_that("values taken from what depends on the parameters are an error", {
  for (code in alist(
    as.vector(matrix(1:6, 2) %*% p), as.numeric(p * 2), as.array(p), as.matrix(p), as.list(p),
    as.integer(p), as.data.frame(p), data.frame(a = p), `[<-`(numeric(1), 1, (p[1] - 10)^2),
    approx(1:3, p, 2.5), sapply(list(p), as.vector), c(as.double(p), as.double(p)),
    tensor(c(p[1], p[2])), as.vector(p$view(-1)), as.array(p$to_sparse()),
    tch_jacobian(function(q) q^2, p), tch_jacobian(function(q) q * as.vector(p), f64(1:3)),
    tryCatch(as.numeric(p), error = function(error) 0), try(as.numeric(p), silent = TRUE),
    try(tch_jacobian(function(q) q * as.vector(p), f64(1:3))), paste(kept <- as.numeric(p)),
    (function(values) c(paste(values), values))(as.numeric(p))
  )) {
    f <- objective_of(code)
    runs <- alist(
      tch_objective(f)$fn(1:3), tch_objective(f)$gr(1:3), tch_objective(f)$he(1:3),
      tch_jacobian(f, f64(1:3)), tch_hessian(f, f64(1:3)), tch_gradcheck(f, f64(1:3))
    )
    for (run in runs) {
      expect_error(eval(run), "detach", class = "ctensor_error_gradient", label = deparse1(code))
    }
    expect_equal(f(tensor(1:3 / 2, requires_grad = TRUE))$item(), 3.5)
  }
})

test_that("detaching, printing, comparing and $item() are harmless", {
  withr::local_pdf(NULL)
  other <- tch_ones(2, requires_grad = TRUE)
  for (code in alist(
    as.vector(p$detach()), with_no_grad(as.vector(p)), p[1]$item(), if (p[1] > 0) 1,
    as.vector(p > 0), utils::capture.output(print(p), str(p)), format(p), summary(p), paste(p),
    sprintf("%f", sum(p)), order(p), all.equal(p, p), unique(p), plot(1:3, p), all(p), sort(p),
    utils::capture.output(cat(round(as.numeric(p), 2))), paste(as.vector(p)), as.logical(p),
    as.vector(other), tch_embedding(1:2, t(t(p)), padding_idx = 1), max(p, na.rm = TRUE),
    tch_function(function(ctx, x) tensor(as.vector(x), "float64"), function(ctx, grad) grad)(p)
  )) {
    f <- objective_of(code)
    expect_equal(tch_objective(f)$gr(1:3), c(2, 4, 6), label = deparse1(code))
  }
})

test_that("a float64 objective that is computed in a narrower dtype is an error", {
  x <- c(0.5, 1.5)
  narrow <- function(p) sum((p[1] + p[2] * tensor(x))^2)
  expect_error(tch_objective(narrow)$fn(1:2), "float64.*float32", class = "ctensor_error_dtype")
  expect_error(tch_objective(function(p) narrow(p) + sum(p))$he(1:2), "float32")
  expect_equal(tch_objective(narrow, "float32")$fn(1:2), 20)
  expect_equal(tch_objective(function(p) sum(p * tensor(x)))$fn(1:2), 3.5)
})

test_that("the parameters of a module can be watched, step after step", {
  m <- nn_linear(2, 1)
  penalty <- numeric(2)
  for (step in 1:2) {
    expect_error(
      with_watch(m$parameters, penalty[1] <- m$weight[1]^2),
      class = "ctensor_error_gradient"
    )
    expect_length(as.numeric(m$weight), 2)
  }
})
