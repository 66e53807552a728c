# The value of lifted `f` and its derivatives to the third order, along two directions in turn.
jet_of <- function(f, at) {
  x <- tensor(at, "float64", requires_grad = TRUE)
  found <- y <- tch_lift(f)(x)
  for (direction in list(c(1, 0.5), c(-0.3, 1), c(1, 0.5))) {
    slopes <- tch_grad(y, x, create_graph = TRUE)[[1]]
    found <- c(found, slopes)
    y <- sum(slopes * direction)
  }
  as.double(found$detach())
}

# Each case is code that calls a solver, and the closed form of its result, in `a` and `b`.
expect_closed_forms <- function(cases, tolerance = 1e-8, at = c(0.4, 1.3), env = parent.frame()) {
  of_parameters <- function(code) {
    code <- do.call(substitute, list(code, list(a = quote(p[[1]]), b = quote(p[[2]]))))
    function_of("p", code, env)
  }
  for (k in seq(1, length(cases), 2)) {
    jets <- lapply(cases[k + 0:1], function(code) jet_of(of_parameters(code), at))
    expect_equal(jets[[1]], jets[[2]], tolerance = tolerance, label = deparse1(cases[[k]]))
  }
}

slope_of <- function(f, at) tch_objective(tch_lift(f))$gr(at)

area <- function(...) stats::integrate(...)$value

test_that("roots and optima have the derivatives of their closed forms", {
  expect_closed_forms(alist(
    uniroot(function(x) x^3 - a / b, c(-9, 9))$root, (a / b)^(1 / 3),
    uniroot(function(x, k) exp(k * x) - b, c(-1, 0), k = a, extendInt = "upX")$root, log(b) / a,
    uniroot(function(x) if (x < 1) x - 2 else a * x - b, c(0, 9 * b))$root, b / a,
    optimize(function(x) dgamma(x, 1 + a, b), c(0, 9), maximum = TRUE)$maximum, a / b,
    optimize(function(x) exp(a * x) - b * x, c(-9, 9))$objective, b / a * (1 - log(b / a)),
    optimize(function(x) a * x^2, c(b^2, 9))$objective, a * b^4,
    optimize(function(x) -log(x), c(0, a * exp(b)))$minimum, a * exp(b)
  ))
})

test_that("among several roots or minima, R's is found", {
  set.seed(25)
  solve <- function(p) {
    c(
      uniroot(function(x) sin(p[1] * x) + x / 9 - p[2], c(-20, 20), tol = 1e-9)$root,
      optimize(function(x) sin(p[1] * x) + (x - p[2])^2 / 50, c(-20, 20), tol = 1e-9)$minimum
    )
  }
  compiled <- tch_compile(tch_lift(solve), strict = TRUE)
  for (trial in 1:60) {
    p <- stats::runif(2, c(0.5, -1), c(3, 1))
    expect_near(compiled(f64(p)), solve(p), 1e-6)
  }
})

test_that("integrals have the derivatives of their closed forms", {
  expect_closed_forms(alist(
    area(dnorm, b, a), pnorm(a) - pnorm(b),
    area(function(x) exp(x) * dnorm(x, a, b), -Inf, Inf), exp(a + b^2 / 2),
    area(function(x) x^(a - 1) * exp(-b * x), 0, Inf), gamma(a) / b^a,
    area(dt, -Inf, a, df = 1 + b), pt(a, 1 + b),
    area(function(x) sapply(x, function(x) prod(dpois(0:2, a * x), exp(-b * x))), 0, Inf),
    3 * a^3 / (3 * a + b)^4,
    area(Vectorize(function(x) if (x < 1) a * x else exp(-b * x)), 0, 3),
    a / 2 + (exp(-b) - exp(-3 * b)) / b,
    area(function(x) vapply(x, function(x) area(exp, 0, a * x), 0), 0, b), expm1(a * b) / a - b,
    uniroot(function(q) area(dexp, 0, q, rate = b) - a, c(0, 9))$root, qexp(a, b)
  ))
  singular <- alist(area(function(x) x^(a - 1) * (1 - x)^(b - 2 * a - 1), 0, 1), beta(a, b - 2 * a))
  expect_closed_forms(singular, 1e-5)
})

test_that("a derivative that misses a moving jump is NaN, and the others are right", {
  step <- tch_objective(tch_lift(function(p) area(function(x) p[2]^2 * (x < p[1]), 0, 3)))
  expect_equal(c(step$gr(c(1.3, 2)), step$he(c(1.3, 2))), c(NaN, 5.2, NaN, NaN, NaN, 2.6))
  hinge <- tch_objective(tch_lift(function(p) area(function(x) pmax(x - p, 0), 0, 3)))
  expect_equal(c(hinge$gr(1.3), hinge$he(1.3)), c(-1.7, NaN))
  expect_identical(slope_of(\(p) optimize(\(x) abs(x - p) + x^2, c(-1, 1))$minimum, 0.3), NaN)
  expect_identical(slope_of(\(p) uniroot(\(x) x * p - 2 + 3 * (x > p), 0:1)$root, 0.3), NaN)
})

test_that("a solver fails as R's does, or is refused", {
  caught <- function(code) tryCatch(code, error = conditionMessage)
  for (f in c(
    \(p) caught(area(\(x) x^-p, 0, 1)), \(p) caught(area(\(x) p, 0, 1)),
    \(p) caught(area(\(x) p / (x - 0.5), 0, 1)), \(p) caught(uniroot(\(x) x + p, 0:1)),
    \(p) caught(optimize(\(x) c(x, p), 0:1)), \(p) caught(area(\(x) stop("no") + p, 0, 1))
  )) {
    expect_identical(tch_lift(f)(f64(1.5)), f(1.5))
  }
  expect_fails(slope_of(\(p) caught(area(\(x) besselJ(x, 0), 0, p)), 1), "unsupported", "besselJ")
  expect_equal(slope_of(\(p) p * area(\(x) besselJ(x, 1), 0, 1), 1), 1 - besselJ(1, 0))
})

test_that("a plan follows its parameters into branches that it has not seen", {
  f <- function(p) area(function(x) sapply(x, function(x) if (x < 2) x else exp(x * p[1])), 0, p[2])
  objective <- tch_objective(tch_lift(f), compile = TRUE)
  for (end in c(1, 1.2, 1.4, 1.6, 3, 3.5, 4, 1)) {
    expected <- min(end, 2)^2 / 2 + max(exp(end / 2) - exp(1), 0) * 2
    expect_silent(value <- objective$fn(c(0.5, end)))
    expect_equal(value, expected)
  }
  mapped <- tch_vmap(tch_lift(function(p) uniroot(function(x) x^2 - p, c(0, 9))$root))
  expect_near(mapped(f64(1:4)), sqrt(1:4), 1e-12)
})

test_that("a fit with rough solvers is exact, also with random effects", {
  y <- c(1.1, 0.4, 2.2, 1.5, 0.3, 1.7)
  root <- function(p) uniroot(function(x) x^3 - p, c(-9, 9), tol = 0.01)$root
  fit <- tch_mle(function(p) sum((y - root(p))^2) / 2, 2)
  expect_identical(fit$derivatives, "exact")
  expect_fit(fit, mean(y)^3, 3 * mean(y)^2 / sqrt(6), -2.5 * var(y), 1e-6)
  expect_silent(derived <- tch_derive(fit, root))
  expect_equal(derived$std.error, 1 / sqrt(6))
  expect_silent(draws <- withr::with_seed(1, suppressWarnings(
    tch_sample(\(p) 50 * (root(p) - 2)^2, 7, draws = 300, warmup = 150, verbose = FALSE)
  )))
  expect_equal(mean(as.array(draws)^(1 / 3)), 2.01, tolerance = 0.01)
  joint <- function(mean_of) {
    function(p) sum((y - sapply(p$m + p$u, mean_of))^2) * 8 + sum(p$u^2) / 2
  }
  fits <- lapply(c(function(x) root(exp(x)), function(x) exp(x / 3)), function(mean_of) {
    tch_mle(joint(mean_of), list(m = 0, u = numeric(6)), random = "u")[c("par", "se", "value")]
  })
  expect_equal(fits[[1]], fits[[2]], tolerance = 1e-5)
  # The lifted function is still compared with the plain one.
  two_faced <- function(p) sum((y - root(p))^2) / 2 + 1e-3 * tch_is_tensor(p)
  expect_match(fit_quietly(two_faced, 2)$messages, "on tensors, but")
})

skip_if_not_installed("deSolve")

ode <- deSolve::ode

test_that("differential equations have the derivatives of their closed forms", {
  absorbed <- function(t, y, parms) {
    with(as.list(c(y, parms)), list(c(-ka * gut, ka * gut - ke * blood), level = blood / 2))
  }
  infused <- function(t, y, parms) with(as.list(parms), list((if (t < stop) rate else 0) - k * y))
  decay <- function(t, y, k) list(-k * y)
  doses <- data.frame(var = "x", time = c(0, 1.5), value = 2:3, method = c("add", "multiply"))
  boost <- function(t, y, k) y + 1
  expect_closed_forms(tolerance = 1e-7, alist(
    sum(ode(c(gut = 1, blood = 0), 0:5, absorbed, c(ka = b, ke = a))[-1, "level"]^2),
    sum((b / (b - a) * (exp(-a * 1:5) - exp(-b * 1:5)) / 2)^2),
    as.data.frame(deSolve::lsoda(c(n = a), c(0, 4), \(t, n, r) list(r * n * (1 - n)), b))$n[2],
    plogis(qlogis(a) + 4 * b),
    deSolve::rk(1, c(2, 0), \(t, y, parms, k) list(k * t * y / a), NULL, k = b)[2, 2],
    exp(-2 * b / a),
    ode(0, c(0, 3), infused, c(rate = b, k = a, stop = 2))[2, 2], b / a * (exp(-a) - exp(-3 * a)),
    sum(ode(1, c(a, b, 2), \(t, y, parms) list(-t * y), NULL, method = "ode45")[-1, 2]),
    exp((a^2 - b^2) / 2) + exp(a^2 / 2 - 2),
    ode(c(x = b), 0:2, decay, a, events = list(data = doses))[4, "x"], 3 * (b + 2) * exp(-2 * a),
    ode(b, 0:2, decay, a, events = list(func = boost, time = 1))[3, 2], (b * exp(-a) + 1) * exp(-a),
    ode(b, 0:3, decay, a, method = "euler")[4, 2], b * (1 - a)^3,
    deSolve::rk4(b, 0:1, decay, a)[2, 2], b * (1 - a + a^2 / 2 - a^3 / 6 + a^4 / 24)
  ))
  # The states stay at 0, and so say nothing about the steps that their derivatives need.
  at_rest <- function(p) ode(c(0, 0), c(0, 30), \(t, y, q) list(c(p, y[1]) - c(5, 2) * y), 0)[2, 3]
  expect_equal(slope_of(at_rest, 0), 0.1)
})

test_that("what an explicit method cannot solve is refused by name", {
  decay <- function(t, y, k) list(-k * y)
  expect_fails(slope_of(\(k) ode(1, 0:1, decay, k)[2, 2], 1e9), "unsupported", "stiff")
  stopped <- function(k) ode(1, 0:1, decay, k, rootfunc = function(t, y, k) y - 0.5)[2, 2]
  expect_fails(slope_of(stopped, 1), "unsupported", "rootfunc")
  lagged <- function(p) ode(0, c(0, 3), \(t, y, q) list(p[1] * (t > p[2])), NULL)[2, 2]
  expect_equal(slope_of(lagged, c(2, 1.3)), c(1.7, NaN))
  expect_equal(c(tch_objective(tch_lift(lagged))$he(c(2, 1.3))), c(0, NaN, NaN, NaN))
})

test_that("an epidemic is fitted with exact derivatives", {
  cases <- c(3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4)
  sir <- function(t, y, parms) {
    with(as.list(c(y, parms)), list(c(-beta * s * i / 763, beta * s * i / 763 - gamma * i)))
  }
  nll <- function(p, tolerance = 1e-6) {
    course <- ode(c(s = 762, i = 1), 0:14, sir, exp(p), rtol = tolerance, atol = tolerance)
    -sum(dpois(cases, course[-1, "i"], log = TRUE))
  }
  expect_silent(fit <- tch_mle(nll, c(beta = 0.3, gamma = -1)))
  expect_identical(fit$derivatives, "exact")
  expect_equal(fit$value, nll(coef(fit), 1e-11))
  expect_equal(fit$hessian, optimHess(coef(fit), nll, tolerance = 1e-11), tolerance = 1e-4)
})

test_that("a parameter that an integrand only compares is not taken for a constant", {
  step <- function(a) {
    a + integrate(function(x) vapply(x, function(v) if (v < a) 1 else 0, 0), 0, 1)$value
  }
  guarded <- function(a) a + integrate(function(x) if (a > 0) x else -x, 0, 1)$value
  slope <- function(f) as.double(tch_jacobian(tch_lift(f), tensor(0.3, "float64")))
  expect_true(is.nan(slope(step)))
  expect_equal(slope(guarded), 1)
})
