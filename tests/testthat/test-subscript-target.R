test_that("a change in place of a subscript itself is an error", {
  x <- f64(matrix(1:6, 2))
  named <- tensor(c(a = 1, b = 2), keep_names = TRUE)
  parts <- list(w = x)
  for (code in alist(
    x[1:2]$fill_(1), x[1, ]$zero_(), x[, 2]$add_(1), x[[1]]$mul_(2), x[x > 2]$neg_(), x[]$exp_(),
    (x[1:2])$copy_(3:4), tch_fill_(x[1:2], 1), ctensor::tch_zero_(x[1, ]), x[1:2] |> tch_relu_(),
    tch_add_(other = 1, input = x[1:2]), x[1:4]$view(2, 2)$fill_(0), x[, 1:2]$T$zero_(),
    tch_narrow(x[1:4], 1, 1, 2)$zero_(), x[1, ]$uniform_(), x[1, ]$normal_(), named["a"]$zero_(),
    x[1, ]$index_put_(list(1), 0), x[1, ]$masked_fill_(c(TRUE, FALSE, TRUE), 0),
    x[1, ]$index_add_(1, 1, 5), x[1, ]$scatter_(1, 1, 5), nn_init_zeros_(x[1, ]),
    parts$w[1, ]$clamp_(0, 1), parts$w[[2]]$zero_(), x[1, ][2]$zero_(), head(x, 1)$zero_()
  )) {
    expect_fails(eval(code), "argument", "narrow.*index_put_")
  }
  # magrittr's pipe evaluates its right side where `.` is a promise of its left.
  mask <- new.env()
  delayedAssign(".", x[1, ], assign.env = mask)
  expect_fails(do.call("tch_zero_", list(quote(.)), envir = mask), "argument", "is a copy")
  compiled <- tch_compile(function(x) x[1:2]$fill_(1))
  for (i in 1:3) expect_fails(compiled(x), "argument", "subscript is a copy")
  expect_values(x, matrix(1:6 + 0, 2))
})

test_that("a subscript that something holds can be changed in place", {
  x <- f64(1:6)
  y <- x[1:4]
  y$narrow(1, 1, 2)$fill_(9)
  tch_add_(y, x[1:4])
  expect_values(y, c(10, 11, 6, 8))
  expect_fails(y[1:2]$zero_(), "argument")
  parts <- list(x[1:2], x[[3]], a = x[4:5])
  parts[[1]]$zero_()
  tch_zero_(parts[[2]])
  parts["a"]$a$zero_()
  expect_identical(lapply(parts, as.array), list(c(0, 0), 0, a = c(0, 0)))
  doubled <- function(part) part$mul_(2)
  expect_values(doubled(x[1:2]), c(2, 4))
  expect_values((z <- x[1:2])$add_(1), c(2, 3))
  expect_values(x[1:2]$clone()$add_(1), c(2, 3))
  expect_values(x[1:2]$unsqueeze_(1), rbind(c(1, 2)))
  expect_true(x[1:2]$requires_grad_()$requires_grad)
  expect_values(x, 1:6 + 0)
})
