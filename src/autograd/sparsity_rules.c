// The building blocks of sparsity rules, and the rules that many operations share.
#include "autograd/sparsity.h"

#include "compute/copy.h"
#include "compute/factory.h"
#include "compute/layout.h"
#include "core/device.h"
#include "core/expr.h"

static ct_tensor *expand_row_major(ct_tensor *x, const ct_shape *shape) {
  return ct_dense(ct_expand(x, shape), CT_INT32, ct_row_major());
}

static ct_tensor *new_sets(const ct_shape *shape) {
  return ct_empty(&ct_cpu, CT_INT32, shape, ct_row_major());
}

// The distance between neighbours along `dim`, in row-major order.
static int64_t stride_along(const ct_shape *shape, int dim) {
  return ct_shape_count(shape, ct_all_dims(shape) & ~(ct_dim_bit(dim + 1) - 1));
}

ct_tensor *ag_unite(ag_flow *flow, ct_tensor *a, ct_tensor *b) {
  if (!a || !b)
    return NULL;
  if (a == flow->none || b == flow->none)
    return a == flow->none ? b : a;
  ct_shape shape = a->shape;
  if (!ct_shape_broadcast(&shape, &b->shape) || !(a = expand_row_major(a, &shape)) ||
      !(b = expand_row_major(b, &shape)))
    return NULL;
  ct_tensor *out = new_sets(&shape);
  const ct_set *first = ct_data(a), *second = ct_data(b);
  for (int64_t i = 0, count = out ? ct_numel(out) : 0; i < count; i++)
    ((ct_set *)ct_data(out))[i] = ct_union(flow->sets, first[i], second[i]);
  return out;
}

ct_tensor *ag_unite_over(ag_flow *flow, ct_tensor *x, ct_dims dims) {
  if (!x || !(dims &= ct_all_dims(&x->shape)))
    return x;
  // With `dims` last, the elements of each union are adjacent.
  ct_shape shape = x->shape;
  ct_order order = ct_row_major();
  for (int d = 0, front = 0, back = shape.ndim; d < shape.ndim; d++) {
    order.dim[ct_has_dim(dims, d) ? --back : front++] = (uint8_t)d;
    shape.size[d] = ct_has_dim(dims, d) ? 1 : shape.size[d];
  }
  const int64_t length = ct_shape_count(&x->shape, dims);
  ct_tensor *out = (x = ct_dense(x, CT_INT32, order)) ? new_sets(&shape) : NULL;
  for (int64_t i = 0, count = out ? ct_numel(out) : 0; i < count; i++) {
    ct_start_union(flow->sets);
    for (int64_t k = 0; k < length; k++)
      ct_add_to_union(flow->sets, ((const ct_set *)ct_data(x))[i * length + k]);
    ((ct_set *)ct_data(out))[i] = ct_end_union(flow->sets);
  }
  return out;
}

ct_tensor *ag_unite_matrices(ag_flow *flow, ct_tensor *x) {
  return !x || x == flow->none ? x : ag_unite_over(flow, x, (ct_dims)3 << (x->shape.ndim - 2));
}

ct_tensor *ag_unite_linked(ag_flow *flow, ct_tensor *x, int dim, const ct_links *links) {
  if (!x || x == flow->none)
    return x;
  ct_shape shape = x->shape;
  shape.size[dim] = links->columns;
  if (!(x = expand_row_major(x, &shape)))
    return NULL;
  shape.size[dim] = links->rows;
  ct_tensor *out = ct_shape_check(&shape) ? new_sets(&shape) : NULL;
  const int64_t stride = stride_along(&shape, dim);
  for (int64_t i = 0, count = out ? ct_numel(out) : 0; i < count; i++) {
    const int64_t row = i / stride % links->rows, slab = i / stride / links->rows;
    const ct_set *line = (const ct_set *)ct_data(x) + slab * links->columns * stride + i % stride;
    ct_start_union(flow->sets);
    for (int64_t k = links->starts[row]; k < links->starts[row + 1]; k++)
      ct_add_to_union(flow->sets, line[links->at[k] * stride]);
    ((ct_set *)ct_data(out))[i] = ct_end_union(flow->sets);
  }
  return out;
}

// The numbers are kept, so that a write to one element of a large tensor takes constant time.
ct_tensor *ag_number_elements(ag_flow *flow, const ct_shape *shape) {
  const int64_t count = ct_shape_numel(shape);
  if (!flow->numbers || ct_numel(flow->numbers) < count) {
    ct_tensor *more = ct_eval(ct_count_to(&ct_cpu, count));
    if (!more)
      return NULL;
    if (flow->numbers)
      ct_release(flow->numbers);
    flow->numbers = ct_retain(more);
  }
  return ct_reshape(ct_slice(flow->numbers, 0, 0, count, 1), shape);
}

static void list_by_place(const void *places, ct_links *links) {
  const int64_t *at = ct_data(places);
  for (int64_t i = 0; i < links->columns; i++)
    ct_add_link(links, at[i], i);
}

// Adds to each set of `x` the `values` that have its place.
static ct_tensor *unite_groups(ag_flow *flow, ct_tensor *x, const ct_tensor *places,
                               const ct_set *values) {
  ct_links groups;
  if (!ct_make_links(ct_numel(x), ct_numel(places), list_by_place, places, &groups))
    return NULL;
  ct_set *sets = ct_data(x);
  for (int64_t place = 0; place < groups.rows; place++) {
    ct_start_union(flow->sets);
    for (int64_t k = groups.starts[place]; k < groups.starts[place + 1]; k++)
      ct_add_to_union(flow->sets, values[groups.at[k]]);
    const ct_set added = ct_end_union(flow->sets);
    sets[place] = ct_union(flow->sets, sets[place], added);
  }
  return x;
}

ct_tensor *ag_unite_at(ag_flow *flow, ct_tensor *x, const ct_shape *shape, ct_tensor *places,
                       ct_tensor *values, bool replaces) {
  if (!x || !(places = ct_dense(places, CT_INT64, ct_row_major())))
    return NULL;
  // A value that is written may have leading dimensions of size 1 beyond those of its target.
  if (values && values->shape.ndim > places->shape.ndim)
    values = ct_squeeze(values, ct_dim_bit(values->shape.ndim - places->shape.ndim) - 1);
  bool is_own = x != flow->none && ct_buffer_of(x)->refs == 1 && ct_shape_equal(&x->shape, shape) &&
                ct_is_dense_in(x, ct_row_major());
  if (!(values = expand_row_major(values, &places->shape)) ||
      (!is_own && !(x = ct_clone(ct_expand(x, shape), CT_INT32, ct_row_major()))))
    return NULL;
  const int64_t *at = ct_data(places), count = ct_numel(places);
  ct_set *sets = ct_data(x);
  for (int64_t i = 0; replaces && i < count; i++)
    sets[at[i]] = CT_EMPTY_SET;
  // If most elements get several values, one union for each element is far less work than one union
  // for each value.
  if (count > 4 * ct_numel(x))
    return unite_groups(flow, x, places, ct_data(values));
  for (int64_t i = 0; i < count; i++)
    sets[at[i]] = ct_union(flow->sets, sets[at[i]], ((const ct_set *)ct_data(values))[i]);
  return x;
}

ct_tensor *ag_dense_sparsity(ag_flow *flow) {
  ct_tensor *all = flow->none;
  for (int i = 0; i < flow->node->count; i++) {
    ct_tensor *x = flow->inputs[i];
    if (x != flow->none)
      all = ag_unite(flow, all, ct_reshape(ag_unite_over(flow, x, ~(ct_dims)0), &(ct_shape){0}));
  }
  return all;
}

ct_tensor *ag_elementwise_sparsity(ag_flow *flow) {
  ct_tensor *all = flow->none;
  for (int i = 0; i < flow->node->count; i++)
    all = ag_unite(flow, all, flow->inputs[i]);
  return all;
}

ct_tensor *ag_reduction_sparsity(ag_flow *flow) {
  return ct_reshape(ag_unite_over(flow, flow->inputs[0], *(const ct_dims *)flow->arguments),
                    flow->shape);
}

ct_tensor *ag_line_sparsity(ag_flow *flow) {
  return ag_unite_over(flow, flow->inputs[0], ct_dim_bit(*(const int *)flow->arguments));
}

ct_tensor *ag_scan_sparsity(ag_flow *flow) {
  const int dim = *(const int *)flow->arguments;
  ct_tensor *out = ct_clone(flow->inputs[0], CT_INT32, ct_row_major());
  if (!out || out->shape.ndim == 0)
    return out;
  const int64_t stride = stride_along(&out->shape, dim), count = ct_numel(out);
  ct_set *sets = ct_data(out);
  for (int64_t i = 0; i < count; i++) {
    if (i / stride % out->shape.size[dim] > 0)
      sets[i] = ct_union(flow->sets, sets[i - stride], sets[i]);
  }
  return out;
}

ct_tensor *ag_matrix_sparsity(ag_flow *flow) {
  ct_shape shape = ct_batch_of(flow->inputs[0]);
  while (shape.ndim < flow->shape->ndim)
    shape.size[shape.ndim++] = 1;
  return ct_reshape(ag_unite_matrices(flow, flow->inputs[0]), &shape);
}
