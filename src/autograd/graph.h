// The history of tensors. A tracked tensor points to the node that made it, and a node to those of
// its inputs. Nodes keep snapshots of the values that their rule needs, which no later write can
// change, and they own no tensor that has a history, so there are no cycles.
#ifndef AG_GRAPH_H
#define AG_GRAPH_H

#include "core/operation.h"

// An operation with several results has one node that does the work, and a small node for each
// result, called its port, whose only input is the former.
struct ct_node {
  int64_t refs;
  int64_t serial;                // larger than those of its inputs
  const ct_operation *operation; // NULL for a leaf
  int port;                      // which result a port stands for, or -1
  ct_tensor *owner;              // whose `grad` receives the gradient; not counted
  ct_shape shape;
  ct_dtype dtype;
  const ct_device *device;
  int count, result_count, kept_count;
  ct_node **edges;  // NULL for an input that is not tracked
  ct_tensor **kept; // the inputs, then the results; NULL for those that are not needed
  ct_node **ports;  // those that are alive; not counted
  void *arguments;
  bool must_release; // them
  void *hooks;       // see autograd/hooks.h
  // The latest of the watched tensors that it depends on, or 0, and the narrowest dtype on the way.
  int64_t watch;
  ct_dtype narrowest;
  unsigned fixed_inputs; // a bit for each that a trace knows not to move; see autograd/sparsity.h
  int64_t cut_round;     // see autograd/cuts.h
  bool is_spent;         // its kept values are gone
  int64_t weight;        // an upper bound on the bytes that it keeps alive
  uint64_t visit;        // which walk last came here, and this node's place in it
  int64_t place;
  uint64_t mirror_round; // for the host: when it last made a mirror of this node, and that mirror
  void *mirror;
  ct_node *next_in_line; // to be freed, or mirrored
};

static inline bool ag_is_fixed(const ct_node *node, int i) {
  return i < 32 && (node->fixed_inputs >> i & 1);
}

// Whether operations are recorded. Returns the setting as it was.
bool ag_set_recording(bool on);
bool ag_is_recording(void);

// Whether gradients can flow through `x`; and whether an operation on `inputs` would be recorded.
bool ag_requires_grad(const ct_tensor *x);
bool ag_tracks(ct_tensor *const *inputs, int count);
// For a tensor that requires grad. NULL only on failure.
ct_node *ag_node_of(ct_tensor *x);

// Gives the float results of a finished call their history. An input must be tracked.
bool ag_record(const ct_invocation *call);

// Gives `x` the node of `from`, if that has one.
void ag_take_history(ct_tensor *x, const ct_tensor *from);

// For a descriptor's `keeps`. A factor is kept if the other of the first two inputs is tracked.
bool ag_keep_inputs(const ct_invocation *call, int i);
bool ag_keep_results(const ct_invocation *call, int i);
bool ag_keep_all(const ct_invocation *call, int i);
bool ag_keep_factors(const ct_invocation *call, int i);

// Half floats would overflow inside a rule, so their gradients are rounded only when delivered.
static inline ct_dtype ag_gradient_dtype(const ct_node *node) {
  return ct_dtypes[node->dtype].compute;
}

// For rules: kept values, with their history. Half floats are widened.
ct_tensor *ag_input(ct_node *node, int i);
ct_tensor *ag_result(ct_node *node, int k);

// A tensor without values, whose history is `node`.
ct_tensor *ag_placeholder(ct_node *node);

static inline ct_tensor *ag_output(ct_node *node) {
  return ag_result(node, 0);
}

ct_node *ag_retain(ct_node *node);
void ag_release(ct_node *node);
// Lets go of the kept values.
void ag_spend(ct_node *node);

// The serial number that the next node will at least have.
int64_t ag_next_serial(void);
// Whether a backward pass has spent one of the nodes, from that serial number on, that lead to it.
bool ag_has_spent_node(ct_node *node, int64_t first_serial);
// Gives `x` a node of that operation, which is spent, and depends on the inputs that require grad.
bool ag_give_spent_node(ct_tensor *x, const ct_operation *operation, ct_tensor *const *inputs,
                        int count);

bool ag_is_leaf(const ct_tensor *x);
bool ag_set_requires_grad(ct_tensor *x, bool wanted);
// `x` no longer requires grad, leaf or not.
bool ag_forget_history(ct_tensor *x);
bool ag_retain_grad(ct_tensor *x);
// `grad` may be NULL. Otherwise it has the shape and dtype of `x`, and nobody else holds it.
void ag_set_grad(ct_tensor *x, ct_tensor *grad);
// How often any tensor has been given a gradient, or has had one added to its own.
extern int64_t ag_grads_given;

#endif
