# Attention in base R, of arrays with the shape {heads, time, features}.
attended_in_r <- function(q, k, v, mask) {
  slice <- function(x, head) matrix(x[ceiling(head * nrow(x) / nrow(q)), , ], ncol(x))
  out <- array(0, c(dim(q)[1:2], dim(v)[3]))
  for (head in seq_len(nrow(q))) {
    scores <- tcrossprod(slice(q, head), slice(k, head)) / sqrt(dim(q)[3]) + mask
    weights <- exp(scores - pmax(apply(scores, 1, max), -1e300))
    out[head, , ] <- (weights / pmax(rowSums(weights), 1e-300)) %*% slice(v, head)
  }
  out
}

test_that("a few queries attend to any number of keys, at any number of threads", {
  set.seed(1)
  for (round in seq_len(40 * test_effort)) {
    heads <- sample(3, 1)
    queries <- sample(4, 1)
    keys <- sample(c(1, 17, 256, 257, 700), 1)
    widths <- sample(c(1, 7, 64, 70), 2, TRUE)
    q <- 3 * random_array(c(heads * sample(c(1, 3, 17), 1), queries, widths[1]))
    k <- random_array(c(heads, keys, widths[1]))
    v <- random_array(c(heads, keys, widths[2]))
    mask <- random_array(c(queries, keys)) * (round %% 3 > 0)
    if (round %% 3 == 1) mask[col(mask) <= sample(keys, queries, TRUE)] <- -Inf
    inputs <- lapply(c(list(q, k, v), if (round %% 3 > 0) list(mask)), random_layout, "float32")
    results <- lapply(c(1, 3), function(threads) {
      local_threads(threads)
      do.call(tch_scaled_dot_product_attention, c(inputs, enable_gqa = TRUE))
    })
    expect_lt(max(abs(as.array(results[[1]]) - attended_in_r(q, k, v, mask))), 2e-5)
    expect_same_bits(results[[1]], results[[2]])
  }
})

test_that("one query keeps NaN, causal order and gradients", {
  set.seed(2)
  q <- tch_randn(1, 8)
  k <- tch_randn(300, 8)
  v <- tch_randn(300, 2)
  attend <- tch_scaled_dot_product_attention
  expect_near(attend(q, k, v, is_causal = TRUE), as.array(v[1, , drop = FALSE]), 1e-6)
  expect_values(attend(q, k, v, matrix(FALSE)), matrix(0, 1, 2))
  for (value in c(NaN, Inf)) {
    for (at in c(1, 300)) {
      expect_true(all(is.na(as.array(attend(q, k, v, t(replace(numeric(300), at, value)))))))
    }
  }
  compiled <- tch_compile(function(q) sum(attend(q, k, v)), strict = TRUE)
  for (i in 1:3) expect_near(compiled(q), sum(as.array(attend(q, k, v))), 1e-5)
  exact <- q$double()$requires_grad_()
  sum(attend(exact, k$double(), v$double()))$backward()
  for (i in 1:3) {
    leaf <- q$clone()$requires_grad_()
    compiled(leaf)$backward()
    expect_near(leaf$grad, as.array(exact$grad), 1e-4)
  }
})
