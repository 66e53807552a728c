# The inputs of fixtures/lift-cases.txt. These are differentiated.
lift_inputs <- list(
  a = 1.37, b = c(0.62, -0.41), v = c(0.83, -1.21, 0.34, 1.76), w = c(0.57, 1.42, 2.33, 0.91),
  u = c(0.21, 0.64, 0.43, 0.87), p = c(mu = -0.36, sd = 1.19, df = 2.73),
  m = matrix(c(0.52, -1.13, 1.64, 0.27, -0.78, 2.09), 2), s = matrix(c(2.1, 0.6, 0.6, 1.3), 2),
  n = matrix(c(1.23, -0.47, 0.68, 1.92), 2, dimnames = list(c("r1", "r2"), c("c1", "c2"))),
  cube = array(sin(1:8), c(2, 2, 2))
)

# And these are the user's data and helpers.
lift_scope <- function() {
  local(envir = new.env(parent = globalenv()), {
    y <- c(0, 2, 1, 3)
    g <- factor(c("i", "j", "j", "i"))
    assign("X", cbind(one = 1, x = c(-0.5, 0.1, 0.7, 1.5)))
    sparse <- Matrix::sparseMatrix(c(1, 2, 4, 4), c(1, 2, 1, 2), x = c(2, -1, 0.5, 3))
    sqrt2 <- function(x) sqrt(pmax(x^2, 0.01))
    helpers <- list(density = function(x, f = dnorm) f(x))
    families <- list(binomial = stats::binomial(), poisson = stats::poisson())
    model_code <- quote(ifelse(x > 0, dnorm(x), 0))
    model_formula <- y ~ plogis(c(0, x))
    area <- function(shape, ...) UseMethod("area")
    assign("area.disc", function(shape, ...) pi * pmax(shape$r, 0)^2)
    assign("area.ring", function(shape, ...) c(0, NextMethod() - 1))
    environment()
  })
}

lift_cases <- function() {
  as.list(parse(test_path("fixtures", "lift-cases.txt"), keep.source = FALSE))
}

as_lift_input <- function(x, ...) tensor(x, "float64", keep_names = TRUE, ...)

# A fixed weighted sum of the finite doubles in a result. The weights are where `model` is finite.
weighted_total <- function(x, model = x) {
  if (is.list(model)) return(Reduce(`+`, Map(weighted_total, x, model), 0))
  if (!is.double(model)) return(0)
  places <- which(is.finite(model))
  sum((if (is_tensor(x)) as_vector(x) else as.vector(x))[places] * cos(places))
}

# Lines about how lifted `f` differs from `f` on the list `inputs`: in its value or its gradient,
# plain or compiled.
lifting_problems <- function(f, inputs) {
  lifted <- tch_lift(f)
  both <- function(...) {
    leaves <- lapply(list(...), function(x) tensor(x, requires_grad = TRUE, keep_names = TRUE))
    value <- do.call(lifted, leaves)
    total <- weighted_total(value, model) + 0 * Reduce(`+`, lapply(leaves, sum))
    detached <- function(x) if (is_tensor(x)) with_attributes(tensor(x), attributes_of(x)) else x
    list(map_numbers(value, detached), tch_grad(total, leaves))
  }
  model <- suppressWarnings(do.call(f, inputs))
  compiled <- tch_compile(both)
  problems <- character()
  # The last round is replayed, at another point than was recorded.
  for (scale in c(1, 1, 1.001)) {
    at <- lapply(inputs, `*`, scale)
    found <- as_r_values(suppressMessages(do.call(compiled, lapply(at, as_lift_input))))
    problems <- c(problems, differences_from(f, at, found, model))
  }
  structure(unique(problems), replays = replays_of(compiled))
}

differences_from <- function(f, inputs, found, model) {
  plain <- function(inputs) suppressWarnings(do.call(f, inputs))
  slopes <- lapply(seq_along(inputs), function(k) {
    total <- function(x) weighted_total(plain(replace(inputs, k, list(x))), model)
    c(differences(total, inputs[[k]]))
  })
  setdiff(as.character(c(
    all.equal(as_r_values(plain(inputs)), found[[1]], tolerance = 1e-10),
    all.equal(unlist(slopes), unname(unlist(found[[2]])),
      tolerance = 1e-6, scale = 1 + max(abs(unlist(slopes)))
    )
  )), "TRUE")
}

problems_of_case <- function(code, scope) {
  used <- lift_inputs[intersect(names(lift_inputs), all.names(code))]
  lifting_problems(function_of(names(used), code, scope), used)
}

# A refusal as the string "refused", and otherwise how the lifted function differs from `f`.
outcome_of <- function(f, p) {
  x <- as_lift_input(p, requires_grad = TRUE)
  y <- tryCatch(tch_lift(f)(x), ctensor_error_unsupported = identity)
  if (inherits(y, "error")) return("refused")
  if (length(y) != length(f(p))) return("another length")
  slope <- tch_grad(weighted_total(y, f(p)) + 0 * sum(x), x)
  differences_from(f, list(p), as_r_values(list(y, slope)), f(p))
}

in_handler <- function(f) {
  code <- quote(tryCatch(f(p), error = function(error) c(1e10, 1e10)))
  function_of("p", code, list2env(list(f = f), parent = globalenv()))
}

expect_as_r <- function(cases, scope = globalenv()) {
  for (code in cases) {
    outcome <- outcome_of(function_of("p", code, scope), c(0.7, 1.3))
    testthat::expect(length(outcome) == 0, c(deparse1(code), outcome))
  }
}

lifted_value <- function(code, p = c(0.7, 1.3)) {
  tch_lift(function_of("p", code, globalenv()))(as_lift_input(p, requires_grad = TRUE))
}

slope_along <- function(f, p, direction) c(differences(function(t) f(p + t * direction), 0))

# The value is R's, and the derivatives are those of R's values, when it is replayed too.
expect_exact_objective <- function(f, points, with_hessian = TRUE) {
  objective <- tch_objective(tch_lift(f), compile = TRUE)
  direction <- sin(seq_along(points[[1]]))
  expect_no_message(for (p in points) slope <- objective$gr(p))
  expect_gt(count_replays(cache_of(environment(environment(objective$gr)$method)$for_slope)), 0)
  expect_equal(objective$fn(p), f(p), tolerance = 1e-11)
  expect_equal(sum(slope * direction), slope_along(f, p, direction), tolerance = 1e-7)
  if (!with_hessian) return()
  curvature <- slope_along(objective$gr, p, direction)
  expect_equal(c(objective$he(p) %*% direction), curvature, tolerance = 1e-7)
}
