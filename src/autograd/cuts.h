// Cuts in a history, which keep a sparse Hessian cheap where effects are crossed.
//
// In `a[i] + b[j]`, each element of `a` meets many of `b`, so the Hessian takes many colours. But
// each element of `a[i]` meets only one of `b[j]`. A *cut* makes the result of such a gather a
// variable of its own. With u the variables, z the cuts and J the Jacobian of (u, z) by u, the
// Hessian by u is J' H J. Here H is the Hessian by (u, z) of the Lagrangian, in which the gradient
// that reaches each cut is a constant multiplier. R/derivatives-cuts.R puts that together.
#ifndef AG_CUTS_H
#define AG_CUTS_H

#include "autograd/graph.h"

typedef enum {
  AG_CUTS_OPEN,  // cuts have no effect
  AG_CUTS_RELAY, // a backward pass hands each one's gradient on through a new node, also a cut
  AG_CUTS_STOP   // neither gradients nor sets of variables pass them
} ag_cut_mode;

// The mode of all cuts. A node is cut if its `cut_round` equals `round`.
extern struct ag_cut_state {
  ag_cut_mode mode;
  int64_t round;
} ag_cuts;

static inline bool ag_is_cut(const ct_node *node, ag_cut_mode mode) {
  return ag_cuts.mode == mode && node->cut_round == ag_cuts.round;
}

// The nodes of these tensors, which require grad, become the only cuts.
bool ag_set_cuts(ct_tensor *const *tensors, int count);
// Returns a copy of `grad` with a new node, which is cut. A `grad` that is not tracked is returned
// as it is.
ct_tensor *ag_relay(ct_tensor *grad);

// The *candidates* are the gathers and products between some inputs and an output, from the oldest
// on. There are none if a backward pass would run the host's code. Each is returned as a tensor of
// zeros whose history is the candidate's node. Returns NULL on failure.
ct_tensor **ag_list_candidates(ct_tensor *output, ct_tensor *const *inputs, int count, int *found);
// Says for each candidate whether a cut there is useful: few variables go into each of its
// elements, and some variables go into several elements. This needs the trace in which the output
// was computed.
const bool *ag_rate_candidates(ct_tensor *output, ct_tensor *const *inputs, int count,
                               ct_tensor *const *candidates, int candidate_count);

#endif
