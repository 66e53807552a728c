# Scalar code: posteriors and time series in plain R, on simulated data.

# Each takes no argument, and returns a negative log density with a point at which to evaluate it.
posteriors <- list(
  "eight schools" = function() {
    inputs <- eval(model_inputs$eight_schools)
    list(nll = plain_models$eight_schools(inputs$y, inputs$sigma), p = inputs$p)
  },
  "a regression of 434 rows" = function() {
    x <- rnorm(434, 100, 15)
    y <- rnorm(434, 26 + 0.6 * x, 18)
    list(p = c(20, 0.5, 3), nll = function(p) {
      s <- exp(p[3])
      -sum(dnorm(y, p[1] + p[2] * x, s, log = TRUE)) - dcauchy(s, 0, 2.5, log = TRUE) - p[3]
    })
  },
  "AR(5), a loop of 200" = function() {
    y <- as.double(arima.sim(list(ar = c(0.6, 0.2)), 200))
    list(p = rnorm(7) / 10, nll = function(p) {
      b <- p[2:6]
      s <- exp(p[7])
      total <- sum(dnorm(p[1:6], 0, 10, log = TRUE)) + dcauchy(s, 0, 2.5, log = TRUE) + p[7]
      for (t in 6:200) total <- total + dnorm(y[t], p[1] + sum(b * y[t - 1:5]), s, log = TRUE)
      -total
    })
  },
  "a hidden Markov model, 100 steps" = function() {
    y <- rnorm(100, sample(c(3, 9), 100, TRUE))
    list(p = c(0.1, -0.2, 1, 1.8), nll = function(p) {
      mu <- cumsum(exp(p[3:4]))
      moves <- cbind(plogis(p[1:2]), plogis(-p[1:2]))
      state <- dnorm(y[1], mu)
      total <- sum(dnorm(mu, c(3, 10), log = TRUE), log(moves), p[3:4])
      for (t in 2:100) {
        mass <- sum(state)
        total <- total + log(mass)
        state <- c((state / mass) %*% moves) * dnorm(y[t], mu)
      }
      -total - log(sum(state))
    })
  }
)

# Microseconds for a leapfrog step of CmdStan 2.39, measured once on an AMD EPYC (Zen 3).
stan_times <- c(4.8, 5.6, 18, 43)

central_differences <- function(f, p) {
  steps <- diag(1e-6, length(p))
  apply(steps, 2, function(step) f(p + step) - f(p - step)) / 2e-6
}

# A function that runs the plan for the value and gradient 1,000 times, with no R in between.
repeated_in_c <- function(nll, p) {
  lifted <- tch_lift(nll)
  compiled <- tch_compile(strict = TRUE, function(p) {
    p <- p$detach()$requires_grad_()
    value <- lifted(p)
    list(value$detach(), tch_grad(value, p)[[1]])
  })
  x <- tensor(p, "float64")
  for (i in 1:3) compiled(x)
  plan <- ctensor:::cache_of(environment(compiled)$.compiled)$plans[[1]]
  function() .Call(ctensor:::C_run_on_threads, plan[[1]], plan[[2]], list(list(x)), 1000)[[1]]
}

check_slope <- function(found, nll, p) {
  stopifnot(all.equal(found, c(nll(p), central_differences(nll, p)), 1e-6))
}

posterior_budgets <- Map(names(posteriors), stan_times, f = function(name, stan_time) {
  title <- paste0(name, ", a gradient in C, against half of CmdStan's recorded time")
  budget(title, "us", function() {
    set.seed(1)
    model <- posteriors[[name]]()
    run <- repeated_in_c(model$nll, model$p)
    check_slope(unlist(lapply(run(), as.double)), model$nll, model$p)
    c(1000 * race(list(function() measure(quote(run()), environment(), seconds))), stan_time / 2)
  })
})

# A level and a slope, of which the level is observed.
two_state_kalman <- function(y) {
  function(p) {
    move <- matrix(c(1, 0, 1, 1), 2)
    observe <- matrix(c(1, 0), 1)
    drift <- diag(exp(p[1:2]))
    noise <- exp(p[3])
    state <- c(0, 0)
    variance <- diag(10, 2)
    total <- 0
    for (value in y) {
      state <- move %*% state
      variance <- move %*% variance %*% t(move) + drift
      error <- value - observe %*% state
      spread <- observe %*% variance %*% t(observe) + noise
      gain <- variance %*% t(observe) %*% solve(spread)
      state <- state + gain %*% error
      variance <- variance - gain %*% observe %*% variance
      total <- total + 0.5 * (log(spread) + error^2 / spread)
    }
    drop(total)
  }
}

garch <- function(y) {
  function(p) {
    weights <- exp(p)
    variance <- 1
    total <- 0
    for (t in 2:length(y)) {
      variance <- weights[1] + weights[2] * y[t - 1]^2 + weights[3] * variance
      total <- total - dnorm(y[t], 0, sqrt(variance), log = TRUE)
    }
    total
  }
}

draw_garch <- function(n) {
  y <- numeric(n)
  variance <- 1
  for (t in 2:n) y[t] <- rnorm(1, 0, sqrt(variance <- 0.1 + 0.2 * y[t - 1]^2 + 0.7 * variance))
  y
}

# The model as R would run it without ctensor's `%*%`.
in_base_r <- function(model) {
  environment(model) <- asNamespace("stats")
  model
}

scalar_rows <- list(
  duel("value and gradient of a two-state Kalman filter, 200 steps", "R's value", 50, function() {
    set.seed(1)
    y <- cumsum(cumsum(rnorm(200, 0, 0.1))) + rnorm(200)
    p <- c(-1, -2, 0)
    ours <- compiled_model(tch_lift, p, two_state_kalman(y))
    theirs <- in_base_r(two_state_kalman)(y)
    for (i in 1:3) check_slope(ours(), theirs, p)
    pair(ours(), theirs(p))
  }),
  duel("`tch_mle()` of a GARCH loop, 5,000 steps", "`nlminb()`, `optimHess()`", 1, function() {
    set.seed(1)
    nll <- garch(draw_garch(5000))
    start <- log(c(0.2, 0.3, 0.5))
    seconds <- function(code) c(system.time(code)[["elapsed"]], 1)
    ours <- theirs <- NULL
    times <- race(list(
      function() seconds(ours <<- tch_mle(nll, start)),
      function() seconds(theirs <<- with(nlminb(start, nll), list(par, optimHess(par, nll))))
    ))
    stopifnot(all.equal(coef(ours), theirs[[1]], 1e-3), all.equal(ours$hessian, theirs[[2]], 1e-3))
    times
  })
)
