// The tensors from outside that a function can see, and the key that says which plans fit them.
#ifndef CT_INPUTS_H
#define CT_INPUTS_H

#include "core/tensor.h"

typedef struct {
  // Distinct and evaluated: first those that were `given`, then their bases and gradients.
  ct_tensor **tensors;
  int count, given;
  // The key holds all that a tape depends on: layouts, which buffers are shared, what requires grad
  // or may hold NA, and the engine's settings. It leaves out the values, and where views start.
  int64_t *key, key_length;
  // The caller's scope has at least this many references to each given tensor, or it is 0 if that
  // is not known. A replay may take over the memory of a tensor that has just one more reference;
  // see plan/handover.h.
  int holds;
} ct_inputs;

// In memory of the current scope.
bool ct_gather_inputs(ct_tensor *const *given, int count, ct_inputs *inputs);

// Tensors and buffers have a mark, by which one walk at a time numbers them. Each walk has a stamp.

int64_t ct_new_stamp(void);

static inline int64_t ct_mark(int64_t stamp, int32_t number) {
  return (int64_t)((uint64_t)stamp << 26 | ((uint64_t)(number + 4) & 0x3FFFFFF));
}

static inline int64_t ct_stamp_of(int64_t mark) {
  return mark >> 26;
}

static inline int32_t ct_number_of(int64_t mark) {
  return (int32_t)(mark & 0x3FFFFFF) - 4;
}

#endif
