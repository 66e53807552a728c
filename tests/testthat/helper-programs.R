# Random programs, and a model of the contract in plain R that says what they must give.
#
# A model tensor is an array of positions in a store, which its views share. Values are complex: the
# imaginary part is the derivative along one direction of the leaf `p`, times `tiny`.

tiny <- 1e-30

# The same numbers in any run, from -1 to 1.
noise <- function(key, shape) array(sin(key * 12.9898 + seq_len(prod(shape))^1.1), shape)

row_major_array <- function(values, shape) aperm(array(values, rev(shape)))

modelled <- function(values) {
  store <- list2env(list(values = as.complex(aperm(values))))
  list(store = store, at = row_major_array(seq_along(values), dim(values)))
}

values_in <- function(m) array(m$store$values[c(m$at)], dim(m$at))

viewed <- function(m, at) list(store = m$store, at = at)

stretched <- function(values, shape) {
  own <- Map(function(size, wanted) rep_len(seq_len(size), wanted), dim(values), shape)
  do.call(`[`, c(list(values), own, drop = FALSE))
}

sliced <- function(values, dim, positions) {
  subscripts <- replace(as.list(rep(TRUE, length(dim(values)))), dim, list(positions))
  do.call(`[`, c(list(values), subscripts, drop = FALSE))
}

pick <- function(choices) choices[[sample(length(choices), 1)]]

random_subscript <- function(size) {
  from <- sample(size, 1)
  pick(list(
    TRUE, bquote(.(from):.(pick(from:size))), bquote(.(size):1), if (size > 1) -from else 1L,
    bquote(order(noise(.(sample(99, 1)), .(size)))[1:.(from)])
  ))
}

# An operand that broadcasts to `shape`: its code and its values.
random_operand <- function(models, shape) {
  fits <- Filter(function(m) {
    length(dim(m$at)) == length(shape) && all(dim(m$at) == shape | dim(m$at) == 1)
  }, models)
  if (length(fits) > 0 && runif(1) < 0.8) {
    name <- pick(names(fits))
    return(list(code = as.name(name), values = stretched(values_in(fits[[name]]), shape)))
  }
  code <- bquote(noise(.(sample(99, 1)), .(ifelse(runif(length(shape)) < 0.3, 1, shape))))
  list(code = code, values = stretched(eval(code), shape))
}

# A step is given the name `x` of a variable, its model `m`, its values `v`, its `shape`, one of its
# dimensions `d`, and an operand `y`. It returns its code, with the model of a `new` variable or of
# what `x` is `rebound` to, or with the values that it `writes`; or NULL if it does not apply.

fresh <- function(code, values) list(code = code, new = modelled(values))

computing_steps <- list(
  function(x, v, y, ...) fresh(bquote(.(x) + .(y$code)), v + y$values),
  function(x, v, y, ...) fresh(bquote(tanh(.(x) * .(y$code)) - .(x)), tanh(v * y$values) - v),
  function(x, v, ...) fresh(bquote(1 - .(x) / 2), 1 - v / 2),
  function(x, v, y, shape, ...) {
    mask <- bquote(noise(.(sample(99, 1)), .(shape)) > 0)
    fresh(bquote(tch_where(.(mask), .(x), .(y$code))), ifelse(eval(mask), v, y$values))
  },
  function(x, v, d, shape, ...) {
    means <- colMeans(aperm(v, c(d, seq_along(shape)[-d])))
    fresh(bquote(.(x)$mean(.(d), TRUE)), array(means, replace(shape, d, 1)))
  },
  function(x, v, shape, ...) {
    if (length(shape) == 2) fresh(bquote(.(x) %*% t(.(x)) / .(shape[2])), v %*% t(v) / shape[2])
  },
  function(x, v, ...) fresh(bquote(.(x)$to(.(pick(c("float32", "float64"))))), v),
  function(x, v, ...) fresh(pick(c(bquote(.(x)$clone()), bquote(.(x)$contiguous()))), v),
  function(x, v, ...) fresh(bquote(aperm(.(x))), aperm(v)),
  function(x, v, shape, ...) {
    fresh(bquote(.(x)$reshape(.(rev(shape)))), row_major_array(aperm(v), rev(shape)))
  },
  function(x, v, shape, ...) {
    subscripts <- c(lapply(shape, random_subscript), drop = FALSE)
    fresh(as.call(c(quote(`[`), x, subscripts)), do.call(`[`, c(list(v), subscripts)))
  },
  function(x, v, ...) {
    fresh(bquote(unserialize(serialize(.(x), NULL))$requires_grad_(FALSE)), Re(v))
  }
)

view_steps <- list(
  function(x, m, ...) list(code = x, new = m),
  function(x, m, shape, ...) {
    dims <- sample(length(shape))
    list(code = bquote(.(x)$permute(.(dims))), new = viewed(m, aperm(m$at, dims)))
  },
  function(x, m, d, shape, ...) {
    kept <- ceiling(shape[d] * runif(1, 0.4, 1))
    from <- sample(shape[d] - kept + 1, 1)
    at <- sliced(m$at, d, from - 1 + seq_len(kept))
    list(code = bquote(.(x)$narrow(.(d), .(from), .(kept))), new = viewed(m, at))
  },
  function(x, m, d, shape, ...) {
    if (length(shape) < 3) return(NULL)
    i <- sample(shape[d], 1)
    at <- array(sliced(m$at, d, i), shape[-d])
    list(code = bquote(.(x)$select(.(d), .(i))), new = viewed(m, at))
  },
  function(x, m, shape, ...) {
    if (any(diff(c(aperm(m$at))) != 1)) return(NULL)
    size <- pick(list(rev(shape), c(shape[1], 1, prod(shape[-1]))))
    list(code = bquote(.(x)$view(.(size))), new = viewed(m, row_major_array(aperm(m$at), size)))
  },
  function(x, m, shape, ...) {
    size <- replace(shape, shape == 1, 2)
    list(code = bquote(.(x)$expand(.(size))), new = viewed(m, stretched(m$at, size)))
  }
)

writing_steps <- list(
  function(x, v, y, ...) list(code = bquote(.(x)$add_(.(y$code))), writes = v + y$values),
  function(x, v, y, ...) {
    list(code = bquote(.(x)$mul_(.(y$code))$tanh_()), writes = tanh(v * y$values))
  },
  function(x, y, ...) list(code = bquote(.(x)$copy_(.(y$code))), writes = y$values),
  function(x, v, y, ...) {
    list(code = bquote(.(x)$copy_(.(x) - .(y$code) / 2)), writes = v - y$values / 2)
  },
  function(x, v, shape, ...) {
    i <- sample(shape[1], 1)
    v[slice.index(v, 1) == i] <- 0.5
    list(code = bquote(.(x)$index_put_(list(.(i)), 0.5)), writes = v)
  }
)

other_steps <- list(
  function(x, v, shape, models, ...) {
    if (identical(models[[as.character(x)]], models$p)) return(NULL)
    subscripts <- lapply(shape, random_subscript)
    size <- dim(do.call(`[`, c(list(v), subscripts, drop = FALSE)))
    y <- random_operand(models, size)
    list(
      code = bquote(.(as.call(c(quote(`[`), x, subscripts))) <- tch_expand(.(y$code), .(size))),
      rebound = modelled(do.call(`[<-`, c(list(v), subscripts, list(value = y$values))))
    )
  },
  function(x, v, y, ...) {
    list(code = bquote(with_no_grad(.(x)$sub_(.(y$code)))), writes = v - Re(y$values))
  },
  function(x, v, shape, ...) {
    weights <- bquote(noise(.(sample(99, 1)), .(shape)))
    code <- bquote(if (.(x)$requires_grad) sum(.(x) * .(weights))$backward(retain_graph = TRUE))
    list(code = code, slopes = Im(v) * eval(weights) / tiny)
  },
  function(x, ...) list(code = bquote(tch_eval(.(x)))),
  function(...) list(code = quote(gc(full = FALSE)))
)

random_step <- function(models) {
  name <- pick(names(models))
  m <- models[[name]]
  shape <- dim(m$at)
  kinds <- list(computing_steps, view_steps, writing_steps, other_steps[c(1, 1, 1:5)])
  kind <- sample(4, 1)
  step <- pick(kinds[[kind]])(
    x = as.name(name), m = m, v = values_in(m), shape = shape, d = sample(length(shape), 1),
    y = random_operand(models, shape), models = models
  )
  is_refused <- anyDuplicated(c(m$at)) > 0 || kind == 3 && identical(m$store, models$p$store)
  if (is.null(step) || !is.null(step$writes) && is_refused) return(random_step(models))
  c(step, name = name)
}

# Its `code`, the `values` of its variables at the end, and the `slopes` that add up to the
# derivative along `direction` of all that it has differentiated.
random_program <- function(seed, steps = 30) {
  withr::local_seed(seed)
  # On either side of the sizes at which tensors are written in place, fused and shared by threads.
  shape <- pick(list(c(3, 3), c(2, 3, 2), c(40, 40), c(100, 100), c(20, 21, 22), c(250, 250)))
  dtypes <- sample(c("float32", "float64"), 2, TRUE)
  code <- list(
    bquote(p <- tensor(noise(1, .(shape)), .(dtypes[1]), requires_grad = TRUE)),
    bquote(x1 <- tensor(noise(2, .(shape)), .(dtypes[2])))
  )
  direction <- noise(3, shape)
  starts <- list(p = noise(1, shape) + direction * tiny * 1i, x1 = noise(2, shape))
  models <- lapply(starts, modelled)
  slopes <- 0
  for (i in seq_len(steps)) {
    step <- random_step(models)
    if (!is.null(step$new)) {
      name <- paste0("x", sample(6, 1))
      step$code <- call("<-", as.name(name), step$code)
      models[[name]] <- step$new
    }
    m <- models[[step$name]]
    if (!is.null(step$writes)) {
      assign("values", replace(m$store$values, c(m$at), step$writes), m$store)
    }
    models[[step$name]] <- step$rebound %||% m
    slopes <- c(slopes, step$slopes)
    code <- c(code, step$code)
  }
  values <- lapply(models, function(m) Re(values_in(m)))
  list(code = code, values = values, direction = direction, slopes = slopes)
}
