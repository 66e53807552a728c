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
