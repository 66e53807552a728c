# Scalar code: the gradients of posteriors and time series in plain R, on simulated data.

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

# CmdStan's time for a gradient is its sampling time over its leapfrog steps.
gradient_row <- function(posterior, peer = "CmdStan", program = posterior$program) {
  posterior$program <- program
  duel(paste0(posterior$title, ", a gradient in C"), peer, 2, function() {
    set.seed(1)
    d <- posterior$simulate()
    data_file <- write_json(d)
    layout <- ctensor:::build_layout(posterior$start, posterior$lower, posterior$upper)
    unbounded <- ctensor:::remove_bounds(layout)
    nll <- function(z) {
      point <- unbounded$expand(z)
      posterior$nll(point$values, d) - point$log_jacobian
    }
    z <- rnorm(length(unbounded$par), unbounded$par, 0.1)
    run <- repeated_in_c(nll, z)
    found <- unlist(lapply(run(), as.double))
    check_slope(found, nll, z)
    stopifnot(all.equal(-found[-1], stan_gradient(posterior, data_file, z), 1e-6))
    race(list(
      function() measure(quote(run()), environment(), seconds) * c(1, 1000),
      function() time_stan_steps(posterior, data_file, 4000)
    ))
  })
}

# Two of the models can also be rewritten for Stan's fused function for linear regressions.
gradient_rows <- with(posteriors, list(
  gradient_row(schools),
  gradient_row(regression, program = "regression-plain"),
  gradient_row(ar5, program = "ar5-plain"),
  gradient_row(hmm),
  gradient_row(regression, "CmdStan, `normal_id_glm`"),
  gradient_row(ar5, "CmdStan, `normal_id_glm`")
))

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
