// The entry for R/sample-checks.R, which has checked the arguments.
#include "sampler/convergence.h"

#include "entries/entries.h"

// Returns a matrix with a column of figures for each of `variables`. `marks` and `probabilities`
// may be NULL.
SEXP call_describe_draws(SEXP draws, SEXP variables, SEXP scores, SEXP marks, SEXP probabilities) {
  const bool is_summary = !Rf_isNull(probabilities);
  const int count = is_summary ? CT_SUMMARY_FIGURES + Rf_length(probabilities) : CT_CHECK_FIGURES;
  SEXP figures = PROTECT(Rf_allocMatrix(REALSXP, count, Rf_length(variables)));
  const ct_description description = {
      .draws = REAL_RO(draws),
      .length = Rf_nrows(draws),
      .chains = Rf_ncols(draws),
      .variables = INTEGER_RO(variables),
      .variable_count = Rf_length(variables),
      .scores = REAL_RO(scores),
      .marks = Rf_isNull(marks) ? NULL : REAL_RO(marks),
      .probabilities = is_summary ? REAL_RO(probabilities) : NULL,
      .figure_count = count,
      .figures = REAL(figures),
  };
  ctr_check(ct_describe_draws(&description));
  UNPROTECT(1);
  return figures;
}
