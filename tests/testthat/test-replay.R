# Plans against plain runs, over the tables and generators of the other test files.

# These have shapes that depend on values, or read values into R.
unreplayable <- paste0(
  "masked_select|nonzero|unique|bincount|one_hot\\(picks\\)|interleave\\(\\w+,picks|^x\\[x>0\\]|",
  "quantile\\(x,tch_select|na.rm=TRUE|with_seed|^minimise|histc|histogram|masked_scatter|",
  "nanquantile\\(gaps,tch_narrow|squeeze_\\("
)

expect_replayed <- function(cases, wrap, arguments) {
  found <- lapply(cases, function(code) {
    used <- intersect(all.names(code), names(arguments(1)))
    compare_compiled(function_of(used, wrap(code, used)), function(round) arguments(round, used))
  })
  differing <- Filter(function(f) length(attr(f, "differs")) > 0, found)
  expect_identical(as.character(names(differing)), character())
  plain <- as.character(names(Filter(function(f) replays_of(f) == 0, found)))
  expect_identical(grep(unreplayable, plain, value = TRUE, invert = TRUE), character())
}

test_that("every operation is replayed to the bit, on other values", {
  inputs <- pytorch_inputs()
  arguments <- function(round, used = names(inputs)) {
    lapply(inputs[used], function(input) {
      values <- input$values
      if (round > 2) {
        values[] <- if (is_inexact_dtype(input$dtype)) values * (1 - round / 50) else rev(values)
      }
      tensor(values, input$dtype)
    })
  }
  for (path in list.files(test_path("pytorch"), "\\.R$", full.names = TRUE)) {
    cases <- Filter(is.call, lapply(pytorch_cases(path), own_code))
    expect_replayed(cases, function(code, used) code, arguments)
  }
})

test_that("every gradient and Hessian is replayed to the bit, on other values", {
  arrays <- gradient_inputs()
  arguments <- function(round, used = names(arrays)) {
    lapply(arrays[used], function(values) f64(values * (1 - round / 500)))
  }
  weighted <- function(results) {
    y <- flatten_and_join(Filter(is_float, lapply(as_list(results), as_pairs)))
    sum(sin(y + seq_along(y)))
  }
  with_slopes <- function(code, used) {
    inputs <- as.call(c(quote(list), lapply(used, as.name)))
    loss <- call("function", as.pairlist(formals(function_of(used, 0))), as.call(c(weighted, code)))
    bquote(list(tch_jacobian(.(loss), .(inputs)), tch_hessian(.(loss), .(inputs))))
  }
  expect_replayed(gradient_cases(), with_slopes, arguments)
})

test_that("random programs are replayed to the bit", {
  count <- if (nzchar(Sys.getenv("CTENSOR_TEST_LARGE"))) 60 else 10
  for (seed in seq_len(count * test_effort)) {
    program <- random_program(seed)
    lines <- lapply(program$code, function(line) {
      if (!grepl("serialize", deparse1(line))) return(line)
      call("<-", line[[2]], call("tensor", line[[3]][[1]][[2]][[2]][[2]]))
    })
    results <- lapply(names(program$values), function(name) call("tensor", as.name(name)))
    # An input that gets a history makes the function run as it is.
    spares_input <- seed %% 2 == 0
    body <- c(if (spares_input) quote(x1 <- x1$clone()), lines[-(1:2)])
    body <- as.call(c(quote(`{`), body, as.call(c(quote(list), results))))
    compiled <- compare_compiled(function_of(c("p", "x1"), body), function(round) {
      starts <- lapply(lines[1:2], function(line) eval(line[[3]]))
      with_no_grad(lapply(starts, tch_mul_, 1 - round / 10))
      starts
    }, 4)
    is_good <- length(attr(compiled, "differs")) == 0 &&
      (!spares_input || replays_of(compiled) == 2)
    expect(is_good, paste(c(seed, reason_of(compiled), deparse(body)), collapse = "\n"))
  }
})

test_that("temporaries of different sizes share a plan's memory", {
  set.seed(27)
  narrowing <- function(widths) {
    weights <- Map(tch_randn, widths[-1], widths[-length(widths)])
    # Some results are read again at the end, so lifetimes nest and overlap.
    skips <- runif(length(weights)) < 0.3
    function(x) {
      kept <- list()
      for (i in seq_along(weights)) {
        x <- tch_layer_norm(tch_linear(x, weights[[i]]), widths[i + 1])
        if (skips[i] && widths[i + 1] < 200) kept <- c(kept, list(x))
      }
      tch_sum(tch_cat(c(kept, list(x)), 2)^3, 2)
    }
  }
  for (round in 1:6) {
    widths <- c(8, 256, sample(3:190, 9, TRUE))
    f <- narrowing(widths)
    x <- tch_randn(1024, 8)
    compiled <- tch_compile(f, strict = TRUE)
    for (call in 1:3) result <- compiled(x)
    expect_identical(as.array(result), as.array(f(x)))
    expect_gt(replays_of(compiled), 0)
  }
  weights <- Map(tch_randn, 2^(7:3), 2^c(3, 7:4))
  compiled <- tch_compile(function(x) {
    for (weight in weights) x <- tch_layer_norm(tch_linear(x, weight), nrow(weight))
    sum(x)
  })
  for (call in 1:2) compiled(tch_ones(2048, 8))
  expect_lt(.Call(C_plan_figures, plans_of(compiled)[[1]])[3], 2.1 * 2048 * 128 * 4)
})
