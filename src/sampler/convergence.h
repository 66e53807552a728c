// R-hat, effective sizes and Monte Carlo errors of draws, as defined by Vehtari, Gelman, Simpson,
// Carpenter and Buerkner (2021). A figure that the draws do not define is NaN.
#ifndef CT_CONVERGENCE_H
#define CT_CONVERGENCE_H

#include <stdbool.h>
#include <stdint.h>

// The figures of a variable. CT_SHIFT is the mean normal score of the marked draws.
enum { CT_RHAT, CT_ESS_BULK, CT_ESS_TAIL, CT_SHIFT, CT_CHECK_FIGURES };
// A summary has these figures after those, and then its quantiles.
enum { CT_MEAN = CT_CHECK_FIGURES, CT_SD, CT_MCSE_MEAN, CT_MCSE_SD, CT_SUMMARY_FIGURES };

typedef struct {
  const double *draws; // length x chains x variables
  int64_t length, chains;
  const int *variables; // those to describe, counted from 1
  int64_t variable_count;
  const double *scores; // the normal scores of the ranks 1, 1.5, 2 and so on among the split draws
  const double *marks;  // length x chains of 0 and 1, or NULL
  const double *probabilities; // those of a summary's quantiles, or NULL for only the checks
  int64_t figure_count;
  double *figures; // figure_count x variable_count
} ct_description;

bool ct_describe_draws(const ct_description *description);

#endif
