# tch_vmap() gives what a loop gives, and tch_jvp() what differences give.

by_loop <- function(f, ...) {
  cases <- do.call(Map, c(f, lapply(list(...), tch_unbind, 1)))
  stack <- function(k) tch_stack(lapply(cases, function(case) list_leaves(case)[[k]]))
  with_leaves(cases[[1]], lapply(seq_along(list_leaves(cases[[1]])), stack))
}

# Also checks how often `f` runs: once if the cases are batched.
expect_as_loop <- function(f, ..., runs = 1) {
  count <- 0
  counted <- function(...) {
    count <<- count + 1
    f(...)
  }
  set.seed(1)
  mapped <- as_r_values(tch_vmap(counted)(...))
  set.seed(1)
  expect_equal(mapped, as_r_values(by_loop(f, ...)), tolerance = 1e-12)
  expect_equal(count, runs)
}

batch_of <- function(...) f64(random_array(c(...)))

test_that("every operation and its gradient are mapped as by a loop, and have a tangent", {
  arrays <- gradient_inputs()
  cases <- gradient_cases()
  looped <- character()
  for (name in names(cases)) {
    used <- intersect(all.names(cases[[name]]), names(arrays))
    f <- case_function(cases[[name]], used)
    # Signs and orders differ between the cases of `x`, and the first input may be left unmapped.
    batches <- lapply(stats::setNames(nm = used), function(name) {
      other <- if (name %in% c("x", "y", "cube")) rev(arrays[[name]]) else 0.97 * arrays[[name]]
      tch_stack(lapply(list(arrays[[name]], arrays[[name]] * 0 + other), f64))
    })
    shared <- if (length(used) > 1) sample(0:length(used), 1) else 0
    runs <- 0
    with_gradient <- function(...) {
      runs <<- runs + 1
      given <- list(...)
      if (shared > 0) given[[shared]] <- f64(arrays[[used[shared]]])
      leaves <- lapply(unname(given), tensor, requires_grad = TRUE)
      y <- do.call(f, leaves)
      c(list(y$detach()), compute_gradients(y, leaves, cos(y$detach()), FALSE))
    }
    outcome <- function(code) tryCatch(as_r_values(code), ctensor_error = function(error) "error")
    mapped <- outcome(do.call(tch_vmap(with_gradient), batches))
    if (runs > 1 && !identical(mapped, "error")) looped <- c(looped, name)
    same <- all.equal(mapped, outcome(do.call(by_loop, c(with_gradient, batches))), 1e-9)

    at <- unname(lapply(arrays[used], f64))
    directions <- lapply(at, tch_randn_like)
    moved <- function(step) as.vector(do.call(f, Map(function(x, v) x + step * v, at, directions)))
    tangent <- as.vector(tch_jvp(f, at, directions)$tangent)
    near <- all.equal(tangent, (moved(1e-6) - moved(-1e-6)) / 2e-6, 1e-5, scale = 1)
    expect(isTRUE(same) && isTRUE(near), paste(name, same, near))
  }
  # A shape that depends on values, a change of shape in place, and random draws.
  expect_identical(looped[!grepl("unique|unsqueeze_|dropout", looped)], character())
})

test_that("dimensions, lists and arguments that are not mapped follow `in_dims` and `out_dims`", {
  a <- random_array(c(2, 3, 4))
  w <- c(1, -2)
  f <- function(p, scale, label) list(total = sum(p$x * p$w) * scale, more = list(p$x[1, ], p$w))
  mapped <- tch_vmap(f, list(list(w = NULL, x = -1), NULL, NULL), list(1, list(2, 1)))
  found <- mapped(list(x = f64(a), w = f64(matrix(w))), 2, label = "text")
  expect_near(found$total, 2 * colSums(a * w, dims = 2))
  expect_near(found$more[[1]], a[1, , ])
  expect_near(found$more[[2]], array(rep(w, each = 4), c(4, 2, 1)))
  expect_identical(dim(tch_vmap(function(x) x * 2)(tch_zeros(0, 3))), c(0L, 3L))
  expect_near(tch_vmap(sum)(f64(matrix(1:3, 1))), 6)
  expect_fails(tch_vmap(tch_add)(batch_of(2, 2), batch_of(3, 2)), "shape", "one size")
  expect_fails(tch_vmap(exp)(1:3), "argument", "dense tensor")
  expect_fails(tch_vmap(exp, NULL)(f64(1:3)), "argument", "must be mapped")
  expect_fails(tch_vmap(tch_add, list(1))(f64(1:3), 1), "argument", "1 elements for 2")
  expect_fails(tch_vmap(function(x) "text")(f64(1:3)), "argument", "must return")
  expect_fails(tch_vmap(function(x) x[x > 0])(f64(rbind(c(1, 1), c(1, -1)))), "shape", "case 2")
})

test_that("writes reach a tensor that was made for all cases alike, and its earlier views", {
  expect_as_loop(batch_of(4, 3), f = function(x) {
    total <- tch_zeros(2, 3, dtype = "float64")
    row <- total$select(1, 2)
    before <- total + 1
    total$add_(x)
    row$mul_(x)
    copy <- total
    copy[1, 2] <- sum(x)
    list(before, total, row, copy)
  })
})

test_that("precision, positions and checks are those of each case", {
  narrow <- tensor(c(0.1, 0.2))
  expect_as_loop(function(x) list(x * narrow, tch_eq(narrow, x)), f64(c(0.1, 0.3)))
  table <- batch_of(5, 2)
  expect_as_loop(function(at) table$index_select(1, at), tensor(rbind(c(1L, 5L), c(2L, 2L))))
  expect_as_loop(function(x, at) x[at], batch_of(3, 4), tensor(c(4L, 1L, 2L)))
  expect_fails(tch_vmap(function(at) table[at, ])(tensor(c(1L, 6L))), "index")
  expect_fails(tch_vmap(function(x) x > 0)(f64(cbind(c(1, NA), 1))), "value", "NA")
  expect_fails(tch_vmap(function(n) n * n)(tensor(c(2L, 100000L))), "value", "overflows")
})

test_that("what one case cannot stand for runs for each", {
  x <- f64(rbind(c(1, 2), c(-3, 1), c(2, 2)))
  branching <- function(x) if (sum(x) > 0) x else -x
  expect_as_loop(branching, abs(x))
  expect_as_loop(branching, x, runs = 3)
  expect_as_loop(function(x) x * sum(x)$item(), x, runs = 3)
  expect_as_loop(tch_lift(function(x) sum(rep(x[2], 1 + (x[1] > 0)))), x, runs = 3)
  expect_as_loop(function(x) x + tch_randn(2), x, runs = 3)
  expect_as_loop(function(x) x + rnorm(1), x, runs = 3)
  expect_as_loop(function(x) x$as_strided(1, 1), x, runs = 3)
  expect_as_loop(function(x) sum(x[x > 1]), x, runs = 3)
  total <- f64(0)
  expect_near(tch_vmap(function(x) total$add_(sum(x)))(x)[, 1], c(3, 1, 5))
  tch_vmap(function(x) x$mul_(2))(x)
  expect_near(x, rbind(c(2, 4), c(-6, 2), c(4, 4)))
  w <- f64(c(1, 1))$requires_grad_()
  tch_vmap(function(x) list(sum(w * x)$backward(), x)[[2]])(x)
  expect_near(w$grad, c(0, 10))
})

test_that("each case has its own gradient by shared parameters", {
  model <- nn_sequential(nn_linear(4, 5), nn_tanh(), nn_linear(5, 3))$to("float64")
  labels <- tensor(matrix(c(1L, 3L, 2L, 2L, 1L, 3L)))
  expect_as_loop(batch_of(6, 4), labels, f = function(x, y) {
    tch_grad(tch_cross_entropy(model(x$unsqueeze(1)), y), model$parameters)
  })
  w <- batch_of(3)$requires_grad_()
  expect_as_loop(function(x) tch_grad(sum(sin(w * x$requires_grad_())), x), batch_of(4, 3))
  doubled <- w * 2
  expect_as_loop(batch_of(4, 3), runs = 4, f = function(x) {
    tch_grad(sum(w * doubled * x), w, retain_graph = TRUE)
  })
})

test_that("the transformations compose", {
  x <- batch_of(3, 2, 4)
  w <- batch_of(4)$requires_grad_()
  f <- function(x) sum(sin(x * w)^2)
  expect_as_loop(tch_vmap(f), x)
  positions <- tensor(rbind(c(1L, 4L), c(2L, 2L), c(3L, 1L)))
  expect_as_loop(function(x, at) tch_vmap(function(row) row[at] * sum(w[at]))(x), x, positions)
  expect_as_loop(function(x) tch_hessian(f, x), x)
  expect_as_loop(function(x) tch_jvp(f, x, x^2), x)
  expect_as_loop(tch_lift(function(x) ifelse(x > 0, dnorm(x), rowSums(x))), x)
  expect_true(tch_gradcheck(function(x, w) tch_vmap(function(x) exp(x %*% w))(x), x, w, order = 2))
  expect_true(tch_gradcheck(function(x, v) tch_jvp(f, x, v)$tangent, x, x + 1, order = 2))
  slopes <- function(w) tch_vmap(function(x) tch_grad(sum(sin(x * w)), w, create_graph = TRUE))(x)
  expect_true(tch_gradcheck(slopes, w))
  expect_near(
    tch_jvp(tch_vmap(f), x, x)$tangent, as.array(tch_vmap(function(x) tch_jvp(f, x, x))(x)$tangent)
  )
  expect_as_plain(replays = 4, {
    mapped <- compile(tch_vmap(function(x) tch_grad(f(x), w)))
    pushed <- compile(function(x) with_no_grad(tch_jvp(f, x, x)))
    times(4, list(mapped(x * i), pushed(x * i)))
  })
})

test_that("a tangent has the form of the value, and a history only where one is wanted", {
  x <- f64(c(1, 2))
  found <- tch_jvp(function(a, b) list(p = a * b, q = list(f64(1))), list(x, x), list(1:2, x))
  expect_identical(as_r_values(found$tangent), list(p = c(2, 8), q = list(0)))
  expect_false(found$value$p$requires_grad || found$tangent$p$requires_grad)
  w <- f64(3)$requires_grad_()
  expect_values(tch_grad(sum(tch_jvp(function(x) w * x^2, x, x)$tangent), w)[[1]], 10)
  expect_fails(tch_jvp(exp, x, f64(1:3)), "shape", "`v` has shape")
})
