test_that("a gradient is never that of a state which has changed since the value", {
  skip_if(test_device != "cpu")
  file <- withr::local_tempfile(lines = "1")
  # Each has a factor that is 1, and then a change that makes it 10.
  cases <- list(
    alist(lambda, lambda <- 10), alist(long[300], long[300] <- 10),
    alist(settings$k, settings$k <- 10), alist(helper(), helper <- function() 10),
    alist(weight, weight$mul_(10)), alist(weight, weight <- other),
    alist(pair[1], pair[1] <- 10), alist(pair[1], view$fill_(10)),
    alist(getOption("ctensor_test_factor", 1), options(ctensor_test_factor = 10)),
    alist(as.numeric(readLines(file)), writeLines("10", file)), alist(given, weight$mul_(10))
  )
  for (case in cases) {
    for (compile in c(FALSE, TRUE)) {
      # After four rounds, a plan gives the value and the gradient at once.
      for (rounds in c(0, if (compile) 4)) {
        withr::local_options(ctensor_test_factor = NULL)
        writeLines("1", file)
        scope <- list2env(list(
          lambda = 1, long = rep(1, 300), settings = list2env(list(k = 1)), helper = function() 1,
          weight = f64(1), other = f64(10), pair = f64(c(1, 1)), file = file
        ), parent = globalenv())
        scope$view <- scope$pair$narrow(1, 1, 1)
        f <- eval(bquote(function(b, given) .(case[[1]]) * sum(b^2)), scope)
        objective <- tch_objective(f, compile = compile)
        run <- function(name) suppressMessages(objective[[name]](1, scope$weight))
        for (name in c(rep(c("fn", "gr"), rounds), "fn")) run(name)
        eval(case[[2]], scope)
        expect_identical(run("gr"), 20, label = paste(deparse1(case[[2]]), compile, rounds))
      }
    }
  }
})

test_that("the value and the gradient of a pure function share one evaluation", {
  skip_if(test_device != "cpu")
  for (compile in c(FALSE, TRUE)) {
    lambda <- 1
    objective <- tch_objective(function(b) lambda * b * tch_rand(1), compile = compile)
    for (round in 1:12) {
      lambda <- round %/% 7 + 1
      expect_identical(objective$fn(2) / 2, objective$gr(2))
    }
  }
})

test_that("a compiled objective gives the plain one's values, gradients and Hessians", {
  skip_if(test_device != "cpu")
  x <- f64(cbind(1, matrix(rnorm(120), 40)))
  f <- function(b, y, ridge = 0) {
    eta <- x$mv(b[1:4])
    sum(exp(eta) - y * eta + lgamma(exp(b[5]) + y)) + ridge * sum(b^2)
  }
  y <- rpois(40, 2)
  plain <- tch_objective(f)
  compiled <- tch_objective(f, compile = TRUE)
  for (i in 1:12) {
    b <- rnorm(5) / 3
    ridge <- i %/% 7
    if (i %% 3 > 0) expect_identical(compiled$fn(b, y, ridge = ridge), plain$fn(b, y, ridge))
    if (i > 3) expect_identical(compiled$gr(b, y, ridge = ridge), plain$gr(b, y, ridge))
    expect_equal(compiled$he(b, y, ridge = ridge), plain$he(b, y, ridge), tolerance = 1e-13)
  }
  for (state in mget(c("for_value", "for_slope", "for_hessian"), environment(compiled$fn))) {
    expect_length(cache_of(state)$reason, 0)
  }
  expect_gt(count_replays(cache_of(environment(compiled$fn)$for_slope)), 3)
  expect_gt(count_replays(cache_of(environment(compiled$fn)$for_hessian)), 3)
})

test_that("a compiled objective reproduces glm()", {
  skip_if(test_device != "cpu")
  reference <- glm(am ~ wt + hp, binomial, mtcars, control = list(epsilon = 1e-14))
  x <- f64(model.matrix(reference))
  objective <- tch_objective(compile = TRUE, function(b) {
    tch_binary_cross_entropy_with_logits(x$mv(b), f64(mtcars$am), reduction = "sum")
  })
  fit <- nlminb(numeric(3), objective$fn, objective$gr, objective$he)
  expect_equal(fit$par, unname(coef(reference)), tolerance = 1e-6)
  expect_equal(solve(objective$he(fit$par)), unname(vcov(reference)), tolerance = 1e-5)
})

test_that("an objective that draws uses one draw for a value and its gradient", {
  skip_if(test_device != "cpu")
  run <- function(compile) {
    set.seed(1)
    objective <- tch_objective(function(b) sum((b - tch_randn(2))^2), compile = compile)
    lapply(1:12, function(i) list(objective$fn(c(i, 1)), if (i > 5) objective$gr(c(i, 1))))
  }
  expect_identical(run(TRUE), run(FALSE))
})

test_that("a fit's Hessian of a long loop needs no plan, unless differences cannot confirm it", {
  y <- sin(1:150)
  loop <- function(last) {
    tch_lift(function(p) {
      level <- total <- 0
      for (value in y) {
        level <- p[1] + tanh(p[2]) * level + value
        total <- total - dnorm(value, level / 2, exp(p[3]), log = TRUE)
      }
      total + last(p)
    })
  }
  # The second ending has a kink close by, and the third makes the Hessian nearly singular.
  endings <- list(
    function(p) 1e6 * p[4]^2, function(p) p[4]^2 + abs(p[1] - 0.10001),
    function(p) 1e12 * (p[4] + p[1])^2
  )
  par <- c(0.1, 0.4, -1, 1e-4)
  for (k in seq_along(endings)) {
    f <- loop(endings[[k]])
    objective <- compiled_objective(f, "float64", is_alone = TRUE)
    objective$gr(par)
    expect_equal(objective$he(par), tch_objective(f)$he(par), tolerance = 1e-10)
    expect_length(cache_of(environment(objective$he)$for_hessian)$plans, if (k == 1) 0 else 1)
  }
})
