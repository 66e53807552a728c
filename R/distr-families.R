# The families of R/distr.R. Each is a list of:
# - `constraints`, the name of one for each parameter, and that of the `support`
# - `event_shape(p)`, where `p` is the list of the parameters
# - `forms`, which compute a parameter from whichever was given
# - formulas: `mean(p)` and its kin, `log_prob(p, x)` and its kin, and `rsample(p, shape)` or
#   `sample(p, shape)`. Their results need only broadcast to the right shape.
distribution_families <- new.env(parent = emptyenv())

define_family <- function(..., event_shape = function(p) integer()) {
  list(..., event_shape = event_shape)
}

# A *constraint* has `text` for messages, and `check(x)`, which gives a logical for each value. One
# value has `rank` dimensions. `count` is the number of categories.
new_constraint <- function(name, count = NULL) {
  constraint <- function(text, rank, test) {
    list(text = text, rank = rank, check = function(value) test(real_tensor(value, "value")))
  }
  all_last <- function(x) tch_all(x, -1)
  switch(name,
    real = constraint("a number that is not `NaN`", 0, function(x) !tch_isnan(x)),
    positive = constraint("above 0", 0, function(x) tch_gt(x, 0)),
    nonnegative = constraint("0 or more", 0, function(x) tch_ge(x, 0)),
    share = constraint("from 0 to 1", 0, is_share),
    binary = constraint("0 or 1", 0, function(x) tch_eq(x, 0) | tch_eq(x, 1)),
    count = constraint("a whole number from 0", 0, is_count),
    category = constraint(paste("a whole number from 1 to", count), 0, function(x) {
      is_count(x) & tch_ge(x, 1) & tch_le(x, count)
    }),
    vector = constraint("without `NaN`", 1, function(x) all_last(!tch_isnan(x))),
    weights = constraint("finite weights from 0 that are not all 0", 1, function(x) {
      all_last(tch_ge(x, 0) & tch_isfinite(x)) & tch_any(tch_gt(x, 0), -1)
    }),
    log_weights = constraint("below `Inf` and not all `-Inf`", 1, function(x) {
      tch_isfinite(tch_amax(x, -1))
    }),
    root = constraint("lower triangular with a positive diagonal", 2, function(x) {
      all_last(all_last(tch_eq(tch_triu(x, 1), 0)) & tch_gt(tch_diagonal(x, 0, -2, -1), 0))
    }),
    covariance = constraint("symmetric and positive definite", 2, is_covariance)
  )
}

is_covariance <- function(x) {
  x <- tch_detach(x)
  sizes <- sqrt(abs(tch_diagonal(x, 0, -2, -1)))
  slack <- tch_mul(tch_unsqueeze(sizes, -1), tch_unsqueeze(sizes, -2)) * 1e-3
  is_symmetric <- tch_all(tch_all(tch_le(abs(x - swap_last(x)), slack), -1), -1)
  # A Cholesky factorisation is far quicker than the eigenvalues, but does not tell which matrices
  # of a stack fail. So the eigenvalues are computed only after it has failed.
  has_factor <- is_tensor(tryCatch(tch_cholesky(x), ctensor_error_value = identity))
  if (has_factor) is_symmetric else is_symmetric & tch_gt(tch_amin(tch_eigvalsh(x), -1), 0)
}

# A parameter may have several forms, such as `probs` and `logits`. Gives the one that the user has
# given, as a named list.
choose_form <- function(...) {
  given <- Filter(Negate(is.null), list(...))
  if (length(given) != 1) {
    abort("argument", "Give exactly one of ", toString(paste0("`", ...names(), "`")), ".")
  }
  given
}

draw_beside <- function(draw, x, shape) {
  draw(size = shape, dtype = dtype_of(x), device = device_of(x))
}

# The terms of an entropy. Those of probability 0 are 0, and so is their gradient.
entropy_terms <- function(probs, logs) -probs * tch_where(tch_eq(probs, 0), 0, logs)

# Normal

#' @rdname distr
#' @export
distr_normal <- function(loc, scale, validate_args = NULL) {
  new_distribution("normal", list(loc = loc, scale = scale), validate_args)
}

distribution_families$normal <- define_family(
  constraints = list(loc = "real", scale = "positive"), support = "real",
  mean = function(p) p$loc,
  mode = function(p) p$loc,
  variance = function(p) p$scale^2,
  entropy = function(p) log(p$scale) + 0.5 * (1 + log(2 * pi)),
  log_prob = function(p, x) tch_dnorm(x, p$loc, p$scale, log = TRUE),
  cdf = function(p, x) tch_pnorm(x, p$loc, p$scale),
  icdf = function(p, x) tch_qnorm(x, p$loc, p$scale),
  rsample = function(p, shape) p$loc + p$scale * draw_beside(tch_randn, p$loc, shape)
)

# Gamma and chi-squared

#' @rdname distr
#' @export
distr_gamma <- function(concentration, rate, validate_args = NULL) {
  new_distribution("gamma", list(concentration = concentration, rate = rate), validate_args)
}

#' @rdname distr
#' @export
distr_chi2 <- function(df, validate_args = NULL) {
  new_distribution("chi2", list(df = df), validate_args)
}

gamma_shape <- function(p) p$concentration %||% (p$df / 2)

gamma_rate <- function(p) p$rate %||% tch_full_like(p$df, 0.5)

gamma_formulas <- define_family(
  support = "nonnegative",
  mean = function(p) gamma_shape(p) / gamma_rate(p),
  mode = function(p) tch_clamp_min((gamma_shape(p) - 1) / gamma_rate(p), 0),
  variance = function(p) gamma_shape(p) / gamma_rate(p)^2,
  entropy = function(p) {
    shape <- as_double(gamma_shape(p))
    shape + lgamma(shape) + (1 - shape) * digamma(shape) - log(as_double(gamma_rate(p)))
  },
  log_prob = function(p, x) tch_dgamma(x, gamma_shape(p), gamma_rate(p), log = TRUE),
  cdf = function(p, x) tch_pgamma(x, gamma_shape(p), gamma_rate(p)),
  icdf = function(p, x) {
    probability_of("qgamma", list(x, gamma_shape(p), 1), TRUE, FALSE) / gamma_rate(p)
  },
  rsample = function(p, shape) {
    draws <- tch_rgamma(shape, gamma_shape(p), gamma_rate(p))
    # A draw that has rounded to 0 would have an infinite density.
    tch_clamp_min(draws, if (dtype_of(draws) == "float64") 2^-1022 else 2^-126)
  }
)

distribution_families$gamma <- c(
  gamma_formulas, list(constraints = list(concentration = "positive", rate = "positive"))
)

distribution_families$chi2 <- c(gamma_formulas, list(
  constraints = list(df = "positive"), forms = list(concentration = gamma_shape, rate = gamma_rate)
))

# Poisson

#' @rdname distr
#' @export
distr_poisson <- function(rate, validate_args = NULL) {
  new_distribution("poisson", list(rate = rate), validate_args)
}

distribution_families$poisson <- define_family(
  constraints = list(rate = "nonnegative"), support = "count",
  mean = function(p) p$rate,
  mode = function(p) floor(p$rate),
  variance = function(p) p$rate,
  log_prob = function(p, x) tch_dpois(x, p$rate, log = TRUE),
  cdf = function(p, x) tch_ppois(x, p$rate),
  sample = function(p, shape) tch_poisson(tch_expand(p$rate, shape))
)

# Bernoulli

#' @rdname distr
#' @export
distr_bernoulli <- function(probs = NULL, logits = NULL, validate_args = NULL) {
  new_distribution("bernoulli", choose_form(probs = probs, logits = logits), validate_args)
}

# The probabilities of 1 and of 0, and their logarithms. Each keeps its digits in the far tail.
success_chance <- function(p) p$probs %||% tch_sigmoid(p$logits)

failure_chance <- function(p) if (is.null(p$probs)) tch_sigmoid(-p$logits) else 1 - p$probs

log_of_success <- function(p) if (is.null(p$probs)) tch_logsigmoid(p$logits) else log(p$probs)

log_of_failure <- function(p) if (is.null(p$probs)) tch_logsigmoid(-p$logits) else log1p(-p$probs)

distribution_families$bernoulli <- define_family(
  constraints = list(probs = "share", logits = "real"), support = "binary",
  forms = list(probs = success_chance, logits = function(p) p$logits %||% tch_logit(p$probs)),
  mean = success_chance,
  mode = function(p) {
    probs <- success_chance(p)
    tch_where(tch_eq(probs, 0.5), NaN, round(probs))
  },
  variance = function(p) success_chance(p) * failure_chance(p),
  entropy = function(p) {
    entropy_terms(success_chance(p), log_of_success(p)) +
      entropy_terms(failure_chance(p), log_of_failure(p))
  },
  log_prob = function(p, x) {
    value <- times_or_zero(x, log_of_success(p)) + times_or_zero(1 - x, log_of_failure(p))
    tch_where(tch_lt(x, 0) | tch_gt(x, 1), -Inf, value)
  },
  cdf = function(p, x) {
    value <- tch_where(tch_ge(x, 1), 1, tch_where(tch_lt(x, 0), 0, failure_chance(p)))
    tch_where(tch_isnan(x), NaN, value)
  },
  sample = function(p, shape) tch_bernoulli(tch_expand(success_chance(p), shape)),
  enumerate_support = function(p) tch_arange(2, dtype = "float32", device = device_of(p[[1]]))
)

# Categorical

#' @rdname distr
#' @export
distr_categorical <- function(probs = NULL, logits = NULL, validate_args = NULL) {
  new_distribution("categorical", choose_form(probs = probs, logits = logits), validate_args)
}

category_probs <- function(p) {
  if (is.null(p$probs)) return(tch_softmax(p$logits, -1))
  tch_div(p$probs, tch_sum(p$probs, -1, keepdim = TRUE))
}

category_logs <- function(p) {
  if (is.null(p$probs)) return(tch_log_softmax(p$logits, -1))
  # The infinite slope at a weight of 0 would spoil the gradient of every other weight.
  is_zero <- tch_eq(p$probs, 0)
  tch_where(is_zero, -Inf, log(tch_where(is_zero, 1, category_probs(p))))
}

list_categories <- function(p) {
  tch_arange(1, last_size(p[[1]]) + 1, dtype = "int64", device = device_of(p[[1]]))
}

distribution_families$categorical <- define_family(
  constraints = list(probs = "weights", logits = "log_weights"), support = "category",
  forms = list(probs = category_probs, logits = category_logs),
  # Categories are labels, so PyTorch gives them no mean.
  mean = function(p) full_beside(p[[1]], integer(), NaN),
  variance = function(p) full_beside(p[[1]], integer(), NaN),
  mode = function(p) tch_argmax(p[[1]], -1),
  entropy = function(p) tch_sum(entropy_terms(category_probs(p), category_logs(p)), -1),
  log_prob = function(p, x) {
    check_within(x, new_constraint("category", last_size(p[[1]])), "value")
    index <- tch_unsqueeze(cast_tensor(tch_detach(x), "int64"), -1)
    tch_squeeze(tch_take_along_dim(category_logs(p), index, -1), -1)
  },
  cdf = function(p, x) {
    is_within <- tch_le(list_categories(p), tch_unsqueeze(x, -1))
    tch_where(tch_isnan(x), NaN, tch_sum(tch_mul(category_probs(p), is_within), -1))
  },
  sample = function(p, shape) {
    # Each row of weights gives all its draws at once, and they are then put in the order of
    # `shape`.
    own <- drop_last_dims(shape_of(p[[1]]), 1)
    if (prod(shape) == 0) return(full_beside(p[[1]], shape, 1, "int64"))
    rows <- reshape_tensor(category_probs(p), c(prod(own), last_size(p[[1]])))
    draws <- tch_multinomial(rows, prod(shape) / prod(own), replacement = TRUE)
    dims <- order(own == 1)
    tch_permute(reshape_tensor(draws, shape[dims]), order(dims))
  },
  enumerate_support = list_categories
)

# Multivariate normal

#' @rdname distr
#' @export
distr_multivariate_normal <- function(loc, covariance_matrix = NULL, precision_matrix = NULL,
                                      scale_tril = NULL, validate_args = NULL) {
  spread <- choose_form(
    covariance_matrix = covariance_matrix, precision_matrix = precision_matrix,
    scale_tril = scale_tril
  )
  new_distribution("multivariate_normal", c(list(loc = loc), spread), validate_args)
}

# The lower Cholesky factor of the covariance.
covariance_root <- function(p) {
  given <- p[[2]]
  # Products and solves are quicker with one matrix than with a stack of one.
  if (length(given) == last_size(given)^2) given <- reshape_tensor(given, matrix_size(given))
  if (!is.null(p$scale_tril)) return(tch_tril(given))
  given <- (given + swap_last(given)) / 2
  if (!is.null(p$covariance_matrix)) return(tch_cholesky(given))
  # With the rows and columns reversed before and after, the Cholesky factorisation of the precision
  # gives an upper triangular factor. The inverse of its transpose is the factor of the covariance.
  upper <- tch_flip(tch_cholesky(tch_flip(given, c(-2, -1))), c(-2, -1))
  identity <- tch_eye(last_size(given), dtype = dtype_of(given), device = device_of(given))
  tch_solve_triangular(swap_last(upper), identity, upper = FALSE)
}

distribution_families$multivariate_normal <- define_family(
  constraints = list(
    loc = "vector", covariance_matrix = "covariance", precision_matrix = "covariance",
    scale_tril = "root"
  ),
  support = "vector",
  event_shape = function(p) {
    size <- matrix_size(p[[2]], names(p)[2])
    if (size[1] != size[2] || !last_size(p$loc) %in% c(1, size[1])) {
      abort(
        "shape", "`", names(p)[2], "` must be square, with a row for each of the ",
        last_size(p$loc), " values in `loc`, but has shape ", shape_text(shape_of(p[[2]])), "."
      )
    }
    as.integer(size[1])
  },
  forms = list(
    scale_tril = covariance_root,
    covariance_matrix = function(p) {
      p$covariance_matrix %||% tch_matmul(root <- covariance_root(p), swap_last(root))
    },
    precision_matrix = function(p) p$precision_matrix %||% tch_cholesky_inverse(covariance_root(p))
  ),
  mean = function(p) p$loc,
  mode = function(p) p$loc,
  variance = function(p) tch_sum(covariance_root(p)^2, -1),
  entropy = function(p) {
    tch_sum(log(tch_diagonal(covariance_root(p), 0, -2, -1)) + 0.5 * (1 + log(2 * pi)), -1)
  },
  log_prob = function(p, x) {
    mvnormal_log_density(as_double(x) - p$loc, covariance_root(lapply(p, as_double)))
  },
  rsample = function(p, shape) {
    root <- covariance_root(p)
    units <- tch_unsqueeze(draw_beside(tch_randn, root, shape), -2)
    p$loc + tch_squeeze(tch_matmul(units, swap_last(root)), -2)
  }
)
