# The family of mixtures. Its parameters are two distributions.

#' @rdname distr
#' @export
distr_mixture_same_family <- function(mixture_distribution, component_distribution,
                                      validate_args = NULL) {
  if (!inherits(mixture_distribution, "distr_categorical")) {
    abort("argument", "`mixture_distribution` must come from `distr_categorical()`.")
  }
  if (!is_distribution(component_distribution)) {
    abort(
      "argument", "`component_distribution` must be a distribution, not ",
      describe_value(component_distribution), "."
    )
  }
  choice <- unclass(mixture_distribution)
  parts <- unclass(component_distribution)
  count <- last_size(choice$parameters[[1]])
  if (length(parts$batch_shape) == 0 || last_dims(parts$batch_shape, 1) != count) {
    abort(
      "shape", "The batch of `component_distribution` has shape ", shape_text(parts$batch_shape),
      ", but must end in the number of categories, ", count, "."
    )
  }
  as_distribution(list(
    family = "mixture_same_family", dtype = promote_dtypes(list(choice$dtype, parts$dtype)),
    validate_args = check_validation(validate_args), event_shape = parts$event_shape,
    batch_shape = broadcast_shape(list(choice$batch_shape, drop_last_dims(parts$batch_shape, 1))),
    parameters = list(
      mixture_distribution = mixture_distribution, component_distribution = component_distribution
    )
  ))
}

# Gives the list that the formulas below get as `p`. It has the categorical `choice` and the
# components, `parts`, both expanded to the mixture's whole batch. `along` is the dimension, counted
# from the end, that runs over the components in a tensor of their events.
mixture_parts <- function(d) {
  choice <- expand_batch(unclass(d$parameters[[1]]), d$batch_shape)
  count <- last_size(choice$parameters[[1]])
  parts <- expand_batch(unclass(d$parameters[[2]]), c(d$batch_shape, count))
  list(choice = choice, parts = parts, along = -1 - length(d$event_shape))
}

# The mean of `x` over the components, weighted by their probabilities.
weigh_components <- function(p, x) {
  weights <- category_probs(aligned_parameters(p$choice))
  tch_sum(tch_mul(x, reshape_tensor(weights, c(shape_of(weights), rep(1, -1 - p$along)))), p$along)
}

distribution_families$mixture_same_family <- define_family(
  mean = function(p) weigh_components(p, compute_statistic(p$parts, "mean")),
  variance = function(p) {
    means <- compute_statistic(p$parts, "mean")
    gaps <- tch_sub(means, tch_unsqueeze(weigh_components(p, means), p$along))
    weigh_components(p, compute_statistic(p$parts, "variance") + gaps^2)
  },
  log_prob = function(p, x) {
    logs <- evaluate_at(p$parts, "log_prob", tch_unsqueeze(x, p$along))
    tch_logsumexp(tch_add(logs, category_logs(aligned_parameters(p$choice))), -1)
  },
  cdf = function(p, x) weigh_components(p, evaluate_at(p$parts, "cdf", tch_unsqueeze(x, p$along))),
  sample = function(p, shape) {
    sample_shape <- drop_last_dims(shape, length(p$choice$batch_shape) - 1 - p$along)
    chosen <- draw_sample(p$choice, sample_shape, "sample")
    index <- reshape_tensor(chosen, c(shape_of(chosen), rep(1, -p$along)))
    draws <- draw_sample(p$parts, sample_shape, "sample")
    tch_squeeze(tch_take_along_dim(draws, index, p$along), p$along)
  }
)
