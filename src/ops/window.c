// The elements under a window, as a copy or as a view. Every view is made of these.
#include "compute/factory.h"
#include "compute/layout.h"
#include "compute/transfer.h"
#include "compute/view.h"
#include "core/launch.h"
#include "ops/mapping.h"

// Where a window overlaps itself, gradients add up.
static ct_tensor *scatter_window(ct_tensor *grad, const ct_window *window, const ct_shape *shape) {
  ct_shape flat = {1, {ct_shape_numel(shape)}};
  ct_selection selection = {.shape = window->shape};
  selection.subscripts[0].positions =
      ct_strided(ct_count_to(ct_device_of(grad), flat.size[0]), window);
  ct_tensor *total = ct_full(ct_device_of(grad), &flat, ct_row_major(), ct_scalar(0), grad->dtype);
  if (!selection.subscripts[0].positions || !ag_put(total, &selection, grad, true))
    return NULL;
  return ag_reshape(total, shape);
}

static ct_tensor *window_rule(ag_pass *pass, int i) {
  const ct_node *node = pass->node;
  ct_tensor *grad = pass->grad;
  const ct_shape *shape = &node->edges[i]->shape;
  ct_window window = *(const ct_window *)pass->arguments;
  if (ct_numel(grad) == 0)
    return ag_zeros(shape, grad->dtype);
  ct_tensor *total = ag_claim_total(pass, i);
  ct_dims repeated = 0;
  for (int d = 0; d < window.shape.ndim; d++) {
    if (window.strides[d] == 0 && window.shape.size[d] > 1) {
      repeated |= ct_dim_bit(d);
      window.shape.size[d] = 1;
    }
  }
  if (repeated && !(grad = ag_sum(grad, repeated, true, CT_AUTO)))
    return NULL;
  bool overlaps = ct_may_overlap(&window.shape, window.strides);
  if (!overlaps && ct_numel(grad) < ct_shape_numel(shape))
    return ag_pasted(total ? total : ct_to_device(ag_zeros(shape, grad->dtype), node->device),
                     &window, grad, total != NULL);
  if (!overlaps)
    ag_note_all_used(pass, i);
  grad = overlaps ? scatter_window(grad, &window, shape)
                  : ag_reshape(ag_permute(grad, ct_order_of(&window.shape, window.strides)), shape);
  return total ? ag_add(total, grad) : grad;
}

static void window_backward(ag_pass *pass) {
  pass->gradients[0] = window_rule(pass, 0);
}

static ct_tensor *batch_window(ct_batch *batch) {
  return ag_batch_window(batch->inputs[0], batch->arguments) ? ct_dispatch(&batch->call) : NULL;
}

static ct_tensor *window_sparsity(ag_flow *flow) {
  return ct_strided(flow->inputs[0], flow->arguments);
}

static ct_tensor *strided(ct_invocation *call) {
  return ct_strided(call->inputs[0], call->arguments);
}

ct_tensor *ag_strided(ct_tensor *x, const ct_window *window) {
  static const ct_operation operation = {"view",
                                         .argument_bytes = sizeof *window,
                                         .flags = CT_TAKES_COMPLEX,
                                         .forward = strided,
                                         .backward = window_backward,
                                         .sparsity = window_sparsity,
                                         .batch = batch_window};
  return ct_run(&operation, window, 1, &x);
}

ct_tensor *ag_narrow(ct_tensor *x, int dim, int64_t start, int64_t length) {
  if (!x)
    return NULL;
  ct_window window = ct_whole_window(&x->shape);
  window.shape.size[dim] = length;
  window.offset = start * window.strides[dim];
  return ag_strided(x, &window);
}

// A view follows the history of its base unless that history was cut on the way to it.
static ct_tensor *view_of(ct_invocation *call) {
  ct_tensor *x = call->inputs[0], *view = ct_view_of(x, call->arguments);
  if (!view)
    return NULL;
  view->history.version = view->view->base->history.version;
  view->history.is_unrecorded =
      x->history.is_unrecorded || (!ag_is_recording() && ag_requires_grad(x));
  view->history.is_detached = x->history.is_detached || view->history.is_unrecorded;
  return view;
}

const ct_operation ag_view_operation = {"view",
                                        .argument_bytes = sizeof(ct_window),
                                        .flags = CT_GIVES_VIEWS,
                                        .forward = view_of,
                                        .backward = window_backward,
                                        .sparsity = window_sparsity,
                                        .batch = batch_window};

ct_tensor *ag_view_of(ct_tensor *x, const ct_window *window) {
  return ct_run(&ag_view_operation, window, 1, &x);
}

static ct_tensor *detach(ct_invocation *call) {
  ct_window window = ct_whole_window(&call->inputs[0]->shape);
  ct_tensor *view = ct_view_of(call->inputs[0], &window);
  if (view)
    view->history.is_detached = true;
  return view;
}

CT_OPERATION(detach, .parameters = CT_PARAMETERS(CT_INPUT(TARGET, input)), .flags = CT_GIVES_VIEWS,
             .forward = detach, .batch = ag_batch_as_is);

typedef struct {
  ct_shape size, stride;
  int64_t storage_offset;
} striding;

// The window lies over the base of the input.
static ct_tensor *as_strided(ct_invocation *call) {
  const striding *a = call->arguments;
  ct_tensor *x = call->inputs[0], *base = ct_base_of(x);
  if (x->view)
    ct_refuse_graph();
  if (x->view && ct_recorder_now())
    ct_active_recorder->sees_offsets = true;
  if (a->stride.ndim != a->size.ndim)
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "`size` has %d numbers and `stride` has %d. Give one for each dimension.",
                        a->size.ndim, a->stride.ndim);
  const ct_window own = ct_window_of(x);
  ct_window window = {a->size,
                      .offset = a->storage_offset == CT_NO_WHOLE ? own.offset : a->storage_offset};
  for (int d = 0; d < a->size.ndim; d++)
    window.strides[d] = a->stride.size[d];
  if (!ct_check_window(&window, &base->shape))
    return NULL;
  if (!x->history.is_detached)
    return ag_view_of(base, &window);
  if (ct_numel(x) == ct_numel(base) && ct_is_contiguous(x))
    return ag_view_of(x, &window);
  ct_tensor *view = ag_view_of(ct_run(&detach_operation, NULL, 1, &base), &window);
  ct_tensor *holder = ag_without_rule(view, "`as_strided` of a view that is a leaf", &x, 1);
  if (holder && holder != view)
    ag_take_history(view, holder);
  return holder ? view : NULL;
}

CT_OPERATION(as_strided,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input), CT_FIELD(SHAPE, striding, size),
                                         CT_FIELD(SIZES, striding, stride),
                                         CT_OPTIONAL(WHOLE, striding, storage_offset)),
             .argument_bytes = sizeof(striding), .flags = CT_GIVES_VIEWS, .forward = as_strided);
