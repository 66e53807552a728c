#include "compute/layout.h"

#include "compute/checks.h"
#include "compute/copy.h"
#include "compute/transfer.h"

ct_tensor *ct_expand(ct_tensor *x, const ct_shape *shape) {
  if (!x || !ct_check_expands(&x->shape, shape))
    return NULL;
  ct_tensor *out = ct_snapshot(x);
  if (out) {
    ct_broadcast_strides(&x->shape, x->strides, shape, out->strides);
    out->shape = *shape;
  }
  return out;
}

ct_tensor *ct_permute(ct_tensor *x, ct_order order) {
  ct_tensor *out = ct_snapshot(x);
  for (int d = 0; out && d < x->shape.ndim; d++) {
    out->shape.size[d] = x->shape.size[order.dim[d]];
    out->strides[d] = x->strides[order.dim[d]];
  }
  return out;
}

ct_tensor *ct_transpose(ct_tensor *x, int first, int second) {
  return ct_permute(x, ct_swapped(first, second));
}

ct_tensor *ct_reverse_dims(ct_tensor *x) {
  return x ? ct_permute(x, ct_column_major(x->shape.ndim)) : NULL;
}

ct_tensor *ct_unsqueeze(ct_tensor *x, int dim) {
  ct_tensor *out = x && ct_rank_check(x->shape.ndim + 1) ? ct_snapshot(x) : NULL;
  if (!out)
    return NULL;
  for (int d = out->shape.ndim++; d > dim; d--) {
    out->shape.size[d] = x->shape.size[d - 1];
    out->strides[d] = x->strides[d - 1];
  }
  out->shape.size[dim] = 1;
  out->strides[dim] = dim < x->shape.ndim ? x->shape.size[dim] * x->strides[dim] : 1;
  return out;
}

ct_tensor *ct_squeeze(ct_tensor *x, ct_dims dims) {
  ct_tensor *out = ct_snapshot(x);
  if (!out)
    return NULL;
  out->shape.ndim = 0;
  for (int d = 0; d < x->shape.ndim; d++) {
    if (!ct_has_dim(dims, d)) {
      out->strides[out->shape.ndim] = x->strides[d];
      out->shape.size[out->shape.ndim++] = x->shape.size[d];
    }
  }
  return out;
}

ct_tensor *ct_slice(ct_tensor *x, int dim, int64_t start, int64_t length, int64_t step) {
  ct_tensor *out = ct_snapshot(x);
  if (out) {
    out->offset += length > 0 ? start * x->strides[dim] : 0;
    out->shape.size[dim] = length;
    out->strides[dim] *= length > 1 ? step : 1;
  }
  return out;
}

bool ct_place(ct_tensor *x, const ct_window *window, const ct_tensor *over) {
  ct_window placed;
  if (!ct_compose(window, &over->shape, over->strides, over->offset, &placed))
    return false;
  x->shape = placed.shape;
  x->offset = placed.offset;
  for (int d = 0; d < placed.shape.ndim; d++)
    x->strides[d] = placed.strides[d];
  return true;
}

ct_tensor *ct_strided(ct_tensor *x, const ct_window *window) {
  if (!x)
    return NULL;
  ct_tensor placed;
  ct_tensor *out =
      ct_place(&placed, window, x) ? ct_snapshot(x) : ct_clone(x, x->dtype, ct_row_major());
  return out && ct_place(out, window, out) ? out : NULL;
}

bool ct_check_count(const ct_tensor *x, const ct_shape *shape) {
  if (!x || !ct_shape_check(shape))
    return false;
  if (ct_shape_numel(shape) != ct_numel(x))
    return CT_FAIL(CT_ERROR_SHAPE, "Shape %s has %.0f elements, but the tensor, %s, has %.0f.",
                   ct_shape_text(shape).text, (double)ct_shape_numel(shape),
                   ct_shape_text(&x->shape).text, (double)ct_numel(x));
  return true;
}

ct_tensor *ct_reshape(ct_tensor *x, const ct_shape *shape) {
  if (!ct_check_count(x, shape))
    return NULL;
  ct_window window = ct_whole_window(shape);
  return ct_strided(x, &window);
}

ct_tensor *ct_flatten_columns(ct_tensor *x) {
  return x ? ct_reshape(ct_reverse_dims(x), &(ct_shape){1, {ct_numel(x)}}) : NULL;
}

bool ct_may_overlap(const ct_shape *shape, const int64_t *strides) {
  ct_order order = ct_order_of(shape, strides);
  int64_t extent = 1;
  for (int i = shape->ndim - 1; i >= 0 && ct_shape_numel(shape) > 0; i--) {
    int d = order.dim[i];
    if (shape->size[d] > 1 && strides[d] < extent)
      return true;
    extent += (shape->size[d] - 1) * strides[d];
  }
  return false;
}

ct_tensor *ct_cat(ct_tensor *const *parts, int64_t count, int dim) {
  ct_shape shape = parts[0]->shape;
  ct_tensor *largest = parts[0];
  ct_dtype dtype = CT_BOOL;
  shape.size[dim] = 0;
  for (int64_t i = 0; i < count; i++) {
    ct_shape own = parts[i]->shape;
    own.size[dim] = shape.size[dim];
    if (!ct_shape_equal(&own, &shape))
      return CT_FAIL_NULL(CT_ERROR_SHAPE,
                          "Tensor %.0f has shape %s and the first has %s. They may differ only "
                          "along dimension %d.",
                          (double)i + 1, ct_shape_text(&parts[i]->shape).text,
                          ct_shape_text(&parts[0]->shape).text, dim + 1);
    shape.size[dim] = ct_min(shape.size[dim] + parts[i]->shape.size[dim], CT_MAX_NUMEL + 1);
    largest = ct_numel(parts[i]) > ct_numel(largest) ? parts[i] : largest;
    dtype = ct_promote(dtype, parts[i]->dtype);
  }
  // Single columns have no order of their own, and are written fastest one after another.
  bool are_columns = shape.ndim == 2 && dim == 1 && largest->shape.size[1] == 1;
  const ct_device *device = ct_common_device(parts, count);
  if (!device)
    return NULL;
  ct_tensor *out =
      ct_empty(device, dtype, &shape, are_columns ? ct_column_major(2) : ct_order_like(largest));
  for (int64_t i = 0, start = 0; out && i < count; start += parts[i++]->shape.size[dim]) {
    if (!ct_store(ct_slice(out, dim, start, parts[i]->shape.size[dim], 1), parts[i]))
      return NULL;
  }
  return out;
}
