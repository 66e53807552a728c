// A replay: a run of a plan on the host's tensors. The results are made first and the run can be
// undone, so all that can fail comes before the last optimizer steps and the changes to the inputs.
#include <string.h>

#include "compute/layout.h"
#include "compute/range.h"
#include "compute/view.h"
#include "ops/ops.h"
#include "plan/handover.h"

// A binding while it is made.
typedef struct {
  const ct_replay_plan *plan;
  const ct_inputs *inputs;
  ct_binding *binding;
  ct_buffer **input_buffers, **output_buffers;
  // One for each handover, or NULL. A handover whose `next` is NULL is not made.
  ct_planned_write *writes;
} binder;

bool ct_plan_fits(const ct_replay_plan *plan, const ct_inputs *inputs) {
  if ((plan->workspace && plan->workspace->is_running) || plan->key.count != inputs->key_length ||
      memcmp(plan->key.at, inputs->key, (size_t)plan->key.count * sizeof *inputs->key) != 0)
    return false;
  for (int i = 0; i < inputs->count && !plan->leaves_graph; i++) {
    const ct_tensor *x = inputs->tensors[i];
    const ct_outcome *input = &plan->outcomes.at[i];
    if (x->view && !input->may_move &&
        (x->offset != input->offset || x->view->window.offset != input->window_offset))
      return false;
  }
  return true;
}

// An input that is written in place must have its buffer to itself, in the layout of the plan.
static bool unshare(ct_tensor *x) {
  ct_tensor *base = ct_base_of(x), before = *base;
  return ct_unshare(base) && base->offset == before.offset &&
         ct_buffer_of(base)->bytes >= ct_numel(base) * ct_dtype_size(base->dtype) &&
         ct_strides_equal(&base->shape, base->strides, before.strides);
}

// Whether the integers of the inputs are within the bounds that the tape assumes. The slots of the
// inputs come first on the tape.
static bool keeps_bounds(const binder *b) {
  const ct_tape *tape = &b->plan->tape;
  for (int64_t i = 0; i < tape->slots.count && i < b->inputs->count; i++) {
    const ct_slot *slot = &tape->slots.at[i];
    if (slot->bound > 0 && !ct_is_within_bound(b->inputs->tensors[slot->input], slot->bound))
      return false;
  }
  return true;
}

// An output that can take over the memory of an input is given that memory.
static bool plan_handovers(const binder *b) {
  const ct_replay_plan *plan = b->plan;
  for (int64_t i = 0; b->writes && i < plan->handovers.count; i++) {
    const ct_handover *own = &plan->handovers.at[i];
    ct_tensor *x = b->inputs->tensors[own->input];
    b->writes[i].next = NULL;
    if (own->input >= b->inputs->given || x->dtype != own->dtype ||
        !ct_may_write_directly(x, own->count, b->inputs->holds, 0))
      continue;
    // The snapshot keeps the buffer, whatever becomes of the input.
    if (!ct_plan_write(x, own->count, &b->writes[i]) || !(x = ct_snapshot(x)))
      return false;
    const int32_t output = plan->tape.slots.at[plan->outcomes.at[own->heir].values.slot].output;
    b->output_buffers[output] = ct_buffer_of(x);
    b->binding->outputs[output] = ct_data(x);
    ct_note_write(x, NULL);
  }
  return true;
}

// The handovers are checked again at the end, since allocation can run finalizers. By then this
// file holds snapshots of each input: one from plan_handovers(), one from find_inputs(), and one
// for each outcome that has its memory.
static bool may_still_hand_over(const binder *b) {
  const ct_replay_plan *plan = b->plan;
  for (int64_t i = 0; b->writes && i < plan->handovers.count; i++) {
    const ct_handover *own = &plan->handovers.at[i];
    const ct_tensor *x = b->inputs->tensors[own->input];
    int64_t snapshots = 2;
    for (int64_t k = 0; k < plan->outcomes.count; k++)
      snapshots += b->binding->values[k] && ct_buffer_of(b->binding->values[k]) == ct_buffer_of(x);
    if (b->writes[i].next && !ct_may_write_directly(x, own->count, b->inputs->holds, snapshots))
      return false;
  }
  return true;
}

static bool allocate_outputs(const binder *b) {
  for (int64_t i = 0; i < b->plan->outputs.count; i++) {
    if (b->output_buffers[i])
      continue;
    const ct_slot *slot = &b->plan->tape.slots.at[b->plan->outputs.at[i]];
    const ct_tensor *x =
        ct_empty(slot->device, CT_UINT8, &(ct_shape){1, {slot->bytes}}, ct_row_major());
    if (!x)
      return false;
    b->output_buffers[i] = ct_buffer_of(x);
    b->binding->outputs[i] = ct_data(x);
  }
  return true;
}

// Addresses are taken after all allocation, since that can run finalizers, which can move inputs.
static bool find_inputs(const binder *b) {
  const ct_replay_plan *plan = b->plan;
  for (int64_t i = 0; i < plan->input_slots.count; i++) {
    const ct_slot *slot = &plan->tape.slots.at[plan->input_slots.at[i]];
    if (slot->writes > 0 && !unshare(b->inputs->tensors[slot->input]))
      return false;
  }
  for (int64_t i = 0; i < plan->input_slots.count; i++) {
    const ct_slot *slot = &plan->tape.slots.at[plan->input_slots.at[i]];
    // The snapshot keeps the buffer, whatever becomes of the input.
    const ct_tensor *x = ct_snapshot(b->inputs->tensors[slot->input]);
    if (!x)
      return false;
    if (slot->writes > 0)
      ct_note_write(x, NULL);
    b->input_buffers[slot->input] = ct_buffer_of(x);
    b->binding->inputs[slot->input] = ct_data(x);
  }
  return true;
}

static ct_tensor *tensor_at(const binder *b, const ct_operand *operand) {
  const ct_tape *tape = &b->plan->tape;
  const ct_slot *slot = &tape->slots.at[operand->slot];
  ct_tensor model;
  model.buffer = slot->kind == CT_SLOT_CONSTANT ? slot->buffer
                 : slot->kind == CT_SLOT_INPUT  ? b->input_buffers[slot->input]
                                                : b->output_buffers[slot->output];
  model.dtype = (ct_dtype)operand->dtype;
  model.offset = operand->offset;
  model.shape.ndim = operand->ndim;
  for (int d = 0; d < operand->ndim; d++) {
    model.shape.size[d] = ct_sizes_of(tape, operand)[d];
    model.strides[d] = ct_strides_of(tape, operand)[d];
  }
  return ct_snapshot(&model);
}

static bool make_tensors(const binder *b) {
  const ct_replay_plan *plan = b->plan;
  for (int64_t i = 0; i < plan->outcomes.count; i++) {
    const ct_operand *operand = &plan->outcomes.at[i].values;
    ct_tensor *values = operand->slot >= 0 ? tensor_at(b, operand) : NULL;
    if (operand->slot >= 0 && !values)
      return false;
    if (values)
      ct_buffer_of(values)->may_hold_na |= plan->outcomes.at[i].may_hold_na;
    b->binding->tensors[i] = i < plan->input_count ? b->inputs->tensors[i] : values;
    b->binding->values[i] = values;
  }
  return true;
}

// A view of an input follows the input when that adopts its new values, and may fit only their
// layout. So it is no error here if the view cannot be placed yet.
static bool make_views_and_histories(const binder *b) {
  const ct_replay_plan *plan = b->plan;
  ct_tensor **tensors = b->binding->tensors;
  for (int64_t i = plan->input_count; i < plan->outcomes.count; i++) {
    const ct_outcome *outcome = &plan->outcomes.at[i];
    ct_tensor *x = tensors[i];
    if (outcome->base >= 0) {
      ct_tensor *base = tensors[outcome->base];
      if (!(x = tensors[i] = ct_unplaced_view(base, &plan->windows.at[outcome->window])))
        return false;
      ct_place(x, &x->view->window, base);
      x->history.version = base->history.version;
      x->history.is_detached = outcome->is_detached;
      x->history.is_unrecorded = outcome->is_unrecorded;
    }
    if (outcome->history == CT_HISTORY_LEAF && !ag_set_requires_grad(x, true))
      return false;
    if (outcome->history == CT_HISTORY_SPENT &&
        !ag_give_spent_node(x, outcome->operation, b->inputs->tensors, b->inputs->count))
      return false;
  }
  return true;
}

static bool bind(const ct_replay_plan *plan, const ct_inputs *inputs, ct_binding *binding,
                 ct_planned_write *writes) {
  const int64_t addresses = plan->input_count + plan->outputs.count;
  void **all = ct_workspace(2 * (addresses + plan->outcomes.count) + 1, sizeof(void *));
  if (!all)
    return false;
  ct_buffer **buffers = (ct_buffer **)(all + addresses);
  ct_tensor **tensors = (ct_tensor **)(all + 2 * addresses);
  *binding = (ct_binding){all, all + plan->input_count, tensors, tensors + plan->outcomes.count};
  const binder b = {plan, inputs, binding, buffers, buffers + plan->input_count, writes};
  memset(buffers, 0, (size_t)addresses * sizeof(ct_buffer *));
  ct_running++; // to measure or unshare an input launches kernels
  bool is_bound = keeps_bounds(&b) && plan_handovers(&b) && allocate_outputs(&b) &&
                  find_inputs(&b) && make_tensors(&b) && make_views_and_histories(&b) &&
                  may_still_hand_over(&b);
  ct_running--;
  return is_bound;
}

bool ct_bind_plan(const ct_replay_plan *plan, const ct_inputs *inputs, ct_binding *binding) {
  return bind(plan, inputs, binding, NULL);
}

static bool commit(const ct_replay_plan *plan, const ct_binding *binding) {
  bool succeeded = true;
  for (int64_t i = 0; i < plan->outcomes.count; i++) {
    const ct_outcome *outcome = &plan->outcomes.at[i];
    ct_tensor *x = binding->tensors[i];
    ct_tensor *grad = outcome->grad >= 0 ? binding->tensors[outcome->grad] : NULL;
    if (!x)
      return false;
    ct_base_of(x)->history.stepped_at = 0; // the plan may have written to it
    if (i < plan->input_count && binding->values[i])
      ct_adopt(x, binding->values[i]);
    if (i < plan->input_count && outcome->history == CT_HISTORY_LEAF)
      succeeded &= ag_set_requires_grad(x, true);
    if (grad != x->history.grad)
      ag_set_grad(x, grad);
  }
  return succeeded;
}

typedef struct {
  const ct_replay_plan *plan;
  const ct_inputs *inputs;
  ct_binding *binding;
} request;

static ct_tensor *replay(ct_invocation *call) {
  static ct_tensor done;
  const request *r = call->arguments;
  const ct_replay_plan *plan = r->plan;
  ct_plan_workspace *workspace = plan->workspace;
  const int64_t handovers = r->inputs->holds > 0 ? plan->handovers.count : 0;
  ct_planned_write *writes = handovers > 0 ? ct_workspace(handovers, sizeof *writes) : NULL;
  if ((handovers > 0 && !writes) || !ct_borrow_arenas(plan, workspace) ||
      !bind(plan, r->inputs, r->binding, writes) ||
      !ct_run_plan(plan, workspace, r->binding->inputs, r->binding->outputs))
    return NULL;
  for (int64_t i = 0; i < handovers; i++) {
    const ct_handover *own = &plan->handovers.at[i];
    if (writes[i].next)
      ct_finish_handover(plan, r->inputs->tensors[own->input], r->binding->tensors[own->heir],
                         &writes[i]);
  }
  return ct_run_last_updates(plan, workspace) && commit(plan, r->binding) ? &done : NULL;
}

bool ct_replay(const ct_replay_plan *plan, const ct_inputs *inputs, const ct_update *updates,
               ct_tensor **results) {
  static const ct_operation operation = {"replay", .forward = replay};
  ct_scope scope = ct_scope_open();
  ct_binding binding;
  plan->workspace->updates = updates;
  plan->workspace->is_running = true;
  bool succeeded = ct_run(&operation, &(request){plan, inputs, &binding}, 0, NULL) != NULL;
  plan->workspace->is_running = false;
  plan->workspace->runs += succeeded;
  for (int64_t k = 0; succeeded && k < plan->results.count; k++)
    results[k] = ct_bound_result(plan, &binding, k);
  if (!succeeded)
    ct_scope_close(scope);
  return succeeded;
}
