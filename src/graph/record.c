// Recording a graph at the dispatcher.
//
// Each operation is first listed whole. If it is composed, its parts are listed after it as it
// runs. When it has finished, either the whole operation or its parts are struck from the list.
#include <stdlib.h>
#include <string.h>

#include "autograd/graph.h"
#include "compute/copy.h"
#include "graph/graph.h"
#include "ops/ops.h"

enum { NO_TENSOR = -1, UNKNOWN = -2, MOST_NODES = 1 << 20 };

// An operation that is running, and whose parts are being listed.
typedef struct {
  bool stays_whole;
  bool makes_varying; // a tensor that it makes outside the dispatcher may depend on the inputs
  bool has_written;
} frame;

typedef struct recorder {
  struct recorder *outer;
  ct_graph *graph;
  frame *frame;  // NULL between the host's calls
  bool is_muted; // inside an operation that is listed whole
  bool has_failed, lists_rules;
  // An open hash table from the id of a tensor to the number of its value, plus 1.
  int32_t *table;
  int64_t table_size, table_count;
} recorder;

static recorder *innermost;

// Values

static int32_t *entry_for(const recorder *r, int64_t id) {
  const ct_graph *g = r->graph;
  int64_t at = (int64_t)(ct_mix(0, (uint64_t)id) & (uint64_t)(r->table_size - 1));
  // An entry is left behind when its value is struck out, and then matches no tensor.
  while (r->table[at] &&
         (r->table[at] > g->values.count || g->values.at[r->table[at] - 1].tensor_id != id))
    at = (at + 1) & (r->table_size - 1);
  return &r->table[at];
}

static int32_t find_value(const recorder *r, const ct_tensor *x) {
  const int32_t entry = x->id && r->table ? *entry_for(r, x->id) : 0;
  return entry ? entry - 1 : UNKNOWN;
}

static bool make_room_in_table(recorder *r) {
  const ct_graph *g = r->graph;
  if (2 * (r->table_count + 1) < r->table_size)
    return true;
  int64_t size = 64;
  while (size < 8 * g->values.count)
    size *= 2;
  free(r->table);
  r->table_size = 0;
  if (!(r->table = ct_object_alloc((size_t)size * sizeof *r->table)))
    return false;
  memset(r->table, 0, (size_t)size * sizeof *r->table);
  r->table_size = size;
  r->table_count = g->values.count;
  for (int32_t v = 0; v < g->values.count; v++)
    *entry_for(r, g->values.at[v].tensor_id) = v + 1;
  return true;
}

// Adds a value for `x` and returns its number, or UNKNOWN for lack of memory. `held` is the tensor
// that a captured value or a constant keeps.
static int32_t add_value(recorder *r, ct_tensor *x, ct_value_kind kind, ct_tensor *held) {
  static int64_t ids;
  ct_graph *g = r->graph;
  if (!CT_RESERVE(g->values, 1) || !make_room_in_table(r))
    return UNKNOWN;
  x->id = x->id ? x->id : ++ids;
  const int32_t number = (int32_t)g->values.count;
  *entry_for(r, x->id) = number + 1;
  r->table_count++;
  g->values.at[g->values.count++] = (ct_graph_value){
      kind,     number,  -1, kind == CT_VALUE_INPUT, false, x->id, held ? ct_retain(held) : NULL,
      x->dtype, x->shape};
  return number;
}

static ct_graph_value *base_of(const ct_graph *g, int32_t value) {
  return &g->values.at[g->values.at[value].base];
}

static bool may_vary(const recorder *r, const ct_tensor *x) {
  const int32_t value = find_value(r, x);
  if (value >= 0)
    return base_of(r->graph, value)->varies;
  return r->frame && r->frame->makes_varying && !x->is_scalar;
}

static ct_tensor *copy_of(ct_tensor *x) {
  ct_running++;
  ct_tensor *copy = ct_clone(x, x->dtype, ct_order_like(x));
  ct_running--;
  return copy;
}

// Returns the number of the value for an input of an operation, which is added if it is new. The
// result is UNKNOWN if the recorder cannot tell what the tensor depends on.
static int32_t value_of(recorder *r, ct_tensor *x) {
  const int32_t value = x ? find_value(r, x) : NO_TENSOR;
  if (value != UNKNOWN)
    return value;
  const bool may_be_constant = !x->view && !ag_requires_grad(x);
  if (r->frame && !x->is_scalar && (r->frame->makes_varying || !may_be_constant))
    return UNKNOWN;
  const bool is_constant = (r->frame || r->lists_rules) && !x->is_scalar && may_be_constant;
  // Memory that is borrowed from the host may be gone when the graph runs, so it is copied.
  ct_tensor *held = ct_buffer_of(x)->borrowed ? copy_of(x) : is_constant ? ct_snapshot(x) : x;
  const int32_t number =
      held ? add_value(r, x, is_constant ? CT_VALUE_CONSTANT : CT_VALUE_CAPTURED, held) : UNKNOWN;
  // This graph's run becomes part of the outer ones, so it must hold for all of their inputs too.
  for (const recorder *outer = r->outer; number >= 0 && !r->frame && outer; outer = outer->outer)
    r->graph->values.at[number].varies |= may_vary(outer, x);
  return number;
}

// Nodes

static void *copy_arguments(const ct_invocation *call) {
  const ct_operation *operation = call->operation;
  const size_t bytes = (size_t)ct_ceil_div((int64_t)operation->argument_bytes, 8) * 8;
  const ct_parameter *list = operation->parameters;
  while (list && list->name && list->kind != CT_WHOLES)
    list++;
  const ct_wholes *wholes =
      list && list->name ? (const ct_wholes *)((const char *)call->arguments + list->offset) : NULL;
  const size_t more = wholes ? (size_t)wholes->count * sizeof(int64_t) : 0;
  char *copy = ct_object_alloc(bytes + more + 1);
  if (copy && bytes > 0)
    memcpy(copy, call->arguments, operation->argument_bytes);
  if (copy && more > 0)
    ((ct_wholes *)(copy + list->offset))->at = memcpy(copy + bytes, wholes->at, more);
  return copy;
}

// An operation cannot be listed if its arguments may point to memory that lasts only for the call.
static bool can_be_listed(const ct_invocation *call) {
  const ct_operation *operation = call->operation;
  return !operation->release &&
         (!call->arguments || operation->argument_bytes > 0 || operation->parameters);
}

static bool add_links(ct_graph *g, int count, int64_t *start) {
  *start = g->links.count;
  if (!CT_RESERVE(g->links, count))
    return false;
  g->links.count += count;
  return true;
}

static bool add_node(recorder *r, const ct_invocation *call) {
  ct_graph *g = r->graph;
  ct_graph_node node = {call->operation, NULL, call->weak, ag_is_recording(), call->count, 0, 0, 0};
  if (!can_be_listed(call) || g->nodes.count == MOST_NODES || !CT_RESERVE(g->nodes, 1) ||
      !add_links(g, call->count, &node.inputs))
    return false;
  for (int i = 0; i < call->count; i++) {
    if ((g->links.at[node.inputs + i] = value_of(r, call->inputs[i])) == UNKNOWN)
      return false;
  }
  if (call->arguments && !(node.arguments = copy_arguments(call)))
    return false;
  g->nodes.at[g->nodes.count++] = node;
  return true;
}

static void strike_out_from(ct_graph *g, int64_t first_node, int64_t first_value) {
  while (g->nodes.count > first_node)
    free(g->nodes.at[--g->nodes.count].arguments);
  while (g->values.count > first_value) {
    if (g->values.at[--g->values.count].tensor)
      ct_release(g->values.at[g->values.count].tensor);
  }
}

// Whether an input of the node varies, leaving out those that have a bit in `ignored`.
static bool has_varying_input(const ct_graph *g, const ct_graph_node *node, unsigned ignored) {
  for (int i = 0; i < node->count; i++) {
    const int32_t value = g->links.at[node->inputs + i];
    if (value >= 0 && base_of(g, value)->varies && !(i < 32 && (ignored >> i & 1)))
      return true;
  }
  return false;
}

static bool note_write(recorder *r, const ct_graph_node *node) {
  ct_graph *g = r->graph;
  const int32_t target = g->links.at[node->inputs];
  ct_graph_value *base = base_of(g, target);
  // An input is the graph's own tensor, so it may be made to require grad.
  const bool may_be_input = node->operation->flags & CT_WRITES_HISTORY;
  base->is_written = true;
  base->varies |= has_varying_input(g, node, 0);
  if (r->frame)
    r->frame->has_written = true;
  return base->kind != CT_VALUE_CAPTURED && (base->kind != CT_VALUE_INPUT || may_be_input);
}

// A composed operation may return one of its inputs for these values, and a new tensor for other
// values. So a result that the graph already knows is replaced by a tensor of its own.
static ct_tensor *apart_from_inputs(const recorder *r, const ct_invocation *call, ct_tensor *x) {
  const bool may_differ = x && !call->operation->backward && !x->is_scalar && find_value(r, x) >= 0;
  return may_differ ? ag_independent(ct_hold(x)) : x;
}

static bool add_results(recorder *r, int64_t place, ct_invocation *call) {
  ct_graph *g = r->graph;
  ct_graph_node *node = &g->nodes.at[place];
  const unsigned flags = call->operation->flags;
  if (flags & CT_WRITES)
    return note_write(r, node);
  if (!add_links(g, call->result_count, &node->results))
    return false;
  const bool varies = has_varying_input(g, node, 0);
  for (int k = 0; k < call->result_count; k++) {
    ct_tensor *x = apart_from_inputs(r, call, call->results[k]);
    const int32_t value =
        !x || find_value(r, x) >= 0 ? NO_TENSOR : add_value(r, x, CT_VALUE_RESULT, NULL);
    if ((g->links.at[node->results + node->result_count++] = value) == UNKNOWN ||
        (call->results[k] && !x))
      return false;
    call->results[k] = x;
    if (value >= 0 && (flags & CT_GIVES_VIEWS))
      g->values.at[value].base = g->values.at[g->links.at[node->inputs]].base;
    else if (value >= 0)
      g->values.at[value].varies = varies;
  }
  return true;
}

// Whether the parts that have been listed since `place` account for all that the operation did.
static bool parts_can_replace(const recorder *r, const frame *own, int64_t place,
                              const ct_invocation *call) {
  if (own->stays_whole || r->graph->nodes.count == place + 1)
    return false;
  if (call->operation->flags & CT_WRITES)
    return own->has_written;
  for (int k = 0; k < call->result_count; k++) {
    if (!call->results[k] || find_value(r, call->results[k]) < 0)
      return false;
  }
  return true;
}

// Makes the recording fail. Inside a composed operation, it only makes that operation stay whole.
static void give_up(recorder *r) {
  *(r->frame ? &r->frame->stays_whole : &r->has_failed) = true;
}

static ct_tensor *dispatch_in(recorder *r, ct_invocation *call);

static ct_tensor *dispatch_muted(recorder *r, ct_invocation *call) {
  const bool before = r->is_muted;
  r->is_muted = true;
  ct_tensor *first = dispatch_in(r->outer, call);
  r->is_muted = before;
  return first;
}

static ct_tensor *dispatch_in(recorder *r, ct_invocation *call) {
  if (!r)
    return ct_dispatch_unseen(call);
  const ct_operation *operation = call->operation;
  r->has_failed |= (operation->flags & CT_RANDOM) != 0;
  if (r->lists_rules && !r->frame && (operation->flags & CT_DIFFERENTIATES))
    return dispatch_in(r->outer, call);
  if (r->has_failed || r->is_muted || (operation->flags & CT_UNSEEN) ||
      (r->frame && r->frame->stays_whole))
    return dispatch_muted(r, call);
  ct_graph *g = r->graph;
  if (!add_node(r, call)) {
    give_up(r);
    return dispatch_muted(r, call);
  }
  const int64_t place = g->nodes.count - 1, first_value = g->values.count;
  frame *outer = r->frame;
  frame own = {operation->backward || (operation->flags & (CT_ON_HOST | CT_SHAPED_BY_VALUES)),
               has_varying_input(g, &g->nodes.at[place], operation->moved), false};
  r->frame = &own;
  ct_tensor *first = dispatch_in(r->outer, call);
  r->frame = outer;
  if (first && parts_can_replace(r, &own, place, call)) {
    g->nodes.at[place].operation = NULL;
    if (outer)
      outer->has_written |= own.has_written;
    return first;
  }
  strike_out_from(g, place + 1, first_value);
  r->is_muted = true;
  if (!first || !add_results(r, place, call))
    give_up(r);
  r->is_muted = false;
  return first && call->result_count > 0 && call->results[0] && !(operation->flags & CT_GIVES_LIST)
             ? call->results[0]
             : first;
}

// What the engine calls

static ct_tensor *dispatch(ct_invocation *call) {
  return dispatch_in(innermost, call);
}

static void note_look(const ct_tensor *x) {
  for (recorder *r = innermost; r; r = r->outer) {
    if (!r->is_muted && !r->has_failed && may_vary(r, x))
      give_up(r);
  }
}

// Logical values that the host has read become a node, which checks that later runs have the same
// ones. A read of any other value that varies cannot be repeated.
static void note_read(ct_tensor *x) {
  for (recorder *r = innermost; r; r = r->outer) {
    if (r->has_failed || r->is_muted || !may_vary(r, x))
      continue;
    ct_tensor *inputs[] = {x, x->dtype == CT_BOOL && !r->frame ? copy_of(x) : NULL};
    if (!inputs[1] ||
        !add_node(r, &(ct_invocation){&ag_expect_operation, NULL, 2, .inputs = inputs}))
      give_up(r);
  }
}

static void fail_recordings(void) {
  for (recorder *r = innermost; r; r = r->outer)
    r->has_failed = true;
}

// Starting and ending

void ct_suspend_graphs(bool is_suspended) {
  static const ct_graph_hooks hooks = {dispatch, note_look, note_read, fail_recordings};
  ct_graph_recorder = innermost && !is_suspended ? &hooks : NULL;
}

void *ct_set_graphs_aside(void *recordings) {
  recorder *before = innermost;
  innermost = recordings;
  ct_suspend_graphs(true);
  return before;
}

bool ct_start_graph(ct_tensor *const *inputs, int count, bool lists_rules) {
  recorder *r = ct_object_alloc(sizeof *r);
  ct_graph *graph = r ? ct_object_alloc(sizeof *graph) : NULL;
  if (!graph) {
    free(r);
    return false;
  }
  *graph = (ct_graph){.input_count = count};
  *r = (recorder){.outer = innermost, .graph = graph, .lists_rules = lists_rules};
  innermost = r;
  ct_suspend_graphs(false);
  for (int i = 0; i < count; i++)
    r->has_failed |= add_value(r, inputs[i], CT_VALUE_INPUT, NULL) == UNKNOWN;
  return true;
}

static void find_last_uses(ct_graph *g) {
  for (int32_t at = 0; at < g->nodes.count; at++) {
    const ct_graph_node *node = &g->nodes.at[at];
    for (int i = 0; node->operation && i < node->count; i++) {
      if (g->links.at[node->inputs + i] >= 0)
        g->values.at[g->links.at[node->inputs + i]].last_use = at;
    }
  }
  for (int64_t k = 0; k < g->outputs.count; k++)
    g->values.at[g->outputs.at[k]].last_use = INT32_MAX;
}

ct_graph *ct_end_graph(ct_tensor *const *outputs, int count) {
  recorder *r = innermost;
  ct_graph *g = r->graph;
  bool is_whole = outputs && !r->has_failed && CT_RESERVE(g->outputs, count);
  for (int k = 0; is_whole && k < count; k++)
    is_whole = (g->outputs.at[g->outputs.count++] = value_of(r, outputs[k])) >= 0;
  innermost = r->outer;
  ct_suspend_graphs(false);
  free(r->table);
  free(r);
  if (is_whole)
    find_last_uses(g);
  else
    ct_graph_free(g);
  return is_whole ? g : NULL;
}

void ct_graph_free(ct_graph *graph) {
  strike_out_from(graph, 0, 0);
  free(graph->values.at);
  free(graph->nodes.at);
  free(graph->links.at);
  free(graph->outputs.at);
  free(graph);
}
