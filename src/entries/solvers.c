// The entries for the functions that solvers call. R/callbacks.R uses them.
#include "solvers/solvers.h"

#include "entries/entries.h"

// Adds a branch to a callback, and takes the `graph` for it out of its pointer. The graph was
// recorded at `arguments`, of which the first `held` have no derivatives. Returns the callback's
// handle and the branch's parameters. If `handle` is NULL, a new callback is made.
SEXP call_add_branch(SEXP handle, SEXP graph, SEXP arguments, SEXP held) {
  ct_graph *g = R_ExternalPtrAddr(graph);
  ct_tensor *at = ctr_unwrap(arguments, "arguments");
  const int64_t outputs = ct_shape_numel(&g->values.at[g->outputs.at[0]].shape);
  ct_tensor *own = handle == R_NilValue
                       ? ctr_checked(ct_new_callback(ct_numel(at), Rf_asInteger(held), outputs))
                       : ctr_unwrap(handle, "handle");
  ct_callback *f = ct_callback_of(own);
  ctr_check(f && (f->outputs == outputs ||
                  CT_FAIL(CT_ERROR_SHAPE, "Its function gives results of different lengths.")));
  R_ClearExternalPtr(graph);
  ct_tensor *parameters = ctr_checked(ct_add_branch(f, g, at));
  SEXP list = PROTECT(Rf_allocVector(VECSXP, 2));
  SET_VECTOR_ELT(list, 0, handle == R_NilValue ? ctr_wrap(own) : handle);
  SET_VECTOR_ELT(list, 1, ctr_wrap(parameters));
  UNPROTECT(1);
  return list;
}

SEXP call_solver_runs(void) {
  return Rf_ScalarReal((double)ct_solver_runs);
}
