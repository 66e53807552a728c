// Variances and norms.
#include "compute/stats.h"

#include <math.h>

#include "compute/elementwise.h"
#include "compute/reduce.h"
#include "ops/mapping.h"

typedef struct {
  ct_dims dim;
  bool keepdim;
  double correction, p;
} statistic;

static const ct_parameter spread[] = {CT_INPUT(TENSOR, input),
                                      CT_FIELD(DIMS, statistic, dim),
                                      CT_FIELD(FINITE, statistic, correction),
                                      CT_FIELD(FLAG, statistic, keepdim),
                                      {0}};

// `factor` times the deviations from the mean, over the degrees of freedom.
static ct_tensor *times_deviations(const ag_pass *pass, ct_tensor *factor) {
  const statistic *a = pass->arguments;
  double count = (double)ct_shape_count(&pass->node->edges[0]->shape, a->dim);
  ct_tensor *x = ag_cast(ag_input(pass->node, 0), CT_FLOAT64);
  return ag_chain(ag_kept(pass->node, a->dim, factor),
                  ag_over(ag_sub(x, ag_mean(x, a->dim, true, CT_AUTO)),
                          ct_scalar(fmax(count - a->correction, 0))));
}

static ct_tensor *variance(ct_invocation *call) {
  const statistic *a = call->arguments;
  return ct_variance(call->inputs[0], a->dim, a->keepdim, a->correction, false);
}

static void variance_backward(ag_pass *pass) {
  pass->gradients[0] = times_deviations(pass, ag_times(pass->grad, 2));
}

CT_OPERATION(var, .parameters = spread, .argument_bytes = sizeof(statistic), .forward = variance,
             .batch = ag_batch_along_dims, .backward = variance_backward,
             .sparsity = ag_reduction_sparsity, .keeps = ag_keep_inputs);

ct_tensor *ag_variance(ct_tensor *x, ct_dims dims, bool keepdim, double correction) {
  return ct_run(&var_operation, &(statistic){dims, keepdim, correction, 0}, 1, &x);
}

static ct_tensor *deviation(ct_invocation *call) {
  const statistic *a = call->arguments;
  return ct_variance(call->inputs[0], a->dim, a->keepdim, a->correction, true);
}

// A length, such as a norm or a standard deviation, has a corner where it is 0.
static ct_tensor *length_excess(ct_node *node, ct_tensor *const *tangents) {
  return ag_only(ct_binary(CT_OP_eq, ag_output(node), ct_scalar(0)),
                 ct_run(node->operation, node->arguments, 1, tangents));
}

static void deviation_backward(ag_pass *pass) {
  ct_node *node = pass->node;
  ct_dims dims = ((const statistic *)pass->arguments)->dim;
  ct_tensor *x = ag_input(node, 0), *y = ag_output(node);
  ct_tensor *gradient = times_deviations(pass, ag_div_or_zero(pass->grad, y));
  if (ag_is_recording())
    gradient = ag_with_tip(gradient, ag_kept(node, dims, pass->grad), ag_kept(node, dims, y),
                           ag_sub(x, ag_mean(x, dims, true, CT_AUTO)));
  pass->gradients[0] = gradient;
  ag_turn_corners(pass, length_excess);
}

CT_OPERATION(std, .parameters = spread, .argument_bytes = sizeof(statistic), .forward = deviation,
             .batch = ag_batch_along_dims, .backward = deviation_backward,
             .sparsity = ag_reduction_sparsity, .keeps = ag_keep_all);

static ct_tensor *norm(ct_invocation *call) {
  const statistic *a = call->arguments;
  return ct_norm(call->inputs[0], a->p, a->dim, a->keepdim);
}

static ct_tensor *norm_rule(ag_pass *pass, int i) {
  const statistic *a = pass->arguments;
  ct_node *node = pass->node;
  if (a->p == 0)
    return ag_zeros(&node->edges[i]->shape, node->dtype);
  ct_tensor *x = ag_input(node, i), *grad = ag_kept(node, a->dim, pass->grad);
  if (a->p == 1)
    return ag_chain(grad, ct_unary(CT_OP_sign, x));
  if (isinf(a->p))
    return ag_chain(ag_share_among_ties(pass, a->dim, ct_unary(CT_OP_abs, x)),
                    ct_unary(CT_OP_sign, x));
  // A half float has too few digits to work from.
  ct_tensor *y = ag_kept(
      node, a->dim, ct_is_half(node->dtype) ? ct_run(node->operation, a, 1, &x) : ag_output(node));
  if (a->p == 2)
    return ag_with_tip(ag_chain(ag_div_or_zero(grad, y), x), grad, y, x);
  ct_tensor *ratio = ag_div_or_zero(ag_unary(CT_OP_abs, x), y);
  ct_tensor *is_nonzero = ct_binary(CT_OP_ne, ratio, ct_scalar(0));
  ratio = ag_binary(CT_OP_pow, ag_where(is_nonzero, ratio, ct_scalar(1)), ct_scalar(a->p - 1));
  ratio = ag_only(is_nonzero, ag_chain(grad, ag_chain(ct_unary(CT_OP_sign, x), ratio)));
  // Below an order of 2, one element that is 0 is enough for an infinite curvature.
  return ag_with_tip(ratio, grad, a->p < 2 ? x : y, x);
}

// A sum of sizes has a corner wherever one of them is 0.
static ct_tensor *sum_of_sizes_excess(ct_node *node, ct_tensor *const *tangents) {
  ct_tensor *moves = ag_only(ct_binary(CT_OP_eq, ag_input(node, 0), ct_scalar(0)), tangents[0]);
  return ct_run(node->operation, node->arguments, 1, &moves);
}

// The largest or the smallest size has a corner wherever sizes tie.
static ct_tensor *extreme_size_excess(ct_node *node, ct_tensor *const *tangents) {
  const statistic *a = node->arguments;
  ct_tensor *x = ag_input(node, 0), *moves = ag_chain(ct_unary(CT_OP_sign, x), tangents[0]);
  ct_tensor *ties =
      ct_binary(CT_OP_eq, ct_unary(CT_OP_abs, x), ag_kept(node, a->dim, ag_output(node)));
  ct_tensor *mean = ag_over(ag_sum(ag_only(ties, moves), a->dim, true, CT_AUTO),
                            ct_sum(ties, a->dim, true, CT_AUTO));
  ct_tensor *gaps = ag_where(ct_binary(CT_OP_eq, x, ct_scalar(0)), ag_unary(CT_OP_abs, tangents[0]),
                             ag_sub(moves, mean));
  return ag_extreme(ag_where(ties, gaps, ct_scalar(-a->p)), a->dim, a->keepdim, a->p > 0);
}

static void norm_backward(ag_pass *pass) {
  double p = ((const statistic *)pass->arguments)->p;
  pass->gradients[0] = norm_rule(pass, 0);
  if (isinf(p))
    ag_turn_corners(pass, extreme_size_excess);
  else if (p > 0)
    ag_turn_corners(pass, p == 1 ? sum_of_sizes_excess : length_excess);
}

CT_OPERATION(norm,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input), CT_FIELD(NUMBER, statistic, p),
                                         CT_FIELD(DIMS, statistic, dim),
                                         CT_FIELD(FLAG, statistic, keepdim)),
             .argument_bytes = sizeof(statistic), .forward = norm, .batch = ag_batch_along_dims,
             .backward = norm_backward, .sparsity = ag_reduction_sparsity, .keeps = ag_keep_all);
