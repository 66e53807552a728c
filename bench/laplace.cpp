// The twins, for TMB, of the last three models in bench/laplace.R.
#include <TMB.hpp>

template <class Type> Type objective_function<Type>::operator()() {
  DATA_STRING(model);
  Type total = 0;
  if (model == "volatility") {
    DATA_MATRIX(y);
    PARAMETER_VECTOR(phi);
    PARAMETER_VECTOR(log_sigma);
    PARAMETER_VECTOR(mu);
    PARAMETER_VECTOR(below);
    PARAMETER_MATRIX(h);
    vector<Type> sigma = exp(log_sigma);
    density::UNSTRUCTURED_CORR_t<Type> shocks(below);
    for (int t = 0; t < y.rows(); t++) {
      vector<Type> z(y.cols());
      for (int j = 0; j < y.cols(); j++) {
        total -= t == 0 ? dnorm(h(t, j), Type(0), sigma(j) / sqrt(1 - phi(j) * phi(j)), true)
                        : dnorm(h(t, j), phi(j) * h(t - 1, j), sigma(j), true);
        Type log_sd = (mu(j) + h(t, j)) / 2;
        z(j) = y(t, j) / exp(log_sd);
        total += log_sd;
      }
      total += shocks(z);
    }
    return total;
  }
  if (model == "field") {
    DATA_VECTOR(time);
    DATA_VECTOR(died);
    DATA_MATRIX(design);
    DATA_IVECTOR(node);
    DATA_SPARSE_MATRIX(m0);
    DATA_SPARSE_MATRIX(m1);
    DATA_SPARSE_MATRIX(m2);
    PARAMETER_VECTOR(beta);
    PARAMETER(log_tau);
    PARAMETER(log_kappa);
    PARAMETER(log_shape);
    PARAMETER_VECTOR(x);
    Type k2 = exp(2 * log_kappa), shape = exp(log_shape), scale = exp(-log_tau);
    Eigen::SparseMatrix<Type> precision = k2 * k2 * m0 + Type(2) * k2 * m1 + m2;
    total = density::GMRF(precision)(x);
    vector<Type> fixed = design * beta;
    for (int i = 0; i < time.size(); i++) {
      Type eta = fixed(i) + scale * x(node(i) - 1), log_time = log(time(i));
      total -= died(i) * (eta + log_shape + (shape - 1) * log_time) - exp(eta + shape * log_time);
    }
    return total;
  }
  DATA_VECTOR(y);
  PARAMETER(mu);
  PARAMETER(z);
  PARAMETER(log_sd);
  PARAMETER_VECTOR(u);
  Type phi = tanh(z), sd = exp(log_sd);
  total = -dnorm(u(0), Type(0), sd / sqrt(1 - phi * phi), true);
  for (int t = 1; t < u.size(); t++)
    total -= dnorm(u(t), phi * u(t - 1), sd, true);
  for (int t = 0; t < u.size(); t++)
    total -= dpois(y(t), exp(mu + u(t)), true);
  return total;
}
