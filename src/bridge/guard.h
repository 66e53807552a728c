// The bridge between R and the engine. Its functions start with ctr_ and fail by raising an R
// error. They run inside ctr_guard(), which releases the engine's temporaries however it is left.
#ifndef CTR_GUARD_H
#define CTR_GUARD_H

#define R_NO_REMAP
#include <R.h>
#include <R_ext/Rdynload.h>
#include <Rinternals.h>

#include "core/launch.h"
#include "ops/ops.h"

#define CTR_NORETURN __attribute__((noreturn))

extern SEXP ctr_namespace;
// If not NULL, it is called at the start of each ctr_guard().
extern void (*ctr_before_next_call)(void);
// How many times ctr_guard() has run. No tensor or setting changes without it, unless it is pinned.
extern int64_t ctr_calls;

// `collect_fully` is what the engine is to call for a full collection.
void ctr_init_guard(SEXP namespace, void (*collect_fully)(void));
SEXP ctr_guard(SEXP (*body)(void *), void *arguments);
// Runs `body` as the operation that lets the host read and write elements.
SEXP ctr_on_host(SEXP (*body)(void *), void *arguments, ct_tensor *read);
// For R code that the engine calls. False if it left by a jump, which ctr_raise() then resumes.
bool ctr_run_shielded(SEXP (*action)(void *), void *data);
void ctr_resume_jump(void);
// Raises the error that the engine recorded last.
CTR_NORETURN void ctr_raise(void);
#define CTR_FAIL(...) (ct_set_error(__VA_ARGS__), ctr_raise())

// These read and set R's random state. A draw makes a new `.Random.seed` if the current one is
// remembered, and may otherwise overwrite it in place. While a tape is recorded, only the engine's
// own draws may change the state, and ctr_check_seed() ends the recording if anything else has.
SEXP ctr_current_seed(void);
void ctr_restore_seed(SEXP seed);
void ctr_remember_seed(void);
void ctr_check_seed(void);

static inline void ctr_check(bool succeeded) {
  if (!succeeded)
    ctr_raise();
}

static inline ct_tensor *ctr_checked(ct_tensor *x) {
  ctr_check(x != NULL);
  return x;
}

#endif
