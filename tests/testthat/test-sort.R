test_that("order statistics and scans give what PyTorch gives", {
  expect_pytorch("sort")
})

test_that("sorting is stable at every length and in every dtype", {
  set.seed(19)
  for (n in c(64, 65, 1000, 5000)) {
    for (dtype in c(float_dtypes, integer_dtypes)) {
      wild <- if (dtype %in% float_dtypes) c(rnorm(n) * 100, Inf, -Inf, NaN, NA, 0, -0)
      x <- tensor(sample(c(0:127, wild), n, TRUE), dtype)
      if (dtype != "uint8") x <- x * sample(c(-1L, 1L), n, TRUE)
      expect_near(tch_argsort(x), order(as.double(x)), 0)
      expect_near(x$argsort(1, TRUE), order(-as.double(x), na.last = FALSE), 0)
    }
  }
})

test_that("searchsorted and scans agree with base R on large inputs", {
  set.seed(20)
  breaks <- sort(round(rnorm(500), 1))
  values <- round(rnorm(1e4), 1)
  expect_near(tch_searchsorted(f64(breaks), values, TRUE), findInterval(values, breaks) + 1)
  values <- random_array(c(300, 600))
  expect_near(f64(values)$cumsum(1), apply(values, 2, cumsum))
  expect_near(f64(values)$cumsum(2), t(apply(values, 1, cumsum)))
  expect_values(tch_full(1e7, 0.1)$cumsum(1)[1e7], 1e6)
})

test_that("a count out of range is an error", {
  expect_fails(tch_topk(1:3, 4), "index", "`k`")
  expect_fails(tch_kthvalue(1:3, 0), "argument", "`k`")
  expect_fails(tch_quantile(1:3, 1.5), "value", "`q`")
  expect_fails(tch_bincount(0:2), "index")
})

test_that("a part of a long row's order is that part of the whole order", {
  set.seed(31)
  rows <- function(n) {
    sampled <- seq(0, by = 16, length.out = n %/% 16) + (37 * (seq_len(n %/% 16) - 1)) %% 16 + 1
    list(
      rnorm(n) * 30, sample(3, n, TRUE), seq_len(n) %% 16, sort(runif(n) * 100), rep(7, n),
      replace(runif(n) * 50, sampled, 100), # a sample that misleads
      replace(rnorm(n), sample(n, n %/% 3), c(NaN, Inf, -Inf))[seq_len(n)]
    )
  }
  for (values in c(rows(513), rows(20007))) {
    whole <- all(is.finite(values))
    for (dtype in c("float32", "float64", if (whole) c("int8", "int64"))) {
      x <- tensor(if (dtype %in% float_dtypes) values else round(values) %% 128, dtype)
      up <- order(as.double(x))
      down <- order(-as.double(x), na.last = FALSE)
      for (k in c(1, 10, length(up) %/% 2 - 1)) {
        expect_near(x$topk(k)$indices, down[1:k], 0)
        expect_near(x$topk(k, largest = FALSE)$indices, up[1:k], 0)
        expect_near(x$kthvalue(k)$indices, up[k], 0)
      }
      if (whole) expect_near(x$median(), median(as.double(x)), 0)
    }
  }
  values <- random_array(c(900, 40))
  expect_near(f64(values)$topk(3, 1)$indices, apply(-values, 2, order)[1:3, ], 0)
})
