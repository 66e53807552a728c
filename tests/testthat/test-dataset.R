test_that("a dataset has methods, private and active fields, and inherits", {
  base <- dataset("base",
    initialize = function(n, start = 10) {
      self$n <- n
      private$start <- start
    },
    .getitem = function(i) private$start + i,
    .length = function() self$n,
    private = list(start = NULL),
    active = list(last = function() self$.getitem(self$n))
  )
  doubled <- dataset("doubled", base, .getitem = function(i) 2 * super$.getitem(i))
  expect_identical(names(formals(doubled)), c("n", "start"))
  x <- doubled(3)
  expect_true(all(inherits(x, c("doubled", "base", "dataset"), which = TRUE) > 0))
  expect_identical(list(length(x), x[1], x[[2]], x$last, x$start), list(3L, 22, 24, 26, NULL))
  expect_values(x[-2], c(22, 26))
  expect_values(x[c(TRUE, FALSE, FALSE)], 22)
  expect_identical(sapply(x, identity), c(22, 24, 26))
  expect_identical(base(2, start = 0)[2], 2)
  expect_output(print(x), "<doubled of 3 items>\n  fields: last, n")
  expect_output(print(doubled), "constructor of doubled(n, start)", fixed = TRUE)
  copy <- unserialize(serialize(x, NULL))
  copy$n <- 1
  expect_identical(c(copy$last, x$last), c(22, 26))
  expect_identical(dataset(.getitem = function(i) k, parent_env = list2env(list(k = 5)))()[1], 5)
})

test_that("a dataset refuses what is no item of it", {
  x <- dataset_of(3, identity)
  for (i in list(0, 4, 1.5, NA, c(1, -1), -4, TRUE, factor("2"))) expect_fails(x[i], "index")
  expect_fails(x[[1:2]], "index")
  expect_fails(dataset()()[1], "argument", "getitem")
  expect_fails(dataset(inherit = nn_linear), "argument", "inherit")
  expect_fails(length(dataset_of(-1, identity)), "argument", "length")
  expect_fails(dataset_subset(x, 0:2), "index", "item 0")
  expect_fails(dataset_subset(counting_stream(2), 1), "argument", "iterable")
  expect_fails(tensor_dataset(1:3, 1:4), "shape", "\\{3\\}, \\{4\\}")
  expect_fails(tensor_dataset(), "shape")
})

test_that("tensor datasets and their subsets have the rows of R's arrays", {
  values <- array(as.double(1:60), c(10, 2, 3))
  x <- tensor_dataset(x = tensor(values), y = factor(letters[10:1]))
  expect_values(x[3]$x, values[3, , ])
  expect_values(x[c(4, 2)]$x, values[c(4, 2), , ])
  expect_identical(x[[3]]$y$shape, integer())
  part <- dataset_subset(dataset_subset(x, tensor(c(9L, 7L, 5L, 3L))), -1)
  expect_identical(length(part), 3L)
  expect_values(part[1]$x, values[7, , ])
  expect_identical(unlist(lapply(batch_values(dataloader(part, 2)), `[[`, "y")), c(4L, 6L, 8L))
})

test_that("a batch comes from `.getbatch`, unless `.getitem` is newer", {
  both <- dataset(
    .getitem = function(i) 0, .getbatch = function(i) list(x = i), .length = function() 3
  )
  expect_identical(batch_values(dataloader(both(), 2)), list(list(x = 1:2), list(x = 3L)))
  expect_identical(as.list(dataloader(both(), 3, collate_fn = identity)), list(list(x = 1:3)))
  negated <- dataset(inherit = tensor_dataset, .getitem = function(i) -super$.getitem(i)[[1]])
  expect_identical(batch_values(dataloader(negated(1:3), 3)), list(-(1:3)))
  expect_identical(batch_values(dataloader(dataset_subset(negated(1:3), 3:2), 3)), list(-(3:2)))
  expect_values(dataset(.getbatch = function(i) cbind(i, 0))()[[2]], c(2, 0))
})

test_that("a compiled function sees what a dataset's methods read", {
  factor <- 2
  x <- dataset_of(3, function(i) tensor(i * factor))
  f <- tch_compile(function(a) a + x[2])
  for (k in 1:3) f(tensor(0))
  factor <- 5
  expect_values(f(tensor(0)), 10)
})

test_that("items are stacked by their kind, and must be alike", {
  item <- function(i) {
    list(
      number = i / 2, whole = i, flag = i > 1, matrix = matrix(i * 1:4, 2), text = letters[i],
      inner = list(tensor(c(i, 0)), factor(letters[i], letters)), row = cars[i, ]
    )
  }
  expect_identical(batch_values(dataloader(dataset_of(2, item), 2))[[1]], list(
    number = c(0.5, 1), whole = 1:2, flag = c(FALSE, TRUE), matrix = outer(1:2, matrix(1:4, 2)) |>
      `storage.mode<-`("integer"),
    text = c("a", "b"), inner = list(cbind(c(1, 2), 0), 1:2), row = as.list(cars[1:2, ])
  ))
  unlike <- list(
    `shape \\{2\\}` = seq_len, levels = function(i) factor(i),
    elements = function(i) stats::setNames(list(1), letters[i]),
    `other values` = function(i) if (i == 1) 1
  )
  for (name in names(unlike)) {
    loader <- dataloader(dataset_of(2, unlike[[name]]), 2)
    expect_fails(as.list(loader), "shape", paste0("item 2 has.*", name))
  }
})
