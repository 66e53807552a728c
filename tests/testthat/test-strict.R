limits_of <- function(dtype) {
  if (dtype == "uint8") c(0, 255) else c(-1, 1) * 2^dtype_info$digits[[dtype]] - 0:1
}

# What `code` gives as doubles, or NULL if it overflows.
unless_overflow <- function(code) {
  tryCatch(as.double(code$double()), ctensor_error_value = function(error) {
    if (!grepl("overflows", conditionMessage(error))) stop(error)
  })
}

test_that("integer arithmetic is exact or an error, and an error only if it must be", {
  set.seed(62)
  # These have few enough digits for doubles to give every sum, and the size of every product.
  draw <- function(dtype, n) {
    limits <- limits_of(dtype)
    bits <- sample(dtype_info$digits[[dtype]], 1)
    values <- round(stats::runif(n, -1, 1) * 2^min(bits, 20)) * 2^max(bits - 20, 0)
    pmin(if (limits[1] == 0) abs(values) else values, limits[2] * (1 - 2^-20 * (dtype == "int64")))
  }
  calls <- alist(
    a + b, a - b, a * b, -a, abs(a), a %/% (abs(sign(b)) * 2L - 1L), a * 3L, 100L - a, a^2L,
    a %% -3L, round(a, -1), diff(c(a, b))
  )
  overflows <- 0
  for (i in 1:600) {
    dtype <- sample(integer_dtypes, 1)
    values <- list(a = draw(dtype, 3), b = draw(dtype, 3))
    code <- sample(calls, 1)[[1]]
    if (dtype == "uint8" && identical(code, calls[[6]]) || dtype == "int64" && i %% 2 == 0) next
    expected <- suppressWarnings(eval(code, values))
    if (dtype == "int64" && any(c("%%", "round") %in% all.names(code))) next
    found <- unless_overflow(eval(code, lapply(values, tensor, dtype)))
    fits <- all(expected >= limits_of(dtype)[1] & expected < limits_of(dtype)[2] + 1)
    overflows <- overflows + !fits
    expect(identical(found, if (fits) expected), paste(dtype, deparse1(code), deparse1(values)))
  }
  expect_gt(overflows, 50)
})

test_that("the last integer fits, and the next does not", {
  for (dtype in integer_dtypes) {
    low <- tensor(limits_of(dtype)[1], dtype)
    high <- tch_sub(low, 1L)
    expect_true(tch_equal(high - 1L + 1L, high) && tch_equal(low + 1L - 1L, low))
    for (code in alist(high + 1L, low - 1L, high * 2L, high + high, high^2L, high %*% high)) {
      expect_fails(eval(code), "value", paste("overflows", dtype))
    }
    for (code in if (dtype != "uint8") alist(-low, abs(low), low %/% -1L, low * -1L)) {
      expect_fails(eval(code), "value", "overflows")
    }
    expect_true(tch_equal(tch_add(high, 1L), low))
  }
  expect_fails(signif(tensor(126, "int8"), 2), "value", "130")
  expect_fails(tensor(1, "int8") + 1000L, "value", "1001")
  expect_fails(tensor(c(0L, 2000000000L))$cpu()$to_sparse() * 2L, "value", "overflows")
  expect_fails(-tensor(0:1, "uint8")$cpu()$to_sparse(), "value", "overflows")
})

test_that("totals and products of integers are exact or an error", {
  big <- tensor(c(2^62, 2^62, -2^62), "int64")
  expect_identical(as.character(sum(big)), "4611686018427387904")
  for (code in alist(
    cumsum(big), sum(big[1:2]), sum(big[1], big[2]), sum(big[1:2], na.rm = TRUE),
    sum(big[1:2]$cpu()$to_sparse())
  )) {
    expect_fails(eval(code), "value", "overflows int64")
  }
  expect_identical(as.character(tch_sum(big[1:2])), "-9223372036854775808")
  expect_values(cumsum(tensor(c(.Machine$integer.max, 1L))), c(2^31 - 1, 2^31))
  m <- tensor(matrix(c(40000L, 40000L, 1L, 2L), 2))
  for (code in alist(t(m) %*% m, crossprod(m), t(m)$cpu()$to_sparse() %*% m$cpu())) {
    expect_fails(eval(code), "value", "3200000000")
  }
  expect_values(tcrossprod(m), matrix(1600000000L + c(1L, 2L, 2L, 4L), 2))
  expect_identical(tch_matmul(t(m), m)[1]$item(), as.integer(3.2e9 - 2^32))
  expect_fails(prod(tensor(1:50)), "value", "float64")
  expect_fails(cumprod(tensor(1:50)), "value", "float64")
  expect_values(tch_cumsum(tensor(c(100L, 100L)), 1, "int8"), c(100L, -56L))
})

test_that("a cast that cannot hold an integer is an error", {
  x <- tensor(c(1L, 300L))
  for (code in alist(
    x$byte(), x$char(), tensor(x, "uint8"), (-x[1])$byte(), (x * 1e10)$int(),
    x$cpu()$to_sparse()$char(), tch_zeros(2, dtype = "int8")$copy_(x)
  )) {
    expect_fails(eval(code), "value", "cannot hold")
  }
  expect_values(x$short(), c(1L, 300L))
  expect_values(x$bool(), c(TRUE, TRUE))
  expect_values(tensor(c(-128L, 127L))$char(), c(-128L, 127L))
})

test_that("a write makes a tensor forget how small its integers were", {
  top <- .Machine$integer.max
  fill <- tch_compile(function(x, value) x$copy_(value))
  for (write in alist(
    x$fill_(top), x$add_(top - 1L), x[5] <- top, x[c(2, 9)] <- top, x$narrow(1, 2, 1)$fill_(top),
    x$index_put_(list(c(3, 1)), top), x$index_add_(1, c(7, 2), c(top - 1L, 0L)),
    for (i in 1:3) fill(x, tensor(top)), x$masked_fill_(x > 0, top)
  )) {
    x <- tch_ones(3000, dtype = "int32")
    expect_true(all(x + 1L == 2L))
    eval(write)
    expect_fails(x + 1L, "value", "overflows")
  }
  x <- tensor(c(top, integer(3000)))
  y <- x
  y[1] <- 0L
  expect_values(sum(y + 1L), 3001)
  expect_fails(x + 1L, "value", "overflows")
})

test_that("a comparison that meets NA is an error, and NaN stays IEEE", {
  for (dtype in float_dtypes) {
    x <- tensor(c(1, NA, 3), dtype)
    for (f in c(`==`, `!=`, `<`, `<=`, `>`, `>=`)) {
      expect_fails(f(x, 2), "value", "left side has NA at position 2")
      expect_fails(f(1:3, x), "value", "right side has NA")
      expect_fails(f(x[-2], NA), "value", "NA")
      expect_values(f(x[-2], 2), f(c(1, 3), 2))
    }
    expect_values(tch_lt(x, 2), c(TRUE, FALSE, FALSE))
    expect_values(tensor(c(1, NaN), dtype) < 2, c(TRUE, FALSE))
  }
  for (code in alist(
    tensor(1:2) == c(1L, NA), tensor(TRUE) != c(NA, TRUE), sum(x) > 0, tensor(c(1i, NA)) == 1,
    x$cpu()$to_sparse() > 0, tensor(c(0, 1))$cpu()$to_sparse() > NA
  )) {
    expect_fails(eval(code), "value", "has NA")
  }
  expect_identical(as.vector(tch_lift(function(x) sum(x > 2, na.rm = TRUE))(x)), 1L)
})

test_that("an NA is found however it has come into a tensor", {
  path <- withr::local_tempfile()
  through <- function(write, read, ...) {
    write(x, path)
    read(path, ...)
  }
  stepped <- function(x) {
    w <- tch_ones(length(x), dtype = "float64", requires_grad = TRUE)
    optimizer <- tch_adam(w)
    sum(w * x)$backward()
    optimizer$step()
    w
  }
  gradient <- function(f) {
    w <- tch_ones(1, length(x), dtype = "float64", requires_grad = TRUE)
    tch_grad(sum(f(w)), w)[[1]]
  }
  replayed <- function(f, ...) {
    compiled <- tch_compile(f)
    for (i in 1:4) result <- compiled(...)
    expect_gt(replays_of(compiled), 0)
    result
  }
  routes <- alist(
    x * 2 + 1, x$half()$double(), x[c(2, 1)], rev(x), c(0 * y, x), cumsum(x), x %*% t(x[1:2]),
    y + NA,
    x$sort()$values, x$softmax(1), tch_where(y > 0, x, y), tch_full(2, NA_real_), y$add_(x),
    y$fill_(NA), y$copy_(x), y$index_put_(list(c(3, 1)), x[1:2]), replace(y, 2, NA), mean(x),
    replace(y, c(3, 1), x[1:2]), y$narrow(1, 1, 2)$copy_(x[1:2])$view(-1), Re(x + 1i),
    tensor(c(1L, NA), "float32"), tensor(data.frame(a = c(NA, 1L), b = 0.5)),
    unserialize(serialize(x, NULL)), through(tch_write_npy, tch_read_npy), stepped(x),
    through(function(x, path) tch_write_safetensors(list(x = x), path), tch_read_safetensors,
      mmap = TRUE
    )$x,
    through(tch_write_csv, tch_read_csv), gradient(function(w) w * x),
    gradient(function(w) tch_layer_norm(w, length(x), x)), replayed(function(x) x + 1, x),
    replayed(function(y) y + NA, y), replayed(function(y, x) y$add_(x), y, x),
    replayed(function(x) tch_dropout(x, 0.01), x), tch_cat(list(y, x)), x$contiguous()
  )
  skip_if_not_installed("data.table")
  skip_if_not_installed("jsonlite")
  for (n in c(3, 10000)) {
    for (code in routes) {
      set.seed(1)
      x <- f64(c(1, NA, seq_len(n - 2)))
      y <- f64(seq_len(n))
      expect_true(all(y > 0))
      result <- eval(code)
      has_na <- any(is.na(as.double(result)) & !is.nan(as.double(result)))
      is_refused <- inherits(tryCatch(result > 0, error = identity), "ctensor_error_value")
      expect(is_refused == has_na, deparse1(code))
    }
  }
  # The old value of `x` is rebuilt from a buffer that has been found to hold no NA.
  y <- x
  y[2] <- 0
  expect_true(all(y >= 0))
  expect_fails(x > 0, "value", "has NA")
})

test_that("data without NA, and integers that cannot overflow, stay fused", {
  skip_if(isFALSE(getOption("ctensor.fuse")) || test_device != "cpu")
  x <- tch_eval(unserialize(serialize(tensor(c(-Inf, NaN, stats::rnorm(1e5))), NULL)))
  k <- tensor(1:1e5)
  bytes <- function(code) {
    before <- .Call(C_allocated)
    force(code)
    .Call(C_allocated) - before
  }
  expect_lt(bytes(sum((x * 2 + 1 > 0) * 3L - 1L)), 1e4)
  expect_lt(bytes(sum((k * 3L - k) %/% 2L + 1L)), 1e4)
  expect_lt(bytes(sum(tch_abs(tch_sub(k$long(), 7L)) * 2L)), 1e4)
  # What has wrapped or been a float on the way can be anything.
  for (pending in alist(tch_mul(k, 100000L), (k * 20000.5)$int(), tch_bitwise_left_shift(k, 14L))) {
    expect_fails(eval(pending) * 2L, "value", "overflows")
  }
})

test_that("a replay raises the error of the plain call", {
  top <- .Machine$integer.max
  for (n in c(2, 20000)) {
    for (case in list(
      list(function(x) sum(x * 2 > 1), 1, NA), list(function(x) sum(x[1:2] + x[1]), 1L, top),
      list(function(x) x * x + 1L, 3L, 50000L), list(function(x) -x$char(), 1L, -128L),
      list(function(x) cumsum(x$long() * 2^40), 0L, top), list(function(x) x %*% x, 1L, 50000L),
      list(function(x) x$mul_(2L) + 2L, 1L, top %/% 2L), list(function(x) tch_abs(x) + 1L, 1L, top)
    )) {
      values <- function(round) c(case[[2 + round %in% c(5, 7)]], rep(case[[2]], n - 1))
      compiled <- compare_compiled(case[[1]], function(round) list(tensor(values(round))), 8)
      expect_identical(attr(compiled, "differs"), integer())
      expect_gte(replays_of(compiled), 3)
      expect_fails(compiled(tensor(values(5))), "value")
    }
  }
  # A plan for data that may hold NA, which this part of it does not.
  x <- tensor(c(1, 2, NA))
  compiled <- tch_compile(function(x, at) x[at] > 1)
  for (i in 1:4) expect_values(compiled(x, tensor(1:2)), c(FALSE, TRUE))
  expect_gt(replays_of(compiled), 0)
  expect_fails(compiled(x, tensor(2:3)), "value", "has NA")
})

test_that("float32 takes no value that it would ruin, unless it is asked for", {
  x <- tensor(c(1, 2))
  ids <- data.frame(id = c(16777217L, NA), size = 0.5)
  for (code in alist(
    tensor(c(1, 1e39)), tensor(-1e300 + 1i), tensor(data.frame(a = 1e39)), x * 1e39, 1e300 / x,
    x + c(1e39, 0), tensor(1:2) * 1e300, x[1] <- 1e39, x[] <- c(1, 1e39), x[[1]] <- f64(1e39),
    x[x > 1] <- 1e39, c(x, 1e39), max(x, 1e39), x$fill_(1e39), tch_exp(1e39), x %*% c(1e39, 1),
    tch_where(x > 1, x, 1e39), tch_maximum(x, 1e39), tensor(ids), tch_mul(x, ids), cbind(x, ids$id),
    x - ids$id, x[1] <- 16777217L, x[1] <- tensor(16777217L), x$half() + c(1e5, 0),
    tch_full(2, 1e39), cbind(x, tensor(16777217L)), tensor(16777217L) %% c(10, 100),
    c(16777216, 0) - tensor(16777217L), tensor(16777217L) %/% 2.5
  )) {
    expect_fails(eval(code), "value", "Use float64")
  }
  expect_fails(tensor(ids), "value", "Column `id` of `x` has 16777217")
  expect_values(tensor(c(1e39, 16777217), "float32"), c(Inf, 16777216))
  expect_values(tensor(ids, "float32")[1], 16777216)
  expect_values(tensor(ids, "float64")[1], 16777217)
  expect_values(tensor(data.frame(id = 16777218L, size = 0.5)), cbind(16777218, 0.5))
  expect_values(tensor(c(Inf, NA, NaN, 1e-300)), c(Inf, NA, NaN, 0))
  expect_values(tensor(c(1, Inf)) > 1e300, c(FALSE, TRUE))
  expect_values(tch_clamp(x, -1e300, 1e300), c(1, 2))
  expect_near(x / 20000001L, c(1, 2) / 20000001, 1e-6)
  local_default_dtype("float64")
  expect_values(tensor(ids)[1] * 1e39, 16777217e39)
})

test_that("nn_fit() does not round its data beyond recognition", {
  fit <- function(x, dtype = "float32") {
    model <- nn_linear(2, 1)$to(dtype)
    nn_fit(model, x, c(0, 1), loss = tch_mse_loss, epochs = 1, verbose = FALSE)
  }
  ids <- data.frame(id = c(1L, 16777217L), size = 0.5)
  expect_fails(fit(ids), "value", "`x\\$id` has 16777217.*Use float64")
  expect_fails(fit(cbind(1:2, 1e39)), "value", "Use float64")
  expect_fails(fit(f64(cbind(1:2, 1e39))), "value", "Use float64")
  expect_s3_class(fit(ids, "float64"), "ctensor_fit")
})
