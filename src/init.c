// Registration. Each entry is wrapped so that it runs inside ctr_guard(), or goes to R if one of
// its arguments is a sparse tensor.
#include "bridge/dots.h"
#include "bridge/operate.h"
#include "bridge/survey.h"
#include "core/device.h"
#include "core/pool.h"
#include "entries/entries.h"

#include <R_ext/Visibility.h>

#define PACKED_0 R_NilValue
#define PACKED_1 a
#define PACKED_2 a, b
#define PACKED_3 a, b, c
#define PACKED_4 a, b, c, d
#define PACKED_5 a, b, c, d, e
#define PACKED_6 a, b, c, d, e, f

#define UNPACKED_0
#define UNPACKED_1 x[0]
#define UNPACKED_2 UNPACKED_1, x[1]
#define UNPACKED_3 UNPACKED_2, x[2]
#define UNPACKED_4 UNPACKED_3, x[3]
#define UNPACKED_5 UNPACKED_4, x[4]
#define UNPACKED_6 UNPACKED_5, x[5]

static bool has_sparse(const SEXP *arguments, int count) {
  while (count > 0 && !ctr_is_sparse(arguments[count - 1]))
    count--;
  return count > 0;
}

#define WRAPPERS(name, arity, answer)                                               \
  static SEXP body_##name(void *arguments) {                                        \
    const SEXP *x = arguments;                                                      \
    (void)x;                                                                        \
    return call_##name(UNPACKED_##arity);                                           \
  }                                                                                 \
  static SEXP checked_##name(void *x) {                                             \
    return has_sparse(x, arity) ? ctr_divert_to_sparse(#name, arity, x) : (answer); \
  }                                                                                 \
  static SEXP guarded_##name(CTR_PARAMETERS_##arity) {                              \
    return ctr_guard(checked_##name, (SEXP[]){PACKED_##arity});                     \
  }
#define ENTRY(name, arity) WRAPPERS(name, arity, body_##name(x))
#define HOST_ENTRY(name, arity) WRAPPERS(name, arity, ctr_on_host(body_##name, x, NULL))
#define BARE_ENTRY(name, arity)
#define call_operate ctr_operate
ENTRY(apply, 1)
ENTRY(operate, 1)
#include "entries/list.h"

// R builds the list for .External() while it evaluates the arguments, and a collection meanwhile
// promotes its first cells. Those would keep the tensors in it alive until a full collection.
static SEXP clear_arguments(SEXP arguments, SEXP result) {
  for (SEXP rest = CDR(arguments); rest != R_NilValue; rest = CDR(rest))
    SETCAR(rest, R_NilValue);
  return result;
}

static SEXP external_apply(SEXP arguments) {
  return clear_arguments(arguments, guarded_apply(arguments));
}

static SEXP external_operate(SEXP arguments) {
  return clear_arguments(arguments, guarded_operate(arguments));
}

static SEXP start(SEXP namespace) {
  ctr_init_guard(namespace, ctr_collect_fully);
  ctr_init_operations();
  ctr_init_surveys();
  ctr_init_dots();
  ctr_init_handles();
  ctr_init_elementwise();
  ctr_init_devices();
  return R_NilValue;
}

static void R_unload_ctensor(DllInfo *dll) {
  (void)dll;
  ct_pool_stop();
}

// The cast through a function without arguments says that the change of type is meant.
#define ROUTINE(name, function, arity) \
  { name, (DL_FUNC)(void (*)(void))(function), arity }

static const R_CallMethodDef calls[] = {
#define ENTRY(name, arity) ROUTINE(#name, guarded_##name, arity),
#define HOST_ENTRY ENTRY
#define BARE_ENTRY(name, arity) ROUTINE(#name, call_##name, arity),
#include "entries/list.h"
    ROUTINE("start", start, 1),
    ROUTINE("R_unload_ctensor", R_unload_ctensor, 1), // R finds only what is registered
    {NULL, NULL, 0}};

static const R_ExternalMethodDef externals[] = {ROUTINE("apply", external_apply, -1),
                                                ROUTINE("operate", external_operate, -1),
                                                {NULL, NULL, 0}};

attribute_visible void R_init_ctensor(DllInfo *dll) {
  R_registerRoutines(dll, NULL, calls, NULL, externals);
  R_useDynamicSymbols(dll, FALSE);
  R_forceSymbols(dll, TRUE);
  ctr_register_handles(dll);
  ctr_register_c_interface();
  ct_cpu.start();
}
