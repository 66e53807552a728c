// Faults on demand, so that the tests can reach every path that a failure takes.
#ifndef CT_FAULTS_H
#define CT_FAULTS_H

#include "core/status.h"
#include "core/thread.h"

typedef enum { CT_FAULT_MEMORY, CT_FAULT_INTERRUPT, CT_FAULT_KINDS } ct_fault;

// Which of the coming allocations, or looks for an interrupt, is to fail. 0 is none.
extern int64_t ct_fault_countdowns[CT_FAULT_KINDS];

static inline bool ct_fault_is_due(ct_fault kind) {
  return ct_fault_countdowns[kind] > 0 && !ct_engine_is_shared && --ct_fault_countdowns[kind] == 0;
}

#endif
