data {
  int N;
  vector[N] x, y;
}
transformed data {
  matrix[N, 1] X = to_matrix(x);
}
parameters {
  vector[2] b;
  real<lower=0> s;
}
model {
  s ~ cauchy(0, 2.5);
  y ~ normal_id_glm(X, b[1], b[2:2], s);
}
