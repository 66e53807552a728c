// The tests that lifted code makes at every call; see R/lift.R.
#include "entries/entries.h"

#include <stdio.h>
#include <string.h>

#include "bridge/dots.h"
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

// Whether no code can meet a tensor through `x`: it holds none, and no function or environment.
SEXP call_is_inert(SEXP x) {
  R_CheckStack();
  bool is_inert = !is_any_tensor(x) && TYPEOF(x) != CLOSXP && TYPEOF(x) != ENVSXP;
  for (R_xlen_t i = 0; is_inert && TYPEOF(x) == VECSXP && i < XLENGTH(x); i++)
    is_inert = LOGICAL(call_is_inert(VECTOR_ELT(x, i)))[0];
  if (is_inert && Rf_isObject(x) && TYPEOF(x) != LANGSXP) {
    SEXP call = PROTECT(Rf_lang2(Rf_install("attributes"), x));
    is_inert = LOGICAL(call_is_inert(PROTECT(Rf_eval(call, R_BaseEnv))))[0];
    UNPROTECT(2);
  }
  return Rf_ScalarLogical(is_inert);
}

// Whether R would look for methods for the value that `x` stands for.
static bool has_class(SEXP x) {
  if (!Rf_isObject(x) || !is_any_tensor(x))
    return Rf_isObject(x);
  if (ctr_is_sparse(x))
    return true; // it stands for a Matrix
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

// Whether a tensor is among the dots of `frame`.
SEXP call_has_tensor(SEXP frame) {
  const ctr_dots given = ctr_dots_of(frame);
  PROTECT(given.all);
  bool found = false;
  for (int k = 0; k < given.count && !found; k++)
    found = is_any_tensor(ctr_dot_at(&given, k));
  UNPROTECT(1);
  return Rf_ScalarLogical(found);
}

// Returns which case of with_dispatch() applies to the dots of `frame`, of which the first
// `choosing` take part in the choice of a method. A method of base R is left to R where it cannot
// meet a tensor, which is much faster. If the call is a subscript of a tensor that a shortcut can
// take, the result of that subscript is returned instead.
SEXP call_choose_dispatch(SEXP frame, SEXP choosing, SEXP generics) {
  enum { ORIGINAL = 1, FORM, ON_TENSORS, DISPATCH } way = ORIGINAL;
  const ctr_dots given = ctr_dots_of(frame);
  PROTECT(given.all);
  const char *name = CHAR(STRING_ELT(generics, 0));
  // The forms of `[` and `[[` read the tensors among their subscripts, so below only their first
  // argument must be inert.
  const bool is_subscript = strcmp(name, "[") == 0 || strcmp(name, "[[") == 0;
  bool has_object = false;
  for (int k = 0; k < given.count && way != DISPATCH; k++) {
    SEXP x = ctr_dot_at(&given, k);
    if (k < Rf_asReal(choosing) && (has_class(x) || TYPEOF(x) == ENVSXP)) {
      has_object = true;
      if (TYPEOF(x) == ENVSXP ||
          origin_of_methods(x, generics, ctr_caller_of(frame)) == OTHER_METHOD)
        way = DISPATCH;
    }
    if (way != DISPATCH && is_any_tensor(x))
      way = ON_TENSORS;
    if (way == ORIGINAL && (TYPEOF(x) == VECSXP || TYPEOF(x) == STRSXP))
      way = FORM;
  }
  for (int k = 0; has_object && way != DISPATCH && k < (is_subscript ? 1 : given.count); k++)
    if (!LOGICAL(call_is_inert(ctr_dot_at(&given, k)))[0])
      way = DISPATCH;
  UNPROTECT(1);
  SEXP taken =
      way == ON_TENSORS && is_subscript ? ctr_take_simply(frame, name[1] == '[') : R_NilValue;
  return taken != R_NilValue ? taken : Rf_ScalarInteger(way);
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
