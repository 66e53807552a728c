data {
  int N;
  row_vector[N] y;
}
parameters {
  vector<lower=0, upper=1>[2] to_first;
  vector<lower=0>[2] steps;
}
model {
  vector[2] mu = cumulative_sum(steps);
  matrix[2, N] emissions = -0.5 * append_row(square(y - mu[1]), square(y - mu[2]));
  mu ~ normal([3, 10]', 1);
  target += hmm_marginal(emissions, append_col(to_first, 1 - to_first), [0.5, 0.5]');
}
