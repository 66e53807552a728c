// Plans of the package's own work, which needs no survey: all that can change is an input.
// R/plans.R uses them.
#include "entries/entries.h"
#include "plan/plan.h"

static void free_plan(SEXP pointer) {
  if (R_ExternalPtrAddr(pointer))
    ct_plan_free(R_ExternalPtrAddr(pointer));
  R_ClearExternalPtr(pointer);
}

SEXP ctr_new_plan_pointer(void) {
  SEXP pointer = PROTECT(R_MakeExternalPtr(NULL, R_NilValue, R_NilValue));
  R_RegisterCFinalizer(pointer, free_plan);
  UNPROTECT(1);
  return pointer;
}

static ct_inputs gather_inputs(SEXP list) {
  ct_inputs inputs;
  ctr_check(ct_gather_inputs(ctr_tensors_in(list, "inputs"), Rf_length(list), &inputs));
  return inputs;
}

typedef struct {
  SEXP run, pointer;
  ct_tensor **constants;
  int constant_count;
} recording;

static SEXP run_on_tape(void *data) {
  const recording *own = data;
  for (int i = 0; i < own->constant_count; i++) {
    ctr_check(ct_note_constant(own->constants[i]));
    ct_note_made(own->constants[i]);
  }
  SEXP call = PROTECT(Rf_lang1(own->run)), result = PROTECT(Rf_eval(call, R_BaseEnv));
  if (result != R_NilValue) {
    ct_replay_plan *plan = ct_make_plan(ctr_tensors_in(result, "result"), Rf_length(result));
    if (plan && plan->leaves_graph)
      ct_plan_free(plan);
    else
      R_SetExternalPtrAddr(own->pointer, plan);
  }
  UNPROTECT(2);
  return result;
}

static void end_tape(void *data) {
  (void)data;
  ct_end_recording();
}

// `run()` reads the tensors in `inputs` and `constants`, and gives a list of evaluated tensors or
// NULL. Returns that `result`, and the `plan` if the work can be replayed.
SEXP call_record_plan(SEXP inputs, SEXP constants, SEXP run) {
  if (ct_is_taping)
    CTR_FAIL(CT_ERROR_UNSUPPORTED, "A fit cannot be part of a compiled function.");
  SEXP all = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"result", "plan", ""}));
  recording own = {run, PROTECT(ctr_new_plan_pointer()), ctr_tensors_in(constants, "constants"),
                   Rf_length(constants)};
  const ct_inputs gathered = gather_inputs(inputs);
  ctr_check(ct_start_recording(&gathered));
  SET_VECTOR_ELT(all, 0, R_ExecWithCleanup(run_on_tape, &own, end_tape, NULL));
  SET_VECTOR_ELT(all, 1, R_ExternalPtrAddr(own.pointer) ? own.pointer : R_NilValue);
  UNPROTECT(2);
  return all;
}

static SEXP replay(const ct_replay_plan *plan, const ct_inputs *inputs) {
  ct_tensor **results = ct_workspace(plan->results.count + 1, sizeof(ct_tensor *));
  ctr_check(results != NULL);
  if (!ct_replay(plan, inputs, NULL, results)) {
    ctr_resume_jump();
    return R_NilValue;
  }
  SEXP list = PROTECT(Rf_allocVector(VECSXP, (R_xlen_t)plan->results.count));
  for (int k = 0; k < plan->results.count; k++)
    SET_VECTOR_ELT(list, k, ctr_wrap_alias(results[k]));
  UNPROTECT(1);
  return list;
}

// The results of the first of `plans` that fits the inputs; NULL if one of its checks or launches
// fails; or FALSE if none fits.
SEXP call_replay_plans(SEXP plans, SEXP inputs) {
  const ct_inputs gathered = gather_inputs(inputs);
  for (int i = 0; i < Rf_length(plans); i++) {
    const ct_replay_plan *plan = R_ExternalPtrAddr(VECTOR_ELT(plans, i));
    if (ct_plan_fits(plan, &gathered))
      return replay(plan, &gathered);
  }
  return Rf_ScalarLogical(FALSE);
}
