test_that("the default dtype decides what doubles, factories and quotients become", {
  local_default_dtype("float64")
  expect_identical(tch_get_default_dtype(), "float64")
  for (x in list(tensor(0.1), tch_zeros(1), tch_rand(1), tensor(1L) / 3L, mean(tensor(1:2)))) {
    expect_identical(x$dtype, "float64")
  }
  expect_fails(tch_set_default_dtype("int32"), "dtype")
})

test_that("threads can be set, and the environment limits them", {
  local_threads(1)
  expect_identical(tch_info()$threads, 1L)
  expect_fails(tch_set_num_threads(0), "argument")
  code <- quote(cat(ctensor::tch_get_num_threads()))
  expect_identical(in_new_process(code, c(OMP_NUM_THREADS = "1")), "1")
  expect_identical(in_new_process(code, c(OMP_THREAD_LIMIT = "1")), "1")
})

test_that("the build describes itself", {
  expect_output(print(tch_info()), "instruction_set .*blas .*cuda")
  expect_identical(tch_cuda_is_available(), !startsWith(tch_info()$cuda[1], "none"))
  wanted <- Sys.getenv("CTENSOR_INSTRUCTION_SET", utils::tail(tch_info()$instruction_sets, 1))
  expect_identical(tch_info()$instruction_set, wanted)
})

test_that("memory comes back, after errors too", {
  before <- live_bytes(collect = TRUE)
  local({
    x <- tch_ones(1e6)
    expect_gte(live_bytes() - before, 4e6)
    expect_fails((x + 1)$long() %/% 0L, "value")
    expect_fails(tensor(c(1:1e5, NA)), "value")
  })
  tch_empty_cache()
  expect_lte(live_bytes(), before)
  expect_identical(tch_memory()$cached, 0)
})

test_that("unreachable results are collected without gc()", {
  x <- tch_ones(2.5e6)
  before <- live_bytes(collect = TRUE)
  peak <- 0
  for (i in 1:200) {
    y <- tch_eval(x + i)
    peak <- max(peak, live_bytes() - before)
  }
  expect_lt(peak, 1e9)
})

test_that("a request for more memory than exists is an error that leaves R usable", {
  expect_fails(tch_zeros(1e14), "memory", "Cannot allocate")
  expect_fails(tch_ones(1e7, 1) + tch_ones(1, 1e7), "memory")
  expect_fails(tch_ones(1e7, 1) %*% tch_ones(1, 1e7), "memory")
  expect_fails(tensor(1:1e14), "memory")
  expect_values(sum(tch_ones(1e6)), 1e6)
})

test_that("a forked child that is the first to load ctensor does not hang", {
  skip_on_cran()
  skip_on_os(c("windows", "mac"))
  skip_if_not_installed("data.table")
  expect_identical(in_new_process(quote({
    data.table::setDTthreads(2)
    data.table::setorderv(data.table::data.table(a = runif(1e6)), "a")
    job <- parallel::mcparallel(ctensor::tch_sum(ctensor::tch_ones(2e6))$item())
    total <- parallel::mccollect(job, wait = FALSE, timeout = 60)
    if (is.null(total)) tools::pskill(job$pid, tools::SIGKILL)
    cat(unlist(total), fill = TRUE)
  })), "2e+06")
})

test_that("decompositions do not depend on ctensor's threads, nor on OpenBLAS's", {
  skip_on_cran()
  code <- quote({
    library(ctensor, warn.conflicts = FALSE)
    set.seed(45)
    x <- tch_randn(300, 300, dtype = "float64")
    results <- c(
      tch_inverse(x), tch_cholesky(x %*% t(x)), tch_slogdet(x)$logabsdet, tch_qr(x)$Q,
      tch_svd(x)$U, tch_eigh(x)$eigenvectors, tch_solve_triangular(x + 30 * tch_eye(300), x, TRUE)
    )
    cat(sprintf("%a", sum(sin(results * 1e9))$item()), fill = TRUE)
  })
  run <- function(n) in_new_process(code, c(OMP_NUM_THREADS = n, OPENBLAS_NUM_THREADS = n))
  expect_match(one <- run("1"), "^-?0x")
  expect_identical(run("3"), one)
})

test_that("limits on memory and cores are found in any group above the process", {
  limits_with <- function(...) {
    root <- withr::local_tempfile()
    files <- list(...)
    for (name in names(files)) {
      folder <- if (name == "self") "proc/self" else "sys/fs/cgroup"
      path <- file.path(root, folder, if (name == "self") "cgroup" else name)
      dir.create(dirname(path), showWarnings = FALSE, recursive = TRUE)
      writeLines(files[[name]], path)
    }
    as.double(.Call(C_cgroup_limits, root))
  }
  expect_identical(c(4e9, 3.5e9, 3), limits_with(
    self = "0::/slurm/job_7/step_0", "slurm/job_7/step_0/memory.max" = "max",
    "slurm/job_7/memory.max" = "4000000000", "slurm/job_7/memory.current" = "900000000",
    "slurm/job_7/memory.stat" = c("inactive_file 100000000", "active_file 300000000"),
    "slurm/cpu.max" = "250000 100000", "slurm/job_7/cpu.max" = "max 100000"
  ))
  expect_identical(c(1e9, 1e9, 2), limits_with(
    self = c("5:cpu,cpuacct:/docker/a", "4:memory:/slurm/job", "1:name=systemd:/"),
    "memory/slurm/job/memory.limit_in_bytes" = "1000000000",
    "memory/memory.limit_in_bytes" = "9223372036854771712",
    "cpu,cpuacct/cpu.cfs_quota_us" = "200000", "cpu,cpuacct/cpu.cfs_period_us" = "100000"
  ))
  expect_identical(limits_with(self = "3:cpu:/", "cpu/cpu.cfs_quota_us" = "-1"), rep(2^63, 3))
})

test_that("the library can be unloaded while its threads look for work", {
  skip_on_cran()
  expect_identical(in_new_process(quote({
    total <- ctensor::tch_sum(ctensor::tch_ones(2e6))$item()
    invisible(gc())
    invisible(ctensor::tch_sum(ctensor::tch_ones(2e6))$item())
    before <- length(dir("/proc/self/task"))
    dyn.unload(getLoadedDLLs()$ctensor[["path"]])
    cat(total, before == 0 || length(dir("/proc/self/task")) < before, fill = TRUE)
  }), c(OMP_NUM_THREADS = "2")), "2e+06 TRUE")
})

test_that("a collection while arguments are evaluated does not keep them alive", {
  x <- tch_ones(1e6)
  collecting <- function() {
    gc(full = FALSE)
    tch_eval(x + 1)
  }
  before <- live_bytes(collect = TRUE)
  for (i in 1:3) {
    tch_relu(collecting())
    tch_layer_norm(collecting(), 1e6)
  }
  gc(full = FALSE)
  expect_lt(live_bytes() - before, 1e6)
})

test_that("a large block serves smaller tensors, and is whole again once they are garbage", {
  held <- function() sum(tch_memory()[1, -1])
  filled <- function(n, value) tch_eval(tch_full(n, value, dtype = "float32", device = "cpu"))
  tch_empty_cache()
  filled(1e6, 0)
  tch_memory(collect = TRUE)
  before <- held()
  parts <- lapply(1:8, filled, n = 1e5)
  expect_lt(held() - before, 1e5)
  parts[c(1, 3, 4, 8)] <- NULL
  tch_memory(collect = TRUE)
  parts <- c(parts, filled(2e5, 9))
  expect_identical(lapply(parts, function(x) unique(as.vector(x))), list(2, 5, 6, 7, 9))
  parts <- NULL
  tch_memory(collect = TRUE)
  filled(1e6, 0)
  expect_lt(held() - before, 1e5)
  tch_memory(collect = TRUE)
  parts <- lapply(1:3, filled, n = 1e5)[[2]]
  tch_empty_cache()
  expect_identical(tch_memory()$cached[1], 0)
  expect_identical(unique(as.vector(parts)), 2)
})

test_that("a call of a $method does not keep its caller's tensors alive", {
  x <- tch_ones(1e6)
  work <- function() {
    gc(full = FALSE)
    y <- tch_eval(x$add(1))
    NULL
  }
  before <- live_bytes(collect = TRUE)
  for (i in 1:3) work()
  gc(full = FALSE)
  expect_lt(live_bytes() - before, 1e6)
  add <- x$add
  x <- NULL
  gc()
  expect_values(sum(add(1)), 2e6)
})

test_that("slow work reuses its memory early, and what is in use keeps its values", {
  skip_on_cran()
  code <- quote({
    library(ctensor, warn.conflicts = FALSE)
    x <- tch_ones(2.5e6)
    kept <- list()
    for (i in 1:24) {
      y <- tch_eval(x * i)
      if (i %% 8 == 0) kept <- c(kept, y)
      until <- proc.time()[[1]] + 0.03
      while (proc.time()[[1]] < until) sqrt(1:1000)
    }
    cat(sum(tch_memory()[-1]) < 2e8, vapply(kept, function(x) min(x)$item(), 0), fill = TRUE)
  })
  expect_identical(in_new_process(code), "TRUE 8 16 24")
})

test_that("recording a long chain of large results does not fill the pool", {
  skip_on_cran()
  code <- quote({
    library(ctensor, warn.conflicts = FALSE)
    kept <- list()
    chain <- tch_compile(strict = TRUE, function(x) {
      for (i in 1:30) x <- x + 1
      x
    })
    for (start in 1:3) kept[[start]] <- chain(tch_ones(1.5e6) * start)
    cat(sum(tch_memory()[-1]) < 1.2e8, vapply(kept, function(x) max(x)$item(), 0), fill = TRUE)
  })
  expect_identical(in_new_process(code), "TRUE 31 32 33")
})
