// The entries for optimizers. R/optim.R has checked the settings.
#include "entries/entries.h"

#include <math.h>

#include "plan/record.h"

enum { RATE, WEIGHT_DECAY, FIRST, SECOND, EPSILON, FLAG, SETTINGS };

// For SGD, FIRST is the momentum, SECOND the dampening, and FLAG asks for Nesterov's variant.
static ct_update sgd(const double *s, double step) {
  return (ct_update){.rate = s[RATE],
                     .penalty = s[WEIGHT_DECAY],
                     .keep = {s[FIRST]},
                     .gain = {step == 1 ? 1 : 1 - s[SECOND]},
                     .nesterov = s[FLAG] != 0};
}

// For Adam, they are the betas, and FLAG decouples the weight decay.
static ct_update adam(const double *s, double step) {
  return (ct_update){.rate = s[RATE] / (1 - pow(s[FIRST], step)),
                     .penalty = s[FLAG] != 0 ? 0 : s[WEIGHT_DECAY],
                     .shrink = s[FLAG] != 0 ? 1 - s[RATE] * s[WEIGHT_DECAY] : 1,
                     .keep = {s[FIRST], s[SECOND]},
                     .gain = {1 - s[FIRST], 1 - s[SECOND]},
                     .unbias = 1 / sqrt(1 - pow(s[SECOND], step)),
                     .epsilon = s[EPSILON]};
}

static ct_tensor *element_of(SEXP list, R_xlen_t i) {
  if (TYPEOF(list) != VECSXP || i >= XLENGTH(list))
    CTR_FAIL(CT_ERROR_ARGUMENT,
             "This optimizer is damaged: its state does not fit its parameters.");
  return ctr_unwrap(VECTOR_ELT(list, i), "params");
}

// For plans

// The optimizers from outside, then a cell for each of their steps on the tape, the last one first.
// A step is a list of the optimizer, and the number of the parameter and of its moments.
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
  ct_the_recording->update = is_watched(state) ? ct_the_recording->updates++ : -1;
  if (ct_the_recording->update < 0)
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

// A list of the optimizer, its settings and a copy of its step counts, which is added to the
// pairlist after `head` if it is not there.
static SEXP prepared_for(SEXP state, SEXP head) {
  for (SEXP rest = CDR(head); rest != R_NilValue; rest = CDR(rest)) {
    if (VECTOR_ELT(CAR(rest), 0) == state)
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
    SEXP settings = VECTOR_ELT(prepared, 1), counts = VECTOR_ELT(prepared, 2);
    const int *step = INTEGER(VECTOR_ELT(VECTOR_ELT(steps, k), 1)), moments = step[1];
    fits = Rf_isReal(settings) && XLENGTH(settings) == SETTINGS && Rf_isReal(counts) &&
           step[0] < XLENGTH(counts) && (moments == 2 || moments == (REAL(settings)[FIRST] > 0));
    if (fits)
      updates[k] = (moments == 2 ? adam : sgd)(REAL(settings), ++REAL(counts)[step[0]]);
  }
  UNPROTECT(1);
  return fits ? CDR(head) : NULL;
}

void ctr_commit_updates(SEXP steps) {
  for (; steps != R_NilValue; steps = CDR(steps))
    Rf_defineVar(Rf_install("steps"), VECTOR_ELT(CAR(steps), 2), VECTOR_ELT(CAR(steps), 0));
}

// A plan would not see that the function reads or changes a setting.
SEXP call_use_settings(SEXP state) {
  if (is_watched(state))
    ct_refuse_replay(CT_USES_SETTINGS);
  return state;
}

// Steps

// `firsts` and `seconds` are lists of moments, or NULL. The counts of `steps` change in place, so
// that they stay true if the work stops halfway.
SEXP call_optimize(SEXP state, SEXP params, SEXP firsts, SEXP seconds, SEXP steps, SEXP settings) {
  if (!Rf_isReal(steps) || !Rf_isReal(settings) || XLENGTH(settings) != SETTINGS ||
      (firsts == R_NilValue && seconds != R_NilValue))
    CTR_FAIL(CT_ERROR_ARGUMENT, "This optimizer is damaged: its settings are not valid.");
  for (R_xlen_t i = 0; i < XLENGTH(steps); i++) {
    ct_tensor *x = element_of(params, i),
              *moments[] = {firsts == R_NilValue ? NULL : element_of(firsts, i),
                            seconds == R_NilValue ? NULL : element_of(seconds, i)};
    if (!x->history.grad)
      continue;
    ct_update update = (moments[1] ? adam : sgd)(REAL(settings), REAL(steps)[i] + 1);
    if (ct_recorder_now())
      note_update(state, i, (moments[0] != NULL) + (moments[1] != NULL));
    ctr_check(ag_optimize(&update, x, ct_hold(x->history.grad), moments));
    REAL(steps)[i]++;
  }
  return R_NilValue;
}

SEXP call_clear_grads(SEXP params) {
  for (R_xlen_t i = 0; i < Rf_xlength(params); i++)
    ag_set_grad(element_of(params, i), NULL);
  return R_NilValue;
}
