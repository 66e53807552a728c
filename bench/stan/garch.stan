data {
  int N;
  vector[N] y;
}
parameters {
  real mu;
  real<lower=0> base;
  real<lower=0, upper=1> shock, memory;
}
model {
  vector[N] pushes = base + shock * square(y - mu);
  vector[N] variance;
  variance[1] = 1;
  for (t in 2:N) variance[t] = pushes[t - 1] + memory * variance[t - 1];
  mu ~ std_normal();
  base ~ std_normal();
  y ~ normal(mu, sqrt(variance));
}
