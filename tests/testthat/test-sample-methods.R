start <- list(b = c(0, 0), beta = 0, S = matrix(0, 2, 2))
draws <- withr::with_seed(1, array(rnorm(200 * 3 * 7), c(200, 3, 7)))
sample <- new_test_sample(draws, start)

test_that("variables are chosen by name, part or position", {
  chosen <- function(variables) summary(sample, variables)$variable
  expect_identical(chosen(c("S[1,2]", "b")), c("S[1,2]", "b[1]", "b[2]"))
  expect_identical(chosen(-(2:6)), c("b[1]", "S[2,2]"))
  expect_identical(as.array(sample, "beta"), sample$draws[, , 3, drop = FALSE])
  expect_error(chosen("be"), "no variable `be`. It has `b`, `beta` and `S`")
  for (wrong in list(8, 0, NA, character(), list(1), sum)) {
    expect_error(chosen(wrong), class = "ctensor_error_argument")
  }
})

test_that("summaries and tables hold the draws, chain after chain", {
  found <- summary(sample, probs = c(0.025, 1))
  expect_equal(found$sd, apply(draws, 3, sd))
  expect_equal(found$q2.5, apply(draws, 3, quantile, 0.025))
  expect_identical(found$q100, apply(draws, 3, max))
  expect_identical(dim(summary(sample, "beta", probs = numeric())), c(1L, 8L))
  frame <- as.data.frame(sample)
  expect_named(frame, c(found$variable, ".chain", ".iteration", ".draw"))
  expect_identical(frame[["S[2,1]"]], draws[cbind(frame$.iteration, frame$.chain, 5)])
  expect_identical(unname(as.matrix(sample)), unname(as.matrix(frame[1:7])))
  expect_identical(data.frame(sample, check.names = FALSE), frame)
})

test_that("a row is printed to the precision that its spread needs", {
  scaled <- tch_derive(sample, function(p) {
    c(far = 1e4 + p$beta / 100, tiny = p$beta * 1e-12, one = 1, zero = 0, none = NA)
  })
  lines <- capture.output(print(scaled))
  expect_identical(lines[1], "Sample of 5 derived values: 3 chains of 200 draws")
  expect_match(lines[3], "^far +(9999|10000)\\.\\d{3,4} +0\\.0")
  expect_match(lines[4], "^tiny .*e-12")
  expect_output(print(scaled, "one"), "one +1.00 +0.00 +1.00 +1.00 +1.00 +NA +NA +NA$")
})

test_that("a plot has pages of four variables, takes any draws, and leaves par() as it was", {
  folder <- withr::local_tempdir()
  withr::local_pdf(file.path(folder, "%d.pdf"), onefile = FALSE)
  par(cex = 0.7)
  before <- par(c("mfrow", "mar", "las", "cex"))
  sample$diagnostics[5, 2, "divergent"] <- 1
  expect_invisible(plot(sample))
  plot(sample, 1:7, las = 1, col = c("black", "blue"))
  odd <- function(p) c(p$beta > 0, 0.5, NA, 1 / max(p$beta, 0), max(p$beta - 3, 0))
  expect_silent(plot(tch_derive(sample, odd), "value"))
  expect_silent(plot(new_test_sample(draws[1, 1, 1:2, drop = FALSE])))
  expect_length(list.files(folder), 6)
  expect_identical(par(names(before)), before)
})

test_that("an argument that a method does not know is an error", {
  withr::local_pdf(NULL)
  for (method in c(print, summary, plot, as.array, as.matrix, as.data.frame)) {
    expect_error(method(sample, pars = "b"), "of a sample takes no argument `pars`")
  }
  expect_error(summary(sample, probs = 2), class = "ctensor_error")
})

test_that("a function gets each draw in the form of `start`, and its results are a sample", {
  derived <- tch_derive(sample, function(p) {
    list(v = p$S %*% p$b, more = list(is_up = p$beta > 0, twice = tensor(p$b, "float64") * 2))
  })
  labels <- c("v[1,1]", "v[2,1]", "more$is_up", "more$twice[1]", "more$twice[2]")
  expect_identical(summary(derived)$variable, labels)
  products <- rowSums(draws[, , c(5, 7)] * draws[, , 1:2], dims = 2)
  expect_equal(c(as.array(derived, "v[2,1]")), c(products))
  expect_identical(c(as.array(derived, "more")), c(draws[, , 3] > 0, 2 * draws[, , 1:2]))
  again <- tch_derive(derived, function(p) c(a = p$more$twice[2] / 2, a = nrow(p$v)))
  expect_identical(c(as.array(again)), c(draws[, , 2], rep(2, 600)))
  expect_identical(summary(again)$variable, c("a", "a.1"))
  expect_true(all(rapply(unclass(derived), is.atomic)))
})

test_that("a function may draw random numbers", {
  predicted <- withr::with_seed(2, tch_derive(sample, function(p) rnorm(1, p$beta)))
  expect_identical(c(as.array(predicted)), withr::with_seed(2, rnorm(600, draws[, , 3])))
})

test_that("a function that fails or changes its form is refused, with the draw", {
  last <- draws[7, 2, 3]
  derive <- function(usual, odd) tch_derive(sample, function(p) if (p$beta == last) odd else usual)
  expect_error(derive(1, stop("too odd")), "draw 7 of chain 2: too odd")
  expect_error(derive(1:2, 1), "draw 7 of chain 2", class = "ctensor_error_shape")
  expect_error(derive(list(a = 1:2, b = 1), list(a = 1, b = 1:2)), "one form")
  expect_error(derive(list(a = 1, b = 2), list(b = 2, a = 1)), "one form")
  expect_error(derive(c(a = 1, b = 2), c(b = 2, a = 1)), "one form")
  expect_error(derive(1, "a"), "must return numbers")
  expect_error(derive(numeric(), 1), "at least one")
  long <- new_test_sample(array(0, c(1e6, 1, 1)))
  expect_error(tch_derive(long, function(p) numeric(1e6)), class = "ctensor_error_memory")
})

test_that("posterior takes a sample", {
  skip_if_not_installed("posterior")
  expect_identical(c(unclass(posterior::as_draws(sample))), c(draws))
  expect_equal(as.data.frame(posterior::as_draws_df(sample)), as.data.frame(sample))
  expect_identical(dim(posterior::as_draws_rvars(sample)$S), c(2L, 2L))
  expect_error(posterior::as_draws(sample, pars = "b"), "takes no argument")
})

test_that("loo takes derived log likelihoods, and finds the exact figure of a normal mean", {
  skip_if_not_installed("loo")
  y <- qnorm(ppoints(30), 2)
  log_lik <- function(p) dnorm(y, p, log = TRUE)
  fitted <- seeded_sample(function(p) -log_lik(p), 0)
  derived <- tch_derive(fitted, function(p) list(y = rnorm(30, p), log_lik = log_lik(p)))
  found <- expect_silent(loo::loo(derived))
  exact <- dnorm(y, (sum(y) - y) / 29, sqrt(30 / 29), log = TRUE)
  expect_equal(found$pointwise[, "elpd_loo"], exact, tolerance = 0.005, ignore_attr = TRUE)
  values <- as.array(derived, "log_lik")
  shares <- unname(loo::relative_eff(exp(values)))
  expect_equal(find_efficiencies(values - 1000), shares, tolerance = 0.1)
  expect_identical(loo::waic(tch_derive(fitted, log_lik))$estimates, loo::waic(values)$estimates)
  expect_error(loo::loo(fitted), "not of log likelihoods")
  expect_error(loo::loo(tch_derive(fitted, function(p) sum(log_lik(p)))), "without `sum")
  expect_error(loo::waic(tch_derive(fitted, function(p) list(a = p, b = p))), "named `log_lik`")
  expect_error(loo::loo(derived, moment_match = TRUE), "takes no argument")
})
