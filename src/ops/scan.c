// Running totals. The rules for products hold at zeros, in every derivative.
#include <float.h>
#include <math.h>

#include "compute/cast.h"
#include "compute/elementwise.h"
#include "compute/factory.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "compute/scan.h"
#include "core/expr.h"
#include "ops/mapping.h"

typedef struct {
  int dim;
} axis;

static const ct_parameter along_dim[] = {CT_INPUT(TENSOR, input), CT_FIELD(DIM, axis, dim), {0}};
static const ct_operation cumsum_operation, cumprod_operation;

static ct_tensor *run_scan(const ct_operation *operation, ct_tensor *x, int dim) {
  return ct_run(operation, &(axis){dim}, 1, &x);
}

// 0 to n - 1 along `dim`, which broadcasts to the shape of `x`.
static ct_tensor *counts_along(const ct_tensor *x, int dim) {
  ct_shape own = {.ndim = x->shape.ndim};
  for (int d = 0; d < own.ndim; d++)
    own.size[d] = d == dim ? x->shape.size[d] : 1;
  return ct_iota(ct_device_of(x), &own, ct_row_major());
}

static ct_tensor *gather(ct_tensor *x, int dim, ct_tensor *positions) {
  if (!x || !positions)
    return NULL;
  ct_selection selection = ct_selection_along(positions, dim);
  selection.shape = x->shape;
  return ag_take(x, &selection);
}

static ct_tensor *flipped(ct_tensor *x, int dim) {
  if (!x)
    return NULL;
  return gather(x, dim,
                ct_binary(CT_OP_sub, ct_scalar_int(x->shape.size[dim] - 1), counts_along(x, dim)));
}

// Element i of the result is element i + `by` of `x`, or `fill` outside it.
static ct_tensor *shifted(ct_tensor *x, int dim, int64_t by, int fill) {
  if (!x)
    return NULL;
  ct_shape margin = x->shape;
  margin.size[dim] = ct_min(by < 0 ? -by : by, x->shape.size[dim]);
  ct_tensor *parts[2];
  parts[by < 0] =
      ag_narrow(x, dim, by < 0 ? 0 : margin.size[dim], x->shape.size[dim] - margin.size[dim]);
  parts[by >= 0] =
      ct_expand(ag_to_device(ct_cast(ct_scalar_int(fill), x->dtype), ct_device_of(x)), &margin);
  return ag_cat(parts, 2, dim);
}

static ct_tensor *product_before(ct_tensor *x, int dim) {
  return shifted(run_scan(&cumprod_operation, x, dim), dim, -1, 1);
}

ct_tensor *ag_product_of_others(ct_tensor *x, int dim) {
  return ag_chain(product_before(x, dim), flipped(product_before(flipped(x, dim), dim), dim));
}

static ct_tensor *sums_from_end(ct_tensor *x, int dim) {
  return x && x->shape.ndim > 0 ? flipped(run_scan(&cumsum_operation, flipped(x, dim), dim), dim)
                                : x;
}

static ct_tensor *cumsum(ct_invocation *call) {
  return ct_scan(CT_REDUCE_SUM, call->inputs[0], ((const axis *)call->arguments)->dim);
}

static void cumsum_backward(ag_pass *pass) {
  pass->gradients[0] = sums_from_end(pass->grad, ((const axis *)pass->arguments)->dim);
}

CT_OPERATION(cumsum, .parameters = along_dim, .argument_bytes = sizeof(axis),
             .flags = CT_TAKES_COMPLEX, .forward = cumsum, .batch = ag_batch_along_dims,
             .backward = cumsum_backward, .sparsity = ag_scan_sparsity);

ct_tensor *ag_cumsum(ct_tensor *x, int dim) {
  return run_scan(&cumsum_operation, x, dim);
}

bool ag_has_lost_factors(ct_tensor *factors, ct_tensor *products, bool *has_lost) {
  ct_tensor *size = ct_unary(CT_OP_abs, products);
  ct_tensor *is_normal =
      ct_binary(CT_OP_logical_and, ct_binary(CT_OP_lt, size, ct_scalar(INFINITY)),
                ct_binary(CT_OP_ge, ct_unary(CT_OP_abs, products),
                          ct_scalar(size && size->dtype == CT_FLOAT64 ? DBL_MIN : FLT_MIN)));
  if (ag_is_recording())
    is_normal = ct_binary(CT_OP_logical_and, is_normal,
                          ct_binary(CT_OP_gt, ct_unary(CT_OP_abs, factors), ct_scalar(1e-4)));
  return ct_any_true(ct_unary(CT_OP_logical_not, is_normal), has_lost);
}

// Without dividing, the gradient is product_before() times s, where s[i] = grad[i] + x[i + 1]
// s[i + 1]. Each round doubles the number of terms of that recurrence that `grad` holds.
static ct_tensor *cumprod_rule(ct_node *node, ct_tensor *grad, int dim) {
  ct_tensor *x = ag_input(node, 0), *products = run_scan(&cumprod_operation, x, dim);
  bool has_lost, has_factors = true;
  if (!ag_has_lost_factors(x, products, &has_lost))
    return NULL;
  if (!has_lost)
    return ag_over(sums_from_end(ag_chain(grad, products), dim), x);
  ct_tensor *factors = shifted(x, dim, 1, 0);
  for (int64_t span = 1; span < node->shape.size[dim] && has_factors; span *= 2) {
    ct_scope scope = ct_scope_open();
    grad = ct_eval(ag_add(grad, ag_chain(factors, shifted(grad, dim, span, 0))));
    factors = ct_eval(ag_chain(factors, shifted(factors, dim, span, 0)));
    if (!ct_close_keeping(scope, (ct_tensor *[]){grad, factors}, 2) ||
        (!ag_is_recording() && !ct_any_true(factors, &has_factors)))
      return NULL;
  }
  return ag_chain(shifted(products, dim, -1, 1), grad);
}

static ct_tensor *cumprod(ct_invocation *call) {
  return ct_scan(CT_REDUCE_PROD, call->inputs[0], ((const axis *)call->arguments)->dim);
}

static void cumprod_backward(ag_pass *pass) {
  int dim = ((const axis *)pass->arguments)->dim;
  pass->gradients[0] =
      pass->node->shape.ndim > 0 ? cumprod_rule(pass->node, pass->grad, dim) : pass->grad;
}

CT_OPERATION(cumprod, .parameters = along_dim, .argument_bytes = sizeof(axis),
             .flags = CT_HOLOMORPHIC, .forward = cumprod, .batch = ag_batch_along_dims,
             .backward = cumprod_backward, .sparsity = ag_scan_sparsity, .keeps = ag_keep_inputs);

// If a gradient is wanted, each result is taken from the last element that equalled it.
static ct_tensor *running_extreme(const ct_invocation *call, ct_reduce_kind kind) {
  int dim = ((const axis *)call->arguments)->dim;
  ct_tensor *x = call->inputs[0], *out = x->shape.ndim > 0 ? ct_scan(kind, x, dim) : x;
  if (out == x || !ag_tracks(&x, 1))
    return out;
  ct_tensor *is_best =
      ct_binary(CT_OP_logical_or, ct_binary(CT_OP_eq, x, out), ct_unary(CT_OP_isnan, x));
  ct_tensor *positions = ct_scan(CT_REDUCE_MAX, ag_only(is_best, counts_along(x, dim)), dim);
  return gather(x, dim, ag_note_moving(positions, true));
}

static ct_tensor *cummax(ct_invocation *call) {
  return running_extreme(call, CT_REDUCE_MAX);
}

CT_OPERATION(cummax, .parameters = along_dim, .argument_bytes = sizeof(axis), .forward = cummax,
             .batch = ag_batch_along_dims);

static ct_tensor *cummin(ct_invocation *call) {
  return running_extreme(call, CT_REDUCE_MIN);
}

CT_OPERATION(cummin, .parameters = along_dim, .argument_bytes = sizeof(axis), .forward = cummin,
             .batch = ag_batch_along_dims);
