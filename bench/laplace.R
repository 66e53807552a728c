# Whole fits with random effects and their standard errors, against glmmTMB, lme4 and TMB. Each
# model is a function that gives the arguments of tch_mle(), and a `peer` that returns its minimum.

delayedAssign("laplace_library", load_tmb("laplace"))

fit_by_tmb <- function(data, start, random, ...) {
  model <- TMB::MakeADFun(data, start, random = random, DLL = laplace_library, silent = TRUE)
  control <- list(iter.max = 1000, eval.max = 2000)
  found <- nlminb(model$par, model$fn, model$gr, ..., control = control)
  TMB::sdreport(model)
  found$objective
}

fit_by_glmmtmb <- function(...) -as.double(logLik(glmmTMB::glmmTMB(...)))

sleep_model <- function() {
  d <- lme4::sleepstudy
  list(
    start = list(beta = c(250, 10), log_sd = c(3, 2), z = 0, log_sigma = 3, u = matrix(0, 18, 2)),
    random = "u", nll = function(p) {
      s <- exp(p$log_sd)
      rho <- tanh(p$z)
      mu <- p$beta[1] + p$u[d$Subject, 1] + (p$beta[2] + p$u[d$Subject, 2]) * d$Days
      -sum(dnorm(p$u[, 1], 0, s[1], log = TRUE)) -
        sum(dnorm(p$u[, 2], rho * s[2] / s[1] * p$u[, 1], s[2] * sqrt(1 - rho^2), log = TRUE)) -
        sum(dnorm(d$Reaction, mu, exp(p$log_sigma), log = TRUE))
    },
    peer = function() fit_by_glmmtmb(Reaction ~ Days + (Days | Subject), d)
  )
}

herd_model <- function(d = lme4::cbpp) {
  x <- model.matrix(~period, d)
  list(
    start = list(beta = numeric(4), log_sd = 0, u = numeric(15)), random = "u",
    nll = function(p) {
      risk <- plogis(drop(x %*% p$beta) + p$u[d$herd])
      -sum(dnorm(p$u, 0, exp(p$log_sd), log = TRUE), dbinom(d$incidence, d$size, risk, log = TRUE))
    },
    peer = function() {
      fit_by_glmmtmb(cbind(incidence, size - incidence) ~ period + (1 | herd), d, binomial)
    }
  )
}

salamander_model <- function(d = glmmTMB::Salamanders) {
  x <- model.matrix(~ spp + mined, d)
  list(
    start = list(beta = numeric(8), zi = numeric(8), log_size = 0, log_sd = 0, u = numeric(23)),
    random = "u", nll = function(p) {
      mu <- exp(drop(x %*% p$beta) + p$u[d$site])
      zero <- plogis(drop(x %*% p$zi))
      count <- log1p(-zero) + dnbinom(d$count, size = exp(p$log_size), mu = mu, log = TRUE)
      -sum(ifelse(d$count == 0, log(zero + exp(count)), count)) -
        sum(dnorm(p$u, 0, exp(p$log_sd), log = TRUE))
    },
    peer = function() {
      fit_by_glmmtmb(count ~ spp + mined + (1 | site), d, glmmTMB::nbinom2, ~ spp + mined)
    }
  )
}

rating_model <- function(d = lme4::InstEval) {
  service <- as.numeric(d$service == "1")
  effects <- list(student = numeric(2972), teacher = numeric(1128), dept = numeric(14))
  list(
    start = c(list(beta = c(3, 0), log_sd = rep(-1, 3), log_sigma = 0), effects),
    random = names(effects), nll = function(p) {
      s <- exp(p$log_sd)
      mu <- p$beta[1] + p$beta[2] * service + p$student[d$s] + p$teacher[d$d] + p$dept[d$dept]
      -sum(dnorm(d$y, mu, exp(p$log_sigma), log = TRUE)) -
        sum(dnorm(p$student, 0, s[1], log = TRUE)) - sum(dnorm(p$teacher, 0, s[2], log = TRUE)) -
        sum(dnorm(p$dept, 0, s[3], log = TRUE))
    },
    peer = function() {
      -as.double(logLik(lme4::lmer(y ~ service + (1 | s) + (1 | d) + (1 | dept), d, REML = FALSE)))
    }
  )
}

# Three correlated series of returns, whose log variances are autoregressive.
volatility_model <- function(n = 945) {
  h <- replicate(3, arima.sim(list(ar = 0.95), n, sd = 0.22))
  y <- matrix(rnorm(3 * n), n) %*% chol(0.3 * diag(3) + 0.7) * exp((h - 0.8) / 2)
  start <- list(
    phi = rep(0.97, 3), log_sigma = rep(-1.7, 3), mu = rep(-0.5, 3), below = numeric(3),
    h = matrix(0, n, 3)
  )
  bounds <- rep(c(0.99, Inf), c(3, 9))
  list(
    start = start, random = "h", lower = c(phi = -0.99), upper = c(phi = 0.99), nll = function(p) {
      s <- exp(p$log_sigma)
      h <- t(p$h)
      root <- diag(3)
      root[lower.tri(root)] <- p$below
      root <- root / sqrt(rowSums(root^2))
      log_sd <- (p$mu + h) / 2
      z <- forwardsolve(root, t(y) / exp(log_sd))
      -sum(dnorm(h[, 1], 0, s / sqrt(1 - p$phi^2), log = TRUE)) -
        sum(dnorm(h[, -1], p$phi * h[, -n], s, log = TRUE)) - sum(dnorm(z, log = TRUE)) +
        sum(log_sd) + n * sum(log(diag(root)))
    },
    peer = function() {
      fit_by_tmb(list(model = "volatility", y = y), start, "h", lower = -bounds, upper = bounds)
    }
  )
}

# Weibull survival times, with a Matern field on a square mesh.
field_model <- function(side = 42, n = 1043) {
  line <- Matrix::crossprod(Matrix::diff(Matrix::Diagonal(side)))
  general <- function(m) methods::as(methods::as(m, "CsparseMatrix"), "generalMatrix")
  m0 <- general(Matrix::Diagonal(side^2))
  m1 <- general(kronecker(line, Matrix::Diagonal(side)) + kronecker(Matrix::Diagonal(side), line))
  m2 <- general(m1 %*% m1)
  field <- as.double(Matrix::solve(0.1 * m0 + m1, rnorm(side^2))) / 2
  node <- sample(side^2, n, TRUE)
  design <- cbind(1, matrix(rnorm(4 * n), n))
  time <- (rexp(n) / exp(drop(design %*% c(-1, 0.1, 0.5, 0.2, 0)) + field[node]))^(1 / 0.6)
  died <- as.double(time < 50)
  time <- pmin(time, 50)
  start <- list(beta = numeric(5), log_tau = 0, log_kappa = 0, log_shape = 0, x = numeric(side^2))
  data <- c(mget(c("time", "died", "design", "node", "m0", "m1", "m2")), model = "field")
  list(
    start = start, random = "x", nll = function(p) {
      k2 <- exp(2 * p$log_kappa)
      shape <- exp(p$log_shape)
      eta <- drop(design %*% p$beta) + p$x[node] / exp(p$log_tau)
      -tch_dgmrf(p$x, 0, k2^2 * m0 + 2 * k2 * m1 + m2, log = TRUE) -
        sum(died * (eta + p$log_shape + (shape - 1) * log(time)) - exp(eta) * time^shape)
    },
    peer = function() fit_by_tmb(data, start, "x")
  )
}

count_model <- function(n = 1e5) {
  y <- rpois(n, exp(1 + arima.sim(list(ar = 0.8), n, sd = 0.4)))
  start <- list(mu = 0, z = 0.5, log_sd = 0, u = numeric(n))
  list(
    start = start, random = "u", nll = function(p) {
      phi <- tanh(p$z)
      sd <- exp(p$log_sd)
      -dnorm(p$u[1], 0, sd / sqrt(1 - phi^2), log = TRUE) -
        sum(dnorm(p$u[-1], phi * p$u[-n], sd, log = TRUE)) -
        sum(dpois(y, exp(p$mu + p$u), log = TRUE))
    },
    peer = function() fit_by_tmb(list(model = "counts", y = y), start, "u")
  )
}

fit_by_ctensor <- function(model) {
  fit <- suppressMessages(do.call(tch_mle, model[names(model) != "peer"]))
  stopifnot(fit$converged, fit$derivatives == "exact", !anyNA(unlist(fit$se, use.names = FALSE)))
  fit$value
}

laplace_row <- function(name, peer, target, make_model, rounds = 3) {
  duel(paste("random effects:", name), peer, target, function() {
    set.seed(1)
    model <- make_model()
    if (peer == "TMB") force(laplace_library) else loadNamespace(peer)
    minima <- c(0, 0)
    timed <- function(k, code) c(system.time(minima[k] <<- code, FALSE)[["elapsed"]], 1)
    contestants <- list(\() timed(1, fit_by_ctensor(model)), \() timed(2, model$peer()))
    times <- race(contestants, rounds)
    stopifnot(abs(diff(minima)) < 0.01)
    times
  })
}

laplace_rows <- list(
  laplace_row("sleepstudy", "glmmTMB", 2, sleep_model, 10),
  laplace_row("cbpp", "glmmTMB", 2, herd_model, 10),
  laplace_row("Salamanders", "glmmTMB", 2, salamander_model, 5),
  laplace_row("InstEval", "lme4", 1.5, rating_model, 2),
  laplace_row("stochastic volatility, 3 x 945", "TMB", 2, volatility_model, 2),
  laplace_row("a Matern field of 1,764 nodes", "TMB", 2, field_model, 2),
  laplace_row("Poisson AR(1), 1e5", "TMB", 2, count_model, 2)
)

laplace_budgets <- list(
  budget("random effects: peak memory of Poisson AR(1), 1e5, against TMB's", "MB", function() {
    library <- getLoadedDLLs()[[laplace_library]][["path"]]
    vapply(expression(fit_by_ctensor(model), model$peer()), function(code) {
      do.call(in_new_process, list(bquote({
        library(ctensor, warn.conflicts = FALSE)
        for (file in c("budgets", "laplace")) source(sprintf("bench/%s.R", file))
        loadNamespace("TMB")
        laplace_library <- dyn.load(.(library))[["name"]]
        set.seed(1)
        model <- count_model()
        before <- .(peak_megabytes)
        .(code)
        .(peak_megabytes) - before
      })))
    }, 0)
  })
)
