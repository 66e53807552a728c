// The entries for sparse Jacobians and Hessians; see R/derivatives-sparse.R.
#include "entries/entries.h"

#include "core/launch.h"
#include "ops/ops.h"
#include "sparse/colouring.h"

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

// A list with the fields of a ct_colouring. `kind` is a ct_colouring_kind.
SEXP call_find_sparsity(SEXP output, SEXP inputs, SEXP kind) {
  ct_colouring_kind chosen = (ct_colouring_kind)Rf_asInteger(kind);
  ct_tensor *y = ctr_unwrap(output, "f(x)");
  ct_links pattern;
  ct_colouring found;
  bool calls_host;
  ctr_check(
      ag_find_pattern(y, ctr_tensors_in(inputs, "x"), Rf_length(inputs), &pattern, &calls_host));
  // A forward pass differentiates the backward pass, which the host's code may not allow.
  if (calls_host && chosen == CT_COLOUR_BOTH)
    chosen = CT_COLOUR_ROWS;
  ctr_check(ct_colour(&pattern, chosen, &found));
  SEXP list = PROTECT(Rf_mkNamed(
      VECSXP, (const char *[]){"keys", "row_passes", "column_passes", "places", "passes", ""}));
  ct_tensor *tensors[] = {found.keys, found.row_passes, found.column_passes, found.places, NULL};
  int count = 0;
  for (; tensors[count]; count++)
    SET_VECTOR_ELT(list, count, ctr_wrap(tensors[count]));
  SET_VECTOR_ELT(list, count,
                 ctr_sizes((int64_t[]){found.backward_passes, found.forward_passes}, 2));
  UNPROTECT(1);
  return list;
}
