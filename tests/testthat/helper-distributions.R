# For each function of R, values of its arguments. The first two of each are inside the support.
reals <- c(0.3, -1.7, 0, 5, 38, -40, 1e3, -1e5, 1e-200, Inf, -Inf, NA, NaN)
positives <- c(0.7, 2.5, 1, 0, 1e-8, 1e-300, 40, 4999, 1e5, 1e12, -1, Inf, NA)
shapes <- c(1.3, 4.2, 1, 0.01, 0, 2, 300, 4000, 1e7, -1, Inf, NaN)
shares <- c(0.2, 0.65, 0, 1, 1e-12, 1 - 1e-12, 1e-300, -0.1, 1.1, NA)
counts <- c(3, 1, 0, 20, 700, 5000, 1e7, -1, 2.5, Inf, NA)
trials <- c(10, 25, 0, 1, 1000, 1e8, 2.5, -1)
places <- c(0.1, -0.4, 0, 1e4, Inf, NA)
spreads <- c(0.8, 2.1, 1, 1e-5, 1e6, 0, -1, Inf)

families <- list(
  norm = list(reals, mean = places, sd = spreads),
  lnorm = list(positives, meanlog = places, sdlog = spreads),
  exp = list(positives, rate = spreads), gamma = list(positives, shape = shapes, rate = spreads),
  gamma = list(positives, shape = shapes, scale = spreads),
  beta = list(shares, shape1 = shapes, shape2 = shapes), t = list(reals, df = shapes),
  logis = list(reals, location = places, scale = spreads),
  weibull = list(positives, shape = shapes, scale = spreads),
  binom = list(counts, size = trials, prob = shares), pois = list(counts, lambda = positives)
)

distribution_cases <- c(
  stats::setNames(families, paste0("d", names(families))),
  stats::setNames(families, paste0("p", names(families))),
  list(
    dchisq = list(positives, df = shapes), dcauchy = families$logis,
    dunif = list(reals, min = c(-2, -3, 0, 5, -Inf), max = c(1, 4, 5, Inf)),
    dgeom = list(counts, prob = shares),
    dnbinom = list(counts, size = setdiff(shapes, Inf), prob = shares),
    dnbinom = list(counts, size = shapes, mu = positives),
    qnorm = list(shares, mean = places, sd = spreads),
    qlogis = list(shares, location = places, scale = spreads),
    lbeta = list(shapes, b = positives), lchoose = list(c(7.5, 12, counts), k = counts),
    trigamma = list(c(0.3, -1.7, setdiff(positives, 1e-300))),
    besselI = list(positives[1:7], nu = c(0, 1.5, 0.2, -2, 30)),
    besselK = list(positives[1:7], nu = c(0, 1.5, 0.2, -2, 30))
  )
)
