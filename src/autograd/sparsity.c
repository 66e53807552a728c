#include "autograd/sparsity.h"

#include <stdlib.h>

#include "autograd/hooks.h"
#include "autograd/walk.h"
#include "compute/copy.h"
#include "compute/layout.h"
#include "core/device.h"

enum { NODES_BETWEEN_LOOKS = 1024 };

int64_t ag_trace;

typedef struct {
  ct_node *node;
  ct_tensor *sets; // held until its last reader has them; NULL if it depends on no variable
  int64_t readers;
  int64_t first_variable; // for an input; else -1
} entry;

// The nodes that lead to the output, from the oldest input on.
typedef struct {
  entry *entries;
  int64_t count, first_serial;
} history;

// Without `entries`, it only counts.
static bool list_node(const ct_node *node, void *data) {
  history *h = data;
  if (node->serial < h->first_serial)
    return false;
  if (h->entries)
    h->entries[h->count] = (entry){(ct_node *)node, .first_variable = -1};
  h->count++;
  return true;
}

static int by_age(const void *first, const void *second) {
  int64_t a = ((const entry *)first)->node->serial, b = ((const entry *)second)->node->serial;
  return (a > b) - (a < b);
}

static entry *entry_of(const history *h, const ct_node *node) {
  bool is_listed =
      node && node->place >= 0 && node->place < h->count && h->entries[node->place].node == node;
  return is_listed ? &h->entries[node->place] : NULL;
}

// The node that has the operation's inputs and arguments; NULL for one that only its ports use.
static const ct_node *worker_of(const ct_node *node) {
  return node->port >= 0 ? node->edges[0] : node->result_count > 1 ? NULL : node;
}

static bool list_history(history *h, ct_node *last) {
  ag_walk(last, list_node, h);
  if (!(h->entries = ct_workspace(h->count + 1, sizeof(entry))))
    return false;
  h->count = 0;
  ag_walk(last, list_node, h);
  qsort(h->entries, (size_t)h->count, sizeof(entry), by_age);
  for (int64_t place = 0; place < h->count; place++) {
    h->entries[place].node->place = place;
    const ct_node *worker = worker_of(h->entries[place].node);
    for (int i = 0; worker && i < worker->count; i++) {
      entry *input = entry_of(h, worker->edges[i]);
      if (input)
        input->readers++;
    }
  }
  return true;
}

// The last reader is left as the only owner of the sets, so that a write need not copy them.
static ct_tensor *read_sets(entry *at, ct_tensor *none) {
  if (!at || !at->sets)
    return none;
  ct_tensor *sets = ct_snapshot(at->sets);
  if (--at->readers <= 0) {
    ct_release(at->sets);
    at->sets = NULL;
  }
  return sets;
}

static ct_tensor *apply_rule(const history *h, const ct_node *worker, ag_flow *flow) {
  if (!(flow->inputs = ct_workspace(worker->count + 1, sizeof(ct_tensor *))))
    return NULL;
  bool depends = false;
  for (int i = 0; i < worker->count; i++) {
    if (!(flow->inputs[i] = read_sets(entry_of(h, worker->edges[i]), flow->none)))
      return NULL;
    depends |= flow->inputs[i] != flow->none;
  }
  if (!depends || ct_shape_numel(flow->shape) == 0)
    return flow->none;
  flow->node = worker;
  flow->arguments = worker->arguments;
  // A spent node has lost what its rule reads, and the backward pass will refuse it.
  bool has_rule = worker->operation->sparsity && !worker->is_spent;
  return has_rule ? worker->operation->sparsity(flow) : ag_dense_sparsity(flow);
}

static ct_tensor *variables_from(int64_t first, const ct_shape *shape) {
  ct_tensor *x = ct_empty(&ct_cpu, CT_INT32, shape, ct_row_major());
  for (int64_t i = 0, count = x ? ct_numel(x) : 0; i < count; i++)
    ((ct_set *)ct_data(x))[i] = ct_set_of(first + i);
  return x;
}

static bool visit(const history *h, entry *at, ag_flow *flow, bool *calls_host) {
  const ct_node *node = at->node, *worker = worker_of(node);
  if (!worker)
    return true;
  flow->shape = &node->shape;
  ct_tensor *sets = apply_rule(h, worker, flow);
  if (at->first_variable >= 0)
    sets = ag_unite(flow, sets, variables_from(at->first_variable, &node->shape));
  if (sets == flow->none || ct_shape_numel(&node->shape) == 0)
    return sets != NULL;
  // A hook can move a gradient from any element to any other.
  bool has_hooks = ag_are_hooks_set(node->hooks);
  if (has_hooks)
    sets = ag_unite_over(flow, sets, ct_all_dims(&node->shape));
  *calls_host |= has_hooks || (worker->operation && worker->operation->release);
  // A small part that kept sharing the sets of its whole would make each write to those copy them.
  sets = ct_expand(ct_independent(sets), &node->shape);
  at->sets = sets ? ct_retain(sets) : NULL;
  return sets && ct_sets_are_sound(flow->sets);
}

static ct_tensor *propagate(const history *h, ct_node *last, ag_flow *flow, bool *calls_host) {
  bool succeeded = true;
  for (int64_t place = 0; succeeded && place < h->count; place++) {
    ct_scope scope = ct_scope_open();
    succeeded = visit(h, &h->entries[place], flow, calls_host) &&
                (place % NODES_BETWEEN_LOOKS != NODES_BETWEEN_LOOKS - 1 || ct_keep_going());
    ct_scope_close(scope);
  }
  ct_tensor *sets = succeeded ? read_sets(entry_of(h, last), flow->none) : NULL;
  for (int64_t place = 0; place < h->count; place++) {
    if (h->entries[place].sets)
      ct_release(h->entries[place].sets);
  }
  if (flow->numbers)
    ct_release(flow->numbers);
  return sets;
}

bool ag_find_pattern(ct_tensor *output, ct_tensor *const *inputs, int count, ct_links *pattern,
                     bool *calls_host) {
  history h = {.first_serial = INT64_MAX};
  for (int i = 0; i < count; i++) {
    if (!ag_requires_grad(inputs[i]))
      return CT_FAIL(CT_ERROR_GRADIENT, "An input no longer requires grad.");
    const ct_node *node = ag_node_of(inputs[i]);
    if (!node)
      return false;
    h.first_serial = ct_min(h.first_serial, node->serial);
  }
  ct_node *last = ag_requires_grad(output) ? ag_node_of(output) : NULL;
  if (ag_requires_grad(output) && !(last && list_history(&h, last)))
    return false;
  int64_t variables = 0;
  for (int i = 0; i < count; variables += ct_numel(inputs[i++])) {
    entry *at = entry_of(&h, inputs[i]->history.node);
    if (at)
      at->first_variable = variables;
  }
  ag_flow flow = {.none = ct_empty(&ct_cpu, CT_INT32, &(ct_shape){0}, ct_row_major()),
                  .sets = ct_new_sets(variables)};
  if (!flow.none || !flow.sets)
    return false;
  *(ct_set *)ct_data(flow.none) = CT_EMPTY_SET;
  *calls_host = false;
  ct_tensor *rows = ct_expand(propagate(&h, last, &flow, calls_host), &output->shape);
  rows = ct_dense(rows, CT_INT32, ct_row_major());
  return rows && ct_links_of_sets(flow.sets, ct_data(rows), ct_numel(rows), pattern);
}
