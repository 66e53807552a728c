# Work that runs from a graph of operations. The twin of the first is in bench/jobs.py.

# Each step gives the gradient of the last layer, since the first is too large to compare.
case_gradients <- function(x, y, first, second) {
  weights <- lapply(list(first, second), function(weight) weight$contiguous()$requires_grad_())
  gradients <- tch_vmap(function(x, y) {
    scores <- tch_linear(tch_linear(x$unsqueeze(1), weights[[1]])$relu(), weights[[2]])
    tch_grad(tch_cross_entropy(scores, y$unsqueeze(1)), weights)
  })
  function() lapply(gradients(x, y), tch_eval)[[2]]
}

job_rows <- c(job_rows, list(
  row("a gradient for each of 128 cases, 784-256-10 network", 1,
    network_inputs(c(784, 256, 10), 128), step(), "step()",
    dtype = "float64", set_up = "case_gradients(x, y, first, second)"
  )
))

chain_row <- duel("backward through a compiled chain of 200 small operations", "the plain one", 5, {
  function() {
    chain <- function(x) {
      for (k in 1:50) x <- sin(x * 0.9) + x / 2
      sum(x)
    }
    compiled <- tch_compile(chain)
    x <- tch_randn(10, dtype = "float64", requires_grad = TRUE)
    slope <- function(f) tch_grad(f(x), x)[[1]]
    for (i in 1:4) stopifnot(tch_equal(slope(compiled), slope(chain)))
    pair(slope(compiled), slope(chain))
  }
})
