# Value semantics. Tensors over 4 KB take another path, so each test has a small and a large size.

test_that("a tensor that is captured during an assignment keeps its values", {
  for (n in c(3, 2e4)) {
    seen <- NULL
    pick <- function(v) {
      seen <<- v
      1
    }
    x <- tch_zeros(n)
    x[pick(x)] <- 5
    expect_values(c(seen[1], x[1]), c(0, 5))
    x[[pick(x)]] <- 6
    expect_values(c(seen[1], x[1]), c(5, 6))
    expect_values(x + (x[1] <- 1) * 0, c(6, numeric(n - 1)))
  }
})

test_that("a bound method keeps the values that it was bound to", {
  for (n in c(3, 2e4)) {
    x <- tch_zeros(n)
    total <- x$sum
    x[1] <- 5
    expect_values(c(total(), x$sum()), c(0, 5))
    expect_values(x$add(x[2] <- 1)[1:2], c(6, 1))
  }
})

test_that("every version of a tensor stays what it was, whichever is written or read next", {
  set.seed(41)
  for (round in seq_len(5 * test_effort)) {
    arrays <- list(random_array(c(60, 400)))
    tensors <- list(random_layout(arrays[[1]]))
    for (step in 1:120) {
      k <- if (runif(1) < 0.8) length(arrays) else sample(length(arrays), 1)
      where <- list(
        list(sample(60, 1), TRUE), list(sample(24000, 3)), list(c(2, 2, 9), sample(400, 2)),
        list(sample(24000, 1)), list(-1, TRUE)
      )[[sample(5, 1, prob = c(3, 3, 3, 3, 1))]]
      assigned <- function(x) do.call(`[<-`, c(list(x), where, value = step))
      arrays <- c(arrays, list(assigned(arrays[[k]])))
      tensors <- c(tensors, assigned(tensors[[k]]))
      k <- sample(length(arrays), 1)
      switch(sample(12, 1),
        arrays[[k]] <- 0 * as.array(tensors[[k]]$mul_(1)) + arrays[[k]],
        {
          tensors[[k]]$select(1, 1)$add_(1)
          arrays[[k]][1, ] <- arrays[[k]][1, ] + 1
        },
        tensors[[k]] <- unserialize(serialize(tensors[[k]], NULL)),
        {
          tensors[[k]] <- NULL
          arrays[[k]] <- NULL
          invisible(gc(FALSE, FALSE, FALSE))
        }
      )
    }
    order <- sample(length(arrays))
    expect_true(identical(lapply(tensors[order], as.array), arrays[order]))
  }
})

test_that("an old version has its own gradient", {
  p <- tensor(c(2, 3), "float64", requires_grad = TRUE)
  old <- tch_ones(2e4, dtype = "float64") * p[1]
  new <- old
  new[1:3] <- p[2]
  expect_values(tch_grad(sum(new^2), p, retain_graph = TRUE)[[1]], c(4 * (2e4 - 3), 18))
  expect_values(tch_grad(sum(old^2), p)[[1]], c(8e4, 0))
})

test_that("a variable that is left behind does not make a loop of assignments grow", {
  before <- live_bytes(collect = TRUE)
  first <- x <- tch_zeros(50, 1000)
  for (i in 1:2000) x[i %% 50 + 1, ] <- i
  expect_lt(live_bytes(collect = TRUE) - before, 4 * 2e5)
  expect_values(c(sum(first), x[1, 1]), c(0, 2000))
})

test_that("no result of a base verb aliases its input", {
  for (n in c(2, 50)) {
    for (code in alist(
      unname(x), `names<-`(x, NULL), `dimnames<-`(x, NULL), stats::setNames(x, NULL), +x, x[], c(x),
      `colnames<-`(x, NULL), `rownames<-`(x, NULL), `dim<-`(x, dim(x)), t(t(x)), aperm(x, 1:2),
      cbind(x), rbind(x), head(x, n), tail(x, n), rep(x, 1), na.omit(x), subset(x), rev(x),
      scale(x, FALSE, FALSE), replace(x, 0, 1), round(x), x[, ], unique(x), sort(x), append(x, NULL)
    )) {
      x <- tensor(matrix(seq_len(n^2), n))
      eval(code)$zero_()
      expect(x[1] == 1, paste(deparse1(code), "aliases its input"))
    }
  }
})
