named_arrays <- function() {
  list(
    v = c(a = 1.5, b = -2, c = 0.25), w = c(x = 3, y = 1, z = 2), one = c(only = 4),
    gap = c(a = 1, b = NA, c = 3), bare = c(7, 8, 9),
    m = matrix(c(4, 1, 0, 2, 5, 3), 2, dimnames = list(row = c("r", "s"), col = c("a", "b", "c"))),
    s = matrix(c(4, 1, 1, 3), 2, dimnames = list(c("r", "s"), c("t", "u"))),
    half = matrix(1:6 + 0.5, 3, dimnames = list(NULL, c("p", "q"))),
    cube = array(1:8 + 0, c(2, 2, 2), list(i = c("a", "b"), j = NULL, k = c("y", "z")))
  )
}

named_tensors <- function() lapply(named_arrays(), tensor, "float64", keep_names = TRUE)

test_that("base verbs, operators and subscripts treat names as base R does", {
  calls <- alist(
    v, m, cube, names(v), names(m), dimnames(m), dimnames(v), rownames(m), colnames(half),
    v + 1, 1 - v, v * w, bare / w, v + c(k = 1, l = 2, m = 3), one * v, one * bare, one + 1, -v,
    m * 2, unname(m) + m, s^s, v > 0, one[1] > 0, !(v > 0), v > 0 & w > 1, exp(v), log(s, 2),
    round(v), cumsum(v), cumsum(m), is.na(gap), is.finite(m), is.na(one[1]),
    v["b"], v[c("c", "a")], v[2], v[-1], v[v > 0], v[["c"]], v[[1]], v[0], v[], m["r", ], m[, "b"],
    m["s", "c"], m[, "b", drop = FALSE], m[2:1, c("c", "a")], m[3], m[["r", "b"]], half[2, "q"],
    m[cbind(c("r", "s"), c("c", "a"))], cube["a", , ], cube[, , "z"], m[m > 1], half[-1, ],
    `[<-`(v, "b", 0), `[<-`(v, 1:2, w[2:3]), `[[<-`(v, "a", 9), `[<-`(m, "r", , 0),
    `[<-`(m, m > 2, 0), `[[<-`(m, "s", "a", 0),
    t(v), t(m), aperm(cube), aperm(cube, c("k", "i", "j")), c(v, w), c(v, 1, last = 2), c(p = v),
    c(v, use.names = FALSE), c(m), cbind(v, w), rbind(v, bare), cbind(bare, k = v, 1), rbind(m, v),
    cbind(s, m), cbind(v, w, deparse.level = 0), rev(v), rev(m), rep(v, 2), rep(v, each = 2),
    head(v, 2), tail(m, 1), head(m, c(1, 2)), diff(v), diff(half), sort(w), sort(gap),
    sort(gap, TRUE, na.last = TRUE), unique(v), unique(m), duplicated(m), c(na.omit(gap)),
    subset(v, v > 0), subset(m, c(TRUE, FALSE)), `dim<-`(m, 3:2), unname(v), unname(m),
    sum(v), max(v), range(v), mean(v), median(w), mean(w, trim = 0.4),
    m %*% v, s %*% m, v %*% half, m %*% half, unname(s) %*% s, crossprod(m), tcrossprod(m),
    crossprod(s, m), tcrossprod(v), crossprod(half, v), solve(s), solve(s, m), solve(s, 1:2),
    chol(s), scale(half)[, ], attr(scale(half), "scaled:scale"), scale(v)[, ],
    `names<-`(bare, c("i", "j", "k")), `names<-`(v, "i"), `names<-`(v, NULL), setNames(v, 3:1),
    `rownames<-`(half, 1:3), `colnames<-`(m, NULL), `dimnames<-`(m, NULL), `names<-`(one[[1]], "i"),
    as.vector(v), as.double(m), as.list(v), as.matrix(v), as.data.frame(half), format(v),
    format(m), which(as.array(v > 0)), all.equal(v, w), sapply(v, exp)
  )
  arrays <- named_arrays()
  for (call in calls) {
    found <- as_r_values(eval(call, named_tensors()))
    expected <- eval(call, arrays)
    if (is.data.frame(expected)) expected <- as.list(expected)
    if (is.array(expected) && length(dim(expected)) == 1) expected <- c(expected)
    expect_equal(found, expected, label = deparse1(call))
  }
})

test_that("names are kept only on request", {
  expect_null(names(tensor(c(a = 1))))
  expect_null(names(tensor(named_tensors()$v)))
  expect_null(names(c(a = tensor(1)) + c(b = 1)))
  expect_null(dimnames(cbind(a = tensor(1))))
  expect_named(tensor(named_tensors()$v, keep_names = TRUE), c("a", "b", "c"))
  expect_named(tensor(table(c("x", "y", "x")), keep_names = TRUE), c("x", "y"))
  expect_identical(dimnames(tensor(cars, keep_names = TRUE)), dimnames(as.matrix(cars)))
  expect_identical(dimnames(tensor(mtcars, keep_names = TRUE)), dimnames(mtcars))
  expect_identical(rownames(tensor(c(k = "one", l = "two"), keep_names = TRUE)), c("k", "l"))
})

test_that("an operand that is broadcast gives no names", {
  with(named_tensors(), {
    expect_null(dimnames(unname(m) + v))
    expect_identical(dimnames(m + v), dimnames(m))
  })
})

test_that("naming a tensor leaves other variables as they were, and keeps its gradient", {
  x <- tensor(c(1, 2), "float64", requires_grad = TRUE)
  y <- x
  names(y) <- c("a", "b")
  expect_null(names(x))
  (3 * y["b"])$backward()
  expect_values(x$grad, c(0, 3))
  expect_values(y$grad, c(0, 3))
})

test_that("wrong names are errors", {
  with(named_tensors(), {
    expect_fails(v["d"], "index", "no name \"d\"")
    expect_fails(m["r", "d"], "index", "no name \"d\"")
    expect_fails(half["a", 1], "index")
    expect_fails(v[["d"]], "index")
    expect_fails(v[NA_character_], "index")
    expect_fails(v["d"] <- 1, "index")
    expect_fails(names(v) <- letters, "argument")
    expect_fails(dimnames(m) <- list(1:3, 1:3), "argument")
    expect_fails(bare["a"], "index", "no names")
    expect_fails(`dimnames<-`(s$to_sparse(), dimnames(s)), "unsupported")
  })
})

test_that("printing shows names as base R does", {
  for (name in c("v", "m", "cube")) {
    lines <- utils::capture.output(print(named_tensors()[[name]]))
    expect_identical(lines[-c(1, length(lines))], utils::capture.output(named_arrays()[[name]]))
  }
  long <- tensor(stats::setNames(1:5000, 1:5000), keep_names = TRUE)
  expect_lt(length(utils::capture.output(print(long, n = 10))), 10)
})

test_that("names are saved, and a later version of them is an error", {
  for (copy in list(
    unserialize(serialize(named_tensors(), NULL)), readRDS(test_path("fixtures", "names-1.rds"))
  )) {
    expect_identical(as_r_values(copy), named_arrays())
  }
  later <- structure(f64(1), ctensor_names = list(version = 2L, names = "a"))
  expect_fails(names(later), "file", "later version")
})

test_that("a compiled function follows the names of its arguments", {
  expect_as_plain(replays = 2, {
    f <- compile(function(p) c(twice = 2 * p["a"], p))
    orders <- rep(list(c("a", "b"), c("b", "a")), each = 4)
    times(8, f(tensor(stats::setNames(c(i, -i), orders[[i]]), keep_names = TRUE)))
  })
})
