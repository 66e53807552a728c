// A walk over the nodes that lead to a tensor, without recursion.
#ifndef AG_WALK_H
#define AG_WALK_H

#include "autograd/graph.h"

// Calls `visit` once on `node`, and once on each input of every node for which it gives true.
// `visit` must not start another walk or a backward pass.
void ag_walk(ct_node *node, bool (*visit)(const ct_node *node, void *data), void *data);

// The nodes that lead to an output, in the order in which they were made. Nodes that are older than
// all of the given inputs are left out. They belong to the current scope. Each node's `place` holds
// until the next walk or backward pass.
typedef struct {
  ct_node **nodes;
  bool *depends; // for each, whether it is one of the inputs or has one in its history
  int64_t count;
} ag_history;

bool ag_list_history(ct_tensor *output, ct_tensor *const *inputs, int count, ag_history *history);

// Returns the place of `node` in the history, or -1 if it is NULL or not listed.
static inline int64_t ag_place_in(const ag_history *history, const ct_node *node) {
  const bool is_listed = node && node->place >= 0 && node->place < history->count &&
                         history->nodes[node->place] == node;
  return is_listed ? node->place : -1;
}

// Whether a backward pass runs a hook or a rule of the host's at this node.
bool ag_calls_host(const ct_node *node);

#endif
