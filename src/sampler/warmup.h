// The warm-up. The metric is estimated again and again, from windows of draws that grow longer, and
// the step size is found for each. The last iterations adapt the step size alone.
//
// The estimate uses the gradients of the draws too. It minimises the Fisher divergence of the
// whitened posterior from a standard normal (Seyboldt, Carlson and Carpenter, 2026). For a normal
// posterior a few draws then give the exact metric, and they need not even come from the posterior.
#ifndef CT_WARMUP_H
#define CT_WARMUP_H

#include "sampler/step_size.h"
#include "sampler/trajectory.h"

// A *record* is the position of a draw, followed by its gradient.
typedef struct {
  int64_t count, steps;    // its draws, and their leapfrog steps if all were whole trajectories
  double *means, *squares; // of all its records; the squares are those of deviations
  double *records;         // the latest `capacity` of them, in a ring
  int64_t capacity;
} ct_draw_window;

typedef struct {
  const ct_chain_settings *settings;
  ct_metric *metric;
  ct_step_search search;
  ct_draw_window window; // its `means` own its memory, which free() releases
  int64_t window_end;    // the iteration after which the next metric comes
  int64_t large_errors;  // see choose_target()
  int period;            // one iteration in so many is a whole trajectory; see choose_period()
} ct_warmup;

// `settings` and `metric` must be set.
bool ct_allocate_warmup(ct_warmup *w);
// Chooses the first metric and step size.
void ct_start_warmup(ct_warmup *w, const double *gradient);
// Learns from iteration number `done`, counted from 1. False if memory runs out.
bool ct_adapt(ct_warmup *w, int64_t done, const ct_trajectory *t);
// These two choose the step size and the deepest tree for the iteration after number `done`.
double ct_choose_step_size(const ct_warmup *w, int64_t done);
int ct_choose_depth(const ct_warmup *w, int64_t done);

// sampler/low_rank.c. Gives the metric directions that suit its scales. `linearity` gets the lowest
// correlation of gradient and position along any direction, which is 1 for a normal posterior. It
// gets 0 if the records are too few to tell. Returns false if memory runs out.
bool ct_estimate_directions(ct_metric *metric, const ct_draw_window *window, double *linearity);

#endif
