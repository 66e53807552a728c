// A run of a plan. All that can fail comes first, and writes only to the plan's own memory or with
// an undo log. The optimizer steps that end the tape, and the other changes to the inputs, come
// last.
#include <string.h>

#include "compute/layout.h"
#include "compute/range.h"
#include "compute/view.h"
#include "ops/ops.h"
#include "plan/optimize.h"
#include "plan/plan.h"
#include "plan/undo.h"

enum { LAUNCHES_BETWEEN_LOOKS = 128 };

typedef struct {
  ct_replay_plan *plan;
  const ct_inputs *inputs;
  const ct_update *updates;
  ct_tensor **tensors; // one for each outcome
  ct_tensor **values;  // for each input, what it is to adopt
  ct_undo_log *log;
} run;

bool ct_plan_fits(const ct_replay_plan *plan, const ct_inputs *inputs) {
  if (plan->is_running || plan->key.count != inputs->key_length ||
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

static ct_buffer *new_buffer(const ct_device *device, int64_t bytes) {
  ct_tensor *x = ct_empty(device, CT_UINT8, &(ct_shape){1, {bytes}}, ct_row_major());
  return x ? ct_buffer_of(x) : NULL;
}

// An input that is written in place must have its buffer to itself, in the layout of the plan.
static bool unshare(ct_tensor *x) {
  ct_tensor *base = ct_base_of(x), before = *base;
  return ct_unshare(base) && base->offset == before.offset &&
         ct_buffer_of(base)->bytes >= ct_numel(base) * ct_dtype_size(base->dtype) &&
         ct_strides_equal(&base->shape, base->strides, before.strides);
}

// The slots of the inputs are the first.
static bool keeps_bounds(const run *r) {
  const ct_tape *tape = &r->plan->tape;
  for (int64_t i = 0; i < tape->slots.count && i < r->inputs->count; i++) {
    const ct_slot *slot = &tape->slots.at[i];
    if (slot->bound > 0 && !ct_is_within_bound(r->inputs->tensors[slot->input], slot->bound))
      return false;
  }
  return true;
}

// Inputs come last, since allocation can run finalizers, which can move them.
static bool bind_slots(const run *r) {
  ct_replay_plan *plan = r->plan;
  char *arenas[CT_MOST_DEVICES] = {NULL};
  for (int i = 0; i < CT_MOST_DEVICES && plan->arenas[i].device; i++) {
    ct_buffer *buffer = new_buffer(plan->arenas[i].device, plan->arenas[i].bytes);
    if (!buffer)
      return false;
    arenas[i] = buffer->data;
  }
  for (int64_t i = 0; i < plan->bound.count; i++) {
    ct_slot *slot = &plan->tape.slots.at[plan->bound.at[i]];
    if (slot->kind == CT_SLOT_INPUT) {
      if (slot->writes > 0 && !unshare(r->inputs->tensors[slot->input]))
        return false;
    } else if (!slot->is_kept) {
      slot->data = arenas[plan->arenas[0].device != slot->device] + slot->arena_offset;
    } else if ((slot->buffer = new_buffer(slot->device, slot->bytes))) {
      slot->data = slot->buffer->data;
    } else {
      return false;
    }
  }
  for (int64_t i = 0; i < plan->bound.count; i++) {
    ct_slot *slot = &plan->tape.slots.at[plan->bound.at[i]];
    if (slot->kind != CT_SLOT_INPUT)
      continue;
    // The snapshot keeps the buffer, whatever becomes of the input.
    const ct_tensor *x = ct_snapshot(r->inputs->tensors[slot->input]);
    if (!x)
      return false;
    slot->buffer = ct_buffer_of(x);
    if (slot->writes > 0)
      ct_note_write(x, NULL);
    slot->data =
        (char *)ct_data(x) - plan->outcomes.at[slot->input].offset * ct_dtype_size(x->dtype);
  }
  for (int64_t i = 0; i < plan->bound.count; i++)
    plan->slot_data[plan->bound.at[i]] = plan->tape.slots.at[plan->bound.at[i]].data;
  return true;
}

static ct_tensor *tensor_at(const ct_tape *tape, const ct_operand *operand) {
  ct_tensor model;
  model.buffer = tape->slots.at[operand->slot].buffer;
  model.dtype = (ct_dtype)operand->dtype;
  model.offset = operand->offset;
  model.shape.ndim = operand->ndim;
  for (int d = 0; d < operand->ndim; d++) {
    model.shape.size[d] = ct_sizes_of(tape, operand)[d];
    model.strides[d] = ct_strides_of(tape, operand)[d];
  }
  return ct_snapshot(&model);
}

static bool make_tensors(const run *r) {
  const ct_replay_plan *plan = r->plan;
  for (int64_t i = 0; i < plan->outcomes.count; i++) {
    const ct_operand *operand = &plan->outcomes.at[i].values;
    ct_tensor *values = operand->slot >= 0 ? tensor_at(&plan->tape, operand) : NULL;
    if (operand->slot >= 0 && !values)
      return false;
    if (values)
      ct_buffer_of(values)->may_hold_na |= plan->outcomes.at[i].may_hold_na;
    r->tensors[i] = i < plan->input_count ? r->inputs->tensors[i] : values;
    r->values[i] = values;
  }
  return true;
}

// A view of an input follows that when it adopts its new values.
static bool make_views_and_histories(const run *r) {
  const ct_replay_plan *plan = r->plan;
  for (int64_t i = plan->input_count; i < plan->outcomes.count; i++) {
    const ct_outcome *outcome = &plan->outcomes.at[i];
    ct_tensor *x = r->tensors[i];
    if (outcome->base >= 0) {
      ct_tensor *base = r->tensors[outcome->base];
      if (!(x = r->tensors[i] = ct_unplaced_view(base, &plan->windows.at[outcome->window])))
        return false;
      x->history.version = base->history.version;
      x->history.is_detached = outcome->is_detached;
      x->history.is_unrecorded = outcome->is_unrecorded;
    }
    if (outcome->history == CT_HISTORY_LEAF && !ag_set_requires_grad(x, true))
      return false;
    if (outcome->history == CT_HISTORY_SPENT &&
        !ag_give_spent_node(x, outcome->operation, r->inputs->tensors, r->inputs->count))
      return false;
  }
  return true;
}

static bool run_launches(const run *r, int64_t first, int64_t end) {
  const ct_launch *launches = r->plan->tape.launches.at;
  for (int64_t at = first; at < end; at++) {
    bool is_due = at % LAUNCHES_BETWEEN_LOOKS == LAUNCHES_BETWEEN_LOOKS - 1 ||
                  (at > 0 && launches[at].kind == launches[at - 1].kind &&
                   launches[at].kind == CT_LAUNCH_SCALARS);
    if (is_due && first == 0 && launches[at].kind != CT_LAUNCH_UPDATE && !ct_keep_going())
      return false;
    if (launches[at].is_logged)
      ct_log_overwritten(r->log, &r->plan->tape, &launches[at], r->plan->slot_data);
    if (!ct_run_launch(r->plan, &launches[at], r->updates))
      return false;
  }
  return true;
}

static bool commit(const run *r) {
  const ct_replay_plan *plan = r->plan;
  bool succeeded = true;
  for (int64_t i = 0; i < plan->outcomes.count; i++) {
    const ct_outcome *outcome = &plan->outcomes.at[i];
    ct_tensor *x = r->tensors[i], *grad = outcome->grad >= 0 ? r->tensors[outcome->grad] : NULL;
    if (!x)
      return false;
    ct_base_of(x)->history.stepped_at = 0; // the plan may have written to it
    if (i < plan->input_count && r->values[i])
      ct_adopt(x, r->values[i]);
    if (i < plan->input_count && outcome->history == CT_HISTORY_LEAF)
      succeeded &= ag_set_requires_grad(x, true);
    if (outcome->base >= 0)
      ct_place(x, &x->view->window, x->view->base);
    if (grad != x->history.grad)
      ag_set_grad(x, grad);
  }
  return succeeded;
}

static ct_tensor *replay(ct_invocation *call) {
  static ct_tensor done;
  const run *r = call->arguments;
  const int64_t end = r->plan->tape.launches.count, tail = ct_start_of_tail(&r->plan->tape);
  if (r->plan->undo_bytes > 0 &&
      !(r->log->start = r->log->end = ct_scratch(r->plan->undo_bytes, 1)))
    return NULL;
  bool succeeded = keeps_bounds(r) && bind_slots(r) && run_launches(r, 0, tail) &&
                   make_tensors(r) && make_views_and_histories(r) && run_launches(r, tail, end) &&
                   commit(r);
  if (!succeeded)
    ct_undo(r->log);
  return succeeded ? &done : NULL;
}

bool ct_replay(ct_replay_plan *plan, const ct_inputs *inputs, const ct_update *updates,
               ct_tensor **results) {
  static const ct_operation operation = {"replay", .forward = replay};
  ct_scope scope = ct_scope_open();
  ct_tensor **tensors = ct_workspace(2 * plan->outcomes.count + 1, sizeof(ct_tensor *));
  run r = {plan,
           inputs,
           updates,
           tensors,
           tensors ? tensors + plan->outcomes.count : NULL,
           &(ct_undo_log){0}};
  plan->is_running = true;
  bool succeeded = tensors && ct_run(&operation, &r, 0, NULL);
  plan->is_running = false;
  plan->runs += succeeded;
  for (int64_t i = 0; succeeded && i < plan->results.count; i++)
    results[i] = tensors[plan->results.at[i]];
  if (!succeeded)
    ct_scope_close(scope);
  return succeeded;
}
