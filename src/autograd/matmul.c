#include "ops/matmul.h"

#include "autograd/ops.h"
#include "ops/distance.h"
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

// A stack of matrices as one tall matrix.
static ct_tensor *stacked(ct_tensor *x) {
  if (!x)
    return NULL;
  ct_shape rows = x->shape;
  rows.ndim--;
  return ag_reshape(x, &(ct_shape){2, {ct_shape_numel(&rows), ct_columns_of(x)}});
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
  ct_matrix_order order = ((const ct_matrix_order *)node->data)[i];
  if (i == 0)
    return product(grad, ag_swap_last(other), order);
  // One product sums over the batch too, without a gradient for each of its matrices.
  if (own->ndim <= 2) {
    other = stacked(other);
    grad = stacked(grad);
  }
  grad = product(ag_swap_last(other), grad, order);
  return is_vector[1] ? ag_reshape(grad, own) : grad;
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
  return ag_sub(ag_mul(ag_input(node, i), totals), ag_matmul(weights, ag_input(node, 1 - i)));
}

ct_tensor *ag_distances(ct_tensor *a, ct_tensor *b) {
  return ag_record(ct_distances(a, b), (ag_op){"cdist", distances_rule, 2, (ct_tensor *[]){a, b},
                                               .keep = AG_INPUTS | AG_OUTPUT});
}
