// Reverse-mode differentiation.
#ifndef AG_BACKWARD_H
#define AG_BACKWARD_H

#include "autograd/graph.h"

typedef struct {
  int count;
  ct_tensor *const *outputs;
  ct_tensor *const *seeds; // the outputs' gradients; NULL stands for the 1 of a single number
  // With `inputs`, `results` gets their gradients, or NULL for one that no output depends on.
  // Without `inputs`, gradients are added to the `grad` of leaves.
  int input_count;
  ct_tensor *const *inputs;
  ct_tensor **results;
  bool retain_graph, create_graph;
  // The `is_all_used` of ag_pass for the outputs, in a request that continues another backward
  // pass. If it is NULL, an output counts as all used if it is a single number.
  const bool *is_all_used;
} ag_request;

bool ag_backward(const ag_request *request);

enum { AG_MOST_TANGENTS = 2 };

// What a descriptor's backward function is given. For each input that ag_wants(), it sets one of
// `gradients`, or leaves it NULL on failure. A gradient may have a shape that its input broadcasts
// to, and any dtype and device. It is made with ag_ functions, so that it can be differentiated in
// turn.
struct ag_pass {
  ct_node *node;
  const void *arguments;
  ct_tensor *grad;         // of the first result; it may be written to if only the scope holds it
  ct_tensor *const *grads; // of each result, or NULL for one that has none
  ct_tensor **gradients;
  struct ag_entry **inputs;   // for the functions below
  ct_tensor *const *tangents; // of the inputs, or NULLs; see ops/corner.c
  // Whether the output is known to depend on every element of the result. A zero in `grad` is then
  // a true slope, and not the sign of an unused value. So its product with an infinite slope is not
  // taken to be zero.
  bool is_all_used;
};

static inline bool ag_wants(const ag_pass *pass, int i) {
  return pass->inputs[i] != NULL;
}

// Says that the result depends on every element of input `i`.
void ag_note_all_used(ag_pass *pass, int i);

// Leaves `tangents` for the backward function of input `i`, which is wanted.
void ag_leave_tangents(ag_pass *pass, int i, ct_tensor *const *tangents);

// Sets each wanted gradient by `rule`, from the last input to the first.
void ag_each_input(ag_pass *pass, ct_tensor *(*rule)(ag_pass *pass, int i));

// Takes the gradient that input `i` has gathered so far, or returns NULL if there is none. A rule
// whose gradient is zero in most places can add to that, instead of allocating a new tensor. The
// gradient that it sets must then include that total.
ct_tensor *ag_claim_total(ag_pass *pass, int i);

#endif
