// Writes to all of a tensor or view.
#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/layout.h"
#include "compute/view.h"
#include "ops/mapping.h"

typedef struct {
  ct_window window; // over the base of the target
  bool accumulate, temporary;
} writing;

// The value's part of the gradient is copied, so that the target's gradient can then be changed in
// place.
static ct_tensor *write_rule(ag_pass *pass, int i) {
  const writing *a = pass->arguments;
  ct_tensor *grad = pass->grad;
  if (i == 1)
    return ag_independent(ag_strided(grad, &a->window));
  if (a->accumulate)
    return grad;
  if (ct_shape_numel(&a->window.shape) == ct_numel(grad))
    return ag_zeros(&grad->shape, grad->dtype);
  return ag_pasted(grad, &a->window, ct_scalar(0), false);
}

static void write_backward(ag_pass *pass) {
  ag_each_input(pass, write_rule);
}

static ct_tensor *write_sparsity(ag_flow *flow) {
  const writing *a = flow->arguments;
  ct_tensor *places = ct_strided(ag_number_elements(flow, flow->shape), &a->window);
  return ag_unite_at(flow, flow->inputs[0], flow->shape, places, flow->inputs[1], !a->accumulate);
}

static ct_tensor *paste(ct_invocation *call) {
  const writing *a = call->arguments;
  ct_tensor *x = call->inputs[0], *value = call->inputs[1];
  ct_tensor *part = ct_unshare(x) ? ct_strided(x, &a->window) : NULL;
  return part && ct_overwrite(part, a->accumulate ? ct_binary(CT_OP_add, part, value) : value)
             ? x
             : NULL;
}

static ct_tensor *batch_paste(ct_batch *batch) {
  ct_window *window = &((writing *)batch->arguments)->window;
  batch->inputs[1] = ag_aligned(batch, 1, window->shape.ndim);
  return ag_batch_window(batch->inputs[0], window) ? ct_dispatch(&batch->call) : NULL;
}

ct_tensor *ag_pasted(ct_tensor *x, const ct_window *window, ct_tensor *value, bool accumulate) {
  static const ct_operation operation = {"write",
                                         .argument_bytes = sizeof(writing),
                                         .flags = CT_TAKES_COMPLEX | CT_WRITES,
                                         .forward = paste,
                                         .batch = batch_paste,
                                         .backward = write_backward,
                                         .sparsity = write_sparsity};
  return ct_run(&operation, &(writing){*window, accumulate, false}, 2,
                (ct_tensor *[]){ag_independent(ag_row_major(x)), value});
}

static ct_tensor *assign(ct_invocation *call) {
  bool temporary = ((const writing *)call->arguments)->temporary;
  return ct_assign(call->inputs[0], call->inputs[1], temporary) ? call->inputs[0] : NULL;
}

static ct_tensor *batch_assign(ct_batch *batch) {
  ct_tensor *target = batch->inputs[0];
  return ag_assign(target, ag_aligned(batch, 1, target->shape.ndim - 1), false) ? target : NULL;
}

bool ag_assign(ct_tensor *target, ct_tensor *value, bool temporary) {
  static const ct_operation operation = {"write",
                                         .argument_bytes = sizeof(writing),
                                         .flags = CT_TAKES_COMPLEX | CT_WRITES,
                                         .forward = assign,
                                         .batch = batch_assign,
                                         .backward = write_backward,
                                         .sparsity = write_sparsity};
  return target && ct_run(&operation, &(writing){ct_window_of(target), false, temporary}, 2,
                          (ct_tensor *[]){target, value});
}

// For users

static ct_tensor *copy_into(ct_invocation *call) {
  ct_tensor *source = call->inputs[1];
  if (ct_numel(source) == 1)
    source = ag_reshape(source, &(ct_shape){0});
  return ag_assign(call->inputs[0], source, false) ? call->inputs[0] : NULL;
}

CT_OPERATION(copy_, .parameters = CT_PARAMETERS(CT_INPUT(TARGET, input), CT_INPUT(LIKE, src)),
             .flags = CT_TAKES_COMPLEX | CT_WRITES, .forward = copy_into);

static ct_tensor *fill(ct_invocation *call) {
  if (ct_numel(call->inputs[1]) != 1)
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "`value` must be one number, not shape %s. Use `$copy_()` for several.",
                        ct_shape_text(&call->inputs[1]->shape).text);
  return copy_into(call);
}

CT_OPERATION(fill_, .parameters = CT_PARAMETERS(CT_INPUT(TARGET, input), CT_INPUT(LIKE, value)),
             .flags = CT_TAKES_COMPLEX | CT_WRITES, .forward = fill);
