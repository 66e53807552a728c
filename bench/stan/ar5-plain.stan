data {
  int N;
  vector[N] y;
}
parameters {
  real a;
  vector[5] b;
  real<lower=0> s;
}
model {
  vector[5] backwards = reverse(b);
  vector[N - 5] mu;
  for (t in 6:N) mu[t - 5] = a + dot_product(backwards, y[(t - 5):(t - 1)]);
  a ~ normal(0, 10);
  b ~ normal(0, 10);
  s ~ cauchy(0, 2.5);
  y[6:N] ~ normal(mu, s);
}
