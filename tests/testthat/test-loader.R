test_that("an epoch has each item once, in the batches that split() makes", {
  set.seed(1)
  for (round in 1:12) {
    count <- sample(0:9, 1)
    size <- sample(4, 1)
    drop_last <- runif(1) < 0.5
    shuffle <- runif(1) < 0.5
    sources <- list(tensor_dataset(seq_len(count)), dataset_of(count, function(i) list(i)))
    set.seed(round)
    order <- if (shuffle) sample(count) else seq_len(count)
    expected <- unname(split(order, ceiling(seq_len(count) / size)))
    if (drop_last) expected <- expected[lengths(expected) == size]
    for (source in sources) {
      loader <- dataloader(source, size, shuffle, drop_last = drop_last)
      set.seed(round)
      expect_identical(batch_values(loader), lapply(expected, list))
      expect_identical(length(loader), length(expected))
    }
  }
})

test_that("all ways through a loader agree, and a plain `for` is an error", {
  loader <- dataloader(tensor_dataset(x = 1:5), 2)
  expect_s3_class(loader, "dataloader")
  expect_output(print(loader), "<loader of 3 batches from tensor_dataset>\n  batch_size: 2")
  expect_error(for (batch in loader) NULL)
  expected <- list(1:2, 3:4, 5L)
  iter <- dataloader_make_iter(loader)
  expect_identical(lapply(1:3, function(k) as.array(dataloader_next(iter)$x)), expected)
  expect_null(dataloader_next(iter))
  expect_identical(dataloader_next(iter, "end"), "end")
  batches <- enumerate(loader)
  expect_identical(lapply(batches, function(batch) as.array(batch$x)), expected)
  expect_fails(batches[[1]][[1]], "index", "gone past")
  expect_values(enumerate(loader)[[3]][[1]], 5L)
  iter <- as_iterator.ctensor_loader(loader)
  expect_values(iter()$x, 1:2)
  expect_identical(c(iter(close = TRUE), iter()), rep(list(quote(.__exhausted__.)), 2))
  loader$batch_size <- 5
  expect_values(loader$.iter()$.next()$x, 1:5)
  expect_fails(loader$batch_size <- 0, "argument")
})

test_that("samplers, `collate_fn` and iterable datasets shape the batches", {
  x <- dataset_of(5, identity)
  listed <- sampler(
    initialize = function(values) self$values <- values,
    .iter = function() as_value_iterator(self$values),
    .length = function() length(self$values)
  )
  for (order in list(c(5, 3, 3), listed(c(5, 3, 3)), tensor(c(5, 3, 3)))) {
    expect_identical(batch_values(dataloader(x, 2, sampler = order)), list(c(5, 3), 3))
    expect_identical(length(dataloader(x, 2, sampler = order, drop_last = TRUE)), 1L)
  }
  loader <- dataloader(x, batch_sampler = listed(list(4:5, list(1L))))
  expect_identical(list(length(loader), batch_values(loader)), list(2L, list(4:5, 1L)))
  expect_identical(as.list(dataloader(tensor_dataset(1:3), 2, collate_fn = length)), list(2L, 1L))
  pairs <- dataset_of(2, function(i) c(i, 0))
  expect_identical(batch_values(dataloader(pairs, NULL)), list(c(1, 0), c(2, 0)))
  loader <- dataloader(counting_stream(5), 2)
  expect_identical(length(loader), NA_integer_)
  expect_identical(batch_values(loader), list(c(1, 2), c(3, 4), 5))
  expect_length(enumerate(loader, max_len = 2), 2)
  expect_length(as.list(dataloader(counting_stream(5), 2, drop_last = TRUE)), 2)
  expect_fails(as.list(dataloader(x, sampler = 0:4)), "index", "item 0")
  expect_fails(as.list(dataloader(x, sampler = list(1:2))), "index", "batch_sampler")
  expect_fails(dataloader(x, shuffle = TRUE, sampler = 1:2), "argument", "shuffle")
  expect_fails(dataloader(x, 2, batch_sampler = list(1)), "argument", "batch_size")
  expect_fails(dataloader(counting_stream(1), shuffle = TRUE), "argument", "iterable")
  expect_fails(dataloader(counting_stream), "argument", "constructor")
  expect_fails(dataloader(x, worker_globals = "no_such_variable"), "argument", "no_such")
})

failing_dataset <- dataset_of(9, function(i) {
  if (i == 2) warning("odd item")
  if (i == 7) stop(errorCondition("no file", class = "missing_file"))
  i
})

test_that("an error names its item and stops the iterator, with and without workers", {
  for (workers in 0:1) {
    iter <- dataloader_make_iter(dataloader(failing_dataset, 4, num_workers = workers))
    expect_warning(dataloader_next(iter), "odd item")
    expect_error(dataloader_next(iter), "item 7: no file", class = "missing_file")
    expect_length(pools, 0)
    expect_fails(dataloader_next(iter), "value", "has stopped")
  }
})

test_that("a seed fixes all draws at any number of workers, and kept workers serve again", {
  noisy <- dataset_of(7, function(i) list(i, runif(1), tch_randn(1, dtype = "float64")))
  lazy <- sampler(.iter = function() {
    left <- 9
    function() if ((left <<- left - 1) >= 0) sample(7, 1) else as.symbol(".__exhausted__.")
  })
  epochs <- function(workers) {
    set.seed(3)
    loader <- dataloader(noisy, 2, sampler = lazy(), num_workers = workers)
    with_workers_kept(lapply(1:2, function(epoch) {
      iter <- dataloader_make_iter(loader)
      expect_length(pools, sign(workers))
      lapply(1:5, function(k) c(lapply(iter(), as.vector), step = runif(1)))
    }))
  }
  expected <- epochs(0)
  draws <- unlist(lapply(unlist(expected, FALSE), `[`, 2:4))
  expect_identical(anyDuplicated(draws), 0L)
  expect_identical(epochs(2), expected)
  expect_length(pools, 0)
})

test_that("workers get the globals, packages and settings that the code needs", {
  withr::defer(rm("scale", "loader_offset", envir = globalenv()))
  local_default_dtype("float64")
  withr::local_package("tools")
  stream <- eval(envir = globalenv(), quote({
    loader_offset <- 100
    scale <- function(x) x + loader_offset
    ctensor::iterable_dataset(.iter = function() {
      lapply(1:3, function(i) list(scale(i), file_ext("a.b"), get(paste0("ex", "tra")), number))
    })()
  }))
  loader <- dataloader(stream, 3,
    num_workers = 2, worker_globals = list(extra = 0.1), worker_packages = "splines",
    worker_init_fn = function(id) assign("number", id + is.function(bs), globalenv())
  )
  expected <- list(c(101, 102, 103), rep("b", 3), rep(0.1, 3), rep(2L, 3))
  expect_identical(batch_values(loader), list(expected))
  stream$input <- stdin()
  expect_fails(dataloader_make_iter(loader), "argument", "`input` is a connection")
})

test_that("a worker that dies or hangs is an error, and none outlives its iterator", {
  dying <- dataset_of(2, function(i) if (i == 2) quit("no") else i)
  expect_fails(as.list(dataloader(dying, num_workers = 1)), "value", "item 2, but has died")
  hanging <- dataset_of(2, function(i) Sys.sleep(60))
  iter <- dataloader_make_iter(dataloader(hanging, num_workers = 1, timeout = 0.05))
  folders <- c(names(pools), pools[[names(pools)]]$processes[[1]]$folder)
  expect_fails(dataloader_next(iter), "value", "item 1, but timed out")
  expect_false(any(dir.exists(folders)))
  iter <- dataloader_make_iter(dataloader(hanging, num_workers = 1))
  expect_fails(dataloader_next(unserialize(serialize(iter, NULL))), "value", "cannot be saved")
  expect_length(pools, 1)
  rm(iter)
  gc()
  expect_length(pools, 0)
})
