bare <- function(x) {
  if (is_tensor(x)) x <- as.array(x)
  if (length(dim(x)) > 1) array(as.double(x), dim(x)) else as.double(x)
}

# `code` on tensors must give what it gives on the arrays, or both must fail.
expect_as_base <- function(code, arrays) {
  run <- function(inputs) tryCatch(suppressWarnings(eval(code, inputs)), error = identity)
  expected <- run(arrays)
  label <- paste(deparse1(code), "on", toString(lapply(arrays, function(x) dim(x) %||% length(x))))
  for (layout in memory_layouts[2:3]) {
    tensors <- lapply(arrays, function(x) layout(tensor(x, if (is.double(x)) "float64")))
    found <- run(tensors)
    if (inherits(expected, "error")) {
      expect(inherits(found, "ctensor_error"), paste(label, "should fail"))
    } else if (!is_tensor(found)) {
      fail(paste(label, "gave no tensor:", toString(found)))
    } else {
      expect_equal(bare(found), bare(expected), tolerance = 1e-12, label = label)
      found$zero_()
      expect_identical(lapply(tensors, as.array), arrays, label = paste(label, "aliases"))
    }
  }
}

samples <- function() {
  set.seed(23)
  list(
    c(3, 1, 4, 1, 5, 9, 2, 6), c(2, NA, -1, 2, NaN, 0), 7, numeric(), c(5L, 2L, 5L, -1L),
    c(TRUE, FALSE, TRUE), random_array(c(4, 3)), matrix(c(1, 2, 1, NA, 5, 6, 5, 8), 4),
    matrix(1:3, 1), matrix(0, 0, 2), array(sample(24), 2:4)
  )
}

test_that("verbs of one argument give what they give on the array", {
  local_default_dtype("float64")
  for (x in samples()) {
    for (code in alist(
      `dim<-`(x, NULL), `dim<-`(x, c(2, length(x) / 2)), c(x), c(x, 0.5, NULL, x), cbind(x),
      rbind(x), rev(x), rep(x, 2), rep(x, each = 2, length.out = length(x) * 3),
      rep(x, seq_along(x)), head(x), head(x, 1), head(x, -1), tail(x, 2), tail(x, -1),
      head(x, c(1, NA)), tail(x, c(2, -1)),
      sort(x), sort(x, decreasing = TRUE), sort(x, na.last = TRUE), sort(x, TRUE, na.last = FALSE),
      unique(x), unique(x, fromLast = TRUE), duplicated(x), diff(x), diff(x, 2), diff(x, 1, 2),
      cumsum(x), cumprod(x), cummax(x), cummin(x), median(x), median(x, na.rm = TRUE), quantile(x),
      quantile(x, 0.3, na.rm = TRUE), scale(x), scale(x, FALSE), scale(x, scale = FALSE),
      scale(x, seq_len(NCOL(x)), FALSE), na.omit(x)
    )) {
      if (identical(code, quote(`dim<-`(x, c(2, length(x) / 2)))) && length(x) %% 2 == 1) next
      expect_as_base(code, list(x = x))
    }
  }
})

test_that("aperm and the nine quantile types agree with base R", {
  x <- random_array(2:4)
  for (code in alist(aperm(x), aperm(x, c(2, 3, 1)), aperm(x, c(2, 1, 3), FALSE), aperm(x, 1:2))) {
    expect_as_base(code, list(x = x))
  }
  expect_as_base(quote(unique(x, MARGIN = 2)), list(x = cbind(1:2, 3:4, 1:2)))
  for (type in 1:9) {
    code <- bquote(quantile(x, 0:20 / 20, type = .(type)))
    for (values in list(x, c(1, Inf, -Inf, 2, Inf))) expect_as_base(code, list(x = values))
  }
})

test_that("binds and products treat every pair of shapes as base R does", {
  set.seed(24)
  shapes <- list(1, 2, 3, 4, c(1, 1), c(1, 2), c(2, 1), c(2, 2), c(2, 3), c(3, 1))
  arrays <- lapply(shapes, random_array)
  for (x in arrays) {
    for (code in alist(crossprod(x), tcrossprod(x), cbind(0, x, numeric()), rbind(1:2, x, NULL))) {
      expect_as_base(code, list(x = x))
    }
    for (y in arrays) {
      for (code in alist(cbind(x, y), rbind(x, y), crossprod(x, y), tcrossprod(x, y))) {
        expect_as_base(code, list(x = x, y = y))
      }
    }
  }
  expect_warning(cbind(tensor(1:3), 1:2), "not a multiple")
})

test_that("solve, chol and determinants agree with base R", {
  set.seed(25)
  for (x in list(crossprod(random_array(c(5, 3))), random_array(c(3, 3)), matrix(1, 3, 3))) {
    for (code in alist(
      solve(x), solve(x, 1:3), solve(x, x[, 1:2]), solve(x, 1:2), chol(x), det(x),
      determinant(x)$modulus, determinant(x, FALSE)$modulus
    )) {
      expect_as_base(code, list(x = x))
    }
    expect_identical(determinant(f64(x))$sign, determinant(x)$sign)
  }
  expect_fails(chol(tch_eye(2), pivot = TRUE), "argument", "pivot")
})

test_that("attributes that carry results are there", {
  values <- unname(as.matrix(cars))
  for (name in c("scaled:center", "scaled:scale")) {
    expect_near(attr(scale(f64(values)), name), attr(scale(values), name))
  }
  expect_identical(na.action(na.omit(tensor(c(1, NA)))), na.action(na.omit(c(1, NA))))
})

test_that("verbs that leave tensors behind give what they give on the array", {
  for (values in samples()[c(1, 2, 5, 7, 11)]) {
    for (code in alist(
      as.list(x), as.data.frame(x), summary(x), order(x), c(xtfrm(x)), anyDuplicated(x)
    )) {
      expect_identical(
        eval(code, list(x = tensor(values, if (is.double(values)) "float64"))),
        eval(code, list(x = values))
      )
    }
  }
})

test_that("plot and image draw what they draw for the array", {
  withr::local_pdf(NULL)
  grDevices::dev.control("enable")
  drawn <- function(code, inputs) {
    eval(code, inputs)
    lapply(grDevices::recordPlot()[[1]], function(step) step[[2]][-1])
  }
  arrays <- list(x = c(1, 2, 4), y = c(3, 1, 2), z = matrix(as.double(1:9), 3))
  for (code in alist(plot(x), plot(x, y + 1, col = x, main = quote(a^2)), plot(z), image(z))) {
    expect_equal(drawn(code, lapply(arrays, f64)), drawn(code, arrays))
  }
})

test_that("only the contract's functions are masked, and Matrix objects pass through", {
  others <- unlist(lapply(c("base", "stats", "utils", "graphics", "methods"), getNamespaceExports))
  masked <- intersect(getNamespaceExports("ctensor"), others)
  wanted <- c("%*%", "crossprod", "tcrossprod")[getRversion() < c("4.3.0", "4.4.0", "4.4.0")]
  expect_setequal(masked, wanted)
  expect_identical(crossprod(1:2), matrix(5))
  skip_if_not_installed("Matrix")
  sparse <- Matrix::Diagonal(x = 1:2)
  expect_identical(crossprod(sparse), Matrix::crossprod(sparse))
  expect_identical(tcrossprod(diag(2), sparse), Matrix::tcrossprod(diag(2), sparse))
})
