data {
  int N, K;
  matrix[N, K] X;
  array[N] int y;
}
parameters {
  vector[K] b;
}
model {
  b ~ normal(0, 2.5);
  y ~ bernoulli_logit_glm(X, 0, b);
}
