# The value and two derivatives of `f` at each of `points`, from one compiled objective.
follow_points <- function(f, points) {
  objective <- tch_objective(tch_lift(f), compile = TRUE)
  lapply(points, function(p) unname(c(objective$fn(p), objective$gr(p), objective$he(p))))
}

test_that("a selection between single numbers needs no new recording", {
  y <- sin(1:12)
  runs <- 0
  count <- function() runs <<- runs + 1
  for (term in alist(
    ifelse(e < 0, p$b * e^2, ifelse((e >= 0.5), e^3, 0)), (e < 0) * p$b * e^2 + (e >= 0.5) * e^3,
    as.numeric(0 > e) * p$b * e^2 + e^3 * ifelse(e < 0.5, 0, 1)
  )) {
    f <- eval(bquote(function(p) {
      count()
      total <- 0
      for (value in y) {
        e <- value - p$a
        total <- total + .(term)
      }
      total + sum(p$u^2)
    }))
    lifted_f <- tch_lift(f)
    split <- function(x) lifted_f(list(a = x[[1]], b = 2, u = x[[2]]))
    locate <- build_joint(split, function(theta, u) FALSE)
    shifts <- c(-0.7, 0.1, 0.6)
    expected <- vapply(shifts, function(a) f(list(a = a, b = 2, u = 1)), 0)
    runs <- 0
    found <- vapply(shifts, function(a) locate(tensor(a, "float64"), tensor(1, "float64"))$value, 0)
    expect_equal(found, expected)
    expect_identical(runs, 1)
  }
})

test_that("the side that is not chosen leaves no trace", {
  points <- list(c(a = 2, b = 3), c(a = -1, b = 2), c(a = 0, b = 1), c(a = 3, b = 0.5))
  short <- 5
  for (sides in list(
    alist(log(p[1]) * sqrt(p[1]) * p[2], p[2]^2), alist(p[2] / p[1], exp(p[2])),
    alist(p[1]^p[2], 1), alist(p[2] * NA, p[1] * p[2]), alist(p[1:2], p[2]^3), alist(2L, 1L)
  )) {
    selected <- eval(bquote(function(p) p[2] * ifelse(p[1] > 0, .(sides[[1]]), .(sides[[2]]))))
    branched <- eval(bquote(function(p) p[2] * (if (p[1] > 0) .(sides[[1]]) else .(sides[[2]]))[1]))
    expect_equal(follow_points(selected, points), follow_points(branched, points))
  }
  for (side in alist(short[[2]], absent, short[0])) {
    f <- eval(bquote(function(p) ifelse(p[2] > 0, p[1] * p[2], .(side))))
    expect_equal(follow_points(f, points)[[4]], c(1.5, 0.5, 3, 0, 1, 1, 0))
  }
})

test_that("a selection keeps R's names, NA, and the user's own functions", {
  exp <- function(x) stop("This side is not chosen.")
  f <- function(p) {
    picked <- ifelse(p["a"] > 0, p["b"], exp(p["b"]))
    gap <- ifelse(p["a"] * NA > 0, 1, 2)
    ifelse(p["a"] > 0, p["b"], 0)[["a"]] * picked + is.na(gap) + c(10, 20)[ifelse(p[1] > 2, 1, 2)]
  }
  points <- list(c(a = 1, b = 2), c(a = 3, b = 4), c(a = 1, b = 5))
  expect_equal(vapply(follow_points(f, points), `[`, 0, 1), c(25, 27, 46))
})
