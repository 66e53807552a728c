#include "ops/matmul.h"

#include "autograd/batch.h"
#include "autograd/ops.h"
#include "ops/distance.h"
#include "ops/elementwise.h"
#include "ops/layout.h"

static ct_tensor *matmul_rule(ct_node *node, ct_tensor *grad, int i);

// The data is the memory order of each operand, in which its gradient is best had.
static ct_tensor *product(ct_tensor *a, ct_tensor *b, ct_matrix_order order) {
  ct_tensor *out = ct_matmul_in(a, b, order), *inputs[] = {a, b};
  if (!a || !b || !ag_tracks(inputs, 2))
    return out;
  ct_matrix_order orders[] = {ct_matrix_order_of(a), ct_matrix_order_of(b)};
  return ag_record(out, (ag_op){"matmul", matmul_rule, 2, inputs,
                                ag_tracks(&b, 1) | ag_tracks(&a, 1) << 1, .data = orders,
                                .bytes = sizeof orders});
}

// Of a stack that holds just one.
static ct_tensor *only_matrix(ct_tensor *x) {
  return x && x->shape.ndim > 2 ? ag_reshape(x, &(ct_shape){2, {ct_rows_of(x), ct_columns_of(x)}})
                                : x;
}

static ct_tensor *matmul_rule(ct_node *node, ct_tensor *grad, int i) {
  const ct_shape *own = &node->edges[i]->shape;
  ct_tensor *other = ag_input(node, 1 - i);
  if (!other)
    return NULL;
  bool is_vector[2];
  is_vector[i] = own->ndim == 1;
  is_vector[1 - i] = other->shape.ndim == 1;
  if (is_vector[1])
    grad = ag_unsqueeze(grad, grad->shape.ndim);
  if (is_vector[0] && grad)
    grad = ag_unsqueeze(grad, grad->shape.ndim - 1);
  if (is_vector[1 - i])
    other = ag_unsqueeze(other, 1 - i);
  if (!grad)
    return NULL;
  // One product sums over the batch too, without a gradient for each of its matrices.
  ag_folding folding =
      ag_folding_for(is_vector[i] ? &(ct_shape){2, {1, 1}} : own, ct_batch_of(grad));
  ct_tensor *left = ag_fold(i == 0 ? grad : ag_swap_last(other), &folding, false);
  ct_tensor *right = ag_fold(i == 0 ? ag_swap_last(other) : grad, &folding, true);
  if (own->ndim <= 2) {
    left = only_matrix(left);
    right = only_matrix(right);
  }
  grad = product(left, right, ((const ct_matrix_order *)node->data)[i]);
  return is_vector[i] ? ag_reshape(grad, own) : grad;
}

ct_tensor *ag_matmul(ct_tensor *a, ct_tensor *b) {
  return product(a, b, CT_ANY_ORDER);
}

static ct_tensor *as_matrix(ct_tensor *x, bool as_row) {
  int64_t n = ct_numel(x);
  return x->shape.ndim == 2 ? x : ag_reshape(x, &(ct_shape){2, {as_row ? 1 : n, as_row ? n : 1}});
}

ct_tensor *ag_matrix_product(ct_tensor *a, ct_tensor *b) {
  if (!a || !b)
    return NULL;
  if (a->shape.ndim > 2 || b->shape.ndim > 2)
    return CT_FAIL_NULL(CT_ERROR_SHAPE,
                        "`%%*%%` multiplies matrices and vectors, not shapes %s and %s. Use "
                        "`tch_matmul()` for batches.",
                        ct_shape_text(&a->shape).text, ct_shape_text(&b->shape).text);
  a = as_matrix(a, b->shape.ndim < 2 || b->shape.size[0] != 1);
  return a ? ag_matmul(a, as_matrix(b, a->shape.size[1] == 1)) : NULL;
}

// In float64, since the two terms cancel for points that are close.
static ct_tensor *distances_rule(ct_node *node, ct_tensor *grad, int i) {
  ct_tensor *weights = ag_cast(ag_div_or_zero(grad, ag_output(node)), CT_FLOAT64);
  if (i == 1)
    weights = ag_swap_last(weights);
  ct_tensor *totals = ag_sum(weights, ct_dim_bit(node->shape.ndim - 1), true, CT_AUTO);
  // The distances to a point that is not finite have a weight of 0 or NaN, which decides.
  ct_tensor *others = ag_input(node, 1 - i);
  others = ag_only(ct_unary(CT_OP_isfinite, others), others);
  return ag_sub(ag_mul(ag_input(node, i), totals), ag_matmul(weights, others));
}

ct_tensor *ag_distances(ct_tensor *a, ct_tensor *b) {
  if (!a || !b)
    return NULL;
  if (a->shape.ndim < 2 || b->shape.ndim < 2)
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "Points must be the rows of a matrix.");
  ct_shape batch = ct_batch_of(a), other = ct_batch_of(b);
  if (!ct_shape_broadcast(&batch, &other))
    return NULL;
  ag_folding foldings[] = {ag_folding_for(&b->shape, batch), ag_folding_for(&a->shape, batch)};
  for (int d = 0; d < batch.ndim; d++)
    batch.size[d] = ct_has_dim(foldings[0].dims | foldings[1].dims, d) ? 1 : batch.size[d];
  ct_tensor *points[] = {a, b};
  for (int i = 0; i < 2; i++) {
    ct_tensor *x = ag_fold(points[i], &foldings[i], true);
    ct_shape shape = x ? ct_with_matrix(batch, ct_rows_of(x), ct_columns_of(x)) : batch;
    points[i] = ag_expand(x, &shape);
  }
  ct_tensor *out =
      ag_record(ct_distances(points[0], points[1]),
                (ag_op){"cdist", distances_rule, 2, points, .keep = AG_INPUTS | AG_OUTPUT});
  out = ag_unfold(out, &foldings[0], true, ct_rows_of(a));
  return ag_unfold(out, &foldings[1], false, ct_rows_of(b));
}
