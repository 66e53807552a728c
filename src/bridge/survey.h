// What an R function can see: its arguments, the variables that it and the user's functions that it
// calls read from outside, and the contents of the environments among those.
//
// A survey holds a pattern for each such value. A pattern is the value with a placeholder for each
// tensor. While all values match their patterns, the function does the same with its tensors.
#ifndef CTR_SURVEY_H
#define CTR_SURVEY_H

#include "bridge/checks.h"
#include "plan/tape.h"

// The elements of a survey, which is a list. If the function does what no plan can repeat, the
// obstacle is the name of that: "<<-" and a variable, or a function such as "get".
enum { CTR_PATTERN, CTR_VARIABLES, CTR_OPTIMIZERS, CTR_OBSTACLE, CTR_SURVEY_LENGTH };

extern SEXP ctr_placeholder;

void ctr_init_surveys(void);
SEXP ctr_survey(SEXP f, SEXP arguments);

// The R objects of tensors, in memory of the current scope.
typedef struct {
  SEXP *at;
  int count, capacity;
  int skipped; // the first so many placeholders match anything
  // For ctr_compare_survey(), a protected cell. It keeps what an active binding has made.
  SEXP holder;
} ctr_objects;

// Adds the tensors of the arguments and variables to `found`. Returns NULL if all else is as it
// was; otherwise the symbol of the first that differs, which is `...` for the arguments.
SEXP ctr_compare_survey(SEXP survey, SEXP arguments, ctr_objects *found);

SEXP ctr_pattern_of(SEXP value);
bool ctr_matches(SEXP pattern, SEXP value, ctr_objects *found);
// The value of a pattern, with each placeholder replaced by what `next` returns.
SEXP ctr_fill_pattern(SEXP pattern, SEXP (*next)(void *), void *data);

// The value that `symbol` has in `env` or its parents, or NULL if it has none.
SEXP ctr_variable(SEXP symbol, SEXP env, bool inherits);

#endif
