random_subscript <- function(size) {
  some <- function() sample(0:4, 1)
  switch(sample(10, 1),
    sample.int(size + 1, some(), TRUE) - 1L,
    sample(size + 1, 1) + sample(c(0, -0.5), 1),
    -(sample.int(size + 2, some(), TRUE) - 1),
    runif(size) < 0.5,
    runif(some()) < 0.5,
    seq_len(size)[c(TRUE, FALSE)],
    rev(seq_len(size)),
    sample(list(NULL, TRUE, c(1, -1), NA, factor("a"), 0.5, -1.5), 1)[[1]],
    quote(empty),
    quote(empty)
  )
}

random_subscripts <- function(shape) {
  if (runif(1) < 0.7) return(lapply(shape, random_subscript))
  if (runif(1) < 0.6 || length(shape) == 1) return(list(random_subscript(prod(shape))))
  if (runif(1) < 0.3) return(list(array(runif(prod(shape)) < 0.5, shape)))
  list(vapply(shape, function(size) sample(c(0, seq_len(size), size + 1), 2, TRUE), c(0, 0)))
}

spelled <- function(subscripts, as_tensors = FALSE) {
  lapply(subscripts, function(subscript) {
    if (is.symbol(subscript)) return(substitute())
    if (!as_tensors || is.null(subscript) || anyNA(subscript) || runif(1) < 0.5) return(subscript)
    tensor(subscript)
  })
}

attempt <- function(f, arguments) {
  tryCatch(suppressWarnings(do.call(f, arguments)), error = identity)
}

test_that("thousands of random subscripts do what they do in base R", {
  set.seed(22)
  disagreements <- character()
  errors <- 0
  for (i in 1:3000) {
    shape <- sample(0:4, sample(4, 1), TRUE, prob = c(1, 3, 6, 6, 6))
    values <- random_array(shape)
    x <- random_layout(values)
    subscripts <- random_subscripts(shape)
    value <- rnorm(sample(c(0, 1, 1, 1, 2, 4), 1))
    read <- attempt(`[`, c(list(values), spelled(subscripts)))
    if (runif(1) < 0.3 && is.numeric(read)) value <- read + 1
    extras <- list(`[` = list(drop = runif(1) < 0.7), `[<-` = list(value = value))
    # Base R does not look at the subscripts when nothing is put into an empty array.
    for (f in names(extras)[c(TRUE, length(values) + length(value) > 0)]) {
      expected <- attempt(f, c(list(values), spelled(subscripts), extras[[f]]))
      found <- attempt(f, c(list(x), spelled(subscripts, TRUE), extras[[f]]))
      # Where base R gives NA, grows the array or skips an NA subscript, the contract has an error.
      must_fail <- !is.numeric(expected) || anyNA(expected) ||
        anyNA(Filter(is.atomic, subscripts), TRUE) ||
        (f == "[<-" && length(expected) != length(values))
      errors <- errors + must_fail
      if (must_fail) expected <- "error"
      outcome <- if (inherits(found, "ctensor_error")) "error" else as_r_value(found)
      if (!identical(outcome, expected)) {
        disagreements <- c(disagreements, deparse1(list(f, shape, subscripts, extras[[f]])))
      }
    }
    if (!identical(as.array(x), values)) disagreements <- c(disagreements, "x changed")
  }
  expect_identical(head(disagreements), character())
  expect_lt(errors, 3000)
})

test_that("one selected element is 0-d, however it was spelled", {
  x <- tensor(matrix(1:6, 2))
  for (y in list(x[3], x[1, 2], x[x == 3], x[cbind(1, 2)], x[-2, c(0, 2)], x[[3]], x[[1, 2]])) {
    expect_identical(list(y$shape, y$item()), list(integer(), 3L))
  }
  expect_identical(x[3, drop = FALSE]$shape, 1L)
  expect_values(sum(x)[c(1, 1)], c(21, 21))
})

test_that("an argument that is missing further up is an empty subscript", {
  pick <- function(x, i, j = 2) x[i, j]
  expect_values(pick(tensor(matrix(1:6, 2))), 3:4)
  expect_values(`[<-`(tensor(matrix(1:4, 2)), 1, , 0L), rbind(0L, c(2L, 4L)))
})

test_that("[[ chooses one element, as in base R", {
  for (values in list(c(5, 6), c(5, 6, 7), 5)) {
    for (i in list(1, 2, 4, 0, -1, -2, -4, 1.9, TRUE, FALSE, 1:2, NULL)) {
      expected <- attempt(`[[`, list(values, i))
      found <- attempt(`[[`, list(f64(values), i))
      if (is.numeric(expected)) expect_values(found, expected)
      expect_identical(inherits(found, "ctensor_error"), !is.numeric(expected))
    }
  }
  x <- tch_zeros(2, 2)
  x[[2, 1]] <- 1
  x[[4]] <- 2
  expect_values(x, matrix(c(0, 1, 0, 2), 2))
  expect_fails(x[[1]] <- 1:2, "shape")
})

test_that("the contract's errors say why", {
  x <- tensor(1:3)
  expect_fails(x[4], "index", "out of range")
  expect_fails(x[4] <- 1L, "index", "cannot grow")
  expect_fails(x[c(1, NA)], "index", "NA")
  expect_fails(x["a"], "index", "names")
  expect_fails(x[1, 1], "index", "2 subscripts")
  expect_fails(x[tensor(1, "uint8")], "dtype", "\\$to\\(\"bool\"\\)` or `\\$long")
  for (value in list(0.5, NA, 2^31, tensor(0.5), tensor(2^31, "int64"))) {
    expect_fails(x[1] <- value, "value")
  }
  expect_fails(x[1] <- "1", "dtype")
  expect_warning(x[1:3] <- c(7, 8), "not a multiple")
  expect_values(x, c(7L, 8L, 7L), "int32")
  truth <- x > 7
  expect_fails(truth[1] <- 2, "value")
  truth[1] <- 1
  expect_values(truth, c(TRUE, TRUE, FALSE))
})

test_that("[<- changes one variable and nothing else", {
  ways <- alist(
    other <- x,
    other <- list(x)[[1]],
    other <- identity(x),
    other <- x$view(-1),
    other <- x$add_(0),
    other <- tch_eval(x),
    other <- x$clone(),
    other <- x[],
    other <- x * 1,
    other <- structure(x, note = 1),
    other <- `$<-`(x, "requires_grad", FALSE),
    other <- `[<-`(x, 1, value = 1),
    other <- (function(y) function() y)(x)(),
    other <- unserialize(serialize(x, NULL)),
    {
      other <- x
      other[2] <- 1
    },
    {
      other <- x
      other$requires_grad <- FALSE
    },
    {
      other <- x
      x$requires_grad <- FALSE
    },
    {
      other <- x
      x <- x$view(-1)
    }
  )
  for (way in ways) {
    for (prepare in list(identity, compiler::cmpfun)) {
      run <- prepare(eval(bquote(function(n) {
        x <- tch_ones(n)
        x[2] <- 1
        .(way)
        x[1] <- 5
        x[1] <- 7
        first <- as.array(other)[1]
        other[3] <- 9
        c(first, as.array(x)[c(1, 3)])
      })))
      expect_identical(c(run(3), run(1e4)), rep(c(1, 7, 1), 2), label = deparse1(way))
    }
  }
})

test_that("[<- keeps value semantics in functions and lists", {
  x <- tch_zeros(1e4)
  change <- function(y) {
    y[1] <- 1
    y
  }
  expect_identical(c(change(x)[1]$item(), x[1]$item()), c(1, 0))
  a <- list(x = tch_zeros(1e4))
  a$x[1] <- 1
  b <- a
  b$x[1] <- 2
  a[["x"]][2] <- 3
  expect_values(c(a$x[1:2], b$x[1:2]), c(1, 3, 2, 0))
})

test_that("[<- in a loop copies the tensor at most once", {
  allocations <- function(code) {
    tch_empty_cache()
    before <- live_bytes()
    code
    sum(tch_memory()[-1]) - before
  }
  fill <- function() {
    x <- tch_ones(500, 2000)
    holder <- list(x = tch_ones(500, 2000))
    for (i in 2:20) {
      x[i, ] <- x[i - 1, ] * 2
      x[[i, 1]] <- x$size(1) * x[[1, 1]]
      holder$x[i, c(9, 3)] <- x[i, 2]
    }
    expect_values(c(x[20, 1:2], holder$x[20, 3]), c(500, 2^19, 2^19))
  }
  for (f in list(fill, compiler::cmpfun(fill))) expect_lt(allocations(f()), 4 * 4.3e6)
})

test_that("a range that is written from its own neighbours reads their old values", {
  set.seed(35)
  smooth <- function(u) {
    i <- 2:199
    for (step in 1:3) u[i, i] <- u[i - 1, i] + u[i, i + 1] - u[i, i]
    u[-1, ] <- u[-200, ] * 2
    u
  }
  values <- random_array(c(200, 200))
  expect_values(smooth(f64(values)), smooth(values))
  x <- f64(values)
  x$narrow(1, 2, 199)$copy_(x$narrow(1, 1, 199) + 1)
  expect_values(x, rbind(values[1, ], values[-200, ] + 1))
})

test_that("a single value that is taken or written several times has the gradient of each", {
  x <- tensor(c(1, 2), "float64", requires_grad = TRUE)
  slope <- function(y) tch_grad(sum(y), x)[[1]]
  expect_values(slope(x[2][c(1, 1, 1)] * 1:3), c(0, 6))
  expect_values(slope(x[2][tensor(c(1L, 1L))]), c(0, 2))
  expect_values(slope(x[2][tensor(1L)]), c(0, 1))
  expect_values(slope(x[2][tensor(TRUE)]), c(0, 1))
  expect_values(slope(`[<-`(x[1] * 5, c(1, 1), value = x * 3)), c(0, 3))
  expect_values(`[<-`(x[1] * 5, c(1, 1), value = x * 3), 6)
})

test_that("many rows are gathered as in R, from positions of any dtype and stride", {
  set.seed(76)
  for (shape in list(c(9000, 20), c(300, 1100), c(500, 7, 30))) {
    values <- array(runif(prod(shape)), shape)
    x <- tensor(values, "float64")$contiguous()
    positions <- matrix(sample(shape[1], 40 * min(shape[1], 2500), TRUE), 40)
    rows_of <- function(x, i) if (length(shape) == 2) x[i, ] else x[i, 2:6, ]
    for (dtype in c("int64", "int32", "int16", "float64", "float32")) {
      i <- tch_unbind(tensor(positions, dtype), 1)[[3]]
      expect_same_bits(rows_of(x, i), rows_of(values, positions[3, ]))
    }
    # One position at the end that is not plain brings in R's other rules.
    for (last in c(0, 1.5)) {
      i <- c(positions[3, ], last)
      expect_same_bits(rows_of(x, i), rows_of(values, i))
    }
    expect_error(rows_of(x, c(positions, shape[1] + 1)), "out of range")
    expect_error(x$index_select(1, c(positions, 1.5)), "whole numbers")
  }
})
