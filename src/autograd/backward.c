// The graph is first listed in the order in which its nodes were made, and the list is then run
// from its end. In that order, the rule of a write runs before the rules of the reads that preceded
// it, whose gradients can then be added in place. All state of a run is in that list, so a rule may
// start another run.
#include "autograd/backward.h"

#include <stdlib.h>
#include <string.h>

#include "autograd/cuts.h"
#include "autograd/hooks.h"
#include "compute/copy.h"
#include "compute/missing.h"
#include "core/expr.h"
#include "core/launch.h"
#include "core/memory.h"
#include "core/scope.h"
#include "ops/ops.h"

enum { NODES_BETWEEN_LOOKS = 1024 };

typedef struct ag_entry {
  struct ag_entry *ports, *next_port; // those of its ports that have a gradient
  ct_node *node;
  ct_tensor *grad, *tangents[AG_MOST_TANGENTS];
  int64_t links; // where the places of its inputs start in the run's `links`
  // `is_wanted` says that the node's gradient is to be delivered, and `passes_on` that one of its
  // inputs needs a gradient. ag_pass describes `is_all_used`.
  bool is_wanted, passes_on, is_all_used;
} entry;

typedef struct {
  void *items;
  int64_t count, capacity;
} array;

typedef struct {
  array entries, links;
  uint64_t visit;
} run;

static void *push(array *list, size_t size) {
  if (list->count == list->capacity) {
    int64_t capacity = ct_max(2 * list->capacity, 32);
    void *grown = ct_object_resize(list->items, (size_t)capacity * size);
    if (!grown)
      return NULL;
    list->items = grown;
    list->capacity = capacity;
  }
  return (char *)list->items + (size_t)list->count++ * size;
}

static entry *entry_at(const run *r, int64_t place) {
  return (entry *)r->entries.items + place;
}

static void replace_held(ct_tensor **place, ct_tensor *x) {
  ct_tensor *old = *place;
  *place = x ? ct_retain(x) : NULL;
  if (old)
    ct_release(old);
}

static void set_grad(entry *at, ct_tensor *grad) {
  replace_held(&at->grad, grad);
}

static void set_tangents(entry *at, ct_tensor *const *tangents) {
  for (int i = 0; i < AG_MOST_TANGENTS; i++)
    replace_held(&at->tangents[i], tangents ? tangents[i] : NULL);
}

static void end_run(run *r) {
  for (int64_t place = 0; place < r->entries.count; place++) {
    set_grad(entry_at(r, place), NULL);
    set_tangents(entry_at(r, place), NULL);
    ag_release(entry_at(r, place)->node);
  }
  free(r->entries.items);
  free(r->links.items);
}

// Listing

static bool list_node(run *r, ct_node *node) {
  if (node->visit == r->visit)
    return true;
  entry *listed = push(&r->entries, sizeof *listed);
  if (listed)
    *listed = (entry){.node = ag_retain(node)};
  node->visit = r->visit;
  return listed != NULL;
}

static int compare_ages(const void *first, const void *second) {
  int64_t a = ((const entry *)first)->node->serial, b = ((const entry *)second)->node->serial;
  return (a > b) - (a < b);
}

// Lists every node that the listed nodes depend on, sorts the list from the oldest node on, and
// notes for each entry the places of its inputs.
static bool complete_list(run *r) {
  for (int64_t place = 0; place < r->entries.count; place++) {
    const ct_node *node = entry_at(r, place)->node;
    for (int i = 0; i < node->count; i++) {
      if (node->edges[i] && !list_node(r, node->edges[i]))
        return false;
    }
  }
  if (r->entries.count > 0)
    qsort(r->entries.items, (size_t)r->entries.count, sizeof(entry), compare_ages);
  for (int64_t place = 0; place < r->entries.count; place++) {
    entry *at = entry_at(r, place);
    at->node->place = place;
    at->links = r->links.count;
    for (int i = 0; i < at->node->count; i++) {
      int64_t *link = push(&r->links, sizeof *link);
      if (!link)
        return false;
      *link = at->node->edges[i] ? at->node->edges[i]->place : -1;
    }
  }
  return true;
}

// Returns the entry of input `i` if a gradient is needed there, and otherwise NULL.
static entry *needed_input(const run *r, const entry *at, int i) {
  // NOLINTNEXTLINE(clang-analyzer-core.*): a listed node has its links
  int64_t place = ((const int64_t *)r->links.items)[at->links + i];
  entry *input = place >= 0 ? entry_at(r, place) : NULL;
  return input && (input->is_wanted || input->passes_on) ? input : NULL;
}

static void mark_needed(const run *r, bool wants_owners) {
  for (int64_t place = 0; place < r->entries.count; place++) {
    entry *at = entry_at(r, place);
    at->is_wanted |= wants_owners && at->node->owner;
    for (int i = 0; i < at->node->count && !ag_is_cut(at->node, AG_CUTS_STOP); i++)
      at->passes_on |= needed_input(r, at, i) != NULL;
  }
}

static bool check_not_spent(const entry *at) {
  if (at->passes_on && at->node->is_spent)
    return CT_FAIL(CT_ERROR_GRADIENT,
                   "The values that `%s` kept for its gradient were freed by an earlier backward "
                   "pass.\nCompute the result again, or give that pass `retain_graph = TRUE`.",
                   at->node->operation->name);
  return true;
}

// Running

// Gives a gradient the shape, dtype and device that the node needs. The dimensions that
// broadcasting added or stretched are summed over.
static ct_tensor *fit_gradient(ct_tensor *grad, const ct_node *node) {
  if (!ct_is_complex(node->dtype))
    grad = ag_re(grad);
  if (grad && !ct_shape_equal(&grad->shape, &node->shape)) {
    ct_shape shape = grad->shape;
    grad = ct_shape_broadcast(&shape, &node->shape) ? ag_expand(grad, &shape) : NULL;
    ct_dims dims = 0;
    for (int d = 0, added = shape.ndim - node->shape.ndim; d < shape.ndim; d++)
      dims |= d < added || shape.size[d] != node->shape.size[d - added] ? ct_dim_bit(d) : 0;
    if (dims)
      grad = ag_reshape(ag_sum(grad, dims, true, CT_AUTO), &node->shape);
  }
  return ag_to_device(ag_cast(grad, ag_gradient_dtype(node)), node->device);
}

static bool add_gradient(entry *at, ct_tensor *grad) {
  grad = fit_gradient(grad, at->node);
  if (grad && at->grad)
    grad = ag_add(at->grad, grad);
  if (grad)
    set_grad(at, grad);
  return grad != NULL;
}

static bool add_to_owner(ct_tensor *x, ct_tensor *grad) {
  ct_tensor *total = x->history.grad;
  ag_grads_given++;
  if (total && !ag_is_recording() && !ag_requires_grad(total))
    return ag_apply_in_place(CT_OP_add, (ct_tensor *[CT_MAX_ARITY]){total, grad});
  total = ct_eval(ag_independent(ag_cast(total ? ag_add(total, grad) : ct_hold(grad), x->dtype)));
  if (total)
    ag_set_grad(x, total);
  return total != NULL;
}

// Takes the gradient out of an entry, so that only the scope holds it.
static ct_tensor *claim_grad(entry *at) {
  ct_tensor *grad = ct_hold(at->grad);
  if (grad)
    set_grad(at, NULL);
  return grad;
}

ct_tensor *ag_claim_total(ag_pass *pass, int i) {
  return claim_grad(pass->inputs[i]);
}

void ag_note_all_used(ag_pass *pass, int i) {
  if (pass->is_all_used && pass->inputs[i])
    pass->inputs[i]->is_all_used = true;
}

void ag_leave_tangents(ag_pass *pass, int i, ct_tensor *const *tangents) {
  set_tangents(pass->inputs[i], tangents);
}

// Each call of the rule has a scope of its own, so that no temporary of that call still shares the
// gradient afterwards.
void ag_each_input(ag_pass *pass, ct_tensor *(*rule)(ag_pass *pass, int i)) {
  for (int i = pass->node->count - 1; i >= 0; i--) {
    if (!ag_wants(pass, i))
      continue;
    ct_scope scope = ct_scope_open();
    ct_tensor *gradient = rule(pass, i);
    if (!ct_close_keeping(scope, &gradient, 1))
      return;
    pass->gradients[i] = gradient;
  }
}

static ct_tensor *take_grad(entry *at) {
  return at->is_wanted ? ct_hold(at->grad) : claim_grad(at);
}

static bool apply_backward(const run *r, entry *at) {
  enum { FEW = 8 };
  ct_node *node = at->node;
  size_t slots = 2 * (size_t)node->count + (size_t)node->result_count;
  void *few[FEW], **work = slots <= FEW ? few : ct_workspace((int64_t)slots, sizeof *work);
  if (!work)
    return false;
  memset(work, 0, slots * sizeof *work);
  ct_tensor **grads = (ct_tensor **)work + 2 * (size_t)node->count;
  if (!at->ports && !(grads[0] = take_grad(at)))
    return false;
  for (entry *port = at->ports; port; port = port->next_port) {
    if (!(grads[port->node->port] = take_grad(port)))
      return false;
  }
  if (ag_is_cut(node, AG_CUTS_RELAY) && !(grads[0] = ag_relay(grads[0])))
    return false;
  bool conjugates = (node->operation->flags & CT_HOLOMORPHIC) && ct_is_complex(node->dtype);
  if (conjugates && !(grads[0] = ag_conj(grads[0])))
    return false;
  ag_pass pass = {node,         node->arguments,    grads[0],
                  grads,        (ct_tensor **)work, (entry **)work + node->count,
                  at->tangents, at->is_all_used};
  for (int i = 0; i < node->count; i++)
    pass.inputs[i] = needed_input(r, at, i);
  bool meets_na = ct_any_may_hold_na(grads, node->result_count) ||
                  ct_any_may_hold_na(node->kept, node->kept_count);
  node->operation->backward(&pass);
  if (meets_na)
    ct_note_na(pass.gradients, node->count);
  for (int i = node->count - 1; i >= 0; i--) {
    ct_tensor *gradient = conjugates ? ag_conj(pass.gradients[i]) : pass.gradients[i];
    if (pass.inputs[i] && !(gradient && add_gradient(pass.inputs[i], gradient)))
      return false;
  }
  return true;
}

static bool run_hooks(entry *at) {
  if (!at->grad || !(at->is_wanted || at->passes_on) || !ag_are_hooks_set(at->node->hooks))
    return true;
  ct_refuse_replay(CT_USES_HOOK);
  ct_scope scope = ct_scope_open();
  ct_tensor *grad = ag_cast(claim_grad(at), at->node->dtype);
  bool succeeded = grad && add_gradient(at, ag_hook_host->run(at->node->hooks, grad));
  ct_scope_close(scope);
  return succeeded;
}

static bool run_entry(const run *r, entry *at, const ag_request *request) {
  if (!run_hooks(at))
    return false;
  if ((!at->grad && !at->ports) || !at->passes_on)
    return true;
  if (ct_recorder_now() && at->node->serial < ct_active_recorder->first_node)
    ct_refuse_replay(CT_USES_OLD_GRAPH);
  if (at->node->port >= 0) {
    entry *whole = needed_input(r, at, 0);
    at->next_port = whole->ports;
    whole->ports = at;
    return true;
  }
  ct_scope scope = ct_scope_open();
  bool succeeded = check_not_spent(at) && apply_backward(r, at);
  ct_scope_close(scope);
  if (succeeded && !request->retain_graph)
    ag_spend(at->node);
  return succeeded;
}

static ct_tensor *seed_of(ct_tensor *output, ct_tensor *seed) {
  if (!seed && ct_numel(output) != 1)
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "An output of shape %s needs a gradient of that shape. Give one, or reduce "
                        "the output to one number with `sum()`.",
                        ct_shape_text(&output->shape).text);
  if (!seed && ct_is_complex(output->dtype))
    return CT_FAIL_NULL(CT_ERROR_GRADIENT, "A complex output needs a gradient. Give one, or make "
                                           "the output real with `Re()` or `Mod()`.");
  // The seed is a snapshot and not a host scalar, because the product of two host scalars would
  // have the default dtype instead of the output's.
  if (!seed)
    return ct_snapshot(ag_cast(ct_scalar(1), output->dtype));
  if (!ct_shape_equal(&seed->shape, &output->shape) && ct_numel(seed) * ct_numel(output) != 1)
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "The gradient has shape %s, but its output has %s.",
                        ct_shape_text(&seed->shape).text, ct_shape_text(&output->shape).text);
  return ag_reshape(seed, &output->shape);
}

static ct_tensor *output_or_input(const ag_request *request, int i) {
  return i < request->count ? request->outputs[i] : request->inputs[i - request->count];
}

// Lists the nodes of the run, and marks those that need a gradient. `places` gets the place in that
// list of each output and then of each input, or -1 for an input that no output depends on.
static bool plan_run(run *r, const ag_request *request, int64_t *places) {
  static uint64_t visits;
  r->visit = ++visits;
  for (int i = 0; i < request->count + request->input_count; i++) {
    bool is_output = i < request->count;
    ct_tensor *x = output_or_input(request, i);
    if (!ag_requires_grad(x))
      return CT_FAIL(CT_ERROR_GRADIENT,
                     "%s does not require grad. Make the inputs with `requires_grad = TRUE`, and "
                     "compute outside `with_no_grad()`.",
                     is_output ? "The output" : "An input");
    ct_node *node = ag_node_of(x);
    if (!node || (is_output && !list_node(r, node)))
      return false;
  }
  if (!complete_list(r))
    return false;
  for (int i = 0; i < request->count + request->input_count; i++) {
    bool is_output = i < request->count;
    const ct_node *node = output_or_input(request, i)->history.node;
    places[i] = node->visit == r->visit ? node->place : -1;
    if (!is_output && places[i] >= 0)
      entry_at(r, places[i])->is_wanted = true;
  }
  mark_needed(r, !request->inputs);
  for (int64_t place = 0; place < r->entries.count; place++) {
    if (!check_not_spent(entry_at(r, place)))
      return false;
  }
  return true;
}

// Hands out the gradients. This comes last, so that no leaf changes unless every rule has
// succeeded.
static bool deliver(const run *r, const ag_request *request, const int64_t *places) {
  for (int i = 0; i < request->input_count; i++) {
    ct_tensor *grad = places[i] >= 0 ? entry_at(r, places[i])->grad : NULL;
    request->results[i] =
        grad ? ag_independent(ag_cast(ct_hold(grad), request->inputs[i]->dtype)) : NULL;
    if (grad && !request->results[i])
      return false;
  }
  for (int64_t place = 0; !request->inputs && place < r->entries.count; place++) {
    const entry *at = entry_at(r, place);
    if (at->grad && at->node->owner && !add_to_owner(ct_hold(at->node->owner), at->grad))
      return false;
  }
  return true;
}

static bool execute(run *r, const ag_request *request) {
  int64_t *places = ct_workspace(request->count + request->input_count, sizeof *places);
  if (!places || !plan_run(r, request, places))
    return false;
  for (int i = 0; i < request->count; i++) {
    if (!add_gradient(entry_at(r, places[i]), seed_of(request->outputs[i], request->seeds[i])))
      return false;
    entry_at(r, places[i])->is_all_used |=
        request->is_all_used ? *request->is_all_used : ct_numel(request->outputs[i]) == 1;
  }
  for (int64_t place = r->entries.count - 1; place >= 0; place--) {
    bool ran = run_entry(r, entry_at(r, place), request);
    if (!ran || (place % NODES_BETWEEN_LOOKS == NODES_BETWEEN_LOOKS - 1 && !ct_keep_going()))
      return false;
  }
  return deliver(r, request, places + request->count);
}

static ct_tensor *run_request(ct_invocation *call) {
  const ag_request *request = call->arguments;
  run r = {0};
  bool before = ag_set_recording(request->create_graph);
  bool succeeded = execute(&r, request);
  ag_set_recording(before);
  end_run(&r);
  return succeeded ? ct_scalar_bool(true) : NULL;
}

bool ag_backward(const ag_request *request) {
  static const ct_operation operation = {"backward", .flags = CT_DIFFERENTIATES,
                                         .forward = run_request};
  return ct_run(&operation, request, 0, NULL) != NULL;
}
