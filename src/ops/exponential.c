// The exponential of small matrices, as one operation. How often a matrix must be halved depends on
// its values, and in a Markov model differs from one observation to the next. Since the kernel
// decides that, one plan serves them all.
#include "compute/checks.h"
#include "compute/copy.h"
#include "compute/factory.h"
#include "compute/kernel.h"
#include "compute/layout.h"
#include "ops/mapping.h"

// The tensors are the results, work space for five matrices each, and the stack of matrices, all
// row-major float64. The option is the order of the leading block, whose norm says how often a
// matrix is halved.
CT_KERNEL(small_exp, .results = 2, .tensors = 3, .options = 1);

typedef struct {
  int64_t order;
} leading_block;

static const ct_operation small_exp_operation;

static ct_tensor *small_exp(ct_invocation *call) {
  const int64_t order = ((const leading_block *)call->arguments)->order;
  const ct_shape *shape = &call->inputs[0]->shape;
  if (!ct_check_matrices(shape, "A"))
    return NULL;
  const int64_t n = shape->size[shape->ndim - 1];
  if (shape->size[shape->ndim - 2] != n || order > n || ct_shape_numel(shape) == 0)
    return CT_FAIL_NULL(CT_ERROR_SHAPE, "`A` must hold square matrices that are not empty.");
  const ct_device *device = ct_device_of(call->inputs[0]);
  ct_tensor *x[] = {
      ct_empty(device, CT_FLOAT64, shape, ct_row_major()),
      ct_empty(device, CT_FLOAT64, &(ct_shape){2, {ct_shape_numel(shape), 5}}, ct_row_major()),
      ct_dense(call->inputs[0], CT_FLOAT64, ct_row_major())};
  return x[0] && x[1] && x[2] &&
                 ct_run_kernel(&ct_small_exp_kernel, x, (ct_value[]){{.i64 = order}})
             ? x[0]
             : NULL;
}

// The gradient is the upper right block of the exponential of [A' G; 0 A']. That block is linear in
// G, so the size of G has no say in the halving.
static void small_exp_backward(ag_pass *pass) {
  ct_tensor *turned = ag_swap_last(ag_input(pass->node, 0));
  if (!turned)
    return;
  const int last = turned->shape.ndim - 1;
  const int64_t n = turned->shape.size[last];
  ct_tensor *grad = ag_expand(pass->grad, &turned->shape);
  ct_tensor *zeros =
      ct_full(ct_device_of(turned), &turned->shape, ct_row_major(), ct_scalar_int(0), CT_FLOAT64);
  ct_tensor *rows[] = {grad ? ag_cat((ct_tensor *[]){turned, grad}, 2, last) : NULL,
                       zeros ? ag_cat((ct_tensor *[]){zeros, turned}, 2, last) : NULL};
  ct_tensor *blocks = rows[0] && rows[1] ? ag_cat(rows, 2, last - 1) : NULL;
  ct_tensor *all = ct_run(&small_exp_operation, pass->arguments, 1, &blocks);
  pass->gradients[0] = ag_narrow(ag_narrow(all, last - 1, 0, n), last, n, n);
}

CT_OPERATION(small_exp,
             .parameters = CT_PARAMETERS(CT_INPUT(TARGET, A),
                                         CT_FIELD(COUNT, leading_block, order)),
             .argument_bytes = sizeof(leading_block), .forward = small_exp,
             .backward = small_exp_backward, .sparsity = ag_matrix_sparsity,
             .keeps = ag_keep_inputs, .batch = ag_batch_matrices);
