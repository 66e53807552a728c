// The twins, for TMB, of the first three functions in bench/models.R.
#include <TMB.hpp>

template <class Type> Type objective_function<Type>::operator()() {
  DATA_STRING(model);
  DATA_VECTOR(y);
  PARAMETER_VECTOR(p);
  if (model == "eight_schools") {
    DATA_VECTOR(sigma);
    Type tau = exp(p(1));
    vector<Type> eta = p.tail(8), z = (y - p(0) - tau * eta) / sigma;
    return 0.5 * ((z * z).sum() + (eta * eta).sum() + p(0) * p(0) / 25) + log(1 + tau * tau / 25) -
           p(1);
  }
  if (model == "negative_binomial") {
    DATA_MATRIX(x);
    vector<Type> b = p.head(x.cols()), eta = x * b;
    Type log_size = p(x.cols()), size = exp(log_size), shared = lgamma(size), sum = 0;
    for (int i = 0; i < y.size(); i++) {
      Type total = log(size + exp(eta(i)));
      sum += lgamma(y(i) + size) - shared - lgamma(y(i) + 1) + size * (log_size - total) +
             y(i) * (eta(i) - total);
    }
    return -sum;
  }
  Type noise = exp(p(0)), drift = exp(p(1)), level = 0, variance = 10, total = 0;
  for (int t = 0; t < y.size(); t++) {
    Type error = y(t) - level, spread = variance + noise, gain = variance / spread;
    total += 0.5 * (log(spread) + error * error / spread);
    level += gain * error;
    variance = variance * (1 - gain) + drift;
  }
  return total;
}
