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

grouped <- function(title, groups, rows) {
  posterior(
    title, "groups",
    simulate = function() {
      group <- sort(c(seq_len(groups), sample(groups, rows - groups, TRUE)))
      x <- rnorm(rows)
      y <- rnorm(rows, 1.5 + rnorm(groups, 0, 0.4)[group] - 0.7 * x, 0.8)
      list(N = rows, J = groups, group = group, x = x, y = y)
    },
    nll = function(p, d) {
      levels <- p$a + p$tau * p$z
      -sum(
        dnorm(d$y, levels[d$group] + p$b * d$x, p$s, log = TRUE), dnorm(p$z, log = TRUE),
        dnorm(c(p$a, p$b), 0, 10, log = TRUE), dnorm(c(p$tau, p$s), log = TRUE)
      )
    },
    start = list(z = numeric(groups), a = 0, b = 0, tau = 1, s = 1), lower = c(tau = 0, s = 0)
  )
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
  ),
  garch = posterior(
    "GARCH(1, 1), a loop of 200", "garch",
    simulate = function() list(N = 200, y = 0.5 + draw_garch(200)),
    nll = function(p, d) {
      pushes <- p$base + p$shock * (d$y - p$mu)^2
      variance <- rep(1, d$N)
      for (t in 2:d$N) variance[t] <- pushes[t - 1] + p$memory * variance[t - 1]
      -sum(dnorm(d$y, p$mu, sqrt(variance), log = TRUE), dnorm(c(p$mu, p$base), log = TRUE))
    },
    start = list(mu = 0, base = 1, shock = 0.5, memory = 0.5),
    lower = c(base = 0, shock = 0, memory = 0), upper = c(shock = 1, memory = 1)
  ),
  groups = grouped("intercepts for 85 groups, 919 rows", 85, 919),
  mixture = posterior(
    "a mixture of two normals, 1,000 rows", "mixture",
    simulate = function() list(N = 1000, y = rnorm(1000, ifelse(runif(1000) < 0.6, -2.5, 2.5))),
    nll = function(p, d) {
      first <- p$share * dnorm(d$y, p$mu[1], p$s[1])
      second <- (1 - p$share) * dnorm(d$y, p$mu[2], p$s[2])
      prior <- sum(dbeta(p$share, 5, 5, log = TRUE), dnorm(c(p$mu, p$s), 0, 2, log = TRUE))
      -sum(log(first + second)) - prior
    },
    start = list(share = 0.5, mu = tch_constrained(c(-1, 1), "ordered"), s = c(1, 1)),
    lower = c(share = 0, s = 0), upper = c(share = 1)
  ),
  process = posterior(
    "a Gaussian process, 30 points", "process",
    simulate = function() {
      x <- seq(-10, 10, length.out = 30)
      list(N = 30, x = x, y = rnorm(30, 2 * sin(x / 1.5), 0.5))
    },
    nll = function(p, d) {
      shape <- exp(-0.5 * outer(d$x, d$x, "-")^2 / p$reach^2)
      root <- chol(p$height^2 * shape + diag(p$s^2, d$N))
      prior <- sum(dgamma(p$reach, 8, 4, log = TRUE), dnorm(c(p$height, p$s), 0, 2, log = TRUE))
      0.5 * sum(backsolve(root, d$y, transpose = TRUE)^2) + sum(log(diag(root))) - prior
    },
    start = list(reach = 1, height = 1, s = 1), lower = 0
  ),
  logistic = posterior(
    "a logistic regression of 1e5 x 20", "logistic",
    simulate = function() {
      x <- cbind(1, matrix(rnorm(19e5), 1e5))
      list(N = 1e5, K = 20, X = x, y = rbinom(1e5, 1, plogis(x %*% rnorm(20, 0, 0.3))))
    },
    nll = function(p, d) {
      -sum(dbinom(d$y, 1, plogis(d$X %*% p$b), log = TRUE)) - sum(dnorm(p$b, 0, 2.5, log = TRUE))
    },
    start = list(b = numeric(20))
  ),
  levels = grouped("a hierarchical model of 5,000 parameters", 4996, 15000)
)
