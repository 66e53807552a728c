#include "sampler/metric.h"

// The directions are orthogonal, so they can be stretched one after another, in place.
static void stretch(const ct_metric *metric, double *x) {
  const int64_t n = metric->size;
  for (int64_t k = 0; k < metric->rank; k++) {
    const double *direction = ct_direction_of(metric, k);
    ct_add_multiple(x, direction[n] * ct_dot_vectors(direction, x, n), direction, n);
  }
}

void ct_find_velocity(const ct_metric *metric, const double *momentum, double *velocity) {
  ct_copy_vector(velocity, momentum, metric->size);
  stretch(metric, velocity);
  for (int64_t i = 0; i < metric->size; i++)
    velocity[i] *= metric->scales[i];
}

void ct_find_force(const ct_metric *metric, const double *gradient, double *force) {
  for (int64_t i = 0; i < metric->size; i++)
    force[i] = -metric->scales[i] * ct_finite_or_zero(gradient[i]);
  stretch(metric, force);
}
