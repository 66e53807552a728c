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

// The strides that read the elements of `x`, in row-major order, as `shape`, if there are any.
bool ct_reshape_strides(const ct_tensor *x, const ct_shape *shape, int64_t *strides);
// With the elements in row-major order, and in R's column-major order.
ct_tensor *ct_reshape(ct_tensor *x, const ct_shape *shape);
ct_tensor *ct_reshape_columns(ct_tensor *x, const ct_shape *shape);
ct_tensor *ct_flatten_columns(ct_tensor *x);

// Whether two positions of `x` may be one element of memory.
bool ct_may_overlap(const ct_tensor *x);

#endif
