# Intermediates must not overflow, cancel or round where the result would fit its dtype.

h <- function(x) tensor(x, "float16")

# Values that float16 holds, whose squares, sums, differences and exponentials it does not.
large_inputs <- function() {
  set.seed(42)
  lapply(FUN = function(x) as.array(h(x)), list(
    x = matrix(runif(12, -600, 600), 3), y = matrix(runif(12, -600, 600), 3),
    v = c(-400, 0, 100, 500), top = c(6e4, 5e4, -6e4, -5e4, 3e4), tiny = runif(4, 1e-4, 2e-4),
    long = runif(1e5, 0.5, 1.5), logits = matrix(rnorm(3e5), ncol = 3), near = 1000 + 1:4 / 2,
    p = matrix(runif(12), 3), a = crossprod(matrix(rnorm(16, 0, 50), 4)) + diag(900, 4)
  ))
}

half_cases <- alist(
  tch_layer_norm(x, 4, tiny, v), tch_layer_norm(near, 4), tch_scaled_dot_product_attention(x, y, x),
  tch_cross_entropy(logits, rep(1L, 1e5)), tch_cross_entropy(x, p, label_smoothing = 0.1),
  tch_nll_loss(-abs(logits), rep(2L, 1e5), 1:3), tch_mse_loss(c(v, long), c(v * 0, long)),
  tch_l1_loss(top, rev(top)), tch_huber_loss(c(v, long), c(-v, long), delta = 1000),
  tch_binary_cross_entropy_with_logits(c(top, long), c(top, long) * 0 + 1, pos_weight = 3),
  tch_addmm(top[3], x[1, 1, drop = FALSE]^0 * 300, v[3]$view(1, 1) * 3),
  tch_addmm(v, t(x), y, 1, 0.01),
  tch_linear(top[1:2], v[1:2]^0, top[3]), tch_einsum("ij,ij,j->i", x, y, tiny),
  tch_einsum("i,j->j", long, tiny), tch_tensordot(x, t(p), 1), tch_dot(top, top^0), x %*% t(p),
  tch_mean(top), tch_sum(top), sum(top[1:2], top[3]), prod(v[3], top[1], tiny[1:2]), tch_var(long),
  tch_prod(c(top[1:2], tiny[1:2])), mean(c(top[1:2], NA), na.rm = TRUE), mean(top, trim = 0.2),
  tch_std(top), tch_norm(x), tch_norm(x, 9, 1), tch_norm(tiny), tch_norm(long, 1.5),
  tch_logsumexp(near), tch_softmax(near, 1), tch_log_softmax(c(near, long), 1)[1:4],
  tch_cumsum(top, 1)[3:5], tch_cumprod(c(top[1:2], tiny), 1)[4], median(top[c(1, 3)]),
  quantile(top, 0.3), tch_quantile(top, c(0.3, 0.7)), tch_lerp(top[1], top[3], 0.4), scale(x),
  scale(near), diff(top[c(3, 1, 1, 1)] * c(1, 0.2, 1, 1), differences = 2), tch_cdist(x, y),
  tch_cdist(top$view(-1, 1)[1:2, , drop = FALSE], v$view(-1, 1), 3), tch_corrcoef(x),
  tch_cov(x / 8), tch_index_add(v, 1, rep(2, 1e4), long[1:1e4]),
  tch_index_add(top, 1, 3, top[1], 2), tch_scatter_add(v, 1, rep(2, 1e4), long),
  tch_index_put(v, list(rep(2, 1e4)), long[1:1e4], TRUE), tch_bincount(rep(1, 1e4), long[1:1e4]),
  tch_index_select(tiny, 1, rep(1, 1e4)), tiny[1] * long, tch_solve(a, v), tch_slogdet(a)$logabsdet,
  tch_cholesky_solve(v, tch_tril(a) / 100), tch_lstsq(t(x), v)$solution, tch_svd(x)$S,
  tch_eigh(a)$eigenvalues,
  tch_addcmul(v, v, v, 0.001), tch_addcdiv(v, v, tiny$detach(), 1e-4) + tiny,
  tch_add(top[3], top[1], 2),
  tch_softplus(v, threshold = 1000), tch_gelu(v / 100), tch_silu(v), tch_atan2(x, y), atan(x),
  asinh(x), acosh(near), tch_rsqrt(tiny) * tiny, log(tiny), tiny / rev(tiny), x / y, tch_trace(a)
)

test_that("a float16 result is the float32 one, rounded, and so is its gradient", {
  inputs <- large_inputs()
  for (code in half_cases) {
    used <- inputs[intersect(all.names(code), names(inputs))]
    results <- lapply(c("float16", "float32"), function(dtype) {
      leaves <- lapply(used, tensor, dtype, requires_grad = TRUE)
      y <- eval(code, leaves)
      c(list(y), tch_grad(y, leaves, list(tch_ones_like(y) / 8)))
    })
    is_near <- unlist(Map(function(found, wide) {
      expected <- as.double(wide$half())
      gaps <- abs(as.double(found) - expected)
      found$dtype == "float16" && all(is.finite(expected)) &&
        isTRUE(all(gaps <= 4e-3 * (abs(expected) + mean(abs(expected))) + 2^-24))
    }, results[[1]], results[[2]]))
    expect(all(is_near), paste(deparse1(code), toString(c("value", names(used))[!is_near])))
  }
})

test_that("every elementwise function rounds float16 once", {
  values <- as.array(h(c(-6e4, -700, -12, -0.9, -1e-4, 1e-4, 0.3, 0.999, 11.5, 300, 6e4)))
  pairs <- unname(expand.grid(values, values))
  checked <- 0
  for (name in grep("^tch_.*[^_]$", getNamespaceExports("ctensor"), value = TRUE)) {
    f <- get(name)
    needed <- names(formals(f))[!nzchar(vapply(formals(f), deparse1, ""))]
    if (!exists(paste0(name, "_")) || !all(needed %in% c("input", "other", "exponent"))) next
    if (grepl("bitwise|clamp|nan_to_num|^tch_(normal|bernoulli)$", name)) next
    run <- function(dtype) do.call(f, lapply(as.list(pairs)[seq_along(needed)], tensor, dtype))
    expected <- run("float32")
    if (is_float(expected)) expected <- expected$half()
    expect_same_bits(run("float16"), expected, label = name)
    checked <- checked + 1
  }
  expect_gt(checked, 50)
})

test_that("layers of half floats give the right values", {
  expect_near(tch_layer_norm(h(c(-400, 0, 100, 500)), 4), c(-1.405, -0.156, 0.156, 1.405), 1e-3)
  x <- h(matrix(40, 2, 64))
  expect_values(tch_scaled_dot_product_attention(x, x, x), matrix(40, 2, 64), "float16")
  expect_near(tch_cross_entropy(h(matrix(0, 1e5, 3)), rep(1L, 1e5)), log(3), 1e-3)
  w <- tensor(c(1, 1), "float16", requires_grad = TRUE)
  w$grad <- c(6e4, 6e4)
  tch_clip_grad_norm_(w, 1)
  expect_near(w$grad, sqrt(c(0.5, 0.5)), 1e-3)
})

test_that("integers are neither wrapped nor rounded on the way", {
  bytes <- tensor(c(200, 100), "uint8")
  expect_values(tch_einsum("i->", bytes), 300)
  expect_values(tch_einsum("ii", tch_diag(bytes)), 300)
  expect_values(tch_mse_loss(bytes, rev(bytes)), 1e4)
  expect_values(tch_l1_loss(bytes, rev(bytes)), 100)
  x <- tensor(1700000001:1700000003)
  expect_values(scale(x), cbind(c(-1, 0, 1)), "float32")
  expect_near(tch_layer_norm(x, 3, eps = 0), c(-1, 0, 1) * sqrt(1.5), 1e-6)
  expect_near(tch_softmax(x, 1), exp(1:3) / sum(exp(1:3)), 1e-6)
  expect_near(tch_cross_entropy(x, 3L), log(sum(exp(-2:0))), 1e-6)
  expect_values(tch_cdist(cbind(x), cbind(x)), abs(outer(1:3, 1:3, "-")) + 0)
  expect_values(c(tch_std(x), tch_corrcoef(rbind(x, x))[2]), c(1, 1))
})

test_that("results near the ends of float64's range are right", {
  ratio <- function(x, expected) as.vector(x) / expected
  for (size in c(1e200, 1e-200, 3e307)) {
    x <- f64(c(1, 2, 4) * size)
    expect_equal(ratio(tch_norm(x), sqrt(21) * size), 1)
    expect_equal(ratio(tch_norm(x, 3), 73^(1 / 3) * size), 1)
    expect_equal(ratio(tch_norm(x, -2), sqrt(16 / 21) * size), 1)
    expect_equal(ratio(tch_std(x), sd(c(1, 2, 4)) * size), 1)
    expect_equal(ratio(c(mean(x), mean(c(x, NA), na.rm = TRUE)), 7 / 3 * size), c(1, 1))
    expect_near(c(scale(x)), c(scale(c(1, 2, 4))))
    expect_near(tch_corrcoef(rbind(x, 1:3))[2], cor(c(1, 2, 4), 1:3))
    expect_equal(ratio(tch_cdist(cbind(x, x), cbind(x, x))[3], sqrt(18) * size), 1)
  }
  expect_values(tch_norm(f64(rbind(c(1e200, 1), 0, c(3, 4), c(Inf, 1))), 2, 2), c(1e200, 0, 5, Inf))
  expect_near(tch_norm(tensor(c(2^100, 1)), 20), 2^100, 1e-6)
  expect_near(tch_cdist(tensor(cbind(c(0, 2^80))), tensor(cbind(2^81))), cbind(2^(81:80)), 1e-6)
  expect_values(median(f64(c(-1e308, 1e308))), 0)
  expect_values(tch_softplus(f64(800), threshold = 1000), 800)
})

test_that("gelu and its gradient keep their digits in the tail", {
  for (dtype in c("float32", "float64")) {
    at <- as.array(tensor(seq(if (dtype == "float32") -12 else -37, 9, 0.01), dtype))
    at <- at[at != 0]
    x <- tensor(at, dtype, requires_grad = TRUE)
    ulp <- dtype_info$precision[[dtype]]
    ulps <- function(y, exact) max(abs(as.array(y) / exact - 1) / (4 + at^2)) / ulp
    expect_lt(ulps(tch_gelu(x)$detach(), at * pnorm(at)), 1)
    slope <- as.array(tch_grad(sum(tch_gelu(x)), x)[[1]])
    errors <- abs(slope / (pnorm(at) + at * dnorm(at)) - 1)
    expect_lt(max(errors[at < -2]), 1e3 * ulp)
  }
})

test_that("an int64 past 2^53 is compared exactly, or refused", {
  big <- tensor(c(2^53, 0), "int64") + 1L
  expect_values(big$clone()$eq_(f64(c(2^53, 1))), c(0, 1))
  expect_fails(tch_max_pool1d(big$view(1, 1, 2), 2), "value", "past 2")
  expect_fails(tch_searchsorted(f64(2^53), big), "value", "past 2")
})

test_that("long sums over an image keep their digits", {
  tenth <- as.array(tensor(0.1))
  for (sizes in list(c(1, 1, 1000, 1000), c(1, 2, 1, 5e5), c(5e5, 2, 1, 1))) {
    weight <- tch_ones(sizes[2], 1, 1, 1, requires_grad = TRUE)
    sum(tch_conv2d(tch_full(sizes, 0.1), weight, groups = sizes[2]))$backward()
    expect_near(weight$grad$flatten(), rep(tenth * prod(sizes[-2]), sizes[2]), 2e-5)
  }
  image <- tch_full(c(1, 1, 500, 500), 0.1, requires_grad = TRUE)
  pooled <- tch_avg_pool2d(image, 500)
  expect_values(pooled$detach()$flatten(), tenth, "float32")
  expect_near(range(tch_grad(sum(pooled), image)[[1]]), rep(1 / 500^2, 2), 1e-7)
})

test_that("the log of a probability near 1 keeps its digits along any dimension", {
  logits <- matrix(c(20, 0), 2, 64)
  across <- tch_log_softmax(tensor(t(logits)), 2)[, 1]
  down <- tch_log_softmax(tensor(logits), 1)[1, ]
  for (logs in list(across, down)) expect_near(logs / exp(-20), rep(-1, 64), 1e-5)
})

test_that("NA stays NA in a total of a wider dtype", {
  for (dtype in c("float16", "bfloat16", "float32")) {
    x <- tensor(cbind(c(1, NA), c(NaN, 1), 1), dtype)
    for (total in c(tch_sum, tch_mean, tch_prod)) {
      totals <- as.array(total(x, 1, dtype = "float64"))
      expect_identical(is.na(totals) + is.nan(totals), c(1L, 2L, 0L))
    }
  }
})

test_that("two R numbers do not meet in the default dtypes", {
  z <- tensor(c(0i, 1i), "complex128")
  expect_values(tch_add(z, 0.1, alpha = 3), c(0i, 1i) + 0.1 * 3)
  expect_values(tch_sub(z, 100000L, alpha = 1e5), c(0i, 1i) - 1e10)
  expect_values(tch_where(Im(z) > 0, z, 0.1), c(0.1, 1i))
  expect_equal(as.array(tch_arange(2147483600, 2147483602, dtype = "int32")), 2147483600 + 0:1)
  expect_fails(tch_arange(-2147483700, -2147483698, dtype = "int32"), "value", "cannot hold")
  expect_fails(tch_linspace(-2147483700, 0, 2, dtype = "int32"), "value", "cannot hold")
  expect_gt(abs(as.array(tch_normal(0, 1e60, size = 1, dtype = "float64"))), 1e40)
  expect_fails(tch_normal(0, -1e-50, size = 1), "value", "not negative")
})

test_that("a slope keeps float64 where its rule computes with an R number alone", {
  x <- tensor(0.3, "float64", requires_grad = TRUE)
  results <- list(1.1^x, tch_xlogy(x, 1.1), tch_xlog1py(x, 0.1), tch_lerp(x, x * 2, 0.1))
  slopes <- vapply(results, function(y) as.double(tch_grad(y, x)[[1]]), 0)
  expect_equal(slopes, c(1.1^0.3 * log(1.1), log(1.1), log1p(0.1), 1.1), tolerance = 1e-14)
})
