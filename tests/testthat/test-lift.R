test_that("expressions give R's values, shapes, names and gradients, plain and compiled", {
  skip_if_not_installed("Matrix")
  skip_if_not_installed("MASS")
  scope <- lift_scope()
  cases <- lift_cases()
  expect_gte(length(cases), 300)
  # These read a number itself, evaluate code from elsewhere or catch an error.
  may_run_plainly <- "^if \\(a\\)|all.equal|^eval|^tryCatch|findInterval|cut\\("
  for (code in cases) {
    problems <- problems_of_case(code, scope)
    is_fast <- attr(problems, "replays") > 0 || grepl(may_run_plainly, deparse1(code))
    expect(length(problems) == 0 && is_fast, c(deparse1(code), problems, "not replayed"[!is_fast]))
  }
})

test_that("whole functions give R's values and exact derivatives, plain and compiled", {
  models <- source(test_path("fixtures", "lift-models.R"), new.env(parent = globalenv()))$value
  expect_gte(length(models), 20)
  for (name in names(models)) {
    p <- models[[name]][[1]]
    f <- models[[name]][[2]]
    problems <- lifting_problems(f, list(p))
    expect_identical(c(name, problems), name)
    expect_gt(attr(problems, "replays"), 0, label = name)
    objective <- tch_objective(tch_lift(f), compile = TRUE)
    curvature <- differences(objective$gr, p, 1e-5)
    expect_equal(objective$he(p), curvature, tolerance = 1e-5, label = name)
  }
})

leaf <- function(x) as_lift_input(x, requires_grad = TRUE)

test_that("what has no tensor form is an error that names it", {
  cases <- alist(
    qr = qr(matrix(x)), qr = sapply(list(matrix(x)), qr),
    nlm = nlm(function(t) (t - x[1])^2, 0), ptukey = stats::ptukey(x, 2, 3),
    besselJ = besselJ(x, 1), lm.fit = lm.fit(diag(2), x), runif = runif(1, x),
    eigen = eigen(cbind(x, 1:2)), polyroot = polyroot(x),
    ncp = dt(x, 2, ncp = 1), psigamma = psigamma(x, 2),
    ptukey = tryCatch(ptukey(x, 2, 3), error = function(error) 1e10),
    qr = try(qr.solve(diag(x)), TRUE),
    ptukey = tryCatch(try(ptukey(x, 2, 3), TRUE), warning = identity, error = identity)
  )
  for (k in seq_along(cases)) {
    f <- tch_lift(function_of("x", cases[[k]], globalenv()))
    for (x in list(leaf(c(0.3, 0.6)), f64(c(0.3, 0.6)))) {
      expect_fails(f(x), "unsupported", names(cases)[k])
    }
  }
})

test_that("what is known to have no gradient may reach any function", {
  f <- tch_lift(function(x, data) sum(x * Re(fft(data)) * besselJ(0.5, 1 + (x > 0))))
  expect_near(f(leaf(1), f64(1:2)), sum(Re(fft(1:2)) * besselJ(0.5, 2)))
})

test_that("a call without tensors is R's own", {
  scope <- lift_scope()
  for (code in alist(
    coef(lm(mpg ~ wt + factor(cyl), mtcars)), coef(glm(am ~ wt, binomial, mtcars)),
    aggregate(mpg ~ cyl, mtcars, mean), optimize(function(x) (x - 1)^2, c(0, 3)),
    t.test(1:9)$p.value,
    optim(1:2, function(p) sum((p - 3)^2))$par, merge(BOD, BOD, "Time"), xtabs(~ cyl + am, mtcars),
    format(as.Date("2020-03-01") - 1:2), strsplit(toupper(paste("a", 1:2)), " "), summary(cars),
    integrate(dnorm, -1, 1)$value, splinefun(1:4, c(1, 4, 9, 16))(2.5), poly(1:5, 2)[, 2],
    transform(BOD, k = Time^2), within(BOD, k <- Time), match.arg("me", c("mean", "sum")),
    utils::capture.output(str(cars)),
    nls(demand ~ a * Time^k, BOD, list(a = 8, k = 0.5))$m$getPars()
  )) {
    f <- function_of("x", code, scope)
    expect_equal(tch_lift(f)(), f(), label = deparse1(code))
  }
  expect_identical(tch_lift(sum)(1:3), 6L)
})

test_that("arguments, defaults and results are passed as R passes them", {
  f <- function(x, k = 2 * x, ..., last = missing(k)) list(x * k, c(...), last)
  lifted <- tch_lift(f)
  expect_identical(formals(lifted), formals(f))
  expect_identical(as_r_values(lifted(f64(3))), list(18, NULL, TRUE))
  expect_identical(as_r_values(lifted(k = 1, f64(3), a = 1L, 2L)), list(3, c(a = 1L, 2L), FALSE))
  expect_identical(as_r_values((function(x, k) lifted(x, k))(f64(3))), list(18, NULL, TRUE))
  expect_identical(as_r_values((function(x, k = 1) lifted(x, k))(f64(3)))[[1]], 3)
  expect_identical(tch_lift(exp)(tensor(1, "float32"))$dtype, "float64")
  expect_values(tch_lift(function(x, i) x[i + 1] / i)(f64(4:6), tensor(1:2)), c(5, 3))
  expect_values(tch_lift(function(x) 2)(f64(1)), 2, "float64")
  expect_invisible(tch_lift(invisible)(1))
  expect_values(tch_lift(tch_lift(function(x) tch_sum(c(0, x))))(f64(1:2)), 3)
  expect_fails(tch_lift(1), "argument")
})

test_that("nothing is masked, and nothing outlasts the call", {
  state <- function() list(search(), ls(globalenv(), all.names = TRUE), compiler::enableJIT(-1))
  before <- state()
  f <- function(x) if (x > 0) dnorm(x) else stop("negative")
  tch_lift(f)(f64(1))
  expect_error(tch_lift(f)(f64(-1)), "negative")
  expect_identical(state(), before)
  expect_false(is_lifting())
  expect_error(f(f64(1)))
})

test_that("a lifted function sees its variables and helpers as they are now", {
  k <- 2
  count <- 0
  helper <- function(x) dnorm(x, k)
  f <- tch_lift(function(x) {
    count <<- count + 1
    helper(x)
  })
  expect_near(f(f64(1)), dnorm(1, 2))
  helper <- function(x) pnorm(x, k)
  expect_near(f(f64(1)), pnorm(1, 2))
  expect_identical(count, 2)
  expect_as_plain(replays = 2, {
    g <- compile(tch_lift(function(x) helper(x)))
    times(8, {
      k <- i %/% 5
      helper <- if (i > 4) function(x) pnorm(x, k) else dnorm
      g(f64(i))
    })
  })
})

test_that("a plan is not used once a subscript, an order or a branch has changed", {
  set.seed(15)
  for (code in alist(
    x[x > 0], x[order(x)], x[which.max(x)], ifelse(x > 0, x, 0), if (x[1] > 0) x else -x,
    median(x), x[ceiling(abs(x))], x > c(0, NA, 0), `[<-`(x, x < 0, 0), approx(x, 1:3, 0)$y
  )) {
    f <- function_of("x", code)
    compiled <- tch_compile(tch_lift(f))
    points <- rep(replicate(8, stats::rnorm(3), FALSE), each = 3)
    found <- suppressMessages(lapply(points, function(x) as_r_values(compiled(f64(x)))))
    expect_equal(found, lapply(points, f), label = deparse1(code))
  }
})

test_that("rnorm() makes R's draws", {
  f <- function(x) sum(rnorm(4, x, 2)^2)
  expect_near(withr::with_seed(1, tch_lift(f)(f64(1:2))), withr::with_seed(1, f(1:2)))
})

test_that("an objective passes on names, and a constant has no slope", {
  f <- tch_lift(function(p, k) if (p["a"] < 0) Inf else p["a"]^2 * k + p["b"])
  for (compile in c(FALSE, TRUE)) {
    objective <- tch_objective(f, compile = compile)
    for (round in 1:4) expect_identical(objective$gr(c(a = 1, b = 2), 3), c(6, 1))
    expect_identical(objective$gr(c(b = 1, a = 2), 3), c(1, 12))
    expect_identical(objective$fn(c(a = -1, b = 2), 3), Inf)
    expect_identical(objective$gr(c(a = -1, b = 2), 3), c(0, 0))
    expect_identical(objective$he(c(a = 1, b = 2), 3), diag(c(6, 0)))
  }
})

test_that("a lifted function can be saved", {
  f <- unserialize(serialize(tch_lift(function_of("x", quote(dnorm(x)), globalenv())), NULL))
  expect_near(f(f64(1)), dnorm(1))
  expect_near(readRDS(test_path("fixtures", "lifted-1.rds"))(f64(1), sd = 2), dnorm(1, sd = 2))
})

test_that("the generics of Matrix do not hide base functions", {
  skip_if_not_installed("Matrix")
  f <- function(x) sum(Matrix::diag(Matrix::solve(Matrix::t(Matrix::diag(x)))) * Matrix::mean(x))
  expect_identical(c(lifting_problems(f, list(c(1.5, 2)))), character())
})

test_that("rnorm() draws what R draws, also where the spread is not positive", {
  draw <- function(p) suppressWarnings(rnorm(4, 1, p))
  spreads <- c(2, 0, -1, 3)
  found <- withr::with_seed(1, tch_lift(draw)(f64(spreads)))
  expect_equal(as.array(found), withr::with_seed(1, draw(spreads)))
})

test_that("repeats among rows and in lists, and missing values, are R's", {
  cases <- alist(
    unique(rbind(v, v, -v)), unique(cbind(v, v), MARGIN = 2), duplicated(rbind(v, -v, v)),
    anyDuplicated(rbind(v, v)), unlist(unique(list(v, 1, v))), sum(c(v, NA) > 1),
    duplicated(data.frame(x = c(v, v), y = 1)), unique(c(v, 2, 2), incomparables = 2),
    diag(cor(cbind(v, NA)))
  )
  for (code in cases) {
    f <- function_of("v", code, globalenv())
    v <- lift_inputs$v
    expect_equal(as.double(tch_lift(f)(f64(v))), as.double(f(v)), label = deparse1(code))
  }
})
