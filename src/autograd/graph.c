#include "autograd/graph.h"

#include <stdlib.h>
#include <string.h>

#include "autograd/hooks.h"
#include "autograd/walk.h"
#include "compute/copy.h"
#include "core/memory.h"
#include "core/thread.h"
#include "ops/ops.h"

// A node's weight is the sum over all paths that lead to it, which could overflow, so it is capped.
#define HEAVIEST ((int64_t)1 << 40)

const ag_hook_functions *ag_hook_host;

static bool recording = true;
static int64_t node_count;

// Threads that share the engine have no tensor that requires grad, so the setting cannot matter to
// them, and they leave it unchanged.
bool ag_set_recording(bool on) {
  bool before = recording;
  if (!ct_engine_is_shared)
    recording = on;
  return before;
}

bool ag_is_recording(void) {
  return recording;
}

// Nodes

ct_node *ag_retain(ct_node *node) {
  if (node)
    node->refs++;
  return node;
}

void ag_spend(ct_node *node) {
  for (int i = 0; i < node->kept_count; i++) {
    if (node->kept[i])
      ct_release(node->kept[i]);
  }
  if (node->must_release)
    node->operation->release(node->arguments);
  node->is_spent |= node->kept_count > 0;
  node->kept_count = 0;
  node->must_release = false;
}

// The nodes to be freed wait in a list, since a graph can be too deep for recursion on the stack.
void ag_release(ct_node *node) {
  if (!node || --node->refs > 0)
    return;
  for (node->next_in_line = NULL; node;) {
    ct_node *next = node->next_in_line;
    if (node->port >= 0)
      node->edges[0]->ports[node->port] = NULL;
    for (int i = 0; i < node->count; i++) {
      ct_node *edge = node->edges[i];
      if (edge && --edge->refs == 0) {
        edge->next_in_line = next;
        next = edge;
      }
    }
    ag_spend(node);
    ag_release_hooks(node->hooks);
    free(node);
    node = next;
  }
}

// Takes over a reference to `node`, which may be NULL.
static void set_node(ct_tensor *x, ct_node *node) {
  ct_node *old = x->history.node;
  if (old && old->owner == x) {
    old->owner = NULL;
    if (node && old->operation)
      node->owner = x;
  }
  x->history.node = node;
  x->history.version = x->view ? x->view->base->history.version : x->history.version + 1;
  ag_release(old);
}

static void release_history(ct_tensor *x) {
  set_node(x, NULL);
  ag_set_grad(x, NULL);
  ag_release(x->history.frozen);
}

// One block holds the node, its arguments and its three arrays.
static ct_node *new_node(const ct_tensor *out, const ct_operation *operation, size_t argument_bytes,
                         int count, int kept_count, int result_count) {
  const size_t pointers = (size_t)count + (size_t)kept_count + (size_t)result_count;
  size_t padded = (size_t)ct_ceil_div((int64_t)argument_bytes, 8) * 8;
  size_t bytes = sizeof(ct_node) + padded + pointers * sizeof(void *);
  ct_node *node = ct_object_alloc(bytes);
  if (!node)
    return NULL;
  memset(node, 0, bytes);
  node->refs = 1;
  node->serial = ++node_count;
  node->operation = operation;
  node->port = -1;
  node->shape = out->shape;
  node->dtype = node->narrowest = out->dtype;
  node->device = ct_device_of(out);
  node->count = count;
  node->result_count = result_count;
  node->kept_count = kept_count;
  node->arguments = node + 1;
  node->edges = (ct_node **)((char *)node->arguments + padded);
  node->kept = (ct_tensor **)(node->edges + count);
  node->ports = (ct_node **)(node->kept + kept_count);
  ct_release_history = release_history;
  return node;
}

static void add_edge(ct_node *node, int i, ct_node *edge) {
  node->edges[i] = ag_retain(edge);
  node->weight = ct_min(node->weight + edge->weight, HEAVIEST);
  node->watch = ct_max(node->watch, edge->watch);
  if (edge->watch > 0 && ct_dtype_size(edge->narrowest) < ct_dtype_size(node->narrowest))
    node->narrowest = edge->narrowest;
}

// Makes `x` result `k` of `node`.
static bool give_node(ct_tensor *x, ct_node *node, int k) {
  ct_node *own = ag_retain(node->result_count > 1 ? node->ports[k] : node);
  if (!own) {
    if (!(own = node->ports[k] = new_node(x, node->operation, 0, 1, 0, 1)))
      return false;
    own->port = k;
    add_edge(own, 0, node);
  }
  set_node(x, own);
  return true;
}

// Recording

// A view's node is out of date once its base has a new one.
static bool is_stale(const ct_tensor *x) {
  return x->view && !x->history.is_detached && x->history.version != x->view->base->history.version;
}

bool ag_requires_grad(const ct_tensor *x) {
  return (is_stale(x) ? x->view->base : x)->history.node != NULL;
}

bool ag_tracks(ct_tensor *const *inputs, int count) {
  for (int i = 0; recording && i < count; i++) {
    if (inputs[i] && ag_requires_grad(inputs[i]))
      return true;
  }
  return false;
}

ct_node *ag_node_of(ct_tensor *x) {
  if (!is_stale(x))
    return x->history.node;
  bool before = ag_set_recording(true);
  bool renewed = ag_record(&(ct_invocation){&ag_view_operation, &x->view->window, 1, &x->view->base,
                                            .result_count = 1, .results = &x});
  ag_set_recording(before);
  return renewed ? x->history.node : NULL;
}

static bool keep_value(ct_node *node, int place, ct_tensor *x) {
  if (!x)
    return true;
  // A small part of a large buffer is copied. A snapshot would share the buffer, and each later
  // write would then have to copy all of it.
  bool is_sliver = 16 * ct_numel(x) * ct_dtype_size(x->dtype) < ct_buffer_of(x)->bytes;
  ct_tensor *copy = x->is_scalar ? x
                    : ct_buffer_of(x)->is_pinned || is_sliver
                        ? ct_clone(x, x->dtype, ct_order_like(x))
                        : ct_snapshot(x);
  if (!copy)
    return false;
  node->kept[place] = ct_retain(copy);
  node->weight += ct_buffer_of(copy)->pending ? HEAVIEST : ct_buffer_of(copy)->bytes;
  return true;
}

static bool fill_node(ct_node *node, const ct_invocation *call) {
  for (int i = 0; ag_trace && i < call->count && i < 32; i++)
    node->fixed_inputs |= (unsigned)(!ag_tracks(call->inputs + i, 1) && !ag_moves(call->inputs[i]))
                          << i;
  for (int i = 0; i < call->count; i++) {
    if (!ag_tracks(call->inputs + i, 1))
      continue;
    ct_node *edge = ag_node_of(call->inputs[i]);
    if (!edge)
      return false;
    add_edge(node, i, edge);
  }
  for (int place = 0; place < node->kept_count; place++) {
    bool is_input = place < call->count;
    if (call->operation->keeps(call, is_input ? place : CT_RESULTS) &&
        !keep_value(node, place,
                    is_input ? call->inputs[place] : call->results[place - call->count]))
      return false;
  }
  return true;
}

static bool keeps_any(const ct_invocation *call) {
  for (int i = CT_RESULTS; call->operation->keeps && i < call->count; i++) {
    if (call->operation->keeps(call, i))
      return true;
  }
  return false;
}

bool ag_record(const ct_invocation *call) {
  const ct_operation *operation = call->operation;
  if (call->result_count == 1 && !ct_is_inexact(call->results[0]->dtype))
    return true;
  size_t bytes = operation->argument_bytes + call->extra_bytes;
  ct_node *node =
      new_node(call->results[0], operation, bytes, call->count,
               keeps_any(call) ? call->count + call->result_count : 0, call->result_count);
  bool is_recorded = node && fill_node(node, call);
  if (is_recorded) {
    if (bytes > 0)
      memcpy(node->arguments, call->arguments, bytes);
    node->serial = ++node_count; // an input that is a view may have had its node renewed meanwhile
    node->must_release = operation->release != NULL;
  }
  for (int k = 0; is_recorded && k < call->result_count; k++) {
    if (ct_is_inexact(call->results[k]->dtype) && !(operation->constant_results >> k & 1))
      is_recorded = give_node(call->results[k], node, k);
  }
  ag_release(node);
  return is_recorded;
}

void ag_take_history(ct_tensor *x, const ct_tensor *from) {
  if (from->history.node)
    set_node(x, ag_retain(from->history.node));
}

bool ag_keep_inputs(const ct_invocation *call, int i) {
  (void)call;
  return i != CT_RESULTS;
}

bool ag_keep_results(const ct_invocation *call, int i) {
  return !ag_keep_inputs(call, i);
}

bool ag_keep_all(const ct_invocation *call, int i) {
  (void)call, (void)i;
  return true;
}

bool ag_keep_factors(const ct_invocation *call, int i) {
  return i > 1 || (i >= 0 && ag_tracks(call->inputs + 1 - i, 1));
}

static ct_tensor *widened(ct_tensor *x) {
  return x && ct_is_half(x->dtype) ? ag_cast(x, ct_dtypes[x->dtype].compute) : x;
}

ct_tensor *ag_input(ct_node *node, int i) {
  if (!node->edges[i] || !recording)
    return widened(node->kept[i]);
  ct_tensor *x = ct_snapshot(node->kept[i]);
  if (x)
    set_node(x, ag_retain(node->edges[i]));
  return widened(x);
}

ct_tensor *ag_result(ct_node *node, int k) {
  ct_tensor *x = node->kept[node->count + k];
  if (recording && (!(x = ct_snapshot(x)) || !give_node(x, node, k)))
    return NULL;
  return widened(x);
}

ct_tensor *ag_placeholder(ct_node *node) {
  ct_tensor *x = ct_unallocated(node->device, node->dtype, &node->shape, ct_row_major());
  if (x)
    set_node(x, ag_retain(node));
  return x;
}

// For tapes

int64_t ag_next_serial(void) {
  return node_count + 1;
}

typedef struct {
  int64_t first_serial;
  bool is_found;
} spent_search;

static bool look_for_spent(const ct_node *node, void *data) {
  spent_search *search = data;
  const bool is_recent = node->serial >= search->first_serial;
  search->is_found |= is_recent && node->is_spent;
  return is_recent && !search->is_found;
}

bool ag_has_spent_node(ct_node *node, int64_t first_serial) {
  spent_search search = {first_serial, node->is_spent};
  ag_walk(node, look_for_spent, &search);
  return search.is_found;
}

bool ag_give_spent_node(ct_tensor *x, const ct_operation *operation, ct_tensor *const *inputs,
                        int count) {
  ct_node *node = new_node(x, operation, 0, count, 0, 1);
  for (int i = 0; node && i < count; i++) {
    if (inputs[i]->history.node)
      add_edge(node, i, inputs[i]->history.node);
  }
  if (node) {
    node->is_spent = true;
    set_node(x, node);
  }
  return node != NULL;
}

// Leaves

bool ag_is_leaf(const ct_tensor *x) {
  return !ag_requires_grad(x) || (!is_stale(x) && !x->history.node->operation);
}

// Returns the node for a leaf that is to require grad. If `x` was frozen, it gets its old node back
// as long as that still has its shape, dtype and device. So a graph from before the freezing leads
// to `x` again.
static ct_node *thawed_node(ct_tensor *x) {
  ct_node *old = x->history.frozen;
  const bool is_awaited = old && old->refs > 1 && old->watch == 0 && old->dtype == x->dtype &&
                          old->device == ct_device_of(x) && ct_shape_equal(&old->shape, &x->shape);
  ct_node *node = is_awaited ? ag_retain(old) : new_node(x, NULL, 0, 0, 0, 1);
  if (node && old && node != old) {
    node->hooks = old->hooks;
    old->hooks = NULL;
  }
  return node;
}

bool ag_set_requires_grad(ct_tensor *x, bool wanted) {
  if (wanted == ag_requires_grad(x))
    return true;
  if (!ag_is_leaf(x))
    return CT_FAIL(CT_ERROR_GRADIENT, "Only a leaf can stop requiring grad. Use `$detach()`.");
  if (!ct_is_inexact(x->dtype))
    return CT_FAIL(CT_ERROR_DTYPE, "Only floats can require grad, not %s. Convert with `$float()`.",
                   ct_dtype_name(x->dtype));
  ct_node *node = wanted ? thawed_node(x) : NULL;
  if (wanted && !node)
    return false;
  ag_release(x->history.frozen);
  x->history.frozen = wanted ? NULL : ag_retain(x->history.node);
  set_node(x, NULL);
  set_node(x, node);
  x->history.is_detached = x->view != NULL;
  if (node)
    node->owner = x;
  return true;
}

bool ag_forget_history(ct_tensor *x) {
  if (ag_is_leaf(x))
    return ag_set_requires_grad(x, false);
  set_node(x, NULL);
  x->history.is_detached = x->view != NULL;
  return true;
}

bool ag_retain_grad(ct_tensor *x) {
  if (!ag_requires_grad(x))
    return CT_FAIL(CT_ERROR_GRADIENT,
                   "This tensor does not require grad, so it has none to retain.");
  ct_node *node = ag_node_of(x);
  if (node)
    node->owner = x;
  return node != NULL;
}

int64_t ag_grads_given;

void ag_set_grad(ct_tensor *x, ct_tensor *grad) {
  ct_tensor *old = x->history.grad;
  ag_grads_given += grad != NULL;
  x->history.grad = grad ? ct_retain(grad) : NULL;
  ct_release_history = release_history;
  if (old)
    ct_release(old);
}
