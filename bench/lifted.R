# Likelihoods in plain R. The first three are those of bench/models.R, up to a constant.

plain_models <- list(
  eight_schools = function(y, sigma) {
    function(p) {
      tau <- exp(p[2])
      eta <- p[3:10]
      -(sum(dnorm(y, p[1] + tau * eta, sigma, log = TRUE)) + sum(dnorm(eta, log = TRUE)) +
        dnorm(p[1], 0, 5, log = TRUE) + dcauchy(tau, 0, 5, log = TRUE) + p[2])
    }
  },
  negative_binomial = function(x, y) {
    k <- ncol(x)
    function(p) -sum(dnbinom(y, size = exp(p[k + 1]), mu = exp(x %*% p[1:k]), log = TRUE))
  },
  kalman = function(y) {
    function(p) {
      noise <- exp(p[1])
      drift <- exp(p[2])
      level <- 0
      variance <- 10
      total <- 0
      for (value in y) {
        spread <- variance + noise
        gain <- variance / spread
        total <- total - dnorm(value, level, sqrt(spread), log = TRUE)
        level <- level + gain * (value - level)
        variance <- variance * (1 - gain) + drift
      }
      total
    }
  }
)

lifted_budget <- function(title, name) {
  budget(paste0(title, ", lifted, against 1.2 times the tensor code"), "us", function() {
    set.seed(1)
    inputs <- eval(model_inputs[[name]])
    data <- inputs[names(inputs) != "p"]
    lifted <- compiled_model(tch_lift, inputs$p, do.call(plain_models[[name]], data))
    written <- compiled_model(do.call, inputs$p, name, lapply(data, tensor, "float64"))
    for (i in 1:3) stopifnot(all.equal(lifted()[-1], written()[-1]))
    pair(lifted(), written()) * c(1e6, 1.2e6)
  })
}

lifted_budgets <- Map(
  lifted_budget, c("eight schools", "negative binomial regression", "the Kalman filter"),
  names(plain_models)
)

# `rival(nll, start, x, y)` gives the `par` and `hessian` of its fit.
fit_row <- function(against, peer, target, rival) {
  name <- paste("negative binomial fit, standard errors, 1e5 x 10, against", against)
  duel(name, peer, target, function() {
    set.seed(1)
    x <- cbind(1, matrix(rnorm(9e5), 1e5))
    y <- as.double(rnbinom(1e5, size = 2, mu = exp(base::`%*%`(x, c(1, rnorm(9) / 4)))))
    nll <- plain_models$negative_binomial(x, y)
    start <- numeric(11)
    if (peer == "TMB") force(tmb_library)
    seconds <- function(code) c(system.time(code)[["elapsed"]], 1)
    ours <- theirs <- NULL
    times <- race(rounds = 3, list(
      function() seconds(ours <<- tch_mle(nll, start)),
      function() seconds(theirs <<- suppressWarnings(rival(nll, start, x, y)))
    ))
    stopifnot(
      all.equal(coef(ours), theirs$par, 1e-3), all.equal(ours$hessian, theirs$hessian, 1e-3)
    )
    times
  })
}

# Both sides resample the same rows, and give estimates and standard errors.
bootstrap_row <- duel("200 bootstrap refits, negative binomial", "`glm.nb()`", 5, function() {
  set.seed(1)
  pupils <- MASS::quine
  formula <- Days ~ Eth + Sex + Age + Lrn
  x <- model.matrix(formula, pupils)
  samples <- replicate(200, sample(nrow(x), replace = TRUE), simplify = FALSE)
  nll <- function(p, x, y) -sum(dnbinom(y, p$size, mu = exp(drop(x %*% p$b)), log = TRUE))
  fit <- tch_mle(nll, list(b = numeric(7), size = 1), x = x, y = pupils$Days, lower = c(size = 0))
  seconds <- function(code) c(system.time(code)[["elapsed"]], 1)
  ours <- theirs <- NULL
  refit <- function(rows) update(fit, x = x[rows, ], y = pupils$Days[rows])
  rival <- function(rows) MASS::glm.nb(formula, pupils[rows, ])
  times <- race(rounds = 3, list(
    function() seconds(ours <<- lapply(samples, refit)),
    function() seconds(theirs <<- lapply(samples, rival))
  ))
  stopifnot(all.equal(
    sapply(ours, coef), sapply(theirs, function(model) c(coef(model), model$theta)), 1e-4,
    check.attributes = FALSE
  ))
  times
})

fit_rows <- list(
  bootstrap_row,
  fit_row("finite differences", "`optim()`", 10, function(nll, start, x, y) {
    optim(start, nll, method = "BFGS", hessian = TRUE)
  }),
  # Its tape is made inside the time, as ours is. Its C++ is compiled beforehand.
  fit_row("TMB", "TMB", 1, function(nll, start, x, y) {
    data <- list(model = "negative_binomial", x = x, y = y)
    model <- TMB::MakeADFun(data, list(p = start), DLL = tmb_library, silent = TRUE)
    par <- nlminb(start, model$fn, model$gr)$par
    list(par = par, hessian = model$he(par))
  })
)

density_row <- function(name, draw, ...) {
  duel(paste0("`", name, "(log = TRUE)`, 1e6, float64"), "base R", 5, function() {
    set.seed(1)
    values <- as.double(draw(1e6, ...))
    x <- tensor(values, "float64")
    ours <- function() tch_eval(match.fun(paste0("tch_", name))(x, ..., log = TRUE))
    theirs <- function() match.fun(name)(values, ..., log = TRUE)
    stopifnot(all.equal(as.vector(ours()), theirs(), 1e-10))
    pair(ours(), theirs())
  })
}

markov_row <- duel("multi-state Markov fit, 200 calls of `expm()`", "`nlminb()`", 2, function() {
  rates <- function(q) rbind(c(-q[1] - q[2], q[1], q[2]), c(q[3], -q[3] - q[4], q[4]), 0)
  set.seed(1)
  from <- sample(2, 200, TRUE)
  gaps <- rexp(200, 0.5)
  chances <- function(generator, i) Matrix::expm(generator * gaps[i])[from[i], ]
  to <- sapply(1:200, function(i) sample(3, 1, prob = chances(rates(c(3, 1, 2, 3) / 10), i)))
  nll <- function(p) {
    generator <- rates(exp(p))
    -sum(sapply(1:200, function(i) log(chances(generator, i)[to[i]])))
  }
  seconds <- function(code) c(system.time(code)[["elapsed"]], 1)
  ours <- theirs <- NULL
  times <- race(rounds = 2, list(
    function() seconds(ours <<- tch_mle(nll, rep(-2, 4))),
    function() seconds(theirs <<- nlminb(rep(-2, 4), nll))
  ))
  stopifnot(all.equal(coef(ours), theirs$par, 1e-3))
  times
})

# A whole fit whose likelihood calls a solver, against optim() with its Hessian.
solver_row <- function(name, target, start, make) {
  duel(paste("`tch_mle()` of", name), "`optim()`", target, function() {
    set.seed(1)
    nll <- make()
    ours <- function() tch_mle(nll, start)
    theirs <- function() optim(start, nll, hessian = TRUE)
    fit <- ours()
    stopifnot(fit$derivatives == "exact", all.equal(fit$value, theirs()$value, 1e-5))
    pair(ours(), theirs())
  })
}

solver_rows <- list(
  solver_row("an epidemic by `deSolve::ode()`", 1, c(beta = 0, gamma = -1, size = 1), function() {
    cases <- c(3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4)
    sir <- function(t, y, parms) {
      with(as.list(c(y, parms)), list(c(-beta * s * i / 763, beta * s * i / 763 - gamma * i)))
    }
    function(p) {
      course <- deSolve::ode(c(s = 762, i = 1), 0:14, sir, exp(p))
      -sum(dnbinom(cases, exp(p[["size"]]), mu = course[-1, "i"], log = TRUE))
    }
  }),
  solver_row("50 clusters by `integrate()`", 1, c(0, 0), function() {
    clusters <- lapply(exp(rnorm(50, 1, 0.6)), function(mean) rpois(4, mean))
    chance <- function(y, p) {
      given <- function(u) prod(dpois(y, exp(p[1] + u))) * dnorm(u, 0, exp(p[2]))
      integrate(function(u) sapply(u, given), -Inf, Inf, rel.tol = 1e-8, abs.tol = 0)$value
    }
    function(p) -sum(log(sapply(clusters, chance, p)))
  })
)

lifted_rows <- c(fit_rows, solver_rows, list(
  markov_row,
  density_row("dnorm", rnorm, 1, 2), density_row("dgamma", rgamma, 2.5, 3),
  density_row("dpois", rpois, 7.5)
))
