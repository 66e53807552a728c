// The entries for graphs. R/transform.R decides what to do where there is none.
#include "graph/graph.h"
#include "entries/entries.h"

static void free_graph(SEXP pointer) {
  if (R_ExternalPtrAddr(pointer))
    ct_graph_free(R_ExternalPtrAddr(pointer));
  R_ClearExternalPtr(pointer);
}

typedef struct {
  SEXP run, pointer;
  bool has_ended;
} recording;

static SEXP run_recorded(void *data) {
  recording *own = data;
  SEXP call = PROTECT(Rf_lang1(own->run)), result = PROTECT(Rf_eval(call, R_BaseEnv));
  ct_tensor **outputs = ctr_tensors_in(VECTOR_ELT(result, 0), "outputs");
  own->has_ended = true;
  R_SetExternalPtrAddr(own->pointer, ct_end_graph(outputs, Rf_length(VECTOR_ELT(result, 0))));
  UNPROTECT(2);
  return result;
}

static void end_recording(void *data) {
  if (!((recording *)data)->has_ended)
    ct_end_graph(NULL, 0);
}

// `run()` gives a list whose first element is a list of tensors. Returns that list, and the graph
// from `inputs` to those tensors or NULL.
SEXP call_record_graph(SEXP inputs, SEXP run) {
  SEXP both = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"result", "graph", ""}));
  recording own = {run, PROTECT(R_MakeExternalPtr(NULL, R_NilValue, R_NilValue)), false};
  R_RegisterCFinalizer(own.pointer, free_graph);
  ctr_check(ct_start_graph(ctr_tensors_in(inputs, "inputs"), Rf_length(inputs)));
  SET_VECTOR_ELT(both, 0, R_ExecWithCleanup(run_recorded, &own, end_recording, &own));
  SET_VECTOR_ELT(both, 1, R_ExternalPtrAddr(own.pointer) ? own.pointer : R_NilValue);
  UNPROTECT(2);
  return both;
}

// The outputs for a batch of `inputs`, or NULL if the graph does not hold for all of its cases. The
// graph is used up.
SEXP call_run_batched(SEXP pointer, SEXP inputs) {
  const ct_graph *graph = R_ExternalPtrAddr(pointer);
  const R_xlen_t count = (R_xlen_t)graph->outputs.count;
  ct_tensor **given = ctr_tensors_in(inputs, "inputs");
  ct_tensor **outputs = ct_workspace(count + 1, sizeof(ct_tensor *));
  const bool succeeded = outputs && ct_run_batched(graph, given[0]->shape.size[0], given, outputs);
  free_graph(pointer);
  ctr_resume_jump();
  SEXP list = PROTECT(succeeded ? Rf_allocVector(VECSXP, count) : R_NilValue);
  for (R_xlen_t k = 0; succeeded && k < count; k++)
    SET_VECTOR_ELT(list, k, ctr_wrap(outputs[k]));
  UNPROTECT(1);
  return list;
}
