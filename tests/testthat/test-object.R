test_that("fields and methods describe the tensor", {
  x <- tensor(matrix(1:6, 2))
  expect_identical(class(x), "ctensor")
  expect_identical(
    list(x$shape, x$ndim, x$device, x$layout, x$requires_grad, x$grad, x$grad_fn, x$is_leaf),
    list(2:3, 2L, "cpu", "strided", FALSE, NULL, NULL, TRUE)
  )
  expect_identical(list(x$numel(), x$size(-1), x$stride()), list(6L, 3L, c(3L, 1L)))
  expect_identical(c(x$type(), x$half()$type(), x$long()$type()), paste0(
    c("Int", "Half", "Long"), "Tensor"
  ))
  expect_true((x > 1)$is_logical())
  expect_false(x$to("uint8")$is_logical())
  expect_fails(x$size(0), "index", "count from 1")
})

test_that("names complete, and an unknown one is an error", {
  x <- tch_ones(2)
  expect_true(all(c("add", "add_", "addmm") %in% utils::.DollarNames(x, "^add")))
  expect_false("zeros" %in% utils::.DollarNames(x))
  expect_fails(x$shap, "argument", "shap")
  expect_fails(x$dtype <- "int32", "argument")
  expect_fails(names(x) <- c("a", "b"), "argument")
})

test_that("a change in place shows through every variable, and through no copy", {
  x <- tensor(c(1, 2))
  same <- x
  copies <- list(x$clone(), x$to("float32"), x$contiguous(), x$float(), +x, tensor(x), x * 1)
  row <- t(x)
  x$add_(1)$mul_(2)
  expect_values(same, c(4, 6))
  for (copy in copies) expect_values(copy, c(1, 2))
  expect_values(row, rbind(c(1, 2)))
  copies[[1]]$zero_()
  expect_values(x, c(4, 6))
})

test_that("an error shows the call as the user typed it", {
  x <- tch_ones(2)
  y <- tch_ones(3)
  call_of <- function(code) conditionCall(tryCatch(code, ctensor_error = identity))
  expect_identical(call_of(x + y), quote(x + y))
  expect_identical(call_of(tch_sum(x, 0)), quote(tch_sum(x, 0)))
  expect_identical(call_of(x$add(y)), quote(x$add(y)))
  expect_identical(call_of(eval(quote(x * y))), quote(x * y))
  expect_identical(call_of(tensor(iris)), quote(tensor(iris)))
})

test_that("a forged handle is an error", {
  real <- tch_ones(2)
  wrong_pointer <- real
  attr(wrong_pointer, "ctensor") <- C_shape$address
  empty_pointer <- real
  attr(empty_pointer, "ctensor") <- methods::new("externalptr")
  forged <- list(structure(list(), class = "ctensor"), wrong_pointer, empty_pointer)
  for (x in forged) {
    expect_s3_class(tryCatch(x + 1, error = identity), "ctensor_error")
    expect_s3_class(tryCatch(print(x), error = identity), "ctensor_error")
  }
})

test_that("a wrong argument in any place gives a result or a ctensor error", {
  wrong <- list(NULL, NA, NaN, -1, 0, 2.5, 1e18, "a", list(1), numeric(), 1:3, sum, tch_ones(0, 2))
  withr::local_dir(withr::local_tempdir())
  names <- grep("^tch_", getNamespaceExports("ctensor"), value = TRUE)
  skipped <- grep("^tch_(set_|empty_cache|memory)", names, value = TRUE)
  for (name in setdiff(names, skipped)) {
    defaults <- formals(name)
    is_needed <- vapply(defaults, function(default) identical(as.character(default), ""), NA)
    needed <- setdiff(names(defaults)[is_needed], if ("..." %in% names(defaults)) "size")
    others <- character()
    for (argument in union(needed, setdiff(names(defaults), "size"))) {
      for (value in wrong) {
        arguments <- lapply(stats::setNames(nm = needed), function(argument) {
          if (argument %in% c("...", "dim", "n", "size", "start", "end")) 1 else tch_ones(2, 2)
        })
        arguments[argument] <- list(value)
        names(arguments)[names(arguments) == "..."] <- ""
        tryCatch(do.call(name, arguments), ctensor_error = identity, error = function(error) {
          others <<- c(others, paste(name, argument, describe(value), conditionMessage(error)))
        })
      }
    }
    expect_identical(others, character())
  }
})
