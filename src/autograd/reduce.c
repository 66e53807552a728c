#include "ops/reduce.h"

#include <math.h>

#include "autograd/ops.h"
#include "ops/elementwise.h"
#include "ops/stats.h"

typedef struct {
  ct_dims dims;
  double parameter;
} reduction;

static ct_tensor *record(ct_tensor *out, const char *name, ag_rule rule, ct_tensor *x, int keep,
                         reduction data) {
  return ag_record(out, (ag_op){name, rule, 1, &x, keep, .data = &data, .bytes = sizeof data});
}

static const reduction *data_of(const ct_node *node) {
  return node->data;
}

// Something of the output's shape, with the reduced dimensions in place.
static ct_tensor *kept(const ct_node *node, ct_tensor *reduced) {
  ct_shape shape = node->edges[0]->shape;
  for (int d = 0; d < shape.ndim; d++)
    shape.size[d] = ct_has_dim(data_of(node)->dims, d) ? 1 : shape.size[d];
  return ag_reshape(reduced, &shape);
}

// Whether the output has too few digits for a rule to work from.
static bool is_rounded(const ct_node *node) {
  return node->dtype != ag_gradient_dtype(node);
}

static ct_tensor *sum_rule(ct_node *node, ct_tensor *grad, int i) {
  (void)i;
  double divisor = data_of(node)->parameter;
  return kept(node, divisor == 1 ? grad : ag_div(grad, ct_scalar(divisor)));
}

ct_tensor *ag_sum(ct_tensor *x, ct_dims dims, bool keepdim, ct_dtype dtype) {
  return record(ct_sum(x, dims, keepdim, dtype), "sum", sum_rule, x, 0, (reduction){dims, 1});
}

ct_tensor *ag_mean(ct_tensor *x, ct_dims dims, bool keepdim, ct_dtype dtype) {
  if (!x)
    return NULL;
  reduction data = {dims, (double)ct_shape_count(&x->shape, dims)};
  return record(ct_average(x, dims, keepdim, dtype), "mean", sum_rule, x, 0, data);
}

// One dimension at a time: the product of the others along it, then the same of those products.
static ct_tensor *prod_rule(ct_node *node, ct_tensor *grad, int i) {
  ct_tensor *x = ag_input(node, i);
  ct_tensor *y =
      is_rounded(node) ? ag_prod(x, data_of(node)->dims, true, CT_AUTO) : ag_output(node);
  bool has_lost;
  if (!ag_has_lost_factors(y, &has_lost))
    return NULL;
  if (!has_lost)
    return ag_mul(kept(node, grad), ag_div(kept(node, y), x));
  grad = kept(node, grad);
  for (int d = 0; d < node->edges[i]->shape.ndim; d++) {
    if (ct_has_dim(data_of(node)->dims, d)) {
      grad = ag_mul(grad, ag_product_of_others(x, d));
      x = ag_prod(x, ct_dim_bit(d), true, CT_AUTO);
    }
  }
  return grad;
}

ct_tensor *ag_prod(ct_tensor *x, ct_dims dims, bool keepdim, ct_dtype dtype) {
  return record(ct_prod(x, dims, keepdim, dtype), "prod", prod_rule, x, AG_INPUTS | AG_OUTPUT,
                (reduction){dims, 0});
}

// Shares the gradient equally among the elements of `x` that are the output.
static ct_tensor *share_among_ties(ct_node *node, ct_tensor *grad, ct_tensor *x) {
  ct_tensor *ties = ct_binary(CT_OP_logical_or, ct_binary(CT_OP_eq, x, kept(node, ag_output(node))),
                              ct_unary(CT_OP_isnan, x));
  return ag_only(ties, ag_div(kept(node, grad), ct_sum(ties, data_of(node)->dims, true, CT_AUTO)));
}

static ct_tensor *extreme_rule(ct_node *node, ct_tensor *grad, int i) {
  return share_among_ties(node, grad, ag_input(node, i));
}

ct_tensor *ag_extreme(ct_reduce_kind kind, ct_tensor *x, ct_dims dims, bool keepdim) {
  return record(ct_extreme(kind, x, dims, keepdim), kind == CT_REDUCE_MAX ? "max" : "min",
                extreme_rule, x, AG_INPUTS | AG_OUTPUT, (reduction){dims, 0});
}

ct_tensor *ag_find_extreme(ct_reduce_kind kind, ct_tensor *x, int dim, bool keepdim,
                           ct_tensor **positions) {
  ct_tensor *values = ct_find_extreme(kind, x, dim, keepdim, positions);
  if (!values || !ag_tracks(&x, 1))
    return values;
  if (x->shape.ndim == 0)
    return ag_record_copy(values, x);
  ct_tensor *index = keepdim ? *positions : ag_unsqueeze(*positions, dim);
  if (!index)
    return NULL;
  ct_selection selection = ct_selection_along(index, dim);
  return ag_reshape(ag_take(x, &selection), &values->shape);
}

// The deviations from the mean, over the degrees of freedom.
static ct_tensor *scaled_deviations(ct_node *node) {
  ct_tensor *x = ag_cast(ag_input(node, 0), CT_FLOAT64);
  return ag_div(ag_sub(x, ag_mean(x, data_of(node)->dims, true, CT_AUTO)),
                ct_scalar(data_of(node)->parameter));
}

static ct_tensor *var_rule(ct_node *node, ct_tensor *grad, int i) {
  (void)i;
  return ag_mul(kept(node, ag_times(grad, 2)), scaled_deviations(node));
}

static ct_tensor *std_rule(ct_node *node, ct_tensor *grad, int i) {
  (void)i;
  return ag_mul(kept(node, ag_div_or_zero(grad, ag_output(node))), scaled_deviations(node));
}

ct_tensor *ag_variance(ct_tensor *x, ct_dims dims, bool keepdim, double correction, bool root) {
  if (!x)
    return NULL;
  reduction data = {dims, fmax((double)ct_shape_count(&x->shape, dims) - correction, 0)};
  return record(ct_variance(x, dims, keepdim, correction, root), root ? "std" : "var",
                root ? std_rule : var_rule, x, AG_INPUTS | AG_OUTPUT, data);
}

static ct_tensor *norm_rule(ct_node *node, ct_tensor *grad, int i) {
  double p = data_of(node)->parameter;
  ct_tensor *x = ag_input(node, i), *sign = ct_unary(CT_OP_sign, x);
  if (p == 0)
    return ag_zeros(&node->edges[i]->shape, node->dtype);
  if (p == 1)
    return ag_mul(kept(node, grad), sign);
  if (isinf(p))
    return ag_mul(share_among_ties(node, grad, ct_unary(CT_OP_abs, x)), sign);
  ct_tensor *y =
      is_rounded(node) ? ag_norm(x, p, data_of(node)->dims, true) : kept(node, ag_output(node));
  if (p == 2)
    return ag_mul(ag_div_or_zero(kept(node, grad), y), x);
  ct_tensor *ratio = ag_div_or_zero(ag_unary(CT_OP_abs, x), y);
  ct_tensor *is_nonzero = ct_binary(CT_OP_ne, ratio, ct_scalar(0));
  ratio = ag_binary(CT_OP_pow, ag_where(is_nonzero, ratio, ct_scalar(1)), ct_scalar(p - 1));
  return ag_only(is_nonzero, ag_mul(kept(node, grad), ag_mul(sign, ratio)));
}

ct_tensor *ag_norm(ct_tensor *x, double p, ct_dims dims, bool keepdim) {
  return record(ct_norm(x, p, dims, keepdim), "norm", norm_rule, x, AG_INPUTS | AG_OUTPUT,
                (reduction){dims, p});
}

static ct_tensor *logsumexp_rule(ct_node *node, ct_tensor *grad, int i) {
  ct_tensor *x = ag_input(node, i);
  ct_tensor *y =
      is_rounded(node) ? ag_logsumexp(x, data_of(node)->dims, true) : kept(node, ag_output(node));
  return ag_mul(kept(node, grad), ag_unary(CT_OP_exp, ag_sub(x, y)));
}

ct_tensor *ag_logsumexp(ct_tensor *x, ct_dims dims, bool keepdim) {
  return record(ct_logsumexp(x, dims, keepdim), "logsumexp", logsumexp_rule, x,
                AG_INPUTS | AG_OUTPUT, (reduction){dims, 0});
}

static ct_tensor *softmax_rule(ct_node *node, ct_tensor *grad, int i) {
  (void)i;
  ct_tensor *y = ag_output(node);
  return ag_mul(y, ag_sub(grad, ag_sum(ag_mul(grad, y), data_of(node)->dims, true, CT_AUTO)));
}

static ct_tensor *log_softmax_rule(ct_node *node, ct_tensor *grad, int i) {
  (void)i;
  ct_tensor *total = ag_sum(grad, data_of(node)->dims, true, CT_AUTO);
  return ag_sub(grad, ag_mul(ag_unary(CT_OP_exp, ag_output(node)), total));
}

ct_tensor *ag_softmax(ct_tensor *x, int dim, bool take_log) {
  if (!x)
    return NULL;
  ct_dtype wide = ct_dtypes[x->dtype].compute;
  if (wide != x->dtype && ag_tracks(&x, 1))
    return ag_cast(ag_softmax(ag_cast(x, wide), dim, take_log), x->dtype);
  return record(ct_softmax(x, dim, take_log), take_log ? "log_softmax" : "softmax",
                take_log ? log_softmax_rule : softmax_rule, x, AG_OUTPUT,
                (reduction){ct_dim_bit(dim) & ct_all_dims(&x->shape), 0});
}
