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
  ct_tensor *owner;              // the tensor whose `grad` gets the gradient; not counted in refs
  ct_shape shape;
  ct_dtype dtype;
  const ct_device *device;
  int count, result_count, kept_count;
  ct_node **edges;  // NULL for an input that is not tracked
  ct_tensor **kept; // the inputs, then the results; NULL for those that are not needed
  ct_node **ports;  // the ports that are alive; not counted in their refs
  void *arguments;
  bool must_release; // whether the operation's `release` is still to be called on `arguments`
  void *hooks;       // see autograd/hooks.h
  // `watch` is the latest mark among the watched tensors that the node depends on, or 0.
  // `narrowest` is the narrowest dtype on the way from those tensors.
  int64_t watch;
  ct_dtype narrowest;
  unsigned fixed_inputs; // a bit for each input known not to move; see autograd/sparsity.h
  int64_t cut_round;     // see autograd/cuts.h
  bool is_spent;         // its kept values are gone
  int64_t weight;        // an upper bound on the bytes that it keeps alive
  uint64_t visit;        // which walk last came here, and this node's place in it
  int64_t place;
  uint64_t mirror_round; // for the host: when it last made a mirror of this node, and that mirror
  void *mirror;
  ct_node *next_in_line; // in a list of nodes to be freed, walked or mirrored
};

static inline bool ag_is_fixed(const ct_node *node, int i) {
  return i < 32 && (node->fixed_inputs >> i & 1);
}

// Turns the recording of histories on or off, and returns the setting as it was.
bool ag_set_recording(bool on);
bool ag_is_recording(void);

// The first says whether gradients can flow through `x`, and the second whether an operation on
// `inputs` would be recorded.
bool ag_requires_grad(const ct_tensor *x);
bool ag_tracks(ct_tensor *const *inputs, int count);
// Returns the node of a tensor that requires grad. The result is NULL only on failure.
ct_node *ag_node_of(ct_tensor *x);

// Gives the float results of a finished call their history. An input must be tracked.
bool ag_record(const ct_invocation *call);

// Gives `x` the node of `from`, if that has one.
void ag_take_history(ct_tensor *x, const ct_tensor *from);

// These are the common choices for a descriptor's `keeps`. The last is for products: it keeps each
// of the first two inputs only if the other is tracked, and keeps all further inputs.
bool ag_keep_inputs(const ct_invocation *call, int i);
bool ag_keep_results(const ct_invocation *call, int i);
bool ag_keep_all(const ct_invocation *call, int i);
bool ag_keep_factors(const ct_invocation *call, int i);

// Half floats would overflow inside a rule, so their gradients are rounded only when delivered.
static inline ct_dtype ag_gradient_dtype(const ct_node *node) {
  return ct_dtypes[node->dtype].compute;
}

// These give a rule the values that its node has kept, with their history. Half floats are widened.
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

// No node that is made from now on has a lower serial number than this.
int64_t ag_next_serial(void);
// Whether a backward pass has spent `node`, or a node that leads to it and has a serial number of
// `first_serial` or more.
bool ag_has_spent_node(ct_node *node, int64_t first_serial);
// Gives `x` a node of that operation that is already spent. The node depends on those of the
// `inputs` that require grad.
bool ag_give_spent_node(ct_tensor *x, const ct_operation *operation, ct_tensor *const *inputs,
                        int count);

bool ag_is_leaf(const ct_tensor *x);
bool ag_set_requires_grad(ct_tensor *x, bool wanted);
// Makes `x` stop requiring grad, whether it is a leaf or not.
bool ag_forget_history(ct_tensor *x);
bool ag_retain_grad(ct_tensor *x);
// `grad` may be NULL. Otherwise it has the shape and dtype of `x`, and nobody else holds it.
void ag_set_grad(ct_tensor *x, ct_tensor *grad);
// How often any tensor has been given a gradient, or has had one added to its own.
extern int64_t ag_grads_given;

#endif
