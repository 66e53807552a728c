data {
  int N;
  vector[N] x, y;
}
parameters {
  vector[2] b;
  real<lower=0> s;
}
model {
  s ~ cauchy(0, 2.5);
  y ~ normal(b[1] + b[2] * x, s);
}
