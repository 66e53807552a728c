#include "autograd/graph.h"

#include <stdlib.h>
#include <string.h>

#include "autograd/ops.h"
#include "core/memory.h"
#include "ops/copy.h"

// Weights add up along every path, so they are capped.
#define HEAVIEST ((int64_t)1 << 40)

static bool recording = true;
static int64_t node_count;

bool ag_set_recording(bool on) {
  bool before = recording;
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
  if (node->release)
    node->release(node->data);
  node->is_spent |= node->kept_count > 0;
  node->kept_count = 0;
  node->release = NULL;
}

// With a list instead of recursion, since a graph can be deeper than the stack.
void ag_release(ct_node *node) {
  if (!node || --node->refs > 0)
    return;
  for (node->next_in_line = NULL; node;) {
    ct_node *next = node->next_in_line;
    for (int i = 0; i < node->count; i++) {
      ct_node *edge = node->edges[i];
      if (edge && --edge->refs == 0) {
        edge->next_in_line = next;
        next = edge;
      }
    }
    ag_spend(node);
    free(node);
    node = next;
  }
}

// Takes over a reference to `node`, which may be NULL.
static void set_node(ct_tensor *x, ct_node *node) {
  ct_node *old = x->history.node;
  if (old && old->owner == x) {
    old->owner = NULL;
    if (node && old->rule)
      node->owner = x;
  }
  x->history.node = node;
  x->history.version = x->view ? x->view->base->history.version : x->history.version + 1;
  ag_release(old);
}

static void release_history(ct_tensor *x) {
  set_node(x, NULL);
  ag_set_grad(x, NULL);
}

// One block holds the node, its data and its two arrays.
static ct_node *new_node(const ct_tensor *out, const ag_op *op, int kept_count) {
  size_t data_bytes = (size_t)ct_ceil_div((int64_t)op->bytes, 8) * 8;
  size_t bytes =
      sizeof(ct_node) + data_bytes + ((size_t)op->count + (size_t)kept_count) * sizeof(void *);
  ct_node *node = ct_object_alloc(bytes);
  if (!node)
    return NULL;
  memset(node, 0, bytes);
  node->refs = 1;
  node->serial = ++node_count;
  node->name = op->name;
  node->rule = op->rule;
  node->shape = out->shape;
  node->dtype = node->narrowest = out->dtype;
  node->device = ct_device_of(out);
  node->count = op->count;
  node->kept_count = kept_count;
  node->data = node + 1;
  node->edges = (ct_node **)((char *)node->data + data_bytes);
  node->kept = (ct_tensor **)(node->edges + op->count);
  if (op->bytes > 0)
    memcpy(node->data, op->data, op->bytes);
  ct_release_history = release_history;
  return node;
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
  ct_tensor *renewed = ag_record_window(x, x->view->base, &x->view->window);
  ag_set_recording(before);
  return renewed ? x->history.node : NULL;
}

static bool keep(ct_node *node, int place, ct_tensor *x) {
  if (!x)
    return true;
  // Holding a large buffer for a small part of it would make each later write to it copy it all.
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

static bool fill_node(ct_node *node, ct_tensor *out, const ag_op *op) {
  for (int i = 0; i < op->count; i++) {
    if (!ag_tracks(op->inputs + i, 1))
      continue;
    if (!(node->edges[i] = ag_retain(ag_node_of(op->inputs[i]))))
      return false;
    const ct_node *edge = node->edges[i];
    node->weight = ct_min(node->weight + edge->weight, HEAVIEST);
    node->watch = ct_max(node->watch, edge->watch);
    if (edge->watch > 0 && ct_dtype_size(edge->narrowest) < ct_dtype_size(node->narrowest))
      node->narrowest = edge->narrowest;
  }
  bool kept = !(op->keep & AG_OUTPUT) || keep(node, 0, out);
  for (int i = 0; i < ct_min(op->count, AG_KEEPABLE_INPUTS); i++)
    kept = kept && (!(op->keep & 1 << i) || keep(node, 1 + i, op->inputs[i]));
  for (int i = 0; i < op->extra_count; i++)
    kept = kept && keep(node, 1 + AG_KEEPABLE_INPUTS + i, op->extras[i]);
  return kept;
}

ct_tensor *ag_record(ct_tensor *out, ag_op op) {
  if (!out || !ct_is_float(out->dtype) || !ag_tracks(op.inputs, op.count))
    return out;
  bool keeps = op.keep || op.extra_count > 0;
  ct_node *node = new_node(out, &op, keeps ? 1 + AG_KEEPABLE_INPUTS + op.extra_count : 0);
  if (!node || !fill_node(node, out, &op)) {
    ag_release(node);
    return NULL;
  }
  node->serial = ++node_count; // an input that is a view may have had its node renewed meanwhile
  node->release = op.release;
  set_node(out, node);
  return out;
}

bool ag_take_history(ct_tensor *x, const ct_tensor *from) {
  if (from->history.node)
    set_node(x, ag_retain(from->history.node));
  return true;
}

static ct_tensor *no_rule(ct_node *node, ct_tensor *grad, int i) {
  (void)grad, (void)i;
  return CT_FAIL_NULL(CT_ERROR_GRADIENT,
                      "%s has no gradient rule. Use `$detach()` to treat its result as a constant.",
                      (const char *)node->data);
}

ct_tensor *ag_record_no_rule(ct_tensor *out, const char *name, ct_tensor *const *inputs,
                             int count) {
  return ag_record(
      out, (ag_op){"no rule", no_rule, count, inputs, .data = name, .bytes = strlen(name) + 1});
}

static ct_tensor *with_history(ct_tensor *kept, ct_node *node) {
  if (!node || !recording)
    return kept;
  ct_tensor *x = ct_snapshot(kept);
  if (x)
    set_node(x, ag_retain(node));
  return x;
}

static ct_tensor *widened(ct_tensor *x) {
  return x && ct_is_float(x->dtype) ? ag_cast(x, ct_dtypes[x->dtype].compute) : x;
}

ct_tensor *ag_input(ct_node *node, int i) {
  return widened(with_history(node->kept[1 + i], node->edges[i]));
}

ct_tensor *ag_output(ct_node *node) {
  return widened(with_history(node->kept[0], node));
}

// Leaves

bool ag_is_leaf(const ct_tensor *x) {
  return !ag_requires_grad(x) || (!is_stale(x) && !x->history.node->rule);
}

bool ag_set_requires_grad(ct_tensor *x, bool wanted) {
  if (wanted == ag_requires_grad(x))
    return true;
  if (!ag_is_leaf(x))
    return CT_FAIL(CT_ERROR_GRADIENT, "Only a leaf can stop requiring grad. Use `$detach()`.");
  if (!ct_is_float(x->dtype))
    return CT_FAIL(CT_ERROR_DTYPE, "Only floats can require grad, not %s. Convert with `$float()`.",
                   ct_dtype_name(x->dtype));
  ct_node *node = wanted ? new_node(x, &(ag_op){.name = "leaf"}, 0) : NULL;
  if (wanted && !node)
    return false;
  set_node(x, NULL);
  set_node(x, node);
  x->history.is_detached = x->view != NULL;
  if (node)
    node->owner = x;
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

void ag_set_grad(ct_tensor *x, ct_tensor *grad) {
  ct_tensor *old = x->history.grad;
  x->history.grad = grad ? ct_retain(grad) : NULL;
  ct_release_history = release_history;
  if (old)
    ct_release(old);
}
