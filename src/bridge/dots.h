// The dots of an R function's frame. Reading one evaluates it.
#ifndef CTR_DOTS_H
#define CTR_DOTS_H

#include "bridge/guard.h"

// With more than a few dots, `all` is the list of their values, and none of them may be empty.
typedef struct {
  SEXP frame, all;
  int count;
} ctr_dots;

void ctr_init_dots(void);

// The environment from which the running function that has `frame` was called.
SEXP ctr_caller_of(SEXP frame);

// The caller protects `all`, unless there are no more dots than a tensor has dimensions.
ctr_dots ctr_dots_of(SEXP frame);
bool ctr_has_named_dots(SEXP frame);
bool ctr_is_empty_dot(const ctr_dots *given, int k);
// Returns the value of dot `k`, or R's NULL if it is empty.
SEXP ctr_dot_at(const ctr_dots *given, int k);

#endif
