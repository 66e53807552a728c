#include "sampler/chain.h"

#include <stdlib.h>

#include "core/thread.h"
#include "sampler/warmup.h"

struct ct_chain {
  ct_chain_settings settings;
  ct_chain_output output;
  ct_chain_progress progress;
  ct_metric metric;
  ct_trajectory trajectory;
  ct_warmup warmup;
  bool has_started;
  char padding[CT_APART];
};

ct_chain *ct_new_chain(const ct_chain_settings *settings, uint64_t key, const double *start,
                       ct_chain_output output) {
  ct_chain *chain = ct_object_alloc(sizeof *chain);
  if (!chain)
    return NULL;
  *chain = (ct_chain){*settings, output, .metric = {.size = settings->size},
                      .trajectory = {&chain->settings, &chain->metric, .stream = {.key = key}},
                      .warmup = {.settings = &chain->settings, .metric = &chain->metric}};
  if (!(chain->metric.scales = ct_new_vector(settings->size)) ||
      !ct_allocate_trajectory(&chain->trajectory) || !ct_allocate_warmup(&chain->warmup)) {
    ct_free_chain(chain);
    return NULL;
  }
  ct_copy_vector(ct_trajectory_position(&chain->trajectory), start, settings->size);
  for (int64_t i = 0; i < settings->size; i++)
    chain->metric.scales[i] = 1e-3 * fmax(fabs(start[i]), 1);
  return chain;
}

void ct_free_chain(ct_chain *chain) {
  free(chain->metric.scales);
  free(chain->metric.directions);
  free(chain->trajectory.memory);
  free(chain->warmup.window.means);
  free(chain);
}

ct_chain_progress ct_progress_of(const ct_chain *chain) {
  return chain->progress;
}

bool ct_chain_is_done(const ct_chain *chain) {
  return chain->progress.iterations == chain->settings.warmup + chain->settings.draws;
}

const double *ct_chain_position(const ct_chain *chain) {
  return ct_trajectory_position(&chain->trajectory);
}

double ct_chain_ceiling(const ct_chain *chain) {
  return chain->has_started ? ct_highest_energy(&chain->trajectory) : INFINITY;
}

const double *ct_chain_scales(const ct_chain *chain) {
  return chain->metric.scales;
}

static void store_draw(const ct_chain *chain, int64_t number) {
  const ct_trajectory *t = &chain->trajectory;
  const ct_chain_output *output = &chain->output;
  const double diagnostics[CT_DRAW_DIAGNOSTICS] = {[CT_DRAW_LOG_DENSITY] = -t->draw.potential,
                                                   [CT_DRAW_LOG_JACOBIAN] = t->draw.log_jacobian,
                                                   [CT_DRAW_ENERGY] = t->draw.energy,
                                                   [CT_DRAW_ACCEPTANCE] =
                                                       t->total_acceptance / (double)t->steps,
                                                   [CT_DRAW_DEPTH] = t->depth,
                                                   [CT_DRAW_STEPS] = (double)t->steps,
                                                   [CT_DRAW_DIVERGENT] = t->is_divergent,
                                                   [CT_DRAW_REJECTED] = t->is_rejected};
  for (int64_t k = 0; k < chain->settings.value_count; k++)
    output->values[number + k * output->stride] = t->draw.values[k];
  for (int64_t k = 0; k < CT_DRAW_DIAGNOSTICS; k++)
    output->diagnostics[number + k * output->stride] = diagnostics[k];
}

static bool end_iteration(ct_chain *chain) {
  const int64_t done = ++chain->progress.iterations;
  if (done > chain->settings.warmup) {
    store_draw(chain, done - chain->settings.warmup - 1);
    return true;
  }
  chain->progress.warmup_steps += chain->trajectory.steps;
  chain->progress.warmup_rejections += chain->trajectory.is_rejected;
  return ct_adapt(&chain->warmup, done, &chain->trajectory);
}

bool ct_advance_chain(ct_chain *chain, const ct_evaluation *evaluation) {
  ct_trajectory *t = &chain->trajectory;
  if (!chain->has_started) {
    ct_place_draw(t, evaluation);
    ct_start_warmup(&chain->warmup, t->draw.gradient);
    chain->has_started = true;
  } else if (ct_extend_trajectory(t, evaluation)) {
    return true;
  } else if (!end_iteration(chain)) {
    return false;
  }
  const int64_t done = chain->progress.iterations;
  chain->progress.step_size = ct_choose_step_size(&chain->warmup, done);
  ct_start_trajectory(t, chain->progress.step_size, ct_choose_depth(&chain->warmup, done));
  return true;
}
