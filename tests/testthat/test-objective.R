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
