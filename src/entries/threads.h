// Functions for the entries that run plans on several threads.
#ifndef CTR_THREADS_H
#define CTR_THREADS_H

#include "entries/entries.h"
#include "plan/plan.h"

// Binds a plan with its `survey` to `arguments`, or returns false if it does not fit them. `first`
// is NULL, or a tensor that stands in for the first of them.
bool ctr_bind_arguments(const ct_replay_plan *plan, SEXP survey, SEXP arguments, ct_tensor *first,
                        ct_binding *binding);
// Makes a workspace for `plan`, with its arenas. It belongs to the current scope.
ct_plan_workspace *ctr_new_workspace(const ct_replay_plan *plan);

#endif
