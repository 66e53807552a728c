// Errors and interrupts. R leaves a function by longjmp(), which the engine must never see: a jump
// that starts in R code called by the engine is held until the engine has returned.
#include "bridge.h"

#include <setjmp.h>
#include <signal.h>

#include "core/faults.h"
#include "core/scope.h"

SEXP ctr_namespace;
static SEXP held_jump;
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

static void resume_jump(void) {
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
  Rf_eval(PROTECT(Rf_lang4(Rf_install("gc"), no, no, no)), R_BaseEnv);
  UNPROTECT(1);
  return R_NilValue;
}

static SEXP collect_all(void *unused) {
  (void)unused;
  ctr_collect_fully();
  return R_NilValue;
}

static void collect(bool full) {
  ctr_run_shielded(full ? collect_all : collect_young, NULL);
}

void ctr_init_guard(SEXP namespace) {
  R_PreserveObject(ctr_namespace = namespace);
  R_PreserveObject(held_jump = R_MakeUnwindCont());
  ct_set_host((ct_host){collect, interrupted});
}

static void close_scope(void *scope) {
  ct_scope_close(*(ct_scope *)scope);
}

SEXP ctr_guard(SEXP (*body)(void *), void *arguments) {
  is_holding = false;            // a later error may have overtaken a held jump
  SETCAR(held_jump, R_NilValue); // what the last jump carried, such as a condition with tensors
  ctr_forget_stored();
  ct_scope scope = ct_scope_open();
  SEXP result = R_ExecWithCleanup(body, arguments, close_scope, &scope);
  resume_jump();
  return result;
}

void ctr_raise(void) {
  resume_jump();
  SEXP cause = PROTECT(Rf_mkString(ct_status_name(ct_last_status())));
  SEXP message = PROTECT(Rf_mkString(ct_last_message()));
  Rf_eval(PROTECT(Rf_lang3(Rf_install("abort"), cause, message)), ctr_namespace);
  Rf_error("%s", ct_last_message());
}
