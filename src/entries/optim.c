// The entries for optimizers. R/optim.R has checked the settings.
#include "entries/entries.h"

#include <math.h>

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

// `firsts` and `seconds` are lists of moments, or NULL. The counts of `steps` change in place, so
// that they stay true if the work stops halfway.
SEXP call_optimize(SEXP params, SEXP firsts, SEXP seconds, SEXP steps, SEXP settings) {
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
