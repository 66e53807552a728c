#include "autograd/cuts.h"

#include <string.h>

#include "autograd/walk.h"
#include "compute/copy.h"
#include "compute/layout.h"
#include "ops/ops.h"

// A cut at a result with fewer than LEAST_ELEMENTS elements cannot save many passes. MOST_VARIABLES
// limits the variables that go into one element of a cut, because the work of J' H J grows with the
// square of their number.
enum { LEAST_ELEMENTS = 8, MOST_VARIABLES = 32 };

struct ag_cut_state ag_cuts;

bool ag_set_cuts(ct_tensor *const *tensors, int count) {
  ag_cuts.round++;
  for (int i = 0; i < count; i++) {
    ct_node *node = ag_node_of(tensors[i]);
    if (!node)
      return false;
    node->cut_round = ag_cuts.round;
  }
  return true;
}

ct_tensor *ag_relay(ct_tensor *grad) {
  if (!grad || !ag_tracks(&grad, 1))
    return grad;
  ct_tensor *copy = ag_clone(grad);
  if (copy)
    copy->history.node->cut_round = ag_cuts.round;
  return copy;
}

// A subscript without a tensor of positions is no gather. It has only one input, so the count
// leaves it out.
static bool is_candidate(const ct_node *node) {
  const char *name = node->operation->name;
  return node->count > 1 && ct_is_float(node->dtype) &&
         ct_shape_numel(&node->shape) >= LEAST_ELEMENTS &&
         (!strcmp(name, "index") || !strcmp(name, "matmul") || !strcmp(name, "sparse_product"));
}

// The nodes are observed from the oldest on, which is also the order of the candidates. So a node
// can only be candidate number `next`.
typedef struct {
  ct_tensor *const *candidates;
  bool *is_useful;
  int count, next;
} rating;

// Decides whether a cut at this node is useful, if the node is a candidate. It is not where most
// elements depend on most of the variables, as in a dense product, since it would separate nothing.
static bool rate_candidate(const ct_node *node, ct_tensor *elements, ag_flow *flow, void *data) {
  rating *r = data;
  if (r->next == r->count || r->candidates[r->next]->history.node != node)
    return true;
  if (!(elements = ct_dense(ct_expand(elements, &node->shape), CT_INT32, ct_row_major())))
    return false;
  const double count = (double)ct_numel(elements);
  double total = 0, squares = 0;
  ct_start_union(flow->sets);
  for (int64_t i = 0; i < ct_numel(elements); i++) {
    const ct_set set = ((const ct_set *)ct_data(elements))[i];
    const double size = (double)ct_least_members(flow->sets, set);
    total += size;
    squares += size * size;
    ct_add_to_union(flow->sets, set);
  }
  const double distinct = (double)ct_least_members(flow->sets, ct_end_union(flow->sets));
  r->is_useful[r->next++] = total > distinct && distinct > 4 * total / count &&
                            squares <= count * MOST_VARIABLES * MOST_VARIABLES;
  return true;
}

const bool *ag_rate_candidates(ct_tensor *output, ct_tensor *const *inputs, int count,
                               ct_tensor *const *candidates, int candidate_count) {
  rating r = {candidates, ct_zeroed(candidate_count, sizeof(bool)), candidate_count, 0};
  return r.is_useful && ag_follow_sets(output, inputs, count, rate_candidate, &r) ? r.is_useful
                                                                                  : NULL;
}

static ct_tensor *stand_in_for(ct_node *node) {
  ct_tensor *zeros = ct_snapshot(ag_to_device(ag_zeros(&node->shape, node->dtype), node->device));
  ct_tensor *holder = zeros ? ag_placeholder(node) : NULL;
  if (holder)
    ag_take_history(zeros, holder);
  return holder ? zeros : NULL;
}

ct_tensor **ag_list_candidates(ct_tensor *output, ct_tensor *const *inputs, int count, int *found) {
  ag_history h;
  if (!ag_list_history(output, inputs, count, &h))
    return NULL;
  ct_tensor **candidates = ct_workspace(h.count + 1, sizeof(ct_tensor *));
  *found = 0;
  for (int64_t place = 0; candidates && place < h.count; place++) {
    ct_node *node = h.nodes[place];
    if (h.depends[place] && ag_calls_host(node)) {
      *found = 0;
      break;
    }
    if (h.depends[place] && node->operation && is_candidate(node) &&
        !(candidates[(*found)++] = stand_in_for(node)))
      return NULL;
  }
  return candidates;
}
