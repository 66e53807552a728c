described(
  distr_normal,
  list(v, p), cube, "log_prob cdf entropy mean variance stddev"
) ~ "described(lambda d, a, b: d.Normal(a, b), [v, p], cube, 'log_prob cdf entropy mean variance stddev')" # nolint
described(
  distr_normal,
  list(x, p), p, "icdf"
) ~ "described(lambda d, a, b: d.Normal(a, b), [x, p], p, 'icdf')" # nolint
described(
  distr_gamma,
  list(p, abs(v)), abs(cube), "log_prob entropy mean variance"
) ~ "described(lambda d, a, b: d.Gamma(a, b), [p, abs(v)], abs(cube), 'log_prob entropy mean variance')" # nolint
described(
  distr_chi2,
  list(p), abs(v), "log_prob entropy mean variance concentration"
) ~ "described(lambda d, a: d.Chi2(a), [p], abs(v), 'log_prob entropy mean variance concentration')" # nolint
described(
  distr_poisson,
  list(p), k, "log_prob mean stddev"
) ~ "described(lambda d, a: d.Poisson(a), [p], k, 'log_prob mean stddev')" # nolint
described(
  distr_bernoulli,
  list(p), b, "log_prob entropy variance logits"
) ~ "described(lambda d, a: d.Bernoulli(a), [p], b, 'log_prob entropy variance logits')" # nolint
described(
  function(a) distr_bernoulli(logits = a),
  list(v), b, "log_prob entropy mean variance"
) ~ "described(lambda d, a: d.Bernoulli(logits=a), [v], b, 'log_prob entropy mean variance')" # nolint
described(
  distr_categorical,
  list(p), t(k), "log_prob entropy probs logits"
) ~ "described(lambda d, a: d.Categorical(a), [p], k.T - 1, 'log_prob entropy probs logits')" # nolint
described(
  function(a) distr_categorical(logits = a),
  list(v), k, "log_prob entropy probs logits"
) ~ "described(lambda d, a: d.Categorical(logits=a), [v], k - 1, 'log_prob entropy probs logits')" # nolint
described(
  distr_multivariate_normal,
  list(x, spd), cube, "log_prob entropy variance scale_tril precision_matrix"
) ~ "described(lambda d, a, b: d.MultivariateNormal(a, b), [x, spd], cube, 'log_prob entropy variance scale_tril precision_matrix')" # nolint
described(
  function(a, b) distr_multivariate_normal(a, NULL, b),
  list(v, spds), t(sides), "log_prob entropy variance covariance_matrix"
) ~ "described(lambda d, a, b: d.MultivariateNormal(a, None, (b + b.mT) / 2), [v, spds], sides.T, 'log_prob entropy variance covariance_matrix')" # nolint
described(
  function(a, b) distr_multivariate_normal(a, scale_tril = tch_tril(b)),
  list(v, spd), x, "log_prob entropy mean variance"
) ~ "described(lambda d, a, b: d.MultivariateNormal(a, scale_tril=b.tril()), [v, spd], x, 'log_prob entropy mean variance')" # nolint
described(
  function(a, b, s) distr_mixture_same_family(distr_categorical(a), distr_normal(b, s)),
  list(p, x, abs(v)), t(y), "log_prob cdf mean variance"
) ~ "described(lambda d, a, b, s: d.MixtureSameFamily(d.Categorical(a), d.Normal(b, s)), [p, x, abs(v)], y.T, 'log_prob cdf mean variance')" # nolint
described(
  function(a, b, s) {
    distr_mixture_same_family(distr_categorical(a), distr_multivariate_normal(b, s))
  },
  list(abs(w), x, spd), y, "log_prob mean variance"
) ~ "described(lambda d, a, b, s: d.MixtureSameFamily(d.Categorical(a), d.MultivariateNormal(b, s)), [abs(w), x, spd], y, 'log_prob mean variance')" # nolint
