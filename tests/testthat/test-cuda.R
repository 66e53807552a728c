# With no GPU, the first test runs. `make test-cuda` runs the others, through a stand-in.

is_standin <- grepl("Stand-in", tch_info()$cuda[1])

test_that("without CUDA, a GPU is a clear error, and a saved tensor comes to the CPU", {
  skip_if(tch_cuda_is_available())
  expect_match(tch_info()$cuda, "^none: .*(driver|NVRTC|cuBLAS|CUDA)")
  expect_fails(tch_ones(2, device = "cuda"), "device", "CUDA is not available")
  expect_fails(tch_ones(2)$cuda(), "device")
  saved <- readRDS(test_path("fixtures", "stored-2.rds"))
  expect_message(expect_identical(saved$device, "cpu"), "saved on cuda:0 is now on the CPU")
  expect_values(saved, matrix(c(1.5, NA, 3, 4, 5, 6), 2), "float32")
  expect_true(saved$requires_grad)
})

skip_if_not(tch_cuda_is_available())

gpu <- function(x, ...) tensor(x, ..., device = "cuda")

test_that("every dtype goes to the GPU and back, and says where it is", {
  for (dtype in all_dtypes) {
    x <- file_sample(dtype)$cpu()
    y <- x$to("cuda")
    expect_identical(c(y$device, y$type()), c("cuda:0", paste0("CUDA", x$type())))
    expect_same_tensor(y$permute(3, 1, 2)$narrow(1, 2, 2)$cpu(), x$permute(3, 1, 2)$narrow(1, 2, 2))
    expect_identical(capture.output(y), sub("CPU", "CUDA", capture.output(x)))
    expect_identical(format(y), format(x))
  }
  expect_identical(as.character(gpu(c("a", "\u00e9"))), c("a", "\u00e9"))
  expect_values(gpu(c(NA, NaN, 1)) + 1, c(NA, NaN, 2))
  expect_identical(tch_ones(1)$to(gpu(1L))$type(), "CUDAIntTensor")
  expect_values(gpu(matrix(0, 0, 3))$cpu(), matrix(0, 0, 3))
  expect_fails(tch_ones(1, device = "cuda:31"), "device", "no \"cuda:31\"")
})

test_that("every factory gives on the GPU what it gives on the CPU", {
  calls <- alist(
    tch_zeros(2), tch_ones(2, 3), tch_full(2, 7L), tch_eye(2, 3), tch_arange(5), tch_rand(70),
    tch_randn(70, dtype = "float64"), tch_randint(-5, 5, 70), tch_randperm(9),
    tch_linspace(0, 1, 5), tch_logspace(0, 2, 3), tch_normal(1:3, 2), tch_bernoulli(1:9 / 10),
    tch_multinomial(1:9, 4), tch_zeros_like(1:2), tch_rand_like(c(1, 2))
  )
  for (call in calls) {
    results <- lapply(c("cpu", "cuda:0"), function(device) {
      call$device <- device
      withr::with_seed(1, eval(call))
    })
    expect_identical(results[[2]]$device, "cuda:0")
    expect_same_tensor(results[[2]]$cpu(), results[[1]])
  }
  x <- gpu(c(0.5, 0.5))
  for (make in c(tch_empty_like, tch_randn_like, tch_bernoulli, tch_normal, tensor)) {
    expect_identical(make(x)$device, "cuda:0")
  }
})

test_that("mixed devices are an error that names both, and R values go with any", {
  x <- gpu(diag(2))
  y <- tensor(diag(2), device = "cpu")
  mixed <- alist(
    x + y, y > x, x * sum(y), x %*% y, tch_cat(list(x, y)), tch_where(y > 0, x, 0), solve(x, y),
    tch_where(x > 0, 1, y), x$add_(y), x[1] <- y[1], y[x > 0], y$gather(1, x$long() + 1L),
    x$scatter(1, diag(2) + 1, y), tch_cdist(x, y), tch_mse_loss(x, y), x$grad <- y,
    tch_searchsorted(x[1, ], y), x$masked_fill(y > 0, 1), c(x, y), max(x, y)
  )
  for (code in mixed) expect_fails(eval(code), "device", "cuda:0 and cpu|cpu and cuda:0")
  working <- alist(
    2 - x, x^2, x + rbind(1:2), diag(2) %*% x, x[y > 0], x[2:1, ], x$index_select(
      1, tch_ones(1, device = "cpu")
    ),
    tch_where(diag(2) > 0, x, 0), tch_where(x > 0, 1:2, 0), cbind(x, 1), max(x, 3), solve(x, 1:2),
    tch_cross_entropy(x, 1:2), x$masked_fill(c(TRUE, FALSE), 1), scale(x, 1:2, FALSE)
  )
  for (code in working) {
    expect_identical(eval(code)$device, "cuda:0")
    expect_near(eval(code), as.array(eval(code, list(x = y))), 1e-6)
  }
  expect_values(x$copy_(y * 3), 3 * diag(2))
  expect_values(y$copy_(x[1, ]), cbind(c(3, 3), 0))
})

test_that("gradients cross devices", {
  x <- tensor(c(1, 2), device = "cpu", requires_grad = TRUE)
  sum(x$cuda()^2)$cpu()$backward()
  expect_identical(list(x$grad$device, as.array(x$grad)), list("cpu", c(2, 4)))
})

test_that("the gradient cases agree with the CPU, to second order", {
  arrays <- gradient_inputs()
  cases <- gradient_cases()
  derivatives <- function(code, device) {
    used <- arrays[intersect(all.names(code), names(arrays))]
    inputs <- lapply(used, tensor, "float64", device = device, requires_grad = TRUE)
    results <- list(as_list(eval(code, inputs, on_device(device))))
    for (order in 1:2) {
      y <- flatten_and_join(Filter(is_float, results[[order]]))
      results[[order + 1]] <- compute_gradients(sum(sin(y)), inputs, NULL, TRUE)
    }
    results <- unlist(results)
    expect_identical(unique(vapply(results, device_of, "")), device, label = deparse1(code))
    lapply(results, as.array)
  }
  for (name in setdiff(names(cases), "x$cpu()")) {
    expect_equal(
      derivatives(cases[[name]], "cuda:0"), derivatives(cases[[name]], "cpu"), label = name
    )
  }
})

test_that("files and saved tensors work from the GPU", {
  x <- gpu(matrix(c(1.5, NA, 3:6), 2))
  path <- withr::local_tempfile()
  expect_identical(readLines(tch_write_csv(x, path)), c("1.5,3,5", "NA,4,6"))
  expect_same_tensor(tch_read_npy(tch_write_npy(x * 1, path)), x)
  committed <- readRDS(test_path("fixtures", "stored-2.rds"))
  for (saved in list(unserialize(serialize(x, NULL)), committed)) {
    expect_identical(saved$device, "cuda:0")
    expect_same_tensor(saved, x)
  }
})

test_that("a bad index is an error, and leaves the GPU usable", {
  x <- gpu(1:3)
  for (index in list(gpu(c(1L, 4L)), gpu(c(1, 1e9)), 4)) {
    expect_fails(x[index], "index")
    expect_fails(x$gather(1, index), "index")
    expect_fails(x$index_put_(list(index), 0L), "index")
  }
  expect_values(x[gpu(c(-1L, 0L))] + 1L, 3:4)
})

test_that("a forked child gets an error", {
  skip_on_os("windows")
  x <- gpu(1:3)
  outcomes <- parallel::mclapply(alist(x + 1L, as.array(x), gpu(1)), mc.cores = 2, function(code) {
    class(tryCatch(eval(code), error = identity))[1]
  })
  expect_identical(unlist(outcomes), rep("ctensor_error_device", 3))
  expect_values(x + 1L, 2:4)
})

test_that("results that are simple numbers are exact, and a selected NaN does not become NA", {
  for (dtype in c("float32", "float64")) {
    expect_values(floor(log2(2^gpu(-9:30, dtype))), as.double(-9:30))
    expect_values(floor(log10(gpu(10^(1:10), dtype))), as.double(1:10))
    expect_values(gamma(gpu(1:9, dtype)), gamma(1:9))
    x <- gpu(c(0, 0), dtype)
    expect_identical(is.nan(as.array(tch_where(c(TRUE, FALSE), NA_real_, x / x))), c(FALSE, TRUE))
  }
})

test_that("a large upload arrives whole", {
  values <- as.double(seq_len(2.5e6))
  expect_identical(as.array(gpu(values, "float64")), values)
})

test_that("large solves and decompositions agree with base R", {
  n <- 130
  wide <- withr::with_seed(1, matrix(rnorm(n * (n + 7)), n))
  spd <- tcrossprod(wide) / n + diag(n)
  square <- wide[, 1:n]
  on_gpu <- lapply(list(wide = wide, spd = spd, square = square), gpu, "float64")
  calls <- alist(
    solve(square, wide), solve(spd), chol(spd), backsolve(spd, wide), forwardsolve(spd, wide),
    det(spd), svd(wide)$d, svd(t(wide), 0, 0)$d, eigen(spd, TRUE)$values
  )
  for (code in calls) {
    found <- do.call(tch_lift(as.function(c(formals(function(wide, spd, square) 0), code))), on_gpu)
    expect_identical(found$device, "cuda:0")
    expect_equal(c(as.array(found)), c(eval(code)), label = deparse1(code))
  }
  stack <- tch_stack(list(on_gpu$wide, 2 * on_gpu$wide))
  for (x in list(stack, stack$transpose(2, 3))) {
    for (is_full in c(FALSE, TRUE)) {
      parts <- tch_svd(x, is_full)
      product <- (parts$U[, , 1:n] * parts$S$unsqueeze(2))$matmul(parts$Vh[, 1:n, ])
      expect_near(product, as.array(x), 1e-10)
      parts <- tch_qr(x, if (is_full) "complete" else "reduced")
      expect_near(parts$Q$matmul(parts$R), as.array(x), 1e-10)
    }
    for (f in c(tch_pinv, tch_svdvals, function(a) tch_lu_factor(a)$LU)) {
      expect_near(f(x), as.array(f(x$cpu())), 1e-10)
    }
  }
  parts <- tch_eigh(on_gpu$spd)
  expect_near((parts$eigenvectors * parts$eigenvalues) %*% t(parts$eigenvectors), spd, 1e-10)
  expect_fails(solve(gpu(wide[, c(1, 1:(n - 1))] * 1)), "value", "singular")
  expect_fails(chol(-on_gpu$spd), "value", "minor of order 1 ")
  expect_fails(tch_svd(gpu(replace(wide, 2, NA))), "value", "NA at position 2 ")
})

skip_if_not(is_standin)

test_that("cuSOLVER takes the large matrices, and cuDNN the convolutions that it can", {
  withr::local_envvar(STANDIN_FAIL = "cusolverDnDpotrf cudnnConvolutionForward")
  expect_values(chol(gpu(diag(127))), diag(127))
  expect_fails(chol(gpu(diag(128))), "device", "cuSOLVER")
  x <- tch_ones(1, 1, 3, 3, device = "cuda")
  expect_fails(tch_conv2d(x, x), "device", "cuDNN")
  expect_identical(tch_conv2d(x, x$narrow(3, 1, 2), dilation = 2:1)$item(), 6)
  sum_of_ones <- quote({
    x <- ctensor::tch_ones(1, 1, 3, device = "cuda")
    cat(ctensor::tch_conv1d(x, x)$item())
  })
  expect_identical(in_new_process(sum_of_ones, c(STANDIN_CUDNN = "12000")), "3")
  expect_identical(in_new_process(sum_of_ones, c(STANDIN_CAPABILITY = "8")), "3")
})

test_that("only a large SVD goes to cuSOLVER", {
  wide <- withr::with_seed(1, matrix(rnorm(512 * 515), 512))
  x <- gpu(wide, "float64")
  withr::with_envvar(c(STANDIN_FAIL = "cusolverDnDgesvd"), {
    expect_near(tch_svdvals(x[1:200, ]), svd(wide[1:200, ], 0, 0)$d, 1e-10)
    expect_fails(tch_svdvals(x), "device", "cuSOLVER")
  })
  parts <- lapply(tch_svd(x), as.array)
  expect_equal(parts$U %*% (parts$S * parts$Vh[1:512, ]), wide)
})

# A toolkit's folder that has copies of the stand-in under these names.
local_toolkit <- function(names, envir = parent.frame()) {
  standin <- Sys.glob(file.path(strsplit(Sys.getenv("LD_LIBRARY_PATH"), ":")[[1]], "libcuda.so.1"))
  folder <- withr::local_tempdir(.local_envir = envir)
  dir.create(file.path(folder, "lib64"))
  for (name in names) file.copy(normalizePath(standin[1]), file.path(folder, "lib64", name))
  folder
}

test_that("the libraries that cuDNN and cuFFT ask for by bare names are loaded first", {
  names <- c("libcudnn_engines_tensor_ir.so.9", "libcudnn_ext.so.9", "libnvJitLink.so.13")
  work <- quote({
    x <- ctensor::tch_ones(1, 1, 3, device = "cuda")
    cat(ctensor::tch_conv1d(x, x)$item(), sum(Re(x$fft()))$item())
  })
  settings <- c(CUDA_HOME = local_toolkit(names), STANDIN_NEEDS = paste(names, collapse = " "))
  expect_identical(in_new_process(work, settings), "3 3")
})

test_that("a GPU of capability 7.0 does without cuDNN, bfloat16 and the matrix instructions", {
  skip_if(any(grepl("libnvrtc.so.12", system2("ldconfig", "-p", stdout = TRUE))))
  work <- quote({
    library(ctensor, warn.conflicts = FALSE)
    x <- tensor(array(sin(1:320), c(1, 8, 40)))
    layer <- nn_quantize(nn_linear(40, 20), 4)
    results <- lapply(c("cpu", "cuda"), function(device) {
      x <- x$to(device)
      half <- x$half()
      bfloat <- x$to("bfloat16")
      lapply(list(
        tch_conv1d(x, x), tch_scaled_dot_product_attention(half, half, half),
        bfloat$matmul(bfloat$transpose(2, 3)), layer$to(device = device)(x)
      ), as.array)
    })
    cat(all.equal(results[[1]], results[[2]], tolerance = 1e-4))
  })
  settings <- c(CUDA_HOME = local_toolkit("libnvrtc.so.12"), STANDIN_CAPABILITY = "7")
  expect_identical(in_new_process(work, settings), "TRUE")
})

gpu_bytes <- function(column, ...) tch_memory(...)[[column]][2]

test_that("garbage is collected before memory is said to have run out", {
  tch_empty_cache()
  before <- gpu_bytes("live")
  withr::local_envvar(STANDIN_MEMORY = before + 2e7)
  for (i in 1:30) x <- tch_empty(1e6 + 5e4 * i %% 7, device = "cuda")
  expect_fails(lapply(1:5, function(i) tch_empty(1e6, device = "cuda")), "memory", "on cuda:0")
  rm(x)
  expect_identical(gpu_bytes("live", collect = TRUE), before)
  expect_gt(gpu_bytes("cached"), 0)
  tch_empty_cache()
  expect_identical(gpu_bytes("cached"), 0)
})

test_that("nothing waits for the GPU until a value is needed", {
  x <- tch_randn(9000, 4, device = "cuda")
  w <- tch_zeros(1, 4, device = "cuda", requires_grad = TRUE)
  optimizer <- tch_adam(w, 0.1)
  withr::with_envvar(c(STANDIN_FAIL = "cuMemcpyDtoH_v2 cuStreamSynchronize"), {
    for (i in 1:2) {
      optimizer$zero_grad()
      loss <- mean((tch_linear(x[i * 1:99, ], w)$relu() - 1)^2) + sum(tch_softmax(w, 2) * w)
      loss$backward()
      optimizer$step()
    }
    expect_fails(loss$item(), "device", "copy from the GPU")
    expect_fails(tch_eval(loss), "device", "finish")
  })
  expect_true(loss < 1)
})

test_that("a plan neither allocates nor waits, and its layers stay on the GPU", {
  x <- tch_randn(2, 4, 6, 6, device = "cuda")
  w <- tch_randn(4, 4, 3, 3, device = "cuda", requires_grad = TRUE)
  optimizer <- tch_adam(w, 0.1)
  step <- tch_compile(function(x) {
    optimizer$zero_grad()
    y <- tch_layer_norm(tch_max_pool2d(tch_conv2d(x, w, padding = 1), 2, 1), 5)
    loss <- mean(Mod(tch_fft(tch_scaled_dot_product_attention(y, y, y, is_causal = TRUE))))
    loss$backward()
    optimizer$step()
    loss$detach()
  })
  losses <- lapply(1:6, function(i) step(x))
  before <- losses[[6]]$item()
  rm(losses)
  gc()
  withr::with_envvar(
    c(STANDIN_FAIL = "cuMemAlloc_v2 cuMemFree_v2 cuMemcpyDtoH_v2 cuStreamSynchronize"),
    for (i in 1:3) loss <- step(x)
  )
  expect_lt(loss$item(), before)
})

test_that("a call that lacks memory is made again after the cache is emptied", {
  withr::local_envvar(STANDIN_SHORT = paste(
    "cuModuleLoadData cuModuleGetFunction cuLaunchKernel cublasGemmStridedBatchedEx_64",
    "cufftMakePlanMany64 cufftXtExec cudnnConvolutionForward"
  ))
  x <- gpu(matrix(1:6, 2), "float64")
  expect_near(abs(x %*% t(x) - 7) * 3, abs(tcrossprod(matrix(1:6, 2)) - 7) * 3, 1e-12)
  expect_identical(tch_conv1d(x$unsqueeze(1), x$unsqueeze(1))$item(), sum((1:6)^2))
  for (n in 2:20) expect_near(Re(tch_fft(gpu(1:n, "float64"))), Re(fft(1:n)), 1e-12)
})

test_that("kernels are kept on disk, within a limit, and a damaged one is compiled again", {
  withr::local_envvar(R_USER_CACHE_DIR = withr::local_tempdir())
  run <- function(...) {
    in_new_process(quote(cat(as.array(ctensor::tensor(1:2, device = "cuda") * 2L))), c(...))
  }
  expect_identical(run(), "2 4")
  expect_identical(run(STANDIN_FAIL = "nvrtcCreateProgram"), "2 4")
  files <- dir(file.path(tools::R_user_dir("ctensor", "cache"), "kernels"), full.names = TRUE)
  for (file in files) {
    bytes <- readBin(file, "raw", 1e6)
    writeBin(replace(bytes, length(bytes) - 12, as.raw(1)), file)
  }
  expect_match(run(STANDIN_FAIL = "nvrtcCreateProgram")[1:2], "NVRTC failed", all = FALSE) |>
    suppressWarnings()
  expect_identical(run(), "2 4")
  expect_equal(kernel_store(1e6)[[2]], 1e6 - sum(file.size(files)))
  expect_equal(kernel_store(100)[[2]], 100)
  expect_false(any(file.exists(files)))
  expect_identical(run(R_USER_CACHE_DIR = "/dev/null"), "2 4")
})

test_that("a second GPU is a device of its own", {
  x <- tensor(c(1, 2), device = "cuda:1")
  expect_values(x %*% t(x * 2), rbind(c(2, 4), c(4, 8)))
  expect_fails(x + gpu(1), "device", "cuda:1 and cuda:0")
  expect_values(x$to("cuda:0") + gpu(1), c(2, 3))
  expect_identical(c(x$cuda()$device, unserialize(serialize(x, NULL))$device), rep("cuda:1", 2))
})

test_that("the failure of any CUDA call is an error, after which the work can be done", {
  header <- readLines(test_path("..", "..", "src", "cuda", "api.h"))
  names <- sub(
    "  X\\((\\w+), (\\w*),.*", "\\1\\2", grep("^  X\\(.*, unsigned, \\(", header, value = TRUE)
  )
  names <- setdiff(names, c("cuGetErrorString", "nvrtcGetProgramLog", "nvrtcGetProgramLogSize"))
  basics <- quote(for (device in c("cuda:0", "cuda:1")) {
    x <- ctensor::tensor(diag(2), device = device)
    y <- ctensor::tch_eval(x$matmul(x$expand(2, 2, 2)) + x$matmul(x))
    stopifnot(sum(y) == 8, sum(Re(x$fft())) == 2)
    ctensor::tch_scaled_dot_product_attention(x, x, x)
    ctensor::tch_empty_cache()
  })
  layers <- quote({
    x <- ctensor::tensor(array(1, c(1, 1, 2)), device = "cuda", requires_grad = TRUE)
    ctensor::tch_conv1d(x, x)$backward()
  })
  solves <- quote({
    x <- ctensor::tensor(diag(128), "float64", device = "cuda")
    list(solve(x), chol(x), x$solve_triangular(x, TRUE), x$qr(), x$eigh())
  })
  large_svd <- quote(ctensor::tch_svdvals(ctensor::tensor(diag(512), "float64", device = "cuda")))
  # Each in a child, which has not started CUDA yet.
  outcomes <- in_new_process(bquote(writeLines(unlist(parallel::mclapply(.(names), function(name) {
    work <- function() {
      if (grepl("cudnn", name)) return(.(layers))
      if (grepl("gesvd", name)) return(.(large_svd))
      if (grepl("solver|trsm|DtoD", name)) .(solves) else .(basics)
    }
    Sys.setenv(STANDIN_FAIL = name, R_USER_CACHE_DIR = file.path(tempdir(), name))
    outcome <- class(tryCatch(work(), error = identity))[1]
    Sys.unsetenv("STANDIN_FAIL")
    work()
    paste(name, outcome)
  }, mc.preschedule = FALSE)))))
  expect_identical(outcomes, paste(names, "ctensor_error_device"))
})

test_that("tch_info() says which piece is missing", {
  standin <- Sys.glob(file.path(strsplit(Sys.getenv("LD_LIBRARY_PATH"), ":")[[1]], "libcuda.so.1"))
  folder <- withr::local_tempdir()
  status <- function(version, capability = "9") {
    in_new_process(
      quote(cat(ctensor::tch_info()$cuda[1])),
      c(STANDIN_VERSION = version, STANDIN_CAPABILITY = capability, CUDA_HOME = folder)
    )
  }
  expect_match(status("13000", "5"), "^none: .*compute capability")
  expect_match(status("11080"), "driver is for CUDA 11")
  skip_if(any(grepl("libnvrtc.so.12|libcublas.so.12", system2("ldconfig", "-p", stdout = TRUE))))
  dir.create(file.path(folder, "lib64"))
  for (library in c("libnvrtc.so.12", "libcublas.so.12")) {
    expect_match(status("12040"), paste0(library, ") was not found"), fixed = TRUE)
    file.copy(normalizePath(standin[1]), file.path(folder, "lib64", library))
  }
  expect_match(status("12040"), "Stand-in, with CUDA 12")
  expect_match(status("13000", "7"), "with CUDA 12")
  expect_match(status("13000", "8"), "with CUDA 13")
})

test_that("sparse derivatives of work on the GPU come to the CPU", {
  design <- rbind(c(1, 0, 0, 2), c(0, 0, 3, 0))
  f <- function(u, b) c(u[c(2, 1, 1, 4:12)] * b, sort(u[1:3]), design %*% u[1:4])
  derivatives <- function(device, sparse) {
    at <- lapply(list(sin(1:12), 0.5), tensor, "float64", device = device)
    hessian <- tch_hessian(function(u, b) sum(exp(f(u, b))), at, sparse = sparse)
    c(tch_jacobian(f, at, sparse = sparse), hessian[[1]], hessian[[2]])
  }
  found <- derivatives("cuda", TRUE)
  expect_identical(found[[1]]$device, "cpu")
  expect_equal(lapply(found, as.array), lapply(derivatives("cpu", FALSE), as.array))
})
