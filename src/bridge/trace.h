// What R does while a tape is recorded, beyond the tensors that it uses.
#ifndef CTR_TRACE_H
#define CTR_TRACE_H

#include "bridge/guard.h"

// Adds the R values among the arguments of a call to the recording's trace.
void ctr_trace_values(const SEXP *values, int count);

static inline void ctr_trace(const SEXP *values, int count) {
  if (ct_recorder_now())
    ctr_trace_values(values, count);
}

#endif
