// Running totals. The rules for products hold at zeros, in every derivative.
#include <float.h>
#include <math.h>

#include "autograd/ops.h"
#include "core/expr.h"
#include "ops/cast.h"
#include "ops/elementwise.h"
#include "ops/factory.h"
#include "ops/layout.h"
#include "ops/reduce.h"
#include "ops/sort.h"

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
  return shifted(ag_scan(CT_REDUCE_PROD, x, dim), dim, -1, 1);
}

ct_tensor *ag_product_of_others(ct_tensor *x, int dim) {
  return ag_mul(product_before(x, dim), flipped(product_before(flipped(x, dim), dim), dim));
}

static ct_tensor *cumsum_rule(ct_node *node, ct_tensor *grad, int i) {
  (void)i;
  int dim = *(const int *)node->data;
  return flipped(ag_scan(CT_REDUCE_SUM, flipped(grad, dim), dim), dim);
}

bool ag_has_lost_factors(ct_tensor *products, bool *has_lost) {
  ct_tensor *size = ct_unary(CT_OP_abs, products);
  ct_tensor *is_normal =
      ct_binary(CT_OP_logical_and, ct_binary(CT_OP_lt, size, ct_scalar(INFINITY)),
                ct_binary(CT_OP_ge, ct_unary(CT_OP_abs, products),
                          ct_scalar(size && size->dtype == CT_FLOAT64 ? DBL_MIN : FLT_MIN)));
  return ct_any_true(ct_unary(CT_OP_logical_not, is_normal), has_lost);
}

// Without dividing, the gradient is product_before() times s, where s[i] = grad[i] + x[i + 1]
// s[i + 1]. Each round doubles the number of terms of that recurrence that `grad` holds.
static ct_tensor *cumprod_rule(ct_node *node, ct_tensor *grad, int i) {
  int dim = *(const int *)node->data;
  ct_tensor *x = ag_input(node, i), *products = ag_scan(CT_REDUCE_PROD, x, dim);
  bool has_lost, has_factors = true;
  if (!ag_has_lost_factors(products, &has_lost))
    return NULL;
  if (!has_lost)
    return ag_div(cumsum_rule(node, ag_mul(grad, products), i), x);
  ct_tensor *factors = shifted(x, dim, 1, 0);
  for (int64_t span = 1; span < node->shape.size[dim] && has_factors; span *= 2) {
    ct_scope scope = ct_scope_open();
    grad = ct_eval(ag_add(grad, ag_mul(factors, shifted(grad, dim, span, 0))));
    factors = ct_eval(ag_mul(factors, shifted(factors, dim, span, 0)));
    if (!ct_close_keeping(scope, (ct_tensor *[]){grad, factors}, 2) ||
        (!ag_is_recording() && !ct_any_true(factors, &has_factors)))
      return NULL;
  }
  return ag_mul(shifted(products, dim, -1, 1), grad);
}

ct_tensor *ag_scan(ct_reduce_kind kind, ct_tensor *x, int dim) {
  ct_tensor *out = ct_scan(kind, x, dim);
  if (!x || !out || !ag_tracks(&x, 1))
    return out;
  if (x->shape.ndim == 0)
    return ag_record_copy(out, x);
  if (kind >= CT_REDUCE_MAX) {
    // Each result is the last element that equalled it.
    ct_tensor *is_best =
        ct_binary(CT_OP_logical_or, ct_binary(CT_OP_eq, x, out), ct_unary(CT_OP_isnan, x));
    return gather(x, dim, ct_scan(CT_REDUCE_MAX, ag_only(is_best, counts_along(x, dim)), dim));
  }
  bool is_sum = kind == CT_REDUCE_SUM;
  return ag_record(out, (ag_op){is_sum ? "cumsum" : "cumprod", is_sum ? cumsum_rule : cumprod_rule,
                                1, &x, is_sum ? 0 : AG_INPUTS, .data = &dim, .bytes = sizeof dim});
}
