# Sizes, dtypes and layouts that the fast paths were not written for. The target is not to lose.

awkward <- function(name, inputs, ctensor, torch, numpy = torch, base = ctensor, ...) {
  call <- match.call()
  call[[1]] <- row
  call$target <- 1
  call$numpy <- numpy
  if (missing(base)) call$base <- call$ctensor
  eval(call, parent.frame())
}

# R's dispatch alone takes longer than a whole small call of NumPy's.
against_pytorch <- function(row, target) {
  if (is.na(target)) return(row)
  name <- paste0(row$name, ", against PyTorch")
  modifyList(row, list(name = name, target = unname(target), rival = "eager PyTorch"))
}

size_rows <- function(size) {
  eval(bquote(list(
    against_pytorch(
      awkward(paste("x + y,", size), vectors(.(as.numeric(size))), x + y, "x + y"),
      c(`1e3` = 0.8, `1e5` = 0.6)[size]
    ),
    awkward(paste("exp(x * y),", size), vectors(.(as.numeric(size))),
      exp(x * y), "torch.exp(x * y)", "np.exp(x * y)",
      jax = "jnp.exp(x * y)"
    ),
    against_pytorch(
      awkward(paste("sum,", size), vectors(.(as.numeric(size))), sum(x), "x.sum()"),
      c(`1e3` = 0.8, `1e5` = 0.8)[size]
    )
  )))
}

# Its twins are in bench/jobs.py and bench/models.py.
ten_operations <- function(x, y) {
  compiled <- tch_compile(function(x, y) (tanh(x * y + 1) - exp(-abs(x))) / (y * y + 2))
  function() compiled(x, y)
}

compiled_row <- function(size) {
  eval(bquote(row(paste("ten operations, compiled,", size), 1, vectors(.(as.numeric(size))),
    step(), "step()", "step()", (tanh(x * y + 1) - exp(-abs(x))) / (y * y + 2),
    jax = "step()", set_up = "ten_operations(x, y)"
  )))
}

cube <- function(...) list(x = array(rnorm(prod(...)), c(...)))

with_vector <- function(n, m, along) list(x = matrix(rnorm(n * m), n), v = rnorm(c(n, m)[along]))

short_rows <- function(order) {
  name <- function(work) paste0(work, ", 1e6 x 3, ", order)
  by_rows <- order == "row-major"
  list(
    awkward(name("x + row"), with_vector(1e6, 3, 2), x + v, "x + v",
      base = sweep(x, 2, v, "+"), row_major = by_rows
    ),
    awkward(name("x * column"), with_vector(1e6, 3, 1), x * v$unsqueeze(2), "x * v[:, None]",
      base = x * v, row_major = by_rows
    ),
    awkward(name("row sums"), cube(1e6, 3), x$sum(2), "x.sum(1)",
      base = rowSums(x), row_major = by_rows
    ),
    awkward(name("column sums"), cube(1e6, 3), x$sum(1), "x.sum(0)",
      base = colSums(x), row_major = by_rows
    ),
    awkward(name("argmax along rows"), cube(1e6, 3), x$argmax(2), "x.argmax(1) + 1",
      base = max.col(x, "first"), row_major = by_rows
    ),
    awkward(name("softmax along rows"), cube(1e6, 3), x$softmax(2), "x.softmax(1)", numpy_softmax,
      base = proportions(exp(x), 1), row_major = by_rows
    )
  )
}

awkward_rows <- c(
  lapply(c("1e2", "1e3", "1e4"), compiled_row),
  unlist(lapply(c("1e3", "1e4", "1e5", "1e6"), size_rows), recursive = FALSE),
  list(
    awkward("x + y in place, 1e6", vectors(1e6), x$add_(y), "x.add_(y)", "np.add(x, y, out=x)",
      base = x + y
    ),
    awkward("x + y, 1e7, float64", vectors(1e7), x + y, "x + y", dtype = "float64"),
    awkward("exp(x), 1e6, float64", vectors(1e6), exp(x), "torch.exp(x)", "np.exp(x)",
      dtype = "float64"
    ),
    awkward("log(x^2) + tanh(y), 1e6, float64", vectors(1e6), log(x^2) + tanh(y),
      "torch.log(x**2) + torch.tanh(y)", "np.log(x**2) + np.tanh(y)",
      dtype = "float64", jax = "jnp.log(x**2) + jnp.tanh(y)"
    ),
    awkward("sum, 1e7, float64", vectors(1e7), sum(x), "x.sum()", dtype = "float64"),
    awkward("x + row, 2000 x 2000", with_vector(2000, 2000, 2), x + v, "x + v",
      base = sweep(x, 2, v, "+")
    ),
    awkward("x + column, 2000 x 2000", with_vector(2000, 2000, 1), x + v$unsqueeze(2),
      "x + v[:, None]",
      base = x + v
    ),
    awkward("x + t(y), 2000 x 2000", matrices(2000), x + t(y), "x + y.T"),
    awkward("sum(x * t(y)), 2000 x 2000", matrices(2000), sum(x * t(y)), "(x * y.T).sum()",
      jax = "(x * y.T).sum()"
    )
  ),
  short_rows("column-major"),
  short_rows("row-major"),
  list(
    awkward("sum over the middle of 100 x 300 x 300", cube(100, 300, 300), x$sum(2), "x.sum(1)",
      base = colSums(aperm(x, c(2, 1, 3)))
    ),
    awkward("sum over the middle of 4 x 100 x 1e4", cube(4, 100, 1e4), x$sum(2), "x.sum(1)",
      base = colSums(aperm(x, c(2, 1, 3)))
    ),
    awkward("sum over the middle of 1e4 x 100 x 4", cube(1e4, 100, 4), x$sum(2), "x.sum(1)",
      base = colSums(aperm(x, c(2, 1, 3)))
    ),
    awkward("largest over the middle of 100 x 300 x 300", cube(100, 300, 300),
      x$amax(2), "x.amax(1)", "x.max(1)",
      base = apply(x, c(1, 3), max)
    ),
    awkward("variance over the middle of 100 x 300 x 300", cube(100, 300, 300),
      x$var(2), "x.var(1)", "x.var(1, ddof=1)",
      base = apply(x, c(1, 3), var)
    ),
    awkward("ten largest of 1e6", vectors(1e6), x$topk(10)$values, "x.topk(10).values",
      "np.sort(np.partition(x, -10)[-10:])[::-1]",
      base = sort(x, TRUE)[1:10]
    ),
    awkward("median of 1e6 + 1", vectors(1e6 + 1), x$median(), "x.median()", "np.median(x)",
      base = median(x)
    ),
    awkward("running sum, 1e6", vectors(1e6), cumsum(x), "x.cumsum(0)"),
    awkward("x[x > 0], 1e6", vectors(1e6), x[x > 0], "x[x > 0]")
  )
)
