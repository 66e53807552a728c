data {
  int N;
  vector[N] y;
}
transformed data {
  matrix[N - 5, 5] lagged;
  for (k in 1:5) lagged[, k] = y[(6 - k):(N - k)];
  vector[N - 5] later = y[6:N];
}
parameters {
  real a;
  vector[5] b;
  real<lower=0> s;
}
model {
  a ~ normal(0, 10);
  b ~ normal(0, 10);
  s ~ cauchy(0, 2.5);
  later ~ normal_id_glm(lagged, a, b, s);
}
