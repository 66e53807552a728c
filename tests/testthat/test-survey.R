# A compiled function is replayed only if it is pure, and only while all that it can read is the
# same.

# Each case has code that gives a number, and code that changes that number. They run in a new
# process, where they may use the global environment. Gives, for each, whether the compiled function
# agreed with the plain one before and after the change, and whether it was replayed.
try_changes <- function(setup, cases) {
  lines <- in_new_process(bquote({
    library(ctensor, warn.conflicts = FALSE)
    .(setup)
    cases <- .(as.call(c(quote(alist), cases)))
    for (name in names(cases)) {
      k <- 1
      plain <- as.function(c(formals(identity), call("*", quote(x), cases[[name]][[2]])))
      f <- tch_compile(plain)
      run <- function(f) vapply(1:4, function(i) suppressMessages(f(tch_ones(1)))$item(), 0)
      before <- c(run(f), run(plain))
      is_replayed <- ctensor:::count_replays(ctensor:::cache_of(environment(f)$.compiled)) > 0
      k <- 2
      eval(cases[[name]][[3]])
      after <- c(run(f), run(plain))
      is_right <- all(before == before[8], after == after[8], before[8] != after[8])
      cat(name, is_right, is_replayed, "\n")
    }
  }))
  if (length(lines) != length(cases)) stop(paste(lines, collapse = "\n"))
  utils::read.table(text = lines, row.names = 1, col.names = c("name", "is_right", "is_replayed"))
}

test_that("a function that reads the world, or code that it makes, runs as it is", {
  outcomes <- try_changes(
    quote({
      path <- tempfile()
      dput(1, path)
      folder <- tempfile()
      link_a <- function() k
      family <- "a"
      k <- 1
      refit <- lm(I(k * dist) ~ 1, cars)
      code <- quote(k)
      kept <- list(read = function() dget(path))
      caller <- function(name) sapply(1, name)
      constant_a <- function(i) k
      passing_on <- function(...) sapply(...)
      minimands <- list(function(p) dget(path))
      codes <- list(code)
      coded <- structure(1, held = code)
      Sys.setenv(CTENSOR_K = 1)
    }),
    alist(
      dget = list(dget(path), dput(2, path)),
      held = list(kept$read(), dput(3, path)),
      held_by_position = list(kept[[1]](), dput(4, path)),
      held_and_renamed = list(list(sum = kept$read)$sum(), dput(5, path)),
      unpacked = list(with(kept, read()), dput(6, path)),
      in_handler = list(
        tryCatch(stop(dget(path)), error = function(e) nchar(e$message)), dput(10, path)
      ),
      folder = list(1 + dir.exists(folder), dir.create(folder)),
      variable = list(as.numeric(Sys.getenv("CTENSOR_K")), Sys.setenv(CTENSOR_K = 2)),
      made_name = list(do.call(paste0("link_", family), list()), NULL),
      name_in_helper = list(caller(paste0("constant_", family)), NULL),
      name_in_map = list(Map(do.call, paste0("link_", family), list(list()))[[1]], NULL),
      name_in_dots = list(passing_on(1, paste0("constant_", family)), NULL),
      more_arguments = list(mapply(function(i, j) j, 1, MoreArgs = codes), NULL),
      code_in_attribute = list(do.call(sum, list(attr(coded, "held"))), NULL),
      made_symbol = list(do.call(sum, list(as.vector("k", "symbol"))), NULL),
      minimised = list(optim(0:1, minimands[[1]])$value, dput(4, path)),
      made_formula = list(model.matrix(reformulate("I(k)"), data.frame(a = 1))[2], NULL),
      update = list(coef(update(refit))[[1]], NULL),
      code = list(do.call(identity, list(code)), NULL),
      parsed = list(eval(str2lang("k")), NULL),
      global = list(.GlobalEnv$k, NULL),
      namespace = list(.BaseNamespaceEnv$dget(path), dput(7, path)),
      made_class = list(
        length(structure(1, class = paste0("made_", family))), length.made_a <- function(x) 5L
      )
    )
  )
  expect_identical(rownames(outcomes)[!outcomes$is_right], character())
  expect_identical(rownames(outcomes)[outcomes$is_replayed], character())
})

test_that("options, methods and data that change in place are compared, and the rest is replayed", {
  skip_if_not_installed("data.table")
  outcomes <- try_changes(
    quote({
      options(k = 1)
      groups <- data.frame(g = factor(1:3))
      design <- ~ I(k)
      rated <- structure(c(1, 1), class = "rated")
      indexed <- structure(c(1, 1), class = "indexed")
      `[.indexed` <- function(x, i) k
      rate <- function(x) UseMethod("rate")
      assign("rate.default", function(x) 1)
      invisible(setGeneric("worth", function(x) standardGeneric("worth")))
      invisible(setMethod("worth", "ANY", function(x) 1))
      box <- setClass("box", representation(v = "numeric"))(v = 1)
      invisible(setMethod("[", "box", function(x, i, ...) k))
      account <- setRefClass("account", list(k = "numeric"))(k = 1)
      long <- as.double(1:1000) + 0
      frame <- data.frame(a = as.double(1:1000) + 0, b = 1000:1)
      pair <- data.frame(a = 1, b = 2)
      outer_env <- list2env(list(depth = 1))
      inner_env <- new.env(parent = outer_env)
      makeActiveBinding("live", function() k, globalenv())
      settings <- list(name = "helper")
      helper <- function(...) k
      apply_to_one <- function(f) sapply(1, f)
      enclosed <- local(~a, list2env(list(depth = 1)))
      marked <- structure(new.env(), mark = 1)
      Sys.setenv(TZ = "UTC")
      moment <- .POSIXct(3600)
      scaled <- nn_module(factor = function() k, forward = function(name) self[[name]]())()
    }),
    alist(
      option = list(getOption("k"), options(k = 2)),
      options = list(.Options$k, options(k = 3)),
      digits = list(as.numeric(format(pi)), options(digits = 3)),
      contrasts = list(
        sum(model.matrix(~g, groups)), options(contrasts = c("contr.sum", "contr.poly"))
      ),
      formula = list(model.matrix(design, pair)[2], NULL),
      bracket = list(indexed[1], NULL),
      later_bracket = list(unclass(rated[1]), `[.rated` <- function(x, i) 5),
      later_group = list(unclass(rated + 1)[1], Ops.rated <- function(e1, e2) 7),
      later_inner = list(NROW(rated), length.rated <- function(x) 1L),
      registered = list(sum(rated), registerS3method("sum", "rated", function(...) 9)),
      later_implicit = list(rate(1), assign("rate.numeric", function(x) 2)),
      registered_own = list(rate(TRUE), .S3method("rate", "logical", function(x) 3)),
      later_on_base = list(mean(1:3), mean.integer <- function(x, ...) 5),
      later_on_tensor = list(sum(rev(x)), rev.ctensor <- function(x) x * 2),
      later_s4 = list(worth(1), setMethod("worth", "numeric", function(x) 2)),
      s4_bracket = list(box[1], NULL),
      later_s4_group = list(
        tryCatch(box + 1, error = function(e) 1), setMethod("Arith", "box", function(e1, e2) 4)
      ),
      long_vector = list(long[900], data.table::set(data.table::setDT(list(long)), 900L, 1L, 5)),
      attribute = list(NCOL(long), data.table::setattr(long, "dim", c(10L, 100L))),
      sorted = list(frame$a[1], data.table::setorder(frame, b)),
      renamed = list(pair$a, data.table::setnames(pair, c("b", "a"))),
      parent = list(with(inner_env, depth), outer_env$depth <- 2),
      typed_field = list(account$k, account$k <- 2),
      active = list(live, NULL),
      formula_home = list(attr(enclosed, ".Environment")$depth, environment(enclosed)$depth <- 2),
      mark = list(attr(marked, "mark"), attr(marked, "mark") <- 2),
      slot = list(box@v, data.table::setattr(box, "v", 5)),
      union = list(1 + inherits(box, "any_box"), setClassUnion("any_box", "box")),
      zone = list(as.numeric(format(moment, "%H")), Sys.setenv(TZ = "UTC-3")),
      rounding = list(frequency(ts(1:9, frequency = 4.001)), options(ts.eps = 0.01)),
      method = list(scaled("factor"), NULL),
      field_name = list(do.call(settings$name, list()), NULL),
      literal_name = list(apply_to_one("helper"), NULL)
    )
  )
  expect_identical(rownames(outcomes)[!outcomes$is_right], character())
  expect_identical(rownames(outcomes)[!outcomes$is_replayed], character())
})

expect_replayed <- function(f, ...) {
  compiled <- tch_compile(f, strict = TRUE)
  for (i in 1:4) expect_identical(seen(compiled(...)), seen(f(...)))
  expect_gt(replays_of(compiled), 0)
}

test_that("parameters may be unpacked, and may have the name of a function that is not pure", {
  rate <- function() Sys.time()
  p <- list(rate = f64(2), q = f64(3), step = f64(5))
  expect_replayed(function(p) with(p, rate * q + step), p)
  expect_replayed(function(p) p[["rate"]] * p$q, p)
  expect_replayed(function(x, rate) rate(x) + lapply(list(x), rate)[[1]], f64(1), exp)
  expect_replayed(tch_lift(function(p) with(as.list(p), rate * 2)), p)
  expect_replayed(p, f = function(p) {
    list2env(p, environment())
    rate * q + step
  })
  expect_replayed(p, f = function(p) {
    frame <- environment()
    for (name in names(p)) assign(name, p[[name]])
    lapply(names(p), function(name) assign(name, p[[name]] + 1, envir = frame))
    rate$mul(q) + step
  })
})

test_that("closures of packages, checks of arguments and data that hold functions are replayed", {
  skip_if_not_installed("MASS")
  skip_if_not_installed("tibble")
  x <- f64(1:3)
  fit <- glm(am ~ wt, binomial, mtcars)
  table <- tibble::tibble(a = 1:3, g = factor(1:3))
  expect_replayed(function(x) x * MASS::ginv(diag(3))[1] * mahalanobis(1:2, 0:1, diag(2)), x)
  expect_replayed(function(x) x[1] * coef(fit)[[1]] * table$a, x)
  expect_replayed(function(x) x * nrow(subset(cars, speed > 9)), x)
  expect_replayed(tch_lift(function(x) fit$family$linkinv(x) + dgamma(1, x, 2)), x)
  expect_replayed(x, f = function(x, how = c("add", "drop")) {
    stopifnot(length(x) == 3)
    if (length(x) > 5) stop("At ", Sys.time(), ": ", deparse(substitute(x)))
    switch(match.arg(how),
      add = Reduce("+", lapply(1:3, function(i) local(x * i)))
    )
  })
  expect_replayed(function(x) x * contr.sum(3)[1] * grep("b", letters) * nchar(deparse(1:2)), x)
  abort <- getExportedValue("rlang", "abort")
  expect_replayed(function(x) if (length(x) > 5) abort("long") else x, x)
  sum_of_many <- Reduce(function(a, b) call("+", a, b), rep(list(quote(x)), 600))
  expect_replayed(function_of("x", sum_of_many), x)
})

test_that("`trust` vouches for unknown functions, and the message names the one that was called", {
  skip_if_not_installed("jsonlite")
  k <- 1
  f <- function(x) x * jsonlite::fromJSON("3") * k
  expect_fails(tch_compile(f, strict = TRUE)(f64(1)), "unsupported", "calls `fromJSON`")
  trusted <- tch_compile(f, trust = TRUE)
  outer <- tch_compile(function(x) trusted(x), strict = TRUE)
  for (k in rep(1:2, each = 4)) expect_values(trusted(f64(1)) + outer(f64(1)), 6 * k)
  expect_identical(c(replays_of(trusted), replays_of(outer)), c(4, 4))
})

test_that("trust holds in lifted functions, objectives and fits, and only for its own function", {
  one <- function() as.numeric(Sys.time() > 0)
  nll <- function(p) sum((p - 2)^2) * one()
  trusted <- tch_compile(nll, trust = TRUE)
  expect_replayed(tch_lift(trusted), f64(1))
  expect_replayed(trusted, f64(1))
  expect_message(tch_mle(nll, 0), "in place of your function", class = "ctensor_message_compile")
  expect_equal(unname(coef(expect_silent(tch_mle(trusted, 0)))), 2)
  objective <- tch_objective(tch_lift(trusted), compile = TRUE)
  expect_equal(expect_silent(vapply(1:4, objective$gr, 0)), 2 * (1:4 - 2))

  net <- nn_module(
    initialize = function() self$layer <- nn_linear(1, 1),
    forward = function(x) self$layer(x) * one()
  )
  loss <- function(output, target) tch_mse_loss(output, target) * one()
  train <- function(on_model, on_loss, ...) {
    set.seed(1)
    nn_fit(on_model(net()), cars$speed, cars$dist, on_loss(loss),
      epochs = 3, validation = 0.2, verbose = FALSE, ...
    )
  }
  vouch <- function(f) tch_compile(f, trust = TRUE)
  fit <- expect_silent(train(vouch, vouch))
  expect_equal(fit$history, train(identity, identity, compile = FALSE)$history, tolerance = 1e-5)
  expect_silent(nn_fit(fit, cars$speed, cars$dist, epochs = 1, verbose = FALSE))
  said <- c(capture_messages(train(vouch, identity)), capture_messages(train(identity, vouch)))
  expect_identical(grepl("calls `Sys.time`", said), c(TRUE, TRUE))
})

test_that("a module is replayed whatever the methods do that its step does not call", {
  net <- nn_module(
    initialize = function() self$layers <- nn_module_list(list(nn_tanh())),
    forward = function(x) self$layers[[1]](x),
    store = function(path) saveRDS(self, path),
    stamp = function(x) private$clock() * x,
    private = list(clock = function() as.numeric(Sys.time()))
  )()
  expect_replayed(net, f64(1))
  for (f in list(function(x) net$stamp(x), function(x) net[[paste0("sta", "mp")]](x))) {
    expect_fails(tch_compile(f, strict = TRUE)(f64(1)), "unsupported", "it calls")
  }
})

test_that("a message says so where a variable has the name of a function that is not pure", {
  steps <- list(exp)
  f <- tch_compile(strict = TRUE, function(x) {
    for (step in steps) x <- step(x)
    x
  })
  expect_fails(f(f64(1)), "unsupported", "Rename the variable")
})

test_that("code that the survey cannot follow runs as it is", {
  product <- Reduce(function(a, b) call("*", a, b), rep(list(quote(x)), 1500))
  f <- tch_compile(function_of("x", call("if", FALSE, product, quote(x))))
  expect_values(suppressMessages(f(f64(2))), 2)
  f <- tch_compile(function_of("x", call("if", FALSE, call("for", 1), quote(x))))
  expect_message(expect_values(f(f64(2)), 2), "could not be followed")
})

test_that("output to a file or a connection is never dropped", {
  path <- withr::local_tempfile()
  connection <- withr::local_connection(file(path, "a"))
  log_line <- function(...) cat("line\n", ...)
  writers <- alist(
    cat("line\n", file = path, append = TRUE), writeLines("line", connection),
    write("line", path, append = TRUE), log_line(file = connection),
    do.call(cat, list("line\n", file = connection)), base::cat("line\n", file = connection)
  )
  for (trust in c(FALSE, TRUE)) {
    for (writer in writers) {
      f <- tch_compile(function_of("x", call("{", writer, quote(x))), trust = trust)
      for (i in 1:10) suppressMessages(f(f64(1)))
      flush(connection)
    }
  }
  expect_length(readLines(path), 20 * length(writers))
  f <- tch_compile(function(x, is_loud) {
    if (is_loud) cat("line\n")
    x
  })
  expect_length(capture.output(for (i in 1:10) suppressMessages(f(f64(1), FALSE))), 0)
  expect_identical(replays_of(f), 8)
  expect_length(capture.output(for (i in 1:10) suppressMessages(f(f64(1), TRUE))), 10)
})

test_that("a function that looks at its call gets the caller's", {
  column <- function(x, data, col) x * eval(substitute(col), data, parent.frame())
  count <- function(x, y, z) x * nargs()
  label <- function(x, y) x * nchar(deparse(match.call()$y))
  shift <- 100
  for (trust in c(FALSE, TRUE)) {
    fs <- lapply(list(column, count, label), tch_compile, trust = trust)
    suppressMessages(for (i in 1:8) {
      expect_values(fs[[1]](f64(1), cars[1:2, ], dist + shift), c(102, 110))
      expect_values(fs[[2]](f64(1)) + fs[[2]](f64(10), z = stop("unused")), 21)
      expect_values(fs[[3]](f64(1), shift) + fs[[3]](f64(10), 100), 35)
    })
  }
})

test_that("plans let go of data that have been replaced, and share those that have not", {
  large <- function(f) lapply(plans_of(f), function(plan) survey_in(plan)$large$data)
  f <- tch_compile(function(x) x * data[1])
  for (k in 1:4) {
    data <- rep(k + 0.5, 4.5e6)
    for (i in 1:3) expect_values(f(f64(1)), k + 0.5)
  }
  expect_identical(vapply(large(f), `[`, 0, 1), c(4.5, 3.5))
  before <- gc()[2, 2]
  for (n in 2:4) for (i in 1:3) f(f64(numeric(n)))
  expect_length(plans_of(f), 5)
  expect_lt(gc()[2, 2] - before, 10)
})

test_that("a constant in a result is the caller's to change", {
  skip_if_not_installed("data.table")
  f <- tch_compile(function(x) list(x, c(1, 2) + 0))
  for (i in 1:5) {
    result <- f(f64(1))
    expect_identical(result[[2]], c(1, 2))
    data.table::setattr(result[[2]], "names", c("a", "b"))
  }
})

test_that("the same code is surveyed anew where its names find other functions", {
  make <- function(shadows) {
    scope <- list2env(shadows, parent = globalenv())
    function_of("x", quote(exp(x) + tch_abs(x)), scope)
  }
  ticks <- 0
  tick <- function(x) x * 0 + (ticks <<- ticks + 1)
  for (shadows in list(list(), list(exp = tick), list(), list(tch_abs = tick), list(exp = 1))) {
    f <- tch_compile(make(shadows))
    values <- suppressMessages(vapply(1:4, function(i) as.double(f(f64(0))), 0))
    is_pure <- !any(vapply(shadows, is.function, NA))
    expect_length(unique(values), if (is_pure) 1 else 4)
    expect_identical(replays_of(f) > 0, is_pure)
  }
})

test_that("a survey outlasts new data, but not a function in their place", {
  expect_as_plain(replays = 3, says = "Sys.time", {
    home <- environment()
    f <- compile(function(x) x + if (is.function(step$size)) step$size() else step$size)
    sizes <- list(1, c(2, 3), f64(4), function() 0 * as.double(Sys.time()))
    lapply(sizes, function(size) {
      home$step <- list(size = size)
      times(3, f(f64(1)))
    })
  })
})
