data {
  int N;
  vector[N] y;
}
parameters {
  real<lower=0, upper=1> share;
  ordered[2] mu;
  vector<lower=0>[2] s;
}
model {
  share ~ beta(5, 5);
  mu ~ normal(0, 2);
  s ~ normal(0, 2);
  for (n in 1:N) {
    target += log_mix(share, normal_lupdf(y[n] | mu[1], s[1]), normal_lupdf(y[n] | mu[2], s[2]));
  }
}
