#include "bridge/dots.h"

#include <stdio.h>

enum { FEW = 32 }; // more than there can be subscripts; finding `..k` takes k steps

// Lifted code evaluates these at every step, so they are made once.
static SEXP caller_call, count_call, names_call, list_call, dot_symbols[FEW], missing_calls[FEW];

// The call has the function itself at its head, which spares R the search for it.
static SEXP make_call(const char *name, SEXP argument) {
  SEXP head = PROTECT(Rf_eval(Rf_install(name), R_BaseEnv));
  SEXP call = argument ? Rf_lang2(head, argument) : Rf_lang1(head);
  R_PreserveObject(call);
  UNPROTECT(1);
  return call;
}

void ctr_init_dots(void) {
  caller_call = make_call("parent.frame", NULL);
  count_call = make_call("...length", NULL);
  names_call = make_call("...names", NULL);
  list_call = make_call("list", R_DotsSymbol);
  for (int k = 0; k < FEW; k++) {
    char name[16];
    snprintf(name, sizeof name, "..%d", k + 1);
    dot_symbols[k] = Rf_install(name);
    missing_calls[k] = make_call("missing", dot_symbols[k]);
  }
}

SEXP ctr_caller_of(SEXP frame) {
  return Rf_eval(caller_call, frame);
}

ctr_dots ctr_dots_of(SEXP frame) {
  const int count = Rf_asInteger(Rf_eval(count_call, frame));
  return (ctr_dots){frame, count > FEW ? Rf_eval(list_call, frame) : R_NilValue, count};
}

bool ctr_has_named_dots(SEXP frame) {
  return Rf_eval(names_call, frame) != R_NilValue;
}

bool ctr_is_empty_dot(const ctr_dots *given, int k) {
  return given->count <= FEW && Rf_asLogical(Rf_eval(missing_calls[k], given->frame));
}

SEXP ctr_dot_at(const ctr_dots *given, int k) {
  if (given->count > FEW)
    return VECTOR_ELT(given->all, k);
  return ctr_is_empty_dot(given, k) ? R_NilValue : Rf_eval(dot_symbols[k], given->frame);
}
