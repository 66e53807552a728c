// The entries for linear algebra. R/linalg.R has turned the arguments into tensors.
#include "bridge.h"

SEXP call_solve(SEXP a, SEXP b, SEXP tolerance) {
  return ctr_wrap(ag_solve(ctr_unwrap(a, "A"), ctr_unwrap(b, "B"), ctr_number(tolerance, "tol")));
}

SEXP call_solve_triangular(SEXP a, SEXP b, SEXP upper, SEXP unit) {
  return ctr_wrap(ag_solve_triangular(ctr_unwrap(a, "A"), ctr_unwrap(b, "B"),
                                      ctr_flag(upper, "upper"), ctr_flag(unit, "unitriangular")));
}

SEXP call_cholesky(SEXP a, SEXP upper) {
  return ctr_wrap(ag_cholesky(ctr_tensor(a, "input"), ctr_flag(upper, "upper")));
}

SEXP call_determinant(SEXP a) {
  ct_tensor *results[3];
  ctr_check(ag_determinant(ctr_tensor(a, "input"), results));
  return ctr_wrap_list((const char *[]){"det", "sign", "logabsdet", ""}, results);
}

SEXP call_qr(SEXP a, SEXP complete) {
  ct_tensor *results[2];
  ctr_check(ag_qr(ctr_tensor(a, "A"), ctr_flag(complete, "complete"), results));
  return ctr_wrap_list((const char *[]){"Q", "R", ""}, results);
}

SEXP call_svd(SEXP a, SEXP full) {
  ct_tensor *results[3];
  ctr_check(ag_svd(ctr_tensor(a, "A"), ctr_flag(full, "full_matrices"), results));
  return ctr_wrap_list((const char *[]){"U", "S", "Vh", ""}, results);
}

SEXP call_eigh(SEXP a, SEXP upper) {
  ct_tensor *results[2];
  ctr_check(ag_eigh(ctr_tensor(a, "A"), ctr_flag(upper, "upper"), results));
  return ctr_wrap_list((const char *[]){"eigenvalues", "eigenvectors", ""}, results);
}

SEXP call_pinv(SEXP a, SEXP absolute, SEXP relative) {
  ct_tensor *results[3];
  ctr_check(ag_pinv(ctr_tensor(a, "A"), ctr_number(absolute, "atol"), ctr_number(relative, "rtol"),
                    results));
  return ctr_wrap_list((const char *[]){"inverse", "singular_values", "rank", ""}, results);
}

SEXP call_distances(SEXP a, SEXP b) {
  return ctr_wrap(ag_distances(ctr_unwrap(a, "x1"), ctr_unwrap(b, "x2")));
}
