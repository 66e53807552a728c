data {
  int N;
  array[N] real x;
  vector[N] y;
}
parameters {
  real<lower=0> reach, height, s;
}
model {
  matrix[N, N] K = add_diag(gp_exp_quad_cov(x, height, reach), square(s));
  reach ~ gamma(8, 4);
  [height, s] ~ normal(0, 2);
  y ~ multi_normal_cholesky(zeros_vector(N), cholesky_decompose(K));
}
