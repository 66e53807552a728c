said <- conditionMessage

test_that("every rule agrees with finite differences, to first and second order", {
  arrays <- gradient_inputs()
  cases <- gradient_cases()
  for (name in names(cases)) {
    used <- intersect(all.names(cases[[name]]), names(arrays))
    f <- function(...) eval(cases[[name]], list(...))
    problem <- tryCatch(error = said, warning = said, do.call(tch_gradcheck, c(
      list(f = f, order = 2, atol = 1e-6, rtol = 1e-5), lapply(arrays[used], random_layout)
    )))
    expect(isTRUE(problem), paste(name, problem))
  }
})

# The functions and methods that give a result with a history when the case runs.
differentiated_in <- function(case) {
  names <- character()
  noted <- function(name, value) {
    if (any(vapply(as_list(value), requires_grad, NA))) names <<- c(names, name)
    value
  }
  rewritten <- function(code) {
    if (!is.call(code)) return(code)
    for (k in which(vapply(as.list(code), is.call, NA))) code[[k]] <- rewritten(code[[k]])
    as.call(list(noted, deparse1(code[[1]]), code))
  }
  eval(rewritten(case), lapply(gradient_inputs(), tensor, "float64", requires_grad = TRUE))
  names
}

test_that("every exported function and method has a gradient case or is not differentiable", {
  no_gradient <- paste0("tch_", c(
    # Results that are no floats
    "eq", "ne", "lt", "le", "gt", "ge", "isnan", "isinf", "isfinite", "isclose", "equal",
    "allclose", "all", "any", "count_nonzero", "argmax", "argmin", "argsort", "nonzero",
    "searchsorted", "one_hot", "numel", "is_tensor", "bucketize", "isin", "matrix_rank", "histc",
    "histogram",
    paste0("logical_", c("and", "or", "xor", "not")),
    paste0("bitwise_", c("and", "or", "xor", "not", "left_shift", "right_shift")),
    # Factories
    "tensor", "arange", "eye", "linspace", "logspace", "randperm", "bernoulli", "normal",
    "multinomial", "poisson", "binomial", "exponential_", "geometric_", "cauchy_", "tril_indices",
    "triu_indices", "fftfreq", "rfftfreq",
    paste0(c("hann", "hamming", "blackman", "bartlett", "kaiser"), "_window"),
    # Draws, whose gradients test-variates.R checks
    "rgamma", "rbeta",
    outer(c("empty", "full", "ones", "zeros", "rand", "randn", "randint"), c("", "_like"), paste0),
    # Sparse tensors, whose gradients test-sparse.R checks
    "sparse_coo_tensor", "to_sparse", "to_dense", "to_dgcmatrix", "coalesce", "indices", "values",
    "nnz",
    # Training
    "uniform_", "register_hook", "rmsprop", "adagrad", "lbfgs",
    # Files
    "read_t7", outer(c("read_", "write_"), c("csv", "npy", "npz", "safetensors"), paste0),
    # Settings, and the gradient machinery itself
    "info", "memory", "empty_cache", "cuda_is_available", "get_num_threads", "set_num_threads",
    "get_default_dtype", "set_default_dtype", "backward", "grad", "detach", "requires_grad_",
    "jvp", "vmap",
    "retain_grad", "jacobian", "hessian", "function", "gradcheck", "objective", "sgd", "adam",
    "adamw", "clip_grad_norm_", "compile", "lift", "mle", "constrained", "derive",
    "sample"
  ))
  r_values <- c(
    "tensor", "with_no_grad", "with_enable_grad", "is_nn_module", "is_nn_parameter", "is_nn_buffer",
    "dim", "length", "print", "format", "str", "summary", "plot", "image",
    "xtfrm", "duplicated", "anyDuplicated", "anyNA", "all.equal", "$", "$<-", "names",
    "dimnames", "names<-", "dimnames<-", ".DollarNames", "chooseOpsMethod", "Ops", "Math",
    "Summary", "Complex", "hist"
  )
  methods <- getNamespaceInfo("ctensor", "S3methods")
  offered <- c(getNamespaceExports("ctensor"), methods[methods[, 2] == "ctensor", 1])
  covered <- c(unlist(lapply(gradient_cases(), differentiated_in)), no_gradient, r_values)
  covered <- c(covered, paste0("tch_", c(names(distribution_cases), "dmultinom", "dmvnorm")))
  # test-sparse-algebra.R compares its gradients with those of tch_dmvnorm().
  covered <- c(covered, "tch_dgmrf")
  covered <- c(covered, grep("^lr_|^distr_|dataset|^dataloader", offered, value = TRUE))
  covered <- c(covered, "sampler", "enumerate")
  # test-nn-layers.R compares the gradients of these with PyTorch's.
  covered <- c(covered, grep("^nn_", offered, value = TRUE), "tch_lstm", "tch_gru")
  # test-loss.R and test-activation.R check these, which have no second derivative or draw.
  covered <- c(covered, "tch_ctc_loss", "tch_gumbel_softmax")
  # An in-place form records what its function does, and then the write.
  left <- setdiff(offered, c(covered, paste0(covered, "_")))
  expect_identical(grep("^(as|is)\\.", unlist(left), value = TRUE, invert = TRUE), character())
})

test_that("gradients at edges agree with PyTorch", {
  expect_pytorch("autograd")
})

test_that("the determinant has a gradient at a singular matrix", {
  singular <- f64(matrix(1:9, 3))
  expect_true(tch_gradcheck(tch_det, singular))
  expect_true(tch_gradcheck(tch_det, tch_zeros(2, 2)))
})

test_that("gradcheck finds a wrong gradient, and a lost one", {
  wrong <- tch_function(function(ctx, x) x * 2, function(ctx, grad) grad * 3)
  expect_fails(tch_gradcheck(wrong, tch_ones(2)), "gradient", "is 3, but finite differences give 2")
  expect_false(tch_gradcheck(function(x) x$detach(), tch_ones(2), raise_exception = FALSE))
})

test_that("second derivatives at repeated eigenvalues are not wrong in silence", {
  squares <- function(p) sum(tch_eigh(tch_eye(2) + p * (1 - tch_eye(2)))$eigenvalues^2)
  expect_near(tch_hessian(squares, f64(1e-3)), matrix(4), 1e-9)
  expect_true(anyNA(tch_hessian(squares, f64(0))))
})

test_that("a value that is not used does not spoil a gradient", {
  slope <- function(f, at) tch_objective(f)$gr(at)
  expect_identical(slope(function(p) sum((c(1, NA, 3) - p)^2, na.rm = TRUE), 0.5), -6)
  curve <- function(p) sum(1 / (1 + (c(0, 1, 2) / p[2])^p[1]))
  expect_equal(slope(curve, c(0.7, 2)), c(differences(curve, c(0.7, 2))), tolerance = 1e-9)
  logits <- tensor(rbind(1:2, -Inf), requires_grad = TRUE)
  tch_cross_entropy(logits, c(1, -100))$backward()
  expect_near(logits$grad, rbind(c(-1, 1) * stats::plogis(1), 0), 1e-6)
  # The second row is left out of the result, whatever it holds.
  rows <- alist(
    sqrt(x), log(x), 1 / x, x^x, x * x, exp(x), asin(x), gamma(x), tch_gelu(x), tch_atan2(x, x),
    tch_lerp(x, x^2, x), tch_softplus(x, x), tch_logit(x), tch_silu(x), x %% x, tch_elu(x, x),
    tch_addcdiv(x, x, x), tch_softmax(x, 2), tch_log_softmax(x, 2), tch_cumprod(x, 2),
    tch_layer_norm(x, 3), tch_cdist(x, x)[, 1, drop = FALSE],
    tch_cdist(x, x^2, 3)[, 1, drop = FALSE],
    cbind(tch_std(x, 2), tch_prod(x, 2), tch_logsumexp(x, 2), tch_norm(x, 3, 2), tch_amax(x, 2))
  )
  for (code in rows) {
    slopes <- lapply(c(0.5, NA, Inf, -Inf, 0), function(unused) {
      x <- tensor(rbind(c(0.2, 0.7, 0.4), unused), "float64", requires_grad = TRUE)
      as.array(tch_grad(sum(eval(code)[1, ]^2), x)[[1]])
    })
    for (found in slopes[-1]) expect_equal(found, slopes[[1]], label = deparse1(code))
  }
})

test_that("second derivatives are right where a first one is zero", {
  expect_values(tch_hessian(function(p) p[1] * p[2] + p[1]^2, f64(c(0, 0))), rbind(c(2, 1), 1:0))
  expect_values(tch_hessian(function(p) (p[1] / p[2])^2, f64(c(0, 2))), rbind(c(0.5, 0), 0))
  expect_values(tch_hessian(function(p) cos(p * p) + cos(p), f64(0)), matrix(-1))
})
