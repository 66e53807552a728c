// A Markov chain of the No-U-Turn Sampler, in its multinomial form (Betancourt, 2017).
//
// A chain calls no model. It names the position at which it needs the potential, which is minus the
// log density, and its caller answers. So a chain can pause between any two leapfrog steps, and go
// on on any thread. Its draws depend on its key and on the answers alone.
//
//   sampler/trajectory.c   one transition: the leapfrog steps, their tree, and the choice of a draw
//   sampler/metric.c       the linear map under which the posterior is about a standard normal
//   sampler/warmup.c       when the metric is estimated, and its diagonal
//   sampler/low_rank.c     the directions of the metric
//   sampler/step_size.c    the adaptation of the step size
//   sampler/turns.c        several chains on the engine's threads
#ifndef CT_CHAIN_H
#define CT_CHAIN_H

#include "core/status.h"

typedef struct {
  int64_t size;        // of a position
  int64_t value_count; // see ct_evaluation
  int64_t warmup, draws;
  double target_acceptance;
  int most_depth;
} ct_chain_settings;

// The model at one position. A potential of NaN rejects the step. The chain does not compute with
// `values` and `log_jacobian`. It only stores those of each position that becomes a draw.
typedef struct {
  double potential, log_jacobian;
  const double *gradient, *values;
} ct_evaluation;

typedef enum {
  CT_DRAW_LOG_DENSITY,
  CT_DRAW_LOG_JACOBIAN,
  CT_DRAW_ENERGY,
  CT_DRAW_ACCEPTANCE,
  CT_DRAW_DEPTH,
  CT_DRAW_STEPS,
  CT_DRAW_DIVERGENT,
  CT_DRAW_REJECTED,
  CT_DRAW_DIAGNOSTICS
} ct_draw_diagnostic;

// Value or diagnostic `k` of draw `i` goes to element `i + k * stride`.
typedef struct {
  double *values, *diagnostics;
  int64_t stride;
} ct_chain_output;

typedef struct {
  int64_t iterations; // the complete ones, including those of the warm-up
  int64_t warmup_steps, warmup_rejections;
  double step_size;
} ct_chain_progress;

typedef struct ct_chain ct_chain;

// The potential must be finite at `start`.
ct_chain *ct_new_chain(const ct_chain_settings *settings, uint64_t key, const double *start,
                       ct_chain_output output);
void ct_free_chain(ct_chain *chain);

ct_chain_progress ct_progress_of(const ct_chain *chain);
bool ct_chain_is_done(const ct_chain *chain);

// Where the chain needs the model next.
const double *ct_chain_position(const ct_chain *chain);
// An evaluation needs its gradient and values only if its potential is finite and below this.
double ct_chain_ceiling(const ct_chain *chain);
// About how far each coordinate can move before the potential changes much.
const double *ct_chain_scales(const ct_chain *chain);

// False if memory has run out, and then the chain must not be advanced again.
bool ct_advance_chain(ct_chain *chain, const ct_evaluation *evaluation);

#endif
