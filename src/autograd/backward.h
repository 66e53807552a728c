// Reverse-mode differentiation.
#ifndef AG_BACKWARD_H
#define AG_BACKWARD_H

#include "core/tensor.h"

typedef struct {
  int count;
  ct_tensor *const *outputs;
  ct_tensor *const *seeds; // their gradients; NULL stands for the 1 of a single number
  // With `inputs`, `results` gets their gradients, or NULL for one that no output depends on.
  // Without, gradients are added to the `grad` of leaves.
  int input_count;
  ct_tensor *const *inputs;
  ct_tensor **results;
  bool retain_graph, create_graph;
} ag_request;

bool ag_backward(const ag_request *request);

// For a rule whose gradient is zero in most places, before it allocates: what its input has
// gathered so far, or NULL. The rule must return the sum of that and its own gradient.
ct_tensor *ag_claim_total(void);

#endif
