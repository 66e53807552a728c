# Whole jobs, as a user would write them. They have twins in bench/jobs.py.

k_means <- function(x, centres) {
  for (i in 1:10) {
    labels <- tch_cdist(x, centres)$argmin(2)
    totals <- tch_zeros_like(centres)$index_add_(1, labels, x)
    centres <- totals / tch_bincount(labels, minlength = nrow(centres))$unsqueeze(2)
  }
  centres
}

heat <- function(u, steps = 50) {
  i <- 2:(nrow(u) - 1)
  for (step in 1:steps) {
    around <- u[i - 1, i] + u[i + 1, i] + u[i, i - 1] + u[i, i + 1]
    u[i, i] <- u[i, i] + 0.2 * (around - 4 * u[i, i])
  }
  u
}

clusters <- function(n, width, k) {
  centres <- matrix(rnorm(k * width), k)
  list(x = centres[sample(k, n, TRUE), ] + rnorm(n * width), centres = centres + rnorm(k * width))
}

job_rows <- list(
  row("k-means, 1e6 x 32, 16 centres, 10 rounds", 1.5, clusters(1e6, 32, 16),
    k_means(x, centres), "jobs.k_means_torch(x, centres)", "jobs.k_means_numpy(x, centres)"
  ),
  row("heat equation, 2000 x 2000, 50 steps", 1.5, list(x = matrix(runif(4e6), 2000)),
    heat(x), "jobs.heat(x.clone())", "jobs.heat(x.copy())", heat(x),
    jax = "models.heat(x, 50)"
  )
)
