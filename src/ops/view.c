// The views that users ask for. Each works out a window over its input.
#include "compute/view.h"

#include <inttypes.h>

#include "compute/checks.h"
#include "ops/ops.h"

#define VIEW(id, type, ...)                                                           \
  CT_OPERATION(id, .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input), __VA_ARGS__), \
               .argument_bytes = sizeof(type), .flags = CT_GIVES_VIEWS, .forward = view_##id)

static ct_tensor *with_shape(ct_tensor *x, const ct_shape *shape) {
  ct_window window = ct_whole_window(shape);
  return ag_view_of(x, &window);
}

static void drop_dim(ct_window *window, int dim) {
  window->shape = ct_shape_without(window->shape, dim);
  for (int d = dim; d < window->shape.ndim; d++)
    window->strides[d] = window->strides[d + 1];
}

static void append_dim(ct_window *window, int64_t size, int64_t stride) {
  window->strides[window->shape.ndim] = stride;
  window->shape.size[window->shape.ndim++] = size;
}

// Other shapes

typedef struct {
  ct_shape size;
} sizing;

static ct_tensor *view_view(ct_invocation *call) {
  ct_shape shape = ((const sizing *)call->arguments)->size;
  if (!ct_complete_sizes(&shape, &call->inputs[0]->shape) || !ct_shape_check(&shape))
    return NULL;
  return with_shape(call->inputs[0], &shape);
}

VIEW(view, sizing, CT_FIELD(SIZES, sizing, size));

static ct_tensor *view_expand(ct_invocation *call) {
  const ct_shape *own = &call->inputs[0]->shape;
  ct_window window = {.shape = ((const sizing *)call->arguments)->size};
  int added = window.shape.ndim - own->ndim;
  for (int d = 0; added >= 0 && d < own->ndim; d++) {
    if (window.shape.size[added + d] == -1)
      window.shape.size[added + d] = own->size[d];
  }
  if (!ct_check_expands(own, &window.shape))
    return NULL;
  ct_shape padded = *own;
  while (padded.ndim < window.shape.ndim)
    padded = ct_shape_with(padded, 0, 1);
  ct_dense_strides(&padded, ct_row_major(), window.strides);
  for (int d = 0; d < padded.ndim; d++)
    window.strides[d] *= padded.size[d] == window.shape.size[d];
  return ag_view_of(call->inputs[0], &window);
}

VIEW(expand, sizing, CT_FIELD(SIZES, sizing, size));

typedef struct {
  ct_shape dim;
} squeezing;

static ct_tensor *view_squeeze(ct_invocation *call) {
  const ct_shape *own = &call->inputs[0]->shape,
                 *listed = &((const squeezing *)call->arguments)->dim;
  ct_dims dims = listed->ndim < 0 ? ct_all_dims(own) : 0;
  for (int i = 0; i < listed->ndim; i++)
    dims |= ct_dim_bit((int)listed->size[i]);
  ct_shape shape = {0};
  for (int d = 0; d < own->ndim; d++) {
    if (own->size[d] != 1 || !ct_has_dim(dims, d))
      shape.size[shape.ndim++] = own->size[d];
  }
  return with_shape(call->inputs[0], &shape);
}

VIEW(squeeze, squeezing, CT_OPTIONAL(DIM_LIST, squeezing, dim));

typedef struct {
  int dim;
} unsqueezing;

static ct_tensor *view_unsqueeze(ct_invocation *call) {
  ct_tensor *x = call->inputs[0];
  ct_shape shape = ct_shape_with(x->shape, ((const unsqueezing *)call->arguments)->dim, 1);
  return with_shape(x, &shape);
}

VIEW(unsqueeze, unsqueezing, CT_FIELD(NEW_DIM, unsqueezing, dim));

// Other orders of dimensions

static ct_tensor *in_order(ct_tensor *x, ct_order order) {
  ct_window whole = ct_whole_window(&x->shape), window = whole;
  for (int d = 0; d < x->shape.ndim; d++) {
    window.shape.size[d] = whole.shape.size[order.dim[d]];
    window.strides[d] = whole.strides[order.dim[d]];
  }
  return ag_view_of(x, &window);
}

typedef struct {
  ct_shape dims;
} permuting;

static ct_tensor *view_permute(ct_invocation *call) {
  ct_order order;
  const ct_shape *dims = &((const permuting *)call->arguments)->dims;
  return ct_check_permutation(dims, call->inputs[0]->shape.ndim, "dims", &order)
             ? in_order(call->inputs[0], order)
             : NULL;
}

VIEW(permute, permuting, CT_FIELD(DIM_LIST, permuting, dims));

typedef struct {
  int dim0, dim1;
} swapping;

static ct_tensor *view_transpose(ct_invocation *call) {
  const swapping *a = call->arguments;
  return in_order(call->inputs[0], ct_swapped(a->dim0, a->dim1));
}

VIEW(transpose, swapping, CT_FIELD(DIM, swapping, dim0), CT_FIELD(DIM, swapping, dim1));

static ct_tensor *view_t(ct_invocation *call) {
  ct_tensor *x = call->inputs[0];
  if (x->shape.ndim > 2)
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "`input` has more than two dimensions. Use `tch_transpose()`.");
  return in_order(x, ct_column_major(x->shape.ndim));
}

CT_OPERATION(t, .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input)), .flags = CT_GIVES_VIEWS,
             .forward = view_t);

typedef struct {
  ct_shape source, destination;
} moving;

static ct_tensor *view_movedim(ct_invocation *call) {
  const moving *a = call->arguments;
  if (a->source.ndim != a->destination.ndim)
    return CT_FAIL_NULL(CT_ERROR_ARGUMENT, "`source` and `destination` must have the same length.");
  ct_order order = ct_row_major();
  ct_dims moved = 0, filled = 0;
  for (int i = 0; i < a->source.ndim; i++) {
    order.dim[a->destination.size[i]] = (uint8_t)a->source.size[i];
    moved |= ct_dim_bit((int)a->source.size[i]);
    filled |= ct_dim_bit((int)a->destination.size[i]);
  }
  for (int d = 0, next = 0; d < call->inputs[0]->shape.ndim; d++) {
    while (ct_has_dim(moved, next))
      next++;
    if (!ct_has_dim(filled, d))
      order.dim[d] = (uint8_t)next++;
  }
  return in_order(call->inputs[0], order);
}

VIEW(movedim, moving, CT_FIELD(DIM_LIST, moving, source), CT_FIELD(DIM_LIST, moving, destination));

// Parts

typedef struct {
  int dim;
  int64_t start, length, index;
} narrowing;

static ct_tensor *view_narrow(ct_invocation *call) {
  const narrowing *a = call->arguments;
  ct_window window = ct_whole_window(&call->inputs[0]->shape);
  if (!ct_check_has_dims(&window.shape, "input"))
    return NULL;
  int64_t size = window.shape.size[a->dim], skipped;
  if (!ct_find_position(a->start, size, size + 1, "start", &skipped))
    return NULL;
  if (skipped + a->length > size)
    return CT_FAIL_NULL(CT_ERROR_INDEX, "`start` and `length` reach past the size, %" PRId64 ".",
                        size);
  window.shape.size[a->dim] = a->length;
  window.offset = skipped * window.strides[a->dim];
  return ag_view_of(call->inputs[0], &window);
}

VIEW(narrow, narrowing, CT_FIELD(DIM, narrowing, dim), CT_FIELD(WHOLE, narrowing, start),
     CT_FIELD(COUNT, narrowing, length));

static ct_tensor *view_select(ct_invocation *call) {
  const narrowing *a = call->arguments;
  ct_window window = ct_whole_window(&call->inputs[0]->shape);
  int64_t size = window.shape.size[a->dim], skipped;
  if (!ct_check_has_dims(&window.shape, "input") ||
      !ct_find_position(a->index, size, size, "index", &skipped))
    return NULL;
  window.offset = skipped * window.strides[a->dim];
  drop_dim(&window, a->dim);
  return ag_view_of(call->inputs[0], &window);
}

VIEW(select, narrowing, CT_FIELD(DIM, narrowing, dim), CT_FIELD(WHOLE, narrowing, index));

typedef struct {
  int64_t offset;
  int dim1, dim2;
} diagonal;

static ct_tensor *view_diagonal(ct_invocation *call) {
  const diagonal *a = call->arguments;
  ct_window window = ct_whole_window(&call->inputs[0]->shape);
  if (!ct_check_has_dims(&window.shape, "input"))
    return NULL;
  if (a->dim1 == a->dim2)
    return CT_FAIL_NULL(CT_ERROR_INDEX, "`dim1` and `dim2` must be different dimensions.");
  int64_t rows = window.shape.size[a->dim1], down = window.strides[a->dim1];
  int64_t columns = window.shape.size[a->dim2], across = window.strides[a->dim2];
  int64_t top = a->offset < -rows ? rows : ct_max(-a->offset, 0);
  int64_t left = ct_min(ct_max(a->offset, 0), columns);
  window.offset = top * down + left * across;
  drop_dim(&window, (int)ct_max(a->dim1, a->dim2));
  drop_dim(&window, (int)ct_min(a->dim1, a->dim2));
  append_dim(&window, ct_min(rows - top, columns - left), down + across);
  return ag_view_of(call->inputs[0], &window);
}

VIEW(diagonal, diagonal, CT_FIELD(WHOLE, diagonal, offset), CT_FIELD(DIM, diagonal, dim1),
     CT_FIELD(DIM, diagonal, dim2));

typedef struct {
  int dimension;
  int64_t size, step;
} unfolding;

static ct_tensor *view_unfold(ct_invocation *call) {
  const unfolding *a = call->arguments;
  ct_window window = ct_whole_window(&call->inputs[0]->shape);
  bool has_dims = window.shape.ndim > 0;
  int64_t length = has_dims ? window.shape.size[a->dimension] : 1;
  int64_t stride = has_dims ? window.strides[a->dimension] : 1;
  if (a->size > length)
    return CT_FAIL_NULL(CT_ERROR_ARGUMENT,
                        "`size` must be a whole number from 0 to %" PRId64 ", not %" PRId64 ".",
                        length, a->size);
  if (a->step < 1)
    return CT_FAIL_NULL(CT_ERROR_ARGUMENT, "`step` must be a whole number from 1, not %" PRId64 ".",
                        a->step);
  if (!ct_rank_check(window.shape.ndim + 1))
    return NULL;
  int64_t step = ct_min(a->step, length + 1);
  window.shape.size[a->dimension] = (length - a->size) / step + 1;
  window.strides[a->dimension] = step * stride;
  append_dim(&window, a->size, stride);
  return ct_shape_check(&window.shape) ? ag_view_of(call->inputs[0], &window) : NULL;
}

VIEW(unfold, unfolding, CT_FIELD(DIM, unfolding, dimension), CT_FIELD(COUNT, unfolding, size),
     CT_FIELD(WHOLE, unfolding, step));
