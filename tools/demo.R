# Principal components of R's iris measurements, by power iteration on tensors.
library(ctensor, warn.conflicts = FALSE)

step <- function(code) {
  cat("\n> ", deparse1(substitute(code)), "\n", sep = "")
  result <- withVisible(code)
  if (result$visible) print(result$value)
}

step(x <- tensor(iris[1:4]))
step(x$mean(dim = 1))
step(z <- (x - x$mean(dim = 1)) / x$std(dim = 1))
step(correlation <- t(z) %*% z / (nrow(z) - 1))
step(correlation)
step(axis <- tch_ones(4))
step(for (i in 1:30) axis <- correlation$mv(axis) / correlation$mv(axis)$norm())
step(axis)
step(all.equal(abs(axis), abs(eigen(cor(iris[1:4]))$vectors[, 1]), tolerance = 1e-5))

cat("\nOne fused pass over ten million values, beside base R:\n")
values <- rnorm(1e7)
large <- tensor(values)
milliseconds <- function(x) {
  round(100 * system.time(for (i in 1:10) mean(1 / (1 + exp(-x))))[["elapsed"]], 1)
}
step(c(ctensor = milliseconds(large), base = milliseconds(values)))
