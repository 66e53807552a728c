#include "ops/layout.h"

#include <string.h>

#include "ops/copy.h"

ct_tensor *ct_expand(ct_tensor *x, const ct_shape *shape) {
  if (!x || !ct_shape_check(shape))
    return NULL;
  if (!ct_shape_expands_to(&x->shape, shape))
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "Shape %s does not broadcast to %s: last dimensions are aligned, and only "
                        "a size of 1 can grow.",
                        ct_shape_text(&x->shape).text, ct_shape_text(shape).text);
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
  ct_order order = ct_row_major();
  order.dim[first] = (uint8_t)second;
  order.dim[second] = (uint8_t)first;
  return ct_permute(x, order);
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

// From the fastest dimension on, the elements form runs with one stride each. A new dimension
// must lie within a run.
bool ct_reshape_strides(const ct_tensor *x, const ct_shape *shape, int64_t *strides) {
  if (ct_numel(x) == 0) {
    ct_dense_strides(shape, ct_row_major(), strides);
    return true;
  }
  int from = x->shape.ndim - 1;
  int64_t run = 1, stride = 1;
  for (int d = shape->ndim - 1; d >= 0; d--) {
    for (; run % shape->size[d] != 0; from--) {
      if (run == 1)
        stride = x->strides[from];
      else if (x->shape.size[from] > 1 && x->strides[from] != run * stride)
        return false;
      run *= x->shape.size[from];
    }
    strides[d] = stride;
    stride *= shape->size[d];
    run /= shape->size[d];
  }
  return true;
}

static bool check_count(const ct_tensor *x, const ct_shape *shape) {
  if (!x || !ct_shape_check(shape))
    return false;
  if (ct_shape_numel(shape) != ct_numel(x))
    return CT_FAIL(CT_ERROR_SHAPE, "Shape %s has %.0f elements, but the tensor, %s, has %.0f.",
                   ct_shape_text(shape).text, (double)ct_shape_numel(shape),
                   ct_shape_text(&x->shape).text, (double)ct_numel(x));
  return true;
}

ct_tensor *ct_reshape(ct_tensor *x, const ct_shape *shape) {
  if (!check_count(x, shape))
    return NULL;
  int64_t strides[CT_MAX_DIMS];
  ct_tensor *out;
  if (ct_reshape_strides(x, shape, strides)) {
    out = ct_snapshot(x);
  } else {
    out = ct_clone(x, x->dtype, ct_row_major());
    ct_dense_strides(shape, ct_row_major(), strides);
  }
  if (out) {
    out->shape = *shape;
    memcpy(out->strides, strides, (size_t)shape->ndim * sizeof *strides);
  }
  return out;
}

ct_tensor *ct_reshape_columns(ct_tensor *x, const ct_shape *shape) {
  if (!check_count(x, shape))
    return NULL;
  ct_shape reversed = {.ndim = shape->ndim};
  for (int d = 0; d < shape->ndim; d++)
    reversed.size[d] = shape->size[shape->ndim - 1 - d];
  return ct_reverse_dims(ct_reshape(ct_reverse_dims(x), &reversed));
}

ct_tensor *ct_flatten_columns(ct_tensor *x) {
  return x ? ct_reshape_columns(x, &(ct_shape){1, {ct_numel(x)}}) : NULL;
}

bool ct_may_overlap(const ct_tensor *x) {
  ct_order order = ct_order_like(x);
  int64_t extent = 1;
  for (int i = x->shape.ndim - 1; i >= 0 && ct_numel(x) > 0; i--) {
    int d = order.dim[i];
    if (x->shape.size[d] > 1 && x->strides[d] < extent)
      return true;
    extent += (x->shape.size[d] - 1) * x->strides[d];
  }
  return false;
}
