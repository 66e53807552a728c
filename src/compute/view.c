#include "compute/view.h"

#include "compute/copy.h"
#include "compute/layout.h"
#include "core/expr.h"
#include "core/scope.h"

bool ct_check_window(const ct_window *window, const ct_shape *shape) {
  if (!ct_shape_check(&window->shape))
    return false;
  bool is_negative = window->offset < 0;
  double last = (double)window->offset;
  for (int d = 0; d < window->shape.ndim; d++) {
    is_negative |= window->strides[d] < 0;
    last += (double)(window->shape.size[d] - 1) * (double)window->strides[d];
  }
  if (is_negative)
    return CT_FAIL(CT_ERROR_INDEX, "Strides and offsets cannot be negative. Use `tch_flip()`.");
  if (ct_shape_numel(&window->shape) > 0 && last >= (double)ct_shape_numel(shape))
    return CT_FAIL(CT_ERROR_INDEX,
                   "These sizes and strides reach element %.0f of a tensor that has %.0f.",
                   last + 1, (double)ct_shape_numel(shape));
  return true;
}

ct_window ct_window_of(const ct_tensor *x) {
  return x->view ? x->view->window : ct_whole_window(&x->shape);
}

void ct_adopt(ct_tensor *base, const ct_tensor *values) {
  ct_buffer *old = ct_buffer_of(base);
  base->buffer = ct_buffer_retain(ct_buffer_of(values));
  // In a sparsity trace, a tensor whose values move keeps that note in its new memory; see
  // autograd/sparsity.h.
  if (old->moves_in > base->buffer->moves_in)
    base->buffer->moves_in = old->moves_in;
  base->offset = values->offset;
  for (int d = 0; d < base->shape.ndim; d++)
    base->strides[d] = values->strides[d];
  for (ct_tensor *x = base->first_view; x; x = x->view->next) {
    x->buffer = base->buffer;
    ct_place(x, &x->view->window, base);
  }
  ct_buffer_release(old);
}

// The clone is made in a scope of its own, since it would otherwise count as a second owner of the
// buffer.
static bool move_to_clone(ct_tensor *base, ct_order order) {
  ct_scope scope = ct_scope_open();
  ct_tensor *values = ct_clone(base, base->dtype, order);
  if (values)
    ct_adopt(base, values);
  ct_scope_close(scope);
  return values != NULL;
}

bool ct_make_row_major(ct_tensor *x) {
  return ct_is_dense_in(ct_base_of(x), ct_row_major()) ||
         move_to_clone(ct_base_of(x), ct_row_major());
}

ct_tensor *ct_view_of(ct_tensor *x, const ct_window *window) {
  if (!x)
    return NULL;
  ct_window own = ct_window_of(x), over_base;
  if (!ct_compose(window, &own.shape, own.strides, own.offset, &over_base))
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "No strides give this view, of shape %s, the shape %s. Use `$reshape()`.",
                        ct_shape_text(&x->shape).text, ct_shape_text(&window->shape).text);
  ct_tensor *base = ct_base_of(x), placed;
  if (!ct_place(&placed, &over_base, base) && !ct_make_row_major(base))
    return NULL;
  ct_tensor *view = ct_unplaced_view(base, &over_base);
  return view && ct_place(view, &over_base, base) ? view : NULL;
}

bool ct_check_writable(const ct_tensor *x) {
  if (x->view && ct_may_overlap(&x->shape, x->view->window.strides))
    return CT_FAIL(CT_ERROR_ARGUMENT,
                   "This view cannot be changed in place, because some of its elements may be the "
                   "same element. Use `$clone()` first.");
  return true;
}

bool ct_unshare(ct_tensor *x) {
  ct_tensor *base = ct_base_of(x);
  bool stays = ct_buffer_of(base)->refs == 1 || ct_buffer_of(base)->is_pinned;
  return stays ? ct_eval(base) != NULL : move_to_clone(base, ct_order_like(base));
}

bool ct_pin(ct_tensor *x) {
  if (!ct_make_row_major(x) || !ct_unshare(x))
    return false;
  ct_buffer_of(x)->is_pinned = ct_buffer_of(x)->may_hold_na = true;
  return true;
}

ct_tensor *ct_apart_from(const ct_tensor *target, ct_tensor *value) {
  // Two pinned buffers may have been borrowed from one array.
  bool shares = value && (ct_buffer_of(value) == ct_buffer_of(target) ||
                          (ct_buffer_of(value)->is_pinned && ct_buffer_of(target)->is_pinned));
  return shares ? ct_clone(value, value->dtype, ct_order_like(value)) : value;
}

bool ct_is_contiguous(const ct_tensor *x) {
  const ct_window own = ct_window_of(x), whole = ct_whole_window(&x->shape);
  return ct_numel(x) == 0 || ct_strides_equal(&x->shape, own.strides, whole.strides);
}
