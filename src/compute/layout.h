// The same elements under another shape. Results are snapshots: they share the input's buffer
// where they can and never see a later write. Dimensions and bounds arrive checked, sizes do not.
#ifndef CT_LAYOUT_H
#define CT_LAYOUT_H

#include "core/tensor.h"

ct_tensor *ct_expand(ct_tensor *x, const ct_shape *shape);
// Dimension d of the result is dimension order.dim[d] of `x`.
ct_tensor *ct_permute(ct_tensor *x, ct_order order);
ct_tensor *ct_transpose(ct_tensor *x, int first, int second);
ct_tensor *ct_reverse_dims(ct_tensor *x);
ct_tensor *ct_unsqueeze(ct_tensor *x, int dim);
// Drops `dims`, keeping the first element along each.
ct_tensor *ct_squeeze(ct_tensor *x, ct_dims dims);
ct_tensor *ct_slice(ct_tensor *x, int dim, int64_t start, int64_t length, int64_t step);

// The elements under a window that lies within `x`.
ct_tensor *ct_strided(ct_tensor *x, const ct_window *window);
// Gives `x` the shape, strides and offset of a window over `over`, if there are any.
bool ct_place(ct_tensor *x, const ct_window *window, const ct_tensor *over);
// Fails unless `shape` is valid and has as many elements as `x`.
bool ct_check_count(const ct_tensor *x, const ct_shape *shape);
// With the elements in row-major order; and a vector of them in R's column-major order.
ct_tensor *ct_reshape(ct_tensor *x, const ct_shape *shape);
ct_tensor *ct_flatten_columns(ct_tensor *x);

// For stacks of matrices, which have at least two dimensions.

static inline int64_t ct_rows_of(const ct_tensor *x) {
  return x->shape.size[x->shape.ndim - 2];
}

static inline int64_t ct_columns_of(const ct_tensor *x) {
  return x->shape.size[x->shape.ndim - 1];
}

static inline ct_shape ct_batch_of(const ct_tensor *x) {
  ct_shape batch = x->shape;
  batch.ndim -= 2;
  return batch;
}

static inline ct_shape ct_with_matrix(ct_shape batch, int64_t rows, int64_t columns) {
  batch.size[batch.ndim++] = rows;
  batch.size[batch.ndim++] = columns;
  return batch;
}

static inline ct_tensor *ct_swap_last(ct_tensor *x) {
  return x ? ct_transpose(x, x->shape.ndim - 2, x->shape.ndim - 1) : NULL;
}

// Whether two positions may be one element.
bool ct_may_overlap(const ct_shape *shape, const int64_t *strides);

// Joins count > 0 tensors along a dimension, in their promoted dtype.
ct_tensor *ct_cat(ct_tensor *const *parts, int64_t count, int dim);

#endif
