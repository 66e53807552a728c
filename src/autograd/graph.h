// The history of tensors. A tracked tensor points to the node that made it, and a node to those of
// its inputs. Nodes keep snapshots of the values that their rule needs, which no later write can
// change, and they own no tensor that has a history, so there are no cycles.
#ifndef AG_GRAPH_H
#define AG_GRAPH_H

#include "core/tensor.h"

// The gradient of input `i`, from that of the output. It may have a shape that the input broadcasts
// to, and any dtype and device. Rules use the ag_ operations, so that they can be differentiated in
// turn. Inputs are served from the last to the first.
typedef ct_tensor *(*ag_rule)(ct_node *node, ct_tensor *grad, int i);

// Bit i stands for input i.
enum { AG_OUTPUT = 1 << 8, AG_INPUTS = AG_OUTPUT - 1, AG_KEEPABLE_INPUTS = 4 };

typedef struct {
  const char *name;
  ag_rule rule;
  int count; // of inputs
  ct_tensor *const *inputs;
  int keep; // the values to keep
  const void *data;
  size_t bytes; // of `data`, which is copied
  int extra_count;
  ct_tensor *const *extras;    // more values to keep, with no history; they may be NULL
  void (*release)(void *data); // called when the kept values are let go
} ag_op;

struct ct_node {
  int64_t refs;
  int64_t serial; // larger than those of its inputs
  const char *name;
  ag_rule rule;     // NULL for a leaf
  ct_tensor *owner; // whose `grad` receives the gradient; not counted
  ct_shape shape;
  ct_dtype dtype;
  const ct_device *device;
  int count, kept_count;
  ct_node **edges;  // NULL for an input that is not tracked
  ct_tensor **kept; // the output, the first inputs, then the extras
  void *data;
  void (*release)(void *data);
  // The latest of the watched tensors that it depends on, or 0, and the narrowest dtype on the way.
  int64_t watch;
  ct_dtype narrowest;
  bool is_spent;  // its kept values are gone
  int64_t weight; // an upper bound on the bytes that it keeps alive
  uint64_t visit; // which walk last came here, and this node's place in it
  int64_t place;
  uint64_t mirror_round; // for the host: when it last made a mirror of this node, and that mirror
  void *mirror;
  ct_node *next_in_line; // to be freed, or mirrored
};

// Whether operations are recorded. Returns the setting as it was.
bool ag_set_recording(bool on);
bool ag_is_recording(void);

// Whether gradients can flow through `x`; and whether an operation on `inputs` would be recorded.
bool ag_requires_grad(const ct_tensor *x);
bool ag_tracks(ct_tensor *const *inputs, int count);
// For a tensor that requires grad. NULL only on failure.
ct_node *ag_node_of(ct_tensor *x);

// Gives `out` a node, if it is a float and the inputs are tracked. Returns `out`, or NULL on
// failure.
ct_tensor *ag_record(ct_tensor *out, ag_op op);
// The same for an operation with no rule, which fails by `name` if a gradient reaches it.
ct_tensor *ag_record_no_rule(ct_tensor *out, const char *name, ct_tensor *const *inputs, int count);

// Gives `x` the node of `from`, if that has one. Cannot fail.
bool ag_take_history(ct_tensor *x, const ct_tensor *from);

// Half floats would overflow inside a rule, so their gradients are rounded only when delivered.
static inline ct_dtype ag_gradient_dtype(const ct_node *node) {
  return ct_dtypes[node->dtype].compute;
}

// For rules: kept values, with their history. Half floats are widened.
ct_tensor *ag_input(ct_node *node, int i);
ct_tensor *ag_output(ct_node *node);
static inline ct_tensor *ag_extra(const ct_node *node, int i) {
  return node->kept[1 + AG_KEEPABLE_INPUTS + i];
}

ct_node *ag_retain(ct_node *node);
void ag_release(ct_node *node);
// Lets go of the kept values.
void ag_spend(ct_node *node);

bool ag_is_leaf(const ct_tensor *x);
bool ag_set_requires_grad(ct_tensor *x, bool wanted);
bool ag_retain_grad(ct_tensor *x);
// `grad` may be NULL. Otherwise it has the shape and dtype of `x`, and nobody else holds it.
void ag_set_grad(ct_tensor *x, ct_tensor *grad);

#endif
