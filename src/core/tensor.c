#include "core/tensor.h"

#include <stdlib.h>

#include "core/bits.h"
#include "core/expr.h"
#include "core/launch.h"
#include "core/memory.h"

static ct_recycler buffers = {.bytes = sizeof(ct_buffer)}, tensors = {.bytes = sizeof(ct_tensor)};

void (*ct_release_history)(ct_tensor *x);
void (*ct_release_revision)(ct_revision *revision);

ct_buffer *ct_buffer_retain(ct_buffer *buffer) {
  buffer->refs++;
  return buffer;
}

// Recurses through pending expressions, whose size is bounded.
void ct_buffer_release(ct_buffer *buffer) {
  if (--buffer->refs > 0)
    return;
  if (buffer->pending)
    ct_expr_free(buffer->pending);
  if (ct_is_pooled(buffer))
    buffer->device->free(buffer->device, buffer->data, buffer->bytes);
  if (buffer->lender.release)
    buffer->lender.release(buffer->lender.context);
  ct_recycler_put(&buffers, buffer);
}

bool ct_buffer_allocate(ct_buffer *buffer) {
  buffer->data = buffer->device->alloc(buffer->device, buffer->bytes);
  return buffer->data != NULL;
}

ct_tensor *ct_retain(ct_tensor *x) {
  x->refs++;
  return x;
}

static void release_view(ct_view *view) {
  *(view->previous ? &view->previous->view->next : &view->base->first_view) = view->next;
  if (view->next)
    view->next->view->previous = view->previous;
  ct_release(view->base);
  free(view);
}

void ct_release(ct_tensor *x) {
  if (--x->refs > 0)
    return;
  if (x->history.node || x->history.grad || x->history.frozen)
    ct_release_history(x);
  if (x->revision)
    ct_release_revision(x->revision);
  if (x->view)
    release_view(x->view);
  else
    ct_buffer_release(x->buffer);
  ct_recycler_put(&tensors, x);
}

static void release_from_scope(void *x) {
  ct_release(x);
}

// A 0-d tensor, which takes over one reference to `buffer`.
static ct_tensor *tensor_over(ct_buffer *buffer, ct_dtype dtype) {
  ct_tensor *x = ct_recycler_take(&tensors);
  if (!x) {
    ct_buffer_release(buffer);
    return NULL;
  }
  // Field by field: clearing unused sizes and strides would slow every small operation.
  x->refs = 1;
  x->buffer = buffer;
  x->view = NULL;
  x->history = (ct_history){0};
  x->revision = NULL;
  x->mark = x->id = 0;
  x->first_view = NULL;
  x->dtype = dtype;
  x->is_scalar = false;
  x->is_subscript = false;
  x->offset = 0;
  x->shape.ndim = 0;
  return ct_scope_own(x, release_from_scope);
}

ct_tensor *ct_hold(ct_tensor *x) {
  return x ? ct_scope_own(ct_retain(x), release_from_scope) : NULL;
}

bool ct_close_keeping(ct_scope scope, ct_tensor *const *kept, int count) {
  for (int i = 0; i < count; i++) {
    if (kept[i])
      ct_retain(kept[i]);
  }
  ct_scope_close(scope);
  bool are_kept = true;
  for (int i = 0; i < count; i++)
    are_kept &= ct_scope_own(kept[i], release_from_scope) != NULL;
  return are_kept;
}

static void set_shape(ct_tensor *x, const ct_shape *shape) {
  x->shape.ndim = shape->ndim;
  for (int d = 0; d < shape->ndim; d++)
    x->shape.size[d] = shape->size[d];
}

ct_tensor *ct_unallocated(const ct_device *device, ct_dtype dtype, const ct_shape *shape,
                          ct_order order) {
  ct_buffer *buffer = ct_shape_check(shape) ? ct_recycler_take(&buffers) : NULL;
  if (!buffer)
    return NULL;
  int64_t bytes = ct_shape_numel(shape) * ct_dtype_size(dtype);
  *buffer = (ct_buffer){.refs = 1, .device = device, .bytes = bytes};
  if (ct_recorder_now())
    buffer->mark = ct_active_recorder->newborn;
  ct_tensor *x = tensor_over(buffer, dtype);
  if (!x)
    return NULL;
  set_shape(x, shape);
  ct_dense_strides(shape, order, x->strides);
  return x;
}

ct_tensor *ct_empty(const ct_device *device, ct_dtype dtype, const ct_shape *shape,
                    ct_order order) {
  ct_tensor *x = ct_unallocated(device, dtype, shape, order);
  return x && ct_buffer_allocate(ct_buffer_of(x)) ? x : NULL;
}

ct_tensor *ct_borrow(void *data, ct_dtype dtype, const ct_shape *shape, ct_order order) {
  ct_tensor *x = ct_unallocated(&ct_cpu, dtype, shape, order);
  if (x) {
    ct_buffer_of(x)->data = data;
    ct_buffer_of(x)->borrowed = true;
    ct_buffer_of(x)->may_hold_na = true;
  }
  return x;
}

ct_tensor *ct_snapshot(const ct_tensor *x) {
  ct_tensor *copy = x ? tensor_over(ct_buffer_retain(ct_buffer_of(x)), x->dtype) : NULL;
  if (!copy)
    return NULL;
  copy->offset = x->offset;
  set_shape(copy, &x->shape);
  for (int d = 0; d < x->shape.ndim; d++)
    copy->strides[d] = x->strides[d];
  return copy;
}

ct_tensor *ct_unplaced_view(ct_tensor *base, const ct_window *window) {
  ct_tensor *x = ct_snapshot(base);
  if (!x || !(x->view = ct_object_alloc(sizeof *x->view)))
    return NULL;
  ct_buffer_release(x->buffer);
  set_shape(x, &window->shape);
  *x->view = (ct_view){ct_retain(base), *window, NULL, base->first_view};
  if (base->first_view)
    base->first_view->view->previous = x;
  base->first_view = x;
  return x;
}

static ct_tensor *scalar_of(ct_dtype dtype, ct_value value) {
  static const ct_shape no_dims;
  ct_tensor *x = ct_empty(&ct_cpu, dtype, &no_dims, ct_row_major());
  if (!x)
    return NULL;
  x->is_scalar = true;
  if (dtype == CT_BOOL)
    *(uint8_t *)ct_data(x) = value.u8;
  else
    *(ct_value *)ct_data(x) = value;
  return x;
}

ct_tensor *ct_scalar_bool(bool value) {
  return scalar_of(CT_BOOL, (ct_value){.u8 = value});
}

ct_tensor *ct_scalar_int(int64_t value) {
  return scalar_of(CT_INT64, (ct_value){.i64 = value});
}

ct_tensor *ct_scalar(double value) {
  ct_tensor *x = scalar_of(CT_FLOAT64, (ct_value){.f64 = value});
  if (x)
    ct_buffer_of(x)->may_hold_na = ct_is_na_f64(value);
  return x;
}

bool ct_is_dense_in(const ct_tensor *x, ct_order order) {
  int64_t dense[CT_MAX_DIMS];
  ct_dense_strides(&x->shape, order, dense);
  return ct_strides_equal(&x->shape, x->strides, dense);
}
