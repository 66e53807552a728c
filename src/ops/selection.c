// Reads and writes of a selection (compute/index.h), whose rules are each other. Its tensors of
// positions are inputs, after the tensor and any values.
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/layout.h"
#include "compute/revision.h"
#include "compute/transfer.h"
#include "core/launch.h"
#include "ops/mapping.h"

typedef struct {
  ct_selection selection; // its pointers say only which subscripts have positions
  ct_order order;         // of the tensor, which decides the winner of two writes to one element
  int first;              // the place of the first positions among the inputs
  bool accumulate;
} indexing;

static ct_tensor *run(const ct_operation *operation, ct_tensor *x, const ct_selection *selection,
                      ct_tensor *values, int first, bool accumulate) {
  if (!x)
    return NULL;
  ct_tensor *inputs[2 + CT_MAX_DIMS];
  inputs[0] = x;
  inputs[1] = values;
  int count = first;
  for (int d = 0; d < x->shape.ndim; d++) {
    if (selection->subscripts[d].positions)
      inputs[count++] = selection->subscripts[d].positions;
  }
  return ct_run(operation, &(indexing){*selection, ct_order_like(x), first, accumulate}, count,
                inputs);
}

static bool keep_positions(const ct_invocation *call, int i) {
  return i >= ((const indexing *)call->arguments)->first;
}

// `inputs` has the `count` inputs of a call, or what its node has kept of them.
static ct_selection selection_among(const indexing *a, ct_tensor *const *inputs, int count) {
  ct_selection selection = a->selection;
  for (int d = 0, i = a->first; i < count; d++) {
    if (selection.subscripts[d].positions)
      selection.subscripts[d].positions = inputs[i++];
  }
  return selection;
}

// A node may have kept a copy of the positions, which lacks the note that they move. So that note
// is set again here.
static ct_selection selection_of(const ct_node *node) {
  const indexing *a = node->arguments;
  for (int i = a->first; i < node->count; i++)
    ag_note_moving(node->kept[i], !ag_is_fixed(node, i));
  return selection_among(a, node->kept, node->count);
}

// The subscripts whose positions move; see autograd/sparsity.h.
static ct_dims moving_subscripts(const ct_node *node) {
  const indexing *a = node->arguments;
  ct_dims moving = 0;
  for (int d = 0, i = a->first; i < node->count; d++) {
    if (a->selection.subscripts[d].positions && !ag_is_fixed(node, i++))
      moving |= ct_dim_bit(d);
  }
  return moving;
}

static ct_selection selection_in(const ct_invocation *call) {
  return selection_among(call->arguments, call->inputs, call->count);
}

// Column-major positions in one case, as positions in the batch, whose cases lie side by side.
static ct_tensor *among_cases(ct_tensor *positions, const ct_batch *batch, int ndim) {
  ct_running++;
  ct_tensor *cases = ct_count_to(ct_device_of(batch->inputs[0]), batch->size);
  ct_running--;
  for (int d = 0; d < ndim; d++)
    cases = ag_unsqueeze(cases, 1);
  return ag_add(ag_mul(positions, ct_scalar_int(batch->size)), cases);
}

// The same selection for each case of a batch. If the tensor is batched, each case chooses from its
// own part.
static bool batch_selection(ct_batch *batch, bool has_parts, ct_selection *selection) {
  const indexing *a = batch->arguments;
  const int ndim = a->selection.shape.ndim;
  for (int i = a->first; i < batch->call.count; i++) {
    if (!(batch->inputs[i] = ag_aligned(batch, i, ndim)))
      return false;
  }
  const ct_selection own = selection_in(&batch->call);
  const int subscripts = ag_case_shape(batch, 0).ndim;
  if (!ct_rank_check(ct_max(ndim, subscripts) + 1))
    return false;
  *selection = (ct_selection){ct_shape_with(own.shape, 0, batch->size), own.is_linear,
                              .subscripts = {{.step = 1}}};
  if (has_parts && own.is_linear)
    return (selection->subscripts[0].positions =
                among_cases(own.subscripts[0].positions, batch, ndim)) != NULL;
  for (int d = 0; d < subscripts; d++) {
    selection->subscripts[d + has_parts] = own.subscripts[d];
    selection->subscripts[d + has_parts].along++;
  }
  return true;
}

// Positions that move may be anywhere along their dimension in another run. So for sparsity, those
// dimensions of `shape` shrink to one element, which `selection` then chooses. Returns the
// dimensions.
static ct_dims pin_selection(const ag_flow *flow, ct_shape *shape, ct_selection *selection) {
  ct_dims moving = moving_subscripts(flow->node);
  *selection = selection_of(flow->node);
  if (moving && selection->is_linear) {
    moving = ct_all_dims(shape);
    selection->is_linear = false;
  }
  for (int d = 0; d < shape->ndim; d++) {
    if (ct_has_dim(moving, d)) {
      selection->subscripts[d] = (ct_subscript){0};
      shape->size[d] = 1;
    }
  }
  return moving;
}

static ct_tensor *take_on_host(ct_tensor *x, ct_selection *selection) {
  for (int d = 0; x && d < x->shape.ndim; d++) {
    ct_tensor **positions = &selection->subscripts[d].positions;
    if (*positions && !(*positions = ct_to_device(*positions, &ct_cpu)))
      return NULL;
  }
  return x ? ct_take(x, selection) : NULL;
}

// As ag_pasted(), for a selection.
static ct_tensor *with_put(ct_tensor *x, const ct_selection *selection, ct_tensor *values,
                           bool accumulate) {
  x = ag_independent(x);
  return ag_put(x, selection, values, accumulate) ? x : NULL;
}

static ct_tensor *take(ct_invocation *call) {
  const ct_selection selection = selection_in(call);
  return ct_prepare_for_rows(call->inputs[0], &selection) ? ct_take(call->inputs[0], &selection)
                                                          : NULL;
}

static ct_tensor *batch_take(ct_batch *batch) {
  ct_selection selection;
  return batch_selection(batch, batch->is_batched[0], &selection)
             ? ag_take(batch->inputs[0], &selection)
             : NULL;
}

static void take_backward(ag_pass *pass) {
  const indexing *a = pass->arguments;
  ct_selection selection = selection_of(pass->node);
  ct_tensor *total = ag_claim_total(pass, 0);
  if (!total)
    total = ct_full(pass->node->device, &pass->node->edges[0]->shape, a->order, ct_scalar(0),
                    pass->grad->dtype);
  pass->gradients[0] = with_put(total, &selection, pass->grad, true);
}

static ct_tensor *take_sparsity(ag_flow *flow) {
  ct_shape shape = flow->inputs[0]->shape;
  ct_selection selection;
  ct_dims moving = pin_selection(flow, &shape, &selection);
  return take_on_host(ag_unite_over(flow, flow->inputs[0], moving), &selection);
}

ct_tensor *ag_take(ct_tensor *x, const ct_selection *selection) {
  static const ct_operation operation = {"index",
                                         .argument_bytes = sizeof(indexing),
                                         .flags = CT_TAKES_COMPLEX,
                                         .forward = take,
                                         .backward = take_backward,
                                         .sparsity = take_sparsity,
                                         .keeps = keep_positions,
                                         .batch = batch_take};
  return run(&operation, x, selection, NULL, 1, false);
}

// Which values of a write were not overwritten by later ones.
static ct_tensor *survivors(const ag_pass *pass, const ct_selection *selection) {
  const ct_node *node = pass->node;
  ct_tensor *numbers = ct_iota(node->device, &selection->shape, ct_row_major());
  ct_tensor *last =
      ct_empty(node->device, CT_INT64, &node->shape, ((const indexing *)pass->arguments)->order);
  if (!ct_put(last, selection, numbers, false))
    return NULL;
  return ct_binary(CT_OP_eq, ct_take(last, selection), numbers);
}

static ct_tensor *put_rule(ag_pass *pass, int i) {
  const indexing *a = pass->arguments;
  ct_selection selection = selection_of(pass->node);
  if (i == 0)
    return a->accumulate ? pass->grad : with_put(pass->grad, &selection, ct_scalar(0), false);
  ct_tensor *taken = ag_independent(ag_take(pass->grad, &selection));
  bool may_repeat = pass->node->count > a->first;
  return a->accumulate || !may_repeat ? taken : ag_only(survivors(pass, &selection), taken);
}

static void put_backward(ag_pass *pass) {
  ag_each_input(pass, put_rule);
}

static ct_tensor *put_sparsity(ag_flow *flow) {
  ct_shape shape = *flow->shape;
  ct_selection selection;
  const bool moves = pin_selection(flow, &shape, &selection) != 0;
  ct_tensor *places = take_on_host(ag_number_elements(flow, &shape), &selection);
  ct_tensor *x = flow->inputs[0], *values = flow->inputs[1];
  if (moves)
    return ag_unite(flow, x, ag_unite_at(flow, flow->none, &shape, places, values, false));
  return ag_unite_at(flow, x, &shape, places, values,
                     !((const indexing *)flow->arguments)->accumulate);
}

static ct_tensor *put(ct_invocation *call) {
  const ct_selection selection = selection_in(call);
  const bool accumulate = ((const indexing *)call->arguments)->accumulate;
  return ct_put(call->inputs[0], &selection, call->inputs[1], accumulate) ? call->inputs[0] : NULL;
}

static ct_tensor *batch_put(ct_batch *batch) {
  const indexing *a = batch->arguments;
  ct_selection selection;
  ct_tensor *x = ag_for_all_cases(batch, 0);
  ct_tensor *values = ag_aligned(batch, 1, a->selection.shape.ndim);
  if (!x || !values || !batch_selection(batch, true, &selection))
    return NULL;
  if (batch->call.operation->flags & CT_WRITES)
    return ag_put(x, &selection, values, a->accumulate) ? x : NULL;
  return ag_revise(batch->is_batched[0] ? x : ag_row_major(x), &selection, values);
}

bool ag_put(ct_tensor *x, const ct_selection *selection, ct_tensor *values, bool accumulate) {
  static const ct_operation operation = {"index_put",
                                         .argument_bytes = sizeof(indexing),
                                         .flags = CT_TAKES_COMPLEX | CT_WRITES,
                                         .forward = put,
                                         .backward = put_backward,
                                         .sparsity = put_sparsity,
                                         .keeps = keep_positions,
                                         .batch = batch_put};
  if (!x || !x->view || !ct_records_write(x, values))
    return run(&operation, x, selection, values, 2, accumulate) != NULL;
  // The history belongs to the view's base, but the selection is of the view. So a clone of the
  // view is changed, and then assigned to it.
  ct_tensor *changed = ct_check_recordable(x) ? ag_clone(x) : NULL;
  return ag_put(changed, selection, values, accumulate) && ag_assign(x, changed, false);
}

static ct_tensor *revise(ct_invocation *call) {
  const ct_selection selection = selection_in(call);
  return ct_revise(call->inputs[0], &selection, call->inputs[1]);
}

ct_tensor *ag_revise(ct_tensor *x, const ct_selection *selection, ct_tensor *values) {
  static const ct_operation operation = {"index_put",
                                         .argument_bytes = sizeof(indexing),
                                         .flags = CT_TAKES_COMPLEX,
                                         .forward = revise,
                                         .backward = put_backward,
                                         .sparsity = put_sparsity,
                                         .keeps = keep_positions,
                                         .batch = batch_put};
  return run(&operation, x, selection, values, 2, false);
}
