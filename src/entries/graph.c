// The entries for graphs. R/graph.R says what they are used for.
#include "entries/graph.h"

#include "graph/lower.h"

static void free_graph(SEXP pointer) {
  if (R_ExternalPtrAddr(pointer))
    ct_graph_free(R_ExternalPtrAddr(pointer));
  R_ClearExternalPtr(pointer);
}

SEXP call_free_graph(SEXP pointer) {
  free_graph(pointer);
  return R_NilValue;
}

typedef struct {
  SEXP run, pointer;
  bool has_ended;
} recording;

static SEXP run_recorded(void *data) {
  recording *own = data;
  SEXP call = PROTECT(Rf_lang1(own->run)), result = PROTECT(Rf_eval(call, R_BaseEnv));
  SEXP list = VECTOR_ELT(result, 0);
  ct_tensor **outputs = list == R_NilValue ? NULL : ctr_tensors_in(list, "outputs");
  own->has_ended = true;
  R_SetExternalPtrAddr(own->pointer, ct_end_graph(outputs, Rf_length(list)));
  UNPROTECT(2);
  return result;
}

static void end_recording(void *data) {
  if (!((recording *)data)->has_ended)
    ct_end_graph(NULL, 0);
}

// `run()` gives a list whose first element is a list of tensors, or NULL if no graph is wanted
// after all. Returns that `result`, the `graph` from `inputs` to those tensors or NULL, and the
// number of elements in the `largest` value that depends on the inputs.
SEXP call_record_graph(SEXP inputs, SEXP run, SEXP lists_rules) {
  SEXP all = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"result", "graph", "largest", ""}));
  recording own = {run, PROTECT(R_MakeExternalPtr(NULL, R_NilValue, R_NilValue)), false};
  R_RegisterCFinalizer(own.pointer, free_graph);
  ctr_check(ct_start_graph(ctr_tensors_in(inputs, "inputs"), Rf_length(inputs),
                           Rf_asLogical(lists_rules)));
  SET_VECTOR_ELT(all, 0, R_ExecWithCleanup(run_recorded, &own, end_recording, &own));
  const ct_graph *g = R_ExternalPtrAddr(own.pointer);
  int64_t largest = 1;
  for (int64_t v = 0; g && v < g->values.count; v++) {
    if (g->values.at[v].varies)
      largest = ct_max(largest, ct_shape_numel(&g->values.at[v].shape));
  }
  SET_VECTOR_ELT(all, 1, g ? own.pointer : R_NilValue);
  SET_VECTOR_ELT(all, 2, Rf_ScalarReal((double)largest));
  UNPROTECT(2);
  return all;
}

// Returns whether no graph was being recorded. If `is_suspended` is NULL, nothing changes.
SEXP call_suspend_graphs(SEXP is_suspended) {
  const bool before = !ct_graph_recorder;
  if (is_suspended != R_NilValue)
    ct_suspend_graphs(Rf_asLogical(is_suspended));
  return Rf_ScalarLogical(before);
}

// The outputs of a graph, or NULL if it does not hold for `inputs`. If `keeps_history` is not NULL,
// the inputs are batches.
SEXP call_run_graph(SEXP pointer, SEXP inputs, SEXP keeps_history) {
  const ct_graph *graph = R_ExternalPtrAddr(pointer);
  const R_xlen_t count = (R_xlen_t)graph->outputs.count;
  ct_tensor **given = ctr_tensors_in(inputs, "inputs");
  ct_tensor **outputs = ct_workspace(count + 1, sizeof(ct_tensor *));
  const bool succeeded =
      outputs && (keeps_history == R_NilValue
                      ? ct_run_graph(graph, given, outputs)
                      : ct_run_batched(graph, given, outputs, Rf_asLogical(keeps_history)));
  ctr_resume_jump();
  SEXP list = PROTECT(succeeded ? Rf_allocVector(VECSXP, count) : R_NilValue);
  for (R_xlen_t k = 0; succeeded && k < count; k++)
    SET_VECTOR_ELT(list, k, ctr_wrap(outputs[k]));
  UNPROTECT(1);
  return list;
}

static void release_lowered(SEXP pointer) {
  if (R_ExternalPtrAddr(pointer))
    ct_release_lowered(R_ExternalPtrAddr(pointer));
  R_ClearExternalPtr(pointer);
}

SEXP ctr_lower(SEXP graph) {
  SEXP pointer = PROTECT(R_MakeExternalPtr(NULL, R_NilValue, R_NilValue));
  R_RegisterCFinalizer(pointer, release_lowered);
  R_SetExternalPtrAddr(pointer, ct_lower(R_ExternalPtrAddr(graph)));
  R_ClearExternalPtr(graph);
  UNPROTECT(1);
  return R_ExternalPtrAddr(pointer) ? pointer : R_NilValue;
}
