// The tests that lifted code makes at every call; see R/lift.R.
#include "entries/entries.h"

#include <stdio.h>

static bool is_any_tensor(SEXP x) {
  return ctr_pointer_of(x) != R_NilValue;
}

// Whether `x` is a tensor, or a list with one at any depth.
SEXP call_holds_tensor(SEXP x) {
  R_CheckStack();
  bool found = is_any_tensor(x);
  for (R_xlen_t i = 0; !found && TYPEOF(x) == VECSXP && i < XLENGTH(x); i++)
    found = LOGICAL(call_holds_tensor(VECTOR_ELT(x, i)))[0];
  return Rf_ScalarLogical(found);
}

static SEXP evaluate(const char *function, SEXP argument, SEXP env) {
  SEXP call = argument ? Rf_lang2(Rf_install(function), argument) : Rf_lang1(Rf_install(function));
  SEXP value = Rf_eval(PROTECT(call), env);
  UNPROTECT(1);
  return value;
}

// Whether a tensor is among the dots of `frame`, some of which may be empty.
SEXP call_has_tensor(SEXP frame) {
  enum { FEW = 32 }; // more than there can be subscripts; finding `..k` takes k steps
  static SEXP symbols[FEW];
  int count = Rf_asInteger(evaluate("...length", NULL, frame));
  bool found = false;
  SEXP all = PROTECT(count > FEW ? evaluate("list", R_DotsSymbol, frame) : R_NilValue);
  for (int k = 0; k < count && !found; k++) {
    if (count <= FEW && !symbols[k]) {
      char name[16];
      snprintf(name, sizeof name, "..%d", k + 1);
      symbols[k] = Rf_install(name);
    }
    if (count > FEW || !Rf_asLogical(evaluate("missing", symbols[k], frame)))
      found = is_any_tensor(count > FEW ? VECTOR_ELT(all, k) : Rf_eval(symbols[k], frame));
  }
  UNPROTECT(1);
  return Rf_ScalarLogical(found);
}

// False unless `x` is a float64 tensor or numbers, with no attribute but dimensions.
static bool read_simple_shape(SEXP x, ct_shape *shape) {
  if (ctr_is_tensor(x)) {
    const ct_tensor *tensor = ctr_try_unwrap(x);
    *shape = tensor->shape;
    return tensor->dtype == CT_FLOAT64 && R_getAttribCount(x) == 2;
  }
  if (TYPEOF(x) != REALSXP && TYPEOF(x) != INTSXP)
    return false;
  SEXP dim = Rf_getAttrib(x, R_DimSymbol);
  bool is_matrix = Rf_length(dim) == 2;
  *shape =
      is_matrix ? (ct_shape){2, {INTEGER(dim)[0], INTEGER(dim)[1]}} : (ct_shape){1, {XLENGTH(x)}};
  return R_getAttribCount(x) == is_matrix;
}

// Whether R's rules and the engine's are the same for a list of operands.
SEXP call_are_simple(SEXP operands) {
  ct_shape common = {0}, shape;
  for (R_xlen_t i = 0; i < XLENGTH(operands); i++) {
    if (!read_simple_shape(VECTOR_ELT(operands, i), &shape))
      return Rf_ScalarLogical(FALSE);
    if (shape.ndim < 2 && ct_shape_numel(&shape) == 1)
      continue;
    if (common.ndim > 0 && !ct_shape_equal(&common, &shape))
      return Rf_ScalarLogical(FALSE);
    common = shape;
  }
  return Rf_ScalarLogical(TRUE);
}
