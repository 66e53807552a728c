# Each file in pytorch/ lists calls on the inputs below. tools/record_pytorch.R translates them to
# Python and stores what PyTorch gives. A call `code ~ "python"` brings its own translation.

pytorch_inputs <- function() {
  set.seed(20)
  input <- function(dtype, values, ...) {
    list(values = if (...length() > 0) array(values, c(...)) else values, dtype = dtype)
  }
  spd <- function(n) crossprod(matrix(rnorm(n * n), n)) + diag(n)
  turning <- function(n) complex(real = rnorm(n), imaginary = rnorm(n))
  edges <- scan(text = "0 -0 1 -1 .5 -.5 1.5 2.5 -2.5 3 20 -20 1e-20 80 Inf -Inf NaN", quiet = TRUE)
  list(
    x = input("float32", rnorm(12), 3, 4), y = input("float32", rnorm(12), 3, 4),
    v = input("float32", rnorm(4)), w = input("float32", rnorm(3)),
    p = input("float32", runif(12), 3, 4), cube = input("float32", rnorm(24), 2, 3, 4),
    d = input("float64", rnorm(12), 3, 4), h = input("float16", rnorm(12), 3, 4),
    edges = input("float32", edges), edges64 = input("float64", edges),
    column = input("float32", edges, length(edges), 1),
    i = input("int32", sample(-9:9, 12), 3, 4), j = input("int32", sample(c(-4:-1, 1:8)), 3, 4),
    k = input("int64", sample(1:3, 12, TRUE), 3, 4), u = input("uint8", sample(1:255, 12), 3, 4),
    s8 = input("int8", sample(-128:127, 12), 3, 4), s16 = input("int16", sample(999, 12), 3, 4),
    b = input("bool", runif(12) < 0.5, 3, 4), b2 = input("bool", runif(12) < 0.5, 3, 4),
    none = input("float32", numeric(), 0, 4), right = input("float32", rnorm(20), 4, 5),
    stack = input("float32", rnorm(16), 2, 4, 2),
    ties = input("float32", c(1, 3, 2, 3, 3, 2, 1, 0, 2, 3, 1, 0), 3, 4),
    gaps = input("float32", c(1, NaN, 2, 3, 5, NaN, 1, 0, 2, 7, 1, NaN), 3, 4),
    picks = input("int64", c(3, 1, 1, 2)), square = input("float64", rnorm(16), 4, 4),
    squares = input("float64", rnorm(32), 2, 4, 4), sides = input("float64", rnorm(8), 4, 2),
    spd = input("float64", spd(4), 4, 4),
    spds = input("float64", aperm(array(c(spd(4), spd(4)), c(4, 4, 2))), 2, 4, 4),
    signal = input("float64", rnorm(72), 2, 4, 9), image = input("float64", rnorm(336), 2, 4, 7, 6),
    volume = input("float64", rnorm(240), 1, 4, 4, 3, 5),
    taps = input("float64", rnorm(24), 4, 2, 3),
    filters = input("float64", rnorm(48), 4, 2, 3, 2), shifts = input("float64", rnorm(4)),
    blocks = input("float64", rnorm(64), 4, 2, 2, 2, 2),
    z64 = input("complex64", turning(12), 3, 4), z128 = input("complex128", turning(12), 3, 4),
    zv = input("complex128", turning(4)), zs = input("complex128", turning(32), 2, 4, 4)
  )
}

# The calls of a file, named by their text. `each(f = c(a, b), call)` is that call for each `f`.
pytorch_cases <- function(path) {
  expand <- function(code) {
    if (!identical(code[[1]], quote(each))) return(list(code))
    variable <- names(code)[2]
    unlist(lapply(as.list(code[[2]])[-1], function(value) {
      expand(do.call(substitute, list(code[[3]], stats::setNames(list(value), variable))))
    }))
  }
  cases <- unlist(lapply(parse(path, keep.source = FALSE), expand))
  stats::setNames(cases, vapply(cases, function(code) gsub("\\s", "", deparse1(code)), ""))
}

# These have twins in tools/record_pytorch.py.

# The gradient for `x` of a weighted sum of `y`, which is evaluated only once `x` requires grad.
grad <- function(y, x) {
  x$requires_grad_()
  counts <- tch_reshape(tch_arange(length(y), dtype = "float64"), y$shape)
  tch_grad(y, x, if (is_complex(y)) exp(1i * counts) else cos(counts))[[1]]
}

train <- function(make_optimizer, x, labels, ...) {
  p <- lapply(list(...), tensor, "float64", requires_grad = TRUE)
  optimizer <- make_optimizer(p)
  for (i in 1:20) {
    optimizer$zero_grad()
    tch_cross_entropy(tanh(tch_linear(x, p[[1]], p[[2]])) %*% p[[3]], labels)$backward()
    optimizer$step()
  }
  p
}

# The end, and the loss at each point that L-BFGS has tried. Each iteration magnifies rounding, so
# the work is in float64 and the results are compared in float32.
minimise <- function(start, steps, ...) {
  p <- tensor(start, requires_grad = TRUE)
  optimizer <- tch_lbfgs(p, ...)
  losses <- list()
  closure <- function() {
    optimizer$zero_grad()
    loss <- log1p(sum(10 * (p[-1, ] - p[-nrow(p), ]^2)^2 + (1 - p[-nrow(p), ])^2))
    loss$backward()
    losses[[length(losses) + 1]] <<- loss$detach()
  }
  for (i in seq_len(steps)) optimizer$step(closure)
  list(p$float(), tch_stack(losses)$float())
}

scheduled <- function(make_schedules, metrics = vector("list", 14)) {
  optimizer <- tch_sgd(lapply(c(0.5, 0.02), function(lr) {
    list(params = tch_ones(1, requires_grad = TRUE), lr = lr)
  }))
  schedules <- make_schedules(optimizer)
  tensor(dtype = "float64", unlist(lapply(metrics, function(metric) {
    rates <- schedules[[1]]$get_last_lr()
    for (schedule in schedules) schedule$step(metric)
    rates
  })))
}

# The rate and the momentum of two groups, before and after each of 14 steps.
cycled <- function(make_optimizer, make_schedule) {
  groups <- replicate(2, list(params = tch_ones(1, requires_grad = TRUE)), simplify = FALSE)
  schedule <- make_schedule(optimizer <- make_optimizer(groups))
  tensor(dtype = "float64", unlist(lapply(0:14, function(n) {
    if (n > 0) schedule$step()
    lapply(optimizer$param_groups, function(group) c(group$lr, group$momentum, group$betas))
  })))
}

# Each field or method of a distribution that is in `names`, with its gradients by the parameters.
described <- function(make, starts, value, names) {
  lapply(split_words(names), function(name) {
    parameters <- lapply(starts, tensor, "float64", requires_grad = TRUE)
    result <- do.call(`$`, list(do.call(make, parameters), name))
    if (is.function(result)) result <- if (name == "entropy") result() else result(value$double())
    slopes <- tch_grad(sum(sin(result)), parameters, allow_unused = TRUE)
    c(list(result$detach()), Map(`%||%`, slopes, lapply(parameters, tch_zeros_like)))
  })
}

own_code <- function(case) if (identical(case[[1]], quote(`~`))) case[[2]] else case

memory_layouts <- list(
  "column-major" = identity,
  "row-major" = function(x) x$contiguous(),
  "a sliced view" = function(x) {
    tch_stack(list(x, x), 1)$movedim(1, -1)$contiguous()$select(-1, 2)
  },
  "a transposed view" = function(x) x$transpose(1, -1)$contiguous()$transpose(1, -1)
)

pytorch_tolerances <- c(
  bfloat16 = 2e-2, float16 = 2e-3, float32 = 3e-6, float64 = 1e-11, complex64 = 3e-6,
  complex128 = 1e-11
)

# Each element must have its own digits right, except in these. Terms cancel in them, so a small
# element carries the rounding of a typical one. test-precision.R has gelu's tail.
pytorch_cancelling <- paste0(
  "interpolate|kl_div|cosine_sim|attention|quantile|pinv|gelu|conv|batch_norm|group_norm|",
  "fft|stft|window|sinc|matrix_exp|tch_eig|distr_"
)

# What differs between a result and PyTorch's, or NULL.
pytorch_difference <- function(result, expected, cancels) {
  if (is.null(expected$dtype)) {
    if (!identical(names(result), names(expected))) return("the names")
    if (length(result) != length(expected)) return("the number of results")
    return(unlist(Map(pytorch_difference, result, expected, cancels)))
  }
  if (result$device != test_device) return(paste("it is on", result$device))
  if (dtype_of(result) != expected$dtype) return(paste(dtype_of(result), "for", expected$dtype))
  if (!identical(as.double(result$shape), expected$shape)) return(shape_text(result$shape))
  ours <- if (is_complex(result)) as.vector(result) else as.double(result)
  theirs <- c(double(), expected$values)
  tolerance <- if (is_inexact(result)) pytorch_tolerances[[expected$dtype]] else 0
  size <- pmax(abs(theirs), if (cancels) mean(abs(theirs[is.finite(theirs)])) else 0)
  near <- is.finite(theirs) & abs(ours - theirs) <= tolerance * size
  wrong <- which(!((ours == theirs | near) %in% TRUE | (is.na(ours) & is.na(theirs))))
  if (length(wrong) > 0) paste(ours[wrong[1]], "for", theirs[wrong[1]], "at", wrong[1])
}

expect_pytorch <- function(topic) {
  cases <- pytorch_cases(test_path("pytorch", paste0(topic, ".R")))
  recorded <- readRDS(test_path("pytorch", paste0(topic, ".rds")))
  expect_identical(names(recorded), names(cases))
  inputs <- pytorch_inputs()
  for (name in names(cases)) {
    code <- own_code(cases[[name]])
    used <- inputs[intersect(all.names(code), names(inputs))]
    # These depend on the strides of their input, here as in PyTorch.
    layouts <- if (grepl("tch_view|as_strided", name)) memory_layouts[1:2] else memory_layouts
    differences <- unlist(lapply(layouts, function(layout) {
      tensors <- lapply(used, function(input) layout(tensor(input$values, input$dtype)))
      tryCatch(
        pytorch_difference(eval(code, tensors), recorded[[name]], grepl(pytorch_cancelling, name)),
        error = conditionMessage
      )
    }))
    expect(is.null(differences), paste0(name, ": ", names(differences)[1], ": ", differences[1]))
  }
}
