# A tour of the bridge: calls that between them reach every entry. It needs no testthat, so that
# tools/torture.R can take it too.

# New tensors for one call. `v` is a view of `x`, `copy` shares its buffer, `e` is pending if it is
# large, and `h`, `hv` and `loss` have histories that lead to the leaf `p`.
tour_inputs <- quote({
  set.seed(1)
  r <- matrix(stats::runif(n * n), n)
  x <- tensor(r, "float64")
  y <- tch_rand(n, n)
  v <- x$narrow(2, 2, 2)
  copy <- x$clone()
  e <- y * 2 + x
  i <- tch_randint(1, n + 1, n)
  spd <- tensor(base::crossprod(r) + diag(n), "float64")
  p <- tensor(r, "float64", requires_grad = TRUE)
  h <- p + 1
  hv <- h$select(1, 2)
  loss <- sum(tch_softmax(h$mm(p) / n, 2)[i, 2]$log()) + h$var()
  s <- tch_sparse_coo_tensor(rbind(c(n:1, 1), c(1:n, n)), 0:n / 2, c(n, n))
  w <- tensor(r, "float16", requires_grad = TRUE)
  w$grad <- r
  optimizer <- tch_adam(w, lr = 0.1)
  optimizer$step()
  path <- tempfile()
})

tour <- alist(
  # Making and converting
  tensor(r), tensor(c(1L, NA), "float32"), tensor(data.frame(a = 1:2, b = 0.5)), tch_clone(v),
  as.character(tensor(c("one", "three"))), as.character(i), as.array(e), as.double(v), x$half(),
  tch_zeros_like(r), tch_eye(n), tch_tril(x), tch_arange(n * n), tch_linspace(0, 1, n * n),
  tch_randn(n, n), tch_randint(0, 9, c(n, n)), tch_randperm(n), tch_bernoulli(y), tch_normal(x, y),
  tch_multinomial(y, 2), utils::capture.output(print(e)), unserialize(serialize(e, NULL)) + 1,
  list(v$stride(), v$storage_offset(), v$type(), v$device, dim(v), h$grad_fn, p$requires_grad),
  .Call(C_may_hold_na, x),
  # Computing
  tch_eval(exp(e) - y), x > 0.5 & y < 0.5, i %/% 2L, tch_where(x > y, e, 0), e$contiguous(),
  e$sum(1), e$max(2), e$std(1), e$norm(3), e$logsumexp(2), e$softmax(1), e$cumsum(2), e$sort(1),
  e$topk(2), tch_searchsorted(1:9 / 10, x), x %*% y, tch_matmul(t(e), v), tch_linear(x, y, y[1, ]),
  tch_cdist(x, y), solve(spd, x), tch_solve_triangular(spd, x, TRUE), chol(spd), tch_slogdet(spd),
  tch_qr(v), tch_svd(v, FALSE)$S, tch_eigh(spd)$eigenvalues, tch_pinv(v),
  # Rearranging
  x$view(-1), c(x, e), cbind(x, e), x[i, -1], e[x > 0.5], x$gather(2, i$unsqueeze(1)), v$nonzero(),
  x$split(2), tch_stack(list(x, e)), x$repeat_interleave(1:n, 1), v$is_contiguous(), x$tile(2),
  tch_layer_norm(x, n, r[1, ]), tch_cross_entropy(x, i), tch_scaled_dot_product_attention(x, y, r),
  tch_roll(x, 1, 1), tch_flip(x, 1:2), x$masked_select(y > 0.5), tch_pad(x, 1:2),
  s$reshape(-1)$shape,
  # Images and attention
  tch_grad(sum(tch_max_pool1d(tch_conv1d(p, p$unsqueeze(3), x[1, ]), 2)), p),
  tch_conv_transpose1d(x, y$unsqueeze(3), stride = 2), tch_avg_pool1d(e, 2),
  tch_grad(sum(tch_scaled_dot_product_attention(p, tch_rms_norm(p, n), x, x > 0.2)^2), p),
  tch_grad(tch_cross_entropy(tch_batch_norm(p, NULL, NULL, training = TRUE), i), p),
  tch_grad(sum(tch_group_norm(tch_embedding(i, p), 1)^2), p), tch_linear(y, x$bfloat16())$float(),
  # Complex numbers, transforms and draws
  exp(x * 1i)[i, ] / (e + 2i), prod(x + 1i), solve(spd + 1i), tch_eigh(spd * (1 + 0i))$eigenvalues,
  tch_grad(sum(Mod(tch_eigvals(p)) + tch_lu_factor(p)$LU), p), tch_fft(x, 67), tch_fft(i, 4096),
  tch_grad(sum(tch_irfft2(tch_rfft2(p))^2), p), tch_binomial(i * 50, y), e$unsqueeze_(1),
  # Writing
  x$add_(e), v$mul_(2), copy$copy_(y), e$zero_(), x$add_(x$t()), copy[i, 1] <- 0, y[2, ] <- e[, 1],
  x$index_add_(1, i, y), v$index_put_(list(i), 0), with_no_grad(p$sub_(x)),
  # Gradients
  h$mul_(x), hv$sin_(), h$index_put_(list(i), p), hv$index_put_(list(1), 5), h$detach(),
  h$retain_grad(), loss$backward(), tch_grad(loss, p, create_graph = TRUE), x$requires_grad_(),
  sum(tch_function(function(ctx, a) a * 2, function(ctx, grad) grad * 2)(h))$backward(),
  sum(tch_function(function(ctx, a) a, function(ctx, grad) r)(h))$backward(), p$grad <- y,
  list(tch_function(function(ctx, a) a, function(ctx, grad) grad)(hv), tch_empty_cache()),
  tch_objective(function(a) sum(a * r))$gr(r),
  leaves_of(list(loss, p)) > 0, .Call(C_next_serial) > 0, .Call(C_check_not_lost, list(w)),
  .Call(C_unwatch, list(p)), optimizer$step(), optimizer$zero_grad(), tch_sgd(p)$params, w$grad,
  list(h$register_hook(function(grad) grad * 2), tch_empty_cache(), tch_grad(loss, p))[[3]],
  # Compiled functions
  suppressMessages({
    f <- tch_compile(function(a) {
      ctensor::tch_hessian(function(b) sum(sin(b)), a[1:2] + ctensor::tch_rand(2))
    })
    list(f(x), f(x), f(x), utils::capture.output(print(f))[1])
  }),
  suppressMessages(with(tch_objective(sum, compile = TRUE), list(fn(1), gr(1), gr(2), gr(3)))),
  .Call(C_changed_variable, list(list(1), list(), NULL), list(2)), optimizer$lr,
  tch_vmap(function(a) sum(a * a))(x),
  with(list(f = tch_compile(function(a) sum(a * a))), list(f(p), f(p), tch_grad(f(p), p))),
  suppressMessages({
    f <- tch_compile(function(a) a * 2)
    plan <- list(f(x), f(x), cache_of(environment(f)$.compiled)$plans)[[3]]
    for (own in plan) .Call(C_run_on_threads, own[[1]], own[[2]], list(list(x), list(x)), 1)
  }),
  local({
    f <- tch_compile(function(a) `[<-`(a, 2, a[2] + 1))
    versions <- list(tch_zeros(4000))
    for (k in 1:4) versions[[k + 1]] <- f(versions[[k]])
    lapply(versions, `[`, 2)
  }),
  # Chains
  local({
    chains <- .Call(C_new_chains, rbind(c(0, 1)), c(1, 2, 3, 4), c(1, 1, 1, 0.8, 1))
    .Call(C_answer_chain, chains, 1, list(0, 1, 0, 0))
    list(
      .Call(C_run_chains, chains, list(), list(), list(0), 1), .Call(C_chain_question, chains, 1),
      .Call(C_chain_progress, chains), lengths(.Call(C_end_chains, chains, list(NULL, NULL)))
    )
  }),
  describe_draws(array(sin(1:28), c(7, 2, 2)), probs = 0.5, marks = rep(c(0, 1), 7)),
  # Distributions, names and lifted functions
  tch_pgamma(x, 2), tch_grad(sum(tch_dpois(0:1, p[1:2] * 0:1)), p),
  tensor(c(a = 1), keep_names = TRUE) + 1, tch_lift(function(a) unlist(list(c(0, a[1] * 2))))(x),
  apply_arithmetic("+", x, 1), holds_tensor(list(x)),
  has_tensor(1, , x), is_inert(list(1, "a")), narrow_to(x, "float32", "x"),
  .Call(C_combine_simply, "*", x[1], 2), .Call(C_map_simply, "exp", x[1]),
  .Call(C_compare_simply, "gt", x[1], 0), .Call(C_recycle_simply, list(1:2, x[1], 2), ""),
  .Call(C_join_simply, list(x[1], 1)),
  (function(...) .Call(C_put_simply, x[, 1] + 0, environment(), 5))(2),
  .Call(C_find_functions, "c", baseenv(), list(c)), .Call(C_sort_methods, c("c", "c."), baseenv()),
  .Call(C_find_data, c("pi", "c"), baseenv(), 0L),
  .Call(C_has_class, x, 1), .Call(C_has_method, x, "$", globalenv()),
  .Call(C_active_functions, "pi", baseenv()), .Call(C_find_variable, quote(pi), baseenv(), 0L),
  (function(...) .Call(C_choose_dispatch, environment(), 2, "Ops"))(x, Sys.Date()),
  # Sparse tensors
  x$to_sparse()$values(), s %*% x, x %*% s, (s + t(s))$to_dense(), s[2:1, ]$indices(),
  s$index_select(2, 2)$values(), tch_grad(sum(s %*% p), p),
  tch_sparse_coo_tensor(i, x[, 1])$values(),
  chol(spd$to_sparse())$values(), tch_grad(tch_dgmrf(p[1, ], 0, spd * p[1, 1], log = TRUE), p),
  tch_hessian(function(a) sum(diff(a)^3), x, sparse = TRUE)$values(),
  local({
    a <- tch_ones(40, dtype = "float64", requires_grad = TRUE)
    y <- function() sum(exp(a[rep(1:20, 20)] - a[rep(21:40, each = 20)]))
    fill_curvature(with_tracing(find_curvature(y(), a)), y(), a, FALSE)
  }),
  tch_jacobian(function(a) a * a[1], 1:9 / 2, sparse = TRUE)$values(),
  local({
    planned <- plan_work(function(a) list(a * y + 1), list(y))
    list(planned$run(x), planned$run(x))
  }),
  run_solver(new_callback(function(u) u * p[1], 0.5, 1), "integral"),
  is.numeric(count_solver_runs()),
  # Files
  tch_read_npy(tch_write_npy(e, path)), readLines(tch_write_csv(v, path)),
  tch_read_safetensors(tch_write_safetensors(list(a = e$bfloat16()), path), widen = FALSE),
  tch_read_npz(tch_write_npz(list(a = e * 1i), path)),
  .Call(C_from_columns, list(1:2, c(0.5, NA)), "float32", TRUE),
  .Call(C_sync_path, tch_write_csv(v, path)),
  .Call(C_has_excel_error, tch_write_csv(v, path), 2),
  .Call(C_parse_numbers, charToRaw("1 2.5"), 2, "float32", NULL),
  # Settings and errors
  list(tch_info(), tch_get_default_dtype(), names(tch_memory()), tch_empty_cache()),
  .Call(C_dtype_table), tryCatch(tch_objective(x), ctensor_error_argument = conditionMessage),
  tryCatch(x + list(1), ctensor_error_dtype = conditionMessage),
  tryCatch(tch_sum(x, keepdim = 1:2), ctensor_error_argument = conditionMessage),
  tryCatch(tch_sort(x, stable = y), ctensor_error_argument = conditionMessage)
)

tour_scope <- function(n, parent) {
  scope <- list2env(list(n = n), parent = parent)
  eval(tour_inputs, scope)
  scope
}

as_r_values <- function(x) {
  if (tch_is_tensor(x)) as.array(x) else if (is.list(x)) lapply(x, as_r_values) else x
}

# All that a user could see of the inputs.
tour_state <- function(scope) {
  tensors <- Filter(tch_is_tensor, as.list(scope, sorted = TRUE))
  c(as_r_values(tensors), as_r_values(list(
    p_grad = scope$p$grad, w_grad = scope$w$grad, steps = scope$optimizer[["steps"]],
    moment = scope$optimizer[["first"]],
    h_slope = tch_grad(sum(scope$h), scope$p, retain_graph = TRUE)
  )))
}
