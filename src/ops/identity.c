// Changes in place to what a tensor is, and not to its values.
#include "compute/view.h"
#include "core/launch.h"
#include "ops/mapping.h"

typedef struct {
  ct_shape size;
} sizing;

// Gives `strides` of a shape to one that differs from it by sizes of 1.
static void restride(const ct_shape *from, const ct_shape *to, int64_t *strides) {
  int64_t own[CT_MAX_DIMS] = {0}, count = 0;
  for (int d = 0; d < from->ndim; d++) {
    if (from->size[d] != 1)
      own[count++] = strides[d];
  }
  for (int d = to->ndim - 1; d >= 0; d--)
    strides[d] = to->size[d] != 1 && count > 0 ? own[--count]
                 : d == to->ndim - 1           ? 1
                                               : strides[d + 1] * to->size[d + 1];
}

// Adds or drops dimensions of size 1 in place. `size` is the shape of a squeezed or unsqueezed view
// of the input. Windows count in row-major order, so the input's own views stay valid.
static ct_tensor *change_units(ct_invocation *call) {
  ct_tensor *x = call->inputs[0];
  const ct_shape *shape = &((const sizing *)call->arguments)->size;
  if (ag_requires_grad(x) && (ag_is_leaf(x) || x->history.is_detached))
    return CT_FAIL_NULL(CT_ERROR_GRADIENT, "A leaf that requires grad cannot change its shape in "
                                           "place. Use the form without `_`.");
  ct_refuse_replay(CT_CHANGES_SHAPE);
  // After a change of shape, older revisions of the buffer could not undo a later write, so `x`
  // gets a buffer of its own.
  if (x->revision && !ct_unshare(x))
    return NULL;
  bool before = ag_set_recording(true);
  ct_tensor *reshaped = ag_reshape(x, shape);
  ag_set_recording(before);
  if (!reshaped)
    return NULL;
  if (x->view) {
    restride(&x->shape, shape, x->view->window.strides);
    x->view->window.shape = *shape;
  }
  restride(&x->shape, shape, x->strides);
  x->shape = *shape;
  ag_set_grad(x, NULL);
  ag_take_history(x, reshaped);
  return x;
}

CT_OPERATION(change_units,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, input), CT_FIELD(SHAPE, sizing, size)),
             .argument_bytes = sizeof(sizing), .flags = CT_WRITES | CT_TAKES_COMPLEX,
             .forward = change_units);

static ct_tensor *detach_in_place(ct_invocation *call) {
  return ag_forget_history(call->inputs[0]) ? call->inputs[0] : NULL;
}

CT_OPERATION(detach_, .parameters = CT_PARAMETERS(CT_INPUT(TARGET, input)),
             .flags = CT_WRITES | CT_WRITES_HISTORY | CT_TAKES_COMPLEX, .forward = detach_in_place,
             .batch = ag_batch_as_is);
