# A replayed `x[i] <- v` gives the memory of its input to its result; see src/plan/handover.h.

handover_steps <- expression(
  x[i, ] <- v, x[3, ] <- x[3, ] * 2 + 1, x[2, ] <- x[1, ], x[c(5, 5, 7)] <- c(1, 2, 3) * v[1],
  x[i, ] <- x[i + 1, ] - v, total <- total + sum(x), x[1:2, 2] <- v[1:2], before <- x,
  total <- total + x[i, 1], if (v[1] > 0) x[i, 1] <- 0, x[i, 2] <- NA
)

test_that("every version of an input keeps its values, whatever a replay does with its memory", {
  for (seed in 1:24) {
    set.seed(seed)
    steps <- as.list(sample(handover_steps, sample(3, 1), TRUE))
    code <- c(quote(total <- before <- v[1]), steps, quote(list(x, total, before)))
    code <- as.call(c(quote(`{`), code))
    f <- function_of(c("x", "i", "v"), code)
    compiled <- tch_compile(f, strict = TRUE)
    values <- matrix(stats::rnorm(16000), 4000)
    x <- f64(values)
    if (seed %% 2 == 0) x <- x$contiguous()$clone()
    kept <- list()
    for (round in 1:12) {
      i <- sample(3, 1)
      v <- stats::rnorm(4, 1)
      # Some versions have a view, a copy or a plain write too.
      other <- switch(sample(8, 1), x$narrow(1, 1, 4), x$clone(), x[4, 1] <- values[4, 1] <- round)
      kept[[round]] <- list(x, values, other, if (is_tensor(other)) as.array(other))
      found <- compiled(x, tensor(i, "int64"), f64(v))
      expected <- f(values, i, v)
      if (round %% 4 == 0) expect_equal(lapply(found, as.double), lapply(expected, as.double))
      x <- found[[1]]
      values <- expected[[1]]
    }
    is_right <- vapply(sample(kept), function(old) {
      identical(as.array(old[[1]]), old[[2]]) &&
        (is.null(old[[4]]) || identical(as.array(old[[3]]), old[[4]]))
    }, NA)
    expect(all(is_right), deparse1(code))
  }
})

test_that("a replayed assignment to an argument allocates no copy of it", {
  for (step in handover_steps[1:5]) {
    f <- tch_compile(function_of(c("x", "i", "v"), call("{", step, quote(x))))
    x <- tch_zeros(50000, 4)
    call_once <- function() x <<- f(x, tensor(2L, "int64"), tch_ones(4))
    for (round in 1:3) call_once()
    before <- .Call(C_allocated)
    for (round in 1:10) call_once()
    expect_lt(.Call(C_allocated) - before, 1e5)
  }
})
