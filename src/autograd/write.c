// Writes, and the indexed reads that mirror them. A write gives the base of its target a new node,
// from which the base's views take theirs when next asked.
#include "autograd/backward.h"
#include "autograd/ops.h"
#include "ops/copy.h"
#include "ops/elementwise.h"
#include "ops/factory.h"
#include "ops/layout.h"
#include "ops/view.h"

static bool is_recorded(ct_tensor *target, ct_tensor *value) {
  if (!target || !value || !ct_is_float(target->dtype))
    return false;
  return ag_tracks((ct_tensor *[]){target, value}, 2) ||
         (target->history.is_unrecorded && ag_is_recording());
}

static bool check_recordable(ct_tensor *target) {
  ct_tensor *root = target->history.is_detached ? target : ct_base_of(target);
  if (ag_requires_grad(root) && ag_is_leaf(root))
    return CT_FAIL(CT_ERROR_GRADIENT,
                   "A leaf that requires grad cannot be changed in place, nor through a view.\nTo "
                   "update a parameter, do it inside `with_no_grad()`; otherwise use `$clone()`.");
  if (target->history.is_detached)
    return CT_FAIL(CT_ERROR_GRADIENT,
                   "This view was detached or made inside `with_no_grad()`, so a change in place "
                   "that involves gradients cannot be recorded. Use `$clone()` first.");
  return true;
}

// Holds the node of a write until that is done, so that a failure changes neither values nor
// history.
static ct_tensor *stand_in(const ct_tensor *x) {
  return ct_unallocated(ct_device_of(x), x->dtype, &x->shape, ct_row_major());
}

typedef struct {
  ct_window window;
  bool accumulate;
} pasting;

// The part for the value is copied, so that the rest can then be changed in place.
static ct_tensor *paste_rule(ct_node *node, ct_tensor *grad, int i) {
  const pasting *data = node->data;
  if (i == 1)
    return ag_independent(ag_strided(grad, &data->window));
  if (data->accumulate)
    return grad;
  if (ct_shape_numel(&data->window.shape) == ct_numel(grad))
    return ag_zeros(&grad->shape, grad->dtype);
  return ag_pasted(grad, &data->window, ct_scalar(0), false);
}

static ct_tensor *record_paste(ct_tensor *out, ct_tensor *x, pasting data, ct_tensor *value) {
  return ag_record(out, (ag_op){"write", paste_rule, 2, (ct_tensor *[]){x, value}, .data = &data,
                                .bytes = sizeof data});
}

ct_tensor *ag_pasted(ct_tensor *x, const ct_window *window, ct_tensor *value, bool accumulate) {
  if (x && !ct_is_dense_in(x, ct_row_major()))
    x = ag_record_copy(ct_clone(x, x->dtype, ct_row_major()), x);
  if (!(x = ag_independent(x)) || !value || !ct_unshare(x))
    return NULL;
  ct_tensor *future = record_paste(stand_in(x), x, (pasting){*window, accumulate}, value);
  ct_tensor *part = future ? ct_strided(x, window) : NULL;
  bool is_written =
      part && ct_overwrite(part, accumulate ? ct_binary(CT_OP_add, part, value) : value);
  return is_written && ag_take_history(x, future) ? x : NULL;
}

bool ag_assign(ct_tensor *target, ct_tensor *value, bool temporary) {
  if (!is_recorded(target, value))
    return ct_assign(target, value, temporary);
  pasting data = {ct_window_of(target), false};
  ct_tensor *base = ct_base_of(target);
  ct_tensor *future =
      check_recordable(target) ? record_paste(stand_in(base), base, data, value) : NULL;
  return future && ct_assign(target, value, false) && ag_take_history(base, future);
}

// A selection whose positions are a node's extras.
typedef struct {
  ct_selection selection;
  ct_order order; // of the tensor, which decides the winner of two writes to one element
  int subscripts;
  bool accumulate;
} indexing;

static ct_tensor *record_indexing(ct_tensor *out, ag_op op, const ct_selection *selection,
                                  bool accumulate) {
  if (!out || !ag_tracks(op.inputs, op.count))
    return out;
  indexing data = {*selection, ct_order_like(op.inputs[0]), 0, accumulate};
  ct_tensor *positions[CT_MAX_DIMS];
  for (int d = 0; d < op.inputs[0]->shape.ndim; d++) {
    positions[d] = selection->subscripts[d].positions;
    data.subscripts = positions[d] ? d + 1 : data.subscripts;
  }
  op.data = &data;
  op.bytes = sizeof data;
  op.extras = positions;
  op.extra_count = data.subscripts;
  return ag_record(out, op);
}

static ct_selection selection_of(const ct_node *node) {
  const indexing *data = node->data;
  ct_selection selection = data->selection;
  for (int d = 0; d < data->subscripts; d++)
    selection.subscripts[d].positions = ag_extra(node, d);
  return selection;
}

// As ag_pasted(), for a selection.
static ct_tensor *with_put(ct_tensor *x, const ct_selection *selection, ct_tensor *values,
                           bool accumulate) {
  x = ag_independent(x);
  ct_tensor *future = x ? ag_record_put(stand_in(x), x, selection, values, accumulate) : NULL;
  return future && ct_put(x, selection, values, accumulate) && ag_take_history(x, future) ? x
                                                                                          : NULL;
}

static ct_tensor *take_rule(ct_node *node, ct_tensor *grad, int i) {
  const indexing *data = node->data;
  ct_selection selection = selection_of(node);
  ct_tensor *total = ag_claim_total();
  if (!total)
    total = ct_full(node->device, &node->edges[i]->shape, data->order, ct_scalar(0), grad->dtype);
  return with_put(total, &selection, grad, true);
}

ct_tensor *ag_take(ct_tensor *x, const ct_selection *selection) {
  return record_indexing(ct_take(x, selection), (ag_op){"index", take_rule, 1, .inputs = &x},
                         selection, false);
}

// Which values of a write were not overwritten by later ones.
static ct_tensor *survivors(const ct_node *node, const ct_selection *selection) {
  ct_tensor *numbers = ct_iota(node->device, &selection->shape, ct_row_major());
  ct_tensor *last =
      ct_empty(node->device, CT_INT64, &node->shape, ((const indexing *)node->data)->order);
  if (!ct_put(last, selection, numbers, false))
    return NULL;
  return ct_binary(CT_OP_eq, ct_take(last, selection), numbers);
}

static ct_tensor *put_rule(ct_node *node, ct_tensor *grad, int i) {
  const indexing *data = node->data;
  ct_selection selection = selection_of(node);
  if (i == 1) {
    ct_tensor *taken = ag_independent(ag_take(grad, &selection));
    return data->accumulate || data->subscripts == 0 ? taken
                                                     : ag_only(survivors(node, &selection), taken);
  }
  return data->accumulate ? grad : with_put(grad, &selection, ct_scalar(0), false);
}

ct_tensor *ag_record_put(ct_tensor *out, ct_tensor *x, const ct_selection *selection,
                         ct_tensor *values, bool accumulate) {
  ag_op op = {"index_put", put_rule, 2, .inputs = (ct_tensor *[]){x, values}};
  return record_indexing(out, op, selection, accumulate);
}

bool ag_put(ct_tensor *x, const ct_selection *selection, ct_tensor *values, bool accumulate) {
  if (!is_recorded(x, values))
    return ct_put(x, selection, values, accumulate);
  if (!check_recordable(x))
    return false;
  if (x->view) {
    ct_tensor *changed = ag_clone(x);
    return ag_put(changed, selection, values, accumulate) && ag_assign(x, changed, false);
  }
  ct_tensor *future = ag_record_put(stand_in(x), x, selection, values, accumulate);
  return future && ct_put(x, selection, values, accumulate) && ag_take_history(x, future);
}
