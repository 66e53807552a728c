// The entries for optimizers. R/optim.R has checked the settings.
#include "entries/entries.h"

#include <math.h>

#include "plan/record.h"

// The settings of one group of parameters. MOMENTS has a bit for each moment that is in use.
enum { RULE, MOMENTS, RATE, WEIGHT_DECAY, FIRST, SECOND, EPSILON, FLAG, SETTINGS };
// The elements of what prepared_step() gives.
enum { STATE, GROUP_SETTINGS, COUNTS, GROUPS };

// For SGD, FIRST is the momentum, SECOND the dampening, and FLAG asks for Nesterov's variant.
static ct_update sgd(const double *s, double step) {
  return (ct_update){.rate = s[RATE],
                     .penalty = s[WEIGHT_DECAY],
                     .keep = {s[FIRST]},
                     .gain = {step == 1 ? 1 : 1 - s[SECOND]},
                     .nesterov = s[FLAG] != 0};
}

// For Adam, FIRST and SECOND are the betas, and FLAG decouples the weight decay.
static ct_update adam(const double *s, double step) {
  return (ct_update){.rate = s[RATE] / (1 - pow(s[FIRST], step)),
                     .penalty = s[FLAG] != 0 ? 0 : s[WEIGHT_DECAY],
                     .shrink = s[FLAG] != 0 ? 1 - s[RATE] * s[WEIGHT_DECAY] : 1,
                     .keep = {s[FIRST], s[SECOND]},
                     .gain = {1 - s[FIRST], 1 - s[SECOND]},
                     .unbias = 1 / sqrt(1 - pow(s[SECOND], step)),
                     .epsilon = s[EPSILON]};
}

// For RMSprop, FIRST is the momentum and SECOND is alpha.
static ct_update rmsprop(const double *s, double step) {
  (void)step;
  return (ct_update){.rate = s[RATE],
                     .penalty = s[WEIGHT_DECAY],
                     .keep = {s[FIRST], s[SECOND]},
                     .gain = {1, 1 - s[SECOND]},
                     .epsilon = s[EPSILON],
                     .divides_first = true};
}

// For Adagrad, FIRST is the decay of the rate.
static ct_update adagrad(const double *s, double step) {
  return (ct_update){.rate = s[RATE] / (1 + (step - 1) * s[FIRST]),
                     .penalty = s[WEIGHT_DECAY],
                     .keep = {0, 1},
                     .gain = {0, 1},
                     .epsilon = s[EPSILON],
                     .divides_first = true};
}

static ct_update update_for(const double *s, double step) {
  return (s[RULE] == 0 ? sgd : s[RULE] == 1 ? adam : s[RULE] == 2 ? rmsprop : adagrad)(s, step);
}

// The settings of parameter `i`, or NULL if the optimizer is damaged.
static const double *settings_of(SEXP prepared, R_xlen_t i) {
  SEXP all = VECTOR_ELT(prepared, GROUP_SETTINGS), groups = VECTOR_ELT(prepared, GROUPS);
  SEXP counts = VECTOR_ELT(prepared, COUNTS);
  int group = TYPEOF(groups) == INTSXP && i < XLENGTH(groups) ? INTEGER(groups)[i] : 0;
  if (!Rf_isReal(all) || XLENGTH(all) % SETTINGS != 0 || group < 1 ||
      group > XLENGTH(all) / SETTINGS || !Rf_isReal(counts) || i >= XLENGTH(counts))
    return NULL;
  const double *s = REAL(all) + (R_xlen_t)(group - 1) * SETTINGS;
  return s[MOMENTS] >= 0 && s[MOMENTS] < 1 << CT_MOMENTS ? s : NULL;
}

static SEXP element_of(SEXP list, R_xlen_t i) {
  if (TYPEOF(list) != VECSXP || i >= XLENGTH(list))
    CTR_FAIL(CT_ERROR_FILE, "This optimizer is damaged: its state does not fit its parameters.");
  return VECTOR_ELT(list, i);
}

// For plans

// This pairlist starts with the optimizers that the recorded function sees from outside. It goes on
// with a cell for each of their steps on the tape, the last step first. A step is a list of two:
// the optimizer, and a vector with the number of the parameter and its MOMENTS.
static SEXP recorded;

void ctr_watch_optimizers(SEXP states) {
  if (!recorded)
    R_PreserveObject(recorded = Rf_list1(R_NilValue));
  SETCAR(recorded, states);
  SETCDR(recorded, R_NilValue);
}

static bool is_watched(SEXP state) {
  SEXP rest = ct_recorder_now() ? CAR(recorded) : R_NilValue;
  while (rest != R_NilValue && CAR(rest) != state)
    rest = CDR(rest);
  return rest != R_NilValue;
}

static void note_update(SEXP state, R_xlen_t parameter, int moments) {
  const bool is_supplied = is_watched(state);
  ct_note_update(is_supplied);
  if (!is_supplied)
    return;
  SEXP step = PROTECT(Rf_allocVector(VECSXP, 2));
  SET_VECTOR_ELT(step, 0, state);
  SET_VECTOR_ELT(step, 1, ctr_sizes((int64_t[]){parameter, moments}, 2));
  SETCDR(recorded, Rf_cons(step, CDR(recorded)));
  UNPROTECT(1);
}

SEXP ctr_recorded_updates(void) {
  SEXP steps = Rf_allocVector(VECSXP, Rf_length(CDR(recorded)));
  R_xlen_t at = XLENGTH(steps);
  for (SEXP rest = CDR(recorded); rest != R_NilValue; rest = CDR(rest))
    SET_VECTOR_ELT(steps, --at, CAR(rest));
  return steps;
}

// Returns what prepared_step() gives for an optimizer. The pairlist after `head` keeps the results,
// so that R is called only once for each optimizer.
static SEXP prepared_for(SEXP state, SEXP head) {
  for (SEXP rest = CDR(head); rest != R_NilValue; rest = CDR(rest)) {
    if (VECTOR_ELT(CAR(rest), STATE) == state)
      return CAR(rest);
  }
  SEXP call = PROTECT(Rf_lang2(Rf_install("prepared_step"), state));
  SETCDR(head, Rf_cons(PROTECT(Rf_eval(call, ctr_namespace)), CDR(head)));
  UNPROTECT(2);
  return CADR(head);
}

SEXP ctr_prepare_updates(SEXP steps, ct_update *updates) {
  if (XLENGTH(steps) == 0)
    return R_NilValue;
  SEXP head = PROTECT(Rf_list1(R_NilValue));
  bool fits = true;
  for (R_xlen_t k = 0; fits && k < XLENGTH(steps); k++) {
    SEXP prepared = prepared_for(VECTOR_ELT(VECTOR_ELT(steps, k), 0), head);
    const int *step = INTEGER(VECTOR_ELT(VECTOR_ELT(steps, k), 1));
    const double *s = settings_of(prepared, step[0]);
    if ((fits = s && s[MOMENTS] == step[1]))
      updates[k] = update_for(s, ++REAL(VECTOR_ELT(prepared, COUNTS))[step[0]]);
  }
  UNPROTECT(1);
  return fits ? CDR(head) : NULL;
}

void ctr_commit_updates(SEXP steps) {
  for (; steps != R_NilValue; steps = CDR(steps))
    Rf_defineVar(Rf_install("steps"), VECTOR_ELT(CAR(steps), COUNTS),
                 VECTOR_ELT(CAR(steps), STATE));
}

// R calls this when an optimizer's setting is read or changed. A replay would not do that, so the
// function that is being recorded gets no plan.
SEXP call_use_settings(SEXP state) {
  if (is_watched(state))
    ct_refuse_replay(CT_USES_SETTINGS);
  return state;
}

// Steps

// Finds the moments that `s` uses for parameter `i`. False if one has not been made yet.
static bool find_moments(SEXP lists, R_xlen_t i, const double *s, ct_tensor **moments) {
  if (!s)
    CTR_FAIL(CT_ERROR_FILE, "This optimizer is damaged: its settings are not valid.");
  for (int k = 0; k < CT_MOMENTS; k++) {
    SEXP list = element_of(lists, k);
    bool is_used = (int)s[MOMENTS] >> k & 1;
    if (is_used && (list == R_NilValue || element_of(list, i) == R_NilValue))
      return false;
    moments[k] = is_used ? ctr_unwrap(element_of(list, i), "params") : NULL;
  }
  return true;
}

// R/module-fields.R marks a parameter when a module replaces it. A marked parameter that still gets
// gradients is in use elsewhere, and so is not lost.
SEXP call_check_not_lost(SEXP params) {
  SEXP mark = Rf_install("replaced");
  bool has_gradient = false, has_idle = false;
  for (R_xlen_t i = 0; i < Rf_xlength(params); i++) {
    ct_tensor *x = ctr_unwrap(element_of(params, i), "params");
    has_idle = has_idle || (!x->history.grad && ag_requires_grad(x));
    if (x->history.grad)
      has_gradient = true;
    else if (Rf_getAttrib(ctr_pointer_of(element_of(params, i)), mark) != R_NilValue)
      CTR_FAIL(CT_ERROR_GRADIENT,
               "This optimizer has lost parameters: their module has replaced them, by `$to()` or "
               "an assignment.\nMake the optimizer after that.");
  }
  if (!has_gradient)
    CTR_FAIL(CT_ERROR_GRADIENT,
             "No parameter of this optimizer has a gradient, so a step would change nothing.\nCall "
             "`$backward()` first. If the model was cloned, or saved apart from the optimizer, it "
             "has other parameters: save both in one call, or make a new optimizer.");
  if (has_idle) {
    Rf_eval(PROTECT(Rf_lang2(Rf_install("refuse_stray_copies"), params)), ctr_namespace);
    UNPROTECT(1);
  }
  return R_NilValue;
}

// A user may mean to take two steps in a row with one gradient. But it is a mistake if new
// gradients have gone to other tensors in between. A pinned gradient is exempt, since C code may
// have written new values to it.
static void check_is_fresh(ct_tensor *grad) {
  const int64_t stepped_at = ct_base_of(grad)->history.stepped_at;
  if (stepped_at != 0 && stepped_at != ag_grads_given && !ct_buffer_of(grad)->is_pinned)
    CTR_FAIL(CT_ERROR_GRADIENT,
             "This step would use a gradient again, while the new ones have gone to other "
             "tensors.\nIf the model was cloned or loaded, it has other parameters: make a new "
             "optimizer. Otherwise call the optimizer's `$zero_grad()` before `$backward()`.");
}

// `lists` has a list or NULL for each moment. If one that is needed is missing, nothing is done,
// and the result is FALSE. The step counts change in place, so that they stay true if the work
// stops halfway.
SEXP call_optimize(SEXP prepared, SEXP params, SEXP lists) {
  call_check_not_lost(params);
  for (int is_ready = 0; is_ready < 2; is_ready++) {
    for (R_xlen_t i = 0; i < Rf_xlength(params); i++) {
      ct_tensor *x = ctr_unwrap(element_of(params, i), "params"), *moments[CT_MOMENTS];
      const double *s = settings_of(prepared, i);
      if (x->history.grad && !find_moments(lists, i, s, moments))
        return Rf_ScalarLogical(FALSE);
      if (!x->history.grad)
        continue;
      if (!is_ready) {
        check_is_fresh(x->history.grad);
        // A GPU takes steps in one launch only if no copy comes between them.
        ctr_check(ct_device_of(x) == &ct_cpu || ag_prepare_step(x));
        continue;
      }
      double *count = REAL(VECTOR_ELT(prepared, COUNTS)) + i;
      ct_update update = update_for(s, *count + 1);
      if (ct_recorder_now())
        note_update(VECTOR_ELT(prepared, STATE), i, (int)s[MOMENTS]);
      ctr_check(ag_optimize(&update, x, ct_hold(x->history.grad), moments));
      if (x->history.grad)
        ct_base_of(x->history.grad)->history.stepped_at = ag_grads_given;
      ++*count;
    }
  }
  return Rf_ScalarLogical(TRUE);
}

SEXP call_clear_grads(SEXP params) {
  for (R_xlen_t i = 0; i < Rf_xlength(params); i++)
    ag_set_grad(ctr_unwrap(element_of(params, i), "params"), NULL);
  return R_NilValue;
}
