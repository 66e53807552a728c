# Compiled functions, against jax.jit and TMB. Their twins are in bench/models.py and
# bench/models.cpp. Each of the first three takes the data and returns a negative log density.

eight_schools <- function(y, sigma) {
  function(p) {
    tau <- exp(p[2])
    eta <- p[3:10]
    z <- (y - p[1] - tau * eta) / sigma
    0.5 * (sum(z^2) + sum(eta^2) + (p[1] / 5)^2) + log1p((tau / 5)^2) - p[2]
  }
}

negative_binomial <- function(x, y) {
  k <- ncol(x)
  function(p) {
    eta <- x$mv(p[1:k])
    size <- exp(p[k + 1])
    total <- log(size + exp(eta))
    -sum(lgamma(y + size) - lgamma(size) - lgamma(y + 1) + size * (p[k + 1] - total) +
      y * (eta - total))
  }
}

kalman <- function(y) {
  function(p) {
    noise <- exp(p[1])
    drift <- exp(p[2])
    level <- 0
    variance <- 10
    total <- 0
    for (t in seq_along(y)) {
      error <- y[t] - level
      spread <- variance + noise
      gain <- variance / spread
      total <- total + 0.5 * (log(spread) + error^2 / spread)
      level <- level + gain * error
      variance <- variance * (1 - gain) + drift
    }
    total
  }
}

model_inputs <- alist(
  eight_schools = list(
    y = c(28, 8, -3, 7, -1, 1, 18, 12), sigma = c(15, 10, 16, 11, 9, 11, 10, 18), p = rnorm(10)
  ),
  negative_binomial = list(
    x = matrix(rnorm(5000), 1000), y = as.double(rnbinom(1000, 2, mu = 5)), p = rnorm(6) / 4
  ),
  kalman = list(y = cumsum(rnorm(200)) + rnorm(200), p = c(0.2, -0.3))
)

# The value and then the gradient, as an optimizer asks for them.
value_and_gradient <- function(objective, p) {
  p <- as.double(p)
  compiler::cmpfun(function() c(objective$fn(p), objective$gr(p)))
}

compiled_model <- function(model, p, ...) {
  value_and_gradient(tch_objective(model(...), compile = TRUE), p)
}

# Compiles a template in bench/ with TMB's quicker framework, unless build/ has it already.
load_tmb <- function(name) {
  source <- sprintf("build/tmb/%s.cpp", name)
  dir.create(dirname(source), FALSE, TRUE)
  file.copy(sprintf("bench/%s.cpp", name), source, TRUE, copy.date = TRUE)
  script <- sprintf("TMB::compile('%s', framework = 'TMBad', safebounds = FALSE)", source)
  stopifnot(system2(file.path(R.home("bin"), "Rscript"), c("-e", shQuote(script)), FALSE) == 0)
  dyn.load(TMB::dynlib(tools::file_path_sans_ext(source)))[["name"]]
}

delayedAssign("tmb_library", load_tmb("models"))

tmb_model <- function(name, p, ...) {
  data <- list(model = name, ...)
  value_and_gradient(TMB::MakeADFun(data, list(p = p), DLL = tmb_library, silent = TRUE), p)
}

model_row <- function(title, name, target) {
  inputs <- model_inputs[[name]]
  arguments <- toString(paste0(names(inputs)[-1], "=", names(inputs)[-1]))
  eval(bquote(row(title, target, .(inputs), step(),
    jax = "step()", tmb = .(str2lang(sprintf("tmb_model('%s', %s)", name, arguments))),
    set_up = sprintf("compiled_model(%s, %s)", name, arguments), dtype = "float64"
  )))
}

compiled_network <- function(...) tch_compile(network(...))

compiled_network_row <- function(sizes, batch, target) {
  modifyList(network_row(sizes, batch, target), list(
    name = paste("compiled", network_row(sizes, batch, target)$name),
    set_up = "compiled_network(x, y, first, second)", jax = "step()"
  ))
}

compiled_heat <- function(x, steps) {
  solver <- tch_compile(heat)
  function() solver(x, steps)
}

model_rows <- list(
  model_row("value and gradient: non-centred eight schools", "eight_schools", 1.5),
  model_row("negative binomial regression, 1000 x 5", "negative_binomial", 1.5),
  model_row("local-level Kalman filter, 200 steps, as a scalar loop", "kalman", 1),
  compiled_network_row(c(20, 32, 1), 32, 2),
  compiled_network_row(c(784, 256, 10), 128, 1.2),
  row("heat equation, 200 x 200, 500 steps", 1, list(x = matrix(runif(4e4), 200)),
    step(), "step()",
    jax = "step()", set_up = "compiled_heat(x, 500)"
  )
)

hessian_row <- duel("Hessian of a logistic likelihood, 1e5 x 20", "`crossprod(X, X * w)`", 0.7, {
  function() {
    design <- matrix(rnorm(2e6), 1e5)
    b <- rnorm(20) / 4
    x <- tensor(design, "float64")
    y <- tensor(round(runif(1e5)), "float64")
    he <- tch_objective(function(b) {
      tch_binary_cross_entropy_with_logits(x$mv(b), y, reduction = "sum")
    }, compile = TRUE)$he
    w <- dlogis(drop(base::`%*%`(design, b)))
    for (i in 1:3) stopifnot(all.equal(he(b), base::crossprod(design, design * w)))
    pair(he(b), base::crossprod(design, design * w))
  }
})

# The function that `make(compile)` gives is recorded twice and then replayed.
first_calls_budget <- function(name, make) {
  budget(paste0("the first three calls of ", name, ", against five plain ones"), "ms", function() {
    calls <- function(compile, n) {
      f <- make(compile)
      start <- Sys.time()
      for (i in seq_len(n)) f()
      as.double(Sys.time() - start, units = "secs")
    }
    1000 * apply(replicate(21, c(calls(TRUE, 3), calls(FALSE, 5))), 1, median)
  })
}

first_gradients <- function(name) {
  function(compile) {
    inputs <- eval(model_inputs[[name]])
    data <- lapply(inputs[names(inputs) != "p"], tensor, "float64")
    gr <- tch_objective(do.call(name, data), compile = compile)$gr
    function() gr(inputs$p)
  }
}

model_budgets <- list(
  first_calls_budget("eight schools", first_gradients("eight_schools")),
  first_calls_budget("the Kalman filter", first_gradients("kalman")),
  first_calls_budget("the 784-256-10 Adam step", function(compile) {
    inputs <- lapply(network_inputs(c(784, 256, 10), 128), tensor)
    do.call(if (compile) compiled_network else network, inputs)
  }),
  budget("growth of peak memory in 100,000 replays of the 20-32-1 Adam step", "MB", function() {
    c(do.call(in_new_process, list(bquote({
      library(ctensor, warn.conflicts = FALSE)
      source("bench/rows.R")
      step <- tch_compile(do.call(network, lapply(network_inputs(c(20, 32, 1), 32), tensor)))
      for (i in 1:1e5) step()
      early <- .(peak_megabytes)
      for (i in 1:1e5) step()
      .(peak_megabytes) - early
    }))), 1)
  })
)
