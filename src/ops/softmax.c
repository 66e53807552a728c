// Normalised exponentials.
#include "compute/softmax.h"

#include "compute/copy.h"
#include "compute/elementwise.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "compute/reduce.h"
#include "core/expr.h"
#include "ops/mapping.h"

typedef struct {
  int dim;
} axis;

static const ct_parameter along_dim[] = {CT_INPUT(TENSOR, input), CT_FIELD(DIM, axis, dim), {0}};

static ct_tensor *sum_along(const ag_pass *pass, ct_tensor *x) {
  ct_dims dims = ct_dim_bit(((const axis *)pass->arguments)->dim);
  return ag_sum(x, dims & ct_all_dims(&pass->node->shape), true, CT_AUTO);
}

static ct_tensor *softmax(ct_invocation *call) {
  return ct_softmax(call->inputs[0], ((const axis *)call->arguments)->dim, false);
}

// A probability near 1 has lost the digits of its distance from 1, on which its gradient depends.
// The gradients of a row sum to 0, so its gradient is taken as minus the sum of the others. `p` has
// the probabilities.
static ct_tensor *with_top_from_others(const ag_pass *pass, ct_tensor *p, ct_tensor *gradient) {
  ct_tensor *is_top = ct_binary(CT_OP_gt, p, ct_scalar(0.75));
  ct_tensor *others = ct_eval(ag_where(is_top, ct_scalar(0), gradient));
  return ag_where(is_top, ag_unary(CT_OP_neg, sum_along(pass, others)), others);
}

// Sets the gradient with one pass over each row, or returns false if that way does not apply. The
// kernel has no derivative, so it cannot be recorded. On few elements it would also keep a plan
// from fusing the steps with their neighbours.
static bool differentiate_by_kernel(ag_pass *pass, bool is_log) {
  enum { FEWEST_ELEMENTS = 1024 };
  ct_tensor *y = ag_output(pass->node);
  if (!y || ag_is_recording() || ct_is_half(y->dtype) || ct_numel(y) < FEWEST_ELEMENTS)
    return false;
  const int dim = ((const axis *)pass->arguments)->dim;
  const ct_layer layer = {CT_SOFTMAX_BACK, is_log, .groups = y->shape.size[dim]};
  if (y->strides[dim] != 1 || layer.groups >= INT32_MAX)
    return false;
  const ct_order order = ct_order_like(y);
  ct_tensor *x[CT_MOST_LAYER_TENSORS] = {
      ct_empty(ct_device_of(y), y->dtype, &y->shape, order), ct_dense(y, y->dtype, order),
      ct_dense(ct_expand(pass->grad, &y->shape), y->dtype, order)};
  pass->gradients[0] = x[0] && x[1] && x[2] && ct_run_layer(&layer, x) ? x[0] : NULL;
  return true;
}

static void softmax_backward(ag_pass *pass) {
  if (differentiate_by_kernel(pass, false))
    return;
  ct_tensor *y = ag_output(pass->node), *mean = sum_along(pass, ag_chain(pass->grad, y));
  pass->gradients[0] = with_top_from_others(pass, y, ag_chain(y, ag_sub(pass->grad, mean)));
}

CT_OPERATION(softmax, .parameters = along_dim, .argument_bytes = sizeof(axis), .wide = 1,
             .forward = softmax, .batch = ag_batch_along_dims, .backward = softmax_backward,
             .sparsity = ag_line_sparsity, .keeps = ag_keep_results);

static ct_tensor *log_softmax(ct_invocation *call) {
  return ct_softmax(call->inputs[0], ((const axis *)call->arguments)->dim, true);
}

static void log_softmax_backward(ag_pass *pass) {
  if (differentiate_by_kernel(pass, true))
    return;
  ct_tensor *p = ag_unary(CT_OP_exp, ag_output(pass->node)), *total = sum_along(pass, pass->grad);
  pass->gradients[0] = with_top_from_others(pass, p, ag_sub(pass->grad, ag_chain(p, total)));
}

CT_OPERATION(log_softmax, .parameters = along_dim, .argument_bytes = sizeof(axis), .wide = 1,
             .forward = log_softmax, .batch = ag_batch_along_dims, .backward = log_softmax_backward,
             .sparsity = ag_line_sparsity, .keeps = ag_keep_results);

ct_tensor *ag_softmax(ct_tensor *x, int dim, bool take_log) {
  return ct_run(take_log ? &log_softmax_operation : &softmax_operation, &(axis){dim}, 1, &x);
}

typedef struct {
  ct_dims dim;
  bool keepdim;
} reduction;

static ct_tensor *logsumexp(ct_invocation *call) {
  const reduction *a = call->arguments;
  return ct_logsumexp(call->inputs[0], a->dim, a->keepdim);
}

// exp(x - y) is off by the rounding error of the result `y`. That matters if `y` is huge, and to
// the derivative of a share near 1. Only the CPU can tell the size of `y` without a wait.
static ct_tensor *shares_of(ct_tensor *x, ct_tensor *y, ct_dims dims) {
  if (!x || !y)
    return NULL;
  bool is_rough = ag_is_recording() || ct_device_of(x) != &ct_cpu;
  ct_tensor *limit = ct_scalar(y->dtype == CT_FLOAT64 ? 1e5 : 100);
  if (!is_rough && !ct_any_true(ct_binary(CT_OP_gt, ct_unary(CT_OP_abs, y), limit), &is_rough))
    return NULL;
  for (int dim = 0; is_rough && dim < x->shape.ndim; dim++) {
    if (dims == ct_dim_bit(dim))
      return ag_softmax(x, dim, false);
  }
  ct_tensor *shares = ag_unary(CT_OP_exp, ag_sub(x, y));
  return is_rough ? ag_over(shares, ag_sum(shares, dims, true, CT_AUTO)) : shares;
}

static void logsumexp_backward(ag_pass *pass) {
  ct_node *node = pass->node;
  ct_dims dims = ((const reduction *)pass->arguments)->dim;
  ct_tensor *shares = shares_of(ag_input(node, 0), ag_kept(node, dims, ag_output(node)), dims);
  pass->gradients[0] = ag_chain(ag_kept(node, dims, pass->grad), shares);
  ag_note_all_used(pass, 0);
}

CT_OPERATION(logsumexp,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input), CT_FIELD(DIMS, reduction, dim),
                                         CT_FIELD(FLAG, reduction, keepdim)),
             .argument_bytes = sizeof(reduction), .wide = 1, .forward = logsumexp,
             .batch = ag_batch_along_dims, .backward = logsumexp_backward,
             .sparsity = ag_reduction_sparsity, .keeps = ag_keep_all);
