# The work that is compared. `inputs` gives R arrays, which each library receives in `dtype`;
# ctensor gets them through tensor(), so its matrices are column-major unless a row says otherwise.
# `target` is the wanted speed over the fastest peer. `set_up` is a call, valid in R and Python,
# that makes a function `step`; `tmb` makes TMB's. Without those, `jax` is put under jax.jit.
# `others` names further peers, each a Python call that makes its `step`.

row <- function(name, target, inputs, ctensor, torch = NULL, numpy = NULL, base = NULL,
                dtype = "float32", compare = identity, row_major = FALSE, set_up = NULL,
                jax = NULL, tmb = NULL, others = NULL) {
  list(
    name = name, target = target, inputs = substitute(inputs), ctensor = substitute(ctensor),
    torch = torch, numpy = numpy, base = substitute(base), dtype = dtype, compare = compare,
    row_major = row_major, set_up = set_up, jax = jax, tmb = substitute(tmb), others = others
  )
}

vectors <- function(n) list(x = rnorm(n), y = rnorm(n))
matrices <- function(n, m = n) list(x = matrix(rnorm(n * m), n), y = matrix(rnorm(n * m), n))

fused_rows <- function(size, target, mean_target) {
  eval(bquote(list(
    row(paste("1 / (1 + exp(-(x * y + 2))),", size), target, vectors(.(as.numeric(size))),
      1 / (1 + exp(-(x * y + 2))), "1 / (1 + torch.exp(-(x * y + 2)))",
      "1 / (1 + np.exp(-(x * y + 2)))", 1 / (1 + exp(-(x * y + 2))),
      jax = "1 / (1 + jnp.exp(-(x * y + 2)))"
    ),
    row(paste("mean((x - y)^2),", size), mean_target, vectors(.(as.numeric(size))),
      mean((x - y)^2), "((x - y) ** 2).mean()", "((x - y) ** 2).mean()", mean((x - y)^2),
      jax = "((x - y) ** 2).mean()"
    )
  )))
}

numpy_softmax <- "(e := np.exp(x - x.max(1, keepdims=True))) / e.sum(1, keepdims=True)"

softmax_row <- function(order) {
  row(paste("softmax along rows, 3000 x 3000,", order), 3, matrices(3000),
    tch_softmax(x, 2), "torch.softmax(x, 1)", numpy_softmax,
    proportions(exp(x - x[cbind(seq_len(nrow(x)), max.col(x))]), 1),
    row_major = order == "row-major"
  )
}

gather_row <- function(order) {
  row(paste("1e5 random rows of 1e6 x 64,", order), 1,
    list(x = matrix(runif(64e6), 1e6), i = sample.int(1e6, 1e5)),
    x[i, ], "x.index_select(0, i)", "x.take(i, 0)", x[i, ],
    row_major = order == "row-major"
  )
}

# These three have twins in bench/jobs.py.
minibatches <- function(x, i) {
  batches <- tch_unbind(i, 1)
  function() {
    for (rows in batches) batch <- x[rows, ]
    batch
  }
}

minibatch_row <- function(n, width, batch) {
  eval(bquote(row(
    sprintf("an epoch of %d rows at a time from %g x %d, column-major", batch, n, width), 1,
    list(x = matrix(runif(.(n * width)), .(n)), i = matrix(sample.int(.(n)), ncol = .(batch))),
    step(), "step()", "step()",
    set_up = "minibatches(x, i)"
  )))
}

network <- function(x, y, first, second) {
  weights <- lapply(list(first, second), tch_requires_grad_)
  biases <- lapply(weights, function(weight) tch_zeros(nrow(weight), requires_grad = TRUE))
  optimizer <- tch_adam(c(weights, biases))
  loss_of <- if (y$is_floating_point()) tch_mse_loss else tch_cross_entropy
  function() {
    optimizer$zero_grad()
    hidden <- tch_linear(x, first, biases[[1]])$relu()
    loss <- loss_of(tch_linear(hidden, second, biases[[2]]), y)
    loss$backward()
    optimizer$step()
    loss
  }
}

likelihood <- function(x, y, b) {
  b$requires_grad_()
  function() {
    value <- tch_binary_cross_entropy_with_logits(x$mv(b), y, reduction = "sum")
    c(value$detach(), tch_grad(value, b)[[1]])
  }
}

network_inputs <- function(sizes, batch) {
  normals <- function(n, m, sd = 1) matrix(rnorm(n * m, 0, sd), n)
  list(
    x = normals(batch, sizes[1]),
    y = if (sizes[3] > 1) sample.int(sizes[3], batch, TRUE) else normals(batch, 1),
    first = normals(sizes[2], sizes[1], 0.05), second = normals(sizes[3], sizes[2], 0.05)
  )
}

network_row <- function(sizes, batch, target) {
  eval(bquote(row(
    paste0("Adam step, ", paste(sizes, collapse = "-"), " network, batch ", batch), target,
    network_inputs(.(sizes), .(batch)), step(), "step()", NULL,
    set_up = "network(x, y, first, second)"
  )))
}

rows <- c(
  fused_rows("1e7", 3, 2),
  fused_rows("1e6", 1.2, 1),
  fused_rows("1e5", 1, 1),
  list(
    row("x + y, 1e7", 1.5, vectors(1e7), x + y, "x + y", "x + y", x + y),
    row("exp(x), 1e7", 1.5, vectors(1e7), exp(x), "torch.exp(x)", "np.exp(x)", exp(x)),
    row("sum, 3000 x 3000", 1, matrices(3000), sum(x), "x.sum()", "x.sum()", sum(x)),
    row("row sums, 3000 x 3000", 1, matrices(3000),
      tch_sum(x, 2), "x.sum(1)", "x.sum(1)", rowSums(x)
    ),
    row("column sums, 3000 x 3000", 1, matrices(3000),
      tch_sum(x, 1), "x.sum(0)", "x.sum(0)", colSums(x)
    ),
    softmax_row("row-major"),
    softmax_row("column-major"),
    row("standard normals, 1e7", 3, list(),
      tch_randn(1e7), "torch.randn(10**7)", "rng.standard_normal(10**7, dtype=np.float32)",
      rnorm(1e7),
      compare = function(values) round(quantile(values, pnorm(-2:2)), 1)
    ),
    row("contiguous copy of a transposed 3000 x 3000", 2, matrices(3000),
      x$t()$contiguous(), "x.T.contiguous()", "np.ascontiguousarray(x.T)", t(x),
      row_major = TRUE
    ),
    row("sort with indices, 1e6", 1.5, vectors(1e6),
      tch_sort(x)$values, "torch.sort(x).values", "x[np.argsort(x)]", x[order(x)]
    ),
    gather_row("row-major"),
    gather_row("column-major"),
    minibatch_row(64000, 784, 128),
    minibatch_row(1e6, 20, 4000),
    row("cat of two 3000 x 3000", 1, matrices(3000),
      tch_cat(list(x, y)), "torch.cat([x, y])", "np.concatenate([x, y])", rbind(x, y)
    ),
    row("cdist, 2000 x 2000 x 64", 1.2, matrices(2000, 64),
      tch_cdist(x, y), "torch.cdist(x, y)",
      "np.sqrt(np.maximum((x * x).sum(1)[:, None] + (y * y).sum(1) - 2 * x @ y.T, 0))"
    ),
    network_row(c(784, 256, 10), 128, 1.2),
    network_row(c(20, 32, 1), 32, 2),
    row("logistic likelihood and gradient, 1e6 x 20", 2,
      list(x = matrix(rnorm(2e7), 1e6), y = round(runif(1e6)), b = rnorm(20) / 4),
      step(), "step()", NULL,
      set_up = "likelihood(x, y, b)"
    )
  )
)
