// Copies and rearrangements. Every rearrangement is a window, so they share one rule.
#include "ops/layout.h"

#include "autograd/backward.h"
#include "autograd/ops.h"
#include "core/scope.h"
#include "ops/cast.h"
#include "ops/copy.h"
#include "ops/factory.h"
#include "ops/transfer.h"
#include "ops/view.h"

static ct_tensor *copy_rule(ct_node *node, ct_tensor *grad, int i) {
  (void)node, (void)i;
  return grad;
}

ct_tensor *ag_record_copy(ct_tensor *copy, ct_tensor *x) {
  return copy == x ? x : ag_record(copy, (ag_op){"copy", copy_rule, 1, .inputs = &x});
}

ct_tensor *ag_cast(ct_tensor *x, ct_dtype dtype) {
  return ag_record_copy(ct_cast(x, dtype), x);
}

ct_tensor *ag_to_device(ct_tensor *x, const ct_device *device) {
  return ag_record_copy(ct_to_device(x, device), x);
}

ct_tensor *ag_clone(ct_tensor *x) {
  return x ? ag_record_copy(ct_clone(x, x->dtype, ct_order_like(x)), x) : NULL;
}

ct_tensor *ag_independent(ct_tensor *x) {
  return ag_record_copy(ct_independent(x), x);
}

ct_tensor *ag_zeros(const ct_shape *shape, ct_dtype dtype) {
  return ct_expand(ct_cast(ct_scalar_int(0), dtype), shape);
}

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

static ct_tensor *window_rule(ct_node *node, ct_tensor *grad, int i) {
  const ct_shape *shape = &node->edges[i]->shape;
  ct_window window = *(const ct_window *)node->data;
  if (ct_numel(grad) == 0)
    return ag_zeros(shape, grad->dtype);
  ct_tensor *total = ag_claim_total();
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
  grad = overlaps ? scatter_window(grad, &window, shape)
                  : ag_reshape(ag_permute(grad, ct_order_of(&window.shape, window.strides)), shape);
  return total ? ag_add(total, grad) : grad;
}

ct_tensor *ag_record_window(ct_tensor *out, ct_tensor *x, const ct_window *window) {
  return ag_record(out,
                   (ag_op){"view", window_rule, 1, &x, .data = window, .bytes = sizeof *window});
}

ct_tensor *ag_strided(ct_tensor *x, const ct_window *window) {
  return ag_record_window(ct_strided(x, window), x, window);
}

// A view follows the history of its base unless that history was cut on the way to it.
ct_tensor *ag_view_of(ct_tensor *x, const ct_window *window) {
  ct_tensor *view = ct_view_of(x, window);
  if (!view)
    return NULL;
  view->history.version = view->view->base->history.version;
  view->history.is_unrecorded =
      x->history.is_unrecorded || (!ag_is_recording() && ag_requires_grad(x));
  view->history.is_detached = x->history.is_detached || view->history.is_unrecorded;
  return ag_record_window(view, x, window);
}

ct_tensor *ag_detach(ct_tensor *x) {
  ct_window window = ct_whole_window(&x->shape);
  ct_tensor *view = ct_view_of(x, &window);
  if (view)
    view->history.is_detached = true;
  return view;
}

ct_tensor *ag_as_strided(ct_tensor *x, const ct_window *window) {
  ct_tensor *base = ct_base_of(x);
  if (!x->history.is_detached)
    return ag_view_of(base, window);
  ct_window own = ct_window_of(x), whole = ct_whole_window(&x->shape);
  if (ct_numel(x) == ct_numel(base) && ct_strides_equal(&x->shape, own.strides, whole.strides))
    return ag_view_of(x, window);
  ct_tensor *view = ag_view_of(ag_detach(base), window);
  return ag_record_no_rule(view, "`as_strided` of a view that is a leaf", &x, 1);
}

ct_tensor *ag_reshape(ct_tensor *x, const ct_shape *shape) {
  ct_tensor *out = ct_reshape(x, shape);
  if (!out || !ag_tracks(&x, 1))
    return out;
  ct_window window = ct_whole_window(shape);
  return ag_record_window(out, x, &window);
}

ct_tensor *ag_permute(ct_tensor *x, ct_order order) {
  ct_tensor *out = ct_permute(x, order);
  if (!x || !out || !ag_tracks(&x, 1))
    return out;
  ct_window whole = ct_whole_window(&x->shape), window = {.shape = out->shape};
  for (int d = 0; d < x->shape.ndim; d++)
    window.strides[d] = whole.strides[order.dim[d]];
  return ag_record_window(out, x, &window);
}

ct_tensor *ag_swap_last(ct_tensor *x) {
  return x ? ag_permute(x, ct_swapped(x->shape.ndim - 2, x->shape.ndim - 1)) : NULL;
}

ct_tensor *ag_unsqueeze(ct_tensor *x, int dim) {
  ct_tensor *out = ct_unsqueeze(x, dim);
  return out ? ag_reshape(x, &out->shape) : NULL;
}

// The rule of a copy serves, since gradients are summed to their input's shape anyway.
ct_tensor *ag_expand(ct_tensor *x, const ct_shape *shape) {
  return ag_record_copy(ct_expand(x, shape), x);
}

ct_tensor *ag_narrow(ct_tensor *x, int dim, int64_t start, int64_t length) {
  if (!x)
    return NULL;
  ct_window window = ct_whole_window(&x->shape);
  window.shape.size[dim] = length;
  window.offset = start * window.strides[dim];
  return ag_strided(x, &window);
}

ct_tensor *ag_reshape_columns(ct_tensor *x, const ct_shape *shape) {
  if (!ct_check_count(x, shape))
    return NULL;
  ct_shape reversed = {.ndim = shape->ndim};
  for (int d = 0; d < shape->ndim; d++)
    reversed.size[d] = shape->size[shape->ndim - 1 - d];
  x = ag_reshape(ag_permute(x, ct_column_major(x->shape.ndim)), &reversed);
  return ag_permute(x, ct_column_major(shape->ndim));
}

ct_tensor *ag_recycle(ct_tensor *x, int64_t length) {
  if (!x)
    return NULL;
  ct_shape rounds = {2, {ct_ceil_div(length, ct_numel(x)), ct_numel(x)}};
  x = ag_expand(ag_reshape_columns(x, &(ct_shape){1, {ct_numel(x)}}), &rounds);
  return ag_narrow(ag_reshape(x, &(ct_shape){1, {ct_shape_numel(&rounds)}}), 0, 0, length);
}

// The data is the dimension, then where each part starts.
static ct_tensor *cat_rule(ct_node *node, ct_tensor *grad, int i) {
  const int64_t *data = node->data;
  return ag_narrow(grad, (int)data[0], data[1 + i], node->edges[i]->shape.size[data[0]]);
}

ct_tensor *ag_cat(ct_tensor *const *parts, int64_t count, int dim) {
  for (int64_t i = 0; i < count; i++) {
    if (!parts[i])
      return NULL;
  }
  ct_tensor *out = ct_cat(parts, count, dim);
  int64_t *data = out ? ct_workspace(count + 1, sizeof *data) : NULL;
  if (!data)
    return NULL;
  data[0] = dim;
  for (int64_t i = 0, start = 0; i < count; start += parts[i++]->shape.size[dim])
    data[1 + i] = start;
  return ag_record(out, (ag_op){"cat", cat_rule, (int)count, parts, .data = data,
                                .bytes = (size_t)(count + 1) * sizeof *data});
}
