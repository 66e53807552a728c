variable <- function(x) tensor(x, "float64", requires_grad = TRUE)

# `f(u, theta)` is recorded once, outside any trace, as the Laplace approximation does it.
record_joint <- function(f, n) {
  at <- list(variable(rnorm(n)), variable(rnorm(2)))
  graph <- record_graph(at, function() list(list(do.call(f, at))))$graph
  function(u, theta) .Call(C_run_graph, graph, list(u, theta), NULL)[[1]]
}

# Finds the pattern at one point. At another, compares the values and their derivatives with those
# of the dense Hessian.
expect_curvature <- function(f, n, label = deparse1(body(f))) {
  joint <- record_joint(f, n)
  u <- variable(rnorm(n))
  curvature <- with_tracing(find_curvature(joint(u, variable(rnorm(2))), u))
  at <- list(u = variable(rnorm(n, 0, 0.5)), theta = variable(rnorm(2, 0, 0.5)))
  values <- fill_curvature(curvature, do.call(joint, at), at$u, TRUE)
  dense <- tch_hessian(function(u) f(u, at$theta), at$u, create_graph = TRUE)
  places <- as.double(curvature$keys) + 1
  weights <- tensor(rnorm(length(places)), "float64")
  slopes <- function(x) {
    unlist(lapply(compute_gradients(sum(x * weights), at, NULL, FALSE), as.double))
  }
  verdict <- all.equal(
    list(replace(numeric(n^2), places, as.double(values)), slopes(values)),
    list(c(as.matrix(dense) * upper.tri(diag(n), TRUE)), slopes(dense[places])),
    tolerance = 1e-9
  )
  expect(isTRUE(verdict), paste(label, toString(verdict)))
  invisible(curvature)
}

set.seed(25)
n <- 80
i <- sample(1:40, 900, TRUE)
j <- sample(41:80, 900, TRUE)
x <- rnorm(900)
design <- diag(n)[i, ] + diag(n)[j, ] * x

test_that("a curvature has the lower triangle and the whole diagonal", {
  curvature <- expect_curvature(function(u, theta) sum(exp(diff(u[1:3]))) + u[4], 4)
  expect_equal(as.double(curvature$keys), c(0, 4, 5, 9, 10, 15))
  expect_equal(as.double(expect_curvature(function(u, theta) sum(theta), 2)$keys), c(0, 3))
})

test_that("crossed effects take a few passes, however they are written", {
  sparse <- tch_to_sparse(tensor(design, "float64"))
  models <- list(
    function(u, theta) sum(exp(theta[1] + u[i] + u[j] * x)) + sum(u^2),
    function(u, theta) sum(sin((theta[1] * u)[i] - (theta[2] * u)[j])),
    function(u, theta) sum(tanh(exp(u * theta[1])[i] * sin(u)[j])),
    function(u, theta) sum(cos(tanh(u[i] + u[j])[rep(1:900, 2)] * theta[2])),
    function(u, theta) {
      effects <- u$view(40, 2) %*% tch_outer(theta, exp(theta))
      sum(exp(effects[i, 1] + effects[j - 40, 2]))
    },
    function(u, theta) sum(exp(u[1] + u[2] * x + u[i] + u[j])),
    function(u, theta) sum(exp(theta[1] * (design %*% u))),
    function(u, theta) sum(exp(tch_mv(sparse * theta[1], u))),
    function(u, theta) sum(tch_where(tensor(x > 0), u[i] * u[j], 0)^2 * abs(u[i] + u[j]))
  )
  for (f in models) {
    curvature <- expect_curvature(f, n)
    expect_gt(curvature$passes[1], 25)
    expect_true(sum(curvature$cuts$inner$passes) %in% 1:5, label = deparse1(body(f)))
  }
})

test_that("there are no cuts where they would save nothing, or where R has a rule", {
  doubled <- tch_function(function(ctx, x) 2 * x, function(ctx, grad) 2 * grad)
  dense <- matrix(rnorm(n^2), n)
  models <- list(
    function(u) sum(exp(u[i])), function(u) sum(sin(dense %*% u)),
    function(u) sum(doubled(exp(u[i] + u[j])))
  )
  u <- variable(rnorm(n))
  for (f in models) expect_null(with_tracing(find_curvature(f(u), u))$cuts)
})

test_that("a result that has other gathers than the first is filled without cuts", {
  u <- variable(rnorm(n))
  f <- function(u) sum(exp(u[i] + u[j]))
  curvature <- with_tracing(find_curvature(f(u), u))
  expected <- as.double(fill_curvature(curvature, f(u), u, FALSE))
  expect_near(fill_curvature(curvature, f(u[c(2, 1, 3:n)][c(2, 1, 3:n)]), u, FALSE), expected)
})

test_that("a graph's patterns know which positions and factors move", {
  banded <- diag(12) + rbind(0, diag(12)[-12, ])
  expect_length(expect_curvature(function(u, theta) sum(sin(banded %*% u)), 12)$keys, 23)
  models <- list(
    function(u, theta) sum(u[1:6] * tch_index_select(u, 1, tch_argsort(u[7:12]))^2),
    function(u, theta) sum(u[1:6] * tch_gather(u, 1, tch_argsort(sin(theta[1] * 1:6 * 9)))^2),
    function(u, theta) sum(sin(tch_index_add(u, 1, tch_argsort(u), u^2))),
    function(u, theta) sum(sin((tch_outer(u, u) > 0.1)$double() %*% u)),
    function(u, theta) sum(sin(floor(tch_outer(theta, theta)$detach()) %*% u$view(2, 6)))
  )
  for (f in models) expect_curvature(f, 12)
})

test_that("cuts can be replayed, with their third derivatives", {
  joint <- record_joint(function(u, theta) sum(exp(theta[1] * u[i] + (theta[2] * u)[j])), n)
  u <- variable(rnorm(n))
  curvature <- with_tracing(find_curvature(joint(u, variable(1:2)), u))
  work <- function(...) {
    at <- lapply(list(...), variable)
    values <- fill_curvature(curvature, do.call(joint, at), at[[1]], TRUE)
    c(list(values), compute_gradients(sum(values^2), at, NULL, FALSE))
  }
  plan <- plan_work(work, curvature)
  for (round in 1:3) {
    at <- lapply(list(rnorm(n), rnorm(2)), tensor, "float64")
    expect_equal(lapply(do.call(plan$run, at), as.double), lapply(do.call(work, at), as.double))
  }
  expect_true(plan$is_replayed())
})

test_that("a sparse Hessian of crossed effects is the closed form, and exactly symmetric", {
  at <- list(tensor(rnorm(40), "float64"), tensor(rnorm(40), "float64"))
  f <- function(a, b) sum(exp(a[i] + b[j - 40] * x))
  expected <- crossprod(design, design * exp(c(design %*% unlist(lapply(at, as.double)))))
  h <- tch_hessian(f, at, sparse = TRUE)
  expect_near(h[[1]][[1]]$to_dense(), expected[1:40, 1:40])
  expect_near(h[[1]][[2]]$to_dense(), expected[1:40, 41:80])
  expect_identical(as.matrix(h[[2]][[1]]$to_dense()), t(as.matrix(h[[1]][[2]]$to_dense())))
})

test_that("cuts do not part the corners of a smooth function", {
  f <- function(u) sum((tch_maximum(u[i] + u[j], 0) + log1p(exp(-abs(u[i] + u[j]))))^2)
  h <- tch_hessian(f, tch_zeros(n, dtype = "float64"), sparse = TRUE)
  expect_near(h$to_dense(), crossprod(diag(n)[i, ] + diag(n)[j, ]) * (1 + log(2)) / 2)
})

test_that("a Hessian is called constant only if it is", {
  is_constant <- function(f) expect_curvature(tch_lift(f), 6)$is_constant
  m <- diag(6) + 0.1
  constant <- list(
    function(u, theta) -sum(dnorm(1:12, theta[1] + u[rep(1:6, 2)], exp(theta[2]), log = TRUE)),
    function(u, theta) sum(u * (m %*% u)) / exp(theta[1]) + sum(diff(u)^2) + sum(theta > 0),
    function(u, theta) sum(solve(m * exp(theta[1]), cumsum(u) - mean(u))^2),
    function(u, theta) sum(c(0, u[-1] * theta[1])^2), function(u, theta) sum(u)
  )
  for (f in constant) expect_true(is_constant(f), label = deparse1(body(f)))
  varying <- list(
    function(u, theta) sum(u^3), function(u, theta) sum(u * u * u[1]),
    function(u, theta) sum(dnorm(1:6, 0, exp(u), log = TRUE)), function(u, theta) sum(u^2 / u[1]),
    function(u, theta) sum(pmax(u, 0)^2), function(u, theta) sum(u^2 * (u > 0)),
    function(u, theta) sum(ifelse(u > 0, u^2, 2 * u^2)), function(u, theta) sum(sort(u)^2 * 1:6),
    function(u, theta) sum(u^2 * (theta[1] + (u > 0))), function(u, theta) sum(u^2 * floor(u)),
    function(u, theta) sum(u^2 * u$detach()), function(u, theta) sum(u * solve(m * u, 1:6))
  )
  for (f in varying) expect_false(is_constant(f), label = deparse1(body(f)))
})

test_that("an operation that is taken for linear has the same Jacobian everywhere", {
  arrays <- gradient_inputs()
  cases <- gradient_cases()
  cases <- cases[setdiff(names(cases), c("x[x>0]", "tch_masked_select(x,v>0)"))]
  linear <- 0
  for (k in seq_along(cases)) {
    at <- arrays[intersect(all.names(cases[[k]]), names(arrays))]
    if (length(at) == 0) next
    at <- lapply(at, variable)
    values <- function(first) {
      results <- as_list(eval(cases[[k]], replace(at, 1, list(first))))
      flatten_and_join(Filter(is_float, lapply(results, as_pairs)))
    }
    if (!with_tracing(.Call(C_is_quadratic, sum(values(at[[1]])^2), at[1]))) next
    linear <- linear + 1
    elsewhere <- at[[1]] * tensor(array(rnorm(length(at[[1]]), 0, 9), shape_of(at[[1]])))
    jacobians <- lapply(list(at[[1]], elsewhere), function(x) as.double(tch_jacobian(values, x)))
    expect(isTRUE(all.equal(jacobians[[1]], jacobians[[2]])), names(cases)[k])
  }
  expect_gt(linear, 100)
})
