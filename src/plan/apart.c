#include "plan/apart.h"

#include <stdlib.h>
#include <string.h>

#include "compute/copy.h"

static ct_replay_plan *record_and_plan(ct_vector_work work, const void *data, ct_tensor *input) {
  ct_inputs inputs;
  if (!ct_gather_inputs(&input, 1, &inputs) || !ct_start_recording(&inputs))
    return NULL;
  ct_tensor *result = ct_clone(work(data, input), CT_FLOAT64, ct_row_major());
  ct_replay_plan *plan = result ? ct_make_plan(&result, 1) : NULL;
  const bool lacks_memory = ct_recording_obstacle() == CT_TOO_LONG;
  ct_end_recording();
  if (plan && plan->runs_on_any_thread)
    return plan;
  if (plan)
    ct_plan_free(plan);
  if (result && lacks_memory)
    return CT_FAIL_NULL(CT_ERROR_MEMORY, "There is no room to record a solver's function.");
  return result ? CT_FAIL_NULL(CT_ERROR_UNSUPPORTED, "Its function cannot be compiled.") : NULL;
}

ct_replay_plan *ct_plan_apart(ct_vector_work work, const void *data, const double *sample,
                              int64_t count) {
  ct_recording *const recording = ct_the_recording;
  ct_recorder *const recorder = ct_active_recorder;
  const ct_graph_hooks *const graph_recorder = ct_graph_recorder;
  const int unrecorded = ct_unrecorded;
  ct_the_recording = NULL;
  ct_active_recorder = NULL;
  ct_graph_recorder = NULL;
  ct_unrecorded = 0;
  ct_running++;
  const ct_scope scope = ct_scope_open();
  ct_tensor *input = ct_empty(&ct_cpu, CT_FLOAT64, &(ct_shape){1, {count}}, ct_row_major());
  if (input)
    memcpy(ct_data(input), sample, (size_t)count * sizeof *sample);
  ct_replay_plan *plan = input ? record_and_plan(work, data, input) : NULL;
  ct_scope_close(scope);
  ct_running--;
  ct_unrecorded = unrecorded;
  ct_graph_recorder = graph_recorder;
  ct_active_recorder = recorder;
  ct_the_recording = recording;
  ct_is_taping = recording != NULL;
  return plan;
}

bool ct_start_runner(ct_plan_runner *runner, const ct_replay_plan *plan) {
  ct_plan_workspace *workspace = ct_scope_own(ct_new_plan_workspace(plan), free);
  void **outputs = ct_workspace(plan->outputs.count + 1, sizeof *outputs);
  if (!workspace || !outputs || !ct_borrow_arenas(plan, workspace))
    return false;
  for (int64_t i = 0; i < plan->outputs.count; i++) {
    if (!(outputs[i] = ct_workspace(plan->tape.slots.at[plan->outputs.at[i]].bytes + 1, 1)))
      return false;
  }
  *runner = (ct_plan_runner){plan, workspace, outputs};
  return true;
}

bool ct_run_vector(const ct_plan_runner *runner, const double *input, double *output) {
  const ct_replay_plan *plan = runner->plan;
  if (!ct_run_plan(plan, runner->workspace, (void *[]){(double *)input}, runner->outputs))
    return false;
  const ct_operand *result = &plan->outcomes.at[plan->results.at[0]].values;
  const double *values = (const double *)runner->workspace->slot_data[result->slot];
  const int64_t count = *ct_sizes_of(&plan->tape, result);
  const int64_t stride = *ct_strides_of(&plan->tape, result);
  for (int64_t i = 0; i < count; i++)
    output[i] = values[result->offset + i * stride];
  return true;
}
