warnings_in <- function(code) {
  messages <- character()
  withCallingHandlers(code, ctensor_warning_gradient = function(warning) {
    messages <<- c(messages, conditionMessage(warning))
    invokeRestart("muffleWarning")
  })
  messages
}

objective_of <- function(code) {
  caller <- parent.frame()
  function(p) {
    eval(code, list(p = p), caller)
    sum(p^2)
  }
}

test_that("values taken from what depends on the parameters get one warning", {
  for (code in alist(
    as.vector(matrix(1:6, 2) %*% p), as.numeric(p * 2), as.array(p), as.matrix(p), as.list(p),
    as.integer(p), as.data.frame(p), data.frame(a = p), `[<-`(numeric(1), 1, (p[1] - 10)^2),
    approx(1:3, p, 2.5), sapply(list(p), as.vector), c(as.double(p), as.double(p)),
    tensor(c(p[1], p[2])), as.vector(p$view(-1)), as.array(p$to_sparse()),
    tch_jacobian(function(q) q^2, p), tch_jacobian(function(q) q * as.vector(p), f64(1:3))
  )) {
    f <- objective_of(code)
    runs <- alist(
      tch_objective(f)$fn(1:3), tch_objective(f)$gr(1:3), tch_objective(f)$he(1:3),
      tch_jacobian(f, f64(1:3)), tch_hessian(f, f64(1:3)), tch_gradcheck(f, f64(1:3))
    )
    for (run in runs) {
      found <- warnings_in(eval(run))
      expect(identical(grepl("detach", found), TRUE), paste(deparse1(code), "in", deparse1(run)))
    }
    expect_length(warnings_in(f(tensor(1:3 / 2, requires_grad = TRUE))), 0)
  }
})

test_that("detaching, printing, comparing and $item() get none", {
  withr::local_pdf(NULL)
  other <- tch_ones(2, requires_grad = TRUE)
  for (code in alist(
    as.vector(p$detach()), with_no_grad(as.vector(p)), p[1]$item(), if (p[1] > 0) 1,
    as.vector(p > 0), utils::capture.output(print(p), str(p)), format(p), summary(p), paste(p),
    sprintf("%f", sum(p)), order(p), all.equal(p, p), unique(p), plot(1:3, p), all(p), sort(p),
    as.vector(other), tch_embedding(1:2, t(t(p)), padding_idx = 1), max(p, na.rm = TRUE),
    tch_function(function(ctx, x) tensor(as.vector(x), "float64"), function(ctx, grad) grad)(p)
  )) {
    f <- objective_of(code)
    found <- warnings_in(tch_objective(f)$gr(1:3))
    expect(length(found) == 0, paste(deparse1(code), "warned"))
  }
})

test_that("an objective that is computed in a narrower dtype gets a warning", {
  x <- c(0.5, 1.5)
  narrow <- function(p) sum((p[1] + p[2] * tensor(x))^2)
  expect_match(warnings_in(tch_objective(narrow)$fn(1:2)), "float64.*float32")
  expect_match(warnings_in(tch_objective(function(p) narrow(p) + sum(p))$he(1:2)), "float32")
  expect_length(warnings_in(tch_objective(narrow, "float32")$fn(1:2)), 0)
  expect_length(warnings_in(tch_objective(function(p) sum(p * tensor(x)))$fn(1:2)), 0)
})
