// Errors and interrupts. R leaves a function by longjmp(), which the engine must never see: a jump
// that starts in R code called by the engine is held until the engine has returned.
#include "bridge/guard.h"

#include <setjmp.h>
#include <signal.h>

#include "core/collection.h"
#include "core/faults.h"

SEXP ctr_namespace;
void (*ctr_before_next_call)(void);
int64_t ctr_calls;
static void (*full_collection)(void);
static SEXP held_jump, last_seed; // `last_seed` is a cell that holds the seed
static bool is_holding;

static void catch_jump(void *landing, Rboolean jumped) {
  if (jumped)
    longjmp(*(jmp_buf *)landing, 1);
}

bool ctr_run_shielded(SEXP (*action)(void *), void *data) {
  jmp_buf landing;
  if (is_holding)
    return false;
  if (setjmp(landing))
    is_holding = true;
  else
    R_UnwindProtect(action, data, catch_jump, &landing, held_jump);
  return !is_holding;
}

void ctr_resume_jump(void) {
  if (is_holding) {
    is_holding = false;
    R_ContinueUnwind(held_jump);
  }
}

static SEXP look_for_interrupt(void *unused) {
  (void)unused;
  if (ct_fault_is_due(CT_FAULT_INTERRUPT))
    raise(SIGINT);
  R_CheckUserInterrupt();
  return R_NilValue;
}

static bool interrupted(void) {
  return !ctr_run_shielded(look_for_interrupt, NULL);
}

// R's C interface has no minor collection.
static SEXP collect_young(void *unused) {
  (void)unused;
  SEXP no = Rf_ScalarLogical(FALSE);
  SEXP figures = Rf_eval(PROTECT(Rf_lang4(Rf_install("gc"), no, no, no)), R_BaseEnv);
  ct_note_host_objects((int64_t)Rf_asReal(figures)); // the first is the number of cells in use
  UNPROTECT(1);
  return R_NilValue;
}

static SEXP collect_all(void *unused) {
  (void)unused;
  full_collection();
  return R_NilValue;
}

static void collect(bool full) {
  ct_unrecorded++; // what finalizers do is no part of a tape
  ctr_run_shielded(full ? collect_all : collect_young, NULL);
  ct_unrecorded--;
}

SEXP ctr_current_seed(void) {
  return R_existsVarInFrame(R_GlobalEnv, R_SeedsSymbol) ? Rf_eval(R_SeedsSymbol, R_GlobalEnv)
                                                        : R_NilValue;
}

void ctr_restore_seed(SEXP seed) {
  if (seed != R_NilValue)
    Rf_defineVar(R_SeedsSymbol, seed, R_GlobalEnv);
}

void ctr_remember_seed(void) {
  SETCAR(last_seed, ctr_current_seed());
}

void ctr_check_seed(void) {
  if (ct_active_recorder && CAR(last_seed) != ctr_current_seed())
    ct_active_recorder->refuse(CT_DRAWS_ON_HOST);
}

// 16 bits at a time, which every generator of R's gives.
static SEXP draw_bits(void *data) {
  uint64_t *key = data;
  ctr_check_seed();
  GetRNGstate();
  *key = 0;
  for (int i = 0; i < 4; i++)
    *key = *key << 16 | (uint64_t)(unif_rand() * 65536);
  PutRNGstate();
  if (ct_active_recorder)
    ctr_remember_seed();
  return R_NilValue;
}

static bool draw_key(uint64_t *key) {
  return ctr_run_shielded(draw_bits, key);
}

static SEXP give_warning(void *message) {
  Rf_warningcall(R_NilValue, "%s", (const char *)message);
  return R_NilValue;
}

static bool warn(const char *message) {
  return ctr_run_shielded(give_warning, (void *)message);
}

void ctr_init_guard(SEXP namespace, void (*collect_fully)(void)) {
  R_PreserveObject(ctr_namespace = namespace);
  R_PreserveObject(held_jump = R_MakeUnwindCont());
  R_PreserveObject(last_seed = Rf_list1(R_NilValue));
  full_collection = collect_fully;
  ct_set_host((ct_host){collect, interrupted, draw_key, warn});
}

// What a call must leave as it found it.
typedef struct {
  ct_scope scope;
  int running, unrecorded;
} engine_state;

static void restore(void *data) {
  const engine_state *before = data;
  ct_scope_close(before->scope);
  ct_running = before->running;
  ct_unrecorded = before->unrecorded;
}

SEXP ctr_guard(SEXP (*body)(void *), void *arguments) {
  is_holding = false;            // a later error may have overtaken a held jump
  SETCAR(held_jump, R_NilValue); // what the last jump carried, such as a condition with tensors
  ctr_calls++;
  if (ctr_before_next_call)
    ctr_before_next_call();
  engine_state before = {ct_scope_open(), ct_running, ct_unrecorded};
  ct_running = 0;
  SEXP result = R_ExecWithCleanup(body, arguments, restore, &before);
  ctr_resume_jump();
  return result;
}

typedef struct {
  SEXP (*body)(void *);
  void *arguments;
  SEXP result;
} host_call;

static bool run_body(void *data) {
  host_call *call = data;
  call->result = call->body(call->arguments);
  return true;
}

SEXP ctr_on_host(SEXP (*body)(void *), void *arguments, ct_tensor *read) {
  host_call call = {body, arguments, R_NilValue};
  ctr_check(ag_on_host(run_body, &call, read));
  return call.result;
}

void ctr_raise(void) {
  ct_refuse_replay(CT_CATCHES_ERROR);
  ctr_resume_jump();
  SEXP cause = PROTECT(Rf_mkString(ct_status_name(ct_last_status())));
  SEXP message = PROTECT(Rf_mkString(ct_last_message()));
  Rf_eval(PROTECT(Rf_lang3(Rf_install("abort"), cause, message)), ctr_namespace);
  Rf_error("%s", ct_last_message());
}
