// The dispatcher. It is the one place that applies a descriptor, widens half floats and records
// for gradients.
#ifndef CT_DISPATCH_H
#define CT_DISPATCH_H

#include "core/operation.h"

// Returns the first result, or NULL on failure. The others are in `call->results`.
ct_tensor *ct_dispatch(ct_invocation *call);
// For the recorder of graphs, which has seen the call.
ct_tensor *ct_dispatch_unseen(ct_invocation *call);

static inline ct_tensor *ct_run(const ct_operation *operation, const void *arguments, int count,
                                ct_tensor *const *inputs) {
  ct_invocation call;
  call.operation = operation;
  call.arguments = arguments;
  call.count = count;
  call.inputs = inputs;
  call.weak = 0;
  return ct_dispatch(&call);
}

// The same for an operation with several results.
bool ct_run_all(const ct_operation *operation, const void *arguments, ct_tensor *input,
                ct_tensor **results);

// Whether a write of `value` to `target` becomes part of a history, and whether it may.
bool ct_records_write(ct_tensor *target, ct_tensor *value);
bool ct_check_recordable(ct_tensor *target);

#endif
