gradient_cases <- function() pytorch_cases(test_path("fixtures", "gradient-cases.txt"))

spd <- function(a) tch_matmul(a, swap_last(a)) + tch_eye(3, device = a$device)

# A copy of `x` after `change`, and a view of it that was made before.
changed <- function(x, change) {
  z <- x$clone()
  earlier <- z$select(2, 2)
  change(z)
  list(z, earlier)
}

gradient_inputs <- function() {
  set.seed(26)
  list(
    x = random_array(2:3), y = random_array(2:3), v = c(0.7, -1.3, 0.4),
    cube = random_array(c(2, 2, 3)), p = matrix(runif(6, 0.15, 0.85), 2),
    q = matrix(runif(6, 0.15, 0.85), 2), zeros = rbind(c(2, 0, 3), c(0, 0, 1.5)),
    a3 = random_array(c(3, 3)) + 2 * diag(3), stack = random_array(c(2, 3, 3))
  )
}

# The Jacobian of `f` at `x` by central differences of order 4.
differences <- function(f, x, step = 1e-4) {
  columns <- lapply(seq_along(x), function(k) {
    at <- function(steps) as.vector(f(replace(x, k, x[k] + steps * step)))
    (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / (12 * step)
  })
  matrix(unlist(columns), ncol = length(x))
}

# The float results of a case of fixtures/gradient-cases.txt, as one vector.
case_function <- function(code, names) {
  function(...) {
    results <- list_leaves(unclass(as_list(eval(code, stats::setNames(list(...), names)))))
    flatten_and_join(lapply(Filter(is_float_tensor, results), as_pairs))
  }
}
