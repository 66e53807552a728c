// A walk over the nodes that lead to a tensor, without recursion.
#ifndef AG_WALK_H
#define AG_WALK_H

#include "autograd/graph.h"

// Calls `visit` once on `node`, and once on each input of every node for which it gives true.
// `visit` must not start another walk or a backward pass.
void ag_walk(ct_node *node, bool (*visit)(const ct_node *node, void *data), void *data);

#endif
