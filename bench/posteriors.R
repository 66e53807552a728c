# Posteriors in plain R, on simulated data. The first four follow entries of posteriordb.

# `program` is the same model in bench/stan, and `simulate()` gives the data `d` of both.
posterior <- function(title, program, simulate, nll, start, lower = -Inf, upper = Inf) {
  as.list(environment())
}

draw_garch <- function(n) {
  y <- numeric(n)
  variance <- 1
  for (t in 2:n) y[t] <- rnorm(1, 0, sqrt(variance <- 0.1 + 0.2 * y[t - 1]^2 + 0.7 * variance))
  y
}

posteriors <- list(
  schools = posterior(
    "eight schools", "schools",
    simulate = function() {
      sigma <- round(runif(8, 9, 18))
      list(J = 8, y = round(rnorm(8, 8, sigma)), sigma = sigma)
    },
    nll = function(p, d) {
      -sum(
        dnorm(d$y, p$mu + p$tau * p$z, d$sigma, log = TRUE), dnorm(p$z, log = TRUE),
        dnorm(p$mu, 0, 5, log = TRUE), dcauchy(p$tau, 0, 5, log = TRUE)
      )
    },
    start = list(z = numeric(8), mu = 0, tau = 1), lower = c(tau = 0)
  ),
  regression = posterior(
    "a regression of 434 rows", "regression",
    simulate = function() {
      x <- rnorm(434, 100, 15)
      list(N = 434, x = x, y = as.integer(round(rnorm(434, 26 + 0.6 * x, 18))))
    },
    nll = function(p, d) {
      -sum(dnorm(d$y, p$b[1] + p$b[2] * d$x, p$s, log = TRUE)) - dcauchy(p$s, 0, 2.5, log = TRUE)
    },
    start = list(b = c(0, 0), s = 10), lower = c(s = 0)
  ),
  ar5 = posterior(
    "AR(5), a loop of 200", "ar5",
    simulate = function() {
      list(N = 200, y = as.double(arima.sim(list(ar = c(0.7, 0.4, 0.1, 0, -0.3)), 200, sd = 0.15)))
    },
    nll = function(p, d) {
      total <- sum(dnorm(c(p$a, p$b), 0, 10, log = TRUE)) + dcauchy(p$s, 0, 2.5, log = TRUE)
      for (t in 6:d$N) {
        total <- total + dnorm(d$y[t], p$a + sum(p$b * d$y[t - 1:5]), p$s, log = TRUE)
      }
      -total
    },
    start = list(a = 0, b = numeric(5), s = 1), lower = c(s = 0)
  ),
  hmm = posterior(
    "a hidden Markov model, 100 steps", "hmm",
    simulate = function() {
      step <- function(state, t) 2 - (runif(1) < c(0.7, 0.1)[state])
      list(N = 100, y = rnorm(100, c(3, 9)[Reduce(step, 2:100, 1, accumulate = TRUE)]))
    },
    nll = function(p, d) {
      mu <- cumsum(p$steps)
      moves <- cbind(p$to_first, 1 - p$to_first)
      state <- dnorm(d$y[1], mu)
      total <- sum(dnorm(mu, c(3, 10), log = TRUE))
      for (t in 2:d$N) {
        mass <- sum(state)
        total <- total + log(mass)
        state <- c((state / mass) %*% moves) * dnorm(d$y[t], mu)
      }
      -total - log(sum(state))
    },
    start = list(to_first = c(0.5, 0.5), steps = c(3, 6)), lower = 0, upper = c(to_first = 1)
  )
)
