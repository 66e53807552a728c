test_that("every rule agrees with finite differences, to first and second order", {
  arrays <- gradient_inputs()
  cases <- gradient_cases()
  for (name in names(cases)) {
    used <- intersect(all.names(cases[[name]]), names(arrays))
    f <- function(...) eval(cases[[name]], list(...))
    problem <- tryCatch(error = conditionMessage, do.call(tch_gradcheck, c(
      list(f = f, order = 2, atol = 1e-6, rtol = 1e-5), lapply(arrays[used], random_layout)
    )))
    expect(isTRUE(problem), paste(name, problem))
  }
})

test_that("every exported function and method has a gradient case or is not differentiable", {
  no_gradient <- paste0("tch_", c(
    # Results that are no floats
    "eq", "ne", "lt", "le", "gt", "ge", "isnan", "isinf", "isfinite", "isclose", "equal",
    "allclose", "all", "any", "count_nonzero", "argmax", "argmin", "argsort", "nonzero",
    "searchsorted", "one_hot", "numel", "is_tensor",
    paste0("logical_", c("and", "or", "xor", "not")),
    paste0("bitwise_", c("and", "or", "xor", "not", "left_shift", "right_shift")),
    # Factories
    "tensor", "arange", "eye", "linspace", "logspace", "randperm", "bernoulli", "normal",
    "multinomial",
    outer(c("empty", "full", "ones", "zeros", "rand", "randn", "randint"), c("", "_like"), paste0),
    # Sparse tensors, whose gradients test-sparse.R checks
    "sparse_coo_tensor", "to_sparse", "to_dense", "to_dgcmatrix", "coalesce", "indices", "values",
    "nnz",
    # Files
    "read_t7", outer(c("read_", "write_"), c("csv", "npy", "safetensors"), paste0),
    # Settings, and the gradient machinery itself
    "info", "memory", "empty_cache", "cuda_is_available", "get_num_threads", "set_num_threads",
    "get_default_dtype", "set_default_dtype", "backward", "grad", "detach", "requires_grad_",
    "retain_grad", "jacobian", "hessian", "function", "gradcheck", "objective", "sgd", "adam",
    "adamw", "clip_grad_norm_"
  ))
  r_values <- c(
    "tensor", "with_no_grad", "dim", "length", "print", "format", "str", "summary", "plot", "image",
    "xtfrm", "duplicated", "anyDuplicated", "anyNA", "all.equal", "$", "$<-", "names<-",
    "dimnames<-", ".DollarNames", "chooseOpsMethod", "Ops", "Math", "Summary"
  )
  methods <- getNamespaceInfo("ctensor", "S3methods")
  offered <- c(getNamespaceExports("ctensor"), methods[methods[, 2] == "ctensor", 1])
  covered <- c(unlist(lapply(gradient_cases(), all.names)), no_gradient, r_values)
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
