// The same elements under another shape, as copies that share memory where they can.
#include "compute/checks.h"
#include "compute/layout.h"
#include "ops/mapping.h"

static ct_tensor *reshape_values(ct_invocation *call) {
  return ct_reshape(call->inputs[0], call->arguments);
}

static void reshape_backward(ag_pass *pass) {
  pass->gradients[0] = ag_reshape(pass->grad, &pass->node->edges[0]->shape);
  ag_note_all_used(pass, 0);
}

static ct_tensor *batch_reshape(ct_batch *batch) {
  ct_shape *shape = batch->arguments;
  if (!ct_rank_check(shape->ndim + 1))
    return NULL;
  *shape = ct_shape_with(*shape, 0, batch->size);
  return ct_dispatch(&batch->call);
}

static ct_tensor *reshape_sparsity(ag_flow *flow) {
  return ct_reshape(flow->inputs[0], flow->shape);
}

ct_tensor *ag_reshape(ct_tensor *x, const ct_shape *shape) {
  static const ct_operation operation = {"view",
                                         .argument_bytes = sizeof *shape,
                                         .flags = CT_TAKES_COMPLEX,
                                         .forward = reshape_values,
                                         .backward = reshape_backward,
                                         .sparsity = reshape_sparsity,
                                         .batch = batch_reshape};
  return ct_run(&operation, shape, 1, &x);
}

static ct_tensor *permute_values(ct_invocation *call) {
  return ct_permute(call->inputs[0], *(const ct_order *)call->arguments);
}

static void permute_backward(ag_pass *pass) {
  const ct_order *order = pass->arguments;
  ct_order inverse = ct_row_major();
  for (int d = 0; d < pass->node->shape.ndim; d++)
    inverse.dim[order->dim[d]] = (uint8_t)d;
  pass->gradients[0] = ag_permute(pass->grad, inverse);
  ag_note_all_used(pass, 0);
}

static ct_tensor *batch_permute(ct_batch *batch) {
  const ct_order *own = batch->arguments;
  ct_order order = ct_row_major();
  for (int d = 1; d < batch->inputs[0]->shape.ndim; d++)
    order.dim[d] = (uint8_t)(own->dim[d - 1] + 1);
  return ag_permute(batch->inputs[0], order);
}

static ct_tensor *permute_sparsity(ag_flow *flow) {
  return ct_permute(flow->inputs[0], *(const ct_order *)flow->arguments);
}

ct_tensor *ag_permute(ct_tensor *x, ct_order order) {
  static const ct_operation operation = {"view",
                                         .argument_bytes = sizeof order,
                                         .flags = CT_TAKES_COMPLEX,
                                         .forward = permute_values,
                                         .backward = permute_backward,
                                         .sparsity = permute_sparsity,
                                         .batch = batch_permute};
  return ct_run(&operation, &order, 1, &x);
}

ct_tensor *ag_swap_last(ct_tensor *x) {
  return x ? ag_permute(x, ct_swapped(x->shape.ndim - 2, x->shape.ndim - 1)) : NULL;
}

ct_tensor *ag_unsqueeze(ct_tensor *x, int dim) {
  if (!x || !ct_rank_check(x->shape.ndim + 1))
    return NULL;
  ct_shape shape = ct_shape_with(x->shape, dim, 1);
  return ag_reshape(x, &shape);
}

ct_tensor *ag_reshape_columns(ct_tensor *x, const ct_shape *shape) {
  if (!ct_check_count(x, shape))
    return NULL;
  if (x->shape.ndim < 2 && shape->ndim < 2)
    return ag_reshape(x, shape);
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

// For users

typedef struct {
  ct_shape size, dim, perm;
  int start_dim, end_dim;
} reshaping;

#define RESHAPING(id, ...)                                                                        \
  CT_OPERATION(id, .parameters = CT_PARAMETERS(__VA_ARGS__), .argument_bytes = sizeof(reshaping), \
               .flags = CT_TAKES_COMPLEX, .forward = (id))

static ct_tensor *reshape(ct_invocation *call) {
  ct_shape shape = ((const reshaping *)call->arguments)->size;
  return ct_complete_sizes(&shape, &call->inputs[0]->shape) ? ag_reshape(call->inputs[0], &shape)
                                                            : NULL;
}

RESHAPING(reshape, CT_INPUT(TENSOR, input), CT_FIELD(SIZES, reshaping, size));

static ct_tensor *flatten(ct_invocation *call) {
  const reshaping *a = call->arguments;
  if (a->start_dim > a->end_dim)
    return CT_FAIL_NULL(CT_ERROR_INDEX, "`start_dim` cannot come after `end_dim`.");
  ct_shape shape = call->inputs[0]->shape.ndim > 0 ? call->inputs[0]->shape : (ct_shape){1, {1}};
  for (int d = a->end_dim; d > a->start_dim; d--) {
    shape.size[d - 1] *= shape.size[d];
    shape = ct_shape_without(shape, d);
  }
  return ag_reshape(call->inputs[0], &shape);
}

RESHAPING(flatten, CT_INPUT(TENSOR, input), CT_FIELD(DIM, reshaping, start_dim),
          CT_FIELD(DIM, reshaping, end_dim));

static ct_tensor *reshape_columns(ct_invocation *call) {
  return ag_reshape_columns(call->inputs[0], &((const reshaping *)call->arguments)->dim);
}

RESHAPING(reshape_columns, CT_INPUT(TENSOR, x), CT_FIELD(SHAPE, reshaping, dim));

static ct_tensor *aperm(ct_invocation *call) {
  ct_order order;
  const ct_shape *dims = &((const reshaping *)call->arguments)->perm;
  return ct_check_permutation(dims, call->inputs[0]->shape.ndim, "perm", &order)
             ? ag_permute(call->inputs[0], order)
             : NULL;
}

RESHAPING(aperm, CT_INPUT(TENSOR, a), CT_FIELD(DIM_LIST, reshaping, perm));

static ct_tensor *base_transpose(ct_invocation *call) {
  ct_tensor *x = call->inputs[0];
  if (x->shape.ndim > 2)
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "`x` must be a matrix or a vector, not shape %s. Use `aperm()`.",
                        ct_shape_text(&x->shape).text);
  return x->shape.ndim == 2 ? ag_swap_last(x) : ag_reshape(x, &(ct_shape){2, {1, ct_numel(x)}});
}

CT_OPERATION(base_transpose, .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, x)),
             .flags = CT_TAKES_COMPLEX, .forward = base_transpose);
