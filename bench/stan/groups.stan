data {
  int N, J;
  array[N] int group;
  vector[N] x, y;
}
transformed data {
  matrix[N, 1] X = to_matrix(x);
}
parameters {
  vector[J] z;
  real a, b;
  real<lower=0> tau, s;
}
model {
  vector[J] levels = a + tau * z;
  z ~ std_normal();
  [a, b] ~ normal(0, 10);
  [tau, s] ~ std_normal();
  y ~ normal_id_glm(X, levels[group], [b]', s);
}
