// Running a graph, for one case or for a batch of them.
//
// A *batched* value has one more dimension, its first, which runs over the cases. A node with a
// batched input goes to its operation's batching rule. Without one, it runs once for each case.
#include <string.h>

#include "autograd/graph.h"
#include "compute/revision.h"
#include "graph/graph.h"
#include "ops/mapping.h"
#include "plan/record.h"

enum { NODES_BETWEEN_LOOKS = 256 };

typedef struct {
  const ct_graph *graph;
  int64_t size;
  ct_tensor **tensors; // one for each value, held
  bool *is_batched;    // one for each base
  bool keeps_history;
} run;

static const int32_t *inputs_of(const ct_graph *g, const ct_graph_node *node) {
  return g->links.at + node->inputs;
}

static const int32_t *results_of(const ct_graph *g, const ct_graph_node *node) {
  return g->links.at + node->results;
}

static bool is_batched(const run *r, int32_t value) {
  return value >= 0 && r->is_batched[r->graph->values.at[value].base];
}

static bool has_batched_input(const run *r, const ct_graph_node *node) {
  for (int i = 0; i < node->count; i++) {
    if (is_batched(r, inputs_of(r->graph, node)[i]))
      return true;
  }
  return false;
}

// Which values are batched

// Marks the values as batched, and returns whether any of them was not marked before.
static bool mark_batched(const run *r, const int32_t *values, int count) {
  bool is_new = false;
  for (int i = 0; i < count; i++) {
    is_new |= values[i] >= 0 && !is_batched(r, values[i]);
    if (values[i] >= 0)
      r->is_batched[r->graph->values.at[values[i]].base] = true;
  }
  return is_new;
}

// A tensor that is written with a batched value must be batched from its start. So must one by
// which a batched value is differentiated, since each case has its own gradient. Either can make
// earlier nodes batched, and then they are gone through again.
static void find_batched(const run *r) {
  const ct_graph *g = r->graph;
  for (bool reaches_back = true; reaches_back;) {
    reaches_back = false;
    for (const ct_graph_node *node = g->nodes.at; node < g->nodes.at + g->nodes.count; node++) {
      if (!node->operation || !has_batched_input(r, node))
        continue;
      const int variables = node->operation == &ag_gradients_operation ? node->result_count : 0;
      const int targets = (node->operation->flags & CT_WRITES) != 0;
      reaches_back |= mark_batched(r, inputs_of(g, node), targets);
      reaches_back |= mark_batched(r, inputs_of(g, node) + node->count - variables, variables);
      mark_batched(r, results_of(g, node), node->result_count);
    }
  }
}

// In a batch, the gradient by a captured tensor is taken by a copy of that tensor for each case. If
// an input or another captured tensor had been computed from the original, the gradient would miss
// that path. So all of those must be leaves.
static bool check_no_outside_path(const run *r, ct_tensor *const *inputs) {
  bool has_variable = false, has_way = false;
  for (int32_t v = 0; v < r->graph->values.count; v++) {
    const ct_graph_value *value = &r->graph->values.at[v];
    const ct_tensor *x = value->kind == CT_VALUE_INPUT ? inputs[v] : value->tensor;
    has_variable |= value->kind == CT_VALUE_CAPTURED && is_batched(r, v);
    has_way |= x && !ag_is_leaf(x);
  }
  return !has_variable || !has_way ||
         CT_FAIL(CT_ERROR_UNSUPPORTED, "A gradient leads through work outside the graph.");
}

// Values

static bool set_value(const run *r, int32_t number, ct_tensor *x, bool has_batch) {
  const ct_graph_value *value = &r->graph->values.at[number];
  if (is_batched(r, number) && !has_batch)
    x = ag_repeat_for_cases(x, r->size);
  // An operation may have only passed on a tensor that another value holds. With the extra hold,
  // ag_independent() makes a new tensor even then.
  if (value->is_written || value->kind == CT_VALUE_CONSTANT)
    x = ag_independent(ct_hold(x));
  if (x)
    r->tensors[number] = ct_retain(x);
  return x != NULL;
}

// Whether `x` has the dtype and shape that the value had in the recorded run. With `has_batch`, it
// must also have a first dimension for the cases.
static bool matches_recording(const run *r, int32_t number, const ct_tensor *x, bool has_batch) {
  const ct_graph_value *value = &r->graph->values.at[number];
  if (!x || x->dtype != value->dtype || x->shape.ndim != value->shape.ndim + has_batch)
    return false;
  const ct_shape shape = has_batch ? ct_shape_with(value->shape, 0, r->size) : value->shape;
  return ct_shape_equal(&shape, &x->shape);
}

static bool results_fit(const run *r, const ct_graph_node *node, const ct_invocation *call,
                        bool has_batch) {
  bool all_fit = node->result_count == 0 || call->result_count == node->result_count;
  for (int k = 0; all_fit && k < node->result_count; k++) {
    const int32_t number = results_of(r->graph, node)[k];
    all_fit = number < 0 || matches_recording(r, number, call->results[k], has_batch);
  }
  return all_fit ||
         CT_FAIL(CT_ERROR_SHAPE, "A result has another shape than when it was recorded.");
}

static ct_tensor *take_value(const run *r, int32_t number) {
  ct_tensor *x = r->tensors[number];
  return ct_is_outdated(x) && !ag_restore(x) ? NULL : ct_hold(x);
}

// Nodes

// Sets up the call of a node. Its arguments and its list of inputs are copies, because a batching
// rule may change them.
static bool prepare_call(const run *r, const ct_graph_node *node, ct_batch *batch) {
  const size_t bytes = node->operation->argument_bytes;
  ct_tensor **inputs = ct_workspace(node->count + 1, sizeof(ct_tensor *));
  bool *has_batch = ct_workspace(node->count + 1, sizeof *has_batch);
  void *arguments = ct_workspace(1, bytes + 1);
  if (!inputs || !has_batch || !arguments)
    return false;
  for (int i = 0; i < node->count; i++) {
    const int32_t number = inputs_of(r->graph, node)[i];
    has_batch[i] = is_batched(r, number);
    if (!(inputs[i] = number >= 0 ? take_value(r, number) : NULL) && number >= 0)
      return false;
  }
  if (node->arguments)
    memcpy(arguments, node->arguments, bytes);
  *batch = (ct_batch){{node->operation, node->arguments ? arguments : NULL, node->count, inputs,
                       .weak = node->weak},
                      inputs,
                      arguments,
                      has_batch,
                      r->size};
  return true;
}

static bool run_by_rule(const run *r, const ct_graph_node *node, ct_batch *batch) {
  batch->call.results = batch->call.own_results;
  batch->call.result_count = 1;
  ct_tensor *first = node->operation->batch ? node->operation->batch(batch) : NULL;
  if (first && !(node->operation->flags & CT_GIVES_LIST))
    batch->call.results[0] = first;
  return first && results_fit(r, node, &batch->call, true);
}

// Runs a node once for each case, and stacks the results. Views are refused, since a view of each
// case would not be a view of the batch. So are writes with a gradient rule, since that rule
// depends on where the target lies.
static bool run_case_by_case(const run *r, const ct_graph_node *node, ct_batch *batch) {
  const ct_operation *operation = node->operation;
  if ((operation->flags & (CT_GIVES_VIEWS | CT_WRITES_HISTORY)) ||
      ((operation->flags & CT_WRITES) && operation->backward) ||
      operation == &ag_gradients_operation)
    return CT_FAIL(CT_ERROR_UNSUPPORTED, "`%s` cannot be batched.", operation->name);
  ct_tensor **parts = ct_workspace((r->size + 1) * node->result_count + 1, sizeof(ct_tensor *));
  ct_tensor **inputs = ct_workspace(node->count + 1, sizeof(ct_tensor *));
  if (!parts || !inputs || !prepare_call(r, node, batch))
    return false;
  ct_tensor **stacks = parts + r->size * node->result_count;
  for (int64_t at = 0; at < r->size; at++) {
    for (int i = 0; i < node->count; i++) {
      inputs[i] = batch->is_batched[i] ? ag_case_of(batch->inputs[i], at) : batch->inputs[i];
      if (batch->inputs[i] && !inputs[i])
        return false;
    }
    ct_invocation call = {operation, batch->call.arguments, node->count, inputs,
                          .weak = node->weak};
    if (!ct_dispatch(&call) || !results_fit(r, node, &call, false) ||
        (at % NODES_BETWEEN_LOOKS == NODES_BETWEEN_LOOKS - 1 && !ct_keep_going()))
      return false;
    for (int k = 0; k < node->result_count; k++)
      parts[k * r->size + at] = ag_unsqueeze(call.results[k], 0);
  }
  for (int k = 0; k < node->result_count; k++) {
    const bool is_wanted = results_of(r->graph, node)[k] >= 0;
    stacks[k] = is_wanted ? ag_cat(parts + k * r->size, (int)r->size, 0) : NULL;
  }
  batch->call.results = stacks;
  return true;
}

static bool run_node(const run *r, int32_t place) {
  const ct_graph *g = r->graph;
  const ct_graph_node *node = &g->nodes.at[place];
  const bool has_batch = has_batched_input(r, node);
  ct_batch batch;
  ag_set_recording(node->records_history && r->keeps_history);
  if (!prepare_call(r, node, &batch))
    return false;
  if (has_batch ? !run_by_rule(r, node, &batch) && !run_case_by_case(r, node, &batch)
                : !ct_dispatch(&batch.call) || !results_fit(r, node, &batch.call, false))
    return false;
  for (int k = 0; k < node->result_count; k++) {
    const int32_t number = results_of(g, node)[k];
    if (number >= 0 && !set_value(r, number, batch.call.results[k], has_batch))
      return false;
  }
  for (int i = 0; i < node->count; i++) {
    const int32_t number = inputs_of(g, node)[i];
    if (number >= 0 && g->values.at[number].last_use == place && r->tensors[number]) {
      ct_release(r->tensors[number]);
      r->tensors[number] = NULL;
    }
  }
  return true;
}

static bool run_all(const run *r, ct_tensor *const *inputs, ct_tensor **outputs, bool has_batch) {
  const ct_graph *g = r->graph;
  for (int32_t v = 0; v < g->values.count; v++) {
    ct_tensor *x = v < g->input_count ? inputs[v] : g->values.at[v].tensor;
    if (x && v >= g->input_count && !has_batch && !ct_note_constant(x))
      return false;
    if (x && !set_value(r, v, x, v < g->input_count && has_batch))
      return false;
  }
  for (int32_t place = 0; place < g->nodes.count; place++) {
    const ct_scope scope = ct_scope_open();
    const bool succeeded = !g->nodes.at[place].operation || run_node(r, place);
    ct_scope_close(scope);
    if (!succeeded || (place % NODES_BETWEEN_LOOKS == NODES_BETWEEN_LOOKS - 1 && !ct_keep_going()))
      return false;
  }
  ag_set_recording(r->keeps_history);
  for (int64_t k = 0; k < g->outputs.count; k++) {
    outputs[k] = take_value(r, g->outputs.at[k]);
    if (has_batch && !is_batched(r, g->outputs.at[k]))
      outputs[k] = ag_repeat_for_cases(outputs[k], r->size);
    if (!outputs[k])
      return false;
  }
  return true;
}

// A `size` of -1 stands for one case without a batch.
static bool run_graph(const ct_graph *g, int64_t size, ct_tensor *const *inputs,
                      ct_tensor **outputs, bool keeps_history) {
  const size_t count = (size_t)g->values.count + 1;
  const run r = {g, size, ct_workspace((int64_t)count, sizeof(ct_tensor *)),
                 ct_workspace((int64_t)count, sizeof(bool)), keeps_history};
  if (!r.tensors || !r.is_batched)
    return false;
  memset(r.tensors, 0, count * sizeof(ct_tensor *));
  memset(r.is_batched, 0, count * sizeof(bool));
  if (size >= 0) {
    memset(r.is_batched, true, (size_t)g->input_count * sizeof(bool));
    find_batched(&r);
  }
  const bool was_recording = ag_set_recording(keeps_history);
  const bool succeeded =
      check_no_outside_path(&r, inputs) && run_all(&r, inputs, outputs, size >= 0);
  ag_set_recording(was_recording);
  for (size_t v = 0; v < count; v++) {
    if (r.tensors[v])
      ct_release(r.tensors[v]);
  }
  return succeeded;
}

bool ct_run_graph(const ct_graph *graph, ct_tensor *const *inputs, ct_tensor **outputs) {
  return run_graph(graph, -1, inputs, outputs, true);
}

bool ct_run_batched(const ct_graph *graph, ct_tensor *const *inputs, ct_tensor **outputs,
                    bool keeps_history) {
  return run_graph(graph, inputs[0]->shape.size[0], inputs, outputs, keeps_history);
}
