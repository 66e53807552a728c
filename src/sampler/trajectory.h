// One transition. The trajectory doubles, forwards or backwards at random, until it turns back on
// itself. One of its points becomes the draw, with a chance that follows exp(-energy).
#ifndef CT_TRAJECTORY_H
#define CT_TRAJECTORY_H

#include "sampler/chain.h"
#include "sampler/integrator.h"
#include "sampler/stream.h"

enum { CT_DEEPEST_TREE = 30 };

typedef struct {
  double potential, log_jacobian, energy;
  double *position, *gradient, *values;
} ct_candidate;

// A *span* stands for consecutive steps. It has the momenta of the first and the last step that
// were taken, and the sum of the momenta of all.
typedef struct {
  double *first, *last, *sum;
} ct_span;

typedef struct {
  const ct_chain_settings *settings;
  const ct_metric *metric;
  ct_random_stream stream;
  double *memory;

  ct_particle ends[2]; // backward and forward
  int side;            // the end that moves
  bool has_escaped;    // whether that end's position is not finite
  double step_size, first_energy;
  // The first span is the tree so far. The others are the complete parts of the subtree that is to
  // double it, each of them shorter than the one before.
  ct_span spans[CT_DEEPEST_TREE + 1];
  int span_count, depth, most_depth;
  // `draw` is the point that has been chosen so far from the tree, and `proposal` the one from the
  // subtree. `weight` and `subtree_weight` are the total weights of their points.
  ct_candidate draw, proposal;
  double weight, subtree_weight;
  int64_t steps, subtree_steps;
  double total_acceptance, largest_error; // the error is that of the energy
  bool is_divergent, is_rejected;
} ct_trajectory;

// `settings`, `metric` and `stream` must be set. The caller later frees `memory` with free().
bool ct_allocate_trajectory(ct_trajectory *t);

static inline double *ct_trajectory_position(const ct_trajectory *t) {
  return t->ends[t->side].position;
}

// Makes the current position the draw. This is for the start of a chain.
void ct_place_draw(ct_trajectory *t, const ct_evaluation *evaluation);
// Sets out from the draw, and moves to the first position.
void ct_start_trajectory(ct_trajectory *t, double step_size, int most_depth);
// The step to the current position is a divergence if its energy is at least this.
double ct_highest_energy(const ct_trajectory *t);
// Takes the model's evaluation at the current position. Returns true if the trajectory goes on, and
// false if it has its new draw.
bool ct_extend_trajectory(ct_trajectory *t, const ct_evaluation *evaluation);

#endif
