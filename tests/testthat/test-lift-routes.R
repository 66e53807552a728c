user <- new.env(parent = globalenv())
routes <- source(test_path("fixtures", "lift-routes.R"), user)$value
# While it exists, no function that holds an S4 object is replayed, in later files either.
withr::defer(methods::removeMethod("Arith", c("Holder", "numeric"), where = user))
if (!requireNamespace("magrittr", quietly = TRUE)) routes$followed$pipe <- NULL
if (!requireNamespace("R6", quietly = TRUE)) routes$followed$r6 <- NULL

# On a tensor's own rules, each gives another value or none.
bodies <- alist(
  colSums(matrix(1:4, 2) * x), c(1, x)[2:3] * x, if (is.double(x)) x^2 else -x,
  tryCatch(besselY(1, abs(x)), error = function(error) c(1e10, 1e10))
)

test_that("by every route, a tensor keeps R's rules or is refused", {
  set.seed(23)
  for (kind in names(routes)) {
    for (name in names(routes[[kind]])) {
      for (code in bodies) {
        f <- routes[[kind]][[name]](function_of("x", code, user))
        outcome <- outcome_of(in_handler(f), stats::runif(2, 0.5, 2))
        may_refuse <- kind == "others" || "besselY" %in% all.names(code)
        is_right <- length(outcome) == 0 || may_refuse && identical(outcome, "refused")
        expect(is_right, c(name, deparse1(code), outcome))
      }
    }
  }
})

test_that("a handler gets the errors that R raises, whatever their text", {
  expect_as_r(alist(
    tryCatch(stop("an 'object' of S4 class ctensor"), error = function(error) p),
    tryCatch(p[[3]], error = function(error) p), tryCatch(p + "a", error = function(error) p),
    tryCatch(unknown * p, error = function(error) p), tryCatch(rowSums(p), error = function(e) p),
    tryCatch(solve(matrix(p[1], 2, 2)), error = function(error) p),
    tryCatch(with(list(k = p), stop("no")), error = function(error) p),
    if (inherits(try(matrix(p, 2) %*% diag(3), silent = TRUE), "try-error")) p
  ))
})

test_that("no handler gets a refusal, in any language", {
  withr::local_language("de")
  for (inner in alist(besselY(1, p), ptukey(p, 2, 3), round(p, 1:2), as.numeric(paste(p)))) {
    for (outer in alist(
      tryCatch(., error = function(error) 0), tryCatch(., condition = function(error) 0),
      try(., silent = TRUE), tryCatch(try(., silent = TRUE), error = function(error) 0),
      callCC(function(k) withCallingHandlers(., error = function(error) k(0))),
      (function() {
        on.exit(return(0))
        .
      })()
    )) {
      code <- do.call(substitute, list(outer, list(. = inner)))
      expect_error(lifted_value(code), class = "ctensor_error_unsupported", label = deparse1(code))
    }
  }
  # Nor does one between an objective and the lifted function that it calls.
  inner <- tch_lift(function_of("p", quote(ptukey(p, 2, 3)), user))
  objective <- tch_objective(function(p) tryCatch(inner(p), error = function(error) sum(p)))
  expect_fails(objective$fn(3), "unsupported", "ptukey")
})

test_that("a refusal names the function that the user called", {
  expect_fails(lifted_value(quote(nlminb(0, function(t) (t - p[1])^2))), "unsupported", "nlminb")
  expect_fails(lifted_value(quote(lm(p ~ 1))), "unsupported", "model.frame.*by `lm")
  skip_if_not_installed("MASS")
  code <- quote(suppressWarnings(MASS::fitdistr(c(p, 2), "gamma")))
  expect_fails(lifted_value(code), "unsupported", "`optim.*by `fitdistr")
})

test_that("the methods of tensors are their own again afterwards", {
  method <- function() utils::getS3method("*", "ctensor", envir = baseenv())
  before <- method()
  expect_fails(lifted_value(quote(qr(p))), "unsupported")
  expect_identical(method(), before)
})

test_that("code for tensors that ctensor calls keeps their rules", {
  m <- local(envir = user, nn_module(forward = function(x) x * tensor(diag(2), "float64"))())
  f <- function_of("p", quote(m(p)), list2env(list(m = m), parent = user))
  expect_values(tch_lift(f)(f64(2:3)), diag(c(2, 3)))
})

test_that("printing is harmless, and other text can be read", {
  expect_as_r(alist({
    utils::capture.output(print(p), str(list(p)), print(data.frame(p) * 2))
    suppressMessages(message(p, sprintf("%.3f", p)))
    as.numeric("25") * p
  }))
})

test_that("rounding that only removes noise has a slope of 1", {
  expect_as_r(alist(round(p, 12), signif(p, 14), round(c(p, Inf, NA), 12), round(p, 2) + p))
  objective <- tch_objective(tch_lift(function_of("p", quote(sum(zapsmall(p) * 1:2)), user)))
  expect_identical(objective$fn(c(1000 / 3, 1e-9)), zapsmall(c(1000 / 3, 1e-9))[1])
  expect_identical(objective$gr(c(1000 / 3, 1e-9)), c(1, 2))
})

test_that("rows of a product that are NA and are dropped leave the derivatives finite", {
  user$gaps <- cbind(1, c(1, NA, 3))
  expect_as_r(scope = user, alist(
    sum(gaps %*% p, na.rm = TRUE), sum((1:3 - tcrossprod(p, gaps))^2, na.rm = TRUE),
    mean(dnorm(crossprod(t(gaps * p[1]), p)), na.rm = TRUE), gaps %*% p
  ))
  f <- function_of("p", quote(sum((gaps %*% p)^2, na.rm = TRUE)), user)
  expect_equal(tch_objective(tch_lift(f))$he(1:2), 2 * crossprod(user$gaps[-2, ]))
})

test_that("classes of base R and altered densities keep R's rules", {
  user$reordered <- `formals<-`(dgamma, environment(dgamma), formals(dgamma)[c(1, 3, 2, 4, 5)])
  user$twice <- `formals<-`(dexp, environment(dexp), replace(formals(dexp), "rate", 2))
  expect_as_r(scope = user, alist(
    reordered(1:3, p[1], p[2]), twice(p), twice(1, p), as.numeric(as.Date("2020-01-01") + p),
    as.numeric(as.difftime(p, units = "mins") * 2 + as.difftime(1, units = "secs")),
    as.matrix(exp(data.frame(p))), max(data.frame(p)), (data.frame(k = 1:2) * p)$k,
    as.numeric(data.frame(k = as.difftime(p, units = "days"))[2:1, ], units = "hours")
  ))
  skip_if_not_installed("Matrix")
  expect_as_r(alist(
    unname(as.matrix(Matrix::expm(outer(p, 1:2)))),
    as.vector(Matrix::solve(Matrix::Matrix(1:4, 2), p))
  ))
})

test_that("methods and errors that meet no tensor are R's own", {
  local(envir = user, {
    `[.kept` <- function(x, i, j, drop = TRUE) structure(NextMethod(), class = "kept")
    assign("[<-.kept", function(x, i, value) NextMethod(value = 2 * value))
    length.kept <- function(x) NextMethod() + 1L
    `+.kept` <- function(e1, e2) 1
    `+.other` <- function(e1, e2) 2
    kept <- structure(matrix(1:6, 2), class = "kept")
  })
  for (code in alist(
    kept[1, ], kept[, 2, drop = FALSE], kept[3], `[<-`(kept, 2, value = 5), length(kept),
    length(structure(new.env(), class = "kept")), quote(f(k = 1))$k, list(long = 1)$lo,
    suppressWarnings(kept + structure(1, class = "other")),
    rapply(list(1L, list(2, "a")), exp, "numeric", deflt = 0, how = "list"),
    tryCatch(optim(1:2, function(x) NA), error = function(error) 1),
    tryCatch(methods::new("Holder", h = 1), error = function(error) 1)
  )) {
    found <- NULL
    scope <- list2env(list(keep = function(value) found <<- value), parent = user)
    tch_lift(function_of("p", call("keep", code), scope))(f64(1))
    expect_identical(found, eval(code, user), label = deparse1(code))
  }
})

test_that("a result that was kept from an earlier call is refused", {
  for (test in alist(identical(p, last), all(p == last), isTRUE(all.equal(last, p)))) {
    code <- bquote({
      if (!.(test)) kept <<- sum(p^3)
      last <<- p
      kept + sum(p)
    })
    scope <- list2env(list(last = 0, kept = 0), parent = user)
    objective <- tch_objective(tch_lift(function_of("p", code, scope)))
    expect_identical(c(objective$gr(1), objective$gr(2)), c(4, 13))
    expect_fails(objective$he(2), "unsupported", "cache")
  }
})

test_that("a cache whose key is text made from the parameters is refused", {
  reads <- alist(
    store[[key]], get(key, store), as.list(store)[[key]], unlist(as.list(store))[key],
    store[[paste0(key, "")]], if (key == last) 9, if (identical(key, last)) 9,
    if (key %in% last) 9
  )
  scope <- list2env(list(store = list2env(list("1 2" = 9)), last = "1 2"), parent = user)
  for (read in reads) {
    for (key in alist(paste(p, collapse = " "), paste(format(p), collapse = " "))) {
      code <- bquote({
        key <- .(key)
        .(read) + sum(p)
      })
      objective <- tch_objective(tch_lift(function_of("p", code, scope)))
      expect_fails(objective$gr(1:2), "unsupported", "cache")
    }
  }
  shown <- function(p) if (paste(p[1]) == "NaN") 0 else list(a = 2)[["a"]] * sum(p)
  expect_identical(tch_objective(tch_lift(shown))$gr(1:2), c(2, 2))
})
