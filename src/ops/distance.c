// Euclidean distances between the rows of two stacks of matrices.
#include "compute/distance.h"

#include "compute/elementwise.h"
#include "compute/layout.h"
#include "ops/batch.h"
#include "ops/ops.h"

// The gradient is computed in float64, since its two terms cancel for points that are close.
static ct_tensor *distances_rule(ag_pass *pass, int i) {
  ct_node *node = pass->node;
  ct_tensor *weights = ag_cast(ag_div_or_zero(pass->grad, ag_output(node)), CT_FLOAT64);
  if (i == 1)
    weights = ag_swap_last(weights);
  ct_tensor *totals = ag_sum(weights, ct_dim_bit(node->shape.ndim - 1), true, CT_AUTO);
  // A point that is not finite counts as 0 here. The distances to it have a weight of 0 or NaN, and
  // that alone should decide the result.
  ct_tensor *others = ag_input(node, 1 - i);
  others = ag_only(ct_unary(CT_OP_isfinite, others), others);
  return ag_sub(ag_chain(ag_input(node, i), totals), ag_matmul(weights, others));
}

// A distance of 0 is a corner: points that coincide move apart by the distance between their
// tangents.
static ct_tensor *distances_excess(ct_node *node, ct_tensor *const *tangents) {
  ct_tensor *moves[2];
  for (int i = 0; i < 2; i++) {
    const ct_tensor *points = node->kept[i];
    moves[i] =
        ag_to_device(ag_expand(ag_cast(tangents[i], node->dtype), &points->shape), node->device);
  }
  return ag_only(ct_binary(CT_OP_eq, ag_output(node), ct_scalar(0)),
                 ct_run(node->operation, NULL, 2, moves));
}

static void distances_backward(ag_pass *pass) {
  ag_each_input(pass, distances_rule);
  ag_turn_corners(pass, distances_excess);
}

static ct_tensor *distances_sparsity(ag_flow *flow) {
  ct_tensor *points[2] = {flow->inputs[0], flow->inputs[1]};
  for (int i = 0; i < 2; i++) {
    if (points[i] != flow->none)
      points[i] = ag_unite_over(flow, points[i], ct_dim_bit(points[i]->shape.ndim - 1));
  }
  return ag_unite(flow, points[0], points[1] == flow->none ? points[1] : ct_swap_last(points[1]));
}

static ct_tensor *distances_between(ct_invocation *call) {
  return ct_distances(call->inputs[0], call->inputs[1]);
}

// Points that a whole batch shares are prepared once.
static ct_tensor *distances(ct_invocation *call) {
  static const ct_operation operation = {"cdist", .forward = distances_between,
                                         .backward = distances_backward,
                                         .sparsity = distances_sparsity, .keeps = ag_keep_all};
  ct_tensor *a = call->inputs[0], *b = call->inputs[1];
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
  ct_tensor *out = ct_run(&operation, NULL, 2, points);
  out = ag_unfold(out, &foldings[0], true, ct_rows_of(a));
  return ag_unfold(out, &foldings[1], false, ct_rows_of(b));
}

CT_OPERATION(distances, .parameters = CT_PARAMETERS(CT_INPUT(TARGET, x1), CT_INPUT(TARGET, x2)),
             .forward = distances);
