// The leapfrog integrator, in two halves, between which the model is evaluated. A negative `step`
// goes back in time.
#ifndef CT_INTEGRATOR_H
#define CT_INTEGRATOR_H

#include <math.h>

#include "sampler/metric.h"

// The momentum and the force are in whitened coordinates.
typedef struct {
  double *position, *momentum, *force;
} ct_particle;

static inline double ct_kinetic_energy(const ct_particle *particle, int64_t n) {
  return ct_dot_vectors(particle->momentum, particle->momentum, n) / 2;
}

// False if the new position is too far out to compute with.
static inline bool ct_start_step(const ct_metric *metric, ct_particle *particle, double step) {
  const int64_t n = metric->size;
  ct_add_multiple(particle->momentum, step / 2, particle->force, n);
  // The old force is of no further use, so its memory holds the velocity.
  ct_find_velocity(metric, particle->momentum, particle->force);
  ct_add_multiple(particle->position, step, particle->force, n);
  return isfinite(ct_dot_vectors(particle->position, particle->position, n));
}

static inline void ct_finish_step(const ct_metric *metric, ct_particle *particle, double step,
                                  const double *gradient) {
  ct_find_force(metric, gradient, particle->force);
  ct_add_multiple(particle->momentum, step / 2, particle->force, metric->size);
}

#endif
