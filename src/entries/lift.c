// The tests that lifted code makes at every call; see R/lift.R.
#include "entries/entries.h"

#include <stdio.h>
#include <string.h>

#include "bridge/survey.h"

#if R_VERSION < R_Version(4, 5, 0)
#define R_ClosureEnv CLOENV
#define R_ParentEnv ENCLOS
#endif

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

// Whether no code can meet a tensor through `x`: it holds none, and no function or environment.
SEXP call_is_inert(SEXP x) {
  R_CheckStack();
  bool is_inert = !is_any_tensor(x) && TYPEOF(x) != CLOSXP && TYPEOF(x) != ENVSXP;
  for (R_xlen_t i = 0; is_inert && TYPEOF(x) == VECSXP && i < XLENGTH(x); i++)
    is_inert = LOGICAL(call_is_inert(VECTOR_ELT(x, i)))[0];
  if (is_inert && Rf_isObject(x) && TYPEOF(x) != LANGSXP) {
    SEXP attributes = PROTECT(evaluate("attributes", x, R_BaseEnv));
    is_inert = LOGICAL(call_is_inert(attributes))[0];
    UNPROTECT(1);
  }
  return Rf_ScalarLogical(is_inert);
}

// Whether R would look for methods for the value that `x` stands for.
static bool has_class(SEXP x) {
  if (!Rf_isObject(x) || !is_any_tensor(x))
    return Rf_isObject(x);
  SEXP names = Rf_getAttrib(Rf_getAttrib(x, ctr_names_symbol), R_NamesSymbol);
  for (int i = 0; i < Rf_length(names); i++)
    if (strcmp(CHAR(STRING_ELT(names, i)), "class") == 0)
      return true;
  return false;
}

SEXP call_has_class(SEXP left, SEXP right) {
  return Rf_ScalarLogical(has_class(left) || has_class(right));
}

typedef enum { NO_METHOD, BASE_METHOD, OTHER_METHOD } origin;

// Where the S3 methods come from that code in `caller` finds for `x` and one of `generics`.
static origin origin_of_methods(SEXP x, SEXP generics, SEXP caller) {
  if (Rf_isS4(x) || is_any_tensor(x))
    return OTHER_METHOD;
  SEXP classes = Rf_getAttrib(x, R_ClassSymbol);
  SEXP table = ctr_variable(Rf_install(".__S3MethodsTable__."), R_BaseEnv, false);
  origin found = NO_METHOD;
  for (int k = 0; k < Rf_length(classes); k++) {
    for (int g = 0; g < Rf_length(generics); g++) {
      char name[512];
      snprintf(name, sizeof name, "%s.%s", CHAR(STRING_ELT(generics, g)),
               Rf_translateChar(STRING_ELT(classes, k)));
      SEXP symbol = Rf_install(name), method = ctr_variable(symbol, caller, true);
      if (!method && !(method = ctr_variable(symbol, table, false)))
        continue;
      if (TYPEOF(method) != CLOSXP || R_ClosureEnv(method) != R_BaseNamespace)
        return OTHER_METHOD;
      found = BASE_METHOD;
    }
  }
  return found;
}

SEXP call_has_method(SEXP x, SEXP generics, SEXP caller) {
  return Rf_ScalarLogical(origin_of_methods(x, generics, caller) != NO_METHOD);
}

enum { FEW = 32 }; // more than there can be subscripts; finding `..k` takes k steps

// The dots of a frame. Many are listed at once, and then none may be empty.
typedef struct {
  SEXP frame, all;
  int count;
} dots;

// The caller protects `all`.
static dots dots_of(SEXP frame) {
  int count = Rf_asInteger(evaluate("...length", NULL, frame));
  return (dots){frame, count > FEW ? evaluate("list", R_DotsSymbol, frame) : R_NilValue, count};
}

// R's NULL for one that is empty.
static SEXP dot_at(const dots *given, int k) {
  static SEXP symbols[FEW];
  if (given->count > FEW)
    return VECTOR_ELT(given->all, k);
  if (!symbols[k]) {
    char name[16];
    snprintf(name, sizeof name, "..%d", k + 1);
    symbols[k] = Rf_install(name);
  }
  bool is_empty = Rf_asLogical(evaluate("missing", symbols[k], given->frame));
  return is_empty ? R_NilValue : Rf_eval(symbols[k], given->frame);
}

// Whether a tensor is among the dots of `frame`.
SEXP call_has_tensor(SEXP frame) {
  dots given = dots_of(frame);
  PROTECT(given.all);
  bool found = false;
  for (int k = 0; k < given.count && !found; k++)
    found = is_any_tensor(dot_at(&given, k));
  UNPROTECT(1);
  return Rf_ScalarLogical(found);
}

// Which case of with_dispatch() the dots of `frame` are, if the first `choosing` can choose a
// method. A method of base R is left to R where it cannot meet a tensor, which is much faster.
SEXP call_choose_dispatch(SEXP frame, SEXP choosing, SEXP generics, SEXP caller) {
  enum { ORIGINAL = 1, FORM, ON_TENSORS, DISPATCH } way = ORIGINAL;
  dots given = dots_of(frame);
  PROTECT(given.all);
  const char *name = CHAR(STRING_ELT(generics, 0));
  // Their forms read the tensors among the subscripts.
  const bool is_subscript = strcmp(name, "[") == 0 || strcmp(name, "[[") == 0;
  bool has_object = false;
  for (int k = 0; k < given.count && way != DISPATCH; k++) {
    SEXP x = dot_at(&given, k);
    if (k < Rf_asReal(choosing) && (has_class(x) || TYPEOF(x) == ENVSXP)) {
      has_object = true;
      if (TYPEOF(x) == ENVSXP || origin_of_methods(x, generics, caller) == OTHER_METHOD)
        way = DISPATCH;
    }
    if (way != DISPATCH && is_any_tensor(x))
      way = ON_TENSORS;
    if (way == ORIGINAL && (TYPEOF(x) == VECSXP || TYPEOF(x) == STRSXP))
      way = FORM;
  }
  for (int k = 0; has_object && way != DISPATCH && k < (is_subscript ? 1 : given.count); k++)
    if (!LOGICAL(call_is_inert(dot_at(&given, k)))[0])
      way = DISPATCH;
  UNPROTECT(1);
  return Rf_ScalarInteger(way);
}

// For each of `names`, the function of the active binding that code in `env` would find, or NULL.
// Packages have none that computes with tensors, so the search ends at the top level.
SEXP call_active_functions(SEXP names, SEXP env) {
  SEXP functions = PROTECT(Rf_allocVector(VECSXP, XLENGTH(names)));
  for (R_xlen_t i = 0; i < XLENGTH(names); i++) {
    SEXP symbol = Rf_installTrChar(STRING_ELT(names, i));
    for (SEXP home = env; home != R_EmptyEnv && !R_IsNamespaceEnv(home); home = R_ParentEnv(home)) {
      bool is_there = R_existsVarInFrame(home, symbol);
      if (is_there && R_BindingIsActive(symbol, home))
        SET_VECTOR_ELT(functions, i, R_ActiveBindingFunction(symbol, home));
      if (is_there || home == R_GlobalEnv)
        break;
    }
  }
  UNPROTECT(1);
  return functions;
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
