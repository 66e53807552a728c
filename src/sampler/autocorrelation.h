// The variances and the effective size of some chains of one variable.
#ifndef CT_AUTOCORRELATION_H
#define CT_AUTOCORRELATION_H

#include <stdint.h>

// `values` has one chain after another.
typedef struct {
  double *values;
  int64_t length, count;
} ct_series;

// `within` is the mean square about each chain's own mean, and `between` the variance of those
// means.
typedef struct {
  double within, between;
} ct_variances;

// Subtracts its mean from each chain.
ct_variances ct_centre_series(ct_series series);

// Returns how many doubles of `work` ct_effective_size() needs for chains of that length.
int64_t ct_autocorrelation_work(int64_t length);
// The chains must be centred. The result is NaN if they are constant, or shorter than 3.
double ct_effective_size(ct_series series, ct_variances variances, double *work);

#endif
