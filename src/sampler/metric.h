// The metric, as a map A from *whitened* coordinates to positions. In those the posterior is about
// a standard normal, and so is the momentum. A = diag(scales) (I + sum of stretch_k u_k u_k'),
// where the directions u_k are orthonormal.
#ifndef CT_METRIC_H
#define CT_METRIC_H

#include "sampler/vectors.h"

typedef struct {
  int64_t size, rank;
  double *scales;
  double *directions; // NULL, or owned memory in which each is followed by its stretch
} ct_metric;

static inline double *ct_direction_of(const ct_metric *metric, int64_t k) {
  return metric->directions + k * (metric->size + 1);
}

// velocity = A momentum
void ct_find_velocity(const ct_metric *metric, const double *momentum, double *velocity);
// force = -A' gradient. An element of the gradient that is not finite counts as 0: any force that
// depends on the position alone leaves the draws right.
void ct_find_force(const ct_metric *metric, const double *gradient, double *force);

static inline double ct_finite_or_zero(double x) {
  return x - x == 0 ? x : 0;
}

#endif
