#include "autograd/sparsity.h"

#include "autograd/cuts.h"
#include "autograd/hooks.h"
#include "autograd/walk.h"
#include "compute/copy.h"
#include "compute/layout.h"
#include "core/device.h"

enum { NODES_BETWEEN_LOOKS = 1024 };

int64_t ag_trace;

typedef struct {
  ct_tensor *sets; // held until its last reader has them; NULL if it depends on no variable
  int64_t readers;
  int64_t first_variable; // the number of an input's first element; else -1
} entry;

typedef struct {
  ag_history history;
  entry *entries; // one for each node
  ag_observer observe;
  void *data;
} analysis;

static entry *entry_of(const analysis *a, const ct_node *node) {
  const int64_t place = ag_place_in(&a->history, node);
  return place >= 0 ? &a->entries[place] : NULL;
}

// Returns the node that has the operation's inputs and arguments, which for a port is the node
// behind it. A node with several results gives NULL, because it is visited through its ports.
static const ct_node *worker_of(const ct_node *node) {
  return node->port >= 0 ? node->edges[0] : node->result_count > 1 ? NULL : node;
}

static void count_readers(const analysis *a) {
  for (int64_t place = 0; place < a->history.count; place++) {
    a->entries[place] = (entry){.first_variable = -1};
    const ct_node *worker = worker_of(a->history.nodes[place]);
    for (int i = 0; worker && i < worker->count; i++) {
      entry *input = entry_of(a, worker->edges[i]);
      if (input)
        input->readers++;
    }
  }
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

static ct_tensor *apply_rule(const analysis *a, const ct_node *worker, ag_flow *flow) {
  if (!(flow->inputs = ct_workspace(worker->count + 1, sizeof(ct_tensor *))))
    return NULL;
  bool depends = false;
  for (int i = 0; i < worker->count; i++) {
    if (!(flow->inputs[i] = read_sets(entry_of(a, worker->edges[i]), flow->none)))
      return NULL;
    depends |= flow->inputs[i] != flow->none;
  }
  if (!depends || ct_shape_numel(flow->shape) == 0 || ag_is_cut(worker, AG_CUTS_STOP))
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

static bool find_node_sets(const analysis *a, int64_t place, ag_flow *flow) {
  entry *at = &a->entries[place];
  const ct_node *node = a->history.nodes[place], *worker = worker_of(node);
  if (!worker)
    return true;
  flow->shape = &node->shape;
  ct_tensor *sets = apply_rule(a, worker, flow);
  if (at->first_variable >= 0)
    sets = ag_unite(flow, sets, variables_from(at->first_variable, &node->shape));
  // A hook can move a gradient from any element to any other.
  if (sets != flow->none && ag_are_hooks_set(node->hooks))
    sets = ag_unite_over(flow, sets, ct_all_dims(&node->shape));
  if (!sets || !a->observe(node, sets, flow, a->data))
    return false;
  if (sets == flow->none || ct_shape_numel(&node->shape) == 0)
    return true;
  // The sets are made independent. If a small part kept sharing the sets of its whole, each write
  // to those would have to copy them all.
  sets = ct_expand(ct_independent(sets), &node->shape);
  at->sets = sets ? ct_retain(sets) : NULL;
  return sets && ct_sets_are_sound(flow->sets);
}

// Visits all nodes, and returns the sets of the last one, which is the output.
static ct_tensor *propagate(const analysis *a, ag_flow *flow) {
  const int64_t count = a->history.count;
  bool succeeded = true;
  for (int64_t place = 0; succeeded && place < count; place++) {
    ct_scope scope = ct_scope_open();
    succeeded = find_node_sets(a, place, flow) &&
                (place % NODES_BETWEEN_LOOKS != NODES_BETWEEN_LOOKS - 1 || ct_keep_going());
    ct_scope_close(scope);
  }
  entry *last = count > 0 ? &a->entries[count - 1] : NULL;
  ct_tensor *sets = succeeded ? read_sets(last, flow->none) : NULL;
  for (int64_t place = 0; place < count; place++) {
    if (a->entries[place].sets)
      ct_release(a->entries[place].sets);
  }
  if (flow->numbers)
    ct_release(flow->numbers);
  return sets;
}

static ct_tensor *analyse(analysis *a, ct_tensor *output, ct_tensor *const *inputs, int count,
                          ag_flow *flow) {
  if (!ag_list_history(output, inputs, count, &a->history) ||
      !(a->entries = ct_workspace(a->history.count + 1, sizeof(entry))))
    return NULL;
  count_readers(a);
  int64_t variables = 0;
  for (int i = 0; i < count; variables += ct_numel(inputs[i++])) {
    entry *at = entry_of(a, inputs[i]->history.node);
    if (at)
      at->first_variable = variables;
  }
  *flow = (ag_flow){.none = ct_empty(&ct_cpu, CT_INT32, &(ct_shape){0}, ct_row_major()),
                    .sets = ct_new_sets(variables)};
  if (!flow->none || !flow->sets)
    return NULL;
  *(ct_set *)ct_data(flow->none) = CT_EMPTY_SET;
  return propagate(a, flow);
}

bool ag_follow_sets(ct_tensor *output, ct_tensor *const *inputs, int count, ag_observer observe,
                    void *data) {
  ag_flow flow = {0};
  return analyse(&(analysis){.observe = observe, .data = data}, output, inputs, count, &flow) &&
         ct_sets_are_sound(flow.sets);
}

static bool note_cost_of_pass(const ct_node *node, ct_tensor *sets, ag_flow *flow, void *data) {
  enum { ELEMENTS_PER_LAUNCH = 200 };
  ag_pattern *pattern = data;
  if (sets == flow->none)
    return true;
  const ct_node *worker = worker_of(node);
  pattern->calls_host |= ag_calls_host(node) || ag_calls_host(worker);
  pattern->work += (double)ct_shape_numel(&node->shape) + ELEMENTS_PER_LAUNCH;
  for (int i = 0; i < worker->kept_count; i++)
    pattern->work += worker->kept[i] ? (double)ct_numel(worker->kept[i]) : 0;
  return true;
}

bool ag_find_pattern(ct_tensor *output, ct_tensor *const *inputs, int count, ag_pattern *pattern) {
  *pattern = (ag_pattern){0};
  ag_flow flow = {0};
  ct_tensor *rows = analyse(&(analysis){.observe = note_cost_of_pass, .data = pattern}, output,
                            inputs, count, &flow);
  rows = ct_dense(ct_expand(rows, &output->shape), CT_INT32, ct_row_major());
  return rows && ct_links_of_sets(flow.sets, ct_data(rows), ct_numel(rows), &pattern->links);
}
