// The entries for sparse Jacobians and Hessians; see R/derivatives-sparse.R.
#include "entries/entries.h"

#include "autograd/cuts.h"
#include "autograd/degree.h"
#include "core/launch.h"
#include "core/system.h"
#include "ops/ops.h"
#include "sparse/colouring.h"
#include "sparse/congruence.h"

// Returns whether a trace was running. An inner trace is part of the outer one.
SEXP call_trace_moves(SEXP on) {
  static int64_t traces;
  const bool was_tracing = ag_trace != 0;
  ct_refuse_replay(CT_USES_SPARSE);
  ag_trace = !ctr_flag(on, "on") ? 0 : was_tracing ? ag_trace : ++traces;
  return Rf_ScalarLogical(was_tracing);
}

// Returns the setting as it was.
SEXP call_follow_corners(SEXP on) {
  const bool before = ag_follows_corners;
  ag_follows_corners = ctr_flag(on, "on");
  return Rf_ScalarLogical(before);
}

// Returns a list with these `names`, whose first elements are the `tensors`. `names` ends with "",
// and `tensors` with NULL.
static SEXP list_tensors(const char **names, ct_tensor *const *tensors) {
  SEXP list = PROTECT(Rf_mkNamed(VECSXP, names));
  for (int i = 0; tensors[i]; i++)
    SET_VECTOR_ELT(list, i, ctr_wrap(tensors[i]));
  UNPROTECT(1);
  return list;
}

// A list with the fields of a ct_colouring, and the `work` of a pass. `kind` is a
// ct_colouring_kind.
SEXP call_find_sparsity(SEXP output, SEXP inputs, SEXP kind) {
  ct_colouring_kind chosen = (ct_colouring_kind)Rf_asInteger(kind);
  ct_tensor *y = ctr_unwrap(output, "f(x)");
  ag_pattern pattern;
  ct_colouring found;
  ctr_check(ag_find_pattern(y, ctr_tensors_in(inputs, "x"), Rf_length(inputs), &pattern));
  // A forward pass differentiates the backward pass, which the host's code may not allow.
  if (pattern.calls_host && chosen == CT_COLOUR_BOTH)
    chosen = CT_COLOUR_ROWS;
  ctr_check(ct_colour(&pattern.links, chosen, &found));
  SEXP list = PROTECT(list_tensors(
      (const char *[]){"keys", "row_passes", "column_passes", "places", "passes", "work", ""},
      (ct_tensor *[]){found.keys, found.row_passes, found.column_passes, found.places, NULL}));
  SET_VECTOR_ELT(list, 4, ctr_sizes((int64_t[]){found.backward_passes, found.forward_passes}, 2));
  SET_VECTOR_ELT(list, 5, Rf_ScalarReal(pattern.work));
  UNPROTECT(1);
  return list;
}

SEXP call_is_quadratic(SEXP output, SEXP inputs) {
  ct_tensor *y = ctr_unwrap(output, "f(x)");
  bool is_quadratic;
  ctr_check(ag_is_quadratic(y, ctr_tensors_in(inputs, "x"), Rf_length(inputs), &is_quadratic));
  return Rf_ScalarLogical(is_quadratic);
}

// This cannot be part of a graph, because a later run of that could not find the candidates' nodes
// again.
SEXP call_cut_candidates(SEXP output, SEXP inputs) {
  ct_tensor *y = ctr_unwrap(output, "f(x)");
  int count;
  ct_refuse_graph();
  ct_tensor **found = ag_list_candidates(y, ctr_tensors_in(inputs, "x"), Rf_length(inputs), &count);
  ctr_check(found != NULL);
  SEXP list = PROTECT(Rf_allocVector(VECSXP, count));
  for (int k = 0; k < count; k++)
    SET_VECTOR_ELT(list, k, ctr_wrap_alias(found[k]));
  UNPROTECT(1);
  return list;
}

SEXP call_rate_candidates(SEXP output, SEXP inputs, SEXP candidates) {
  const bool *is_useful =
      ag_rate_candidates(ctr_unwrap(output, "f(x)"), ctr_tensors_in(inputs, "x"), Rf_length(inputs),
                         ctr_tensors_in(candidates, "cuts"), Rf_length(candidates));
  ctr_check(is_useful != NULL);
  SEXP truths = Rf_allocVector(LGLSXP, Rf_length(candidates));
  for (int k = 0; k < Rf_length(candidates); k++)
    LOGICAL(truths)[k] = is_useful[k];
  return truths;
}

// `mode` is an ag_cut_mode, and `cuts` may be NULL to leave the cuts as they are. Returns the mode
// as it was.
SEXP call_set_cuts(SEXP mode, SEXP cuts) {
  if (cuts != R_NilValue)
    ctr_check(ag_set_cuts(ctr_tensors_in(cuts, "cuts"), Rf_length(cuts)));
  SEXP before = Rf_ScalarInteger((int)ag_cuts.mode);
  ag_cuts.mode = (ag_cut_mode)Rf_asInteger(mode);
  return before;
}

// A list with the fields of a ct_terms, from the keys of the three matrices. `sizes` has the rows
// and the columns of the Jacobian, and then a limit on the number of terms. If there may be more,
// the result is NULL.
SEXP call_list_terms(SEXP lower_keys, SEXP jacobian_keys, SEXP wanted_keys, SEXP sizes) {
  const int64_t rows = (int64_t)REAL(sizes)[0], columns = (int64_t)REAL(sizes)[1];
  ct_links lower, jacobian, wanted;
  ct_terms terms;
  ctr_check(ct_links_of_keys(ctr_unwrap(lower_keys, "keys"), rows, rows, &lower) &&
            ct_links_of_keys(ctr_unwrap(jacobian_keys, "keys"), rows, columns, &jacobian) &&
            ct_links_of_keys(ctr_unwrap(wanted_keys, "keys"), columns, columns, &wanted));
  // A term takes about 100 bytes in all steps of its work, and the terms together may take a
  // quarter of the machine's memory.
  if (ct_count_terms(&lower, &jacobian) >= fmin(REAL(sizes)[2], (double)ct_system_memory() / 400))
    return R_NilValue;
  ctr_check(ct_list_terms(&lower, &jacobian, &wanted, &terms));
  return list_tensors((const char *[]){"middle", "left", "right", "targets", ""},
                      (ct_tensor *[]){terms.middle, terms.left, terms.right, terms.targets, NULL});
}
