// A plan from one float64 vector to another, for C code that calls a function many times. It is
// made apart from any tape or graph that is being recorded meanwhile.
#ifndef CT_APART_H
#define CT_APART_H

#include "plan/plan.h"

// Gives a float64 vector. Any tensor that it uses from outside must go through ct_note_constant().
typedef ct_tensor *(*ct_vector_work)(const void *data, ct_tensor *input);

// Records `work` at the `count` numbers in `sample`.
ct_replay_plan *ct_plan_apart(ct_vector_work work, const void *data, const double *sample,
                              int64_t count);

typedef struct {
  const ct_replay_plan *plan;
  ct_plan_workspace *workspace;
  void **outputs;
} ct_plan_runner;

// The runner lasts as long as the current scope, and belongs to the calling thread.
bool ct_start_runner(ct_plan_runner *runner, const ct_replay_plan *plan);
// False, perhaps with no error, if the plan does not hold for `input`.
bool ct_run_vector(const ct_plan_runner *runner, const double *input, double *output);

#endif
