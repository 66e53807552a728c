lifted_code <- function(code, env = globalenv()) {
  tch_lift(as.function(c(alist(p = ), code), env)) # nolint: spaces_inside_linter.
}

# The lifted function of a vector whose elements `code` calls a, b and c.
function_of_parts <- function(code, count) {
  parts <- stats::setNames(lapply(seq_len(count), function(k) bquote(p[.(k)])), letters[1:count])
  lifted_code(do.call(substitute, list(code, parts)))
}

# The gradient of lifted `f` at a point, and its Hessian.
derivatives_at <- function(f, at) {
  x <- tensor(at, "float64", requires_grad = TRUE)
  gradient <- tch_grad(f(x), x, create_graph = TRUE)[[1]]
  hessian <- compute_jacobians(gradient, list(x), FALSE)[[1]]
  list(gradient = as.double(gradient$detach()), hessian = as.array(hessian))
}

derivatives_of <- function(code, at) {
  derivatives_at(lifted_code(substitute(code), parent.frame()), at)
}

test_that("derivatives at edges, in far tails and at huge parameters are mpmath's", {
  path <- test_path("fixtures", "derivatives.tsv")
  cases <- utils::read.delim(path, quote = "", colClasses = "character")
  numbers <- lapply(cases[-1], function(x) lapply(strsplit(x, " "), as.numeric))
  wrong <- character()
  for (k in seq_len(nrow(cases))) {
    at <- numbers$at[[k]]
    found <- derivatives_at(function_of_parts(str2lang(cases$code[k]), length(at)), at)
    found <- c(found$gradient, found$hessian[lower.tri(found$hessian, TRUE)])
    expected <- c(numbers$gradient[[k]], numbers$hessian[[k]])
    # At an edge, the derivatives along it vanish beside those across it.
    floor <- if (any(at %in% c(0, 1e-20))) 1e-10 * max(abs(expected)) else 0
    if (!isTRUE(all(abs(found - expected) <= 1e-7 * abs(expected) + floor))) {
      wrong <- c(wrong, paste(cases$code[k], "at", cases$at[k], "gives", toString(found)))
    }
  }
  expect_gt(nrow(cases), 240)
  expect_identical(wrong, character())
})

# The distinct derivatives of that order of `y` by the elements of `x` from `first` on.
higher_derivatives <- function(y, x, order, first = 1) {
  if (order == 0) return(as.double(y$detach()))
  slopes <- tch_grad(y, x, create_graph = TRUE)[[1]]
  unlist(lapply(first:length(x), function(k) higher_derivatives(slopes[k], x, order - 1, k)))
}

test_that("higher derivatives by shapes are mpmath's", {
  path <- test_path("fixtures", "higher-derivatives.tsv")
  cases <- utils::read.delim(path, quote = "", colClasses = "character")
  numbers <- lapply(cases[-1], function(x) lapply(strsplit(x, " "), as.numeric))
  errors <- vapply(seq_len(nrow(cases)), function(k) {
    x <- tensor(numbers$at[[k]], "float64", requires_grad = TRUE)
    y <- function_of_parts(str2lang(cases$code[k]), length(x))(x)
    max(abs(higher_derivatives(y, x, numbers$order[[k]]) / numbers$derivatives[[k]] - 1))
  }, 0)
  expect_gt(nrow(cases), 30)
  expect_identical(paste(cases$code, cases$at, errors)[!errors < 1e-10], character())
  x <- tensor(2, "float64", requires_grad = TRUE)
  expect_fails(higher_derivatives(tch_pgamma(1, x), x, 7), "gradient", "order 6")
})

test_that("a compiled Hessian follows its arguments to edges, tails and huge shapes, and back", {
  terms <- function(p) {
    sum(tch_dpois(0:2, p[1]), tch_ppois(1, p[1])) + tch_dnbinom(7, p[2], mu = 3, log = TRUE) +
      tch_pgamma(p[2], 2.5, lower.tail = FALSE, log.p = TRUE)
  }
  points <- rep(list(c(1, 2), c(0, 2), c(1, 1e9), c(1, 2)), each = 4)
  expect_as_plain(replays = 4, {
    f <- compile(function(p) tch_hessian(terms, p))
    times(16, f(f64(points[[i]] * (1 + i / 100))))
  })
})

test_that("saturated float32 functions keep their slopes, in fused kernels too", {
  slope <- function(f, at) {
    x <- tensor(at, "float32", requires_grad = TRUE)
    as.double(tch_grad(sum(f(x)), x)[[1]])
  }
  expect_equal(slope(tch_sigmoid, c(-17, 17)) / dlogis(17), c(1, 1), tolerance = 1e-6)
  expect_equal(slope(tanh, 12) * cosh(12)^2, 1, tolerance = 1e-6)
  for (classes in c(2, 1500)) {
    logits <- rbind(c(30, numeric(classes - 1)))
    shares <- c(1 - classes, rep(1, classes - 1)) * exp(-30)
    found <- slope(function(x) tch_cross_entropy(x, 1), logits)
    expect_equal(found / shares, rep(1, classes), tolerance = 1e-5)
  }
  # The gradient that stands for infinity at a probability of 1 must not meet that slope.
  for (dtype in float_dtypes) {
    x <- tensor(c(6, 9, 17, 25, 40), dtype, requires_grad = TRUE)
    loss <- tch_binary_cross_entropy(tch_sigmoid(x)[1:5], numeric(5), reduction = "sum")
    expect_true(all(abs(tch_grad(loss, x)[[1]]) < 2))
  }
})

test_that("a smooth function that is written with corners has its true derivatives there", {
  softplus <- alist(
    pmax(p, 0) + log1p(exp(-abs(p))), p + pmax(0, -p) + log1p(exp(-abs(-p))),
    p - pmin(p, 0) + log1p(exp(pmin(p, -p))), log(exp(max(p, 0)) * (1 + exp(min(p, 0) - max(p, 0))))
  )
  for (code in softplus) {
    found <- derivatives_at(lifted_code(code), 0)
    expect_equal(unlist(found, use.names = FALSE), c(0.5, 0.25), label = deparse1(code))
  }
  set.seed(61)
  design <- cbind(1, rnorm(7), c(0, 0, 0, 0, -1, 1, 2))
  y <- rbinom(7, 1, 0.5)
  objective <- tch_objective(compile = TRUE, tch_lift(function(b) {
    e <- design %*% b
    sum(pmax(e, 0) - y * e + log1p(exp(-abs(e))))
  }))
  # The last calls are replayed, on all of the corners, on none and on some.
  for (b in list(numeric(3), rnorm(3), rnorm(3), numeric(3), rnorm(3), c(0, 0, 1))) {
    expect_equal(objective$he(b), crossprod(design, design * dlogis(c(design %*% b))))
  }
})

test_that("corners broadcast, in any dtype, and leave the gradient PyTorch's", {
  # The larger and the smaller of two values are the two in some order.
  with_corners <- function(a, b) {
    sum(exp(tch_maximum(a, b)) + exp(tch_minimum(b, a))) + sum(cosh(abs(tch_sub(a, b))))
  }
  smooth <- function(a, b) sum(tch_add(exp(a), exp(b))) + sum(cosh(tch_sub(a, b)))
  for (dtype in float_dtypes) {
    at <- list(tensor(cbind(c(0, 1)), dtype), tensor(c(1, 0, 0), dtype))
    blocks <- lapply(c(with_corners, smooth), function(f) unlist(as_r_values(tch_hessian(f, at))))
    expect_equal(blocks[[1]], blocks[[2]], tolerance = 8 * dtype_info$precision[[dtype]])
  }
  x <- tensor(c(0, 0), requires_grad = TRUE)
  slopes <- tch_grad(exp(sum(abs(x)) + max(x) + tch_norm(x)), x, create_graph = TRUE)[[1]]
  expect_identical(as.double(slopes$detach()), c(0.5, 0.5))
})

test_that("the square of a length has its Hessian at 0, and the length none", {
  hessian <- function(code, at) eval(bquote(derivatives_of(.(substitute(code)), at)))$hessian
  expect_equal(hessian(tch_norm(p)^2, c(0, 0)), diag(2, 2))
  expect_equal(hessian(tch_hypot(p[1], p[2])^2, c(0, 0)), diag(2, 2))
  expect_equal(hessian(Mod(complex(real = p[1], imaginary = p[2]))^2, c(0, 0)), diag(2, 2))
  expect_equal(hessian(tch_norm(p, 1)^2, 0), matrix(2))
  expect_equal(hessian(tch_std(p)^2, c(3, 3, 3)), diag(3) - 1 / 3)
  pair <- diag(2, 2) %x% rbind(c(1, -1), c(-1, 1))
  expect_equal(hessian(sum(dist(matrix(p, 2))^2), c(1, 1, 2, 2)), pair)
  expect_equal(hessian(sum(tch_cdist(matrix(p, 2), matrix(p, 2))^2), c(1, 1, 2, 2)), 2 * pair)
  for (f in c(tch_norm, tch_std)) expect_false(all(is.finite(hessian(f(p), c(0, 0)))))
  sets <- list(f64(rbind(c(0, 1), c(2, 5))), f64(rbind(c(2, 5), c(0, 1), c(0, 1))))
  squares <- function(a, b) sum(tch_sub(tch_unsqueeze(a, 2), b)^2)
  expect_equal(
    as_r_values(tch_hessian(function(a, b) sum(tch_cdist(a, b)^2), sets)),
    as_r_values(tch_hessian(squares, sets))
  )
  # A point stays at 0 from itself, however it moves.
  points <- f64(rbind(c(0, 1), c(2, 5), c(-1, 3)))
  expect_true(tch_gradcheck(function(x) exp(-tch_cdist(x, x)), points, order = 2))
})

test_that("a slope of 0 does not hide an infinite one", {
  hidden <- alist(
    sqrt(p)^2, (p^0.5)^2, exp(log(p)), 1 / (1 / p), cos(sqrt(p)), sum(c(1, 2) * sqrt(p)^2),
    sum(dnorm(1:2, 0, sqrt(1 + sqrt(p)^2), log = TRUE)), dnorm(1, 0, 1 / p),
    log(1 + exp(dpois(1, p, log = TRUE))), dnbinom(7, mu = 3, size = 1 / p, log = TRUE)
  )
  for (code in hidden) {
    found <- derivatives_at(lifted_code(code), 0)
    expect(!is.finite(found$gradient), paste(deparse1(code), "gives", found$gradient))
  }
  expect_identical(derivatives_of(dpois(1, p, log = TRUE), 0)$gradient, Inf)
  expect_identical(derivatives_of(log(1 + exp(dpois(3, p, log = TRUE))), 0)$gradient, 0)
  expect_identical(derivatives_of(sum(c(0, 1) * sqrt(p)), c(0, 4))$gradient, c(0, 0.25))
  expect_identical(derivatives_of(sum(ifelse(p > 0, sqrt(p), 0)), c(0, 4))$gradient, c(0, 0.25))
})

test_that("gradients at values that only rounding parts are right or NaN", {
  set.seed(62)
  weights <- matrix(rnorm(9), 3)
  inverses <- list(
    function(a) with(tch_svd(a), t(Vh) %*% (t(U) / tch_unsqueeze(S, 2))),
    function(a) with(tch_eigh(a), (eigenvectors / eigenvalues) %*% t(eigenvectors)),
    function(a) with(tch_eig(a), Re((eigenvectors / eigenvalues) %*% tch_inverse(eigenvectors)))
  )
  for (gap in c(0, 1e-15, 1e-13, 1e-11, 1e-8, 1e-3)) for (inverse in inverses) {
    turn <- qr.Q(qr(matrix(rnorm(9), 3)))
    a <- turn %*% diag(c(2, 2 + gap, 1)) %*% t(turn)
    x <- tensor(a, "float64", requires_grad = TRUE)
    found <- as.array(tch_grad(sum(inverse(x) * (weights + t(weights))), x)[[1]])
    expected <- -solve(a) %*% (weights + t(weights)) %*% solve(a)
    if (gap < 1e-9) expect_true(all(is.nan(found)))
    if (gap > 1e-9) expect_equal(found, expected, tolerance = 1e-6)
  }
  # Ties among vectors that are not used do no harm.
  leading <- function(p) eigen(tcrossprod(c(1.1, 2.3, 0.7, p)), TRUE)$vectors[1, 1]^2
  expect_equal(tch_objective(tch_lift(leading))$gr(1.3), c(differences(leading, 1.3)))
})

test_that("the determinant has second derivatives at a singular matrix and beside it", {
  for (shift in c(0, 1e-13, 3e-7, 1e-6)) {
    found <- derivatives_of(det(matrix(c(p[1], 2:4, p[2], 6:9), 3)), c(1, 5 + shift))
    expect_equal(found$gradient, c(9 * shift - 3, -12))
    expect_equal(found$hessian, rbind(c(0, 9), c(9, 0)), tolerance = 1e-6)
  }
})

test_that("the Hessian of a determinant is right however close to singular the matrix is", {
  for (shift in c(10^-c(4, 7, 9, 11, 15), 0)) {
    rest <- rbind(c(5.3, 7.3), c(6, 9 + shift))
    for (f in c(det, tch_det)) {
      found <- tch_hessian(f, f64(rbind(c(1.1, 4, 5.1), cbind(2:3, rest))))
      expected <- rbind(0, cbind(0, det(rest) * t(solve(rest))))
      expect_lt(max(abs(as.array(found)[1, 1, , ] - expected)), 1e-3)
    }
  }
})

test_that("the largest and the smallest size have their Hessians at ties", {
  squares <- function(x) sum(tch_norm(x, Inf, 2)^2 + tch_norm(x, -Inf, 2)^2)
  x <- f64(rbind(c(1, 1), c(2, -2), c(0, 0), c(0, 3), c(-1, 4)))
  expect_equal(matrix(as.array(tch_hessian(squares, x)), 10), diag(2, 10))
})

test_that("softmax keeps the slope of a probability near 1, in any size and layout", {
  withr::local_seed(1)
  for (size in list(c(3, 4), c(300, 7), c(2, 1500))) {
    logits <- matrix(rnorm(prod(size)), size[1])
    logits[1, 2] <- 40
    logits[2, 3] <- -Inf
    seed <- matrix(rnorm(prod(size)), size[1])
    seed[1, -2] <- 0
    p <- prop.table(exp(logits), 1)
    expected <- list(p * (seed - rowSums(seed * p)), seed - p * rowSums(seed))
    for (k in 1:2) {
      expected[[k]][1, 2] <- -sum(expected[[k]][1, -2])
      for (x in list(f64(logits), f64(logits)$contiguous(), tensor(logits)$contiguous())) {
        y <- c(tch_softmax, tch_log_softmax)[[k]](x$requires_grad_(), 2)
        found <- as.array(tch_grad(y, x, list(tensor(seed, x$dtype)))[[1]])
        expect_equal(found, expected[[k]], tolerance = 1e-5)
        expect_equal(found[1, ] / expected[[k]][1, ], rep(1, size[2]), tolerance = 1e-5)
      }
    }
  }
})
