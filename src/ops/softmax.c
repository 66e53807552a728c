// Normalised exponentials.
#include "compute/softmax.h"

#include "ops/ops.h"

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

static void softmax_backward(ag_pass *pass) {
  ct_tensor *y = ag_output(pass->node);
  pass->gradients[0] = ag_chain(y, ag_sub(pass->grad, sum_along(pass, ag_chain(pass->grad, y))));
}

CT_OPERATION(softmax, .parameters = along_dim, .argument_bytes = sizeof(axis), .wide = 1,
             .forward = softmax, .backward = softmax_backward, .keeps = ag_keep_results);

static ct_tensor *log_softmax(ct_invocation *call) {
  return ct_softmax(call->inputs[0], ((const axis *)call->arguments)->dim, true);
}

static void log_softmax_backward(ag_pass *pass) {
  ct_tensor *total = sum_along(pass, pass->grad);
  pass->gradients[0] =
      ag_sub(pass->grad, ag_chain(ag_unary(CT_OP_exp, ag_output(pass->node)), total));
}

CT_OPERATION(log_softmax, .parameters = along_dim, .argument_bytes = sizeof(axis), .wide = 1,
             .forward = log_softmax, .backward = log_softmax_backward, .keeps = ag_keep_results);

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

static void logsumexp_backward(ag_pass *pass) {
  ct_node *node = pass->node;
  ct_dims dims = ((const reduction *)pass->arguments)->dim;
  ct_tensor *shifted = ag_sub(ag_input(node, 0), ag_kept(node, dims, ag_output(node)));
  pass->gradients[0] = ag_chain(ag_kept(node, dims, pass->grad), ag_unary(CT_OP_exp, shifted));
}

CT_OPERATION(logsumexp,
             .parameters = CT_PARAMETERS(CT_INPUT(TENSOR, input), CT_FIELD(DIMS, reduction, dim),
                                         CT_FIELD(FLAG, reduction, keepdim)),
             .argument_bytes = sizeof(reduction), .wide = 1, .forward = logsumexp,
             .backward = logsumexp_backward, .keeps = ag_keep_all);
